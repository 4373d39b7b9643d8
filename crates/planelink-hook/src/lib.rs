//! The library that `planelink capture` puts into a program, and the messages that it understands.
//!
//! The library only watches driver calls and answers questions. Filtering, following pointers, compressing and
//! writing all happen in the recorder, a process of its own, which outlives a program that crashes.
//!
//! This crate is an internal part of `planelink-capture`, and makes no promise of stability.

pub mod wire;

/// The shared library to preload. Empty on every target but x86-64 Linux with glibc.
pub static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libplanelink_hook.so"));
