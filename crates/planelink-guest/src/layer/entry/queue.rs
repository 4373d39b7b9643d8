//! Learns a device's queues, and makes each of the program's uses of one under its lock.

use ash::vk;

use super::semaphore::Batch;
use crate::layer::{arrays::items, device::Device, state::DEVICES};

pub unsafe extern "system" fn get(handle: vk::Device, family: u32, index: u32, found: *mut vk::Queue) {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(state) = DEVICES.get(handle) else { return };
        *found = state.device.raw.get_device_queue(family, index);
        state.queues.add(*found, family);
    }
}

pub unsafe extern "system" fn get2(handle: vk::Device, info: *const vk::DeviceQueueInfo2<'_>, found: *mut vk::Queue) {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(state) = DEVICES.get(handle) else { return };
        *found = state.device.raw.get_device_queue2(&*info);
        state.queues.add(*found, (*info).queue_family_index);
    }
}

macro_rules! locked {
    ($($name:ident($($argument:ident: $kind:ty),*) = $next:expr, $buffers:expr $(, $batches:expr)?;)*) => {$(
        pub unsafe extern "system" fn $name(queue: vk::Queue, $($argument: $kind),*) -> vk::Result {
            let next: fn(&Device) -> Option<_> = $next;
            // SAFETY: Vulkan's contract.
            let call = || unsafe {
                let state = DEVICES.get(queue)?;
                let next: unsafe extern "system" fn(vk::Queue, $($kind),*) -> vk::Result = next(&state.device)?;
                let submit = || {
                    $($batches.iter().for_each(|batch| batch.note(&state.device.timelines));)?
                    state.queues.locked(queue, || next(queue, $($argument),*))
                };
                Some(state.lists.submit(state.queues.get(queue), $buffers, submit))
            };
            call().unwrap_or(vk::Result::ERROR_UNKNOWN)
        }
    )*};
}

locked! {
    submit(count: u32, batches: *const vk::SubmitInfo<'_>, fence: vk::Fence) =
        |device| Some(device.raw.fp_v1_0().queue_submit),
        items(batches, count)
            .iter()
            .flat_map(|batch| items(batch.p_command_buffers, batch.command_buffer_count))
            .copied(),
        items(batches, count);
    submit2(count: u32, batches: *const vk::SubmitInfo2<'_>, fence: vk::Fence) =
        |device| device.submit2,
        items(batches, count)
            .iter()
            .flat_map(|batch| items(batch.p_command_buffer_infos, batch.command_buffer_info_count))
            .map(|info| info.command_buffer),
        items(batches, count);
    bind_sparse(count: u32, batches: *const vk::BindSparseInfo<'_>, fence: vk::Fence) =
        |device| Some(device.raw.fp_v1_0().queue_bind_sparse), std::iter::empty(), items(batches, count);
    present(info: *const vk::PresentInfoKHR<'_>) = |device| Some(device.swapchain.queue_present_khr), std::iter::empty();
    wait_idle() = |device| Some(device.raw.fp_v1_0().queue_wait_idle), std::iter::empty();
}

pub unsafe extern "system" fn wait_all_idle(handle: vk::Device) -> vk::Result {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(state) = DEVICES.get(handle) else { return vk::Result::ERROR_UNKNOWN };
        let queues = state.queues.all();
        let _guards = Vec::from_iter(queues.iter().map(|queue| queue.lock()));
        (state.device.raw.fp_v1_0().device_wait_idle)(handle)
    }
}
