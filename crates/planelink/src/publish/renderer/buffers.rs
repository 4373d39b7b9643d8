//! The buffers that one consumer sees. No other ever gets them, so a consumer that was dropped can spoil nothing.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use planelink_driver::Handle;

use crate::{
    Access, Error, Memory, Rect, Result, Values,
    graphics::Create,
    plan::{PlaneUse, Staging, StagingKind},
    plane::{Footprint, Shape},
    publish::{
        transport::SharedMemory,
        wire::{Layout, MOST_BUFFERS, Placed, Usage},
    },
};

/// The buffers of a plane that wait for the consumer to let go of them. Any further one is left to it for good.
const MOST_KEPT: usize = 4;

impl Layout {
    pub(super) fn apply(self, shape: Shape, Usage { read_only, nchw }: Usage) -> Shape {
        let access = if read_only && shape.access.reads() { Access::Read } else { shape.access };
        Shape { access, shared: self.format, planar: self.planar || nchw, nchw, ..shape }
    }
}

/// One plane's buffers.
#[derive(Default)]
pub(super) struct Pool {
    buffers: Vec<Arc<SharedBuffer>>,
    /// A bit for each buffer whose contents the consumer can still read, such as through an array of an earlier frame.
    pub kept: u128,
    /// Zeros, for an output that the consumer has yet to make.
    blank: Option<Arc<Staging>>,
}

struct SharedBuffer {
    index: u8,
    staging: Arc<Staging>,
    /// On `host+worker`, what the consumer maps. The graphics API's own host memory cannot cross to another process.
    mirror: Option<SharedMemory>,
    sent: AtomicBool,
}

/// What the consumer gets of one frame.
pub(crate) struct Contents {
    pub(super) number: u64,
    pub(super) values: Values,
    pub(super) name: Arc<str>,
    pub(super) planes: Vec<Filled>,
}

pub(super) struct Filled {
    buffer: Arc<SharedBuffer>,
    access: Access,
    rect: Rect,
}

impl Pool {
    /// A buffer that neither side is using.
    pub fn take(&mut self, plane: &PlaneUse, graphics: &dyn Create) -> Result<Filled> {
        let footprint = plane.shape.footprint_for(plane.rect, graphics.abilities().pitch_alignment);
        let is_idle = |buffer: &&Arc<SharedBuffer>| Arc::strong_count(buffer) + Arc::strong_count(&buffer.staging) == 2;
        let idle = || self.buffers.iter().filter(is_idle).map(|buffer| usize::from(buffer.index));
        let is_kept = |index: &usize| self.kept >> index & 1 == 1;
        let given_up = idle().filter(is_kept).nth(MOST_KEPT);
        let index = idle().find(|index| !is_kept(index)).or(given_up).unwrap_or(self.buffers.len());
        if index == MOST_BUFFERS {
            return Err(Error::unavailable("a plane has too many buffers in use"));
        }
        if is_kept(&index) || self.buffers.get(index).is_none_or(|buffer| buffer.staging.footprint != footprint) {
            let new = SharedBuffer::new(index as u8, footprint, plane.path.memory(), graphics)?;
            self.buffers.splice(index..self.buffers.len().min(index + 1), [Arc::new(new)]);
            self.kept &= !(1 << index);
        }
        Ok(Filled { buffer: self.buffers[index].clone(), access: plane.shape.access, rect: plane.rect })
    }

    pub fn blank(&mut self, plane: &PlaneUse, graphics: &dyn Create) -> Result<Arc<Staging>> {
        let footprint = plane.shape.footprint_for(plane.rect, graphics.abilities().pitch_alignment);
        if let Some(blank) = self.blank.as_ref().filter(|blank| blank.footprint == footprint) {
            return Ok(blank.clone());
        }
        let blank = graphics.create_staging(StagingKind::Inline, footprint)?;
        graphics.initialize(&*blank.buffer, None)?;
        Ok(self.blank.insert(Arc::new(blank)).clone())
    }
}

impl SharedBuffer {
    fn new(index: u8, footprint: Footprint, memory: Memory, graphics: &dyn Create) -> Result<Self> {
        let on_host = memory == Memory::Host;
        let kind = if on_host { StagingKind::Host } else { StagingKind::Shared };
        Ok(Self {
            index,
            staging: Arc::new(graphics.create_staging(kind, footprint)?),
            mirror: on_host.then(|| SharedMemory::new(footprint.bytes)).transpose()?,
            sent: AtomicBool::new(false),
        })
    }
}

impl Filled {
    /// Adds the buffer's handle to `handles` the first time.
    pub fn describe(&self, handles: &mut Vec<Handle>) -> Result<Placed> {
        let SharedBuffer { index, staging, mirror, sent } = &*self.buffer;
        let (Footprint { pitch, channel_stride, bytes }, Rect { width, height, .. }) = (staging.footprint, self.rect);
        let mut placed =
            Placed { buffer: *index, new_bytes: 0, dedicated: false, width, height, pitch, channel_stride };
        match mirror {
            _ if sent.swap(true, Ordering::Relaxed) => {}
            Some(mirror) => {
                handles.push(mirror.export()?);
                placed.new_bytes = bytes;
            }
            None => {
                let exported = staging.buffer.export()?;
                handles.push(exported.handle);
                (placed.new_bytes, placed.dedicated) = (exported.bytes, exported.dedicated);
            }
        }
        Ok(placed)
    }

    /// Our mapping, the consumer's, and the length that is used of both.
    fn on_host(&self) -> Option<(*mut u8, *mut u8, usize)> {
        let SharedBuffer { staging, mirror, .. } = &*self.buffer;
        Some((
            staging.buffer.mapped(),
            mirror.as_ref()?.start(),
            staging.footprint.used_bytes(self.rect.height) as usize,
        ))
    }
}

impl Contents {
    /// The buffer of the plane at `index`.
    pub fn staging(&self, index: usize) -> &Arc<Staging> {
        &self.planes[index].buffer.staging
    }

    /// Whether the plane at `index` has the same size and layout in both.
    pub fn fits(&self, other: &Self, index: usize) -> bool {
        let form = |plane: &Filled| (plane.rect.width, plane.rect.height, plane.buffer.staging.footprint);
        form(&self.planes[index]) == form(&other.planes[index])
    }

    /// Gives the consumer the inputs, and outputs of zeros.
    ///
    /// # Safety
    /// The inputs have arrived.
    pub(super) unsafe fn mirror_inputs(&self) {
        for plane in &self.planes {
            // SAFETY: both mappings are this long, and the GPU has finished writing ours.
            unsafe {
                match plane.on_host() {
                    Some((ours, theirs, length)) if plane.access.reads() => {
                        theirs.copy_from_nonoverlapping(ours, length)
                    }
                    Some((_, theirs, length)) => theirs.write_bytes(0, length),
                    None => {}
                }
            }
        }
    }

    /// Takes the consumer's outputs, or clears them if they are not `good`, so that they show no other frame.
    ///
    /// # Safety
    /// The inputs have arrived, and the queue has not been let on to the outputs.
    pub(super) unsafe fn collect_outputs(&self, good: bool) {
        for plane in self.planes.iter().filter(|plane| plane.access.writes()) {
            // SAFETY: both mappings are this long, and the GPU leaves ours alone.
            unsafe {
                match plane.on_host() {
                    Some((ours, theirs, length)) if good => ours.copy_from_nonoverlapping(theirs, length),
                    Some((ours, _, length)) if !plane.access.reads() => ours.write_bytes(0, length),
                    _ => {}
                }
            }
        }
    }
}
