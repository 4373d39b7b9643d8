//! Arrays from an OpenGL context's images, and back.

mod class;
mod loader;
mod sharing;
mod transfers;

pub use class::OpenGl;
pub use transfers::{Transfers, Written};
