//! Calls into an OpenGL context that belongs to someone else.
//!
//! All goes through a [`Scope`], which exists only while the right context is current, and which puts back each piece of
//! state that it has changed. An object that is made here is refused by the scope of any other [`Context`].
//!
//! This crate is an internal part of `planelink`, and makes no promise of stability.
#![cfg(target_os = "linux")]

mod buffer;
mod context;
mod copy;
mod host;
mod image;
mod import;
mod names;
mod pack;
mod raw;
mod scope;
mod texel;

pub use buffer::Buffer;
pub use context::{Context, Owned};
pub use image::{Attachment, Image, Object, Region, Texture};
pub use import::{Memory, Semaphore};
pub use pack::{Layout, Number, Packer};
pub use scope::Scope;
pub use texel::{Kind, Texel};

/// Why a call failed.
#[derive(Clone, Debug)]
pub enum Error {
    /// The caller named something that is not there, or has another context current.
    Invalid(String),
    /// The driver cannot do it.
    Unavailable(String),
    /// The driver reported an error.
    Driver(String),
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::Invalid(text) | Self::Unavailable(text) | Self::Driver(text)) = self;
        f.write_str(text)
    }
}

impl std::error::Error for Error {}

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;
