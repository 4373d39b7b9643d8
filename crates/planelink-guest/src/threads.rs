//! Our threads in another's process. They take none of its signals, and leave the drivers before it exits.

use std::{
    io,
    sync::{
        PoisonError, RwLock, RwLockReadGuard,
        atomic::{AtomicBool, Ordering},
    },
    thread::JoinHandle,
};

use crate::log::guarded;

static IS_EXITING: AtomicBool = AtomicBool::new(false);
static IN_DRIVERS: RwLock<()> = RwLock::new(());

pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    #[cfg(target_os = "linux")]
    let _blocked = crate::signals::Blocked::all();
    std::thread::Builder::new().name(name.to_owned()).spawn(|| _ = guarded(body))
}

/// To be held while a thread of ours is in a driver or a compiler. There is none once the process is exiting.
pub fn enter_drivers() -> Option<RwLockReadGuard<'static, ()>> {
    Some(IN_DRIVERS.read().unwrap_or_else(PoisonError::into_inner)).filter(|_| !IS_EXITING.load(Ordering::SeqCst))
}

#[cfg(target_os = "linux")]
pub use linux::{Stoppable, before_exit};

#[cfg(target_os = "linux")]
mod linux {
    use std::{
        sync::mpsc::{Receiver, Sender, channel},
        time::{Duration, Instant},
    };

    use super::*;

    const EXIT_PATIENCE: Duration = Duration::from_secs(10);

    /// Has every thread leave the drivers and compilers for good, as the process is about to unload them.
    pub fn before_exit() {
        IS_EXITING.store(true, Ordering::SeqCst);
        let started = Instant::now();
        while IN_DRIVERS.try_write().is_err() && started.elapsed() < EXIT_PATIENCE {
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// A thread that ends when this is dropped, which its receiver tells it.
    pub struct Stoppable(Option<(Sender<()>, JoinHandle<()>)>);

    impl Stoppable {
        pub fn spawn(name: &str, body: impl FnOnce(Receiver<()>) + Send + 'static) -> io::Result<Self> {
            let (stop, stopped) = channel();
            Ok(Self(Some((stop, spawn(name, || body(stopped))?))))
        }
    }

    impl Drop for Stoppable {
        fn drop(&mut self) {
            if let Some((stop, thread)) = self.0.take() {
                drop(stop);
                let _ = thread.join();
            }
        }
    }
}
