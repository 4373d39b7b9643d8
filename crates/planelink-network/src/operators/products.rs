//! Products of matrices.

use anyhow::{Context, Result, ensure};

use super::{Call, Operator, call::spread, one, reshaped};
use crate::{
    expr::{Expr, Function, Type, product},
    graph::Graph,
    tensor::{Convolution, Source, Tensor},
};

/// The rows of a product with constant weights are laid out as a picture this wide.
const PICTURE_WIDTH: i64 = 64;
const MOST_FACTORS: usize = 4;

pub fn find(name: &str) -> Option<Operator> {
    Some(match name {
        "MatMul" => |call| one(multiply(call, call.ranked(0, 1)?, call.ranked(1, 1)?)),
        "Gemm" => |call| one(gemm(call)),
        "Einsum" => |call| one(einsum(call)),
        _ => return None,
    })
}

fn multiply(call: &Call<'_>, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let graph = call.graph;
    let (a_batch, rows) = a.shape[..a.rank() - 1].split_at(a.rank().saturating_sub(2));
    let (b_batch, b_matrix) = b.shape.split_at(b.rank().saturating_sub(2));
    let (inner, columns) = b_matrix.split_at(1);
    ensure!(graph.same(&a.shape[a.rank() - 1], &inner[0]), "it cannot multiply {:?} by {:?}", a.sizes(), b.sizes());
    let batch = call.broadcast(&[a_batch, b_batch])?;
    let shape = [&batch[..], rows, columns].concat();
    let has_many_rows = product(&a.shape[..a.rank() - 1]).fixed().is_none_or(|rows| rows >= 256);
    if b.rank() == 2
        && has_many_rows
        && a.numbers().is_none()
        && a.ty == Type::Float
        && let Some(result) = as_convolution(graph, a, b)?
    {
        return reshaped(graph, &result, &shape);
    }
    let (a_shape, b_shape) = ([&batch[..], rows, inner].concat(), [&batch[..], b_matrix].concat());
    graph.reduction((a.ty, &shape), (Function::Add, inner), true, |at, tap| {
        let (outer, column) = at.split_at(batch.len() + rows.len());
        spread(a, &a_shape, &[outer, tap].concat()) * spread(b, &b_shape, &[&at[..batch.len()], tap, column].concat())
    })
}

/// Its rows by its columns, if the weights are constant. A convolution of one tap has the fast forms.
fn as_convolution(graph: &Graph, a: &Tensor, b: &Tensor) -> Result<Option<Tensor>> {
    let [inputs, outputs] = [b.shape[0].clone(), b.shape[1].clone()];
    let transposed =
        graph.formula(b.ty, &[outputs.clone(), inputs.clone()], |at| b.at(&[at[1].clone(), at[0].clone()]))?;
    let Some(weights) = transposed.numbers().filter(|numbers| !numbers.is_empty()).cloned() else { return Ok(None) };
    let rows = product(&a.shape[..a.rank() - 1]);
    let matrix = reshaped(graph, a, &[rows.clone(), inputs.clone()])?;
    let picture = |channels: &Expr| [1.into(), channels.clone(), rows.quotient_up(PICTURE_WIDTH), PICTURE_WIDTH.into()];
    let input = graph.formula(a.ty, &picture(&inputs), |at| {
        matrix.at(&[(&at[2] * PICTURE_WIDTH + &at[3]).min(&rows - 1), at[1].clone()])
    })?;
    let layer =
        Convolution { input, weights, taps: [1; 2], stride: [1; 2], dilation: [1; 2], padding: [0.into(), 0.into()] };
    let result = graph.add(a.ty, &picture(&outputs), Source::Convolution(layer))?;
    let element = |at: &[Expr]| {
        result.at(&[0.into(), at[1].clone(), at[0].quotient(PICTURE_WIDTH), at[0].remainder(PICTURE_WIDTH)])
    };
    graph.formula(a.ty, &[rows.clone(), outputs], element).map(Some)
}

fn gemm(call: &Call<'_>) -> Result<Tensor> {
    let factor = |place, flag| {
        let input = call.ranked(place, 1)?;
        let swapped = |list: &[Expr]| {
            let mut list = list.to_vec();
            list.swap(input.rank() - 2, input.rank() - 1);
            list
        };
        match call.flag(flag, false) && input.rank() > 1 {
            true => call.graph.formula(input.ty, &swapped(&input.shape), |at| input.at(&swapped(at))),
            false => Ok(input.clone()),
        }
    };
    let result = multiply(call, &factor(0, "transA")?, &factor(1, "transB")?)?;
    call.map(
        result.ty,
        &Vec::from_iter([&result].into_iter().chain(call.optional(2).filter(|_| call.float("beta", 1.0) != 0.0))),
        |x| x[1..].iter().fold(&x[0] * call.float("alpha", 1.0), |sum, added| sum + added * call.float("beta", 1.0)),
    )
}

fn einsum(call: &Call<'_>) -> Result<Tensor> {
    let equation = call.node.attributes.get("equation").context("it has no equation")?.text.replace(' ', "");
    let (left, right) = equation.split_once("->").map_or((&*equation, None), |(left, right)| (left, Some(right)));
    let (inputs, unsound) = (call.all()?, || format!("its equation {equation:?} does not suit its inputs"));
    ensure!(inputs.len() == left.split(',').count() && inputs.len() <= MOST_FACTORS, unsound());
    // The axes of an ellipsis get letters that no equation has, counted from the last.
    let spelt =
        |term: &str, dots: usize| term.replacen("...", &String::from_iter((0..dots as u8).rev().map(char::from)), 1);
    let dots_of =
        |term: &str, input: &Tensor| (input.rank() + 3).saturating_sub(term.len()) * usize::from(term.contains("..."));
    let dots = left.split(',').zip(&inputs).map(|(term, input)| dots_of(term, input)).max().unwrap_or(0);
    let terms = Vec::from_iter(
        left.split(',').zip(&inputs).map(|(term, input)| spelt(term, dots_of(term, input)).into_bytes()),
    );
    let mut sizes = std::collections::BTreeMap::<u8, Expr>::new();
    for (term, input) in terms.iter().zip(&inputs) {
        ensure!(term.len() == input.rank(), unsound());
        for (letter, size) in term.iter().zip(&input.shape) {
            let known = sizes.entry(*letter).or_insert_with(|| size.clone());
            *known = call.broadcast(&[std::slice::from_ref(known), std::slice::from_ref(size)])?.remove(0);
        }
    }
    let once = sizes.keys().filter(|letter| left.bytes().filter(|known| known == *letter).count() == 1);
    let implied = format!("...{}", String::from_iter(once.copied().map(char::from)));
    let kept = spelt(right.unwrap_or(&implied), dots).into_bytes();
    let summed = Vec::from_iter(sizes.keys().copied().filter(|letter| !kept.contains(letter)));
    let shape_of = |letters: &[u8]| letters.iter().map(|letter| sizes.get(letter).cloned()).collect::<Option<Vec<_>>>();
    let (shape, extents) = shape_of(&kept).zip(shape_of(&summed)).with_context(unsound)?;
    call.graph.reduction((inputs[0].ty, &shape), (Function::Add, &extents), true, |at, taps| {
        let index: std::collections::HashMap<_, _> = kept.iter().chain(&summed).zip(at.iter().chain(taps)).collect();
        let factor = |(term, input): (&Vec<u8>, &&Tensor)| {
            input.at(&Vec::from_iter(term.iter().map(|letter| index[letter].clone())))
        };
        product(&Vec::from_iter(terms.iter().zip(&inputs).map(factor)))
    })
}
