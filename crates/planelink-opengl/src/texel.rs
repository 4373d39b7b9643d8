//! OpenGL's internal formats.

use crate::names::*;

/// How each channel of a texel is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Kind {
    Unorm8,
    Srgb8,
    Unorm16,
    Snorm16,
    Float16,
    Float32,
    Uint8,
    Uint16,
    Uint32,
    Int32,
    Rgb10A2,
    Rg11B10,
    Depth16,
    Depth24,
    Depth24Stencil,
    Depth32,
    DepthFloat,
    DepthFloatStencil,
}

/// An internal format that has a size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Texel {
    /// How its channels are stored.
    pub kind: Kind,
    /// Stencil does not count.
    pub channels: u32,
}

/// For each kind: the bits of its first channel, the type of that, the type of a host's copy, and its formats of one to
/// four channels.
const KINDS: [(Kind, i32, u32, u32, [u32; 4]); 18] = [
    (Kind::Unorm8, 8, UNSIGNED_NORMALIZED, UNSIGNED_BYTE, [R8, RG8, RGB8, RGBA8]),
    (Kind::Srgb8, 8, SRGB, UNSIGNED_BYTE, [0, 0, SRGB8, SRGB8_ALPHA8]),
    (Kind::Unorm16, 16, UNSIGNED_NORMALIZED, UNSIGNED_SHORT, [R16, RG16, RGB16, RGBA16]),
    (Kind::Snorm16, 16, SIGNED_NORMALIZED, SHORT, [R16_SNORM, RG16_SNORM, RGB16_SNORM, RGBA16_SNORM]),
    (Kind::Float16, 16, FLOAT, HALF_FLOAT, [R16F, RG16F, RGB16F, RGBA16F]),
    (Kind::Float32, 32, FLOAT, FLOAT, [R32F, RG32F, RGB32F, RGBA32F]),
    (Kind::Uint8, 8, UNSIGNED_INT, UNSIGNED_BYTE, [R8UI, RG8UI, RGB8UI, RGBA8UI]),
    (Kind::Uint16, 16, UNSIGNED_INT, UNSIGNED_SHORT, [R16UI, RG16UI, RGB16UI, RGBA16UI]),
    (Kind::Uint32, 32, UNSIGNED_INT, UNSIGNED_INT, [R32UI, RG32UI, RGB32UI, RGBA32UI]),
    (Kind::Int32, 32, INT, INT, [R32I, RG32I, RGB32I, RGBA32I]),
    (Kind::Rgb10A2, 10, UNSIGNED_NORMALIZED, UNSIGNED_INT_2_10_10_10_REV, [0, 0, RGB10, RGB10_A2]),
    (Kind::Rg11B10, 11, FLOAT, UNSIGNED_INT_10F_11F_11F_REV, [0, 0, R11F_G11F_B10F, 0]),
    (Kind::Depth16, 16, UNSIGNED_NORMALIZED, UNSIGNED_SHORT, [DEPTH_COMPONENT16, 0, 0, 0]),
    (Kind::Depth24, 24, UNSIGNED_NORMALIZED, UNSIGNED_INT, [DEPTH_COMPONENT24, 0, 0, 0]),
    (Kind::Depth24Stencil, 24, UNSIGNED_NORMALIZED, UNSIGNED_INT_24_8, [DEPTH24_STENCIL8, 0, 0, 0]),
    (Kind::Depth32, 32, UNSIGNED_NORMALIZED, UNSIGNED_INT, [DEPTH_COMPONENT32, 0, 0, 0]),
    (Kind::DepthFloat, 32, FLOAT, FLOAT, [DEPTH_COMPONENT32F, 0, 0, 0]),
    (Kind::DepthFloatStencil, 32, FLOAT, FLOAT_32_UNSIGNED_INT_24_8_REV, [DEPTH32F_STENCIL8, 0, 0, 0]),
];

impl Kind {
    /// Whether it is depth.
    pub fn is_depth(self) -> bool {
        self as usize >= Self::Depth16 as usize
    }

    /// Whether a shader sees integers.
    pub fn is_integer(self) -> bool {
        matches!(self, Self::Uint8 | Self::Uint16 | Self::Uint32 | Self::Int32)
    }

    pub(crate) fn has_stencil(self) -> bool {
        matches!(self, Self::Depth24Stencil | Self::DepthFloatStencil)
    }

    /// The texel with this many channels.
    pub fn times(self, channels: u32) -> Texel {
        Texel { kind: self, channels }
    }
}

impl Texel {
    pub(crate) fn of(internal: u32) -> Option<Self> {
        let channels = |formats: &[u32]| formats.iter().position(|format| *format == internal && internal != 0);
        KINDS.iter().find_map(|(kind, .., formats)| Some(kind.times(channels(formats)? as u32 + 1)))
    }

    /// The format with these properties, as a framebuffer gives them.
    pub(crate) fn like(depth: bool, stencil: bool, bits: i32, of_type: u32, channels: u32) -> Option<Self> {
        let is_like = |row: &&(Kind, i32, u32, u32, [u32; 4])| {
            (row.0.is_depth(), row.0.has_stencil(), row.1, row.2) == (depth, stencil, bits, of_type)
        };
        KINDS.iter().find(is_like).map(|row| row.0.times(channels)).filter(|texel| texel.internal() != 0)
    }

    /// OpenGL's name for it, or 0 if it has none.
    pub fn internal(self) -> u32 {
        KINDS[self.kind as usize].4.get((self.channels as usize).wrapping_sub(1)).copied().unwrap_or(0)
    }

    /// The same with alpha, if it has three channels and could have four. GPUs draw to and share only those.
    pub fn padded(self) -> Self {
        if self.channels == 3 && self.kind != Kind::Rg11B10 { self.kind.times(4) } else { self }
    }

    /// The format and type of a host's copy, and the bytes of its texel.
    pub(crate) fn on_host(self) -> (u32, u32, usize) {
        let (_, bits, _, of_type, _) = KINDS[self.kind as usize];
        let formats = match self.kind {
            kind if kind.has_stencil() => [DEPTH_STENCIL; 4],
            kind if kind.is_depth() => [DEPTH_COMPONENT; 4],
            kind if kind.is_integer() => [RED_INTEGER, RG_INTEGER, RGB_INTEGER, RGBA_INTEGER],
            _ => [RED, RG, RGB, RGBA],
        };
        let bytes = match self.kind {
            Kind::DepthFloatStencil => 8,
            Kind::Rgb10A2 | Kind::Rg11B10 | Kind::Depth24 | Kind::Depth24Stencil => 4,
            _ => bits as usize / 8 * self.channels as usize,
        };
        (formats[self.channels.clamp(1, 4) as usize - 1], of_type, bytes)
    }
}

#[test]
fn each_format_has_one_texel() {
    for (index, (kind, .., formats)) in KINDS.into_iter().enumerate() {
        assert_eq!(kind as usize, index);
        formats
            .into_iter()
            .filter(|format| *format != 0)
            .for_each(|format| assert_eq!(Texel::of(format).unwrap().internal(), format));
    }
}
