//! Work that runs in order on a thread of its own.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Condvar, Mutex};

use crate::machine::lock;

type Job = Box<dyn FnOnce() + Send>;

/// Dropping a queue lets its work finish, as destroying a stream does.
pub(crate) struct Queue {
    jobs: Mutex<(Sender<Job>, u64)>,
    progress: Arc<Progress>,
}

#[derive(Default)]
struct Progress {
    done: Mutex<u64>,
    advanced: Condvar,
}

/// A place in a queue.
#[derive(Clone)]
pub(crate) struct Marker {
    progress: Arc<Progress>,
    count: u64,
}

impl Queue {
    pub(crate) fn new() -> Self {
        let (sender, jobs) = channel::<Job>();
        let progress = Arc::<Progress>::default();
        let shared = progress.clone();
        let run = move || {
            for job in jobs {
                job();
                *lock(&shared.done) += 1;
                shared.advanced.notify_all();
            }
        };
        std::thread::Builder::new().name("test-driver".into()).spawn(run).expect("a thread for a stream");
        Self { jobs: Mutex::new((sender, 0)), progress }
    }

    pub(crate) fn push(&self, job: impl FnOnce() + Send + 'static) {
        let mut jobs = lock(&self.jobs);
        jobs.1 += 1;
        jobs.0.send(Box::new(job)).expect("the queue's thread outlives it");
    }

    /// The end of all that is queued now.
    pub(crate) fn marker(&self) -> Marker {
        Marker { progress: self.progress.clone(), count: lock(&self.jobs).1 }
    }
}

impl Marker {
    pub(crate) fn is_reached(&self) -> bool {
        *lock(&self.progress.done) >= self.count
    }

    pub(crate) fn wait(&self) {
        drop(self.progress.advanced.wait_while(lock(&self.progress.done), |done| *done < self.count));
    }
}
