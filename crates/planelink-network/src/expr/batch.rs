//! Evaluates an expression on the CPU, for many points at once.

use std::collections::HashMap;

use super::{Expr, Function, Op};

const BATCH: usize = 256;

/// The expression at each of `count` points. `leaf` fills in a variable, a side, a load or a value for the points from
/// the one that it is told, and is given the arguments there.
pub fn evaluate(expr: &Expr, count: usize, leaf: impl Fn(&Op, usize, &[&[f64]], &mut [f64])) -> Vec<f64> {
    let parts = expr.parts();
    let places: HashMap<&Expr, usize> = parts.iter().zip(0..).collect();
    let operands = Vec::from_iter(parts.iter().map(|part| Vec::from_iter(part.args.iter().map(|arg| places[arg]))));
    let room = BATCH.min(count);
    let mut rows = Vec::from_iter(parts.iter().map(|part| vec![part.literal().unwrap_or(0.0); room]));
    let mut results = Vec::with_capacity(count);
    for first in (0..count).step_by(BATCH) {
        let length = BATCH.min(count - first);
        for (place, part) in parts.iter().enumerate().filter(|(_, part)| part.literal().is_none()) {
            let (earlier, later) = rows.split_at_mut(place);
            let (args, row) =
                (Vec::from_iter(operands[place].iter().map(|at| &earlier[*at][..])), &mut later[0][..length]);
            match &part.op {
                Op::Linear(constant, factors) => {
                    row.fill(*constant as f64);
                    for (arg, factor) in args.iter().zip(factors) {
                        row.iter_mut().zip(*arg).for_each(|(sum, term)| *sum += *factor as f64 * term);
                    }
                }
                Op::Call(Function::Add) => pairwise(row, &args, |a, b| a + b),
                Op::Call(Function::Mul) => pairwise(row, &args, |a, b| a * b),
                Op::Call(Function::Less) => pairwise(row, &args, |a, b| f64::from(a < b)),
                Op::Call(Function::And) => pairwise(row, &args, |a, b| a * b),
                Op::Call(_) | Op::Product | Op::Quotient | Op::Remainder => {
                    for (point, result) in row.iter_mut().enumerate() {
                        let numbers = [0, 1, 2].map(|arg| args.get(arg).map_or(0.0, |arg| arg[point]));
                        *result = part.op.apply(&numbers).unwrap_or(0.0);
                    }
                }
                op => leaf(op, first, &args, row),
            }
        }
        results.extend(&rows[parts.len() - 1][..length]);
    }
    results
}

fn pairwise(row: &mut [f64], args: &[&[f64]], combine: impl Fn(f64, f64) -> f64) {
    row.iter_mut().zip(args[0].iter().zip(args[1])).for_each(|(result, (a, b))| *result = combine(*a, *b));
}
