//! A lane's two threads: the worker, which waits and signals for work that cannot, and the watchdog, which releases
//! the graphics queue from work that overstays.

use std::{
    mem::ManuallyDrop,
    sync::{Arc, OnceLock},
    thread::JoinHandle,
    time::{Duration, Instant},
};

use planelink_driver::{ExternalSemaphore, Stream};

use crate::{
    Error, ErrorKind, Result,
    compute::Job,
    graphics::GraphicsSide,
    stopwatch::Stopwatch,
    system::spawn,
    timeline::{Ledger, Semaphore, Timelines, release},
};

/// How long the worker waits for inputs before it looks whether they are still wanted.
pub(super) const INPUT_SLICE: Duration = Duration::from_millis(40);
const LONGEST_SPIN: Duration = Duration::from_millis(1);
const LONGEST_TICK: Duration = Duration::from_millis(100);

type Jobs = Arc<Ledger<Job>>;

/// With `imported` timelines, the stream waits and signals as well.
pub(super) fn spawn_worker(
    ledger: Jobs,
    timelines: Timelines,
    imported: Option<Arc<[ExternalSemaphore; 2]>>,
    stream: Arc<OnceLock<Stream>>,
) -> Result<JoinHandle<()>> {
    spawn("planelink-work", move || {
        let mut prompt = false;
        while let Some((value, job)) = ledger.take() {
            let result = await_inputs(&ledger, &*timelines.ready, value, &mut prompt)
                .and_then(|()| job.run_to_end(stream.get(), imported.as_deref().map(|pair| (pair, value))));
            if let Err(error) = &result
                && error.kind() == ErrorKind::DeviceLost
            {
                ledger.abandon(value, error.clone());
            }
            ledger.finish(value, job, result, |value| release(&*timelines.done, value));
        }
    })
}

/// The inputs can be late for the application's own reasons, so this has no time limit of its own.
///
/// Waking from a sleep takes about 100 µs. That matters only where frames follow closely, so the worker spins
/// instead if the last frame's inputs came within [`LONGEST_SPIN`], which `prompt` remembers.
fn await_inputs(ledger: &Jobs, ready: &dyn Semaphore, value: u64, prompt: &mut bool) -> Result<()> {
    let started = Instant::now();
    while *prompt && started.elapsed() < LONGEST_SPIN && ready.value().is_ok_and(|reached| reached < value) {
        std::hint::spin_loop();
    }
    loop {
        let arrived = ready.wait(value, INPUT_SLICE)?;
        *prompt = started.elapsed() < LONGEST_SPIN;
        match ledger.breakage() {
            Some(error) => return Err(error),
            None if arrived => return Ok(()),
            None => {}
        }
    }
}

/// It reads only the graphics side's timelines, since a stalled compute driver can block any call into it.
pub(super) fn spawn_watchdog(ledger: Jobs, timelines: Timelines, timeout: Duration) -> Result<JoinHandle<()>> {
    let tick = (timeout / 8).clamp(Duration::from_millis(1), LONGEST_TICK);
    spawn("planelink-watch", move || {
        let mut cleared = 0;
        let mut running: Option<(u64, Stopwatch)> = None;
        while let Some(posted) = ledger.pause(cleared, tick) {
            let (Ok(ready), Ok(done)) = (timelines.ready.value(), timelines.done.value()) else { continue };
            cleared = done.min(posted);
            let value = cleared + 1;
            match running.as_mut().map(|(value, watch)| (*value, watch.elapsed())) {
                _ if value > ready.min(posted) => running = None,
                Some((same, elapsed)) if same == value && elapsed >= timeout => {
                    let stalled = format!(
                        "the frame's work did not finish within {timeout:?}; raise the timeout if it is only slow"
                    );
                    ledger
                        .expire(value, Error::new(ErrorKind::Timeout, stalled), |last| release(&*timelines.done, last));
                }
                Some((same, _)) if same == value => {}
                _ => running = Some((value, Stopwatch::start())),
            }
        }
        // A late stream sets a fence back with each of its signals, and may then fault or stall before the last one.
        let raise = |last| {
            if timelines.done.value().is_ok_and(|reached| reached < last) {
                release(&*timelines.done, last);
            }
        };
        while ledger.repeat_release(tick, raise) {}
    })
}

/// Stands in for the watchdog of a link that was dropped with its stream stalled: keeps a fence at `value` until the
/// queue has got to `progress`, and so past every wait for it. A fence keeps its device alive, unlike a timeline.
pub(super) fn release_until(
    graphics: ManuallyDrop<GraphicsSide>,
    progress: u64,
    (fence, value): (Arc<dyn Semaphore>, u64),
) {
    let spawned = spawn("planelink-watch", move || {
        while matches!(graphics.queue.progress().wait(progress, LONGEST_TICK), Ok(false)) {
            release(&*fence, value);
        }
    });
    if let Err(error) = spawned {
        log::error!("the graphics queue may be left waiting for stalled work: {error}");
    }
}
