//! Turns shader files in mpv's format into Vulkan compute shaders. It knows no driver: a [`Plan`] is plain data.
//!
//! This crate is an internal part of `planelink-effects`, and makes no promise of stability.
//!
//! A file is cut into `blocks`, which are passes, parameters and resources. For one size of frame, `stages` takes a
//! picture through mpv's stages, and gives each file its turn at each. That makes a `graph` of passes, with more of our
//! own for every conversion that some pass might want. `plan` drops those that nothing reads, shares memory among the
//! rest, and has `glsl` write each. Where mpv's two renderers differ, this follows libplacebo.

mod blocks;
mod dispatch;
mod expression;
mod file;
mod frame;
mod glsl;
mod graph;
mod hooks;
pub mod limits;
mod parameter;
mod plan;
mod resources;
mod stages;

pub use dispatch::{Argument, Dispatch};
pub use file::File;
pub use frame::Frame;
pub use graph::Plane;
pub use parameter::{Number, Parameter};
pub use plan::{Plan, usual_scale};
pub use resources::{Border, Encoding, Image, Sampling};
