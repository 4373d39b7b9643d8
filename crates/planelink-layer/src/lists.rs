//! Follows a program's command buffers for a client that records into them, as NGX does.

use std::{
    any::Any,
    collections::HashMap,
    sync::{Arc, Mutex},
};

use ash::vk;
use planelink_guest::{guarded, lock};

use crate::{
    device::{self, Device},
    items,
    queue::Queue,
};

/// What a client keeps with a command buffer, until that is begun again, reset or freed.
pub type Attachment = Arc<dyn Any + Send + Sync>;

/// Records into a device's command buffers.
pub trait Client: Send + Sync {
    /// Calls `submit` once, which submits command buffers that have these attachments, and returns whether it could.
    fn submit(&self, queue: &Arc<Queue>, attachments: Vec<Attachment>, submit: &mut dyn FnMut() -> bool);
    /// The view is about to be destroyed.
    fn forget_view(&self, view: vk::ImageView);
    /// The device is about to be destroyed. Returns whether nothing of the client's can be using it still.
    fn end(&self) -> bool;
}

/// A device's command buffers.
#[derive(Default)]
pub struct Lists {
    /// It is told of submissions.
    pub client: Mutex<Option<Arc<dyn Client>>>,
    pools: Mutex<HashMap<vk::CommandBuffer, vk::CommandPool>>,
    attached: Mutex<Vec<(vk::CommandBuffer, Attachment)>>,
}

impl Lists {
    /// Keeps something with an open command buffer.
    pub fn attach(&self, commands: vk::CommandBuffer, attachment: Attachment) {
        lock(&self.attached).push((commands, attachment));
    }

    /// Drops the attachments of the command buffers that are chosen.
    pub fn forget(&self, is_chosen: impl Fn(vk::CommandBuffer) -> bool) {
        let chosen = Vec::from_iter(lock(&self.attached).extract_if(.., |(commands, _)| is_chosen(*commands)));
        guarded(|| chosen.into_iter().rev().for_each(drop));
    }

    fn forget_pool(&self, pool: vk::CommandPool) {
        self.forget(|commands| lock(&self.pools).get(&commands) == Some(&pool));
    }

    fn attachments_of(&self, buffers: impl Iterator<Item = vk::CommandBuffer>) -> Vec<Attachment> {
        let attached = lock(&self.attached);
        let own = |commands| attached.iter().filter(move |own| own.0 == commands).map(|own| own.1.clone());
        buffers.flat_map(own).collect()
    }

    /// Calls `submit` once, whatever becomes of the client.
    pub(crate) fn submit(
        &self,
        queue: Option<Arc<Queue>>,
        buffers: impl Iterator<Item = vk::CommandBuffer>,
        submit: impl Fn() -> vk::Result,
    ) -> vk::Result {
        let (client, mut code) = (lock(&self.client).clone(), None);
        if let Some((client, queue)) = client.zip(queue) {
            let attachments = self.attachments_of(buffers);
            if !attachments.is_empty() {
                guarded(|| {
                    client.submit(&queue, attachments, &mut || *code.get_or_insert_with(&submit) == vk::Result::SUCCESS)
                });
            }
        }
        code.unwrap_or_else(submit)
    }
}

/// Stands in for functions whose first argument leads to the device, and tells that device's lists first.
macro_rules! telling {
    ($($name:ident($first:ident: $handle:ty $(, $argument:ident: $kind:ty)*) $(-> $result:ty)? = $tell:expr;)*) => {$(
        pub(crate) unsafe extern "system" fn $name($first: $handle, $($argument: $kind),*) $(-> $result)? {
            // SAFETY: Vulkan's contract.
            unsafe {
                let Some(device) = device::ALL.get($first) else { return Default::default() };
                ($tell)(&device.lists);
                (device.raw.fp_v1_0().$name)($first, $($argument),*)
            }
        }
    )*};
}

telling! {
    begin_command_buffer(commands: vk::CommandBuffer, info: *const vk::CommandBufferBeginInfo<'_>) -> vk::Result =
        |lists: &Lists| lists.forget(|own| own == commands);
    reset_command_buffer(commands: vk::CommandBuffer, flags: vk::CommandBufferResetFlags) -> vk::Result =
        |lists: &Lists| lists.forget(|own| own == commands);
    reset_command_pool(handle: vk::Device, pool: vk::CommandPool, flags: vk::CommandPoolResetFlags) -> vk::Result =
        |lists: &Lists| lists.forget_pool(pool);
    destroy_command_pool(handle: vk::Device, pool: vk::CommandPool, allocator: *const vk::AllocationCallbacks<'_>) =
        |lists: &Lists| {
            lists.forget_pool(pool);
            lock(&lists.pools).retain(|_, own| *own != pool);
        };
    free_command_buffers(handle: vk::Device, pool: vk::CommandPool, count: u32, all: *const vk::CommandBuffer) =
        |lists: &Lists| {
            lists.forget(|own| items(all, count).contains(&own));
            items(all, count).iter().for_each(|commands| _ = lock(&lists.pools).remove(commands));
        };
    cmd_execute_commands(primary: vk::CommandBuffer, count: u32, all: *const vk::CommandBuffer) = |lists: &Lists| {
        lists.attachments_of(items(all, count).iter().copied()).into_iter().for_each(|own| lists.attach(primary, own))
    };
    destroy_image_view(handle: vk::Device, view: vk::ImageView, allocator: *const vk::AllocationCallbacks<'_>) =
        |lists: &Lists| {
            let client = lock(&lists.client).clone();
            client.and_then(|client| guarded(|| client.forget_view(view)))
        };
}

pub(crate) unsafe extern "system" fn allocate(
    handle: vk::Device,
    info: *const vk::CommandBufferAllocateInfo<'_>,
    made: *mut vk::CommandBuffer,
) -> vk::Result {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(device) = Device::of(handle) else { return vk::Result::ERROR_UNKNOWN };
        let (code, info) = ((device.allocate_commands)(handle, info, made), &*info);
        if code == vk::Result::SUCCESS {
            lock(&device.lists.pools)
                .extend(items(made, info.command_buffer_count).iter().map(|own| (*own, info.command_pool)));
        }
        code
    }
}
