//! A wgpu renderer whose small, jittered frames a temporal upscaler of planelink kernels brings to full size.
//!
//! Start at `renderer.rs` and `planes.rs`, which hold all that concerns planelink.
//!
//! This crate is internal: it is a demonstration, and is not published.

mod gap;
mod gpu;
mod headless;
mod picture;
mod planes;
mod renderer;
mod scene;
#[cfg(feature = "window")]
mod window;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::Result;
use clap::Parser;
use planelink::{Compute, Options, Route, publish::Mode};

use crate::{
    gpu::Size,
    renderer::{Method, Renderer},
    scene::Script,
};

const FRAMES_WITH_NO_WINDOW: u32 = 60;
/// A software renderer and the CPU back end can take far longer over a frame than a GPU may.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Draws a moving scene with wgpu at a third of the size, and upscales it with planelink kernels.
#[derive(Parser)]
#[command(version)]
struct Args {
    /// Run with no window
    #[arg(long, group = "windowless")]
    headless: bool,
    /// Print the PSNR of both upscalers' last frame against a supersampled render
    #[arg(long, group = "windowless", conflicts_with = "upscaler")]
    compare: bool,
    /// Time the reference frame of `planelink bench frame` through wgpu, instead of drawing the scene
    #[arg(long, conflicts_with_all = ["windowless", "upscaler"])]
    gap: bool,
    /// Write the pictures into this folder, as PNG
    #[arg(long, value_name = "FOLDER", requires = "windowless")]
    save: Option<PathBuf>,
    /// Save only every Nth frame
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    #[arg(requires = "save", conflicts_with = "compare")]
    every: u32,
    /// Save rows of floats instead: the colour and the output as RGBA, the motion as two numbers, and the depth
    #[arg(long, requires = "save", conflicts_with = "compare")]
    raw: bool,
    /// Let another process upscale, such as `planelink.connect(NAME)` in Python
    #[arg(long, value_name = "NAME", conflicts_with_all = ["compare", "gap"])]
    publish: Option<String>,
    /// Never wait for that process, and show the newest frame that it has finished
    #[arg(long, requires = "publish")]
    latest: bool,
    /// Stop after this many frames [default: 60, or in a window no limit]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    frames: Option<u32>,
    /// The size to upscale to [default: 2560x1440, or 768x432 on the CPU back end]
    #[arg(long, value_name = "WIDTHxHEIGHT")]
    size: Option<Size>,
    /// The upscaler
    #[arg(long, value_enum, ignore_case = true, default_value_t = Method::Temporal)]
    #[arg(default_value_if("model", clap::builder::ArgPredicate::IsPresent, "spatial"))]
    upscaler: Method,
    /// Upscale with this network in place of the spatial upscaler. One that takes motion gets jittered frames
    #[arg(long, value_name = "FILE", conflicts_with_all = ["upscaler", "gap", "publish"])]
    model: Option<PathBuf>,
    /// 0 is the yard, and any other number gives other objects and another camera path
    #[arg(long, value_name = "N", default_value_t = 0)]
    scene: u32,
    /// Cut to the next scene after each N frames
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    cut_every: Option<u32>,
    /// Upscale on the CPU even if the GPU has CUDA or HIP
    #[arg(long)]
    cpu: bool,
    /// Force a route, such as buffer+semaphore
    #[arg(long)]
    route: Option<Route>,
}

impl Args {
    fn options(&self) -> Options {
        Options::new().compute(self.cpu.then_some(Compute::Cpu)).route(self.route).timeout(TIMEOUT)
    }

    fn renderer(&self, adapter: &wgpu::Adapter) -> Result<Renderer> {
        let gpu = gpu::open(adapter, wgpu::Features::empty())?;
        let (options, script) =
            (self.options().timing(self.headless), Script { first: self.scene, cut_every: self.cut_every });
        let mut renderer = Renderer::new(gpu, options, self.size, self.model.clone(), script)?;
        if let Some(name) = &self.publish {
            renderer.publish(name, if self.latest { Mode::LatestFrame } else { Mode::EveryFrame })?;
        }
        println!("{}", renderer.describe(self.upscaler)?);
        Ok(renderer)
    }
}

fn run(args: &Args) -> Result<()> {
    if args.gap {
        return gap::run(&gpu::adapter(&gpu::instance(), None)?, &args.options(), args.route, args.size, args.frames);
    }
    if !args.headless && !args.compare {
        #[cfg(feature = "window")]
        return window::run(args);
        #[cfg(not(feature = "window"))]
        anyhow::bail!("this build has no window; pass --headless");
    }
    let mut renderer = args.renderer(&gpu::adapter(&gpu::instance(), None)?)?;
    let (frames, folder) = (args.frames.unwrap_or(FRAMES_WITH_NO_WINDOW), args.save.as_deref());
    match args.compare {
        true => headless::compare(&mut renderer, frames, folder),
        false => headless::run(&mut renderer, args, frames),
    }
}

fn main() -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::new().default_filter_or("error,planelink=warn")).init();
    match run(&Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
