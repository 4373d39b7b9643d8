//! What we do on the game's GPU: make images, record passes, and submit commands of our own.
//!
//! Both APIs have the same items, and one is built. Nothing here knows of features or evaluations.

#[cfg(windows)]
mod d3d12;
#[cfg(target_os = "linux")]
mod vulkan;

#[cfg(windows)]
pub use d3d12::{Commands, Descriptors, Image, Intermediate, Passes, Queue, Texture, for_link, is_null};
#[cfg(windows)]
pub use d3d12::{PooledList, Spares, adopt, fences};
#[cfg(target_os = "linux")]
pub use vulkan::{Commands, Descriptors, Image, Intermediate, Passes, Queue, Texture, for_link, is_null};
