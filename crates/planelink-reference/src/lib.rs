//! The frames that planelink's benchmarks time, and that an export is checked on.
//!
//! This crate is an internal part of the command and the Python package, and makes no promise of stability.

mod frame;
mod model;

pub use frame::{FORMATS, OUTPUT_TEXEL_BYTES, Reference, Size};
pub use model::{ModelFrames, Timing};

/// Reads a width and a height, as `1920x1080` or by a name such as `1080p` or `4K`.
pub fn parse_size(text: &str) -> Option<[u32; 2]> {
    Some(match &*text.trim().to_lowercase() {
        "480p" => [854, 480],
        "540p" => [960, 540],
        "720p" | "hd" => [1280, 720],
        "1080p" | "fhd" => [1920, 1080],
        "1440p" | "qhd" => [2560, 1440],
        "2160p" | "4k" | "uhd" => [3840, 2160],
        "4320p" | "8k" => [7680, 4320],
        other => {
            let (width, height) = other.split_once(['x', '×', '*', ',', ':'])?;
            [width.trim().parse().ok()?, height.trim().parse().ok()?]
        }
    })
}
