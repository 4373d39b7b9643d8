//! Checks a frame's bindings against its planes.

use std::sync::Arc;

use super::{Link, PlaneState, PlaneUse};
use crate::{
    Binding, Error, Rect, Result,
    resource::Extent,
    route::{Needs, Path},
    work::{Definition, KernelPlane},
};

/// Two planes on one resource would each change its layout, and might write over each other.
pub(super) fn check_apart<'a>(mut others: impl Iterator<Item = &'a PlaneUse>, used: &PlaneUse) -> Result<()> {
    others.find(|other| Arc::ptr_eq(&other.resource.shared, &used.resource.shared)).map_or(Ok(()), |other| {
        let names = format!("\"{}\" and \"{}\"", other.name, used.name);
        Err(Error::invalid(format!("planes {names} have the same resource; use one in-out plane")))
    })
}

impl Link {
    pub(super) fn bind(&self, work: &Definition, bindings: &[Binding<'_>], planes: &mut Vec<PlaneUse>) -> Result<()> {
        if work.link != self.number {
            return Err(Error::invalid("the work belongs to another link"));
        }
        for (plane, needs) in &work.planes {
            let state = &self.planes[self.plane_index(*plane)?];
            let mut own = bindings.iter().filter(|binding| binding.plane == *plane);
            let (Some(binding), None) = (own.next(), own.next()) else {
                return Err(Error::invalid(format!("plane \"{}\" must be bound exactly once", state.name)));
            };
            let used = self.use_of(state, *needs, binding)?;
            check_apart(planes.iter(), &used)?;
            planes.push(used);
        }
        Ok(())
    }

    /// Checks one binding.
    pub(super) fn use_of(&self, state: &PlaneState, needs: Needs, binding: &Binding<'_>) -> Result<PlaneUse> {
        let shape = state.shape;
        let invalid = |fault: String| Err(Error::invalid(format!("plane \"{}\": {fault}", state.name)));
        if !self.graphics.owns(binding.resource) {
            return invalid("its resource belongs to another device".to_owned());
        }
        let texel = shape.stored.texel_bytes();
        let (whole, bounds) = match binding.resource.facts().extent {
            Extent::Image { format, .. } if format != shape.stored => {
                return invalid(format!("it is {:?}, but its texture is {format:?}", shape.stored));
            }
            Extent::Image { width, height, .. } => ([width, height], [width, height]),
            Extent::Linear { pitch: Some(pitch), .. } if pitch % texel != 0 => {
                return invalid(format!("its buffer's pitch of {pitch} bytes is not a whole number of texels"));
            }
            Extent::Linear { pitch, .. } => {
                ([shape.width, shape.height], [pitch.map_or(shape.width, |pitch| pitch / texel), u32::MAX])
            }
        };
        let rect = binding.rect.unwrap_or(Rect::new(0, 0, whole[0], whole[1]));
        if !rect.lies_within(bounds[0], bounds[1]) {
            return invalid(format!("{rect:?} is empty or leaves its resource"));
        }
        if rect.width > shape.width || rect.height > shape.height {
            let sizes = format!("{}x{} is larger than its {}x{}", rect.width, rect.height, shape.width, shape.height);
            return invalid(format!("{sizes}; resize the plane first"));
        }
        let used = PlaneUse {
            plane: state.plane,
            name: state.name.clone(),
            shape,
            needs,
            rect,
            path: Path::Direct,
            import: None,
            resource: binding.resource.clone(),
            staging: None,
            unconverted: None,
            view: KernelPlane::default(),
            filtered_texture: 0,
        };
        if let (Some((start, pitch)), Extent::Linear { bytes, .. }) =
            (used.place_in_buffer(), used.resource.facts().extent)
        {
            let end = start + u64::from(rect.height - 1) * u64::from(pitch) + u64::from(rect.width * texel);
            if end > bytes {
                return invalid(format!("it needs {end} bytes, but its buffer has {bytes}"));
            }
        }
        Ok(used)
    }
}
