//! The shapes and formats of arrays.

use serde::{Deserialize, Serialize};

use crate::ValueType;

/// The size and format of an array, as in `CUDA_ARRAY3D_DESCRIPTOR`. A dimension that it lacks is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shape {
    /// Texels in a row.
    pub width: u64,
    /// Rows in a slice.
    pub height: u64,
    /// Slices or layers.
    pub depth: u64,
    /// A `CUarray_format`.
    pub format: u32,
    /// Channels in a texel.
    pub channels: u32,
    /// The `CUDA_ARRAY3D_` flags.
    pub flags: u32,
}

/// How an array's bytes lie in a capture. No count is zero, and their product fits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rows {
    pub bytes: u64,
    pub count: u64,
    pub slices: u64,
}

impl Rows {
    pub fn size(self) -> u64 {
        self.bytes * self.count * self.slices
    }
}

impl Shape {
    /// The type of one channel, unless the format is packed or compressed.
    pub fn value_type(&self) -> Option<ValueType> {
        Some(match self.format {
            0x01 | 0xc0..=0xc2 => ValueType::U8,
            0x02 | 0xc3..=0xc5 => ValueType::U16,
            0x03 => ValueType::U32,
            0x08 | 0xc6..=0xc8 => ValueType::I8,
            0x09 | 0xc9..=0xcb => ValueType::I16,
            0x0a => ValueType::I32,
            0x10 => ValueType::F16,
            0x20 => ValueType::F32,
            _ => return None,
        })
    }

    /// The bytes of a block, and the texels along its side.
    pub(crate) fn block(&self) -> Option<(u64, u64)> {
        match self.format {
            0x50 => Some((4, 1)),
            0x91 | 0x92 | 0x97 | 0x98 => Some((8, 4)),
            0x93..=0x96 | 0x99..=0x9e => Some((16, 4)),
            _ if matches!(self.channels, 1 | 2 | 4) => {
                Some((self.value_type()?.size() as u64 * u64::from(self.channels), 1))
            }
            _ => None,
        }
    }

    /// None for a format that we do not know, or a size that cannot be.
    pub(crate) fn rows(&self) -> Option<Rows> {
        let (block_bytes, side) = self.block()?;
        let bytes = self.width.div_ceil(side).checked_mul(block_bytes).filter(|&bytes| bytes > 0)?;
        let rows = Rows { bytes, count: self.height.max(1).div_ceil(side), slices: self.depth.max(1) };
        bytes.checked_mul(rows.count)?.checked_mul(rows.slices).map(|_| rows)
    }
}
