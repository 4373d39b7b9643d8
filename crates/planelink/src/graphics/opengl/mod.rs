//! The side for OpenGL and OpenGL ES, on Linux.
//!
//! A [`Device`] borrows the current context, and opens a Vulkan device on the same GPU, where the frames run. Each
//! wrapped image has a shadow copy in memory that both APIs share. OpenGL copies a frame's inputs to their shadow copies
//! and its outputs back, in order with the context's other commands.

mod device;
mod formats;
mod shadow;
mod side;
mod texture;

pub use device::Device;
pub use texture::{Attachment, Texture};

use crate::{Error, ErrorKind};

impl From<planelink_opengl::Error> for Error {
    fn from(error: planelink_opengl::Error) -> Self {
        use planelink_opengl::Error::*;
        match error {
            Invalid(text) => Self::invalid(text),
            Unavailable(text) => Self::unavailable(text),
            Driver(text) => Self::new(ErrorKind::Driver, text),
        }
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../../../docs/opengl.md")]
struct Manual;
