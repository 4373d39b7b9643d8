//! Host memory that two processes map.

use std::{io, os::fd::OwnedFd};

use planelink_driver::Handle;
use rustix::{
    fs::{self, MemfdFlags, SealFlags},
    mm::{self, MapFlags, ProtFlags},
};

use crate::{Error, Result};

/// A mapping of a sealed memory file, which another process can map too.
pub struct SharedMemory {
    file: OwnedFd,
    start: usize,
    bytes: usize,
}

fn failure(error: impl Into<io::Error>) -> Error {
    Error::unavailable(format!("host memory could not be shared: {}", error.into()))
}

impl SharedMemory {
    /// Makes and maps zeroed memory.
    ///
    /// It is sealed, since reading a mapped file that the other process has shortened would end this one.
    pub fn new(bytes: u64) -> Result<Self> {
        let file = fs::memfd_create("planelink", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING).map_err(failure)?;
        fs::ftruncate(&file, bytes).map_err(failure)?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL).map_err(failure)?;
        Self::import(Handle::Fd(file), bytes)
    }

    /// Maps the first `bytes` of what another process exported. It refuses memory that is shorter, or could shrink.
    pub fn import(handle: Handle, bytes: u64) -> Result<Self> {
        let whole = |file: &OwnedFd| {
            fs::fcntl_get_seals(file).is_ok_and(|seals| seals.contains(SealFlags::SHRINK))
                && fs::fstat(file).is_ok_and(|found| found.st_size as u64 >= bytes)
        };
        let (file, bytes) = match (handle, usize::try_from(bytes)) {
            (Handle::Fd(file), Ok(bytes)) if whole(&file) => (file, bytes),
            _ => return Err(failure(io::Error::other(format!("the handle is not sealed memory of {bytes} bytes")))),
        };
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let start = unsafe { mm::mmap(std::ptr::null_mut(), bytes, access, MapFlags::SHARED, &file, 0) };
        Ok(Self { start: start.map_err(failure)?.expose_provenance(), file, bytes })
    }

    /// A handle to send to the other process.
    pub fn export(&self) -> Result<Handle> {
        self.file.try_clone().map(Handle::Fd).map_err(failure)
    }

    /// The first byte. The other process can change the memory at any time.
    pub fn start(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.start)
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and whoever uses it holds this.
        let _ = unsafe { mm::munmap(self.start().cast(), self.bytes) };
    }
}
