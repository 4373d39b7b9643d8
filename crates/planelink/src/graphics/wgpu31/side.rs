//! One link's use of a wgpu device: wgpu readies the resources, and the side of the API beneath it records.

use std::{any::Any, mem::take, sync::Arc, time::Duration};

use ash::vk;

use super::{
    queue::WgpuQueue,
    resources::{Tracked, make_ready},
    shadow_copies, wgpu,
};
use crate::{
    Commands, Error, Result,
    graphics::{Batch, Encoded, Extras, GraphicsSide, Half, Record, Recording, Steps, Submit},
    plan::PlaneUse,
    timeline::{Marker, Semaphore},
    vulkan::{self, SharedSemaphore},
};

/// Who takes our commands to the queue.
pub(super) enum Carrier {
    /// They go right behind wgpu's transitions, in the same submission.
    Wgpu(vulkan::Device),
    /// The side beneath submits them itself, between wgpu's copies to the shadow copies and its copies back.
    #[cfg_attr(not(all(windows, feature = "d3d12")), allow(dead_code))]
    Direct { over_vulkan: bool },
}

/// The application's commands before and after a frame. Each list is emptied as it is submitted.
pub(crate) struct Around<'a> {
    pub(super) queue: &'a Arc<WgpuQueue>,
    pub(super) before: Vec<wgpu::CommandBuffer>,
    pub(super) after: Vec<wgpu::CommandBuffer>,
}

impl Around<'_> {
    /// Submits the commands after the frame, unless they went with it.
    pub(crate) fn finish(self) -> Result<()> {
        if self.after.is_empty() {
            return Ok(());
        }
        self.queue.submit(self.after).map_err(|error| error.during("the commands after the frame"))
    }
}

/// wgpu's command buffers for one half of a frame: those ahead of what the side beneath submits, and those behind.
#[derive(Default)]
struct WgpuCommands {
    ahead: Vec<wgpu::CommandBuffer>,
    behind: Vec<wgpu::CommandBuffer>,
}

struct Recorder {
    beneath: Box<dyn Record>,
    is_direct: bool,
    queue: Arc<WgpuQueue>,
}

struct Submitter {
    beneath: Box<dyn Submit>,
    carrier: Carrier,
    queue: Arc<WgpuQueue>,
}

pub(super) fn over(beneath: GraphicsSide, carrier: Carrier, queue: &Arc<WgpuQueue>) -> GraphicsSide {
    let is_direct = matches!(carrier, Carrier::Direct { .. });
    GraphicsSide {
        recorder: Box::new(Recorder { beneath: beneath.recorder, is_direct, queue: queue.clone() }),
        queue: Box::new(Submitter { beneath: beneath.queue, carrier, queue: queue.clone() }),
        ..beneath
    }
}

/// Takes one of the two lists out of each batch.
fn taken(
    batches: &mut [Batch<'_>],
    list: fn(&mut WgpuCommands) -> &mut Vec<wgpu::CommandBuffer>,
) -> Vec<wgpu::CommandBuffer> {
    let all = batches.iter_mut().filter_map(|batch| batch.encoded.of_face.as_mut()?.downcast_mut());
    all.flat_map(|wgpus| take(list(wgpus))).collect()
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

impl Record for Recorder {
    fn prepare(&mut self, plane: &mut PlaneUse, inline: bool) -> Result<()> {
        if !plane.resource.facts().is_private {
            tracked(plane).ok_or_else(|| Error::invalid("its resource is not wgpu's"))?.check_alive()?;
        }
        self.beneath.prepare(plane, inline)
    }

    unsafe fn record(&mut self, _: Commands, _: Steps, _: &Recording<'_>, _: Option<&dyn Marker>) -> Result<()> {
        Err(Error::unavailable("wgpu would not see a frame in a raw command buffer; use Device::submit_between"))
    }

    fn encode(&mut self, half: Half, steps: Steps, frame: &Recording<'_>) -> Result<Encoded> {
        let Self { beneath, queue, .. } = self;
        let (planes, mut wgpus, mut commands) = (frame.planes, WgpuCommands::default(), None);
        check_distinct(planes)?;
        if self.is_direct {
            commands = beneath.encode(half, steps, frame)?.commands;
            if steps.copy_in {
                let copy = |encoder: &mut _| planes.iter().for_each(|plane| shadow_copies::copy_in(encoder, plane));
                wgpus.ahead.push(queue.encode(copy)?);
            }
            for plane in planes.iter().filter(|plane| steps.copy_out && plane.shape.access.writes()) {
                wgpus.behind.push(queue.encode(|encoder| shadow_copies::copy_out(encoder, plane))?);
            }
        } else {
            // Each half has transitions of its own, since another thread's submission can come between the two.
            let used = planes.iter().filter(|plane| match half {
                Half::Before => steps.launch || plane.shape.access.reads(),
                Half::After => plane.shape.access.writes(),
            });
            wgpus.ahead.push(queue.encode(|encoder| make_ready(&queue.device, encoder, used.filter_map(tracked)))?);
            // SAFETY: the command buffer is open and empty, and goes to this queue right behind the transitions.
            wgpus.ahead.push(queue.encode_raw(|raw| unsafe { beneath.record(raw.into(), steps, frame, None) })?);
        }
        Ok(Encoded { commands, of_face: Some(Box::new(wgpus)) })
    }

    fn finished(&self, slot: usize, planes: &[PlaneUse]) -> Option<Duration> {
        self.beneath.finished(slot, planes)
    }
}

impl Submit for Submitter {
    unsafe fn submit(&mut self, batches: &mut [Batch<'_>], extras: &mut Extras<'_>) -> Result<u64> {
        let Self { beneath, carrier, queue } = self;
        let Some((first, rest)) = batches.split_first() else { return Ok(0) };
        let (starts, ends, wait) = (first.half == Half::Before, batches.iter().any(|batch| batch.last), first.wait);
        let waits_midway = rest.iter().any(|batch| batch.wait.is_some());
        let mut around = if let (Extras::Wgpu(around), true) = (extras, starts) { Some(around) } else { None };
        let before = around.as_mut().map(|around| take(&mut around.before)).unwrap_or_default();
        let ours = taken(batches, |wgpus| &mut wgpus.ahead);

        let Carrier::Wgpu(device) = carrier else {
            if !ours.is_empty() {
                queue.submit(before.into_iter().chain(ours))?;
            }
            // SAFETY: the batches' own command buffers are those of the side beneath.
            let progress = unsafe { beneath.submit(batches, &mut Extras::None) }?;
            // Each goes alone, so that an output that was destroyed meanwhile takes no other with it.
            for error in
                taken(batches, |wgpus| &mut wgpus.behind).into_iter().filter_map(|copy| queue.submit([copy]).err())
            {
                log::warn!("an output went while its frame was being submitted: {error}");
            }
            return Ok(progress);
        };
        // Two batches make one submission, which wgpu takes or refuses whole. They come together only if neither waits.
        if waits_midway {
            return Err(Error::invalid("wgpu cannot wait in the middle of a submission"));
        }
        // A second half that wgpu refused has failed its frame. Its wait is queued, so a retry has only to end it.
        if !ours.is_empty() {
            let after = around.filter(|_| ends).map(|around| take(&mut around.after)).unwrap_or_default();
            let commands = before.into_iter().chain(ours).chain(after);
            match wait {
                Some(wait) => queue.submit_after(raw(wait)?, commands)?,
                None => queue.submit(commands)?,
            }
        }
        for signal in batches.iter().filter_map(|batch| batch.signal) {
            queue.signal(raw(signal)?)?;
        }
        if ends { device.mark_progress() } else { Ok(0) }
    }

    fn takes(&self, extras: &Extras<'_>) -> bool {
        match extras {
            Extras::Wgpu(around) => Arc::ptr_eq(around.queue, &self.queue),
            other => matches!(other, Extras::None),
        }
    }

    /// wgpu chains its submissions with binary semaphores, and Vulkan lets none depend on a signal that is yet to come.
    /// vkd3d-proton ends up on a Vulkan queue too.
    fn can_wait_before_signal(&self) -> bool {
        matches!(self.carrier, Carrier::Direct { over_vulkan: false })
    }

    fn progress(&self) -> &dyn Semaphore {
        self.beneath.progress()
    }

    fn collect(&self, all: bool) {
        self.beneath.collect(all);
    }
}
