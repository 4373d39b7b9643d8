//! Turns work and bindings into a frame's plan: checks them, chooses the route and finds the memory.

use std::sync::Arc;

use planelink_driver::{Filter, SemaphoreKind};

use super::{FramePlan, Link, PlaneState, PlaneUse, PooledCopy};
use crate::{
    Binding, Choice, Compute, Error, ErrorKind, Memory, Rect, Result, Route, Synchronization, Work,
    compute::{Import, Staging, StagingKind},
    error::lock,
    graphics::Placement,
    resource::Extent,
    route::{Machine, Mover, Needs, Path, Refusal, Request, Verdict, path_on},
    work::{Body, Definition, KernelPlane},
};

/// How the caller hands a frame over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Call {
    Submit,
    Record,
    Split { late: bool },
}

fn borrowed(verdict: &Result<(), String>) -> Verdict<'_> {
    verdict.as_ref().copied().map_err(String::as_str)
}

/// Two planes on one resource would each change its layout, and might write over each other.
pub(super) fn check_apart<'a>(mut others: impl Iterator<Item = &'a PlaneUse>, used: &PlaneUse) -> Result<()> {
    others.find(|other| Arc::ptr_eq(&other.resource.shared, &used.resource.shared)).map_or(Ok(()), |other| {
        let names = format!("\"{}\" and \"{}\"", other.name, used.name);
        Err(Error::invalid(format!("planes {names} have the same resource; use one in-out plane")))
    })
}

impl Link {
    /// The route that [`submit`](Self::submit) would take with these bindings, and why it takes no faster one.
    pub fn explain(&self, work: &Work, bindings: &[Binding<'_>]) -> Result<Choice> {
        let mut planes = Vec::new();
        self.bind(&work.0, bindings, &mut planes)?;
        if let Body::Published(publication) = &work.0.body {
            return self.explain_published(publication, &planes);
        }
        let mut passed_over = Vec::new();
        let note = |route, refusal: Refusal<'_>| passed_over.push((route, refusal.to_string()));
        let Some(route) = self.choose(&work.0, Call::Submit, &mut planes, note) else {
            return Err(self.no_route(&work.0, Call::Submit, &mut planes));
        };
        let planes = planes.iter().map(|plane| (plane.name.to_string(), plane.path.memory())).collect();
        Ok(Choice { route, planes, passed_over })
    }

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

    fn bind(&self, work: &Definition, bindings: &[Binding<'_>], planes: &mut Vec<PlaneUse>) -> Result<()> {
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

    /// Refuses at once a forced route that no work could take on this machine.
    pub(super) fn check_forced_route(&self) -> Result<()> {
        let Some(route) = self.options.route else { return Ok(()) };
        self.link_allows(route).map_err(|reason| Error::unavailable(format!("{route} cannot work: {reason}")))
    }

    pub(super) fn link_allows(&self, route: Route) -> Verdict<'_> {
        let graphics = self.graphics.abilities();
        if route.memory() == Memory::Host {
            return if self.options.allow_host { Ok(()) } else { Err("host memory was forbidden") };
        }
        let twin = self.compute.twin.as_ref().map(drop).map_err(String::as_str);
        match (route.sync(), self.compute.kind) {
            (Synchronization::Inline, Compute::Cuda) => borrowed(&graphics.inline),
            (Synchronization::Inline, Compute::Hip | Compute::Zluda) => Err("only NVIDIA's driver runs kernels inline"),
            _ => twin.and(borrowed(&graphics.export_memory)),
        }
    }

    /// The kind of semaphore that both sides can share.
    pub(super) fn semaphore_kind(&self) -> Result<SemaphoreKind, &str> {
        let graphics = self.graphics.abilities();
        let compute = self.compute.opened_context().ok_or("the link has no compute context")?.abilities();
        if let Some(reason) = &self.lanes.semaphores_failed {
            return Err(reason);
        }
        if graphics.timelines_are_fences {
            borrowed(&compute.d3d12_fences).and(borrowed(&graphics.export_timelines))?;
            return Ok(SemaphoreKind::Timeline);
        }
        let timelines = borrowed(&compute.timeline_semaphores).and(borrowed(&graphics.export_timelines));
        if timelines.is_ok() && !self.options.binary_semaphores {
            return Ok(SemaphoreKind::Timeline);
        }
        borrowed(&compute.binary_semaphores).and(borrowed(&graphics.export_binary_semaphores))?;
        Ok(SemaphoreKind::Binary)
    }

    fn work_allows<'a>(&'a self, route: Route, work: &'a Definition, call: Call) -> Verdict<'a> {
        self.link_allows(route)?;
        match (route.sync(), &work.body) {
            (Synchronization::Inline, _) => borrowed(&work.inline),
            _ if call == Call::Record => Err("only inline work can be recorded whole; use submit, or split the frame"),
            _ if work.inline.is_ok() => Err("the work's kernels are loaded for inline use"),
            (_, Body::Host(_)) if route != Route::HOST_WORKER => Err("a host callback works on host memory"),
            (Synchronization::Semaphore, _) => self.semaphore_kind().map(drop),
            (Synchronization::Worker, _) => Ok(()),
        }
    }

    pub(super) fn machine(&self) -> Machine<'_> {
        let compute = self.compute.opened_context().map(|context| context.abilities());
        Machine {
            import_images: compute.map_or(Err("no compute device"), |compute| borrowed(&compute.import_images)),
            import_buffers: compute.map_or(Err("no compute device"), |compute| borrowed(&compute.import_buffers)),
            shader_copies: borrowed(&self.graphics.abilities().shader_copies),
        }
    }

    /// Sets each plane's path on the first route that all of them can take.
    fn choose(
        &self,
        work: &Definition,
        call: Call,
        planes: &mut [PlaneUse],
        mut passed_over: impl FnMut(Route, Refusal<'_>),
    ) -> Option<Route> {
        let machine = self.machine();
        let only = self.options.route.is_some() || matches!(work.body, Body::Host(_));
        let routes = self.options.route.as_ref().map_or(Route::ALL, std::slice::from_ref);
        routes.iter().copied().find(|&route| {
            if let Err(reason) = self.work_allows(route, work, call) {
                passed_over(route, Refusal { plane: None, reason });
                return false;
            }
            planes.iter_mut().all(|plane| {
                let state = self.planes.iter().find(|state| state.plane == plane.plane);
                let import = lock(&plane.resource.shared.import);
                let request = Request {
                    shape: plane.shape,
                    needs: plane.needs,
                    facts: *plane.resource.facts(),
                    late: call == Call::Split { late: true },
                    import: if let Some(Err(reason)) = &*import { Err(reason) } else { Ok(()) },
                    staging: state.and_then(|state| state.sharing_failed.as_deref()).map_or(Ok(()), Err),
                };
                let path = path_on(route, only, &request, &machine);
                let path = path.map_err(|reason| passed_over(route, Refusal { plane: Some(&plane.name), reason }));
                path.map(|path| plane.path = path).is_ok()
            })
        })
    }

    fn no_route(&self, work: &Definition, call: Call, planes: &mut [PlaneUse]) -> Error {
        let mut reasons: Vec<(String, String)> = Vec::new();
        self.choose(work, call, planes, |route, refusal| match reasons.last_mut() {
            Some((routes, reason)) if *reason == refusal.to_string() => *routes += &format!(", {route}"),
            _ => reasons.push((route.to_string(), refusal.to_string())),
        });
        let reasons: Vec<String> = reasons.iter().map(|(routes, why)| format!("{routes} cannot work: {why}")).collect();
        Error::unavailable(reasons.join(". "))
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
