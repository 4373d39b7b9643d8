//! The thread that sees each of a session's frames through, and releases the queue from a consumer that fails.
//!
//! It runs none of the consumer's code and every wait of its own is short, so it is its own watchdog.

use std::{
    sync::{Arc, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use super::{Contents, Session, session::State};
use crate::{
    Error, ErrorKind, Result,
    publish::{Mode, disconnected, wire::Reason},
    stopwatch::Stopwatch,
    timeline::Timelines,
};

const SLICE: Duration = Duration::from_millis(20);

pub(super) fn run(session: &Session) {
    while let Some((value, contents)) = next_frame(session) {
        let Some(timelines) = session.timelines.get() else { break };
        match (Passage { session, timelines, value, inputs_since: None }).follow(&contents) {
            Ok(verdict) if session.mode == Mode::LatestFrame => {
                session.state().newest_result = verdict.map(|()| contents);
            }
            Ok(verdict) => {
                // Whoever sees the verdict must find the buffers free.
                drop(contents);
                session.ledger.settle(value, verdict, |value| {
                    if !session.has_semaphores() {
                        session.release_queue(value);
                    }
                });
            }
            Err(error) => {
                session.end(Reason::Fault, error);
                break;
            }
        }
    }
    wind_down(session);
}

fn pause<'a>(session: &Session, state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
    session.changed.wait_timeout(state, SLICE).unwrap_or_else(PoisonError::into_inner).0
}

/// Frames that were released before the end are still to be settled after it.
fn next_frame(session: &Session) -> Option<(u64, Arc<Contents>)> {
    let latest = session.mode == Mode::LatestFrame;
    let mut state = session.state();
    loop {
        if state.asking {
            state.busy_since = None;
            if let Some(frame) = state.waiting.pop_front() {
                state.asking = !latest;
                state.busy_since = latest.then(Instant::now);
                return Some(frame);
            }
        }
        if state.ended.is_some() {
            return None;
        }
        state = session.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
    }
}

/// Fails what is in flight, and whatever was planned for this consumer and is still to be started.
fn wind_down(session: &Session) {
    let mut state = session.state();
    while let Some(error) = state.ended.clone() {
        state.waiting.clear();
        if let Some(value) = session.ledger.oldest_unsettled() {
            session.ledger.expire(value, error, |last| session.release_queue(last));
            // A late signal from the consumer's stream could have taken the timeline back down.
            session.release_queue(session.ledger.posted());
        }
        if state.closed || state.parcels == 0 {
            return;
        }
        state = pause(session, state);
    }
}

/// One frame's way to the consumer and back.
struct Passage<'a> {
    session: &'a Session,
    timelines: &'a Timelines,
    value: u64,
    inputs_since: Option<Stopwatch>,
}

impl Passage<'_> {
    /// The outer error ends the session, and the inner one fails this frame alone.
    fn follow(mut self, contents: &Contents) -> Result<Result<()>> {
        let Self { session, timelines, value, .. } = self;
        if !session.has_semaphores() {
            self.until(|| timelines.ready.wait(value, SLICE))?;
            // SAFETY: the wait has just shown it.
            unsafe { contents.mirror_inputs() };
        }
        if !session.has_semaphores() || session.mode == Mode::LatestFrame {
            let sent = session.deliver(&mut session.state(), value, contents);
            // If the consumer has gone, the peer thread will say why.
            sent.or_else(|error| if session.connection.is_closed() { Ok(()) } else { Err(error) })?;
        }
        let outcome = self.await_consumer();
        if !session.has_semaphores() {
            // SAFETY: the inputs were awaited, and only this thread lets the queue go on.
            unsafe { contents.collect_outputs(matches!(outcome, Ok(Ok(())))) };
        }
        outcome
    }

    fn await_consumer(&mut self) -> Result<Result<()>> {
        let Self { session, timelines, value, .. } = *self;
        let mut verdict = None;
        self.until(|| {
            let state = session.state();
            let mut state =
                if state.released.is_empty() && state.ended.is_none() { pause(session, state) } else { state };
            verdict = state.released.pop_front();
            Ok(verdict.is_some())
        })?;
        if session.has_semaphores() {
            self.until(|| timelines.done.wait(value, SLICE))?;
            if timelines.done.value()? > session.state().posted {
                return Err(disconnected("the consumer broke the protocol: it signalled a frame that it never got"));
            }
        }
        // Until now its work on this frame could still read a buffer that it has let go of.
        let (verdict, kept) = verdict.unwrap_or((Ok(()), Vec::new()));
        session.note_kept(&kept);
        Ok(verdict)
    }

    /// Repeats a short wait. The inputs can be late for the application's own reasons, so time counts only from them.
    fn until(&mut self, mut wait: impl FnMut() -> Result<bool>) -> Result<()> {
        let Session { mode, timeout, .. } = *self.session;
        loop {
            let ended = self.session.ending();
            if wait()? {
                return Ok(());
            }
            ended.map_or(Ok(()), Err)?;
            if self.inputs_since.is_none() && self.timelines.ready.value()? >= self.value {
                self.inputs_since = Some(Stopwatch::start());
            }
            if mode == Mode::EveryFrame && self.inputs_since.as_mut().is_some_and(|since| since.elapsed() >= timeout) {
                let stalled = format!(
                    "the consumer did not finish a frame within {timeout:?}; warm its model up before it takes \
                     frames, or raise the link's timeout"
                );
                return Err(Error::new(ErrorKind::Timeout, stalled));
            }
        }
    }
}
