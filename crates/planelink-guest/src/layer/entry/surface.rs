//! Answers a scaled program's questions about its surfaces.

use ash::vk;

use crate::layer::instance::INSTANCES;

pub unsafe extern "system" fn capabilities(
    physical: vk::PhysicalDevice,
    surface: vk::SurfaceKHR,
    answer: *mut vk::SurfaceCapabilitiesKHR,
) -> vk::Result {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(instance) = INSTANCES.get(physical) else { return vk::Result::ERROR_UNKNOWN };
        let code = (instance.surface.get_physical_device_surface_capabilities_khr)(physical, surface, answer);
        if code == vk::Result::SUCCESS {
            instance.surfaces.shrink(surface, &mut *answer);
        }
        code
    }
}

pub unsafe extern "system" fn capabilities2(
    physical: vk::PhysicalDevice,
    info: *const vk::PhysicalDeviceSurfaceInfo2KHR<'_>,
    answer: *mut vk::SurfaceCapabilities2KHR<'_>,
) -> vk::Result {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(instance) = INSTANCES.get(physical) else { return vk::Result::ERROR_UNKNOWN };
        let code = (instance.surface2.get_physical_device_surface_capabilities2_khr)(physical, info, answer);
        if code == vk::Result::SUCCESS {
            instance.surfaces.shrink((*info).surface, &mut (*answer).surface_capabilities);
        }
        code
    }
}

pub unsafe extern "system" fn destroy(
    handle: vk::Instance,
    surface: vk::SurfaceKHR,
    allocator: *const vk::AllocationCallbacks<'_>,
) {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(instance) = INSTANCES.get(handle) else { return };
        instance.surfaces.forget(surface);
        (instance.surface.destroy_surface_khr)(handle, surface, allocator);
    }
}
