//! A Direct3D 12 device. Hooks in the tables of the game's lists and queues tell of submissions, and cut lists in two.
//!
//! `lists` keeps the evaluations with each list, and after a cut sends the game's calls to a list of ours, on which
//! `bindings` has set the game's state again. `submissions` runs the pieces in order, with the work between them.

mod bindings;
mod hooks;
mod library;
mod lists;
mod submissions;

use std::{
    ffi::c_void,
    sync::{Arc, Mutex},
};

pub use hooks::unhooked;
pub use lists::{Piece, open_piece};
use windows::{Win32::Graphics::Direct3D12::*, core::Interface};

use super::Cut;
use crate::{
    ngx::{
        Fault,
        evaluation::Evaluation,
        gpu::{Commands, Passes, Queue, Spares, adopt, fences},
    },
    sync::lock,
};

pub struct Device {
    pub passes: Arc<Passes>,
    raw: ID3D12Device,
    /// Those that have run an evaluation.
    queues: Mutex<Vec<Arc<Queue>>>,
    spare_lists: Arc<Spares>,
}

impl Device {
    /// # Safety
    /// The device is alive.
    pub unsafe fn open(raw: *mut c_void) -> Result<Arc<Self>, Fault> {
        // SAFETY: the caller's promise.
        let raw: ID3D12Device = unsafe { adopt(raw) }?;
        library::stay_loaded()?;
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
        let mut owner: Option<ID3D12Device> = None;
        // SAFETY: the caller's promise.
        let found = unsafe {
            adopt::<ID3D12GraphicsCommandList>(commands).is_ok_and(|list| list.GetDevice(&mut owner).is_ok())
        };
        // A wrapper may give another object for the same device.
        found && owner.as_ref() == Some(&self.raw) || lock(&submissions::DEVICES).len() == 1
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
            fences::forget_waits();
            let queues = std::mem::take(&mut *lock(&self.queues));
            let is_unused = queues.iter().all(|queue| queue.wait());
            if !is_unused {
                std::mem::forget(queues);
            }
            is_unused
        })
    }

    /// # Safety
    /// The queue runs this device's lists.
    unsafe fn queue(&self, raw: &ID3D12CommandQueue) -> Result<Arc<Queue>, Fault> {
        let mut queues = lock(&self.queues);
        match queues.iter().find(|known| known.number() == raw.as_raw() as u64) {
            Some(known) => Ok(known.clone()),
            // SAFETY: the caller's promise, and the passes and the spare lists are the device's.
            None => Ok(queues
                .push_mut(Arc::new(unsafe { Queue::new(&self.raw, raw, &self.passes, &self.spare_lists) }?))
                .clone()),
        }
    }
}
