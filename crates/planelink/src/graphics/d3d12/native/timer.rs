//! Two timestamps for each slot.

use std::time::Duration;

use windows::Win32::Graphics::Direct3D12::*;

use crate::{
    Result,
    graphics::d3d12::{
        com::{self, Checked, HostBuffer},
        fence::Queue,
        state::{Held, Purpose},
    },
};

pub(super) struct Timer {
    heap: ID3D12QueryHeap,
    ticks: HostBuffer,
    frequency: u64,
}

impl Timer {
    pub fn new(queue: &Queue, slots: usize) -> Result<Self> {
        let device = &queue.device;
        let desc =
            D3D12_QUERY_HEAP_DESC { Type: D3D12_QUERY_HEAP_TYPE_TIMESTAMP, Count: 2 * slots as u32, NodeMask: 0 };
        // SAFETY: the runtime checks the description.
        let heap = com::created(|out| unsafe { device.CreateQueryHeap(&desc, out) }).on(device, "CreateQueryHeap")?;
        // SAFETY: the call only reads.
        let frequency = unsafe { queue.raw.GetTimestampFrequency() }.on(device, "GetTimestampFrequency")?;
        Ok(Self { heap, ticks: HostBuffer::new(device, 16 * slots as u64)?, frequency })
    }

    /// # Safety
    /// `list` is open, and `slot` is one of the timer's.
    pub unsafe fn start(&self, list: &ID3D12GraphicsCommandList, slot: usize) {
        // SAFETY: passed on to the caller.
        unsafe { list.EndQuery(&self.heap, D3D12_QUERY_TYPE_TIMESTAMP, 2 * slot as u32) };
    }

    /// # Safety
    /// As for [`Self::start`].
    pub unsafe fn stop(&self, list: &ID3D12GraphicsCommandList, slot: usize) {
        let (first, ticks) = (2 * slot as u32, Held::buffer(&self.ticks.resource));
        // SAFETY: passed on to the caller.
        unsafe {
            list.EndQuery(&self.heap, D3D12_QUERY_TYPE_TIMESTAMP, first + 1);
            ticks.enter(list, Purpose::CopyTo);
            list.ResolveQueryData(&self.heap, D3D12_QUERY_TYPE_TIMESTAMP, first, 2, ticks.resource, 16 * slot as u64);
            ticks.leave(list, Purpose::CopyTo);
        }
    }

    /// # Safety
    /// `slot` is one of the timer's.
    pub unsafe fn elapsed(&self, slot: usize) -> Option<Duration> {
        // SAFETY: the buffer has two words for each slot.
        let [start, end] = unsafe { self.ticks.start().cast::<[u64; 2]>().add(slot).read_volatile() };
        Duration::try_from_secs_f64(end.checked_sub(start)? as f64 / self.frequency as f64).ok()
    }
}
