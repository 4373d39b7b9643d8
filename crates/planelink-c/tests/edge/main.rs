//! Calls the exported functions as a C program would, on the stand-in CUDA driver.

#![cfg(target_os = "linux")]
// Every call is `unsafe` for one reason: its pointers are to live locals, or are null on purpose.
#![allow(clippy::undocumented_unsafe_blocks)]
// `sized!` fills in zeros whether or not a field is left.
#![allow(clippy::needless_update)]

mod example;
mod frames;
mod header;
mod misuse;
mod shaders;
mod support;
