//! The three ways to hand a frame over: submit, record, and split.

use super::{
    Link, Work,
    planes::check_apart,
    planner::Call,
    slot::{Outputs, Stage},
    work::Definition,
};
use crate::{
    Binding, Commands, Delivery, Error, ErrorKind, FrameId, Memory, Result, Route, Ticket,
    graphics::{Extras, Recording, Steps},
    plan::{FramePlan, PlaneUse},
    route::{Path, Request, path_on},
    vulkan::UnsubmittedEnd,
};

/// How often the end of a frame is offered to the queue at once, where the application's fence depends on it.
const ATTEMPTS_FOR_A_FENCE: u32 = 3;

pub(super) fn recording<'a>(slot: usize, plan: &'a FramePlan, work: &'a Definition) -> Recording<'a> {
    Recording { slot, plan, planes: &plan.planes, program: work.inline_program(), follows_barrier: false }
}

impl Link {
    /// Runs a frame between two of the application's submissions to the queue, on any route.
    ///
    /// It blocks only if every slot is in flight, and then no longer than the timeout. An error means that the frame
    /// did not start. What goes wrong after that shows in its [`status`](Self::status).
    ///
    /// On wgpu and OpenGL it also waits for whatever [`wait_ready_to_present`](Self::wait_ready_to_present) would.
    pub fn submit(&mut self, work: &Work, bindings: &[Binding<'_>]) -> Result<FrameId> {
        // SAFETY: there are no extras.
        unsafe { self.submit_frame(&mut Extras::None, work, bindings) }
    }

    /// # Safety
    /// The queue takes the extras, which are valid for it.
    pub(super) unsafe fn submit_frame(
        &mut self,
        extras: &mut Extras<'_>,
        work: &Work,
        bindings: &[Binding<'_>],
    ) -> Result<FrameId> {
        self.retry_joins();
        let slot = self.free_slot(Call::Submit)?;
        self.graphics.queue.collect(false);
        let planned = self.plan(slot, work, bindings, Call::Submit)?;
        let id = self.flights.slots[slot].occupy(planned, Stage::InputsRecorded, Outputs::NotAwaited).plan.id;
        // SAFETY: passed on to the caller.
        if let Err(error) = unsafe { self.start(slot, true, extras) } {
            self.flights.slots[slot].vacate();
            return Err(error);
        }
        self.flights.begin();
        let attempts = if let Extras::Vulkan(_) = extras { ATTEMPTS_FOR_A_FENCE } else { 1 };
        // SAFETY: as above.
        let mut join = || unsafe { self.join(slot, extras) };
        if let Err(error) = if (1..attempts).any(|_| join().is_ok()) { Ok(()) } else { join() } {
            let flight = self.flights.in_slot(slot)?;
            flight.failure.get_or_insert(error);
            if let Extras::Vulkan(submission) = extras {
                flight.unsubmitted_end = Some(UnsubmittedEnd::of(submission));
            }
        }
        if let Some(error) = self.graphics.queue.take_failure() {
            self.flights.in_slot(slot)?.failure.get_or_insert(error);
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
        let planned = self.plan(slot, work, bindings, Call::Record)?;
        let marker = self.flights.slots[slot].lowered_marker(1, &*self.graphics.device)?;
        let frame =
            Recording { follows_barrier: !self.options.leading_barrier, ..recording(slot, &planned.plan, &work.0) };
        let steps = Steps { copy_in: true, launch: true, copy_out: true, ..Steps::NONE };
        // SAFETY: the caller vouches for the commands.
        unsafe { self.graphics.recorder.record(commands.into(), steps, &frame, Some(&*marker)) }?;
        self.flights.begin();
        Ok(Ticket(self.flights.slots[slot].occupy(planned, Stage::Joined, Outputs::Recorded).plan.id))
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
        let planned = self.plan(slot, work, bindings, call)?;
        let frame =
            Recording { follows_barrier: !self.options.leading_barrier, ..recording(slot, &planned.plan, &work.0) };
        let (steps, marker) = (Steps { copy_in: true, ..Steps::NONE }, planned.plan.inputs_marker.as_deref());
        // SAFETY: the caller vouches for the commands.
        unsafe { self.graphics.recorder.record(commands.into(), steps, &frame, marker) }?;
        self.flights.begin();
        Ok(Ticket(self.flights.slots[slot].occupy(planned, Stage::InputsRecorded, Outputs::NotRecorded).plan.id))
    }

    /// Starts a split frame's work after all that has been submitted, and makes later submissions wait for it.
    pub fn submit_work(&mut self, ticket: &Ticket) -> Result<()> {
        let slot = self.flights.slot_of(ticket.0)?;
        self.start_split(slot, true)?;
        self.join_alone(slot)
    }

    /// The first half of [`submit_work`](Self::submit_work), for [`Delivery::Late`]: the queue goes on meanwhile.
    pub fn start_work(&mut self, ticket: &Ticket) -> Result<()> {
        let slot = self.flights.slot_of(ticket.0)?;
        self.start_split(slot, false)
    }

    /// The second half of [`submit_work`](Self::submit_work). Call it before submitting the frame's outputs.
    pub fn join_work(&mut self, ticket: &Ticket) -> Result<()> {
        let slot = self.flights.slot_of(ticket.0)?;
        if self.flights.in_slot(slot)?.stage == Stage::InputsRecorded {
            return Err(Error::invalid("the frame's work has not been started"));
        }
        self.join_alone(slot)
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
        let slot = self.flights.slot_of(ticket.0)?;
        if self.flights.in_slot(slot)?.outputs != Outputs::NotRecorded {
            return Err(Error::invalid("the frame's outputs have been recorded already"));
        }
        let plan = self.flights.in_slot(slot)?.plan.clone();
        let mut planes = std::mem::take(&mut self.flights.in_slot(slot)?.rebound);
        planes.clone_from(&plan.planes);
        for binding in rebind {
            let old = &mut planes[plan.position(binding.plane)?];
            *old = self.rebind(old, binding)?;
        }
        for binding in rebind {
            let written = planes.iter().filter(|used| used.shape.access.writes() && used.plane != binding.plane);
            check_apart(written, &planes[plan.position(binding.plane)?])?;
        }
        let marker = self.flights.slots[slot].lowered_marker(1, &*self.graphics.device)?;
        let frame = Recording { slot, plan: &plan, planes: &planes, program: None, follows_barrier: false };
        let steps = Steps { copy_out: true, ..Steps::NONE };
        // SAFETY: the caller vouches for the commands.
        unsafe { self.graphics.recorder.record(commands.into(), steps, &frame, Some(&*marker)) }?;
        let flight = self.flights.in_slot(slot)?;
        (flight.rebound, flight.outputs) = (planes, Outputs::Recorded);
        Ok(())
    }

    /// Gives up a recorded frame whose remaining command buffers will never be submitted, and frees its slot.
    ///
    /// Work that has started runs to its end first. A frame that has finished stays as it is.
    pub fn cancel(&mut self, ticket: Ticket) -> Result<()> {
        self.flights.check_own(ticket.0)?;
        self.reap();
        let Ok(slot) = self.flights.slot_of(ticket.0) else { return Ok(()) };
        // Inputs that were submitted may yet raise their marker, so no later frame can have it.
        self.flights.slots[slot].markers = [None, None];
        let flight = self.flights.in_slot(slot)?;
        flight.outputs = Outputs::NotAwaited;
        flight.failure = Some(Error::new(ErrorKind::Cancelled, "the frame was cancelled"));
        if flight.stage == Stage::InputsRecorded {
            flight.stage = Stage::Joined;
        }
        let joined = self.join_alone(slot);
        self.tidy();
        joined
    }

    fn rebind(&mut self, old: &PlaneUse, binding: &Binding<'_>) -> Result<PlaneUse> {
        let refused = |reason: &str| Error::invalid(format!("plane \"{}\" cannot be bound anew: {reason}", old.name));
        let mut new = self.planes.get(old.plane)?.use_of(&*self.graphics.device, old.needs, binding)?;
        if old.staging.is_none() || !old.shape.access.writes() {
            return Err(refused("it is not an output with a copy; record the inputs for late delivery"));
        }
        let size = |used: &PlaneUse| [used.rect.width, used.rect.height, used.shape.width, used.shape.height];
        if size(&new) != size(old) {
            return Err(refused("its size has changed"));
        }
        // The old shape has the layout that a consumer chose.
        let shape = crate::plane::Shape { access: crate::Access::Write, ..old.shape };
        let facts = *new.resource.facts();
        let request =
            Request { shape, needs: new.needs, facts, is_whole: false, late: true, import: Ok(()), staging: Ok(()) };
        let route = if old.path.memory() == Memory::Host { Route::HOST_WORKER } else { Route::BUFFER_INLINE };
        new.path = path_on(route, true, &request, &self.machine()).map_err(refused)?;
        debug_assert!(matches!(new.path, Path::Copied { .. }));
        new.shape = shape;
        new.staging.clone_from(&old.staging);
        self.finish_plane(&mut new, false)?;
        Ok(new)
    }

    fn start_split(&mut self, slot: usize, join: bool) -> Result<()> {
        let flight = self.flights.in_slot(slot)?;
        if flight.stage != Stage::InputsRecorded {
            return Err(Error::invalid("the frame's work has been started already"));
        }
        let (sync, work) = (flight.plan.route.sync(), flight.work.clone());
        self.retry_joins();
        self.graphics.queue.collect(false);
        self.recover_from_stall()?;
        if work.0.task().is_some() {
            self.open_lane(sync, &work.0)?;
        }
        // SAFETY: there are no extras.
        unsafe { self.start(slot, join, &mut Extras::None) }
    }
}
