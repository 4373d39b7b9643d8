//! The consumer's end.

mod frame;
mod handshake;
mod options;
mod streams;

use std::{
    collections::HashMap,
    fmt,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use frame::Mapping;
pub use frame::{Frame, FramePlane};
pub use options::ConsumerOptions;
use planelink_driver::{Context, Handle};
use streams::Streams;

use super::{
    Mode, PlaneInfo,
    connection::Connection,
    disconnected,
    wire::{Message, Placed, Reason},
};
use crate::{Error, Result, Route, Synchronization, error::lock};

/// A connection to a published link, which has one consumer at a time.
///
/// Dropping it waits, up to the timeout, for the work that its frames have queued.
pub struct Consumer {
    session: Arc<Session>,
    options: ConsumerOptions,
    mode: Mode,
    route: Route,
    asked: bool,
    last_value: u64,
}

/// What a consumer and its frame share.
struct Session {
    line: Arc<Line>,
    planes: Arc<[PlaneInfo]>,
    streams: Option<Streams>,
    /// By plane, and by the renderer's number for the buffer.
    buffers: Mutex<HashMap<(usize, u8), Arc<Mapping>>>,
    frame_held: AtomicBool,
    read_only: bool,
}

impl Session {
    /// For each plane, a bit for each buffer that a [`FramePlane`] still has.
    fn kept(&self) -> Vec<u128> {
        let mut kept = vec![0; self.planes.len()];
        for ((plane, buffer), mapping) in lock(&self.buffers).iter() {
            kept[*plane] |= u128::from(Arc::strong_count(mapping) > 1) << buffer;
        }
        kept
    }
}

/// The connection, and how it ended.
struct Line {
    connection: Connection,
    /// `Ok` if the renderer closed the link in the ordinary way.
    ending: OnceLock<Result<()>>,
}

impl Line {
    /// Leaves because of `error`, and returns the first cause.
    fn give_up(&self, error: &Error) -> Error {
        let first = self.ending.get_or_init(|| Err(error.clone())).clone();
        self.connection.close(Reason::Fault, &error.to_string());
        first.err().unwrap_or_else(|| error.clone())
    }

    fn note_goodbye(&self, reason: Reason, text: &str) -> Result<()> {
        let ending = || match reason {
            Reason::Closed => Ok(()),
            _ => Err(disconnected(format!("the renderer dropped this consumer: {text}"))),
        };
        self.ending.get_or_init(ending).clone()
    }

    /// How the connection ended, if it has. Frames that are still unread then are of no use to the renderer.
    fn ending(&self) -> Option<Result<()>> {
        while self.ending.get().is_none() && self.connection.is_closed() {
            match self.connection.receive(Some(Duration::ZERO)) {
                Ok(Some((Message::Goodbye { reason, text }, _))) => return Some(self.note_goodbye(reason, &text)),
                Ok(_) => {}
                Err(error) => return Some(Err(self.give_up(&error))),
            }
        }
        self.ending.get().cloned()
    }

    /// A renderer that has closed the link needs no more messages.
    fn send(&self, message: &Message) -> Result<()> {
        self.connection.send(message, &[]).or_else(|error| self.ending().unwrap_or_else(|| Err(self.give_up(&error))))
    }
}

fn position(planes: &[PlaneInfo], name: &str) -> Result<usize> {
    planes.iter().position(|plane| plane.name == name).ok_or_else(|| {
        let names: Vec<_> = planes.iter().map(|plane| &plane.name).collect();
        Error::invalid(format!("the link has no plane \"{name}\"; it has {names:?}"))
    })
}

impl Consumer {
    /// Connects to the link that is published as `name`, waiting up to the timeout for there to be one.
    ///
    /// The renderer sends nothing before the first [`next_frame`](Self::next_frame), so a model can warm up meanwhile.
    pub fn connect(name: &str, options: ConsumerOptions) -> Result<Self> {
        let handshake::Agreement { connection, offer, route, context } = handshake::agree(name, &options)?;
        let line = Arc::new(Line { connection, ending: OnceLock::new() });
        let streams = context.map(|context| Streams::new(context, options.timeout));
        let streams = streams.transpose().map_err(|error| line.give_up(&error))?;
        let (planes, frame_held) = (offer.planes.into(), AtomicBool::new(false));
        let session = Arc::new(Session {
            line,
            planes,
            streams,
            buffers: Mutex::default(),
            frame_held,
            read_only: options.read_only,
        });
        Ok(Self { session, options, mode: offer.mode, route, asked: false, last_value: 0 })
    }

    /// Which frames it gets.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// How they travel.
    pub fn route(&self) -> Route {
        self.route
    }

    /// The planes of every frame.
    pub fn planes(&self) -> &[PlaneInfo] {
        &self.session.planes
    }

    /// The primary context of the GPU that has the planes, unless they are in host memory.
    pub fn context(&self) -> Option<&Context> {
        self.session.streams.as_ref().map(Streams::context)
    }

    /// Waits for a frame, once the one before has been released. `None` means that the renderer has closed the link.
    ///
    /// After [`Timeout`](crate::ErrorKind::Timeout) or [`Cancelled`](crate::ErrorKind::Cancelled) it can be called
    /// again. After [`Disconnected`](crate::ErrorKind::Disconnected) or a driver's error, connect anew.
    pub fn next_frame(&mut self) -> Result<Option<Frame>> {
        if self.session.frame_held.load(Ordering::Acquire) {
            return Err(Error::invalid("release a frame before taking the next"));
        }
        let (line, started) = (self.session.line.clone(), Instant::now());
        if !std::mem::replace(&mut self.asked, true) {
            line.send(&Message::Next)?;
        }
        loop {
            if let Some(ending) = line.ending() {
                return ending.map(|()| None);
            }
            let frame = match line.connection.receive(Some(ConsumerOptions::SLICE)) {
                Ok(None) => {
                    self.options.keep_waiting_for(self.options.frame_timeout, started, "the renderer sent no frame")?;
                    continue;
                }
                Ok(Some((Message::Goodbye { reason, text }, _))) => {
                    return line.note_goodbye(reason, &text).map(|()| None);
                }
                Ok(Some((Message::Frame { value, number, with_semaphores, planes, values, name }, handles))) => {
                    let planes = self.unpack(value, with_semaphores, &planes, handles);
                    planes.map(|planes| Frame::new(self.session.clone(), value, (number, name), planes, values))
                }
                Ok(Some((other, _))) => Err(line.connection.out_of_turn(&other)),
                Err(error) => Err(error),
            };
            return frame.map(Some).map_err(|error| line.give_up(&error));
        }
    }

    fn unpack(
        &mut self,
        value: u64,
        semaphores: bool,
        placed: &[Placed],
        handles: Vec<Handle>,
    ) -> Result<Vec<FramePlane>> {
        let Session { line, planes, streams, buffers, frame_held, .. } = &*self.session;
        let needs_semaphores = self.route.sync() == Synchronization::Semaphore && self.last_value == 0;
        if value <= self.last_value || placed.len() != planes.len() || semaphores != needs_semaphores {
            return Err(line.connection.nonsense("a frame that does not follow from what came before"));
        }
        let mut handles = handles.into_iter();
        let mut next_handle = || handles.next().ok_or_else(|| line.connection.nonsense("too few handles"));
        if let Some(streams) = streams.as_ref().filter(|_| semaphores) {
            streams.import_semaphores(next_handle()?, next_handle()?, line.clone())?;
        }
        let (mut shown, mut buffers) = (Vec::with_capacity(placed.len()), lock(buffers));
        for (index, placed) in placed.iter().enumerate() {
            if placed.new_bytes > 0 {
                let mapping = Mapping::import(streams.as_ref().map(Streams::context), next_handle()?, placed)?;
                buffers.insert((index, placed.buffer), Arc::new(mapping));
            }
            let mapping = buffers.get(&(index, placed.buffer));
            let plane = mapping.and_then(|mapping| FramePlane::new(planes, index, *placed, mapping));
            shown.push(plane.ok_or_else(|| line.connection.nonsense("a plane that does not lie in its buffer"))?);
        }
        (self.last_value, self.asked) = (value, self.mode == Mode::EveryFrame);
        frame_held.store(true, Ordering::Release);
        Ok(shown)
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer").field("mode", &self.mode).field("route", &self.route).finish_non_exhaustive()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.streams.as_ref().is_some_and(|streams| !streams.come_to_rest()) {
            std::mem::forget(std::mem::take(&mut self.buffers));
        }
        // The last frame counts only if its signal comes before the goodbye.
        drop(self.streams.take());
        self.line.connection.close(Reason::Closed, "");
    }
}
