//! Runs shaders, and CUDA and HIP work, on a renderer's frames, with no trip through the CPU and no wait on it.
//!
//! A [`Link`] pairs a graphics device with the compute device that is the same GPU. Declare the [`Plane`]s that both
//! sides see and the [`Work`] to do on them; then, for every frame, bind a texture to each plane and call
//! [`Link::submit`] or [`Link::record`]. The link takes the fastest [`Route`] that the machine, the textures and the
//! work allow, and [`Link::explain`] says why.
//!
//! This crate is public.
//!
//! ```
//! use planelink::{Format, Options, PlaneDesc, vulkan::Headless};
//!
//! # fn main() -> planelink::Result<()> {
//! let gpu = Headless::builder().open()?;
//! let picture = gpu.texture(Format::R8Unorm, 2, 1)?;
//! gpu.write(&picture, &[10, 200])?;
//!
//! let mut link = gpu.device().link(Options::new())?;
//! let grey = link.plane(PlaneDesc::in_out("grey", Format::R8Unorm, 2, 1))?;
//! let invert = link.host_callback(&[grey], move |frame| {
//!     frame.output(grey)?.for_each_row(|_, row| row.iter_mut().for_each(|texel| *texel = !*texel));
//!     Ok(())
//! })?;
//!
//! let frame = link.submit(&invert, &[grey.bind(&picture)])?;
//! link.wait(frame)?;
//! assert_eq!(gpu.read(&picture)?.wait()?, [245, 55]);
//! # Ok(())
//! # }
//! ```

mod cache;
mod compute;
mod error;
mod format;
mod frame;
mod gpu;
mod graphics;
mod link;
mod options;
mod plan;
mod plane;
pub mod publish;
mod resource;
mod route;
mod shader;
mod stopwatch;
mod system;
mod timeline;

pub use compute::{DevicePlane, HostFrame, HostPlane, HostPlaneMut, StreamFrame, View, pair};
pub use error::{CallbackError, Error, ErrorKind, Result};
pub use format::Format;
pub use frame::{Delivery, FrameId, Report, Status, Ticket};
pub use gpu::{Compute, GraphicsInfo};
#[cfg(all(windows, feature = "d3d12"))]
pub use graphics::d3d12;
#[cfg(target_os = "linux")]
pub use graphics::opengl;
#[cfg(feature = "wgpu31")]
pub use graphics::wgpu31;
pub use graphics::{Commands, vulkan};
pub use link::{Link, Work};
pub use options::Options;
pub use plan::{
    Argument, Border, Builds, CpuKernels, Dispatch, KERNEL_HEADER, Launch, Module, Place, Scalar, Scratch,
    ScratchImage, ScratchRange, Step, Value, ValueType, Values, Variable,
};
pub use plane::{Access, Binding, Plane, PlaneDesc, Rect};
/// The CUDA, HIP and ZLUDA drivers, for those who want the parts without a link.
pub use planelink_driver as driver;
pub use planelink_driver::Filter;
pub use resource::{ExportedMemory, Resource};
pub use route::{Choice, Memory, Route, Synchronization};
pub use shader::{MatrixNumber, MatrixShape, Shader, ShaderFeatures, ShaderSupport};

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(0x706c_616e_656c);
    proptest::test_runner::Config { cases: 2000, rng_seed, failure_persistence: None, ..Default::default() }
}
