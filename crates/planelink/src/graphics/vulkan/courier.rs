//! For a queue whose owner cannot lend it, and so makes our submissions for us.

use ash::vk;

use crate::Result;

/// Submits to the queue in our place.
pub(crate) trait Courier: Send + Sync {
    /// Has `record` fill an open command buffer, and submits that.
    fn run(&self, record: &mut dyn FnMut(vk::CommandBuffer)) -> Result<()>;
    /// Has the next submission signal `value`, which takes the place of a lower one that is still waiting.
    fn promise(&self, progress: vk::Semaphore, value: u64);
    /// Makes that submission now, unless there has been one.
    fn keep_promise(&self, progress: vk::Semaphore) -> Result<()>;
}
