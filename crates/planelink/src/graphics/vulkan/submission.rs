//! Lets the application put its own commands, semaphores and fence into a frame's submissions.

use ash::vk;

use super::side::VulkanSide;
use crate::{Binding, Error, FrameId, Link, Result, Work};

/// What the application adds to a frame in [`Link::submit_with`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Submission<'a> {
    pub(super) waits: &'a [(vk::Semaphore, u64)],
    pub(super) before: &'a [vk::CommandBuffer],
    pub(super) after: &'a [vk::CommandBuffer],
    pub(super) signals: &'a [(vk::Semaphore, u64)],
    pub(super) fence: vk::Fence,
}

impl<'a> Submission<'a> {
    /// Nothing so far.
    pub fn new() -> Self {
        Self::default()
    }

    /// Semaphores that everything waits for, each with its value. A binary semaphore's is ignored.
    #[must_use]
    pub fn wait(mut self, semaphores: &'a [(vk::Semaphore, u64)]) -> Self {
        self.waits = semaphores;
        self
    }

    /// Command buffers that run before the frame, such as those that draw its inputs.
    #[must_use]
    pub fn before(mut self, commands: &'a [vk::CommandBuffer]) -> Self {
        self.before = commands;
        self
    }

    /// Command buffers that run after the frame, whether or not its work succeeds.
    #[must_use]
    pub fn after(mut self, commands: &'a [vk::CommandBuffer]) -> Self {
        self.after = commands;
        self
    }

    /// Semaphores to signal after everything, each with its value.
    #[must_use]
    pub fn signal(mut self, semaphores: &'a [(vk::Semaphore, u64)]) -> Self {
        self.signals = semaphores;
        self
    }

    /// A fence to signal after everything.
    #[must_use]
    pub fn fence(mut self, fence: vk::Fence) -> Self {
        self.fence = fence;
        self
    }
}

impl Link {
    /// [`submit`](Self::submit), with the application's own command buffers, semaphores and fence in the same
    /// submissions. That saves the time that the GPU and the CPU spend on submissions of their own.
    ///
    /// After an error, the fence and the semaphores will not be signalled.
    ///
    /// # Safety
    /// All that `submission` names is valid for `vkQueueSubmit` on the link's queue.
    pub unsafe fn submit_with(
        &mut self,
        submission: Submission<'_>,
        work: &Work,
        bindings: &[Binding<'_>],
    ) -> Result<FrameId> {
        let wrong_api = || Error::invalid("the link is not a Vulkan one");
        self.side::<VulkanSide>().ok_or_else(wrong_api)?.extras.set(submission);
        let frame = self.submit(work, bindings);
        let extras = &mut self.side::<VulkanSide>().ok_or_else(wrong_api)?.extras;
        let failure = extras.failure.take();
        extras.set(Submission::new());
        frame.and_then(|frame| failure.map_or(Ok(frame), Err))
    }
}

/// A [`Submission`], held while its frame is submitted.
#[derive(Default)]
pub(super) struct Extras {
    pub waits: Vec<(vk::Semaphore, u64)>,
    pub before: Vec<vk::CommandBuffer>,
    pub after: Vec<vk::CommandBuffer>,
    pub signals: Vec<(vk::Semaphore, u64)>,
    pub fence: vk::Fence,
    /// The frame's slot, once its first half is submitted. Other frames' second halves can come before that.
    pub slot: Option<usize>,
    /// Why the second half, which carries the fence, was not submitted.
    pub failure: Option<Error>,
}

impl Extras {
    fn set(&mut self, submission: Submission<'_>) {
        submission.waits.clone_into(&mut self.waits);
        submission.before.clone_into(&mut self.before);
        submission.after.clone_into(&mut self.after);
        submission.signals.clone_into(&mut self.signals);
        (self.fence, self.slot, self.failure) = (submission.fence, None, None);
    }
}

/// The arrays of one `VkSubmitInfo`, kept from frame to frame.
#[derive(Default)]
pub(super) struct BatchArrays {
    waits: Vec<vk::Semaphore>,
    wait_values: Vec<u64>,
    wait_stages: Vec<vk::PipelineStageFlags>,
    pub commands: Vec<vk::CommandBuffer>,
    signals: Vec<vk::Semaphore>,
    signal_values: Vec<u64>,
}

impl BatchArrays {
    pub fn clear(&mut self) {
        self.waits.clear();
        self.wait_values.clear();
        self.wait_stages.clear();
        self.commands.clear();
        self.signals.clear();
        self.signal_values.clear();
    }

    pub fn wait(&mut self, (semaphore, value): (vk::Semaphore, u64)) {
        self.waits.push(semaphore);
        self.wait_values.push(value);
        self.wait_stages.push(vk::PipelineStageFlags::ALL_COMMANDS);
    }

    pub fn signal(&mut self, (semaphore, value): (vk::Semaphore, u64)) {
        self.signals.push(semaphore);
        self.signal_values.push(value);
    }

    pub fn values(&self) -> vk::TimelineSemaphoreSubmitInfo<'_> {
        vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(&self.wait_values)
            .signal_semaphore_values(&self.signal_values)
    }

    pub fn info<'a>(&'a self, values: &'a mut vk::TimelineSemaphoreSubmitInfo<'_>) -> vk::SubmitInfo<'a> {
        vk::SubmitInfo::default()
            .wait_semaphores(&self.waits)
            .wait_dst_stage_mask(&self.wait_stages)
            .command_buffers(&self.commands)
            .signal_semaphores(&self.signals)
            .push_next(values)
    }
}
