//! What the protocol needs of the system: names, channels that carry messages and handles, and shared host memory.
//!
//! A renderer or a [`Consumer`](super::Consumer) needs none of it. It is for code that carries the protocol for another,
//! as the Wine bridge does for a Windows program. Its types exist on Linux only.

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
