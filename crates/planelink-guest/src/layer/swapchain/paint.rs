//! Fills one image of a target from a drawn one, through the work if there is any.
//!
//! The semaphores that the present would wait for go to our first submission, and the present waits for our last.
//! Inline work needs no wait on the CPU. Other work can fail, so it is waited for, and the frame is shown as drawn if
//! it did.

use std::{
    error::Error,
    sync::{Arc, LazyLock},
    time::Instant,
};

use ash::{prelude::VkResult, vk};
use planelink::{ErrorKind, vulkan::Submission};
use planelink_effects::{COLOUR_SPACE, TIME};

use super::{
    annotations::{Annotations, Wanted},
    intent::{Intent, Work},
    painter::Painter,
    shared::{Last, Look, State, Swapchain},
    table::Swapchains,
    target::{Place, Target},
    text::TextBox,
};
use crate::{
    layer::{arrays::items, note_unchanged, pnext, queue::Queue},
    log::{guarded, log_once},
    signals::Blocked,
    sync::lock,
    work::{Failure, ReadyWork},
};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// The submissions for one present, of one or more swapchains.
pub struct Batch<'a> {
    swapchains: &'a Swapchains,
    /// The one that presents.
    queue: Arc<Queue>,
    /// What the next submission, or else the present, must wait for.
    waits: Vec<(vk::Semaphore, u64)>,
}

/// One frame's last submission.
#[derive(Clone, Copy)]
struct Ending {
    annotations: Option<vk::CommandBuffer>,
    finished: vk::Semaphore,
    fence: vk::Fence,
}

/// How far the work took a frame.
enum Progress {
    /// All is submitted.
    Ended,
    /// Its result is good, and these commands show it.
    Worked(Option<vk::CommandBuffer>),
    Failed {
        error: planelink::Error,
        has_started: bool,
    },
}

impl<'a> Batch<'a> {
    /// # Safety
    /// The queue is the swapchains' device's, and the semaphores are as for a present on it.
    pub unsafe fn new(swapchains: &'a Swapchains, queue: Arc<Queue>, waits: &[vk::Semaphore]) -> Self {
        Self { swapchains, queue, waits: waits.iter().map(|wait| (*wait, 0)).collect() }
    }

    pub fn waits(&self) -> Vec<vk::Semaphore> {
        self.waits.iter().map(|wait| wait.0).collect()
    }

    /// After an error the place holds no frame.
    ///
    /// # Safety
    /// The slot's image is drawn and ready to present once the semaphores are signalled, and so is the place's acquired.
    /// No commands of ours that read the slot are pending.
    pub unsafe fn paint(
        &mut self,
        swapchain: &Swapchain,
        state: &mut State,
        slot: usize,
        place: &Place,
    ) -> VkResult<()> {
        let (target, index) = (&place.target, place.index as usize);
        let unable = |why: Box<dyn Error>| {
            note_unchanged(why);
            // The program makes another swapchain, which is then its own.
            swapchain.surface.leave_alone();
            vk::Result::ERROR_OUT_OF_DATE_KHR
        };
        let mut painter = lock(&target.painter);
        let painter = self.find_painter(swapchain, state, target, &mut painter).map_err(unable)?;
        let plain = painter.plain(slot, index).map_err(unable)?;
        let Intent { work, mut look } = Intent::of(self.swapchains, swapchain, state, &painter.queue, target);
        let annotations = annotate(swapchain, state, painter, (slot, place), &look);
        let annotations =
            annotations.inspect_err(|why| _ = log_once(format_args!("nothing can be drawn over the frame: {why}")));
        let annotations = annotations.ok().flatten();
        let (finished, fence) = (target.finished[index], state.slots[slot].fence);
        let ending =
            Ending { annotations: annotations.as_ref().map(|annotations| annotations.commands), finished, fence };

        // With no semaphore, only its queue's order says that a frame is drawn.
        if self.waits.is_empty() && self.queue.raw != painter.queue.raw {
            // SAFETY: the semaphore is free, as our last commands for the slot have run.
            unsafe { self.submit(&self.queue.clone(), &[], state.slots[slot].handed, vk::Fence::null()) }?;
        }
        let run = |work| guarded(|| self.run((swapchain, state), painter, [slot, index], (&work, &mut look), ending));
        let progress = work.and_then(run).flatten();
        if !matches!(progress, Some(Progress::Ended)) {
            let shown = if let Some(Progress::Worked(shown)) = progress { shown } else { Some(plain) };
            let commands = Vec::from_iter(shown.into_iter().chain(ending.annotations));
            // SAFETY: they are this painter's commands. The semaphore is free, as its image was acquired.
            unsafe { self.submit(&painter.queue, &commands, finished, fence) }?;
        }
        state.slots[slot].pending = Some((target.clone(), annotations));
        let presented_at = state.last.as_ref().map_or_else(Instant::now, |last| last.presented_at);
        state.last = Some(Last { slot, queue: self.queue.clone(), presented_at, look });
        Ok(())
    }

    /// Ends a present that shows nothing. As after the driver's own `ERROR_OUT_OF_DATE_KHR`, its semaphores have been
    /// waited for and its fences will be signalled.
    ///
    /// # Safety
    /// `info` is the present's.
    pub unsafe fn give_up(self, info: &vk::PresentInfoKHR<'_>, code: vk::Result) -> vk::Result {
        let (waits, queue) = (self.waits(), &self.queue);
        let stages = vec![vk::PipelineStageFlags::ALL_COMMANDS; waits.len()];
        let (batch, _guard) =
            (vk::SubmitInfo::default().wait_semaphores(&waits).wait_dst_stage_mask(&stages), queue.lock());
        // SAFETY: the caller's promise. If the queue refuses these too, there is nothing more to try.
        unsafe {
            let _ = queue.device.raw.queue_submit(queue.raw, &[batch], vk::Fence::null());
            if let Some(list) = pnext::find::<vk::SwapchainPresentFenceInfoEXT<'_>>(info.p_next) {
                items(list.p_fences, list.swapchain_count)
                    .iter()
                    .for_each(|fence| _ = queue.device.raw.queue_submit(queue.raw, &[], *fence));
            }
            (0..info.swapchain_count as usize)
                .filter(|_| !info.p_results.is_null())
                .for_each(|entry| *info.p_results.add(entry) = code);
        }
        code
    }

    /// At a present the images belong to the presenting queue's family, so that is where we work if we can.
    fn find_painter<'p>(
        &self,
        swapchain: &Swapchain,
        state: &mut State,
        target: &Target,
        painter: &'p mut Option<Painter>,
    ) -> Result<&'p mut Painter, Box<dyn Error>> {
        let drawn = &swapchain.drawn;
        let can_work = |queue: &Arc<Queue>| queue.abilities.contains(drawn.method.queue());
        let may_be_any = drawn.is_shared_by_families || !can_work(&self.queue);
        let kept = state.queue.clone().filter(|kept| may_be_any || kept.family == self.queue.family);
        let others = || self.swapchains.queues.all().into_iter().find(can_work);
        let queue = kept.or_else(|| Some(self.queue.clone()).filter(can_work)).or_else(others);
        let queue = state.queue.insert(queue.ok_or("the program has no queue that can copy an image")?).clone();
        if painter.as_ref().is_some_and(|old| old.queue.raw != queue.raw) && !swapchain.wait_for_all(state) {
            std::mem::forget(painter.take());
        }
        let kept = painter.take().filter(|old| old.queue.raw == queue.raw);
        // SAFETY: the target has its images for as long as its painter, and the queue can work.
        Ok(painter.insert(kept.map_or_else(|| unsafe { Painter::new(drawn, &target.images, target.size, queue) }, Ok)?))
    }

    /// Returns how the frame is to end, unless it is to be shown plain.
    fn run(
        &mut self,
        (swapchain, state): (&Swapchain, &mut State),
        painter: &mut Painter,
        places: [usize; 2],
        (work, look): (&Work, &mut Look),
        ending: Ending,
    ) -> Option<Progress> {
        let ready = &mut *work.lease.lock();
        // The link starts some of its threads with its first frame.
        let is_first = state.last.as_ref().is_none_or(|last| last.look.work != look.work);
        let _blocked = is_first.then(Blocked::all);
        let values =
            ready.set(TIME, START.elapsed().as_secs_f32()).and(ready.set(COLOUR_SPACE, swapchain.drawn.colour_space));
        let progress = values
            .map_err(Into::into)
            .and_then(|()| self.submit_work(state, painter, places, (ready, work, is_first), ending));
        let failure = match progress {
            Ok(Progress::Failed { error, has_started }) => {
                // A consumer of the latest frame will have a result soon, which a program at rest should then show.
                look.work.take_if(|_| error.kind() == ErrorKind::Busy);
                Failure::of(&error, ready.settings, has_started)
            }
            Ok(progress) => return Some(progress),
            Err(why) => Failure::Broken(why.to_string()),
        };
        match failure {
            Failure::Expected => {}
            Failure::Transient(why) => note_unchanged(why),
            Failure::Broken(why) => {
                note_unchanged(why);
                state.engine.iter_mut().for_each(|engine| engine.abandon(work.desc));
            }
        }
        None
    }

    fn submit_work(
        &mut self,
        state: &mut State,
        painter: &mut Painter,
        [slot, index]: [usize; 2],
        (ready, work, is_first): (&mut ReadyWork, &Work, bool),
        ending: Ending,
    ) -> Result<Progress, Box<dyn Error>> {
        let (is_inline, [colour_format, output_format]) = (ready.is_inline(), work.desc.formats);
        let (colour, before) = painter.source(slot, colour_format, is_inline)?;
        let (output, after) = painter.result(index, output_format, is_inline)?;
        let bindings = [ready.planes[0].bind(&colour), ready.planes[1].bind(&output)];
        if is_first && let Ok(choice) = ready.runner.explain(&ready.link, &bindings) {
            ready.announce_route(choice.route);
        }
        let (closing, signals) = (Vec::from_iter(after.into_iter().chain(ending.annotations)), [(ending.finished, 0)]);
        let (ReadyWork { link, runner, .. }, mut has_started) = (ready, false);
        let last = runner.works().len().saturating_sub(1);
        let frame = runner.submit_by(link, |link, place, work| {
            let mut submission = Submission::new();
            if place == 0 {
                submission = submission.wait(&self.waits).before(before.as_slice());
            }
            if place == last && is_inline {
                submission = submission.after(&closing).signal(&signals).fence(ending.fence);
            }
            // SAFETY: the semaphores are as for a present, and the ending's semaphore and fence are free.
            unsafe { link.submit_with(submission, work, &bindings) }.inspect(|_| has_started = true)
        });
        if has_started {
            self.waits.clear();
        }
        let known =
            frame.and_then(
                |frame| if is_inline { Ok(frame) } else { runner.wait_until_known(link, &frame).map(|()| frame) },
            );
        Ok(match known {
            Err(error) => Progress::Failed { error, has_started },
            Ok(frame) => {
                work.desc.is_timed.then(|| state.times.add(frame));
                if is_inline {
                    self.waits.extend(signals);
                    Progress::Ended
                } else {
                    Progress::Worked(after)
                }
            }
        })
    }

    /// # Safety
    /// The commands can run on the queue, and the semaphore and the fence are free to be signalled.
    unsafe fn submit(
        &mut self,
        queue: &Queue,
        commands: &[vk::CommandBuffer],
        signal: vk::Semaphore,
        fence: vk::Fence,
    ) -> VkResult<()> {
        let (waits, signals) = (self.waits(), [signal]);
        let stages = vec![vk::PipelineStageFlags::ALL_COMMANDS; waits.len()];
        let batch = vk::SubmitInfo::default().wait_semaphores(&waits).wait_dst_stage_mask(&stages);
        let _guard = queue.lock();
        // SAFETY: the semaphores are as for a present, and the caller vouches for the rest.
        unsafe {
            queue.device.raw.queue_submit(
                queue.raw,
                &[batch.command_buffers(commands).signal_semaphores(&signals)],
                fence,
            )
        }?;
        self.waits = vec![(signal, 0)];
        Ok(())
    }
}

fn annotate(
    swapchain: &Swapchain,
    state: &mut State,
    painter: &Painter,
    (slot, Place { target, index }): (usize, &Place),
    look: &Look,
) -> Result<Option<Annotations>, Box<dyn Error>> {
    let is_saved = std::mem::replace(&mut state.saves, look.saves) != look.saves;
    let text = look.text.clone().filter(|_| target.usage.contains(vk::ImageUsageFlags::TRANSFER_DST));
    let kept = state.text.take().filter(|kept| Some(&kept.text) == text.as_ref() && kept.within == target.size);
    state.text = match (kept, text) {
        (None, Some(text)) => TextBox::new(&swapchain.device, &swapchain.drawn, text, target.size)?.map(Arc::new),
        (kept, _) => kept,
    };
    if is_saved && !target.usage.contains(vk::ImageUsageFlags::TRANSFER_SRC) {
        return Err("the swapchain cannot be read, so it is not saved".into());
    }
    let wanted = Wanted {
        saved_as: is_saved.then_some(swapchain.drawn.format),
        is_split: look.is_split,
        text: state.text.clone(),
    };
    let is_any = is_saved || wanted.is_split || wanted.text.is_some();
    // SAFETY: the usage has been checked, and the text is for this size.
    is_any.then(|| unsafe { Annotations::record(painter, slot, *index as usize, wanted) }).transpose()
}
