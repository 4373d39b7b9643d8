//! Streams and events.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::ThreadId;
use std::time::Instant;

use super::call::{Call, Out, Outcome};
use super::errors::{ILLEGAL_ADDRESS, INVALID_HANDLE, INVALID_VALUE, LAUNCH_FAILED, NOT_READY};
use super::{context, graph};
use crate::kernels::Fault;
use crate::ledger::Object;
use crate::machine::lock;
use crate::stream::{Marker, Queue};

const NON_BLOCKING: u32 = 1;
const DISABLE_TIMING: u32 = 2;

pub(super) struct Stream {
    queue: Queue,
    order: Order,
}

/// The legacy default stream and the blocking streams wait for each other.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    Legacy,
    Blocking,
    Free,
}

impl Object for Stream {
    const KIND: &'static str = "stream";
}

struct Event {
    timed: bool,
    recorded: Mutex<Option<(Marker, Arc<OnceLock<Instant>>)>>,
}

impl Object for Event {
    const KIND: &'static str = "event";
}

impl Event {
    fn marker(&self) -> Option<Marker> {
        lock(&self.recorded).as_ref().map(|recorded| recorded.0.clone())
    }
}

static LEGACY_STREAMS: Mutex<BTreeMap<u64, Arc<Stream>>> = Mutex::new(BTreeMap::new());
static PER_THREAD_STREAMS: Mutex<Vec<(u64, ThreadId, Arc<Stream>)>> = Mutex::new(Vec::new());
/// What destroyed streams still had to do, by owner.
static ORPHANED_WORK: Mutex<Vec<(u64, Marker)>> = Mutex::new(Vec::new());

pub(super) fn end_legacy_stream(owner: u64) {
    lock(&LEGACY_STREAMS).remove(&owner);
    lock(&PER_THREAD_STREAMS).retain(|entry| entry.0 != owner);
}

/// Handles 0 and 1 name the legacy default stream, and 2 the calling thread's own.
pub(super) fn stream(call: &Call, handle: u64) -> Outcome<Arc<Stream>> {
    if handle > 2 {
        return call.get(handle);
    }
    if handle == 2 {
        let (owner, thread, mut all) = (context::owner(call), std::thread::current().id(), lock(&PER_THREAD_STREAMS));
        let known = all.iter().find(|entry| (entry.0, entry.1) == (owner, thread)).map(|entry| entry.2.clone());
        let new = || Arc::new(Stream { queue: Queue::new(), order: Order::Blocking });
        return Ok(known.unwrap_or_else(|| all.push_mut((owner, thread, new())).2.clone()));
    }
    let new = || Arc::new(Stream { queue: Queue::new(), order: Order::Legacy });
    Ok(lock(&LEGACY_STREAMS).entry(context::owner(call)).or_insert_with(new).clone())
}

fn markers(call: &Call, wanted: impl Fn(Order) -> bool) -> Vec<Marker> {
    let owner = context::owner(call);
    let legacy = lock(&LEGACY_STREAMS).get(&owner).cloned();
    let created = call.machine.all::<Stream>().into_iter().filter(|found| found.1 == owner).map(|found| found.0);
    let per_thread =
        Vec::from_iter(lock(&PER_THREAD_STREAMS).iter().filter(|entry| entry.0 == owner).map(|entry| entry.2.clone()));
    created
        .chain(legacy)
        .chain(per_thread)
        .filter(|stream| wanted(stream.order))
        .map(|stream| stream.queue.marker())
        .collect()
}

pub(super) fn wait_for_every_stream(call: &Call) {
    let owner = context::owner(call);
    let mut pending = markers(call, |_| true);
    pending.extend(lock(&ORPHANED_WORK).iter().filter(|work| work.0 == owner).map(|work| work.1.clone()));
    pending.iter().for_each(Marker::wait);
}

impl Stream {
    /// Queues work. Once anything has faulted, nothing more runs, signals included.
    pub(super) fn enqueue(&self, call: &Call, work: impl FnOnce() -> Result<(), Fault> + Send + 'static) -> Marker {
        let earlier = match self.order {
            Order::Legacy => markers(call, |order| order == Order::Blocking),
            Order::Blocking => markers(call, |order| order == Order::Legacy),
            Order::Free => Vec::new(),
        };
        let (name, machine) = (call.name, call.machine);
        let latency = lock(&machine.settings).latency;
        self.queue.push(move || {
            earlier.iter().for_each(Marker::wait);
            std::thread::sleep(latency);
            if machine.sticky_error.load(Ordering::SeqCst) != 0 {
                return;
            }
            if let Err(fault) = work() {
                let code = if fault.violation.is_some() { ILLEGAL_ADDRESS } else { LAUNCH_FAILED };
                fault.violation.into_iter().for_each(|text| machine.violation(format!("{name}: {text}")));
                machine.sticky_error.store(code, Ordering::SeqCst);
            }
        });
        self.queue.marker()
    }
}

fn ready(marker: Option<Marker>) -> Outcome {
    if marker.is_none_or(|marker| marker.is_reached()) { Ok(()) } else { Err(NOT_READY) }
}

entry_points!(
    #[export(Context: cuStreamCreate, hipStreamCreateWithFlags)]
    fn create_stream(call: &Call, out: Out<u64>, flags: u32) -> Outcome {
        call.require(flags <= NON_BLOCKING, "unknown flags")?;
        let order = if flags == NON_BLOCKING { Order::Free } else { Order::Blocking };
        call.create_into(out, Stream { queue: Queue::new(), order })
    }

    #[export(Context: hipStreamCreate)]
    fn create_blocking_stream(call: &Call, out: Out<u64>) -> Outcome {
        create_stream(call, out, 0)
    }

    #[export(Context: cuStreamCreateWithPriority, hipStreamCreateWithPriority)]
    fn create_stream_with_priority(call: &Call, out: Out<u64>, flags: u32, _priority: i32) -> Outcome {
        create_stream(call, out, flags)
    }

    #[export(Context: cuCtxGetStreamPriorityRange, hipDeviceGetStreamPriorityRange)]
    fn priority_range(_call: &Call, least: Out<i32>, greatest: Out<i32>) -> Outcome {
        least.set_if_wanted(0);
        greatest.set_if_wanted(-1);
        Ok(())
    }

    #[export(Release: cuStreamDestroy_v2, hipStreamDestroy)]
    fn destroy_stream(call: &Call, handle: u64) -> Outcome {
        let marker = call.destroy::<Stream>(handle)?.queue.marker();
        // HIP finishes a stream before it destroys it. CUDA returns at once.
        if call.flavour != crate::Flavour::Cuda {
            marker.wait();
        }
        let mut orphaned = lock(&ORPHANED_WORK);
        orphaned.push((context::owner(call), marker));
        orphaned.retain(|work| !work.1.is_reached());
        Ok(())
    }

    #[export(Context: cuStreamSynchronize, hipStreamSynchronize)]
    fn synchronise_stream(call: &Call, handle: u64) -> Outcome {
        graph::allow_wait(call, Some(handle))?;
        let stream = stream(call, handle)?;
        if stream.order == Order::Legacy {
            markers(call, |order| order == Order::Blocking).iter().for_each(Marker::wait);
        }
        stream.queue.marker().wait();
        call.sticky_error()
    }

    #[export(Context: cuStreamQuery, hipStreamQuery)]
    fn query_stream(call: &Call, handle: u64) -> Outcome {
        graph::allow_wait(call, Some(handle))?;
        ready(Some(stream(call, handle)?.queue.marker())).and_then(|()| call.sticky_error())
    }

    #[export(Context: cuStreamIsCapturing, hipStreamIsCapturing)]
    fn is_capturing(call: &Call, handle: u64, status: Out<i32>) -> Outcome {
        stream(call, handle).and_then(|_| status.set(graph::is_recording(handle).into()))
    }

    #[export(Context: cuCtxSynchronize, hipDeviceSynchronize)]
    fn synchronise_all(call: &Call) -> Outcome {
        graph::allow_wait(call, None)?;
        wait_for_every_stream(call);
        call.sticky_error()
    }

    #[export(Context: cuStreamWaitEvent, hipStreamWaitEvent)]
    fn wait_for_event(call: &Call, handle: u64, event: u64, _flags: u32) -> Outcome {
        let marker = call.get::<Event>(event)?.marker();
        stream(call, handle)?.enqueue(call, move || {
            marker.iter().for_each(Marker::wait);
            Ok(())
        });
        Ok(())
    }

    #[export(Context: cuLaunchHostFunc, hipLaunchHostFunc)]
    fn host_function(call: &Call, handle: u64, function: Option<extern "C" fn(*mut c_void)>, data: usize) -> Outcome {
        let function = function.ok_or(INVALID_VALUE)?;
        stream(call, handle)?.enqueue(call, move || {
            function(data as *mut c_void);
            Ok(())
        });
        Ok(())
    }

    #[export(Context: cuEventCreate, hipEventCreateWithFlags)]
    fn create_event(call: &Call, out: Out<u64>, flags: u32) -> Outcome {
        call.create_into(out, Event { timed: flags & DISABLE_TIMING == 0, recorded: Mutex::new(None) })
    }

    #[export(Context: hipEventCreate)]
    fn create_plain_event(call: &Call, out: Out<u64>) -> Outcome {
        create_event(call, out, 0)
    }

    #[export(Release: cuEventDestroy_v2, hipEventDestroy)]
    fn destroy_event(call: &Call, event: u64) -> Outcome {
        call.destroy::<Event>(event).map(drop)
    }

    #[export(Context: cuEventRecord, hipEventRecord)]
    fn record_event(call: &Call, event: u64, handle: u64) -> Outcome {
        let (event, time) = (call.get::<Event>(event)?, Arc::new(OnceLock::new()));
        let stamp = time.clone();
        let marker = stream(call, handle)?.enqueue(call, move || {
            stamp.get_or_init(Instant::now);
            Ok(())
        });
        *lock(&event.recorded) = Some((marker, time));
        Ok(())
    }

    #[export(Context: cuEventQuery, hipEventQuery)]
    fn query_event(call: &Call, event: u64) -> Outcome {
        ready(call.get::<Event>(event)?.marker()).and_then(|()| call.sticky_error())
    }

    #[export(Context: cuEventSynchronize, hipEventSynchronize)]
    fn synchronise_event(call: &Call, event: u64) -> Outcome {
        call.get::<Event>(event)?.marker().iter().for_each(Marker::wait);
        call.sticky_error()
    }

    #[export(Context: cuEventElapsedTime, cuEventElapsedTime_v2, hipEventElapsedTime)]
    fn elapsed_time(call: &Call, milliseconds: Out<f32>, start: u64, end: u64) -> Outcome {
        let time = |handle| {
            let event = call.get::<Event>(handle)?;
            let recorded = lock(&event.recorded).clone().filter(|_| event.timed);
            let (_, time) = recorded.ok_or_else(|| call.misuse(INVALID_HANDLE, "the event has no time"))?;
            time.get().copied().ok_or(NOT_READY)
        };
        milliseconds.set(time(end)?.saturating_duration_since(time(start)?).as_secs_f32() * 1000.0)
    }
);
