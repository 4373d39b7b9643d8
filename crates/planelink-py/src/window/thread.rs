//! The thread that runs every window. A process can have only one event loop, so it starts once and stays.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, OnceLock,
        mpsc::{Sender, channel},
    },
};

use planelink::{Error, ErrorKind, Result};
use winit::{
    application::ApplicationHandler,
    event::{KeyEvent, WindowEvent},
    event_loop::{ActiveEventLoop, ControlFlow, EventLoop, EventLoopProxy},
    keyboard::Key,
    platform::x11::EventLoopBuilderExtX11,
    window::WindowId,
};

use super::{exit, lost, mailbox::Mailbox, pane::Pane};
use crate::{device::Device, lock};

/// A program that never asks for keys keeps only the last of them.
const MOST_KEYS: usize = 256;

pub enum Request {
    Open {
        title: String,
        size: Option<[u32; 2]>,
        mailbox: Arc<Mailbox>,
        answer: Sender<Result<(WindowId, Device)>>,
    },
    /// A mailbox has something new.
    Look,
    Close(WindowId),
}

fn unavailable(text: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unavailable, text.into())
}

/// The window libraries panic where one of the system's is missing.
pub fn guarded<T>(call: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        text.unwrap_or("a library failed").to_owned()
    })
}

/// Starts the thread if it is not running, and hands it the request.
pub fn send(request: Request) -> Result<()> {
    static STARTED: OnceLock<(u32, Result<EventLoopProxy<Request>>)> = OnceLock::new();
    if STARTED.get().is_none() && std::env::var_os("DISPLAY").is_none_or(|name| name.is_empty()) {
        return Err(unavailable("there is no display, as DISPLAY is not set; use a desktop, ssh -X or xvfb-run"));
    }
    match STARTED.get_or_init(|| (std::process::id(), start())) {
        (process, _) if *process != std::process::id() => {
            Err(unavailable("a forked process cannot use its parent's windows"))
        }
        (_, proxy) => lost::check().and(proxy.clone())?.send_event(request).map_err(|_| stopped()),
    }
}

pub fn stopped() -> Error {
    unavailable("the thread that runs the windows has stopped")
}

fn start() -> Result<EventLoopProxy<Request>> {
    let (tell, told) = channel();
    let run = move || {
        lost::guard_this_thread();
        exit::guard_children();
        let built =
            guarded(|| EventLoop::with_user_event().with_any_thread(true).build().map_err(|error| error.to_string()));
        match built.flatten() {
            Ok(events) => {
                let (_, mut panes) = (tell.send(Ok(events.create_proxy())), Panes::default());
                let _ = guarded(|| events.run_app(&mut panes));
                panes.0.values().for_each(|pane| pane.mailbox.close(Some(stopped())));
                // The loop ends only if its server has gone, and then nothing can be destroyed.
                std::mem::forget(panes);
            }
            Err(cause) => {
                let name = std::env::var("DISPLAY").unwrap_or_default();
                let _ =
                    tell.send(Err(unavailable(format!("there is no display at {name:?} that can be used: {cause}"))));
            }
        }
    };
    std::thread::Builder::new()
        .name("planelink-window".into())
        .spawn(run)
        .map_err(|error| unavailable(error.to_string()))?;
    told.recv().map_err(|_| stopped())?
}

/// A character as it was typed, or a name such as "escape", "space" or "left".
fn name_of(key: &Key) -> Option<String> {
    match key {
        Key::Character(text) => Some(text.to_string()),
        Key::Named(named) => Some(format!("{named:?}").trim_start_matches("Arrow").to_lowercase()),
        _ => None,
    }
}

#[derive(Default)]
struct Panes(HashMap<WindowId, Pane>);

impl Panes {
    fn close(&mut self, id: WindowId, failure: Option<Error>) {
        if let Some(pane) = self.0.remove(&id) {
            pane.close(failure);
        }
    }
}

impl ApplicationHandler<Request> for Panes {
    fn resumed(&mut self, _: &ActiveEventLoop) {}

    fn user_event(&mut self, events: &ActiveEventLoop, request: Request) {
        match request {
            Request::Open { title, size, mailbox, answer } => {
                let keep = |pane: Pane| {
                    let told = (pane.window.id(), pane.transfers.device());
                    self.0.insert(told.0, pane);
                    told
                };
                let _ = answer.send(Pane::open(events, &title, size, mailbox).map(keep));
            }
            Request::Look => {}
            Request::Close(id) => self.close(id, None),
        }
    }

    fn window_event(&mut self, _: &ActiveEventLoop, id: WindowId, event: WindowEvent) {
        let Some(pane) = self.0.get_mut(&id) else { return };
        match event {
            WindowEvent::CloseRequested => self.close(id, None),
            WindowEvent::Resized(_) | WindowEvent::RedrawRequested => pane.is_stale = true,
            WindowEvent::KeyboardInput { event: KeyEvent { logical_key, state, .. }, is_synthetic: false, .. }
                if state.is_pressed() =>
            {
                let keys = &mut lock(&pane.mailbox.state).keys;
                keys.extend(name_of(&logical_key));
                keys.drain(..keys.len().saturating_sub(MOST_KEYS));
            }
            _ => {}
        }
    }

    fn about_to_wait(&mut self, events: &ActiveEventLoop) {
        let mut turns = Vec::new();
        for (id, advanced) in Vec::from_iter(self.0.iter_mut().map(|(id, pane)| (*id, pane.advance()))) {
            match advanced {
                Ok(turn) => turns.extend(turn),
                Err(error) => self.close(id, Some(error)),
            }
        }
        events.set_control_flow(turns.into_iter().min().map_or(ControlFlow::Wait, ControlFlow::WaitUntil));
    }
}
