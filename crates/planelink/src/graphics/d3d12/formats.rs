//! DXGI's names for the formats.

use windows::Win32::Graphics::{Direct3D12::*, Dxgi::Common::*};

use crate::{Error, Format, Result};

/// The typed format and its typeless family. DXGI has no sRGB format of one or two channels.
pub(super) fn dxgi(format: Format) -> Option<(DXGI_FORMAT, DXGI_FORMAT)> {
    Some(match format {
        Format::R8Unorm => (DXGI_FORMAT_R8_UNORM, DXGI_FORMAT_R8_TYPELESS),
        Format::Rg8Unorm => (DXGI_FORMAT_R8G8_UNORM, DXGI_FORMAT_R8G8_TYPELESS),
        Format::R8Srgb | Format::Rg8Srgb => return None,
        Format::Rgba8Unorm => (DXGI_FORMAT_R8G8B8A8_UNORM, DXGI_FORMAT_R8G8B8A8_TYPELESS),
        Format::Rgba8Srgb => (DXGI_FORMAT_R8G8B8A8_UNORM_SRGB, DXGI_FORMAT_R8G8B8A8_TYPELESS),
        Format::Bgra8Unorm => (DXGI_FORMAT_B8G8R8A8_UNORM, DXGI_FORMAT_B8G8R8A8_TYPELESS),
        Format::Bgra8Srgb => (DXGI_FORMAT_B8G8R8A8_UNORM_SRGB, DXGI_FORMAT_B8G8R8A8_TYPELESS),
        Format::R16Unorm => (DXGI_FORMAT_R16_UNORM, DXGI_FORMAT_R16_TYPELESS),
        Format::Rg16Unorm => (DXGI_FORMAT_R16G16_UNORM, DXGI_FORMAT_R16G16_TYPELESS),
        Format::Rgba16Unorm => (DXGI_FORMAT_R16G16B16A16_UNORM, DXGI_FORMAT_R16G16B16A16_TYPELESS),
        Format::R16Snorm => (DXGI_FORMAT_R16_SNORM, DXGI_FORMAT_R16_TYPELESS),
        Format::Rg16Snorm => (DXGI_FORMAT_R16G16_SNORM, DXGI_FORMAT_R16G16_TYPELESS),
        Format::Rgba16Snorm => (DXGI_FORMAT_R16G16B16A16_SNORM, DXGI_FORMAT_R16G16B16A16_TYPELESS),
        Format::R16Float => (DXGI_FORMAT_R16_FLOAT, DXGI_FORMAT_R16_TYPELESS),
        Format::Rg16Float => (DXGI_FORMAT_R16G16_FLOAT, DXGI_FORMAT_R16G16_TYPELESS),
        Format::Rgba16Float => (DXGI_FORMAT_R16G16B16A16_FLOAT, DXGI_FORMAT_R16G16B16A16_TYPELESS),
        Format::R32Float => (DXGI_FORMAT_R32_FLOAT, DXGI_FORMAT_R32_TYPELESS),
        Format::Rg32Float => (DXGI_FORMAT_R32G32_FLOAT, DXGI_FORMAT_R32G32_TYPELESS),
        Format::Rgba32Float => (DXGI_FORMAT_R32G32B32A32_FLOAT, DXGI_FORMAT_R32G32B32A32_TYPELESS),
        Format::R32Uint => (DXGI_FORMAT_R32_UINT, DXGI_FORMAT_R32_TYPELESS),
        Format::Rgb10A2Unorm => (DXGI_FORMAT_R10G10B10A2_UNORM, DXGI_FORMAT_R10G10B10A2_TYPELESS),
        Format::Rg11B10Float => (DXGI_FORMAT_R11G11B10_FLOAT, DXGI_FORMAT_R11G11B10_FLOAT),
        Format::D16Unorm => (DXGI_FORMAT_D16_UNORM, DXGI_FORMAT_R16_TYPELESS),
        Format::D24UnormS8 => (DXGI_FORMAT_D24_UNORM_S8_UINT, DXGI_FORMAT_R24G8_TYPELESS),
        Format::D32Float => (DXGI_FORMAT_D32_FLOAT, DXGI_FORMAT_R32_TYPELESS),
        Format::D32FloatS8 => (DXGI_FORMAT_D32_FLOAT_S8X24_UINT, DXGI_FORMAT_R32G8X24_TYPELESS),
    })
}

/// The number of the typed `DXGI_FORMAT`, if there is one.
pub fn format_to_dxgi(format: Format) -> Option<i32> {
    dxgi(format).map(|(typed, _)| typed.0)
}

/// How a plane sees a texture: as `asked`, or else as the only format that it can have. UNORM and sRGB hold the same
/// numbers, and count as one.
pub(super) fn of_texture(desc: &D3D12_RESOURCE_DESC, asked: Option<Format>) -> Result<Format> {
    let depth = desc.Flags.contains(D3D12_RESOURCE_FLAG_ALLOW_DEPTH_STENCIL);
    let stored = match desc.Format {
        DXGI_FORMAT_R32_FLOAT if depth => DXGI_FORMAT_R32_TYPELESS,
        DXGI_FORMAT_R16_UNORM if depth => DXGI_FORMAT_R16_TYPELESS,
        DXGI_FORMAT_R32_FLOAT_X8X24_TYPELESS => DXGI_FORMAT_R32G8X24_TYPELESS,
        DXGI_FORMAT_R24_UNORM_X8_TYPELESS => DXGI_FORMAT_R24G8_TYPELESS,
        other => other,
    };
    let fits = |format: &Format| {
        dxgi(*format).is_some_and(|(typed, family)| {
            typed == stored || family == stored && (format.is_depth() == depth || format.has_stencil())
        })
    };
    let mut possible = Format::ALL.iter().copied().filter(fits);
    let usual = possible.next();
    match (asked, usual) {
        (Some(asked), _) if fits(&asked) => Ok(asked),
        (None, Some(usual)) => match possible.find(|other| !matches!(other, Format::Rgba8Srgb | Format::Bgra8Srgb)) {
            None => Ok(usual),
            Some(other) => Err(Error::invalid(format!(
                "the texture is typeless, and could be {usual:?} or {other:?}; give its format as you wrap it"
            ))),
        },
        (Some(asked), Some(usual)) => {
            Err(Error::invalid(format!("the texture is of the family of {usual:?}, and cannot be seen as {asked:?}")))
        }
        (_, None) => Err(Error::invalid(format!("DXGI format {} is not one that a plane can have", desc.Format.0))),
    }
}

/// A texture of one level and one layer, which allows every kind of view that the device has for its format.
pub(super) fn texture_desc(
    device: &ID3D12Device,
    format: Format,
    width: u32,
    height: u32,
) -> Result<D3D12_RESOURCE_DESC> {
    let (typed, _) = dxgi(format).ok_or_else(|| Error::unavailable(format!("Direct3D 12 has no format {format:?}")))?;
    let largest = D3D12_REQ_TEXTURE2D_U_OR_V_DIMENSION;
    if width.min(height) == 0 || width.max(height) > largest {
        return Err(Error::invalid(format!("{width}x{height} is not a texture size from 1x1 to {largest}x{largest}")));
    }
    let mut support = D3D12_FEATURE_DATA_FORMAT_SUPPORT { Format: typed, ..Default::default() };
    let bytes = size_of_val(&support) as u32;
    // SAFETY: the struct is the one for this feature, and a failure leaves it empty.
    let _ = unsafe { device.CheckFeatureSupport(D3D12_FEATURE_FORMAT_SUPPORT, (&raw mut support).cast(), bytes) };
    let views = [
        (D3D12_FORMAT_SUPPORT1_DEPTH_STENCIL, D3D12_RESOURCE_FLAG_ALLOW_DEPTH_STENCIL),
        (D3D12_FORMAT_SUPPORT1_RENDER_TARGET, D3D12_RESOURCE_FLAG_ALLOW_RENDER_TARGET),
        (D3D12_FORMAT_SUPPORT1_TYPED_UNORDERED_ACCESS_VIEW, D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS),
    ];
    let views = if format.is_depth() { &views[..1] } else { &views[1..] };
    let allowed = views.iter().filter(|(needed, _)| support.Support1.contains(*needed));
    let flags = allowed.fold(D3D12_RESOURCE_FLAG_NONE, |flags, (_, flag)| flags | *flag);
    Ok(D3D12_RESOURCE_DESC {
        Dimension: D3D12_RESOURCE_DIMENSION_TEXTURE2D,
        Width: width.into(),
        Height: height,
        DepthOrArraySize: 1,
        MipLevels: 1,
        Format: typed,
        SampleDesc: DXGI_SAMPLE_DESC { Count: 1, Quality: 0 },
        Flags: flags,
        ..Default::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(format: DXGI_FORMAT, depth: bool, asked: Option<Format>) -> Option<Format> {
        let flags = if depth { D3D12_RESOURCE_FLAG_ALLOW_DEPTH_STENCIL } else { D3D12_RESOURCE_FLAG_NONE };
        of_texture(&D3D12_RESOURCE_DESC { Format: format, Flags: flags, ..Default::default() }, asked).ok()
    }

    #[test]
    fn every_typed_format_is_seen_as_itself() {
        for &format in Format::ALL {
            let expected = dxgi(format).map(|_| format);
            assert_eq!(dxgi(format).and_then(|(typed, _)| seen(typed, format.is_depth(), None)), expected);
            assert_eq!(dxgi(format).and_then(|(_, family)| seen(family, format.is_depth(), Some(format))), expected);
        }
    }

    #[test]
    fn a_typeless_format_is_never_guessed() {
        assert_eq!(seen(DXGI_FORMAT_R16G16_TYPELESS, false, None), None);
        assert_eq!(seen(DXGI_FORMAT_R8G8B8A8_TYPELESS, false, None), Some(Format::Rgba8Unorm));
        assert_eq!(seen(DXGI_FORMAT_R32_TYPELESS, false, None), None);
        assert_eq!(seen(DXGI_FORMAT_R32_TYPELESS, true, None), Some(Format::D32Float));
        assert_eq!(seen(DXGI_FORMAT_R16_TYPELESS, true, None), Some(Format::D16Unorm));
        assert_eq!(seen(DXGI_FORMAT_R32_FLOAT_X8X24_TYPELESS, false, None), Some(Format::D32FloatS8));
    }

    #[test]
    fn a_depth_texture_is_depth_under_the_name_of_its_shader_view() {
        assert_eq!(seen(DXGI_FORMAT_R32_FLOAT, true, None), Some(Format::D32Float));
        assert_eq!(seen(DXGI_FORMAT_R16_UNORM, true, None), Some(Format::D16Unorm));
        assert_eq!(seen(DXGI_FORMAT_R32_FLOAT, true, Some(Format::R32Float)), None);
    }

    #[test]
    fn a_format_of_another_family_is_refused() {
        assert_eq!(seen(DXGI_FORMAT_R16G16_TYPELESS, false, Some(Format::R32Float)), None);
        assert_eq!(seen(DXGI_FORMAT_R16G16_FLOAT, false, Some(Format::Rg16Unorm)), None);
        assert_eq!(seen(DXGI_FORMAT_BC7_UNORM, false, None), None);
    }
}
