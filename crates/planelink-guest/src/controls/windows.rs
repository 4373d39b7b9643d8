//! The key that switches the work on Windows, which is polled and so needs no thread.

use std::sync::atomic::{AtomicBool, Ordering};

use windows::Win32::UI::{
    Input::KeyboardAndMouse::GetAsyncKeyState,
    WindowsAndMessaging::{GetForegroundWindow, GetWindowThreadProcessId},
};

use super::press;
use crate::settings::{self, Action, MODIFIERS, Trigger};

pub fn look_at_keys() {
    static WAS_DOWN: AtomicBool = AtomicBool::new(true);
    let Some(trigger) = settings::current().map(|settings| settings.triggers[Action::Toggle as usize]) else { return };
    let (Trigger::Key { modifiers, .. }, Some(key)) = (trigger, trigger.virtual_key()) else { return };
    // SAFETY: the call takes only a number.
    let is_down = |key: u8| unsafe { GetAsyncKeyState(key.into()) } < 0;
    let is_key_down = is_down(key);
    if !WAS_DOWN.swap(is_key_down, Ordering::Relaxed) && is_key_down {
        let mut wanted = MODIFIERS.iter().enumerate().filter(|(bit, _)| modifiers >> bit & 1 == 1);
        let mut process = 0;
        // SAFETY: any window will do, and so will none.
        unsafe { GetWindowThreadProcessId(GetForegroundWindow(), Some(&mut process)) };
        if process == std::process::id() && wanted.all(|(_, modifier)| is_down(modifier.virtual_key)) {
            press(Action::Toggle);
        }
    }
}
