//! What planelink runs inside a program that did not ask for it.
//!
//! This crate is an internal part of `planelink-cli`, and makes no promise of stability.
//!
//! It builds one shared library. On Linux that is shipped as `libplanelink_layer.so` and, by a link, as
//! `libnvidia-ngx.so.1`: the layer and NGX must be one file, since NGX learns of submissions from the layer. On Windows
//! it is `nvngx.dll`, and has no layer.
//!
//! Each module uses only those below it:
//!
//! | Module | Job |
//! |---|---|
//! | `ngx` | A source of frames: a game's DLSS calls |
//! | `layer` | A source of frames: a program's swapchains. It also follows devices and command buffers for `ngx` |
//! | `work`; `desktop` | The user's work, made off the program's threads; keys and the enlarged window, on X11 |
//! | `controls` | What the user has switched on |
//! | `settings` | What the user asked for |
//! | `threads`; `report`; `notice` | Our threads; what the command is told; what is said on the screen |
//! | `log`, `paths`, `signals`, `sync` | The log, the guard against panics, the user's paths, and locks |
//!
//! A guest never harms its host. No panic leaves an entry point, and a failure of ours costs one line in the log while
//! the program goes on. The public items are those that the command needs in order to pass its options on.

#![cfg(any(target_os = "linux", all(windows, target_arch = "x86_64")))]

mod controls;
#[cfg(target_os = "linux")]
mod desktop;
#[cfg(target_os = "linux")]
mod layer;
mod log;
mod ngx;
mod notice;
mod paths;
pub mod report;
mod settings;
#[cfg(target_os = "linux")]
mod signals;
mod sync;
mod threads;
mod work;

pub use settings::{ATTACH, Scale, Settings, Trigger, WORK_KEYS, profiles_path, variable};
pub use work::try_out;
