//! Hands the program an image of ours, together with an image of the current target.
//!
//! The program's semaphore and fence go to the real acquire. So it waits for the real image where it would have, and the
//! work, which follows its drawing, needs no wait of its own.

use std::{
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use ash::{prelude::VkResult, vk};

use super::shared::{Holder, State, Swapchain, nanoseconds};
use crate::layer::note_unchanged;

/// How often a program that holds every image looks for one that another of its threads has presented.
const LOOK_EVERY: Duration = Duration::from_micros(200);

/// The oldest, so that the frame on the screen is given up last.
fn free_slot(state: &State) -> Option<usize> {
    let free = state.slots.iter().enumerate().filter(|(_, slot)| matches!(slot.holder, Holder::Nobody));
    free.min_by_key(|(_, slot)| slot.order).map(|(index, _)| index)
}

impl Swapchain {
    /// Has the program make another swapchain, which is then left alone.
    pub fn note_aliased(&self) {
        note_unchanged("the program binds images of its own to its swapchain's memory");
        self.surface.is_aliased.store(true, Ordering::Relaxed);
    }

    /// Gives the image's index, and the code for the program.
    ///
    /// # Safety
    /// As for `vkAcquireNextImageKHR`.
    pub unsafe fn acquire(&self, timeout: u64, signals: (vk::Semaphore, vk::Fence)) -> VkResult<(u32, vk::Result)> {
        if self.surface.is_aliased.load(Ordering::Relaxed) {
            return Err(vk::Result::ERROR_OUT_OF_DATE_KHR);
        }
        let (started, late) = (Instant::now(), if timeout == 0 { vk::Result::NOT_READY } else { vk::Result::TIMEOUT });
        let left = || {
            if timeout == u64::MAX {
                Duration::MAX
            } else {
                Duration::from_nanos(timeout).saturating_sub(started.elapsed())
            }
        };
        let (mut state, slot) = loop {
            let state = self.lock()?;
            match free_slot(&state) {
                Some(slot) => break (state, slot),
                None if left().is_zero() => return Err(late),
                None => drop(state),
            }
            std::thread::sleep(LOOK_EVERY);
        };
        state.last.take_if(|last| last.slot == slot);
        state.slots[slot].holder = Holder::Acquiring;
        let (target, own) = (self.target(&mut state), state.own.clone());
        let fence = state.slots[slot].pending.is_some().then_some(state.slots[slot].fence);
        // Zink presents from another thread meanwhile, and the image may come free only after that.
        drop(state);

        let is_read = fence.map_or(Ok(()), |fence| self.wait(fence, left()));
        let acquired = is_read.map_err(|code| if code == vk::Result::TIMEOUT { late } else { code }).and_then(|()| {
            self.settle(&mut *self.lock()?, slot, Duration::ZERO)?;
            // SAFETY: the caller's promise. A call that fails leaves the semaphore and the fence as they were.
            unsafe {
                target.acquire(nanoseconds(left()), signals).or_else(|code| match target.for_program(code) {
                    vk::Result::SUCCESS => own.acquire(nanoseconds(left()), signals),
                    code => Err(code),
                })
            }
        });
        let holder = acquired.as_ref().map_or(Holder::Nobody, |(place, _)| Holder::Program(place.clone()));
        self.lock()?.slots[slot].holder = holder;
        acquired.map(|(_, code)| (slot as u32, code))
    }

    /// Takes back images that the program will not present. `give_back` releases one of a real swapchain.
    pub fn release(&self, slots: &[u32], give_back: impl Fn(vk::SwapchainKHR, u32) -> vk::Result) -> vk::Result {
        let (Ok(mut state), mut worst) = (self.lock(), vk::Result::SUCCESS) else { return vk::Result::SUCCESS };
        for slot in slots {
            if let Holder::Program(place) = std::mem::replace(&mut state.slots[*slot as usize].holder, Holder::Nobody) {
                worst = worst.min(place.target.for_program(give_back(place.target.handle, place.index)));
            }
        }
        worst
    }
}
