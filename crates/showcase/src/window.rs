//! Shows the frames in a window. Space switches between the upscalers, and Escape leaves.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use wgpu::{CurrentSurfaceTexture as Current, util::TextureBlitter};
use winit::{
    application::ApplicationHandler,
    event::{ElementState, KeyEvent, WindowEvent},
    event_loop::{ActiveEventLoop, EventLoop},
    keyboard::{Key, NamedKey},
    window::{Window, WindowId},
};

use crate::{
    Args, gpu,
    renderer::{Method, Renderer},
};

pub fn run(args: &Args) -> Result<()> {
    let events = EventLoop::new().context("cannot open a window; with no display, pass --headless")?;
    let mut application = Application { args, viewer: None, outcome: Ok(()) };
    events.run_app(&mut application)?;
    application.outcome
}

struct Application<'a> {
    args: &'a Args,
    viewer: Option<Viewer>,
    outcome: Result<()>,
}

struct Viewer {
    window: Arc<Window>,
    surface: wgpu::Surface<'static>,
    config: wgpu::SurfaceConfiguration,
    renderer: Renderer,
    blitter: TextureBlitter,
    method: Method,
    shown: u32,
}

impl Viewer {
    fn new(events: &ActiveEventLoop, args: &Args) -> Result<Self> {
        let size = winit::dpi::LogicalSize::new(1280, 720);
        let window = Arc::new(events.create_window(Window::default_attributes().with_inner_size(size))?);
        let instance = gpu::instance();
        let surface = instance.create_surface(window.clone())?;
        let adapter = gpu::adapter(&instance, Some(&surface))?;
        let renderer = args.renderer(&adapter)?;
        let mut config = surface.get_default_config(&adapter, 1, 1).context("the GPU cannot present to the window")?;
        let formats = surface.get_capabilities(&adapter).formats;
        config.format =
            formats.into_iter().find(|format| format.has_srgb_suffix()).context("the window has no sRGB format")?;
        config.present_mode = wgpu::PresentMode::Fifo;
        let blitter = wgpu::util::TextureBlitterBuilder::new(renderer.gpu.device(), config.format);
        let blitter = blitter.sample_type(wgpu::FilterMode::Linear).build();
        let mut viewer = Self { window, surface, config, renderer, blitter, method: args.upscaler, shown: 0 };
        viewer.choose(args.upscaler);
        viewer.fit();
        Ok(viewer)
    }

    fn choose(&mut self, method: Method) {
        self.method = method;
        self.window.set_title(&format!("planelink: {method:?} upscaling (Space switches)"));
    }

    fn fit(&mut self) {
        let (size, device) = (self.window.inner_size(), self.renderer.gpu.device());
        let largest = device.limits().max_texture_dimension_2d;
        (self.config.width, self.config.height) = (size.width.clamp(1, largest), size.height.clamp(1, largest));
        self.surface.configure(device, &self.config);
    }

    fn draw(&mut self) -> Result<()> {
        self.window.request_redraw();
        let (target, refit) = match self.surface.get_current_texture() {
            Current::Success(target) => (Some(target), false),
            Current::Suboptimal(target) => (Some(target), true),
            Current::Timeout | Current::Occluded => (None, false),
            Current::Outdated => (None, true),
            Current::Lost | Current::Validation => bail!("the window's surface is lost"),
        };
        if let Some(target) = target {
            let served = self.renderer.serve_if_possible(self.shown)?;
            let device = self.renderer.gpu.device();
            let [from, to] =
                [&self.renderer.output, &target.texture].map(|texture| texture.create_view(&Default::default()));
            let mut encoder = device.create_command_encoder(&Default::default());
            self.blitter.copy(device, &mut encoder, &from, &to);
            if served {
                self.renderer.gpu.queue().submit([encoder.finish()]);
            } else {
                let frame = self.renderer.frame(self.shown, self.method, Some(encoder.finish()))?;
                self.renderer.link.wait_ready_to_present(frame)?;
            }
            self.renderer.gpu.queue().present(target);
            self.shown += 1;
        }
        if refit {
            self.fit();
        }
        Ok(())
    }
}

impl ApplicationHandler for Application<'_> {
    fn resumed(&mut self, events: &ActiveEventLoop) {
        match Viewer::new(events, self.args) {
            Ok(viewer) => self.viewer.insert(viewer).window.request_redraw(),
            Err(error) => {
                self.outcome = Err(error);
                events.exit();
            }
        }
    }

    fn window_event(&mut self, events: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        let Some(viewer) = self.viewer.as_mut().filter(|_| !events.exiting()) else { return };
        match event {
            WindowEvent::CloseRequested => events.exit(),
            WindowEvent::Resized(_) => viewer.fit(),
            WindowEvent::KeyboardInput {
                event: KeyEvent { logical_key, state: ElementState::Pressed, .. }, ..
            } => match (logical_key, viewer.method) {
                (Key::Named(NamedKey::Escape), _) => events.exit(),
                (Key::Named(NamedKey::Space), Method::Spatial) => viewer.choose(Method::Temporal),
                (Key::Named(NamedKey::Space), _) => viewer.choose(Method::Spatial),
                _ => {}
            },
            WindowEvent::RedrawRequested => {
                self.outcome = viewer.draw();
                if self.outcome.is_err() || Some(viewer.shown) == self.args.frames {
                    events.exit();
                }
            }
            _ => {}
        }
    }

    /// The surface must go while its display is still open.
    fn exiting(&mut self, _: &ActiveEventLoop) {
        if let Some(viewer) = self.viewer.take() {
            println!("{} frames shown", viewer.shown);
        }
    }
}
