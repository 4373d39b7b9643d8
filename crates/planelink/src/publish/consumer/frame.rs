//! A frame and its planes, as a consumer holds them.

use std::{
    ffi::c_void,
    fmt,
    sync::{Arc, atomic::Ordering},
};

use planelink_driver::{Context, ExternalMemory, Handle, MappedBuffer, Stream};

use super::{Session, position};
use crate::{
    Access, Result, Values,
    publish::{
        PlaneInfo,
        transport::SharedMemory,
        wire::{Message, Placed},
    },
};

/// One of the renderer's buffers in this process.
pub(super) enum Mapping {
    Host(SharedMemory, u64),
    Device(MappedBuffer),
}

impl Mapping {
    pub fn import(context: Option<&Context>, handle: Handle, placed: &Placed) -> Result<Self> {
        let bytes = placed.new_bytes;
        let Some(context) = context else { return Ok(Self::Host(SharedMemory::import(handle, bytes)?, bytes)) };
        // SAFETY: the renderer is this user's own process, and described its allocation on the GPU that we paired.
        let memory = unsafe { ExternalMemory::import(context, handle, bytes, placed.dedicated) }?;
        Ok(Self::Device(memory.map_buffer(0, bytes)?))
    }

    fn range(&self) -> (u64, u64) {
        match self {
            Self::Host(memory, bytes) => (memory.start().expose_provenance() as u64, *bytes),
            Self::Device(buffer) => (buffer.address(), buffer.size()),
        }
    }
}

/// One plane of a frame. The renderer uses its buffer for no later frame while it or a clone of it lives.
#[derive(Clone)]
pub struct FramePlane {
    planes: Arc<[PlaneInfo]>,
    index: usize,
    placed: Placed,
    mapping: Arc<Mapping>,
}

impl FramePlane {
    /// `None` unless every texel lies in the buffer, aligned and apart from the others.
    pub(super) fn new(planes: &Arc<[PlaneInfo]>, index: usize, placed: Placed, mapping: &Arc<Mapping>) -> Option<Self> {
        let PlaneInfo { format, planar, .. } = planes[index];
        let (layers, piece) =
            if planar { (format.channels(), format.channel_bytes()?) } else { (1, format.texel_bytes()) };
        let [layers, piece, width, height, pitch] =
            [layers, piece, placed.width, placed.height, placed.pitch].map(u128::from);
        let stride = u128::from(placed.channel_stride);
        let sound = width * height > 0
            && pitch >= width * piece
            && pitch % piece == 0
            && stride % piece == 0
            && if planar { stride >= pitch * height } else { stride == 0 }
            && (layers * stride).max(pitch * height) <= mapping.range().1.into();
        sound.then(|| Self { planes: planes.clone(), index, placed, mapping: mapping.clone() })
    }

    /// Its name, access, format and layout.
    pub fn info(&self) -> &PlaneInfo {
        &self.planes[self.index]
    }

    /// The width that this frame uses.
    pub fn width(&self) -> u32 {
        self.placed.width
    }

    /// The height that this frame uses.
    pub fn height(&self) -> u32 {
        self.placed.height
    }

    /// The address of the first texel: in this process if the consumer's [route](super::Consumer::route) has `host`
    /// memory, and otherwise on the GPU.
    pub fn address(&self) -> u64 {
        self.mapping.range().0
    }

    /// The bytes from one row to the next.
    pub fn pitch(&self) -> u32 {
        self.placed.pitch
    }

    /// The bytes from one channel to the next if the plane is planar, and otherwise 0.
    pub fn channel_stride(&self) -> u64 {
        self.placed.channel_stride
    }

    fn bytes(&self) -> usize {
        let channels = u64::from(self.info().format.channels());
        (channels * self.channel_stride()).max(u64::from(self.pitch()) * u64::from(self.height())) as usize
    }
}

impl fmt::Debug for FramePlane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FramePlane").field("name", &self.info().name).field("placed", &self.placed).finish()
    }
}

/// A frame that the consumer holds. Dropping it without [`release`](Self::release) fails it.
pub struct Frame {
    session: Arc<Session>,
    value: u64,
    number: u64,
    name: String,
    planes: Vec<FramePlane>,
    values: Values,
    /// A bit for each plane that was asked for.
    taken: u64,
    streams: Vec<Stream>,
    over: bool,
}

impl Frame {
    pub(super) fn new(
        session: Arc<Session>,
        value: u64,
        (number, name): (u64, String),
        planes: Vec<FramePlane>,
        values: Values,
    ) -> Self {
        Self { session, value, number, name, planes, values, taken: 0, streams: Vec::new(), over: false }
    }

    /// The renderer's [number](crate::FrameId::number) for it.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The renderer's [name](crate::Link::set_frame_name) for it, or empty text.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The values that the renderer made it with.
    pub fn values(&self) -> &Values {
        &self.values
    }

    /// One of its planes. A frame fails if an output was never asked for, since that would show an older frame.
    pub fn plane(&mut self, name: &str) -> Result<FramePlane> {
        let index = position(&self.session.planes, name)?;
        self.taken |= 1 << index;
        Ok(self.planes[index].clone())
    }

    /// The same plane, without counting as written.
    pub fn peek(&self, name: &str) -> Result<&FramePlane> {
        Ok(&self.planes[position(&self.session.planes, name)?])
    }

    /// Makes the planes ready for what is queued on `stream` from now on, and makes the release wait for all of it.
    /// Work on the GPU needs this once for each stream. In host memory it does nothing.
    ///
    /// A per-thread default stream may be used on any thread, whichever one releases the frame.
    ///
    /// # Safety
    /// `stream` is a `CUstream` or `hipStream_t` of the consumer's context, and lives until the frame is over.
    pub unsafe fn use_stream(&mut self, stream: *mut c_void) -> Result<()> {
        let stream = Stream::on_any_thread(stream);
        if let Some(streams) = &self.session.streams
            && self.streams.iter().all(|used| used.raw() != stream)
        {
            // SAFETY: the caller vouches for the stream.
            let stream = unsafe { Stream::borrowed(streams.context(), stream) };
            streams.admit(&stream, self.value)?;
            self.streams.push(stream);
        }
        Ok(())
    }

    /// Gives the frame back. On `buffer+semaphore` that is queued behind the streams' work; on `buffer+worker` the
    /// call waits for that work.
    pub fn release(mut self) -> Result<()> {
        let untaken = self.outputs().find(|plane| self.taken >> plane.index & 1 == 0);
        let failure = untaken.map(|plane| format!("it did not write \"{}\"", plane.info().name));
        self.finish(failure)
    }

    /// Gives the frame back with its outputs cleared, and has the renderer report it as failed.
    pub fn fail(mut self, why: &str) -> Result<()> {
        self.finish(Some(why.to_owned()))
    }

    fn outputs(&self) -> impl Iterator<Item = &FramePlane> {
        self.planes.iter().filter(|plane| plane.info().access == Access::Write && !self.session.read_only)
    }

    fn finish(&mut self, failure: Option<String>) -> Result<()> {
        self.over = true;
        let Session { line, streams, frame_held, .. } = &*self.session;
        let spoilt = self.outputs().filter(|_| failure.is_some()).map(|plane| (plane.address(), plane.bytes()));
        // SAFETY: the ranges are planes, whose buffers are freed only once the device has finished its work.
        let queued =
            streams.as_ref().map(|streams| unsafe { streams.conclude(line, &self.streams, self.value, spoilt) });
        self.planes.clear();
        let sent = match queued {
            Some(Err(error)) => Err(line.give_up(&error)),
            _ => line.send(&Message::Release { value: self.value, failure, kept: self.session.kept() }),
        };
        frame_held.store(false, Ordering::Release);
        sent
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frame").field("number", &self.number).finish_non_exhaustive()
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        if !self.over {
            // The next call reports a broken connection.
            let _ = self.finish(Some("it dropped the frame without releasing it".to_owned()));
        }
    }
}
