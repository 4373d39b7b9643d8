//! The semaphores, stream and threads that carry frames to the compute side and back.
//!
//! The semaphore routes and the worker routes each have a lane, since a stream that waited for one could block the
//! other. A lane that stalls or loses count is replaced as a whole, once its work is over.
//!
//! Until then the link refuses frames, so a late kernel can never touch a later frame's memory. A frame takes its
//! timeline values when its work starts, and not when it is recorded, so a cancelled frame leaves no hole.

use std::{collections::VecDeque, sync::Arc, thread::JoinHandle, time::Duration};

use planelink_driver::{Api, Context, Event, ExternalSemaphore, SemaphoreKind, Stream};

use super::watch;
use crate::{
    Error, ErrorKind, Options, Result, Synchronization,
    compute::Job,
    graphics::Create,
    timeline::{Ledger, Semaphore, Timelines, release},
};

#[derive(Default)]
pub(super) struct Lanes {
    semaphore: Option<Lane>,
    worker: Option<Lane>,
    /// Why the semaphore lane could not be opened.
    pub semaphores_failed: Option<String>,
    /// Each has threads and timelines of its own, and its work can outlive the link.
    pub publications: Vec<std::sync::Weak<crate::publish::Publication>>,
}

pub(super) struct Lane {
    ledger: Arc<Ledger<Job>>,
    threads: Vec<JoinHandle<()>>,
    /// Work that the caller's thread has queued, oldest first.
    queued: VecDeque<Queued>,
    spare_events: Vec<Event>,
    /// The worker makes no stream of its own, so that an error in making one reaches the caller.
    stream: Arc<std::sync::OnceLock<Stream>>,
    /// One pair of timelines, or a binary pair for each slot.
    pairs: Vec<Pair>,
    kind: SemaphoreKind,
    has_worker: bool,
}

struct Pair {
    imported: Option<Arc<[ExternalSemaphore; 2]>>,
    ready: Arc<dyn Semaphore>,
    done: Arc<dyn Semaphore>,
}

struct Queued {
    value: u64,
    /// Recorded after the signal. Only it proves that the work did not fault.
    event: Option<Event>,
    _job: Job,
}

/// One frame's passage through a lane.
pub(super) struct Handover {
    ledger: Arc<Ledger<Job>>,
    value: u64,
    pair: usize,
    ready: Arc<dyn Semaphore>,
    /// `None` if no signal will come.
    done: Option<Arc<dyn Semaphore>>,
    posted: bool,
    /// Why queueing the work failed. That is known at once, long before the stream settles the value.
    failure: Option<Error>,
}

impl Handover {
    /// For a value that was posted to a consumer's ledger instead of a lane's.
    pub fn posted(ledger: Arc<Ledger<Job>>, value: u64, Timelines { ready, done }: Timelines) -> Self {
        Self { ledger, value, pair: 0, ready, done: Some(done), posted: true, failure: None }
    }

    pub fn ready(&self) -> (&dyn Semaphore, u64) {
        (&*self.ready, self.value)
    }

    /// What the frame's second half waits for.
    pub fn done(&self) -> Option<(&dyn Semaphore, u64)> {
        self.done.as_deref().map(|done| (done, self.value))
    }

    /// Whether its lane broke at this frame or an earlier one.
    pub fn is_broken(&self) -> bool {
        self.ledger.breakage().is_some()
            && self.ledger.verdict(self.value, Duration::ZERO).is_some_and(|end| end.is_err())
    }

    pub fn verdict(&self, patience: Duration) -> Option<Result<()>> {
        match (self.ledger.verdict(self.value, patience), &self.failure) {
            (None | Some(Ok(())), Some(failure)) => Some(Err(failure.clone())),
            (verdict, _) => verdict,
        }
    }
}

impl Drop for Handover {
    fn drop(&mut self) {
        if self.posted {
            self.ledger.forget(self.value);
        }
    }
}

impl Lanes {
    /// Drops each broken lane, and refuses while the work of one is still running.
    pub fn drop_broken(&mut self) -> Result<()> {
        for place in [&mut self.semaphore, &mut self.worker] {
            if let Some(lane) = place
                && let Some(cause) = lane.ledger.breakage()
            {
                if !lane.is_quiet()? {
                    return Err(Error::new(
                        ErrorKind::Busy,
                        format!("an earlier frame's work is still running: {cause}"),
                    ));
                }
                *place = None;
            }
        }
        Ok(())
    }

    /// Makes sure that there is a lane for `sync`, with a stream in `context` if that is given.
    pub fn open(
        &mut self,
        (sync, kind): (Synchronization, SemaphoreKind),
        graphics: &dyn Create,
        context: Option<&Context>,
        options: &Options,
    ) -> Result<()> {
        let (place, importer) = match sync {
            Synchronization::Inline => return Ok(()),
            Synchronization::Semaphore => (&mut self.semaphore, context),
            Synchronization::Worker => (&mut self.worker, None),
        };
        let lane = match place {
            Some(lane) => lane,
            None => place.insert(Lane::new(graphics, importer, kind, options)?),
        };
        if let (None, Some(context)) = (lane.stream.get(), context) {
            let stream = Stream::new(context)?;
            lane.stream.get_or_init(|| stream);
        }
        Ok(())
    }

    pub fn get_mut(&mut self, sync: Synchronization) -> Option<&mut Lane> {
        match sync {
            Synchronization::Inline => None,
            Synchronization::Semaphore => self.semaphore.as_mut(),
            Synchronization::Worker => self.worker.as_mut(),
        }
    }

    pub fn poll(&mut self) {
        self.semaphore.iter_mut().for_each(Lane::poll);
    }

    /// The timeline that a stream signals, and the last value that the queue can be waiting for.
    pub fn streams_timeline(&self) -> Option<(Arc<dyn Semaphore>, u64)> {
        let lane = self.semaphore.as_ref()?;
        Some((lane.timelines()?.done, lane.ledger.posted()))
    }

    /// Releases the queue from all that it still waits for, and leaks a lane whose work has not stopped.
    /// Returns whether all work has.
    pub fn close(&mut self) -> bool {
        let mut stopped = true;
        self.publications.drain(..).filter_map(|weak| weak.upgrade()).for_each(|publication| publication.close());
        for mut lane in [self.semaphore.take(), self.worker.take()].into_iter().flatten() {
            let settled = lane.ledger.oldest_unsettled().is_none();
            lane.fail_unsettled(Error::new(ErrorKind::Cancelled, "the link was dropped"));
            // A worker that only waited for its inputs notices within one slice.
            for _ in 0..if settled { 0 } else { 10 } {
                if matches!(lane.is_quiet(), Ok(false)) {
                    std::thread::sleep(watch::INPUT_SLICE / 4);
                }
            }
            if matches!(lane.is_quiet(), Ok(false)) {
                lane.ledger.close();
                std::mem::forget(lane);
                stopped = false;
            }
        }
        stopped
    }

    /// Whether no work is running or can still run, as is so once the context is lost.
    pub fn are_quiet(&mut self) -> bool {
        let is_quiet = |lane: &mut Lane| lane.is_quiet().unwrap_or_else(|error| error.kind() == ErrorKind::DeviceLost);
        self.semaphore.iter_mut().chain(&mut self.worker).all(is_quiet)
    }

    /// Why a lane is broken, if one is.
    pub fn breakage(&self) -> Option<Error> {
        self.semaphore.iter().chain(&self.worker).find_map(|lane| lane.ledger.breakage())
    }
}

impl Lane {
    /// With a context to import into it is a semaphore lane, and otherwise a worker's.
    fn new(graphics: &dyn Create, importer: Option<&Context>, kind: SemaphoreKind, options: &Options) -> Result<Self> {
        let pair = |_| {
            let create = || graphics.create_semaphore(kind, importer.is_some());
            let (ready, done) = (create()?, create()?);
            let import = |context, semaphore: &dyn Semaphore| -> Result<_> {
                // SAFETY: the handle is that of a semaphore of this kind, on the same GPU.
                Ok(unsafe { ExternalSemaphore::import(context, semaphore.export()?, kind) }?)
            };
            let imported = match importer {
                Some(context) => Some(Arc::new([import(context, &*ready)?, import(context, &*done)?])),
                None => None,
            };
            Ok(Pair { imported, ready, done })
        };
        let frames = options.frames_in_flight;
        let mut lane = Self {
            ledger: Arc::new(Ledger::new(frames)),
            threads: Vec::new(),
            queued: VecDeque::with_capacity(frames),
            spare_events: Vec::with_capacity(frames),
            stream: Arc::default(),
            pairs: (0..if kind == SemaphoreKind::Binary { frames } else { 1 }).map(pair).collect::<Result<_>>()?,
            kind,
            // HIP only logs a wait on a fence that fails, and runs on. So a worker confirms the wait on the host.
            has_worker: importer
                .is_none_or(|context| graphics.abilities().timelines_are_fences && context.driver().api() == Api::Hip),
        };
        if let Some(context) = importer {
            lane.spare_events = (0..frames).map(|_| Event::new(context, false)).collect::<Result<_, _>>()?;
        }
        if let Some(timelines) = lane.timelines() {
            lane.threads.push(watch::spawn_watchdog(lane.ledger.clone(), timelines.clone(), options.timeout)?);
            if lane.has_worker {
                let imported = lane.pairs[0].imported.clone();
                lane.threads.push(watch::spawn_worker(lane.ledger.clone(), timelines, imported, lane.stream.clone())?);
            }
        }
        Ok(lane)
    }

    /// The host can neither read nor signal a binary semaphore.
    fn timelines(&self) -> Option<Timelines> {
        let pair = self.pairs.first().filter(|_| self.kind == SemaphoreKind::Timeline)?;
        Some(Timelines { ready: pair.ready.clone(), done: pair.done.clone() })
    }

    pub fn has_worker(&self) -> bool {
        self.has_worker
    }

    /// The values of the next frame. They are taken only by [`Self::hand_over`].
    pub fn next_handover(&self, slot: usize) -> Handover {
        let pair = slot % self.pairs.len();
        let Pair { ready, done, .. } = &self.pairs[pair];
        let (ledger, value) = (self.ledger.clone(), self.ledger.posted() + 1);
        Handover { ledger, value, pair, ready: ready.clone(), done: Some(done.clone()), posted: false, failure: None }
    }

    /// Sets the work going, now that the signal for its inputs has been submitted.
    pub fn hand_over(&mut self, handover: &mut Handover, job: Job) {
        let (pair, value) = (&self.pairs[handover.pair], handover.value);
        handover.posted = true;
        let (false, Some([ready, done]), Some(stream)) = (self.has_worker, pair.imported.as_deref(), self.stream.get())
        else {
            return self.ledger.post(Some(job), |value| release(&*pair.done, value));
        };

        let mut result = Ok(());
        let mut queue = || -> Result<()> {
            let _current = stream.context().enter()?;
            stream.wait(ready, value)?;
            result = job.enqueue(stream);
            Ok(stream.signal(done, value)?)
        };
        let signalled = queue();
        if signalled.is_err() {
            handover.done = None;
        }
        let event = signalled.and_then(|()| {
            let event = self.spare_events.pop().map_or_else(|| Event::new(stream.context(), false), Ok)?;
            Ok(stream.record(&event).map(|()| event)?)
        });
        self.ledger.post(None, |value| release(&*pair.done, value));
        let event = event.map_err(|error| self.ledger.abandon(value, error)).ok();
        self.queued.push_back(Queued { value, event, _job: job });
        handover.failure = result.err();
    }

    /// Settles the queued work that has ended, and releases the queue at once from work that has faulted.
    fn poll(&mut self) {
        while let Some(Queued { event: Some(event), .. }) = self.queued.front() {
            match event.is_done() {
                Ok(false) => return,
                Ok(true) => {}
                Err(error) if error.is_fatal() => return self.fail_unsettled(error.into()),
                // It is asked again at the next poll.
                Err(_) => return,
            }
            if let Some(Queued { value, event, _job }) = self.queued.pop_front() {
                self.spare_events.extend(event);
                self.ledger.settle(value, Ok(()), |_| {});
            }
        }
    }

    fn fail_unsettled(&self, error: Error) {
        if let Some(value) = self.ledger.oldest_unsettled() {
            let timelines = self.timelines();
            self.ledger.expire(value, error, |last| timelines.iter().for_each(|pair| release(&*pair.done, last)));
        }
    }

    /// Whether none of the lane's work is running or can still run. A lost context is an error.
    fn is_quiet(&mut self) -> Result<bool> {
        if !self.ledger.is_quiet() {
            return Ok(false);
        }
        let idle = self.stream.get().map_or(Ok(true), Stream::is_idle)?;
        self.poll();
        Ok(idle)
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        // The work is over, and its last signal may have set a fence back since the watchdog looked.
        if let Some(timelines) = self.timelines() {
            self.ledger.repeat_release(Duration::ZERO, |last| release(&*timelines.done, last));
        }
        self.ledger.close();
        for thread in self.threads.drain(..) {
            // A thread that panicked has nothing left to clean up.
            let _ = thread.join();
        }
    }
}
