//! Commands that the layer only counts, fails or stalls.

use std::ffi::c_void;
use std::sync::atomic::Ordering;

use ash::vk;

use super::{Hook, device, list};

type Pointer = *const c_void;

/// Hooks the pair of commands that create and destroy each kind of object.
macro_rules! objects {
    ($name:ident: $($kind:literal)*) => {$(
        if $name == concat!("vkCreate", $kind) {
            unsafe extern "system" fn hook(handle: vk::Device, info: Pointer, allocator: Pointer, out: *mut u64) -> vk::Result {
                // SAFETY: the command has the usual arguments.
                unsafe { create(concat!("vkCreate", $kind), concat!("Vk", $kind), handle, info, allocator, out) }
            }
            return Some(hook as Hook);
        }
        if $name == concat!("vkDestroy", $kind) {
            unsafe extern "system" fn hook(handle: vk::Device, object: u64, allocator: Pointer) {
                // SAFETY: the command has the usual arguments.
                unsafe { destroy(concat!("vkDestroy", $kind), concat!("Vk", $kind), handle, object, allocator) }
            }
            return Some(hook as Hook);
        }
    )*};
}

/// Hooks commands that can fail. One marked `true` also reports a lost device.
macro_rules! fallible {
    ($name:ident: $($command:literal $sees_loss:literal ($first:ty $(, $arg:ident: $type:ty)*);)*) => {$(
        if $name == $command {
            unsafe extern "system" fn hook(first: $first $(, $arg: $type)*) -> vk::Result {
                enter!($command);
                // SAFETY: the call is passed on as it came.
                let (device, result) = unsafe {
                    let device = device::of(first);
                    let next: unsafe extern "system" fn($first $(, $type)*) -> vk::Result = device.command($command);
                    (device, next(first $(, $arg)*))
                };
                if $sees_loss { device.unless_lost(result) } else { result }
            }
            return Some(hook as Hook);
        }
    )*};
}

pub(super) fn hook(name: &str) -> Option<Hook> {
    objects!(name: "Buffer" "BufferView" "Image" "ImageView" "Sampler" "Fence" "Event" "QueryPool" "CommandPool");
    objects!(name: "ShaderModule" "PipelineLayout" "PipelineCache" "DescriptorSetLayout" "DescriptorPool" "Pipeline");
    fallible!(name:
        "vkBindBufferMemory" false (vk::Device, buffer: u64, memory: u64, offset: u64);
        "vkBindBufferMemory2" false (vk::Device, count: u32, infos: Pointer);
        "vkMapMemory" false (vk::Device, memory: u64, offset: u64, size: u64, flags: u32, out: Pointer);
        "vkFlushMappedMemoryRanges" false (vk::Device, count: u32, ranges: Pointer);
        "vkInvalidateMappedMemoryRanges" false (vk::Device, count: u32, ranges: Pointer);
        "vkResetCommandPool" false (vk::Device, pool: u64, flags: u32);
        "vkResetCommandBuffer" false (vk::CommandBuffer, flags: u32);
        "vkEndCommandBuffer" false (vk::CommandBuffer);
        "vkResetFences" false (vk::Device, count: u32, fences: Pointer);
        "vkGetFenceStatus" true (vk::Device, fence: u64);
        "vkGetEventStatus" true (vk::Device, event: u64);
        "vkWaitSemaphores" true (vk::Device, info: Pointer, timeout: u64);
        "vkGetSemaphoreCounterValue" true (vk::Device, semaphore: u64, out: Pointer);
        "vkQueueWaitIdle" true (vk::Queue);
        "vkDeviceWaitIdle" true (vk::Device);
        "vkGetQueryPoolResults" true
            (vk::Device, pool: u64, first_query: u32, count: u32, size: usize, out: Pointer, stride: u64, flags: u32);
    );
    match name {
        "vkWaitForFences" => Some(wait_for_fences as Hook),
        "vkCreateComputePipelines" => Some(pipelines::<true> as Hook),
        "vkCreateGraphicsPipelines" => Some(pipelines::<false> as Hook),
        "vkAllocateCommandBuffers" => Some(from_pool::<true> as Hook),
        "vkAllocateDescriptorSets" => Some(from_pool::<false> as Hook),
        _ => None,
    }
}

/// # Safety
/// `command` takes a device, a description, an allocator and a place for one handle, and these are valid for it.
pub(super) unsafe fn create(
    command: &'static str,
    kind: &'static str,
    handle: vk::Device,
    info: Pointer,
    allocator: Pointer,
    out: *mut u64,
) -> vk::Result {
    enter!(command);
    // SAFETY: the caller's duty.
    unsafe {
        let next: unsafe extern "system" fn(vk::Device, Pointer, Pointer, *mut u64) -> vk::Result =
            device::of(handle).command(command);
        let result = next(handle, info, allocator, out);
        if result == vk::Result::SUCCESS {
            device::created(kind, *out);
        }
        result
    }
}

/// # Safety
/// `command` takes a device, a handle and an allocator, and these are valid for it.
pub(super) unsafe fn destroy(command: &str, kind: &'static str, handle: vk::Device, object: u64, allocator: Pointer) {
    if device::destroyed(kind, object) {
        // SAFETY: the caller's duty.
        unsafe {
            let next: unsafe extern "system" fn(vk::Device, u64, Pointer) = device::of(handle).command(command);
            next(handle, object, allocator);
        }
    }
}

unsafe extern "system" fn wait_for_fences(
    handle: vk::Device,
    count: u32,
    fences: *const vk::Fence,
    all: vk::Bool32,
    timeout: u64,
) -> vk::Result {
    enter!("vkWaitForFences");
    // SAFETY: the device is live, and there are `count` fences.
    let (device, awaited) = unsafe { (device::of(handle), list(fences, count)) };
    let submitted = awaited.iter().any(|fence| crate::machine::lock(&device.submitted_fences).contains(fence));
    let is_long = usize::from(submitted && timeout >= 1_000_000_000);
    device.long_fence_waits.fetch_add(is_long, Ordering::SeqCst);
    // SAFETY: the call is passed on as it came.
    let result = unsafe { (device.next.fp_v1_0().wait_for_fences)(handle, count, fences, all, timeout) };
    device.long_fence_waits.fetch_sub(is_long, Ordering::SeqCst);
    device.unless_lost(result)
}

unsafe extern "system" fn pipelines<const COMPUTE: bool>(
    handle: vk::Device,
    cache: u64,
    count: u32,
    infos: Pointer,
    allocator: Pointer,
    out: *mut u64,
) -> vk::Result {
    let command = if COMPUTE { "vkCreateComputePipelines" } else { "vkCreateGraphicsPipelines" };
    // SAFETY: `out` has room for `count` handles, and the call is passed on as it came.
    unsafe {
        out.write_bytes(0, count as usize);
        enter!(command);
        let next: unsafe extern "system" fn(vk::Device, u64, u32, Pointer, Pointer, *mut u64) -> vk::Result =
            device::of(handle).command(command);
        let result = next(handle, cache, count, infos, allocator, out);
        list(out, count).iter().filter(|&&made| made != 0).for_each(|&made| device::created("VkPipeline", made));
        result
    }
}

/// These go with their pool, so they count as created but never as leaked.
unsafe extern "system" fn from_pool<const COMMANDS: bool>(
    handle: vk::Device,
    info: Pointer,
    out: Pointer,
) -> vk::Result {
    let command = if COMMANDS { "vkAllocateCommandBuffers" } else { "vkAllocateDescriptorSets" };
    enter!(command);
    crate::machine::lock(&crate::machine::MACHINE.ledger).created += 1;
    // SAFETY: the call is passed on as it came.
    unsafe {
        let next: unsafe extern "system" fn(vk::Device, Pointer, Pointer) -> vk::Result =
            device::of(handle).command(command);
        next(handle, info, out)
    }
}
