//! What the user has switched on, by keys or signals.
//!
//! There is one set of switches for the process. No key is taken from the program: on X11 `desktop` listens beside it,
//! and on Windows the keys are looked at with each frame.

#[cfg(target_os = "linux")]
mod signals;
#[cfg(windows)]
mod windows;

use std::sync::atomic::{AtomicU32, Ordering};

#[cfg(target_os = "linux")]
pub use self::signals::watch_signals;
use crate::settings::Action;

static PRESSES: [AtomicU32; Action::ALL.len()] = [const { AtomicU32::new(0) }; _];

/// A signal's handler can call it.
pub fn press(action: Action) {
    PRESSES[action as usize].fetch_add(1, Ordering::Relaxed);
}

/// How often the user has asked for it.
pub fn presses(action: Action) -> u32 {
    PRESSES[action as usize].load(Ordering::Relaxed)
}

/// Whether the user has left it switched from how it starts.
pub fn is_switched(action: Action) -> bool {
    presses(action) % 2 == 1
}

/// Whether the user has left the work on.
pub fn is_on() -> bool {
    #[cfg(windows)]
    self::windows::look_at_keys();
    !is_switched(Action::Toggle)
}

/// Says on the screen what has been switched since the last call. A signal's handler cannot.
#[cfg(target_os = "linux")]
pub fn announce() {
    static ANNOUNCED: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];
    let words =
        [(Action::Toggle, ["on", "off"]), (Action::Split, ["whole view", "split view: the effects are on the right"])];
    for ((action, words), announced) in words.into_iter().zip(&ANNOUNCED) {
        let count = presses(action);
        if announced.swap(count, Ordering::Relaxed) != count {
            crate::notice::show(words[count as usize % 2]);
        }
    }
}
