//! `planelink probe`: what the machine has, and which routes work on it.

mod child;
mod findings;
mod inventory;
mod pattern;
mod remedy;
mod system;
mod trial;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;

use self::findings::{Findings, Row};
use self::inventory::{ComputeDriver, GraphicsDevices, Inventory};
use self::trial::Verdict;
use crate::choices::{ComputeChoice, Size, WorkKind};
use crate::output::{self, Status};
use crate::{graphics, staged};

const EXAMPLES: &str = "\
The exit status is 0 if at least one route passed and none failed.

Examples:
  planelink probe
  planelink probe --compute hip --size 3840x2160
  planelink probe --report planelink-report.txt

The JSON has version, graphics, width, height and frames, and these lists. routes has the seven,
fastest first, each with route, compute, status, reason, remedy and mismatches; shaders has the same
for the two inline routes. graphics_devices has index, name, driver, vendor, largest_side, chosen,
pci, uuid and luid, and graphics_error says why none could be opened. compute_drivers has compute,
version, chosen, error and devices, each of those with index, name, architecture, pairs_with, pci,
uuid and luid.";

/// List the devices, and check shaders and kernels on every route, texel by texel
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The size of the frames; an odd one finds more faults
    #[arg(long, value_name = "WxH", default_value = "1283x719")]
    size: Size,

    /// The back end to try kernels on
    #[arg(long, default_value = "auto")]
    compute: ComputeChoice,

    #[command(flatten)]
    graphics: graphics::Choice,

    /// How long one route may take before it counts as hung
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    /// Also write what a bug report needs: these results, the system, and all that the drivers printed
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,

    /// Check instead that a Windows game's folder is set up for `attach --ngx`
    #[cfg(target_os = "linux")]
    #[arg(long, value_name = "FOLDER", exclusive = true)]
    game: Option<PathBuf>,
}

fn part_name((kind, route): (WorkKind, planelink::Route)) -> String {
    format!("{route}{}", if kind == WorkKind::Shader { " with a shader" } else { "" })
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    #[cfg(target_os = "linux")]
    if let Some(folder) = &args.game {
        return crate::game::check(folder);
    }
    if let Some(part) = child::part() {
        match WorkKind::with_routes(args.compute).find(|trial| part_name(*trial) == part) {
            Some((kind, route)) => child::answer(&trial::verdict(&args, route, kind))?,
            None if part == "graphics" => child::answer(&GraphicsDevices::find(&args))?,
            None => child::answer(&ComputeDriver::find(&args, part.parse()?))?,
        }
        return Ok(ExitCode::SUCCESS);
    }

    let mut children = child::Children::new(Duration::from_secs(args.timeout));
    let inventory = Inventory::take(&mut children)?;
    if let Some(most) = inventory.chosen_graphics().map(|device| device.largest_side) {
        let size = args.size;
        ensure!(
            size.width.max(size.height) <= most,
            "{size} is too large: this device's textures have sides of at most {most}"
        );
    }
    let mut findings = Findings::new(&args, inventory);
    if !args.json {
        output::line(findings.heading())?;
    }
    for (kind, route) in WorkKind::with_routes(args.compute) {
        let died = |reason| Verdict { status: Status::Fail, reason: Some(reason), mismatches: 0, compute: None };
        let verdict = children.ask(&part_name((kind, route)))?.unwrap_or_else(died);
        findings.add(kind, Row::new((kind, route), verdict, &args, &findings.inventory));
        if !args.json {
            output::line(findings.row_text(findings.rows().count() - 1))?;
        }
    }
    match args.json {
        true => output::json(&findings)?,
        false => output::line(findings.conclusion())?,
    }

    if let Some(path) = &args.report {
        let report = system::bug_report(&findings, &children.logs)?;
        staged::write(path, report.as_bytes())?;
        output::note(format_args!("The report is in {}.", path.display()));
    }
    Ok(if findings.is_good() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
