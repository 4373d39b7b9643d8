//! The user's work, ready for a source of frames.
//!
//! A source has an [`Engine`] for each window or upscaler, and at every frame asks it for work that suits a
//! [`FrameDesc`]. The engine never blocks: it has its thread open a link and load the work, and answers with nothing
//! until that is done. It then lends the source a [`ReadyWork`], under a [`Lease`] that recorded commands can share.

mod builder;
mod engine;
mod failure;
mod ready;

pub use engine::{Engine, Lease};
pub use failure::Failure;
pub use ready::{FRAMES_IN_FLIGHT, FrameDesc, INPUT_FORMATS, ReadyWork, try_out};
