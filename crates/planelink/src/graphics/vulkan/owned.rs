//! Destroys our objects once the queue is past them.

use std::{
    mem::ManuallyDrop,
    ops::Deref,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use ash::vk::{Handle, ObjectType};

use super::device::Gpu;
use crate::{Error, ErrorKind, Result, error::lock};

/// How long letting go of a device waits for its queue.
const PARTING_PATIENCE: Duration = Duration::from_secs(10);

/// What waits for the queue to pass it. If the queue never does, it is leaked.
pub(super) enum Retired {
    Handle(ObjectType, u64),
    Object(ManuallyDrop<Box<dyn Send>>),
}

impl Gpu {
    pub fn retiring<T: Send>(self: &Arc<Self>, object: T) -> Retiring<T> {
        Retiring { gpu: self.clone(), object: ManuallyDrop::new(object) }
    }

    fn retire(&self, retired: Retired) {
        lock(&self.queue.retired).push_back((self.queue.submitted.load(Ordering::SeqCst) + 1, retired));
    }

    pub fn own<H: Handle + Copy>(self: &Arc<Self>, handle: H) -> Owned<H> {
        Owned { gpu: self.clone(), handle }
    }

    /// Destroys the retired objects that the queue is past, after waiting up to `patience` for it to pass them all.
    ///
    /// A marker shows that our commands ran, but not that the application's command buffer around them has finished.
    /// Only a later signal on the same queue does.
    pub fn collect(&self, patience: Duration) -> Result<()> {
        let Some(last) = lock(&self.queue.retired).back().map(|(value, ..)| *value) else { return Ok(()) };
        if last > self.queue.submitted.load(Ordering::SeqCst) {
            self.mark_progress()?;
        }
        if !patience.is_zero() {
            self.wait_progress(last, patience)?;
        }
        let reached = self.timeline_value(self.queue.progress)?;
        self.destroy_up_to(reached);
        Ok(())
    }

    fn destroy_up_to(&self, reached: u64) {
        let mut retired = lock(&self.queue.retired);
        while let Some((_, object)) = retired.pop_front_if(|(value, _)| *value <= reached) {
            match object {
                // SAFETY: its owner was dropped, and the queue is past its last use.
                Retired::Handle(kind, handle) => unsafe { self.destroy(kind, handle) },
                Retired::Object(object) => drop(ManuallyDrop::into_inner(object)),
            }
        }
    }

    /// Destroys all that is ours. Returns `false`, and leaves it, if the queue may still be using it.
    pub fn shut_down(&self) -> bool {
        let finish = || self.mark_progress().and_then(|value| self.wait_progress(value, PARTING_PATIENCE));
        let retry = |error: Error| if error.kind() == ErrorKind::Driver { finish() } else { Err(error) };
        let finished = finish().or_else(retry);
        self.queue.loss.finish();
        match finished {
            Err(error) if error.kind() != ErrorKind::DeviceLost => {
                log::warn!("Vulkan objects stay allocated: {error}");
                return false;
            }
            _ => {}
        }
        self.destroy_up_to(u64::MAX);
        // SAFETY: the probe has finished, and the last signal has been waited for, or the device is lost.
        unsafe {
            self.queue.loss.destroy(&self.raw);
            self.raw.destroy_semaphore(self.queue.progress, None);
        }
        true
    }

    unsafe fn destroy(&self, kind: ObjectType, handle: u64) {
        fn typed<H: Handle>(handle: u64) -> H {
            H::from_raw(handle)
        }
        let (device, nvx) = (&self.raw, self.binary_import.fp());
        // SAFETY: the caller vouches that the object is ours and unused, and it has the type that it was retired with.
        unsafe {
            match kind {
                ObjectType::BUFFER => device.destroy_buffer(typed(handle), None),
                ObjectType::COMMAND_POOL => device.destroy_command_pool(typed(handle), None),
                ObjectType::CU_FUNCTION_NVX => {
                    (nvx.destroy_cu_function_nvx)(device.handle(), typed(handle), std::ptr::null())
                }
                ObjectType::CU_MODULE_NVX => {
                    (nvx.destroy_cu_module_nvx)(device.handle(), typed(handle), std::ptr::null())
                }
                ObjectType::DEVICE_MEMORY => device.free_memory(typed(handle), None),
                ObjectType::EVENT => device.destroy_event(typed(handle), None),
                ObjectType::IMAGE => device.destroy_image(typed(handle), None),
                ObjectType::IMAGE_VIEW => device.destroy_image_view(typed(handle), None),
                ObjectType::QUERY_POOL => device.destroy_query_pool(typed(handle), None),
                ObjectType::SAMPLER => device.destroy_sampler(typed(handle), None),
                ObjectType::SEMAPHORE => device.destroy_semaphore(typed(handle), None),
                other => log::error!("a {other:?} is leaked"),
            }
        }
    }
}

/// An object that we created. Dropping it retires it, in the order of the drops.
pub(super) struct Owned<H: Handle + Copy> {
    pub gpu: Arc<Gpu>,
    handle: H,
}

impl<H: Handle + Copy> Deref for Owned<H> {
    type Target = H;

    fn deref(&self) -> &H {
        &self.handle
    }
}

impl<H: Handle + Copy> Drop for Owned<H> {
    fn drop(&mut self) {
        self.gpu.retire(Retired::Handle(H::TYPE, self.handle.as_raw()));
    }
}

/// The same for something that destroys its own objects when it is dropped.
pub(super) struct Retiring<T: Send + 'static> {
    gpu: Arc<Gpu>,
    object: ManuallyDrop<T>,
}

impl<T: Send> Deref for Retiring<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.object
    }
}

impl<T: Send> Drop for Retiring<T> {
    fn drop(&mut self) {
        // SAFETY: this is the field's last use.
        let object = unsafe { ManuallyDrop::take(&mut self.object) };
        self.gpu.retire(Retired::Object(ManuallyDrop::new(Box::new(object))));
    }
}
