//! The swapchains of one device that get work, and what they hand on to each other.
//!
//! Programs replace their swapchain at each resize. So one that is retired leaves its engine here, and its successor
//! takes that over, with the work that is loaded and the name that is published.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use ash::vk;

use super::{
    shared::{State, Swapchain, nanoseconds},
    target::Retired,
};
use crate::{
    layer::{device::Device, note_unchanged, queue::Queues},
    sync::lock,
    work::Engine,
};

pub struct Swapchains {
    pub(super) device: Arc<Device>,
    pub(super) queues: Arc<Queues>,
    pub(super) retired: Arc<Retired>,
    /// Those of swapchains that are gone, for their successors.
    spare_engines: Mutex<Vec<Engine>>,
    all: Mutex<Vec<Arc<Swapchain>>>,
    /// The last that was destroyed. As a program ends, Zink can still present it from another thread.
    destroyed: Mutex<vk::SwapchainKHR>,
}

impl Swapchains {
    pub fn new(device: &Arc<Device>, queues: &Arc<Queues>) -> Self {
        let (retired, spare_engines, all, destroyed) = Default::default();
        Self { device: device.clone(), queues: queues.clone(), retired, spare_engines, all, destroyed }
    }

    pub(super) fn add(&self, swapchain: Swapchain) -> vk::SwapchainKHR {
        lock(&self.all).push_mut(swapchain.into()).handle
    }

    pub fn get(&self, handle: vk::SwapchainKHR) -> Option<Arc<Swapchain>> {
        lock(&self.all).iter().find(|swapchain| swapchain.handle == handle).cloned()
    }

    /// To be called before any swapchain is made, since that may get the same handle.
    pub fn forget_destroyed(&self) {
        *lock(&self.destroyed) = vk::SwapchainKHR::null();
    }

    pub(super) fn is_destroyed(&self, handle: vk::SwapchainKHR) -> bool {
        *lock(&self.destroyed) == handle
    }

    pub(super) fn all(&self) -> Vec<Arc<Swapchain>> {
        lock(&self.all).clone()
    }

    /// The usage that the program asked for, if the image is one of ours.
    pub fn requested_usage(&self, image: vk::Image) -> Option<vk::ImageUsageFlags> {
        let all = lock(&self.all);
        all.iter()
            .map(|swapchain| &swapchain.drawn)
            .find(|drawn| drawn.images.contains(&image))
            .map(|drawn| drawn.requested_usage)
    }

    pub(super) fn retire(&self, swapchain: &Swapchain) {
        if let Ok(mut state) = swapchain.lock() {
            state.is_retired = true;
            lock(&self.spare_engines).extend(state.engine.take());
        }
    }

    /// A window that has no work takes that of one which has closed, and with it the name that is published.
    pub(super) fn find_engine(&self, state: &mut State) {
        if !state.engine.as_ref().is_some_and(Engine::is_ready) {
            let mut spare = lock(&self.spare_engines);
            let found = spare
                .iter()
                .position(Engine::is_ready)
                .or(spare.len().checked_sub(1).filter(|_| state.engine.is_none()));
            if let Some(found) = found.map(|place| spare.swap_remove(place)) {
                spare.extend(state.engine.replace(found));
            }
        }
        if state.engine.is_none() {
            state.engine = Engine::new().inspect_err(|error| note_unchanged(error)).ok();
        }
    }

    /// Waits for a present on the swapchain that it went to. `next` is the driver's wait.
    pub fn wait_for_present(
        &self,
        handle: vk::SwapchainKHR,
        id: u64,
        timeout: u64,
        next: impl Fn(vk::SwapchainKHR, u64, u64) -> vk::Result,
    ) -> vk::Result {
        const LOOK_EVERY: Duration = Duration::from_millis(2);
        let Some(swapchain) = self.get(handle).filter(|swapchain| swapchain.window.is_some()) else {
            return next(handle, id, timeout);
        };
        let started = Instant::now();
        loop {
            let left = Duration::from_nanos(timeout).saturating_sub(started.elapsed());
            let found = lock(&swapchain.presents).iter().find(|(later, _)| *later >= id).cloned();
            if let Some((id, target)) = found {
                let timeout = if timeout == u64::MAX { timeout } else { nanoseconds(left) };
                return target
                    .upgrade()
                    .map_or(vk::Result::SUCCESS, |target| target.for_program(next(target.handle, id, timeout)));
            }
            // It is yet to be presented, and may go to either.
            match next(handle, id, nanoseconds(left.min(LOOK_EVERY))) {
                vk::Result::TIMEOUT if !left.is_zero() => {}
                code => return code,
            }
        }
    }

    /// Destroys the swapchain if it is one of these, and returns whether it was.
    ///
    /// # Safety
    /// The program has finished with the swapchain and its images.
    pub unsafe fn remove(&self, handle: vk::SwapchainKHR) -> bool {
        *lock(&self.destroyed) = handle;
        let ours = lock(&self.all).extract_if(.., |swapchain| swapchain.handle == handle).next();
        ours.map(|ours| self.end(&ours)).is_some()
    }

    /// Ends every swapchain's work. Returns whether none of it can be using the device still.
    ///
    /// # Safety
    /// The program has finished with all of its swapchains and their images.
    pub unsafe fn close(&self) -> bool {
        let all = std::mem::take(&mut *lock(&self.all));
        for swapchain in all {
            if let Ok(state) = swapchain.lock() {
                state.enlarged.iter().chain([&state.own]).for_each(|target| target.abandon());
            }
            self.end(&swapchain);
        }
        let engines = std::mem::take(&mut *lock(&self.spare_engines));
        let (running, retired) =
            (engines.into_iter().map(Engine::stop).filter(|has_stopped| !has_stopped), self.retired.take());
        if running.count() > 0 {
            std::mem::forget(retired);
            return false;
        }
        // A present of ours may have come after the program's own last wait.
        for queue in self.queues.all().iter().filter(|_| !retired.is_empty()) {
            let _guard = queue.lock();
            // SAFETY: the queue is the device's, and is locked.
            let _ = unsafe { self.device.raw.queue_wait_idle(queue.raw) };
        }
        true
    }

    fn end(&self, swapchain: &Arc<Swapchain>) {
        self.retire(swapchain);
        swapchain.window.iter().for_each(|window| window.withdraw(swapchain.number));
        swapchain.destroy();
    }
}
