//! Paints the last frame again for a program that has stopped presenting, whenever it should look different.
//!
//! The same thread writes the frames that are saved, and follows edits of the profiles.

use std::{
    sync::{Arc, mpsc::RecvTimeoutError},
    time::Duration,
};

use ash::{prelude::VkResult, vk};

use super::{
    intent::Intent,
    paint::Batch,
    screenshot::Screenshot,
    shared::{Holder, State, Swapchain, nanoseconds},
    table::Swapchains,
};
use crate::{
    controls,
    layer::{note_unchanged, queue::Queue, surface::System},
    log::guarded,
    settings,
    threads::{self, Stoppable},
};

const LOOK_EVERY: Duration = Duration::from_millis(20);
/// A program is at rest once it has not presented for this long.
const REST: Duration = Duration::from_millis(60);
/// The program's next call waits for us, so we wait no longer than this for anything.
const PATIENCE: Duration = Duration::from_millis(5);

pub fn start_repainting(swapchains: &Arc<Swapchains>) -> Option<Stoppable> {
    let swapchains = swapchains.clone();
    let thread = Stoppable::spawn("planelink-rest", move |stopped| {
        while stopped.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
            settings::refresh();
            controls::watch_signals();
            let Some(_busy) = threads::enter_drivers() else { return };
            for swapchain in swapchains.all() {
                guarded(|| tend(&swapchains, &swapchain));
            }
        }
    });
    thread.inspect_err(|error| note_unchanged(error)).ok()
}

fn tend(swapchains: &Swapchains, swapchain: &Swapchain) {
    let Some(mut state) = swapchain.try_lock() else { return };
    if is_at_rest(swapchain, &state) {
        // What fails here fails for the program too, which is told when it next presents.
        let _ = repaint(swapchains, swapchain, &mut state);
    }
    let screenshots = std::mem::take(&mut state.screenshots);
    drop(state);
    screenshots.into_iter().for_each(Screenshot::save);
}

fn is_at_rest(swapchain: &Swapchain, state: &State) -> bool {
    // On Wayland a paced present waits for as long as its window is hidden, and would hold the program's queue.
    let may_block = swapchain.surface.system == System::Wayland && swapchain.recipe.is_paced();
    let is_hidden = swapchain.surface.window.as_ref().is_some_and(|window| window.is_hidden());
    let is_acquiring = state.slots.iter().any(|slot| matches!(slot.holder, Holder::Acquiring));
    let has_rested = state.last.as_ref().is_some_and(|last| last.presented_at.elapsed() >= REST);
    has_rested && !(may_block || is_hidden || is_acquiring || state.is_retired)
}

/// Fails unless the queue runs dry. One that waits for a signal still to come would hold our present, and the program.
fn wait_for_idle(swapchain: &Swapchain, state: &mut State, queue: &Queue) -> VkResult<()> {
    let ((fence, is_pending), device) = (&mut state.probe, &swapchain.device.raw);
    // An earlier probe says nothing of what has been submitted since.
    for is_fresh in [!*is_pending, true] {
        if !*is_pending {
            let _guard = queue.lock();
            // SAFETY: the fence is ours, and is not signalled.
            unsafe { device.queue_submit(queue.raw, &[], *fence) }?;
            *is_pending = true;
        }
        swapchain.wait(*fence, PATIENCE)?;
        // SAFETY: it is signalled.
        unsafe { device.reset_fences(&[*fence]) }?;
        *is_pending = false;
        if is_fresh {
            break;
        }
    }
    Ok(())
}

fn repaint(swapchains: &Swapchains, swapchain: &Swapchain, state: &mut State) -> VkResult<()> {
    (0..state.slots.len()).try_for_each(|slot| swapchain.settle(state, slot, Duration::ZERO))?;
    let Some((ours, last)) = state.queue.clone().zip(state.last.as_ref()) else { return Ok(()) };
    let (slot, queue, shown) = (last.slot, last.queue.clone(), last.look.clone());
    let target = swapchain.target(state);
    if Intent::of(swapchains, swapchain, state, &ours, &target).look == shown {
        return Ok(());
    }
    [&ours, &queue].into_iter().try_for_each(|queue| wait_for_idle(swapchain, state, queue))?;
    // SAFETY: the lock keeps the program off the swapchain. The queues are idle, so the slot and the semaphore are free.
    unsafe {
        let acquired = target.acquire(nanoseconds(PATIENCE), (state.acquired, vk::Fence::null()));
        let (place, _) = acquired.inspect_err(|code| _ = target.for_program(*code))?;
        let mut batch = Batch::new(swapchains, queue.clone(), &[state.acquired]);
        if let Err(code) = batch.paint(swapchain, state, slot, &place) {
            state.last = None;
            return batch.give_up(&Default::default(), code).result();
        }
        let (waits, handles, indices) = (batch.waits(), [target.handle], [place.index]);
        let info = vk::PresentInfoKHR::default().wait_semaphores(&waits).swapchains(&handles).image_indices(&indices);
        let _guard = queue.lock();
        target.for_program((swapchain.device.swapchain.queue_present_khr)(queue.raw, &info)).result()
    }
}
