//! Waits for the program's work, for a limited time.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use planelink_hook_wire::Counter;

use crate::driver::{Driver, NOT_READY};
use crate::recorder::Recorder;

/// Waits for a stream, but not for ever: its work may be waiting for something that this thread has yet to do.
pub fn wait(recorder: &Recorder, driver: Driver, stream: u64) -> Result<(), String> {
    let timeout = Duration::from_millis(recorder.counter(Counter::Timeout).load(Relaxed));
    let (query, start) = (driver.lowest().function(c"cuStreamQuery", c"hipStreamQuery"), Instant::now());
    loop {
        // SAFETY: the stream is the program's.
        match unsafe { query.call([stream]) } {
            Ok(()) => return Ok(()),
            Err(failure) if failure.code != NOT_READY => return Err(format!("failed: {failure}")),
            Err(_) if start.elapsed() > timeout => return Err(format!("did not end within {timeout:?}")),
            Err(_) => std::thread::sleep((start.elapsed() / 8).min(Duration::from_millis(5))),
        }
    }
}

/// Lets other streams finish, so that they do not change memory while it is read. A thread does the waiting, because
/// one of them may run a kernel that never ends.
pub fn settle(driver: Driver) {
    static WAITING: AtomicBool = AtomicBool::new(false);
    if WAITING.swap(true, Relaxed) {
        return;
    }
    let context = driver.context();
    let enter = driver.function(c"cuCtxSetCurrent", c"hipSetDevice");
    let synchronize = driver.function(c"cuCtxSynchronize", c"hipDeviceSynchronize");
    let (done, finished) = mpsc::channel();
    let _ = std::thread::Builder::new().spawn(move || {
        // SAFETY: the context is the program's current one.
        let _ = unsafe { enter.call([context]).and_then(|()| synchronize.call([])) };
        WAITING.store(false, Relaxed);
        let _ = done.send(());
    });
    let _ = finished.recv_timeout(Duration::from_secs(2));
}
