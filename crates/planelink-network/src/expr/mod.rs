//! Expressions over indices, numbers and other tensors' elements. Every operator is written as one.
//!
//! An expression simplifies as it is built, and equal ones have one hash. That is how eight channels come to share one
//! load: their addresses simplify to the same expression. The frame's width and height stay symbols, so the shaders do
//! not depend on them, though each also carries the number that it is for this frame.

mod batch;
mod function;
mod integer;

use std::{
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    ops::{Add, Deref, Div, Mul, Neg, Sub},
    rc::Rc,
};

pub use batch::evaluate;
pub use function::Function;

/// Stands for no bound in a range.
pub const ENDLESS: i64 = 1 << 52;
const ANY: [i64; 2] = [-ENDLESS, ENDLESS];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Float,
    Int,
    Bool,
    /// Four floats.
    Texel,
    /// Four, eight and sixteen bytes of a buffer.
    Bits,
    HalfWord,
    Word,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// An index of the tensor that is being defined, or of its reduction.
    Variable(usize),
    /// The frame's width or height.
    Side(usize),
    /// A float's bits.
    Number(u64),
    /// An integer, plus each argument times its factor.
    Linear(i64, Vec<i64>),
    Product,
    /// Rounded down. The divisor is positive.
    Quotient,
    Remainder,
    Call(Function),
    /// An element of the tensor with this number.
    Load(usize),
    /// A value that goes with the frame, and one of its numbers.
    Value(usize, usize),
    /// One of the sums that a convolution has just made.
    Sum(usize),
    /// GLSL, with `$0` and so on for the arguments.
    Code(Rc<str>),
}

#[derive(Clone, Debug)]
pub struct Expr(Rc<Node>);

#[derive(Debug)]
pub struct Node {
    pub op: Op,
    pub args: Vec<Expr>,
    pub ty: Type,
    /// The least and the most that an integer can be, at any size of frame.
    pub range: [i64; 2],
    /// What it is for this frame, if it depends on nothing but the frame's size.
    pub value: Option<f64>,
    /// A bit for each side of the frame that it depends on.
    pub sides: u8,
    pub depth: u32,
    hash: u64,
}

impl Expr {
    fn new(op: Op, args: Vec<Self>, ty: Type, range: [i64; 2]) -> Self {
        let hash = match &op {
            // The order of the terms must not matter.
            Op::Linear(constant, factors) => {
                let terms = args.iter().zip(factors).map(hash_of);
                hash_of((constant, terms.fold(0, u64::wrapping_add), ty))
            }
            Op::Variable(_) | Op::Code(_) => hash_of((&op, &args, range)),
            _ => hash_of((&op, &args)),
        };
        let known = args.iter().map(|arg| arg.value).collect::<Option<Vec<_>>>();
        let value = known.and_then(|known| op.apply(&known));
        let sides = args.iter().fold(0, |sides, arg| sides | arg.sides);
        let depth = args.iter().map(|arg| arg.depth + 1).max().unwrap_or(0);
        let range = range.map(|end| end.clamp(-ENDLESS, ENDLESS));
        Self(Rc::new(Node { op, args, ty, range, value, sides, depth, hash }))
    }

    pub fn side(axis: usize, now: i64) -> Self {
        let (op, range) = (Op::Side(axis), [1, crate::limits::SIDE]);
        let (hash, value) = (hash_of(&op), Some(now as f64));
        Self(Rc::new(Node { op, args: Vec::new(), ty: Type::Int, range, value, sides: 1 << axis, depth: 0, hash }))
    }

    pub fn variable(number: usize, [least, most]: [i64; 2]) -> Self {
        if least >= most { least.into() } else { Self::new(Op::Variable(number), Vec::new(), Type::Int, [least, most]) }
    }

    pub fn load(tensor: usize, index: Vec<Self>) -> Self {
        Self::new(Op::Load(tensor), index, Type::Float, ANY)
    }

    pub fn frame_value(value: usize, number: usize) -> Self {
        Self::new(Op::Value(value, number), Vec::new(), Type::Float, ANY)
    }

    pub fn sum(number: usize) -> Self {
        Self::new(Op::Sum(number), Vec::new(), Type::Float, ANY)
    }

    pub fn code(ty: Type, text: &str, args: impl Into<Vec<Self>>) -> Self {
        Self::new(Op::Code(text.into()), args.into(), ty, ANY)
    }

    /// An integer of a shader's, from 0 to below `count`.
    pub fn counter(text: &str, count: i64) -> Self {
        if count <= 1 { 0.into() } else { Self::new(Op::Code(text.into()), Vec::new(), Type::Int, [0, count - 1]) }
    }

    /// Its number, if that is the same for every frame.
    pub fn literal(&self) -> Option<f64> {
        self.value.filter(|_| self.args.is_empty() && self.sides == 0)
    }

    pub fn fixed(&self) -> Option<i64> {
        self.literal().map(|number| number as i64)
    }

    /// A size, for this frame.
    pub fn now(&self) -> i64 {
        self.value.unwrap_or(0.0).clamp(-ENDLESS as f64, ENDLESS as f64) as i64
    }

    /// The same operation on other arguments.
    fn with(&self, args: Vec<Self>) -> Self {
        match &self.op {
            _ if args == self.args => self.clone(),
            Op::Linear(constant, factors) => {
                Self::linear(*constant, args.iter().map(Self::int).zip(factors.iter().copied()))
            }
            Op::Product => args[0].int().product(&args[1].int()),
            Op::Quotient => args[0].quotient(&args[1]),
            Op::Remainder => args[0].remainder(&args[1]),
            Op::Call(function) => function.of(args),
            op => Self::new(op.clone(), args, self.ty, self.range),
        }
    }

    /// Builds it again from the leaves up. `replace` sees each operation with its new arguments.
    pub fn rewrite(&self, replace: &mut dyn FnMut(&Op, &[Self]) -> Option<Self>) -> Self {
        type Replace<'a> = dyn FnMut(&Op, &[Expr]) -> Option<Expr> + 'a;
        fn visit(expr: &Expr, replace: &mut Replace<'_>, done: &mut HashMap<Expr, Expr>) -> Expr {
            if let Some(known) = done.get(expr) {
                return known.clone();
            }
            if expr.op == Op::Call(Function::Select) {
                // What is not chosen must not be loaded.
                if let Some(condition) = visit(&expr.args[0], replace, done).literal() {
                    return visit(&expr.args[if condition != 0.0 { 1 } else { 2 }], replace, done);
                }
            }
            let args = Vec::from_iter(expr.args.iter().map(|arg| visit(arg, replace, done)));
            let made = replace(&expr.op, &args).unwrap_or_else(|| expr.with(args));
            done.insert(expr.clone(), made.clone());
            made
        }
        visit(self, replace, &mut HashMap::new())
    }

    /// With these indices for its variables, and with what `load` gives for each element that it reads.
    pub fn at(&self, index: &[Self], load: &mut dyn FnMut(usize, &[Self]) -> Option<Self>) -> Self {
        self.rewrite(&mut |op, args| match op {
            Op::Variable(number) => index.get(*number).cloned(),
            Op::Load(tensor) => load(*tensor, args),
            _ => None,
        })
    }

    /// For a frame of this width and height.
    pub fn for_frame(&self, size: [i64; 2]) -> Self {
        self.rewrite(&mut |op, _| if let Op::Side(axis) = op { Some(size[*axis].into()) } else { None })
    }

    /// Each distinct part, after its own parts.
    pub fn parts(&self) -> Vec<Self> {
        let (mut parts, mut seen, mut waiting) = (Vec::new(), HashSet::new(), vec![(self, false)]);
        while let Some((expr, is_ready)) = waiting.pop() {
            if is_ready {
                parts.push(expr.clone());
            } else if seen.insert(expr) {
                waiting.push((expr, true));
                waiting.extend(expr.args.iter().rev().map(|arg| (arg, false)));
            }
        }
        parts
    }

    /// The tensor and the index of each element that it reads.
    pub fn loads(&self) -> Vec<(usize, Vec<Self>)> {
        let load = |part: Self| if let Op::Load(tensor) = part.op { Some((tensor, part.args.clone())) } else { None };
        self.parts().into_iter().filter_map(load).collect()
    }

    /// The option at `index`. There is at least one.
    pub fn choose(index: &Self, options: &[Self]) -> Self {
        match (index.fixed(), options.len() / 2) {
            (Some(index), _) => options[(index.max(0) as usize).min(options.len() - 1)].clone(),
            (_, 0) => options[0].clone(),
            (_, half) => {
                let later = Self::choose(&(index - half as i64), &options[half..]);
                index.less(half as i64).select(Self::choose(index, &options[..half]), later)
            }
        }
    }
}

impl Op {
    /// `None` for what takes more than its arguments.
    fn apply(&self, args: &[f64]) -> Option<f64> {
        Some(match self {
            Self::Number(bits) => f64::from_bits(*bits),
            Self::Linear(constant, factors) => {
                factors.iter().zip(args).fold(*constant as f64, |sum, (factor, arg)| sum + *factor as f64 * arg)
            }
            Self::Product => args[0] * args[1],
            Self::Quotient => (args[0] / args[1]).floor(),
            Self::Remainder => args[0] - (args[0] / args[1]).floor() * args[1],
            Self::Call(function) => function.apply(args),
            _ => return None,
        })
    }
}

fn hash_of(what: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    what.hash(&mut hasher);
    hasher.finish()
}

impl Deref for Expr {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0
    }
}

/// Comparing whole graphs would take exponential time. Every address is clamped, so even a collision is safe.
impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.0.hash == other.0.hash
    }
}

impl Eq for Expr {}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl From<i64> for Expr {
    fn from(number: i64) -> Self {
        let number = number.clamp(-ENDLESS, ENDLESS);
        Self::new(Op::Linear(number, Vec::new()), Vec::new(), Type::Int, [number; 2])
    }
}

impl From<f64> for Expr {
    fn from(number: f64) -> Self {
        Self::new(Op::Number(number.to_bits()), Vec::new(), Type::Float, ANY)
    }
}

impl From<&Self> for Expr {
    fn from(expr: &Self) -> Self {
        expr.clone()
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<T: Into<Expr>> $name<T> for Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                Function::$name.of([self, other.into()])
            }
        }

        impl<T: Into<Expr>> $name<T> for &Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                Function::$name.of([self.clone(), other.into()])
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for &Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        self * -1
    }
}

pub fn product<'a>(factors: impl IntoIterator<Item = &'a Expr>) -> Expr {
    factors.into_iter().fold(1.into(), |all: Expr, factor| all * factor)
}

/// The place of an element among those of this shape, row by row.
pub fn flatten(index: &[Expr], shape: &[Expr]) -> Expr {
    index.iter().zip(shape).fold(0.into(), |place: Expr, (index, size)| place * size + index)
}

/// The reverse of [`flatten`].
pub fn unflatten(place: &Expr, shape: &[Expr]) -> Vec<Expr> {
    let (mut rest, mut index) = (place.clone(), Vec::new());
    for size in shape.iter().skip(1).rev() {
        index.push(rest.remainder(size));
        rest = rest.quotient(size);
    }
    index.extend(shape.first().map(|size| if size.fixed() == Some(1) { 0.into() } else { rest }));
    index.reverse();
    index
}
