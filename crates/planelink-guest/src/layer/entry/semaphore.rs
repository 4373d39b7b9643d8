//! Learns a device's timeline semaphores, and the values that each batch waits for and signals.

use std::ffi::c_void;

use ash::vk;

use crate::layer::{arrays::items, pnext, state::DEVICES, timelines::Timelines};

pub unsafe extern "system" fn create(
    handle: vk::Device,
    info: *const vk::SemaphoreCreateInfo<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    made: *mut vk::Semaphore,
) -> vk::Result {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(state) = DEVICES.get(handle) else { return vk::Result::ERROR_UNKNOWN };
        let code = (state.device.raw.fp_v1_0().create_semaphore)(handle, info, allocator, made);
        let kind = pnext::find::<vk::SemaphoreTypeCreateInfo<'_>>((*info).p_next).map(|info| info.semaphore_type);
        if code == vk::Result::SUCCESS && kind == Some(vk::SemaphoreType::TIMELINE) {
            state.device.timelines.add(*made);
        }
        code
    }
}

pub unsafe extern "system" fn destroy(
    handle: vk::Device,
    semaphore: vk::Semaphore,
    allocator: *const vk::AllocationCallbacks<'_>,
) {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(state) = DEVICES.get(handle) else { return };
        state.device.timelines.remove(semaphore);
        (state.device.raw.fp_v1_0().destroy_semaphore)(handle, semaphore, allocator);
    }
}

/// What a queue is given.
pub trait Batch {
    /// # Safety
    /// It is valid.
    unsafe fn note(&self, timelines: &Timelines);
}

/// # Safety
/// The chain is valid, and each list has its count.
unsafe fn note_chained(timelines: &Timelines, chain: *const c_void, lists: [(*const vk::Semaphore, u32); 2]) {
    // SAFETY: the caller's promise.
    unsafe {
        let Some(info) = pnext::find::<vk::TimelineSemaphoreSubmitInfo<'_>>(chain) else { return };
        let values = [
            (info.p_wait_semaphore_values, info.wait_semaphore_value_count),
            (info.p_signal_semaphore_values, info.signal_semaphore_value_count),
        ];
        timelines.note([0, 1].map(|side| {
            // The values may be null where all are binary.
            let (first, count) = values[side];
            let values = if first.is_null() { &[] } else { items(first, count) };
            items(lists[side].0, lists[side].1).iter().copied().zip(values.iter().copied())
        }));
    }
}

macro_rules! chained {
    ($($kind:ty),*) => {$(
        impl Batch for $kind {
            unsafe fn note(&self, timelines: &Timelines) {
                let waits = (self.p_wait_semaphores, self.wait_semaphore_count);
                // SAFETY: the caller's promise.
                unsafe { note_chained(timelines, self.p_next, [waits, (self.p_signal_semaphores, self.signal_semaphore_count)]) }
            }
        }
    )*};
}
chained!(vk::SubmitInfo<'_>, vk::BindSparseInfo<'_>);

impl Batch for vk::SubmitInfo2<'_> {
    unsafe fn note(&self, timelines: &Timelines) {
        let lists = [
            (self.p_wait_semaphore_infos, self.wait_semaphore_info_count),
            (self.p_signal_semaphore_infos, self.signal_semaphore_info_count),
        ];
        // SAFETY: the caller's promise.
        let lists = lists.map(|(first, count)| unsafe { items(first, count) });
        timelines.note(lists.map(|list| list.iter().map(|info| (info.semaphore, info.value))));
    }
}
