//! A program's queues, which our own threads submit to as well.
//!
//! Vulkan leaves the locking of a queue to its user, and most GPUs have no queue to spare. So every use takes the
//! queue's lock: the program's, in our entry points; the layer's own; and the library's, which is handed the same lock.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use ash::vk;
use planelink::vulkan::{self, DeviceDesc};

use super::device::Device;
use crate::sync::lock;

/// It is only ever shared, so its handles stay the ones that it was made with.
pub struct Queue {
    pub device: Arc<Device>,
    pub raw: vk::Queue,
    pub family: u32,
    pub abilities: vk::QueueFlags,
    mutex: Arc<Mutex<()>>,
    gpu: OnceLock<Result<vulkan::Device, String>>,
}

impl Queue {
    /// To be held for each use.
    pub fn lock(&self) -> MutexGuard<'_, ()> {
        lock(&self.mutex)
    }

    /// The device and this queue, as the library has them.
    pub fn gpu(&self) -> Result<&vulkan::Device, &str> {
        let borrow = || {
            let device = &self.device;
            let desc = DeviceDesc::new(&device.instance.raw, device.physical(), &device.raw, self.raw, self.family);
            let desc = desc
                .enabled(&device.enabled.as_ref()?.requirements)
                .loader(device.instance.get_proc_addr)
                .queue_lock(self.mutex.clone());
            // SAFETY: the device was created with those requirements, and closing it drops all that is made here.
            unsafe { vulkan::Device::new(desc) }.map_err(|error| error.to_string())
        };
        self.gpu.get_or_init(borrow).as_ref().map_err(String::as_str)
    }
}

/// Those that the program has asked one device for.
pub struct Queues {
    device: Arc<Device>,
    all: Mutex<Vec<Arc<Queue>>>,
}

impl Queues {
    pub fn new(device: &Arc<Device>) -> Self {
        Self { device: device.clone(), all: Mutex::default() }
    }

    pub fn get(&self, raw: vk::Queue) -> Option<Arc<Queue>> {
        lock(&self.all).iter().find(|queue| queue.raw == raw).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Queue>> {
        lock(&self.all).clone()
    }

    /// # Safety
    /// The queue is null, or the device's and of this family.
    pub unsafe fn add(&self, raw: vk::Queue, family: u32) {
        let (mut all, device) = (lock(&self.all), self.device.clone());
        if raw != vk::Queue::null() && all.iter().all(|queue| queue.raw != raw) {
            // SAFETY: the physical device is the instance's.
            let families =
                unsafe { device.instance.raw.get_physical_device_queue_family_properties(device.physical()) };
            let abilities = families.get(family as usize).map(|family| family.queue_flags).unwrap_or_default();
            all.push(Arc::new(Queue { device, raw, family, abilities, mutex: Arc::default(), gpu: OnceLock::new() }));
        }
    }

    /// Makes a call with the queue's lock held.
    pub fn locked<T>(&self, raw: vk::Queue, call: impl FnOnce() -> T) -> T {
        let queue = self.get(raw);
        let _guard = queue.as_deref().map(Queue::lock);
        call()
    }

    pub fn clear(&self) {
        let all = std::mem::take(&mut *lock(&self.all));
        drop(all);
    }
}
