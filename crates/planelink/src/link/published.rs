//! Frames whose work is done by another process.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use super::{Link, Work, lane::Handover, planner::Call, slot::Flight, work::Body};
use crate::{
    Access, Choice, Error, ErrorKind, Memory, Plane, Result, Route, Synchronization,
    graphics::{Create, Encoded, Extras, GraphicsSide},
    plan::PlaneUse,
    publish::{Mode, Offer, Parcel, Publication, ROUTES, Session},
    route::{Machine, Needs, Path, Request, Verdict, path_on},
};

impl Link {
    /// Work that another process of the same user does: a Python one, or a [`Consumer`](crate::publish::Consumer).
    ///
    /// Submit or split it like any other. While no consumer takes frames, that fails as
    /// [`Disconnected`](ErrorKind::Disconnected) and submits nothing. A consumer that dies, or keeps the queue waiting
    /// for longer than the timeout, fails the frames in flight, and then another can connect. The name is given up
    /// when the work or the link is dropped.
    pub fn publish(&mut self, name: &str, planes: &[Plane], mode: Mode) -> Result<Work> {
        let planes =
            self.planes.merge(planes.iter().map(|plane| (*plane, Needs { pointer: true, ..Needs::default() })))?;
        let routes: Vec<Route> = ROUTES.into_iter().filter(|route| self.can_publish_on(*route).is_ok()).collect();
        if routes.is_empty() {
            let route = self.options.route.unwrap_or(Route::BUFFER_WORKER);
            let reason = self.can_publish_on(route).err().unwrap_or_default();
            return Err(Error::unavailable(format!("{route} cannot work: {reason}")));
        }
        let (compute, timeout, device) = (self.compute(), self.options.timeout, self.graphics().clone());
        let offer = Offer { mode, compute, routes, timeout, device, planes: Vec::new() };
        let states = planes.iter().map(|(plane, _)| self.planes.get(*plane));
        let shapes = states.map(|state| state.map(|state| (&*state.name, state.shape))).collect::<Result<Vec<_>>>()?;
        let publication = Arc::new(Publication::open(name, offer, &shapes)?);
        self.lanes.publications.retain(|old| old.strong_count() > 0);
        self.lanes.publications.push(Arc::downgrade(&publication));
        Ok(self.work(planes, Body::Published(publication)))
    }

    /// Waits until a consumer takes the frames of published work. If none does in time, the error is
    /// [`Disconnected`](ErrorKind::Disconnected), and says why the last one left.
    pub fn wait_for_consumer(&self, work: &Work, timeout: Duration) -> Result<()> {
        match &work.0.body {
            Body::Published(publication) if work.0.link == self.number => publication.consumer(timeout).map(drop),
            _ => Err(Error::invalid("the work was not published by this link")),
        }
    }

    /// Names the published frames to come, for their consumer, such as after the file that each is from. It gets the
    /// first 1,024 bytes.
    pub fn set_frame_name(&mut self, name: &str) {
        self.frame_name = name.into();
    }

    fn can_publish_on(&self, route: Route) -> Verdict<'_> {
        if !ROUTES.contains(&route) {
            return Err("another process needs a buffer or host memory, and cannot be inline");
        }
        if self.options.route.is_some_and(|forced| forced != route) {
            return Err("another route was forced");
        }
        self.link_allows(route)?;
        match route.sync() {
            Synchronization::Semaphore if self.options.binary_semaphores => {
                Err("the queue could not be released from a binary semaphore if the consumer died")
            }
            Synchronization::Semaphore => {
                self.graphics.device.abilities().export_timelines.as_ref().copied().map_err(String::as_str)
            }
            _ => Ok(()),
        }
    }

    /// Every plane is copied, so that the consumer never has memory that the application uses.
    fn copy_path(&self, route: Route, plane: &PlaneUse) -> Result<Path> {
        let PlaneUse { shape, needs, .. } = *plane;
        let request = Request {
            shape,
            needs,
            facts: *plane.resource.facts(),
            is_whole: false,
            late: true,
            import: Ok(()),
            staging: Ok(()),
        };
        path_on(route, true, &request, &Machine { import_buffers: Ok(()), ..self.machine() })
            .map_err(|reason| Error::unavailable(format!("{route} cannot work: plane \"{}\": {reason}", plane.name)))
    }

    pub(super) fn explain_published(&self, publication: &Publication, planes: &[PlaneUse]) -> Result<Choice> {
        let route = publication.route();
        let reason = |faster| self.can_publish_on(faster).err().unwrap_or("the consumer did not choose it").to_owned();
        let faster = Route::ALL.iter().copied().take_while(|faster| *faster != route);
        let memory = |plane: &PlaneUse| -> Result<(String, Memory)> {
            Ok((plane.name.to_string(), self.copy_path(route, plane)?.memory()))
        };
        Ok(Choice {
            route,
            planes: planes.iter().map(memory).collect::<Result<_>>()?,
            passed_over: faster.map(|faster| (faster, reason(faster))).collect(),
            notes: self.graphics.queue.notes(planes),
        })
    }

    /// Gives the bound planes the consumer's layouts and buffers.
    pub(super) fn pack(&mut self, publication: &Publication, call: Call, planes: &mut Vec<PlaneUse>) -> Result<Parcel> {
        if call == Call::Record {
            return Err(Error::unavailable("only inline work can be recorded whole; use submit, or split the frame"));
        }
        publication.note_sizes(planes.iter().map(|plane| plane.shape));
        let session = publication.consumer(Duration::ZERO)?;
        self.pack_for(&session, planes).inspect_err(|error| {
            if error.kind() != ErrorKind::Disconnected {
                session.refuse(error);
            }
        })
    }

    fn pack_for(&mut self, session: &Arc<Session>, planes: &mut Vec<PlaneUse>) -> Result<Parcel> {
        for (index, plane) in planes.iter_mut().enumerate() {
            plane.shape = session.shape(index, plane.shape);
            plane.shape.validate(&plane.name)?;
            plane.path = self.copy_path(session.route, plane)?;
        }
        let frame = (self.frame_number.unwrap_or(self.flights.next_frame().number), &self.frame_name);
        let mut parcel = session.pack(frame, &self.values, planes, &*self.graphics.device)?;
        for (index, plane) in planes.iter_mut().enumerate() {
            let staging = parcel.contents.staging(index);
            // What a consumer leaves unwritten must not show an earlier frame. Host memory is cleared as it is mirrored.
            let is_output = plane.shape.access == Access::Write && plane.path.memory() != Memory::Host;
            plane.to_clear = (is_output || staging.is_fresh.load(Ordering::Relaxed)).then(|| staging.clone());
            plane.staging = Some(staging.clone());
        }
        if session.read_only() {
            for plane in planes.iter_mut().filter(|plane| plane.shape.access == Access::Write) {
                plane.path = Path::Copied { memory: plane.path.memory(), inward: None, outward: None };
                parcel.failure = Some(Error::new(ErrorKind::Cancelled, "the consumer only reads, and makes no output"));
            }
        } else if session.mode == Mode::LatestFrame {
            show_newest_result(&mut parcel, planes, &*self.graphics.device)?;
        }
        for plane in planes {
            self.finish_plane(plane, false)?;
        }
        Ok(parcel)
    }
}

/// Points each output's copy at what the consumer finished last, instead of at what it has yet to make.
fn show_newest_result(parcel: &mut Parcel, planes: &mut Vec<PlaneUse>, graphics: &dyn Create) -> Result<()> {
    let newest = parcel.session.newest_result();
    for index in 0..planes.len() {
        let plane = &mut planes[index];
        let Path::Copied { memory, inward, outward: outward @ Some(_) } = plane.path else { continue };
        let result = newest.clone().and_then(|newest| match newest.fits(&parcel.contents, index) {
            true => Ok(newest.staging(index).clone()),
            false => Err(Error::new(ErrorKind::Busy, "the consumer has not finished a frame of this size yet")),
        });
        let result = result.map_err(|error| parcel.failure = Some(error)).ok();
        let input = PlaneUse { path: Path::Copied { memory, inward, outward: None }, ..plane.clone() };
        match (plane.shape.access, result) {
            (Access::Write, None) => plane.staging = Some(parcel.session.blank(index, plane, graphics)?),
            (Access::Write, result) => plane.staging = result,
            (_, None) => *plane = input,
            // It comes in through one buffer and goes out through another.
            (_, result) => {
                (plane.path, plane.staging, plane.to_clear) =
                    (Path::Copied { memory, inward: None, outward }, result, None);
                planes.push(input);
            }
        }
    }
    Ok(())
}

impl Flight {
    /// Submits the first half, and the second too if it may. If it fails, nothing was submitted.
    ///
    /// # Safety
    /// As for [`Flight::submit_first`].
    pub(super) unsafe fn start_published(
        &mut self,
        graphics: &mut GraphicsSide,
        first: Encoded,
        join: bool,
        extras: &mut Extras<'_>,
    ) -> Result<()> {
        let Some(Parcel { session, contents, failure }) = &self.parcel else { return Ok(()) };
        let (session, contents, failure) = (session.clone(), contents.clone(), failure.clone());
        let (timelines, value) = (session.timelines(&*graphics.device)?, session.next_value());
        let waits = session.mode == Mode::EveryFrame;
        let second = (join || !waits).then_some(waits.then_some((&*timelines.done, value)));
        // SAFETY: passed on to the caller.
        unsafe { self.submit_first(graphics, first, Some((&*timelines.ready, value)), second, extras) }?;
        session.post(contents);
        self.handover = waits.then(|| Handover::posted(session.ledger.clone(), value, timelines.clone()));
        self.failure = failure;
        Ok(())
    }
}
