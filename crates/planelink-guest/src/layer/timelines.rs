//! Whether any of a program's queues waits for a signal that the program has yet to give.
//!
//! The program may mean to give that signal from the very thread that we are on, so nothing of ours may wait for a queue
//! meanwhile. Only a timeline semaphore can be waited for before its signal has been submitted.

use std::{collections::HashMap, sync::Mutex};

use ash::vk;

use crate::sync::lock;

/// The highest values that queues have been given.
#[derive(Default)]
struct Timeline {
    awaited: u64,
    signalled: u64,
}

#[derive(Default)]
pub struct Timelines(Mutex<HashMap<vk::Semaphore, Timeline>>);

impl Timelines {
    pub(super) fn add(&self, semaphore: vk::Semaphore) {
        lock(&self.0).insert(semaphore, Timeline::default());
    }

    /// To be called before the semaphore is destroyed.
    pub(super) fn remove(&self, semaphore: vk::Semaphore) {
        lock(&self.0).remove(&semaphore);
    }

    /// Takes the waits and the signals of one batch. Binary semaphores among them are passed over.
    pub(super) fn note(&self, [waits, signals]: [impl Iterator<Item = (vk::Semaphore, u64)>; 2]) {
        let all = &mut *lock(&self.0);
        for (semaphore, value) in waits {
            all.entry(semaphore).and_modify(|known| known.awaited = known.awaited.max(value));
        }
        for (semaphore, value) in signals {
            all.entry(semaphore).and_modify(|known| known.signalled = known.signalled.max(value));
        }
    }

    /// # Safety
    /// The semaphores are this device's.
    pub(super) unsafe fn is_held(&self, device: &ash::Device) -> bool {
        lock(&self.0).iter_mut().filter(|(_, known)| known.awaited > known.signalled).any(|(semaphore, known)| {
            // SAFETY: the caller's promise, and the lock keeps the semaphore from being destroyed.
            known.signalled =
                known.signalled.max(unsafe { device.get_semaphore_counter_value(*semaphore) }.unwrap_or(u64::MAX));
            known.awaited > known.signalled
        })
    }
}
