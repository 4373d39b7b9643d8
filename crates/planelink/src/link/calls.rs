//! The three ways to hand a frame over: submit, record, and split.

use std::{sync::Arc, time::Instant};

use super::{
    Link,
    planner::Call,
    slot::{Flight, Outputs, Stage},
};
use crate::{
    Binding, Commands, Delivery, Error, ErrorKind, FrameId, Memory, Result, Route, Synchronization, Ticket, Work,
    graphics::{Batch, Half, Recording, Steps},
    route::{Path, Request, path_on},
};

const NOTHING: Steps = Steps { copy_in: false, release: false, launch: false, acquire: false, copy_out: false };
const WHOLE_INLINE: Steps = Steps { copy_in: true, launch: true, copy_out: true, ..NOTHING };

impl Link {
    /// Runs a frame between two of the application's submissions to the queue, on any route.
    ///
    /// It blocks only if every slot is in flight, and then no longer than the timeout. An error means that the frame
    /// did not start. What goes wrong after that shows in its [`status`](Self::status).
    ///
    /// On wgpu it also waits for whatever [`wait_ready_to_present`](Self::wait_ready_to_present) would.
    pub fn submit(&mut self, work: &Work, bindings: &[Binding<'_>]) -> Result<FrameId> {
        self.retry_joins();
        let slot = self.free_slot(Call::Submit)?;
        self.graphics.collect();
        let plan = self.plan(slot, work, bindings, Call::Submit)?;
        let recording = Recording { slot, plan: &plan, planes: &plan.planes };
        if plan.route.sync() == Synchronization::Inline {
            self.graphics.encode(Half::Before, WHOLE_INLINE, &recording)?;
        } else {
            self.graphics.encode(Half::Before, Steps { copy_in: true, release: true, ..NOTHING }, &recording)?;
            self.graphics.encode(Half::After, Steps { acquire: true, copy_out: true, ..NOTHING }, &recording)?;
        }
        let id = plan.id;
        self.slots[slot].occupy(plan, Stage::InputsRecorded, Outputs::NotAwaited);
        if let Err(error) = self.start(slot, true) {
            self.slots[slot].vacate(&self.history.no_work);
            return Err(error);
        }
        self.history.begin();
        if let Err(error) = self.join(slot) {
            self.flight(slot)?.failure.get_or_insert(error);
        }
        Ok(id)
    }

    /// Records a whole frame into the application's open command buffer. It needs an `inline` route.
    ///
    /// It overwrites the compute pipeline, descriptor sets and push constants. It never touches the queue.
    ///
    /// # Safety
    /// `commands` is being recorded, outside a render pass, on this thread. It is submitted at most once, to the
    /// link's queue, and not after the ticket is cancelled.
    pub unsafe fn record(
        &mut self,
        commands: impl Into<Commands>,
        work: &Work,
        bindings: &[Binding<'_>],
    ) -> Result<Ticket> {
        let slot = self.free_slot(Call::Record)?;
        let plan = self.plan(slot, work, bindings, Call::Record)?;
        let marker = self.slots[slot].lowered_marker(1, &**self.graphics)?;
        let recording = Recording { slot, plan: &plan, planes: &plan.planes };
        // SAFETY: the caller vouches for the commands.
        unsafe { self.graphics.record(commands.into(), WHOLE_INLINE, &recording, &*marker) }?;
        self.history.begin();
        Ok(Ticket(self.slots[slot].occupy(plan, Stage::Joined, Outputs::Recorded).plan.id))
    }

    /// Begins a split frame, on any route: records its inputs into the application's open command buffer.
    ///
    /// Submit that, call [`submit_work`](Self::submit_work), and then submit the command buffer that
    /// [`record_outputs`](Self::record_outputs) was given.
    ///
    /// # Safety
    /// As for [`record`](Self::record), except that the inputs may be submitted even if the frame is cancelled, as
    /// long as that happens first. With [`Delivery::SameFrame`], nothing else uses the bound resources until the outputs.
    pub unsafe fn record_inputs(
        &mut self,
        commands: impl Into<Commands>,
        work: &Work,
        bindings: &[Binding<'_>],
        delivery: Delivery,
    ) -> Result<Ticket> {
        let call = Call::Split { late: delivery == Delivery::Late };
        let slot = self.free_slot(call)?;
        let plan = self.plan(slot, work, bindings, call)?;
        if let Some(marker) = &plan.inputs_marker {
            let recording = Recording { slot, plan: &plan, planes: &plan.planes };
            // SAFETY: the caller vouches for the commands.
            unsafe {
                self.graphics.record(commands.into(), Steps { copy_in: true, ..NOTHING }, &recording, &**marker)
            }?;
        }
        self.history.begin();
        Ok(Ticket(self.slots[slot].occupy(plan, Stage::InputsRecorded, Outputs::NotRecorded).plan.id))
    }

    /// Starts a split frame's work after all that has been submitted, and makes later submissions wait for it.
    pub fn submit_work(&mut self, ticket: &Ticket) -> Result<()> {
        let slot = self.slot_of(ticket)?;
        self.start_split(slot, true)?;
        self.join(slot)
    }

    /// The first half of [`submit_work`](Self::submit_work), for [`Delivery::Late`]: the queue goes on meanwhile.
    pub fn start_work(&mut self, ticket: &Ticket) -> Result<()> {
        let slot = self.slot_of(ticket)?;
        self.start_split(slot, false)
    }

    /// The second half of [`submit_work`](Self::submit_work). Call it before submitting the frame's outputs.
    pub fn join_work(&mut self, ticket: &Ticket) -> Result<()> {
        let slot = self.slot_of(ticket)?;
        if self.flight(slot)?.stage == Stage::InputsRecorded {
            return Err(Error::invalid("the frame's work has not been started"));
        }
        self.join(slot)
    }

    /// Ends a split frame: records its outputs into the application's open command buffer.
    ///
    /// `rebind` may be empty. It sends outputs to other textures than those of [`record_inputs`](Self::record_inputs),
    /// with rectangles of the same size, as a late frame needs where the application rotates them.
    ///
    /// # Safety
    /// As for [`record`](Self::record). `commands` is submitted only after the frame's work has been joined. If
    /// starting or joining fails, it may be submitted all the same, and the ticket is then cancelled.
    pub unsafe fn record_outputs(
        &mut self,
        commands: impl Into<Commands>,
        ticket: &Ticket,
        rebind: &[Binding<'_>],
    ) -> Result<()> {
        let slot = self.slot_of(ticket)?;
        if self.flight(slot)?.outputs != Outputs::NotRecorded {
            return Err(Error::invalid("the frame's outputs have been recorded already"));
        }
        let plan = self.flight(slot)?.plan.clone();
        let mut planes = std::mem::take(&mut self.flight(slot)?.rebound);
        planes.clone_from(&plan.planes);
        for binding in rebind {
            let old = &mut planes[plan.position(binding.plane)?];
            *old = self.rebind(old, binding)?;
        }
        for binding in rebind {
            let written = planes.iter().filter(|used| used.shape.access.writes() && used.plane != binding.plane);
            super::bindings::check_apart(written, &planes[plan.position(binding.plane)?])?;
        }
        let marker = self.slots[slot].lowered_marker(1, &**self.graphics)?;
        let recording = Recording { slot, plan: &plan, planes: &planes };
        // SAFETY: the caller vouches for the commands.
        unsafe { self.graphics.record(commands.into(), Steps { copy_out: true, ..NOTHING }, &recording, &*marker) }?;
        let flight = self.flight(slot)?;
        (flight.rebound, flight.outputs) = (planes, Outputs::Recorded);
        Ok(())
    }

    /// Gives up a recorded frame whose remaining command buffers will never be submitted, and frees its slot.
    ///
    /// Work that has started runs to its end first. A frame that has finished stays as it is.
    pub fn cancel(&mut self, ticket: Ticket) -> Result<()> {
        self.check_own(ticket.0)?;
        self.reap();
        let Ok(slot) = self.slot_of(&ticket) else { return Ok(()) };
        // Inputs that were submitted may yet raise their marker, so no later frame can have it.
        self.slots[slot].markers = [None, None];
        let flight = self.flight(slot)?;
        flight.outputs = Outputs::NotAwaited;
        flight.failure = Some(Error::new(ErrorKind::Cancelled, "the frame was cancelled"));
        if flight.stage == Stage::InputsRecorded {
            flight.stage = Stage::Joined;
        }
        let joined = self.join(slot);
        self.tidy();
        joined
    }

    fn rebind(&mut self, old: &super::PlaneUse, binding: &Binding<'_>) -> Result<super::PlaneUse> {
        let refused = |reason: &str| Error::invalid(format!("plane \"{}\" cannot be bound anew: {reason}", old.name));
        let index = self.plane_index(old.plane)?;
        let mut new = self.use_of(&self.planes[index], old.needs, binding)?;
        if old.staging.is_none() || !old.shape.access.writes() {
            return Err(refused("it is not an output with a copy; record the inputs for late delivery"));
        }
        let size = |used: &super::PlaneUse| [used.rect.width, used.rect.height, used.shape.width, used.shape.height];
        if size(&new) != size(old) {
            return Err(refused("its size has changed"));
        }
        let shape = crate::plane::Shape { access: crate::Access::Write, ..new.shape };
        let facts = *new.resource.facts();
        let request = Request { shape, needs: new.needs, facts, late: true, import: Ok(()), staging: Ok(()) };
        let route = if old.path.memory() == Memory::Host { Route::HOST_WORKER } else { Route::BUFFER_INLINE };
        new.path = path_on(route, true, &request, &self.machine()).map_err(refused)?;
        debug_assert!(matches!(new.path, Path::Copied { .. }));
        new.shape = shape;
        new.staging.clone_from(&old.staging);
        self.finish_plane(index, &mut new, false)?;
        Ok(new)
    }

    fn start_split(&mut self, slot: usize, join: bool) -> Result<()> {
        let flight = self.flight(slot)?;
        if flight.stage != Stage::InputsRecorded {
            return Err(Error::invalid("the frame's work has been started already"));
        }
        let plan = flight.plan.clone();
        self.retry_joins();
        self.graphics.collect();
        if plan.parcel.is_none() {
            self.open_lane(plan.route.sync(), plan.work.is_on_stream())?;
        }
        let recording = Recording { slot, plan: &plan, planes: &plan.planes };
        if plan.route.sync() == Synchronization::Inline {
            self.graphics.encode(Half::Before, Steps { launch: true, ..NOTHING }, &recording)?;
        } else {
            self.graphics.encode(Half::Before, Steps { release: true, ..NOTHING }, &recording)?;
            self.graphics.encode(Half::After, Steps { acquire: true, ..NOTHING }, &recording)?;
        }
        self.start(slot, join)
    }

    /// Submits the first half and sets the work going. If it fails, nothing was submitted.
    fn start(&mut self, slot: usize, join: bool) -> Result<()> {
        let Some(flight) = &mut self.slots[slot].frame else { return Ok(()) };
        let join = join && self.graphics.can_wait_before_signal() && !flight.plan.changes_host_memory_in_place();
        if flight.plan.parcel.is_some() {
            return flight.start_published(&mut **self.graphics, slot, join);
        }
        let before = Batch { half: Half::Before, wait: None, signal: None, last: false };
        let Some(lane) = self.lanes.get_mut(flight.plan.route.sync()) else {
            flight.progress = self.graphics.submit(slot, &[Batch { last: true, ..before }])?;
            flight.stage = Stage::Joined;
            return Ok(());
        };
        let mut handover = lane.next_handover(slot);
        let before = Batch { signal: Some(handover.ready()), ..before };
        // A worker's signal comes from the host, so the wait for it can go in the same submission.
        if join && lane.has_worker() {
            flight.progress = self.graphics.submit(slot, &[before, handover.joining_batch()])?;
            flight.stage = Stage::Joined;
        } else {
            self.graphics.submit(slot, &[before])?;
            flight.stage = Stage::Started;
        }
        lane.hand_over(&mut handover, Arc::clone(&flight.plan));
        flight.handover = Some(handover);
        Ok(())
    }

    /// Submits the second half, if that is still to do.
    fn join(&mut self, slot: usize) -> Result<()> {
        if let Some(flight @ Flight { stage: Stage::Started, .. }) = &mut self.slots[slot].frame
            && let Some(handover) = &flight.handover
        {
            if flight.plan.awaits_outside_signal() && !self.graphics.can_wait_before_signal() {
                // Stalled work is released within this time. Only a queue that is held up itself takes longer.
                let (started, patience) = (Instant::now(), self.options.timeout * 2);
                while patience.checked_sub(started.elapsed()).is_some_and(|left| handover.verdict(left).is_none()) {}
            }
            flight.progress = self.graphics.submit(slot, &[handover.joining_batch()])?;
            flight.stage = Stage::Joined;
        }
        Ok(())
    }

    /// Takes back the planes of frames whose second half could not be submitted, and whose caller has moved on.
    pub(super) fn retry_joins(&mut self) {
        for slot in 0..self.slots.len() {
            if self.slots[slot].frame.as_ref().is_some_and(|flight| flight.outputs == Outputs::NotAwaited) {
                let _ = self.join(slot);
            }
        }
    }

    fn slot_of(&self, ticket: &Ticket) -> Result<usize> {
        self.check_own(ticket.0)?;
        self.slot_with(ticket.0).ok_or_else(|| Error::invalid("the ticket's frame is over"))
    }

    fn flight(&mut self, slot: usize) -> Result<&mut Flight> {
        self.slots[slot].frame.as_mut().ok_or_else(|| Error::invalid("the frame is over"))
    }
}
