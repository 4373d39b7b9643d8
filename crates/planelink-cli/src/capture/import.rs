use std::path::PathBuf;
use std::process::ExitCode;

use planelink_capture::{Output, import_d4r};

use super::shared::launches;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  planelink import dumps/ --module layers.fatbin -o run.plcap";

/// Make a capture from d4r's dumps
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// replay-* folders, launch-*.bin files, or folders that hold them, all from one run
    #[arg(value_name = "DUMP", required = true)]
    dumps: Vec<PathBuf>,
    /// The kernels' module, which the dumps lack; repeat it for several
    #[arg(long, value_name = "FILE", required = true)]
    module: Vec<PathBuf>,
    /// The capture to write
    #[arg(short, long, value_name = "CAPTURE")]
    output: PathBuf,
    /// Replace an existing capture
    #[arg(short, long)]
    force: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    crate::drafts::beside(&args.output);
    let summary = import_d4r(&args.dumps, &args.module, &Output::new(&args.output).replace(args.force))?;
    output::line(format_args!("imported {} into {}", launches(summary.captured), args.output.display()))?;
    Ok(ExitCode::SUCCESS)
}
