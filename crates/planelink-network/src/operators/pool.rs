//! Pooling.

use anyhow::{Context, Result};

use super::{
    Call, Operator, one,
    reduce::{mean, over},
    window::{Window, shape_of, under},
};
use crate::{
    expr::{Expr, Function, product},
    tensor::{Reduction, Tensor},
};

pub fn find(name: &str) -> Option<Operator> {
    Some(match name {
        "MaxPool" | "AveragePool" => |call| one(pool(call)),
        "GlobalMaxPool" | "GlobalAveragePool" => |call| one(whole(call, call.ranked(0, 2)?)),
        _ => return None,
    })
}

fn whole(call: &Call<'_>, input: &Tensor) -> Result<Tensor> {
    let axes = Vec::from_iter(2..input.rank());
    match call.name().contains("Max") {
        true => over(call.graph, &input.shape, &axes, Function::Max, &|at| input.at(at)),
        false => mean(call.graph, &input.shape, &axes, &|at| input.at(at)),
    }
}

fn pool(call: &Call<'_>) -> Result<Tensor> {
    let (graph, input) = (call.graph, call.input(0)?);
    let windows = Window::all(call, input, &call.ints("kernel_shape").context("it has no kernel_shape")?)?;
    let covers_all =
        |window: &Window| window.size.fixed() == Some(window.taps) && window.count.now() == 1 && window.stays_inside();
    if windows.iter().all(covers_all) {
        return whole(call, input);
    }
    let combine = if call.name() == "MaxPool" { Function::Max } else { Function::Add };
    let shape = shape_of([&input.shape[0], &input.shape[1]], &windows);
    let extents = Vec::from_iter(windows.iter().map(|window| Expr::from(window.taps)));
    let counts_pads = call.flag("count_include_pad", false);
    let may_share = windows.iter().all(|window| window.stride >= window.taps);
    graph.reduction((input.ty, &shape), (combine, &extents), may_share, |at, taps| {
        let term = under(input, [at[0].clone(), at[1].clone()], &windows, &at[2..], taps, Reduction::start(combine));
        let counts = windows.iter().zip(&at[2..]).map(|(window, place)| counted_taps(window, place, counts_pads));
        if combine == Function::Max { term } else { term * (Expr::from(1.0) / product(&Vec::from_iter(counts))) }
    })
}

fn counted_taps(window: &Window, place: &Expr, counts_pads: bool) -> Expr {
    if window.stays_inside() {
        return window.taps.into();
    }
    let [before, after] = window.pads.each_ref().map(|pad| pad * i64::from(counts_pads));
    let start = place * window.stride - &window.pads[0];
    let taps_before = |end: Expr| (end - &start).quotient_up(window.dilation).clamp(0, window.taps);
    taps_before(&window.size + after) - taps_before(-&before)
}
