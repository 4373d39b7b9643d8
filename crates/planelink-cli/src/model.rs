//! Describes a model for `planelink inspect`.

use std::path::Path;

use anyhow::Context;
use planelink_model::{Compiled, Model, Network, PlaneSummary, ProgramSummary, Summary, TensorSummary};

use crate::{output, report::figure};

/// A network that names no size is described and timed at this one.
pub const USUAL_SIZE: [u32; 2] = [1280, 720];

/// What an ONNX network comes to on a GPU with no matrices.
#[derive(serde::Serialize)]
pub struct Costs {
    width: u32,
    height: u32,
    has_one_size: bool,
    multiple: u32,
    multiplications_per_pixel: f64,
    dispatches: Vec<String>,
    shaders: usize,
    memory_size: u64,
    precision: &'static str,
}

impl Costs {
    /// Also writes its shaders into `folder`, if there is one.
    pub fn of(model: &Model, network: &Network, folder: Option<&Path>) -> anyhow::Result<Self> {
        let at = |size| network.preview(size).map(|compiled| (size, compiled));
        // One with attention over the whole picture may take only small ones.
        let previewed = at(network.only_size().or(model.example_size()).unwrap_or(USUAL_SIZE)).or_else(|_| at([64; 2]));
        let ([width, height], Compiled { shaders, dispatches, memory_bytes, precision, .. }) = previewed?;
        for (folder, (number, source)) in folder.into_iter().cycle().zip(shaders.iter().enumerate()) {
            std::fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
            crate::staged::write(&folder.join(format!("{number}.comp")), source.as_bytes())?;
        }
        let multiplications: f64 = dispatches.iter().map(|dispatch| dispatch.multiplications).sum();
        Ok(Self {
            width,
            height,
            has_one_size: network.only_size().is_some(),
            multiple: network.multiple(),
            multiplications_per_pixel: (multiplications / f64::from(width) / f64::from(height)).round(),
            dispatches: dispatches
                .iter()
                .map(|dispatch| format!("shader {}: {}", dispatch.shader, dispatch.operators))
                .collect(),
            shaders: shaders.len(),
            memory_size: memory_bytes,
            precision,
        })
    }

    pub fn print(&self, summary: &Summary) -> anyhow::Result<()> {
        let Self { width, height, multiple, precision, shaders, .. } = self;
        output::line(format_args!("made with  {}", summary.made_with.escape_debug()))?;
        for (kind, plane) in [("input", &summary.inputs), ("output", &summary.outputs)]
            .into_iter()
            .flat_map(|(kind, planes)| planes.iter().map(move |plane| (kind, plane)))
        {
            output::line(format_args!("{kind:11}{}: {} channels", plane.name.escape_debug(), plane.channels))?;
        }
        output::line(match multiple {
            _ if self.has_one_size => format!("sizes      {width}x{height}, to which any other is scaled"),
            1 => "sizes      any".to_owned(),
            _ => format!("sizes      any, padded to a multiple of {multiple}"),
        })?;
        output::line(match summary.margin {
            Some(margin) => format!("margin     {margin} pixels"),
            None => "margin     none, as it sees the whole picture".to_owned(),
        })?;
        output::line(format_args!("\nat {width}x{height}, on a GPU with no matrices"))?;
        output::line(format_args!(
            "  work     {} multiplications for each pixel, in {precision}",
            self.multiplications_per_pixel
        ))?;
        output::line(format_args!("  memory   {} MiB", figure(self.memory_size as f64 / f64::from(1 << 20))))?;
        output::line(format_args!("  steps    {} dispatches of {shaders} shaders", self.dispatches.len()))?;
        self.dispatches.iter().try_for_each(|dispatch| output::line(format_args!("    {dispatch}")))
    }
}

/// Of a recording.
pub fn print(summary: &Summary) -> anyhow::Result<()> {
    output::line(format_args!("made with  {}", summary.made_with.escape_debug()))?;
    match summary.margin {
        Some(margin) => output::line(format_args!("sizes      any, in tiles with a margin of {margin}"))?,
        None => output::line("sizes      those below")?,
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
