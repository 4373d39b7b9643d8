//! The state of one frame in flight.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Work, lane::Handover};
use crate::{
    Error, Result, Synchronization, Values,
    graphics::{Create, Encoded},
    plan::{FramePlan, PlaneUse},
    publish::Parcel,
    timeline::Marker,
    vulkan::UnsubmittedEnd,
};

#[derive(Default)]
pub(super) struct Slot {
    pub frame: Option<Flight>,
    pub spare: Spare,
    /// Raised after the inputs, and after the outputs.
    pub markers: [Option<Arc<dyn Marker>>; 2],
}

/// A frame that has its plan, and has not begun.
pub(super) struct Planned {
    pub plan: Arc<FramePlan>,
    pub work: Work,
    /// What goes to another process, if the work is published.
    pub parcel: Option<Parcel>,
}

pub(super) struct Flight {
    pub plan: Arc<FramePlan>,
    pub work: Work,
    pub parcel: Option<Parcel>,
    pub stage: Stage,
    /// The work that the queue has been, or must be, made to wait for.
    pub handover: Option<Handover>,
    /// Its second half, until that is submitted.
    pub second_half: Option<Encoded>,
    /// What the application wanted after a second half that the queue refused.
    pub unsubmitted_end: Option<UnsubmittedEnd>,
    /// The progress value of our last submission for this frame.
    pub progress: u64,
    pub outputs: Outputs,
    /// The planes as bound anew for the outputs.
    pub rebound: Vec<PlaneUse>,
    /// A failure that the ledger does not know of.
    pub failure: Option<Error>,
    pub begun: Instant,
}

/// How far our own submissions have got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    InputsRecorded,
    /// The planes have been released to the work, and must be taken back.
    Started,
    /// Nothing is left for us to submit.
    Joined,
}

/// Where the frame's last commands are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outputs {
    NotRecorded,
    /// In the application's command buffer, before the second marker.
    Recorded,
    /// In our own submission, or never to come.
    NotAwaited,
}

/// Allocations that pass from one frame to the next.
#[derive(Default)]
pub(super) struct Spare {
    pub planes: Vec<PlaneUse>,
    pub rebound: Vec<PlaneUse>,
    pub values: Values,
    pub arguments: Vec<u8>,
    shell: Option<Arc<FramePlan>>,
}

impl Spare {
    pub fn share(&mut self, plan: FramePlan) -> Arc<FramePlan> {
        if let Some(mut shell) = self.shell.take()
            && let Some(old) = Arc::get_mut(&mut shell)
        {
            *old = plan;
            return shell;
        }
        Arc::new(plan)
    }

    /// Empties a finished frame's plan and keeps its allocations, unless stalled work still holds it.
    fn reclaim(&mut self, mut shell: Arc<FramePlan>) {
        fn emptied<T>(items: &mut Vec<T>) -> Vec<T> {
            items.clear();
            std::mem::take(items)
        }
        if let Some(plan) = Arc::get_mut(&mut shell) {
            self.planes = emptied(&mut plan.planes);
            self.values = std::mem::take(&mut plan.values);
            self.arguments = emptied(&mut plan.arguments);
            plan.inputs_marker = None;
            self.shell = Some(shell);
        }
    }
}

impl Flight {
    /// Whether the queue waits for a signal that the host or another process may not have submitted yet.
    pub fn awaits_outside_signal(&self) -> bool {
        self.plan.route.sync() == Synchronization::Worker || self.parcel.is_some()
    }

    pub fn known_failure(&self) -> Option<Error> {
        self.failure.clone().or_else(|| self.handover.as_ref()?.verdict(Duration::ZERO)?.err())
    }
}

impl Slot {
    pub fn is_taken(&self) -> bool {
        self.frame.is_some()
    }

    pub fn occupy(&mut self, Planned { plan, work, parcel }: Planned, stage: Stage, outputs: Outputs) -> &mut Flight {
        self.frame.insert(Flight {
            plan,
            work,
            parcel,
            stage,
            handover: None,
            second_half: None,
            unsubmitted_end: None,
            progress: 0,
            outputs,
            rebound: std::mem::take(&mut self.spare.rebound),
            failure: None,
            begun: Instant::now(),
        })
    }

    pub fn vacate(&mut self) {
        if let Some(mut flight) = self.frame.take() {
            flight.rebound.clear();
            self.spare.rebound = flight.rebound;
            self.spare.reclaim(flight.plan);
        }
    }

    pub fn lowered_marker(&mut self, index: usize, graphics: &dyn Create) -> Result<Arc<dyn Marker>> {
        let marker = match self.markers[index].take() {
            Some(marker) => marker.lower().map(|()| marker)?,
            None => graphics.create_marker()?,
        };
        Ok(self.markers[index].insert(marker).clone())
    }
}
