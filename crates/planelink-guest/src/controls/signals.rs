//! `SIGUSR1` and `SIGUSR2` in the place of keys.

use std::sync::{
    Once,
    atomic::{AtomicUsize, Ordering},
};

use super::press;
use crate::settings::{self, Action, Trigger};

const SIGNALS: [(Trigger, i32); 2] = [(Trigger::User1, libc::SIGUSR1), (Trigger::User2, libc::SIGUSR2)];

/// Gives each signal the action that the settings have for it now.
pub fn watch_signals() {
    static HANDLERS: [(Once, AtomicUsize); 2] = [const { (Once::new(), AtomicUsize::new(usize::MAX)) }; 2];
    let Some(settings) = settings::current() else { return };
    for ((trigger, signal), (installed, action)) in SIGNALS.into_iter().zip(&HANDLERS) {
        let place = settings.triggers.iter().position(|other| *other == trigger);
        action.store(place.unwrap_or(usize::MAX), Ordering::Relaxed);
        if place.is_some() {
            let handler = || Action::ALL.get(action.load(Ordering::Relaxed)).copied().into_iter().for_each(press);
            // SAFETY: the handler only reads and changes atomics. The program's own handler is still called.
            installed.call_once(|| drop(unsafe { signal_hook_registry::register(signal, handler) }));
        }
    }
}
