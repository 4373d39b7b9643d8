//! A tensor, and what defines it.

use std::{rc::Rc, sync::Arc};

use crate::expr::{Expr, Function, Type, flatten, product};

pub type Tensor = Rc<Definition>;

pub struct Definition {
    /// Its place in its graph. It reads only tensors with lower ones.
    pub id: usize,
    pub shape: Vec<Expr>,
    pub ty: Type,
    pub source: Source,
    /// The operator that it came from.
    pub label: Rc<str>,
}

#[derive(Clone)]
pub enum Source {
    Constant(Arc<[f64]>),
    /// A few numbers that follow from the frame's size.
    Sizes(Vec<Expr>),
    /// An input's channels, rows and columns.
    Plane(usize),
    /// What the last frame left.
    State(usize),
    Formula(Formula),
    Convolution(Convolution),
}

/// Each element as an expression of its indices.
#[derive(Clone)]
pub struct Formula {
    pub body: Expr,
    pub reduction: Option<Reduction>,
    /// The tensors that it joins along its second axis, if that is all that it does.
    pub parts: Vec<Tensor>,
}

/// The body's results are combined over further variables.
#[derive(Clone)]
pub struct Reduction {
    pub combine: Function,
    pub extents: Vec<Expr>,
    /// The neighbouring threads that share the last of them: a power of two, up to [`Self::WORKGROUP`].
    pub team: i64,
}

/// A dense convolution over rows and columns, with constant weights and no bias. It has fast forms.
#[derive(Clone)]
pub struct Convolution {
    pub input: Tensor,
    /// By output, input, row and column.
    pub weights: Arc<[f64]>,
    /// These are all for rows, and then for columns.
    pub taps: [i64; 2],
    pub stride: [i64; 2],
    pub dilation: [i64; 2],
    pub padding: [Expr; 2],
}

impl Definition {
    pub fn at(&self, index: &[Expr]) -> Expr {
        let is_single = |size: &Expr| size.fixed() == Some(1);
        let index =
            index.iter().zip(&self.shape).map(|(index, size)| if is_single(size) { 0.into() } else { index.int() });
        let index = Vec::from_iter(index);
        match &self.source {
            Source::Constant(numbers) if index.iter().all(|index| index.fixed().is_some()) => {
                let number = numbers.get(flatten(&index, &self.shape).now() as usize).copied().unwrap_or(0.0);
                if self.ty == Type::Float { number.into() } else { (number as i64).into() }
            }
            Source::Sizes(sizes) => Expr::choose(&flatten(&index, &self.shape), sizes),
            _ => Expr::load(self.id, index),
        }
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// Its sizes, for this frame.
    pub fn sizes(&self) -> Vec<i64> {
        self.shape.iter().map(Expr::now).collect()
    }

    pub fn elements(&self) -> i64 {
        product(&self.shape).now()
    }

    pub fn formula(&self) -> Option<&Formula> {
        if let Source::Formula(formula) = &self.source { Some(formula) } else { None }
    }

    pub fn convolution(&self) -> Option<&Convolution> {
        if let Source::Convolution(convolution) = &self.source { Some(convolution) } else { None }
    }

    pub fn numbers(&self) -> Option<&Arc<[f64]>> {
        if let Source::Constant(numbers) = &self.source { Some(numbers) } else { None }
    }

    /// The tensors that it reads.
    pub fn operands(&self) -> Vec<usize> {
        let of_formula = self.formula().into_iter().flat_map(|formula| formula.body.loads()).map(|(read, _)| read);
        of_formula.chain(self.convolution().map(|layer| layer.input.id)).collect()
    }

    /// The first few tensors whose channels it joins, through any joins among those.
    fn parts(&self, depth: usize) -> Vec<Tensor> {
        let within = |part: &Tensor| {
            Some(part.parts(depth + 1)).filter(|parts| !parts.is_empty()).unwrap_or_else(|| vec![part.clone()])
        };
        let joined = self.formula().filter(|_| depth < 8).into_iter().flat_map(|formula| &formula.parts);
        joined.flat_map(within).take(9).collect()
    }

    /// The channels of a picture that has a fixed number of them.
    fn picture_channels(&self) -> Option<i64> {
        let [_, channels, height, width] = &self.shape[..] else { return None };
        channels.fixed().filter(|_| height.sides != 0 && width.sides != 0)
    }

    /// Whether it is a picture that joins many narrow ones, as hand-made features are. Each would cost a dispatch of its own.
    pub fn joins_features(&self) -> bool {
        self.picture_channels().is_some_and(|channels| channels <= 48) && self.parts(0).len() > 4
    }

    /// Whether it is a picture of which one thread makes all of a pixel's channels.
    pub fn is_made_by_pixel(&self) -> bool {
        matches!(self.picture_channels(), Some(2..=4)) || self.joins_features()
    }

    /// The extents of its reduction, if it has one.
    pub fn reduced(&self) -> &[Expr] {
        self.formula().and_then(|formula| formula.reduction.as_ref()).map_or(&[], |reduction| &reduction.extents)
    }

    /// The variables of its indices, and then of its reduction.
    pub fn variables(&self) -> Vec<Expr> {
        variables(self.shape.iter().chain(self.reduced()))
    }

    /// How often its body is evaluated, or for a convolution its multiplications.
    pub fn steps(&self) -> f64 {
        let each = self.convolution().map_or(product(self.reduced()).now(), |convolution| {
            convolution.input.shape[1].now() * convolution.taps[0] * convolution.taps[1]
        });
        self.elements() as f64 * each as f64
    }
}

pub fn variables<'a>(extents: impl IntoIterator<Item = &'a Expr>) -> Vec<Expr> {
    extents.into_iter().enumerate().map(|(number, size)| Expr::variable(number, [0, size.range[1] - 1])).collect()
}

impl Reduction {
    pub const WORKGROUP: i64 = 128;

    /// What changes nothing when it is combined.
    pub fn start(combine: Function) -> f64 {
        match combine {
            Function::Mul => 1.0,
            Function::Min => f64::INFINITY,
            Function::Max => f64::NEG_INFINITY,
            _ => 0.0,
        }
    }
}

impl Convolution {
    /// The tensors whose channels it takes, in order.
    pub fn parts(&self) -> Vec<Tensor> {
        let parts = self.input.parts(0);
        if (1..=8).contains(&parts.len()) && !self.input.joins_features() { parts } else { vec![self.input.clone()] }
    }
}
