//! Picks the program that suits a GPU and a frame's size.

use planelink::{Compute, Link, Result, Route};

use super::{
    Recording,
    description::{Program, Tensor},
    invalid,
    tiles::{self, Cut},
    unavailable,
};

/// About what a frame on a stream pays for switching between the graphics and the compute context.
const HAND_OVER_US: f64 = 380.0;

/// A stream must be this much faster to be worth a CUDA context, and the loss of `record`.
const STREAM_SHARE: f64 = 0.9;

pub struct Choice<'a> {
    pub program: &'a Program,
    /// Across and down.
    pub cuts: [Vec<Cut>; 2],
}

impl Choice<'_> {
    /// The largest frame that it serves, in the texels of one of its tensors.
    pub fn covered(&self, tensor: &Tensor) -> [u32; 2] {
        [0, 1].map(|axis| {
            self.cuts[axis].last().map(|cut| cut.of(tensor, self.program, axis)).map_or(0, |cut| cut.origin + cut.end)
        })
    }

    /// A frame's time inline, if it can run there, and on a stream.
    fn times(&self) -> (Option<f64>, f64) {
        let Program { inline_us, stream_us, inputs, .. } = self.program;
        let tiles = (self.cuts[0].len() * self.cuts[1].len()) as f64;
        let untimed = f64::from(inputs[0].size[0]) * f64::from(inputs[0].size[1]) + inline_us.unwrap_or(0.0);
        let on_stream = tiles * stream_us.map_or(untimed, |time| (time - HAND_OVER_US).max(1.0)) + HAND_OVER_US;
        (inline_us.map(|time| tiles * time), on_stream)
    }

    fn cost(&self, link: &Link) -> f64 {
        let can_inline = link.allows(Route::IMAGE_INLINE).or_else(|_| link.allows(Route::BUFFER_INLINE)).is_ok();
        match (self.times(), !link.prefers_inline() && link.allows(Route::BUFFER_SEMAPHORE).is_ok()) {
            ((Some(inline), on_stream), true) if can_inline => inline.min(on_stream / STREAM_SHARE),
            ((Some(inline), _), false) if can_inline => inline,
            ((None, _), false) if can_inline => f64::MAX,
            ((_, on_stream), _) => on_stream / STREAM_SHARE,
        }
    }

    /// Why it should take a stream, though it could run inline.
    pub fn why_stream(&self, link: &Link) -> Option<String> {
        let (inline, on_stream) = self.times();
        inline.filter(|inline| self.cost(link) < *inline).map(|inline| {
            format!("where it was exported, the model took {on_stream:.0} µs on a stream and {inline:.0} µs inline")
        })
    }
}

/// The size of a tensor's plane, for a frame whose first input has this size.
fn scaled(frame: [u32; 2], tensor: &Tensor, program: &Program) -> [u32; 2] {
    let side = |axis: usize| {
        (u64::from(frame[axis]) * u64::from(tensor.size[axis])).div_ceil(program.inputs[0].size[axis].into())
    };
    [0, 1].map(|axis| side(axis).try_into().unwrap_or(u32::MAX))
}

impl Recording {
    /// The width and height of the plane `name`, for a frame whose first input has this size.
    pub fn plane_size(&self, name: &str, first_input: [u32; 2]) -> Result<[u32; 2]> {
        let model = &self.description;
        let index = model.inputs.iter().chain(&model.outputs).position(|plane| plane.name == name);
        let choices = self.fitting(model.programs.iter(), first_input)?;
        let smallest = choices.iter().map(|choice| choice.program).min_by_key(|program| program.inputs[0].size);
        let found = index.zip(smallest).and_then(|(index, program)| {
            Some(scaled(first_input, program.inputs.iter().chain(&program.outputs).nth(index)?, program))
        });
        found.ok_or_else(|| invalid(format!("the model has no plane {name:?}")))
    }

    /// Whether the link's GPU can run the model. The error says why not.
    pub fn runs_on(&self, link: &Link) -> Result<()> {
        self.programs_for(link).map(drop)
    }

    /// Whether its work would run inline, on inputs and then outputs of these sizes.
    pub fn runs_inline(&self, link: &Link, sizes: &[[u32; 2]]) -> bool {
        let can_inline = link.allows(Route::IMAGE_INLINE).or_else(|_| link.allows(Route::BUFFER_INLINE)).is_ok();
        let is_faster = |choice: Choice<'_>| choice.program.inline_us.is_some() && choice.why_stream(link).is_none();
        can_inline && !sizes.is_empty() && self.choose(link, sizes).is_ok_and(is_faster)
    }

    fn programs_for(&self, link: &Link) -> Result<Vec<&Program>> {
        let (all, architecture) = (&self.description.programs, architecture(link, &self.description.programs)?);
        let runs = |program: &&Program| {
            architecture == program.architecture || program.portable && architecture > program.architecture
        };
        Some(Vec::from_iter(all.iter().filter(runs))).filter(|programs| !programs.is_empty()).ok_or_else(|| {
            unavailable(format!(
                "the model runs on {}, and this GPU is sm_{architecture}; export it again on a GPU like this one",
                all[0].runs_on()
            ))
        })
    }

    /// `sizes` has those of the inputs, and then of the outputs.
    pub fn choose(&self, link: &Link, sizes: &[[u32; 2]]) -> Result<Choice<'_>> {
        let model = &self.description;
        let mut choices = self.fitting(self.programs_for(link)?.into_iter(), sizes[0])?;
        let mut misfit = String::new();
        choices.retain(|Choice { program, .. }| {
            let planes = model.inputs.iter().chain(&model.outputs).zip(program.inputs.iter().chain(&program.outputs));
            planes.zip(sizes).all(|((plane, tensor), size)| {
                let ([width, height], wanted) = (*size, scaled(sizes[0], tensor, program));
                // A network that halves its input rounds an odd side either way, and one that enlarges it can be cropped.
                let slack = |axis: usize| tensor.size[axis].div_ceil(program.inputs[0].size[axis]).max(2);
                let fits = (0..2).all(|axis| wanted[axis].checked_sub(size[axis]).is_some_and(|by| by < slack(axis)));
                if !fits {
                    misfit = format!(
                        "plane {:?} is {width}x{height}, where the model has {}x{}",
                        plane.name, wanted[0], wanted[1]
                    );
                }
                fits
            })
        });
        choices
            .into_iter()
            .min_by(|one, other| one.cost(link).total_cmp(&other.cost(link)))
            .ok_or_else(|| invalid(misfit))
    }

    fn fitting<'a>(&self, programs: impl Iterator<Item = &'a Program>, frame: [u32; 2]) -> Result<Vec<Choice<'a>>> {
        let (model, mut sizes) = (&self.description, Vec::new());
        let choices: Vec<_> = programs
            .filter_map(|program| {
                let size = program.inputs[0].size;
                sizes.push(format!("{}x{}", size[0], size[1]));
                let fits = frame == size || model.margin.is_some() && frame[0] <= size[0] && frame[1] <= size[1];
                let steps = if fits { size } else { tiles::steps(program, model.margin?)? };
                let is_few = (0..2).all(|axis| frame[axis] / steps[axis] < 1 << 12);
                is_few.then(|| Choice {
                    program,
                    cuts: [0, 1].map(|axis| tiles::cuts(frame[axis], size[axis], steps[axis])),
                })
            })
            .collect();
        if choices.is_empty() {
            sizes.dedup();
            let ([width, height], first) = (frame, &model.inputs[0]);
            let tiles = if model.programs[0].state.bytes == 0 { ", or with margin=N to run any size" } else { "" };
            return Err(invalid(format!(
                "the frame is {width}x{height}, and the model takes only {}; export it with \
                 inputs={{{:?}: torch.rand(1, {}, {height}, {width}, ...)}}{tiles}",
                sizes.join(" or "),
                first.name,
                first.channels,
            )));
        }
        Ok(choices)
    }
}

impl Program {
    pub fn runs_on(&self) -> String {
        format!("NVIDIA's sm_{}{}", self.architecture, if self.portable { " and later" } else { "" })
    }
}

fn architecture(link: &Link, programs: &[Program]) -> Result<u32> {
    // Under Wine, asking loads the bridge. The driver itself refuses portable code that is too new.
    if let [first, ..] = programs
        && cfg!(windows)
        && programs.iter().all(|program| program.portable && program.architecture == first.architecture)
        && link.allows(planelink::Route::IMAGE_INLINE).is_ok()
    {
        return Ok(first.architecture);
    }
    match (link.compute(), link.compute_device()) {
        (Compute::Cuda, Ok(device)) => {
            let number = device.architecture.strip_prefix("sm_").and_then(|number| number.parse().ok());
            number.ok_or_else(|| unavailable(format!("the GPU's architecture, {}, is unknown", device.architecture)))
        }
        (Compute::Cuda, Err(reason)) => Err(reason),
        (other, _) => Err(unavailable(format!(
            "a recorded model needs an NVIDIA GPU, but the link has the {other} back end; `planelink probe` shows what is missing"
        ))),
    }
}
