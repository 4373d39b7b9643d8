//! NGX on Direct3D 12. Hooks in the tables of the game's lists and queues tell of submissions, and cut lists in two.

mod bindings;
mod exports;
mod hooks;
mod images;
mod lists;
mod passes;
mod queue;
mod submissions;
mod system;

use std::{
    ffi::c_void,
    sync::{Arc, Mutex},
};

pub use hooks::unhooked;
pub use images::{Image, OwnImage};
pub use lists::{Piece, open_piece};
pub use passes::{Descriptors, Passes};
pub use planelink::d3d12::Texture;
use planelink_guest::lock;
pub use queue::Queue;
pub use system::{is_on, settings};
use windows::{Win32::Graphics::Direct3D12::*, core::Interface};

use crate::{
    Fault,
    evaluation::{Cut, Evaluation},
};

/// An `ID3D12GraphicsCommandList`.
pub type Commands = *mut c_void;

pub fn is_null(commands: Commands) -> bool {
    commands.is_null()
}

pub fn for_link(commands: Commands) -> planelink::Commands {
    planelink::d3d12::commands(commands)
}

/// A new reference to an object.
///
/// # Safety
/// The pointer is null, or to a live object of that interface.
unsafe fn adopt<T: Interface>(raw: *mut c_void) -> Result<T, Fault> {
    // SAFETY: the caller's promise.
    Ok(unsafe { T::from_raw_borrowed(&raw) }.ok_or("a Direct3D 12 object is null")?.clone())
}

pub struct Device {
    pub passes: Arc<Passes>,
    raw: ID3D12Device,
    /// Those that have run an evaluation.
    queues: Mutex<Vec<Arc<Queue>>>,
    spare_lists: Arc<queue::Spares>,
}

impl Device {
    /// # Safety
    /// The device is alive.
    unsafe fn open(raw: *mut c_void) -> Result<Arc<Self>, Fault> {
        // SAFETY: the caller's promise.
        let raw: ID3D12Device = unsafe { adopt(raw) }?;
        system::stay_loaded()?;
        submissions::hook(&raw)?;
        let device =
            Arc::new(Self { passes: Passes::new(&raw)?, raw, queues: Mutex::default(), spare_lists: Arc::default() });
        lock(&submissions::DEVICES).push(device.clone());
        Ok(device)
    }

    pub fn is(&self, raw: *mut c_void) -> bool {
        self.raw.as_raw() == raw
    }

    /// # Safety
    /// The list is alive.
    pub unsafe fn has_list(&self, commands: Commands) -> bool {
        let mut own: Option<ID3D12Device> = None;
        // SAFETY: the caller's promise.
        let found =
            unsafe { adopt::<ID3D12GraphicsCommandList>(commands).is_ok_and(|list| list.GetDevice(&mut own).is_ok()) };
        // A wrapper may give another object for the same device.
        found && own.as_ref() == Some(&self.raw) || lock(&submissions::DEVICES).len() == 1
    }

    /// # Safety
    /// Here and below, the list is open, and the hooks are off.
    pub unsafe fn next_piece(&self, list: Commands) -> Result<Cut, Fault> {
        // SAFETY: the caller's promise.
        unsafe { lists::next_piece(self, &adopt(list)?) }
    }

    pub unsafe fn attach(&self, list: Commands, evaluation: Evaluation, next: Option<Piece>) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        unsafe { lists::attach(self, &adopt(list)?, evaluation, next) }
    }

    /// Lets go of all that the game's lists hold. Returns whether the queues had finished with it.
    pub fn close(&self) -> bool {
        let mut devices = lock(&submissions::DEVICES);
        devices.retain(|device| !std::ptr::eq(&**device, self));
        let is_last = devices.is_empty();
        drop(devices);
        unhooked(|| {
            lists::forget(self, is_last);
            submissions::forget_waits();
            let queues = std::mem::take(&mut *lock(&self.queues));
            let is_unused = queues.iter().all(|queue| queue.wait());
            if !is_unused {
                std::mem::forget(queues);
            }
            is_unused
        })
    }

    fn queue(&self, raw: &ID3D12CommandQueue) -> Result<Arc<Queue>, Fault> {
        let mut queues = lock(&self.queues);
        match queues.iter().find(|known| known.raw.as_raw() == raw.as_raw()) {
            Some(known) => Ok(known.clone()),
            None => Ok(queues.push_mut(Arc::new(Queue::new(self, raw)?)).clone()),
        }
    }
}
