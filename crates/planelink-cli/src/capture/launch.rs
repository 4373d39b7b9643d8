use std::path::PathBuf;
use std::process::ExitCode;

use planelink_capture::{WordLaunch, parse_word};

use super::shared::MachineArgs;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  planelink launch kernels.ptx blur 80,45,1 16,16,1 0 out @colour.bin @weights.bin#0x100 0x500

Two 32-bit parameters share a word, the first in its low half. As in C, a leading 0 means octal. For
a word such as -0x1f, put -- before the words. A file is uploaded once, however often it is named.";

/// Run one kernel on files, and write what it leaves in them to OUTDIR/NAME.out
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// PTX, a cubin, a fatbin or an AMD code object
    module: PathBuf,
    /// The kernel's name in the module
    kernel: String,
    /// Blocks in each dimension
    #[arg(value_name = "GX,GY,GZ", value_parser = triple)]
    grid: [u32; 3],
    /// Threads of a block in each dimension
    #[arg(value_name = "BX,BY,BZ", value_parser = triple)]
    block: [u32; 3],
    /// Bytes of dynamic shared memory
    #[arg(value_parser = size)]
    shared: u32,
    /// The folder for the outputs
    outdir: PathBuf,
    /// Each eight bytes of the packed arguments: a hex or decimal number, @FILE, or @FILE#0xOFFSET
    #[arg(value_name = "WORD", allow_negative_numbers = true)]
    words: Vec<String>,
    #[command(flatten)]
    machine: MachineArgs,
}

fn triple(text: &str) -> Result<[u32; 3], &'static str> {
    let side = |side: &u64| u32::try_from(*side).ok().filter(|side| *side > 0);
    let sides =
        crate::choices::parse_sides(text).ok().and_then(|sides| sides.iter().map(side).collect::<Option<Vec<_>>>());
    sides.and_then(|sides| sides.try_into().ok()).ok_or("give three positive numbers, such as 16,16,1")
}

fn size(text: &str) -> Result<u32, &'static str> {
    parse_word(text).and_then(|word| word.try_into().ok()).ok_or("give a number of bytes")
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let launch = WordLaunch::new(&args.module, &args.kernel, &args.words)?;
    // SAFETY: loading this driver and running this kernel with these arguments is what the user asked for.
    let written = unsafe { launch.run(&args.machine.machine(), args.grid, args.block, args.shared, &args.outdir) }?;
    for (path, size) in written {
        output::line(format_args!("wrote {} ({size} bytes)", path.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}
