//! Operators that give or change shapes, and keep every element.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::{Call, Operator, call::spread, one};
use crate::{
    expr::{Expr, Function, Type, flatten, product, unflatten},
    graph::Graph,
    onnx::Constant,
    tensor::{Source, Tensor},
};

pub fn find(name: &str) -> Option<Operator> {
    Some(match name {
        "Constant" => |call| one(constant(call)),
        "ConstantOfShape" => |call| {
            let given = call.node.attributes.get("value").and_then(|given| given.constant.as_ref());
            let (ty, number) = given.map_or((Type::Float, None), |given| (given.ty, given.numbers.first().copied()));
            let number = Expr::from(number.unwrap_or(0.0));
            let shape = call.list(0)?.context("it lacks its shape")?;
            one(call.graph.formula(ty, &shape, |_| if ty == Type::Float { number.clone() } else { number.int() }))
        },
        "Range" => |call| {
            let (start, end, step) = (call.scalar(0)?, call.scalar(1)?, call.scalar(2)?);
            let count = match step.fixed() {
                Some(whole @ 1..) if step.ty == Type::Int => (end - &start).quotient_up(whole),
                _ => -&((&start - end) / &step).call(Function::Floor),
            };
            one(call.graph.formula(call.input(0)?.ty, &[count.int().max(0)], |at| &at[0] * &step + &start))
        },
        "Shape" => |call| {
            let (shape, rank) = (&call.input(0)?.shape, call.input(0)?.rank() as i64);
            let [start, end] = [call.int("start", 0), call.int("end", rank)]
                .map(|end| if end < 0 { end + rank } else { end }.clamp(0, rank) as usize);
            let sizes = shape.get(start..end).unwrap_or_default().to_vec();
            one(call.graph.sizes(Type::Int, &[(sizes.len() as i64).into()], sizes))
        },
        "Size" => |call| one(call.graph.sizes(Type::Int, &[], vec![product(&call.input(0)?.shape)])),
        "Reshape" => |call| one(reshape(call)),
        "Flatten" => |call| {
            let (input, axis) = (call.input(0)?, call.int("axis", 1));
            let axis = if axis == input.rank() as i64 { input.rank() } else { call.axis(1, input.rank())? };
            one(reshaped(call.graph, input, &[product(&input.shape[..axis]), product(&input.shape[axis..])]))
        },
        "Squeeze" => |call| {
            let (input, axes) = (call.input(0)?, call.axes(1, call.input(0)?.rank())?);
            let goes = |axis, size: &Expr| axes.as_ref().map_or(size.fixed() == Some(1), |axes| axes.contains(&axis));
            let left = input.shape.iter().enumerate().filter(|(axis, size)| !goes(*axis, size));
            one(reshaped(call.graph, input, &Vec::from_iter(left.map(|(_, size)| size.clone()))))
        },
        "Unsqueeze" => |call| {
            let (input, added) = (call.input(0)?, call.list_or(1, "axes")?.map_or(0, |axes| axes.len()));
            let mut axes = call.axes(1, input.rank() + added)?.unwrap_or_default();
            let mut shape = input.shape.clone();
            axes.sort_unstable();
            axes.into_iter().for_each(|axis| shape.insert(axis, 1.into()));
            one(reshaped(call.graph, input, &shape))
        },
        "Transpose" => |call| one(transpose(call)),
        "Expand" => |call| {
            let (input, wanted) = (call.input(0)?, call.list(1)?.context("it lacks its shape")?);
            let shape = call.broadcast(&[&input.shape, &wanted])?;
            one(call.graph.formula(input.ty, &shape, |at| spread(input, &shape, at)))
        },
        "Tile" => {
            |call| {
                let (input, repeats) = (call.input(0)?, call.list(1)?.unwrap_or_default());
                ensure!(repeats.len() == input.rank(), "it needs a count for each axis");
                let shape = Vec::from_iter(input.shape.iter().zip(&repeats).map(|(size, count)| size * count));
                one(call.graph.formula(input.ty, &shape, |at| {
                    let axes = at.iter().zip(&input.shape).zip(&repeats);
                    input.at(&Vec::from_iter(axes.map(|((at, size), count)| {
                        if count.fixed() == Some(1) { at.clone() } else { at.remainder(size) }
                    })))
                }))
            }
        }
        "DepthToSpace" | "SpaceToDepth" => |call| one(shuffle(call)),
        _ => return None,
    })
}

fn constant(call: &Call<'_>) -> Result<Tensor> {
    let (name, given) = call.node.attributes.iter().min_by_key(|(name, _)| *name).context("it has no value")?;
    let (ty, numbers) = match (&**name, &given.constant) {
        (_, Some(constant)) => return call.graph.constant(constant),
        ("value_float", _) => (Type::Float, vec![given.float]),
        ("value_floats", _) => (Type::Float, given.floats.clone()),
        ("value_int", _) => (Type::Int, vec![given.int as f64]),
        ("value_ints", _) => (Type::Int, given.ints.iter().map(|int| *int as f64).collect()),
        _ => bail!("it has a {name:?}, and no numbers"),
    };
    let shape = Vec::from_iter(name.ends_with('s').then_some(numbers.len() as i64));
    call.graph.constant(&Constant { shape, ty, numbers: numbers.into() })
}

/// The shortest runs of axes that hold the same elements in two shapes. An axis that always has size 1 starts none.
fn groups(from: &[Expr], to: &[Expr], size: &dyn Fn(&Expr) -> i64) -> Vec<[Range<usize>; 2]> {
    let (shapes, mut ends, mut groups) = ([from, to], [0, 0], Vec::new());
    while ends != shapes.map(<[Expr]>::len) {
        let (starts, mut counts) = (ends, [1i64; 2]);
        let single =
            [0, 1].into_iter().find(|side| shapes[*side].get(ends[*side]).is_some_and(|size| size.fixed() == Some(1)));
        let mut sides = single.map_or(vec![0, 1], |side| vec![side]);
        while let Some(side) = sides.pop() {
            let Some(next) = shapes[side].get(ends[side]) else { continue };
            (counts[side], ends[side]) = (counts[side].saturating_mul(size(next)), ends[side] + 1);
            if sides.is_empty() && counts[0] != counts[1] {
                sides.push(usize::from(counts[0] > counts[1]));
            }
        }
        groups.push([starts[0]..ends[0], starts[1]..ends[1]]);
    }
    groups
}

/// The same elements in another shape.
pub fn reshaped(graph: &Graph, input: &Tensor, shape: &[Expr]) -> Result<Tensor> {
    let refused =
        || format!("it cannot reshape {:?} to {:?}", input.sizes(), Vec::from_iter(shape.iter().map(Expr::now)));
    ensure!(product(shape).now() == input.elements(), refused());
    if input.shape == shape {
        return Ok(input.clone());
    }
    if input.numbers().is_some() || matches!(input.source, Source::Sizes(_)) {
        let shape = Vec::from_iter(shape.iter().map(|size| Expr::from(graph.pin(size) as i64)));
        return graph.add(input.ty, &shape, input.source.clone());
    }
    let groups = groups(&input.shape, shape, &Expr::now);
    for [from, to] in groups.clone() {
        ensure!(graph.same(&product(&input.shape[from]), product(&shape[to])), refused());
    }
    graph.formula(input.ty, shape, |at| {
        let index = groups
            .iter()
            .cloned()
            .flat_map(|[from, to]| unflatten(&flatten(&at[to.clone()], &shape[to]), &input.shape[from]));
        input.at(&Vec::from_iter(index))
    })
}

fn reshape(call: &Call<'_>) -> Result<Tensor> {
    let (graph, input) = (call.graph, call.input(0)?);
    let mut shape = Vec::from_iter(call.list(1)?.context("it lacks its shape")?.iter().map(Expr::int));
    for (axis, size) in shape.iter_mut().enumerate().filter(|(_, size)| size.fixed() == Some(0)) {
        *size = input.shape.get(axis).filter(|_| !call.flag("allowzero", false)).unwrap_or(size).clone();
    }
    // In a file of one size, the shape is written for that size. It shows there which of its axes follow the frame.
    let size_of = |size: &Expr| graph.declared.map_or(size.now(), |declared| size.for_frame(declared).now());
    let inferred = shape.iter().position(|size| size.fixed() == Some(-1));
    if let Some(axis) = inferred {
        shape[axis] = size_of(&product(&input.shape)).checked_div(-size_of(&product(&shape))).unwrap_or(0).into();
    }
    for [from, to] in groups(&input.shape, &shape, &size_of) {
        let whole = product(&input.shape[from]);
        let is_written_out = graph.declared.is_some() && product(&shape[to.clone()]).sides == 0;
        // Which of two axes is the width, once both have been flattened, cannot be told.
        let is_plain = whole.sides != 3 || to.len() == 1;
        let largest = to.clone().max_by_key(|axis| shape[*axis].now()).filter(|_| is_written_out && is_plain);
        if let Some(axis) = inferred.filter(|axis| to.contains(axis)).or(largest) {
            shape[axis] = 1.into();
            shape[axis] = whole.quotient(product(&shape[to]));
        }
    }
    reshaped(graph, input, &shape)
}

fn transpose(call: &Call<'_>) -> Result<Tensor> {
    let (input, rank) = (call.input(0)?, call.input(0)?.rank() as i64);
    let order = call.ints("perm").unwrap_or_else(|| (0..rank).rev().collect());
    let places: Option<Vec<_>> = (0..rank).map(|axis| order.iter().position(|known| *known == axis)).collect();
    let places = places.filter(|_| order.len() == input.rank()).context("its perm does not name each axis once")?;
    let shape = Vec::from_iter(order.iter().map(|axis| input.shape[*axis as usize].clone()));
    call.graph.formula(input.ty, &shape, |at| input.at(&Vec::from_iter(places.iter().map(|place| at[*place].clone()))))
}

fn shuffle(call: &Call<'_>) -> Result<Tensor> {
    let (graph, input, side) = (call.graph, call.input(0)?, call.int("blocksize", 1).max(1));
    let [batch, channels, height, width] = &input.shape[..] else { bail!("its input does not have four axes") };
    let (is_depth_first, area) = (call.word("mode", &["DCR", "CRD"])? == "DCR", side * side);
    let divides = |size: &Expr, by: i64| graph.same(&size.remainder(by), 0);
    if call.name() == "SpaceToDepth" {
        ensure!(divides(height, side) && divides(width, side), "{:?} has no whole blocks of {side}", input.sizes());
        let shape = [batch.clone(), channels * area, height.quotient(side), width.quotient(side)];
        return graph.formula(input.ty, &shape, |at| {
            let [place, channel] = match is_depth_first {
                true => [at[1].quotient(channels), at[1].remainder(channels)],
                false => [at[1].remainder(area), at[1].quotient(area)],
            };
            input.at(&[
                at[0].clone(),
                channel,
                &at[2] * side + place.quotient(side),
                &at[3] * side + place.remainder(side),
            ])
        });
    }
    ensure!(divides(channels, area), "{} channels do not fill blocks of {side}", channels.now());
    let shape = [batch.clone(), channels.quotient(area), height * side, width * side];
    graph.formula(input.ty, &shape, |at| {
        let place = at[2].remainder(side) * side + at[3].remainder(side);
        let channel = if is_depth_first { place * &shape[1] + &at[1] } else { &at[1] * area + place };
        input.at(&[at[0].clone(), channel, at[2].quotient(side), at[3].quotient(side)])
    })
}
