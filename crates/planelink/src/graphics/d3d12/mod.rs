//! The Direct3D 12 side, on Windows and under Proton.
//!
//! Make a [`Device`] from the application's device and queue. It wraps textures and buffers, creates shared ones, and
//! opens links. [`commands`] turns an open command list into what the recording calls take. Tools with no device of
//! their own use [`Headless`].
//!
//! COM objects cross as raw pointers, so any bindings will do; with the `windows` crate that is `Interface::as_raw`.
//! Under vkd3d-proton the link works on the Vulkan objects behind them, which lets it run kernels inline.
//!
//! ```no_run
//! use planelink::{Link, Options, Plane, Work, d3d12};
//! # use std::ffi::c_void;
//!
//! # unsafe fn frame(device: *mut c_void, queue: *mut c_void, colour: *mut c_void, setup: fn(&mut Link) -> (Plane, Work)) -> planelink::Result<()> {
//! let device = unsafe { d3d12::Device::new(d3d12::DeviceDesc::new(device, queue)) }?;
//! let colour = unsafe { device.wrap_texture(d3d12::TextureDesc::new(colour, d3d12::State::RENDER_TARGET)) }?;
//! let mut link = device.link(Options::new())?;
//! let (plane, work) = setup(&mut link);
//! link.submit(&work, &[plane.bind(&colour)])?;
//! # Ok(())
//! # }
//! ```

mod com;
mod device;
mod fence;
mod formats;
mod headless;
mod native;
mod proton;
mod resources;
pub mod shaders;
mod state;
#[cfg(test)]
mod tests;
mod transfer;

use std::ffi::c_void;

pub use device::{Device, DeviceDesc};
pub use formats::format_to_dxgi;
pub use headless::{Headless, HeadlessBuilder, Readback};
pub use native::sharing::Export;
pub use resources::{Buffer, BufferDesc, SharedBufferDesc, Texture, TextureDesc};
pub use state::State;
use windows::Win32::Graphics::Direct3D12::ID3D12GraphicsCommandList;

use super::{Commands, RawCommands};
use crate::{Error, Result};

/// An open `ID3D12GraphicsCommandList`, of the same type as the link's queue.
///
/// On Windows, recording a converted or planar plane replaces the list's pipeline state and compute root signature.
/// Nothing else about the list changes, and under Proton nothing does.
pub fn commands(list: *mut c_void) -> Commands {
    Commands(RawCommands::D3d12(list.expose_provenance()))
}

/// # Safety
/// The list is alive, if it is one of this API's.
unsafe fn list_of(commands: Commands) -> Result<ID3D12GraphicsCommandList> {
    let RawCommands::D3d12(list) = commands.0 else {
        return Err(Error::invalid("a Direct3D 12 link records into a Direct3D 12 command list"));
    };
    // SAFETY: passed on to the caller.
    unsafe { com::adopt(std::ptr::with_exposed_provenance_mut(list), "ID3D12GraphicsCommandList") }
}
