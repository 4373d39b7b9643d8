//! What the protocol needs of the system: names, channels that carry messages and handles, and shared host memory.
//!
//! The Wine bridge lends these to the Windows side, so they are public, though hidden.

#[cfg(target_os = "linux")]
mod memory;
#[cfg(target_os = "linux")]
mod names;
#[cfg(target_os = "linux")]
mod socket;
#[cfg(windows)]
mod wine;

#[cfg(target_os = "linux")]
pub(super) use names::connect;
#[cfg(windows)]
pub(super) use wine::{Channel, Listener, SharedMemory, connect};
#[cfg(target_os = "linux")]
pub use {memory::SharedMemory, names::Listener, socket::Channel};
