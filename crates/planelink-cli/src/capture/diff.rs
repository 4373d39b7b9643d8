use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use planelink_capture::{
    Capture, Comparison, Difference, Error, FileDiff, Output, diff, diff_bytes, diff_files, diff_launch,
};
use serde_json::json;

use super::shared::{self, ComparisonArgs};
use crate::images::Array;
use crate::{drafts, output};

const EXAMPLES: &str = "\
Examples:
  planelink diff run.plcap zluda.plcap --as f16 --ulp 2 --heat-map errors.png
  planelink diff run.plcap replayed.plcap --launch 3
  planelink diff expected.npy actual.exr --atol 0.001
  planelink diff expected.bin actual.bin --as f32

A value passes within atol + rtol * abs(a), or within ulp steps, and then any NaN equals any other.
Without those options every bit counts. A heat map is black where they agree, red to white as the
error grows, and cyan for NaN and infinity.

The JSON has same, agreed, unchecked and first, which has kernel, launch_a, launch_b, notes and
buffers. A buffer has buffer, origin, value_type, values, count, first_offset, first_expected,
first_actual, max_error, max_error_offset, psnr, new_nans and new_infinities. The peak of the PSNR
is the range of an 8- or 16-bit integer, or else the largest magnitude in A. For files it has same,
size_a, size_b and difference, with a buffer's fields from value_type on; arrays and images add
shape_a and shape_b.";

/// Find the first launch and buffer on which two captures differ, or compare two images, arrays or raw files
///
/// Exits with 0 if they are the same, 1 if they differ, and 2 on trouble. Needs no GPU.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The reference
    a: PathBuf,
    /// What to compare with it
    b: PathBuf,
    /// Only this launch of A, counted from 0
    #[arg(long, value_name = "N")]
    launch: Option<u64>,
    #[command(flatten)]
    comparison: ComparisonArgs,
    /// Ignore values that neither launch changed, such as memory that was never initialised
    #[arg(long)]
    changed_only: bool,
    /// Draw where the first differing buffer differs
    #[arg(long, value_name = "FILE.png")]
    heat_map: Option<PathBuf>,
    /// Pixels in a row of the heat map, for linear memory [default: about square]
    #[arg(long, value_name = "N", requires = "heat_map", value_parser = clap::value_parser!(u64).range(1..))]
    width: Option<u64>,
    /// Values in a pixel of the heat map, for linear memory [default: 1]
    #[arg(long, value_name = "N", requires = "heat_map", value_parser = clap::value_parser!(u64).range(1..))]
    channels: Option<u64>,
    /// Replace an existing heat map
    #[arg(short, long)]
    force: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut rules = args.comparison.comparison();
    (rules.changed_only, rules.heat_map) = (args.changed_only, args.heat_map.is_some());
    (rules.width, rules.channels) = (args.width, args.channels);
    args.heat_map.iter().for_each(|path| drafts::beside(path));
    let same = match (Capture::open(&args.a), Capture::open(&args.b)) {
        (Err(Error::NotACapture { .. }), Err(Error::NotACapture { .. })) => files(&args, &rules)?,
        (a, b) => args.comparison.check_type().and_then(|()| captures(&args, &a?, &b?, &rules))?,
    };
    Ok(u8::from(!same).into())
}

fn draw(args: &Args, difference: Option<&Difference>) -> anyhow::Result<()> {
    match (&args.heat_map, difference.and_then(|difference| difference.heat_map.as_ref())) {
        (Some(path), Some(map)) => map.save(&Output::new(path).replace(args.force))?,
        (Some(_), None) => output::note("no values differ, so there is no heat map"),
        (None, _) => {}
    }
    Ok(())
}

fn files(args: &Args, rules: &Comparison) -> anyhow::Result<bool> {
    if args.changed_only || args.launch.is_some() {
        bail!("--changed-only and --launch need two captures");
    }
    let [a, b] = [&args.a, &args.b].map(|path| Array::of_file(path).with_context(|| path.display().to_string()));
    match (a?, b?) {
        (None, None) => args.comparison.check_type()?,
        (Some(a), Some(b)) => return arrays(args, a, b, rules),
        (Some(a), None) => return arrays(args, a.clone(), a.like(&args.b)?, rules),
        (None, Some(b)) => return arrays(args, b.like(&args.a)?, b, rules),
    }
    let FileDiff { size_a, size_b, difference, .. } = diff_files(&args.a, &args.b, rules)?;
    let same = size_a == size_b && difference.is_none();
    if args.json {
        output::json(&json!({"same": same, "size_a": size_a, "size_b": size_b, "difference": difference}))?;
    } else if same {
        output::line(format_args!("same: {size_a} bytes"))?;
    } else {
        if size_a != size_b {
            output::line(format_args!("the sizes differ: {size_a} and {size_b} bytes"))?;
        }
        difference.iter().try_for_each(|found| output::line(shared::difference(found, "  ")))?;
    }
    draw(args, difference.as_ref())?;
    Ok(same)
}

fn arrays(args: &Args, a: Array, b: Array, rules: &Comparison) -> anyhow::Result<bool> {
    let [a, b] = Array::in_one_type([a, b]);
    let (mut rules, are_alike) = (rules.clone(), a.sides() == b.sides());
    rules.value_type = Some(a.kind);
    if let Ok([_, width, channels]) = a.as_image() {
        (rules.width, rules.channels) = (rules.width.or(Some(width)), rules.channels.or(Some(channels)));
    }
    let difference = if are_alike { diff_bytes(&a.bytes, &b.bytes, &rules)? } else { None };
    let same = are_alike && difference.is_none();
    if args.json {
        let (size_a, size_b) = (a.bytes.len(), b.bytes.len());
        output::json(&json!({
            "same": same, "size_a": size_a, "size_b": size_b, "shape_a": a.shape, "shape_b": b.shape, "difference": difference,
        }))?;
    } else if let Some(found) = &difference {
        output::line(shared::difference(found, "  "))?;
    } else if same {
        output::line(format_args!("same: {:?} {} values", a.shape, a.kind))?;
    } else {
        output::line(format_args!("the shapes differ: {:?} and {:?}", a.shape, b.shape))?;
    }
    draw(args, difference.as_ref())?;
    Ok(same)
}

fn captures(args: &Args, a: &Capture, b: &Capture, rules: &Comparison) -> anyhow::Result<bool> {
    let found = match args.launch {
        Some(index) => diff_launch(a, index, b, rules)?,
        None => diff(a, b, rules)?,
    };
    if args.json {
        let mut value = json!(found);
        value["same"] = found.first.is_none().into();
        output::json(&value)?;
    } else if let Some(first) = &found.first {
        let index = first.launch_a.or(first.launch_b).unwrap_or(0);
        let other =
            first.launch_b.filter(|&other| other != index).map(|other| format!(" ({other} in {})", args.b.display()));
        output::line(format_args!(
            "launch {index}{} is the first to differ: {}",
            other.unwrap_or_default(),
            first.kernel
        ))?;
        first.buffers.iter().try_for_each(|buffer| output::line(shared::buffer_difference(buffer)))?;
        first.notes.iter().try_for_each(|note| output::line(format_args!("  {note}")))?;
    } else {
        output::line(format_args!("same: {}", shared::launches(found.agreed)))?;
    }
    if !args.json && found.unchecked > 0 {
        let launches = shared::launches(found.unchecked);
        output::line(format_args!("only the inputs of {launches} were compared, as a capture lacks the outputs"))?;
    }
    draw(args, found.first.as_ref().and_then(|first| first.buffers.first()).map(|buffer| &buffer.difference))?;
    Ok(found.first.is_none())
}
