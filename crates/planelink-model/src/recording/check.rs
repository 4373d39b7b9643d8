//! Checks every size, offset and pointer of a description, so that nothing later has to.

use std::collections::HashSet;

use super::{
    RESET,
    description::{Address, Argument, Description, Memory, Plane, Program, Step, Tensor},
};

const MOST_PLANES: usize = 16;
const MOST_VALUES: usize = 31;
const MOST_MODULES: usize = 4096;
const MOST_PROGRAMS: usize = 64;
pub const MOST_STEPS: usize = 1 << 17;
const LONGEST_NAME: usize = 64;
const LONGEST_SIDE: u32 = 1 << 15;
const LARGEST_SHUFFLE: u32 = 16;
/// Those with contents are built on the host first.
const MOST_FILLED_BYTES: u64 = 4 << 30;
const MOST_WORK_BYTES: u64 = 64 << 30;

type Checked = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($why:tt)*) => {
        if !$holds {
            return Err(format!($($why)*));
        }
    };
}

pub fn description(model: &Description, data: &[u8]) -> Checked {
    for (planes, what) in [(&model.inputs, "inputs"), (&model.outputs, "outputs")] {
        require!((1..=MOST_PLANES).contains(&planes.len()), "it must have 1 to {MOST_PLANES} {what}");
        for Plane { name, channels } in planes {
            require!((1..=4).contains(channels), "plane {name:?} has {channels} channels, and not 1 to 4");
        }
    }
    names(model.inputs.iter().chain(&model.outputs).map(|plane| &*plane.name))?;
    require!(model.values.len() <= MOST_VALUES, "it has over {MOST_VALUES} values");
    names(model.values.iter().map(|value| &*value.name).chain([RESET]))?;
    for value in &model.values {
        require!(value.default.iter().all(|number| number.is_finite()), "value {:?} is not finite", value.name);
        value.first().map_err(|error| format!("value {:?}: {error}", value.name))?;
    }
    require!(model.modules.len() <= MOST_MODULES, "it has over {MOST_MODULES} modules");
    require!(model.modules.iter().all(|span| span.of(data).is_some()), "a module lies outside the data");
    let code_bytes: u64 = model.modules.iter().map(|span| span.1).sum();
    require!(code_bytes <= data.len() as u64, "its modules overlap");
    require!((1..=MOST_PROGRAMS).contains(&model.programs.len()), "it must have 1 to {MOST_PROGRAMS} programs");
    let mut programs = model.programs.iter().enumerate();
    programs.try_for_each(|(index, each)| program(each, model, data).map_err(|why| format!("program {index}: {why}")))
}

fn names<'a>(names: impl Iterator<Item = &'a str>) -> Checked {
    let mut seen = HashSet::new();
    for name in names {
        require!((1..=LONGEST_NAME).contains(&name.len()), "a name must have 1 to {LONGEST_NAME} bytes");
        require!(!name.contains(char::is_control), "the name {name:?} has a control character");
        require!(seen.insert(name), "the name {name:?} is taken");
    }
    Ok(())
}

fn program(checked: &Program, model: &Description, data: &[u8]) -> Checked {
    memory(&checked.constant, MOST_FILLED_BYTES, data)?;
    memory(&checked.state, MOST_FILLED_BYTES, data)?;
    memory(&checked.work, MOST_WORK_BYTES, data)?;
    require!(checked.work.contents.is_empty(), "its work memory has contents");
    require!([checked.inline_us, checked.stream_us].iter().flatten().all(|time| *time >= 0.0), "a time is negative");
    let counts = [checked.inputs.len(), checked.outputs.len(), checked.values.len()];
    require!(counts == [model.inputs.len(), model.outputs.len(), model.values.len()], "it has other planes or values");
    for (tensor, plane) in checked.inputs.iter().zip(&model.inputs).chain(checked.outputs.iter().zip(&model.outputs)) {
        within(checked, tensor.at, extent(tensor, plane)?, tensor.element.bytes())
            .map_err(|why| format!("{:?} {why}", plane.name))?;
    }
    require!(checked.inputs.iter().all(|tensor| tensor.shuffle == 1), "an input has a shuffle");
    for (at, value) in checked.values.iter().zip(&model.values) {
        within(checked, *at, 4 * value.default.len() as u64, 4).map_err(|why| format!("{:?} {why}", value.name))?;
    }
    if let Some(margin) = model.margin {
        require!(checked.state.bytes == 0, "it has both state and a margin, but tiles cannot share one state");
        require!(super::tiles::steps(checked, margin).is_some(), "a margin of {margin} leaves nothing of a tile");
    }
    require!(checked.steps.len() <= MOST_STEPS, "it has over {MOST_STEPS} steps");
    let mut steps = checked.steps.iter().enumerate();
    steps.try_for_each(|(index, one)| step(one, checked, model).map_err(|why| format!("step {index} {why}")))
}

fn memory(memory: &Memory, most: u64, data: &[u8]) -> Checked {
    require!(memory.bytes <= most, "it asks for {} bytes of one kind of memory, and the limit is {most}", memory.bytes);
    let mut end = 0;
    for (at, span) in &memory.contents {
        require!(span.of(data).is_some(), "its memory's contents lie outside the data");
        require!(*at >= end, "its memory's contents overlap, or are out of order");
        end = at.saturating_add(span.1);
    }
    require!(end <= memory.bytes, "its memory's contents go past its end");
    Ok(())
}

/// The bytes from a tensor's first element to the end of its last.
fn extent(tensor: &Tensor, plane: &Plane) -> Result<u64, String> {
    let [width, height] = tensor.size;
    require!(tensor.size.iter().all(|side| (1..=LONGEST_SIDE).contains(side)), "{:?} is {width}x{height}", plane.name);
    let shuffle = tensor.shuffle;
    let divides = (1..=LARGEST_SHUFFLE).contains(&shuffle) && tensor.size.iter().all(|side| side % shuffle == 0);
    require!(divides, "{:?} has a shuffle of {shuffle}", plane.name);
    let last = [plane.channels * shuffle * shuffle, height / shuffle, width / shuffle].into_iter().zip(tensor.strides);
    Ok((last.map(|(count, stride)| u64::from(count - 1) * u64::from(stride)).sum::<u64>() + 1) * tensor.element.bytes())
}

fn within(program: &Program, Address(region, offset): Address, bytes: u64, alignment: u64) -> Checked {
    let size = program.memory(region).bytes;
    require!(size > 0 && offset.saturating_add(bytes) <= size, "reaches past the end of its {region:?} memory");
    require!(offset.is_multiple_of(alignment), "is not aligned");
    Ok(())
}

/// The library checks a launch's shape and its arguments' sizes, against the module, before any runs.
fn step(step: &Step, program: &Program, model: &Description) -> Checked {
    match step {
        Step::Fill { to, bytes, .. } => within(program, *to, *bytes, 1),
        Step::Copy { from, to, bytes } => within(program, *from, *bytes, 1).and(within(program, *to, *bytes, 1)),
        Step::Launch(launch) => {
            require!(launch.module < model.modules.len(), "names a module that is not there");
            launch.arguments.iter().try_for_each(|argument| match argument {
                Argument::Pointer(at) => within(program, *at, 0, 1),
                Argument::Bytes(_) => Ok(()),
            })
        }
    }
}
