//! Learns how frames ended, frees their slots, and waits for them.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Link,
    planner::Call,
    slot::{Flight, Outputs, Slot, Stage},
};
use crate::{
    Error, ErrorKind, FrameId, Report, Result, Status, Synchronization,
    work::{Body, Definition},
};

const REMEMBERED_FRAMES: usize = 1024;
/// How long one wait lasts before it looks for a fault on the compute side.
const WAIT_SLICE: Duration = Duration::from_millis(10);
/// A marker cannot be waited on, only looked at.
const POLL_PAUSE: Duration = Duration::from_micros(20);
const EAGER_POLLING: Duration = Duration::from_micros(200);

/// The frames that have begun, and how the latest ones ended.
pub(super) struct History {
    begun: u64,
    ended: VecDeque<(u64, Result<Report>)>,
    failed: u64,
    /// Stands in a reusable plan between frames, so that dropped work is freed.
    pub no_work: Arc<Definition>,
}

impl History {
    pub fn new() -> Self {
        let no_work = Definition { link: 0, planes: Vec::new(), body: Body::Kernels(Vec::new()), inline: Ok(()) };
        Self { begun: 0, ended: VecDeque::with_capacity(REMEMBERED_FRAMES), failed: 0, no_work: Arc::new(no_work) }
    }

    pub fn begin(&mut self) {
        self.begun += 1;
    }

    fn end(&mut self, frame: FrameId, result: Result<Report>) {
        if let Err(error) = &result {
            self.failed += 1;
            log::warn!("frame {} failed: {error}", frame.number);
        }
        if self.ended.len() == REMEMBERED_FRAMES {
            self.ended.pop_front();
        }
        self.ended.push_back((frame.number, result));
    }
}

impl Link {
    /// How a frame stands, without waiting. The link remembers how its last 1,024 frames ended.
    pub fn status(&mut self, frame: FrameId) -> Result<Status> {
        self.check_own(frame)?;
        self.reap();
        if let Some(flight) = self.flight_with(frame) {
            return Ok(flight.known_failure().map_or(Status::Pending, Status::Failed));
        }
        match self.history.ended.iter().rev().find(|(number, _)| *number == frame.number) {
            Some((_, Ok(report))) => Ok(Status::Done(*report)),
            Some((_, Err(error))) => Ok(Status::Failed(error.clone())),
            None => Err(Error::invalid(format!("frame {} ended too long ago to be remembered", frame.number))),
        }
    }

    /// How many frames have ended as failed or cancelled.
    pub fn failed_frames(&mut self) -> u64 {
        self.reap();
        self.history.failed
    }

    /// Waits until a frame has ended, and returns its report or its failure.
    ///
    /// It waits up to twice the timeout, so that stalled work is reported as such. A failure is returned as soon as it
    /// is known, when the frame's commands may still be running; [`drain`](Self::drain) waits for those.
    pub fn wait(&mut self, frame: FrameId) -> Result<Report> {
        let patience = self.options.timeout * 2;
        self.check_own(frame)?;
        self.wait_until(patience, Some(frame), |link| {
            link.look_for_inline_fault();
            link.flight_with(frame).is_none_or(|flight| flight.known_failure().is_some())
        })?;
        match self.status(frame)? {
            Status::Done(report) => Ok(report),
            Status::Failed(error) => Err(error),
            Status::Pending => Err(self.overdue(ErrorKind::Timeout, "the frame did not end", patience)),
        }
    }

    /// Waits until a present may follow this frame, and returns its failure if that is known by then.
    ///
    /// A present must not depend on a signal that the host has yet to give, so on the `worker` routes, and for a
    /// consumer of every frame, this waits for the work. Otherwise it returns at once.
    pub fn wait_ready_to_present(&mut self, frame: FrameId) -> Result<()> {
        let patience = self.options.timeout * 2;
        let started = Instant::now();
        for flight in self.slots.iter().filter_map(|slot| slot.frame.as_ref()) {
            let blocks_queue = flight.plan.awaits_outside_signal() && flight.stage == Stage::Joined;
            while blocks_queue && flight.handover.as_ref().is_some_and(|work| work.verdict(WAIT_SLICE).is_none()) {
                if started.elapsed() > patience {
                    return Err(self.overdue(ErrorKind::Timeout, "the frame's work did not end", patience));
                }
            }
        }
        if let Status::Failed(error) = self.status(frame)? { Err(error) } else { Ok(()) }
    }

    /// Waits, up to twice the timeout, until no frame is in flight and no work is running, and frees what has been
    /// dropped. After an error, something may still be using the device, so it must not be destroyed.
    pub fn drain(&mut self) -> Result<()> {
        let (patience, started) = (self.options.timeout * 2, Instant::now());
        self.retry_joins();
        let drained = self.wait_until(patience, None, |link| {
            link.look_for_inline_fault();
            !link.slots.iter().any(Slot::is_taken)
        })?;
        if !drained {
            return Err(self.overdue(ErrorKind::Timeout, "the frames in flight did not end", patience));
        }
        // A frame that timed out has given up its slot, but its work goes on in memory of the device's.
        if !self.wait_until(patience.saturating_sub(started.elapsed()), None, |link| link.lanes.are_quiet())? {
            let stalled = format!("a failed frame's work is still running after {patience:?}");
            return Err(Error::new(ErrorKind::Timeout, stalled));
        }
        self.free_unused();
        self.graphics.collect_all();
        Ok(())
    }

    pub(super) fn next_frame(&self) -> FrameId {
        FrameId { link: self.number, number: self.history.begun }
    }

    pub(super) fn check_own(&self, frame: FrameId) -> Result<()> {
        match frame.link == self.number && frame.number < self.history.begun {
            true => Ok(()),
            false => Err(Error::invalid("the frame belongs to another link, or has not begun")),
        }
    }

    pub(super) fn slot_with(&self, frame: FrameId) -> Option<usize> {
        self.slots.iter().position(|slot| slot.frame.as_ref().is_some_and(|flight| flight.plan.id == frame))
    }

    fn flight_with(&self, frame: FrameId) -> Option<&Flight> {
        self.slots[self.slot_with(frame)?].frame.as_ref()
    }

    pub(super) fn free_slot(&mut self, call: Call) -> Result<usize> {
        let timeout = self.options.timeout;
        self.wait_until(timeout, None, |link| {
            let all_taken = link.slots.iter().all(Slot::is_taken);
            if all_taken && call == Call::Submit {
                link.look_for_inline_fault();
            }
            !all_taken
        })?;
        let free = self.slots.iter().position(|slot| !slot.is_taken());
        let free = free.ok_or_else(|| self.overdue(ErrorKind::Busy, "no frame slot came free", timeout))?;
        self.free_unused_before_frame();
        Ok(free)
    }

    fn overdue(&self, kind: ErrorKind, what: &str, patience: Duration) -> Error {
        let flights = self.slots.iter().filter_map(|slot| slot.frame.as_ref());
        let recorded = flights.filter(|flight| flight.outputs != Outputs::NotAwaited).count();
        let remedy = match recorded {
            0 => "the queue is held up, or the work needs a longer timeout".to_owned(),
            _ => format!("{recorded} recorded frames have not run to their end; submit them or cancel their tickets"),
        };
        Error::new(kind, format!("{what} within {patience:?}: {remedy}"))
    }

    /// Reaps frames until `reached`, sleeping on `frame` or else on the oldest one. Returns whether it was in time.
    fn wait_until(
        &mut self,
        patience: Duration,
        frame: Option<FrameId>,
        reached: impl Fn(&mut Self) -> bool,
    ) -> Result<bool> {
        let mut started = None;
        loop {
            self.reap();
            if reached(self) {
                return Ok(true);
            }
            let progress_reached =
                self.graphics.progress().value().map_err(|error| self.fail_flights_if_lost(error))?;
            let waited = started.get_or_insert_with(Instant::now).elapsed();
            if waited >= patience {
                return Ok(false);
            }
            let flights = self.slots.iter().filter_map(|slot| slot.frame.as_ref());
            let awaited = flights.filter(|flight| frame.is_none_or(|frame| flight.plan.id == frame));
            let progress = self.graphics.progress();
            match awaited.min_by_key(|flight| flight.plan.id.number) {
                Some(flight) if progress_reached < flight.progress => {
                    if let Err(error) = progress.wait(flight.progress, WAIT_SLICE.min(patience - waited)) {
                        return Err(self.fail_flights_if_lost(error));
                    }
                }
                _ if waited < EAGER_POLLING => std::thread::yield_now(),
                _ => std::thread::sleep(POLL_PAUSE.max(waited / 16).min(WAIT_SLICE)),
            }
        }
    }

    /// Has the graphics side look into an inline frame that is late, since its kernel may have faulted unreported.
    /// That takes up to a second, so it starts well before the timeout. It may submit to the queue.
    pub(super) fn look_for_inline_fault(&self) {
        let is_late = |flight: &Flight| {
            let launched = flight.plan.route.sync() == Synchronization::Inline && flight.stage == Stage::Joined;
            launched && flight.begun.elapsed() > self.options.timeout / 4
        };
        if self.slots.iter().filter_map(|slot| slot.frame.as_ref()).any(is_late) {
            self.graphics.progress().look_for_loss();
        }
    }

    fn fail_flights_if_lost(&mut self, error: Error) -> Error {
        let flights = self.slots.iter_mut().filter_map(|slot| slot.frame.as_mut());
        for flight in flights.filter(|_| error.kind() == ErrorKind::DeviceLost) {
            flight.failure.get_or_insert_with(|| error.clone());
        }
        error
    }

    /// Frees the slot of every frame that both sides have finished with.
    pub(super) fn reap(&mut self) {
        if !self.slots.iter().any(Slot::is_taken) {
            return;
        }
        let needs_progress =
            self.slots.iter().any(|slot| slot.frame.as_ref().is_some_and(|flight| flight.progress > 0));
        let progress = if needs_progress { self.graphics.progress().value() } else { Ok(0) };
        self.lanes.poll();
        for index in 0..self.slots.len() {
            let slot = &mut self.slots[index];
            let Some(flight) = &mut slot.frame else { continue };
            let ended = progress.clone().and_then(|progress| {
                let outputs_ran = match (flight.outputs, &slot.markers[1]) {
                    (Outputs::Recorded, Some(marker)) => marker.is_raised()?,
                    (outputs, _) => outputs == Outputs::NotAwaited,
                };
                Ok(outputs_ran && flight.stage == Stage::Joined && progress >= flight.progress)
            });
            match ended {
                Ok(true) => {}
                // A lost device never finishes, so what the frame holds stays alive.
                Err(error) if error.kind() == ErrorKind::DeviceLost => {
                    flight.failure.get_or_insert(error);
                    continue;
                }
                _ => continue,
            }
            let Some(verdict) = flight.handover.as_ref().map_or(Some(Ok(())), |work| work.verdict(Duration::ZERO))
            else {
                continue;
            };
            let result = flight.failure.take().map_or(verdict, Err).and_then(|()| flight.plan.check_inputs_arrived());
            if result.is_err() {
                slot.markers = [None, None];
            } else {
                self.graphics.finished(&flight.plan.planes);
            }
            let report = |()| Report { route: flight.plan.route, gpu_time: self.graphics.gpu_time(index) };
            self.history.end(flight.plan.id, result.map(report));
            slot.vacate(&self.history.no_work);
        }
    }
}

impl Flight {
    fn known_failure(&self) -> Option<Error> {
        self.failure.clone().or_else(|| self.handover.as_ref()?.verdict(Duration::ZERO)?.err())
    }
}
