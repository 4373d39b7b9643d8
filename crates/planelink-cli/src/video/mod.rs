//! Video, through the user's own `ffmpeg` and `ffprobe`, version 5.1 or later.

mod decode;
mod encode;
mod matroska;
mod process;
mod stream;
mod tuning;

use std::path::Path;

pub use self::decode::Decoder;
pub use self::encode::Encoder;
pub use self::stream::Stream;

const ENDINGS: [&str; 12] = ["avi", "gif", "m2ts", "m4v", "mkv", "mov", "mp4", "mpg", "nut", "ts", "webm", "y4m"];

/// Whether a name is that of a video.
pub fn is_named(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known)))
}
