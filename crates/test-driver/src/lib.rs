//! Strict stand-ins for `libcuda`, `libamdhip64` and ZLUDA, so that the real back-end code runs with no GPU.
//!
//! The crate builds to one shared library that is every stand-in and a Vulkan layer too. A [`StandIn`] is a private
//! copy of it, with its own state, which a test loads as it would a driver.
//!
//! This crate is internal: only tests use it.
//!
//! ```
//! use planelink_test_driver::{Flavour, StandIn};
//!
//! let cuda = StandIn::new(Flavour::Cuda);
//! cuda.fail("cuMemAlloc_v2");
//! // Load `cuda.path()` as the driver here, and see the allocation fail.
//! cuda.report().assert_clean();
//! ```
//!
//! Device pointers are not host addresses, as on a real card. Kernels run as host code: see [`StandIn::add_kernel`].
#![cfg(target_os = "linux")]

mod compute;
mod faults;
mod image;
mod kernels;
mod layer;
mod ledger;
mod machine;
mod memory;
mod settings;
mod stream;
mod support;

pub use faults::{KERNEL, Stall};
pub use image::Image;
pub use kernels::{Fault, Launch, Parameter};
pub use ledger::Report;
pub use memory::Span;
pub use settings::Flavour;
pub use support::{StandIn, ptx_with_entry};
