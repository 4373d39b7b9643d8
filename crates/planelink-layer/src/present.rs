//! Puts the work between a program's drawing and its present.

use std::{
    error::Error,
    sync::{Arc, LazyLock},
    time::Instant,
};

use ash::{
    prelude::VkResult,
    vk::{self, Handle},
};
use planelink::{Synchronization, vulkan::Submission};
use planelink_guest::{Engine, Runner, Settings, Shape, guarded, lock};

use crate::{
    NOTES, SETTINGS, chain,
    device::{self, Device},
    formats, items, note_unchanged,
    queue::Queue,
    stage::Stage,
    swapchain::Swapchain,
    switch,
};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// One present, of one or more swapchains.
struct Present<'a> {
    device: &'a Device,
    settings: &'static Settings,
    /// What the next submission, or else the present, must wait for.
    waits: Vec<(vk::Semaphore, u64)>,
    queue: Arc<Queue>,
    has_submitted: bool,
}

pub unsafe extern "system" fn present(queue: vk::Queue, info: *const vk::PresentInfoKHR<'_>) -> vk::Result {
    // SAFETY: Vulkan's contract. What `ours` points to outlives the last call.
    unsafe {
        let Some(device) = device::ALL.get(queue) else { return vk::Result::ERROR_UNKNOWN };
        let next = |info| device.in_turn(queue, || (device.swapchain.queue_present_khr)(queue, info));
        let (info, is_on) = (&*info, switch::is_on());
        let settings = SETTINGS.as_ref().filter(|settings| is_on || settings.scale > 1.0);
        let Some((settings, own_queue)) = settings.and_then(|settings| Some((settings, device.queue(queue)?))) else {
            return next(info);
        };
        let waits = items(info.p_wait_semaphores, info.wait_semaphore_count).iter().map(|wait| (*wait, 0)).collect();
        let mut present = Present { device: &device, settings, waits, queue: own_queue, has_submitted: false };
        let swapchains = items(info.p_swapchains, info.swapchain_count);
        for (handle, index) in swapchains.iter().zip(items(info.p_image_indices, info.swapchain_count)) {
            let Some(swapchain) = device.swapchain(*handle) else { continue };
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
        let regions = chain::find::<vk::PresentRegionsKHR<'_>>(info.p_next);
        let mut rest = regions.and_then(|regions| chain::Copy::without(info.p_next, Some(regions.s_type)).ok());
        ours.p_next = rest.as_mut().map_or(info.p_next, chain::Copy::first);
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
        if let Err(why) = self.find_stage(swapchain) {
            note_unchanged(why);
            swapchain.is_done = true;
            return Ok(());
        }
        let is_shown = has_work && self.with_work(swapchain, index)?;
        match &mut swapchain.stage {
            Some(stage) if !is_shown && swapchain.images.are_scaled() => {
                self.hand_over(stage, index)?;
                self.finish(stage, index, stage.frames[index].plain)
            }
            _ => Ok(()),
        }
    }

    /// At a present the images belong to the presenting queue's family, so that is where we work if we can.
    fn find_stage(&self, Swapchain { images, stage, objects, .. }: &mut Swapchain) -> Result<(), Box<dyn Error>> {
        let can_work = |queue: &Queue| queue.abilities.contains(images.means.queue());
        let may_be_any = images.is_shared_by_families || !can_work(&self.queue);
        if stage.as_ref().is_some_and(|stage| may_be_any || stage.queue.family == self.queue.family) {
            return Ok(());
        }
        let queue = match can_work(&self.queue) {
            true => Some(self.queue.clone()),
            false if images.is_shared_by_families || images.are_scaled() => {
                lock(&self.device.queues).iter().find(|queue| can_work(queue)).cloned()
            }
            false => None,
        };
        let (queue, lasting) =
            queue.zip(objects.as_mut()).ok_or("the program presents from a queue that can do nothing else")?;
        if let Some(old) = stage.take().filter(|old| !old.wait(self.device)) {
            std::mem::forget(old);
        }
        *stage = Some(Stage::new(self.device, images, queue, lasting)?);
        Ok(())
    }

    /// Returns whether the frame is ready to present, with the work's result or without.
    fn with_work(&mut self, swapchain: &mut Swapchain, index: usize) -> VkResult<bool> {
        let Swapchain { images, stage: Some(stage), engine, is_done, .. } = swapchain else { return Ok(false) };
        let (queue, device) = (stage.queue.clone(), self.device);
        let (Some(format), Ok(gpu)) =
            (formats::of_planes(images.format), queue.borrowed(device).inspect_err(|why| note_unchanged(why)))
        else {
            *is_done = true;
            return Ok(false);
        };
        let was_ready = engine.as_ref().is_some_and(Engine::is_ready);
        let Some(engine) = self.engine(engine, was_ready) else { return Ok(false) };
        let shape =
            Shape { queue: queue.raw.as_raw(), format, sizes: images.sizes.map(|size| [size.width, size.height]) };
        let open = || {
            let gpu = gpu.clone();
            move |options| gpu.link(options)
        };
        let Some((lease, is_new)) = engine.runner(shape, open) else { return Ok(false) };
        let runner = &mut *lease.lock();
        if stage.planes.is_none()
            && let Err(why) = stage.make_planes(device, gpu, images, format)
        {
            note_unchanged(why);
            *is_done = true;
            return Ok(false);
        }
        if let Some(planes) = stage.planes.as_mut().filter(|planes| is_new || !was_ready || planes.is_inline.is_none())
        {
            let bindings = [runner.planes[0].bind(&planes.colour), runner.planes[1].bind(&planes.output)];
            let route = runner.link.explain(&runner.work, &bindings).map(|choice| choice.route);
            planes.is_inline = Some(route.as_ref().is_ok_and(|route| route.sync() == Synchronization::Inline));
            route.into_iter().for_each(|route| NOTES.log(runner.describe(route)));
        }
        self.hand_over(stage, index)?;
        let set =
            runner.set("time", START.elapsed().as_secs_f32()).and(runner.set("colour_space", images.colour_space));
        let (is_shown, outcome) = match set {
            Ok(()) => self.run(stage, index, runner)?,
            Err(error) => (false, Err(error)),
        };
        if let Some((why, is_lasting)) = outcome.err().and_then(|error| self.settings.judge(&error, is_shown)) {
            note_unchanged(why);
            if is_lasting {
                engine.abandon(shape);
            }
        }
        Ok(is_shown)
    }

    /// A window that has no work takes that of one which has closed, and with it the name that is published.
    fn engine<'e>(&self, own: &'e mut Option<Engine>, is_ready: bool) -> Option<&'e mut Engine> {
        if !is_ready {
            let mut spare = lock(&self.device.spare_engines);
            let found =
                spare.iter().position(Engine::is_ready).or(spare.len().checked_sub(1).filter(|_| own.is_none()));
            if let Some(found) = found.map(|place| spare.swap_remove(place)) {
                spare.extend(own.replace(found));
            }
        }
        if own.is_none() {
            *own = Engine::new(self.settings).inspect_err(|error| note_unchanged(error)).ok();
        }
        own.as_mut()
    }

    /// Returns whether anything was submitted, and how the work ended as far as is known.
    fn run(&mut self, stage: &mut Stage, index: usize, runner: &mut Runner) -> VkResult<(bool, planelink::Result<()>)> {
        let (colour, output, finished) = (runner.planes[0], runner.planes[1], stage.frames[index].finished);
        let Runner { link, work, .. } = runner;
        let Some(planes) = &stage.planes else { return Ok((false, Ok(()))) };
        let (around, start) = (&planes.frames[index], Submission::new().wait(&self.waits));
        let (before, after, after_failure) = ([around.before], around.after, around.after_failure);
        if planes.is_inline == Some(true) {
            let (before, source, target, after) = match around.direct.clone() {
                Some(direct) => (&[][..], direct.colour, direct.output, direct.after),
                None => (&before[..], planes.colour.clone(), planes.output.clone(), Some(after)),
            };
            let signals = [(finished, 0)];
            let submitted = stage.fenced(self.device, |fence| {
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
        // SAFETY: as above.
        let frame = match unsafe { link.submit_with(start.before(&before), work, &bindings) } {
            Ok(frame) => frame,
            Err(error) => return Ok((false, Err(error))),
        };
        self.note_submitted(None);
        // Such work can fail, and its output is shown only once it is known to be good.
        let outcome = guarded(|| runner.wait(frame));
        self.finish(stage, index, if matches!(outcome, Some(Ok(()))) { after } else { after_failure })?;
        Ok((true, outcome.unwrap_or(Ok(()))))
    }

    /// With no semaphore, only its queue's order says that a frame is drawn.
    fn hand_over(&mut self, stage: &Stage, index: usize) -> VkResult<()> {
        if self.waits.is_empty() && self.queue.raw != stage.queue.raw {
            let handed = stage.frames[index].handed;
            self.submit(&self.queue, &[], handed, vk::Fence::null())?;
            self.note_submitted(Some(handed));
        }
        Ok(())
    }

    fn finish(&mut self, stage: &mut Stage, index: usize, commands: vk::CommandBuffer) -> VkResult<()> {
        let (queue, finished) = (stage.queue.clone(), stage.frames[index].finished);
        stage.fenced(self.device, |fence| self.submit(&queue, &[commands], finished, fence))??;
        self.note_submitted(Some(finished));
        Ok(())
    }

    fn submit(
        &self,
        queue: &Queue,
        commands: &[vk::CommandBuffer],
        signal: vk::Semaphore,
        fence: vk::Fence,
    ) -> VkResult<()> {
        let (waits, signals) = (Vec::from_iter(self.waits.iter().map(|wait| wait.0)), [signal]);
        let stages = vec![vk::PipelineStageFlags::ALL_COMMANDS; waits.len()];
        let batch = vk::SubmitInfo::default().wait_semaphores(&waits).wait_dst_stage_mask(&stages);
        let _turn = lock(&queue.turn);
        // SAFETY: the program's semaphores are as for its present, and ours is free as its image was acquired.
        unsafe {
            self.device.raw.queue_submit(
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
