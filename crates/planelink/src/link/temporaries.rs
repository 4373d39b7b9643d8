//! Textures of the link's own, for results that pass between steps or between works.

use super::Link;
use crate::{Error, Format, Memory, Plane, Resource, Result, Synchronization};

impl Link {
    /// A texture that only this link's frames use, on any graphics API. It starts as zeros.
    ///
    /// It may submit to the queue.
    pub fn texture(&mut self, format: Format, width: u32, height: u32) -> Result<Resource> {
        let is_imported =
            |route: crate::Route| route.memory() == Memory::Image && route.sync() != Synchronization::Inline;
        self.graphics.device.create_texture(format, [width, height], self.options.route.is_some_and(is_imported))
    }

    /// Binds `resource` to `plane` in every frame that does not bind that plane itself, until the plane is resized.
    ///
    /// A frame uses as much of it as it does of `sized_like`, if it binds that, and otherwise the plane's size.
    pub fn keep_bound(&mut self, plane: Plane, resource: &Resource, sized_like: Option<Plane>) -> Result<()> {
        if !self.graphics.device.owns(resource) {
            return Err(Error::invalid("the resource belongs to another device"));
        }
        self.planes.get_mut(plane)?.kept = Some((resource.clone(), sized_like));
        Ok(())
    }
}
