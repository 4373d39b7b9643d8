//! The state of one frame in flight.

use std::{sync::Arc, time::Instant};

use super::{FramePlan, PlaneUse, lane::Handover};
use crate::{
    Error, Result,
    graphics::{GraphicsSide, Marker},
    work::Definition,
};

#[derive(Default)]
pub(super) struct Slot {
    pub frame: Option<Flight>,
    pub spare: Spare,
    /// Raised after the inputs, and after the outputs.
    pub markers: [Option<Arc<dyn Marker>>; 2],
}

pub(super) struct Flight {
    pub plan: Arc<FramePlan>,
    pub stage: Stage,
    /// The work that the queue has been, or must be, made to wait for.
    pub handover: Option<Handover>,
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
    pub grids: Vec<[u32; 3]>,
    pub arguments: Vec<u64>,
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
    fn reclaim(&mut self, mut shell: Arc<FramePlan>, no_work: &Arc<Definition>) {
        fn emptied<T>(items: &mut Vec<T>) -> Vec<T> {
            items.clear();
            std::mem::take(items)
        }
        if let Some(plan) = Arc::get_mut(&mut shell) {
            self.planes = emptied(&mut plan.planes);
            self.grids = emptied(&mut plan.grids);
            self.arguments = emptied(&mut plan.arguments);
            plan.work = no_work.clone();
            plan.inputs_marker = None;
            plan.parcel = None;
            self.shell = Some(shell);
        }
    }
}

impl Slot {
    pub fn is_taken(&self) -> bool {
        self.frame.is_some()
    }

    pub fn occupy(&mut self, plan: Arc<FramePlan>, stage: Stage, outputs: Outputs) -> &mut Flight {
        let rebound = std::mem::take(&mut self.spare.rebound);
        let begun = Instant::now();
        self.frame.insert(Flight { plan, stage, handover: None, progress: 0, outputs, rebound, failure: None, begun })
    }

    pub fn vacate(&mut self, no_work: &Arc<Definition>) {
        if let Some(mut flight) = self.frame.take() {
            flight.rebound.clear();
            self.spare.rebound = flight.rebound;
            self.spare.reclaim(flight.plan, no_work);
        }
    }

    pub fn lowered_marker(&mut self, index: usize, graphics: &dyn GraphicsSide) -> Result<Arc<dyn Marker>> {
        let marker = match self.markers[index].take() {
            Some(marker) => marker.lower().map(|()| marker)?,
            None => graphics.create_marker()?,
        };
        Ok(self.markers[index].insert(marker).clone())
    }
}
