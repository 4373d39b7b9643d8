//! Writes values as PNG or EXR.

use std::io::{self, Cursor};

use exr::prelude::{Image, SpecificChannels, Vec2, WritableImage};

use crate::error::{OnPath, refused};
use crate::{Output, Result, ValueType};

/// A picture is built in memory. This allows 8K.
const MOST_PIXELS: u64 = 1 << 25;

/// Grey, red and green, RGB or RGBA, with white at 1.
pub struct Picture {
    pub width: usize,
    pub channels: usize,
    pub samples: Vec<f32>,
}

impl Picture {
    pub fn new(pieces: impl Iterator<Item = Result<Vec<u8>>>, kind: ValueType, dimensions: &[u64]) -> Result<Self> {
        let (height, width, channels) = match *dimensions {
            [height, width] => (height, width, 1),
            [height, width, channels @ 1..=4] => (height, width, channels),
            // Slices go one below another.
            [depth, height, width, channels @ 1..=4] => (depth.saturating_mul(height), width, channels),
            _ => return Err(refused!("an image needs a shape of height, width and at most 4 channels")),
        };
        if !(1..=MOST_PIXELS).contains(&height.saturating_mul(width)) {
            return Err(refused!("an image holds from 1 to {MOST_PIXELS} pixels; use .npy for more"));
        }
        let bits = 8 * kind.size() as i32 - i32::from(kind.is_signed());
        let white = if kind.is_float() { 1.0 } else { 2_f64.powi(bits) - 1.0 };
        let mut samples = Vec::new();
        for piece in pieces {
            samples.extend(piece?.chunks(kind.size()).map(|value| (kind.value(value) / white) as f32));
        }
        Ok(Self { width: width as usize, channels: channels as usize, samples })
    }

    fn height(&self) -> usize {
        self.samples.len() / self.channels / self.width
    }

    fn rgba(&self, pixel: usize) -> [f32; 4] {
        let stored = &self.samples[pixel * self.channels..][..self.channels];
        let mut rgba = if let [grey] = *stored { [grey, grey, grey, 1.0] } else { [0.0, 0.0, 0.0, 1.0] };
        rgba[..stored.len()].copy_from_slice(stored);
        rgba
    }

    /// Clamps the values, and applies no curve.
    pub fn save_png(&self, sixteen_bits: bool, output: &Output) -> Result<()> {
        let (colour, channels) = match self.channels {
            1 => (png::ColorType::Grayscale, 1),
            4 => (png::ColorType::Rgba, 4),
            _ => (png::ColorType::Rgb, 3),
        };
        let values = (0..self.width * self.height()).flat_map(|pixel| self.rgba(pixel).into_iter().take(channels));
        let bytes: Vec<u8> = match sixteen_bits {
            true => values.flat_map(|value| ((value * 65535.0).round() as u16).to_be_bytes()).collect(),
            false => values.map(|value| (value * 255.0).round() as u8).collect(),
        };
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, self.width as u32, self.height() as u32);
        encoder.set_color(colour);
        encoder.set_depth(if sixteen_bits { png::BitDepth::Sixteen } else { png::BitDepth::Eight });
        let encoded =
            encoder.write_header().and_then(|mut writer| writer.write_image_data(&bytes).and(writer.finish()));
        encoded.map_err(io::Error::other).on("write", &output.path)?;
        output.write([Ok(file)])
    }

    pub fn save_exr(&self, output: &Output) -> Result<()> {
        let pixels = SpecificChannels::rgba(|Vec2(x, y)| <(f32, f32, f32, f32)>::from(self.rgba(y * self.width + x)));
        let mut file = Cursor::new(Vec::new());
        let encoded = Image::from_channels((self.width, self.height()), pixels).write().to_buffered(&mut file);
        encoded.map_err(io::Error::other).on("write", &output.path)?;
        output.write([Ok(file.into_inner())])
    }
}
