//! The X11 desktop around a program: the user's keys, and the large window in which its picture is shown.
//!
//! One thread does all of it, on a connection of its own, and so takes no event from the program and never waits for it.
//!
//! A scaled program keeps its true window. We cover that with an `overlay`, which takes no focus and has a hole for
//! input where the true window is. The real `pointer` is hidden and kept in the hole, and one is drawn at the matching
//! place. So the program gets only the server's own events, which Wine and toolkits insist on, and is told nothing
//! false. A `magnifier` decides when the overlay is up. Once it is down, or the process has died, nothing is left of it.

mod cursor;
pub mod gamescope;
mod geometry;
mod keys;
mod magnifier;
mod overlay;
mod pointer;
mod server;
mod visibility;
mod window;

use std::{
    sync::{
        Arc, Mutex, Weak,
        mpsc::{Receiver, TryRecvError},
    },
    time::{Duration, Instant},
};

use keys::Keys;
use magnifier::Magnifier;
pub use overlay::Overlay;
use server::{Outcome, Server};
pub use window::{Plan, ProgramWindow, Wish};
use x11rb::{connection::Connection, protocol::Event};

use crate::{log::log_once, sync::lock, threads::Stoppable};

const LOOK_EVERY: Duration = Duration::from_millis(25);

/// The thread, which runs while any device holds it, so that it does not outlive them.
pub struct Desktop {
    _thread: Stoppable,
}

impl Desktop {
    pub fn start() -> Option<Arc<Self>> {
        static RUNNING: Mutex<Weak<Desktop>> = Mutex::new(Weak::new());
        let mut running = lock(&RUNNING);
        running.upgrade().or_else(|| {
            let desktop = Arc::new(Self { _thread: Stoppable::spawn("planelink-x11", run).ok()? });
            *running = Arc::downgrade(&desktop);
            Some(desktop)
        })
    }
}

fn run(stopped: Receiver<()>) {
    const RECONNECT_EVERY: u32 = 100;
    for turn in 0.. {
        // With no X server there are no keys and no windows, which is no fault.
        if turn % RECONNECT_EVERY == 0
            && let Ok(server) = Server::connect()
            && let Err(error) = serve(&Arc::new(server), &stopped)
        {
            log_once(format_args!("keys and scaling have stopped for now: {error}"));
        }
        window::all().iter().for_each(|window| window.decide(Plan::Unscaled, None));
        if stopped.recv_timeout(LOOK_EVERY) != Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
            return;
        }
    }
}

fn serve(server: &Arc<Server>, stopped: &Receiver<()>) -> Outcome {
    let (mut keys, mut magnifiers, mut looked) = (Keys::new(server)?, Vec::<Magnifier>::new(), None::<Instant>);
    server.listen(false)?;
    let mut follows_pointer = false;
    while stopped.try_recv() == Err(TryRecvError::Empty) {
        let mut is_due = looked.is_none_or(|time| time.elapsed() >= LOOK_EVERY);
        let mut has_moved = false;
        let mut next =
            server.next_event(LOOK_EVERY.saturating_sub(looked.map_or(LOOK_EVERY, |time| time.elapsed())))?;
        if next.is_none() {
            keys.settle(server)?;
        }
        while let Some(event) = next {
            keys.take(server, &event)?;
            magnifiers.iter_mut().for_each(|magnifier| magnifier.take(&event));
            has_moved |= matches!(event, Event::XinputRawMotion(_) | Event::MotionNotify(_) | Event::EnterNotify(_));
            is_due |= matches!(event, Event::MapNotify(_) | Event::UnmapNotify(_));
            next = server.connection.poll_for_event()?;
        }
        if is_due {
            looked = Some(Instant::now());
            magnifiers.retain(Magnifier::is_needed);
            for window in window::all() {
                if !magnifiers.iter().any(|magnifier| magnifier.is_for(&window)) {
                    magnifiers.push(Magnifier::new(server, &window));
                }
            }
            magnifiers.iter_mut().try_for_each(Magnifier::update)?;
            let is_up = magnifiers.iter().any(Magnifier::is_up);
            if std::mem::replace(&mut follows_pointer, is_up) != is_up {
                server.listen(is_up)?;
            }
        }
        if is_due || has_moved {
            magnifiers.iter_mut().try_for_each(Magnifier::follow_pointer)?;
        }
        server.connection.flush()?;
    }
    Ok(())
}
