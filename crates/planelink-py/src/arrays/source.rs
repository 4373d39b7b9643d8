//! Another library's array, taken to be read.

use std::sync::Mutex;

use planelink::driver::{Event, Stream};
use pyo3::{exceptions::PyTypeError, intern, prelude::*, types::PyDict};

use super::{
    Type, View,
    dlpack::{self, Foreign},
    streams,
};
use crate::{device::Device, errors::invalid, lock};

/// The longest side of a picture. No GPU has larger textures.
const LONGEST_SIDE: usize = 1 << 16;

pub struct Source {
    array: Foreign,
    element: Type,
    pub device: Device,
    /// The handle of the stream on which it is ready.
    pub stream: usize,
}

impl Source {
    /// Takes the array on its own library's current stream, or if that has none to tell, on the `usual` one of a device.
    pub fn take(array: &Bound<'_, PyAny>, usual: Option<(&Device, usize)>) -> PyResult<Self> {
        let py = array.py();
        if !array.hasattr(intern!(py, "__dlpack__"))? {
            return Err(PyTypeError::new_err(format!("{} is not an array with DLPack", array.get_type().name()?)));
        }
        // PyTorch gives out no tensor that it would differentiate.
        let is_tracked =
            array.getattr_opt(intern!(py, "requires_grad"))?.is_some_and(|flag| flag.is_truthy().unwrap_or(false));
        let array = if is_tracked { &array.call_method0(intern!(py, "detach"))? } else { array };
        let place: (i32, i32) = array.call_method0(intern!(py, "__dlpack_device__"))?.extract()?;
        let device = usual
            .filter(|(known, _)| known.dlpack() == place)
            .map_or_else(|| Device::at(place), |known| Ok(known.0.clone()))?;
        let stream = match device.context.as_ref().map(|_| streams::of_owner(array, place.1)).transpose()?.flatten() {
            Some(named) => device.stream(Some(named))?,
            None => usual
                .filter(|(known, _)| device.context.is_none() || known.dlpack() == place)
                .map_or(device.usual_stream(), |known| known.1),
        };

        let arguments = PyDict::new(py);
        arguments.set_item(intern!(py, "stream"), device.context.as_ref().map(|_| stream))?;
        arguments.set_item(intern!(py, "max_version"), dlpack::VERSION)?;
        let capsule = match array.call_method(intern!(py, "__dlpack__"), (), Some(&arguments)) {
            Err(error) if error.is_instance_of::<PyTypeError>(py) => {
                arguments.del_item("max_version")?;
                array.call_method("__dlpack__", (), Some(&arguments))
            }
            other => other,
        };
        let array = Foreign::take(&capsule?)?;
        let unknown = || invalid(format!("a picture cannot be made of {}", array.element.name()));
        Ok(Self { element: array.element.known().ok_or_else(unknown)?, array, device, stream })
    }

    pub fn shape(&self) -> Vec<usize> {
        self.array.dimensions.iter().map(|dimension| dimension.0).collect()
    }

    /// Its stream, unless it is in host memory.
    pub fn borrow_stream(&self) -> Option<Stream> {
        let raw = std::ptr::with_exposed_provenance_mut(self.stream);
        // SAFETY: its library has just named the stream, and keeps it for the length of the call that took the array.
        self.device.context.as_ref().map(|context| unsafe { Stream::borrowed(context, raw) })
    }

    fn view(&self, [rows, columns, channels]: [(usize, isize); 3]) -> View {
        let (extents, strides) = ([rows.0, columns.0, channels.0], [rows.1, columns.1, channels.1]);
        View { address: self.array.address, element: self.element, extents, strides, counts: false }
    }

    /// It as a picture with these extents, whose axes it has in this order. An axis of 1 may be there or not.
    pub fn shaped(&self, extents: [usize; 3], order: [usize; 3]) -> Option<View> {
        let mut long_axes = self.array.dimensions.iter().copied().filter(|dimension| dimension.0 != 1);
        let mut axes = [(1, 0); 3];
        for axis in order.into_iter().filter(|axis| extents[*axis] != 1) {
            axes[axis] = long_axes.next().filter(|dimension| dimension.0 == extents[axis])?;
        }
        long_axes.next().is_none().then(|| self.view(axes))
    }

    /// Its pictures: HW, HWC or CHW, with a batch axis or without. Where both orders would do, `size` decides.
    pub fn pictures(&self, size: Option<[usize; 2]>) -> PyResult<Vec<View>> {
        const ONE: (usize, isize) = (1, 0);
        let readings = match self.array.dimensions[..] {
            [h, w] => vec![(ONE, [h, w, ONE])],
            [a, b, c] => vec![(ONE, [a, b, c]), (ONE, [b, c, a]), (a, [b, c, ONE])],
            [n, a, b, c] => vec![(n, [a, b, c]), (n, [b, c, a])],
            _ => Vec::new(),
        };
        let is_picture = |(batch, [h, w, c]): &((usize, isize), [(usize, isize); 3])| {
            (1..=4).contains(&c.0) && [batch.0, h.0, w.0].iter().all(|side| (1..=LONGEST_SIDE).contains(side))
        };
        let best = readings.into_iter().filter(is_picture).min_by_key(|(_, [h, w, _])| size != Some([h.0, w.0]));
        let ((count, step), axes) = best.ok_or_else(|| {
            let taken = "HW, HWC or CHW, with a batch axis or without, and 1 to 4 channels";
            invalid(format!("an array of {:?} is not a picture, which is {taken}", self.shape()))
        })?;
        let first = self.view(axes);
        let nth = |index| View { address: first.address.wrapping_add_signed(index as i64 * step as i64), ..first };
        Ok((0..count).map(nth).collect())
    }
}

/// Arrays that a queued copy has yet to read. Their library could reuse the memory as soon as it got it back.
#[derive(Default)]
pub struct InUse(Mutex<Vec<(Foreign, Event)>>);

impl InUse {
    /// Keeps the array until its stream's work so far has run.
    pub fn keep(&self, source: Source) -> planelink::Result<()> {
        self.sweep();
        let Some(stream) = source.borrow_stream() else { return Ok(()) };
        let event = Event::new(stream.context(), false)?;
        stream.record(&event)?;
        lock(&self.0).push((source.array, event));
        Ok(())
    }

    /// Gives back the arrays that have been read.
    pub fn sweep(&self) {
        let mut all = lock(&self.0);
        // The oldest are done first, and asking about each of a long queue would add up.
        let count = all.iter().take_while(|(_, event)| !matches!(event.is_done(), Ok(false))).count();
        let read = Vec::from_iter(all.drain(..count));
        // A deleter can run any Python code.
        drop(all);
        drop(read);
    }

    /// Waits for the copies, and gives back all.
    pub fn drain(&self) {
        let all = std::mem::take(&mut *lock(&self.0));
        all.iter().for_each(|(_, event)| _ = event.synchronize());
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        self.sweep();
        std::mem::forget(std::mem::take(&mut *lock(&self.0)));
    }
}
