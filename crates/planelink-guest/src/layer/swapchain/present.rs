//! Puts the work between a program's drawing and its present.
//!
//! The semaphores that the present would wait for go to our first submission, and the present waits for our last.
//! Inline work is one submission and no wait on the CPU. Other work can fail, so it gets a copy of the frame and is
//! waited for, and the frame is shown as drawn if it did.

use std::{
    error::Error,
    sync::{Arc, LazyLock},
    time::Instant,
};

use ash::{
    prelude::VkResult,
    vk::{self, Handle},
};
use planelink::vulkan::Submission;
use planelink_effects::{COLOUR_SPACE, TIME};

use super::{
    formats,
    resources::FrameResources,
    table::{Swapchain, Swapchains},
};
use crate::{
    layer::{
        arrays::items,
        note_unchanged,
        pnext::{self, OwnedChain},
        queue::{Queue, Queues},
    },
    log::{guarded, log_once},
    settings::{self, Settings},
    switch,
    sync::lock,
    work::{Engine, Failure, FrameDesc, ReadyWork},
};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// One present, of one or more swapchains. Only [`present`] makes one, so its handles are valid for that call.
struct Present<'a> {
    swapchains: &'a Swapchains,
    queues: &'a Queues,
    settings: &'static Settings,
    /// What the next submission, or else the present, must wait for.
    waits: Vec<(vk::Semaphore, u64)>,
    queue: Arc<Queue>,
    has_submitted: bool,
}

/// # Safety
/// As for `vkQueuePresentKHR`, on the device that has these swapchains and queues.
pub unsafe fn present(
    swapchains: &Swapchains,
    queues: &Queues,
    queue: vk::Queue,
    info: &vk::PresentInfoKHR<'_>,
) -> vk::Result {
    // SAFETY: the caller's promise. What `ours` points to outlives the last call.
    unsafe {
        let next = |info| queues.locked(queue, || (swapchains.device.swapchain.queue_present_khr)(queue, info));
        let is_on = switch::is_on();
        let settings = settings::current().filter(|settings| is_on || settings.scale > 1.0);
        let Some((settings, queue)) = settings.and_then(|settings| Some((settings, queues.get(queue)?))) else {
            return next(info);
        };
        let waits = items(info.p_wait_semaphores, info.wait_semaphore_count).iter().map(|wait| (*wait, 0)).collect();
        let mut present = Present { swapchains, queues, settings, waits, queue, has_submitted: false };
        let handles = items(info.p_swapchains, info.swapchain_count);
        for (handle, index) in handles.iter().zip(items(info.p_image_indices, info.swapchain_count)) {
            let Some(swapchain) = swapchains.get(*handle) else { continue };
            let swapchain = &mut *lock(&swapchain);
            match guarded(|| present.frame(swapchain, *index as usize, is_on)) {
                Some(Ok(())) => {}
                Some(Err(code)) => return code,
                None => swapchain.is_done = true,
            }
        }
        if !present.has_submitted {
            return next(info);
        }
        let waits = Vec::from_iter(present.waits.iter().map(|wait| wait.0));
        let mut ours = info.wait_semaphores(&waits);
        // The work can change texels outside the regions that the program changed.
        let regions = pnext::find::<vk::PresentRegionsKHR<'_>>(info.p_next);
        let mut rest = regions.and_then(|regions| OwnedChain::without(info.p_next, Some(regions.s_type)).ok());
        ours.p_next = rest.as_mut().map_or(info.p_next, OwnedChain::first);
        next(&ours)
    }
}

impl Present<'_> {
    /// An error is the driver's refusal of a submission, after which the frame cannot be presented.
    fn frame(&mut self, swapchain: &mut Swapchain, index: usize, is_on: bool) -> VkResult<()> {
        let has_work = is_on && !swapchain.is_done;
        if !has_work && !swapchain.images.are_scaled() {
            return Ok(());
        }
        if let Err(why) = self.find_resources(swapchain) {
            note_unchanged(why);
            swapchain.is_done = true;
            return Ok(());
        }
        let is_shown = has_work && self.with_work(swapchain, index)?;
        match &mut swapchain.resources {
            Some(resources) if !is_shown && swapchain.images.are_scaled() => {
                self.hand_over(resources, index)?;
                // SAFETY: they are this image's commands.
                unsafe { self.finish(resources, index, resources.frames[index].plain) }
            }
            _ => Ok(()),
        }
    }

    /// At a present the images belong to the presenting queue's family, so that is where we work if we can.
    fn find_resources(
        &self,
        Swapchain { images, resources, objects, .. }: &mut Swapchain,
    ) -> Result<(), Box<dyn Error>> {
        let can_work = |queue: &Queue| queue.abilities.contains(images.method.queue());
        let may_be_any = images.is_shared_by_families || !can_work(&self.queue);
        if resources.as_ref().is_some_and(|resources| may_be_any || resources.queue().family == self.queue.family) {
            return Ok(());
        }
        let queue = match can_work(&self.queue) {
            true => Some(self.queue.clone()),
            false if images.is_shared_by_families || images.are_scaled() => {
                self.queues.all().into_iter().find(|queue| can_work(queue))
            }
            false => None,
        };
        let (queue, lasting) =
            queue.zip(objects.as_mut()).ok_or("the program presents from a queue that can do nothing else")?;
        if let Some(old) = resources.take().filter(|old| !old.wait()) {
            std::mem::forget(old);
        }
        // SAFETY: the swapchain has its images and its objects for as long as its resources, and the queue can work.
        *resources = Some(unsafe { FrameResources::new(images, queue, lasting) }?);
        Ok(())
    }

    /// Returns whether the frame is ready to present, with the work's result or without.
    fn with_work(&mut self, swapchain: &mut Swapchain, index: usize) -> VkResult<bool> {
        let Swapchain { images, resources: Some(resources), engine, is_done, .. } = swapchain else { return Ok(false) };
        let queue = resources.queue().clone();
        let (Some(format), Ok(gpu)) =
            (formats::of_planes(images.format), queue.gpu().inspect_err(|why| note_unchanged(why)))
        else {
            *is_done = true;
            return Ok(false);
        };
        let was_ready = engine.as_ref().is_some_and(Engine::is_ready);
        let Some(engine) = self.engine(engine, was_ready) else { return Ok(false) };
        let [input, output] = [images.drawn_size, images.shown_size].map(|size| [size.width, size.height]);
        let desc = FrameDesc { queue: queue.raw.as_raw(), format, input, output };
        let open = || {
            let gpu = gpu.clone();
            move |options| gpu.link(options)
        };
        let Some((lease, is_new)) = engine.ready(desc, open) else { return Ok(false) };
        let ready = &mut *lease.lock();
        if resources.planes.is_none()
            && let Err(why) = resources.make_planes(format)
        {
            note_unchanged(why);
            *is_done = true;
            return Ok(false);
        }
        if let Some(planes) =
            resources.planes.as_mut().filter(|planes| is_new || !was_ready || planes.is_inline.is_none())
        {
            let bindings = [ready.planes[0].bind(&planes.colour), ready.planes[1].bind(&planes.output)];
            let route = ready.runner.explain(&ready.link, &bindings).map(|choice| choice.route);
            planes.is_inline = Some(route.is_ok() && ready.runner.inline_work().is_some());
            route.into_iter().for_each(|route| log_once(ready.describe(route)));
        }
        self.hand_over(resources, index)?;
        let set = ready.set(TIME, START.elapsed().as_secs_f32()).and(ready.set(COLOUR_SPACE, images.colour_space));
        let (is_shown, outcome) = match set {
            Ok(()) => self.run(resources, index, ready)?,
            Err(error) => (false, Err(error)),
        };
        match outcome.err().map(|error| Failure::of(&error, self.settings, is_shown)) {
            None | Some(Failure::Expected) => {}
            Some(Failure::Transient(why)) => note_unchanged(why),
            Some(Failure::Permanent(why)) => {
                note_unchanged(why);
                engine.abandon(desc);
            }
        }
        Ok(is_shown)
    }

    /// A window that has no work takes that of one which has closed, and with it the name that is published.
    fn engine<'e>(&self, current: &'e mut Option<Engine>, is_ready: bool) -> Option<&'e mut Engine> {
        if !is_ready {
            let mut spare = lock(&self.swapchains.spare_engines);
            let found =
                spare.iter().position(Engine::is_ready).or(spare.len().checked_sub(1).filter(|_| current.is_none()));
            if let Some(found) = found.map(|place| spare.swap_remove(place)) {
                spare.extend(current.replace(found));
            }
        }
        if current.is_none() {
            *current = Engine::new(self.settings).inspect_err(|error| note_unchanged(error)).ok();
        }
        current.as_mut()
    }

    /// Returns whether anything was submitted, and how the work ended as far as is known.
    fn run(
        &mut self,
        resources: &mut FrameResources,
        index: usize,
        ready: &mut ReadyWork,
    ) -> VkResult<(bool, planelink::Result<()>)> {
        let (colour, output, finished) = (ready.planes[0], ready.planes[1], resources.frames[index].finished);
        let ReadyWork { link, runner, .. } = ready;
        let Some(planes) = &resources.planes else { return Ok((false, Ok(()))) };
        let (around, start) = (&planes.frames[index], Submission::new().wait(&self.waits));
        let (before, after, after_failure) = ([around.before], around.after, around.after_failure);
        if let Some(work) = runner.inline_work().filter(|_| planes.is_inline == Some(true)) {
            let (before, source, target, after) = match around.direct.clone() {
                Some(direct) => (&[][..], direct.colour, direct.output, direct.after),
                None => (&before[..], planes.colour.clone(), planes.output.clone(), Some(after)),
            };
            let signals = [(finished, 0)];
            let submitted = resources.fenced(|fence| {
                let whole = start.before(before).after(after.as_slice()).signal(&signals).fence(fence);
                // SAFETY: the program's semaphores are as for its present, and ours is free as its image was acquired.
                unsafe { link.submit_with(whole, work, &[colour.bind(&source), output.bind(&target)]) }
            })?;
            if submitted.is_ok() {
                self.note_submitted(Some(finished));
            }
            return Ok((submitted.is_ok(), submitted.map(drop)));
        }
        let bindings = [colour.bind(&planes.colour), output.bind(&planes.output)];
        let mut has_begun = false;
        let frame = runner.submit_by(link, |link, place, work| {
            let first = if place == 0 { start.before(&before) } else { Submission::new() };
            // SAFETY: as above.
            unsafe { link.submit_with(first, work, &bindings) }.inspect(|_| has_begun = true)
        });
        if !has_begun {
            return Ok((false, frame.map(drop)));
        }
        self.note_submitted(None);
        // Such work can fail, and its output is shown only once it is known to be good.
        let outcome = guarded(|| runner.wait_until_known(link, &frame?));
        // SAFETY: they are this image's commands.
        unsafe { self.finish(resources, index, if matches!(outcome, Some(Ok(()))) { after } else { after_failure }) }?;
        Ok((true, outcome.unwrap_or(Ok(()))))
    }

    /// With no semaphore, only its queue's order says that a frame is drawn.
    fn hand_over(&mut self, resources: &FrameResources, index: usize) -> VkResult<()> {
        if self.waits.is_empty() && self.queue.raw != resources.queue().raw {
            let handed = resources.frames[index].handed;
            // SAFETY: the semaphore is free, as its image was acquired.
            unsafe { self.submit(&self.queue, &[], handed, vk::Fence::null()) }?;
            self.note_submitted(Some(handed));
        }
        Ok(())
    }

    /// # Safety
    /// The commands are among those that the resources have for this image.
    unsafe fn finish(
        &mut self,
        resources: &mut FrameResources,
        index: usize,
        commands: vk::CommandBuffer,
    ) -> VkResult<()> {
        let (queue, finished) = (resources.queue().clone(), resources.frames[index].finished);
        // SAFETY: the caller's promise, and the semaphore is free, as its image was acquired.
        resources.fenced(|fence| unsafe { self.submit(&queue, &[commands], finished, fence) })??;
        self.note_submitted(Some(finished));
        Ok(())
    }

    /// # Safety
    /// The commands can run on the queue, and the semaphore and the fence are free to be signalled.
    unsafe fn submit(
        &self,
        queue: &Queue,
        commands: &[vk::CommandBuffer],
        signal: vk::Semaphore,
        fence: vk::Fence,
    ) -> VkResult<()> {
        let (waits, signals) = (Vec::from_iter(self.waits.iter().map(|wait| wait.0)), [signal]);
        let stages = vec![vk::PipelineStageFlags::ALL_COMMANDS; waits.len()];
        let batch = vk::SubmitInfo::default().wait_semaphores(&waits).wait_dst_stage_mask(&stages);
        let _guard = queue.lock();
        // SAFETY: the program's semaphores are as for its present, and the caller vouches for the rest.
        unsafe {
            queue.device.raw.queue_submit(
                queue.raw,
                &[batch.command_buffers(commands).signal_semaphores(&signals)],
                fence,
            )
        }
    }

    fn note_submitted(&mut self, signal: Option<vk::Semaphore>) {
        self.waits.clear();
        self.waits.extend(signal.map(|semaphore| (semaphore, 0)));
        self.has_submitted = true;
    }
}
