//! Compiles an ONNX network to Vulkan compute shaders. It knows no driver: a [`Plan`] is plain data.
//!
//! This crate is an internal part of `planelink-model`, and makes no promise of stability.
//!
//! A file is read once (`onnx`), and its inputs and outputs are told apart (`interface`). For a size of frame, its
//! `operators` then become a `graph` of tensors, inside the steps that make them a picture (`picture`). Each tensor is
//! a dense convolution, or a formula: an expression (`expr`) for one element. The `schedule` writes most formulas into
//! those that read them, which is all that fusion is, and stores the rest. `glsl` writes a shader for each of those.
//! `precision` runs the same graph on the CPU to see whether halves will do, and `tiles` cuts up what is too large.

mod expr;
mod glsl;
mod graph;
mod interface;
mod interpret;
mod layout;
pub mod limits;
mod matrices;
mod network;
mod onnx;
mod operators;
mod picture;
mod plan;
mod precision;
mod reach;
mod schedule;
mod settings;
mod sizing;
mod tensor;
mod tiles;

pub use interface::{PlanePort, ValuePort};
pub use matrices::{Matrices, MatrixProbe};
pub use network::Network;
pub use plan::{Argument, Buffer, Dispatch, Plan};
pub use settings::{Frame, Precision, Settings, Target};
