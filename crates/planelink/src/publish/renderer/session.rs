//! One consumer's stay. It has its own buffers and timelines, which are never used again after it.
//!
//! Three threads meet here: the link's caller posts frames, the peer thread reads the consumer's messages, and the
//! pacer sees each frame through.

use std::{
    collections::VecDeque,
    sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock},
    time::{Duration, Instant},
};

use planelink_driver::SemaphoreKind;

use super::buffers::{Contents, Pool};
use crate::{
    Error, ErrorKind, Result, Route, Synchronization, Values,
    compute::Job,
    error::lock,
    graphics::Create,
    plan::{PlaneUse, Staging},
    plane::Shape,
    publish::{
        Mode,
        connection::Connection,
        disconnected,
        wire::{Layout, Message, Offer, Reason, Usage},
    },
    timeline::{Ledger, Timelines, release},
};

pub(crate) struct Session {
    pub route: Route,
    pub mode: Mode,
    usage: Usage,
    /// The verdicts of frames that the queue waits for. It is given no jobs.
    pub ledger: Arc<Ledger<Job>>,
    pub(super) connection: Arc<Connection>,
    pub(super) timeout: Duration,
    pub(super) timelines: OnceLock<Timelines>,
    pub(super) changed: Condvar,
    layouts: Vec<Layout>,
    pools: Mutex<Vec<Pool>>,
    state: Mutex<State>,
}

pub(super) struct State {
    pub ended: Option<Error>,
    /// The link is going, so nothing may touch the device.
    pub closed: bool,
    /// The consumer has asked for a frame at least once.
    started: bool,
    /// It has asked since the last frame that it got.
    pub asking: bool,
    /// Since when it has had a frame or no wish for one. The queue's frames are timed one by one instead.
    pub busy_since: Option<Instant>,
    pub parcels: usize,
    pub posted: u64,
    /// The pacer's work. With the latest frame only, each replaces the one before.
    pub waiting: VecDeque<(u64, Arc<Contents>)>,
    semaphores_sent: bool,
    delivered: VecDeque<u64>,
    /// Each frame's verdict, and the buffers that the consumer kept after it.
    pub released: VecDeque<(Result<()>, Vec<u128>)>,
    pub newest_result: Result<Arc<Contents>>,
}

/// A planned frame's hold on its session.
pub(crate) struct Parcel {
    pub session: Arc<Session>,
    pub contents: Arc<Contents>,
    /// Why the frame's outputs are blank.
    pub failure: Option<Error>,
}

impl Drop for Parcel {
    fn drop(&mut self) {
        self.session.state().parcels -= 1;
    }
}

impl Session {
    pub(super) fn new(
        connection: Arc<Connection>,
        offer: &Offer,
        route: Route,
        layouts: Vec<Layout>,
        usage: Usage,
    ) -> Self {
        let state = State {
            ended: None,
            closed: false,
            started: false,
            asking: false,
            busy_since: Some(Instant::now()),
            parcels: 0,
            posted: 0,
            waiting: VecDeque::new(),
            semaphores_sent: false,
            delivered: VecDeque::new(),
            released: VecDeque::new(),
            newest_result: Err(Error::new(ErrorKind::Busy, "the consumer has not finished a frame yet")),
        };
        Self {
            route,
            mode: offer.mode,
            usage,
            ledger: Arc::new(Ledger::new(0)),
            connection,
            timeout: offer.timeout,
            timelines: OnceLock::new(),
            changed: Condvar::new(),
            pools: Mutex::new(layouts.iter().map(|_| Pool::default()).collect()),
            layouts,
            state: Mutex::new(state),
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(super) fn has_semaphores(&self) -> bool {
        self.route.sync() == Synchronization::Semaphore
    }

    pub(super) fn is_serving(&self) -> bool {
        let state = self.state();
        state.started && state.ended.is_none()
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.state().busy_since.is_some_and(|since| since.elapsed() > self.timeout)
    }

    pub(super) fn ending(&self) -> Option<Error> {
        self.state().ended.clone()
    }

    /// The plane at `index` as this consumer wants it.
    pub fn shape(&self, index: usize, shape: Shape) -> Shape {
        self.layouts[index].apply(shape, self.usage)
    }

    pub fn read_only(&self) -> bool {
        self.usage.read_only
    }

    pub fn timelines(&self, graphics: &dyn Create) -> Result<&Timelines> {
        if let Some(timelines) = self.timelines.get() {
            return Ok(timelines);
        }
        let create = || graphics.create_semaphore(SemaphoreKind::Timeline, self.has_semaphores());
        let timelines = Timelines { ready: create()?, done: create()? };
        Ok(self.timelines.get_or_init(|| timelines))
    }

    /// Finds the buffers for a frame whose planes have their paths.
    pub fn pack(
        self: &Arc<Self>,
        (number, name): (u64, &Arc<str>),
        values: &Values,
        planes: &[PlaneUse],
        graphics: &dyn Create,
    ) -> Result<Parcel> {
        if self.is_overdue() {
            let stalled = format!("the consumer has not asked for a frame for over {:?}", self.timeout);
            self.state().waiting.clear();
            return Err(disconnected(stalled));
        }
        self.timelines(graphics)?;
        let mut pools = lock(&self.pools);
        let planes = pools.iter_mut().zip(planes).map(|(pool, plane)| pool.take(plane, graphics));
        let planes = planes.collect::<Result<_>>()?;
        let contents = Arc::new(Contents { number, values: values.clone(), name: name.clone(), planes });
        let mut state = self.state();
        // The pacer stays for as long as there are parcels, but may have gone already.
        if let Some(ended) = &state.ended {
            return Err(disconnected(ended.to_string()));
        }
        state.parcels += 1;
        Ok(Parcel { session: self.clone(), contents, failure: None })
    }

    pub(super) fn note_kept(&self, kept: &[u128]) {
        lock(&self.pools).iter_mut().zip(kept).for_each(|(pool, kept)| pool.kept = *kept);
    }

    /// What the consumer finished last.
    pub fn newest_result(&self) -> Result<Arc<Contents>> {
        self.state().newest_result.clone()
    }

    pub fn blank(&self, index: usize, plane: &PlaneUse, graphics: &dyn Create) -> Result<Arc<Staging>> {
        lock(&self.pools)[index].blank(plane, graphics)
    }

    /// The value that the next frame's inputs signal.
    pub fn next_value(&self) -> u64 {
        self.state().posted + 1
    }

    /// Sets a frame going, now that the signal for its inputs has been submitted.
    pub fn post(&self, contents: Arc<Contents>) {
        let mut state = self.state();
        state.posted += 1;
        let value = state.posted;
        if self.mode == Mode::LatestFrame {
            state.waiting.clear();
        } else {
            self.ledger.post(None, |value| self.release_queue(value));
            // The consumer's stream does the waiting, so it can queue its work ahead of the inputs.
            // If it has gone, the peer thread will say why.
            if self.has_semaphores()
                && state.ended.is_none()
                && let Err(error) = self.deliver(&mut state, value, &contents)
                && !self.connection.is_closed()
            {
                self.end_with(&mut state, Reason::Fault, error);
            }
        }
        state.waiting.push_back((value, contents));
        drop(state);
        self.changed.notify_all();
    }

    pub(super) fn deliver(&self, state: &mut State, value: u64, contents: &Contents) -> Result<()> {
        let mut handles = Vec::new();
        let semaphores = self.timelines.get().filter(|_| self.has_semaphores() && !state.semaphores_sent);
        if let Some(Timelines { ready, done }) = semaphores {
            handles.extend([ready.export()?, done.export()?]);
            state.semaphores_sent = true;
        }
        let planes = contents.planes.iter().map(|plane| plane.describe(&mut handles)).collect::<Result<_>>()?;
        state.delivered.push_back(value);
        let (number, values, name) = (contents.number, contents.values.clone(), contents.name.to_string());
        let frame = Message::Frame { value, number, with_semaphores: semaphores.is_some(), planes, values, name };
        self.connection.send(&frame, &handles)
    }

    pub(super) fn release_queue(&self, value: u64) {
        self.timelines.get().iter().for_each(|timelines| release(&*timelines.done, value));
    }

    /// Reads the consumer's messages until the session ends.
    pub(super) fn listen(&self, on_start: impl Fn()) {
        let error = loop {
            let message = match self.connection.receive(None) {
                Ok(Some((message, _))) => message,
                Ok(None) => continue,
                Err(error) => break error,
            };
            let mut state = self.state();
            let started = state.started;
            match message {
                Message::Next if !state.asking => {
                    (state.started, state.asking) = (true, true);
                    state.busy_since.take_if(|_| !started);
                }
                Message::Release { kept, .. } if kept.len() != self.layouts.len() => {
                    break self.connection.nonsense("a release for another number of planes");
                }
                Message::Release { value, failure, kept } if state.delivered.front() == Some(&value) => {
                    state.delivered.pop_front();
                    let failed = |why| Error::new(ErrorKind::Callback, format!("the consumer failed the frame: {why}"));
                    state.released.push_back((failure.map(failed).map_or(Ok(()), Err), kept));
                }
                Message::Goodbye { reason: Reason::Closed, .. } => break disconnected("the consumer has left"),
                Message::Goodbye { text, .. } => break disconnected(format!("the consumer gave up: {text}")),
                other => break self.connection.out_of_turn(&other),
            }
            drop(state);
            self.changed.notify_all();
            if !started {
                on_start();
            }
        };
        self.end(Reason::Fault, error);
    }

    /// Drops the consumer because the renderer cannot make what it asked for.
    pub fn refuse(&self, error: &Error) {
        self.end(Reason::Fault, error.clone());
    }

    pub(super) fn close(&self) {
        self.end(Reason::Closed, Error::new(ErrorKind::Cancelled, "the link was closed"));
        self.state().closed = true;
        self.changed.notify_all();
    }

    /// The first cause is the one that both ends report.
    pub(super) fn end(&self, reason: Reason, error: Error) {
        self.end_with(&mut self.state(), reason, error);
    }

    fn end_with(&self, state: &mut State, reason: Reason, error: Error) {
        if state.ended.is_none() {
            log::info!("a consumer's session ends: {error}");
            self.connection.close(reason, &error.to_string());
            state.ended = Some(error);
            self.changed.notify_all();
        }
    }
}
