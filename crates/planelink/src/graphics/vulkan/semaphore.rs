//! Semaphores and events.

use std::{sync::Arc, time::Duration};

use ash::vk;
use planelink_driver::{Handle, SemaphoreKind};

use super::{
    Device, HandleKind,
    device::Gpu,
    error::Call,
    export::{Exports, semaphore_type},
    owned::Owned,
};
use crate::{
    Error, Result,
    timeline::{Marker, Semaphore},
};

/// A Vulkan semaphore that CUDA or HIP can import, for those who want the parts without a link.
pub struct SharedSemaphore {
    raw: Owned<vk::Semaphore>,
    handle: Option<HandleKind>,
    exports: Exports,
}

impl Device {
    /// Creates an exportable semaphore. A timeline starts at `initial`; for a binary one that must be 0.
    pub fn shared_semaphore(&self, kind: SemaphoreKind, initial: u64, handle: HandleKind) -> Result<SharedSemaphore> {
        let timeline = kind == SemaphoreKind::Timeline;
        if !timeline && initial != 0 {
            return Err(Error::invalid("a binary semaphore has no initial value"));
        }
        let abilities = &self.0.abilities;
        let able = if timeline { &abilities.export_timelines } else { &abilities.export_binary_semaphores };
        able.clone().and_then(|()| self.0.exporter.can_export_semaphore(kind, handle)).map_err(Error::unavailable)?;
        SharedSemaphore::new(&self.0, kind, initial, Some(handle))
    }
}

impl SharedSemaphore {
    pub(super) fn new(gpu: &Arc<Gpu>, kind: SemaphoreKind, initial: u64, handle: Option<HandleKind>) -> Result<Self> {
        let mut kind = semaphore_type(kind).initial_value(initial);
        let mut export = vk::ExportSemaphoreCreateInfo::default();
        let mut info = vk::SemaphoreCreateInfo::default().push_next(&mut kind);
        if let Some(handle) = handle {
            export.handle_types = handle.of_semaphore();
            info = info.push_next(&mut export);
        }
        // SAFETY: callers have checked that this kind can be exported.
        let raw = gpu.own(unsafe { gpu.raw.create_semaphore(&info, None) }.of("vkCreateSemaphore")?);
        Ok(Self { raw, handle, exports: Exports::default() })
    }

    /// The `VkSemaphore`.
    pub fn raw(&self) -> vk::Semaphore {
        *self.raw
    }

    /// A new handle for [`ExternalSemaphore::import`](planelink_driver::ExternalSemaphore::import).
    pub fn export(&self) -> Result<Handle> {
        let kind = self.handle.ok_or_else(|| Error::invalid("the semaphore is not exportable"))?;
        // SAFETY: it was created exportable as this kind.
        self.exports.next(|| unsafe { self.raw.gpu.exporter.semaphore(*self.raw, kind) })
    }
}

impl std::fmt::Debug for SharedSemaphore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("SharedSemaphore").field(&self.raw()).finish()
    }
}

impl Semaphore for SharedSemaphore {
    fn value(&self) -> Result<u64> {
        self.raw.gpu.timeline_value(*self.raw)
    }

    fn wait(&self, value: u64, timeout: Duration) -> Result<bool> {
        self.raw.gpu.wait_timeline(*self.raw, value, timeout)
    }

    fn signal(&self, value: u64) -> Result<()> {
        let info = vk::SemaphoreSignalInfo::default().semaphore(*self.raw).value(value);
        let gpu = &self.raw.gpu;
        // SAFETY: the ledger signals only timelines, and only upwards.
        gpu.queue.one_at_a_time(|| unsafe { gpu.raw.signal_semaphore(&info) }).of("vkSignalSemaphore")
    }

    fn export(&self) -> Result<Handle> {
        self.export()
    }
}

/// The queue's progress timeline, which only the queue signals.
pub(super) struct Progress(pub Arc<Gpu>);

impl Semaphore for Progress {
    fn value(&self) -> Result<u64> {
        self.0.timeline_value(self.0.queue.progress)
    }

    fn wait(&self, value: u64, timeout: Duration) -> Result<bool> {
        self.0.wait_timeline(self.0.queue.progress, value, timeout)
    }

    fn signal(&self, _: u64) -> Result<()> {
        Err(Error::invalid("only the queue signals its progress"))
    }

    fn export(&self) -> Result<Handle> {
        Err(Error::invalid("the queue's progress is not exportable"))
    }

    fn look_for_loss(&self) {
        self.0.look_for_loss();
    }

    fn finish_looking(&self) {
        self.0.queue.loss.finish();
    }
}

pub(super) struct Event(pub Owned<vk::Event>);

impl Event {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        // SAFETY: a plain event on a live device.
        Ok(Self(gpu.own(unsafe { gpu.raw.create_event(&vk::EventCreateInfo::default(), None) }.of("vkCreateEvent")?)))
    }
}

impl Marker for Event {
    fn is_raised(&self) -> Result<bool> {
        self.0.gpu.queue.loss.verdict()?;
        // SAFETY: the event is alive.
        unsafe { self.0.gpu.raw.get_event_status(*self.0) }.of("vkGetEventStatus")
    }

    fn lower(&self) -> Result<()> {
        // SAFETY: no command waits on it, and its slot is free, so no other thread looks at it.
        unsafe { self.0.gpu.raw.reset_event(*self.0) }.of("vkResetEvent")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ErrorKind, vulkan::Headless};

    #[test]
    fn progress_that_leaps_to_the_end_is_a_lost_device() {
        // The device is not closed, since nothing could be signalled after this.
        let gpu = &Box::leak(Box::new(Headless::builder().open().unwrap())).device().0;
        let info = vk::SemaphoreSignalInfo::default().semaphore(gpu.queue.progress).value(u64::MAX);
        // SAFETY: no signal is pending.
        unsafe { gpu.raw.signal_semaphore(&info) }.unwrap();
        assert_eq!(Progress(gpu.clone()).value().unwrap_err().kind(), ErrorKind::DeviceLost);
    }
}
