//! A program's instances.

use std::{
    collections::HashMap,
    ffi::{CStr, c_char, c_void},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use ash::{khr, vk};

use crate::{
    SETTINGS, device, exit, items,
    loader::{Layers, Registry},
    surface::Told,
};

pub static ALL: Registry<Instance> = Registry::new();

/// The functions are those of the next layer.
pub struct Instance {
    pub raw: ash::Instance,
    pub get_proc_addr: vk::PFN_vkGetInstanceProcAddr,
    pub surface: khr::surface::InstanceFn,
    pub surface2: khr::get_surface_capabilities2::InstanceFn,
    pub has_vulkan12: bool,
    /// One of its devices could not be destroyed, as work was still using it.
    pub has_leaked: AtomicBool,
    pub told: Mutex<HashMap<vk::SurfaceKHR, Told>>,
}

/// # Safety
/// There are `count` names.
pub unsafe fn has_name(names: *const *const c_char, count: u32, wanted: &CStr) -> bool {
    // SAFETY: the caller's promise.
    unsafe { items(names, count).iter().any(|name| CStr::from_ptr(*name) == wanted) }
}

pub unsafe extern "system" fn create(
    info: *const vk::InstanceCreateInfo<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    made: *mut vk::Instance,
) -> vk::Result {
    // SAFETY: Vulkan's contract, and the loader's.
    unsafe {
        let info = &*info;
        let Some(layers) = Layers::of(info.p_next, vk::StructureType::LOADER_INSTANCE_CREATE_INFO) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let get_proc_addr = layers.next.get_instance_proc_addr;
        let Some(next) = get_proc_addr(vk::Instance::null(), c"vkCreateInstance".as_ptr()) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let attempt = |info: &vk::InstanceCreateInfo<'_>| {
            layers.advance();
            std::mem::transmute::<unsafe extern "system" fn(), vk::PFN_vkCreateInstance>(next)(info, allocator, made)
        };

        let own = info.p_application_info.as_ref().copied().unwrap_or_default();
        let presents = has_name(info.pp_enabled_extension_names, info.enabled_extension_count, khr::surface::NAME);
        let is_raised = SETTINGS.as_ref().is_some_and(|settings| presents || settings.ngx)
            && own.api_version < vk::API_VERSION_1_2
            && attempt(&info.application_info(&own.api_version(vk::API_VERSION_1_2))) == vk::Result::SUCCESS;
        if !is_raised && let Err(code) = attempt(info).result() {
            return code;
        }
        let load = |name: &CStr| match name == c"vkGetDeviceProcAddr" {
            true => device::next_proc_addr as *const c_void,
            false => get_proc_addr(*made, name.as_ptr()).map_or(std::ptr::null(), |function| function as *const c_void),
        };
        let instance = Instance {
            raw: ash::Instance::load_with(load, *made),
            get_proc_addr,
            surface: khr::surface::InstanceFn::load(load),
            surface2: khr::get_surface_capabilities2::InstanceFn::load(load),
            has_vulkan12: is_raised || own.api_version >= vk::API_VERSION_1_2,
            has_leaked: AtomicBool::new(false),
            told: Mutex::default(),
        };
        ALL.add(*made, instance);
    }
    exit::watch();
    vk::Result::SUCCESS
}

pub unsafe extern "system" fn destroy(handle: vk::Instance, allocator: *const vk::AllocationCallbacks<'_>) {
    // SAFETY: Vulkan's contract.
    let Some(instance) = (unsafe { ALL.get(handle) }) else { return };
    // The driver is about to be unloaded, under any device that the program has not destroyed.
    let forgotten = device::ALL.all().into_iter().filter(|device| Arc::ptr_eq(&device.instance, &instance));
    forgotten.for_each(|device| _ = device::close(&device));
    ALL.remove(&instance);
    if !instance.has_leaked.load(Ordering::SeqCst) {
        // SAFETY: Vulkan's contract.
        unsafe { (instance.raw.fp_v1_0().destroy_instance)(handle, allocator) };
    }
}
