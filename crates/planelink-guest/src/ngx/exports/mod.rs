//! NGX's entry points. Each has the contract of NGX's function of its name.
//!
//! An entry point checks its pointers, finds its state in the registry, and turns any failure or panic into a code.

mod common;
#[cfg(windows)]
mod d3d12;
#[cfg(target_os = "linux")]
mod vulkan;
