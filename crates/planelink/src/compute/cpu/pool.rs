//! The threads that run kernels on the CPU. They end with the last program, so a guest leaves none in its host.

use std::{
    sync::{Arc, Mutex, Weak},
    thread::JoinHandle,
};

use crate::{Error, Result, error::lock};

pub(crate) struct Pool {
    /// Dropping it tells the threads to end.
    pub(super) rayon: rayon::ThreadPool,
    _threads: Joined,
}

struct Joined(Vec<JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl Pool {
    pub fn shared() -> Result<Arc<Self>> {
        static RUNNING: Mutex<Weak<Pool>> = Mutex::new(Weak::new());
        let mut running = lock(&RUNNING);
        if let Some(pool) = running.upgrade() {
            return Ok(pool);
        }
        let mut threads = Joined(Vec::new());
        let spawn = |thread: rayon::ThreadBuilder| {
            std::thread::Builder::new()
                .name("planelink-cpu".into())
                .spawn(|| thread.run())
                .map(|thread| threads.0.push(thread))
        };
        let rayon = rayon::ThreadPoolBuilder::new().spawn_handler(spawn).build();
        let rayon = rayon.map_err(|error| Error::unavailable(format!("the CPU's threads did not start: {error}")))?;
        let pool = Arc::new(Self { rayon, _threads: threads });
        *running = Arc::downgrade(&pool);
        Ok(pool)
    }
}
