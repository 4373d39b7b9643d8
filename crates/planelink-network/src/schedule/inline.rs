//! Decides which formulas are written into those that read them, and which are stored.

use std::collections::HashSet;

use crate::{
    expr::{Expr, Function, Op, Type},
    picture::Program,
    tensor::{Formula, Source, Tensor},
};

/// A formula is written out at most this often.
const MOST_READS: usize = 48;
/// One that reads only planes and constants, and has no more parts than this, costs less than storing it.
const LIGHT_PARTS: usize = 64;
/// Unless it reads more texels than this, and would be worked out several times for each of its elements.
const LIGHT_TEXELS: usize = 8;
/// The most that one expression has, before its operands are stored after all.
const MOST_PARTS: usize = 3000;
const MOST_TENSORS: usize = 10;
const MOST_DEPTH: u32 = 300;

/// One index at which a stored tensor reads another, through whatever is written out between them.
#[derive(Clone, PartialEq)]
struct Read {
    by: usize,
    index: Vec<Expr>,
}

pub struct Inlined {
    pub is_stored: Vec<bool>,
    /// Each formula's body, in which only stored tensors are read.
    pub bodies: Vec<Option<Expr>>,
}

/// It only moves elements.
fn is_view(formula: &Formula) -> bool {
    let computes = |part: &Expr| match part.op {
        Op::Call(Function::Select) => !part.args[0].loads().is_empty(),
        Op::Call(_) => part.ty == Type::Float,
        _ => false,
    };
    !formula.body.parts().iter().any(computes)
}

/// How often a formula is worked out if it is written into its readers. One thread does so once for each index.
fn evaluations(tensor: &Tensor, reads: &[Read], tensors: &[Tensor]) -> f64 {
    let mut seen = HashSet::new();
    let each = reads.iter().map(|Read { by, index }| {
        let reader = &tensors[*by];
        let channels = if reader.is_made_by_pixel() { reader.shape[1].now() } else { return reader.steps() };
        let at = |channel: i64| {
            let mut fix = |op: &Op, _: &[Expr]| (*op == Op::Variable(1)).then(|| channel.into());
            // What lies outside is in a branch that this channel does not take.
            let within = |(part, size): (&Expr, &Expr)| part.rewrite(&mut fix).int().clamp(0, size - 1);
            (*by, Vec::from_iter(index.iter().zip(&tensor.shape).map(within)))
        };
        (0..channels).filter(|channel| seen.insert(at(*channel))).count() as f64 * reader.steps() / channels as f64
    });
    each.sum()
}

/// The texels that each formula reads, itself or through other formulas, as far as [`LIGHT_TEXELS`] and one more.
fn texels(tensors: &[Tensor], weights: &[usize]) -> Vec<usize> {
    let mut found: Vec<Vec<(usize, Vec<Expr>)>> = Vec::new();
    for tensor in tensors {
        let mut texels = Vec::new();
        let light = tensor.formula().filter(|_| weights[tensor.id] <= LIGHT_PARTS);
        for (read, index) in light.map(|formula| formula.body.loads()).unwrap_or_default() {
            let moved = |(plane, place): &(usize, Vec<Expr>)| {
                (*plane, Vec::from_iter(place.iter().map(|part| part.at(&index, &mut |_, _| None))))
            };
            let direct = matches!(tensors[read].source, Source::Plane(_)).then(|| (read, index[1..].to_vec()));
            for texel in found[read].iter().map(moved).chain(direct) {
                texels.extend((texels.len() <= LIGHT_TEXELS && !texels.contains(&texel)).then_some(texel));
            }
        }
        found.push(texels);
    }
    found.iter().map(Vec::len).collect()
}

/// The parts of each formula with all that it reads, if that is only planes and constants.
fn weights(tensors: &[Tensor]) -> Vec<usize> {
    let mut weights: Vec<usize> = Vec::new();
    for tensor in tensors {
        weights.push(match &tensor.source {
            Source::Formula(Formula { body, reduction: None, .. }) => {
                let weight =
                    body.parts().iter().filter(|part| matches!(part.op, Op::Call(_)) && part.ty == Type::Float).count();
                body.loads().iter().fold(weight, |all, (read, _)| all.saturating_add(weights[*read]))
            }
            Source::Constant(_) | Source::Plane(_) => 0,
            // What finishes a mean is not worth a dispatch.
            Source::Formula(_) if tensor.shape.iter().all(|size| size.sides == 0) && tensor.elements() <= 1024 => {
                LIGHT_PARTS - 6
            }
            _ => usize::MAX,
        });
    }
    weights
}

/// From the results back, since the choice depends on who reads a formula.
fn choose(program: &Program, tensors: &[Tensor]) -> Vec<Option<bool>> {
    let (weights, mut reads) = (weights(tensors), vec![Vec::<Read>::new(); tensors.len()]);
    let texels = texels(tensors, &weights);
    let ends = HashSet::<_>::from_iter(
        program.outputs.iter().chain(program.states.iter().map(|state| &state.copy)).map(|end| end.id),
    );
    let mut is_stored = vec![None; tensors.len()];
    for tensor in tensors.iter().rev() {
        let mut uses = std::mem::take(&mut reads[tensor.id]);
        if uses.is_empty() && !ends.contains(&tensor.id) {
            continue;
        }
        let is_written_out = tensor.formula().is_some_and(|formula| {
            let is_open =
                formula.reduction.is_none() && !ends.contains(&tensor.id) && !program.kept.contains(&tensor.id);
            let is_seldom = |times: f64| evaluations(tensor, &uses, tensors) <= times * tensor.steps();
            let is_read_once = || {
                tensors[uses[0].by].convolution().is_none()
                    && uses.iter().all(|read| read.by == uses[0].by)
                    && is_seldom(1.3)
            };
            let is_light =
                || weights[tensor.id] <= LIGHT_PARTS && (texels[tensor.id] <= LIGHT_TEXELS || is_seldom(3.0));
            let is_simple =
                uses.len() <= MOST_READS && uses.iter().flat_map(|read| &read.index).all(|index| index.depth < 64);
            let is_gathered =
                tensor.joins_features() && uses.iter().any(|read| tensors[read.by].convolution().is_some());
            is_open && is_simple && !is_gathered && (is_view(formula) || is_light() || is_read_once())
        });
        is_stored[tensor.id] = Some(!is_written_out);
        if !is_written_out {
            uses = vec![Read { by: tensor.id, index: tensor.variables() }];
        }
        let mut add = |read: usize, by: usize, index| {
            let new = Read { by, index };
            if reads[read].len() <= MOST_READS && !reads[read].contains(&new) {
                reads[read].push(new);
            }
        };
        for part in tensor.convolution().map(|layer| layer.parts()).unwrap_or_default() {
            add(part.id, tensor.id, crate::tensor::variables(&part.shape));
        }
        for (formula, Read { by, index }) in uses.iter().filter_map(|read| Some((tensor.formula()?, read))) {
            formula
                .body
                .at(index, &mut |_, _| None)
                .loads()
                .into_iter()
                .for_each(|(read, index)| add(read, *by, index));
        }
    }
    is_stored
}

pub fn inline(program: &Program, tensors: &[Tensor]) -> Inlined {
    let chosen = choose(program, tensors);
    let mut inlined =
        Inlined { is_stored: chosen.iter().map(|chosen| *chosen != Some(false)).collect(), bodies: Vec::new() };
    for tensor in tensors {
        let body = tensor.formula().filter(|_| chosen[tensor.id].is_some()).map(|formula| {
            let body = inlined.written_out(&formula.body);
            let read = HashSet::<_>::from_iter(body.loads().into_iter().map(|(read, _)| read));
            let buffers = read.iter().filter(|read| tensors[**read].numbers().is_none()).count();
            if buffers <= MOST_TENSORS && body.depth <= MOST_DEPTH && body.parts().len() <= MOST_PARTS {
                return body;
            }
            formula.body.loads().into_iter().for_each(|(read, _)| inlined.is_stored[read] = true);
            formula.body.clone()
        });
        inlined.bodies.push(body);
    }
    inlined
}

impl Inlined {
    pub fn written_out(&self, expr: &Expr) -> Expr {
        expr.at(&[], &mut |read, index| {
            Some(self.bodies[read].as_ref().filter(|_| !self.is_stored[read])?.at(index, &mut |_, _| None))
        })
    }
}
