//! Everything that one frame touches. Whoever holds the plan keeps all of it alive.

use std::sync::Arc;

use planelink_driver::Filter;

use crate::{
    Access, Error, ErrorKind, FrameId, Memory, Plane, Rect, Resource, Result, Route,
    compute::{Import, Staging},
    graphics::{Buffer, Marker},
    plane::Shape,
    resource::Extent,
    route::{Needs, Path},
    work::{Definition, Kernel, KernelPlane},
};

pub(crate) struct FramePlan {
    pub id: FrameId,
    pub route: Route,
    pub work: Arc<Definition>,
    pub planes: Vec<PlaneUse>,
    pub grids: Vec<[u32; 3]>,
    /// Each launch's arguments in turn, padded to whole words.
    pub arguments: Vec<u64>,
    /// Raised after the inputs, where the application submits those itself.
    pub inputs_marker: Option<Arc<dyn Marker>>,
    /// What goes to another process, if the work is published.
    pub parcel: Option<crate::publish::Parcel>,
}

/// One plane of one frame.
#[derive(Clone)]
pub(crate) struct PlaneUse {
    pub plane: Plane,
    pub name: Arc<str>,
    pub shape: Shape,
    pub needs: Needs,
    pub rect: Rect,
    pub path: Path,
    pub import: Option<Arc<Import>>,
    pub resource: Resource,
    pub staging: Option<Arc<Staging>>,
    pub unconverted: Option<Arc<dyn Buffer>>,
    pub view: KernelPlane,
    pub filtered_texture: u64,
}

impl FramePlan {
    /// Each kernel with its grid and its packed arguments.
    pub fn launches(&self) -> impl Iterator<Item = (&Kernel, [u32; 3], &[u8])> {
        let mut rest: &[u8] = bytemuck::cast_slice(&self.arguments);
        self.work.body.kernels().iter().zip(&self.grids).map(move |(kernel, grid)| {
            let bytes = kernel.signature.bytes as usize;
            let (own, later) = rest.split_at(bytes.next_multiple_of(8));
            rest = later;
            (kernel, *grid, &own[..bytes])
        })
    }

    /// Whether the queue waits for a signal that the host or another process may not have submitted yet.
    pub fn awaits_outside_signal(&self) -> bool {
        self.route.sync() == crate::Synchronization::Worker || self.parcel.is_some()
    }

    pub fn position(&self, plane: Plane) -> Result<usize> {
        let index = self.planes.iter().position(|used| used.plane == plane);
        index.ok_or_else(|| Error::invalid("the work did not declare this plane"))
    }

    /// Such a frame's halves cannot share a submission. NVIDIA's driver drops cached lines of host memory only as a
    /// submission starts, whatever the barriers say, so the copy out could read what the copy in wrote.
    pub fn changes_host_memory_in_place(&self) -> bool {
        self.planes.iter().any(|plane| plane.shape.access == Access::ReadWrite && plane.path.memory() == Memory::Host)
    }

    /// Valid once the queue has passed the point where the inputs belong.
    pub fn check_inputs_arrived(&self) -> Result<()> {
        match &self.inputs_marker {
            Some(marker) if !marker.is_raised()? => Err(Error::new(
                ErrorKind::Cancelled,
                "the frame's work started before the command buffer with its inputs was submitted",
            )),
            _ => Ok(()),
        }
    }
}

impl PlaneUse {
    pub fn find(planes: &[Self], plane: Plane) -> Option<&Self> {
        planes.iter().find(|used| used.plane == plane)
    }

    pub fn texture(&self, filter: Filter) -> u64 {
        if filter == Filter::Linear { self.filtered_texture } else { self.view.texture }
    }

    /// Where the used rectangle starts in a bound buffer, and that buffer's pitch.
    pub fn place_in_buffer(&self) -> Option<(u64, u32)> {
        let Extent::Linear { pitch, .. } = self.resource.facts().extent else { return None };
        let texel = self.shape.stored.texel_bytes();
        let pitch = pitch.unwrap_or(self.shape.width * texel);
        Some((u64::from(self.rect.y) * u64::from(pitch) + u64::from(self.rect.x) * u64::from(texel), pitch))
    }

    /// The start and length of the used part of its copy in host memory.
    pub fn mapped_if_any(&self) -> Option<(*mut u8, usize)> {
        let staging = self.staging.as_ref()?;
        let start = staging.buffer.mapped();
        (!start.is_null()).then(|| (start, staging.footprint.used_bytes(self.rect.height) as usize))
    }

    pub fn mapped(&self) -> Result<(*mut u8, usize)> {
        self.mapped_if_any().ok_or_else(|| Error::invalid(format!("plane \"{}\" is not in host memory", self.name)))
    }
}
