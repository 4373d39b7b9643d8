//! What the two sides wait on.

use std::{any::Any, sync::Arc, time::Duration};

use planelink_driver::Handle;

use crate::Result;

const SIGNAL_ATTEMPTS: u32 = 3;

/// A semaphore or a fence. The host's calls apply to timelines only.
pub(crate) trait Semaphore: Any + Send + Sync {
    fn value(&self) -> Result<u64>;
    /// Returns whether the value was reached in time.
    fn wait(&self, value: u64, timeout: Duration) -> Result<bool>;
    fn signal(&self, value: u64) -> Result<()>;
    fn export(&self) -> Result<Handle>;
    /// Says that it should have risen by now. If the device is lost, later calls fail. It may submit to the queue.
    fn look_for_loss(&self) {}
    /// Waits for the end of that look.
    fn finish_looking(&self) {}
}

/// A flag that the GPU raises from within one of the application's command buffers.
pub(crate) trait Marker: Any + Send + Sync {
    fn is_raised(&self) -> Result<bool>;
    fn lower(&self) -> Result<()>;
}

#[derive(Clone)]
pub(crate) struct Timelines {
    pub ready: Arc<dyn Semaphore>,
    pub done: Arc<dyn Semaphore>,
}

/// Raises a timeline to `value` from the host. The queue hangs without it, so a failure is tried again.
pub(crate) fn release(done: &dyn Semaphore, value: u64) {
    for _ in 0..SIGNAL_ATTEMPTS {
        match done.value().and_then(|reached| if reached < value { done.signal(value) } else { Ok(()) }) {
            Ok(()) => return,
            Err(error) => log::error!("the graphics queue could not be released: {error}"),
        }
    }
}
