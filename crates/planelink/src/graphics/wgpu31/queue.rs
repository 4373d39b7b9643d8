//! Hands everything to wgpu's own `submit`. wgpu cannot lend its queue lock, so we never touch the raw queue.
//!
//! wgpu attaches a staged semaphore to the next submission, which may be another thread's. So a wait is staged before
//! the commands that need it, and a signal only after the commands that it reports: any submission can then carry it.

use std::{
    pin::pin,
    sync::{Mutex, OnceLock},
    task::{Context, Poll, Waker},
    time::Duration,
};

use ash::vk;

use super::{Vulkan, wgpu};
use crate::{Error, ErrorKind, Result, error::lock, vulkan::ForeignQueue};

/// How long a destroyed device gets to finish what it was given.
const PARTING_PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct WgpuQueue {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// The latest progress value that was staged.
    staged: Mutex<u64>,
    /// Why wgpu takes no more submissions.
    lost: OnceLock<Error>,
}

/// On a native back end, wgpu's futures are ready at once.
pub(super) fn ready<T>(future: impl Future<Output = T>) -> Option<T> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}

impl WgpuQueue {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        Self { device, queue, staged: Mutex::new(0), lost: OnceLock::new() }
    }

    fn caught<T>(&self, calls: impl FnOnce() -> T) -> (T, Option<Error>) {
        let scopes = [wgpu::ErrorFilter::OutOfMemory, wgpu::ErrorFilter::Validation];
        let [memory, validation] = scopes.map(|filter| self.device.push_error_scope(filter));
        let value = calls();
        let faults = [(validation, ErrorKind::Invalid), (memory, ErrorKind::Driver)].map(|(scope, kind)| {
            let text = ready(scope.pop())??.to_string();
            Some(Error::new(kind, format!("wgpu: {}", text.split_whitespace().collect::<Vec<_>>().join(" "))))
        });
        (value, faults.into_iter().flatten().next())
    }

    /// Returns what wgpu objects to, where wgpu itself would call the device's error handler, which panics.
    pub fn checked<T>(&self, calls: impl FnOnce() -> T) -> Result<T> {
        let (value, fault) = self.caught(calls);
        fault.map_or(Ok(value), Err)
    }

    pub fn encode(&self, record: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<wgpu::CommandBuffer> {
        self.checked(|| {
            let mut encoder =
                self.device.create_command_encoder(&wgpu::CommandEncoderDescriptor { label: Some("planelink") });
            record(&mut encoder);
            encoder.finish()
        })
    }

    /// wgpu does not let raw commands share an encoder with its own.
    pub fn encode_raw(&self, record: impl FnOnce(vk::CommandBuffer) -> Result<()>) -> Result<wgpu::CommandBuffer> {
        let mut recorded = None;
        // SAFETY: the command buffer is only added to, and wgpu ends it.
        let commands = self.encode(|encoder| unsafe {
            recorded = encoder.as_hal_mut::<Vulkan, _, _>(|raw| raw.map(|raw| record(raw.raw_handle())));
        })?;
        recorded.unwrap_or_else(|| Err(self.lose())).map(|()| commands)
    }

    /// Submits all of the command buffers or none.
    pub fn submit(&self, commands: impl IntoIterator<Item = wgpu::CommandBuffer>) -> Result<()> {
        match self.caught(|| self.queue.submit(commands)) {
            (Some(_), None) => Ok(()),
            (Some(_), Some(fault)) => {
                log::error!("a callback that ran within a submission failed: {fault}");
                Ok(())
            }
            (None, fault) => Err(fault.unwrap_or_else(|| self.lose())),
        }
    }

    /// Submits commands that wait for a semaphore. The wait is queued even if wgpu refuses them.
    pub fn submit_after(
        &self,
        (semaphore, value): (vk::Semaphore, u64),
        commands: impl IntoIterator<Item = wgpu::CommandBuffer>,
    ) -> Result<()> {
        self.raw(|queue| queue.add_wait_semaphore(semaphore, Some(value), vk::PipelineStageFlags::ALL_COMMANDS));
        let submitted = self.submit(commands);
        if submitted.is_err() && self.submit([]).is_err() {
            self.raw(|queue| queue.remove_wait_semaphore(semaphore));
        }
        submitted
    }

    /// Signals a semaphore after all that has been submitted.
    pub fn signal(&self, (semaphore, value): (vk::Semaphore, u64)) -> Result<()> {
        self.raw(|queue| queue.add_signal_semaphore(semaphore, Some(value)));
        self.deliver(semaphore)
    }

    fn deliver(&self, staged: vk::Semaphore) -> Result<()> {
        self.submit([]).inspect_err(|_| {
            self.raw(|queue| queue.remove_signal_semaphore(staged));
        })
    }

    fn raw<T: Default>(&self, visit: impl FnOnce(&wgpu::hal::vulkan::Queue) -> T) -> T {
        // SAFETY: only its lists of semaphores are used, which have locks of their own.
        unsafe { self.queue.as_hal::<Vulkan>() }.map(|queue| visit(&queue)).unwrap_or_default()
    }

    /// A device that was merely destroyed still runs what it was given, and must not be called lost until that is over.
    fn lose(&self) -> Error {
        let wait = wgpu::wgt::PollType::Wait { submission_index: None, timeout: Some(PARTING_PATIENCE) };
        if let Some(Err(wgpu::wgc::device::WaitIdleError::Timeout)) = self.device.as_core().map(|core| core.poll(wait))
        {
            return Error::new(ErrorKind::Timeout, "the wgpu device was destroyed, and its queue is held up");
        }
        self.lost.get_or_init(|| Error::new(ErrorKind::DeviceLost, "the wgpu device is lost or destroyed")).clone()
    }
}

impl ForeignQueue for WgpuQueue {
    fn run(&self, record: &mut dyn FnMut(vk::CommandBuffer)) -> Result<()> {
        self.submit([self.encode_raw(|commands| {
            record(commands);
            Ok(())
        })?])
    }

    fn stage(&self, progress: vk::Semaphore, value: u64) {
        let mut staged = lock(&self.staged);
        *staged = value;
        self.raw(|queue| {
            queue.remove_signal_semaphore(progress);
            queue.add_signal_semaphore(progress, Some(value));
        });
    }

    fn submit_staged(&self, progress: vk::Semaphore) -> Result<()> {
        let staged = lock(&self.staged);
        // Taking it out is the only way to learn whether a submission has carried it off.
        let is_staged = self.raw(|queue| {
            let is_staged = queue.remove_signal_semaphore(progress);
            if is_staged {
                queue.add_signal_semaphore(progress, Some(*staged));
            }
            is_staged
        });
        // A submission runs the application's callbacks, which may come back here.
        drop(staged);
        if is_staged {
            self.deliver(progress)?;
        }
        self.lost.get().cloned().map_or(Ok(()), Err)
    }
}
