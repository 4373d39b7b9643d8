//! The interleavings of the caller, the worker and the watchdog, under loom.

#[allow(dead_code, clippy::duplicate_mod)]
#[path = "ledger.rs"]
mod ledger;

use std::time::Duration;

use loom::{
    sync::{
        self, Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    thread,
};

use self::ledger::Ledger;
use crate::{Error, ErrorKind};

fn stalled() -> Error {
    Error::new(ErrorKind::Timeout, "stalled")
}

struct Rig {
    ledger: Ledger<Arc<()>>,
    timeline: AtomicU64,
}

impl Rig {
    fn new() -> Arc<Self> {
        Arc::new(Self { ledger: Ledger::new(2), timeline: AtomicU64::new(0) })
    }

    fn signal(&self) -> impl FnOnce(u64) {
        |value| assert!(self.timeline.swap(value, SeqCst) < value, "a signal did not rise")
    }

    fn verdict(&self, value: u64) -> Option<bool> {
        self.ledger.verdict(value, Duration::ZERO).map(|verdict| verdict.is_ok())
    }
}

fn spawn<T: 'static>(rig: &Arc<Rig>, body: fn(&Rig) -> T) -> thread::JoinHandle<T> {
    let rig = rig.clone();
    thread::spawn(move || body(&rig))
}

fn work(rig: &Rig) {
    while let Some((value, job)) = rig.ledger.take() {
        rig.ledger.finish(value, job, Ok(()), rig.signal());
    }
}

fn model(body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(body);
}

#[test]
fn a_sleeping_worker_gets_every_job_and_lets_go_before_the_verdict() {
    model(|| {
        let rig = Rig::new();
        let worker = spawn(&rig, work);
        let jobs = [Arc::new(()), Arc::new(())];
        jobs.iter().for_each(|job| rig.ledger.post(Some(job.clone()), rig.signal()));
        for (value, job) in (1..).zip(&jobs) {
            while rig.ledger.verdict(value, Duration::from_secs(1)).is_none() {}
            assert_eq!(Arc::strong_count(job), 1);
            assert!(rig.timeline.load(SeqCst) >= value);
        }
        rig.ledger.close();
        worker.join().unwrap();
    });
}

#[test]
fn a_timeout_that_races_the_work_releases_the_queue_once_and_hides_no_failure() {
    model(|| {
        let rig = Rig::new();
        rig.ledger.post(Some(Arc::new(())), rig.signal());
        let worker = spawn(&rig, work);
        let watchdog = spawn(&rig, |rig| {
            let mut released = false;
            rig.ledger.expire(1, stalled(), |value| {
                rig.signal()(value);
                released = true;
            });
            released
        });
        rig.ledger.post(Some(Arc::new(())), rig.signal());
        // What the graphics queue sees: a verdict is in place once it may move on.
        let early = (rig.timeline.load(SeqCst) >= 1).then(|| rig.verdict(1).unwrap());
        let released = watchdog.join().unwrap();
        while rig.ledger.verdict(2, Duration::from_secs(1)).is_none() || !rig.ledger.is_quiet() {
            thread::yield_now();
        }
        rig.ledger.close();
        worker.join().unwrap();
        assert_eq!(rig.timeline.load(SeqCst), 2);
        assert_eq!([rig.verdict(1), rig.verdict(2)], [Some(!released); 2]);
        assert!(early.is_none_or(|early| early != released));
    });
}
