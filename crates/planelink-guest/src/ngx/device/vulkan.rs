//! A Vulkan device, as a client of the layer, which tells of submissions and keeps what is attached to a command buffer.

use std::{
    ffi::c_void,
    sync::{Arc, Mutex},
};

use ash::vk::{self, Handle};

use super::Cut;
use crate::{
    layer::{self, Attachment, Client, DeviceState},
    ngx::{
        Fault,
        evaluation::Evaluation,
        gpu::{Commands, Passes, Queue},
        note_plain,
    },
    sync::lock,
};

/// A command buffer cannot be cut, so there is none.
pub enum Piece {}

pub fn open_piece(commands: Commands) -> Commands {
    commands
}

/// Our calls go to the next layer, so they pass no hook of ours.
pub fn unhooked<T>(calls: impl FnOnce() -> T) -> T {
    calls()
}

pub struct Device {
    pub passes: Arc<Passes>,
    layer: Arc<DeviceState>,
    on_destroy: fn(&Self) -> bool,
    /// Those that have run an evaluation.
    queues: Mutex<Vec<Arc<Queue>>>,
}

impl Device {
    /// `on_destroy` is called if the game destroys the device while it is open. It ends all that uses the device, and
    /// returns whether it could.
    ///
    /// # Safety
    /// The device is null or alive.
    pub unsafe fn open(raw: vk::Device, on_destroy: fn(&Self) -> bool) -> Result<Arc<Self>, Fault> {
        // SAFETY: the caller's promise.
        let layer = unsafe { DeviceState::of(raw) };
        let layer = layer
            .ok_or("this library is not the game's Vulkan layer too; start the game with planelink attach --ngx")?;
        layer.open_for_ngx()?;
        // SAFETY: the layer closes its client before it destroys the device.
        let passes = unsafe { Passes::new(&layer.device) }?;
        let device = Arc::new(Self { passes, layer, on_destroy, queues: Mutex::default() });
        device.layer.lists.set_client(device.clone());
        Ok(device)
    }

    pub fn handle(&self) -> vk::Device {
        self.layer.device.raw.handle()
    }

    pub fn is(&self, raw: *mut c_void) -> bool {
        self.handle().as_raw() == raw.addr() as u64
    }

    /// # Safety
    /// The command buffer is alive.
    pub unsafe fn has_list(&self, commands: Commands) -> bool {
        // SAFETY: the caller's promise.
        unsafe { DeviceState::of(commands) }.is_some_and(|state| Arc::ptr_eq(&state, &self.layer))
    }

    pub unsafe fn next_piece(&self, _: Commands) -> Result<Cut, Fault> {
        Ok(Cut::No("the work is not inline, and a Vulkan command buffer cannot be split"))
    }

    /// # Safety
    /// The command buffer is not submitted once the device has been closed.
    pub unsafe fn attach(&self, commands: Commands, evaluation: Evaluation, _: Option<Piece>) -> Result<(), Fault> {
        self.layer.lists.attach(commands, Arc::new(evaluation));
        Ok(())
    }

    /// Lets go of all that the game's command buffers hold. Returns whether the queues had finished with it.
    pub fn close(&self) -> bool {
        let queues = std::mem::take(&mut *lock(&self.queues));
        if !queues.iter().all(|queue| queue.wait()) {
            std::mem::forget(queues);
            return false;
        }
        self.layer.lists.take_client();
        // SAFETY: what was submitted has run, and whoever attached the rest has promised not to submit it now.
        unsafe { self.layer.lists.forget(|_| true) };
        true
    }

    fn queue(&self, raw: &Arc<layer::Queue>) -> Result<Arc<Queue>, Fault> {
        let mut queues = lock(&self.queues);
        match queues.iter().find(|known| known.number() == raw.raw.as_raw()) {
            Some(known) => Ok(known.clone()),
            // SAFETY: the layer tells a client only of its device's queues.
            None => Ok(queues.push_mut(Arc::new(unsafe { Queue::new(raw, &self.passes) }?)).clone()),
        }
    }
}

impl Client for Device {
    fn submit(&self, queue: &Arc<layer::Queue>, attachments: Vec<Attachment>, submit: &mut dyn FnMut() -> bool) {
        let evaluations = Vec::from_iter(attachments.into_iter().filter_map(|attachment| attachment.downcast().ok()));
        match self.queue(queue) {
            Ok(queue) => Evaluation::around(&evaluations, &queue, submit),
            Err(why) => note_plain(why),
        }
    }

    fn forget_view(&self, view: vk::ImageView) {
        lock(&self.queues).iter().for_each(|queue| queue.forget_view(view));
    }

    fn end(&self) -> bool {
        (self.on_destroy)(self)
    }
}
