//! The graphics side for Direct3D 12 itself: transfer copies, shared resources and shared fences.
//!
//! Each direction has a shared fence as its timeline. The thread that submits a frame queues both its signal and its
//! wait, and no thread of ours touches the queue. A fence, unlike a timeline, can be set back, and work that has
//! stalled does that when it goes on. So once the watchdog has released the queue, it keeps raising the fence until
//! that work is over. If the link is dropped first, a thread goes on doing so until the queue is past the link's
//! frames.

mod convert;
mod objects;
mod record;
pub(super) mod sharing;
mod timer;

use std::{any::Any, sync::Arc, time::Duration};

use planelink_driver::{Code, SemaphoreKind};
use windows::{Win32::Graphics::Direct3D12::*, core::Interface};

use self::{
    convert::Converter,
    objects::{Allocation, Bound, Flag, Retiring},
    sharing::{Export, Sharing},
    timer::Timer,
};
use super::{
    com::{self, HostBuffer, List},
    fence::{Fence, Queue},
    resources::Subject,
    state::State,
};
use crate::{
    Commands, Compute, Error, Format, GraphicsInfo, Options, Resource, Result, ShaderSupport,
    graphics::{
        Abilities, Batch, Create, Encoded, Extras, GraphicsSide, Half, InlineKernel, Record, Recording, Steps, Submit,
    },
    plan::{Buffer, DispatchLayout, Placement, PlaneUse},
    resource::{Extent, Facts},
    timeline::{Marker, Semaphore},
};

const PITCH_ALIGNMENT: u32 = D3D12_TEXTURE_DATA_PITCH_ALIGNMENT;
const NO_INLINE: &str = "Direct3D 12 runs kernels inline only under Proton";
const NO_SHADERS: &str = "native Direct3D 12 runs no Vulkan shaders; use Vulkan, or a kernel";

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

struct Creator {
    native: Arc<Native>,
    abilities: Abilities,
    forced: Option<Export>,
}

struct Recorder {
    native: Arc<Native>,
    /// Each slot's lists, before the work and after it.
    lists: Retiring<Vec<[List; 2]>>,
    converter: Retiring<Option<Converter>>,
    timer: Retiring<Option<Timer>>,
}

struct Submitter {
    queue: Arc<Queue>,
    progress: Retiring<Fence>,
    submitted: u64,
}

pub(super) fn side(native: &Arc<Native>, forced: Option<Export>, options: &Options) -> Result<GraphicsSide> {
    let (queue, slots) = (&native.queue, options.frames_in_flight);
    let device = &queue.device;
    // Only trying tells what a device will share.
    let verdict = |attempt: &dyn Fn() -> Result<()>| match options.compute {
        Some(Compute::Cpu) => Err("the CPU back end was chosen".to_owned()),
        _ => attempt().map_err(|error| error.to_string()),
    };
    let abilities = Abilities {
        inline: Err(NO_INLINE.to_owned()),
        inline_images: Err(NO_INLINE.to_owned()),
        shader_copies: super::shaders::compiler().map(drop).map_err(|error| error.to_string()),
        export_memory: verdict(&|| native.sharing.resource(device, &com::buffer_desc(4), forced).map(drop)).into(),
        export_timelines: verdict(&|| native.sharing.fence(device).map(drop)),
        export_binary_semaphores: Err("Direct3D 12 has no binary semaphores".to_owned()),
        timelines_are_fences: true,
        pitch_alignment: PITCH_ALIGNMENT,
    };
    let lists = (0..slots).map(|_| Ok([List::new(device, &queue.raw)?, List::new(device, &queue.raw)?]));
    let recorder = Recorder {
        native: native.clone(),
        lists: Retiring::new(queue, lists.collect::<Result<_>>()?),
        converter: Retiring::new(queue, None),
        timer: Retiring::new(queue, options.timing.then(|| Timer::new(queue, slots)).transpose()?),
    };
    let progress = Retiring::new(queue, Fence::new(device, D3D12_FENCE_FLAG_NONE)?);
    Ok(GraphicsSide {
        info: native.info.clone(),
        device: Box::new(Creator { native: native.clone(), abilities, forced }),
        recorder: Box::new(recorder),
        queue: Box::new(Submitter { queue: queue.clone(), progress, submitted: 0 }),
    })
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

fn downcast<T: Any>(object: &dyn Any) -> Result<&T> {
    object.downcast_ref().ok_or_else(|| Error::invalid("the object belongs to another graphics API"))
}

impl Create for Creator {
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

    /// Work here gets every texture as a copy in a buffer, so a buffer serves better.
    fn create_texture(&self, format: Format, [width, height]: [u32; 2], _: bool) -> Result<Resource> {
        let (queue, bytes) =
            (&self.native.queue, u64::from(width) * u64::from(height) * u64::from(format.texel_bytes()));
        let raw = Allocation::private(&queue.device, bytes)?.resource().clone();
        let bound = Bound { native: self.native.clone(), shared: None, spill: Default::default() };
        let extent = Extent::Linear { bytes, pitch: Some(width * format.texel_bytes()) };
        let facts = Facts { is_private: true, transfer_read: true, transfer_write: true, ..Facts::new(extent) };
        let resource = Resource::new(bound, facts, State::COMMON.pack());
        Subject::attach(&resource, queue, &raw, None, State::COMMON);
        Ok(resource)
    }

    fn shader_support(&self) -> Result<&ShaderSupport, &str> {
        Err(NO_SHADERS)
    }

    fn load_shaders(&self, _: &[DispatchLayout], _: usize) -> Result<Vec<Box<dyn InlineKernel>>> {
        Err(Error::unavailable(NO_SHADERS))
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
}

impl Record for Recorder {
    fn prepare(&mut self, plane: &mut PlaneUse, _inline: bool) -> Result<()> {
        self.prepare_plane(plane)
    }

    unsafe fn record(
        &mut self,
        commands: Commands,
        steps: Steps,
        frame: &Recording<'_>,
        marker: Option<&dyn Marker>,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the list and for the states of the resources.
        unsafe {
            let (list, flag) = (super::list_of(commands)?, marker.map(|marker| downcast::<Flag>(marker)).transpose()?);
            self.record_steps(&list, steps, frame);
            flag.into_iter().for_each(|flag| flag.raise(&list));
        }
        Ok(())
    }

    fn encode(&mut self, half: Half, steps: Steps, frame: &Recording<'_>) -> Result<Encoded> {
        let (list, device) = (&self.lists[frame.slot][half as usize], &self.native.queue.device);
        // SAFETY: the slot is not in use, and whoever wrapped the resources vouched for their states.
        unsafe { self.record_steps(list.open(device)?, steps, frame) };
        list.close(device).map(|()| super::commands(list.list.as_raw()).into())
    }

    fn finished(&self, slot: usize, _: &[PlaneUse]) -> Option<Duration> {
        // SAFETY: the timer has a place for every slot.
        unsafe { self.timer.as_ref()?.elapsed(slot) }
    }
}

impl Submit for Submitter {
    unsafe fn submit(&mut self, batches: &mut [Batch<'_>], _: &mut Extras<'_>) -> Result<u64> {
        // These calls fail only on a removed device, where nothing runs any more.
        let queue = &self.queue.raw;
        for batch in batches {
            if let Some((fence, value)) = batch.wait {
                downcast::<Retiring<Fence>>(fence)?.wait_on(queue, value)?;
            }
            if let Some(commands) = batch.encoded.commands {
                // SAFETY: the list was closed by `encode`, and the slot keeps the frame's plan until it has run.
                unsafe { queue.ExecuteCommandLists(&[Some(super::list_of(commands)?.into())]) };
            }
            if let Some((fence, value)) = batch.signal {
                downcast::<Retiring<Fence>>(fence)?.signal_on(queue, value)?;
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

    fn collect(&self, all: bool) {
        if all { self.queue.collect_all() } else { self.queue.collect() }
    }
}
