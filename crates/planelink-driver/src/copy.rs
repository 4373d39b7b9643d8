//! Copies and fills.

use crate::raw::{self, Copy2d, CopySide, Object};
use crate::{Api, Array, Context, Result, Stream};

/// One end of a 2D copy.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Place<'a> {
    /// Host memory.
    Host {
        /// The first row.
        pointer: *mut u8,
        /// Bytes from one row to the next.
        pitch: usize,
    },
    /// Linear device memory.
    Device {
        /// The first row.
        address: u64,
        /// Bytes from one row to the next.
        pitch: usize,
    },
    /// An array, from its first texel.
    Array(&'a Array),
}

impl Place<'_> {
    fn side(self, context: &Context) -> Result<CopySide> {
        let none = CopySide::default();
        Ok(match self {
            Self::Host { pointer, pitch } => CopySide { memory: raw::MEMORY_HOST, host: pointer.cast(), pitch, ..none },
            Self::Device { address, pitch } => CopySide { memory: raw::MEMORY_DEVICE, device: address, pitch, ..none },
            Self::Array(array) => {
                context.owns(array.context(), "copy an array")?;
                let memory = if context.api() == Api::Cuda { raw::CUDA_MEMORY_ARRAY } else { raw::HIP_MEMORY_ARRAY };
                CopySide { memory, array: Object(array.raw()), ..none }
            }
        })
    }
}

impl Context {
    /// Copies `rows` of `row_bytes` on the default stream. A copy that ends in device memory may still be running on
    /// return, until [`Context::synchronize`].
    ///
    /// # Safety
    /// As for [`Stream::copy`].
    pub unsafe fn copy_2d(&self, dst: Place<'_>, src: Place<'_>, row_bytes: usize, rows: usize) -> Result<()> {
        let copy = Copy2d { from: src.side(self)?, to: dst.side(self)?, row_bytes, rows };
        // SAFETY: the caller vouches for both ends.
        self.call(|functions| unsafe { functions.copy_2d(&copy) })
    }
}

impl Stream {
    /// Queues a copy from the host to the device.
    ///
    /// # Safety
    /// As for [`Stream::copy`].
    pub unsafe fn upload(&self, dst: u64, src: *const u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for both ranges.
        self.context.call(|functions| unsafe { functions.upload(dst, src.cast(), bytes, self.raw) })
    }

    /// Queues a copy from the device to the host.
    ///
    /// # Safety
    /// As for [`Stream::copy`].
    pub unsafe fn download(&self, dst: *mut u8, src: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for both ranges.
        self.context.call(|functions| unsafe { functions.download(dst.cast(), src, bytes, self.raw) })
    }

    /// Queues a copy within the device.
    ///
    /// # Safety
    /// Both ranges are valid and apart. Until the copy has finished they stay allocated, nothing writes the source,
    /// and nothing else touches the destination.
    pub unsafe fn copy(&self, dst: u64, src: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for both ranges.
        self.context.call(|functions| unsafe { functions.copy(dst, src, bytes, self.raw) })
    }

    /// Queues setting every byte of a device range.
    ///
    /// # Safety
    /// As for the destination of [`Stream::copy`].
    pub unsafe fn fill(&self, dst: u64, byte: u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the range.
        self.context.call(|functions| unsafe { functions.fill(dst, byte, bytes, self.raw) })
    }

    /// Queues a copy of `rows` of `row_bytes`.
    ///
    /// # Safety
    /// As for [`Stream::copy`].
    pub unsafe fn copy_2d(&self, dst: Place<'_>, src: Place<'_>, row_bytes: usize, rows: usize) -> Result<()> {
        let copy = Copy2d { from: src.side(&self.context)?, to: dst.side(&self.context)?, row_bytes, rows };
        // SAFETY: the caller vouches for both ends.
        self.context.call(|functions| unsafe { functions.copy_2d_async(&copy, self.raw) })
    }
}
