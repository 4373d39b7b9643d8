use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use planelink_capture::{Capture, Output, ReplayOptions, Replayed, Verdict, replay};
use serde_json::json;

use super::shared::{self, ComparisonArgs, JsonList, LaunchesArgs, MachineArgs, counted};
use crate::output;
use crate::report::median;

const EXAMPLES: &str = "\
Examples:
  planelink replay run.plcap --driver zluda/libcuda.so -o zluda.plcap
  planelink replay run.plcap --launch 3 --module faster.ptx --repeat 20

The JSON has same, which is true only if every verdict is, and launches. Each of those has launch,
kernel, compute, compute_device, verdict, error, replaced, relocated, times_us, time_us with best
and median, matching_runs, distinct_results, notes, and buffers as for `diff`.";

/// Run captured launches again, compare them with the recording, and time them
///
/// This runs the capture's code: replay only what you would run as a program. Exits with 0 if every launch agrees, 1
/// if any differs, and 2 on trouble.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    source: LaunchesArgs,
    #[command(flatten)]
    machine: MachineArgs,
    /// Run this module's kernels in place of the captured ones with the same names; it can be .cu or .hip source
    #[arg(long, value_name = "FILE")]
    module: Option<PathBuf>,
    /// Run this kernel of the module, whatever the captured one is called
    #[arg(long, value_name = "NAME", requires_all = ["module", "launch"])]
    entry: Option<String>,
    /// Run each launch N times, from its recorded inputs each time
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    repeat: u32,
    /// Put memory at new addresses even where the old ones are free
    #[arg(long)]
    relocate: bool,
    #[command(flatten)]
    comparison: ComparisonArgs,
    /// Write a capture of the replay, for `diff` and `inspect`
    #[arg(short, long, value_name = "CAPTURE")]
    output: Option<PathBuf>,
    /// Replace an existing capture
    #[arg(short, long)]
    force: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.comparison.check_type()?;
    args.output.iter().for_each(|path| crate::drafts::beside(path));
    let capture = Capture::open(&args.source.capture)?;
    let mut options = ReplayOptions::default();
    (options.machine, options.comparison) = (args.machine.machine(), args.comparison.comparison());
    (options.launch, options.module, options.entry) = (args.source.launch, args.module, args.entry);
    options.headers.push(("planelink_kernel.h".into(), planelink::KERNEL_HEADER.into()));
    (options.repeat, options.relocate) = (args.repeat, args.relocate);
    options.output = args.output.map(|path| Output::new(path).replace(args.force));

    let (mut list, mut printed, mut code) = (JsonList::default(), Ok(()), 0);
    let (mut total, mut agreed, mut unchecked) = (0, 0, 0);
    let report = |launch: Replayed| {
        (total, agreed) = (total + 1, agreed + u64::from(launch.verdict == Verdict::Same));
        unchecked += u64::from(launch.verdict == Verdict::Unchecked);
        code = code.max(match launch.verdict {
            Verdict::Same | Verdict::Unchecked => 0,
            Verdict::Different | Verdict::NotDeterministic => 1,
            _ => super::TROUBLE,
        });
        printed = match total {
            _ if args.json => list.push(&as_json(&launch)),
            1 => output::line(format_args!(
                "with {} on {}\n{}",
                launch.compute,
                launch.compute_device,
                describe(&launch)
            )),
            _ => output::line(describe(&launch)),
        };
        if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    // SAFETY: loading this driver and running the capture's code is what the user asked for.
    let ended = unsafe { replay(&capture, &options, report) };
    printed?;
    if args.json && total > 0 {
        list.end("same", &(agreed == total && ended.is_ok()))?;
    } else if total > 1 {
        output::line(format_args!("{agreed} of {} the same", shared::launches(total)))?;
    }
    ended?;
    anyhow::ensure!(unchecked < total, "nothing was checked, as no launch has outputs that could be compared");
    Ok(code.into())
}

fn best(launch: &Replayed) -> f64 {
    launch.times_us.iter().copied().fold(f64::INFINITY, f64::min)
}

fn as_json(launch: &Replayed) -> serde_json::Value {
    let mut value = json!(launch);
    value["time_us"] = median(&launch.times_us).map(|median| json!({"best": best(launch), "median": median})).into();
    value
}

fn describe(launch: &Replayed) -> String {
    let runs = launch.times_us.len();
    let verdict = match launch.verdict {
        Verdict::Same => "same".into(),
        Verdict::Different if runs > 1 => format!("DIFFERENT, the same way in all {runs} runs"),
        Verdict::Different => "DIFFERENT".into(),
        Verdict::NotDeterministic => {
            let Replayed { distinct_results, matching_runs, .. } = launch;
            format!("NOT DETERMINISTIC, {distinct_results} results in {runs} runs, {matching_runs} as recorded")
        }
        Verdict::Unchecked => "ran, but its outputs could not be compared".into(),
        _ => format!("FAILED: {}", launch.error.as_deref().unwrap_or_default()),
    };
    let replaced = if launch.replaced { " (replacement)" } else { "" };
    let mut text = format!("launch {} {}{replaced}: {verdict}", launch.launch, launch.kernel);
    text.extend(median(&launch.times_us).map(|median| format!(", {median:.1} µs")));
    if runs > 1 {
        text += &format!(" (median; best {:.1})", best(launch));
    }
    if launch.relocated > 0 {
        let moved = counted(launch.relocated as u64, "buffer", "buffers");
        text += &format!("\n  relocated {moved}, and rewrote the pointers");
    }
    text.extend(launch.notes.iter().map(|note| format!("\n  {note}")));
    text.extend(launch.buffers.iter().map(|buffer| format!("\n{}", shared::buffer_difference(buffer))));
    text
}
