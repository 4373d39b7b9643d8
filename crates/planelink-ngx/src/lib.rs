//! Answers the calls with which a game asks NGX for DLSS. docs/ngx.md says how it behaves.
//!
//! On Linux it serves Vulkan, and its shared library is the layer too, whose state it shares. On Windows it serves
//! Direct3D 12. `api` is whichever of the two is built, and both have the same items.
//!
//! This crate is an internal part of `planelink-cli`, and makes no promise of stability.

#![cfg(any(target_os = "linux", all(windows, target_arch = "x86_64")))]

mod capabilities;
mod code;
#[cfg(windows)]
mod d3d12;
mod evaluation;
mod exports;
mod feature;
mod parameters;
mod passes;
mod registry;
mod request;
mod upscaler;
#[cfg(target_os = "linux")]
mod vulkan;

#[cfg(windows)]
use d3d12 as api;
#[cfg(target_os = "linux")]
use vulkan as api;

static NOTES: planelink_guest::Once = planelink_guest::Once::new();

fn note_plain(why: impl std::fmt::Display) {
    NOTES.log(format_args!("{why}; {}", planelink_guest::PLAINLY_SCALED));
}

/// A failure of ours, after which the game gets a plain picture if that can be made.
type Fault = Box<dyn std::error::Error>;
