//! Texel formats.

mod codec;
mod in_shaders;

/// How a texel's channels are stored. The copy shader has the same numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Unorm8,
    Srgb8,
    Unorm16,
    Snorm16,
    Float16,
    Float32,
    Uint32,
    Rgb10A2,
    Rg11B10,
    Unorm24,
}

macro_rules! formats {
    ($($name:ident = $code:literal, $encoding:ident, $channels:literal, $bytes:literal, $doc:literal;)*) => {
        /// The format of a texture or a plane. The numbers are the codes in the kernel header.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u16)]
        #[non_exhaustive]
        pub enum Format {
            $(#[doc = $doc] $name = $code,)*
        }

        impl Format {
            /// Every format.
            pub const ALL: &[Format] = &[$(Self::$name),*];

            /// The size of a texel. For a depth-stencil format it is that of the depth alone.
            pub const fn texel_bytes(self) -> u32 {
                match self { $(Self::$name => $bytes),* }
            }

            /// The number of channels.
            pub const fn channels(self) -> u32 {
                match self { $(Self::$name => $channels),* }
            }

            pub(crate) const fn encoding(self) -> Encoding {
                match self { $(Self::$name => Encoding::$encoding),* }
            }
        }
    };
}

formats! {
    R8Unorm = 1, Unorm8, 1, 1, "One 8-bit channel, 0 to 1.";
    R8Srgb = 2, Srgb8, 1, 1, "One 8-bit sRGB channel.";
    Rg8Unorm = 3, Unorm8, 2, 2, "Two 8-bit channels, 0 to 1.";
    Rg8Srgb = 4, Srgb8, 2, 2, "Two 8-bit sRGB channels.";
    Rgba8Unorm = 5, Unorm8, 4, 4, "Four 8-bit channels, 0 to 1.";
    Rgba8Srgb = 6, Srgb8, 4, 4, "Three 8-bit sRGB channels and linear alpha.";
    Bgra8Unorm = 7, Unorm8, 4, 4, "Four 8-bit channels, 0 to 1, blue first.";
    Bgra8Srgb = 8, Srgb8, 4, 4, "Three 8-bit sRGB channels, blue first, and linear alpha.";
    R16Unorm = 9, Unorm16, 1, 2, "One 16-bit channel, 0 to 1.";
    Rg16Unorm = 10, Unorm16, 2, 4, "Two 16-bit channels, 0 to 1.";
    Rgba16Unorm = 11, Unorm16, 4, 8, "Four 16-bit channels, 0 to 1.";
    R16Snorm = 12, Snorm16, 1, 2, "One 16-bit channel, -1 to 1.";
    Rg16Snorm = 13, Snorm16, 2, 4, "Two 16-bit channels, -1 to 1.";
    Rgba16Snorm = 14, Snorm16, 4, 8, "Four 16-bit channels, -1 to 1.";
    R16Float = 15, Float16, 1, 2, "One 16-bit float.";
    Rg16Float = 16, Float16, 2, 4, "Two 16-bit floats.";
    Rgba16Float = 17, Float16, 4, 8, "Four 16-bit floats.";
    R32Float = 18, Float32, 1, 4, "One 32-bit float.";
    Rg32Float = 19, Float32, 2, 8, "Two 32-bit floats.";
    Rgba32Float = 20, Float32, 4, 16, "Four 32-bit floats.";
    R32Uint = 21, Uint32, 1, 4, "One 32-bit unsigned integer.";
    Rgb10A2Unorm = 22, Rgb10A2, 4, 4, "Three 10-bit channels and 2-bit alpha, red in the low bits.";
    Rg11B10Float = 23, Rg11B10, 3, 4, "Unsigned floats of 11, 11 and 10 bits, red in the low bits.";
    D16Unorm = 24, Unorm16, 1, 2, "16-bit depth.";
    D24UnormS8 = 25, Unorm24, 1, 4, "Depth in the low 24 bits of a word whose top byte is undefined. Stencil is untouched.";
    D32Float = 26, Float32, 1, 4, "32-bit float depth.";
    D32FloatS8 = 27, Float32, 1, 4, "32-bit float depth. Stencil is untouched.";
}

impl Format {
    /// Whether its colours are floats, which can lie outside 0 to 1.
    pub fn has_floats(self) -> bool {
        use Format::*;
        matches!(self, R16Float | Rg16Float | Rgba16Float | R32Float | Rg32Float | Rgba32Float | Rg11B10Float)
    }

    /// Whether this is a depth format.
    pub const fn is_depth(self) -> bool {
        matches!(self, Self::D16Unorm | Self::D24UnormS8 | Self::D32Float | Self::D32FloatS8)
    }

    /// The format with the same bits and no sRGB curve.
    pub const fn without_srgb(self) -> Self {
        match self {
            Self::R8Srgb => Self::R8Unorm,
            Self::Rg8Srgb => Self::Rg8Unorm,
            Self::Rgba8Srgb => Self::Rgba8Unorm,
            Self::Bgra8Srgb => Self::Bgra8Unorm,
            other => other,
        }
    }

    pub(crate) const fn has_stencil(self) -> bool {
        matches!(self, Self::D24UnormS8 | Self::D32FloatS8)
    }

    pub(crate) const fn is_blue_first(self) -> bool {
        matches!(self, Self::Bgra8Unorm | Self::Bgra8Srgb)
    }

    /// The size of one channel, unless the channels share a word.
    pub(crate) const fn channel_bytes(self) -> Option<u32> {
        match self.encoding() {
            Encoding::Rgb10A2 | Encoding::Rg11B10 => None,
            _ => Some(self.texel_bytes() / self.channels()),
        }
    }
}
