//! The frame loop: wgpu draws, and the link upscales.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use planelink::{Binding, Compute, ErrorKind, FrameId, Link, Options, Work, publish::Mode, wgpu31};
use planelink_effects::{Effect, temporal};
use planelink_model::Model;
use wgpu::TextureUsages as Usage;

use crate::{
    gpu::{Size, texture},
    planes::Planes,
    scene::Scene,
};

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
    temporal: Work,
    spatial: Work,
    published: Option<Work>,
    /// The temporal frames in a row so far.
    history: u32,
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

/// The size to draw at, and the size nearest to `wanted` that the model makes of it.
fn sizes_for(model: &Model, wanted: Size) -> Result<(Size, Size)> {
    let summary = model.summary();
    let (input, output) = (&summary.programs[0].inputs[0], &summary.programs[0].outputs[0]);
    let scaled = |side: u32, from: u32, to: u32| (u64::from(side) * u64::from(to)).div_ceil(from.into()) as u32;
    let drawn = Size {
        width: scaled(wanted.width, output.width, input.width),
        height: scaled(wanted.height, output.height, input.height),
    };
    let [width, height] = model.plane_size(&summary.outputs[0].name, [drawn.width, drawn.height])?;
    Ok((drawn, Size { width, height }))
}

impl Renderer {
    pub fn new(gpu: wgpu31::Device, options: Options, size: Option<Size>, model: Option<PathBuf>) -> Result<Self> {
        let mut link = gpu.link(options)?;
        let size = size.unwrap_or(if link.compute() == Compute::Cpu { SIZE_ON_CPU } else { SIZE_ON_GPU });
        let spatial = model.map_or(Effect::Upscale, Effect::Model).load(&link)?;
        let (drawn, size) = spatial.model().map_or(Ok((size.drawn(), size)), |model| sizes_for(model, size))?;
        let scene = Scene::new(gpu.device(), drawn, size);
        let usage = Usage::STORAGE_BINDING | Usage::TEXTURE_BINDING | Usage::COPY_SRC | Usage::COPY_DST;
        let output = texture(gpu.device(), wgpu::TextureFormat::Rgba16Float, size, usage);
        let textures = [
            gpu.wrap_texture(&scene.colour)?,
            gpu.wrap_texture(&scene.depth)?,
            gpu.wrap_texture(&scene.motion)?,
            gpu.wrap_texture(&output)?,
        ];
        let planes = Planes::new(&mut link, drawn, size)?;
        let offered =
            planelink_effects::Planes::new(planes.colour, planes.output).depth_and_motion(planes.depth, planes.motion);
        let temporal = temporal::work(&mut link, offered)?;
        // SAFETY: whoever names a model vouches for it, as for any program that they run.
        let spatial = unsafe { spatial.work(&mut link, offered) }?;
        Ok(Self { gpu, link, size, output, scene, planes, textures, temporal, spatial, published: None, history: 0 })
    }

    /// The sizes, the device and the route.
    pub fn describe(&self, method: Method) -> Result<String> {
        let route = self
            .link
            .explain(
                self.published.as_ref().unwrap_or(if method == Method::Temporal {
                    &self.temporal
                } else {
                    &self.spatial
                }),
                &bind(self.planes, &self.textures),
            )?
            .route;
        let (device, compute) = (&self.gpu.info().name, self.link.compute());
        let drawn = Size { width: self.scene.colour.width(), height: self.scene.colour.height() };
        Ok(format!("{drawn} to {} on {device}, with {compute} by {route}", self.size))
    }

    /// Draws and upscales a frame, and submits `after` behind it.
    pub fn frame(&mut self, number: u32, method: Method, after: Option<wgpu::CommandBuffer>) -> Result<FrameId> {
        let age = std::mem::take(&mut self.history);
        let (work, jitter) = match method {
            Method::Temporal => (&self.temporal, temporal::jitter(age)),
            Method::Spatial => (&self.spatial, [0.0; 2]),
        };
        self.link.set_value(temporal::JITTER, jitter)?;
        self.link.set_value(temporal::AGE, age)?;
        let drawing = self.scene.draw(self.gpu.device(), self.gpu.queue(), number, jitter);
        let id = self.gpu.submit_between(&mut self.link, [drawing], work, &bind(self.planes, &self.textures), after)?;
        if method == Method::Temporal {
            self.history = age.wrapping_add(1);
        }
        Ok(id)
    }

    /// Offers the frames to another process, which then does the upscaling.
    pub fn publish(&mut self, name: &str, mode: Mode) -> Result<()> {
        let Planes { colour, depth, motion, output } = self.planes;
        self.published = Some(self.link.publish(name, &[colour, depth, motion, output], mode)?);
        Ok(())
    }

    /// Waits for a consumer, and draws a frame for it, with no jitter.
    pub fn serve(&mut self, number: u32, patience: Duration) -> Result<FrameId> {
        let work = self.published.as_ref().context("nothing is published")?;
        self.link.wait_for_consumer(work, patience)?;
        self.history = 0;
        self.link.set_value(temporal::JITTER, [0f32; 2])?;
        self.link.set_value(temporal::AGE, 0u32)?;
        let drawing = self.scene.draw(self.gpu.device(), self.gpu.queue(), number, [0.0; 2]);
        Ok(self.gpu.submit_between(&mut self.link, [drawing], work, &bind(self.planes, &self.textures), [])?)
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
