//! An image that takes a texture's place for a shader that declares an image of its own, where the texture lacks the
//! usage or the format, or is used only in part.

use std::sync::Arc;

use ash::vk::{self, ImageLayout, ImageUsageFlags as Usage};

use super::{
    Texture,
    barriers::Barriers,
    copy::{Copier, End, TexelCopy},
    device::Gpu,
    format_to_vk,
    image::Image,
    texture::Creation,
};
use crate::{
    Error, Rect, Result,
    plan::{GivenImage, PlaneUse},
    plane::Footprint,
    resource::ViewKind,
};

/// It is filled from the plane's copy before the dispatch, and if it is written it goes back there after it.
pub(super) struct StandIn {
    texture: Texture,
    pub inward: TexelCopy,
    pub outward: Option<TexelCopy>,
}

impl StandIn {
    pub fn new(gpu: &Arc<Gpu>, copier: &mut Copier, plane: &PlaneUse, given: &GivenImage) -> Result<Self> {
        let copy = plane.staging.as_ref().ok_or_else(|| Error::invalid("a plane has neither an image nor a copy"))?;
        let rect = Rect::new(0, 0, plane.rect.width, plane.rect.height);
        let extent = vk::Extent2D { width: rect.width, height: rect.height };
        let creation = Creation::new(format_to_vk(given.stand_in), extent, Usage::STORAGE | Usage::SAMPLED);
        let texture = Texture::allocate(gpu, creation)?;

        let in_buffer =
            (End { planar: plane.shape.planar, ..End::new(plane.shape.shared) }, (copy.address, copy.footprint));
        let view = Some(ViewKind { storage: true, ..given.view });
        let in_image = (End { view, ..End::new(given.stand_in) }, (0, Footprint::default()));
        let mut between = |from: (End, _), to: (End, _)| {
            copier.copy(gpu, [from.0, to.0], [from.1, to.1], Some((&texture.image, ImageLayout::GENERAL)), rect)
        };
        let (inward, outward) = (between(in_buffer, in_image)?, given.is_written.then(|| between(in_image, in_buffer)));
        Ok(Self { inward, outward: outward.transpose()?, texture })
    }

    pub fn image(&self) -> &Image {
        &self.texture.image
    }

    /// Gives it its layout. Nothing that it held is needed.
    pub fn discard(&self, barriers: &mut Barriers) {
        barriers.transition(self.image(), ImageLayout::UNDEFINED, ImageLayout::GENERAL);
    }
}
