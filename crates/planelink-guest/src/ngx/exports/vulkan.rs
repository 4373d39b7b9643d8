//! The entry points that are Vulkan's alone.
//!
//! Arguments after the last that is needed are left out, as the caller removes them.

use std::ffi::c_void;

use ash::vk::{self, Handle as _};

use super::common::{Out, answer, create, export, requirements};
use crate::ngx::{
    capabilities::{Discovery, Requirement},
    code::Code,
    device::Device,
    gpu::Commands,
    parameters::Parameters,
    registry::{self, Handle},
};

/// A string, an instance or a physical device, none of which is needed.
type Unused = *const c_void;

/// # Safety
/// The device is null or alive.
unsafe fn initialise(raw: vk::Device) -> Result<(), Code> {
    if raw.is_null() {
        return Err(Code::INVALID_PARAMETER);
    }
    // SAFETY: the caller's promise.
    let open = || unsafe { Device::open(raw, shut_down) }.map_err(|why| Code::PLATFORM_ERROR.because(why));
    registry::initialise(|device| device.handle() == raw, open)
}

/// For a game that destroys its device without a `Shutdown`.
fn shut_down(destroyed: &Device) -> bool {
    registry::shut_down(|device| std::ptr::eq(device, destroyed))
}

/// The layer turns on all that is needed. A feature that we lack needs none either: callers ask for several at once,
/// and take a failure for one as a failure for all. The list is null where only its length is wanted.
///
/// # Safety
/// As for [`answer`].
unsafe fn no_extensions(
    discovery: Option<&Discovery>,
    count: Out<u32>,
    names: Out<&[vk::ExtensionProperties; 0]>,
) -> Result<(), Code> {
    discovery.ok_or(Code::INVALID_PARAMETER)?;
    // SAFETY: the caller's promise.
    unsafe { answer(count, || Ok(0)).and(names.map_or(Ok(()), |_| answer(names, || Ok(&[])))) }
}

export! {
    "Init" fn init(_: u64, _: Unused, _: Unused, _: Unused, device: vk::Device) {
        // SAFETY: NGX's contract.
        unsafe { initialise(device) }
    }

    "Init_Ext" fn init_ext(_: u64, _: Unused, _: Unused, _: Unused, device: vk::Device) {
        // SAFETY: NGX's contract.
        unsafe { initialise(device) }
    }

    "Init_Ext2" fn init_ext2(_: u64, _: Unused, _: Unused, _: Unused, device: vk::Device) {
        // SAFETY: NGX's contract.
        unsafe { initialise(device) }
    }

    "Init_ProjectID" fn init_project(_: Unused, _: u32, _: Unused, _: Unused, _: Unused, _: Unused, device: vk::Device) {
        // SAFETY: NGX's contract.
        unsafe { initialise(device) }
    }

    "Init_ProjectID_Ext" fn init_project_ext(_: Unused, _: u32, _: Unused, _: Unused, _: Unused, _: Unused, device: vk::Device) {
        // SAFETY: NGX's contract.
        unsafe { initialise(device) }
    }

    "CreateFeature1" fn create_on_device(_: Unused, list: Commands, feature: u32, parameters: Option<Parameters>, handle: Out<&Handle>) {
        // SAFETY: NGX's contract.
        unsafe { create(list, feature, parameters, handle) }
    }

    "GetFeatureRequirements" fn feature_requirements(_: Unused, _: Unused, discovery: Option<&Discovery>, place: Out<Requirement>) {
        // SAFETY: NGX's contract.
        unsafe { requirements(discovery, place) }
    }

    "GetFeatureInstanceExtensionRequirements" fn instance_extensions(
        discovery: Option<&Discovery>,
        count: Out<u32>,
        names: Out<&[vk::ExtensionProperties; 0]>,
    ) {
        // SAFETY: NGX's contract.
        unsafe { no_extensions(discovery, count, names) }
    }

    "GetFeatureDeviceExtensionRequirements" fn device_extensions(
        _: Unused,
        _: Unused,
        discovery: Option<&Discovery>,
        count: Out<u32>,
        names: Out<&[vk::ExtensionProperties; 0]>,
    ) {
        // SAFETY: NGX's contract.
        unsafe { no_extensions(discovery, count, names) }
    }
}
