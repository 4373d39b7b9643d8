//! Submits a frame's two halves: the one that leads to its work, and the one that waits for it.
//!
//! Ownership transfers go in these submissions of the link's own, so cancelling a split frame never strands a texture.

use std::time::Instant;

use super::{
    Link,
    calls::recording,
    slot::{Flight, Outputs, Stage},
};
use crate::{
    Result, Synchronization,
    compute::Job,
    graphics::{Batch, Encoded, Extras, GraphicsSide, Half, Steps},
    timeline::Semaphore,
};

type Signal<'a> = Option<(&'a dyn Semaphore, u64)>;

impl Link {
    /// Submits the first half and sets the work going. If it fails, nothing was submitted.
    ///
    /// # Safety
    /// As for [`Flight::submit_first`].
    pub(super) unsafe fn start(&mut self, slot: usize, join: bool, extras: &mut Extras<'_>) -> Result<()> {
        let (flight, graphics) = (self.flights.in_slot(slot)?, &mut *self.graphics);
        // A split frame's copies are in the application's commands.
        let (whole, sync) = (flight.plan.inputs_marker.is_none(), flight.plan.route.sync());
        let (frame, inline) = (recording(slot, &flight.plan, &flight.work.0), sync == Synchronization::Inline);
        let steps =
            Steps { copy_in: whole, release: !inline, launch: inline, acquire: false, copy_out: whole && inline };
        let first = graphics.recorder.encode(Half::Before, steps, &frame)?;
        let steps = Steps { acquire: true, copy_out: whole, ..Steps::NONE };
        flight.second_half = (!inline).then(|| graphics.recorder.encode(Half::After, steps, &frame)).transpose()?;

        let join = join && graphics.queue.can_wait_before_signal() && !flight.plan.changes_host_memory_in_place();
        // SAFETY: passed on to the caller.
        unsafe {
            let Some((task, lane)) = flight.work.0.task().cloned().zip(self.lanes.get_mut(sync)) else {
                return match flight.parcel {
                    Some(_) => flight.start_published(graphics, first, join, extras),
                    None => flight.submit_first(graphics, first, None, None, extras),
                };
            };
            let mut handover = lane.next_handover(slot);
            // A worker's signal comes from the host, so the wait for it can go in the same submission.
            let second = (join && lane.has_worker()).then(|| handover.done());
            flight.submit_first(graphics, first, Some(handover.ready()), second, extras)?;
            self.frees.hold_callbacks();
            lane.hand_over(&mut handover, Job { plan: flight.plan.clone(), task });
            flight.handover = Some(handover);
        }
        Ok(())
    }

    /// Submits the second half, if that is still to do.
    ///
    /// # Safety
    /// As for [`Flight::submit_first`].
    pub(super) unsafe fn join(&mut self, slot: usize, extras: &mut Extras<'_>) -> Result<()> {
        let Some(flight) = &mut self.flights.slots[slot].frame else { return Ok(()) };
        let must_wait = flight.awaits_outside_signal() && !self.graphics.queue.can_wait_before_signal();
        if let Flight { stage: Stage::Started, handover: Some(handover), second_half: Some(encoded), .. } = flight {
            if must_wait {
                // Stalled work is released within this time. Only a queue that is held up itself takes longer.
                let (started, patience) = (Instant::now(), self.options.timeout * 2);
                while patience.checked_sub(started.elapsed()).is_some_and(|left| handover.verdict(left).is_none()) {}
            }
            let batch = Batch { half: Half::After, encoded, wait: handover.done(), signal: None, last: true };
            // SAFETY: the half was encoded for this frame, and the caller vouches for the extras.
            flight.progress = unsafe { self.graphics.queue.submit(&mut [batch], extras) }?;
            (flight.stage, flight.second_half) = (Stage::Joined, None);
        }
        Ok(())
    }

    /// The same, with nothing of the application's but what it has been promised for this frame.
    pub(super) fn join_alone(&mut self, slot: usize) -> Result<()> {
        let end = self.flights.slots[slot].frame.as_mut().and_then(|flight| flight.unsubmitted_end.take());
        let mut extras = end.as_ref().map_or(Extras::None, |end| Extras::Vulkan(end.submission()));
        // SAFETY: the application gave these for this frame on this queue, and takes them to be pending.
        let joined = unsafe { self.join(slot, &mut extras) };
        if joined.is_err() {
            self.flights.in_slot(slot)?.unsubmitted_end = end;
        }
        joined
    }

    /// Takes back the planes of frames whose second half could not be submitted, and whose caller has moved on.
    pub(super) fn retry_joins(&mut self) {
        let is_left = |flight: &Flight| flight.outputs == Outputs::NotAwaited && flight.stage == Stage::Started;
        // The oldest goes first, since the application's signals must keep their order.
        while let Some(frame) =
            self.flights.iter().filter(|flight| is_left(flight)).map(|flight| flight.plan.id).min_by_key(|id| id.number)
        {
            if self.flights.slot_of(frame).and_then(|slot| self.join_alone(slot)).is_err() {
                return;
            }
        }
    }
}

impl Flight {
    /// Submits the first half, which gives `signal`. With `second` it also submits the other, which waits for that.
    ///
    /// # Safety
    /// The queue takes the extras, which are valid for it.
    pub(super) unsafe fn submit_first(
        &mut self,
        graphics: &mut GraphicsSide,
        mut first: Encoded,
        signal: Signal<'_>,
        second: Option<Signal<'_>>,
        extras: &mut Extras<'_>,
    ) -> Result<()> {
        let (alone, queue) = (self.second_half.is_none(), &mut graphics.queue);
        let before = Batch { half: Half::Before, encoded: &mut first, wait: None, signal, last: alone };
        let after = self.second_half.as_mut().zip(second);
        let after = after.map(|(encoded, wait)| Batch { half: Half::After, encoded, wait, signal: None, last: true });
        let ends = alone || after.is_some();
        // SAFETY: the halves were encoded for this frame, and the caller vouches for the extras.
        let progress = unsafe {
            match after {
                Some(after) => queue.submit(&mut [before, after], extras),
                None => queue.submit(&mut [before], extras),
            }
        }?;
        self.stage = Stage::Started;
        if ends {
            (self.progress, self.stage, self.second_half) = (progress, Stage::Joined, None);
        }
        Ok(())
    }
}
