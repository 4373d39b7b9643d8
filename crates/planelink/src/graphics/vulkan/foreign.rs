//! For a device that another library runs: it cannot lend its queue, and its users can destroy what we have wrapped.

use std::sync::Arc;

use ash::vk;

use crate::Result;

/// Submits to the queue in our place.
pub(crate) trait ForeignQueue: Send + Sync {
    /// Has `record` fill an open command buffer, and submits that.
    fn run(&self, record: &mut dyn FnMut(vk::CommandBuffer)) -> Result<()>;
    /// Has the next submission signal `value`, which takes the place of a lower one that is still waiting.
    fn stage(&self, progress: vk::Semaphore, value: u64);
    /// Makes that submission now, unless there has been one.
    fn submit_staged(&self, progress: vk::Semaphore) -> Result<()>;
}

/// An image or a buffer that another thread may destroy at any moment. The foreign queue then refuses the frame.
pub(crate) trait Revocable: Send + Sync {
    /// Calls `visit` while the object cannot be destroyed, unless it has been. Calls do not nest.
    fn while_alive(&self, visit: &mut dyn FnMut());
}

/// Every use of a wrapped object's raw handle goes through this. `None` means that the object is gone.
pub(super) fn while_alive<T>(object: Option<&Arc<dyn Revocable>>, visit: impl FnOnce() -> T) -> Option<T> {
    let Some(object) = object else { return Some(visit()) };
    let (mut visit, mut result) = (Some(visit), None);
    object.while_alive(&mut || result = visit.take().map(|visit| visit()));
    result
}

/// The same for a command that names several objects. Holding one keeps all of its device's from being destroyed, but
/// the others can only be looked at just before.
pub(super) fn while_all_alive<'a>(mut objects: impl Iterator<Item = &'a Arc<dyn Revocable>>, visit: impl FnOnce()) {
    let held = objects.next();
    if objects.all(|other| while_alive(Some(other), || ()).is_some()) {
        while_alive(held, visit);
    }
}
