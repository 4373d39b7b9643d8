//! The ledger of one timeline, on which the caller, the worker and the watchdog agree who releases each frame.
//!
//! Values are given out when work starts, so a cancelled frame never takes one. They settle in order. Whoever settles
//! a value signals it while holding the lock, so signals only ever rise, and a verdict is in place before the graphics
//! queue moves on.

#[cfg(all(test, target_os = "linux"))]
mod interleavings;
mod ledger;
#[cfg(test)]
mod properties;
mod semaphore;

use std::sync;

pub(crate) use ledger::Ledger;
pub(crate) use semaphore::{Marker, Semaphore, Timelines, release};
