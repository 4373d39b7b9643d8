//! One link's use of vkd3d-proton. All but the way into a command list is the Vulkan side's.

use std::{
    mem::ManuallyDrop,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use planelink_driver::{Code, SemaphoreKind};
use windows::Win32::Graphics::Direct3D12::*;

use super::{Proton, Shared};
use crate::{
    Commands, GraphicsInfo, Options, Resource, Result,
    graphics::{
        Abilities, Batch, Buffer, GraphicsSide, Half, InlineKernel, Marker, Placement, Recording, Semaphore, Steps,
        d3d12::{com, list_of, resources::Subject},
    },
    link::PlaneUse,
};

pub(in crate::graphics::d3d12) struct Side {
    vulkan: Box<dyn GraphicsSide>,
    info: Arc<GraphicsInfo>,
    shared: Arc<Shared>,
}

impl Side {
    pub fn new(proton: &Proton, options: &Options) -> Result<Self> {
        Ok(Self { vulkan: proton.vulkan.side(options)?, info: proton.info.clone(), shared: proton.shared.clone() })
    }
}

/// The textures that may have no layout yet. vkd3d-proton gives one to a new image, and so discards what Vulkan wrote
/// there, just before the first submission that it sees the image in.
fn strangers(planes: &[PlaneUse]) -> impl Iterator<Item = &Subject> {
    let subjects = planes.iter().filter_map(|plane| Subject::of(&plane.resource));
    subjects.filter(|subject| subject.subresource.is_some() && !subject.introduced.load(Ordering::Relaxed))
}

/// Makes vkd3d-proton see the textures in `list`, by a barrier that changes no state.
///
/// # Safety
/// `list` is open.
unsafe fn introduce(list: &ID3D12GraphicsCommandList, planes: &[PlaneUse]) {
    for subject in strangers(planes) {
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

impl GraphicsSide for Side {
    unsafe fn record(
        &mut self,
        commands: Commands,
        steps: Steps,
        frame: &Recording<'_>,
        marker: &dyn Marker,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the list, whose command buffer is then open and outside a render pass.
        unsafe {
            let list = list_of(commands)?;
            introduce(&list, frame.planes);
            self.shared.interop.with_commands(&list, |buffer| self.vulkan.record(buffer.into(), steps, frame, marker))
        }
    }

    fn encode(&mut self, half: Half, steps: Steps, frame: &Recording<'_>) -> Result<()> {
        if strangers(frame.planes).next().is_some() {
            let keep: Vec<_> = strangers(frame.planes).map(|subject| subject.raw.clone()).collect();
            // SAFETY: the list is open, and the textures stay until it has run.
            self.shared.queue.run_once(|list| unsafe { introduce(list, frame.planes) })?;
            self.shared.queue.retire(keep);
            strangers(frame.planes).for_each(|subject| subject.introduced.store(true, Ordering::Relaxed));
        }
        self.vulkan.encode(half, steps, frame)
    }

    fn finished(&self, planes: &[PlaneUse]) {
        strangers(planes).for_each(|subject| subject.introduced.store(true, Ordering::Relaxed));
    }

    fn collect(&self) {
        self.shared.queue.collect();
        self.vulkan.collect();
    }

    fn collect_all(&self) {
        self.shared.queue.collect_all();
        self.vulkan.collect_all();
    }

    fn info(&self) -> &GraphicsInfo {
        &self.info
    }

    fn abilities(&self) -> &Abilities {
        self.vulkan.abilities()
    }

    fn owns(&self, resource: &Resource) -> bool {
        self.vulkan.owns(resource)
    }

    fn create_buffer(&self, bytes: u64, placement: Placement) -> Result<Box<dyn Buffer>> {
        self.vulkan.create_buffer(bytes, placement)
    }

    fn initialize(&self, buffer: &dyn Buffer, contents: Option<&[u8]>) -> Result<()> {
        self.vulkan.initialize(buffer, contents)
    }

    fn create_semaphore(&self, kind: SemaphoreKind, exportable: bool) -> Result<Arc<dyn Semaphore>> {
        self.vulkan.create_semaphore(kind, exportable)
    }

    fn create_marker(&self) -> Result<Arc<dyn Marker>> {
        self.vulkan.create_marker()
    }

    fn load_inline(&self, code: &Code, entries: &[&str]) -> Result<Vec<Box<dyn InlineKernel>>> {
        self.vulkan.load_inline(code, entries)
    }

    fn prepare(&mut self, plane: &mut PlaneUse, inline: bool) -> Result<()> {
        self.vulkan.prepare(plane, inline)
    }

    fn submit(&mut self, slot: usize, batches: &[Batch<'_>]) -> Result<u64> {
        self.vulkan.submit(slot, batches)
    }

    fn progress(&self) -> &dyn Semaphore {
        self.vulkan.progress()
    }

    fn gpu_time(&self, slot: usize) -> Option<Duration> {
        self.vulkan.gpu_time(slot)
    }
}
