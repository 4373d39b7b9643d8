//! What `planelink run` prints when it has finished.

use std::fmt;
use std::time::Duration;

use planelink::Compute;
use serde::Serialize;

use super::Args;
use super::batch::Outcome;
use super::frames::Frames;
use super::plan::Plan;
use crate::output::escaped;
use crate::report::{figure, median};

#[derive(Serialize)]
pub struct Summary {
    graphics: &'static str,
    graphics_device: String,
    graphics_driver: String,
    /// The back end of the kernels, or `shaders` if there were none.
    compute: String,
    compute_device: Option<String>,
    /// The effects, or null if another process did all the work.
    kernel: Option<String>,
    /// That of the first frame.
    route: Option<String>,
    passed_over: Vec<PassedOver>,
    frames: usize,
    /// The median time from a frame's first command on the graphics queue to its last.
    frame_us: Option<f64>,
    /// All that the images took, reading and saving too.
    total_us: f64,
    outputs: Vec<Output>,
    errors: Vec<String>,
    #[serde(skip)]
    folder: Option<String>,
    /// Whether the CPU back end was taken for want of another.
    #[serde(skip)]
    fell_back: bool,
}

#[derive(Serialize)]
struct PassedOver {
    route: String,
    reason: String,
}

#[derive(Serialize)]
struct Output {
    input: String,
    output: String,
    width: u32,
    height: u32,
    route: String,
}

impl Summary {
    pub fn new(args: &Args, source: &Frames, plan: &Plan, outcome: &Outcome, elapsed: Duration) -> Self {
        let (link, chain, has_only_shaders) = (source.link(), source.chain(), source.has_only_shaders());
        let micros = |time: Duration| time.as_nanos() as f64 / 1e3;
        let frames = outcome.saved.iter().map(|saved| saved.frames).sum();
        let times = Vec::from_iter(outcome.times.iter().copied().map(micros));
        let outputs = outcome.saved.iter().map(|saved| Output {
            input: saved.job.input.display().to_string(),
            output: saved.job.output.display().to_string(),
            width: saved.shape.width,
            height: saved.shape.height,
            route: saved.report.route.to_string(),
        });
        let passed_over = outcome.choice.iter().flat_map(|choice| &choice.passed_over);
        let passed_over =
            passed_over.map(|(route, reason)| PassedOver { route: route.to_string(), reason: reason.clone() });
        Self {
            graphics: args.graphics.api(),
            graphics_device: link.graphics().name.clone(),
            graphics_driver: link.graphics().driver.clone(),
            compute: if has_only_shaders { "shaders".into() } else { link.compute().to_string() },
            compute_device: link.compute_device().ok().filter(|_| !has_only_shaders).map(|device| device.name.clone()),
            kernel: (chain.effects().len() > 1 || !chain.publishes()).then(|| chain.to_string()),
            route: outcome.saved.first().map(|saved| saved.report.route.to_string()),
            passed_over: passed_over.collect(),
            frames,
            frame_us: median(&times),
            total_us: micros(elapsed),
            outputs: outputs.collect(),
            fell_back: !has_only_shaders && link.compute() == Compute::Cpu && args.compute.forced().is_none(),
            errors: outcome.errors.clone(),
            folder: plan.folder.as_ref().map(|folder| folder.display().to_string()),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "device   {}, {}", self.graphics_device, self.graphics_driver)?;
        let why =
            if self.fell_back { ", as CUDA and HIP cannot use this device; `planelink probe` says why" } else { "" };
        writeln!(out, "compute  {}{why}", self.compute)?;
        let mut routes: Vec<&str> = self.outputs.iter().map(|output| output.route.as_str()).collect();
        routes.sort_unstable();
        routes.dedup();
        writeln!(out, "route    {}", routes.join(", "))?;

        let total = figure(self.total_us / 1e6);
        match self.frame_us {
            Some(us) if us < 1000.0 => write!(out, "time     {} µs a frame", figure(us))?,
            Some(us) => write!(out, "time     {} ms a frame", figure(us / 1e3))?,
            None => write!(out, "time     not measured on this queue")?,
        }
        writeln!(out, "; {total} s in all, with reading and saving")?;
        match (&self.outputs[..], &self.folder) {
            ([Output { output, width, height, .. }], _) => {
                let frames = if self.frames > 1 { format!(", {} frames", self.frames) } else { String::new() };
                write!(out, "saved    {}, {width}x{height}{frames}", escaped(output))
            }
            (outputs, folder) => {
                let kind = if self.frames == outputs.len() { "images" } else { "files" };
                write!(out, "saved    {} {kind} to {}", outputs.len(), escaped(folder.as_deref().unwrap_or(".")))
            }
        }
    }
}
