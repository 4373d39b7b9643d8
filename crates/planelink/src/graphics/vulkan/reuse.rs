//! Remembers what one of our command buffers holds, so that a frame just like the last one in its slot is submitted
//! without being recorded again. That is a fifth of the caller's CPU time.

use std::sync::{Arc, Weak};

use crate::{
    Rect,
    graphics::Steps,
    plan::{Buffer, PlaneUse, Staging},
    plane::Shape,
    resource::Backing,
    route::Path,
};

#[derive(Default)]
pub(super) struct Contents {
    steps: Option<Steps>,
    planes: Vec<Recorded>,
}

/// All that a plane's commands depend on. The weak references keep no GPU memory, but stop a new object from taking
/// the address of an old one.
struct Recorded {
    resource: Weak<Backing>,
    staging: Option<Weak<Staging>>,
    unconverted: Option<Weak<dyn Buffer>>,
    usage: ([u64; 2], Rect, Path, Shape),
}

impl Recorded {
    fn of(plane: &PlaneUse) -> Self {
        // Every field is named, so that a new one must be thought about. Those left out matter only to the work,
        // or keep the commands from being remembered.
        #[rustfmt::skip]
        let PlaneUse {
            resource, staging, unconverted, rect, path, shape,
            to_clear: _, plane: _, name: _, needs: _, import: _, view: _, filtered_texture: _,
        } = plane;
        Self {
            resource: Arc::downgrade(&resource.shared),
            staging: staging.as_ref().map(Arc::downgrade),
            unconverted: unconverted.as_ref().map(Arc::downgrade),
            usage: (resource.states, *rect, *path, *shape),
        }
    }

    fn key(&self) -> impl PartialEq + use<> {
        let unconverted = self.unconverted.as_ref().map(|buffer| buffer.as_ptr().addr());
        (self.resource.as_ptr(), self.staging.as_ref().map(Weak::as_ptr), unconverted, self.usage)
    }
}

fn clears(planes: &[PlaneUse]) -> bool {
    planes.iter().any(|plane| plane.to_clear.is_some())
}

impl Contents {
    pub fn are(&self, steps: Steps, planes: &[PlaneUse]) -> bool {
        let same = |(old, new): (&Recorded, &PlaneUse)| old.key() == Recorded::of(new).key();
        !clears(planes)
            && self.steps == Some(steps)
            && self.planes.len() == planes.len()
            && self.planes.iter().zip(planes).all(same)
    }

    pub fn forget(&mut self) {
        self.steps = None;
        self.planes.clear();
    }

    /// Inline launches are never reused, since their arguments are among the commands.
    pub fn remember(&mut self, steps: Steps, planes: &[PlaneUse]) {
        if steps.launch || clears(planes) {
            return;
        }
        self.steps = Some(steps);
        self.planes.extend(planes.iter().map(Recorded::of));
    }
}
