//! Describes a recording.

use std::collections::BTreeMap;

use super::{
    Recording,
    description::{Element, Plane, Program, Step, Tensor},
};
use crate::{PlaneSummary, ProgramSummary, Summary, TensorSummary, ValueSummary};

impl Recording {
    /// Describes the model.
    pub fn summary(&self) -> Summary {
        let model = &self.description;
        let plane = |(plane, tensor): (&Plane, &Tensor)| PlaneSummary {
            name: plane.name.clone(),
            channels: plane.channels,
            is_half: tensor.element == Element::F16,
        };
        let planes = |planes: &[Plane], tensors: &[Tensor]| planes.iter().zip(tensors).map(plane).collect();
        Summary {
            made_with: model.made_with.clone(),
            inputs: planes(&model.inputs, &model.programs[0].inputs),
            outputs: planes(&model.outputs, &model.programs[0].outputs),
            values: model
                .values
                .iter()
                .map(|value| ValueSummary { name: value.name.clone(), shape: value.shape.clone() })
                .collect(),
            margin: model.margin,
            programs: model.programs.iter().map(summary_of).collect(),
        }
    }
}

fn summary_of(program: &Program) -> ProgramSummary {
    let tensor = |stored: &Tensor| TensorSummary {
        width: stored.size[0],
        height: stored.size[1],
        bits: if stored.element == Element::F16 { 16 } else { 32 },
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
