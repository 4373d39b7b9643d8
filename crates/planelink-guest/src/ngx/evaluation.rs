//! An evaluation that has been recorded into a game's list, and what it does as that list is submitted or reset.
//!
//! Its [`Schedule`] says when the work runs. A list can be submitted late, more than once or never, so an evaluation
//! owns what its commands name, and one that is dropped unsubmitted takes its frame back out of the history.

use std::sync::{
    Arc, Mutex, Weak,
    atomic::{AtomicBool, Ordering},
};

use planelink::Ticket;

use super::{
    Fault,
    gpu::{Descriptors, Intermediate, Queue},
    note_plain,
    passes::{self, Previous, Textures},
    request::Request,
    upscaler::{Frame, Upscaler},
};
use crate::{log::guarded, sync::lock};

/// What passes between a feature and its evaluations, which may outlive it.
#[derive(Default)]
pub struct History {
    /// Where the game last submitted one.
    pub queue: Weak<Queue>,
    pub recorded: u64,
    /// `None` after a frame that the work did not get.
    pub previous: Option<Previous>,
}

/// When an evaluation's work runs.
pub enum Schedule {
    /// Never: the list scales the colour.
    Plain,
    /// The list runs the work, and so must keep it.
    Inline { upscaler: Arc<Upscaler>, frame: Frame, ticket: Option<Ticket> },
    /// The list is cut here, and the work runs between its pieces.
    Split { upscaler: Weak<Upscaler>, frame: Frame, request: Box<Request> },
    /// The list shows the last frame's result, and the work runs after it.
    Late { upscaler: Weak<Upscaler>, frame: Frame },
}

/// It lives until its list has been reset and has finished running.
pub struct Evaluation {
    pub schedule: Schedule,
    pub used: Used,
    history: Arc<Mutex<History>>,
    /// How many the history had recorded before this one.
    number: u64,
    previous: Option<Previous>,
    is_submitted: AtomicBool,
}

/// What the recorded commands name.
#[derive(Default)]
pub struct Used {
    pub descriptors: Vec<Descriptors>,
    pub textures: Option<Arc<Textures>>,
    pub result: Option<Arc<Intermediate>>,
}

fn report(step: impl FnOnce() -> Result<(), Fault>) {
    guarded(|| step().map_err(note_plain));
}

impl Evaluation {
    pub fn new(history: &Arc<Mutex<History>>) -> Self {
        let mut state = lock(history);
        let (number, previous) = (state.recorded, state.previous.take());
        state.recorded += 1;
        Self {
            schedule: Schedule::Plain,
            used: Used::default(),
            history: history.clone(),
            number,
            previous,
            is_submitted: false.into(),
        }
    }

    pub fn previous(&self) -> Option<Previous> {
        self.previous
    }

    /// Calls `submit`, which submits the lists that have these evaluations, and returns whether it could.
    pub fn around(evaluations: &[Arc<Self>], queue: &Arc<Queue>, submit: impl FnOnce() -> bool) {
        // A feature has one result, so of its late frames in one submission only the last has its work run.
        let mut late: Vec<(Arc<Upscaler>, &Frame)> = Vec::new();
        for evaluation in evaluations {
            lock(&evaluation.history).queue = Arc::downgrade(queue);
            if let Schedule::Late { upscaler, frame } = &evaluation.schedule {
                late.retain(|(earlier, _)| Arc::as_ptr(earlier) != upscaler.as_ptr());
                late.extend(upscaler.upgrade().map(|upscaler| (upscaler, frame)));
                if let Some(textures) = evaluation.used.textures.as_ref().filter(|_| upscaler.strong_count() == 0) {
                    // SAFETY: the commands are open.
                    let mark = |commands| unsafe { queue.passes.record(commands, &passes::mark(textures, false)) };
                    report(|| queue.run(|commands| Ok((mark(commands)?, textures.clone()))));
                }
            }
        }
        late.iter().for_each(|(upscaler, _)| report(|| upscaler.finish_late(queue)));
        if !submit() {
            return;
        }
        late.iter().for_each(|(upscaler, frame)| report(|| upscaler.start_late(queue, frame)));
        for evaluation in evaluations {
            evaluation.is_submitted.store(true, Ordering::Relaxed);
            if let Schedule::Inline { upscaler, .. } = &evaluation.schedule {
                guarded(|| upscaler.tidy());
            }
        }
    }

    /// Fills the output, between the piece of the list that ends with this evaluation and the next.
    ///
    /// # Safety
    /// That piece is the last that has been submitted to the queue.
    #[cfg_attr(not(windows), allow(dead_code))]
    pub unsafe fn between(&self, queue: &Queue) {
        let Schedule::Split { upscaler, frame, request } = &self.schedule else { return };
        let run = || {
            // SAFETY: the game has submitted the evaluation, so its output is alive.
            let output = unsafe { queue.wrap_output(&request.output.image) }.map_err(note_plain).ok()?;
            Some(upscaler.upgrade()?.run(queue, frame, (&output, request.output.rect)))
        };
        if guarded(run) != Some(Some(true)) {
            // SAFETY: the commands are open, and the game's textures are as they were when it asked.
            report(|| queue.run(|commands| unsafe { queue.passes.record(commands, &passes::plain(request)) }));
        }
    }
}

impl Drop for Evaluation {
    fn drop(&mut self) {
        if *self.is_submitted.get_mut() {
            return;
        }
        let mut history = lock(&self.history);
        if history.recorded == self.number + 1 {
            (history.recorded, history.previous) = (self.number, self.previous);
        }
        drop(history);
        if let Schedule::Inline { upscaler, frame, ticket } = &mut self.schedule {
            ticket.take().into_iter().for_each(|ticket| upscaler.discard(ticket, frame));
        }
    }
}
