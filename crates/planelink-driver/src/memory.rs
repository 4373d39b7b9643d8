//! Device memory, and host memory that the device can reach directly.

use std::ops::{Deref, DerefMut};

use crate::raw::Object;
use crate::{Context, Error, Result};

/// Refuses sizes on which the drivers disagree: CUDA fails on zero, and HIP returns a null pointer.
fn length(call: &'static str, bytes: u64) -> Result<usize> {
    match isize::try_from(bytes) {
        Ok(length @ 1..) => Ok(length as usize),
        _ => Err(Error::refused(call, format!("cannot allocate {bytes} bytes"))),
    }
}

/// Linear device memory, with undefined contents at first. Dropping it may wait for all of the device's work.
#[derive(Debug)]
pub struct DeviceBuffer {
    context: Context,
    address: u64,
    size: u64,
}

impl DeviceBuffer {
    /// Allocates `bytes`, which must not be zero.
    pub fn new(context: &Context, bytes: u64) -> Result<Self> {
        let length = length(context.functions().allocate.name(), bytes)?;
        // SAFETY: the destination is writable.
        let address = context.create(|functions, address| unsafe { functions.allocate(address, length) })?;
        Ok(Self { context: context.clone(), address, size: bytes })
    }

    /// Its device address.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }
}

impl Drop for DeviceBuffer {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours, and whoever queued work on it promised that it outlives that work.
        self.context.release(|functions| unsafe { functions.free(self.address) });
    }
}

/// Page-locked host memory, zeroed at first, which copies reach at full speed. It dereferences to its bytes.
#[derive(Debug)]
pub struct PinnedBuffer {
    context: Context,
    pointer: Object,
    length: usize,
}

impl PinnedBuffer {
    /// Allocates `bytes`, which must not be zero.
    pub fn new(context: &Context, bytes: usize) -> Result<Self> {
        let length = length(context.functions().host_allocate.name(), bytes as u64)?;
        // SAFETY: the destination is writable.
        let pointer = Object(context.create(|functions, out| unsafe { functions.host_allocate(out, length, 0) })?);
        // SAFETY: the driver allocated this many bytes.
        unsafe { pointer.0.cast::<u8>().write_bytes(0, length) };
        Ok(Self { context: context.clone(), pointer, length })
    }

    /// Its start, for queued copies. Make no slice of the buffer while one is writing to it.
    pub fn pointer(&self) -> *mut u8 {
        self.pointer.0.cast()
    }
}

impl Deref for PinnedBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are ours and initialised.
        unsafe { std::slice::from_raw_parts(self.pointer(), self.length) }
    }
}

impl DerefMut for PinnedBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: the bytes are ours, initialised and borrowed uniquely.
        unsafe { std::slice::from_raw_parts_mut(self.pointer(), self.length) }
    }
}

impl Drop for PinnedBuffer {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours.
        self.context.release(|functions| unsafe { functions.host_free(self.pointer.0) });
    }
}

/// Keeps a range of the caller's memory page-locked, so that copies to and from it are fast and asynchronous.
#[derive(Debug)]
pub struct HostRegistration {
    context: Context,
    pointer: Object,
}

impl HostRegistration {
    /// Locks `bytes` at `pointer`. Some mappings of device memory cannot be locked; copies work without it.
    ///
    /// # Safety
    /// The range stays mapped until the registration is dropped.
    pub unsafe fn new(context: &Context, pointer: *mut u8, bytes: usize) -> Result<Self> {
        let importer = context.driver().importer();
        // SAFETY: the caller vouches for the range.
        context.call(|_| unsafe { importer.host_register(pointer.cast(), bytes, 0) })?;
        Ok(Self { context: context.clone(), pointer: Object(pointer.cast()) })
    }
}

impl Drop for HostRegistration {
    fn drop(&mut self) {
        // SAFETY: the range was registered by us, and is still mapped.
        self.context.release(|_| unsafe { self.context.driver().importer().host_unregister(self.pointer.0) });
    }
}
