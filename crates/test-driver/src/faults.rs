//! Failing and stalling calls on request.

use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use crate::machine::lock;

/// Names, in place of a call, the moment when a queued kernel runs. Failing it is a kernel fault.
pub const KERNEL: &str = "kernel";

/// No stall outlasts this, so that a broken test ends.
pub(crate) const LONGEST_STALL: Duration = Duration::from_secs(120);

/// How a call fails.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Injected {
    /// With the API's "out of memory".
    Usual,
    Code(i32),
}

#[derive(Default)]
pub(crate) struct Faults {
    plan: Mutex<Plan>,
    changed: Condvar,
}

#[derive(Default)]
struct Plan {
    failing: Vec<(String, Injected)>,
    aborting: Vec<String>,
    /// How many calls of this name are still to succeed before one fails.
    countdown: Option<(u64, String)>,
    last_failed: Option<String>,
    stalls: Vec<Hold>,
}

struct Hold {
    call: String,
    limit: Duration,
    reached: bool,
}

impl Faults {
    pub(crate) fn fail(&self, call: &str, how: Injected) {
        lock(&self.plan).failing.push((call.to_owned(), how));
    }

    pub(crate) fn abort(&self, call: &str) {
        lock(&self.plan).aborting.push(call.to_owned());
    }

    pub(crate) fn fail_once(&self, call: &str, skipped: u64) {
        lock(&self.plan).countdown = Some((skipped, call.to_owned()));
    }

    pub(crate) fn heal(&self) -> Option<String> {
        let mut plan = lock(&self.plan);
        plan.failing.clear();
        plan.countdown = None;
        plan.last_failed.take()
    }

    pub(crate) fn stall(&self, call: &str, limit: Duration) {
        lock(&self.plan).stalls.push(Hold { call: call.to_owned(), limit: limit.min(LONGEST_STALL), reached: false });
    }

    /// Stalls `call` if it is to stall, then says whether it is to fail. Only a `counted` call can be the nth.
    pub(crate) fn enter(&self, call: &str, counted: bool) -> Option<Injected> {
        let mut plan = lock(&self.plan);
        if plan.aborting.iter().any(|name| name == call) {
            eprintln!("test driver: aborting in {call}, as asked");
            std::process::abort();
        }
        let start = Instant::now();
        while let Some(hold) = plan.stalls.iter_mut().find(|hold| hold.call == call) {
            if !std::mem::replace(&mut hold.reached, true) {
                self.changed.notify_all();
            }
            let Some(left) = hold.limit.checked_sub(start.elapsed()) else {
                plan.stalls.retain(|hold| hold.call != call);
                break;
            };
            plan = self.changed.wait_timeout(plan, left).expect("no holder of the plan panics").0;
        }
        let mut how = plan.failing.iter().find(|rule| rule.0 == call).map(|rule| rule.1);
        if let Some((left, name)) = plan.countdown.take_if(|(_, name)| counted && name == call) {
            plan.countdown = left.checked_sub(1).map(|left| (left, name));
            how = how.or((left == 0).then_some(Injected::Usual));
        }
        if how.is_some() {
            plan.last_failed = Some(call.to_owned());
        }
        how
    }
}

/// Holds up every call of one name until it is dropped.
#[must_use = "the stall ends when this is dropped"]
pub struct Stall {
    pub(crate) faults: &'static Faults,
    pub(crate) call: String,
}

impl Stall {
    /// Waits until some thread is held up by the stall.
    ///
    /// # Panics
    /// If none is within two minutes.
    pub fn wait_until_reached(&self) {
        let unreached = |plan: &mut Plan| plan.stalls.iter().any(|hold| hold.call == self.call && !hold.reached);
        let waited = self.faults.changed.wait_timeout_while(lock(&self.faults.plan), LONGEST_STALL, unreached);
        let timed_out = waited.expect("no holder of the plan panics").1.timed_out();
        assert!(!timed_out, "nothing called {}", self.call);
    }

    /// False once a call has been held up for two minutes: something waited for it that should not have.
    pub fn is_holding(&self) -> bool {
        lock(&self.faults.plan).stalls.iter().any(|hold| hold.call == self.call)
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        lock(&self.faults.plan).stalls.retain(|hold| hold.call != self.call);
        self.faults.changed.notify_all();
    }
}
