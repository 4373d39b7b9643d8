//! The ledger itself. It takes its locks from its parent, so that the tests can build it on loom's too.

use std::{collections::VecDeque, sync::PoisonError, time::Duration};

use super::sync::{Condvar, Mutex, MutexGuard};
use crate::{Error, Result};

pub(crate) struct Ledger<Job> {
    state: Mutex<State<Job>>,
    job_posted: Condvar,
    value_settled: Condvar,
    watchdog_wanted: Condvar,
}

struct State<Job> {
    posted: u64,
    settled: u64,
    jobs: VecDeque<(u64, Job)>,
    failures: Vec<(u64, Error)>,
    /// Every value from this one on has failed.
    broken: Option<(u64, Error)>,
    /// The host has released the queue, and will do so for each value that is still to come.
    released: bool,
    running: bool,
    closed: bool,
    // A wake-up is a system call on the caller's thread, so only those who sleep get one.
    worker_asleep: bool,
    watchdog_asleep: bool,
    caller_asleep: bool,
}

impl<Job> State<Job> {
    fn break_from(&mut self, value: u64, error: Error) {
        if self.broken.as_ref().is_none_or(|(first, _)| value < *first) {
            self.broken = Some((value, error));
        }
    }

    fn verdict(&self, value: u64) -> Option<Result<()>> {
        let failure = self.failures.iter().find(|(failed, _)| *failed == value);
        match failure.or(self.broken.as_ref().filter(|(first, _)| value >= *first)) {
            Some((_, error)) => Some(Err(error.clone())),
            None => (value <= self.settled).then_some(Ok(())),
        }
    }
}

impl<Job> Ledger<Job> {
    pub fn new(capacity: usize) -> Self {
        let state = State {
            posted: 0,
            settled: 0,
            jobs: VecDeque::with_capacity(capacity),
            failures: Vec::new(),
            broken: None,
            released: false,
            running: false,
            closed: false,
            worker_asleep: false,
            watchdog_asleep: false,
            caller_asleep: false,
        };
        Self {
            state: Mutex::new(state),
            job_posted: Condvar::new(),
            value_settled: Condvar::new(),
            watchdog_wanted: Condvar::new(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State<Job>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The last value given out. Only one thread posts, so the next is one more.
    pub fn posted(&self) -> u64 {
        self.lock().posted
    }

    /// Takes the next value. `job` is for the worker, if there is one.
    pub fn post(&self, job: Option<Job>, signal: impl FnOnce(u64)) {
        let mut state = self.lock();
        state.posted += 1;
        let value = state.posted;
        if state.released {
            return signal(value);
        }
        state.jobs.extend(job.map(|job| (value, job)));
        let (worker, watchdog) = (state.worker_asleep, state.watchdog_asleep);
        drop(state);
        if worker {
            self.job_posted.notify_one();
        }
        if watchdog {
            self.watchdog_wanted.notify_one();
        }
    }

    /// Sleeps until there is a job, which the worker must then settle. `None` means that the ledger is closed.
    pub fn take(&self) -> Option<(u64, Job)> {
        let mut state = self.lock();
        while !state.closed {
            if let Some(job) = state.jobs.pop_front() {
                state.running = true;
                return Some(job);
            }
            state.worker_asleep = true;
            state = self.job_posted.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.worker_asleep = false;
        }
        None
    }

    /// Settles the worker's job, and lets go of it first, so that whoever sees the verdict finds it free.
    pub fn finish(&self, value: u64, job: Job, result: Result<()>, signal: impl FnOnce(u64)) {
        // Once the link has gone the device may have too, so the job must not free anything.
        let closed = self.lock().closed;
        if closed {
            std::mem::forget(job)
        } else {
            drop(job)
        }
        self.settle(value, result, signal);
    }

    /// Records that the work of `value` is over, and signals it unless the watchdog already has.
    pub fn settle(&self, value: u64, result: Result<()>, signal: impl FnOnce(u64)) {
        let mut state = self.lock();
        state.running = false;
        state.settled = value;
        if state.broken.as_ref().is_none_or(|(first, _)| value < *first) {
            state.failures.extend(result.err().map(|error| (value, error)));
        }
        if !state.released {
            signal(value);
        }
        self.wake_caller(state);
    }

    /// Fails `value` and all after it, and releases the queue from all of them, unless `value` has settled meanwhile.
    pub fn expire(&self, value: u64, error: Error, signal: impl FnOnce(u64)) {
        let mut state = self.lock();
        if value <= state.settled || value > state.posted {
            return;
        }
        state.break_from(value, error);
        if !std::mem::replace(&mut state.released, true) {
            signal(state.posted);
        }
        let unrun = std::mem::take(&mut state.jobs);
        self.wake_caller(state);
        drop(unrun);
    }

    /// Fails `value` and all after it, where the queue was never made to wait for them.
    pub fn abandon(&self, value: u64, error: Error) {
        self.lock().break_from(value, error);
    }

    fn wake_caller(&self, state: MutexGuard<'_, State<Job>>) {
        let asleep = state.caller_asleep;
        drop(state);
        if asleep {
            self.value_settled.notify_all();
        }
    }

    /// How `value` ended, waiting at most about `patience` for it.
    pub fn verdict(&self, value: u64, patience: Duration) -> Option<Result<()>> {
        let mut state = self.lock();
        if !patience.is_zero() && state.verdict(value).is_none() {
            state.caller_asleep = true;
            state = self.value_settled.wait_timeout(state, patience).unwrap_or_else(PoisonError::into_inner).0;
            state.caller_asleep = false;
        }
        state.verdict(value)
    }

    /// Drops the record of a value that nobody will ask about again.
    pub fn forget(&self, value: u64) {
        self.lock().failures.retain(|(failed, _)| *failed != value);
    }

    /// Why no more work should be posted, if so.
    pub fn breakage(&self) -> Option<Error> {
        self.lock().broken.as_ref().map(|(_, error)| error.clone())
    }

    /// The first value whose work is not over.
    pub fn oldest_unsettled(&self) -> Option<u64> {
        let state = self.lock();
        (state.settled < state.posted).then_some(state.settled + 1)
    }

    /// Whether the worker holds no job and has none to take.
    pub fn is_quiet(&self) -> bool {
        let state = self.lock();
        !state.running && state.jobs.is_empty()
    }

    /// The watchdog's pause: one `tick`, or for good if every value up to `cleared` was signalled and none came after.
    /// Returns the last value posted, or `None` once there is nothing more to watch.
    pub fn pause(&self, cleared: u64, tick: Duration) -> Option<u64> {
        let mut state = self.lock();
        if !state.closed {
            state = self.watchdog_wanted.wait_timeout(state, tick).unwrap_or_else(PoisonError::into_inner).0;
        }
        while !state.closed && state.posted <= cleared {
            state.watchdog_asleep = true;
            state = self.watchdog_wanted.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.watchdog_asleep = false;
        }
        (!state.closed && !state.released).then_some(state.posted)
    }

    /// After a release, pauses for one `tick` and signals the last value again. Returns whether to go on doing so.
    pub fn repeat_release(&self, tick: Duration, signal: impl FnOnce(u64)) -> bool {
        let mut state = self.lock();
        if !state.closed {
            state = self.watchdog_wanted.wait_timeout(state, tick).unwrap_or_else(PoisonError::into_inner).0;
        }
        let goes_on = state.released && !state.closed;
        if goes_on {
            signal(state.posted);
        }
        goes_on
    }

    /// Tells the worker and watchdog threads to stop.
    pub fn close(&self) {
        self.lock().closed = true;
        self.job_posted.notify_all();
        self.watchdog_wanted.notify_all();
    }
}
