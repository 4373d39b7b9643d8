//! The frames that planelink's benchmarks time, and that an export is checked on.

mod frame;
mod model;

pub use frame::{FORMATS, OUTPUT_TEXEL_BYTES, Reference, Size};
pub use model::{ModelFrames, Timing};
