//! The library that `planelink capture` preloads into a program, where it stands before the CUDA or HIP driver.
//!
//! This crate is an internal part of `planelink-capture`, and makes no promise of stability.
//!
//! The library only watches driver calls and answers questions. Filtering, following pointers, compressing and
//! writing all happen in the recorder, a process of its own, which outlives a program that crashes.
//!
//! It uses `std` alone, prints nothing, and on any trouble lets the program's call through as it was. It defines `dlsym`
//! and the drivers' functions, so no program may link it: it has no public item, and is only ever embedded as bytes.

#![cfg(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu"))]

mod arguments;
mod binding;
mod calls;
mod decode;
mod driver;
mod entry;
mod graph;
mod graph_launch;
mod image;
mod launch;
mod locate;
mod recorder;
mod registry;
mod serve;
mod system;
mod waiting;
