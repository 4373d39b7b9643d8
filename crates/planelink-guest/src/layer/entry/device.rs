//! Creates and destroys devices, and has the two functions that our own calls on a device go through.

use std::{
    ffi::{c_char, c_void},
    sync::Arc,
};

use ash::{khr, vk};

use crate::{
    layer::{
        arrays::{has_name, items},
        device::{self, Device},
        instance::INSTANCES,
        loader::{self, Layers},
        state::{DEVICES, DeviceState, Role},
    },
    log::guarded,
    settings,
};

pub unsafe extern "system" fn create(
    physical: vk::PhysicalDevice,
    info: *const vk::DeviceCreateInfo<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    made: *mut vk::Device,
) -> vk::Result {
    // SAFETY: Vulkan's contract, and the loader's.
    let create = || unsafe {
        let (info, instance) = (&*info, INSTANCES.get(physical)?);
        let layers = Layers::of(info.p_next, vk::StructureType::LOADER_DEVICE_CREATE_INFO)?;
        let get_proc_addr = layers.next.get_device_proc_addr?;
        let next = (layers.next.get_instance_proc_addr)(instance.raw.handle(), c"vkCreateDevice".as_ptr())?;
        let next = std::mem::transmute::<unsafe extern "system" fn(), vk::PFN_vkCreateDevice>(next);
        let attempt = |info: &vk::DeviceCreateInfo<'_>| next(physical, info, allocator, made);

        let asked = items(info.pp_enabled_extension_names, info.enabled_extension_count);
        let names = super::extensions::without_ours(&instance, physical, asked);
        let info = &info.enabled_extension_names(&names);
        let role = match settings::current() {
            Some(settings) if settings.ngx => Role::Ngx,
            Some(_) if has_name(names.as_ptr(), names.len() as u32, khr::swapchain::NAME) => Role::Presenting,
            _ => Role::Idle,
        };
        // The first attempt has a copy of the list of layers, so the second finds it as it is now.
        layers.advance();
        let enabled = (role != Role::Idle)
            .then(|| guarded(|| device::create_with_more(&instance, physical, info, attempt)))
            .flatten();
        let enabled = enabled.unwrap_or_else(|| Err("the device is as the program made it".into()));
        if enabled.is_err()
            && let Err(code) = attempt(info).result()
        {
            return Some(code);
        }

        let device = Device::new(instance, physical, *made, get_proc_addr, allocate_commands, enabled);
        DEVICES.add(*made, Arc::new(DeviceState::new(device, role, loader::data_callback(info.p_next))));
        Some(vk::Result::SUCCESS)
    };
    create().unwrap_or(vk::Result::ERROR_INITIALIZATION_FAILED)
}

/// The library's `vkGetDeviceProcAddr`.
pub unsafe extern "system" fn next_proc_addr(handle: vk::Device, name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: Vulkan's contract.
    unsafe { (DEVICES.get(handle)?.device.get_proc_addr)(handle, name) }
}

/// The loader never sees command buffers of ours, so it must be told of them, or the layers below cannot place them.
unsafe extern "system" fn allocate_commands(
    handle: vk::Device,
    info: *const vk::CommandBufferAllocateInfo<'_>,
    made: *mut vk::CommandBuffer,
) -> vk::Result {
    // SAFETY: Vulkan's contract, and the loader's.
    unsafe {
        let Some(state) = DEVICES.get(handle) else { return vk::Result::ERROR_UNKNOWN };
        let code = (state.device.allocate_commands)(handle, info, made);
        if let (vk::Result::SUCCESS, Some(set_loader_data)) = (code, state.set_loader_data) {
            for commands in items(made, (*info).command_buffer_count) {
                let _ = set_loader_data(handle, vk::Handle::as_raw(*commands) as *mut c_void);
            }
        }
        code
    }
}

pub unsafe extern "system" fn destroy(handle: vk::Device, allocator: *const vk::AllocationCallbacks<'_>) {
    // SAFETY: Vulkan's contract.
    unsafe {
        if let Some(state) = DEVICES.get(handle).filter(|state| state.close()) {
            (state.device.raw.fp_v1_0().destroy_device)(handle, allocator);
        }
    }
}
