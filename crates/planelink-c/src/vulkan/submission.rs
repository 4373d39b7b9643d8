//! The application's own commands, semaphores and fence within a frame's submissions.

use planelink::vulkan::{Submission, ash::vk};

use super::{VkCommandBuffer_T, VkFence_T, VkSemaphore_T, handle};
use crate::{
    boundary::{give, prefixed, read, required, slice},
    calls::{planelink_frame_id, with_frame},
    error::{Outcome, planelink_result},
    kernels::planelink_work,
    link::planelink_link,
    plane::planelink_binding,
};

/// A semaphore with its value. A binary semaphore's is ignored.
#[repr(C)]
pub struct planelink_vulkan_semaphore_value {
    pub semaphore: *mut VkSemaphore_T,
    pub value: u64,
}

/// What the application adds to a frame. All of it is valid for `vkQueueSubmit` on the link's queue.
#[repr(C)]
pub struct planelink_vulkan_submission {
    pub struct_size: usize,
    /// Semaphores that everything waits for.
    pub wait: *const planelink_vulkan_semaphore_value,
    pub wait_count: usize,
    /// Command buffers that run before the frame, such as those that draw its inputs.
    pub before: *const *mut VkCommandBuffer_T,
    pub before_count: usize,
    /// Command buffers that run after the frame, whether or not its work succeeds.
    pub after: *const *mut VkCommandBuffer_T,
    pub after_count: usize,
    /// Semaphores to signal after everything.
    pub signal: *const planelink_vulkan_semaphore_value,
    pub signal_count: usize,
    /// A fence to signal after everything.
    pub fence: *mut VkFence_T,
}
prefixed!(planelink_vulkan_submission);

fn semaphores(values: &[planelink_vulkan_semaphore_value]) -> Outcome<Vec<(vk::Semaphore, u64)>> {
    let pair = |value: &planelink_vulkan_semaphore_value| {
        required((!value.semaphore.is_null()).then(|| (handle(value.semaphore), value.value)), "semaphore")
    };
    values.iter().map(pair).collect()
}

fn commands(buffers: &[vk::CommandBuffer]) -> Outcome<&[vk::CommandBuffer]> {
    required((!buffers.contains(&vk::CommandBuffer::null())).then_some(buffers), "command buffer")
}

/// `planelink_link_submit`, with the application's own command buffers, semaphores and fence in the same submissions.
/// After an error, the fence and the semaphores will not be signalled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_vulkan_submit_with(
    link: Option<&planelink_link>,
    submission: *const planelink_vulkan_submission,
    work: Option<&planelink_work>,
    bindings: *const planelink_binding,
    binding_count: usize,
    frame: *mut planelink_frame_id,
) -> planelink_result {
    // SAFETY: the contract. `vk::CommandBuffer` is a transparent pointer.
    unsafe {
        give(frame, "frame", || {
            let theirs = read(submission)?;
            let waits = semaphores(slice(theirs.wait, theirs.wait_count, "wait")?)?;
            let signals = semaphores(slice(theirs.signal, theirs.signal_count, "signal")?)?;
            let submission = Submission::new()
                .wait(&waits)
                .before(commands(slice(theirs.before.cast(), theirs.before_count, "before")?)?)
                .after(commands(slice(theirs.after.cast(), theirs.after_count, "after")?)?)
                .signal(&signals)
                .fence(handle(theirs.fence));
            with_frame(link, work, bindings, binding_count, |link, work, bound| {
                link.submit_with(submission, work, bound)
            })
            .map(Into::into)
        })
    }
}
