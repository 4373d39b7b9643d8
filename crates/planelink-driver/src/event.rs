//! A point in a stream that the host can wait for and time.

use std::ffi::c_void;
use std::time::Duration;

use crate::raw::{self, Object};
use crate::{Context, Result};

/// Turns a query's "not ready" into `false`.
pub(crate) fn finished(query: Result<()>) -> Result<bool> {
    match query {
        Err(error) if error.code() == Some(raw::ERROR_NOT_READY) => Ok(false),
        other => other.map(|()| true),
    }
}

/// Stands for the work that a stream had queued at its last [`Stream::record`](crate::Stream::record).
#[derive(Debug)]
pub struct Event {
    pub(crate) context: Context,
    pub(crate) raw: Object,
}

impl Event {
    /// Makes an event. Without `timing` it is cheaper, and [`Event::elapsed_since`] fails.
    pub fn new(context: &Context, timing: bool) -> Result<Self> {
        Self::with_flags(context, timing, 0)
    }

    /// Makes an event whose [`Event::synchronize`] sleeps instead of spinning: it wakes later and uses no CPU.
    pub fn sleeping(context: &Context, timing: bool) -> Result<Self> {
        Self::with_flags(context, timing, raw::EVENT_BLOCKING_SYNC)
    }

    fn with_flags(context: &Context, timing: bool, flags: u32) -> Result<Self> {
        let flags = if timing { flags } else { flags | raw::EVENT_DISABLE_TIMING };
        // SAFETY: the destination is writable.
        let raw = context.create(|functions, raw| unsafe { functions.event_create(raw, flags) })?;
        Ok(Self { context: context.clone(), raw })
    }

    /// The `CUevent` or `hipEvent_t`.
    pub fn raw(&self) -> *mut c_void {
        self.raw.0
    }

    /// Whether the work has finished. True of an event that was never recorded.
    pub fn is_done(&self) -> Result<bool> {
        // SAFETY: the event is alive.
        finished(self.context.call(|functions| unsafe { functions.event_query(self.raw) }))
    }

    /// Blocks until the work has finished.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the event is alive.
        self.context.call(|functions| unsafe { functions.event_synchronize(self.raw) })
    }

    /// The GPU time from `start` to this event, both done; zero if `start` came later.
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        self.context.owns(&start.context, self.context.functions().event_elapsed.name())?;
        // SAFETY: both events are alive and of this context.
        let milliseconds =
            self.context.create(|functions, out| unsafe { functions.event_elapsed(out, start.raw, self.raw) })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and the drivers allow destroying one that is pending.
        self.context.release(|functions| unsafe { functions.event_destroy(self.raw) });
    }
}
