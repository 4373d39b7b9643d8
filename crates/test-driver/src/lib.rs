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
//!
//! | Flavour | Its own rules |
//! |---|---|
//! | `Cuda` | Needs a current context. Owns an fd after a successful import. Imports images and both kinds of semaphore |
//! | `Hip6`, `Hip7` | Never closes an fd. Aborts on a semaphore import. Ends `extra` with 3. Only 7 maps an imported image. As 7.2, never frees a mapped import |
//! | `Hip5` | Any call past the version and `hipInit` is a violation |
//! | `Zluda` | Answers "not supported" to `extra`, and to each call that the chosen release has as a stub. Exports HIP's symbols too |
//!
//! - **Memory.** An import maps lavapipe's exported file. Device pointers are not host addresses, and are never reused.
//!   The size and the dedicated flag must be Vulkan's. Freeing waits for every stream.
//! - **A registered OpenGL buffer** is copied to new device memory when it is mapped, and back when it is unmapped.
//! - **Streams** run on threads of their own, and lag a little, so that a missing wait loses its race.
//! - **Kernels** run as host code, found by entry name. A source that uses `planelink_kernel.h` is built with g++ and sees
//!   images as linear planes, so the header's surface and texture instructions run only on a GPU. A test can also give a
//!   Rust closure.
//! - **The layer** makes lavapipe look like a discrete GPU: a PCI address, separate memory types, exportable semaphores,
//!   and for `Cuda` the two NVX extensions. All seven routes run on it. It runs an inline kernel between full barriers, so
//!   it cannot show a barrier that is missing there. Inline PTX with too much shared memory, clusters, tensor maps or a
//!   barrier across its grid loses the device.
//! - **Faults.** Any call on either side can fail, stall or abort, and a kernel can stall or fault. After a fault nothing
//!   more runs on any stream, signals included.
//! - **The report** lists live objects, open fds, call counts, and violations such as a use after free, an fd closed twice
//!   or a timeline that fails to rise.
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
