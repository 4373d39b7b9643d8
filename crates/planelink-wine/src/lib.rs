//! The bridge: a DLL that gives Windows programs under Wine the Linux CUDA, HIP or ZLUDA.
//!
//! It is Linux code with Windows entry points. `scripts/package` links it into `planelink_wine.dll`, and exports
//! each function `win_NAME` as `NAME`. The `planelink_*` exports are private to planelink's own Windows side, which
//! checks their version. The rest serve clients of d4r's bridge.
//!
//! This crate is internal, and makes no promise of stability.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod d4r;
mod memory;
mod objects;
mod pci;
mod thunks;
mod transport;

use std::{
    ffi::{CStr, OsStr, c_char, c_void},
    os::{
        fd::{FromRawFd, IntoRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::PathBuf,
};

use libloading::os::unix;
use planelink_driver::raw::Library;

const VERSION: u32 = 1;

/// Where a call that fails leaves its reason, ended by a NUL.
type Reason = [u8; 512];

fn explain(reason: &mut Reason, text: &str) {
    let length = text.floor_char_boundary(reason.len() - 1);
    reason[..length].copy_from_slice(&text.as_bytes()[..length]);
    reason[length] = 0;
}

/// Wine calls this as threads and the process come and go. The Linux loader has done all that is needed.
#[unsafe(no_mangle)]
extern "win64" fn planelink_dll_main(_module: *mut c_void, _reason: u32, _reserved: *mut c_void) -> i32 {
    1
}

#[unsafe(no_mangle)]
extern "win64" fn win_planelink_version() -> u32 {
    VERSION
}

/// Opens a Linux library for good. Without `load`, it only finds one that is loaded already.
#[unsafe(no_mangle)]
unsafe extern "win64" fn win_planelink_open(path: *const c_char, load: bool, reason: &mut Reason) -> *mut c_void {
    // SAFETY: the caller passes a string.
    let mut path = PathBuf::from(OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()));
    if load {
        // SAFETY: the caller vouches for the library.
        match unsafe { Library::open(&path) } {
            Ok(library) => path = library.path().into(),
            Err(error) => {
                explain(reason, error.to_string().trim_start_matches("load: "));
                return std::ptr::null_mut();
            }
        }
    }
    // SAFETY: nothing is loaded, so no initialiser runs.
    unsafe { unix::Library::open(Some(&path), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }
        .map_or(std::ptr::null_mut(), unix::Library::into_raw)
}

/// A function of an opened library, with the Windows calling convention, or null.
#[unsafe(no_mangle)]
unsafe extern "win64" fn win_planelink_function(library: *mut c_void, name: *const c_char) -> *const c_void {
    // SAFETY: the caller passes a library that it opened here, and a string.
    thunks::for_function(unsafe { libc::dlsym(library, name) })
}

/// Whether the memory of a Vulkan device can be exported.
#[unsafe(no_mangle)]
unsafe extern "win64" fn win_planelink_check(device: u64, reason: &mut Reason) -> bool {
    // SAFETY: the caller keeps the device alive.
    unsafe { memory::exporter(device) }.map_err(|text| explain(reason, &text)).is_ok()
}

/// A new Linux descriptor for exportable Vulkan memory, or -1.
#[unsafe(no_mangle)]
unsafe extern "win64" fn win_planelink_export(device: u64, allocation: u64, reason: &mut Reason) -> i32 {
    // SAFETY: the caller passes a live, exportable allocation of the device.
    match unsafe { memory::export(device, allocation) } {
        Ok(fd) => fd.into_raw_fd(),
        Err(text) => {
            explain(reason, &text);
            -1
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "win64" fn win_planelink_close(fd: i32) {
    // SAFETY: the caller gives back a descriptor that it owns.
    drop(unsafe { OwnedFd::from_raw_fd(fd) });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_reason_is_cut_between_characters() {
        let mut reason = [1; 512];
        explain(&mut reason, &"é".repeat(400));
        assert_eq!(CStr::from_bytes_until_nul(&reason).unwrap().to_str(), Ok(&*"é".repeat(255)));
    }
}
