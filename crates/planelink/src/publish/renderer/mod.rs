//! The renderer's end: a name, and the one seat that a consumer can take.

mod buffers;
mod pacer;
mod session;

use std::{
    sync::{Arc, Condvar, Mutex, PoisonError},
    thread::JoinHandle,
    time::{Duration, Instant},
};

pub(crate) use buffers::Contents;
pub(crate) use session::{Parcel, Session};

use super::{
    PlaneInfo, check_name,
    connection::Connection,
    disconnected, spawn,
    transport::Listener,
    wire::{LONGEST_PLANE_NAME, Message, Offer, Reason, VERSION},
};
use crate::{Error, Result, Route, error::lock, plane::Shape};

/// It covers the time that a consumer takes to start its compute driver.
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(60);
/// A consumer that has just been killed takes a moment to go.
const SEAT_PATIENCE: Duration = Duration::from_millis(500);
const MOST_VISITORS: usize = 8;

/// A published link. Closing or dropping it gives up the name and ends its threads.
pub(crate) struct Publication {
    host: Arc<Host>,
    listening: Mutex<Option<(Arc<Listener>, JoinHandle<()>)>>,
}

/// What the publication's threads share.
struct Host {
    name: String,
    /// The offer, and the shape behind each of its planes.
    terms: Mutex<(Offer, Vec<Shape>)>,
    seat: Mutex<Seat>,
    seat_changed: Condvar,
}

#[derive(Default)]
struct Seat {
    session: Option<Arc<Session>>,
    /// Why the last consumer left.
    parting: Option<Error>,
    /// Sessions whose threads still run.
    lingering: Vec<std::sync::Weak<Session>>,
    closed: bool,
}

impl Publication {
    /// `offer` has no planes yet.
    pub fn open(name: &str, mut offer: Offer, planes: &[(&str, Shape)]) -> Result<Self> {
        check_name(name)?;
        for (name, shape) in planes {
            if name.len() > LONGEST_PLANE_NAME || offer.planes.iter().any(|other| other.name == *name) {
                return Err(Error::invalid(format!(
                    "plane \"{name}\": a published plane needs a name of its own, of at most {LONGEST_PLANE_NAME} bytes"
                )));
            }
            let Shape { access, shared: format, planar, width, height, .. } = *shape;
            offer.planes.push(PlaneInfo {
                name: (*name).to_owned(),
                access,
                format,
                planar,
                nchw: false,
                width,
                height,
            });
        }
        let terms = Mutex::new((offer, planes.iter().map(|(_, shape)| *shape).collect()));
        let host =
            Arc::new(Host { name: name.to_owned(), terms, seat: Mutex::default(), seat_changed: Condvar::new() });
        let listener = Arc::new(Listener::bind(name)?);
        let (thread_host, thread_listener) = (host.clone(), listener.clone());
        let thread = spawn("planelink-name", move || thread_host.listen(&thread_listener))?;
        Ok(Self { host, listening: Mutex::new(Some((listener, thread))) })
    }

    /// Tells later consumers each plane's present size.
    pub fn note_sizes(&self, shapes: impl Iterator<Item = Shape>) {
        for (plane, shape) in lock(&self.host.terms).0.planes.iter_mut().zip(shapes) {
            (plane.width, plane.height) = (shape.width, shape.height);
        }
    }

    /// The consumer's route, or the fastest that one can take.
    pub fn route(&self) -> Route {
        let seated = lock(&self.host.seat).session.as_ref().map(|session| session.route);
        seated.unwrap_or_else(|| lock(&self.host.terms).0.routes[0])
    }

    /// The consumer that wants frames, once there is one.
    pub fn consumer(&self, patience: Duration) -> Result<Arc<Session>> {
        let wanting = |seat: &Seat| seat.session.clone().filter(|session| session.is_serving());
        let waited =
            self.host.seat_changed.wait_timeout_while(lock(&self.host.seat), patience, |seat| wanting(seat).is_none());
        let seat = waited.unwrap_or_else(PoisonError::into_inner).0;
        wanting(&seat).ok_or_else(|| {
            let absent = format!("no consumer is taking the frames of \"{}\"", self.host.name);
            match seat.session.as_ref().map_or_else(|| seat.parting.clone(), |session| session.ending()) {
                Some(parting) => disconnected(format!("{absent}: {parting}")),
                None => disconnected(absent),
            }
        })
    }

    /// Releases the queue from every frame. Afterwards no thread touches the device.
    pub fn close(&self) {
        let Some((listener, thread)) = lock(&self.listening).take() else { return };
        let mut seat = lock(&self.host.seat);
        // A consumer that connects again at once must wait for the next link of this name, and not find this one.
        listener.stop();
        seat.closed = true;
        let sessions: Vec<_> = seat.lingering.iter().filter_map(std::sync::Weak::upgrade).collect();
        drop(seat);
        sessions.iter().for_each(|session| session.close());
        // A thread that panicked has nothing left to clean up.
        let _ = thread.join();
    }
}

impl Drop for Publication {
    fn drop(&mut self) {
        self.close();
    }
}

struct Visitor {
    connection: Arc<Connection>,
    thread: JoinHandle<()>,
}

impl Host {
    /// Gives each connection a thread, so that a silent one holds up no other.
    fn listen(self: Arc<Self>, listener: &Listener) {
        let mut visitors: Vec<Visitor> = Vec::new();
        while let Some(channel) = listener.accept() {
            visitors.retain(|visitor| !visitor.thread.is_finished());
            let seated = lock(&self.seat).session.as_ref().map(|session| session.connection.clone());
            let standing: Vec<_> = (visitors.iter().map(|visitor| &visitor.connection))
                .filter(|other| !other.is_closed() && seated.as_ref().is_none_or(|seated| !Arc::ptr_eq(seated, other)))
                .collect();
            if standing.len() >= MOST_VISITORS {
                standing[0].close(Reason::Busy, "too many others are connecting");
            }
            let connection = Arc::new(Connection::new(channel, "consumer"));
            let (host, attended) = (self.clone(), connection.clone());
            match spawn("planelink-peer", move || host.attend(&attended)) {
                Ok(thread) => visitors.push(Visitor { connection, thread }),
                Err(error) => connection.close(Reason::Fault, &error.to_string()),
            }
        }
        for visitor in visitors {
            visitor.connection.close(Reason::Closed, "");
            let _ = visitor.thread.join();
        }
    }

    fn attend(&self, connection: &Arc<Connection>) {
        let session = match self.greet(connection) {
            Ok(session) => session,
            Err((reason, error)) => {
                log::info!("a consumer of \"{}\" was turned away: {error}", self.name);
                return connection.close(reason, &error.to_string());
            }
        };
        let paced = session.clone();
        let pacer = spawn("planelink-pace", move || pacer::run(&paced));
        match pacer.as_ref().map_err(Error::clone).and_then(|_| connection.send(&Message::Welcome, &[])) {
            Ok(()) => session.listen(|| self.change_seat(|_| {})),
            Err(error) => session.end(Reason::Fault, error),
        }
        self.change_seat(|seat| {
            if seat.session.take_if(|seated| Arc::ptr_eq(seated, &session)).is_some() {
                seat.parting = session.ending();
            }
        });
        let _ = pacer.map(JoinHandle::join);
    }

    fn change_seat(&self, change: impl FnOnce(&mut Seat)) {
        change(&mut lock(&self.seat));
        self.seat_changed.notify_all();
    }

    fn greet(&self, connection: &Arc<Connection>) -> Result<Arc<Session>, (Reason, Error)> {
        let refusal = |error| (Reason::Refused, error);
        let fault = |error| (Reason::Fault, error);
        let started = Instant::now();
        let receive = || loop {
            let left = HANDSHAKE_PATIENCE.checked_sub(started.elapsed());
            let left = left.ok_or_else(|| disconnected("the consumer did not finish the handshake in time"))?;
            if let Some((message, _)) = connection.receive(Some(left))? {
                return Ok(message);
            }
        };
        match receive().map_err(fault)? {
            Message::Hello { version: VERSION } => {}
            Message::Hello { version } => {
                let older = if version < VERSION { "consumer" } else { "renderer" };
                return Err(refusal(Error::unavailable(format!(
                    "the renderer speaks version {VERSION} of the protocol and the consumer version {version}; \
                     upgrade planelink in the {older}"
                ))));
            }
            other => return Err(fault(connection.out_of_turn(&other))),
        }
        let (offer, shapes) = lock(&self.terms).clone();
        connection.send(&Message::Offer(offer.clone()), &[]).map_err(fault)?;
        let (route, layouts, usage) = match receive().map_err(fault)? {
            Message::Accept { route, layouts, usage }
                if offer.routes.contains(&route) && layouts.len() == shapes.len() =>
            {
                (route, layouts, usage)
            }
            Message::Accept { .. } => return Err(fault(connection.nonsense("a choice that was not offered"))),
            Message::Goodbye { text, .. } => return Err(fault(disconnected(text))),
            other => return Err(fault(connection.out_of_turn(&other))),
        };
        for ((plane, shape), layout) in offer.planes.iter().zip(shapes).zip(&layouts) {
            layout.apply(shape, usage).validate(&plane.name).map_err(refusal)?;
        }
        self.seat(Arc::new(Session::new(connection.clone(), &offer, route, layouts, usage)))
    }

    fn seat(&self, session: Arc<Session>) -> Result<Arc<Session>, (Reason, Error)> {
        let mut seat = lock(&self.seat);
        if let Some(idle) = seat.session.take_if(|seated| seated.is_overdue()) {
            idle.end(
                Reason::Fault,
                disconnected("the consumer asked for no frame in time, and another took its place"),
            );
        }
        let waited = self.seat_changed.wait_timeout_while(seat, SEAT_PATIENCE, |seat| seat.session.is_some());
        let mut seat = waited.unwrap_or_else(PoisonError::into_inner).0;
        if seat.closed {
            return Err((Reason::Closed, disconnected("the renderer has closed the link")));
        }
        if seat.session.as_ref().is_some_and(|seated| !seated.connection.is_closed()) {
            return Err((Reason::Busy, disconnected(format!("\"{}\" has a consumer already", self.name))));
        }
        seat.lingering.retain(|old| old.strong_count() > 0);
        seat.lingering.push(Arc::downgrade(&session));
        Ok(seat.session.insert(session).clone())
    }
}
