//! The user's work on one feature's textures, and the three ways in which a frame goes through it.
//!
//! A frame is recorded whole, or is run between two submissions, or is started after one and finished before the next.
//! Each way sets the frame's values and counts the history's age, which starts anew after any frame that the work missed.

use std::{
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use planelink::{Binding, Delivery, ErrorKind, FrameId, Link, Plane, Rect, Status, Ticket, Work};
use planelink_effects::{COLOUR_SPACE, Input, Loaded, TIME, temporal};

use super::{
    Fault,
    gpu::{Commands, Intermediate, Queue, Texture, for_link},
    note_plain,
    passes::{self, Textures},
};
use crate::{
    settings::Settings,
    sync::lock,
    work::{FRAMES_IN_FLIGHT, Failure, FrameDesc, Lease, ReadyWork},
};

/// What the work is told of one evaluation.
#[derive(Clone, Copy)]
pub struct Frame {
    pub render: [u32; 2],
    pub jitter: [f32; 2],
    pub history_gain: f32,
    pub sharpness: f32,
    pub is_hdr: bool,
    pub has_alpha: bool,
    pub reset: bool,
}

pub struct Upscaler {
    pub lease: Arc<Lease>,
    pub textures: Arc<Textures>,
    pub queue: Arc<Queue>,
    pub desc: FrameDesc,
    pub is_inline: bool,
    /// Work that knows nothing of jitter would show it as shaking.
    pub wants_jitter: bool,
    /// Its work should be given up.
    pub has_failed: AtomicBool,
    settings: &'static Settings,
    result: OnceLock<Arc<Intermediate>>,
    started: Instant,
    frames: Mutex<Frames>,
}

#[derive(Default)]
struct Frames {
    age: u32,
    /// Inline frames that may not have ended.
    recorded: Vec<FrameId>,
    /// The late frame whose work has been started.
    late: Option<Ticket>,
}

fn bind<'a>(
    planes: &[Plane],
    textures: &'a Textures,
    render: [u32; 2],
    output: (&'a Texture, Rect),
) -> [Binding<'a>; 5] {
    let input = |plane: Plane, index: usize, [width, height]: [u32; 2]| {
        plane.bind(&textures.inputs[index].texture).rect(Rect::new(0, 0, width, height))
    };
    [
        input(planes[0], 0, render),
        planes[1].bind(output.0).rect(output.1),
        input(planes[2], 1, render),
        input(planes[3], 2, render),
        input(planes[4], 3, [1, 1]),
    ]
}

fn wants_jitter(effect: &Loaded) -> bool {
    let description = effect.description();
    description.takes_any_value
        || description.value(temporal::JITTER).is_some()
        || description.inputs.contains(&Input::Motion)
}

impl Upscaler {
    pub fn new(
        lease: Arc<Lease>,
        (queue, desc): (Arc<Queue>, FrameDesc),
        textures: Arc<Textures>,
        output: (&Texture, Rect),
    ) -> Result<Self, Fault> {
        let (is_inline, wants_jitter, settings) = {
            let ready = &*lease.lock();
            let route = ready.runner.explain(&ready.link, &bind(&ready.planes, &textures, desc.input, output))?.route;
            ready.announce_route(route);
            (
                ready.runner.inline_work().is_some(),
                ready.runner.chain().effects().iter().any(wants_jitter),
                ready.settings,
            )
        };
        let (has_failed, result, started, frames) = (false.into(), OnceLock::new(), Instant::now(), Mutex::default());
        Ok(Self {
            lease,
            textures,
            queue,
            desc,
            is_inline,
            wants_jitter,
            has_failed,
            settings,
            result,
            started,
            frames,
        })
    }

    /// Made when a frame is first late.
    pub fn result(&self) -> Result<&Arc<Intermediate>, Fault> {
        if let Some(result) = self.result.get() {
            return Ok(result);
        }
        let made = passes::result_image(&self.queue, self.desc.formats[1], self.desc.output)?;
        Ok(self.result.get_or_init(|| made))
    }

    fn set_values(&self, ready: &mut ReadyWork, frames: &mut Frames, frame: &Frame) -> planelink::Result<()> {
        let age = if frame.reset { 0 } else { frames.age };
        // 0 would discard the history, and the pages of `temporal` take turns by the lowest bit.
        frames.age = age.checked_add(1).unwrap_or(2);
        ready.set(TIME, self.started.elapsed().as_secs_f32())?;
        ready.set(COLOUR_SPACE, f32::from(u8::from(frame.is_hdr)))?;
        ready.set("reset", u32::from(age == 0))?;
        ready.set(temporal::AGE, age)?;
        ready.set(temporal::JITTER, frame.jitter)?;
        ready.set(temporal::HISTORY_GAIN, frame.history_gain)?;
        ready.set(temporal::SHARPNESS, frame.sharpness)?;
        ready.set(temporal::ALPHA, f32::from(u8::from(frame.has_alpha)))
    }

    /// Logs a frame's failure if that is news, and has the history start anew.
    fn check<T>(&self, frames: &mut Frames, has_started: bool, outcome: planelink::Result<T>) -> Option<T> {
        let Err(error) = outcome else { return outcome.ok() };
        let failure = Failure::of(&error, self.settings, has_started);
        self.has_failed.fetch_or(matches!(failure, Failure::Broken(_)), Ordering::Relaxed);
        if let Failure::Transient(why) | Failure::Broken(why) = failure {
            note_plain(why);
            frames.age = 0;
        }
        // The next consumer has seen none of the frames so far.
        if error.kind() == ErrorKind::Disconnected {
            frames.age = 0;
        }
        None
    }

    /// Records a whole frame.
    ///
    /// # Safety
    /// The commands are open, and have prepared the textures. The ticket is discarded unless they are submitted.
    pub unsafe fn record(&self, commands: Commands, frame: &Frame, output: (&Texture, Rect)) -> Option<Ticket> {
        let (frames, ready) = (&mut *lock(&self.frames), &mut *self.lease.lock());
        if !self.queue.is_held() {
            ready.cancel_discarded();
        }
        if frames.recorded.len() >= FRAMES_IN_FLIGHT {
            frames.recorded.retain(|frame| matches!(ready.link.status(*frame), Ok(Status::Pending)));
        }
        // The link would wait for a slot, which only the game's next submission can free.
        if frames.recorded.len() >= FRAMES_IN_FLIGHT {
            note_plain(format_args!("the game has recorded {FRAMES_IN_FLIGHT} evaluations that have not run"));
            frames.age = 0;
            return None;
        }
        let recorded = self.set_values(ready, frames, frame).and_then(|()| {
            let bindings = bind(&ready.planes, &self.textures, frame.render, output);
            let work = ready
                .runner
                .inline_work()
                .ok_or_else(|| planelink::Error::new(ErrorKind::Invalid, "the work is not inline"))?;
            // SAFETY: the caller's promise.
            unsafe { ready.link.record(for_link(commands), work, &bindings) }
        });
        self.check(frames, false, recorded).inspect(|ticket| frames.recorded.push(ticket.frame()))
    }

    /// Gives up a recorded frame whose commands will never be submitted.
    pub fn discard(&self, ticket: Ticket, frame: &Frame) {
        let frames = &mut *lock(&self.frames);
        if frames.recorded.last() == Some(&ticket.frame()) && !frame.reset {
            frames.age = frames.age.saturating_sub(1);
        } else if frame.reset {
            frames.age = 0;
        }
        self.lease.lock().discarded.push(ticket);
    }

    /// Follows the submission of a recorded frame.
    pub fn tidy(&self) {
        if !self.queue.is_held() {
            let ready = &mut *self.lease.lock();
            ready.cancel_discarded();
            ready.link.tidy();
        }
    }

    fn can_submit_to(&self, queue: &Queue) -> bool {
        let is_held = queue.is_held();
        if is_held {
            note_plain("a queue waits for a signal that the game has yet to give, so the work cannot be waited for");
        }
        std::ptr::eq(queue, &*self.queue) && !is_held && !self.has_failed.load(Ordering::Relaxed)
    }

    /// Runs a frame after all that has been submitted. Returns whether the output is good.
    pub fn run(&self, queue: &Queue, frame: &Frame, output: (&Texture, Rect)) -> bool {
        let (frames, ready) = (&mut *lock(&self.frames), &mut *self.lease.lock());
        if !self.can_submit_to(queue) {
            frames.age = 0;
            return false;
        }
        ready.discarded.extend(frames.late.take());
        ready.cancel_discarded();
        let submitted = self.set_values(ready, frames, frame).and_then(|()| {
            ready.runner.submit(&mut ready.link, &bind(&ready.planes, &self.textures, frame.render, output))
        });
        let frame = self.check(frames, false, submitted);
        frame
            .and_then(|frame| self.check(frames, true, ready.runner.wait_until_known(&mut ready.link, &frame)))
            .is_some()
    }

    /// Starts a late frame's work after all that has been submitted. The queue goes on meanwhile.
    pub fn start_late(&self, queue: &Queue, frame: &Frame) -> Result<(), Fault> {
        let (frames, ready) = (&mut *lock(&self.frames), &mut *self.lease.lock());
        if !self.can_submit_to(queue) {
            frames.age = 0;
            return Ok(());
        }
        ready.discarded.extend(frames.late.take());
        ready.cancel_discarded();
        let (result, [width, height]) = (self.result()?, self.desc.output);
        let bindings =
            bind(&ready.planes, &self.textures, frame.render, (&result.texture, Rect::new(0, 0, width, height)));
        let mut recorded = None;
        let submitted = queue.run(|commands| {
            let last = ready.runner.works().len().saturating_sub(1);
            // Only the last work of a chain is late. The others go ahead of these commands.
            let hand_over = |link: &mut Link, index, work: &Work| {
                if index < last {
                    let frame = link.submit(work, &bindings)?;
                    return if work.is_inline() { Ok(frame) } else { link.wait(frame).map(|_| frame) };
                }
                // SAFETY: the commands are open, and the ticket is cancelled unless they are submitted.
                let ticket = unsafe { link.record_inputs(for_link(commands), work, &bindings, Delivery::Late) }?;
                Ok(recorded.insert(ticket).frame())
            };
            let outcome =
                self.set_values(ready, frames, frame).and_then(|()| ready.runner.submit_by(&mut ready.link, hand_over));
            self.check(frames, false, outcome);
            Ok(self.textures.clone())
        });
        let Some(ticket) = recorded else { return submitted };
        let has_started = submitted.is_ok() && self.check(frames, true, ready.link.start_work(&ticket)).is_some();
        if has_started {
            frames.late = Some(ticket)
        } else {
            ready.discarded.push(ticket)
        }
        submitted
    }

    /// Ends the late frame, if there is one, and tells the commands that are submitted next whether it left a result.
    pub fn finish_late(&self, queue: &Queue) -> Result<(), Fault> {
        let (frames, ready) = (&mut *lock(&self.frames), &mut *self.lease.lock());
        let ticket = frames.late.take_if(|_| self.can_submit_to(queue));
        let is_good = ticket.as_ref().is_some_and(|ticket| {
            let ended = ready.link.wait_for_work(ticket).and_then(|()| ready.link.join_work(ticket));
            self.check(frames, true, ended).is_some()
        });
        let mut has_result = false;
        let submitted = queue.run(|commands| {
            // SAFETY: the commands are open, and the work has been joined.
            unsafe {
                if let Some(ticket) = ticket.as_ref().filter(|_| is_good) {
                    let recorded = ready.link.record_outputs(for_link(commands), ticket, &[]);
                    has_result = self.check(frames, true, recorded).is_some();
                }
                let marked = queue.passes.record(commands, &passes::mark(&self.textures, has_result))?;
                Ok((marked, self.textures.clone(), self.result.get().cloned()))
            }
        });
        ready.discarded.extend(ticket.filter(|_| !has_result || submitted.is_err()));
        submitted
    }
}

impl Drop for Upscaler {
    fn drop(&mut self) {
        let late = lock(&self.frames).late.take();
        self.lease.lock().discarded.extend(late);
    }
}
