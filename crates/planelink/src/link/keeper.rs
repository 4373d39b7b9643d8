//! Frees the compute side's objects only while it is idle.
//!
//! Freeing device memory or unloading a module waits, with no time limit, for every stream. So the link holds a share
//! of each such object: neither it nor the application then drops the last one while work may be stalled.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Link, PlaneState};
use crate::compute::StagingKind;

/// How many frames may begin with something left unfreed, before one waits for the compute side.
const FRAMES_OF_GRACE: u32 = 8;
const PAUSE: Duration = Duration::from_micros(100);

#[derive(Default)]
pub(super) struct Keeper {
    objects: Vec<Arc<dyn Send + Sync>>,
    frames_overdue: u32,
}

impl Keeper {
    pub fn keep<T: Send + Sync + 'static>(&mut self, object: &Arc<T>) {
        self.objects.push(object.clone());
    }

    pub fn keep_copies(&mut self, plane: PlaneState) {
        for copy in plane.copies {
            if matches!(copy.staging.kind, StagingKind::Shared | StagingKind::HostForStream) {
                self.keep(&copy.staging);
            }
        }
    }

    fn has_unused(&self) -> bool {
        self.objects.iter().any(|object| Arc::strong_count(object) == 1)
    }
}

impl Link {
    /// Frees what nothing else refers to, unless work is running. It never waits.
    pub(super) fn free_unused(&mut self) {
        if self.keeper.has_unused() && self.lanes.are_quiet() {
            self.keeper.objects.retain(|object| Arc::strong_count(object) > 1);
            self.keeper.frames_overdue = 0;
        }
    }

    /// A caller that always runs ahead never finds the compute side idle, so in the end a frame waits for that.
    pub(super) fn free_unused_before_frame(&mut self) {
        self.free_unused();
        self.keeper.frames_overdue += u32::from(self.keeper.has_unused());
        if self.keeper.frames_overdue > FRAMES_OF_GRACE {
            self.keeper.frames_overdue = 0;
            let started = Instant::now();
            while !self.lanes.are_quiet() && !self.lanes.are_broken() && started.elapsed() < self.options.timeout {
                std::thread::sleep(PAUSE);
            }
            self.free_unused();
        }
    }
}
