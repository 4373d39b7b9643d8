//! The functions of swapchains and their images, for a device whose presents go to the work.

use std::ptr;

use ash::vk;

use crate::{
    layer::{
        arrays::items,
        device::WaitInfo,
        exit, note_unchanged, pnext,
        state::DEVICES,
        swapchain::{self, Request},
    },
    log::guarded,
    report::Event,
    settings,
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
        Event::Swapchain.tell();
        state.swapchains.forget_destroyed();
        let mut request = Request { swapchains: &state.swapchains, info: *info };
        if let Some(ours) = guarded(|| request.create()).flatten() {
            guarded(|| {
                state.watch_controls();
                exit::watch();
            });
            *made = ours;
            return vk::Result::SUCCESS;
        }
        (state.device.swapchain.create_swapchain_khr)(handle, &request.info, allocator, made)
    }
}

/// For a device whose presents get no work.
pub unsafe extern "system" fn create_unchanged(
    handle: vk::Device,
    info: *const vk::SwapchainCreateInfoKHR<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    made: *mut vk::SwapchainKHR,
) -> vk::Result {
    // The installed layer may be on for every program, and says nothing of those that it leaves alone.
    if Event::Swapchain.tell() && settings::current().is_none() {
        guarded(|| settings::why_none().map(note_unchanged));
    }
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(state) = DEVICES.get(handle) else { return vk::Result::ERROR_UNKNOWN };
        (state.device.swapchain.create_swapchain_khr)(handle, info, allocator, made)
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
        if guarded(|| state.swapchains.remove(swapchain)) == Some(false) {
            (state.device.swapchain.destroy_swapchain_khr)(handle, swapchain, allocator);
        }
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
        if let Some(ours) = state.swapchains.get(swapchain).filter(|_| !images.is_null() && code.as_raw() >= 0) {
            images.copy_from(ours.drawn.images.as_ptr(), ours.drawn.images.len().min(*count as usize));
        }
        code
    }
}

pub unsafe extern "system" fn bind_images(
    handle: vk::Device,
    count: u32,
    infos: *const vk::BindImageMemoryInfo<'_>,
) -> vk::Result {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(state) = DEVICES.get(handle) else { return vk::Result::ERROR_UNKNOWN };
        let named = items(infos, count)
            .iter()
            .filter_map(|info| pnext::find::<vk::BindImageMemorySwapchainInfoKHR<'_>>(info.p_next));
        for aliased in named.filter_map(|info| state.swapchains.get(info.swapchain)) {
            guarded(|| aliased.note_aliased());
        }
        state.device.bind_images.map_or(vk::Result::ERROR_UNKNOWN, |next| next(handle, count, infos))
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
        swapchain::present(&state.swapchains, queue, &*info)
    }
}

pub unsafe extern "system" fn acquire(
    handle: vk::Device,
    swapchain: vk::SwapchainKHR,
    timeout: u64,
    semaphore: vk::Semaphore,
    fence: vk::Fence,
    index: *mut u32,
) -> vk::Result {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(state) = DEVICES.get(handle) else { return vk::Result::ERROR_UNKNOWN };
        let Some(ours) = state.swapchains.get(swapchain) else {
            return (state.device.swapchain.acquire_next_image_khr)(
                handle, swapchain, timeout, semaphore, fence, index,
            );
        };
        match guarded(|| ours.acquire(timeout, (semaphore, fence))).unwrap_or(Err(vk::Result::ERROR_OUT_OF_DATE_KHR)) {
            Ok((slot, code)) => {
                *index = slot;
                code
            }
            Err(code) => code,
        }
    }
}

pub unsafe extern "system" fn acquire2(
    handle: vk::Device,
    info: *const vk::AcquireNextImageInfoKHR<'_>,
    index: *mut u32,
) -> vk::Result {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(state) = DEVICES.get(handle) else { return vk::Result::ERROR_UNKNOWN };
        let vk::AcquireNextImageInfoKHR { swapchain, timeout, semaphore, fence, .. } = *info;
        match state.swapchains.get(swapchain) {
            Some(_) => acquire(handle, swapchain, timeout, semaphore, fence, index),
            None => (state.device.swapchain.acquire_next_image2_khr)(handle, info, index),
        }
    }
}

pub unsafe extern "system" fn release(
    handle: vk::Device,
    info: *const vk::ReleaseSwapchainImagesInfoEXT<'_>,
) -> vk::Result {
    // SAFETY: Vulkan's contract.
    let call = || unsafe {
        let (state, info) = (DEVICES.get(handle)?, &*info);
        let next = state.device.release_images?;
        let Some(ours) = state.swapchains.get(info.swapchain) else { return Some(next(handle, info)) };
        let give_back = |swapchain, index| next(handle, &info.swapchain(swapchain).image_indices(&[index]));
        guarded(|| ours.release(items(info.p_image_indices, info.image_index_count), give_back))
    };
    call().unwrap_or(vk::Result::ERROR_UNKNOWN)
}

pub unsafe extern "system" fn wait(
    handle: vk::Device,
    swapchain: vk::SwapchainKHR,
    id: u64,
    timeout: u64,
) -> vk::Result {
    // SAFETY: Vulkan's contract.
    let call =
        || unsafe {
            let state = DEVICES.get(handle)?;
            let next = state.device.wait_for_present?;
            Some(state.swapchains.wait_for_present(swapchain, id, timeout, |swapchain, id, timeout| {
                next(handle, swapchain, id, timeout)
            }))
        };
    call().unwrap_or(vk::Result::ERROR_UNKNOWN)
}

pub unsafe extern "system" fn wait2(
    handle: vk::Device,
    swapchain: vk::SwapchainKHR,
    info: *const WaitInfo,
) -> vk::Result {
    // SAFETY: Vulkan's contract.
    let call = || unsafe {
        let (state, info) = (DEVICES.get(handle)?, *info);
        let next = state.device.wait_for_present2?;
        let next = |swapchain, id, timeout| {
            let mut changed = info;
            (changed.id, changed.timeout) = (id, timeout);
            next(handle, swapchain, &changed)
        };
        Some(state.swapchains.wait_for_present(swapchain, info.id, info.timeout, next))
    };
    call().unwrap_or(vk::Result::ERROR_UNKNOWN)
}
