//! planelink's C API. `generated/planelink.h` is generated from these items and their comments.
//!
//! The header is public. As a Rust crate this is internal, and makes no promise of stability.
//!
//! # Safety
//! Every function has the contract at the top of that header: a pointer is null or valid for the call, text ends in a
//! NUL, and a struct is as long as its `struct_size` says. Beyond that, each has the duties of the Rust item that it
//! is named after. The `SAFETY` comments call all this "the contract".

// A field whose name says it all would only lengthen the header.
#![allow(missing_docs, non_camel_case_types, clippy::missing_safety_doc)]

mod boundary;

// The header lists them in this order, so each stands apart from the formatter's sorting.
mod error;

mod names;

mod format;

mod device;

mod vulkan;

#[cfg(windows)]
mod d3d12;

#[cfg(target_os = "linux")]
mod opengl;

mod link;

mod plane;

mod values;

mod kernels;

mod shaders;

mod program;

mod model;

mod callbacks;

mod publish;

mod calls;

mod outcome;

mod chain;

mod choice;

mod logging;

#[cfg(windows)]
pub use self::d3d12::*;
#[cfg(target_os = "linux")]
pub use self::opengl::*;
pub use self::{
    callbacks::*, calls::*, chain::*, choice::*, device::*, error::*, format::*, kernels::*, link::*, logging::*,
    model::*, names::*, outcome::*, plane::*, program::*, publish::*, shaders::*, values::*, vulkan::*,
};
