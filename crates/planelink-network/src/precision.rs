//! Runs a network on a small picture on the CPU, to see whether halves will do and whether its range is as told.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Result, bail};

use crate::{
    expr::{Expr, Op},
    interface::Interface,
    interpret::{self, Rounding, to_half},
    picture::Program,
    schedule::Schedule,
    tensor::{Formula, Source, Tensor},
};

/// The promise is 48 dB. The rest is for pictures that are harder than this one, and for eight bits' own rounding.
const LEAST_DECIBELS: f64 = 54.0;
const LARGEST_ERROR: f64 = 3.5 / 255.0;
/// A frame can give larger numbers than this picture does, and a half ends at 65,504.
const LARGEST_HALF: f64 = 65_504.0 / 16.0;
/// Errors in state can grow from frame to frame.
const FRAMES_WITH_STATE: usize = 6;

/// The first four channels of a picture with black, white, sharp edges, smooth colours and noise.
fn test_picture(shape: &[i64], frame: usize) -> Arc<[f64]> {
    let (height, width) = (shape[1], shape[2]);
    let texel = |place: i64| {
        let (channel, y, x) = (place / (width * height), place / width % height, place % width + frame as i64);
        let noise = f64::from(
            (place as u32 ^ 0x9e37_79b9).wrapping_mul(2_654_435_761).rotate_left(13).wrapping_mul(0x85eb_ca6b) >> 24,
        ) / 255.0;
        let smooth = 0.5 + 0.45 * (x as f64 * 0.21 + y as f64 * 0.13 * (channel - 1) as f64 + channel as f64).sin();
        match (2 * x / width % 2, 2 * y / height) {
            (0, 0) => smooth,
            (1, 0) => f64::from((x + 2 * y) / 7 % 2 == 0),
            (0, _) => smooth * 0.7 + noise * 0.3,
            _ => 0.1 + 0.8 * f64::from((x / 4 + y / 5 * 3) >> channel & 1 == 1),
        }
    };
    (0..4 * height * width).map(texel).collect()
}

/// The multiplications and other steps of one frame.
pub fn steps(program: &Program) -> f64 {
    let cost = |tensor: &Tensor| if tensor.formula().is_some() { 32.0 } else { 1.0 };
    program.graph.tensors().iter().map(|tensor| tensor.steps() * cost(tensor)).sum()
}

/// Each result of the last frame. There is none if a half came near its end.
pub fn run(program: &Program, interface: &Interface, rounding: Rounding) -> Option<Vec<Arc<[f64]>>> {
    let (tensors, layouts) = (program.graph.tensors(), Schedule::new(program, rounding.factors).layouts);
    let ends = program.results.iter().chain(program.states.iter().map(|state| &state.next));
    let mut last_reader = HashMap::<_, _>::from_iter(ends.map(|end| (end.id, usize::MAX)));
    for tensor in tensors.iter().rev() {
        for read in tensor.operands().into_iter().filter(|_| last_reader.contains_key(&tensor.id)).collect::<Vec<_>>() {
            last_reader.entry(read).or_insert(tensor.id);
        }
    }
    let mut arrays: HashMap<usize, Arc<[f64]>> = HashMap::new();
    for frame in 0..if program.states.is_empty() { 1 } else { FRAMES_WITH_STATE } {
        let last = std::mem::take(&mut arrays);
        let value = |value: usize, number: usize| match interface.values.get(value) {
            Some(value) => f64::from(value.default[number]),
            None => f64::from(Expr::frame_value(value, 0) == interface.reset() && frame == 0),
        };
        for tensor in tensors.iter().filter(|tensor| last_reader.contains_key(&tensor.id)) {
            let array_of = |id: usize| (tensors[id].sizes(), arrays.get(&id).cloned().unwrap_or_default());
            let mut numbers = match &tensor.source {
                Source::Constant(numbers) => numbers.clone(),
                Source::Sizes(sizes) => sizes.iter().map(|size| size.value.unwrap_or(0.0)).collect(),
                Source::Plane(_) => test_picture(&tensor.sizes(), frame),
                Source::State(number) => last.get(&program.states[*number].next.id).cloned().unwrap_or_default(),
                Source::Convolution(layer) => {
                    let input = array_of(layer.input.id);
                    if rounding.factors && input.1.iter().any(|number| number.abs() > LARGEST_HALF) {
                        return None;
                    }
                    interpret::convolution(layer, &tensor.sizes(), &input, rounding).into()
                }
                Source::Formula(formula) => {
                    let body = formula.body.rewrite(&mut |op, _| {
                        if let Op::Value(of, at) = op { Some(value(*of, *at).into()) } else { None }
                    });
                    interpret::formula(&Formula { body, ..formula.clone() }, &tensor.shape, &array_of).into()
                }
            };
            let has_half_sums = tensor.convolution().is_some() && rounding.sums_every.is_some();
            if has_half_sums || layouts.get(&tensor.id).is_some_and(|layout| layout.is_half) {
                if numbers.iter().any(|number| number.abs() > LARGEST_HALF) {
                    return None;
                }
                numbers = numbers.iter().copied().map(to_half).collect();
            }
            tensor
                .operands()
                .into_iter()
                .filter(|read| last_reader[read] == tensor.id)
                .for_each(|read| drop(arrays.remove(&read)));
            arrays.insert(tensor.id, numbers);
        }
    }
    program.results.iter().map(|result| arrays.get(&result.id).cloned()).collect()
}

/// Whether one result is near enough to the other. `range` is from black to white.
pub fn agree(wanted: &[f64], found: &[f64], range: f64) -> bool {
    let pairs = wanted.iter().zip(found).filter(|(wanted, _)| wanted.is_finite());
    let errors = Vec::from_iter(pairs.map(|(wanted, found)| (wanted - found).abs() / range));
    let mean_square = errors.iter().map(|error| error * error).sum::<f64>() / errors.len().max(1) as f64;
    errors.iter().all(|error| *error <= LARGEST_ERROR) && mean_square <= 10f64.powf(-LEAST_DECIBELS / 10.0)
}

/// Refuses a result of which much lies more than twice its range outside that.
pub fn check_range(result: &[f64], [black, white]: [f64; 2]) -> Result<()> {
    let is_far = |number: &&f64| ((**number - black) / (white - black) - 0.5).abs() > 2.5;
    if 4 * result.iter().filter(is_far).count() > result.len() {
        let [least, most] = [f64::min, f64::max].map(|pick| result.iter().copied().reduce(pick).unwrap_or(0.0));
        bail!(
            "on a test picture its result goes from {least:.1} to {most:.1}, where black is {black} and white is {white}; \
             if it works in other numbers, say so with --set output_range=255, and perhaps --set input_range=255"
        );
    }
    Ok(())
}
