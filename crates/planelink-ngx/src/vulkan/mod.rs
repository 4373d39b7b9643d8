//! NGX on Vulkan. The layer has turned on what the work needs, and tells of submissions.

mod exports;
mod images;
mod passes;
mod queue;

use std::{
    ffi::c_void,
    sync::{Arc, Mutex},
};

use ash::vk::{self, Handle};
pub use images::{Image, OwnImage};
pub use passes::{Descriptors, Passes};
pub use planelink::vulkan::Texture;
use planelink_guest::{Settings, lock};
pub use planelink_layer::is_on;
use planelink_layer::{self as layer, Attachment, Client};
pub use queue::Queue;

use crate::{
    Fault,
    evaluation::{Cut, Evaluation},
    note_plain, registry,
};

pub type Commands = vk::CommandBuffer;

/// A command buffer cannot be cut, so there is none.
pub enum Piece {}

pub fn settings() -> Option<&'static Settings> {
    layer::SETTINGS.as_ref()
}

pub fn is_null(commands: Commands) -> bool {
    commands.is_null()
}

pub fn for_link(commands: Commands) -> planelink::Commands {
    commands.into()
}

pub fn open_piece(commands: Commands) -> Commands {
    commands
}

/// Our calls go to the next layer, so they pass no hook of ours.
pub fn unhooked<T>(calls: impl FnOnce() -> T) -> T {
    calls()
}

pub struct Device {
    pub passes: Arc<Passes>,
    layer: Arc<layer::Device>,
    /// Those that have run an evaluation.
    queues: Mutex<Vec<Arc<Queue>>>,
}

impl Device {
    /// # Safety
    /// The device is null or alive.
    unsafe fn open(raw: vk::Device) -> Result<Arc<Self>, Fault> {
        // SAFETY: the caller's promise.
        let layer = unsafe { layer::Device::of(raw) };
        let layer = layer
            .ok_or("this library is not the game's Vulkan layer too; start the game with planelink attach --ngx")?;
        layer.open_for_ngx()?;
        let device = Arc::new(Self { passes: Passes::new(&layer)?, layer, queues: Mutex::default() });
        *lock(&device.layer.lists.client) = Some(device.clone());
        Ok(device)
    }

    pub fn is(&self, raw: *mut c_void) -> bool {
        self.layer.raw.handle().as_raw() == raw.addr() as u64
    }

    /// # Safety
    /// The command buffer is alive.
    pub unsafe fn has_list(&self, commands: Commands) -> bool {
        // SAFETY: the caller's promise.
        unsafe { layer::Device::of(commands) }.is_some_and(|own| Arc::ptr_eq(&own, &self.layer))
    }

    pub unsafe fn next_piece(&self, _: Commands) -> Result<Cut, Fault> {
        Ok(Cut::No("the work is not inline, and a Vulkan command buffer cannot be split"))
    }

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
        lock(&self.layer.lists.client).take();
        self.layer.lists.forget(|_| true);
        true
    }

    fn queue(&self, raw: &Arc<layer::Queue>) -> Result<Arc<Queue>, Fault> {
        let mut queues = lock(&self.queues);
        match queues.iter().find(|known| known.number() == raw.raw.as_raw()) {
            Some(known) => Ok(known.clone()),
            None => Ok(queues.push_mut(Arc::new(Queue::new(&self.layer, raw, &self.passes)?)).clone()),
        }
    }
}

impl Client for Device {
    fn submit(&self, queue: &Arc<layer::Queue>, attachments: Vec<Attachment>, submit: &mut dyn FnMut() -> bool) {
        let evaluations = Vec::from_iter(attachments.into_iter().filter_map(|own| own.downcast().ok()));
        match self.queue(queue) {
            Ok(queue) => Evaluation::around(&evaluations, &queue, submit),
            Err(why) => note_plain(why),
        }
    }

    fn forget_view(&self, view: vk::ImageView) {
        lock(&self.queues).iter().for_each(|queue| queue.forget_view(view));
    }

    fn end(&self) -> bool {
        registry::shut_down(|device| std::ptr::eq(device, self))
    }
}
