//! Options and wording that several of these subcommands share.

use std::path::PathBuf;

use planelink_capture::{BufferDifference, Comparison, Difference, Machine, Summary, ValueType};

use crate::output;

#[derive(clap::Args)]
pub struct LaunchesArgs {
    /// The capture
    pub capture: PathBuf,
    /// Only this launch, counted from 0
    #[arg(long, value_name = "N")]
    pub launch: Option<u64>,
}

#[derive(clap::Args)]
pub struct MachineArgs {
    /// The CUDA, HIP or ZLUDA library [default: the system's driver for the kind of code]
    #[arg(long, value_name = "PATH")]
    driver: Option<PathBuf>,
    /// The compute device, by its number under its driver in `planelink probe`
    #[arg(long, value_name = "N", default_value_t = 0)]
    compute_device: u32,
}

impl MachineArgs {
    pub fn machine(self) -> Machine {
        let mut machine = Machine::default();
        (machine.driver, machine.compute_device) = (self.driver, self.compute_device);
        machine
    }
}

#[derive(clap::Args)]
pub struct ComparisonArgs {
    /// Read linear memory as u8 to u64, i8 to i64, e4m3, e5m2, f16, bf16, f32 or f64 [default: bytes]
    #[arg(long = "as", value_name = "TYPE")]
    value_type: Option<ValueType>,
    /// Allow this absolute error
    #[arg(long, value_name = "X", value_parser = tolerance)]
    atol: Option<f64>,
    /// Allow this error relative to the expected value, on top of --atol
    #[arg(long, value_name = "X", value_parser = tolerance)]
    rtol: Option<f64>,
    /// Allow this many units in the last place
    #[arg(long, value_name = "N")]
    ulp: Option<u64>,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|value: &f64| value.is_finite() && *value >= 0.0)
        .ok_or("give a number that is not negative")
}

impl ComparisonArgs {
    /// For memory that has no type of its own.
    pub fn check_type(&self) -> anyhow::Result<()> {
        let is_tolerant = self.atol.is_some() || self.rtol.is_some() || self.ulp.is_some();
        anyhow::ensure!(
            !is_tolerant || self.value_type.is_some(),
            "a tolerance needs the values' type; give --as <TYPE>"
        );
        Ok(())
    }

    pub fn comparison(&self) -> Comparison {
        let mut rules = Comparison::default();
        (rules.value_type, rules.atol, rules.rtol, rules.ulp) = (self.value_type, self.atol, self.rtol, self.ulp);
        rules
    }
}

pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

pub fn launches(count: u64) -> String {
    counted(count, "launch", "launches")
}

/// The shortest text that gives the value back at its own precision.
pub fn number(value: f64, kind: ValueType) -> String {
    match kind {
        ValueType::F64 => format!("{value:?}"),
        ValueType::E4m3 | ValueType::E5m2 | ValueType::F16 | ValueType::Bf16 | ValueType::F32 => {
            format!("{:?}", value as f32)
        }
        _ => format!("{value}"),
    }
}

pub fn difference(found: &Difference, indent: &str) -> String {
    let Difference { value_type: kind, count, values, first_offset, max_error_offset, .. } = *found;
    let [expected, actual, error] =
        [found.first_expected, found.first_actual, found.max_error].map(|value| number(value, kind));
    let index = first_offset / kind.size() as u64;
    let mut text = format!(
        "{count} of {values} {kind} values differ\n\
         {indent}first at byte {first_offset:#x} (value {index}): expected {expected}, got {actual}"
    );
    if found.max_error > 0.0 {
        text += &format!("\n{indent}largest error {error} at byte {max_error_offset:#x}");
        text.extend(found.psnr.map(|psnr| format!(", PSNR {psnr:.1} dB")));
    }
    if found.new_nans + found.new_infinities > 0 {
        let nans = counted(found.new_nans, "new NaN", "new NaNs");
        text += &format!("\n{indent}{nans}, {}", counted(found.new_infinities, "new infinity", "new infinities"));
    }
    text
}

pub fn buffer_difference(found: &BufferDifference) -> String {
    format!("  buffer {} ({}): {}", found.buffer, found.origin, difference(&found.difference, "    "))
}

/// One line for each thing that a capture lacks.
pub fn omissions(summary: &Summary) -> Vec<String> {
    let skipped = summary.skipped.iter();
    let mut lines: Vec<_> =
        skipped.map(|one| format!("not captured: {} of {}: {}", launches(one.count), one.kernel, one.reason)).collect();
    if let left_out @ 1.. = summary.graph_launches.saturating_sub(summary.entered_graph_launches) {
        lines.push(format!("not captured: the kernels in {} of a graph", launches(left_out)));
    }
    lines.extend(summary.stopped.iter().map(|why| format!("capturing stopped early: {why}")));
    lines
}

/// Prints `{"launches": [...], ...}` a launch at a time, so that a capture of any length takes little memory.
#[derive(Default)]
pub struct JsonList {
    started: bool,
}

impl JsonList {
    pub fn push(&mut self, launch: &serde_json::Value) -> anyhow::Result<()> {
        let lead = if std::mem::replace(&mut self.started, true) { "," } else { "{\"launches\": [\n " };
        output::line(format_args!("{lead}{launch}"))
    }

    pub fn end(self, key: &str, value: &impl serde::Serialize) -> anyhow::Result<()> {
        let lead = if self.started { "" } else { "{\"launches\": [" };
        output::line(format_args!("{lead}], \"{key}\": {}}}", serde_json::to_string(value)?))
    }
}
