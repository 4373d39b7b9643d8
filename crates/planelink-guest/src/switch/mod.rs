//! Whether the user has the work switched on.
//!
//! There is one switch for the process, and it starts on. Neither system takes an event from the program: on Linux a
//! thread polls the X server or a signal's handler flips it, and on Windows the key is looked at with each frame.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
pub use self::linux::{Watcher, is_on};
#[cfg(windows)]
pub use self::windows::is_on;
