//! What the protocol needs of the system: names, channels that carry messages and handles, and shared host memory.

#[cfg(target_os = "linux")]
mod memory;
#[cfg(target_os = "linux")]
mod names;
#[cfg(target_os = "linux")]
mod socket;
#[cfg(not(target_os = "linux"))]
mod unsupported;

#[cfg(not(target_os = "linux"))]
pub(super) use unsupported::{Channel, Listener, SharedMemory, connect};
#[cfg(target_os = "linux")]
pub(super) use {
    memory::SharedMemory,
    names::{Listener, connect},
    socket::Channel,
};
