//! Everything that one frame touches. Whoever holds the plan keeps all of it alive.

use std::sync::Arc;

use planelink_driver::Filter;

use super::{Buffer, Staging, Values};
use crate::{
    Access, Error, ErrorKind, FrameId, Memory, Plane, Rect, Resource, Result, Route,
    plane::Shape,
    resource::{Extent, Import},
    route::{Needs, Path},
    timeline::Marker,
};

pub(crate) struct FramePlan {
    pub id: FrameId,
    pub route: Route,
    pub planes: Vec<PlaneUse>,
    pub values: Values,
    /// The arguments of those of a program's launches that change from frame to frame.
    pub arguments: Vec<u8>,
    /// Raised after the inputs, where the application submits those itself.
    pub inputs_marker: Option<Arc<dyn Marker>>,
}

/// The kernel header's `pl_plane`.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct KernelPlane {
    pub address: u64,
    pub surface: u64,
    pub texture: u64,
    pub channel_stride: u64,
    pub pitch: u32,
    pub x: u32,
    pub y: u32,
    pub width: u32,
    pub height: u32,
    pub format: u16,
    pub abi: u8,
    pub memory: u8,
}

impl KernelPlane {
    pub const ABI: u8 = 1;
    pub const LINEAR: u8 = 0;
    pub const SURFACE: u8 = 1;
    pub const TEXTURE: u8 = 2;

    /// The size and format of a plane's used rectangle, in linear memory that is still to be named.
    pub fn linear(plane: &PlaneUse) -> Self {
        let (Rect { width, height, .. }, format) = (plane.rect, plane.shape.shared as u16);
        Self { width, height, format, abi: Self::ABI, memory: Self::LINEAR, ..Self::default() }
    }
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
    pub import: Option<Arc<dyn Import>>,
    pub resource: Resource,
    pub staging: Option<Arc<Staging>>,
    /// A copy of the plane to fill with zeros before all else, so that no texel can show what was there.
    pub to_clear: Option<Arc<Staging>>,
    pub unconverted: Option<Arc<dyn Buffer>>,
    pub view: KernelPlane,
    pub filtered_texture: u64,
}

impl FramePlan {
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
    pub fn texture(&self, filter: Filter) -> u64 {
        if filter == Filter::Linear { self.filtered_texture } else { self.view.texture }
    }

    /// Whether the frame uses all of a texture.
    pub fn is_whole(&self) -> bool {
        matches!(self.resource.facts().extent, Extent::Image { width, height, .. } if self.rect == Rect::new(0, 0, width, height))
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
