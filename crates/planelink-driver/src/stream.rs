//! An ordered queue of device work.

use std::ffi::c_void;
use std::time::{Duration, Instant};

use crate::event::finished;
use crate::raw::{self, Object, SemaphoreParams};
use crate::{Api, Context, Event, ExternalSemaphore, Result};

/// `CU_STREAM_PER_THREAD`, `hipStreamPerThread`
const PER_THREAD: usize = 2;
const LONGEST_SPIN: Duration = Duration::from_millis(1);
const LONGEST_SLEEP: Duration = Duration::from_millis(2);

/// A stream that does not synchronise with the default one. Work that is queued when it is dropped still runs,
/// and on HIP and ZLUDA the drop waits for it.
#[derive(Debug)]
pub struct Stream {
    pub(crate) context: Context,
    pub(crate) raw: Object,
    owned: bool,
}

impl Stream {
    /// Makes a stream.
    pub fn new(context: &Context) -> Result<Self> {
        // SAFETY: the destination is writable.
        let raw = context.create(|functions, raw| unsafe { functions.stream_create(raw, raw::STREAM_NON_BLOCKING) })?;
        Ok(Self { context: context.clone(), raw, owned: true })
    }

    /// Stands for a stream that is someone else's, such as PyTorch's or a default one. Dropping it destroys nothing.
    ///
    /// # Safety
    /// `raw` is a `CUstream` or `hipStream_t` of this context, and outlives every use of the result.
    pub unsafe fn borrowed(context: &Context, raw: *mut c_void) -> Self {
        Self { context: context.clone(), raw: Object(raw), owned: false }
    }

    /// A handle that orders the work of `raw` on whichever thread it is used.
    ///
    /// The handle of the per-thread default stream names another stream on each thread. It becomes that of the legacy
    /// default stream, which all of those wait for, and which waits for them all. Any other handle stays as it is.
    pub fn on_any_thread(raw: *mut c_void) -> *mut c_void {
        if raw.addr() == PER_THREAD { std::ptr::null_mut() } else { raw }
    }

    /// Its context.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The `CUstream` or `hipStream_t`.
    pub fn raw(&self) -> *mut c_void {
        self.raw.0
    }

    /// Holds later work until the semaphore reaches `value`, or a binary one is signalled.
    pub fn wait(&self, semaphore: &ExternalSemaphore, value: u64) -> Result<()> {
        let params = self.params(semaphore, value, self.context.functions().wait_semaphores.name())?;
        // SAFETY: both objects are alive and of this context; the semaphore's importer promised the rest.
        self.context.call(|functions| unsafe { functions.wait_semaphores(&semaphore.raw, &params, 1, self.raw) })
    }

    /// Sets the semaphore to `value`, or signals a binary one, once earlier work has finished.
    pub fn signal(&self, semaphore: &ExternalSemaphore, value: u64) -> Result<()> {
        let params = self.params(semaphore, value, self.context.functions().signal_semaphores.name())?;
        // SAFETY: both objects are alive and of this context; the semaphore's importer promised the rest.
        self.context.call(|functions| unsafe { functions.signal_semaphores(&semaphore.raw, &params, 1, self.raw) })
    }

    fn params(&self, semaphore: &ExternalSemaphore, value: u64, call: &'static str) -> Result<SemaphoreParams> {
        self.context.owns(&semaphore.context, call)?;
        Ok(SemaphoreParams { value: if semaphore.has_values { value } else { 0 }, ..Default::default() })
    }

    /// Blocks until all queued work has finished. On HIP and ZLUDA a long wait sleeps.
    pub fn synchronize(&self) -> Result<()> {
        if self.context.api() != Api::Cuda {
            self.sleep_until_idle();
        }
        // SAFETY: the stream is alive.
        self.context.call(|functions| unsafe { functions.stream_synchronize(self.raw) })
    }

    /// HIP's own waits spin, and on Windows so does that of a sleeping event. Sleeping for a sixteenth of the time so
    /// far bounds what is added to the wait. The caller's synchronisation reports any failure.
    fn sleep_until_idle(&self) {
        let started = Instant::now();
        while self.is_idle() == Ok(false) {
            match started.elapsed() {
                waited if waited < LONGEST_SPIN => std::thread::yield_now(),
                waited => std::thread::sleep((waited / 16).min(LONGEST_SLEEP)),
            }
        }
    }

    /// Whether all queued work has finished.
    pub fn is_idle(&self) -> Result<bool> {
        // SAFETY: the stream is alive.
        finished(self.context.call(|functions| unsafe { functions.stream_query(self.raw) }))
    }

    /// Makes `event` stand for the work queued so far.
    pub fn record(&self, event: &Event) -> Result<()> {
        self.context.owns(&event.context, self.context.functions().event_record.name())?;
        // SAFETY: both objects are alive and of this context.
        self.context.call(|functions| unsafe { functions.event_record(event.raw, self.raw) })
    }

    /// Holds later work until the work that `event` stands for has finished.
    pub fn wait_event(&self, event: &Event) -> Result<()> {
        self.context.owns(&event.context, self.context.functions().stream_wait_event.name())?;
        // SAFETY: both objects are alive and of this context.
        self.context.call(|functions| unsafe { functions.stream_wait_event(self.raw, event.raw, 0) })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.owned {
            // SAFETY: the stream is ours, and the drivers let queued work finish.
            self.context.release(|functions| unsafe { functions.stream_destroy(self.raw) });
        }
    }
}
