//! A picture of where values differ.

use crate::picture::Picture;
use crate::{Output, Result};

const MOST_SIDE: u64 = 4096;

/// The largest error in each pixel of a buffer. A buffer over 4096 pixels a side is shrunk, losing no error.
#[derive(Clone, Debug)]
pub struct HeatMap {
    row_pixels: u64,
    channels: u64,
    /// Pixels to a cell, across and down.
    shrink: [u64; 2],
    width: u64,
    errors: Vec<f32>,
}

impl HeatMap {
    pub(super) fn new(values: u64, (row_pixels, channels): (Option<u64>, Option<u64>)) -> Self {
        let channels = channels.unwrap_or(1).max(1);
        let row_pixels = row_pixels.unwrap_or((values / channels).isqrt().next_power_of_two()).max(1);
        let sides = [row_pixels, values.div_ceil(channels).div_ceil(row_pixels).max(1)];
        let shrink = sides.map(|side| side.div_ceil(MOST_SIDE));
        let [width, height] = [0, 1].map(|axis| sides[axis].div_ceil(shrink[axis]));
        Self { row_pixels, channels, shrink, width, errors: vec![0.0; (width * height) as usize] }
    }

    pub(super) fn mark(&mut self, index: u64, error: f64) {
        let pixel = index / self.channels;
        let (x, y) = (pixel % self.row_pixels / self.shrink[0], pixel / self.row_pixels / self.shrink[1]);
        let cell = &mut self.errors[(y * self.width + x) as usize];
        // Zeros of opposite sign differ by nothing, and must still show.
        *cell = cell.max(error as f32).max(f32::MIN_POSITIVE);
    }

    /// Writes a PNG: black where all agrees, red to white as the error grows, and cyan for a NaN or an infinity.
    pub fn save(&self, output: &Output) -> Result<()> {
        let largest = self.errors.iter().copied().filter(|error| error.is_finite()).fold(0.0, f32::max);
        let colour = |&error: &f32| match error {
            0.0 => [0.0; 3],
            f32::INFINITY => [0.0, 1.0, 1.0],
            error => [0.5, -0.5, -1.5].map(|start: f32| start + 2.5 * (error / largest).sqrt()),
        };
        let samples = self.errors.iter().flat_map(colour).collect();
        Picture { width: self.width as usize, channels: 3, samples }.save_png(false, output)
    }
}
