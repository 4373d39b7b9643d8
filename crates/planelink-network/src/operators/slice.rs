//! Slicing, joining, gathering and padding.

use anyhow::{Context, Result, ensure};

use super::{
    Call, Operator,
    call::{LARGEST, replaced},
    one,
};
use crate::{expr::Expr, graph::Graph, tensor::Tensor};

/// More are joined in groups, so that no shader reads too many tensors.
const MOST_PARTS: usize = 8;

pub fn find(name: &str) -> Option<Operator> {
    Some(match name {
        "Slice" => |call| one(slice(call)),
        "Split" => split,
        "Concat" => |call| {
            let inputs = Vec::from_iter(call.all()?.into_iter().cloned());
            one(joined(call.graph, &inputs, call.axis(0, inputs[0].rank())?))
        },
        "Gather" | "GatherElements" => |call| one(gather(call)),
        "GatherND" => |call| one(gather_by_tuples(call)),
        "Pad" => |call| one(pad(call)),
        "Trilu" => |call| {
            let (input, diagonal) = (call.ranked(0, 2)?, call.number(1).unwrap_or(0.into()));
            let direction = if call.flag("upper", true) { 1 } else { -1 };
            one(call.graph.formula(input.ty, &input.shape, |at| {
                ((&at[at.len() - 1] - &at[at.len() - 2] - &diagonal) * direction).less(0).select(0, input.at(at))
            }))
        },
        _ => return None,
    })
}

pub fn part(graph: &Graph, input: &Tensor, axis: usize, start: &Expr, count: &Expr) -> Result<Tensor> {
    graph.formula(input.ty, &replaced(&input.shape, axis, count), |at| input.at(&replaced(at, axis, start + &at[axis])))
}

fn slice(call: &Call<'_>) -> Result<Tensor> {
    let (graph, input) = (call.graph, call.input(0)?);
    let (starts, ends) = call.list_or(1, "starts")?.zip(call.list_or(2, "ends")?).context("it lacks its ends")?;
    let axes = call.axes(3, input.rank())?.unwrap_or_else(|| (0..starts.len().min(input.rank())).collect());
    let steps = call.list(4)?.unwrap_or_else(|| vec![1.into(); axes.len()]);
    ensure!([starts.len(), ends.len(), steps.len()] == [axes.len(); 3], "its lists differ in length");
    let (mut shape, mut walks) = (input.shape.clone(), vec![(Expr::from(0), 1); input.rank()]);
    for (place, axis) in axes.into_iter().enumerate() {
        let (size, step) = (&input.shape[axis], graph.pin(&steps[place]) as i64);
        ensure!(step != 0, "its step is 0");
        let back = i64::from(step < 0);
        let within = |end: &Expr, least: i64| match end.fixed() {
            Some(LARGEST) => size - back,
            Some(0) => 0.into(),
            // A file of one size spells out where its picture ends.
            Some(end) if graph.declared.is_some_and(|declared| size.for_frame(declared).now() == end) => size - back,
            _ if graph.holds(end.less(0)) => (end.int() + size).max(least),
            _ => end.int().min(size - back),
        };
        let (start, end) = (within(&starts[place], 0), within(&ends[place], -back));
        let count = ((end - &start) * step.signum()).quotient_up(step.saturating_abs());
        (shape[axis], walks[axis]) = (if graph.holds(count.less(1)) { 0.into() } else { count }, (start, step));
    }
    graph.formula(input.ty, &shape, |at| {
        input.at(&Vec::from_iter(at.iter().zip(&walks).map(|(at, (start, step))| at * *step + start)))
    })
}

fn split(call: &Call<'_>) -> Result<Vec<Tensor>> {
    let input = call.input(0)?;
    let (axis, count) = (call.axis(0, input.rank())?, call.node.outputs.len().max(1) as i64);
    let (size, each) = (&input.shape[axis], input.shape[axis].quotient_up(count));
    let even = || (0..count).map(|place| if place + 1 < count { each.clone() } else { size - &each * place }).collect();
    let (mut start, mut parts) = (Expr::from(0), Vec::new());
    for length in call.list_or(1, "split")?.unwrap_or_else(even) {
        parts.push(part(call.graph, input, axis, &start, &length)?);
        start = start + length;
    }
    ensure!(call.graph.same(&start, size), "its parts have {} of {}", start.now(), size.now());
    Ok(parts)
}

pub fn joined(graph: &Graph, inputs: &[Tensor], axis: usize) -> Result<Tensor> {
    let first = &inputs[0];
    for input in inputs {
        let agrees = |other: usize| other == axis || graph.same(&first.shape[other], &input.shape[other]);
        let fits = input.rank() == first.rank() && (0..first.rank()).all(agrees);
        ensure!(fits, "it cannot join {:?} and {:?}", first.sizes(), input.sizes());
    }
    let mut parts = Vec::from_iter(inputs.iter().filter(|input| input.shape[axis].now() > 0).cloned());
    while parts.len() > MOST_PARTS {
        parts = parts.chunks(MOST_PARTS).map(|group| joined(graph, group, axis)).collect::<Result<_>>()?;
    }
    let (last, earlier) = match parts.split_last() {
        Some((last, earlier @ [_, ..])) => (last, earlier),
        only => return Ok(only.map_or(first, |(only, _)| only).clone()),
    };
    let total = parts.iter().fold(Expr::from(0), |total, part| total + &part.shape[axis]);
    let channels = if axis == 1 { parts.clone() } else { Vec::new() };
    graph.joined(first.ty, &replaced(&first.shape, axis, &total), channels, |at| {
        let from = |part: &Tensor, start: &Expr| part.at(&replaced(at, axis, &at[axis] - start));
        let mut start = &total - &last.shape[axis];
        earlier.iter().rev().fold(from(last, &start), |later, part| {
            let end = start.clone();
            start = &end - &part.shape[axis];
            at[axis].less(end).select(from(part, &start), later)
        })
    })
}

/// A negative index counts from the end.
fn from_either_end(index: &Expr, size: &Expr) -> Expr {
    let index = index.int();
    index.less(0).select(&index + size, &index).clamp(0, size - 1)
}

fn gather(call: &Call<'_>) -> Result<Tensor> {
    let (input, indices) = (call.input(0)?, call.input(1)?);
    let axis = call.axis(0, input.rank())?;
    let size = &input.shape[axis];
    if call.name() == "GatherElements" {
        ensure!(indices.rank() == input.rank(), "its inputs differ in rank");
        let element = |at: &[Expr]| input.at(&replaced(at, axis, from_either_end(&indices.at(at), size)));
        return call.graph.formula(input.ty, &indices.shape, element);
    }
    let shape = [&input.shape[..axis], &indices.shape, &input.shape[axis + 1..]].concat();
    call.graph.formula(input.ty, &shape, |at| {
        let (middle, after) = at[axis..].split_at(indices.rank());
        input.at(&[&at[..axis], &[from_either_end(&indices.at(middle), size)], after].concat())
    })
}

fn gather_by_tuples(call: &Call<'_>) -> Result<Tensor> {
    let (input, indices, batch) = (call.input(0)?, call.ranked(1, 1)?, call.int("batch_dims", 0).max(0) as usize);
    let outer = indices.rank() - 1;
    let end = batch + call.graph.pin(&indices.shape[outer]) as usize;
    ensure!(batch <= outer && end <= input.rank(), "{:?} cannot index {:?}", indices.sizes(), input.sizes());
    call.graph.formula(input.ty, &[&indices.shape[..outer], &input.shape[end..]].concat(), |at| {
        let chosen = (0..).zip(&input.shape[batch..end]).map(|(place, size): (i64, _)| {
            from_either_end(&indices.at(&[&at[..outer], &[place.into()]].concat()), size)
        });
        input.at(&[&at[..batch], &Vec::from_iter(chosen), &at[outer..]].concat())
    })
}

fn pad(call: &Call<'_>) -> Result<Tensor> {
    let (graph, input) = (call.graph, call.input(0)?);
    let mode = call.word("mode", &["constant", "edge", "reflect", "wrap"])?;
    let axes = call.axes(3, input.rank())?.unwrap_or_else(|| (0..input.rank()).collect());
    let pads = call
        .list_or(1, "pads")?
        .filter(|pads| pads.len() == 2 * axes.len())
        .context("it needs two pads for each axis")?;
    let filler = call.number(2).unwrap_or(call.float("value", 0.0).into());
    let mut shape = input.shape.clone();
    let mut padded = Vec::new();
    for (place, axis) in axes.iter().enumerate() {
        let (ends, size) = ([pads[place].int(), pads[axes.len() + place].int()], &input.shape[*axis]);
        shape[*axis] = size + &ends[0] + &ends[1];
        if ends.iter().any(|end| end.fixed() != Some(0)) {
            // What a negative pad crops is not reflected either.
            let [before, after] = ends.each_ref().map(|end| if graph.holds(end.less(0)) { -end } else { 0.into() });
            let size = size - &before - after;
            let is_short = mode == "reflect" && ends.iter().all(|end| graph.holds(end.less(&size)));
            padded.push((*axis, &ends[0] + &before, before, size, is_short));
        }
    }
    graph.formula(input.ty, &shape, |at| {
        let (mut index, mut is_inside) = (at.to_vec(), Expr::from(1));
        for (axis, added, cropped, size, is_short) in &padded {
            let (place, last) = (&at[*axis] - added, size - 1);
            index[*axis] = cropped
                + match mode {
                    "edge" => place.clamp(0, last),
                    "wrap" => place.remainder(size),
                    "reflect" => {
                        let folded = if *is_short { place.max(-&place) } else { place.remainder((&last * 2).max(1)) };
                        folded.min(last * 2 - &folded)
                    }
                    _ => {
                        is_inside = is_inside.and(place.is_within(size));
                        place
                    }
                };
        }
        is_inside.select(input.at(&index), &filler)
    })
}
