//! All that the layer keeps for one device, and the order in which that ends.
//!
//! The parts know the device but not this whole, which only entry points and NGX hold.

use std::sync::{Arc, Mutex, atomic::Ordering};

use ash::vk;

use super::{
    device::Device,
    lists::Lists,
    loader::{Registry, SetLoaderData},
    queue::Queues,
    swapchain::{self, Swapchains},
};
use crate::{controls, desktop::Desktop, log::guarded, sync::lock, threads::Stoppable};

/// Found by a device, a queue or a command buffer.
pub static DEVICES: Registry<DeviceState> = Registry::new();

/// What the layer does in a device.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// There is no work, or the device cannot have swapchains.
    Idle,
    /// Its presents go to the work.
    Presenting,
    /// The work answers NGX, and so its command buffers are followed.
    Ngx,
}

pub struct DeviceState {
    pub device: Arc<Device>,
    pub lists: Lists,
    pub(super) role: Role,
    pub(super) queues: Arc<Queues>,
    pub(super) swapchains: Arc<Swapchains>,
    pub(super) set_loader_data: Option<SetLoaderData>,
    desktop: Mutex<Option<Arc<Desktop>>>,
    /// The thread that draws a program at rest.
    repainter: Mutex<Option<Stoppable>>,
}

impl DeviceState {
    pub(super) fn new(device: Arc<Device>, role: Role, set_loader_data: Option<SetLoaderData>) -> Self {
        let (queues, (lists, desktop, repainter)) = (Arc::new(Queues::new(&device)), Default::default());
        let swapchains = Arc::new(Swapchains::new(&device, &queues));
        Self { device, lists, role, queues, swapchains, set_loader_data, desktop, repainter }
    }

    /// The one that a device, a queue or a command buffer belongs to, if the layer is in it.
    ///
    /// # Safety
    /// The handle is null or alive.
    pub unsafe fn of(handle: impl vk::Handle) -> Option<Arc<Self>> {
        // SAFETY: the caller's promise.
        unsafe { DEVICES.get(handle) }
    }

    /// Starts watching for the user's toggle. The error says why the device cannot serve NGX.
    pub fn open_for_ngx(&self) -> Result<(), &str> {
        if self.role != Role::Ngx {
            return Err("the layer was not asked for NGX");
        }
        if !self.device.enabled.as_ref().map_err(String::as_str)?.writes_any_format() {
            return Err("the GPU lacks shaderStorageImageWriteWithoutFormat");
        }
        self.watch_controls();
        Ok(())
    }

    pub(super) fn watch_controls(&self) {
        controls::watch_signals();
        *lock(&self.desktop) = Desktop::start();
        let repainter = &mut *lock(&self.repainter);
        if self.role == Role::Presenting && repainter.is_none() {
            *repainter = swapchain::start_repainting(&self.swapchains);
        }
    }

    /// Ends all that we have on the device. Returns whether it can be destroyed.
    ///
    /// # Safety
    /// The program has finished with the device.
    pub(super) unsafe fn close(self: &Arc<Self>) -> bool {
        let is_unused = guarded(|| {
            lock(&self.repainter).take();
            let has_client_ended = self.lists.take_client().is_none_or(|client| client.end());
            // SAFETY: the caller's promise.
            let has_work_ended = unsafe { self.swapchains.close() };
            lock(&self.desktop).take();
            self.queues.clear();
            has_client_ended && has_work_ended
        });
        let is_unused = is_unused == Some(true);
        if is_unused {
            DEVICES.remove(self);
        }
        self.device.instance.has_leaked.fetch_or(!is_unused, Ordering::SeqCst);
        is_unused
    }
}
