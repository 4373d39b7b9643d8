//! Preloaded into a program, this stands between it and its CUDA or HIP driver.
//!
//! It uses `std` alone (see `build.rs`), prints nothing, and on any trouble lets the program's call through as it was.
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
#[path = "../src/wire.rs"]
mod wire;
