//! The link, which joins one graphics side to one compute side.

mod bindings;
mod calls;
mod keeper;
mod lane;
mod outcome;
mod plan;
mod planner;
mod published;
mod routing;
mod slot;
mod watch;
mod works;

use std::{
    fmt,
    mem::ManuallyDrop,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

pub(crate) use plan::{FramePlan, PlaneUse};
use planelink_driver::{Context, DeviceInfo};
pub(crate) use watch::{Timelines, release, spawn};

use self::{keeper::Keeper, lane::Lanes, outcome::History, slot::Slot};
use crate::{
    Compute, Error, GraphicsInfo, Options, Plane, PlaneDesc, Result,
    compute::{ComputeSide, Staging},
    graphics::{Buffer, GraphicsSide},
    plane::Shape,
};

/// A number that no other link or plane in the process has.
fn unique_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// One graphics device, paired with the compute device that is the same GPU.
///
/// Every call that takes `&mut self` may submit to the queue, except [`record`](Self::record),
/// [`record_inputs`](Self::record_inputs), [`record_outputs`](Self::record_outputs), [`status`](Self::status),
/// [`failed_frames`](Self::failed_frames) and [`wait_ready_to_present`](Self::wait_ready_to_present). Dropping the link
/// waits for its frames, up to twice the timeout, and leaks whatever is still in use after that.
pub struct Link {
    number: u64,
    options: Options,
    planes: Vec<PlaneState>,
    slots: Vec<Slot>,
    history: History,
    lanes: Lanes,
    keeper: Keeper,
    compute: ComputeSide,
    graphics: ManuallyDrop<Box<dyn GraphicsSide>>,
}

struct PlaneState {
    plane: Plane,
    name: Arc<str>,
    shape: Shape,
    copies: Vec<PooledCopy>,
    /// The texture's own bytes, between a transfer and a conversion.
    unconverted: Option<Arc<dyn Buffer>>,
    /// Why no buffer could be shared for this plane at this size.
    sharing_failed: Option<String>,
}

struct PooledCopy {
    staging: Arc<Staging>,
    /// Its users each lie whole in one command buffer, so the queue's order keeps them apart and they can share it.
    serial: bool,
}

impl Link {
    /// `options` have been resolved.
    pub(crate) fn new(graphics: Box<dyn GraphicsSide>, options: Options) -> Result<Self> {
        let link = Self {
            number: unique_number(),
            planes: Vec::new(),
            slots: (0..options.frames_in_flight).map(|_| Slot::default()).collect(),
            history: History::new(),
            lanes: Lanes::default(),
            keeper: Keeper::default(),
            compute: ComputeSide::open(&*graphics, &options)?,
            graphics: ManuallyDrop::new(graphics),
            options,
        };
        link.check_forced_route()?;
        Ok(link)
    }

    /// The graphics device.
    pub fn graphics(&self) -> &GraphicsInfo {
        self.graphics.info()
    }

    /// The back end that runs the work.
    pub fn compute(&self) -> Compute {
        self.compute.kind
    }

    /// The compute device, or the reason why there is none. The CPU back end and inline kernels need none.
    pub fn compute_device(&self) -> Result<&DeviceInfo> {
        self.compute.twin.as_ref().map(|(_, device)| device).map_err(|reason| Error::unavailable(reason.clone()))
    }

    /// The compute device's primary context, in which a stream callback can load modules and allocate.
    ///
    /// The link keeps it open from then on. Inline frames need none, but with none NVIDIA's driver lowers the clock of
    /// a GPU that is mostly idle.
    pub fn context(&mut self) -> Result<Context> {
        self.compute.context().cloned()
    }

    /// Declares a plane. Memory for it is allocated when a frame first needs a copy.
    pub fn plane(&mut self, desc: PlaneDesc) -> Result<Plane> {
        desc.shape.validate(&desc.name)?;
        let plane = Plane(unique_number());
        self.planes.push(PlaneState::new(plane, desc.name.into(), desc.shape));
        Ok(plane)
    }

    /// Changes the largest size that a frame can use of a plane. Frames in flight keep the memory that they have.
    ///
    /// A frame can use less than that size at no cost, with a smaller texture or [`Binding::rect`](crate::Binding::rect).
    pub fn resize(&mut self, plane: Plane, width: u32, height: u32) -> Result<()> {
        let index = self.plane_index(plane)?;
        let old = &self.planes[index];
        if (old.shape.width, old.shape.height) != (width, height) {
            let shape = Shape { width, height, ..old.shape };
            shape.validate(&old.name)?;
            let new = PlaneState::new(plane, old.name.clone(), shape);
            self.keeper.keep_copies(std::mem::replace(&mut self.planes[index], new));
            self.tidy();
        }
        Ok(())
    }

    /// Removes a plane, and frees its memory once the frames in flight have finished with it.
    pub fn remove(&mut self, plane: Plane) -> Result<()> {
        let index = self.plane_index(plane)?;
        self.keeper.keep_copies(self.planes.swap_remove(index));
        self.tidy();
        Ok(())
    }

    fn plane_index(&self, plane: Plane) -> Result<usize> {
        let index = self.planes.iter().position(|state| state.plane == plane);
        index.ok_or_else(|| Error::invalid("a plane was removed, or belongs to another link"))
    }

    /// The graphics side, if it is a `T`.
    pub(crate) fn side<T: GraphicsSide>(&mut self) -> Option<&mut T> {
        (&mut **self.graphics as &mut dyn std::any::Any).downcast_mut()
    }

    /// Frees what has been dropped and is no longer in use, without waiting. It may submit to the queue.
    ///
    /// Submitting a frame does this too. A caller that only [records](Self::record) calls it now and then, or the views
    /// of the textures that it drops are never destroyed, and an inline kernel's fault can go unnoticed.
    pub fn tidy(&mut self) {
        self.reap();
        self.look_for_inline_fault();
        self.free_unused();
        self.graphics.collect();
    }
}

impl PlaneState {
    fn new(plane: Plane, name: Arc<str>, shape: Shape) -> Self {
        Self { plane, name, shape, copies: Vec::new(), unconverted: None, sharing_failed: None }
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Link").field("graphics", &self.graphics().name).field("compute", &self.compute()).finish()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Err(error) = self.drain() {
            log::warn!("the link is dropped with work in flight, whose memory stays allocated: {error}");
        }
        let mut keeper = std::mem::take(&mut self.keeper);
        self.planes.drain(..).for_each(|plane| keeper.keep_copies(plane));
        let fence = self.lanes.streams_timeline().filter(|_| self.graphics.abilities().timelines_are_fences);
        let stopped = self.lanes.close();
        if stopped {
            drop(keeper)
        } else {
            std::mem::forget(keeper)
        }
        // SAFETY: this is the field's last use.
        let graphics = unsafe { ManuallyDrop::take(&mut self.graphics) };
        let flights = self.slots.iter().filter_map(|slot| slot.frame.as_ref());
        let Some(last_progress) = flights.map(|flight| flight.progress).max() else { return self.slots.clear() };

        let graphics = ManuallyDrop::new(graphics);
        graphics.progress().finish_looking();
        std::mem::forget(std::mem::take(&mut self.slots));
        if let Some(fence) = fence.filter(|_| !stopped) {
            watch::release_until(graphics, last_progress, fence);
        }
    }
}
