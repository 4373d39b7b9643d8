//! Moves pictures between one context's images and arrays, by the fastest route that the machine has.

use std::sync::Arc;

use planelink::{
    Error, ErrorKind, Result,
    driver::{self, Event, Stream},
};
use planelink_opengl::{Buffer, Context, Image, Layout, Number, Packer, Region, Scope};

use super::sharing::Sharing;
use crate::{
    arrays::{Memory, Pool, Type, View},
    device::Device,
};

const ROUTES: [&str; 3] = ["registration", "shared", "host"];
const NUMBERS: [(Number, Type); 8] = [
    (Number::U8, Type::U8),
    (Number::U16, Type::U16),
    (Number::I16, Type::I16),
    (Number::U32, Type::U32),
    (Number::I32, Type::I32),
    (Number::F16, Type::F16),
    (Number::Bf16, Type::Bf16),
    (Number::F32, Type::F32),
];

pub fn number_of(element: Type) -> Option<Number> {
    NUMBERS.iter().find(|pair| pair.1 == element).map(|pair| pair.0)
}

pub fn element_of(number: Number) -> Type {
    NUMBERS[number as usize].1
}

pub struct Transfers {
    context: Context,
    packer: Packer,
    gpu: Option<OnGpu>,
    /// For pictures that go through the host.
    plain: Option<Buffer>,
    pub route: &'static str,
    /// Each faster route, and the reason against it.
    pub passed_over: Vec<(&'static str, String)>,
}

struct OnGpu {
    sharing: Sharing,
    pool: Arc<Pool>,
    /// Orders the pool's stream after a caller's.
    joined: Event,
}

/// Where and how a picture is written.
#[derive(Clone, Copy)]
pub struct Written {
    pub image: Image,
    pub region: Region,
    pub flipped: bool,
    pub keep_alpha: bool,
}

impl Transfers {
    /// A route that is `forced` does not fall back. `stream` gives the one that takes pictures from OpenGL.
    pub fn new(
        context: Context,
        forced: Option<&str>,
        stream: impl FnOnce(&driver::Context) -> Result<Stream>,
    ) -> Result<Self> {
        if let Some(name) = forced.filter(|name| !ROUTES.contains(name)) {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("{name:?} is not a route; they are {}", ROUTES.join(", ")),
            ));
        }
        let (packer, mut passed_over) = (context.with(Packer::new)?, Vec::new());
        for (route, share) in
            ROUTES.into_iter().zip([Sharing::by_registration as fn(&_, &Scope<'_>) -> _, Sharing::by_vulkan])
        {
            if let Some(forced) = forced.filter(|forced| *forced != route) {
                passed_over.push((route, format!("{forced} was forced")));
                continue;
            }
            match context.with(|scope| Ok(share(&context, scope)))? {
                Ok(sharing) => {
                    let (pool, joined) = (Pool::new(stream(&sharing.compute)?), Event::new(&sharing.compute, false)?);
                    return Ok(Self {
                        context,
                        packer,
                        gpu: Some(OnGpu { sharing, pool, joined }),
                        plain: None,
                        route,
                        passed_over,
                    });
                }
                Err(error) if forced.is_some() => {
                    return Err(Error::new(ErrorKind::Unavailable, format!("{route} cannot work: {error}")));
                }
                Err(error) => passed_over.push((route, error.to_string())),
            }
        }
        Ok(Self { context, packer, gpu: None, plain: None, route: ROUTES[2], passed_over })
    }

    pub fn device(&self) -> Device {
        Device { context: self.gpu.as_ref().map(|gpu| gpu.sharing.compute.clone()), chosen_stream: None }
    }

    /// Runs `calls` if the context is current.
    pub fn with<T>(&mut self, calls: impl FnOnce(&mut Self, &Scope<'_>) -> Result<T>) -> Result<T> {
        self.context.clone().with(|scope| Ok(calls(self, scope)))?
    }

    fn plain_buffer(&mut self, scope: &Scope<'_>, bytes: usize) -> Result<(&mut Packer, &Buffer)> {
        let kept = self.plain.take().filter(|buffer| buffer.bytes() >= bytes);
        let buffer = kept.map_or_else(|| scope.new_buffer(bytes.next_multiple_of(4), true), Ok)?;
        Ok((&mut self.packer, self.plain.insert(buffer)))
    }

    /// Copies a rectangle to new memory, or queues that.
    pub fn read(&mut self, scope: &Scope<'_>, from: (&Image, Region), layout: Layout) -> Result<Memory> {
        let bytes = from.0.check_holds(from.1).map(|()| layout.bytes(from.1))?;
        let Some(OnGpu { sharing, pool, .. }) = &mut self.gpu else {
            let ((packer, buffer), mut words) = (self.plain_buffer(scope, bytes)?, vec![0; bytes.div_ceil(4)]);
            packer.pack(scope, from, (buffer, layout))?;
            scope.read_buffer(buffer, bytemuck::cast_slice_mut(&mut words))?;
            return Ok(Memory::Host(words));
        };
        let pack = |buffer: &Buffer| Ok(self.packer.pack(scope, from, (buffer, layout))?);
        let (_, packed) = sharing.lend(scope, bytes, [&pool.stream; 2], pack)?;
        // With memory of its own, an array can outlive the context.
        // SAFETY: both hold the picture, and the buffer is taken back on the same stream.
        pool.filled(bytes, |address| Ok(unsafe { pool.stream.copy(address, packed, bytes) }?))
    }

    /// Puts pictures that were read, each of so many bytes, one after another.
    pub fn join(&self, pictures: &[Memory], bytes: usize) -> Result<Memory> {
        let Some(OnGpu { pool, .. }) = &self.gpu else {
            let mut all = vec![0; (bytes * pictures.len()).div_ceil(4)];
            for (place, picture) in bytemuck::cast_slice_mut::<u32, u8>(&mut all).chunks_mut(bytes).zip(pictures) {
                if let Memory::Host(words) = picture {
                    place.copy_from_slice(&bytemuck::cast_slice(words)[..bytes]);
                }
            }
            return Ok(Memory::Host(all));
        };
        pool.filled(bytes * pictures.len(), |address| {
            // SAFETY: each range holds a picture, and a picture's memory is next used on the same stream.
            let copy = |(place, picture): (u64, &Memory)| unsafe { pool.stream.copy(place, picture.address(), bytes) };
            Ok((address..).step_by(bytes).zip(pictures).try_for_each(copy)?)
        })
    }

    /// Copies a picture of the rectangle's size, or queues that.
    ///
    /// # Safety
    /// The picture is ready on the stream and stays alive until that has copied it. With no stream it is on the host.
    pub unsafe fn write(&mut self, scope: &Scope<'_>, from: &View, stream: Option<&Stream>, to: Written) -> Result<()> {
        let Written { image, region, flipped, keep_alpha } = to;
        let (kind, is_whole_number) = (image.texel().kind, from.element.one().is_none() || from.element == Type::Bool);
        // The shader converts what it can, so that most arrays take a plain copy before it.
        let number = number_of(from.element).filter(|number| number.suits(kind) && !is_whole_number);
        let number =
            number.unwrap_or(if kind.is_integer() || is_whole_number { Number::of(kind) } else { Number::F32 });
        let layout = Layout { number, channels: from.extents[2] as u32, planar: from.is_planar(), flipped };
        let dense =
            View { counts: kind.is_integer(), ..View::dense(0, element_of(number), from.extents, layout.planar) };

        let is_ours = |stream: &&Stream| self.gpu.as_ref().is_some_and(|gpu| gpu.sharing.compute.is(stream.context()));
        if let (Some(stream), Some(OnGpu { sharing, pool, joined })) = (stream.filter(is_ours), &mut self.gpu) {
            let (index, address) = sharing.lend(scope, dense.bytes(), [stream, &pool.stream], |_| Ok(()))?;
            // SAFETY: the caller vouches for the picture, and the buffer is taken back after the copy.
            let queued = unsafe { from.convert_on(stream, &View { address, ..dense }) };
            if stream.raw() != pool.stream.raw() {
                stream.record(joined).and(pool.stream.wait_event(joined))?;
            }
            sharing.take_back(&pool.stream).and(queued)?;
            return Ok(self.packer.unpack(scope, (sharing.buffer(index), layout), (&image, region), keep_alpha)?);
        }
        // SAFETY: passed on to the caller.
        let bytes =
            unsafe { stream.map_or_else(|| Ok(from.to_bytes(&dense)), |stream| from.download(stream, &dense)) }?;
        let (packer, buffer) = self.plain_buffer(scope, bytes.len())?;
        scope.write_buffer(buffer, &bytes)?;
        Ok(packer.unpack(scope, (buffer, layout), (&image, region), keep_alpha)?)
    }
}

impl Drop for Transfers {
    fn drop(&mut self) {
        let Some(OnGpu { mut sharing, pool, .. }) = self.gpu.take() else { return };
        let idle = self.context.with(|scope| {
            let idle = sharing.take_back(&pool.stream).and_then(|()| Ok(pool.stream.synchronize()?));
            scope.finish();
            Ok(idle)
        });
        // CUDA lets go of a buffer only while its context is current.
        if !matches!(idle, Ok(Ok(()))) {
            std::mem::forget(sharing);
        }
    }
}
