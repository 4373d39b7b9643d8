//! `GridSample`.

use anyhow::{Result, ensure};

use super::{
    Call, Operator, one,
    resize::{Kernel, far, near},
};
use crate::{
    expr::{Expr, Function::*},
    tensor::Tensor,
};

struct Sampler<'a> {
    input: &'a Tensor,
    kernel: Kernel,
    padding: &'static str,
    aligns_corners: bool,
}

pub fn find(name: &str) -> Option<Operator> {
    (name == "GridSample").then_some(|call| one(grid_sample(call)))
}

fn grid_sample(call: &Call<'_>) -> Result<Tensor> {
    let (input, grid) = (call.ranked(0, 3)?, call.input(1)?);
    let axes = input.rank() - 2;
    let fits = axes <= 3 && grid.rank() == input.rank() && grid.shape[axes + 1].fixed() == Some(axes as i64);
    ensure!(
        fits && call.graph.same(&grid.shape[0], &input.shape[0]),
        "a grid of {:?} does not suit {:?}",
        grid.sizes(),
        input.sizes()
    );
    let sampler = Sampler {
        input,
        kernel: match call.word("mode", &["linear", "bilinear", "nearest", "cubic", "bicubic"])? {
            "nearest" => Kernel::Nearest("even"),
            "cubic" | "bicubic" => Kernel::Cubic(-0.75),
            _ => Kernel::Linear,
        },
        padding: call.word("padding_mode", &["zeros", "border", "reflection"])?,
        aligns_corners: call.flag("align_corners", false),
    };
    call.graph.formula(input.ty, &[&input.shape[..2], &grid.shape[1..=axes]].concat(), |at| {
        // The grid has the last axis first.
        let place = |axis: usize| grid.at(&[&at[..1], &at[2..], &[((axes - 1 - axis) as i64).into()]].concat());
        sampler.sample(&at[..2], &Vec::from_iter((0..axes).map(place)), 1.into())
    })
}

impl Sampler<'_> {
    /// Brings a place in texels into the input, unless what lies outside counts as zero.
    fn padded(&self, place: &Expr, size: &Expr) -> Expr {
        let margin = if self.aligns_corners { 0.0 } else { 0.5 };
        match self.padding {
            "border" => place.clamp(0.0, size - 1),
            "reflection" => {
                let length = ((size - 1) + 2.0 * margin).max(1e-6);
                let folded = Mod.of([(place + margin).call(Abs), &length * 2.0]);
                (&length - (folded - &length).call(Abs) - margin).clamp(0.0, size - 1)
            }
            _ => place.clamp(-4.0, size + 4),
        }
    }

    /// `places` has those of the axes that `index` lacks, from -1 to 1.
    fn sample(&self, index: &[Expr], places: &[Expr], is_inside: Expr) -> Expr {
        let Some((place, rest)) = places.split_first() else { return is_inside.select(self.input.at(index), 0.0) };
        let size = &self.input.shape[index.len()];
        let place =
            if self.aligns_corners { (place + 1.0) * 0.5 * (size - 1) } else { ((place + 1.0) * size - 1.0) * 0.5 };
        let tap = |at: Expr| {
            let is_within = if self.padding == "zeros" { at.is_within(size) } else { 1.into() };
            self.sample(&[index, &[at.clamp(0, size - 1)]].concat(), rest, is_inside.and(is_within))
        };
        match self.kernel {
            Kernel::Nearest(_) => tap(self.padded(&place, size).call(Round).int()),
            Kernel::Linear => {
                let place = self.padded(&place, size);
                let (whole, part) = (place.call(Floor).int(), &place - place.call(Floor));
                tap(whole.clone()) * (-&part + 1.0) + tap(whole + 1) * part
            }
            Kernel::Cubic(slope) => {
                let (whole, part) = (place.call(Floor), &place - place.call(Floor));
                // Turning a float into an integer is slow on a GPU, so the taps share one where they can.
                let at = |offset: i64| match self.padding {
                    "reflection" => self.padded(&(&whole + offset), size).call(Round).int(),
                    _ => whole.clamp(-4.0, size + 4).int() + offset,
                };
                let weights = [
                    far(slope, &(&part + 1.0)),
                    near(slope, &part),
                    near(slope, &(-&part + 1.0)),
                    far(slope, &(-&part + 2.0)),
                ];
                (-1..3).zip(weights).fold(0.0.into(), |sum: Expr, (offset, weight)| sum + tap(at(offset)) * weight)
            }
        }
    }
}
