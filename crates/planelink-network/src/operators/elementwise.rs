//! Activations, arithmetic, comparisons and casts.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, PI};

use anyhow::{Result, ensure};

use super::{Call, Operator, one};
use crate::{
    expr::{Expr, Function, Function::*, Type},
    onnx::{element, type_of},
    tensor::Tensor,
};

/// Longer lists of inputs are combined in groups, so that no shader reads too many tensors.
const MOST_INPUTS: usize = 4;

pub fn find(name: &str) -> Option<Operator> {
    Some(match name {
        "Identity" | "Dropout" => |call| {
            ensure!(call.number(2).is_none_or(|training| training.literal() == Some(0.0)), "it is set for training");
            Ok(vec![call.input(0)?.clone()])
        },
        "Cast" => |call| one(cast(call, type_of(call.int("to", 0) as i32)?)),
        "CastLike" => |call| one(cast(call, call.input(1)?.ty)),
        "Clip" => |call| one(clip(call)),
        "Where" => |call| {
            let inputs = [call.input(0)?, call.input(1)?, call.input(2)?];
            one(call.map(inputs[1].ty, &inputs, |x| x[0].select(&x[1], &x[2])))
        },
        "Sum" | "Mean" | "Min" | "Max" => |call| one(variadic(call)),
        "Gelu" => |call| {
            let is_exact = call.word("approximate", &["none", "tanh"])? == "none";
            one(call.map(Type::Float, &[call.input(0)?], |x| gelu(&x[0], is_exact)))
        },
        _ if unary(name).is_some() => |call| {
            let (input, apply) = (call.input(0)?, unary(call.name()));
            let ty = if ["Not", "IsNaN", "IsInf"].contains(&call.name()) { Type::Bool } else { input.ty };
            one(call.map(ty, &[input], |x| apply.map_or(x[0].clone(), |apply| apply(&x[0], call))))
        },
        _ if binary(name).is_some() => |call| {
            let (inputs, apply) = ([call.input(0)?, call.input(1)?], binary(call.name()));
            let ty = if call.name().contains("Less") || call.name().contains("Greater") || call.name() == "Equal" {
                Type::Bool
            } else {
                inputs[0].ty
            };
            one(call.map(ty, &inputs, |x| apply.map_or(x[0].clone(), |apply| apply(&x[0], &x[1], call, ty))))
        },
        _ => return None,
    })
}

fn sigmoid(x: &Expr) -> Expr {
    Expr::from(1.0) / ((-x).call(Exp) + 1.0)
}

/// In a form that cannot overflow.
fn softplus(x: &Expr) -> Expr {
    x.max(0.0) + ((-&x.call(Abs)).call(Exp) + 1.0).call(Log)
}

fn elu(x: &Expr, exponent: &Expr, alpha: f64) -> Expr {
    x.less(0.0).select((exponent.call(Exp) - 1.0) * alpha, x)
}

fn gelu(x: &Expr, is_exact: bool) -> Expr {
    let inner = || (x + x * x * x * 0.044_715) * (2.0 / PI).sqrt();
    x * 0.5 * (if is_exact { (x * FRAC_1_SQRT_2).call(Erf) } else { inner().call(Tanh) } + 1.0)
}

fn unary(name: &str) -> Option<fn(&Expr, &Call<'_>) -> Expr> {
    Some(match name {
        "Abs" => |x, _| x.call(Abs),
        "Neg" => |x, _| -x,
        "Sign" => |x, _| x.call(Sign),
        "Floor" => |x, _| x.call(Floor),
        "Ceil" => |x, _| -&(-x).call(Floor),
        "Round" => |x, _| x.call(Round),
        "Reciprocal" => |x, _| Expr::from(1.0) / x,
        "Sqrt" => |x, _| x.call(Sqrt),
        "Exp" => |x, _| x.call(Exp),
        "Log" => |x, _| x.call(Log),
        "Erf" => |x, _| x.call(Erf),
        "Sin" => |x, _| x.call(Sin),
        "Cos" => |x, _| x.call(Cos),
        "Tan" => |x, _| x.call(Sin) / x.call(Cos),
        "Asin" => |x, _| x.call(Asin),
        "Acos" => |x, _| Expr::from(FRAC_PI_2) - x.call(Asin),
        "Atan" => |x, _| x.call(Atan),
        "Sinh" => |x, _| (x.call(Exp) - (-x).call(Exp)) * 0.5,
        "Cosh" => |x, _| (x.call(Exp) + (-x).call(Exp)) * 0.5,
        "Tanh" => |x, _| x.call(Tanh),
        "Asinh" => |x, _| x.call(Sign) * (x.call(Abs) + (x * x + 1.0).call(Sqrt)).call(Log),
        "Acosh" => |x, _| (x + (x * x - 1.0).call(Sqrt)).call(Log),
        "Atanh" => |x, _| ((x + 1.0) / (-x + 1.0)).call(Log) * 0.5,
        "Not" => |x, _| x.not(),
        "IsNaN" => |x, _| x.call(IsNan),
        "IsInf" => |x, call| {
            let largest = Expr::from(f64::from(f32::MAX));
            let above = largest.less(x).and(i64::from(call.flag("detect_positive", true)));
            above.or(x.less(-&largest).and(i64::from(call.flag("detect_negative", true))))
        },
        "Relu" => |x, _| x.max(0),
        "LeakyRelu" => |x, call| x.less(0.0).select(x * call.float("alpha", 0.01), x),
        "ThresholdedRelu" => |x, call| Expr::from(call.float("alpha", 1.0)).less(x).select(x, 0.0),
        "Elu" => |x, call| elu(x, x, call.float("alpha", 1.0)),
        "Celu" => |x, call| elu(x, &(x / call.float("alpha", 1.0)), call.float("alpha", 1.0)),
        "Selu" => |x, call| elu(x, x, call.float("alpha", 1.673_263_2)) * call.float("gamma", 1.050_701),
        "Sigmoid" => |x, _| sigmoid(x),
        "Swish" => |x, call| x * sigmoid(&(x * call.float("alpha", 1.0))),
        "HardSigmoid" => |x, call| (x * call.float("alpha", 0.2) + call.float("beta", 0.5)).clamp(0.0, 1.0),
        "HardSwish" => |x, _| x * (x * (1.0 / 6.0) + 0.5).clamp(0.0, 1.0),
        "Softplus" => |x, _| softplus(x),
        "Softsign" => |x, _| x / (x.call(Abs) + 1.0),
        "Mish" => |x, _| x * softplus(x).call(Tanh),
        "Shrink" => |x, call| {
            let is_kept = Expr::from(call.float("lambd", 0.5)).less(x.call(Abs));
            is_kept.select(x - x.call(Sign) * call.float("bias", 0.0), 0.0)
        },
        _ => return None,
    })
}

/// It is also told the result's type.
type Binary = fn(&Expr, &Expr, &Call<'_>, Type) -> Expr;

fn binary(name: &str) -> Option<Binary> {
    Some(match name {
        "Add" => |a, b, _, _| a + b,
        "Sub" => |a, b, _, _| a - b,
        "Mul" => |a, b, _, _| a * b,
        "Div" => |a, b, _, ty| if ty == Type::Float { Div } else { WholeDiv }.of([a.clone(), b.clone()]),
        "Mod" => |a, b, call, _| match call.flag("fmod", false) {
            true => Mod.of([a.call(Abs), b.call(Abs)]) * a.call(Sign),
            false => Mod.of([a.clone(), b.clone()]),
        },
        "Pow" => |a, b, _, ty| {
            let power = Pow.of([a.clone(), b.clone()]);
            // A GPU's power of an integer can fall just short of the next.
            if ty == Type::Float { power } else { (power * 1.000_001).call(Trunc) }
        },
        "PRelu" => |x, slope, _, _| x.less(0.0).select(x * slope, x),
        "Equal" => |a, b, _, _| a.equal(b),
        "Less" => |a, b, _, _| a.less(b),
        "Greater" => |a, b, _, _| b.less(a),
        "LessOrEqual" => |a, b, _, _| a.less(b).or(a.equal(b)),
        "GreaterOrEqual" => |a, b, _, _| b.less(a).or(a.equal(b)),
        "And" => |a, b, _, _| a.and(b),
        "Or" => |a, b, _, _| a.or(b),
        "Xor" => |a, b, _, _| a.truth().equal(b.truth()).not(),
        _ => return None,
    })
}

fn variadic(call: &Call<'_>) -> Result<Tensor> {
    let combine: Function = match call.name() {
        "Min" => Min,
        "Max" => Max,
        _ => Add,
    };
    let inputs = call.all()?;
    let mut all = inputs[0].clone();
    for group in inputs[1..].chunks(MOST_INPUTS - 1) {
        let fold = |x: &[Expr]| x[1..].iter().fold(x[0].clone(), |all, next| combine.of([all, next.clone()]));
        all = call.map(all.ty, &[&[&all], group].concat(), fold)?;
    }
    if call.name() == "Mean" { call.map(all.ty, &[&all], |x| &x[0] / inputs.len() as f64) } else { Ok(all) }
}

fn clip(call: &Call<'_>) -> Result<Tensor> {
    let end = |place, name| call.number(place).or(call.node.attributes.get(name).map(|given| given.float.into()));
    let (input, least, most) = (call.input(0)?, end(1, "min"), end(2, "max"));
    call.map(input.ty, &[input], |x| {
        most.iter().fold(least.iter().fold(x[0].clone(), |x, end| x.max(end)), |x, end| x.min(end))
    })
}

/// Floats keep all that they have, whichever kind they are cast to.
fn cast(call: &Call<'_>, ty: Type) -> Result<Tensor> {
    let (input, is_byte) = (call.input(0)?, call.int("to", 0) == i64::from(element::UINT8));
    if ty == input.ty && !is_byte {
        return Ok(input.clone());
    }
    call.map(ty, &[input], |x| match ty {
        Type::Bool => x[0].truth(),
        Type::Int if is_byte => Mod.of([x[0].call(Trunc), 256.into()]),
        Type::Int if x[0].value.is_some() => x[0].int(),
        Type::Int => x[0].call(Trunc),
        _ => x[0].float(),
    })
}
