//! Describes a model for `planelink inspect`.

use planelink_model::{PlaneSummary, ProgramSummary, Summary, TensorSummary};

use crate::{output, report::figure};

pub fn print(summary: &Summary) -> anyhow::Result<()> {
    output::line(format_args!("made with  {}", summary.made_with.escape_debug()))?;
    match summary.margin {
        Some(margin) => output::line(format_args!("sizes      any, in tiles with a margin of {margin}"))?,
        None => output::line("sizes      up to those below")?,
    }
    for (index, program) in summary.programs.iter().enumerate() {
        output::line(format_args!("\nprogram {index}, for {}", program.runs_on))?;
        planes("input", &summary.inputs, &program.inputs)?;
        planes("output", &summary.outputs, &program.outputs)?;
        costs(program)?;
    }
    Ok(())
}

fn planes(kind: &str, planes: &[PlaneSummary], tensors: &[TensorSummary]) -> anyhow::Result<()> {
    planes.iter().zip(tensors).try_for_each(|(PlaneSummary { name, channels, .. }, tensor)| {
        let TensorSummary { width, height, bits, .. } = tensor;
        output::line(format_args!("  {kind:9}{name}: {width}x{height}, {channels} channels of f{bits}"))
    })
}

fn costs(program: &ProgramSummary) -> anyhow::Result<()> {
    let time = |micros: Option<f64>| micros.map_or("not run".into(), |micros| format!("{} µs", figure(micros)));
    output::line(format_args!("  inline   {}\n  stream   {}", time(program.inline_us), time(program.stream_us)))?;
    let [constant, state, work] = [program.constant_size, program.state_size, program.work_size]
        .map(|bytes| figure(bytes as f64 / f64::from(1 << 20)));
    output::line(format_args!("  memory   {constant} MiB of weights, {state} of state, {work} to work in"))?;
    output::line(format_args!("  steps    {}", program.steps))?;
    program
        .kernels
        .iter()
        .try_for_each(|(name, count)| output::line(format_args!("    {count} × {}", name.escape_debug())))
}
