//! Turns a Windows program's Vulkan memory into a Linux file descriptor.

use std::{
    ffi::{c_char, c_void},
    os::fd::{FromRawFd, OwnedFd},
    ptr,
};

use libloading::os::unix::{Library, RTLD_NOW};

use crate::objects;

const STRUCTURE_TYPE_MEMORY_GET_FD_INFO: u32 = 1_000_074_002;
const HANDLE_TYPE_OPAQUE_FD: u32 = 1;

#[repr(C)]
pub struct MemoryGetFdInfo {
    structure_type: u32,
    next: *const c_void,
    memory: u64,
    handle_type: u32,
}

type GetMemoryFd = unsafe extern "C" fn(u64, &MemoryGetFdInfo, &mut i32) -> i32;
type GetDeviceProcAddr = unsafe extern "C" fn(u64, *const c_char) -> Option<GetMemoryFd>;

/// The Vulkan loader, which Wine has loaded already.
pub fn loader() -> Result<Library, &'static str> {
    // SAFETY: nothing is loaded, so no initialiser runs.
    unsafe { Library::open(Some("libvulkan.so.1"), RTLD_NOW | libc::RTLD_NOLOAD) }
        .map_err(|_| "Wine has not loaded libvulkan.so.1")
}

/// The host's device, and its function that exports memory.
///
/// # Safety
/// If the handle is a device at all, it stays alive.
pub unsafe fn exporter(device: u64) -> Result<(u64, GetMemoryFd), String> {
    let device = objects::host_device(device)?;
    // SAFETY: `device` has one of the loader's dispatch tables.
    let get_fd = unsafe {
        let loader = loader()?;
        let find = loader.get::<GetDeviceProcAddr>(b"vkGetDeviceProcAddr\0").map_err(|error| error.to_string())?;
        find(device, c"vkGetMemoryFdKHR".as_ptr())
    };
    Ok((device, get_fd.ok_or("this Wine does not export Vulkan memory to Linux")?))
}

/// # Safety
/// If the handles are Wine's at all, `memory` is a live, exportable allocation of `device`.
pub unsafe fn export(device: u64, memory: u64) -> Result<OwnedFd, String> {
    // SAFETY: passed on to the caller.
    let ((device, get_fd), memory) = (unsafe { exporter(device) }?, objects::host_memory(memory)?);
    let structure_type = STRUCTURE_TYPE_MEMORY_GET_FD_INFO;
    let info = MemoryGetFdInfo { structure_type, next: ptr::null(), memory, handle_type: HANDLE_TYPE_OPAQUE_FD };
    let mut fd = -1;
    // SAFETY: the handles are the host's own for what the caller vouches for. On success the descriptor is ours.
    unsafe {
        match get_fd(device, &info, &mut fd) {
            0 if fd >= 0 => Ok(OwnedFd::from_raw_fd(fd)),
            code => Err(format!("vkGetMemoryFdKHR gave no descriptor (VkResult {code})")),
        }
    }
}
