//! Reductions, and the operators that are made of them.

use anyhow::Result;

use super::{
    Call, Operator,
    call::{replaced, to_axis},
    one, reshaped,
};
use crate::{
    expr::{Expr, Function, Function::*, Type, product},
    graph::Graph,
    tensor::Tensor,
};

pub fn find(name: &str) -> Option<Operator> {
    Some(match name {
        "ReduceSum" | "ReduceMean" | "ReduceMax" | "ReduceMin" | "ReduceProd" | "ReduceL1" | "ReduceL2"
        | "ReduceLogSum" | "ReduceLogSumExp" | "ReduceSumSquare" => |call| one(reduce(call)),
        "ArgMax" | "ArgMin" => |call| one(place_of_extreme(call)),
        "Softmax" | "LogSoftmax" => |call| one(softmax(call)),
        "CumSum" => |call| one(running_sum(call)),
        _ => return None,
    })
}

/// Combines `term` over these axes of `shape`, which stay with a size of 1.
pub fn over(
    graph: &Graph,
    shape: &[Expr],
    axes: &[usize],
    combine: Function,
    term: &dyn Fn(&[Expr]) -> Expr,
) -> Result<Tensor> {
    let mut axes = axes.to_vec();
    axes.sort_unstable();
    // Rows are reduced first, which gives a whole GPU something to do.
    let long = Vec::from_iter(axes.iter().copied().filter(|axis| shape[*axis].fixed().is_none_or(|size| size >= 32)));
    if let [outer, _, ..] = long[..] {
        let inner = Vec::from_iter(axes.iter().copied().filter(|axis| *axis != outer));
        let rows = over(graph, shape, &inner, combine, term)?;
        return over(graph, &rows.shape, &[outer], combine, &|at| rows.at(at));
    }
    let kept = axes.iter().fold(shape.to_vec(), |kept, axis| replaced(&kept, *axis, 1));
    let extents = Vec::from_iter(axes.iter().map(|axis| shape[*axis].clone()));
    graph.reduction((Type::Float, &kept), (combine, &extents), true, |at, taps| {
        term(&axes.iter().zip(taps).fold(at.to_vec(), |at, (axis, tap)| replaced(&at, *axis, tap)))
    })
}

pub fn mean(graph: &Graph, shape: &[Expr], axes: &[usize], term: &dyn Fn(&[Expr]) -> Expr) -> Result<Tensor> {
    let (sum, count) = (over(graph, shape, axes, Add, term)?, product(axes.iter().map(|axis| &shape[*axis])));
    graph.formula(Type::Float, &sum.shape, |at| sum.at(at) / &count)
}

/// Drops the reduced axes unless the node keeps them.
fn finished(call: &Call<'_>, kept: Tensor, axes: &[usize]) -> Result<Tensor> {
    let left = kept.shape.iter().enumerate().filter(|(axis, _)| !axes.contains(axis)).map(|(_, size)| size.clone());
    if call.flag("keepdims", true) { Ok(kept) } else { reshaped(call.graph, &kept, &Vec::from_iter(left)) }
}

fn reduce(call: &Call<'_>) -> Result<Tensor> {
    let (graph, input) = (call.graph, call.input(0)?);
    let all = if call.flag("noop_with_empty_axes", false) { 0 } else { input.rank() };
    let axes = call.axes(1, input.rank())?.filter(|axes| !axes.is_empty()).unwrap_or_else(|| (0..all).collect());
    let of = |combine, term: fn(Expr) -> Expr| over(graph, &input.shape, &axes, combine, &|at| term(input.at(at)));
    let then = |tensor: Tensor, function| call.map(input.ty, &[&tensor], |x| x[0].call(function));
    let mut kept = match &call.name()["Reduce".len()..] {
        "Sum" => of(Add, |x| x),
        "Mean" => mean(graph, &input.shape, &axes, &|at| input.at(at)),
        "Max" => of(Max, |x| x),
        "Min" => of(Min, |x| x),
        "Prod" => of(Mul, |x| x),
        "L1" => of(Add, |x| x.call(Abs)),
        "L2" => then(of(Add, |x| &x * &x)?, Sqrt),
        "LogSum" => then(of(Add, |x| x)?, Log),
        "SumSquare" => of(Add, |x| &x * &x),
        _ => {
            let [most, sum] = exponentials(graph, input, &axes)?;
            call.map(input.ty, &[&most, &sum], |x| &x[0] + x[1].call(Log))
        }
    }?;
    if input.ty != Type::Float {
        let convert = |x: &Expr| if input.ty == Type::Bool { Expr::from(0).less(x) } else { x.call(Trunc) };
        kept = call.map(input.ty, &[&kept], |x| convert(&x[0]))?;
    }
    finished(call, kept, &axes)
}

/// The largest number, and the sum of the exponentials of each number's distance from that.
fn exponentials(graph: &Graph, input: &Tensor, axes: &[usize]) -> Result<[Tensor; 2]> {
    let most = over(graph, &input.shape, axes, Max, &|at| input.at(at).max(f64::from(f32::MIN)))?;
    let sum = over(graph, &input.shape, axes, Add, &|at| (input.at(at) - most.at(at)).call(Exp))?;
    Ok([most, sum])
}

fn softmax(call: &Call<'_>) -> Result<Tensor> {
    let input = call.input(0)?;
    let first = call.axis(if call.opset < 13 { 1 } else { -1 }, input.rank())?;
    let axes = Vec::from_iter(first..if call.opset < 13 { input.rank() } else { first + 1 });
    let [most, sum] = exponentials(call.graph, input, &axes)?;
    call.map(Type::Float, &[input, &most, &sum], |x| match call.name() {
        "Softmax" => (&x[0] - &x[1]).call(Exp) / &x[2],
        _ => &x[0] - &x[1] - x[2].call(Log),
    })
}

/// One pass finds the extreme and the next its place, which is safe only because both read the same stored numbers.
fn place_of_extreme(call: &Call<'_>) -> Result<Tensor> {
    let (graph, input) = (call.graph, call.input(0)?);
    let axes = [call.axis(0, input.rank())?];
    let extreme =
        over(graph, &input.shape, &axes, if call.name() == "ArgMax" { Max } else { Min }, &|at| input.at(at))?;
    let (combine, neither) =
        if call.flag("select_last_index", false) { (Max, 0.into()) } else { (Min, &input.shape[axes[0]] - 1) };
    let place = over(graph, &input.shape, &axes, combine, &|at| {
        input.at(at).equal(extreme.at(at)).select(&at[axes[0]], &neither)
    })?;
    finished(call, call.map(Type::Int, &[&place], |x| x[0].clone())?, &axes)
}

fn running_sum(call: &Call<'_>) -> Result<Tensor> {
    let input = call.input(0)?;
    let axis = to_axis(call.graph.pin(&call.scalar(1)?) as i64, input.rank())?;
    let (direction, itself) =
        (if call.flag("reverse", false) { -1 } else { 1 }, i64::from(!call.flag("exclusive", false)));
    call.graph.reduction((input.ty, &input.shape), (Add, &input.shape[axis..=axis]), false, |at, taps| {
        ((&taps[0] - &at[axis]) * direction).less(itself).select(input.at(&replaced(at, axis, &taps[0])), 0)
    })
}
