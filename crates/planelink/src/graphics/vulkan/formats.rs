//! Formats in Vulkan's and SPIR-V's terms.

use ash::vk;

use crate::Format;

/// SPIR-V's `Unknown` image format.
pub(super) const NO_IMAGE_FORMAT: u32 = 0;

/// The Vulkan format, and the SPIR-V image format of a storage view of it.
const fn names(format: Format) -> (vk::Format, u32) {
    use vk::Format as Vk;
    match format {
        Format::R8Unorm => (Vk::R8_UNORM, 15),
        Format::R8Srgb => (Vk::R8_SRGB, NO_IMAGE_FORMAT),
        Format::Rg8Unorm => (Vk::R8G8_UNORM, 13),
        Format::Rg8Srgb => (Vk::R8G8_SRGB, NO_IMAGE_FORMAT),
        Format::Rgba8Unorm => (Vk::R8G8B8A8_UNORM, 4),
        Format::Rgba8Srgb => (Vk::R8G8B8A8_SRGB, NO_IMAGE_FORMAT),
        Format::Bgra8Unorm => (Vk::B8G8R8A8_UNORM, NO_IMAGE_FORMAT),
        Format::Bgra8Srgb => (Vk::B8G8R8A8_SRGB, NO_IMAGE_FORMAT),
        Format::R16Unorm => (Vk::R16_UNORM, 14),
        Format::Rg16Unorm => (Vk::R16G16_UNORM, 12),
        Format::Rgba16Unorm => (Vk::R16G16B16A16_UNORM, 10),
        Format::R16Snorm => (Vk::R16_SNORM, 19),
        Format::Rg16Snorm => (Vk::R16G16_SNORM, 17),
        Format::Rgba16Snorm => (Vk::R16G16B16A16_SNORM, 16),
        Format::R16Float => (Vk::R16_SFLOAT, 9),
        Format::Rg16Float => (Vk::R16G16_SFLOAT, 7),
        Format::Rgba16Float => (Vk::R16G16B16A16_SFLOAT, 2),
        Format::R32Float => (Vk::R32_SFLOAT, 3),
        Format::Rg32Float => (Vk::R32G32_SFLOAT, 6),
        Format::Rgba32Float => (Vk::R32G32B32A32_SFLOAT, 1),
        Format::R32Uint => (Vk::R32_UINT, 33),
        Format::Rgb10A2Unorm => (Vk::A2B10G10R10_UNORM_PACK32, 11),
        Format::Rg11B10Float => (Vk::B10G11R11_UFLOAT_PACK32, 8),
        Format::D16Unorm => (Vk::D16_UNORM, NO_IMAGE_FORMAT),
        Format::D24UnormS8 => (Vk::D24_UNORM_S8_UINT, NO_IMAGE_FORMAT),
        Format::D32Float => (Vk::D32_SFLOAT, NO_IMAGE_FORMAT),
        Format::D32FloatS8 => (Vk::D32_SFLOAT_S8_UINT, NO_IMAGE_FORMAT),
    }
}

/// The Vulkan format for `format`.
pub const fn format_to_vk(format: Format) -> vk::Format {
    names(format).0
}

/// The format for a Vulkan format, if a plane can have it. 24-bit depth is one format, with stencil or without.
pub fn format_from_vk(format: vk::Format) -> Option<Format> {
    if format == vk::Format::X8_D24_UNORM_PACK32 {
        return Some(Format::D24UnormS8);
    }
    Format::ALL.iter().copied().find(|known| format_to_vk(*known) == format)
}

/// The Vulkan and SPIR-V formats of a view: the texture's own, or unsigned integers of the same size.
pub(super) const fn view_format(format: Format, integer: bool) -> (vk::Format, u32) {
    match format.texel_bytes() {
        _ if !integer => names(format),
        1 => (vk::Format::R8_UINT, 39),
        2 => (vk::Format::R16_UINT, 38),
        4 => (vk::Format::R32_UINT, 33),
        8 => (vk::Format::R32G32_UINT, 35),
        _ => (vk::Format::R32G32B32A32_UINT, 30),
    }
}
