//! The functions of expressions: their types, what they give, and their GLSL.

use super::{ANY, Expr, Op, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Add,
    Sub,
    Mul,
    Div,
    /// Rounds toward zero.
    WholeDiv,
    /// With the divisor's sign.
    Mod,
    Pow,
    Min,
    Max,
    Less,
    Equal,
    And,
    Not,
    Select,
    ToFloat,
    ToInt,
    IsNan,
    Abs,
    Sign,
    Floor,
    Round,
    Trunc,
    Exp,
    Log,
    Sqrt,
    Erf,
    Tanh,
    Sin,
    Cos,
    Asin,
    Atan,
    /// With 0 for NaN, and the largest half for what is larger.
    Finite,
    /// Brings linear light into 0 to 1, if the second argument, the colour space, is 1.
    Compress,
    Expand,
    Texel,
}

impl Function {
    pub fn of(self, args: impl Into<Vec<Expr>>) -> Expr {
        let (mut args, mut range) = (args.into(), ANY);
        let are_whole = args.iter().all(|arg| arg.ty != Type::Float);
        // An integer keeps its range only if it is not negative and its divisor is positive.
        let is_plain_division = || are_whole && args[0].range[0] >= 0 && args[1].range[0] > 0;
        let ty = match self {
            Self::Add if are_whole => return Expr::linear(0, [(args[0].int(), 1), (args[1].int(), 1)]),
            Self::Sub if are_whole => return Expr::linear(0, [(args[0].int(), 1), (args[1].int(), -1)]),
            Self::Mul if are_whole => return args[0].int().product(&args[1].int()),
            Self::Min | Self::Max if are_whole => return args[0].int().extreme(&args[1].int(), self),
            Self::Less if are_whole => return (&args[0] - &args[1]).is_negative(),
            Self::Equal if are_whole => return args[0].less(&args[1] + 1).and(args[1].less(&args[0] + 1)),
            Self::WholeDiv if is_plain_division() => return args[0].quotient(&args[1]),
            Self::Mod if are_whole && args[1].range[0] > 0 => return args[0].remainder(&args[1]),
            Self::Floor | Self::Round | Self::Trunc if are_whole => return args[0].clone(),
            Self::ToFloat if !are_whole => return args[0].clone(),
            Self::ToInt if args[0].ty == Type::Int => return args[0].clone(),
            Self::ToInt if args[0].op == Op::Call(Self::ToFloat) => return args[0].args[0].int(),
            Self::Add | Self::Sub if args[1].literal() == Some(0.0) => return args[0].float(),
            Self::Add if args[0].literal() == Some(0.0) => return args[1].float(),
            Self::Mul | Self::Div if args[1].literal() == Some(1.0) => return args[0].float(),
            Self::Mul if args[0].literal() == Some(1.0) => return args[1].float(),
            Self::Pow if args[1].literal() == Some(2.0) => return &args[0] * &args[0],
            Self::ToFloat => Type::Float,
            Self::ToInt => {
                range = if are_whole { [0, 1] } else { ANY };
                Type::Int
            }
            Self::And | Self::Not => {
                args = args.iter().map(Expr::truth).collect();
                if let Some(place) = args.iter().position(|arg| arg.literal().is_some()).filter(|_| self == Self::And) {
                    return args[if args[place].literal() == Some(0.0) { place } else { 1 - place }].clone();
                }
                Type::Bool
            }
            Self::Select => {
                args[0] = args[0].truth();
                if let Some(condition) = args[0].literal().or((args[1] == args[2]).then_some(1.0)) {
                    return args[if condition != 0.0 { 1 } else { 2 }].clone();
                }
                if args[1].ty != args[2].ty {
                    let convert =
                        if args[1..].iter().any(|arg| arg.ty == Type::Float) { Expr::float } else { Expr::int };
                    (args[1], args[2]) = (convert(&args[1]), convert(&args[2]));
                }
                range = [args[1].range[0].min(args[2].range[0]), args[1].range[1].max(args[2].range[1])];
                args[1].ty
            }
            _ => {
                args = args.iter().map(Expr::float).collect();
                match self {
                    Self::Less | Self::Equal | Self::IsNan => Type::Bool,
                    Self::Texel => Type::Texel,
                    _ => Type::Float,
                }
            }
        };
        let made = Expr::new(Op::Call(self), args, ty, if ty == Type::Bool { [0, 1] } else { range });
        match (made.value.filter(|_| made.sides == 0), ty) {
            (Some(number), Type::Float) => number.into(),
            (Some(number), Type::Int | Type::Bool) => (number as i64).into(),
            _ => made,
        }
    }

    pub fn apply(self, args: &[f64]) -> f64 {
        let (a, b) = (args[0], args.get(1).copied().unwrap_or(0.0));
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::WholeDiv => (a / b).trunc(),
            Self::Mod if a % b * b < 0.0 => a % b + b,
            Self::Mod => a % b,
            Self::Pow => a.powf(b),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Less => f64::from(a < b),
            Self::Equal => f64::from(a == b),
            Self::And => f64::from(a != 0.0 && b != 0.0),
            Self::Not => f64::from(a == 0.0),
            Self::Select if a != 0.0 => b,
            Self::Select => args[2],
            Self::ToInt | Self::Trunc => a.trunc(),
            Self::IsNan => f64::from(a.is_nan()),
            Self::Abs => a.abs(),
            Self::Sign if a == 0.0 => 0.0,
            Self::Sign => a.signum(),
            Self::Floor => a.floor(),
            Self::Round => a.round_ties_even(),
            Self::Exp => a.exp(),
            Self::Log => a.ln(),
            Self::Sqrt => a.sqrt(),
            Self::Erf => libm::erf(a),
            Self::Tanh => a.tanh(),
            Self::Sin => a.sin(),
            Self::Cos => a.cos(),
            Self::Asin => a.asin(),
            Self::Atan => a.atan(),
            // The CPU only ever sees a picture that is in range.
            Self::ToFloat | Self::Finite | Self::Compress | Self::Expand | Self::Texel => a,
        }
    }

    /// Names that are not GLSL's own are in `functions.glsl`.
    pub fn glsl(self) -> &'static str {
        match self {
            Self::Add => "$0 + $1",
            Self::Sub => "$0 - $1",
            Self::Mul => "$0 * $1",
            Self::Div => "$0 / $1",
            Self::WholeDiv => "whole_quotient($0, $1)",
            Self::Mod => "modulo($0, $1)",
            Self::Pow => "power($0, $1)",
            Self::Min => "min($0, $1)",
            Self::Max => "max($0, $1)",
            Self::Less => "$0 < $1",
            Self::Equal => "$0 == $1",
            Self::And => "bool($0) && bool($1)",
            Self::Not => "!$0",
            Self::Select => "$0 ? $1 : $2",
            Self::ToFloat => "float($0)",
            Self::ToInt => "to_int($0)",
            Self::IsNan => "isnan($0)",
            Self::Abs => "abs($0)",
            Self::Sign => "sign($0)",
            Self::Floor => "floor($0)",
            Self::Round => "roundEven($0)",
            Self::Trunc => "trunc($0)",
            Self::Exp => "exp($0)",
            Self::Log => "log($0)",
            Self::Sqrt => "sqrt($0)",
            Self::Erf => "erf($0)",
            Self::Tanh => "tanh(clamp($0, -15.0, 15.0))",
            Self::Sin => "sin($0)",
            Self::Cos => "cos($0)",
            Self::Asin => "asin($0)",
            Self::Atan => "atan($0)",
            Self::Finite => "finite($0)",
            Self::Compress => "compressed($0, $1)",
            Self::Expand => "expanded($0, $1)",
            Self::Texel => "vec4($0, $1, $2, $3)",
        }
    }
}

impl Expr {
    pub fn call(&self, function: Function) -> Self {
        function.of([self.clone()])
    }

    pub fn float(&self) -> Self {
        if matches!(self.ty, Type::Int | Type::Bool) { self.call(Function::ToFloat) } else { self.clone() }
    }

    /// Rounded toward zero.
    pub fn int(&self) -> Self {
        if self.ty == Type::Int { self.clone() } else { self.call(Function::ToInt) }
    }

    /// Whether it is not zero.
    pub fn truth(&self) -> Self {
        match self.literal() {
            Some(number) => i64::from(number != 0.0).into(),
            None if self.ty == Type::Bool => self.clone(),
            None => self.equal(0).not(),
        }
    }

    pub fn min(&self, other: impl Into<Self>) -> Self {
        Function::Min.of([self.clone(), other.into()])
    }

    pub fn max(&self, other: impl Into<Self>) -> Self {
        Function::Max.of([self.clone(), other.into()])
    }

    pub fn clamp(&self, least: impl Into<Self>, most: impl Into<Self>) -> Self {
        self.max(least).min(most)
    }

    pub fn less(&self, other: impl Into<Self>) -> Self {
        Function::Less.of([self.clone(), other.into()])
    }

    pub fn equal(&self, other: impl Into<Self>) -> Self {
        Function::Equal.of([self.clone(), other.into()])
    }

    pub fn and(&self, other: impl Into<Self>) -> Self {
        Function::And.of([self.clone(), other.into()])
    }

    pub fn or(&self, other: impl Into<Self>) -> Self {
        self.not().and(other.into().not()).not()
    }

    pub fn not(&self) -> Self {
        self.call(Function::Not)
    }

    pub fn select(&self, yes: impl Into<Self>, no: impl Into<Self>) -> Self {
        Function::Select.of([self.clone(), yes.into(), no.into()])
    }

    /// Whether an index is from 0 to below `size`.
    pub fn is_within(&self, size: &Self) -> Self {
        Self::from(-1).less(self).and(self.less(size))
    }
}
