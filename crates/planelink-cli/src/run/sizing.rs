//! The size of a result, and the limits on it.

use anyhow::ensure;

use crate::choices::Size;
use crate::images::Shape;

/// Of one texture. It keeps a small file with a wild header from taking all the memory.
const LARGEST_BYTES: u64 = 2 << 30;

#[derive(Clone)]
pub enum Sizing {
    Scale(f64),
    Fixed(Size),
    /// The largest that has the picture's shape and square pixels, and fits in this either way up.
    Within(Size),
    /// What the chain gives when no size is asked for.
    Usual(planelink_effects::Chain),
}

pub fn parse_scale(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .trim_matches(['x', 'X', '×'])
        .parse()
        .ok()
        .filter(|scale: &f64| scale.is_finite() && *scale > 0.0)
        .ok_or("expected a number above 0")
}

/// A size with a name, such as 720p, keeps the picture's shape.
pub fn parse_size(text: &str) -> Result<Sizing, &'static str> {
    text.parse().map(if crate::choices::parse_sides(text).is_ok() || text.contains(':') {
        Sizing::Fixed
    } else {
        Sizing::Within
    })
}

impl Sizing {
    /// The shape of the result, if both it and the input fit a device whose textures have sides up to `largest_side`.
    pub fn result(&self, input: Shape, pixel_aspect: f64, largest_side: u32) -> anyhow::Result<Shape> {
        fits("the image", input, largest_side)?;
        let scaled = |side: u32, scale: f64| (f64::from(side) * scale).round() as u32;
        let (width, height) = match self {
            &Self::Scale(scale) => (scaled(input.width, scale), scaled(input.height, scale)),
            Self::Fixed(size) => (size.width, size.height),
            Self::Within(Size { width: long, height: short }) => {
                let shown = [f64::from(input.width) * pixel_aspect, input.height.into()];
                let scale = (f64::from(*long) / shown[0].max(shown[1])).min(f64::from(*short) / shown[0].min(shown[1]));
                shown.map(|side| ((side * scale).round() as u32).max(1)).into()
            }
            Self::Usual(chain) => chain.usual_size([input.width, input.height])?.into(),
        };
        ensure!(width > 0 && height > 0, "at that scale the result, {width}x{height}, would have no pixels");
        let result = Shape { width, height, ..input };
        fits("the result", result, largest_side)?;
        Ok(result)
    }
}

fn fits(what: &str, shape: Shape, largest_side: u32) -> anyhow::Result<()> {
    let Shape { width, height, .. } = shape;
    ensure!(
        width.max(height) <= largest_side,
        "{what} is too large: {width}x{height}, and this device's textures have sides of at most {largest_side}"
    );
    let (mebibytes, most) = (shape.bytes().div_ceil(1 << 20), LARGEST_BYTES >> 20);
    ensure!(mebibytes <= most, "{what} is too large: {width}x{height} takes {mebibytes} MiB, and the limit is {most}");
    Ok(())
}
