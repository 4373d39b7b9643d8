//! How a link is set up.

use std::{path::PathBuf, time::Duration};

use crate::{Compute, Error, Result, Route};

const MOST_FRAMES_IN_FLIGHT: usize = 64;
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

/// The settings of a [`Link`](crate::Link).
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) compute: Option<Compute>,
    pub(crate) driver: Option<PathBuf>,
    pub(crate) route: Option<Route>,
    pub(crate) allow_host: bool,
    pub(crate) frames_in_flight: usize,
    pub(crate) timeout: Duration,
    pub(crate) timing: bool,
    pub(crate) leading_barrier: bool,
    pub(crate) binary_semaphores: bool,
    pub(crate) prefer_inline: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            compute: None,
            driver: None,
            route: None,
            allow_host: true,
            frames_in_flight: 3,
            timeout: Duration::from_secs(2),
            timing: false,
            leading_barrier: true,
            binary_semaphores: false,
            prefer_inline: false,
        }
    }
}

impl Options {
    /// The defaults: the GPU's own compute API, the fastest route, three frames in flight and a timeout of 2 s.
    pub fn new() -> Self {
        Self::default()
    }

    /// Insists on a back end. `None` takes the one that drives the same GPU, and the CPU if none does.
    #[must_use]
    pub fn compute(mut self, compute: impl Into<Option<Compute>>) -> Self {
        self.compute = compute.into();
        self
    }

    /// Loads the CUDA, HIP or ZLUDA library from `path` instead of by its usual name.
    ///
    /// # Safety
    /// As for [`Driver::open`](planelink_driver::Driver::open): the library's code runs, and is trusted as a driver.
    #[must_use]
    pub unsafe fn driver(mut self, path: impl Into<PathBuf>) -> Self {
        self.driver = Some(path.into());
        self
    }

    /// Forces a route for every plane. Where it cannot work, the result is an error with the reason.
    ///
    /// With `None`, the environment variable `PLANELINK_ROUTE` can force one.
    #[must_use]
    pub fn route(mut self, route: impl Into<Option<Route>>) -> Self {
        self.route = route.into();
        self
    }

    /// Whether a frame may fall back to `host` memory.
    #[must_use]
    pub fn allow_host(mut self, allow: bool) -> Self {
        self.allow_host = allow;
        self
    }

    /// How many frames, from 1 to 64, the caller may run ahead before a new one blocks.
    #[must_use]
    pub fn frames_in_flight(mut self, frames: usize) -> Self {
        self.frames_in_flight = frames;
        self
    }

    /// The longest that a call blocks, and that a frame's work may take once its inputs are ready.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout.min(LONGEST_TIMEOUT);
        self
    }

    /// Measures [`Report::gpu_time`](crate::Report::gpu_time), at the cost of two timestamps a frame.
    #[must_use]
    pub fn timing(mut self, timing: bool) -> Self {
        self.timing = timing;
        self
    }

    /// Whether recorded commands start with a barrier of their own. Turning it off saves a few microseconds a frame.
    ///
    /// Whoever then calls [`Link::record`](crate::Link::record) or [`Link::record_inputs`](crate::Link::record_inputs)
    /// must have just recorded a barrier from all earlier commands to the reads and writes of compute shaders.
    #[must_use]
    pub fn leading_barrier(mut self, leading: bool) -> Self {
        self.leading_barrier = leading;
        self
    }

    /// Runs work inline wherever it can be, even if it is faster on a stream. It is for a caller who can only
    /// [`record`](crate::Link::record), and would otherwise get the result a frame late.
    #[must_use]
    pub fn prefer_inline(mut self, prefer: bool) -> Self {
        self.prefer_inline = prefer;
        self
    }

    /// Takes binary semaphores even where timelines can be shared, for a driver whose timelines are faulty.
    #[must_use]
    pub fn binary_semaphores(mut self, binary: bool) -> Self {
        self.binary_semaphores = binary;
        self
    }

    /// Checks the settings and adds the environment's.
    pub(crate) fn resolve(mut self) -> Result<Self> {
        if !(1..=MOST_FRAMES_IN_FLIGHT).contains(&self.frames_in_flight) {
            let frames = self.frames_in_flight;
            return Err(Error::invalid(format!("frames in flight must be 1 to {MOST_FRAMES_IN_FLIGHT}, not {frames}")));
        }
        if self.timeout.is_zero() {
            return Err(Error::invalid("the timeout must be longer than zero"));
        }
        if let (None, Ok(route)) = (self.route, std::env::var("PLANELINK_ROUTE"))
            && !route.is_empty()
        {
            self.route = Some(route.parse().map_err(|error: Error| error.during("PLANELINK_ROUTE"))?);
        }
        Ok(self)
    }
}
