//! What `planelink.OpenGL` is made of. python/planelink/_opengl.py gives it its signatures.

use std::sync::Mutex;

use planelink::{
    Error, ErrorKind, Result,
    driver::{Context, Stream},
};
use planelink_opengl::{Attachment, Image, Layout, Number, Region, Scope};
use pyo3::prelude::*;

use super::{
    Transfers, Written, loader,
    transfers::{element_of, number_of},
};
use crate::{
    arrays::{Array, InUse, Source, Type},
    device::Device,
    errors::{invalid, raised},
    lock,
};

/// Which part of a named object is meant.
#[derive(Clone, Copy, FromPyObject)]
struct Part {
    is_framebuffer: bool,
    /// A texture's level, or a framebuffer's colour attachment.
    number: u32,
    layer: u32,
    depth: bool,
    rect: Option<Region>,
    flip: bool,
}

impl Part {
    fn find(&self, scope: &Scope<'_>, name: u32) -> Result<(Image, Region)> {
        if !self.is_framebuffer {
            let image = scope.texture(name, self.number, self.layer)?;
            return Ok((image, self.rect.unwrap_or(image.whole())));
        }
        let [x, y, width, height] = self.rect.unwrap_or_else(|| scope.viewport().map(|number| number.max(0) as u32));
        let attachment = if self.depth { Attachment::Depth } else { Attachment::Colour(self.number) };
        let image = scope.framebuffer(name, attachment, [x.saturating_add(width), y.saturating_add(height)])?;
        Ok((image, if name == 0 { [x, y, width, height] } else { self.rect.unwrap_or(image.whole()) }))
    }
}

#[pyclass(module = "planelink._native", name = "_OpenGL", frozen)]
pub struct OpenGl {
    #[pyo3(get)]
    route: &'static str,
    #[pyo3(get)]
    device: String,
    #[pyo3(get)]
    passed_over: Vec<(&'static str, String)>,
    /// Locked only while the GIL is released.
    open: Mutex<Option<Transfers>>,
    in_use: InUse,
}

impl OpenGl {
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        calls: impl Send + FnOnce(&mut Transfers, &Scope<'_>) -> Result<T>,
    ) -> PyResult<T> {
        let call = || match &mut *lock(&self.open) {
            Some(transfers) => transfers.with(calls),
            None => Err(Error::new(ErrorKind::Invalid, "this OpenGL has been closed")),
        };
        py.detach(call).map_err(raised)
    }
}

fn wanted_number(dtype: &Bound<'_, PyAny>) -> PyResult<Number> {
    let refused = || invalid(format!("dtype takes uint8, uint16, int16, float16 or float32, not {dtype:?}"));
    Type::named(dtype)?.filter(|element| *element != Type::Bf16).and_then(number_of).ok_or_else(refused)
}

#[pymethods]
impl OpenGl {
    #[new]
    fn new(py: Python<'_>, route: Option<&str>, stream: Option<isize>) -> PyResult<Self> {
        // A stream that waits for another, which waits for OpenGL, keeps the GPU from OpenGL for a whole time slice.
        let borrow = |context: &Context| {
            let handle = Device::of(context).stream(stream);
            let handle = handle.map_err(|_| Error::new(ErrorKind::Invalid, "a stream's handle is not negative"))?;
            // SAFETY: as with every array library, a number that Python gives as a stream is taken on trust.
            Ok(unsafe { Stream::borrowed(context, std::ptr::with_exposed_provenance_mut(handle)) })
        };
        let transfers = py.detach(|| Transfers::new(loader::current_context()?, route, borrow)).map_err(raised)?;
        let (route, device, passed_over) = (transfers.route, transfers.device().name(), transfers.passed_over.clone());
        let open = Mutex::new(Some(transfers));
        Ok(Self { route, device, passed_over, open, in_use: InUse::default() })
    }

    /// Each name is read before the next is asked for, so a generator can draw in between.
    fn read<'py>(
        &self,
        names: &Bound<'py, PyAny>,
        is_batch: bool,
        part: Part,
        dtype: Option<&Bound<'_, PyAny>>,
        planar: bool,
        nchw: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, tensor) = (names.py(), Type::of_tensors(nchw)?.and_then(number_of));
        if tensor.is_some() && dtype.is_some() {
            return Err(invalid("nchw sets the type, so dtype cannot go with it"));
        }
        let (number, planar) = (tensor.or(dtype.map(wanted_number).transpose()?), planar || tensor.is_some());
        let (mut pictures, mut first) = (Vec::new(), None);
        for name in names.try_iter()? {
            let name = name?.extract()?;
            let (picture, form) = self.with(py, |transfers, scope| {
                let (image, region) = part.find(scope, name)?;
                let number = number.filter(|_| tensor.is_none() || !image.texel().kind.is_integer());
                let channels = image.texel().channels.min(if tensor.is_some() { 3 } else { 4 });
                let layout = Layout {
                    number: number.unwrap_or(Number::of(image.texel().kind)),
                    channels,
                    planar,
                    flipped: part.flip,
                };
                Ok((transfers.read(scope, (&image, region), layout)?, (layout, [0, 0, region[2], region[3]])))
            })?;
            if *first.get_or_insert(form) != form {
                return Err(invalid(format!(
                    "picture {} of the batch has another size or format than the first",
                    pictures.len()
                )));
            }
            pictures.push(picture);
        }

        let (layout, region @ [.., width, height]) = first.ok_or_else(|| invalid("the batch is empty"))?;
        let extents = if planar { [layout.channels, height, width] } else { [height, width, layout.channels] };
        let batch = (is_batch || tensor.is_some()).then_some(pictures.len());
        let shape = batch.into_iter().chain(extents.map(|extent| extent as usize)).collect();
        let memory = match pictures.len() {
            1 => pictures.remove(0),
            _ => self.with(py, |transfers, _| transfers.join(&pictures, layout.bytes(region)))?,
        };
        Array::give(py, memory, shape, element_of(layout.number))
    }

    fn write(&self, names: Vec<u32>, array: &Bound<'_, PyAny>, part: Part, keep_alpha: bool) -> PyResult<()> {
        let (py, source) = (array.py(), Source::take(array, None)?);
        let targets =
            self.with(py, |_, scope| names.iter().map(|name| part.find(scope, *name)).collect::<Result<Vec<_>>>())?;
        let size = |(_, region): &(Image, Region)| [region[3] as usize, region[2] as usize];
        let pictures = source.pictures(targets.first().map(size))?;
        if pictures.len() != targets.len() || targets.iter().any(|target| size(target) != pictures[0].extents[..2]) {
            let sizes = Vec::from_iter(targets.iter().map(size));
            return Err(invalid(format!(
                "the array is {:?}, but the heights and widths to fill are {sizes:?}",
                source.shape()
            )));
        }
        let stream = source.borrow_stream();
        let written = self.with(py, |transfers, scope| {
            pictures.iter().zip(targets).try_for_each(|(picture, (image, region))| {
                // SAFETY: the source is ready on its stream, and is kept below.
                unsafe {
                    transfers.write(
                        scope,
                        picture,
                        stream.as_ref(),
                        Written { image, region, flipped: part.flip, keep_alpha },
                    )
                }
            })
        });
        self.in_use.keep(source).map_err(raised).and(written)
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| {
            drop(lock(&self.open).take());
            self.in_use.drain();
        });
    }
}
