//! How large a program's picture is shown.

use std::{fmt, str::FromStr};

const LARGEST: f64 = 16.0;

/// How large a program's picture is shown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    /// This many times as large.
    Times(f64),
    /// As large as the screen allows, in the same shape.
    Fit,
}

impl Scale {
    /// The size that a picture is shown at. It never shrinks, and otherwise keeps within `room`.
    pub fn apply(self, size: [u32; 2], room: [u32; 2]) -> [u32; 2] {
        let [across, down] = [0, 1].map(|axis| f64::from(room[axis]) / f64::from(size[axis]));
        let wanted = if let Self::Times(times) = self { times } else { f64::INFINITY };
        size.map(|side| (f64::from(side) * wanted.min(across).min(down).max(1.0)).round() as u32)
    }
}

impl FromStr for Scale {
    type Err = String;

    /// Reads `2`, `1.5`, `2x` or `fit`.
    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().trim_matches(['x', 'X', '×']).parse() {
            Ok(times @ 1.0..=LARGEST) => Ok(Self::Times(times)),
            _ if text.trim().eq_ignore_ascii_case("fit") => Ok(Self::Fit),
            _ => Err(format!("expected a number from 1 to {LARGEST}, or fit")),
        }
    }
}

impl fmt::Display for Scale {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Times(times) = self { times.fmt(out) } else { out.write_str("fit") }
    }
}

#[test]
fn a_picture_keeps_its_shape_and_stays_on_the_screen() {
    let shown = |scale: &str, size| scale.parse::<Scale>().unwrap().apply(size, [1920, 1080]);
    assert_eq!([shown("1.5x", [641, 480]), shown("3", [640, 480])], [[962, 720], [1440, 1080]]);
    assert_eq!([shown("Fit", [800, 200]), shown("fit", [2000, 500])], [[1920, 480], [2000, 500]]);
}
