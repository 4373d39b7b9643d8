//! Texels to values and back, on the CPU, as the copy shader and the kernel header do it.

use half::f16;

use super::{Encoding, Format};

const UNORM24_MAX: u32 = 0xff_ffff;

impl Format {
    /// Reads a texel as a shader would: as RGBA, with sRGB decoded and missing channels 0, 0, 1.
    /// Missing bytes count as zero.
    pub fn decode(self, texel: &[u8]) -> [f32; 4] {
        let mut bytes = [0; 16];
        let length = texel.len().min(self.texel_bytes() as usize);
        bytes[..length].copy_from_slice(&texel[..length]);
        let bits = u128::from_le_bytes(bytes);

        let mut value = [0.0, 0.0, 0.0, 1.0];
        for (channel, value) in value.iter_mut().enumerate().take(self.channels() as usize) {
            let (shift, width) = self.field(channel);
            let largest = u32::MAX >> (32 - width);
            let code = (bits >> shift) as u32 & largest;
            *value = match self.encoding() {
                Encoding::Srgb8 if channel < 3 => srgb_to_linear(code as f32 / 255.0),
                Encoding::Snorm16 => (f32::from(code as i16) / 32767.0).max(-1.0),
                Encoding::Float16 => f16::from_bits(code as u16).to_f32(),
                Encoding::Float32 => f32::from_bits(code),
                Encoding::Uint32 => code as f32,
                Encoding::Rg11B10 => f16::from_bits((code << (15 - width)) as u16).to_f32(),
                _ => code as f32 / largest as f32,
            };
        }
        value
    }

    /// Writes RGBA values as a texel, rounded to nearest and clamped. Bytes that do not fit are dropped.
    pub fn encode(self, value: [f32; 4], texel: &mut [u8]) {
        let mut bits = 0;
        for (channel, value) in value.into_iter().enumerate().take(self.channels() as usize) {
            let (shift, width) = self.field(channel);
            let largest = u32::MAX >> (32 - width);
            let code = match self.encoding() {
                Encoding::Srgb8 if channel < 3 => (linear_to_srgb(value) * 255.0).round_ties_even() as u32,
                Encoding::Snorm16 => (value.clamp(-1.0, 1.0) * 32767.0).round_ties_even() as i32 as u32 & largest,
                Encoding::Float16 => f16::from_f32(value).to_bits().into(),
                Encoding::Float32 => value.to_bits(),
                Encoding::Uint32 => value.round_ties_even() as u32,
                Encoding::Rg11B10 => unsigned_float(value, width - 5),
                Encoding::Unorm24 => (f64::from(value.clamp(0.0, 1.0)) * f64::from(UNORM24_MAX)).round() as u32,
                _ => (value.clamp(0.0, 1.0) * largest as f32).round_ties_even() as u32,
            };
            bits |= u128::from(code) << shift;
        }
        let length = texel.len().min(self.texel_bytes() as usize);
        texel[..length].copy_from_slice(&bits.to_le_bytes()[..length]);
    }

    /// The first bit and the width of a channel.
    fn field(self, channel: usize) -> (u32, u32) {
        match self.encoding() {
            Encoding::Rgb10A2 => [(0, 10), (10, 10), (20, 10), (30, 2)][channel],
            Encoding::Rg11B10 => [(0, 11), (11, 11), (22, 10)][channel],
            Encoding::Unorm24 => (0, 24),
            _ => {
                let width = self.texel_bytes() * 8 / self.channels();
                let place = if self.is_blue_first() { [2, 1, 0, 3][channel] } else { channel as u32 };
                (place * width, width)
            }
        }
    }
}

fn srgb_to_linear(value: f32) -> f32 {
    if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) }
}

fn linear_to_srgb(value: f32) -> f32 {
    let value = value.clamp(0.0, 1.0);
    if value <= 0.003_130_8 { value * 12.92 } else { 1.055 * value.powf(1.0 / 2.4) - 0.055 }
}

/// A float with no sign, five exponent bits and `mantissa` bits of fraction.
fn unsigned_float(value: f32, mantissa: u32) -> u32 {
    let infinity = 31 << mantissa;
    if value.is_nan() {
        infinity | 1
    } else if value == f32::INFINITY {
        infinity
    } else if value < 1.0 / 16384.0 {
        (value * (16384 << mantissa) as f32).round_ties_even() as u32
    } else {
        let rebiased = value.to_bits() - (112 << 23);
        let dropped = 23 - mantissa;
        let rounded = (rebiased + (1 << (dropped - 1)) - 1 + (rebiased >> dropped & 1)) >> dropped;
        rounded.min(infinity - 1)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn encoded(format: Format, value: [f32; 4]) -> u32 {
        let mut texel = [0; 4];
        format.encode(value, &mut texel);
        u32::from_le_bytes(texel)
    }

    #[test]
    fn known_values_have_their_codes() {
        assert_eq!(encoded(Format::Bgra8Unorm, [1.0, 0.5, 0.0, 2.0]), 0xffff_8000);
        assert_eq!(encoded(Format::Rgba8Srgb, [0.5, f32::NAN, -1.0, 0.5]), 0x8000_00bc);
        assert_eq!(encoded(Format::Rg16Snorm, [-2.0, 1.0, 0.0, 0.0]), 0x7fff_8001);
        assert_eq!(encoded(Format::Rgb10A2Unorm, [1.0, 0.0, 0.0, 1.0]), 0xc000_03ff);
        assert_eq!(encoded(Format::Rg11B10Float, [1.0, -1.0, 1e9, 0.0]), 0x3c0 | 0x3df << 22);
        assert_eq!(encoded(Format::D24UnormS8, [1.0; 4]), UNORM24_MAX);
        assert_eq!(Format::R16Snorm.decode(&[0, 0x80]), [-1.0, 0.0, 0.0, 1.0]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn values_survive_a_round_trip(format in prop::sample::select(Format::ALL), texel: [u8; 16]) {
            let value = format.decode(&texel);
            let mut again = [0; 16];
            format.encode(value, &mut again);
            for (before, after) in value.into_iter().zip(format.decode(&again)) {
                prop_assert!(before == after || before.is_nan() && after.is_nan(), "{before} became {after}");
            }
        }
    }
}
