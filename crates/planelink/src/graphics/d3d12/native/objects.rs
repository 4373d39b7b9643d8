//! The native side's buffers, textures and markers.

use std::sync::{Arc, OnceLock};

use windows::{Win32::Graphics::Direct3D12::*, core::Interface};

use super::{Native, sharing::Exported};
use crate::{
    Error, Result,
    graphics::{
        Buffer, Marker,
        d3d12::{
            com::{self, HostBuffer},
            fence::Queue,
            state::{Held, Purpose},
            transfer::{Direction, Rows, copy_rows},
        },
    },
    resource::{ExportedMemory, Object},
};

/// Something of ours that is freed only once the queue has run all that was submitted before it was dropped.
pub(super) struct Retiring<T: Send + 'static> {
    object: std::mem::ManuallyDrop<T>,
    queue: Arc<Queue>,
}

impl<T: Send> Retiring<T> {
    pub fn new(queue: &Arc<Queue>, object: T) -> Self {
        Self { object: std::mem::ManuallyDrop::new(object), queue: queue.clone() }
    }
}

impl<T: Send> std::ops::Deref for Retiring<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.object
    }
}

impl<T: Send> std::ops::DerefMut for Retiring<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.object
    }
}

impl<T: Send> Drop for Retiring<T> {
    fn drop(&mut self) {
        // SAFETY: this is its last use.
        self.queue.retire(unsafe { std::mem::ManuallyDrop::take(&mut self.object) });
    }
}

pub(super) enum Allocation {
    Private(ID3D12Resource),
    Shared(Exported),
    Host(HostBuffer),
}

impl Allocation {
    pub fn private(device: &ID3D12Device, bytes: u64) -> Result<Self> {
        com::commit(device, com::gpu_heap(), D3D12_HEAP_FLAG_NONE, &com::checked_buffer_desc(bytes)?).map(Self::Private)
    }

    pub fn resource(&self) -> &ID3D12Resource {
        match self {
            Self::Private(resource)
            | Self::Shared(Exported { resource, .. })
            | Self::Host(HostBuffer { resource, .. }) => resource,
        }
    }
}

impl Object for Retiring<Allocation> {
    fn export(&self) -> Result<ExportedMemory> {
        match &**self {
            Allocation::Shared(exported) => exported.memory(),
            _ => Err(Error::invalid("the buffer was not created for sharing")),
        }
    }
}

impl Buffer for Retiring<Allocation> {
    fn address(&self) -> u64 {
        0
    }

    fn mapped(&self) -> *mut u8 {
        if let Allocation::Host(buffer) = &**self { buffer.start() } else { std::ptr::null_mut() }
    }
}

/// What the native side adds to a texture or a buffer that can be bound to a plane.
pub(super) struct Bound {
    pub native: Arc<Native>,
    /// Its memory, if we created it.
    pub shared: Option<Retiring<Allocation>>,
    /// Room for all of a depth texture, for frames that use only a part of it.
    pub spill: OnceLock<Retiring<Allocation>>,
}

impl Object for Bound {
    fn export(&self) -> Result<ExportedMemory> {
        self.shared.as_ref().ok_or_else(|| Error::invalid("the resource was not created for sharing"))?.export()
    }
}

/// A word in host memory, which is set once all earlier commands have finished.
pub(super) struct Flag {
    word: Retiring<HostBuffer>,
    one: Retiring<HostBuffer>,
    writes_at_once: bool,
}

impl Flag {
    pub fn new(queue: &Arc<Queue>) -> Result<Self> {
        let holding = |value: u32| {
            let buffer = HostBuffer::new(&queue.device, 4)?;
            // SAFETY: the buffer is new, mapped and one word long.
            unsafe { buffer.start().cast::<u32>().write_volatile(value) };
            Ok::<_, Error>(Retiring::new(queue, buffer))
        };
        Ok(Self { word: holding(0)?, one: holding(1)?, writes_at_once: writes_at_once(queue) })
    }

    /// # Safety
    /// `list` is open.
    pub unsafe fn raise(&self, list: &ID3D12GraphicsCommandList) {
        // SAFETY: both buffers are ours and one word long, and a buffer is promoted to a copy's destination.
        unsafe {
            if let Some(list) = list.cast::<ID3D12GraphicsCommandList2>().ok().filter(|_| self.writes_at_once) {
                let word = &self.word.resource;
                let write = D3D12_WRITEBUFFERIMMEDIATE_PARAMETER { Dest: word.GetGPUVirtualAddress(), Value: 1 };
                Held::buffer(word).enter(&list, Purpose::CopyTo);
                list.WriteBufferImmediate(1, &write, Some(&D3D12_WRITEBUFFERIMMEDIATE_MODE_MARKER_OUT));
                return Held::buffer(word).leave(&list, Purpose::CopyTo);
            }
            // Copies of different resources are in no order, but an aliasing barrier that names none covers them all.
            list.ResourceBarrier(&[D3D12_RESOURCE_BARRIER {
                Type: D3D12_RESOURCE_BARRIER_TYPE_ALIASING,
                ..Default::default()
            }]);
            let rows = [&self.one, &self.word].map(|buffer| Rows::of(&buffer.resource, 4));
            copy_rows(list, Direction::In, rows, 4, 1);
        }
    }
}

/// Whether the queue's lists have `WriteBufferImmediate`.
fn writes_at_once(queue: &Queue) -> bool {
    let mut options = D3D12_FEATURE_DATA_D3D12_OPTIONS3::default();
    let bytes = size_of_val(&options) as u32;
    // SAFETY: the struct is the one for this feature, and the other call only reads.
    unsafe {
        queue.device.CheckFeatureSupport(D3D12_FEATURE_D3D12_OPTIONS3, (&raw mut options).cast(), bytes).is_ok()
            && options.WriteBufferImmediateSupportFlags.0 & 1 << queue.raw.GetDesc().Type.0 != 0
    }
}

impl Marker for Flag {
    fn is_raised(&self) -> Result<bool> {
        // SAFETY: the word is mapped for as long as `self` lives.
        let raised = unsafe { self.word.start().cast::<u32>().read_volatile() } != 0;
        match com::removal(&self.word.queue.device) {
            Some(reason) => Err(com::failure("GetDeviceRemovedReason", reason, Some(reason))),
            None => Ok(raised),
        }
    }

    fn lower(&self) -> Result<()> {
        // SAFETY: as above, and no pending command writes it.
        unsafe { self.word.start().cast::<u32>().write_volatile(0) };
        Ok(())
    }
}
