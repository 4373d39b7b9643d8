//! Makes a frame's plan: finds the memory that its route needs, or falls back to the next route.

use std::{mem::take, sync::atomic::Ordering};

use planelink_driver::{Filter, SemaphoreKind};

use super::{
    Link, Work,
    slot::Planned,
    work::{Body, Definition},
};
use crate::{
    Binding, Error, ErrorKind, Memory, Rect, Result, Route, Synchronization, compute,
    error::lock,
    plan::{FramePlan, KernelPlane, PlaneUse, StagingKind},
    route::{Mover, Path},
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
    pub(super) fn plan(&mut self, slot: usize, work: &Work, bindings: &[Binding<'_>], call: Call) -> Result<Planned> {
        let mut planes = take(&mut self.flights.slots[slot].spare.planes);
        self.bind(&work.0, bindings, &mut planes)?;
        self.recover_from_stall()?;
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

        let (id, slot) = (self.flights.next_frame(), &mut self.flights.slots[slot]);
        let (mut values, mut arguments) = (take(&mut slot.spare.values), take(&mut slot.spare.arguments));
        values.copy_from(&self.values);
        if let Some(program) = work.0.program() {
            program.patch(self.frame_number.unwrap_or(id.number), &planes, &values, &mut arguments)?;
        }
        let inputs_marker = match call {
            Call::Split { .. } => Some(slot.lowered_marker(0, &*self.graphics.device)?),
            _ => None,
        };
        let plan = slot.spare.share(FramePlan { id, route, planes, values, arguments, inputs_marker });
        Ok(Planned { plan, work: work.clone(), parcel })
    }

    pub(super) fn bind(&self, work: &Definition, bindings: &[Binding<'_>], planes: &mut Vec<PlaneUse>) -> Result<()> {
        if work.link != self.number {
            return Err(Error::invalid("the work belongs to another link"));
        }
        self.planes.bind(&*self.graphics.device, &work.planes, bindings, planes)
    }

    /// Refuses a frame, on any route, for as long as work that timed out is still running.
    pub(super) fn recover_from_stall(&mut self) -> Result<()> {
        let Some(cause) = self.lanes.breakage() else { return Ok(()) };
        self.flights.fail_beside_stalled_work(&cause);
        self.lanes.drop_broken()
    }

    pub(super) fn open_lane(&mut self, sync: Synchronization, work: &Definition) -> Result<()> {
        let kind = match sync {
            Synchronization::Semaphore => self.semaphore_kind().map_err(Error::unavailable)?,
            _ => SemaphoreKind::Timeline,
        };
        let context = self.compute.opened_context().filter(|_| work.is_on_stream());
        self.lanes.open((sync, kind), &*self.graphics.device, context, &self.options)
    }

    /// Creates what the route needs and does not have yet.
    fn provide(&mut self, route: Route, work: &Definition, call: Call, planes: &mut [PlaneUse]) -> Result<(), Setback> {
        let may_fall_back = self.options.route.is_none();
        let can_go_on =
            |error: &Error| may_fall_back && !matches!(error.kind(), ErrorKind::DeviceLost | ErrorKind::Busy);
        let on_stream = work.is_on_stream();
        match self.open_lane(route.sync(), work) {
            Err(error) if route.sync() == Synchronization::Semaphore && can_go_on(&error) => {
                self.lanes.semaphores_failed = Some(error.to_string());
                return Err(Setback::RuledOut(error));
            }
            other => other?,
        }

        let inline = route.sync() == Synchronization::Inline;
        // An earlier attempt at this frame may hold copies that this one should find free.
        planes.iter_mut().for_each(|plane| (plane.staging, plane.to_clear, plane.import) = (None, None, None));
        for plane in planes {
            let named = |error: Error, name: &str| error.during(format_args!("plane \"{name}\""));
            if let Path::Copied { memory, .. } = plane.path {
                let kind = match memory {
                    Memory::Host if on_stream => StagingKind::HostForStream,
                    Memory::Host => StagingKind::Host,
                    _ if inline => StagingKind::Inline,
                    _ => StagingKind::Shared,
                };
                let sides = (&*self.graphics.device, self.compute.opened_context());
                match self.planes.copy(plane.plane, sides, (kind, inline && !matches!(call, Call::Split { .. }))) {
                    Ok(staging) => {
                        plane.to_clear = staging.is_fresh.load(Ordering::Relaxed).then(|| staging.clone());
                        plane.staging = Some(staging);
                    }
                    Err(error) if kind == StagingKind::Shared && can_go_on(&error) => {
                        self.planes.get_mut(plane.plane)?.sharing_failed = Some(error.to_string());
                        return Err(Setback::RuledOut(error));
                    }
                    Err(error) => return Err(named(error, &plane.name).into()),
                }
            } else if !inline {
                let backing = &plane.resource.shared;
                let mut cached = lock(&backing.import);
                if cached.is_none() {
                    match compute::import_resource(self.compute.context()?, backing) {
                        Ok(import) => {
                            *cached = Some(Ok(import));
                            self.frees.keep(backing);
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
            self.finish_plane(plane, inline).map_err(|error| named(error, &plane.name))?;
        }
        Ok(())
    }

    /// Describes a plane that has its memory to the work, and readies the graphics side for it.
    pub(super) fn finish_plane(&mut self, plane: &mut PlaneUse, inline: bool) -> Result<()> {
        if plane.unconverted.is_none() && plane.path.movers().contains(&Some(Mover::TransferAndConvert)) {
            plane.unconverted = Some(self.planes.get_mut(plane.plane)?.unconverted(&*self.graphics.device)?);
        }

        let (Rect { x, y, .. }, linear) = (plane.rect, KernelPlane::linear(plane));
        plane.view = match (plane.path, &plane.staging, plane.place_in_buffer()) {
            (_, Some(staging), _) => KernelPlane {
                address: staging.address,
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
        self.graphics.recorder.prepare(plane, inline)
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
