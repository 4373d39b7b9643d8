//! Creates and destroys instances. One that may get work is raised to Vulkan 1.2, if the driver allows.

use std::sync::{Arc, atomic::Ordering};

use ash::{khr, vk};

use super::device::next_proc_addr;
use crate::{
    layer::{
        arrays::has_name,
        exit,
        instance::{INSTANCES, Instance},
        loader::Layers,
        state::DEVICES,
    },
    report::Event,
    settings,
};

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

        let application = info.p_application_info.as_ref().copied().unwrap_or_default();
        let presents = has_name(info.pp_enabled_extension_names, info.enabled_extension_count, khr::surface::NAME);
        let is_raised = settings::current().is_some_and(|settings| presents || settings.ngx)
            && application.api_version < vk::API_VERSION_1_2
            && attempt(&info.application_info(&application.api_version(vk::API_VERSION_1_2))) == vk::Result::SUCCESS;
        if !is_raised && let Err(code) = attempt(info).result() {
            return code;
        }
        let has_vulkan12 = is_raised || application.api_version >= vk::API_VERSION_1_2;
        INSTANCES.add(*made, Arc::new(Instance::new(*made, get_proc_addr, next_proc_addr, has_vulkan12)));
    }
    exit::watch();
    Event::Instance.tell();
    vk::Result::SUCCESS
}

pub unsafe extern "system" fn destroy(handle: vk::Instance, allocator: *const vk::AllocationCallbacks<'_>) {
    // SAFETY: Vulkan's contract.
    let Some(instance) = (unsafe { INSTANCES.get(handle) }) else { return };
    // The driver is about to be unloaded, under any device that the program has not destroyed.
    let forgotten = DEVICES.all().into_iter().filter(|state| Arc::ptr_eq(&state.device.instance, &instance));
    // SAFETY: a program cannot use a device once its instance is gone.
    forgotten.for_each(|state| _ = unsafe { state.close() });
    INSTANCES.remove(&instance);
    if !instance.has_leaked.load(Ordering::SeqCst) {
        // SAFETY: Vulkan's contract.
        unsafe { (instance.raw.fp_v1_0().destroy_instance)(handle, allocator) };
    }
}
