//! Direct3D 12. Its objects count their references, so holding one keeps it alive.

pub mod fences;
mod image;
mod intermediate;
mod passes;
mod pooled_list;
mod queue;

use std::ffi::c_void;

pub use image::Image;
pub use intermediate::Intermediate;
pub use passes::{Descriptors, Passes};
pub use planelink::d3d12::Texture;
pub use pooled_list::{PooledList, Spares};
pub use queue::Queue;
use windows::core::Interface;

use crate::ngx::Fault;

/// An `ID3D12GraphicsCommandList`.
pub type Commands = *mut c_void;

pub fn is_null(commands: Commands) -> bool {
    commands.is_null()
}

pub fn for_link(commands: Commands) -> planelink::Commands {
    planelink::d3d12::commands(commands)
}

/// A new reference to an object.
///
/// # Safety
/// The pointer is null, or to a live object of that interface.
pub unsafe fn adopt<T: Interface>(raw: *mut c_void) -> Result<T, Fault> {
    // SAFETY: the caller's promise.
    Ok(unsafe { T::from_raw_borrowed(&raw) }.ok_or("a Direct3D 12 object is null")?.clone())
}
