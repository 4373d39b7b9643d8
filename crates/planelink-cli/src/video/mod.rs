//! Video, through the user's own `ffmpeg` and `ffprobe`, version 5.1 or later.

mod codecs;
mod colour;
mod companions;
mod decode;
mod encode;
mod encoding;
mod hdr;
mod kinds;
mod matroska;
mod process;
mod stream;
mod tuning;
mod yuv;

pub use self::decode::Decoder;
pub use self::encode::{Encoder, Written};
pub use self::encoding::{Encoding, Footage};
pub use self::kinds::is_named;
pub use self::stream::{Range, Stream};
pub use self::yuv::Yuv;
