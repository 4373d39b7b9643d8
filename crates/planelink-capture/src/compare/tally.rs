//! Counts and measures the differences between two runs of bytes, a piece at a time.

use serde::Serialize;

use super::HeatMap;
use crate::{Result, Shape, ValueType};

/// How to compare. By default every bit must agree.
///
/// With any tolerance, a value passes if it is within `ulp`, or within `atol + rtol × |expected|`, and one NaN is as
/// good as another.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Comparison {
    /// What linear memory holds; bytes if none. An array is read by its own format.
    pub value_type: Option<ValueType>,
    /// The absolute tolerance.
    pub atol: Option<f64>,
    /// The tolerance relative to the expected value.
    pub rtol: Option<f64>,
    /// The tolerance in units of the last place.
    pub ulp: Option<u64>,
    /// Ignores values that neither launch changed, such as memory that was never initialised.
    pub changed_only: bool,
    /// Whether to make a [`HeatMap`].
    pub heat_map: bool,
    /// The pixels in a row of the heat map of linear memory. By default it is about square.
    pub width: Option<u64>,
    /// The values in a pixel of that map; one by default.
    pub channels: Option<u64>,
}

/// How one run of bytes differs from the expected one.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// What the bytes were read as.
    pub value_type: ValueType,
    /// How many values were compared.
    pub values: u64,
    /// How many are out of tolerance.
    pub count: u64,
    /// The byte offset of the first of those.
    pub first_offset: u64,
    /// The value expected there.
    pub first_expected: f64,
    /// The value found there.
    pub first_actual: f64,
    /// The largest error between finite values.
    pub max_error: f64,
    /// Its byte offset.
    pub max_error_offset: u64,
    /// The peak signal-to-noise ratio in decibels, if finite. The peak is the range of an 8- or 16-bit integer, and
    /// otherwise the largest expected magnitude.
    pub psnr: Option<f64>,
    /// NaNs where none was expected.
    pub new_nans: u64,
    /// Infinities where none was expected.
    pub new_infinities: u64,
    /// Where the differences are, if that was asked for.
    #[serde(skip)]
    pub heat_map: Option<HeatMap>,
}

pub(crate) struct Tally<'a> {
    rules: &'a Comparison,
    found: Difference,
    squares: f64,
    /// The pixels in a row and the values in a pixel.
    row: (Option<u64>, Option<u64>),
}

impl<'a> Tally<'a> {
    pub fn new(rules: &'a Comparison, size: u64, shape: Option<Shape>) -> Self {
        let stated =
            shape.and_then(|shape| Some((shape.value_type()?, (Some(shape.width), Some(shape.channels.into())))));
        let value_type = stated.map(|stated| stated.0).or(rules.value_type).unwrap_or(ValueType::U8);
        let found = Difference {
            value_type,
            values: size.div_ceil(value_type.size() as u64),
            count: 0,
            first_offset: 0,
            first_expected: 0.0,
            first_actual: 0.0,
            max_error: 0.0,
            max_error_offset: 0,
            psnr: None,
            new_nans: 0,
            new_infinities: 0,
            heat_map: None,
        };
        Self { rules, found, squares: 0.0, row: stated.map_or((rules.width, rules.channels), |stated| stated.1) }
    }

    /// Copies into `actual` the expected values that neither side changed, if the rules ask for that.
    pub fn forgive(&self, before: [&[u8]; 2], expected: &[u8], actual: &mut [u8]) {
        let size = self.found.value_type.size();
        let inputs = before[0].chunks(size).zip(before[1].chunks(size));
        for ((expected, actual), inputs) in expected.chunks(size).zip(actual.chunks_mut(size)).zip(inputs) {
            if inputs.0 == expected && inputs.1 == actual {
                actual.copy_from_slice(expected);
            }
        }
    }

    /// Takes pieces of one length, in order. Equal pieces may be left out.
    pub fn add(&mut self, offset: u64, expected: &[u8], actual: &[u8]) {
        const SPAN: usize = 512;
        let size = self.found.value_type.size();
        let spans = expected.chunks(SPAN).zip(actual.chunks(SPAN)).zip((offset..).step_by(SPAN));
        for ((expected, actual), offset) in spans.filter(|((expected, actual), _)| expected != actual) {
            for ((expected, actual), offset) in
                expected.chunks(size).zip(actual.chunks(size)).zip((offset..).step_by(size))
            {
                if expected != actual {
                    self.add_value(offset, expected, actual);
                }
            }
        }
    }

    fn add_value(&mut self, offset: u64, expected: &[u8], actual: &[u8]) {
        let (found, &Comparison { atol, rtol, ulp, .. }) = (&mut self.found, self.rules);
        let kind = found.value_type;
        let (wanted, got) = (kind.value(expected), kind.value(actual));
        let steps = kind.rank(expected).abs_diff(kind.rank(actual));
        let error = if kind.is_float() { (wanted - got).abs() } else { steps as f64 };
        let finite = wanted.is_finite() && got.is_finite();
        if finite {
            self.squares += error * error;
            if error > found.max_error {
                (found.max_error, found.max_error_offset) = (error, offset);
            }
        }
        // Odd bytes at the end are no whole value, and get no tolerance.
        let tolerant = (atol.is_some() || rtol.is_some() || ulp.is_some()) && expected.len() == kind.size();
        let near =
            steps <= ulp.unwrap_or(0).into() || error <= atol.unwrap_or(0.0) + rtol.unwrap_or(0.0) * wanted.abs();
        if tolerant && ((finite && near) || (wanted.is_nan() && got.is_nan())) {
            return;
        }
        if found.count == 0 {
            (found.first_offset, found.first_expected, found.first_actual) = (offset, wanted, got);
        }
        found.count += 1;
        found.new_nans += u64::from(got.is_nan() && !wanted.is_nan());
        found.new_infinities += u64::from(got.is_infinite() && !wanted.is_infinite());
        if self.rules.heat_map {
            let map = found.heat_map.get_or_insert_with(|| HeatMap::new(found.values, self.row));
            map.mark(offset / kind.size() as u64, if finite { error } else { f64::INFINITY });
        }
    }

    /// `expected` is all the expected bytes again. They are read only if there is a difference to put in scale.
    pub fn finish(mut self, expected: impl Iterator<Item = Result<Vec<u8>>>) -> Result<Option<Difference>> {
        if self.found.count == 0 {
            return Ok(None);
        }
        let kind = self.found.value_type;
        let mut peak = 0.0_f64;
        if kind.is_float() || kind.size() > 2 {
            for piece in expected {
                let piece = piece?;
                let magnitudes = piece.chunks_exact(kind.size()).map(|bytes| kind.value(bytes).abs());
                peak = magnitudes.filter(|magnitude| magnitude.is_finite()).fold(peak, f64::max);
            }
        } else {
            peak = f64::from((1 << (8 * kind.size())) - 1);
        }
        let noise = (self.squares / self.found.values as f64).sqrt();
        self.found.psnr = Some(20.0 * (peak / noise).log10()).filter(|psnr| psnr.is_finite());
        Ok(Some(self.found))
    }
}
