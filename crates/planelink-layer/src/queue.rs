//! A program's queues. Our own threads submit to them too, so each use takes the queue's lock.

use std::sync::{Arc, Mutex, OnceLock};

use ash::vk;
use planelink::vulkan::{self, DeviceDesc};
use planelink_guest::lock;

use crate::{
    device::{self, Device},
    items,
};

/// One of a program's queues.
#[allow(missing_docs)]
pub struct Queue {
    pub raw: vk::Queue,
    pub family: u32,
    pub abilities: vk::QueueFlags,
    /// Held for each use.
    pub turn: Arc<Mutex<()>>,
    borrowed: OnceLock<Result<vulkan::Device, String>>,
}

impl Queue {
    /// The device and this queue, as the library has them.
    pub fn borrowed(&self, device: &Device) -> Result<&vulkan::Device, &String> {
        let borrow = || {
            let desc = DeviceDesc::new(&device.instance.raw, device.physical, &device.raw, self.raw, self.family);
            let desc = desc.enabled(&device.enabled.as_ref()?.requirements).queue_lock(self.turn.clone());
            // SAFETY: the device was created with those requirements, and `device::close` drops all that is made here.
            unsafe { vulkan::Device::new(desc) }.map_err(|error| error.to_string())
        };
        self.borrowed.get_or_init(borrow).as_ref()
    }
}

impl Device {
    pub(crate) fn queue(&self, raw: vk::Queue) -> Option<Arc<Queue>> {
        lock(&self.queues).iter().find(|queue| queue.raw == raw).cloned()
    }

    fn note_queue(&self, raw: vk::Queue, family: u32) {
        let mut queues = lock(&self.queues);
        if raw != vk::Queue::null() && queues.iter().all(|queue| queue.raw != raw) {
            // SAFETY: the physical device is the device's own.
            let families = unsafe { self.instance.raw.get_physical_device_queue_family_properties(self.physical) };
            let abilities = families.get(family as usize).map(|own| own.queue_flags).unwrap_or_default();
            queues.push(Arc::new(Queue { raw, family, abilities, turn: Arc::default(), borrowed: OnceLock::new() }));
        }
    }

    pub(crate) fn in_turn<T>(&self, raw: vk::Queue, call: impl FnOnce() -> T) -> T {
        let queue = self.queue(raw);
        let _turn = queue.as_ref().map(|queue| lock(&queue.turn));
        call()
    }
}

pub unsafe extern "system" fn get(handle: vk::Device, family: u32, index: u32, found: *mut vk::Queue) {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(device) = device::ALL.get(handle) else { return };
        *found = device.raw.get_device_queue(family, index);
        device.note_queue(*found, family);
    }
}

pub unsafe extern "system" fn get2(handle: vk::Device, info: *const vk::DeviceQueueInfo2<'_>, found: *mut vk::Queue) {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(device) = device::ALL.get(handle) else { return };
        *found = device.raw.get_device_queue2(&*info);
        device.note_queue(*found, (*info).queue_family_index);
    }
}

macro_rules! in_turn {
    ($($name:ident($($argument:ident: $kind:ty),*) = $next:expr, $buffers:expr;)*) => {$(
        pub unsafe extern "system" fn $name(queue: vk::Queue, $($argument: $kind),*) -> vk::Result {
            let next: fn(&Device) -> Option<_> = $next;
            // SAFETY: Vulkan's contract.
            let call = || unsafe {
                let device = device::ALL.get(queue)?;
                let next: unsafe extern "system" fn(vk::Queue, $($kind),*) -> vk::Result = next(&device)?;
                Some(device.lists.submit(device.queue(queue), $buffers, || device.in_turn(queue, || next(queue, $($argument),*))))
            };
            call().unwrap_or(vk::Result::ERROR_UNKNOWN)
        }
    )*};
}

in_turn! {
    submit(count: u32, batches: *const vk::SubmitInfo<'_>, fence: vk::Fence) =
        |device| Some(device.raw.fp_v1_0().queue_submit),
        items(batches, count).iter().flat_map(|own| items(own.p_command_buffers, own.command_buffer_count)).copied();
    submit2(count: u32, batches: *const vk::SubmitInfo2<'_>, fence: vk::Fence) =
        |device| device.submit2,
        items(batches, count)
            .iter()
            .flat_map(|own| items(own.p_command_buffer_infos, own.command_buffer_info_count))
            .map(|own| own.command_buffer);
    bind_sparse(count: u32, batches: *const vk::BindSparseInfo<'_>, fence: vk::Fence) =
        |device| Some(device.raw.fp_v1_0().queue_bind_sparse), std::iter::empty();
    present(info: *const vk::PresentInfoKHR<'_>) = |device| Some(device.swapchain.queue_present_khr), std::iter::empty();
    wait_idle() = |device| Some(device.raw.fp_v1_0().queue_wait_idle), std::iter::empty();
}

pub unsafe extern "system" fn wait_all_idle(handle: vk::Device) -> vk::Result {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(device) = device::ALL.get(handle) else { return vk::Result::ERROR_UNKNOWN };
        let queues = lock(&device.queues).clone();
        let _turns = Vec::from_iter(queues.iter().map(|queue| lock(&queue.turn)));
        (device.raw.fp_v1_0().device_wait_idle)(handle)
    }
}
