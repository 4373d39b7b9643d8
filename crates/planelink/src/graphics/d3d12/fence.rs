//! A fence as a timeline, and the queue that objects wait on before they are freed.

use std::{
    any::Any,
    os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle},
    sync::Mutex,
    time::{Duration, Instant},
};

use planelink_driver::Handle;
use windows::Win32::{
    Foundation::HANDLE,
    Graphics::{Direct3D12::*, Dxgi::DXGI_ERROR_DEVICE_REMOVED},
    System::Threading::{CreateEventW, WaitForSingleObject},
};

use super::com::{self, Checked, List};
use crate::{Error, Result, error::lock, timeline::Semaphore};

/// How long the last user of a queue waits for it, before it leaks what the GPU may still use.
const LAST_WAIT: Duration = Duration::from_secs(2);

pub(super) struct Fence {
    pub raw: ID3D12Fence,
    device: ID3D12Device,
    /// Its handle, if it is shared.
    pub handle: Option<OwnedHandle>,
    /// Events that no thread is waiting on, each with the value that it was last set for. A wait cannot be withdrawn,
    /// so they are closed only after the fence.
    events: Mutex<Vec<(OwnedHandle, u64)>>,
}

impl Fence {
    pub fn new(device: &ID3D12Device, flags: D3D12_FENCE_FLAGS) -> Result<Self> {
        // SAFETY: the call takes only numbers.
        let raw = unsafe { device.CreateFence(0, flags) }.on(device, "CreateFence")?;
        Ok(Self { raw, device: device.clone(), handle: None, events: Mutex::default() })
    }

    pub fn signal_on(&self, queue: &ID3D12CommandQueue, value: u64) -> Result<()> {
        // SAFETY: the queue and the fence are of one device.
        unsafe { queue.Signal(&self.raw, value) }.on(&self.device, "ID3D12CommandQueue::Signal")
    }

    pub fn wait_on(&self, queue: &ID3D12CommandQueue, value: u64) -> Result<()> {
        // SAFETY: the queue and the fence are of one device.
        unsafe { queue.Wait(&self.raw, value) }.on(&self.device, "ID3D12CommandQueue::Wait")
    }

    fn event_for(&self, value: u64) -> Result<OwnedHandle> {
        let mut events = lock(&self.events);
        if let Some(index) = events.iter().position(|(_, awaited)| *awaited == value) {
            return Ok(events.swap_remove(index).0);
        }
        let event = match events.pop() {
            Some((event, _)) => event,
            // SAFETY: the new handle is ours.
            None => unsafe {
                OwnedHandle::from_raw_handle(CreateEventW(None, false, false, None).named("CreateEventW")?.0)
            },
        };
        // SAFETY: the event is kept for as long as the fence.
        unsafe { self.raw.SetEventOnCompletion(value, HANDLE(event.as_raw_handle())) }
            .on(&self.device, "SetEventOnCompletion")?;
        Ok(event)
    }
}

impl Semaphore for Fence {
    fn value(&self) -> Result<u64> {
        // SAFETY: the call only reads.
        match unsafe { self.raw.GetCompletedValue() } {
            // Removing a device sets all of its fences to this, so that nothing waits for ever.
            u64::MAX => {
                let reason = com::removal(&self.device).unwrap_or(DXGI_ERROR_DEVICE_REMOVED);
                Err(com::failure("GetCompletedValue", DXGI_ERROR_DEVICE_REMOVED, Some(reason)))
            }
            value => Ok(value),
        }
    }

    fn wait(&self, value: u64, timeout: Duration) -> Result<bool> {
        let reached = || self.value().map(|now| now >= value);
        if timeout.is_zero() || reached()? {
            return reached();
        }
        let (event, started) = (self.event_for(value)?, Instant::now());
        // The event may still be set from an earlier value, so only the fence is believed.
        let outcome = loop {
            let (outcome, left) = (reached(), timeout.saturating_sub(started.elapsed()));
            if left.is_zero() || !matches!(outcome, Ok(false)) {
                break outcome;
            }
            let milliseconds = left.as_micros().div_ceil(1000).min(60_000) as u32;
            // SAFETY: the event is open.
            unsafe { WaitForSingleObject(HANDLE(event.as_raw_handle()), milliseconds) };
        };
        lock(&self.events).push((event, value));
        outcome
    }

    fn signal(&self, value: u64) -> Result<()> {
        // SAFETY: the call takes only a number.
        unsafe { self.raw.Signal(value) }.on(&self.device, "ID3D12Fence::Signal")
    }

    fn export(&self) -> Result<Handle> {
        duplicate(self.handle.as_ref()).map(Handle::D3d12Fence)
    }
}

/// Each import consumes a handle of its own.
pub(super) fn duplicate(handle: Option<&OwnedHandle>) -> Result<OwnedHandle> {
    let handle = handle.ok_or_else(|| Error::invalid("the object was not created for sharing"))?;
    handle.try_clone().map_err(|error| Error::unavailable(format!("DuplicateHandle failed: {error}")))
}

type Retired = Box<dyn Any + Send>;

/// A queue, with the dropped objects that what was submitted to it may still use.
pub(super) struct Queue {
    pub device: ID3D12Device,
    pub raw: ID3D12CommandQueue,
    fence: std::mem::ManuallyDrop<Fence>,
    /// The last value signalled, and each object with the value that frees it.
    retired: Mutex<(u64, Vec<(u64, Retired)>)>,
}

impl Queue {
    pub fn new(device: ID3D12Device, raw: ID3D12CommandQueue) -> Result<Self> {
        let fence = std::mem::ManuallyDrop::new(Fence::new(&device, D3D12_FENCE_FLAG_NONE)?);
        Ok(Self { device, raw, fence, retired: Mutex::default() })
    }

    /// Frees `object` once all that has been submitted has run. It does not touch the queue, so any thread may call it.
    pub fn retire(&self, object: impl Any + Send) {
        let (signalled, objects) = &mut *lock(&self.retired);
        objects.push((*signalled + 1, Box::new(object)));
    }

    /// Frees what can be freed, and asks the queue to say when the rest can.
    pub fn collect(&self) {
        let mut retired = lock(&self.retired);
        let (signalled, objects) = &mut *retired;
        let Some((newest, _)) = objects.last() else { return };
        if *newest > *signalled && self.fence.signal_on(&self.raw, *newest).is_ok() {
            *signalled = *newest;
        }
        let reached = self.fence.value().unwrap_or(0);
        let freed: Vec<_> = objects.extract_if(.., |(value, _)| *value <= reached).collect();
        // Dropping an object may retire another.
        drop(retired);
        drop(freed);
    }

    /// The same, but waits a while for the queue, so that all can be freed.
    pub fn collect_all(&self) {
        if !lock(&self.retired).1.is_empty() {
            // What the queue has not passed simply stays.
            let _ = self.mark().and_then(|mark| self.wait(mark, LAST_WAIT));
            self.collect();
        }
    }

    /// Records and submits commands that run once, without waiting for them.
    pub fn run_once<T>(&self, record: impl FnOnce(&ID3D12GraphicsCommandList) -> T) -> Result<T> {
        let list = List::new(&self.device, &self.raw)?;
        // SAFETY: the list is new.
        let outcome = record(unsafe { list.open(&self.device) }?);
        list.close(&self.device)?;
        // SAFETY: the list is retired only now, and whoever recorded into it vouched for their commands.
        unsafe { list.execute(&self.raw) };
        self.retire(list);
        Ok(outcome)
    }

    /// Marks the point after all that has been submitted.
    pub fn mark(&self) -> Result<u64> {
        let signalled = &mut lock(&self.retired).0;
        self.fence.signal_on(&self.raw, *signalled + 1)?;
        *signalled += 1;
        Ok(*signalled)
    }

    /// Returns whether a marked point was passed in time.
    pub fn wait(&self, mark: u64, timeout: Duration) -> Result<bool> {
        self.fence.wait(mark, timeout)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let idle = lock(&self.retired).1.is_empty();
        let last = if idle { Ok(lock(&self.retired).0) } else { self.mark() };
        if matches!(last.and_then(|mark| self.wait(mark, LAST_WAIT)), Ok(false)) {
            log::warn!("the queue did not drain within {LAST_WAIT:?}, so what it may still use stays allocated");
            return std::mem::forget(std::mem::take(&mut lock(&self.retired).1));
        }
        // SAFETY: this is its last use.
        unsafe { std::mem::ManuallyDrop::drop(&mut self.fence) };
    }
}
