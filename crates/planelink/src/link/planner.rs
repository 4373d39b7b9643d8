//! Makes a frame's plan: finds the memory that its route needs, or falls back to the next route.

use std::sync::Arc;

use planelink_driver::Filter;

use super::{FramePlan, Link, PlaneUse, PooledCopy};
use crate::{
    Binding, Error, ErrorKind, Memory, Rect, Result, Route, Synchronization, Work,
    compute::{Import, Staging, StagingKind},
    error::lock,
    graphics::Placement,
    route::{Mover, Path},
    work::{Body, Definition, KernelPlane},
};

/// How the caller hands a frame over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Call {
    Submit,
    Record,
    Split { late: bool },
}

impl Link {
    /// Makes the plan of a frame in `slot`, falling back to slower routes where one cannot be set up.
    pub(super) fn plan(
        &mut self,
        slot: usize,
        work: &Work,
        bindings: &[Binding<'_>],
        call: Call,
    ) -> Result<Arc<FramePlan>> {
        let mut planes = std::mem::take(&mut self.slots[slot].spare.planes);
        self.bind(&work.0, bindings, &mut planes)?;
        let parcel = match &work.0.body {
            Body::Published(publication) => Some(self.pack(publication, call, &mut planes)?),
            _ => None,
        };
        let route = loop {
            if let Some(parcel) = &parcel {
                break parcel.session.route;
            }
            let Some(route) = self.choose(&work.0, call, &mut planes, |_, _| {}) else {
                return Err(self.no_route(&work.0, call, &mut planes));
            };
            match self.provide(route, &work.0, call, &mut planes) {
                Ok(()) => break route,
                Err(Setback::RuledOut(error)) => log::warn!("falling back from {route}: {error}"),
                Err(Setback::Fatal(error)) => return Err(error),
            }
        };

        let spare = &mut self.slots[slot].spare;
        let (mut grids, mut arguments) = (std::mem::take(&mut spare.grids), std::mem::take(&mut spare.arguments));
        for kernel in work.0.body.kernels() {
            grids.push(kernel.launch.grid_for(&planes)?);
            let start = arguments.len();
            arguments.resize(start + kernel.signature.bytes.div_ceil(8) as usize, 0);
            kernel.signature.pack(&kernel.launch, &planes, bytemuck::cast_slice_mut(&mut arguments[start..]));
        }
        let inputs_marker = match call {
            Call::Split { .. } => Some(self.slots[slot].lowered_marker(0, &**self.graphics)?),
            _ => None,
        };
        let id = self.next_frame();
        let plan = FramePlan { id, route, work: work.0.clone(), planes, grids, arguments, inputs_marker, parcel };
        Ok(self.slots[slot].spare.share(plan))
    }

    /// Creates what the route needs and does not have yet.
    fn provide(&mut self, route: Route, work: &Definition, call: Call, planes: &mut [PlaneUse]) -> Result<(), Setback> {
        let may_fall_back = self.options.route.is_none();
        let can_go_on =
            |error: &Error| may_fall_back && !matches!(error.kind(), ErrorKind::DeviceLost | ErrorKind::Busy);
        let on_stream = work.is_on_stream();
        match self.open_lane(route.sync(), on_stream) {
            Err(error) if route.sync() == Synchronization::Semaphore && can_go_on(&error) => {
                self.lanes.semaphores_failed = Some(error.to_string());
                return Err(Setback::RuledOut(error));
            }
            other => other?,
        }

        let inline = route.sync() == Synchronization::Inline;
        // An earlier attempt at this frame may hold copies that this one should find free.
        planes.iter_mut().for_each(|plane| (plane.staging, plane.import) = (None, None));
        for plane in planes {
            let index = self.plane_index(plane.plane)?;
            let named = |error: Error, name: &str| error.during(format_args!("plane \"{name}\""));
            if let Path::Copied { memory, .. } = plane.path {
                let kind = match memory {
                    Memory::Host if on_stream => StagingKind::HostForStream,
                    Memory::Host => StagingKind::Host,
                    _ if inline => StagingKind::Inline,
                    _ => StagingKind::Shared,
                };
                match self.copy_for(index, kind, inline && !matches!(call, Call::Split { .. })) {
                    Ok(staging) => plane.staging = Some(staging),
                    Err(error) if kind == StagingKind::Shared && can_go_on(&error) => {
                        self.planes[index].sharing_failed = Some(error.to_string());
                        return Err(Setback::RuledOut(error));
                    }
                    Err(error) => return Err(named(error, &plane.name).into()),
                }
            } else if !inline {
                let backing = &plane.resource.shared;
                let mut cached = lock(&backing.import);
                if cached.is_none() {
                    match Import::new(self.compute.context()?, &*backing.object, &backing.facts) {
                        Ok(import) => {
                            *cached = Some(Ok(Arc::new(import)));
                            self.keeper.keep(backing);
                        }
                        Err(error) if can_go_on(&error) => {
                            *cached = Some(Err(error.to_string().into()));
                            return Err(Setback::RuledOut(error));
                        }
                        Err(error) => return Err(named(error, &plane.name).into()),
                    }
                }
                let import = cached.clone().and_then(Result::ok);
                plane.import =
                    Some(import.ok_or_else(|| Setback::RuledOut(Error::unavailable("another link's import failed")))?);
            }
            self.finish_plane(index, plane, inline).map_err(|error| named(error, &plane.name))?;
        }
        Ok(())
    }

    /// A copy of the plane that no frame in flight is using, or that this one may share.
    fn copy_for(&mut self, index: usize, kind: StagingKind, serial: bool) -> Result<Arc<Staging>> {
        let state = &mut self.planes[index];
        let usable = |copy: &&mut PooledCopy| {
            copy.staging.kind == kind && (Arc::strong_count(&copy.staging) == 1 || serial && copy.serial)
        };
        if let Some(copy) = state.copies.iter_mut().find(usable) {
            copy.serial = serial;
            return Ok(copy.staging.clone());
        }
        let footprint = state.shape.footprint(self.graphics.abilities().pitch_alignment);
        let staging = Arc::new(Staging::new(kind, footprint, &**self.graphics, self.compute.opened_context())?);
        state.copies.push(PooledCopy { staging: staging.clone(), serial });
        Ok(staging)
    }

    /// Describes a plane that has its memory to the work, and readies the graphics side for it.
    pub(super) fn finish_plane(&mut self, index: usize, plane: &mut PlaneUse, inline: bool) -> Result<()> {
        if plane.unconverted.is_none() && plane.path.movers().contains(&Some(Mover::TransferAndConvert)) {
            let state = &mut self.planes[index];
            if state.unconverted.is_none() {
                let footprint = state.shape.stored_footprint(self.graphics.abilities().pitch_alignment);
                state.unconverted = Some(self.graphics.create_buffer(footprint.bytes, Placement::Private)?.into());
            }
            plane.unconverted.clone_from(&state.unconverted);
        }

        let Rect { x, y, width, height } = plane.rect;
        let format = plane.shape.shared as u16;
        let linear = KernelPlane {
            width,
            height,
            format,
            abi: KernelPlane::ABI,
            memory: KernelPlane::LINEAR,
            ..Default::default()
        };
        plane.view = match (plane.path, &plane.staging, plane.place_in_buffer()) {
            (_, Some(staging), _) => KernelPlane {
                address: staging.address(),
                pitch: staging.footprint.pitch,
                channel_stride: staging.footprint.channel_stride,
                ..linear
            },
            (_, _, Some((start, pitch))) => {
                let base = plane.import.as_ref().map_or(plane.resource.facts().address, |import| import.address());
                KernelPlane { address: base + start, pitch, ..linear }
            }
            (Path::Texture, ..) => KernelPlane { x, y, memory: KernelPlane::TEXTURE, ..linear },
            _ => KernelPlane { x, y, memory: KernelPlane::SURFACE, ..linear },
        };
        if let Some(import) = &plane.import {
            plane.view.surface = import.surface();
            if plane.needs.texture {
                plane.view.texture = import.texture(Filter::Nearest)?;
                if plane.shape.stored != crate::Format::R32Uint {
                    plane.filtered_texture = import.texture(Filter::Linear)?;
                }
            }
        }
        self.graphics.prepare(plane, inline)
    }
}

enum Setback {
    /// The failure has been noted, so choosing again gives another route.
    RuledOut(Error),
    Fatal(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}
