//! What planelink needs inside a program that did not ask for it: settings, a log, and work that is made off the
//! program's threads.
//!
//! This crate is an internal part of `planelink-cli`, and makes no promise of stability.

mod engine;
mod log;
mod profile;
mod runner;
mod settings;
mod toggle;

pub use engine::{Engine, Lease};
pub use log::{Once, guarded, log, log_into};
pub use profile::profiles_path;
pub use runner::{FRAMES_IN_FLIGHT, INPUT_FORMATS, Runner, Shape};
pub use settings::{ATTACH, Job, PLAINLY_SCALED, Settings, parse_scale, variable};
pub use toggle::Toggle;

/// Locks a mutex, whatever became of the last thread that held it.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
