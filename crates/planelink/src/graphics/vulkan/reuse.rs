//! Remembers what one of our command buffers holds, so that a frame just like the last one in its slot is submitted
//! without being recorded again. That is a fifth of the caller's CPU time.

use std::sync::{Arc, Weak};

use crate::{Access, Rect, compute::Staging, graphics::Steps, link::PlaneUse, resource::Backing, route::Path};

#[derive(Default)]
pub(super) struct Contents {
    steps: Option<Steps>,
    planes: Vec<Recorded>,
}

/// All that a plane's commands depend on. The weak references keep no GPU memory, but stop a new object from taking
/// the address of an old one. A copy belongs to one plane at one size, so it stands for the plane's shape.
struct Recorded {
    resource: Weak<Backing>,
    staging: Option<Weak<Staging>>,
    usage: Usage,
}

type Usage = ([u64; 2], Rect, Path, Access);

fn usage_of(plane: &PlaneUse) -> Usage {
    (plane.resource.states, plane.rect, plane.path, plane.shape.access)
}

impl Contents {
    pub fn are(&self, steps: Steps, planes: &[PlaneUse]) -> bool {
        let same = |(old, new): (&Recorded, &PlaneUse)| {
            old.resource.as_ptr() == Arc::as_ptr(&new.resource.shared)
                && old.staging.as_ref().map(Weak::as_ptr) == new.staging.as_ref().map(Arc::as_ptr)
                && old.usage == usage_of(new)
        };
        self.steps == Some(steps) && self.planes.len() == planes.len() && self.planes.iter().zip(planes).all(same)
    }

    pub fn forget(&mut self) {
        self.steps = None;
        self.planes.clear();
    }

    /// Inline launches are never reused, since their arguments are among the commands.
    pub fn remember(&mut self, steps: Steps, planes: &[PlaneUse]) {
        if steps.launch {
            return;
        }
        self.steps = Some(steps);
        self.planes.extend(planes.iter().map(|plane| Recorded {
            resource: Arc::downgrade(&plane.resource.shared),
            staging: plane.staging.as_ref().map(Arc::downgrade),
            usage: usage_of(plane),
        }));
    }
}
