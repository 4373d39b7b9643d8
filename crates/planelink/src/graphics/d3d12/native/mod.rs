//! The graphics side for Direct3D 12 itself: transfer copies, shared resources and shared fences.

mod convert;
mod objects;
mod record;
pub(super) mod sharing;
mod timer;

use std::{any::Any, sync::Arc, time::Duration};

use planelink_driver::{Code, SemaphoreKind};
use windows::Win32::Graphics::Direct3D12::*;

use self::{
    convert::Converter,
    objects::{Allocation, Bound, Flag, Retiring},
    sharing::{Export, Sharing},
    timer::Timer,
};
use super::{
    com::{self, HostBuffer, List},
    fence::{Fence, Queue},
    state::State,
};
use crate::{
    Commands, Compute, Error, GraphicsInfo, Options, Resource, Result,
    graphics::{
        Abilities, Batch, Buffer, GraphicsSide, Half, InlineKernel, Marker, Placement, Recording, Semaphore, Steps,
    },
    link::PlaneUse,
    resource::{Extent, Facts},
};

const PITCH_ALIGNMENT: u32 = D3D12_TEXTURE_DATA_PITCH_ALIGNMENT;
const NO_INLINE: &str = "Direct3D 12 runs kernels inline only under Proton";

/// What the links and resources of one device share.
pub(super) struct Native {
    pub queue: Arc<Queue>,
    pub info: GraphicsInfo,
    pub sharing: Sharing,
}

impl Native {
    pub fn wrap(self: &Arc<Self>, resource: &ID3D12Resource, extent: Extent, state: State) -> Resource {
        self.bound(resource, None, extent, state)
    }

    /// Creates a resource that the compute side can import.
    pub fn create_shared(
        self: &Arc<Self>,
        desc: &D3D12_RESOURCE_DESC,
        extent: Extent,
        forced: Option<Export>,
    ) -> Result<(ID3D12Resource, Resource)> {
        let exported = self.sharing.resource(&self.queue.device, desc, forced)?;
        let raw = exported.resource.clone();
        let shared = Some(Retiring::new(&self.queue, Allocation::Shared(exported)));
        let resource = self.bound(&raw, shared, extent, State::COMMON);
        Ok((raw, resource))
    }

    fn bound(
        self: &Arc<Self>,
        resource: &ID3D12Resource,
        shared: Option<Retiring<Allocation>>,
        extent: Extent,
        state: State,
    ) -> Resource {
        // SAFETY: the call only reads.
        let (desc, heap) = (unsafe { resource.GetDesc() }, com::heap_type(resource));
        let facts = Facts {
            exportable: shared.is_some(),
            colour_attachment: desc.Flags.contains(D3D12_RESOURCE_FLAG_ALLOW_RENDER_TARGET),
            transfer_read: heap != D3D12_HEAP_TYPE_READBACK,
            transfer_write: heap != D3D12_HEAP_TYPE_UPLOAD,
            ..Facts::new(extent)
        };
        let bound = Bound { native: self.clone(), shared, spill: Default::default() };
        Resource::new(bound, facts, state.pack())
    }
}

pub(super) struct Side {
    native: Arc<Native>,
    abilities: Abilities,
    forced: Option<Export>,
    /// Each slot's lists, before the work and after it.
    lists: Retiring<Vec<[List; 2]>>,
    converter: Retiring<Option<Converter>>,
    timer: Retiring<Option<Timer>>,
    progress: Retiring<Fence>,
    submitted: u64,
}

impl Side {
    pub fn new(native: Arc<Native>, forced: Option<Export>, options: &Options) -> Result<Self> {
        let (queue, slots) = (&native.queue, options.frames_in_flight);
        let device = &queue.device;
        // Only trying tells what a device will share.
        let verdict = |attempt: &dyn Fn() -> Result<()>| match options.compute {
            Some(Compute::Cpu) => Err("the CPU back end was chosen".to_owned()),
            _ => attempt().map_err(|error| error.to_string()),
        };
        let abilities = Abilities {
            inline: Err(NO_INLINE.to_owned()),
            shader_copies: convert::compiler().map(drop).map_err(|error| error.to_string()),
            export_memory: verdict(&|| native.sharing.resource(device, &com::buffer_desc(4), forced).map(drop)),
            export_timelines: verdict(&|| native.sharing.fence(device).map(drop)),
            export_binary_semaphores: Err("Direct3D 12 has no binary semaphores".to_owned()),
            timelines_are_fences: true,
            pitch_alignment: PITCH_ALIGNMENT,
        };
        let lists = (0..slots).map(|_| Ok([List::new(device, &queue.raw)?, List::new(device, &queue.raw)?]));
        Ok(Self {
            abilities,
            forced,
            lists: Retiring::new(queue, lists.collect::<Result<_>>()?),
            converter: Retiring::new(queue, None),
            timer: Retiring::new(queue, options.timing.then(|| Timer::new(queue, slots)).transpose()?),
            progress: Retiring::new(queue, Fence::new(device, D3D12_FENCE_FLAG_NONE)?),
            submitted: 0,
            native,
        })
    }
}

/// The queue may still have to wait for or signal a fence that a lane has dropped.
impl Semaphore for Retiring<Fence> {
    fn value(&self) -> Result<u64> {
        Fence::value(self)
    }

    fn wait(&self, value: u64, timeout: Duration) -> Result<bool> {
        Fence::wait(self, value, timeout)
    }

    fn signal(&self, value: u64) -> Result<()> {
        Fence::signal(self, value)
    }

    fn export(&self) -> Result<planelink_driver::Handle> {
        Fence::export(self)
    }
}

fn own<T: Any>(object: &dyn Any) -> Result<&T> {
    object.downcast_ref().ok_or_else(|| Error::invalid("the object belongs to another graphics API"))
}

impl GraphicsSide for Side {
    fn info(&self) -> &GraphicsInfo {
        &self.native.info
    }

    fn abilities(&self) -> &Abilities {
        &self.abilities
    }

    fn owns(&self, resource: &Resource) -> bool {
        resource.object::<Bound>().is_some_and(|bound| Arc::ptr_eq(&bound.native, &self.native))
    }

    fn create_buffer(&self, bytes: u64, placement: Placement) -> Result<Box<dyn Buffer>> {
        let queue = &self.native.queue;
        let allocation = match placement {
            Placement::Private => Allocation::private(&queue.device, bytes)?,
            Placement::Shared => Allocation::Shared(self.native.sharing.resource(
                &queue.device,
                &com::checked_buffer_desc(bytes)?,
                self.forced,
            )?),
            Placement::Host => Allocation::Host(HostBuffer::new(&queue.device, bytes)?),
        };
        Ok(Box::new(Retiring::new(queue, allocation)))
    }

    fn initialize(&self, _: &dyn Buffer, _: Option<&[u8]>) -> Result<()> {
        Err(Error::unavailable(NO_INLINE))
    }

    fn create_semaphore(&self, _: SemaphoreKind, exportable: bool) -> Result<Arc<dyn Semaphore>> {
        let queue = &self.native.queue;
        let fence = if exportable {
            self.native.sharing.fence(&queue.device)
        } else {
            Fence::new(&queue.device, D3D12_FENCE_FLAG_NONE)
        };
        Ok(Arc::new(Retiring::new(queue, fence?)))
    }

    fn create_marker(&self) -> Result<Arc<dyn Marker>> {
        Ok(Arc::new(Flag::new(&self.native.queue)?))
    }

    fn load_inline(&self, _: &Code, _: &[&str]) -> Result<Vec<Box<dyn InlineKernel>>> {
        Err(Error::unavailable(NO_INLINE))
    }

    fn prepare(&mut self, plane: &mut PlaneUse, _inline: bool) -> Result<()> {
        self.prepare_plane(plane)
    }

    unsafe fn record(
        &mut self,
        commands: Commands,
        steps: Steps,
        frame: &Recording<'_>,
        marker: &dyn Marker,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the list and for the states of the resources.
        unsafe {
            let (list, flag) = (super::list_of(commands)?, own::<Flag>(marker)?);
            self.record_steps(&list, steps, frame);
            flag.raise(&list);
        }
        Ok(())
    }

    fn encode(&mut self, half: Half, steps: Steps, frame: &Recording<'_>) -> Result<()> {
        let (list, device) = (&self.lists[frame.slot][half as usize], &self.native.queue.device);
        // SAFETY: the slot is not in use, and whoever wrapped the resources vouched for their states.
        unsafe { self.record_steps(list.open(device)?, steps, frame) };
        list.close(device)
    }

    fn submit(&mut self, slot: usize, batches: &[Batch<'_>]) -> Result<u64> {
        // These calls fail only on a removed device, where nothing runs any more.
        let queue = &self.native.queue.raw;
        for batch in batches {
            if let Some((fence, value)) = batch.wait {
                own::<Retiring<Fence>>(fence)?.wait_on(queue, value)?;
            }
            // SAFETY: the list was closed by `encode`, and the slot keeps the frame's plan until it has run.
            unsafe { self.lists[slot][batch.half as usize].execute(queue) };
            if let Some((fence, value)) = batch.signal {
                own::<Retiring<Fence>>(fence)?.signal_on(queue, value)?;
            }
            if batch.last {
                self.submitted += 1;
                self.progress.signal_on(queue, self.submitted)?;
            }
        }
        Ok(self.submitted)
    }

    fn progress(&self) -> &dyn Semaphore {
        &self.progress
    }

    fn gpu_time(&self, slot: usize) -> Option<Duration> {
        // SAFETY: the timer has a place for every slot.
        unsafe { self.timer.as_ref()?.elapsed(slot) }
    }

    fn collect(&self) {
        self.native.queue.collect();
    }

    fn collect_all(&self) {
        self.native.queue.collect_all();
    }
}
