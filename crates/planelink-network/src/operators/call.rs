//! One node's inputs and attributes, as an operator reads them.

use anyhow::{Context, Result, bail, ensure};

use crate::{
    expr::{Expr, Type, unflatten},
    graph::Graph,
    onnx::Node,
    tensor::{Source, Tensor},
};

/// No size, stride or axis is larger, so that arithmetic on them cannot overflow.
pub const LARGEST: i64 = 1 << 30;
const LONGEST_LIST: i64 = 4096;

pub struct Call<'a> {
    pub graph: &'a Graph,
    pub node: &'a Node,
    pub opset: i64,
    pub inputs: Vec<Option<Tensor>>,
}

impl Call<'_> {
    pub fn name(&self) -> &str {
        &self.node.operator
    }

    pub fn optional(&self, place: usize) -> Option<&Tensor> {
        self.inputs.get(place)?.as_ref()
    }

    pub fn input(&self, place: usize) -> Result<&Tensor> {
        self.optional(place).with_context(|| format!("it lacks its input {place}"))
    }

    /// An input of at least this rank.
    pub fn ranked(&self, place: usize, least: usize) -> Result<&Tensor> {
        let input = self.input(place)?;
        ensure!(input.rank() >= least, "its input {place} has the shape {:?}, with under {least} axes", input.sizes());
        Ok(input)
    }

    pub fn all(&self) -> Result<Vec<&Tensor>> {
        (0..self.inputs.len().max(1)).map(|place| self.input(place)).collect()
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.node.attributes.get(name).map_or(default, |given| given.int.clamp(-LARGEST, LARGEST))
    }

    pub fn flag(&self, name: &str, default: bool) -> bool {
        self.int(name, default.into()) != 0
    }

    pub fn float(&self, name: &str, default: f64) -> f64 {
        self.node.attributes.get(name).map_or(default, |given| given.float)
    }

    /// One of `words`, of which the first is the default.
    pub fn word(&self, name: &str, words: &[&'static str]) -> Result<&'static str> {
        let given = self.node.attributes.get(name).map_or(words[0], |given| &given.text);
        let known = words.iter().find(|word| word.eq_ignore_ascii_case(given));
        known.copied().with_context(|| format!("its {name} is {given:?}, and none of {}", words.join(", ")))
    }

    pub fn ints(&self, name: &str) -> Option<Vec<i64>> {
        Some(self.node.attributes.get(name)?.ints.iter().map(|int| (*int).clamp(-LARGEST, LARGEST)).collect())
    }

    /// The numbers of an input that must be known before any frame, such as a shape.
    pub fn list(&self, place: usize) -> Result<Option<Vec<Expr>>> {
        let Some(input) = self.optional(place) else { return Ok(None) };
        if !matches!(input.source, Source::Constant(_) | Source::Sizes(_)) {
            bail!("its input {place} depends on the frame's contents, where it must follow from sizes alone");
        }
        ensure!(input.elements() <= LONGEST_LIST, "its input {place} has over {LONGEST_LIST} numbers");
        let element = |at: i64| match input.at(&unflatten(&at.into(), &input.shape)) {
            number if input.ty == Type::Float => number,
            number => number.fixed().map_or(number.int(), |number| number.clamp(-LARGEST, LARGEST).into()),
        };
        Ok(Some((0..input.elements()).map(element).collect()))
    }

    /// A list that was an attribute in older opsets.
    pub fn list_or(&self, place: usize, name: &str) -> Result<Option<Vec<Expr>>> {
        Ok(self.list(place)?.or_else(|| Some(self.ints(name)?.into_iter().map(Expr::from).collect())))
    }

    pub fn scalar(&self, place: usize) -> Result<Expr> {
        self.list(place)?
            .and_then(|list| list.into_iter().next())
            .with_context(|| format!("it lacks its input {place}"))
    }

    /// The one number of an input, which may come with the frame.
    pub fn number(&self, place: usize) -> Option<Expr> {
        self.optional(place).filter(|input| input.elements() > 0).map(|input| input.at(&vec![0.into(); input.rank()]))
    }

    /// Distinct axes of a tensor of this rank, from an input or else from the attribute.
    pub fn axes(&self, place: usize, rank: usize) -> Result<Option<Vec<usize>>> {
        let Some(list) = self.list_or(place, "axes")? else { return Ok(None) };
        let axes = list.iter().map(|axis| to_axis(self.graph.pin(axis) as i64, rank)).collect::<Result<Vec<_>>>()?;
        ensure!(axes.iter().enumerate().all(|(place, axis)| !axes[..place].contains(axis)), "it names an axis twice");
        Ok(Some(axes))
    }

    pub fn axis(&self, default: i64, rank: usize) -> Result<usize> {
        to_axis(self.int("axis", default), rank)
    }

    /// The shape that broadcasting gives these shapes.
    pub fn broadcast(&self, shapes: &[&[Expr]]) -> Result<Vec<Expr>> {
        let mut all = vec![Expr::from(1); shapes.iter().map(|shape| shape.len()).max().unwrap_or(0)];
        for shape in shapes {
            for (size, other) in all.iter_mut().rev().zip(shape.iter().rev()) {
                if size.fixed() == Some(1) {
                    *size = other.clone();
                } else if other.fixed() != Some(1) && !self.graph.same(size, other) {
                    let is_single = |size: &Expr| size.now() == 1 && self.graph.same(size, 1);
                    ensure!(
                        is_single(size) || is_single(other),
                        "its sizes {} and {} do not go together",
                        size.now(),
                        other.now()
                    );
                    *size = if size.now() == 1 { other } else { &*size }.clone();
                }
            }
        }
        Ok(all)
    }

    /// A formula of the elements that broadcasting brings together.
    pub fn map(&self, ty: Type, inputs: &[&Tensor], combine: impl Fn(&[Expr]) -> Expr) -> Result<Tensor> {
        let shape = self.broadcast(&Vec::from_iter(inputs.iter().map(|input| &input.shape[..])))?;
        self.graph
            .formula(ty, &shape, |at| combine(&Vec::from_iter(inputs.iter().map(|input| spread(input, &shape, at)))))
    }
}

/// The element of `tensor` that broadcasting it to `shape` puts at this index.
pub fn spread(tensor: &Tensor, shape: &[Expr], at: &[Expr]) -> Expr {
    let axes = tensor.shape.iter().rev().zip(shape.iter().zip(at).rev());
    let index = axes.map(|(size, (wanted, at))| if size.now() == wanted.now() { at.clone() } else { 0.into() });
    tensor.at(&Vec::from_iter(Vec::from_iter(index).into_iter().rev()))
}

pub fn to_axis(axis: i64, rank: usize) -> Result<usize> {
    let rank = rank as i64;
    ensure!((-rank..rank).contains(&axis), "it names the axis {axis} of a tensor with {rank}");
    Ok(axis.rem_euclid(rank) as usize)
}

/// An index or a shape with one entry changed.
pub fn replaced(list: &[Expr], axis: usize, entry: impl Into<Expr>) -> Vec<Expr> {
    let mut list = list.to_vec();
    list[axis] = entry.into();
    list
}
