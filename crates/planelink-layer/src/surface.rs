//! Tells a program of a surface that is smaller than the real one.

use ash::vk;
use planelink_guest::lock;

use crate::{
    SETTINGS,
    instance::{self, Instance},
    note_unchanged,
};

/// What a program has been told of a surface.
#[derive(Clone, Copy)]
pub enum Told {
    /// A fraction of this real size.
    FractionOf(vk::Extent2D),
    /// The truth, from now on.
    Truth,
}

/// A side of 0, as a minimised window has, stays 0.
fn smaller(real: vk::Extent2D) -> vk::Extent2D {
    let scale = SETTINGS.as_ref().map_or(1.0, |settings| settings.scale);
    let [width, height] = [real.width, real.height].map(|side| (f64::from(side) / scale).ceil() as u32);
    vk::Extent2D { width, height }
}

impl Instance {
    fn shrink(&self, surface: vk::SurfaceKHR, capabilities: &mut vk::SurfaceCapabilitiesKHR) {
        let (real, mut told) = (capabilities.current_extent, lock(&self.told));
        let can_be_filled = capabilities.supported_usage_flags.contains(vk::ImageUsageFlags::TRANSFER_DST);
        if real.width != u32::MAX && can_be_filled && !matches!(told.get(&surface), Some(Told::Truth)) {
            told.insert(surface, Told::FractionOf(real));
            capabilities.current_extent = smaller(real);
            capabilities.min_image_extent = smaller(capabilities.min_image_extent);
            capabilities.max_image_extent = smaller(capabilities.max_image_extent);
        }
    }

    /// The real size for a swapchain that the program wants at `asked`, unless it took that size from elsewhere.
    pub fn real_size(&self, surface: vk::SurfaceKHR, asked: vk::Extent2D, now: vk::Extent2D) -> Option<vk::Extent2D> {
        let told = lock(&self.told).get(&surface).copied();
        let real = match told {
            Some(Told::FractionOf(then)) => [now, then].into_iter().find(|real| smaller(*real) == asked),
            _ => None,
        };
        if real.is_none() {
            self.tell_truth(surface);
            note_unchanged("the program does not take its size from its surface, so it cannot be scaled");
        }
        real
    }

    pub fn tell_truth(&self, surface: vk::SurfaceKHR) {
        lock(&self.told).insert(surface, Told::Truth);
    }
}

pub unsafe extern "system" fn capabilities(
    physical: vk::PhysicalDevice,
    surface: vk::SurfaceKHR,
    answer: *mut vk::SurfaceCapabilitiesKHR,
) -> vk::Result {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(instance) = instance::ALL.get(physical) else { return vk::Result::ERROR_UNKNOWN };
        let code = (instance.surface.get_physical_device_surface_capabilities_khr)(physical, surface, answer);
        if code == vk::Result::SUCCESS {
            instance.shrink(surface, &mut *answer);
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
        let Some(instance) = instance::ALL.get(physical) else { return vk::Result::ERROR_UNKNOWN };
        let code = (instance.surface2.get_physical_device_surface_capabilities2_khr)(physical, info, answer);
        if code == vk::Result::SUCCESS {
            instance.shrink((*info).surface, &mut (*answer).surface_capabilities);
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
        let Some(instance) = instance::ALL.get(handle) else { return };
        lock(&instance.told).remove(&surface);
        (instance.surface.destroy_surface_khr)(handle, surface, allocator);
    }
}
