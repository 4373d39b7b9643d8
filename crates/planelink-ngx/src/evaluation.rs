//! An evaluation that has been recorded into a game's list, and what it does as that list is submitted or reset.

use std::sync::{
    Arc, Mutex, Weak,
    atomic::{AtomicBool, Ordering},
};

use planelink::Ticket;
use planelink_guest::{guarded, lock};

use crate::{
    Fault,
    api::{Descriptors, OwnImage, Piece, Queue},
    note_plain,
    passes::{Pass, Previous, Textures},
    request::Request,
    upscaler::{Frame, Upscaler},
};

/// What passes between a feature and its evaluations, which may outlive it.
#[derive(Default)]
pub struct Course {
    /// Where the game last submitted one.
    pub queue: Weak<Queue>,
    pub recorded: u64,
    /// `None` after a frame that the work did not get.
    pub previous: Option<Previous>,
}

pub enum Way {
    Plain,
    /// The list runs the work, and so must keep it.
    Inline(Arc<Upscaler>, Frame, Option<Ticket>),
    /// The list is cut here, and the work runs between its pieces.
    Split(Weak<Upscaler>, Frame, Box<Request>),
    /// The list shows the last frame's result, and the work runs after it.
    Late(Weak<Upscaler>, Frame),
}

/// Whether a list can be cut where it stands.
#[cfg_attr(not(windows), allow(dead_code))]
pub enum Cut {
    /// It can go on in this.
    Yes(Piece),
    /// It began before lists were followed.
    NotYet,
    No(&'static str),
}

/// It lives until its list has been reset and has finished running.
pub struct Evaluation {
    pub way: Way,
    pub used: Used,
    course: Arc<Mutex<Course>>,
    /// The course's count and previous frame before this one.
    found: (u64, Option<Previous>),
    is_submitted: AtomicBool,
}

/// What the recorded commands name.
#[derive(Default)]
pub struct Used {
    pub descriptors: Vec<Descriptors>,
    pub textures: Option<Arc<Textures>>,
    pub result: Option<Arc<OwnImage>>,
}

fn report(step: impl FnOnce() -> Result<(), Fault>) {
    guarded(|| step().map_err(note_plain));
}

impl Evaluation {
    pub fn new(course: &Arc<Mutex<Course>>) -> Self {
        let mut own = lock(course);
        let found = (own.recorded, own.previous.take());
        own.recorded += 1;
        Self { way: Way::Plain, used: Used::default(), course: course.clone(), found, is_submitted: false.into() }
    }

    pub fn previous(&self) -> Option<Previous> {
        self.found.1
    }

    /// Calls `submit`, which submits the lists that have these evaluations, and returns whether it could.
    pub fn around(evaluations: &[Arc<Self>], queue: &Arc<Queue>, submit: impl FnOnce() -> bool) {
        // A feature has one result, so of its late frames in one submission only the last has its work run.
        let mut late: Vec<(Arc<Upscaler>, &Frame)> = Vec::new();
        for evaluation in evaluations {
            lock(&evaluation.course).queue = Arc::downgrade(queue);
            if let Way::Late(upscaler, frame) = &evaluation.way {
                late.retain(|(earlier, _)| Arc::as_ptr(earlier) != upscaler.as_ptr());
                late.extend(upscaler.upgrade().map(|upscaler| (upscaler, frame)));
                if let Some(textures) = evaluation.used.textures.as_ref().filter(|_| upscaler.strong_count() == 0) {
                    // SAFETY: the commands are open.
                    let mark = |commands| unsafe { queue.passes.record(commands, &Pass::mark(textures, false)) };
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
            if let Way::Inline(upscaler, ..) = &evaluation.way {
                guarded(|| upscaler.tidy());
            }
        }
    }

    /// Fills the output, between the piece of the list that ends with this evaluation and the next.
    #[cfg_attr(not(windows), allow(dead_code))]
    pub fn between(&self, queue: &Queue) {
        let Way::Split(upscaler, frame, request) = &self.way else { return };
        let run = || {
            let output = queue.wrap_output(&request.output.image).map_err(note_plain).ok()?;
            Some(upscaler.upgrade()?.run(queue, frame, (&output, request.output.rect)))
        };
        if guarded(run) != Some(Some(true)) {
            // SAFETY: the commands are open, and the game's textures are as they were when it asked.
            report(|| queue.run(|commands| unsafe { queue.passes.record(commands, &Pass::plain(request)) }));
        }
    }
}

impl Drop for Evaluation {
    fn drop(&mut self) {
        if *self.is_submitted.get_mut() {
            return;
        }
        let mut course = lock(&self.course);
        if course.recorded == self.found.0 + 1 {
            (course.recorded, course.previous) = self.found;
        }
        drop(course);
        if let Way::Inline(upscaler, frame, ticket) = &mut self.way {
            ticket.take().into_iter().for_each(|ticket| upscaler.discard(ticket, frame));
        }
    }
}
