//! Follows a program's command buffers for a client that records into them, as NGX does.
//!
//! The client attaches to a command buffer whatever its commands name. The attachment is shown to the client again at
//! each submission, and is dropped when the buffer is begun again, reset or freed, which Vulkan allows only once it has
//! finished running. The layer knows nothing else of the client.

use std::{
    any::Any,
    collections::HashMap,
    sync::{Arc, Mutex},
};

use ash::vk;

use super::queue::Queue;
use crate::{log::guarded, sync::lock};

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
    client: Mutex<Option<Arc<dyn Client>>>,
    pools: Mutex<HashMap<vk::CommandBuffer, vk::CommandPool>>,
    attached: Mutex<Vec<(vk::CommandBuffer, Attachment)>>,
}

impl Lists {
    pub fn set_client(&self, client: Arc<dyn Client>) {
        *lock(&self.client) = Some(client);
    }

    pub fn take_client(&self) -> Option<Arc<dyn Client>> {
        lock(&self.client).take()
    }

    /// Keeps something with an open command buffer.
    pub fn attach(&self, commands: vk::CommandBuffer, attachment: Attachment) {
        lock(&self.attached).push((commands, attachment));
    }

    /// Drops the attachments of the command buffers that are chosen.
    ///
    /// # Safety
    /// They have finished running, and what they hold will not be submitted again.
    pub unsafe fn forget(&self, is_chosen: impl Fn(vk::CommandBuffer) -> bool) {
        let chosen = Vec::from_iter(lock(&self.attached).extract_if(.., |(commands, _)| is_chosen(*commands)));
        guarded(|| chosen.into_iter().rev().for_each(drop));
    }

    pub(super) fn note_allocated(&self, pool: vk::CommandPool, buffers: &[vk::CommandBuffer]) {
        lock(&self.pools).extend(buffers.iter().map(|commands| (*commands, pool)));
    }

    /// # Safety
    /// Here and below, as for [`Self::forget`].
    pub(super) unsafe fn note_freed(&self, buffers: &[vk::CommandBuffer]) {
        // SAFETY: the caller's promise.
        unsafe { self.forget(|commands| buffers.contains(&commands)) };
        buffers.iter().for_each(|commands| _ = lock(&self.pools).remove(commands));
    }

    pub(super) unsafe fn note_pool_reset(&self, pool: vk::CommandPool) {
        // SAFETY: the caller's promise.
        unsafe { self.forget(|commands| lock(&self.pools).get(&commands) == Some(&pool)) };
    }

    pub(super) unsafe fn note_pool_destroyed(&self, pool: vk::CommandPool) {
        // SAFETY: the caller's promise.
        unsafe { self.note_pool_reset(pool) };
        lock(&self.pools).retain(|_, other| *other != pool);
    }

    /// A primary command buffer shares the attachments of the secondary ones that it runs.
    pub(super) fn note_executed(&self, primary: vk::CommandBuffer, secondaries: &[vk::CommandBuffer]) {
        for attachment in self.attachments_of(secondaries.iter().copied()) {
            self.attach(primary, attachment);
        }
    }

    pub(super) fn note_view_destroyed(&self, view: vk::ImageView) {
        let client = lock(&self.client).clone();
        client.and_then(|client| guarded(|| client.forget_view(view)));
    }

    fn attachments_of(&self, buffers: impl Iterator<Item = vk::CommandBuffer>) -> Vec<Attachment> {
        let attached = lock(&self.attached);
        let of_one = |commands| attached.iter().filter(move |entry| entry.0 == commands).map(|entry| entry.1.clone());
        buffers.flat_map(of_one).collect()
    }

    /// Calls `submit` once, whatever becomes of the client.
    pub(super) fn submit(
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
