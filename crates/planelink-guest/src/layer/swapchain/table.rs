//! The swapchains of one device that get work, and what they hand on to each other.
//!
//! Programs replace their swapchain at each resize. So one that is retired leaves its engine here, and its successor
//! takes that over, with the work that is loaded and the name that is published.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use ash::vk;

use super::{images::Images, resources::FrameResources};
use crate::{
    layer::{device::Device, objects::Objects},
    log::guarded,
    sync::lock,
    work::Engine,
};

pub(super) struct Swapchain {
    pub images: Images,
    /// Made at the first present, which names the queue.
    pub resources: Option<FrameResources>,
    pub engine: Option<Engine>,
    /// It has a successor, or has failed, and so gets no more work.
    pub is_done: bool,
    /// The images that a scaled program draws into, and the semaphores, on which a present may wait after their
    /// resources have been replaced.
    pub objects: Option<Objects>,
}

pub struct Swapchains {
    pub(super) device: Arc<Device>,
    /// Those of swapchains that are gone, for their successors.
    pub(super) spare_engines: Mutex<Vec<Engine>>,
    all: Mutex<HashMap<vk::SwapchainKHR, Arc<Mutex<Swapchain>>>>,
    requested_usage: Mutex<HashMap<vk::Image, vk::ImageUsageFlags>>,
}

impl Swapchains {
    pub fn new(device: &Arc<Device>) -> Self {
        Self {
            device: device.clone(),
            spare_engines: Mutex::default(),
            all: Mutex::default(),
            requested_usage: Mutex::default(),
        }
    }

    /// # Safety
    /// The swapchain is the device's, and was created as its images say. The program asked for `usage`.
    pub(super) unsafe fn add(&self, handle: vk::SwapchainKHR, swapchain: Swapchain, usage: vk::ImageUsageFlags) {
        if self.device.enabled.is_ok() {
            lock(&self.requested_usage).extend(swapchain.images.drawn.iter().map(|image| (*image, usage)));
        }
        lock(&self.all).insert(handle, Arc::new(Mutex::new(swapchain)));
    }

    pub(super) fn get(&self, handle: vk::SwapchainKHR) -> Option<Arc<Mutex<Swapchain>>> {
        lock(&self.all).get(&handle).cloned()
    }

    /// The images that the program is to draw into.
    pub fn drawn_images(&self, handle: vk::SwapchainKHR) -> Option<Vec<vk::Image>> {
        self.get(handle).map(|swapchain| lock(&swapchain).images.drawn.clone())
    }

    /// The usage that the program asked for, if the image has more.
    pub fn requested_usage(&self, image: vk::Image) -> Option<vk::ImageUsageFlags> {
        lock(&self.requested_usage).get(&image).copied()
    }

    pub(super) fn retire(&self, swapchain: &mut Swapchain) {
        swapchain.is_done = true;
        lock(&self.spare_engines).extend(swapchain.engine.take());
    }

    /// Calls `destroy`, which destroys the swapchain, and then destroys what we had for it.
    ///
    /// # Safety
    /// The program has finished with the swapchain and its images.
    pub unsafe fn remove(&self, handle: vk::SwapchainKHR, destroy: impl FnOnce()) {
        let ours = lock(&self.all).remove(&handle);
        // A present can wait on a semaphore of ours until the swapchain is gone.
        guarded(|| ours.as_ref().map(|ours| lock(ours).resources.as_ref().map(FrameResources::wait)));
        destroy();
        // SAFETY: the caller's promise.
        guarded(|| ours.map(|ours| unsafe { self.release(&mut lock(&ours)) }));
    }

    /// Ends every swapchain's work. Returns whether none of it can be using the device still.
    ///
    /// # Safety
    /// The program has finished with all of its swapchains and their images.
    pub unsafe fn close(&self) -> bool {
        let all = std::mem::take(&mut *lock(&self.all));
        // SAFETY: the caller's promise.
        all.values().for_each(|swapchain| unsafe { self.release(&mut lock(swapchain)) });
        let engines = std::mem::take(&mut *lock(&self.spare_engines));
        engines.into_iter().map(Engine::stop).filter(|has_stopped| !has_stopped).count() == 0
    }

    /// Waits for our own commands, and destroys all that is ours.
    ///
    /// # Safety
    /// As for [`Self::remove`].
    unsafe fn release(&self, swapchain: &mut Swapchain) {
        self.retire(swapchain);
        lock(&self.requested_usage).retain(|image, _| !swapchain.images.drawn.contains(image));
        let ours = (swapchain.resources.take(), swapchain.objects.take());
        if ours.0.as_ref().is_some_and(|resources| !resources.wait()) {
            std::mem::forget(ours);
        }
    }
}
