//! `planelink bench frame`: times the reference frame on every route.

#[cfg(windows)]
mod d3d12;
mod renderer;
mod vulkan;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use planelink::{Compute, ErrorKind, Options, Route, Synchronization};
use planelink_reference::{Reference, Size};
use serde::Serialize;

use super::results::{self, Gap, WARM_UP_SHARE};
use crate::{
    choices::{ComputeChoice, WorkKind, route_parser},
    graphics::{self, Graphics},
    output::{self, Status},
    report::{Report, Row, figure},
};

/// How many frames the renderer has in flight.
const FRAMES_AHEAD: u32 = 2;
const GPU_FRAMES: u32 = 400;
const CPU_FRAMES: u32 = 16;

/// Time the reference frame on every route
///
/// Colour and depth at a third of the size, and motion at full size, go to a shader or a kernel that writes the output. The gap is
/// the GPU time from the end of the pass that draws the inputs to the start of the pass that reads the output, work
/// included. One texel of every frame is checked, and all of the last.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  planelink bench frame
  planelink bench frame --size 4K --route image+inline --json
  planelink bench frame --plot frame.svg

The exit status is 1 if a route failed or gave a wrong frame, or none ran.

The JSON names the devices, and has width, height and frames. routes and shaders have, for each that
was timed: route; call, which is record or submit; gap_us, with median and p99; period_us, the mean
time from frame to frame; cpu_us, the caller's; and wrong_frames. unavailable has route, call,
status and reason for each of the others.")]
pub struct Args {
    /// The output's size: 1080p, 1440p, 4K, 8K or WIDTHxHEIGHT
    #[arg(long, default_value = "1440p")]
    size: Size,
    /// The back end of the kernels
    #[arg(long, value_enum, default_value_t = ComputeChoice::Auto)]
    compute: ComputeChoice,
    #[command(flatten)]
    graphics: graphics::Choice,
    /// Time only this route; may be repeated
    #[arg(long, value_name = "MEMORY+SYNC", value_parser = route_parser())]
    route: Vec<Route>,
    /// Frames on each route, of which the first eighth warm up [default: 400, or 16 on the CPU back end]
    #[arg(long, value_parser = clap::value_parser!(u32).range(2..=100_000))]
    frames: Option<u32>,
    /// Keep the renderer's command buffers out of the link's submissions on every route, and not only on inline ones
    #[arg(long)]
    separate: bool,
    /// Have another process do the work, such as Python with planelink.connect(NAME). It connects once for each route
    #[arg(long, value_name = "NAME", requires = "route")]
    publish: Option<String>,
    /// Do not compare the output with the reference kernel's, as that process computes something else
    #[arg(long, requires = "publish")]
    unchecked: bool,
    /// Print one JSON object instead of the table
    #[arg(long)]
    json: bool,
    /// Also draw a chart
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Call {
    Record,
    Submit,
}

/// One row to measure.
struct Case {
    work: WorkKind,
    route: Route,
    call: Call,
    size: Size,
    frames: u32,
    separate: bool,
}

/// What a case gave, frame by frame.
struct Samples {
    /// The GPU's clock after the inputs and before the output is read.
    stamps_us: Vec<[f64; 2]>,
    cpu_us: Vec<f64>,
    wrong_frames: u32,
}

type Results = results::Results<Timed, Absent>;

#[derive(Serialize)]
struct Timed {
    work: WorkKind,
    #[serde(serialize_with = "as_text")]
    route: Route,
    call: Call,
    gap_us: Gap,
    period_us: f64,
    cpu_us: f64,
    wrong_frames: u32,
}

#[derive(Serialize)]
struct Absent {
    work: WorkKind,
    #[serde(serialize_with = "as_text")]
    route: Route,
    call: Call,
    /// A route that fails should have worked, unlike one that the machine does not have.
    status: Status,
    reason: String,
}

fn as_text<S: serde::Serializer>(route: &Route, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(route)
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let gpu = Graphics::open(&args.graphics)?;
    // Like the yardstick, the Vulkan renderer ends its pass with a barrier, ahead of the first timestamp.
    let options = Options::new()
        .leading_barrier(gpu.api() != "vulkan")
        .compute(args.compute.forced())
        .timeout(Duration::from_secs(60));
    // The yardstick holds a context too. With none, NVIDIA's driver lowers the clock between two inline rows.
    let (mut results, _context) = {
        let mut link = gpu.link(options.clone().route(Route::HOST_WORKER))?;
        let frames = args.frames.unwrap_or(if link.compute() == Compute::Cpu { CPU_FRAMES } else { GPU_FRAMES });
        (Results::new(gpu.api(), &link, args.size, frames), link.context().ok())
    };

    let is_wanted = |(work, route): &(WorkKind, Route)| {
        (args.route.is_empty() || args.route.contains(route)) && (*work == WorkKind::Kernel || args.publish.is_none())
    };
    for (work, route) in WorkKind::with_routes(args.compute).filter(is_wanted) {
        let inline = route.sync() == Synchronization::Inline;
        for call in [Call::Record, Call::Submit].into_iter().filter(|call| inline || *call == Call::Submit) {
            let case = Case { work, route, call, size: args.size, frames: results.frames, separate: args.separate };
            match time(&gpu, options.clone().route(route), &case, &args) {
                Ok(timed) if work == WorkKind::Shader => results.shaders.push(timed),
                Ok(timed) => results.routes.push(timed),
                Err(error) => {
                    let absent = error
                        .downcast_ref()
                        .is_some_and(|error: &planelink::Error| error.kind() == ErrorKind::Unavailable);
                    let status = if absent { Status::Unavailable } else { Status::Fail };
                    results.unavailable.push(Absent { work, route, call, status, reason: output::one_line(&error) });
                }
            }
        }
    }

    let has_failed = results.shaders.iter().chain(&results.routes).any(|timed| timed.wrong_frames > 0)
        || results.unavailable.iter().any(|absent| absent.status == Status::Fail);
    results.finish(&results.report(), args.json, args.plot.as_deref(), has_failed)
}

fn time(gpu: &Graphics, options: Options, case: &Case, args: &Args) -> anyhow::Result<Timed> {
    let mut link = gpu.link(options)?;
    if let Some(name) = args.publish.as_deref() {
        output::note(format_args!("note: waiting for planelink.connect(\"{name}\")"));
    }
    let reference = match case.work {
        WorkKind::Shader => Reference::with_shader(&mut link, case.size)?,
        WorkKind::Kernel => Reference::new(&mut link, case.size, case.route, args.publish.as_deref())?,
    };
    let mut samples = match gpu {
        Graphics::Vulkan(gpu) => vulkan::measure(gpu, &mut link, &reference, case)?,
        #[cfg(windows)]
        Graphics::D3d12(gpu) => d3d12::measure(gpu, &mut link, &reference, case)?,
    };
    let differing = if args.unchecked { 0 } else { samples.wrong_frames };
    samples.wrong_frames = differing.max(link.failed_frames() as u32);
    Ok(samples.summary(case))
}

impl Samples {
    fn summary(mut self, case: &Case) -> Timed {
        let timed = &self.stamps_us[self.stamps_us.len() / WARM_UP_SHARE..];
        self.cpu_us.sort_by(f64::total_cmp);
        Timed {
            work: case.work,
            route: case.route,
            call: case.call,
            gap_us: Gap::of(timed.iter().map(|[start, end]| end - start)),
            period_us: (timed[timed.len() - 1][0] - timed[0][0]) / (timed.len() - 1) as f64,
            cpu_us: self.cpu_us[self.cpu_us.len() / 2],
            wrong_frames: self.wrong_frames,
        }
    }
}

impl Results {
    fn report(&self) -> Report {
        let headings = ["route", "gap µs", "p99 µs", "period µs", "CPU µs", "wrong"];
        let mut report = Report::new("GPU time from inputs drawn to output ready, work included", "µs", &headings)
            .subtitle(self.subtitle());
        let label = |work, route: Route, call| {
            let call = if call == Call::Record { "record" } else { "submit" };
            match (work, route.sync()) {
                (WorkKind::Shader, _) => format!("{route}, {call}, shader"),
                (_, Synchronization::Inline) => format!("{route}, {call}"),
                _ => route.to_string(),
            }
        };
        let slowest = self.routes.iter().find(|timed| timed.route == Route::HOST_WORKER);
        for timed in self.shaders.iter().chain(&self.routes) {
            let figures = [timed.gap_us.median, timed.gap_us.p99, timed.period_us, timed.cpu_us].map(figure);
            let cells = figures.into_iter().chain([timed.wrong_frames.to_string()]);
            let group = match timed.route.sync() {
                Synchronization::Inline => "inline: no context switch",
                Synchronization::Semaphore => "semaphore: waits on the GPU",
                _ => "worker: a thread waits",
            };
            let row =
                Row::measured(label(timed.work, timed.route, timed.call), timed.gap_us.median, cells).group(group);
            report.push(match slowest.map(|host| host.gap_us.median / timed.gap_us.median) {
                Some(times) if times >= 2.0 => row.remark(format!("{times:.0}× faster than host+worker")),
                _ => row,
            });
        }
        let mut previous = "";
        for absent in &self.unavailable {
            let reason = absent.reason.trim_start_matches(&format!("{} cannot work: ", absent.route));
            let repeated = std::mem::replace(&mut previous, reason) == reason;
            report.push(Row::absent(
                label(absent.work, absent.route, absent.call),
                if repeated { "the same" } else { reason },
            ));
        }
        report
    }
}
