//! The switch on Windows: a key, which is polled and so needs no thread.

use std::sync::Mutex;

use windows::Win32::UI::Input::KeyboardAndMouse::GetAsyncKeyState;

use crate::{
    settings::{self, Toggle},
    sync::lock,
};

/// Whether the user has left the work on. Each call looks at the key.
pub fn is_on() -> bool {
    /// Whether the key was down, and whether the work is on.
    static SWITCH: Mutex<(bool, bool)> = Mutex::new((true, true));
    let Some(key) = settings::current().map(|settings| settings.toggle).and_then(Toggle::virtual_key) else {
        return true;
    };
    // SAFETY: the call takes only a number.
    let (is_down, (was_down, is_on)) = (unsafe { GetAsyncKeyState(key.into()) } < 0, &mut *lock(&SWITCH));
    *is_on ^= is_down && !*was_down;
    *was_down = is_down;
    *is_on
}
