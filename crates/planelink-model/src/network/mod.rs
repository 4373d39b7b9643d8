//! An ONNX network as steps on a link. `planelink-network` compiles it.

mod settings;
mod target;

use std::{path::Path, sync::Arc};

use planelink::{Argument, Dispatch, Link, Plane, Result, Scalar, Scratch, Shader, Step, Value, Work};
use planelink_network::{self as compiler, Frame, Plan, PlanePort, Precision, Settings, Target};
pub use settings::{SETTINGS, SettingInfo};

use crate::{PlaneSummary, RESET, Summary, ValueSummary, invalid, planes_named};

/// An ONNX file that has been read and checked. It is data, so running one is safe wherever it came from.
#[derive(Clone, Debug)]
pub struct Network(pub(crate) Arc<compiler::Network>);

/// A network, compiled for one device and one size of frame.
#[derive(Debug)]
#[non_exhaustive]
pub struct Compiled {
    /// The GLSL of its shaders.
    pub shaders: Vec<String>,
    /// Its dispatches, in order.
    pub dispatches: Vec<CompiledStep>,
    /// The bytes of its weights, its state and the memory that it works in.
    pub memory_bytes: u64,
    /// `half`, `mixed` or `float`.
    pub precision: &'static str,
    /// Its convolutions are on cooperative matrices.
    pub has_matrices: bool,
    /// The parts that a frame is cut into.
    pub tiles: usize,
    /// One for each dispatch, and then those that refuse frames of the wrong size.
    steps: Vec<Step>,
}

/// What one dispatch does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompiledStep {
    /// Its operators, in words.
    pub operators: String,
    /// Its place among the shaders.
    pub shader: usize,
    /// Those of its convolution or its products.
    pub multiplications: f64,
    /// The least that it reads and writes.
    pub bytes: f64,
}

impl Network {
    pub(crate) fn read(bytes: Vec<u8>, folder: Option<&Path>) -> Result<Self> {
        compiler::Network::read(bytes, folder).map(|network| Self(network.into())).map_err(invalid)
    }

    /// The other files that its weights were read from.
    pub fn weight_files(&self) -> &[std::path::PathBuf] {
        self.0.weight_files()
    }

    fn ports(&self) -> impl Iterator<Item = &PlanePort> {
        self.0.inputs().iter().chain(self.0.outputs())
    }

    pub(crate) fn summary(&self) -> Summary {
        let plane =
            |port: &PlanePort| PlaneSummary { name: port.name.clone(), channels: port.channels, is_half: port.is_half };
        let value = |port: &compiler::ValuePort| ValueSummary {
            name: port.name.clone(),
            shape: port.shape.iter().map(|size| *size as usize).collect(),
        };
        Summary {
            made_with: self.0.made_with().to_owned(),
            inputs: self.0.inputs().iter().map(plane).collect(),
            outputs: self.0.outputs().map(plane).collect(),
            values: self.0.values().iter().map(value).collect(),
            margin: self.0.margin(),
            programs: Vec::new(),
        }
    }

    /// The size to which each frame is resampled, and its result back, if the graph takes no other.
    pub fn only_size(&self) -> Option<[u32; 2]> {
        self.0.only_size()
    }

    /// A frame's edges are repeated up to a multiple of this, and its result is cropped.
    pub fn multiple(&self) -> u32 {
        self.0.multiple()
    }

    /// The width and height of the plane `name`, for a frame whose first input has this size.
    pub fn plane_size(&self, name: &str, first_input: [u32; 2]) -> Result<[u32; 2]> {
        let place = self.ports().position(|port| port.name == name);
        let place = place.ok_or_else(|| invalid(format!("the model has no plane {name:?}")))?;
        Ok(self.0.plane_sizes(first_input).map_err(invalid)?[place])
    }

    pub(crate) fn values(&self) -> Result<Vec<(String, Value)>> {
        let value = |port: &compiler::ValuePort| {
            let shape = Vec::from_iter(port.shape.iter().map(|size| *size as usize).filter(|size| *size > 1));
            let shape = if shape.len() > 2 { vec![port.default.len()] } else { shape };
            Ok((port.name.clone(), Value::from_bytes(Scalar::F32, &shape, bytemuck::cast_slice(&port.default))?))
        };
        self.0
            .values()
            .iter()
            .map(value)
            .chain(self.0.has_state().then(|| Ok((RESET.to_owned(), 0u32.into()))))
            .collect()
    }

    /// Makes its work on `planes`, which has each of its inputs and outputs by name.
    ///
    /// The link's values of the names in [`SETTINGS`] are read now. The work serves frames of the planes' sizes now, and
    /// smaller ones unless it runs in tiles or its graph would differ. It refuses any other.
    pub fn work(&self, link: &mut Link, planes: &[(&str, Plane)]) -> Result<Work> {
        let steps = self.compile(link, planes, &[])?.into_steps();
        // SAFETY: the compiler clamps each address to its buffer, and gives each loop an end.
        unsafe { link.program(steps) }
    }

    /// What it would be on a common GPU with no matrices, for frames of this size. That needs no device.
    pub fn preview(&self, size: [u32; 2]) -> Result<Compiled> {
        let frame = Frame { size, has_alpha: true, ..Frame::default() };
        // A range that is wrong is no reason not to describe it.
        let with = |output_range| {
            self.0.compile(&Target::default(), &Settings { output_range, ..Settings::default() }, &frame)
        };
        Ok(Compiled::of(&with(None).or_else(|error| with(Some(255.0)).map_err(|_| invalid(error)))?))
    }

    /// Compiles it for the link and these planes. A value that the link has as `SCOPE.NAME`, for one of `scopes`, takes the
    /// place of the one named `NAME`.
    pub fn compile(&self, link: &Link, planes: &[(&str, Plane)], scopes: &[String]) -> Result<Compiled> {
        let planes = planes_named(&Vec::from_iter(self.ports().map(|port| &*port.name)), planes)?;
        let (inputs, outputs) = planes.split_at(self.0.inputs().len());
        let (size, format) = (link.plane_size(inputs[0])?, link.plane_format(inputs[0])?);
        let wanted = self.0.plane_sizes(size).map_err(invalid)?;
        // A network that halves its input rounds an odd side either way, and one that enlarges it can be cropped.
        let slack = (self.0.scale().ceil() as u32).max(2);
        for ((port, plane), wanted) in self.ports().zip(&planes).zip(wanted) {
            let [width, height] = link.plane_size(*plane)?;
            if [wanted[0].checked_sub(width), wanted[1].checked_sub(height)]
                .iter()
                .any(|by| by.is_none_or(|by| by >= slack))
            {
                return Err(invalid(format!(
                    "plane {:?} is {width}x{height}, where the model has {}x{}",
                    port.name, wanted[0], wanted[1]
                )));
            }
        }
        let settings = Settings { luma: Some(crate::luma_shares(link)), ..settings::read(link.values(), scopes) };
        let frame = Frame {
            size,
            has_alpha: format.channels() == 4,
            has_floats: format.has_floats(),
            is_in_place: inputs.iter().any(|input| outputs.contains(input)),
        };
        let plan = self.0.compile(&target::of(link, settings.matrices)?, &settings, &frame).map_err(invalid)?;
        let mut compiled = Compiled::of(&plan);
        compiled.steps = self.steps(&plan, [inputs, outputs], scopes)?;
        if plan
            .dispatches
            .iter()
            .any(|dispatch| dispatch.inputs.contains(&0) || dispatch.arguments.contains(&compiler::Argument::Side(0)))
        {
            compiled.steps.push(Step::between(inputs[0], plan.least_size, size));
        }
        Ok(compiled)
    }

    fn steps(&self, plan: &Plan, [inputs, outputs]: [&[Plane]; 2], scopes: &[String]) -> Result<Vec<Step>> {
        let shader = |(number, source): (usize, &String)| Shader::glsl(&format!("network shader {number}"), source);
        let shaders = plan.shaders.iter().enumerate().map(shader).collect::<Result<Vec<_>>>()?;
        let scratch = |buffer: &compiler::Buffer| {
            buffer.contents.as_deref().map_or_else(|| Scratch::zeroed(buffer.bytes), Scratch::with_contents)
        };
        let buffers = Vec::from_iter(plan.buffers.iter().map(scratch));
        let mut values = self.values()?;
        values.truncate(self.0.values().len());
        values.extend(["colour_space", RESET].map(|name| (name.to_owned(), 0f32.into())));
        let argument = |argument: &compiler::Argument| match *argument {
            compiler::Argument::Number(number) => Argument::bytes(&number.to_ne_bytes(), 4),
            compiler::Argument::Side(0) => inputs[0].width(),
            compiler::Argument::Side(_) => inputs[0].height(),
            compiler::Argument::Value(place) => {
                Argument::frame_value_or(settings::names_of(&values[place].0, scopes), values[place].1)
            }
        };
        let step = |planned: &compiler::Dispatch| {
            let mut dispatch = Dispatch::new(&shaders[planned.shader]).groups(planned.groups);
            dispatch = planned.subgroup_size.into_iter().fold(dispatch, Dispatch::subgroup_size);
            dispatch = planned.inputs.iter().map(|plane| inputs[*plane]).fold(dispatch, Dispatch::input);
            dispatch = planned.outputs.iter().map(|plane| outputs[*plane]).fold(dispatch, Dispatch::output);
            let blocks = planned.buffers.iter().map(|buffer| Argument::from(&buffers[*buffer]));
            blocks.chain(planned.arguments.iter().map(argument)).fold(dispatch, Dispatch::argument).into()
        };
        Ok(plan.dispatches.iter().map(step).collect())
    }
}

impl Compiled {
    fn of(plan: &Plan) -> Self {
        let step = |dispatch: &compiler::Dispatch| {
            let compiler::Dispatch { shader, multiplications, bytes, .. } = *dispatch;
            CompiledStep { operators: dispatch.operators.clone(), shader, multiplications, bytes }
        };
        Self {
            shaders: plan.shaders.clone(),
            dispatches: plan.dispatches.iter().map(step).collect(),
            memory_bytes: plan.buffers.iter().map(|buffer| buffer.bytes).sum(),
            precision: match plan.precision {
                Precision::Half => "half",
                Precision::Mixed => "mixed",
                Precision::Float => "float",
            },
            has_matrices: plan.has_matrices,
            tiles: plan.tiles,
            steps: Vec::new(),
        }
    }

    /// Its steps, of which the first are its dispatches. A preview has none.
    pub fn into_steps(self) -> Vec<Step> {
        self.steps
    }
}
