//! The work that a link does on a frame.

use std::{fmt, sync::Arc};

use crate::{Plane, compute::Task, graphics::InlineProgram, plan::Program, publish::Publication, route::Needs};

/// What a link runs on a frame. Frames in flight keep it alive.
#[derive(Clone)]
pub struct Work(pub(super) Arc<Definition>);

impl Work {
    /// Whether it runs inline, and so can be [recorded](crate::Link::record).
    pub fn is_inline(&self) -> bool {
        self.0.inline_program().is_some()
    }

    /// Whether it is made of shaders alone, and so uses no compute back end.
    pub fn has_only_shaders(&self) -> bool {
        self.0.inline_program().is_some_and(|loaded| loaded.program.has_only_shaders())
    }
}

impl fmt::Debug for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Work").field("planes", &self.0.planes.len()).finish_non_exhaustive()
    }
}

pub(super) struct Definition {
    pub link: u64,
    /// The planes that a frame must bind, in the order of a plan's.
    pub planes: Vec<(Plane, Needs)>,
    pub body: Body,
}

/// Who does the work.
pub(super) enum Body {
    Inline(InlineProgram),
    /// The compute side, and why that is not done inline.
    Task(Arc<Task>, String),
    Published(Arc<Publication>),
}

impl Definition {
    pub fn task(&self) -> Option<&Arc<Task>> {
        if let Body::Task(task, _) = &self.body { Some(task) } else { None }
    }

    pub fn is_on_stream(&self) -> bool {
        self.task().is_some_and(|task| task.is_on_stream())
    }

    pub fn is_on_cpu(&self) -> bool {
        self.task().is_some_and(|task| !task.is_on_stream())
    }

    pub fn inline_program(&self) -> Option<&InlineProgram> {
        if let Body::Inline(loaded) = &self.body { Some(loaded) } else { None }
    }

    pub fn program(&self) -> Option<&Program> {
        self.inline_program().map(|loaded| &loaded.program).or_else(|| self.task()?.program())
    }
}
