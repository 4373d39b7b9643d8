//! One window, as its thread sees it.

use std::{
    fmt::Display,
    num::NonZero,
    sync::Arc,
    time::{Duration, Instant},
};

use glutin::{
    config::ConfigTemplateBuilder,
    context::{ContextAttributesBuilder, PossiblyCurrentContext},
    display::GetGlDisplay,
    prelude::*,
    surface::{Surface, SwapInterval, WindowSurface},
};
use glutin_winit::{DisplayBuilder, GlWindow};
use planelink::{Error, ErrorKind, Result, driver::Stream};
use planelink_opengl::{Context, Kind, Texture};
use winit::{dpi::PhysicalSize, event_loop::ActiveEventLoop, window::Window};

use super::mailbox::{Mailbox, Picture, Pixels};
use crate::{
    lock,
    opengl::{Transfers, Written},
};

/// How often a picture that the GPU has yet to make is asked about.
const POLL_PAUSE: Duration = Duration::from_millis(2);
/// A window that takes its size from a picture has a longer side of at least this.
const LEAST_SIDE: u32 = 256;
const USUAL_MILLIHERTZ: u32 = 60_000;

/// Its parts are dropped in this order, while its context is current.
pub struct Pane {
    texture: Option<Texture>,
    pub transfers: Transfers,
    stream: Option<Stream>,
    surface: Surface<WindowSurface>,
    context: PossiblyCurrentContext,
    pub window: Window,
    pub mailbox: Arc<Mailbox>,
    /// The picture that comes next, once the GPU has made it.
    taken: Option<Picture>,
    awaits_size: bool,
    pub is_stale: bool,
    next_turn: Instant,
    period: Duration,
}

fn refused(cause: impl Display) -> Error {
    Error::new(ErrorKind::Unavailable, format!("a window cannot be opened with OpenGL: {cause}"))
}

fn failed(cause: impl Display) -> Error {
    Error::new(ErrorKind::Driver, format!("the window cannot be drawn: {cause}"))
}

impl Pane {
    /// With no size it stays hidden until its first picture.
    pub fn open(events: &ActiveEventLoop, title: &str, size: Option<[u32; 2]>, mailbox: Arc<Mailbox>) -> Result<Self> {
        let wanted = Window::default_attributes().with_title(title).with_visible(size.is_some());
        let wanted = wanted.with_inner_size(PhysicalSize::<u32>::from(size.unwrap_or([LEAST_SIDE; 2])));
        let template = ConfigTemplateBuilder::new().with_alpha_size(0).with_depth_size(0).with_stencil_size(0);
        let build = || {
            DisplayBuilder::new().with_window_attributes(Some(wanted)).build(events, template, |all| {
                // A window with alpha would let the desktop show through.
                let best =
                    all.min_by_key(|config| (config.supports_transparency() == Some(true), config.num_samples()));
                best.expect("the display has no configuration for OpenGL")
            })
        };
        let (window, config) = super::thread::guarded(build).map_err(refused)?.map_err(refused)?;
        let (window, display) = (window.ok_or_else(|| refused("there is no window"))?, config.display());
        // SAFETY: the window outlives the surface and the context, and the display's functions stay loaded.
        let (surface, context, borrowed) = unsafe {
            let attributes = window.build_surface_attributes(Default::default()).map_err(refused)?;
            let surface = display.create_window_surface(&config, &attributes).map_err(refused)?;
            let context = display.create_context(&config, &ContextAttributesBuilder::new().build(None));
            let context = context.and_then(|context| context.make_current(&surface)).map_err(refused)?;
            (surface, context, Context::current(&mut |name| display.get_proc_address(name))?)
        };
        // The thread keeps its own pace, so that no window holds up another. A driver that refuses only slows it.
        let _ = surface.set_swap_interval(&context, SwapInterval::DontWait);
        let rate =
            window.current_monitor().and_then(|monitor| monitor.refresh_rate_millihertz()).filter(|rate| *rate > 0);
        let actual = window.inner_size().into();
        lock(&mailbox.state).size = actual;
        Ok(Self {
            texture: None,
            transfers: Transfers::new(borrowed, None, |context| Ok(Stream::new(context)?))?,
            stream: None,
            surface,
            context,
            window,
            mailbox,
            taken: None,
            awaits_size: size.is_none(),
            is_stale: size.is_some(),
            next_turn: Instant::now(),
            period: Duration::from_secs(1000) / rate.unwrap_or(USUAL_MILLIHERTZ),
        })
    }

    /// Draws what is due. Returns when to call again, unless that can wait for an event.
    pub fn advance(&mut self) -> Result<Option<Instant>> {
        let now = Instant::now();
        let mut state = lock(&self.mailbox.state);
        let title = state.title.take();
        if now >= self.next_turn && self.taken.is_none() {
            self.taken = state.posted.take();
        }
        drop(state);
        title.inspect(|title| self.window.set_title(title));
        if now < self.next_turn {
            return Ok(Some(self.next_turn));
        }
        let is_ready = self.taken.as_ref().map_or(Ok(false), Picture::is_ready)?;
        if is_ready || self.is_stale {
            self.context.make_current(&self.surface).map_err(failed)?;
            if let Some(picture) = self.taken.take_if(|_| is_ready) {
                self.take_in(&picture)?;
                lock(&self.mailbox.state).spare.push(picture);
            }
            self.draw()?;
            self.next_turn = now + self.period;
            return Ok(Some(self.next_turn));
        }
        Ok(self.taken.as_ref().map(|_| now + POLL_PAUSE))
    }

    fn take_in(&mut self, picture: &Picture) -> Result<()> {
        let size = [picture.view.extents[1] as u32, picture.view.extents[0] as u32];
        let stream = match &picture.pixels {
            Pixels::Gpu(.., context) => {
                let kept = self.stream.take().filter(|stream| stream.context().is(context));
                Some(&*self.stream.insert(kept.map_or_else(|| Stream::new(context), Ok)?))
            }
            _ => None,
        };
        self.transfers.with(|transfers, scope| {
            let kept = self.texture.take().filter(|texture| texture.image().size() == size);
            let image =
                *self.texture.insert(kept.map_or_else(|| scope.new_texture(Kind::Unorm8.times(4), size), Ok)?).image();
            let whole = Written { image, region: image.whole(), flipped: false, keep_alpha: false };
            // SAFETY: the picture is ready, and is given up only after the wait below.
            unsafe { transfers.write(scope, &picture.view, stream, whole) }
        })?;
        stream.map(Stream::synchronize).transpose()?;
        if std::mem::take(&mut self.awaits_size) {
            let screen: [u32; 2] = self.window.current_monitor().map_or([u32::MAX; 2], |monitor| monitor.size().into());
            let room = |axis: usize| 0.9 * f64::from(screen[axis].max(LEAST_SIDE)) / f64::from(size[axis]);
            let scale = f64::from(LEAST_SIDE.div_ceil(size[0].max(size[1]))).min(room(0)).min(room(1));
            let _ = self.window.request_inner_size(PhysicalSize::<u32>::from(
                size.map(|side| (f64::from(side) * scale).max(1.0) as u32),
            ));
            self.window.set_visible(true);
        }
        Ok(())
    }

    fn draw(&mut self) -> Result<()> {
        let size: [u32; 2] = self.window.inner_size().into();
        (self.is_stale, lock(&self.mailbox.state).size) = (false, size);
        let [Some(width), Some(height)] = size.map(NonZero::new) else { return Ok(()) };
        self.surface.resize(&self.context, width, height);
        self.transfers.with(|_, scope| Ok(scope.show(self.texture.as_ref().map(|texture| texture.image()), size)?))?;
        self.surface.swap_buffers(&self.context).map_err(failed)
    }

    /// Destroys the window, and then tells its caller.
    pub fn close(self, failure: Option<Error>) {
        let mailbox = self.mailbox.clone();
        let _ = self.context.make_current(&self.surface);
        drop(self);
        mailbox.close(failure);
    }
}
