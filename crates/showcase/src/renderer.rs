//! The frame loop: wgpu draws, and the link upscales.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use planelink::{Binding, Compute, ErrorKind, FrameId, Link, Options, publish::Mode, wgpu31};
use planelink_effects::{Chain, Effect, Input, Loaded, Runner, temporal};
use wgpu::TextureUsages as Usage;

use crate::{
    gpu::{Size, texture},
    planes::Planes,
    scene::{Scene, Script},
};

/// The value that has a network forget its state.
const RESET: &str = "reset";
const USUAL_SCALE: f64 = 3.0;
const SIZE_ON_GPU: Size = Size { width: 2560, height: 1440 };
const SIZE_ON_CPU: Size = Size { width: 768, height: 432 };

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Method {
    /// Gathers jittered samples over time
    Temporal,
    /// Enlarges each frame alone, as `planelink run --kernel upscale` does
    Spatial,
}

pub struct Renderer {
    pub gpu: wgpu31::Device,
    pub link: Link,
    pub size: Size,
    pub output: wgpu::Texture,
    pub scene: Scene,
    planes: Planes,
    /// Colour, depth, motion and output.
    textures: [wgpu31::Texture; 4],
    /// Each method's chain, and its runner once that has been used.
    upscalers: [(Chain, Option<Runner>); 2],
    published: Option<Runner>,
    /// The upscaler that had the last frames, and how many in a row.
    history: Option<(Method, u32)>,
}

fn bind(planes: Planes, [colour, depth, motion, output]: &[wgpu31::Texture; 4]) -> [Binding<'_>; 4] {
    [planes.colour.bind(colour), planes.depth.bind(depth), planes.motion.bind(motion), planes.output.bind(output)]
}

/// The consumer is missing, late or faulty, and the renderer is sound.
fn is_consumers_doing(error: &anyhow::Error) -> bool {
    use ErrorKind::{Busy, Callback, Disconnected, Timeout};
    error
        .downcast_ref()
        .is_some_and(|error: &planelink::Error| matches!(error.kind(), Busy | Callback | Disconnected | Timeout))
}

/// Whoever names a model vouches for it, as for any program that they run.
fn runner(link: &mut Link, chain: &Chain, planes: Planes) -> Result<Runner> {
    let offered =
        planelink_effects::Planes::new(planes.colour, planes.output).depth_and_motion(planes.depth, planes.motion);
    // SAFETY: see above.
    Ok(unsafe { Runner::new(link, chain, offered) }?)
}

/// An upscaler's history can be large, so one that is never used is never made.
fn runner_of<'a>(
    (chain, made): &'a mut (Chain, Option<Runner>),
    link: &mut Link,
    planes: Planes,
) -> Result<&'a mut Runner> {
    let runner = made.take().map_or_else(|| runner(link, chain, planes), Ok)?;
    Ok(made.insert(runner))
}

/// Puts the renderer's commands before the chain's first work, and any others after its last.
fn submit(
    gpu: &wgpu31::Device,
    link: &mut Link,
    runner: &mut Runner,
    bindings: &[Binding<'_>],
    (before, mut after): (wgpu::CommandBuffer, Option<wgpu::CommandBuffer>),
) -> Result<FrameId> {
    let (mut before, works) = (Some(before), runner.works().len());
    let frame = runner.submit_by(link, |link, place, work| {
        gpu.submit_between(link, before.take(), work, bindings, after.take_if(|_| place + 1 == works))
    })?;
    frame.ids().last().copied().context("the chain has no work")
}

impl Renderer {
    pub fn new(
        gpu: wgpu31::Device,
        options: Options,
        size: Option<Size>,
        model: Option<PathBuf>,
        script: Script,
    ) -> Result<Self> {
        let mut link = gpu.link(options)?;
        let size = size.unwrap_or(if link.compute() == Compute::Cpu { SIZE_ON_CPU } else { SIZE_ON_GPU });
        let spatial = Chain::open(&[model.map_or(Effect::Upscale, Effect::Model)])?;
        spatial.compile(&link)?;
        let drawn = size.drawn(spatial.fixed_scale().unwrap_or(USUAL_SCALE));
        let scene = Scene::new(gpu.device(), drawn, size, script);
        let usage = Usage::STORAGE_BINDING | Usage::TEXTURE_BINDING | Usage::COPY_SRC | Usage::COPY_DST;
        let output = texture(gpu.device(), wgpu::TextureFormat::Rgba16Float, size, usage);
        let textures = [
            gpu.wrap_texture(&scene.colour)?,
            gpu.wrap_texture(&scene.depth)?,
            gpu.wrap_texture(&scene.motion)?,
            gpu.wrap_texture(&output)?,
        ];
        let planes = Planes::new(&mut link, drawn, size)?;
        temporal::set_defaults(&mut link)?;
        link.set_value(RESET, 0u32)?;
        let upscalers = [Chain::open(&[Effect::Temporal])?, spatial].map(|chain| (chain, None));
        Ok(Self { gpu, link, size, output, scene, planes, textures, upscalers, published: None, history: None })
    }

    /// The sizes, the device and the route.
    pub fn describe(&mut self, method: Method) -> Result<String> {
        let runner = match &mut self.published {
            Some(published) => published,
            None => runner_of(&mut self.upscalers[method as usize], &mut self.link, self.planes)?,
        };
        let route = runner.explain(&self.link, &bind(self.planes, &self.textures))?.route;
        let has_only_shaders = runner.works().iter().all(planelink::Work::has_only_shaders);
        let (device, compute) =
            (&self.gpu.info().name, if has_only_shaders { "shaders".into() } else { self.link.compute().to_string() });
        let drawn = Size { width: self.scene.colour.width(), height: self.scene.colour.height() };
        Ok(format!("{drawn} to {} on {device}, with {compute} by {route}", self.size))
    }

    /// Whether it gathers jittered samples over time.
    pub fn has_history(&self, method: Method) -> bool {
        let takes_motion = |effect: &Loaded| effect.description().inputs.contains(&Input::Motion);
        self.upscalers[method as usize].0.effects().iter().any(takes_motion)
    }

    /// Draws and upscales a frame, and submits `after` behind it.
    pub fn frame(&mut self, number: u32, method: Method, after: Option<wgpu::CommandBuffer>) -> Result<FrameId> {
        let goes_on = |(last, _): &(Method, u32)| *last == method && self.scene.script.place(number).1 > 0;
        let age = self.history.take().filter(goes_on).map_or(0, |(_, age)| age);
        let jitter = if self.has_history(method) { temporal::jitter(age) } else { [0.0; 2] };
        let runner = runner_of(&mut self.upscalers[method as usize], &mut self.link, self.planes)?;
        self.link.set_value(temporal::JITTER, jitter)?;
        self.link.set_value(temporal::AGE, age)?;
        self.link.set_value(RESET, u32::from(age == 0))?;
        let drawing = self.scene.draw(self.gpu.device(), self.gpu.queue(), number, jitter);
        let id = submit(&self.gpu, &mut self.link, runner, &bind(self.planes, &self.textures), (drawing, after))?;
        self.history = Some((method, age.wrapping_add(1)));
        Ok(id)
    }

    /// Offers the frames to another process, which then does the upscaling.
    pub fn publish(&mut self, name: &str, mode: Mode) -> Result<()> {
        let chain = Chain::open(&[Effect::Publish { name: name.to_owned(), mode }])?;
        self.published = Some(runner(&mut self.link, &chain, self.planes)?);
        Ok(())
    }

    /// Waits for a consumer, and draws a frame for it, with no jitter.
    pub fn serve(&mut self, number: u32, patience: Duration) -> Result<FrameId> {
        let runner = self.published.as_mut().context("nothing is published")?;
        runner.wait_for_consumers(&self.link, patience)?;
        self.history = None;
        self.link.set_value(RESET, u32::from(self.scene.script.place(number).1 == 0))?;
        self.link.set_value(temporal::JITTER, [0f32; 2])?;
        self.link.set_value(temporal::AGE, 0u32)?;
        let drawing = self.scene.draw(self.gpu.device(), self.gpu.queue(), number, [0.0; 2]);
        submit(&self.gpu, &mut self.link, runner, &bind(self.planes, &self.textures), (drawing, None))
    }

    /// Returns whether a consumer has made an output that is fit to show.
    #[cfg_attr(not(feature = "window"), allow(dead_code))]
    pub fn serve_if_possible(&mut self, number: u32) -> Result<bool> {
        if self.published.is_none() {
            return Ok(false);
        }
        match self.serve(number, Duration::ZERO).and_then(|frame| Ok(self.link.wait_ready_to_present(frame)?)) {
            Err(error) if is_consumers_doing(&error) => Ok(false),
            served => served.map(|()| true),
        }
    }
}
