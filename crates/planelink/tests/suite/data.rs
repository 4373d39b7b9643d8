//! Test data, and what the work should make of it.

use planelink::{Format, Rect};

/// Bytes that depend on their place and on `seed`.
pub fn noise(length: usize, seed: u32) -> Vec<u8> {
    let byte = |index: usize| {
        let mixed = (index as u64 + (u64::from(seed) << 32) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 56) as u8
    };
    (0..length).map(byte).collect()
}

/// Texels of any bits at all. Depth stays from 0 to 1, as Vulkan demands.
pub fn any_texels(format: Format, [width, height]: [u32; 2], seed: u32) -> Vec<u8> {
    let size = format.texel_bytes() as usize;
    let mut bytes = noise(width as usize * height as usize * size, seed);
    if format.is_depth() {
        for texel in bytes.chunks_mut(size) {
            format.encode([f32::from(u16::from_le_bytes([texel[0], texel[1]])) / 65535.3; 4], texel);
        }
    } else if size >= 4 && bytes.len() >= 12 {
        // Signalling NaNs, denormals, and the second code for -1.
        bytes[..12].copy_from_slice([0x7f80_0001u32, 0x0000_0001, 0x8000_7c01].map(u32::to_le_bytes).as_flattened());
    }
    bytes
}

/// Texels whose values no shader may alter.
pub fn plain_texels(format: Format, size: [u32; 2], seed: u32) -> Vec<u8> {
    let mut bytes = any_texels(format, size, seed);
    for texel in bytes.chunks_mut(format.texel_bytes() as usize) {
        format.encode(format.decode(texel).map(|value| if value.is_normal() { value } else { 0.0 }), texel);
    }
    bytes
}

/// Every texel of `from`, as one of `to`.
pub fn converted(bytes: &[u8], from: Format, to: Format) -> Vec<u8> {
    let convert = |texel| {
        let mut result = vec![0; to.texel_bytes() as usize];
        to.encode(from.decode(texel), &mut result);
        result
    };
    bytes.chunks(from.texel_bytes() as usize).flat_map(convert).collect()
}

pub fn stir_row(y: u32, row: &mut [u8]) {
    for (x, word) in (0..).zip(row.as_chunks_mut().0) {
        *word = u32::from_le_bytes(*word).wrapping_mul(3).wrapping_add(x + 1000 * y).to_le_bytes();
    }
}

/// What the `stir` kernel makes of R32 uint texels.
pub fn stirred(bytes: &[u8], width: u32) -> Vec<u8> {
    let mut result = bytes.to_vec();
    (0..).zip(result.chunks_mut(4 * width as usize)).for_each(|(y, row)| stir_row(y, row));
    result
}

/// The byte ranges of a rectangle's rows in an image of `pitch`.
fn rows(pitch: u32, texel: u32, rect: Rect) -> impl Iterator<Item = std::ops::Range<usize>> {
    (rect.y..rect.y + rect.height)
        .map(move |y| (y * pitch + rect.x * texel) as usize)
        .map(move |start| start..start + (rect.width * texel) as usize)
}

pub fn cut(bytes: &[u8], pitch: u32, texel: u32, rect: Rect) -> Vec<u8> {
    rows(pitch, texel, rect).flat_map(|row| bytes[row].to_vec()).collect()
}

pub fn pasted(bytes: &[u8], pitch: u32, texel: u32, rect: Rect, part: &[u8]) -> Vec<u8> {
    let mut result = bytes.to_vec();
    rows(pitch, texel, rect)
        .zip(part.chunks((rect.width * texel) as usize))
        .for_each(|(row, part)| result[row].copy_from_slice(part));
    result
}

/// Compares every texel, and leaves out the undefined byte of 24-bit depth.
#[track_caller]
pub fn assert_same(format: Format, got: &[u8], wanted: &[u8], context: impl std::fmt::Debug) {
    assert_eq!(got.len(), wanted.len(), "{context:?}");
    // Only a blit leaves OpenGL's stencil alone, and it takes depth through a float.
    if format == Format::D24UnormS8 && env!("CARGO_CRATE_NAME") == "opengl" {
        return assert_close(format, got, wanted, 2e-7, context);
    }
    let size = format.texel_bytes() as usize;
    let kept = if format == Format::D24UnormS8 { 3 } else { size };
    let mut wrong = got
        .chunks(size)
        .zip(wanted.chunks(size))
        .enumerate()
        .filter(|(_, (got, wanted))| got[..kept] != wanted[..kept]);
    if let Some((index, (got, wanted))) = wrong.next() {
        panic!(
            "{context:?}: {format:?} texel {index} is {got:02x?}, not {wanted:02x?}, and {} more differ",
            wrong.count()
        );
    }
}

/// Compares every value, to a share of its size or of 1, whichever is larger.
#[track_caller]
pub fn assert_close(format: Format, got: &[u8], wanted: &[u8], tolerance: f32, context: impl std::fmt::Debug) {
    assert_eq!(got.len(), wanted.len(), "{context:?}");
    let size = format.texel_bytes() as usize;
    for (index, (got, wanted)) in got.chunks(size).zip(wanted.chunks(size)).enumerate() {
        let (got, wanted) = (format.decode(got), format.decode(wanted));
        let close =
            |(got, wanted): (&f32, f32)| *got == wanted || (got - wanted).abs() <= tolerance * wanted.abs().max(1.0);
        assert!(got.iter().zip(wanted).all(close), "{context:?}: {format:?} texel {index} is {got:?}, not {wanted:?}");
    }
}
