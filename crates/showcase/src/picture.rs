//! Pictures on the CPU: read back, sampled, compared and saved.

use std::{fs::File, io::BufWriter, path::Path};

use anyhow::{Context, Result};
use half::f16;
use planelink::wgpu31::Device;
use rayon::prelude::*;

use crate::gpu::{self, Size};

/// Linear light, and a fourth channel.
pub type Rgba = [f32; 4];

#[derive(Clone)]
pub struct Picture {
    pub size: Size,
    pub texels: Vec<Rgba>,
}

pub fn mix(from: Rgba, to: Rgba, share: f32) -> Rgba {
    std::array::from_fn(|channel| from[channel] + (to[channel] - from[channel]) * share)
}

fn to_srgb(linear: f32) -> f32 {
    let linear = linear.clamp(0.0, 1.0);
    255.0 * if linear > 0.003_130_8 { 1.055 * linear.powf(1.0 / 2.4) - 0.055 } else { 12.92 * linear }
}

impl Picture {
    pub fn black(size: Size) -> Self {
        Self { size, texels: vec![[0.0; 4]; size.texels()] }
    }

    pub fn from_fn(size: Size, texel: impl Fn(i32, i32) -> Rgba + Sync) -> Self {
        let mut picture = Self::black(size);
        picture.texels.par_chunks_mut(size.width as usize).enumerate().for_each(|(y, row)| {
            (0..).zip(row).for_each(|(x, slot)| *slot = texel(x, y as i32));
        });
        picture
    }

    /// From rows of 16-bit floats, `channels` to a texel.
    pub fn from_halves(size: Size, bytes: &[u8], pitch: usize, channels: usize) -> Self {
        Self::from_fn(size, |x, y| {
            let (halves, _) = bytes[y as usize * pitch + x as usize * channels * 2..][..channels * 2].as_chunks();
            std::array::from_fn(|channel| halves.get(channel).map_or(0.0, |half| f16::from_le_bytes(*half).to_f32()))
        })
    }

    /// Waits for an `Rgba16Float` texture.
    pub fn read(gpu: &Device, texture: &wgpu::Texture) -> Result<Self> {
        let size = Size { width: texture.width(), height: texture.height() };
        Ok(Self::from_halves(size, &gpu::read(gpu, texture)?, 8 * size.width as usize, 4))
    }

    /// The nearest texel to `x`, `y`.
    pub fn at(&self, x: i32, y: i32) -> Rgba {
        let Size { width, height } = self.size;
        self.texels[y.clamp(0, height as i32 - 1) as usize * width as usize + x.clamp(0, width as i32 - 1) as usize]
    }

    /// The peak signal-to-noise ratio of the sRGB colours, in decibels.
    pub fn psnr(&self, truth: &Self) -> f64 {
        let squares = self.texels.par_iter().zip(&truth.texels).map(|(ours, true_texel)| {
            (0..3).map(|channel| f64::from(to_srgb(ours[channel]) - to_srgb(true_texel[channel])).powi(2)).sum::<f64>()
        });
        10.0 * (255.0 * 255.0 * 3.0 * self.texels.len() as f64 / squares.sum::<f64>()).log10()
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let srgb = |texel: &Rgba| [0, 1, 2].map(|channel| to_srgb(texel[channel]).round() as u8);
        let bytes: Vec<[u8; 3]> = self.texels.par_iter().map(srgb).collect();
        let write = || -> Result<()> {
            let mut encoder = png::Encoder::new(BufWriter::new(File::create(path)?), self.size.width, self.size.height);
            encoder.set_color(png::ColorType::Rgb);
            encoder.set_source_srgb(png::SrgbRenderingIntent::Perceptual);
            let mut writer = encoder.write_header()?;
            writer.write_image_data(bytes.as_flattened())?;
            Ok(writer.finish()?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}
