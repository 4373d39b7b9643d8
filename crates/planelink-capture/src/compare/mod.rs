//! Compares bytes as numbers, and captures launch by launch.

mod captures;
mod files;
mod heat;
mod tally;

pub use captures::{BufferDifference, Diff, LaunchDifference, diff, diff_launch};
pub use files::{FileDiff, diff_bytes, diff_files};
pub use heat::HeatMap;
pub(crate) use tally::Tally;
pub use tally::{Comparison, Difference};
