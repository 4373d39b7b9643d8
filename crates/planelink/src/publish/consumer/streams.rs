//! Orders a consumer's own streams with the renderer's queue, and frees them from a renderer that has gone.

use std::{
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    thread::JoinHandle,
    time::{Duration, Instant},
};

use planelink_driver::{Context, Event, ExternalSemaphore, Handle, SemaphoreKind, Stream};

use super::Line;
use crate::{
    Result,
    error::lock,
    publish::{disconnected, spawn},
};

const TICK: Duration = Duration::from_millis(100);
/// What a renderer submitted before it closed the link has this long to arrive.
const GRACE: Duration = Duration::from_millis(500);
/// How long leaving waits where there is no timeout.
const PARTING_PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Streams {
    /// For a frame that used no other.
    own: Stream,
    joined: Event,
    /// Follows the last frame's signal.
    finished: Event,
    timeout: Option<Duration>,
    given_up: AtomicBool,
    semaphores: OnceLock<(Arc<Semaphores>, JoinHandle<()>)>,
}

struct Semaphores {
    ready: ExternalSemaphore,
    done: ExternalSemaphore,
    /// Follows the last wait.
    arrived: Event,
    /// That wait's value, and when it was queued.
    awaited: Mutex<Option<(u64, Instant)>>,
    /// It never waits, so it can always signal.
    rescuer: Stream,
    unwatched: AtomicBool,
}

impl Streams {
    pub fn new(context: Context, timeout: Option<Duration>) -> Result<Self> {
        Ok(Self {
            own: Stream::new(&context)?,
            joined: Event::new(&context, false)?,
            finished: Event::new(&context, false)?,
            timeout,
            given_up: AtomicBool::new(false),
            semaphores: OnceLock::new(),
        })
    }

    pub fn context(&self) -> &Context {
        self.own.context()
    }

    pub fn import_semaphores(&self, ready: Handle, done: Handle, line: Arc<Line>) -> Result<()> {
        let context = self.context();
        // SAFETY: the renderer sent timelines of the GPU that we paired. They are leaked if a stream still uses them.
        let import = |handle| unsafe { ExternalSemaphore::import(context, handle, SemaphoreKind::Timeline) };
        let semaphores = Arc::new(Semaphores {
            ready: import(ready)?,
            done: import(done)?,
            arrived: Event::new(context, false)?,
            awaited: Mutex::new(None),
            rescuer: Stream::new(context)?,
            unwatched: AtomicBool::new(false),
        });
        let (watched, timeout) = (semaphores.clone(), self.timeout);
        let thread = spawn("planelink-watch", move || watched.watch(&line, timeout))?;
        self.semaphores.get_or_init(|| (semaphores, thread));
        Ok(())
    }

    /// Holds `stream` until the inputs of `value` are there. On a worker's route they are there already.
    pub fn admit(&self, stream: &Stream, value: u64) -> Result<()> {
        if let Some((semaphores, _)) = self.semaphores.get() {
            let _current = self.context().enter()?;
            stream.wait(&semaphores.ready, value)?;
            stream.record(&semaphores.arrived)?;
            *lock(&semaphores.awaited) = Some((value, Instant::now()));
        }
        Ok(())
    }

    /// Clears the `spoilt` ranges and signals `value`, after the work on the `used` streams.
    ///
    /// # Safety
    /// The ranges are device memory that outlives the work.
    pub unsafe fn conclude(
        &self,
        line: &Line,
        used: &[Stream],
        value: u64,
        spoilt: impl Iterator<Item = (u64, usize)>,
    ) -> Result<()> {
        let _current = self.context().enter()?;
        let (last, others) = match used.split_last() {
            Some(streams) => streams,
            None => self.admit(&self.own, value).map(|()| (&self.own, used))?,
        };
        for other in others {
            other.record(&self.joined)?;
            last.wait_event(&self.joined)?;
        }
        for (address, bytes) in spoilt {
            // SAFETY: the caller vouches for the range.
            unsafe { last.fill(address, 0, bytes) }?;
        }
        let Some((semaphores, _)) = self.semaphores.get() else { return Ok(last.synchronize()?) };
        // A timeline's value vouches for all below it, and the frame before may be on another stream.
        last.wait_event(&self.finished)?;
        // A renderer that has closed signals for itself, and a second signal could take the timeline back down.
        if !line.connection.is_closed() {
            last.signal(&semaphores.done, value)?;
        }
        Ok(last.record(&self.finished)?)
    }

    /// Waits for the last signal, and returns whether it is over.
    pub fn come_to_rest(&self) -> bool {
        let (started, patience) = (Instant::now(), self.timeout.unwrap_or(PARTING_PATIENCE).saturating_add(2 * GRACE));
        let rescuing = || self.semaphores.get().is_some_and(|(own, _)| matches!(own.rescuer.is_idle(), Ok(false)));
        while matches!(self.finished.is_done(), Ok(false)) || rescuing() {
            if self.given_up.load(Ordering::Relaxed) || started.elapsed() > patience {
                self.given_up.store(true, Ordering::Relaxed);
                return false;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        true
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        let at_rest = self.come_to_rest();
        if let Some((semaphores, thread)) = self.semaphores.take() {
            semaphores.unwatched.store(true, Ordering::Release);
            thread.thread().unpark();
            let _ = thread.join();
            if !at_rest {
                log::warn!("a consumer is dropped with work in flight, whose memory stays allocated");
                std::mem::forget(semaphores);
            }
        }
    }
}

impl Semaphores {
    /// A stream that waits for a dead or hung renderer would block this process for good, so this signals in its place.
    ///
    /// It leaves the driver alone while frames flow: a query from another thread can spoil a graph's capture.
    fn watch(&self, line: &Line, timeout: Option<Duration>) {
        while !self.unwatched.load(Ordering::Acquire) {
            std::thread::park_timeout(TICK);
            let closed = line.connection.is_closed();
            let limit = if closed { GRACE } else { timeout.map_or(Duration::MAX, |timeout| timeout.max(GRACE)) };
            let overdue = lock(&self.awaited).take_if(|(_, since)| since.elapsed() >= limit);
            if let Some((value, _)) = overdue
                && matches!(self.arrived.is_done(), Ok(false))
            {
                if !closed {
                    line.give_up(&disconnected(format!("the renderer did not draw a frame's inputs within {limit:?}")));
                }
                if let Err(error) = self.rescuer.signal(&self.ready, value) {
                    log::error!("a stream could not be freed from its wait for the renderer: {error}");
                }
            }
        }
    }
}
