//! The normalisations.

use anyhow::{Result, ensure};

use super::{
    Call, Operator,
    call::spread,
    one,
    reduce::{mean, over},
    reshaped,
};
use crate::{
    expr::{Expr, Function::*, Type},
    tensor::Tensor,
};

pub fn find(name: &str) -> Option<Operator> {
    Some(match name {
        "BatchNormalization" => |call| one(batch(call)),
        "InstanceNormalization" => |call| {
            let input = call.ranked(0, 2)?;
            one(scaled(call, &standardised(call, input, 2)?[0], 1))
        },
        "GroupNormalization" => |call| one(group(call)),
        "LayerNormalization" | "RMSNormalization" => layer,
        "LpNormalization" => |call| one(by_length(call)),
        _ => return None,
    })
}

fn inverse_deviation(call: &Call<'_>, variance: &Expr) -> Expr {
    Expr::from(1.0) / (variance + call.float("epsilon", 1e-5)).call(Sqrt)
}

/// Over the axes from `first` on: the standardised tensor, the mean and the inverse of the deviation.
fn standardised(call: &Call<'_>, input: &Tensor, first: usize) -> Result<[Tensor; 3]> {
    let (graph, axes) = (call.graph, Vec::from_iter(first..input.rank()));
    let centre = match call.name() {
        "RMSNormalization" => graph.formula(Type::Float, &[], |_| 0.0.into())?,
        _ => mean(graph, &input.shape, &axes, &|at| input.at(at))?,
    };
    let distance = |at: &[Expr]| input.at(at) - centre.at(at);
    let variance = mean(graph, &input.shape, &axes, &|at| distance(at) * distance(at))?;
    let inverse = call.map(Type::Float, &[&variance], |x| inverse_deviation(call, &x[0]))?;
    Ok([graph.formula(Type::Float, &input.shape, |at| distance(at) * inverse.at(at))?, centre, inverse])
}

/// An input with one number for each `channels` of the tensor's.
fn per_channel<'a>(call: &'a Call<'_>, place: usize, tensor: &Tensor, channels: i64) -> Result<&'a Tensor> {
    let input = call.input(place)?;
    let fits = input.rank() == 1 && call.graph.same(&tensor.shape[1], &input.shape[0] * channels);
    ensure!(fits, "its input {place} has the shape {:?}, which does not suit the channels", input.sizes());
    Ok(input)
}

fn scaled(call: &Call<'_>, tensor: &Tensor, channels: i64) -> Result<Tensor> {
    let (scale, bias) = (per_channel(call, 1, tensor, channels)?, per_channel(call, 2, tensor, channels)?);
    call.graph.formula(Type::Float, &tensor.shape, |at| {
        let channel = [at[1].quotient(channels)];
        tensor.at(at) * scale.at(&channel) + bias.at(&channel)
    })
}

fn batch(call: &Call<'_>) -> Result<Tensor> {
    ensure!(!call.flag("training_mode", false), "it is set for training; export the network after eval()");
    let input = call.ranked(0, 2)?;
    let [scale, bias, centre, variance] = [1, 2, 3, 4].map(|place| per_channel(call, place, input, 1));
    let factor = call.map(Type::Float, &[scale?, variance?], |x| &x[0] * inverse_deviation(call, &x[1]))?;
    let offset = call.map(Type::Float, &[bias?, centre?, &factor], |x| &x[0] - &x[1] * &x[2])?;
    call.graph.formula(Type::Float, &input.shape, |at| input.at(at) * factor.at(&at[1..]) + offset.at(&at[1..]))
}

fn group(call: &Call<'_>) -> Result<Tensor> {
    let (input, groups) = (call.ranked(0, 2)?, call.int("num_groups", 1).max(1));
    let each = input.shape[1].quotient(groups);
    let shape = [&input.shape[..1], &[groups.into(), each.clone()], &input.shape[2..]].concat();
    let [grouped, ..] = standardised(call, &reshaped(call.graph, input, &shape)?, 2)?;
    // Before opset 21 a whole group had one scale.
    let channels = if call.input(1)?.elements() == input.shape[1].now() { 1 } else { each.now() };
    scaled(call, &reshaped(call.graph, &grouped, &input.shape)?, channels)
}

fn layer(call: &Call<'_>) -> Result<Vec<Tensor>> {
    let input = call.input(0)?;
    let [standard, centre, inverse] = standardised(call, input, call.axis(-1, input.rank())?)?;
    let inputs = Vec::from_iter([&standard, call.input(1)?].into_iter().chain(call.optional(2)));
    let result = call.map(Type::Float, &inputs, |x| x[2..].iter().fold(&x[0] * &x[1], |sum, bias| sum + bias))?;
    Ok(vec![result, centre, inverse])
}

fn by_length(call: &Call<'_>) -> Result<Tensor> {
    let (input, is_square) = (call.input(0)?, call.int("p", 2) == 2);
    let term = |at: &[Expr]| if is_square { input.at(at) * input.at(at) } else { input.at(at).call(Abs) };
    let sum = over(call.graph, &input.shape, &[call.axis(-1, input.rank())?], Add, &term)?;
    call.graph.formula(Type::Float, &input.shape, |at| {
        let sum = spread(&sum, &input.shape, at);
        sum.equal(0.0).select(0.0, input.at(at) / if is_square { sum.call(Sqrt) } else { sum.clone() })
    })
}
