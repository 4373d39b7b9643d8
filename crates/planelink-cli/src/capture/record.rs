use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  planelink capture -o run.plcap -- python3 model.py
  planelink capture -o blur.plcap --kernel blur --skip 600 --limit 1 -- ./game";

/// Run a program, and save its CUDA and HIP kernel launches with all that they read and write
///
/// The exit status is the program's. Linux only.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct Args {
    /// The capture to write
    #[arg(short, long, value_name = "CAPTURE")]
    output: PathBuf,
    /// Capture only kernels whose name, as the module spells it, has a match
    #[arg(long, value_name = "REGEX")]
    kernel: Option<String>,
    /// Leave out the first N matching launches
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: u64,
    /// Capture at most N launches
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Save every allocation, for kernels that compute their pointers
    #[arg(long)]
    all_memory: bool,
    /// Stop waiting for a stream after this long, and let the program go on
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,
    /// Replace an existing capture
    #[arg(short, long)]
    force: bool,
    /// Print no summary
    #[arg(short, long)]
    quiet: bool,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[cfg(not(target_os = "linux"))]
pub fn run(_: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("capturing needs Linux; a capture made there can be inspected, replayed and compared here")
}

#[cfg(target_os = "linux")]
pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    use std::os::unix::process::ExitStatusExt;

    use planelink_capture::{Output, Recording, Selection};

    use super::shared::{launches, omissions};
    use crate::output::note;

    let mut selection = Selection::default();
    (selection.kernel, selection.skip, selection.limit) = (args.kernel, args.skip, args.limit);
    (selection.all_memory, selection.timeout) = (args.all_memory, std::time::Duration::from_secs(args.timeout));
    let mut command = std::process::Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    let recording = Recording::start(command, &selection, &Output::new(&args.output).replace(args.force))?;
    recording.pass_on_signals();
    let recorded = recording.wait()?;

    let summary = &recorded.summary;
    if !args.quiet {
        note(format_args!(
            "planelink: captured {} of {} in {}",
            summary.captured,
            launches(summary.seen),
            args.output.display()
        ));
        if summary.seen == 0 && summary.graph_launches == 0 {
            note(
                "planelink: no launch reached a CUDA or HIP driver; inline ones do not, so for a program that uses \
                  planelink, set PLANELINK_ROUTE=buffer+worker",
            );
        }
    }
    // A capture that was cut short is never passed over in silence.
    for line in omissions(summary).into_iter().filter(|_| !args.quiet || summary.stopped.is_some()) {
        note(format_args!("planelink: {line}"));
    }
    let status = recorded.status;
    Ok((status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8).into())
}
