//! One link's use of vkd3d-proton. All but the way into a command list is the Vulkan side's.

use std::{
    mem::ManuallyDrop,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use windows::Win32::Graphics::Direct3D12::*;

use super::{Proton, Shared};
use crate::{
    Commands, Options, Result,
    graphics::{
        Batch, Encoded, Extras, GraphicsSide, Half, Record, Recording, Steps, Submit,
        d3d12::{com, list_of, resources::Subject},
    },
    plan::PlaneUse,
    timeline::{Marker, Semaphore},
};

/// A part of the Vulkan side, under vkd3d-proton.
struct Face<Part: ?Sized> {
    vulkan: Box<Part>,
    shared: Arc<Shared>,
}

impl Proton {
    pub fn side(&self, options: &Options) -> Result<GraphicsSide> {
        let vulkan = self.vulkan.side(options)?;
        Ok(GraphicsSide {
            info: (*self.info).clone(),
            recorder: Box::new(Face { vulkan: vulkan.recorder, shared: self.shared.clone() }),
            queue: Box::new(Face { vulkan: vulkan.queue, shared: self.shared.clone() }),
            ..vulkan
        })
    }
}

/// The textures that may have no layout yet. vkd3d-proton gives one to a new image, and so discards what Vulkan wrote
/// there, just before the first submission that it sees the image in.
fn unseen(planes: &[PlaneUse]) -> impl Iterator<Item = &Subject> {
    let subjects = planes.iter().filter_map(|plane| Subject::of(&plane.resource));
    subjects.filter(|subject| subject.subresource.is_some() && !subject.introduced.load(Ordering::Relaxed))
}

/// Makes vkd3d-proton see the textures in `list`, by a barrier that changes no state.
///
/// # Safety
/// `list` is open.
unsafe fn introduce(list: &ID3D12GraphicsCommandList, planes: &[PlaneUse]) {
    for subject in unseen(planes) {
        let barrier = D3D12_RESOURCE_UAV_BARRIER { pResource: com::lend(&subject.raw) };
        let barrier = D3D12_RESOURCE_BARRIER {
            Type: D3D12_RESOURCE_BARRIER_TYPE_UAV,
            Flags: D3D12_RESOURCE_BARRIER_FLAG_NONE,
            Anonymous: D3D12_RESOURCE_BARRIER_0 { UAV: ManuallyDrop::new(barrier) },
        };
        // SAFETY: passed on to the caller.
        unsafe { list.ResourceBarrier(&[barrier]) };
    }
}

impl Record for Face<dyn Record> {
    fn prepare(&mut self, plane: &mut PlaneUse, inline: bool) -> Result<()> {
        self.vulkan.prepare(plane, inline)
    }

    unsafe fn record(
        &mut self,
        commands: Commands,
        steps: Steps,
        frame: &Recording<'_>,
        marker: Option<&dyn Marker>,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the list, whose command buffer is then open and outside a render pass.
        unsafe {
            let list = list_of(commands)?;
            introduce(&list, frame.planes);
            self.shared.interop.with_commands(&list, |buffer| self.vulkan.record(buffer.into(), steps, frame, marker))
        }
    }

    fn encode(&mut self, half: Half, steps: Steps, frame: &Recording<'_>) -> Result<Encoded> {
        if unseen(frame.planes).next().is_some() {
            let keep: Vec<_> = unseen(frame.planes).map(|subject| subject.raw.clone()).collect();
            // SAFETY: the list is open, and the textures stay until it has run.
            self.shared.queue.run_once(|list| unsafe { introduce(list, frame.planes) })?;
            self.shared.queue.retire(keep);
            unseen(frame.planes).for_each(|subject| subject.introduced.store(true, Ordering::Relaxed));
        }
        self.vulkan.encode(half, steps, frame)
    }

    fn finished(&self, slot: usize, planes: &[PlaneUse]) -> Option<Duration> {
        unseen(planes).for_each(|subject| subject.introduced.store(true, Ordering::Relaxed));
        self.vulkan.finished(slot, planes)
    }
}

impl Submit for Face<dyn Submit> {
    unsafe fn submit(&mut self, batches: &mut [Batch<'_>], extras: &mut Extras<'_>) -> Result<u64> {
        // SAFETY: passed on to the caller.
        unsafe { self.vulkan.submit(batches, extras) }
    }

    fn progress(&self) -> &dyn Semaphore {
        self.vulkan.progress()
    }

    fn collect(&self, all: bool) {
        if all {
            self.shared.queue.collect_all()
        } else {
            self.shared.queue.collect()
        }
        self.vulkan.collect(all);
    }
}
