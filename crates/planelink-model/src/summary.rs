//! What a model is, for people and for programs that choose its planes.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    Model,
    description::{Element, Plane, Program, Step, Tensor},
};

/// A model, without its code and weights.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The software that exported it.
    pub made_with: String,
    /// The planes that it reads.
    pub inputs: Vec<PlaneSummary>,
    /// The planes that it writes.
    pub outputs: Vec<PlaneSummary>,
    /// The values that it takes with each frame.
    pub values: Vec<ValueSummary>,
    /// With a margin, it runs a frame of any size in tiles.
    pub margin: Option<u32>,
    /// One for each size, and for each way to run that size.
    pub programs: Vec<ProgramSummary>,
}

/// An input or an output.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct PlaneSummary {
    pub name: String,
    pub channels: u32,
}

/// A value of 32-bit floats.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct ValueSummary {
    pub name: String,
    pub shape: Vec<usize>,
}

/// A program's tensor for one plane.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct TensorSummary {
    pub width: u32,
    pub height: u32,
    /// 16 or 32.
    pub bits: u32,
}

/// One recording of the network.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ProgramSummary {
    /// For each input.
    pub inputs: Vec<TensorSummary>,
    /// For each output.
    pub outputs: Vec<TensorSummary>,
    /// The GPUs that can run it, in words.
    pub runs_on: String,
    /// A frame's time inline on the GPU that exported it, if it can run there.
    pub inline_us: Option<f64>,
    /// The same on a stream, with the hand-over.
    pub stream_us: Option<f64>,
    /// Its launches, fills and copies.
    pub steps: usize,
    /// Each kernel's name, and how often it is launched.
    pub kernels: BTreeMap<String, usize>,
    /// The bytes of its weights and other constants.
    pub constant_size: u64,
    /// The bytes that last from frame to frame.
    pub state_size: u64,
    /// The bytes that a frame works in.
    pub work_size: u64,
}

impl Model {
    /// Describes the model.
    pub fn summary(&self) -> Summary {
        let model = &self.0.description;
        let planes = |planes: &[Plane]| {
            planes.iter().map(|own| PlaneSummary { name: own.name.clone(), channels: own.channels }).collect()
        };
        Summary {
            made_with: model.made_with.clone(),
            inputs: planes(&model.inputs),
            outputs: planes(&model.outputs),
            values: model
                .values
                .iter()
                .map(|own| ValueSummary { name: own.name.clone(), shape: own.shape.clone() })
                .collect(),
            margin: model.margin,
            programs: model.programs.iter().map(summary_of).collect(),
        }
    }
}

fn summary_of(program: &Program) -> ProgramSummary {
    let tensor = |own: &Tensor| TensorSummary {
        width: own.size[0],
        height: own.size[1],
        bits: if own.element == Element::F16 { 16 } else { 32 },
    };
    let mut kernels = BTreeMap::new();
    for step in &program.steps {
        if let Step::Launch(launch) = step {
            *kernels.entry(launch.entry.clone()).or_default() += 1;
        }
    }
    ProgramSummary {
        inputs: program.inputs.iter().map(tensor).collect(),
        outputs: program.outputs.iter().map(tensor).collect(),
        runs_on: program.runs_on(),
        inline_us: program.inline_us,
        stream_us: program.stream_us,
        steps: program.steps.len(),
        kernels,
        constant_size: program.constant.bytes,
        state_size: program.state.bytes,
        work_size: program.work.bytes,
    }
}
