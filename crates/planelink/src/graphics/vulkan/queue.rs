//! Submits to the application's queue, and follows its progress.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex, TryLockError,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use ash::vk;

use super::{
    ForeignQueue,
    device::Gpu,
    error::Call,
    loss::LossProbe,
    owned::{Owned, Retired},
};
use crate::{Error, ErrorKind, Result, error::lock};

/// How long a wait of our own lasts before it asks whether the device is lost.
const SUSPICION: Duration = Duration::from_secs(1);
const VALIDATED_PAUSE: Duration = Duration::from_micros(200);
/// The queue's holder may be waiting for the very signal that wants its turn.
const VALIDATED_PATIENCE: Duration = Duration::from_millis(100);

/// The application's lock on its queue.
pub trait QueueLock: Send + Sync {
    /// Calls `submit` once, while no other thread uses the queue.
    fn with_queue(&self, submit: &mut dyn FnMut());
}

impl<T: Send> QueueLock for Mutex<T> {
    fn with_queue(&self, submit: &mut dyn FnMut()) {
        let _guard = lock(self);
        submit();
    }
}

pub(crate) type CurrentQueue = Box<dyn Fn() -> Option<vk::Queue> + Send + Sync>;

pub(super) struct Queue {
    pub current: Option<CurrentQueue>,
    pub family: u32,
    /// Rises as our submissions finish, and so as everything submitted before them does.
    pub progress: vk::Semaphore,
    /// The last progress value submitted. It changes only under `turn`.
    pub submitted: AtomicU64,
    /// Holds the queue that was last submitted to.
    turn: Mutex<vk::Queue>,
    lock: Option<Arc<dyn QueueLock>>,
    /// The queue's lock, on a device of ours under the validation layer.
    pub validated: Option<Arc<Mutex<vk::Queue>>>,
    /// With one, we never submit ourselves.
    pub foreign: Option<Arc<dyn ForeignQueue>>,
    /// Dropped objects, each with the progress value after which nothing can use it.
    pub retired: Mutex<VecDeque<(u64, Retired)>>,
    pub loss: LossProbe,
}

impl Queue {
    pub fn new(device: &ash::Device, raw: vk::Queue, family: u32, lock: Option<Arc<dyn QueueLock>>) -> Result<Self> {
        let mut timeline = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let info = vk::SemaphoreCreateInfo::default().push_next(&mut timeline);
        // SAFETY: the device has timeline semaphores enabled.
        let progress = unsafe { device.create_semaphore(&info, None) }.of("vkCreateSemaphore")?;
        let ((submitted, retired, loss), turn) = (Default::default(), Mutex::new(raw));
        Ok(Self {
            current: None,
            family,
            progress,
            submitted,
            turn,
            lock,
            validated: None,
            foreign: None,
            retired,
            loss,
        })
    }
}

impl Queue {
    /// Makes a host call on a timeline. Vulkan allows that from any thread, but synchronization validation corrupts
    /// its own memory if another thread submits meanwhile.
    pub fn one_at_a_time<T>(&self, call: impl FnOnce() -> T) -> T {
        let Some(queue) = &self.validated else { return call() };
        let started = Instant::now();
        loop {
            match queue.try_lock() {
                Err(TryLockError::WouldBlock) if started.elapsed() < VALIDATED_PATIENCE => {
                    std::thread::sleep(VALIDATED_PAUSE)
                }
                _turn => return call(),
            }
        }
    }
}

/// The right to submit, and the progress value that comes next.
pub(super) struct Turn<'a> {
    gpu: &'a Gpu,
    pub next_progress: u64,
    raw: std::sync::MutexGuard<'a, vk::Queue>,
}

impl Turn<'_> {
    /// # Safety
    /// The batches are valid. `signals_progress` says whether they signal [`Self::next_progress`].
    pub unsafe fn submit(
        mut self,
        batches: &[vk::SubmitInfo<'_>],
        fence: vk::Fence,
        signals_progress: bool,
    ) -> Result<u64> {
        let queue = &self.gpu.queue;
        let submit = |raw, batches: &[vk::SubmitInfo<'_>], fence| {
            let mut result = Err(vk::Result::ERROR_UNKNOWN);
            // SAFETY: the caller vouches for the batches, and the application for the queue being ours meanwhile.
            let mut submit = || result = unsafe { self.gpu.raw.queue_submit(raw, batches, fence) };
            match &queue.lock {
                Some(lock) => lock.with_queue(&mut submit),
                None => submit(),
            }
            result.of("vkQueueSubmit")
        };
        if let Some(swapped) = queue.current.as_ref().and_then(|current| current()).filter(|now| *now != *self.raw) {
            // The new queue must not overtake what we gave the old one.
            let (semaphores, values) = ([queue.progress], [self.next_progress - 1]);
            let mut timeline = vk::TimelineSemaphoreSubmitInfo::default().wait_semaphore_values(&values);
            let stages = [vk::PipelineStageFlags::ALL_COMMANDS];
            let wait = vk::SubmitInfo::default().wait_semaphores(&semaphores).wait_dst_stage_mask(&stages);
            submit(swapped, &[wait.push_next(&mut timeline)], vk::Fence::null())?;
            *self.raw = swapped;
        }
        submit(*self.raw, batches, fence)?;
        if signals_progress {
            queue.submitted.store(self.next_progress, Ordering::SeqCst);
        }
        Ok(self.next_progress)
    }
}

impl Gpu {
    pub fn turn(&self) -> Turn<'_> {
        let guard = lock(&self.queue.turn);
        Turn { gpu: self, next_progress: self.queue.submitted.load(Ordering::SeqCst) + 1, raw: guard }
    }

    /// Whoever looks at the progress must not depend on the application submitting again.
    fn submit_staged(&self, timeline: vk::Semaphore) -> Result<()> {
        let foreign = self.queue.foreign.as_ref().filter(|_| timeline == self.queue.progress);
        foreign.map_or(Ok(()), |foreign| foreign.submit_staged(timeline))
    }

    /// Returns a progress value that follows all that has been submitted.
    pub fn mark_progress(&self) -> Result<u64> {
        let Some(foreign) = &self.queue.foreign else { return self.submit_plain(&[]) };
        // Its next submission signals the value.
        let turn = self.turn();
        foreign.stage(self.queue.progress, turn.next_progress);
        self.queue.submitted.store(turn.next_progress, Ordering::SeqCst);
        Ok(turn.next_progress)
    }

    /// Submits finished command buffers of ours, or none. Returns the progress value that follows them.
    fn submit_plain(&self, commands: &[vk::CommandBuffer]) -> Result<u64> {
        let turn = self.turn();
        let (semaphores, values) = ([self.queue.progress], [turn.next_progress]);
        let mut timeline = vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&values);
        let batch =
            vk::SubmitInfo::default().command_buffers(commands).signal_semaphores(&semaphores).push_next(&mut timeline);
        // SAFETY: the batch signals the next progress value, and its commands are retired only after it.
        unsafe { turn.submit(&[batch], vk::Fence::null(), true) }
    }

    /// Records and submits commands that run once, without waiting for them.
    pub fn run_once(self: &Arc<Self>, record: impl FnOnce(vk::CommandBuffer)) -> Result<u64> {
        if let Some(foreign) = &self.queue.foreign {
            let mut record = Some(record);
            foreign.run(&mut |commands| record.take().into_iter().for_each(|record| record(commands)))?;
            return self.mark_progress();
        }
        let (_pool, commands) = self.command_buffers(1)?;
        self.begin(commands[0])?;
        record(commands[0]);
        self.end(commands[0])?;
        self.submit_plain(&commands)
    }

    pub fn command_buffers(self: &Arc<Self>, count: usize) -> Result<(Owned<vk::CommandPool>, Vec<vk::CommandBuffer>)> {
        let flags = vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER;
        let info = vk::CommandPoolCreateInfo::default().flags(flags).queue_family_index(self.queue.family);
        // SAFETY: the family is the queue's own.
        let pool = self.own(unsafe { self.raw.create_command_pool(&info, None) }.of("vkCreateCommandPool")?);
        let info = vk::CommandBufferAllocateInfo::default().command_pool(*pool).command_buffer_count(count as u32);
        // SAFETY: the pool is new, and only we have it.
        let commands = unsafe { self.raw.allocate_command_buffers(&info) }.of("vkAllocateCommandBuffers")?;
        Ok((pool, commands))
    }

    /// Starts over a command buffer from [`Self::command_buffers`] that is not in use.
    pub fn begin(&self, commands: vk::CommandBuffer) -> Result<()> {
        let info = vk::CommandBufferBeginInfo::default();
        // SAFETY: its pool resets command buffers one by one.
        unsafe { self.raw.begin_command_buffer(commands, &info) }.of("vkBeginCommandBuffer")
    }

    pub fn end(&self, commands: vk::CommandBuffer) -> Result<()> {
        // SAFETY: it was begun, and is outside a render pass.
        unsafe { self.raw.end_command_buffer(commands) }.of("vkEndCommandBuffer")
    }

    pub fn timeline_value(&self, timeline: vk::Semaphore) -> Result<u64> {
        self.queue.loss.verdict()?;
        self.submit_staged(timeline)?;
        // SAFETY: callers pass a live timeline of this device.
        let value = self.queue.one_at_a_time(|| unsafe { self.raw.get_semaphore_counter_value(timeline) });
        // A driver can report a lost device as success, by raising every timeline to the top.
        let lost = timeline == self.queue.progress && value == Ok(u64::MAX);
        if lost { Err(vk::Result::ERROR_DEVICE_LOST) } else { value }.of("vkGetSemaphoreCounterValue")
    }

    /// Returns whether the value was reached in time.
    pub fn wait_timeline(&self, timeline: vk::Semaphore, value: u64, timeout: Duration) -> Result<bool> {
        self.submit_staged(timeline)?;
        if self.queue.validated.is_some() {
            let started = Instant::now();
            while self.timeline_value(timeline)? < value {
                if started.elapsed() >= timeout {
                    return Ok(false);
                }
                std::thread::sleep(VALIDATED_PAUSE);
            }
            return Ok(true);
        }
        let (semaphores, values) = ([timeline], [value]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
        // SAFETY: callers pass a live timeline of this device.
        match unsafe { self.raw.wait_semaphores(&info, timeout.as_nanos().try_into().unwrap_or(u64::MAX)) } {
            Err(vk::Result::TIMEOUT) => Ok(false),
            other => other.map(|()| true).of("vkWaitSemaphores"),
        }
    }

    pub fn wait_progress(&self, value: u64, timeout: Duration) -> Result<()> {
        let started = Instant::now();
        loop {
            let left = timeout.saturating_sub(started.elapsed());
            let reached = self.wait_timeline(self.queue.progress, value, left.min(SUSPICION))?;
            self.timeline_value(self.queue.progress)?;
            if reached {
                return Ok(());
            }
            if left <= SUSPICION {
                self.queue.loss.finish();
                let late = format!("the graphics queue did not get there within {timeout:?}");
                return Err(Error::new(ErrorKind::Timeout, late));
            }
            self.look_for_loss();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vulkan::{Device, DeviceDesc, Headless};

    fn again(gpu: &Headless, change: impl FnOnce(DeviceDesc, vk::Queue) -> DeviceDesc) -> Device {
        let inner = &gpu.device().0;
        let desc = DeviceDesc::new(&inner.instance, inner.physical, &inner.raw, vk::Queue::null(), inner.queue.family);
        let desc = change(desc.buffer_device_address(true), *lock(&inner.queue.turn));
        // SAFETY: the device outlives the result, and one thread uses the queue.
        unsafe { Device::new(desc) }.unwrap()
    }

    #[test]
    fn a_queue_that_was_swapped_is_not_used_again() {
        let gpu = Headless::builder().open().unwrap();
        let device = again(&gpu, |mut desc, queue| {
            desc.current_queue = Some(Box::new(move || Some(queue)));
            desc
        });
        device.0.wait_progress(device.0.mark_progress().unwrap(), Duration::from_secs(60)).unwrap();
    }

    #[test]
    fn descriptor_heaps_rule_out_image_handles_and_under_proton_the_copy_shader() {
        let gpu = Headless::builder().open().unwrap();
        for (extension, proton, expected) in [
            (c"VK_EXT_descriptor_buffer", true, [true, true]),
            (c"VK_EXT_descriptor_heap", false, [false, true]),
            (c"VK_EXT_descriptor_heap", true, [false, false]),
        ] {
            let device = again(&gpu, |mut desc, queue| {
                desc.current_queue = Some(Box::new(move || Some(queue)));
                desc.keeps_heaps_bound = proton;
                desc.extensions([extension])
            });
            let abilities = &device.0.abilities;
            assert_eq!([abilities.inline_images.is_ok(), abilities.shader_copies.is_ok()], expected);
        }
    }
}
