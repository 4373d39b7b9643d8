//! The frames in flight, and how the latest ones ended.

use std::{collections::VecDeque, time::Duration};

use super::{
    lane::{Handover, Lanes},
    slot::{Flight, Outputs, Slot, Stage},
};
use crate::{Error, ErrorKind, FrameId, Report, Result, Status, graphics::GraphicsSide};

const REMEMBERED_FRAMES: usize = 1024;

pub(super) struct Flights {
    pub slots: Vec<Slot>,
    link: u64,
    begun: u64,
    ended: VecDeque<(u64, Result<Report>)>,
    pub failed: u64,
}

impl Flights {
    pub fn new(link: u64, slots: usize) -> Self {
        let slots = (0..slots).map(|_| Slot::default()).collect();
        Self { slots, link, begun: 0, ended: VecDeque::with_capacity(REMEMBERED_FRAMES), failed: 0 }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Flight> {
        self.slots.iter().filter_map(|slot| slot.frame.as_ref())
    }

    fn iter_mut(&mut self) -> impl Iterator<Item = &mut Flight> {
        self.slots.iter_mut().filter_map(|slot| slot.frame.as_mut())
    }

    pub fn get(&self, frame: FrameId) -> Option<&Flight> {
        self.iter().find(|flight| flight.plan.id == frame)
    }

    pub fn in_slot(&mut self, slot: usize) -> Result<&mut Flight> {
        self.slots[slot].frame.as_mut().ok_or_else(|| Error::invalid("the frame is over"))
    }

    pub fn slot_of(&self, frame: FrameId) -> Result<usize> {
        self.check_own(frame)?;
        let slot = self.slots.iter().position(|slot| slot.frame.as_ref().is_some_and(|flight| flight.plan.id == frame));
        slot.ok_or_else(|| Error::invalid("the ticket's frame is over"))
    }

    pub fn free_slot(&self) -> Option<usize> {
        self.slots.iter().position(|slot| !slot.is_taken())
    }

    pub fn next_frame(&self) -> FrameId {
        FrameId { link: self.link, number: self.begun }
    }

    /// Gives out the number of [`Self::next_frame`] for good.
    pub fn begin(&mut self) {
        self.begun += 1;
    }

    pub fn check_own(&self, frame: FrameId) -> Result<()> {
        match frame.link == self.link && frame.number < self.begun {
            true => Ok(()),
            false => Err(Error::invalid("the frame belongs to another link, or has not begun")),
        }
    }

    pub fn status(&self, frame: FrameId) -> Result<Status> {
        if let Some(flight) = self.get(frame) {
            return Ok(flight.known_failure().map_or(Status::Pending, Status::Failed));
        }
        match self.ended.iter().rev().find(|(number, _)| *number == frame.number) {
            Some((_, Ok(report))) => Ok(Status::Done(*report)),
            Some((_, Err(error))) => Ok(Status::Failed(error.clone())),
            None => Err(Error::invalid(format!("frame {} ended too long ago to be remembered", frame.number))),
        }
    }

    pub fn fail_if_lost(&mut self, error: Error) -> Error {
        for flight in self.iter_mut().filter(|_| error.kind() == ErrorKind::DeviceLost) {
            flight.failure.get_or_insert_with(|| error.clone());
        }
        error
    }

    /// The queue has been let past work that is still running. That work can yet write any imported resource, so each
    /// frame that binds one, and that the queue may reach after it, fails too.
    pub fn fail_beside_stalled_work(&mut self, cause: &Error) {
        let stalled = self.iter().filter(|flight| flight.handover.as_ref().is_some_and(Handover::is_broken));
        let first = stalled.map(|flight| flight.plan.id.number).min().unwrap_or(0);
        for flight in self.iter_mut().filter(|flight| flight.known_failure().is_none()) {
            let may_follow = flight.plan.id.number >= first || flight.outputs != Outputs::NotAwaited;
            if may_follow && flight.plan.planes.iter().chain(&flight.rebound).any(|plane| plane.resource.is_imported())
            {
                flight.failure = Some(cause.during("another frame's work could still write this one's planes"));
            }
        }
    }

    /// Frees the slot of every frame that both sides have finished with.
    pub fn reap(&mut self, graphics: &GraphicsSide, lanes: &mut Lanes) {
        let needs_progress = self.iter().any(|flight| flight.progress > 0);
        let progress = if needs_progress { graphics.queue.progress().value() } else { Ok(0) };
        lanes.poll();
        for index in 0..self.slots.len() {
            let Some(verdict) = self.slots[index].ending(&progress) else { continue };
            // A lane breaks before the queue is let past it, so this must be asked after seeing the frame end.
            if let Some(cause) = lanes.breakage() {
                self.fail_beside_stalled_work(&cause);
            }
            let slot = &mut self.slots[index];
            let Some(Flight { plan, failure, .. }) = &mut slot.frame else { continue };
            let result = failure.take().map_or(verdict, Err).and_then(|()| plan.check_inputs_arrived());
            let result = result
                .map(|()| Report { route: plan.route, gpu_time: graphics.recorder.finished(index, &plan.planes) });
            for cleared in plan.planes.iter().filter_map(|plane| plane.to_clear.as_ref()).filter(|_| result.is_ok()) {
                cleared.is_fresh.store(false, std::sync::atomic::Ordering::Relaxed);
            }
            if let Err(error) = &result {
                let level =
                    if error.kind() == crate::ErrorKind::Cancelled { log::Level::Debug } else { log::Level::Warn };
                log::log!(level, "frame {} failed: {error}", plan.id.number);
                self.failed += 1;
                slot.markers = [None, None];
            }
            if self.ended.len() == REMEMBERED_FRAMES {
                self.ended.pop_front();
            }
            self.ended.push_back((plan.id.number, result));
            slot.vacate();
        }
    }
}

impl Slot {
    /// How the work of its frame ended, once the queue has run all of that frame's commands too.
    fn ending(&mut self, progress: &Result<u64>) -> Option<Result<()>> {
        let flight = self.frame.as_mut()?;
        let ended = progress.clone().and_then(|progress| {
            let outputs_ran = match (flight.outputs, &self.markers[1]) {
                (Outputs::Recorded, Some(marker)) => marker.is_raised()?,
                (outputs, _) => outputs == Outputs::NotAwaited,
            };
            Ok(outputs_ran && flight.stage == Stage::Joined && progress >= flight.progress)
        });
        match ended {
            Ok(true) => flight.handover.as_ref().map_or(Some(Ok(())), |work| work.verdict(Duration::ZERO)),
            // A lost device never finishes, so what the frame holds stays alive.
            Err(error) if error.kind() == ErrorKind::DeviceLost => {
                flight.failure.get_or_insert(error);
                None
            }
            _ => None,
        }
    }
}
