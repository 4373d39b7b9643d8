//! How a consumer connects.

use std::{
    fmt,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    Access, Error, ErrorKind, Format, Result,
    publish::{PlaneInfo, wire::Usage},
};

/// The settings of a [`Consumer`](super::Consumer).
#[derive(Clone)]
pub struct ConsumerOptions {
    pub(super) timeout: Option<Duration>,
    pub(super) frame_timeout: Option<Duration>,
    pub(super) host: bool,
    pub(super) driver: Option<PathBuf>,
    pub(super) read_only: bool,
    nchw: Option<Format>,
    all_planar: Option<bool>,
    planar: Vec<String>,
    formats: Vec<(String, Format)>,
    interrupt: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

impl Default for ConsumerOptions {
    fn default() -> Self {
        Self {
            timeout: Some(Duration::from_secs(10)),
            frame_timeout: None,
            host: false,
            driver: None,
            read_only: false,
            nchw: None,
            all_planar: None,
            planar: Vec::new(),
            formats: Vec::new(),
            interrupt: None,
        }
    }
}

impl ConsumerOptions {
    /// How long a wait goes on between two looks at the time and the interrupt.
    pub(super) const SLICE: Duration = Duration::from_millis(50);

    /// The defaults: the fastest route, the planes as the renderer declared them, and 10 s for the renderer to publish
    /// and to answer. The wait for a frame has no limit, since a renderer may pause.
    pub fn new() -> Self {
        Self::default()
    }

    /// The longest wait for the renderer to publish, to answer, or to draw a frame. `None` has no limit.
    #[must_use]
    pub fn timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.timeout = timeout.into();
        self.frame_timeout = self.timeout;
        self
    }

    /// Takes the planes in host memory, even from a renderer that could share the GPU's.
    #[must_use]
    pub fn host(mut self, host: bool) -> Self {
        self.host = host;
        self
    }

    /// Loads the CUDA, HIP or ZLUDA library from `path` instead of by its usual name.
    ///
    /// # Safety
    /// The library's code runs in this process, and it must be a driver of the renderer's back end.
    #[must_use]
    pub unsafe fn driver(mut self, path: impl Into<PathBuf>) -> Self {
        self.driver = Some(path.into());
        self
    }

    /// Has the renderer's copy lay a plane out as channels × height × width.
    #[must_use]
    pub fn planar(mut self, plane: impl Into<String>) -> Self {
        self.planar.push(plane.into());
        self
    }

    /// Makes every plane planar, or none but those named, however the renderer declared them.
    #[must_use]
    pub fn all_planar(mut self, planar: bool) -> Self {
        self.all_planar = Some(planar);
        self
    }

    /// Has the renderer's copy convert a plane to and from `Rgba16Float`, `Rgba32Float` or `R32Float`.
    #[must_use]
    pub fn convert(mut self, plane: impl Into<String>, format: Format) -> Self {
        self.formats.push((plane.into(), format));
        self
    }

    /// Makes every plane a tensor that a network can take, of `R16Float` or `R32Float` elements.
    ///
    /// It is planar with no padding. Its values are the stored ones, from 0 to 1 for a normalised format, with red
    /// first. Of four channels the consumer uses three: an in-out plane keeps its alpha, and an output takes that of
    /// the first input, resized, or else 1. An `R32Uint` plane keeps its format.
    #[must_use]
    pub fn nchw(mut self, element: impl Into<Option<Format>>) -> Self {
        self.nchw = element.into();
        self
    }

    /// Says that the consumer writes nothing, so that the renderer leaves its textures as they are. If the link has
    /// outputs, the renderer sees each frame end as [`Cancelled`](ErrorKind::Cancelled), since nobody made them.
    #[must_use]
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.read_only = read_only;
        self
    }

    /// Asks `stop` 20 times a second while a call waits for the renderer. If it says so, the call fails as
    /// [`Cancelled`](ErrorKind::Cancelled).
    #[must_use]
    pub fn interrupt(mut self, stop: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.interrupt = Some(Arc::new(stop));
        self
    }

    /// Changes the offered planes into those that were asked for.
    pub(super) fn shape(&self, planes: &mut [PlaneInfo]) -> Result<()> {
        planes.iter_mut().for_each(|plane| plane.planar = self.all_planar.unwrap_or(plane.planar));
        for name in &self.planar {
            planes[super::position(planes, name)?].planar = true;
        }
        for (name, format) in &self.formats {
            planes[super::position(planes, name)?].format = *format;
        }
        for plane in planes {
            if self.read_only && plane.access == Access::ReadWrite {
                plane.access = Access::Read;
            }
            if let Some(element) = self.nchw {
                (plane.format, plane.planar, plane.nchw) = (self.tensor_format(element, plane.format)?, true, true);
            }
        }
        Ok(())
    }

    fn tensor_format(&self, element: Format, offered: Format) -> Result<Format> {
        use Format::*;
        if self.all_planar == Some(false) || !self.formats.is_empty() {
            return Err(Error::invalid("nchw sets the layout and the format of every plane, so give it alone"));
        }
        let by_channels = match element {
            R16Float => [R16Float, Rg16Float, Rgba16Float, Rgba16Float],
            R32Float => [R32Float, Rg32Float, Rgba32Float, Rgba32Float],
            _ => return Err(Error::invalid(format!("nchw takes R16Float or R32Float, not {element:?}"))),
        };
        Ok(if offered == R32Uint { offered } else { by_channels[offered.channels() as usize - 1] })
    }

    pub(super) fn usage(&self) -> Usage {
        Usage { read_only: self.read_only, nchw: self.nchw.is_some() }
    }

    /// Says whether a wait that began at `started` may go on.
    pub(super) fn keep_waiting(&self, started: Instant, what: impl fmt::Display) -> Result<()> {
        self.keep_waiting_for(self.timeout, started, what)
    }

    pub(super) fn keep_waiting_for(
        &self,
        limit: Option<Duration>,
        started: Instant,
        what: impl fmt::Display,
    ) -> Result<()> {
        match limit {
            _ if self.interrupt.as_ref().is_some_and(|stop| stop()) => {
                Err(Error::new(ErrorKind::Cancelled, "the wait was interrupted"))
            }
            Some(timeout) if started.elapsed() >= timeout => {
                Err(Error::new(ErrorKind::Timeout, format!("{what} within {timeout:?}")))
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for ConsumerOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("ConsumerOptions");
        fields.field("timeout", &self.timeout).field("host", &self.host).finish_non_exhaustive()
    }
}
