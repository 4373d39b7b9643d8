//! The window that a convolution or a pooling slides along each axis.

use anyhow::{Result, ensure};

use super::Call;
use crate::{expr::Expr, tensor::Tensor};

/// Of taps, a stride, a dilation or a pad.
const LARGEST: i64 = 1 << 16;

#[derive(Clone)]
pub struct Window {
    pub taps: i64,
    pub stride: i64,
    pub dilation: i64,
    /// Before and after.
    pub pads: [Expr; 2],
    /// The input's size, and the output's.
    pub size: Expr,
    pub count: Expr,
}

impl Window {
    /// With the node's strides, dilations and pads, and the output that those give.
    pub fn all(call: &Call<'_>, input: &Tensor, taps: &[i64]) -> Result<Vec<Self>> {
        let mut windows = Self::unplaced(call, input, taps)?;
        let automatic = automatic_padding(call)?;
        for window in &mut windows {
            let (size, stride) = (window.size.clone(), window.stride);
            if automatic.starts_with("SAME") {
                window.count = size.quotient_up(stride);
                window.share(&((&window.count - 1) * stride + window.span() - size).max(0), automatic);
                continue;
            }
            let room = &size + &window.pads[0] + &window.pads[1] - window.span();
            window.count = room.quotient(stride) + 1;
            if call.flag("ceil_mode", false) {
                // A window that would start in the padding after the input is left out.
                window.count = (room.quotient_up(stride) + 1).min((size + &window.pads[0]).quotient_up(stride));
            }
            ensure!(window.count.now() > 0, "its input of {:?} is smaller than its window", input.sizes());
        }
        Ok(windows)
    }

    /// With the pads as they are given, and no output yet.
    pub fn unplaced(call: &Call<'_>, input: &Tensor, taps: &[i64]) -> Result<Vec<Self>> {
        let axes = taps.len();
        ensure!(axes > 0 && input.rank() == axes + 2, "a window of {taps:?} does not suit {:?}", input.sizes());
        let list = |name, least: i64, length| {
            let list = call.ints(name).filter(|list| !list.is_empty()).unwrap_or(vec![least; length]);
            let fits = list.len() == length && list.iter().all(|number| (least..=LARGEST).contains(number));
            ensure!(fits, "its {name} are {list:?}");
            Ok(list)
        };
        ensure!(taps.iter().all(|taps| (1..=LARGEST).contains(taps)), "its window is {taps:?}");
        let (strides, dilations, pads) =
            (list("strides", 1, axes)?, list("dilations", 1, axes)?, list("pads", 0, 2 * axes)?);
        let are_given = i64::from(automatic_padding(call)? == "NOTSET");
        let window = |axis: usize| Self {
            taps: taps[axis],
            stride: strides[axis],
            dilation: dilations[axis],
            pads: [pads[axis], pads[axes + axis]].map(|pad| (pad * are_given).into()),
            size: input.shape[2 + axis].clone(),
            count: 0.into(),
        };
        Ok((0..axes).map(window).collect())
    }

    /// From its first tap to its last.
    pub fn span(&self) -> i64 {
        (self.taps - 1) * self.dilation + 1
    }

    /// Splits padding between the two ends.
    pub fn share(&mut self, total: &Expr, automatic: &str) {
        let before = if automatic == "SAME_UPPER" { total.quotient(2) } else { total - total.quotient(2) };
        self.pads = [before.clone(), total - before];
    }

    /// Whether every tap of every window lies in the input.
    pub fn stays_inside(&self) -> bool {
        let spare = (&self.size - self.span()).quotient(self.stride) + 1 - &self.count;
        self.pads[0].fixed() == Some(0) && spare.range[0] >= 0
    }
}

pub fn automatic_padding(call: &Call<'_>) -> Result<&'static str> {
    let mode = call.word("auto_pad", &["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""])?;
    Ok(if mode.is_empty() { "NOTSET" } else { mode })
}

/// The input's element under these taps of the windows at `places`, or `outside`.
pub fn under(
    input: &Tensor,
    leading: [Expr; 2],
    windows: &[Window],
    places: &[Expr],
    taps: &[Expr],
    outside: f64,
) -> Expr {
    let (mut index, mut is_inside) = (leading.to_vec(), Expr::from(1));
    for (window, (place, tap)) in windows.iter().zip(places.iter().zip(taps)) {
        let at = index.push_mut(place * window.stride + tap * window.dilation - &window.pads[0]);
        if !window.stays_inside() {
            is_inside = is_inside.and(at.is_within(&window.size));
        }
    }
    is_inside.select(input.at(&index), outside)
}

/// The shape of a result with these leading axes.
pub fn shape_of(leading: [&Expr; 2], windows: &[Window]) -> Vec<Expr> {
    leading.into_iter().chain(windows.iter().map(|window| &window.count)).cloned().collect()
}
