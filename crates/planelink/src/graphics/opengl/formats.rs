//! Formats in OpenGL's terms.

use ash::vk;
use planelink_opengl::{Kind, Texel};

use crate::{Error, Format, Result, vulkan::format_to_vk};

/// Where two share a format, the first is the one that we create.
const PAIRS: [(Format, Kind); 24] = [
    (Format::R8Unorm, Kind::Unorm8),
    (Format::Rg8Unorm, Kind::Unorm8),
    (Format::Rgba8Unorm, Kind::Unorm8),
    (Format::Rgba8Srgb, Kind::Srgb8),
    (Format::R16Unorm, Kind::Unorm16),
    (Format::Rg16Unorm, Kind::Unorm16),
    (Format::Rgba16Unorm, Kind::Unorm16),
    (Format::R16Snorm, Kind::Snorm16),
    (Format::Rg16Snorm, Kind::Snorm16),
    (Format::Rgba16Snorm, Kind::Snorm16),
    (Format::R16Float, Kind::Float16),
    (Format::Rg16Float, Kind::Float16),
    (Format::Rgba16Float, Kind::Float16),
    (Format::R32Float, Kind::Float32),
    (Format::Rg32Float, Kind::Float32),
    (Format::Rgba32Float, Kind::Float32),
    (Format::R32Uint, Kind::Uint32),
    (Format::Rgb10A2Unorm, Kind::Rgb10A2),
    (Format::Rg11B10Float, Kind::Rg11B10),
    (Format::D16Unorm, Kind::Depth16),
    (Format::D24UnormS8, Kind::Depth24Stencil),
    (Format::D24UnormS8, Kind::Depth24),
    (Format::D32Float, Kind::DepthFloat),
    (Format::D32FloatS8, Kind::DepthFloatStencil),
];

fn pairs() -> impl Iterator<Item = (Format, Texel)> {
    PAIRS.into_iter().map(|(format, kind)| (format, kind.times(format.channels())))
}

pub(super) fn texel_of(format: Format) -> Result<Texel> {
    let none = || Error::unavailable(format!("OpenGL has no {format:?} textures"));
    pairs().find(|pair| pair.0 == format).map(|pair| pair.1).ok_or_else(none)
}

/// The format, and the Vulkan format whose memory OpenGL can take for this texel.
pub(super) fn formats_of(texel: Texel) -> Result<(Format, vk::Format)> {
    let none = || Error::unavailable(format!("a plane cannot have {} channels of {:?}", texel.channels, texel.kind));
    let (format, _) = pairs().find(|pair| pair.1 == texel).ok_or_else(none)?;
    Ok((format, if texel.kind == Kind::Depth24 { vk::Format::X8_D24_UNORM_PACK32 } else { format_to_vk(format) }))
}

pub(super) fn converted(texels: Vec<u8>, [from, to]: [Format; 2]) -> Vec<u8> {
    if from == to {
        return texels;
    }
    let (sources, size) = (texels.chunks(from.texel_bytes() as usize), to.texel_bytes() as usize);
    let mut result = vec![0; sources.len() * size];
    sources.zip(result.chunks_mut(size)).for_each(|(source, target)| to.encode(from.decode(source), target));
    result
}

#[test]
fn depth_of_24_bits_survives_as_floats() {
    let depths = [0u32, 1, 0x12_3457, 0xff_fffe, 0xff_ffff].map(u32::to_ne_bytes).concat();
    let floats = converted(depths.clone(), [Format::D24UnormS8, Format::D32Float]);
    assert_eq!(floats[16..], 1f32.to_ne_bytes());
    assert_eq!(converted(floats, [Format::D32Float, Format::D24UnormS8]), depths);
}
