//! Tells how frames ended, and waits for them.
//!
//! NVIDIA's driver reports an inline fault only to a wait of up to a second on a submitted fence. So once an inline
//! frame has taken a quarter of the timeout, `wait`, `drain`, `tidy` or a `submit` that finds no slot submits such a
//! fence, and a thread of the link waits on it. No frame pays for a fence, and no call waits longer for it.

use std::time::{Duration, Instant};

use super::{
    Link,
    planner::Call,
    slot::{Flight, Outputs, Stage},
};
use crate::{Error, ErrorKind, FrameId, Report, Result, Status, Synchronization, Ticket, stopwatch::Stopwatch};

/// How long one wait lasts before it looks for a fault on the compute side.
const WAIT_SLICE: Duration = Duration::from_millis(10);
/// A marker cannot be waited on, only looked at.
const POLL_PAUSE: Duration = Duration::from_micros(20);
const EAGER_POLLING: Duration = Duration::from_micros(200);

impl Link {
    /// How a frame stands, without waiting. The link remembers how its last 1,024 frames ended.
    pub fn status(&mut self, frame: FrameId) -> Result<Status> {
        self.flights.check_own(frame)?;
        self.reap();
        self.flights.status(frame)
    }

    /// How many frames have ended as failed or cancelled.
    pub fn failed_frames(&mut self) -> u64 {
        self.reap();
        self.flights.failed
    }

    /// Waits until a frame has ended, and returns its report or its failure.
    ///
    /// It waits up to twice the timeout, so that stalled work is reported as such. A failure is returned as soon as it
    /// is known, when the frame's commands may still be running; [`drain`](Self::drain) waits for those.
    pub fn wait(&mut self, frame: FrameId) -> Result<Report> {
        let patience = self.options.timeout * 2;
        self.flights.check_own(frame)?;
        self.retry_joins();
        self.wait_until(patience, Some(frame), |link| {
            link.look_for_inline_fault();
            link.flights.get(frame).is_none_or(|flight| flight.known_failure().is_some())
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
        let mut started = Stopwatch::start();
        for flight in self.flights.iter() {
            let blocks_queue = flight.awaits_outside_signal() && flight.stage == Stage::Joined;
            while blocks_queue && flight.handover.as_ref().is_some_and(|work| work.verdict(WAIT_SLICE).is_none()) {
                if started.elapsed() > patience {
                    return Err(self.overdue(ErrorKind::Timeout, "the frame's work did not end", patience));
                }
            }
        }
        if let Status::Failed(error) = self.status(frame)? { Err(error) } else { Ok(()) }
    }

    /// Waits until the work that [`start_work`](Self::start_work) started has ended, and returns its failure.
    ///
    /// A caller that asks before [`join_work`](Self::join_work) can leave out the outputs of a frame that failed. It
    /// waits up to twice the timeout. It does not wait for inline work, or for a consumer of the latest frame.
    pub fn wait_for_work(&mut self, ticket: &Ticket) -> Result<()> {
        let (patience, mut started) = (self.options.timeout * 2, Stopwatch::start());
        let slot = self.flights.slot_of(ticket.0)?;
        if self.flights.in_slot(slot)?.stage == Stage::InputsRecorded {
            return Err(Error::invalid("the frame's work has not been started"));
        }
        loop {
            self.lanes.poll();
            let flight = self.flights.in_slot(slot)?;
            if flight.handover.as_ref().is_none_or(|work| work.verdict(WAIT_SLICE).is_some()) {
                let arrived = || flight.handover.as_ref().map_or(Ok(()), |_| flight.plan.check_inputs_arrived());
                return flight.known_failure().map_or_else(arrived, Err);
            }
            if started.elapsed() > patience {
                return Err(self.overdue(ErrorKind::Timeout, "the frame's work did not end", patience));
            }
        }
    }

    /// Waits, up to twice the timeout, until no frame is in flight and no work is running, and frees what has been
    /// dropped. After an error, something may still be using the device, so it must not be destroyed.
    pub fn drain(&mut self) -> Result<()> {
        let (patience, started) = (self.options.timeout * 2, Instant::now());
        self.retry_joins();
        let drained = self.wait_until(patience, None, |link| {
            link.look_for_inline_fault();
            link.flights.iter().next().is_none()
        })?;
        if !drained {
            return Err(self.overdue(ErrorKind::Timeout, "the frames in flight did not end", patience));
        }
        // A frame that timed out has given up its slot, but its work goes on in memory of the device's.
        if !self.wait_until(patience.saturating_sub(started.elapsed()), None, |link| link.lanes.are_quiet())? {
            let stalled = format!("a failed frame's work is still running after {patience:?}");
            return Err(Error::new(ErrorKind::Timeout, stalled));
        }
        self.frees.free_unused(&mut self.lanes);
        self.graphics.queue.collect(true);
        Ok(())
    }

    pub(super) fn free_slot(&mut self, call: Call) -> Result<usize> {
        let timeout = self.options.timeout;
        self.wait_until(timeout, None, |link| {
            let all_taken = link.flights.free_slot().is_none();
            if all_taken && call == Call::Submit {
                link.look_for_inline_fault();
            }
            !all_taken
        })?;
        let free = self
            .flights
            .free_slot()
            .ok_or_else(|| self.overdue(ErrorKind::Busy, "no frame slot came free", timeout))?;
        self.frees.free_unused_before_frame(&mut self.lanes, timeout);
        Ok(free)
    }

    fn overdue(&self, kind: ErrorKind, what: &str, patience: Duration) -> Error {
        let recorded = self.flights.iter().filter(|flight| flight.outputs != Outputs::NotAwaited).count();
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
                self.graphics.queue.progress().value().map_err(|error| self.flights.fail_if_lost(error))?;
            let waited = started.get_or_insert_with(Stopwatch::start).elapsed();
            if waited >= patience {
                return Ok(false);
            }
            let awaited = self.flights.iter().filter(|flight| frame.is_none_or(|frame| flight.plan.id == frame));
            let progress = self.graphics.queue.progress();
            match awaited.min_by_key(|flight| flight.plan.id.number).map(|flight| flight.progress) {
                Some(wanted) if progress_reached < wanted => {
                    if let Err(error) = progress.wait(wanted, WAIT_SLICE.min(patience - waited)) {
                        return Err(self.flights.fail_if_lost(error));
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
        if self.flights.iter().any(is_late) {
            self.graphics.queue.progress().look_for_loss();
        }
    }

    /// Frees the slot of every frame that both sides have finished with.
    pub(super) fn reap(&mut self) {
        if self.flights.iter().next().is_some() {
            self.flights.reap(&self.graphics, &mut self.lanes);
            if !self.may_be_working() {
                self.frees.release_callbacks();
            }
        }
    }

    /// Whether any work may still be running. It asks no driver.
    pub(super) fn may_be_working(&self) -> bool {
        self.flights.iter().next().is_some() || self.lanes.breakage().is_some()
    }
}
