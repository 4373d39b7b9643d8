//! Formats in the terms of GLSL and SPIR-V.

use spirv::ImageFormat;

use super::Format;

impl Format {
    /// The word that describes it to the functions of `texels.glsl`.
    pub(crate) const fn layout(self) -> u32 {
        self.encoding() as u32 | self.channels() << 4 | (self.is_blue_first() as u32) << 8 | self.texel_bytes() << 16
    }

    /// The constant for it in the headers, such as `PL_RGBA8_UNORM`.
    pub(crate) fn kernel_name(self) -> String {
        let words = ["Unorm", "Snorm", "Srgb", "Float", "Uint", "S8"];
        let name = words.into_iter().fold(format!("PL_{self:?}"), |name, word| name.replace(word, &format!("_{word}")));
        name.to_uppercase()
    }

    /// The format of a storage image of its values, or of its bits as unsigned integers. Some formats have none.
    pub(crate) const fn storage_format(self, integer: bool) -> Option<(&'static str, ImageFormat)> {
        Some(match (self, self.texel_bytes()) {
            (_, 1) if integer => ("r8ui", ImageFormat::R8ui),
            (_, 2) if integer => ("r16ui", ImageFormat::R16ui),
            (_, 4) if integer => ("r32ui", ImageFormat::R32ui),
            (_, 8) if integer => ("rg32ui", ImageFormat::Rg32ui),
            _ if integer => ("rgba32ui", ImageFormat::Rgba32ui),
            (Self::R8Unorm, _) => ("r8", ImageFormat::R8),
            (Self::Rg8Unorm, _) => ("rg8", ImageFormat::Rg8),
            (Self::Rgba8Unorm, _) => ("rgba8", ImageFormat::Rgba8),
            (Self::R16Unorm, _) => ("r16", ImageFormat::R16),
            (Self::Rg16Unorm, _) => ("rg16", ImageFormat::Rg16),
            (Self::Rgba16Unorm, _) => ("rgba16", ImageFormat::Rgba16),
            (Self::R16Snorm, _) => ("r16_snorm", ImageFormat::R16Snorm),
            (Self::Rg16Snorm, _) => ("rg16_snorm", ImageFormat::Rg16Snorm),
            (Self::Rgba16Snorm, _) => ("rgba16_snorm", ImageFormat::Rgba16Snorm),
            (Self::R16Float, _) => ("r16f", ImageFormat::R16f),
            (Self::Rg16Float, _) => ("rg16f", ImageFormat::Rg16f),
            (Self::Rgba16Float, _) => ("rgba16f", ImageFormat::Rgba16f),
            (Self::R32Float, _) => ("r32f", ImageFormat::R32f),
            (Self::Rg32Float, _) => ("rg32f", ImageFormat::Rg32f),
            (Self::Rgba32Float, _) => ("rgba32f", ImageFormat::Rgba32f),
            (Self::R32Uint, _) => ("r32ui", ImageFormat::R32ui),
            (Self::Rgb10A2Unorm, _) => ("rgb10_a2", ImageFormat::Rgb10A2),
            (Self::Rg11B10Float, _) => ("r11f_g11f_b10f", ImageFormat::R11fG11fB10f),
            _ => return None,
        })
    }

    /// A format that holds the same values, and that a storage image can have.
    pub(crate) const fn storable(self) -> Self {
        match self {
            Self::R8Srgb | Self::Rg8Srgb | Self::Rgba8Srgb | Self::Bgra8Srgb => Self::Rgba16Float,
            Self::Bgra8Unorm => Self::Rgba8Unorm,
            _ if self.is_depth() => Self::R32Float,
            _ => self,
        }
    }
}

#[test]
fn every_format_has_its_name_in_the_kernel_header() {
    let header = include_str!("../../kernels/planelink_kernel.h");
    let list = header.split_once("enum pl_format {").unwrap().1.split_once('}').unwrap().0;
    let names = list.split([',', ' ', '\n']).filter(|word| word.starts_with("PL_"));
    assert_eq!(Vec::from_iter(names), Vec::from_iter(Format::ALL.iter().map(|format| format.kernel_name())));
}
