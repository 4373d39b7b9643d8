//! Finds out that a device is lost, where the driver does not say so unasked.
//!
//! After an inline kernel has faulted, NVIDIA's timelines, events and fences stand still and report success. The loss
//! shows only in a wait of up to a second on a fence that has been submitted. So a thread of ours makes that wait.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread::JoinHandle,
    time::Duration,
};

use ash::vk;

use super::{device::Gpu, error::Call};
use crate::{ErrorKind, Result, error::lock, system::spawn};

const FENCE_WAIT: Duration = Duration::from_millis(1500);

#[derive(Default)]
pub(super) struct LossProbe {
    pub enabled: bool,
    lost: Arc<AtomicBool>,
    wait: Mutex<Wait>,
}

#[derive(Default)]
struct Wait {
    fence: vk::Fence,
    submitted: bool,
    thread: Option<JoinHandle<()>>,
}

impl LossProbe {
    /// Fails once the device has been found lost.
    pub fn verdict(&self) -> Result<()> {
        let lost = self.lost.load(Ordering::Relaxed);
        if lost { Err(vk::Result::ERROR_DEVICE_LOST) } else { Ok(()) }.of("vkWaitForFences")
    }

    /// Returns once no thread of the probe's is in the driver, where the end of the process would crash it.
    pub fn finish(&self) {
        // A thread that panicked has nothing left to clean up.
        let _ = lock(&self.wait).thread.take().map(JoinHandle::join);
    }

    /// # Safety
    /// The probe has finished, and the queue is idle or lost.
    pub unsafe fn destroy(&self, device: &ash::Device) {
        // SAFETY: the caller vouches that the fence is unused, and a null one is ignored.
        unsafe { device.destroy_fence(lock(&self.wait).fence, None) };
    }
}

impl Gpu {
    /// Starts a probe, unless one is running. It may submit to the queue, but does not wait for it.
    pub fn look_for_loss(&self) {
        let probe = &self.queue.loss;
        if !probe.enabled || probe.verdict().is_err() {
            return;
        }
        match self.start_probe(&mut lock(&probe.wait)) {
            Err(error) if error.kind() == ErrorKind::DeviceLost => probe.lost.store(true, Ordering::Relaxed),
            Err(error) => log::debug!("the device could not be checked for loss: {error}"),
            Ok(()) => {}
        }
    }

    fn start_probe(&self, wait: &mut Wait) -> Result<()> {
        if wait.thread.as_ref().is_some_and(|thread| !thread.is_finished()) {
            return Ok(());
        }
        // SAFETY: the fence is ours, no thread waits on it now, and it is reset and submitted only while not pending.
        unsafe {
            if wait.fence == vk::Fence::null() {
                wait.fence = self.raw.create_fence(&vk::FenceCreateInfo::default(), None).of("vkCreateFence")?;
            }
            if wait.submitted && self.raw.get_fence_status(wait.fence).of("vkGetFenceStatus")? {
                self.raw.reset_fences(&[wait.fence]).of("vkResetFences")?;
                wait.submitted = false;
            }
            if !wait.submitted {
                self.turn().submit(&[vk::SubmitInfo::default()], wait.fence, false)?;
                wait.submitted = true;
            }
        }
        let (device, fence, lost) = (self.raw.clone(), wait.fence, self.queue.loss.lost.clone());
        wait.thread = Some(spawn("planelink-probe", move || {
            // SAFETY: dropping the `Gpu` finishes the probe before the fence or the device goes.
            let waited = unsafe { device.wait_for_fences(&[fence], true, FENCE_WAIT.as_nanos() as u64) };
            lost.fetch_or(waited == Err(vk::Result::ERROR_DEVICE_LOST), Ordering::Relaxed);
        })?);
        Ok(())
    }
}
