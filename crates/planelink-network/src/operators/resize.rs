//! `Resize` and `Upsample`, and the resampling that a picture needs around a network.

use anyhow::{Context, Result, ensure};
use num_integer::Integer;

use super::{Call, Operator, call::replaced, one};
use crate::{
    expr::{Expr, Function, Type},
    graph::Graph,
    tensor::Tensor,
};

/// A scale that is a ratio of integers up to this gets exact coordinates.
const SIMPLE: i64 = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Kernel {
    /// With ONNX's name for its rounding.
    Nearest(&'static str),
    Linear,
    Cubic(f64),
}

#[derive(Clone, Copy)]
pub struct Filter {
    pub kernel: Kernel,
    /// It widens where it shrinks.
    pub antialias: bool,
    /// Taps beyond the edge count for nothing, where they would repeat it.
    pub excludes_outside: bool,
}

/// Where each output lies in the input: `(slope * index + offset) / divisor`. Integers make that exact.
#[derive(Clone)]
pub struct Mapping {
    pub axis: usize,
    pub count: Expr,
    pub slope: Expr,
    pub offset: Expr,
    pub divisor: Expr,
    /// The input's texels to one of the output's.
    pub step: Expr,
}

impl Mapping {
    /// With the centres of texels aligned, for a scale of `up / down`.
    pub fn centred(axis: usize, count: Expr, [up, down]: [Expr; 2]) -> Self {
        Self { axis, count, slope: &down * 2, offset: &down - &up, divisor: &up * 2, step: down / up }
    }

    /// The texel at or before this output, and how far past that it lies.
    fn place(&self, index: &Expr) -> (Expr, Expr) {
        let scaled = index * &self.slope + &self.offset;
        if scaled.ty == Type::Int && self.divisor.ty == Type::Int {
            return (scaled.quotient(&self.divisor), scaled.remainder(&self.divisor) / &self.divisor);
        }
        let place = scaled / &self.divisor;
        let whole = place.call(Function::Floor);
        (whole.int(), place - whole)
    }
}

impl Kernel {
    fn reach(self) -> i64 {
        if self == Self::Linear { 1 } else { 2 }
    }

    pub fn weight(self, distance: &Expr) -> Expr {
        let t = distance.call(Function::Abs);
        let Self::Cubic(a) = self else { return (-&t + 1.0).max(0.0) };
        t.less(1.0).select(near(a, &t), t.less(2.0).select(far(a, &t), 0.0))
    }
}

/// Keys' cubic, at a distance of up to 1.
pub fn near(a: f64, t: &Expr) -> Expr {
    (t * (a + 2.0) - (a + 3.0)) * t * t + 1.0
}

/// The same from 1 to 2.
pub fn far(a: f64, t: &Expr) -> Expr {
    (((t - 5.0) * t + 8.0) * t - 4.0) * a
}

pub fn find(name: &str) -> Option<Operator> {
    matches!(name, "Resize" | "Upsample").then_some(|call| one(resize(call)))
}

pub fn resampled(graph: &Graph, input: &Tensor, mappings: &[Mapping], filter: Filter) -> Result<Tensor> {
    let is_wide = |mapping: &&Mapping| {
        filter.antialias
            && !matches!(filter.kernel, Kernel::Nearest(_))
            && graph.holds(Expr::from(1.0).less(&mapping.step))
    };
    let (wide, narrow): (Vec<_>, Vec<_>) = mappings.iter().partition(is_wide);
    let mut result =
        wide.into_iter().try_fold(input.clone(), |result, mapping| shrunk(graph, &result, mapping, filter))?;
    for group in narrow.chunks(if matches!(filter.kernel, Kernel::Cubic(_)) { 1 } else { 2 }) {
        let shape =
            group.iter().fold(result.shape.clone(), |shape, mapping| replaced(&shape, mapping.axis, &mapping.count));
        result = graph.formula(input.ty, &shape, |at| sample(&result, at, group, filter))?;
    }
    Ok(result)
}

fn sample(input: &Tensor, at: &[Expr], mappings: &[&Mapping], filter: Filter) -> Expr {
    let Some((mapping, rest)) = mappings.split_first() else { return input.at(at) };
    let (size, (whole, part)) = (&input.shape[mapping.axis], mapping.place(&at[mapping.axis]));
    let tap = |place: Expr| sample(input, &replaced(at, mapping.axis, place.clamp(0, size - 1)), rest, filter);
    match filter.kernel {
        Kernel::Nearest(rounding) => {
            let (halves, nudge) = match rounding {
                "floor" => (0, 0),
                "ceil" => (2, -1),
                "round_prefer_ceil" => (1, 0),
                _ => (1, -1),
            };
            let scaled = (&at[mapping.axis] * &mapping.slope + &mapping.offset) * 2 + &mapping.divisor * halves;
            if scaled.ty == Type::Int {
                return tap((scaled + nudge).quotient(&mapping.divisor * 2));
            }
            let (edge, is_inclusive) = (1.0 - halves as f64 / 2.0, nudge == 0);
            tap(whole + if is_inclusive { part.less(edge).not() } else { Expr::from(edge).less(part) })
        }
        Kernel::Linear => {
            let first = tap(whole.clone());
            if part.literal() == Some(0.0) { first } else { &first + (tap(whole + 1) - &first) * part }
        }
        cubic => {
            let (mut sum, mut total) = (Expr::from(0.0), Expr::from(0.0));
            for offset in -1..3 {
                let counts = if filter.excludes_outside { (&whole + offset).is_within(size) } else { 1.into() };
                let weight = counts.select(cubic.weight(&(&part - offset)), 0.0);
                (sum, total) = (sum + tap(&whole + offset) * &weight, total + weight);
            }
            if filter.excludes_outside { sum / total } else { sum }
        }
    }
}

fn shrunk(graph: &Graph, input: &Tensor, mapping: &Mapping, filter: Filter) -> Result<Tensor> {
    let (axis, size) = (mapping.axis, &input.shape[mapping.axis]);
    let reach = (&mapping.step * filter.kernel.reach()).int() + 1;
    let tap = |index: &Expr, tap: &Expr| {
        let ((whole, part), offset) = (mapping.place(index), tap - &reach + 1);
        let counts = if filter.excludes_outside { (&whole + &offset).is_within(size) } else { 1.into() };
        (
            (&whole + &offset).clamp(0, size - 1),
            counts.select(filter.kernel.weight(&((offset - part) / &mapping.step)), 0.0),
        )
    };
    let (shape, taps) = (replaced(&input.shape, axis, &mapping.count), (Function::Add, &[&reach * 2][..]));
    let totals =
        graph.reduction((Type::Float, &shape[axis..=axis]), taps, false, |at, taps| tap(&at[0], &taps[0]).1)?;
    graph.reduction((input.ty, &shape), taps, false, |at, taps| {
        let (place, weight) = tap(&at[axis], &taps[0]);
        input.at(&replaced(at, axis, place)) * weight / totals.at(&at[axis..])
    })
}

/// A scale as two integers, if it is a simple one.
fn simple(scale: f64) -> Option<[i64; 2]> {
    let down =
        (1..=SIMPLE).find(|down| (scale * *down as f64).fract() == 0.0 && scale > 0.0 && scale <= SIMPLE as f64)?;
    Some([(scale * down as f64) as i64, down])
}

/// The output's size along one axis, and the scale as a fraction.
fn from_size(graph: &Graph, size: &Expr, wanted: &Expr) -> (Expr, [Expr; 2]) {
    let is_written_out = wanted.sides == 0;
    let sizes =
        [wanted, size].map(|size| graph.declared.map_or(size.now(), |declared| size.for_frame(declared).now()).max(1));
    let [up, down] = sizes.map(|size| size / sizes[0].gcd(&sizes[1]));
    if up.min(down) == 1 && up.max(down) <= SIMPLE {
        let count =
            if is_written_out && graph.declared.is_some() { (size * up).quotient(down) } else { wanted.clone() };
        if graph.same(&(&count * down), size * up) {
            return (count, [up.into(), down.into()]);
        }
    }
    // The product of two sides must fit a shader's integers.
    let exact = |size: &Expr| if sizes[0].saturating_mul(sizes[1]) < 1 << 28 { size.clone() } else { size.float() };
    (wanted.clone(), [exact(wanted), exact(size)])
}

fn resize(call: &Call<'_>) -> Result<Tensor> {
    let (graph, input, is_old) = (call.graph, call.input(0)?, call.opset < 11);
    let axes = call.axes(usize::MAX, input.rank())?.unwrap_or_else(|| (0..input.rank()).collect());
    let given = |place| Ok::<_, anyhow::Error>(call.list(place)?.filter(|list| list.len() == axes.len()));
    let (mut scales, mut sizes) = (given(if is_old { 1 } else { 2 })?, given(3)?);
    let policy = call.word("keep_aspect_ratio_policy", &["stretch", "not_larger", "not_smaller"])?;
    let mut half_step = 0.0;
    if let Some(wanted) = sizes.take_if(|_| policy != "stretch") {
        let ratios = axes.iter().zip(&wanted).map(|(axis, wanted)| graph.pin(&(wanted / &input.shape[*axis])));
        let scale = ratios.reduce(if policy == "not_larger" { f64::min } else { f64::max }).unwrap_or(1.0);
        (scales, half_step) = (Some(vec![scale.into(); axes.len()]), 0.5);
    }
    let modes = [
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_half_pixel_for_nn",
        "tf_crop_and_resize",
    ];
    let mode = if is_old { "asymmetric" } else { call.word("coordinate_transformation_mode", &modes)? };
    let region = if mode == "tf_crop_and_resize" { call.list(1)?.unwrap_or_default() } else { Vec::new() };
    ensure!(mode != "tf_crop_and_resize" || region.len() == 2 * axes.len(), "it needs two ends for each axis");

    let mut mappings = Vec::new();
    for (place, axis) in axes.iter().copied().enumerate() {
        let size = &input.shape[axis];
        let (count, [up, down]) = match &sizes {
            Some(sizes) => from_size(graph, size, &sizes[place].int()),
            None => {
                let scale = &scales.as_ref().context("it needs a scale or a size for each axis")?[place];
                match scale.literal().and_then(simple).filter(|_| half_step == 0.0) {
                    Some([up, down]) => ((size * up).quotient(down), [up.into(), down.into()]),
                    None => {
                        // A scale that was meant to give a whole size may have been rounded down as a float.
                        let count = (size * scale.float() * (1.0 + f64::from(f32::EPSILON) / 2.0) + half_step).int();
                        (count, [scale.float(), 1.0.into()])
                    }
                }
            }
        };
        ensure!(count.now() > 0 && size.now() > 0, "it would make {} of a size of {}", count.now(), size.now());
        if up == down && region.is_empty() && mode != "tf_half_pixel_for_nn" {
            continue;
        }
        let centred = Mapping::centred(axis, count.clone(), [up.clone(), down.clone()]);
        let stretched = if sizes.is_some() { count.float() } else { size * (&up / &down) };
        let line = |slope: Expr, offset: Expr, divisor: Expr| Mapping { slope, offset, divisor, ..centred.clone() };
        let is_single = || graph.same(&count, 1);
        mappings.push(match mode {
            "asymmetric" => line(down, 0.into(), up),
            "tf_half_pixel_for_nn" => line(&down * 2, down, up * 2),
            "pytorch_half_pixel" | "align_corners" if is_single() => line(0.into(), 0.into(), 1.into()),
            "align_corners" => line(size - 1, 0.into(), &count - 1),
            "half_pixel_symmetric" => {
                let shift = size * 0.5 * (-&(&count / stretched) + 1.0);
                line(centred.slope.clone(), &centred.offset + shift * &centred.divisor, centred.divisor.clone())
            }
            "tf_crop_and_resize" => {
                let [start, end] = [place, axes.len() + place].map(|end| &region[end] * (size - 1).float());
                match is_single() {
                    true => line(0.0.into(), start + end, 2.0.into()),
                    false => line((end - &start) / (stretched - 1.0), start, 1.0.into()),
                }
            }
            _ => centred.clone(),
        });
    }
    let rounding = call.word("nearest_mode", &["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])?;
    let kernel = match call.word("mode", &["nearest", "linear", "bilinear", "cubic"])? {
        "nearest" => Kernel::Nearest(if is_old { "floor" } else { rounding }),
        "cubic" => Kernel::Cubic(call.float("cubic_coeff_a", -0.75)),
        _ => Kernel::Linear,
    };
    let filter = Filter {
        kernel,
        antialias: call.flag("antialias", false),
        excludes_outside: call.flag("exclude_outside", false),
    };
    let result = resampled(graph, input, &mappings, filter)?;
    if region.is_empty() {
        return Ok(result);
    }
    graph.formula(result.ty, &result.shape, |at| {
        let is_outside = mappings.iter().fold(Expr::from(0), |is_outside, mapping| {
            let place = (&at[mapping.axis] * &mapping.slope + &mapping.offset) / &mapping.divisor;
            is_outside.or(place.less(-1e-5)).or(input.shape[mapping.axis].less(place + (1.0 - 1e-5)))
        });
        is_outside.select(call.float("extrapolation_value", 0.0), result.at(at))
    })
}
