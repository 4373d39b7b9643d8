//! Texel formats.

use std::ffi::c_void;

use planelink::Format;

use crate::{
    boundary::{null, slice},
    error::{Failure, Outcome, call, planelink_result},
};

/// A `PLANELINK_FORMAT_`. The numbers are those of the kernel header's `pl_format`.
pub type planelink_format = u32;

/// One 8-bit channel, 0 to 1.
pub const PLANELINK_FORMAT_R8_UNORM: planelink_format = 1;
/// One 8-bit sRGB channel.
pub const PLANELINK_FORMAT_R8_SRGB: planelink_format = 2;
/// Two 8-bit channels, 0 to 1.
pub const PLANELINK_FORMAT_RG8_UNORM: planelink_format = 3;
/// Two 8-bit sRGB channels.
pub const PLANELINK_FORMAT_RG8_SRGB: planelink_format = 4;
/// Four 8-bit channels, 0 to 1.
pub const PLANELINK_FORMAT_RGBA8_UNORM: planelink_format = 5;
/// Three 8-bit sRGB channels and linear alpha.
pub const PLANELINK_FORMAT_RGBA8_SRGB: planelink_format = 6;
/// Four 8-bit channels, 0 to 1, blue first.
pub const PLANELINK_FORMAT_BGRA8_UNORM: planelink_format = 7;
/// Three 8-bit sRGB channels, blue first, and linear alpha.
pub const PLANELINK_FORMAT_BGRA8_SRGB: planelink_format = 8;
/// One 16-bit channel, 0 to 1.
pub const PLANELINK_FORMAT_R16_UNORM: planelink_format = 9;
/// Two 16-bit channels, 0 to 1.
pub const PLANELINK_FORMAT_RG16_UNORM: planelink_format = 10;
/// Four 16-bit channels, 0 to 1.
pub const PLANELINK_FORMAT_RGBA16_UNORM: planelink_format = 11;
/// One 16-bit channel, -1 to 1.
pub const PLANELINK_FORMAT_R16_SNORM: planelink_format = 12;
/// Two 16-bit channels, -1 to 1.
pub const PLANELINK_FORMAT_RG16_SNORM: planelink_format = 13;
/// Four 16-bit channels, -1 to 1.
pub const PLANELINK_FORMAT_RGBA16_SNORM: planelink_format = 14;
/// One 16-bit float.
pub const PLANELINK_FORMAT_R16_FLOAT: planelink_format = 15;
/// Two 16-bit floats.
pub const PLANELINK_FORMAT_RG16_FLOAT: planelink_format = 16;
/// Four 16-bit floats.
pub const PLANELINK_FORMAT_RGBA16_FLOAT: planelink_format = 17;
/// One 32-bit float.
pub const PLANELINK_FORMAT_R32_FLOAT: planelink_format = 18;
/// Two 32-bit floats.
pub const PLANELINK_FORMAT_RG32_FLOAT: planelink_format = 19;
/// Four 32-bit floats.
pub const PLANELINK_FORMAT_RGBA32_FLOAT: planelink_format = 20;
/// One 32-bit unsigned integer.
pub const PLANELINK_FORMAT_R32_UINT: planelink_format = 21;
/// Three 10-bit channels and 2-bit alpha, red in the low bits.
pub const PLANELINK_FORMAT_RGB10A2_UNORM: planelink_format = 22;
/// Unsigned floats of 11, 11 and 10 bits, red in the low bits.
pub const PLANELINK_FORMAT_RG11B10_FLOAT: planelink_format = 23;
/// 16-bit depth.
pub const PLANELINK_FORMAT_D16_UNORM: planelink_format = 24;
/// Depth in the low 24 bits of a word whose top byte is undefined. Stencil is untouched.
pub const PLANELINK_FORMAT_D24_UNORM_S8: planelink_format = 25;
/// 32-bit float depth.
pub const PLANELINK_FORMAT_D32_FLOAT: planelink_format = 26;
/// 32-bit float depth. Stencil is untouched.
pub const PLANELINK_FORMAT_D32_FLOAT_S8: planelink_format = 27;

pub(crate) fn format_of(code: planelink_format) -> Outcome<Format> {
    let known = Format::ALL.iter().copied().find(|format| *format as u32 == code);
    known.ok_or_else(|| Failure::invalid(format!("{code} is not a planelink_format")))
}

/// The size of a texel, or 0 if there is no such format. For a depth-stencil format it is that of the depth alone.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_format_texel_bytes(format: planelink_format) -> u32 {
    format_of(format).map_or(0, Format::texel_bytes)
}

/// The number of channels, or 0 if there is no such format.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_format_channels(format: planelink_format) -> u32 {
    format_of(format).map_or(0, Format::channels)
}

/// Reads a texel into four floats as a shader would: as RGBA, with sRGB decoded and missing channels 0, 0, 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_format_decode(
    format: planelink_format,
    texel: *const c_void,
    rgba: *mut f32,
) -> planelink_result {
    // SAFETY: the contract.
    call(|| unsafe {
        let format = format_of(format)?;
        let value = format.decode(slice(texel.cast(), format.texel_bytes() as usize, "texel")?);
        std::ptr::NonNull::new(rgba).ok_or_else(|| null("rgba"))?.cast().write(value);
        Ok(())
    })
}

/// Writes four floats as a texel, rounded to nearest and clamped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_format_encode(
    format: planelink_format,
    rgba: *const f32,
    texel: *mut c_void,
) -> planelink_result {
    // SAFETY: the contract.
    call(|| unsafe {
        let (format, mut bytes) = (format_of(format)?, [0; 16]);
        format.encode(*rgba.cast::<[f32; 4]>().as_ref().ok_or_else(|| null("rgba"))?, &mut bytes);
        let texel = std::ptr::NonNull::new(texel).ok_or_else(|| null("texel"))?;
        texel.as_ptr().cast::<u8>().copy_from(bytes.as_ptr(), format.texel_bytes() as usize);
        Ok(())
    })
}
