//! A swapchain's format and colour space, as the work sees them.
//!
//! The work gets the values as they are stored, with sRGB not decoded and red first, whatever the swapchain has.

use ash::vk::{self, ColorSpaceKHR as Space, Format as Vk};
use planelink::Format;

/// The same bits with no sRGB decoding.
pub fn undecoded(format: Vk) -> Vk {
    match format {
        Vk::B8G8R8A8_SRGB => Vk::B8G8R8A8_UNORM,
        Vk::R8G8B8A8_SRGB => Vk::R8G8B8A8_UNORM,
        Vk::A8B8G8R8_SRGB_PACK32 => Vk::A8B8G8R8_UNORM_PACK32,
        other => other,
    }
}

/// The format of a shader's views, and whether red and blue change places in it. Few GPUs can store the other ten bits.
pub fn for_shader(format: Vk) -> (Vk, bool) {
    if format == Vk::A2R10G10B10_UNORM_PACK32 {
        (Vk::A2B10G10R10_UNORM_PACK32, true)
    } else {
        (undecoded(format), false)
    }
}

/// The work always has red first.
pub fn of_planes(format: Vk) -> Option<Format> {
    match undecoded(format) {
        Vk::B8G8R8A8_UNORM | Vk::R8G8B8A8_UNORM | Vk::A8B8G8R8_UNORM_PACK32 => Some(Format::Rgba8Unorm),
        Vk::A2R10G10B10_UNORM_PACK32 | Vk::A2B10G10R10_UNORM_PACK32 => Some(Format::Rgb10A2Unorm),
        Vk::R16G16B16A16_UNORM => Some(Format::Rgba16Unorm),
        Vk::R16G16B16A16_SFLOAT => Some(Format::Rgba16Float),
        _ => None,
    }
}

/// The value `colour_space`, as docs/attach.md lists it.
pub fn colour_space(space: vk::ColorSpaceKHR) -> f32 {
    match space {
        Space::SRGB_NONLINEAR | Space::EXTENDED_SRGB_NONLINEAR_EXT | Space::BT709_NONLINEAR_EXT => 0.0,
        Space::EXTENDED_SRGB_LINEAR_EXT | Space::BT709_LINEAR_EXT => 1.0,
        Space::HDR10_ST2084_EXT => 2.0,
        Space::HDR10_HLG_EXT => 3.0,
        Space::DISPLAY_P3_NONLINEAR_EXT => 4.0,
        Space::BT2020_LINEAR_EXT => 5.0,
        _ => -1.0,
    }
}

/// The output of work that is all shaders, which then write the commonest swapchains in place.
pub fn of_shaders(format: Vk) -> Option<Format> {
    if undecoded(format) == Vk::B8G8R8A8_UNORM { Some(Format::Bgra8Unorm) } else { of_planes(format) }
}

/// The stored values of one texel, with red first.
pub fn decode(format: Vk, texel: &[u8]) -> [f32; 4] {
    let [red, green, blue, alpha] = of_shaders(format).map_or([0.0; 4], |stored| stored.decode(texel));
    if for_shader(format).1 { [blue, green, red, alpha] } else { [red, green, blue, alpha] }
}

/// The stored value of a white that does not dazzle: 203 cd/m², where the colour space goes beyond it.
pub fn white(colour_space: f32) -> f32 {
    match colour_space {
        2.0 => 0.58,
        3.0 => 0.75,
        _ => 1.0,
    }
}
