//! The switch on Linux: a key on X11, or a signal.
//!
//! The key's thread runs while any device holds the [`Watcher`], so that none of our threads outlives the devices.

use std::{
    error::Error,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering},
        mpsc::{Receiver, RecvTimeoutError, Sender, channel},
    },
    thread::JoinHandle,
    time::Duration,
};

use x11rb::{connection::Connection, protocol::xproto::ConnectionExt};

use crate::{log::guarded, settings::Toggle, sync::lock};

const LOOK_EVERY: Duration = Duration::from_millis(30);

static IS_OFF: AtomicBool = AtomicBool::new(false);

/// Whether the user has left the work on.
pub fn is_on() -> bool {
    !IS_OFF.load(Ordering::Relaxed)
}

fn flip() {
    IS_OFF.fetch_not(Ordering::Relaxed);
}

/// The thread that watches the key, which all devices share.
pub struct Watcher(Option<(Sender<()>, JoinHandle<()>)>);

impl Watcher {
    pub fn start(toggle: Toggle) -> Option<Arc<Self>> {
        static RUNNING: Mutex<Weak<Watcher>> = Mutex::new(Weak::new());
        static HANDLER: std::sync::Once = std::sync::Once::new();
        let symbol = match toggle {
            Toggle::Key(symbol) => symbol,
            Toggle::None => return None,
            Toggle::User1 | Toggle::User2 => {
                let signal = if toggle == Toggle::User1 { libc::SIGUSR1 } else { libc::SIGUSR2 };
                // SAFETY: the handler only changes an atomic. The program's own handler is still called.
                HANDLER.call_once(|| drop(unsafe { signal_hook_registry::register(signal, flip) }));
                return None;
            }
        };
        let mut running = lock(&RUNNING);
        running.upgrade().or_else(|| {
            let (stop, stopped) = channel();
            // With no X server there is no key, which is no fault.
            let run = move || drop(guarded(|| watch(symbol, &stopped)));
            let thread = std::thread::Builder::new().name("planelink-key".into()).spawn(run).ok()?;
            let watcher = Arc::new(Self(Some((stop, thread))));
            *running = Arc::downgrade(&watcher);
            Some(watcher)
        })
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// It asks on a connection of its own, and so takes no event from the program.
fn watch(symbol: u32, stopped: &Receiver<()>) -> Result<(), Box<dyn Error>> {
    let (server, _) = x11rb::connect(None)?;
    let (first, last) = (server.setup().min_keycode, server.setup().max_keycode);
    let map = server.get_keyboard_mapping(first, last - first + 1)?.reply()?;
    let keys = map.keysyms.chunks(map.keysyms_per_keycode.max(1).into()).zip(first..=last);
    let codes = Vec::from_iter(keys.filter(|(symbols, _)| symbols[0] == symbol).map(|(_, code)| usize::from(code)));
    let mut was_down = true;
    while stopped.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
        let down = server.query_keymap()?.reply()?.keys;
        let is_down = codes.iter().any(|code| down[code / 8] >> (code % 8) & 1 == 1);
        if is_down && !was_down {
            flip();
        }
        was_down = is_down;
    }
    Ok(())
}
