//! The entry points that are Direct3D 12's alone.
//!
//! Arguments after the last that is needed are left out, as the caller removes them.

use std::ffi::c_void;

use super::common::{Out, export, requirements};
use crate::ngx::{
    capabilities::{Discovery, Requirement},
    code::Code,
    device::{Device, unhooked},
    registry,
};

/// A string or an adapter, neither of which is needed.
type Unused = *const c_void;

/// # Safety
/// The device is null or alive.
unsafe fn initialise(raw: *mut c_void) -> Result<(), Code> {
    if raw.is_null() {
        return Err(Code::INVALID_PARAMETER);
    }
    // SAFETY: the caller's promise.
    let open = || unhooked(|| unsafe { Device::open(raw) }).map_err(|why| Code::PLATFORM_ERROR.because(why));
    registry::initialise(|device| device.is(raw), open)
}

export! {
    "Init" fn init(_: u64, _: Unused, device: *mut c_void) {
        // SAFETY: NGX's contract.
        unsafe { initialise(device) }
    }

    "Init_Ext" fn init_ext(_: u64, _: Unused, device: *mut c_void) {
        // SAFETY: NGX's contract.
        unsafe { initialise(device) }
    }

    "Init_ProjectID" fn init_project(_: Unused, _: u32, _: Unused, _: Unused, device: *mut c_void) {
        // SAFETY: NGX's contract.
        unsafe { initialise(device) }
    }

    "GetFeatureRequirements" fn feature_requirements(_: Unused, discovery: Option<&Discovery>, place: Out<Requirement>) {
        // SAFETY: NGX's contract.
        unsafe { requirements(discovery, place) }
    }
}
