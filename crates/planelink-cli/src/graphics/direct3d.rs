//! What the benchmarks need to act as a Direct3D 12 application.

use std::mem::ManuallyDrop;

use anyhow::{Context, ensure};
use planelink::d3d12::Headless;
use windows::Win32::Foundation::{HANDLE, WAIT_OBJECT_0};
use windows::Win32::Graphics::Direct3D12::*;
use windows::Win32::Graphics::Dxgi::Common::DXGI_SAMPLE_DESC;
use windows::Win32::System::Threading::{CreateEventW, WaitForSingleObject};
use windows::core::{Interface, Owned};

const PATIENCE_MS: u32 = 60_000;

/// The application's view of a headless device, and a fence that counts its submissions.
pub struct Application {
    pub device: ID3D12Device,
    pub queue: ID3D12CommandQueue,
    fence: ID3D12Fence,
    submitted: u64,
    event: Owned<HANDLE>,
}

/// A command list with an allocator of its own.
pub struct List {
    allocator: ID3D12CommandAllocator,
    pub raw: ID3D12GraphicsCommandList,
}

/// # Safety
/// `raw` is a live `T`.
pub unsafe fn borrowed<T: Interface>(raw: *mut std::ffi::c_void) -> anyhow::Result<T> {
    // SAFETY: passed on to the caller.
    unsafe { T::from_raw_borrowed(&raw) }.cloned().context("a Direct3D 12 object is null")
}

/// Runs a call that gives its object through a pointer.
pub fn created<T>(call: impl FnOnce(&mut Option<T>) -> windows::core::Result<()>) -> anyhow::Result<T> {
    let mut object = None;
    call(&mut object)?;
    object.context("Direct3D 12 gave no object")
}

/// An object as a field of a call's argument, which holds no reference.
pub fn lend<T: Interface>(object: &T) -> ManuallyDrop<Option<T>> {
    // SAFETY: both types are one interface pointer, and the copy is never released.
    unsafe { std::mem::transmute_copy(object) }
}

impl Application {
    pub fn new(gpu: &Headless) -> anyhow::Result<Self> {
        // SAFETY: the headless device holds both objects.
        unsafe {
            let (device, queue): (ID3D12Device, _) = (borrowed(gpu.raw_device())?, borrowed(gpu.raw_queue())?);
            let event = Owned::new(CreateEventW(None, false, false, None)?);
            Ok(Self { fence: device.CreateFence(0, D3D12_FENCE_FLAG_NONE)?, device, queue, submitted: 0, event })
        }
    }

    /// A closed list.
    pub fn list(&self) -> anyhow::Result<List> {
        // SAFETY: the objects are new, and of the queue's type.
        unsafe {
            let allocator = self.device.CreateCommandAllocator(D3D12_COMMAND_LIST_TYPE_DIRECT)?;
            let raw: ID3D12GraphicsCommandList =
                self.device.CreateCommandList(0, D3D12_COMMAND_LIST_TYPE_DIRECT, &allocator, None)?;
            raw.Close()?;
            Ok(List { allocator, raw })
        }
    }

    /// A buffer that copies can use with no barrier, within what its heap allows.
    pub fn buffer(&self, heap: D3D12_HEAP_TYPE, bytes: u64) -> anyhow::Result<ID3D12Resource> {
        let desc = D3D12_RESOURCE_DESC {
            Dimension: D3D12_RESOURCE_DIMENSION_BUFFER,
            Width: bytes,
            Height: 1,
            DepthOrArraySize: 1,
            MipLevels: 1,
            SampleDesc: DXGI_SAMPLE_DESC { Count: 1, Quality: 0 },
            Layout: D3D12_TEXTURE_LAYOUT_ROW_MAJOR,
            ..Default::default()
        };
        let state =
            if heap == D3D12_HEAP_TYPE_READBACK { D3D12_RESOURCE_STATE_COPY_DEST } else { D3D12_RESOURCE_STATE_COMMON };
        let heap = D3D12_HEAP_PROPERTIES { Type: heap, ..Default::default() };
        // SAFETY: the runtime checks the description.
        created(|out| unsafe {
            self.device.CreateCommittedResource(&heap, D3D12_HEAP_FLAG_NONE, &desc, state, None, out)
        })
    }

    /// # Safety
    /// The list is closed, and it and all that it uses stay until it has run.
    pub unsafe fn execute(&self, list: &List) {
        // SAFETY: passed on to the caller.
        unsafe { self.queue.ExecuteCommandLists(&[Some((*list.raw).clone())]) };
    }

    /// Marks the point after all that has been submitted. Marks count from 1.
    pub fn mark(&mut self) -> anyhow::Result<u64> {
        self.submitted += 1;
        // SAFETY: the fence is the device's, and its values rise.
        unsafe { self.queue.Signal(&self.fence, self.submitted) }?;
        Ok(self.submitted)
    }

    pub fn wait(&self, mark: u64) -> anyhow::Result<()> {
        // SAFETY: the event is closed after the fence. Removing the device sets the fence to its largest value.
        unsafe {
            while self.fence.GetCompletedValue() < mark {
                self.device.GetDeviceRemovedReason().context("the device was removed")?;
                self.fence.SetEventOnCompletion(mark, *self.event)?;
                ensure!(WaitForSingleObject(*self.event, PATIENCE_MS) == WAIT_OBJECT_0, "the queue has stalled");
            }
            self.device.GetDeviceRemovedReason().context("the device was removed")
        }
    }

    pub fn finish(&mut self) -> anyhow::Result<()> {
        self.mark().and_then(|mark| self.wait(mark))
    }
}

/// Put it first in a struct, so that the other fields are dropped once the queue has finished with them.
impl Drop for Application {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}

impl List {
    /// # Safety
    /// The list is closed, and the GPU has finished with it.
    pub unsafe fn open(&self) -> windows::core::Result<&ID3D12GraphicsCommandList> {
        // SAFETY: passed on to the caller.
        unsafe { self.allocator.Reset().and_then(|()| self.raw.Reset(&self.allocator, None)) }.map(|()| &self.raw)
    }
}

pub fn transition(resource: &ID3D12Resource, [before, after]: [D3D12_RESOURCE_STATES; 2]) -> D3D12_RESOURCE_BARRIER {
    let transition = D3D12_RESOURCE_TRANSITION_BARRIER {
        pResource: lend(resource),
        Subresource: D3D12_RESOURCE_BARRIER_ALL_SUBRESOURCES,
        StateBefore: before,
        StateAfter: after,
    };
    D3D12_RESOURCE_BARRIER {
        Anonymous: D3D12_RESOURCE_BARRIER_0 { Transition: ManuallyDrop::new(transition) },
        ..Default::default()
    }
}

pub fn in_texture(texture: &ID3D12Resource) -> D3D12_TEXTURE_COPY_LOCATION {
    D3D12_TEXTURE_COPY_LOCATION { pResource: lend(texture), ..Default::default() }
}

pub fn in_buffer(buffer: &ID3D12Resource, place: D3D12_PLACED_SUBRESOURCE_FOOTPRINT) -> D3D12_TEXTURE_COPY_LOCATION {
    D3D12_TEXTURE_COPY_LOCATION {
        pResource: lend(buffer),
        Type: D3D12_TEXTURE_COPY_TYPE_PLACED_FOOTPRINT,
        Anonymous: D3D12_TEXTURE_COPY_LOCATION_0 { PlacedFootprint: place },
    }
}

/// # Safety
/// `buffer` is in a readback heap, and the GPU has finished with it.
pub unsafe fn read_back(buffer: &ID3D12Resource) -> anyhow::Result<Vec<u8>> {
    let mut start = std::ptr::null_mut();
    // SAFETY: the mapping is as long as the buffer.
    unsafe {
        buffer.Map(0, None, Some(&mut start))?;
        let bytes = std::slice::from_raw_parts(start.cast::<u8>(), buffer.GetDesc().Width as usize).to_vec();
        buffer.Unmap(0, Some(&D3D12_RANGE::default()));
        Ok(bytes)
    }
}
