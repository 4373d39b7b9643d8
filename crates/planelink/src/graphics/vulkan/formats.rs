//! Formats in Vulkan's terms.

use ash::vk;

use crate::Format;

/// The Vulkan format for `format`.
pub const fn format_to_vk(format: Format) -> vk::Format {
    use vk::Format as Vk;
    match format {
        Format::R8Unorm => Vk::R8_UNORM,
        Format::R8Srgb => Vk::R8_SRGB,
        Format::Rg8Unorm => Vk::R8G8_UNORM,
        Format::Rg8Srgb => Vk::R8G8_SRGB,
        Format::Rgba8Unorm => Vk::R8G8B8A8_UNORM,
        Format::Rgba8Srgb => Vk::R8G8B8A8_SRGB,
        Format::Bgra8Unorm => Vk::B8G8R8A8_UNORM,
        Format::Bgra8Srgb => Vk::B8G8R8A8_SRGB,
        Format::R16Unorm => Vk::R16_UNORM,
        Format::Rg16Unorm => Vk::R16G16_UNORM,
        Format::Rgba16Unorm => Vk::R16G16B16A16_UNORM,
        Format::R16Snorm => Vk::R16_SNORM,
        Format::Rg16Snorm => Vk::R16G16_SNORM,
        Format::Rgba16Snorm => Vk::R16G16B16A16_SNORM,
        Format::R16Float => Vk::R16_SFLOAT,
        Format::Rg16Float => Vk::R16G16_SFLOAT,
        Format::Rgba16Float => Vk::R16G16B16A16_SFLOAT,
        Format::R32Float => Vk::R32_SFLOAT,
        Format::Rg32Float => Vk::R32G32_SFLOAT,
        Format::Rgba32Float => Vk::R32G32B32A32_SFLOAT,
        Format::R32Uint => Vk::R32_UINT,
        Format::Rgb10A2Unorm => Vk::A2B10G10R10_UNORM_PACK32,
        Format::Rg11B10Float => Vk::B10G11R11_UFLOAT_PACK32,
        Format::D16Unorm => Vk::D16_UNORM,
        Format::D24UnormS8 => Vk::D24_UNORM_S8_UINT,
        Format::D32Float => Vk::D32_SFLOAT,
        Format::D32FloatS8 => Vk::D32_SFLOAT_S8_UINT,
    }
}

/// The format for a Vulkan format, if a plane can have it. 24-bit depth is one format, with stencil or without.
pub fn format_from_vk(format: vk::Format) -> Option<Format> {
    if format == vk::Format::X8_D24_UNORM_PACK32 {
        return Some(Format::D24UnormS8);
    }
    Format::ALL.iter().copied().find(|known| format_to_vk(*known) == format)
}

/// Unsigned integers of the same size as a texel.
pub(super) const fn integer_format(format: Format) -> vk::Format {
    match format.texel_bytes() {
        1 => vk::Format::R8_UINT,
        2 => vk::Format::R16_UINT,
        4 => vk::Format::R32_UINT,
        8 => vk::Format::R32G32_UINT,
        _ => vk::Format::R32G32B32A32_UINT,
    }
}
