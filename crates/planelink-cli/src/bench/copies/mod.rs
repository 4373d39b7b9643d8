//! `planelink bench copies`: how fast one image moves between each kind of memory.

mod compute;
#[cfg(windows)]
mod d3d12;
mod graphics;
mod measure;
mod overlap;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{anyhow, ensure};
use measure::{Case, Outcome, Shape};
use planelink::Compute;
use planelink::driver::{Api, Context, Driver, Element};
use serde_json::json;

use crate::choices::ComputeChoice;
use crate::graphics::{Choice, Graphics};
use crate::output;
use crate::report::{Report, Row, figure};

const EXAMPLES: &str = "\
Examples:
  planelink bench copies
  planelink bench copies 3840 2160 2 --only imported --plot copies.svg

The groups upload, download and device are the compute driver's copies, and graphics has the
graphics API's transfers. overlap moves a frame up and down: by blocking copies, staged, and staged
in both directions at once. The exit status is 1 if a case failed or none ran.

The JSON names the devices, and has width, height, channels, runs and cases. A case has name, group,
size and status. A pass has time_us and gb_per_s, each with best and median, and any other a reason.";

const LARGEST_IMAGE: usize = 2 << 30;

/// Time copies of one half-float image between host, device, imported and graphics memory
///
/// Each case is warmed up, timed on the host from the call to its completion, and checked byte by byte. The overlap
/// cases always move the planes of the reference frame.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The image [default: 2560 1440 4]
    #[arg(num_args = 3, value_names = ["WIDTH", "HEIGHT", "CHANNELS"], action = clap::ArgAction::Set)]
    shape: Vec<u32>,
    /// The back end; `cpu` leaves only the graphics cases
    #[arg(long, value_enum, default_value = "auto")]
    compute: ComputeChoice,
    #[command(flatten)]
    graphics: Choice,
    /// Timed runs of each case
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    repeat: u32,
    /// Run only the cases whose name or group contains this
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Also draw a chart
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let shape = shape(&args.shape)?;
    // A device or an API that was asked for must be there. Any other that is missing costs only its cases.
    let gpu = match args.graphics.device {
        Some(_) => Ok(Graphics::open(&args.graphics)?),
        None => Graphics::open(&args.graphics).map_err(|error| error.to_string()),
    };
    let context = match args.compute.forced().map(Compute::api) {
        Some(Some(api)) => Ok(open_compute(&[api], gpu.as_ref().ok())?),
        Some(None) => Err("the CPU back end was chosen".to_owned()),
        None => open_compute(&[Api::Cuda, Api::Hip], gpu.as_ref().ok()).map_err(|error| output::one_line(&error)),
    };
    let only = &args.only.as_deref().unwrap_or_default().to_lowercase();
    let mut bench = measure::Bench { runs: args.repeat, only, cases: Vec::new() };
    compute::cases(&mut bench, &context, &gpu, shape);
    graphics::cases(&mut bench, &gpu, shape);
    overlap::cases(&mut bench, &context);
    let cases = bench.cases;
    ensure!(!cases.is_empty(), "no case's name or group contains \"{only}\"");

    let (context, graphics) = (context.as_ref().ok(), gpu.as_ref().ok());
    let report = report(&cases, shape, context, graphics);
    if args.json {
        output::json(&json!({
            "width": shape.width,
            "height": shape.height,
            "channels": shape.channels,
            "runs": args.repeat,
            "compute": context.map(|context| context.driver().api().to_string()),
            "compute_driver": context.map(|context| context.driver().version()),
            "compute_device": context.map(|context| &context.device().name),
            "graphics": graphics.map(Graphics::api),
            "graphics_device": graphics.map(|gpu| &gpu.info().name),
            "graphics_driver": graphics.map(|gpu| &gpu.info().driver),
            "cases": cases,
        }))?;
    } else {
        output::line(&report)?;
    }
    if let Some(path) = &args.plot {
        report.plot(path)?;
    }
    let failed = cases.iter().filter(|case| matches!(case.outcome, Outcome::Fail { .. })).count();
    ensure!(failed == 0, "{failed} of {} cases failed", cases.len());
    ensure!(cases.iter().any(|case| matches!(case.outcome, Outcome::Pass(_))), "no case can run on this machine");
    Ok(ExitCode::SUCCESS)
}

fn shape(given: &[u32]) -> anyhow::Result<Shape> {
    let [width, height, channels] = given.try_into().unwrap_or([2560, 1440, 4]);
    ensure!([1, 2, 4].contains(&channels), "an image has 1, 2 or 4 channels, not {channels}");
    let shape = Shape { width, height, element: Element::F16, channels };
    let fits = [width, height].iter().all(|side| (1..=32_768).contains(side)) && shape.bytes() <= LARGEST_IMAGE;
    ensure!(fits, "{width}x{height} is out of range: each side is 1 to 32768, and the image at most 2 GiB");
    Ok(shape)
}

/// The graphics device's paired device if any driver has it, and else the first compute device, since most cases need no paired device.
fn open_compute(apis: &[Api], gpu: Option<&Graphics>) -> anyhow::Result<Context> {
    let drivers: Vec<_> = apis.iter().map(|&api| Driver::load(api)).collect();
    let loaded = || drivers.iter().flatten();
    let paired = |driver| Some((driver, planelink::pair(gpu?.info(), &Driver::devices(driver).ok()?).ok()?.ordinal));
    match loaded().find_map(paired).or_else(|| loaded().next().map(|driver| (driver, 0))) {
        Some((driver, ordinal)) => Ok(Context::primary(driver, ordinal)?),
        None => {
            let errors: Vec<_> = drivers.iter().filter_map(|driver| Some(driver.as_ref().err()?.to_string())).collect();
            Err(anyhow!(errors.join("; ")))
        }
    }
}

fn report(cases: &[Case], shape: Shape, context: Option<&Context>, graphics: Option<&Graphics>) -> Report {
    let Shape { width, height, channels, .. } = shape;
    let title =
        format!("Copies of {width}×{height}, {channels} × 16-bit float ({} MB)", figure(shape.bytes() as f64 / 1e6));
    let compute = context.map(|context| {
        format!("{} ({} {})", context.device().name, context.driver().api(), context.driver().version())
    });
    let devices: Vec<_> =
        compute.into_iter().chain(graphics.map(|gpu| format!("{} ({})", gpu.info().name, gpu.api()))).collect();
    let headings = ["case", "best ms", "median ms", "best GB/s", "median GB/s"];
    let mut report = Report::new(title, "GB/s", &headings).subtitle(devices.join(", "));
    let mut last_reason = None;
    for case in cases {
        let row = match &case.outcome {
            Outcome::Pass(timing) => {
                let cells = [
                    timing.time_us.best / 1e3,
                    timing.time_us.median / 1e3,
                    timing.gb_per_s.best,
                    timing.gb_per_s.median,
                ];
                last_reason = None;
                Row::measured(&case.name, timing.gb_per_s.median, cells.map(figure))
            }
            Outcome::Fail { reason } => Row::absent(&case.name, format!("FAILED: {reason}")),
            Outcome::Unavailable { reason } if last_reason.replace(reason) == Some(reason) => {
                Row::absent(&case.name, "unavailable, as above")
            }
            Outcome::Unavailable { reason } => Row::absent(&case.name, format!("unavailable: {reason}")),
        };
        report.push(row.group(case.group));
    }
    report
}
