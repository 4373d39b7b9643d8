//! The functions of swapchains and their images, for a device whose presents go to the work.

use std::ptr;

use ash::vk;

use crate::{
    layer::{
        exit, pnext,
        state::DEVICES,
        swapchain::{self, Request},
    },
    log::guarded,
};

pub unsafe extern "system" fn create(
    handle: vk::Device,
    info: *const vk::SwapchainCreateInfoKHR<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    made: *mut vk::SwapchainKHR,
) -> vk::Result {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(state) = DEVICES.get(handle) else { return vk::Result::ERROR_UNKNOWN };
        let mut request = Request { swapchains: &state.swapchains, info: *info, allocator };
        if let Some(ours) = guarded(|| request.create()).flatten() {
            guarded(|| {
                state.watch_toggle();
                exit::watch();
            });
            *made = ours;
            return vk::Result::SUCCESS;
        }
        // If its size is a fraction, the driver finds it out of date, and the program asks again.
        state.device.instance.surfaces.stop_shrinking(request.info.surface);
        (state.device.swapchain.create_swapchain_khr)(handle, &request.info, allocator, made)
    }
}

pub unsafe extern "system" fn destroy(
    handle: vk::Device,
    swapchain: vk::SwapchainKHR,
    allocator: *const vk::AllocationCallbacks<'_>,
) {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(state) = DEVICES.get(handle) else { return };
        state
            .swapchains
            .remove(swapchain, || (state.device.swapchain.destroy_swapchain_khr)(handle, swapchain, allocator));
    }
}

pub unsafe extern "system" fn get_images(
    handle: vk::Device,
    swapchain: vk::SwapchainKHR,
    count: *mut u32,
    images: *mut vk::Image,
) -> vk::Result {
    // SAFETY: Vulkan's contract, by which `images` has room for as many as the driver wrote.
    unsafe {
        let Some(state) = DEVICES.get(handle) else { return vk::Result::ERROR_UNKNOWN };
        let code = (state.device.swapchain.get_swapchain_images_khr)(handle, swapchain, count, images);
        if let Some(drawn) =
            state.swapchains.drawn_images(swapchain).filter(|_| !images.is_null() && code.as_raw() >= 0)
        {
            images.copy_from(drawn.as_ptr(), drawn.len().min(*count as usize));
        }
        code
    }
}

/// A view inherits its image's usage, and what we added may not suit its format.
pub unsafe extern "system" fn create_view(
    handle: vk::Device,
    info: *const vk::ImageViewCreateInfo<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    made: *mut vk::ImageView,
) -> vk::Result {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(state) = DEVICES.get(handle) else { return vk::Result::ERROR_UNKNOWN };
        let (mut info, mut limit) = (*info, vk::ImageViewUsageCreateInfo::default());
        let requested = state.swapchains.requested_usage(info.image);
        if let Some(usage) =
            requested.filter(|_| pnext::find::<vk::ImageViewUsageCreateInfo<'_>>(info.p_next).is_none())
        {
            (limit.usage, limit.p_next) = (usage, info.p_next);
            info.p_next = ptr::from_ref(&limit).cast();
        }
        (state.device.raw.fp_v1_0().create_image_view)(handle, &info, allocator, made)
    }
}

pub unsafe extern "system" fn present(queue: vk::Queue, info: *const vk::PresentInfoKHR<'_>) -> vk::Result {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(state) = DEVICES.get(queue) else { return vk::Result::ERROR_UNKNOWN };
        swapchain::present(&state.swapchains, &state.queues, queue, &*info)
    }
}
