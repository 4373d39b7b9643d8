//! Tells a device's [`Lists`] what becomes of the program's command buffers and views.

use ash::vk;

use crate::layer::{arrays::items, lists::Lists, state::DEVICES};

/// Stands in for functions whose first argument leads to the device, and tells that device's lists first.
macro_rules! telling {
    ($($name:ident($first:ident: $handle:ty $(, $argument:ident: $kind:ty)*) $(-> $result:ty)? = $tell:expr;)*) => {$(
        pub unsafe extern "system" fn $name($first: $handle, $($argument: $kind),*) $(-> $result)? {
            // SAFETY: Vulkan's contract, by which a command buffer that is reset or freed has finished running.
            unsafe {
                let Some(state) = DEVICES.get($first) else { return Default::default() };
                ($tell)(&state.lists);
                (state.device.raw.fp_v1_0().$name)($first, $($argument),*)
            }
        }
    )*};
}

telling! {
    begin_command_buffer(commands: vk::CommandBuffer, info: *const vk::CommandBufferBeginInfo<'_>) -> vk::Result =
        |lists: &Lists| lists.forget(|other| other == commands);
    reset_command_buffer(commands: vk::CommandBuffer, flags: vk::CommandBufferResetFlags) -> vk::Result =
        |lists: &Lists| lists.forget(|other| other == commands);
    reset_command_pool(handle: vk::Device, pool: vk::CommandPool, flags: vk::CommandPoolResetFlags) -> vk::Result =
        |lists: &Lists| lists.note_pool_reset(pool);
    destroy_command_pool(handle: vk::Device, pool: vk::CommandPool, allocator: *const vk::AllocationCallbacks<'_>) =
        |lists: &Lists| lists.note_pool_destroyed(pool);
    free_command_buffers(handle: vk::Device, pool: vk::CommandPool, count: u32, all: *const vk::CommandBuffer) =
        |lists: &Lists| lists.note_freed(items(all, count));
    cmd_execute_commands(primary: vk::CommandBuffer, count: u32, all: *const vk::CommandBuffer) =
        |lists: &Lists| lists.note_executed(primary, items(all, count));
    destroy_image_view(handle: vk::Device, view: vk::ImageView, allocator: *const vk::AllocationCallbacks<'_>) =
        |lists: &Lists| lists.note_view_destroyed(view);
}

pub unsafe extern "system" fn allocate(
    handle: vk::Device,
    info: *const vk::CommandBufferAllocateInfo<'_>,
    made: *mut vk::CommandBuffer,
) -> vk::Result {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(state) = DEVICES.get(handle) else { return vk::Result::ERROR_UNKNOWN };
        let (code, info) = ((state.device.allocate_commands)(handle, info, made), &*info);
        if code == vk::Result::SUCCESS {
            state.lists.note_allocated(info.command_pool, items(made, info.command_buffer_count));
        }
        code
    }
}
