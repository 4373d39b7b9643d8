//! A link's planes: their shapes, the copies that each has, and the checks of a frame's bindings.

use std::sync::Arc;

use planelink_driver::Context;

use super::{frees::DeferredFrees, unique_number};
use crate::{
    Binding, Error, Plane, PlaneDesc, Rect, Resource, Result, compute,
    graphics::Create,
    plan::{Buffer, KernelPlane, Placement, PlaneUse, Staging, StagingKind},
    plane::{Footprint, Shape},
    resource::Extent,
    route::{Needs, Path},
};

const MOST_PLANES: usize = 64;

#[derive(Default)]
pub(super) struct Planes(Vec<PlaneState>, KeptImports);

/// The shared copies of planes that are gone, where the driver would not free them.
#[derive(Default)]
struct KeptImports {
    is_needed: bool,
    copies: Vec<Arc<Staging>>,
}

impl KeptImports {
    /// The smallest that has room and that no frame is using.
    fn take(&mut self, footprint: Footprint) -> Option<Staging> {
        let free = self.copies.iter().enumerate().filter(|(_, copy)| Arc::strong_count(copy) == 1);
        let (index, _) = free.filter(|(_, copy)| copy.room >= footprint.bytes).min_by_key(|(_, copy)| copy.room)?;
        let mut staging = Arc::into_inner(self.copies.swap_remove(index))?;
        staging.footprint = footprint;
        Some(staging)
    }
}

pub(super) struct PlaneState {
    plane: Plane,
    pub name: Arc<str>,
    pub shape: Shape,
    copies: Vec<PooledCopy>,
    /// The texture's own bytes, between a transfer and a conversion.
    unconverted: Option<Arc<dyn Buffer>>,
    /// What frames bind to it unless they say otherwise, and the plane whose used size it takes.
    pub kept: Option<(Resource, Option<Plane>)>,
    /// Why no buffer could be shared for this plane at this size.
    pub sharing_failed: Option<String>,
}

struct PooledCopy {
    staging: Arc<Staging>,
    /// Its users each lie whole in one command buffer, so the queue's order keeps them apart and they can share it.
    serial: bool,
}

/// Two planes on one resource would each change its layout, and might write over each other.
pub(super) fn check_apart<'a>(mut others: impl Iterator<Item = &'a PlaneUse>, used: &PlaneUse) -> Result<()> {
    others.find(|other| Arc::ptr_eq(&other.resource.shared, &used.resource.shared)).map_or(Ok(()), |other| {
        let names = format!("\"{}\" and \"{}\"", other.name, used.name);
        Err(Error::invalid(format!("planes {names} have the same resource; use one in-out plane")))
    })
}

impl Planes {
    pub fn add(&mut self, desc: PlaneDesc) -> Result<Plane> {
        desc.shape.validate(&desc.name)?;
        Ok(self.0.push_mut(PlaneState::new(Plane(unique_number()), desc.name.into(), desc.shape)).plane)
    }

    /// Returns whether the size has changed.
    pub fn resize(&mut self, plane: Plane, width: u32, height: u32, frees: &mut DeferredFrees) -> Result<bool> {
        let old = self.get_mut(plane)?;
        let shape = Shape { width, height, ..old.shape };
        if shape == old.shape {
            return Ok(false);
        }
        shape.validate(&old.name)?;
        let new = PlaneState::new(plane, old.name.clone(), shape);
        std::mem::replace(old, new).retire(&mut self.1, frees);
        Ok(true)
    }

    pub fn remove(&mut self, plane: Plane, frees: &mut DeferredFrees) -> Result<()> {
        self.index(plane).map(|index| self.0.swap_remove(index).retire(&mut self.1, frees))
    }

    pub fn remove_all(&mut self, frees: &mut DeferredFrees) {
        self.0.drain(..).for_each(|state| state.retire(&mut self.1, frees));
        self.1.copies.drain(..).for_each(|copy| frees.keep(&copy));
    }

    fn index(&self, plane: Plane) -> Result<usize> {
        let index = self.0.iter().position(|state| state.plane == plane);
        index.ok_or_else(|| Error::invalid("a plane was removed, or belongs to another link"))
    }

    pub fn get(&self, plane: Plane) -> Result<&PlaneState> {
        self.index(plane).map(|index| &self.0[index])
    }

    pub fn get_mut(&mut self, plane: Plane) -> Result<&mut PlaneState> {
        self.index(plane).map(|index| &mut self.0[index])
    }

    /// A copy that no frame in flight is using, or that this one may share. A stream gets its view through `context`.
    pub fn copy(
        &mut self,
        plane: Plane,
        (device, context): (&dyn Create, Option<&Context>),
        (kind, serial): (StagingKind, bool),
    ) -> Result<Arc<Staging>> {
        let index = self.index(plane)?;
        let Self(all, kept) = self;
        let PlaneState { copies, shape, .. } = &mut all[index];
        let usable = |copy: &&mut PooledCopy| {
            copy.staging.kind == kind && (Arc::strong_count(&copy.staging) == 1 || serial && copy.serial)
        };
        if let Some(copy) = copies.iter_mut().find(usable) {
            copy.serial = serial;
            return Ok(copy.staging.clone());
        }
        kept.is_needed = context.is_some_and(|context| context.abilities().frees_imports.is_err());
        let (footprint, for_good) =
            (shape.footprint(device.abilities().pitch_alignment), kept.is_needed && kind == StagingKind::Shared);
        let staging = match for_good.then(|| kept.take(footprint)).flatten() {
            Some(staging) => {
                // SAFETY: no frame is using it, and all of its room is imported.
                context.map_or(Ok(()), |context| unsafe {
                    compute::initialize(context, staging.address, staging.room, &[])
                })?;
                staging
            }
            None => {
                // With doubling, a plane that grows step by step leaves less behind than it ends with.
                let bytes = if for_good { footprint.bytes.next_power_of_two() } else { footprint.bytes };
                let mut staging = device.create_staging(kind, Footprint { bytes, ..footprint })?;
                context.map_or(Ok(()), |context| compute::attach(&mut staging, context))?;
                staging.footprint = footprint;
                staging
            }
        };
        Ok(copies.push_mut(PooledCopy { staging: Arc::new(staging), serial }).staging.clone())
    }

    /// Lists each plane once, with all that is asked of it.
    pub fn merge(&self, uses: impl IntoIterator<Item = (Plane, Needs)>) -> Result<Vec<(Plane, Needs)>> {
        let mut planes: Vec<(Plane, Needs)> = Vec::new();
        for (plane, more) in uses {
            self.index(plane)?;
            match planes.iter_mut().find(|(known, _)| *known == plane) {
                Some((_, needs)) => needs.merge(more),
                None => planes.push((plane, more)),
            }
        }
        if planes.len() > MOST_PLANES {
            return Err(Error::invalid(format!("work can have at most {MOST_PLANES} planes")));
        }
        Ok(planes)
    }

    /// Appends the use of each of `wanted` to `planes`.
    pub fn bind(
        &self,
        device: &dyn Create,
        wanted: &[(Plane, Needs)],
        bindings: &[Binding<'_>],
        planes: &mut Vec<PlaneUse>,
    ) -> Result<()> {
        for (plane, needs) in wanted {
            let state = self.get(*plane)?;
            let mut given = bindings.iter().filter(|binding| binding.plane == *plane);
            let binding = &match (given.next(), given.next(), &state.kept) {
                (Some(binding), None, _) => *binding,
                (None, _, Some((resource, like))) => {
                    let like = bindings.iter().find(|binding| Some(binding.plane) == *like);
                    let used = like.map(|like| self.get(like.plane).map(|state| state.used_by(like))).transpose()?;
                    let [width, height] =
                        used.map_or([state.shape.width, state.shape.height], |used| [used.width, used.height]);
                    plane.bind(resource).rect(Rect::new(0, 0, width, height))
                }
                _ => return Err(Error::invalid(format!("plane \"{}\" must be bound exactly once", state.name))),
            };
            let used = state.use_of(device, *needs, binding)?;
            check_apart(planes.iter(), &used)?;
            planes.push(used);
        }
        Ok(())
    }
}

impl PlaneState {
    fn new(plane: Plane, name: Arc<str>, shape: Shape) -> Self {
        Self { plane, name, shape, copies: Vec::new(), unconverted: None, kept: None, sharing_failed: None }
    }

    fn retire(self, kept: &mut KeptImports, frees: &mut DeferredFrees) {
        for PooledCopy { staging, .. } in self.copies {
            match staging.kind {
                StagingKind::Shared if kept.is_needed => kept.copies.push(staging),
                StagingKind::Shared | StagingKind::HostForStream => frees.keep(&staging),
                StagingKind::Inline | StagingKind::Host => {}
            }
        }
    }

    pub fn unconverted(&mut self, device: &dyn Create) -> Result<Arc<dyn Buffer>> {
        let Footprint { bytes, .. } = self.shape.stored_footprint(device.abilities().pitch_alignment);
        let buffer = match self.unconverted.take() {
            Some(buffer) => buffer,
            None => device.create_buffer(bytes, Placement::Private)?.into(),
        };
        Ok(self.unconverted.insert(buffer).clone())
    }

    fn used_by(&self, binding: &Binding<'_>) -> Rect {
        binding.rect.unwrap_or(match binding.resource.facts().extent {
            Extent::Image { width, height, .. } => Rect::new(0, 0, width, height),
            Extent::Linear { .. } => Rect::new(0, 0, self.shape.width, self.shape.height),
        })
    }

    /// Checks one binding.
    pub fn use_of(&self, device: &dyn Create, needs: Needs, binding: &Binding<'_>) -> Result<PlaneUse> {
        let shape = self.shape;
        let invalid = |fault: String| Err(Error::invalid(format!("plane \"{}\": {fault}", self.name)));
        if !device.owns(binding.resource) {
            return invalid("its resource belongs to another device".to_owned());
        }
        let texel = shape.stored.texel_bytes();
        let bounds = match binding.resource.facts().extent {
            Extent::Image { format, .. } if format != shape.stored => {
                return invalid(format!("it is {:?}, but its texture is {format:?}", shape.stored));
            }
            Extent::Image { width, height, .. } => [width, height],
            Extent::Linear { pitch: Some(pitch), .. } if pitch % texel != 0 => {
                return invalid(format!("its buffer's pitch of {pitch} bytes is not a whole number of texels"));
            }
            Extent::Linear { pitch, .. } => [pitch.map_or(shape.width, |pitch| pitch / texel), u32::MAX],
        };
        let rect = self.used_by(binding);
        if !rect.lies_within(bounds[0], bounds[1]) {
            return invalid(format!("{rect:?} is empty or leaves its resource"));
        }
        if rect.width > shape.width || rect.height > shape.height {
            let sizes = format!("{}x{} is larger than its {}x{}", rect.width, rect.height, shape.width, shape.height);
            return invalid(format!("{sizes}; resize the plane first"));
        }
        let used = PlaneUse {
            plane: self.plane,
            name: self.name.clone(),
            shape,
            needs,
            rect,
            path: Path::Direct,
            import: None,
            resource: binding.resource.clone(),
            staging: None,
            to_clear: None,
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
