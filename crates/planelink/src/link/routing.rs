//! Chooses the route that the machine, the work and every plane of a frame allow, and says why.

use planelink_driver::SemaphoreKind;

use super::{
    Link, Work,
    planner::Call,
    work::{Body, Definition},
};
use crate::{
    Binding, Choice, Compute, Error, Memory, Options, Result, Route, Synchronization,
    error::lock,
    plan::PlaneUse,
    route::{Machine, Refusal, Request, Verdict, path_on},
};

fn borrowed(verdict: &Result<(), String>) -> Verdict<'_> {
    verdict.as_ref().copied().map_err(String::as_str)
}

/// The host cannot look at a binary semaphore, so nothing can confirm a wait on one.
fn allow_binary_pair(compute: Compute, options: &Options) -> Verdict<'static> {
    if compute == Compute::Hip && !options.binary_semaphores && options.route.is_none() {
        return Err("HIP only logs a failed wait on a semaphore, and would then give a wrong frame; force the route");
    }
    Ok(())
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
        let notes = self.graphics.queue.notes(&planes);
        let planes = planes.iter().map(|plane| (plane.name.to_string(), plane.path.memory())).collect();
        Ok(Choice { route, planes, passed_over, notes })
    }

    /// Refuses at once a forced route that no work could take on this machine.
    pub(super) fn check_forced_route(&self) -> Result<()> {
        let Some(route) = self.options.route else { return Ok(()) };
        if self.shader_support().is_ok() {
            return Ok(());
        }
        self.link_allows(route).map_err(|reason| Error::unavailable(format!("{route} cannot work: {reason}")))
    }

    pub(super) fn link_allows(&self, route: Route) -> Verdict<'_> {
        let graphics = self.graphics.device.abilities();
        if route.memory() == Memory::Host {
            return if self.options.allow_host { Ok(()) } else { Err("host memory was forbidden") };
        }
        match (route.sync(), self.compute.kind) {
            (Synchronization::Inline, Compute::Cuda) => borrowed(&graphics.inline),
            (Synchronization::Inline, Compute::Hip | Compute::Zluda) => Err("only NVIDIA's driver runs kernels inline"),
            _ => self.compute.paired_device().and_then(|_| graphics.export_memory.get()).copied(),
        }
    }

    /// The kind of semaphore that both sides can share.
    pub(super) fn semaphore_kind(&self) -> Result<SemaphoreKind, &str> {
        let graphics = self.graphics.device.abilities();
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
        allow_binary_pair(self.compute(), &self.options).map(|()| SemaphoreKind::Binary)
    }

    fn work_allows<'a>(&'a self, route: Route, work: &'a Definition, call: Call) -> Verdict<'a> {
        if route.sync() != Synchronization::Inline || work.inline_program().is_none() {
            self.link_allows(route)?;
        }
        match (route.sync(), &work.body) {
            (Synchronization::Inline, Body::Inline(_)) => Ok(()),
            (Synchronization::Inline, Body::Task(_, reason)) => Err(reason),
            (Synchronization::Inline, Body::Published(_)) => Err("another process cannot be inline"),
            _ if call == Call::Record => Err("only inline work can be recorded whole; use submit, or split the frame"),
            (_, Body::Inline(_)) => Err("the work is loaded for inline use"),
            _ if work.is_on_cpu() && route != Route::HOST_WORKER => Err("a host callback works on host memory"),
            (Synchronization::Semaphore, _) => self.semaphore_kind().map(drop),
            (Synchronization::Worker, _) => Ok(()),
        }
    }

    pub(super) fn machine(&self) -> Machine<'_> {
        let compute = self.compute.opened_context().map(|context| context.abilities());
        Machine {
            import_images: compute.map_or(Err("no compute device"), |compute| borrowed(&compute.import_images)),
            import_buffers: compute.map_or(Err("no compute device"), |compute| borrowed(&compute.import_buffers)),
            inline_images: borrowed(&self.graphics.device.abilities().inline_images),
            shader_copies: borrowed(&self.graphics.device.abilities().shader_copies),
        }
    }

    /// Sets each plane's path on the first route that all of them can take.
    pub(super) fn choose(
        &self,
        work: &Definition,
        call: Call,
        planes: &mut [PlaneUse],
        mut passed_over: impl FnMut(Route, Refusal<'_>),
    ) -> Option<Route> {
        let machine = self.machine();
        let only = self.options.route.is_some() || work.is_on_cpu();
        let routes = self.options.route.as_ref().map_or(Route::ALL, std::slice::from_ref);
        routes.iter().copied().find(|&route| {
            if let Err(reason) = self.work_allows(route, work, call) {
                passed_over(route, Refusal { plane: None, reason });
                return false;
            }
            planes.iter_mut().all(|plane| {
                let state = self.planes.get(plane.plane).ok();
                let import = lock(&plane.resource.shared.import);
                let request = Request {
                    shape: plane.shape,
                    needs: plane.needs,
                    facts: *plane.resource.facts(),
                    is_whole: plane.is_whole(),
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

    pub(super) fn no_route(&self, work: &Definition, call: Call, planes: &mut [PlaneUse]) -> Error {
        let mut reasons: Vec<(String, String)> = Vec::new();
        self.choose(work, call, planes, |route, refusal| match reasons.last_mut() {
            Some((routes, reason)) if *reason == refusal.to_string() => *routes += &format!(", {route}"),
            _ => reasons.push((route.to_string(), refusal.to_string())),
        });
        let reasons: Vec<String> = reasons.iter().map(|(routes, why)| format!("{routes} cannot work: {why}")).collect();
        Error::unavailable(reasons.join(". "))
    }
}

#[test]
fn hip_takes_a_binary_pair_only_on_request() {
    assert!(allow_binary_pair(Compute::Hip, &Options::new()).is_err());
    assert!(allow_binary_pair(Compute::Hip, &Options::new().route(Route::BUFFER_SEMAPHORE)).is_ok());
    assert!(allow_binary_pair(Compute::Cuda, &Options::new()).is_ok());
}
