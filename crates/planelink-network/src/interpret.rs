//! Runs tensors on the CPU: to fold constants, and to find out what halves would do to a result.

use std::{collections::HashMap, sync::Arc};

use half::f16;

use crate::{
    expr::{Expr, Op, evaluate, product},
    tensor::{Convolution, Formula, Reduction},
};

/// A tensor's sizes and its numbers.
pub type Array = (Vec<i64>, Arc<[f64]>);
/// The most terms that are held at once.
const TERMS_AT_ONCE: usize = 1 << 16;
/// The pixels of a convolution whose sums stay in the cache.
const PIXELS_AT_ONCE: usize = 64;

/// Its values must have been replaced.
pub fn formula(formula: &Formula, shape: &[Expr], array_of: &dyn Fn(usize) -> Array) -> Vec<f64> {
    let arrays: HashMap<_, _> = formula.body.loads().into_iter().map(|(id, _)| (id, array_of(id))).collect();
    let extents = formula.reduction.as_ref().map_or(&[][..], |reduction| &reduction.extents);
    let sizes = Vec::from_iter(shape.iter().chain(extents).map(|size| size.now().max(1) as usize));
    let (count, terms) = (product(shape).now() as usize, product(extents).now().max(1) as usize);
    let sides = Vec::from_iter(formula.body.parts().into_iter().filter(|part| matches!(part.op, Op::Side(_))));
    let terms_from = |start: usize, count: usize| {
        evaluate(&formula.body, count, |op, first, args, row| match op {
            Op::Variable(number) => {
                let (size, stride) = (sizes[*number], sizes[number + 1..].iter().product::<usize>());
                let (mut index, mut within) = ((start + first) / stride % size, (start + first) % stride);
                for to in row {
                    (*to, within) = (index as f64, within + 1);
                    if within == stride {
                        (index, within) = (if index + 1 == size { 0 } else { index + 1 }, 0);
                    }
                }
            }
            Op::Load(id) => {
                let (sizes, numbers) = &arrays[id];
                row.fill(0.0);
                for (index, size) in args.iter().zip(sizes.iter().map(|size| *size as f64)) {
                    row.iter_mut()
                        .zip(*index)
                        .for_each(|(at, index)| *at = *at * size + index.min(size - 1.0).max(0.0));
                }
                row.iter_mut().for_each(|at| *at = numbers.get(*at as usize).copied().unwrap_or(0.0));
            }
            op => row.fill(sides.iter().find(|side| side.op == *op).and_then(|side| side.value).unwrap_or(0.0)),
        })
    };
    let Some(Reduction { combine, .. }) = formula.reduction else { return terms_from(0, count) };
    let mut results = vec![Reduction::start(combine); count];
    for start in (0..count * terms).step_by(TERMS_AT_ONCE) {
        for (place, term) in (start..).zip(terms_from(start, TERMS_AT_ONCE.min(count * terms - start))) {
            results[place / terms] = combine.apply(&[results[place / terms], term]);
        }
    }
    results
}

/// How a convolution rounds to halves.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Rounding {
    pub factors: bool,
    /// Its sums, after every so many terms.
    pub sums_every: Option<usize>,
}

pub fn to_half(number: f64) -> f64 {
    f16::from_f32(number as f32).into()
}

/// In floats. The result has the sizes `shape`.
pub fn convolution(layer: &Convolution, shape: &[i64], (sizes, input): &Array, rounding: Rounding) -> Vec<f64> {
    let factor = |number: &f64| if rounding.factors { to_half(*number) } else { *number } as f32;
    let (input, weights) = (Vec::from_iter(input.iter().map(factor)), Vec::from_iter(layer.weights.iter().map(factor)));
    let (outputs, pixels) = (shape[1] as usize, (shape[2] * shape[3]) as usize);
    let (plane, taps) = ((sizes[2] * sizes[3]) as usize, (layer.taps[0] * layer.taps[1]) as usize);
    let (terms, mut results) = (sizes[1] as usize * taps, vec![0.0; shape[0] as usize * outputs * pixels]);
    let padding = layer.padding.each_ref().map(Expr::now);
    let firsts =
        (0..shape[0] as usize).flat_map(|batch| (0..pixels).step_by(PIXELS_AT_ONCE).map(move |at| (batch, at)));
    for (batch, first) in firsts {
        let mut sums = vec![[0f32; PIXELS_AT_ONCE]; outputs];
        for tap in 0..taps {
            let places: [_; PIXELS_AT_ONCE] = std::array::from_fn(|pixel| {
                let [pixel, tap] = [((first + pixel) as i64, shape[3]), (tap as i64, layer.taps[1])]
                    .map(|(place, row)| [place / row, place % row]);
                let [y, x] = [0, 1]
                    .map(|axis| pixel[axis] * layer.stride[axis] + tap[axis] * layer.dilation[axis] - padding[axis]);
                ((0..sizes[2]).contains(&y) && (0..sizes[3]).contains(&x)).then(|| (y * sizes[3] + x) as usize)
            });
            for channel in 0..sizes[1] as usize {
                let from = &input[(batch * sizes[1] as usize + channel) * plane..];
                let column = places.map(|place| place.map_or(0.0, |place| from[place]));
                let done = tap * sizes[1] as usize + channel + 1;
                let rounds = rounding.sums_every.is_some_and(|every| done.is_multiple_of(every));
                let (half_step, kept) = if rounds { (0x1000, !0x1fff) } else { (0, !0u32) };
                for (output, sums) in sums.iter_mut().enumerate() {
                    let weight = weights[output * terms + channel * taps + tap];
                    for (sum, number) in sums.iter_mut().zip(column) {
                        *sum = f32::from_bits((*sum + weight * number).to_bits().wrapping_add(half_step) & kept);
                    }
                }
            }
        }
        for (output, sums) in sums.iter().enumerate() {
            let row = &mut results[(batch * outputs + output) * pixels..][first..pixels];
            row.iter_mut().zip(sums).for_each(|(result, sum)| *result = (*sum).into());
        }
    }
    results
}
