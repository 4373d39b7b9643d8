//! What a link does when things go wrong, and over a long time. See docs/testing.md.
//!
//! It is apart from the conformance suite because it replaces the allocator and runs itself in child processes.
#![cfg(target_os = "linux")]

#[macro_use]
mod child;

mod calls;
mod demands;
mod devices;
mod faulting;
mod lifetimes;
mod misuse;
mod network_soak;
mod reports;
mod rig;
mod scene;
mod soak;
mod steady;
mod threads;
mod tickets;
mod work;
