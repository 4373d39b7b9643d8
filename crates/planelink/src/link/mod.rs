//! The link, which joins one graphics side to one compute side.
//!
//! `Link` has no type parameter for the graphics API. Textures and command buffers of any API convert to `Resource` and
//! `Commands`, so tools, C and Python hold one type, and Proton is a Direct3D 12 face on the Vulkan side. Mixing APIs
//! is an error at run time.

mod calls;
mod flights;
mod frees;
mod halves;
mod lane;
mod open;
mod outcome;
mod planes;
mod planner;
mod program;
mod published;
mod routing;
mod shader_steps;
mod slot;
mod steps;
mod temporaries;
mod watch;
mod work;
mod works;

use std::{
    fmt,
    mem::ManuallyDrop,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use planelink_driver::{Context, DeviceInfo};
pub use work::Work;

use self::{flights::Flights, frees::DeferredFrees, lane::Lanes, planes::Planes};
use crate::{
    Compute, Error, Format, GraphicsInfo, Options, Plane, PlaneDesc, Result, Route, ShaderSupport, Value, Values,
    compute::ComputeSide, graphics::GraphicsSide,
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
/// [`failed_frames`](Self::failed_frames), [`wait_for_work`](Self::wait_for_work) and
/// [`wait_ready_to_present`](Self::wait_ready_to_present). Dropping the link
/// waits for its frames, up to twice the timeout, and leaks whatever is still in use after that.
pub struct Link {
    number: u64,
    options: Options,
    planes: Planes,
    values: Values,
    frame_name: Arc<str>,
    frame_number: Option<u64>,
    flights: Flights,
    lanes: Lanes,
    frees: DeferredFrees,
    compute: ComputeSide,
    graphics: ManuallyDrop<GraphicsSide>,
}

impl Link {
    fn new(options: Options, side: impl FnOnce(&Options) -> Result<GraphicsSide>) -> Result<Self> {
        let (number, options) = (unique_number(), options.resolve()?);
        let graphics = side(&options)?;
        let link = Self {
            number,
            planes: Planes::default(),
            values: Values::default(),
            frame_name: Arc::default(),
            frame_number: None,
            flights: Flights::new(number, options.frames_in_flight),
            lanes: Lanes::default(),
            frees: DeferredFrees::default(),
            compute: ComputeSide::open(&graphics.info, graphics.device.abilities().inline.is_ok(), &options)?,
            graphics: ManuallyDrop::new(graphics),
            options,
        };
        link.check_forced_route()?;
        Ok(link)
    }

    /// The graphics device.
    pub fn graphics(&self) -> &GraphicsInfo {
        &self.graphics.info
    }

    /// The back end that runs kernels. Shaders need none.
    pub fn compute(&self) -> Compute {
        self.compute.kind
    }

    /// The route that the options or the environment force, if they do.
    pub fn forced_route(&self) -> Option<Route> {
        self.options.route
    }

    /// Whether the options insist on the back end.
    pub fn has_forced_compute(&self) -> bool {
        self.options.compute.is_some() || self.options.driver.is_some()
    }

    /// Whether [`Options::prefer_inline`] was set.
    pub fn prefers_inline(&self) -> bool {
        self.options.prefer_inline
    }

    /// What shaders can do on this link. The error says why it runs none.
    pub fn shader_support(&self) -> Result<&ShaderSupport> {
        let support = self.graphics.device.shader_support().map_err(Error::unavailable)?;
        match self.options.route.filter(|route| route.sync() != crate::Synchronization::Inline) {
            Some(route) => Err(Error::unavailable(format!("shaders run only inline, and {route} was forced"))),
            None => Ok(support),
        }
    }

    /// The compute device, or the reason why there is none. The CPU back end and inline kernels need none.
    pub fn compute_device(&self) -> Result<&DeviceInfo> {
        self.compute.paired_device().map(|(_, device)| device).map_err(Error::unavailable)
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
        self.planes.add(desc)
    }

    /// The format in which the work sees a plane.
    pub fn plane_format(&self, plane: Plane) -> Result<Format> {
        self.planes.get(plane).map(|state| state.shape.shared)
    }

    /// Whether kernels may take a route, as far as the devices and the options go. The error says why not.
    pub fn allows(&self, route: Route) -> Result<()> {
        match self.options.route {
            Some(forced) if forced != route => Err(Error::unavailable(format!("{forced} was forced"))),
            _ => self.link_allows(route).map_err(Error::unavailable),
        }
    }

    /// The largest width and height that a frame can use of a plane.
    pub fn plane_size(&self, plane: Plane) -> Result<[u32; 2]> {
        self.planes.get(plane).map(|state| [state.shape.width, state.shape.height])
    }

    /// Changes the largest size that a frame can use of a plane. Frames in flight keep the memory that they have.
    ///
    /// A frame can use less than that size at no cost, with a smaller texture or [`Binding::rect`](crate::Binding::rect).
    pub fn resize(&mut self, plane: Plane, width: u32, height: u32) -> Result<()> {
        if self.planes.resize(plane, width, height, &mut self.frees)? {
            self.tidy();
        }
        Ok(())
    }

    /// Removes a plane, and frees its memory once the frames in flight have finished with it.
    pub fn remove(&mut self, plane: Plane) -> Result<()> {
        self.planes.remove(plane, &mut self.frees)?;
        self.tidy();
        Ok(())
    }

    /// Sets a named number, vector or matrix for the frames to come, such as the time, a jitter or a camera.
    ///
    /// Each frame takes all of the link's values as they are when it is submitted or recorded, and keeps those however
    /// late its work runs. The first call with a name fixes that value's type. A link has at most 32 values, of 256
    /// numbers in all.
    pub fn set_value(&mut self, name: &str, value: impl Into<Value>) -> Result<()> {
        self.values.set(name, value.into())
    }

    /// Sets the number by which kernels and another process know the frames to come, for a picture that goes through
    /// several works. With `None`, as at first, it is the frame's own.
    pub fn set_frame_number(&mut self, number: impl Into<Option<u64>>) {
        self.frame_number = number.into();
    }

    /// The values that the next frame will have.
    pub fn values(&self) -> &Values {
        &self.values
    }

    /// Frees what has been dropped and is no longer in use, without waiting. It may submit to the queue.
    ///
    /// Submitting a frame does this too. A caller that only [records](Self::record) calls it now and then, or the views
    /// of the textures that it drops are never destroyed, and an inline kernel's fault can go unnoticed.
    pub fn tidy(&mut self) {
        self.retry_joins();
        self.reap();
        self.look_for_inline_fault();
        self.frees.free_unused(&mut self.lanes);
        self.graphics.queue.collect(false);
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
        let mut frees = std::mem::take(&mut self.frees);
        self.planes.remove_all(&mut frees);
        let fence = self.lanes.streams_timeline().filter(|_| self.graphics.device.abilities().timelines_are_fences);
        let stopped = self.lanes.close();
        if stopped {
            drop(frees)
        } else {
            std::mem::forget(frees)
        }
        // SAFETY: this is the field's last use.
        let graphics = unsafe { ManuallyDrop::take(&mut self.graphics) };
        let last_progress = self.flights.iter().map(|flight| flight.progress).max();
        let slots = std::mem::take(&mut self.flights.slots);
        let Some(last_progress) = last_progress else { return drop(slots) };

        let graphics = ManuallyDrop::new(graphics);
        graphics.queue.progress().finish_looking();
        std::mem::forget(slots);
        if let Some(fence) = fence.filter(|_| !stopped) {
            watch::release_until(graphics, last_progress, fence);
        }
    }
}
