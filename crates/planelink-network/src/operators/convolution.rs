//! Convolutions. A dense one with constant weights is kept whole for the fast forms, and any other is a formula.

use anyhow::{Result, ensure};

use super::{
    Call, Operator,
    call::replaced,
    one, reshaped,
    slice::{joined, part},
    window::{Window, automatic_padding, shape_of, under},
};
use crate::{
    expr::{Expr, Function, Type, flatten, product, unflatten},
    graph::Graph,
    tensor::{Convolution, Source, Tensor},
};

/// Up to this many groups are each a dense convolution.
const MOST_DENSE_GROUPS: i64 = 8;
/// The most taps along an axis that the fast forms take.
const MOST_TAPS: i64 = 64;

pub fn find(name: &str) -> Option<Operator> {
    matches!(name, "Conv" | "ConvTranspose").then_some(|call| one(with_bias(call)))
}

fn with_bias(call: &Call<'_>) -> Result<Tensor> {
    let (graph, input, weights) = (call.graph, call.ranked(0, 3)?, call.ranked(1, 3)?);
    let sizes = Vec::from_iter(weights.shape.iter().map(|size| graph.pin(size) as i64));
    let (groups, channels) = (call.int("group", 1), graph.pin(&input.shape[1]) as i64);
    let taken = if call.name() == "Conv" { sizes[1].saturating_mul(groups) } else { sizes[0] };
    let fits =
        groups > 0 && sizes[0] % groups == 0 && channels == taken && weights.elements() > 0 && input.elements() > 0;
    ensure!(fits, "weights of {sizes:?} in {groups} groups do not suit {:?}", input.sizes());
    let result = match call.name() {
        "Conv" => convolve(graph, input, weights, groups, &Window::all(call, input, &sizes[2..])?)?,
        _ => transposed(call, (input, weights), groups, &sizes)?,
    };
    let Some(bias) = call.optional(2) else { return Ok(result) };
    ensure!(bias.sizes() == [result.shape[1].now()], "its bias has the shape {:?}", bias.sizes());
    graph.formula(Type::Float, &result.shape, |at| result.at(at) + bias.at(&at[1..]))
}

fn convolve(graph: &Graph, input: &Tensor, weights: &Tensor, groups: i64, windows: &[Window]) -> Result<Tensor> {
    let (outputs, inputs) = (weights.shape[0].now() / groups, weights.shape[1].now());
    let shape = shape_of([&input.shape[0], &(outputs * groups).into()], windows);
    let is_dense = groups == 1 || groups <= MOST_DENSE_GROUPS && inputs >= 8;
    let has_fast_form = is_dense && windows.iter().all(|window| window.taps <= MOST_TAPS) && input.numbers().is_none();
    match (weights.numbers().filter(|_| has_fast_form), windows) {
        (Some(_), [_] | [_, _]) if groups > 1 => {
            let group = |group: i64| {
                let input = part(graph, input, 1, &(group * inputs).into(), &inputs.into())?;
                convolve(
                    graph,
                    &input,
                    &part(graph, weights, 0, &(group * outputs).into(), &outputs.into())?,
                    1,
                    windows,
                )
            };
            joined(graph, &(0..groups).map(group).collect::<Result<Vec<_>>>()?, 1)
        }
        (Some(_), [across]) => {
            let one_row = |tensor: &Tensor| {
                reshaped(graph, tensor, &[&tensor.shape[..2], &[1.into()], &tensor.shape[2..]].concat())
            };
            let down =
                Window { taps: 1, stride: 1, dilation: 1, pads: [0.into(), 0.into()], size: 1.into(), count: 1.into() };
            reshaped(graph, &convolve(graph, &one_row(input)?, &one_row(weights)?, 1, &[down, across.clone()])?, &shape)
        }
        (Some(numbers), [down, across]) => {
            let layer = Convolution {
                input: input.clone(),
                weights: numbers.clone(),
                taps: [down.taps, across.taps],
                stride: [down.stride, across.stride],
                dilation: [down.dilation, across.dilation],
                padding: [down.pads[0].clone(), across.pads[0].clone()],
            };
            graph.add(Type::Float, &shape, Source::Convolution(layer))
        }
        _ => graph.reduction((Type::Float, &shape), (Function::Add, &weights.shape[1..]), false, |at, taps| {
            let channel = at[1].quotient(outputs) * inputs + &taps[0];
            under(input, [at[0].clone(), channel], windows, &at[2..], &taps[1..], 0.0)
                * weights.at(&[&at[1..2], taps].concat())
        }),
    }
}

/// Each place within a stride takes its own taps. So this is a plain convolution that gives all of those places as
/// channels, and then a shuffle.
fn transposed(call: &Call<'_>, (input, weights): (&Tensor, &Tensor), groups: i64, sizes: &[i64]) -> Result<Tensor> {
    let (graph, automatic) = (call.graph, automatic_padding(call)?);
    let mut windows = Window::unplaced(call, input, &sizes[2..])?;
    let (added, wanted) =
        (call.ints("output_padding").unwrap_or_default(), call.ints("output_shape").unwrap_or_default());
    let wanted = &wanted[wanted.len().saturating_sub(windows.len())..];
    for (axis, window) in windows.iter_mut().enumerate() {
        let whole = (&window.size - 1) * window.stride + window.span() + added.get(axis).copied().unwrap_or(0);
        let same = automatic.starts_with("SAME").then(|| &window.size * window.stride);
        window.count = match wanted.get(axis).map(|size| Expr::from(*size)).or(same) {
            Some(count) => {
                window.share(&(whole - &count).max(0), automatic);
                count
            }
            None => whole - &window.pads[0] - &window.pads[1],
        };
        window.pads[0] = (graph.pin(&window.pads[0]) as i64).into();
    }
    // The output at `stride * q + r` takes the input at `q + j` by the tap at `r + pad - stride * j`.
    let plain = Vec::from_iter(windows.iter().map(|window| {
        let (pad, stride) = (window.pads[0].now(), window.stride);
        let (first, last) = (-(window.span() - 1 - pad).div_euclid(stride), (stride - 1 + pad).div_euclid(stride));
        let (pads, count) = ([(-first).into(), 0.into()], window.count.quotient_up(stride));
        Window { taps: last - first + 1, stride: 1, dilation: 1, pads, size: window.size.clone(), count }
    }));
    let strides = Vec::from_iter(windows.iter().map(|window| Expr::from(window.stride)));
    let (inputs, outputs, places) = (sizes[0] / groups, sizes[1], product(&strides));
    let taps = Vec::from_iter(plain.iter().map(|window| Expr::from(window.taps)));
    let spread =
        graph.formula(Type::Float, &[&[&places * (outputs * groups), inputs.into()], &taps[..]].concat(), |at| {
            let [group, place, output] =
                [0, 1, 2].map(|part| unflatten(&at[0], &[groups.into(), places.clone(), outputs.into()])[part].clone());
            let (mut index, mut is_tap) = (vec![group * inputs + &at[1], output], Expr::from(1));
            for (axis, place) in unflatten(&place, &strides).into_iter().enumerate() {
                let window = &windows[axis];
                let offset = place + &window.pads[0] - (&at[2 + axis] - &plain[axis].pads[0]) * window.stride;
                is_tap =
                    is_tap.and(offset.is_within(&window.span().into())).and(offset.remainder(window.dilation).equal(0));
                index.push(offset.quotient(window.dilation));
            }
            is_tap.select(weights.at(&index), 0.0)
        })?;
    let result = convolve(graph, input, &spread, groups, &plain)?;
    graph.formula(Type::Float, &shape_of([&input.shape[0], &(outputs * groups).into()], &windows), |at| {
        let within = Vec::from_iter(at[2..].iter().zip(&strides).map(|(at, stride)| at.remainder(stride)));
        let place = at[1].quotient(outputs) * &places + flatten(&within, &strides);
        let index = (2..)
            .zip(&strides)
            .fold(at.to_vec(), |index, (axis, stride)| replaced(&index, axis, at[axis].quotient(stride)));
        result.at(&replaced(&index, 1, place * outputs + at[1].remainder(outputs)))
    })
}
