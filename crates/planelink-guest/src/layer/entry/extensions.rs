//! Offers a game with DLSS the two extensions that NGX's loader tells it to enable, where the driver lacks them.
//!
//! Only NVIDIA's own upscaler would use them. So they are taken out again as the device is made, and a program that
//! does call them gets an error.

use std::ffi::{CStr, c_char};

use ash::{nvx, vk};

use crate::{
    layer::instance::{INSTANCES, Instance},
    settings,
};

const NAMES: [&CStr; 2] = [nvx::binary_import::NAME, nvx::image_view_handle::NAME];

/// Under Wine the game's calls go to `nvngx.dll`, and vkd3d-proton would rely on the extensions.
pub fn are_wanted() -> bool {
    settings::current().is_some_and(|settings| settings.ngx) && !super::is_under_wine()
}

fn missing(offered: &[vk::ExtensionProperties]) -> Vec<&'static CStr> {
    NAMES.into_iter().filter(|name| offered.iter().all(|other| other.extension_name_as_c_str() != Ok(name))).collect()
}

/// The names that the driver is to get.
///
/// # Safety
/// The physical device is the instance's, and each is a string.
pub unsafe fn without_ours(
    instance: &Instance,
    physical: vk::PhysicalDevice,
    names: &[*const c_char],
) -> Vec<*const c_char> {
    // SAFETY: the caller's promise.
    unsafe {
        let offered = are_wanted().then(|| instance.raw.enumerate_device_extension_properties(physical).ok()).flatten();
        let ours = offered.map(|offered| missing(&offered)).unwrap_or_default();
        names.iter().copied().filter(|name| !ours.contains(&CStr::from_ptr(*name))).collect()
    }
}

pub unsafe extern "system" fn enumerate(
    physical: vk::PhysicalDevice,
    layer: *const c_char,
    count: *mut u32,
    found: *mut vk::ExtensionProperties,
) -> vk::Result {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(instance) = INSTANCES.get(physical) else { return vk::Result::ERROR_UNKNOWN };
        if !layer.is_null() {
            return (instance.raw.fp_v1_0().enumerate_device_extension_properties)(physical, layer, count, found);
        }
        let mut all = match instance.raw.enumerate_device_extension_properties(physical) {
            Ok(all) => all,
            Err(code) => return code,
        };
        let first = vk::ExtensionProperties::default().spec_version(1);
        all.extend(missing(&all).into_iter().flat_map(|name| first.extension_name(name)));
        let given = if found.is_null() { all.len() } else { all.len().min(*count as usize) };
        if !found.is_null() {
            found.copy_from(all.as_ptr(), given);
        }
        *count = given as u32;
        if given < all.len() { vk::Result::INCOMPLETE } else { vk::Result::SUCCESS }
    }
}

pub unsafe extern "system" fn create_module(
    _: vk::Device,
    _: *const vk::CuModuleCreateInfoNVX<'_>,
    _: *const vk::AllocationCallbacks<'_>,
    _: *mut vk::CuModuleNVX,
) -> vk::Result {
    vk::Result::ERROR_INITIALIZATION_FAILED
}

pub unsafe extern "system" fn view_handle(_: vk::Device, _: *const vk::ImageViewHandleInfoNVX<'_>) -> u32 {
    0
}

pub unsafe extern "system" fn view_address(
    _: vk::Device,
    _: vk::ImageView,
    _: *mut vk::ImageViewAddressPropertiesNVX<'_>,
) -> vk::Result {
    vk::Result::ERROR_UNKNOWN
}
