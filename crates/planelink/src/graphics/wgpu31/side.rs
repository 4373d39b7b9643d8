//! One link's use of a wgpu device: wgpu readies the resources, and the side of the API beneath it records.

use std::{any::Any, mem::take, sync::Arc, time::Duration};

use ash::vk;
use planelink_driver::{Code, SemaphoreKind};

use super::{
    Device,
    postbox::Postbox,
    resources::{Tracked, make_ready},
    twins, wgpu,
};
use crate::{
    Commands, Error, GraphicsInfo, Options, Resource, Result,
    graphics::{
        Abilities, Batch, Buffer, GraphicsSide, Half, InlineKernel, Marker, Placement, Recording, Semaphore, Steps,
    },
    link::PlaneUse,
    vulkan::{SharedSemaphore, VulkanSide},
};

/// The side that records, and who takes its commands to the queue.
pub(super) enum Carrier {
    /// They go right behind wgpu's transitions, in the same submission.
    Wgpu(Box<VulkanSide>),
    /// The side submits them itself, between wgpu's copies to the twins and its copies back.
    #[cfg_attr(not(all(windows, feature = "d3d12")), allow(dead_code))]
    Direct { side: Box<dyn GraphicsSide>, over_vulkan: bool },
}

pub(super) struct WgpuSide {
    /// What wgpu is to submit for each half of each slot.
    encoded: Vec<[Vec<wgpu::CommandBuffer>; 2]>,
    /// The application's commands before and after the frame that is being submitted.
    pub around: [Vec<wgpu::CommandBuffer>; 2],
    carrier: Carrier,
    pub post: Arc<Postbox>,
}

impl WgpuSide {
    pub fn new(device: &Device, options: &Options) -> Result<Self> {
        Ok(Self {
            encoded: (0..options.frames_in_flight).map(|_| Default::default()).collect(),
            around: Default::default(),
            carrier: device.backend.carrier(options)?,
            post: device.post.clone(),
        })
    }

    fn beneath(&self) -> &dyn GraphicsSide {
        match &self.carrier {
            Carrier::Wgpu(side) => &**side,
            Carrier::Direct { side, .. } => &**side,
        }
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
        self.beneath().info()
    }

    fn abilities(&self) -> &Abilities {
        self.beneath().abilities()
    }

    fn owns(&self, resource: &Resource) -> bool {
        self.beneath().owns(resource)
    }

    fn create_buffer(&self, bytes: u64, placement: Placement) -> Result<Box<dyn Buffer>> {
        self.beneath().create_buffer(bytes, placement)
    }

    fn initialize(&self, buffer: &dyn Buffer, contents: Option<&[u8]>) -> Result<()> {
        self.beneath().initialize(buffer, contents)
    }

    fn create_semaphore(&self, kind: SemaphoreKind, exportable: bool) -> Result<Arc<dyn Semaphore>> {
        self.beneath().create_semaphore(kind, exportable)
    }

    fn create_marker(&self) -> Result<Arc<dyn Marker>> {
        self.beneath().create_marker()
    }

    fn load_inline(&self, code: &Code, entries: &[&str]) -> Result<Vec<Box<dyn InlineKernel>>> {
        self.beneath().load_inline(code, entries)
    }

    fn prepare(&mut self, plane: &mut PlaneUse, inline: bool) -> Result<()> {
        tracked(plane).ok_or_else(|| Error::invalid("its resource is not wgpu's"))?.check_alive()?;
        match &mut self.carrier {
            Carrier::Wgpu(side) => side.prepare(plane, inline),
            Carrier::Direct { side, .. } => side.prepare(plane, inline),
        }
    }

    unsafe fn record(&mut self, _: Commands, _: Steps, _: &Recording<'_>, _: &dyn Marker) -> Result<()> {
        Err(Error::unavailable("wgpu would not see a frame in a raw command buffer; use Device::submit_between"))
    }

    fn encode(&mut self, half: Half, steps: Steps, frame: &Recording<'_>) -> Result<()> {
        let (post, encoded) = (&self.post, &mut self.encoded[frame.slot]);
        check_distinct(frame.planes)?;
        match &mut self.carrier {
            Carrier::Wgpu(side) => {
                // Each half has transitions of its own, since another thread's submission can come between the two.
                let used = frame.planes.iter().filter(|plane| match half {
                    Half::Before => steps.launch || plane.shape.access.reads(),
                    Half::After => plane.shape.access.writes(),
                });
                let transitions = post.encode(|encoder| make_ready(&post.device, encoder, used.filter_map(tracked)))?;
                // SAFETY: the command buffer is open and empty, and goes to this queue right behind the transitions.
                let commands = post.encode_raw(|commands| unsafe { side.encode_into(commands, steps, frame) })?;
                encoded[half as usize] = vec![transitions, commands];
            }
            Carrier::Direct { side, .. } => {
                side.encode(half, steps, frame)?;
                if half == Half::Before {
                    let ahead =
                        post.encode(|encoder| frame.planes.iter().for_each(|plane| twins::copy_in(encoder, plane)));
                    let outputs = frame.planes.iter().filter(|plane| plane.shape.access.writes());
                    let behind = outputs.map(|plane| post.encode(|encoder| twins::copy_out(encoder, plane)));
                    *encoded = [vec![ahead?], behind.collect::<Result<_>>()?];
                }
            }
        }
        Ok(())
    }

    fn submit(&mut self, slot: usize, batches: &[Batch<'_>]) -> Result<u64> {
        let Self { encoded, around: [before, after], carrier, post } = self;
        let side = match carrier {
            Carrier::Wgpu(side) => side,
            Carrier::Direct { side, .. } => {
                let [ahead, behind] = &mut encoded[slot];
                if !ahead.is_empty() {
                    post.submit(before.drain(..).chain(ahead.drain(..)))?;
                }
                let progress = side.submit(slot, batches)?;
                if batches.iter().any(|batch| batch.last) {
                    // Each goes alone, so that an output that was destroyed meanwhile takes no other with it.
                    for error in behind.drain(..).filter_map(|copy| post.submit([copy]).err()) {
                        log::warn!("an output went while its frame was being submitted: {error}");
                    }
                }
                return Ok(progress);
            }
        };
        // Two batches make one submission, which wgpu takes or refuses whole. They come together only if neither waits.
        let Some((first, rest)) = batches.split_first() else { return Ok(0) };
        if rest.iter().any(|batch| batch.wait.is_some()) {
            return Err(Error::invalid("wgpu cannot wait in the middle of a submission"));
        }
        let (starts, ends) = (first.half == Half::Before, batches.iter().any(|batch| batch.last));
        let ours: Vec<_> = batches.iter().flat_map(|batch| take(&mut encoded[slot][batch.half as usize])).collect();
        // A second half that wgpu refused has failed its frame. Its wait is queued, so a retry has only to end it.
        if !ours.is_empty() {
            let before = if starts { take(before) } else { Vec::new() };
            let after = if starts && ends { take(after) } else { Vec::new() };
            let commands = before.into_iter().chain(ours).chain(after);
            match first.wait {
                Some(wait) => post.submit_after(raw(wait)?, commands)?,
                None => post.submit(commands)?,
            }
        }
        for signal in batches.iter().filter_map(|batch| batch.signal) {
            post.signal(raw(signal)?)?;
        }
        Ok(if ends { side.promise_progress(&**post) } else { 0 })
    }

    /// wgpu chains its submissions with binary semaphores, and Vulkan lets none depend on a signal that is yet to come.
    /// vkd3d-proton ends up on a Vulkan queue too.
    fn can_wait_before_signal(&self) -> bool {
        matches!(self.carrier, Carrier::Direct { over_vulkan: false, .. })
    }

    fn finished(&self, planes: &[PlaneUse]) {
        self.beneath().finished(planes);
    }

    fn progress(&self) -> &dyn Semaphore {
        self.beneath().progress()
    }

    fn gpu_time(&self, slot: usize) -> Option<Duration> {
        self.beneath().gpu_time(slot)
    }

    fn collect(&self) {
        self.beneath().collect();
    }

    fn collect_all(&self) {
        self.beneath().collect_all();
    }
}
