//! The side for wgpu 31, behind the feature `wgpu31`: on Vulkan, and with the feature `d3d12` on Direct3D 12.
//!
//! [`Device::open`] opens a wgpu device with all that a link wants. It wraps ordinary textures and buffers, which are
//! then bound to planes as on any other API. wgpu's own tracking of states and of lazy clearing stays true.
//!
//! Each major version of wgpu has a module and a feature of its own, so that a program can move on when it likes.

mod clearing;
mod device;
#[cfg(all(windows, feature = "d3d12"))]
mod on_d3d12;
mod on_vulkan;
mod queue;
mod resources;
mod shadow_copies;
mod side;

pub use device::Device;
pub use resources::{Buffer, Texture};
pub(crate) use side::Around;
/// The version of `wgpu` whose types this module speaks.
pub use wgpu31 as wgpu;

use wgpu::hal::api::Vulkan;

#[cfg(doctest)]
#[doc = include_str!("../../../../../docs/wgpu.md")]
struct Manual;
