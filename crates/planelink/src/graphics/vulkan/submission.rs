//! Submits frames, with whatever commands, semaphores and fence the application puts around them.

use std::{any::Any, sync::Arc, time::Duration};

use ash::vk;

use super::{SharedSemaphore, device::Gpu, error::foreign_object, recorder::command_buffer, semaphore::Progress};
use crate::{
    Result,
    graphics::{Batch, Extras, Half, Submit},
    timeline::Semaphore,
};

/// What the application adds to a frame in [`Link::submit_with`](crate::Link::submit_with).
#[derive(Clone, Copy, Debug, Default)]
pub struct Submission<'a> {
    waits: &'a [(vk::Semaphore, u64)],
    before: &'a [vk::CommandBuffer],
    after: &'a [vk::CommandBuffer],
    signals: &'a [(vk::Semaphore, u64)],
    fence: vk::Fence,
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

/// The end of a [`Submission`] whose start is on the queue, kept because the queue would not take it then.
pub(crate) struct UnsubmittedEnd {
    after: Vec<vk::CommandBuffer>,
    signals: Vec<(vk::Semaphore, u64)>,
    fence: vk::Fence,
}

impl UnsubmittedEnd {
    pub fn of(submission: &Submission<'_>) -> Self {
        Self { after: submission.after.to_vec(), signals: submission.signals.to_vec(), fence: submission.fence }
    }

    pub fn submission(&self) -> Submission<'_> {
        Submission::new().after(&self.after).signal(&self.signals).fence(self.fence)
    }
}

pub(super) struct Submitter {
    progress: Progress,
    batches: [BatchArrays; 2],
    patience: Duration,
}

impl Submitter {
    pub fn new(gpu: &Arc<Gpu>, patience: Duration) -> Self {
        Self { progress: Progress(gpu.clone()), batches: Default::default(), patience }
    }
}

impl Submit for Submitter {
    unsafe fn submit(&mut self, batches: &mut [Batch<'_>], extras: &mut Extras<'_>) -> Result<u64> {
        let raw = |(semaphore, value): (&dyn Semaphore, u64)| {
            let semaphore = (semaphore as &dyn Any).downcast_ref::<SharedSemaphore>();
            semaphore.map(|semaphore| (semaphore.raw(), value)).ok_or_else(foreign_object)
        };
        let extras = if let Extras::Vulkan(submission) = extras { *submission } else { Submission::new() };
        let (gpu, ends) = (&self.progress.0, batches.iter().any(|batch| batch.last));
        let turn = gpu.turn();
        for (batch, arrays) in batches.iter().zip(&mut self.batches) {
            arrays.clear();
            if batch.half == Half::Before {
                extras.waits.iter().for_each(|wait| arrays.wait(*wait));
                arrays.commands.extend(extras.before);
            }
            batch.wait.map(raw).transpose()?.into_iter().for_each(|wait| arrays.wait(wait));
            arrays.commands.extend(batch.encoded.commands.map(command_buffer).transpose()?);
            batch.signal.map(raw).transpose()?.into_iter().for_each(|signal| arrays.signal(signal));
            if batch.last {
                arrays.signal((gpu.queue.progress, turn.next_progress));
                arrays.commands.extend(extras.after);
                extras.signals.iter().for_each(|signal| arrays.signal(*signal));
            }
        }
        let [first, second] = &self.batches;
        let (mut first_values, mut second_values) = (first.values(), second.values());
        let infos = [first.info(&mut first_values), second.info(&mut second_values)];
        // SAFETY: the caller vouches for the batches and the extras.
        unsafe { turn.submit(&infos[..batches.len()], if ends { extras.fence } else { vk::Fence::null() }, ends) }
    }

    fn takes(&self, extras: &Extras<'_>) -> bool {
        matches!(extras, Extras::None | Extras::Vulkan(_))
    }

    fn progress(&self) -> &dyn Semaphore {
        &self.progress
    }

    fn collect(&self, all: bool) {
        if let Err(error) = self.progress.0.collect(if all { self.patience } else { Duration::ZERO }) {
            log::debug!("dropped Vulkan objects stay for now: {error}");
        }
    }
}

impl Drop for Submitter {
    fn drop(&mut self) {
        self.collect(true);
    }
}

/// The arrays of one `VkSubmitInfo`, kept from frame to frame.
#[derive(Default)]
struct BatchArrays {
    waits: Vec<vk::Semaphore>,
    wait_values: Vec<u64>,
    wait_stages: Vec<vk::PipelineStageFlags>,
    commands: Vec<vk::CommandBuffer>,
    signals: Vec<vk::Semaphore>,
    signal_values: Vec<u64>,
}

impl BatchArrays {
    fn clear(&mut self) {
        self.waits.clear();
        self.wait_values.clear();
        self.wait_stages.clear();
        self.commands.clear();
        self.signals.clear();
        self.signal_values.clear();
    }

    fn wait(&mut self, (semaphore, value): (vk::Semaphore, u64)) {
        self.waits.push(semaphore);
        self.wait_values.push(value);
        self.wait_stages.push(vk::PipelineStageFlags::ALL_COMMANDS);
    }

    fn signal(&mut self, (semaphore, value): (vk::Semaphore, u64)) {
        self.signals.push(semaphore);
        self.signal_values.push(value);
    }

    fn values(&self) -> vk::TimelineSemaphoreSubmitInfo<'_> {
        vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(&self.wait_values)
            .signal_semaphore_values(&self.signal_values)
    }

    fn info<'a>(&'a self, values: &'a mut vk::TimelineSemaphoreSubmitInfo<'_>) -> vk::SubmitInfo<'a> {
        vk::SubmitInfo::default()
            .wait_semaphores(&self.waits)
            .wait_dst_stage_mask(&self.wait_stages)
            .command_buffers(&self.commands)
            .signal_semaphores(&self.signals)
            .push_next(values)
    }
}
