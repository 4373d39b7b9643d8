//! A program's instances.
//!
//! An instance has the next layer's functions, so a call through it never comes back to us.

use std::{
    ffi::{CStr, c_void},
    sync::atomic::AtomicBool,
};

use ash::{khr, vk};

use super::{
    loader::Registry,
    surface::{Creators, Surfaces},
};

/// Found by an instance or a physical device.
pub static INSTANCES: Registry<Instance> = Registry::new();

pub struct Instance {
    pub raw: ash::Instance,
    pub get_proc_addr: vk::PFN_vkGetInstanceProcAddr,
    pub surface: khr::surface::InstanceFn,
    pub creators: Creators,
    pub has_vulkan12: bool,
    /// One of its devices could not be destroyed, as work was still using it.
    pub has_leaked: AtomicBool,
    pub surfaces: Surfaces,
}

impl Instance {
    /// The library gets `get_device_proc_addr` in place of the next layer's, which an instance cannot give.
    ///
    /// # Safety
    /// The next layer has just made the instance, and `get_proc_addr` is that layer's.
    pub unsafe fn new(
        handle: vk::Instance,
        get_proc_addr: vk::PFN_vkGetInstanceProcAddr,
        get_device_proc_addr: vk::PFN_vkGetDeviceProcAddr,
        has_vulkan12: bool,
    ) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let load = |name: &CStr| match name == c"vkGetDeviceProcAddr" {
                true => get_device_proc_addr as *const c_void,
                false => {
                    get_proc_addr(handle, name.as_ptr()).map_or(std::ptr::null(), |function| function as *const c_void)
                }
            };
            Self {
                raw: ash::Instance::load_with(load, handle),
                get_proc_addr,
                surface: khr::surface::InstanceFn::load(load),
                creators: Creators {
                    xcb: khr::xcb_surface::InstanceFn::load(load),
                    xlib: khr::xlib_surface::InstanceFn::load(load),
                    wayland: khr::wayland_surface::InstanceFn::load(load),
                },
                has_vulkan12,
                has_leaked: AtomicBool::new(false),
                surfaces: Surfaces::default(),
            }
        }
    }
}
