//! Frees the compute side's objects only while it is idle.
//!
//! Freeing device memory or unloading a module waits, with no time limit, for every stream. So the link holds a share
//! of each such object: neither it nor the application then drops the last one while work may be stalled.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use super::lane::Lanes;
use crate::compute::Task;

/// How many frames may begin with something left unfreed, before one waits for the compute side.
const FRAMES_OF_GRACE: u32 = 8;
const PAUSE: Duration = Duration::from_micros(100);

#[derive(Default)]
pub(super) struct DeferredFrees {
    objects: Vec<Arc<dyn Send + Sync>>,
    /// A callback can own device memory too. It is held only while work may be running, since its owner expects it to
    /// be dropped with its work.
    callbacks: Vec<(Weak<Task>, Option<Arc<Task>>)>,
    frames_overdue: u32,
}

impl DeferredFrees {
    pub fn keep<T: Send + Sync + 'static>(&mut self, object: &Arc<T>) {
        self.objects.push(object.clone());
    }

    pub fn add_callback(&mut self, callback: &Arc<Task>, is_busy: bool) {
        self.callbacks.retain(|(known, _)| known.strong_count() > 0);
        self.callbacks.push((Arc::downgrade(callback), is_busy.then(|| callback.clone())));
    }

    /// Says that work is about to start.
    pub fn hold_callbacks(&mut self) {
        for (callback, held) in self.callbacks.iter_mut().filter(|(_, held)| held.is_none()) {
            *held = callback.upgrade();
        }
    }

    /// Says that no work is running.
    pub fn release_callbacks(&mut self) {
        self.callbacks.iter_mut().for_each(|(_, held)| *held = None);
    }

    fn has_unused(&self) -> bool {
        self.objects.iter().any(|object| Arc::strong_count(object) == 1)
            || self.callbacks.iter().any(|(callback, held)| held.is_some() && callback.strong_count() == 1)
    }

    /// Frees what nothing else refers to, unless work is running. It never waits.
    pub fn free_unused(&mut self, lanes: &mut Lanes) {
        if self.has_unused() && lanes.are_quiet() {
            self.objects.retain(|object| Arc::strong_count(object) > 1);
            self.release_callbacks();
            self.frames_overdue = 0;
        }
    }

    /// A caller that always runs ahead never finds the compute side idle, so in the end a frame waits for that.
    pub fn free_unused_before_frame(&mut self, lanes: &mut Lanes, patience: Duration) {
        self.free_unused(lanes);
        self.frames_overdue += u32::from(self.has_unused());
        if self.frames_overdue > FRAMES_OF_GRACE {
            self.frames_overdue = 0;
            let started = Instant::now();
            while !lanes.are_quiet() && lanes.breakage().is_none() && started.elapsed() < patience {
                std::thread::sleep(PAUSE);
            }
            self.free_unused(lanes);
        }
    }
}
