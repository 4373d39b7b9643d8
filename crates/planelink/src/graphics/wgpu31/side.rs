//! One link's use of a wgpu device: the Vulkan side records, and wgpu submits.

use std::{any::Any, mem::take, sync::Arc, time::Duration};

use ash::vk;
use planelink_driver::{Code, SemaphoreKind};

use super::{
    Device,
    postbox::Postbox,
    resources::{Tracked, make_ready},
    wgpu,
};
use crate::{
    Commands, Error, GraphicsInfo, Options, Resource, Result,
    graphics::{
        Abilities, Batch, Buffer, GraphicsSide, Half, InlineKernel, Marker, Placement, Recording, Semaphore, Steps,
    },
    link::PlaneUse,
    vulkan::{SharedSemaphore, VulkanSide},
};

pub(super) struct WgpuSide {
    /// For each half of each slot, until it is submitted: wgpu's transitions, and then our raw commands.
    encoded: Vec<[Option<[wgpu::CommandBuffer; 2]>; 2]>,
    /// The application's commands before and after the frame that is being submitted.
    pub around: [Vec<wgpu::CommandBuffer>; 2],
    vulkan: VulkanSide,
    pub post: Arc<Postbox>,
}

impl WgpuSide {
    pub fn new(device: &Device, options: &Options) -> Result<Self> {
        Ok(Self {
            encoded: (0..options.frames_in_flight).map(|_| [None, None]).collect(),
            around: Default::default(),
            vulkan: VulkanSide::of(&device.vulkan, options)?,
            post: device.post.clone(),
        })
    }
}

fn tracked(plane: &PlaneUse) -> Option<&Tracked> {
    Tracked::of(&plane.resource)
}

fn raw((semaphore, value): (&dyn Semaphore, u64)) -> Result<(vk::Semaphore, u64)> {
    let semaphore = (semaphore as &dyn Any).downcast_ref::<SharedSemaphore>();
    Ok((semaphore.ok_or_else(|| Error::invalid("a semaphore belongs to another graphics API"))?.raw(), value))
}

/// The link tells resources apart by their wrappers, but one wgpu resource can be wrapped twice.
fn check_distinct(planes: &[PlaneUse]) -> Result<()> {
    for (index, plane) in planes.iter().enumerate() {
        let overlaps = |other: &&PlaneUse| tracked(plane).zip(tracked(other)).is_some_and(|(a, b)| a.overlaps(b));
        if let Some(other) = planes[..index].iter().filter(|other| other.plane != plane.plane).find(overlaps) {
            let names = format!("\"{}\" and \"{}\"", other.name, plane.name);
            return Err(Error::invalid(format!("planes {names} have the same resource; use one in-out plane")));
        }
    }
    Ok(())
}

impl GraphicsSide for WgpuSide {
    fn info(&self) -> &GraphicsInfo {
        self.vulkan.info()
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
        tracked(plane).ok_or_else(|| Error::invalid("its resource is not wgpu's"))?.check_alive()?;
        self.vulkan.prepare(plane, inline)
    }

    unsafe fn record(&mut self, _: Commands, _: Steps, _: &Recording<'_>, _: &dyn Marker) -> Result<()> {
        Err(Error::unavailable("wgpu would not see a frame in a raw command buffer; use Device::submit_between"))
    }

    fn encode(&mut self, half: Half, steps: Steps, frame: &Recording<'_>) -> Result<()> {
        let (post, encoded) = (&self.post, &mut self.encoded[frame.slot][half as usize]);
        *encoded = None;
        check_distinct(frame.planes)?;
        // Each half has transitions of its own, since another thread's submission can come between the two.
        let used = |plane: &&PlaneUse| match half {
            Half::Before => steps.launch || plane.shape.access.reads(),
            Half::After => plane.shape.access.writes(),
        };
        let resources = frame.planes.iter().filter(used).filter_map(tracked);
        let transitions = post.encode(|encoder| make_ready(&post.device, encoder, resources))?;
        // SAFETY: the command buffer is open and empty, and goes to this queue right behind the transitions.
        let commands = post.encode_raw(|commands| unsafe { self.vulkan.encode_into(commands, steps, frame) })?;
        *encoded = Some([transitions, commands]);
        Ok(())
    }

    fn submit(&mut self, slot: usize, batches: &[Batch<'_>]) -> Result<u64> {
        let mut progress = 0;
        for batch in batches {
            // A second half that wgpu refused has failed its frame. Its wait is queued, so a retry has only to end it.
            if let Some(ours) = self.encoded[slot][batch.half as usize].take() {
                let [before, after] = &mut self.around;
                let before = if batch.half == Half::Before { take(before) } else { Vec::new() };
                let after = if batch.half == Half::Before && batch.last { take(after) } else { Vec::new() };
                let commands = before.into_iter().chain(ours).chain(after);
                match batch.wait {
                    Some(wait) => self.post.submit_after(raw(wait)?, commands)?,
                    None => self.post.submit(commands)?,
                }
            }
            if let Some(signal) = batch.signal {
                self.post.signal(raw(signal)?)?;
            }
            if batch.last {
                progress = self.vulkan.promise_progress(&*self.post);
            }
        }
        Ok(progress)
    }

    /// wgpu chains its submissions with binary semaphores, and Vulkan lets none depend on a signal that is yet to come.
    fn can_wait_before_signal(&self) -> bool {
        false
    }

    fn progress(&self) -> &dyn Semaphore {
        self.vulkan.progress()
    }

    fn gpu_time(&self, slot: usize) -> Option<Duration> {
        self.vulkan.gpu_time(slot)
    }

    fn collect(&self) {
        self.vulkan.collect();
    }

    fn collect_all(&self) {
        self.vulkan.collect_all();
    }
}
