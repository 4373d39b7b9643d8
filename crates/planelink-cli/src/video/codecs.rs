//! The encoders, each with the options at which it loses no more than x264 does at CRF 18.

use super::process::ask;

pub struct Codec {
    /// ffmpeg's names for the format, and for its encoder.
    pub name: &'static str,
    pub encoder: &'static str,
    pub quality: &'static str,
    /// What it needs at any quality.
    pub options: &'static str,
}

const fn codec(name: &'static str, encoder: &'static str, quality: &'static str, options: &'static str) -> Codec {
    Codec { name, encoder, quality, options }
}

const fn lossless(name: &'static str) -> Codec {
    codec(name, name, "", "")
}

pub const CODECS: [Codec; 23] = [
    codec("h264", "libx264", "-crf 15.5", ""),
    codec("hevc", "libx265", "-crf 16", ""),
    codec("av1", "libsvtav1", "-crf 14", "-preset 7"),
    codec("av1", "libaom-av1", "-crf 14 -b:v 0", "-cpu-used 6 -row-mt 1"),
    codec("vp9", "libvpx-vp9", "-crf 14 -b:v 0", "-cpu-used 3 -row-mt 1"),
    codec("vp8", "libvpx", "-crf 4 -qmax 10 -b:v 1G", "-auto-alt-ref 0"),
    codec("mpeg4", "mpeg4", "-q:v 1.6 -qmin 1", ""),
    codec("mpeg2video", "mpeg2video", "-q:v 1.6 -qmin 1", ""),
    codec("mpeg1video", "mpeg1video", "-q:v 1.6 -qmin 1", ""),
    codec("mjpeg", "mjpeg", "-q:v 1 -qmin 1", ""),
    codec("prores", "prores_ks", "", ""),
    codec("dnxhd", "dnxhd", "", ""),
    lossless("rawvideo"),
    lossless("v210"),
    lossless("ffv1"),
    lossless("ffvhuff"),
    lossless("magicyuv"),
    lossless("huffyuv"),
    lossless("utvideo"),
    lossless("qtrle"),
    lossless("png"),
    lossless("gif"),
    codec("wrapped_avframe", "wrapped_avframe", "", "-strict -1"),
];

/// The pixel formats that an encoder takes, which are none if it takes any. It is `None` if this ffmpeg lacks the encoder.
pub fn pixel_formats(encoder: &str) -> anyhow::Result<Option<Vec<String>>> {
    let help = ask("ffmpeg", ["-h", &format!("encoder={encoder}")])?.0;
    let formats = help.lines().filter_map(|line| line.trim().strip_prefix("Supported pixel formats:"));
    Ok(help.starts_with("Encoder ").then(|| formats.flat_map(str::split_whitespace).map(str::to_owned).collect()))
}
