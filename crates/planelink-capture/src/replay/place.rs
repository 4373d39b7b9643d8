//! Where a buffer lives during a replay, and copying to and from there.

use planelink_driver::Api;
use planelink_driver::raw::{self, Copy2d, Copy3dSide, CopySide, CudaCopy3d, HipCopy3d, Object};

use super::gpu::Gpu;
use crate::Result;
use crate::shape::Rows;

#[derive(Clone, Copy)]
pub enum Place {
    Linear(u64),
    Array {
        level: Object,
        rows: Rows,
        solid: bool,
    },
    /// A variable that a replacement module does not have.
    Absent,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Upload,
    Download,
}

impl Place {
    /// Copies between `bytes` and the same number at `offset`, and waits.
    ///
    /// # Safety
    /// The place is alive and that large.
    pub unsafe fn copy(self, gpu: &Gpu, direction: Direction, mut offset: u64, mut bytes: &mut [u8]) -> Result<()> {
        match self {
            Self::Absent => {}
            Self::Linear(address) => {
                match direction {
                    // SAFETY: by the caller, and `bytes` is left alone until the copy has ended.
                    Direction::Upload => unsafe { gpu.stream.upload(address + offset, bytes.as_ptr(), bytes.len()) },
                    // SAFETY: as above.
                    Direction::Download => unsafe {
                        gpu.stream.download(bytes.as_mut_ptr(), address + offset, bytes.len())
                    },
                }?;
                gpu.stream.synchronize()?;
            }
            Self::Array { level, rows, solid } => {
                while !bytes.is_empty() {
                    let part = Part::first(rows, offset, bytes.len() as u64);
                    let size = part.row_bytes * part.rows;
                    // SAFETY: the part lies within both the array and `bytes`.
                    unsafe { part.copy(gpu, direction, level, solid, bytes.as_mut_ptr()) }?;
                    (offset, bytes) = (offset + size, &mut bytes[size as usize..]);
                }
                gpu.context.synchronize()?;
            }
        }
        Ok(())
    }
}

/// A rectangle of an array: whole rows of one slice, or a piece of one row.
#[derive(Debug, PartialEq)]
struct Part {
    at: [u64; 3],
    row_bytes: u64,
    rows: u64,
}

impl Part {
    /// The largest rectangle at the start of a run of packed bytes.
    fn first(rows: Rows, offset: u64, size: u64) -> Self {
        let at = [offset % rows.bytes, offset / rows.bytes % rows.count, offset / rows.bytes / rows.count];
        if at[0] == 0 && size >= rows.bytes {
            Self { at, row_bytes: rows.bytes, rows: (size / rows.bytes).min(rows.count - at[1]) }
        } else {
            Self { at, row_bytes: size.min(rows.bytes - at[0]), rows: 1 }
        }
    }

    unsafe fn copy(&self, gpu: &Gpu, direction: Direction, array: Object, solid: bool, host: *mut u8) -> Result<()> {
        let Self { at: [x, y, z], row_bytes, rows } = *self;
        let hip = gpu.api() == Api::Hip;
        // On ZLUDA a 2D copy goes straight to HIP.
        let reaches_hip = hip || gpu.api() == Api::Zluda && !solid;
        let memory = if reaches_hip { raw::HIP_MEMORY_ARRAY } else { raw::CUDA_MEMORY_ARRAY };
        if solid {
            let [x_bytes, y, z, row_bytes, rows] = [x, y, z, row_bytes, rows].map(|number| number as usize);
            let there = (Copy3dSide { x_bytes, y, z, memory, array, ..Copy3dSide::default() }, [0; 2]);
            let here = Copy3dSide { memory: raw::MEMORY_HOST, host: host.cast(), ..Copy3dSide::default() };
            let (here, extent) = ((here, [row_bytes, rows]), [row_bytes, rows, 1]);
            let ((from, from_strides), (to, to_strides)) =
                if direction == Direction::Upload { (here, there) } else { (there, here) };
            // SAFETY: the caller vouches for the ranges.
            unsafe {
                match hip {
                    true => gpu.functions().hip_copy_3d(&HipCopy3d { from, from_strides, to, to_strides, extent }),
                    false => {
                        let copy = CudaCopy3d { from, from_strides, to, to_strides, extent, ..CudaCopy3d::default() };
                        gpu.functions().cuda_copy_3d(&copy)
                    }
                }
            }?;
        } else {
            let (row_bytes, rows) = (row_bytes as usize, rows as usize);
            let there = CopySide { x_bytes: x as usize, y: y as usize, memory, array, ..CopySide::default() };
            let here =
                CopySide { memory: raw::MEMORY_HOST, host: host.cast(), pitch: row_bytes, ..CopySide::default() };
            let (from, to) = if direction == Direction::Upload { (here, there) } else { (there, here) };
            // SAFETY: the caller vouches for the ranges.
            unsafe { gpu.functions().copy_2d(&Copy2d { from, to, row_bytes, rows }) }?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_stop_at_the_ends_of_rows_and_slices() {
        let rows = Rows { bytes: 10, count: 4, slices: 3 };
        assert_eq!(Part::first(rows, 14, 100), Part { at: [4, 1, 0], row_bytes: 6, rows: 1 });
        assert_eq!(Part::first(rows, 20, 94), Part { at: [0, 2, 0], row_bytes: 10, rows: 2 });
        assert_eq!(Part::first(rows, 110, 4), Part { at: [0, 3, 2], row_bytes: 4, rows: 1 });
    }
}
