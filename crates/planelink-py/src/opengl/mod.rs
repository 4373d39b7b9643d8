//! Arrays from an OpenGL context's images, and back.
//!
//! This uses no link. There is no work to plan, and CUDA's registration of a buffer needs no Vulkan driver. A shader
//! packs the image, since registration takes no depth and a name can be used again for another image. The array is a
//! copy of that buffer, so it can outlive the context.

mod class;
mod loader;
mod sharing;
mod transfers;

pub use class::OpenGl;
pub use transfers::{Transfers, Written};
