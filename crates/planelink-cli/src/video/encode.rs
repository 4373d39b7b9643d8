//! Writes frames as a video, with the timing, colour tags, depth and audio of another.

use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;

use super::process::{Process, as_file, input};
use super::{Stream, matroska};
use crate::images::Shape;

/// Each field of `ffprobe`, and its name for the encoder and for the filter that tags frames.
const TAGS: [(&str, &str, &str); 4] = [
    ("color_range", "-color_range", "range"),
    ("color_space", "-colorspace", "colorspace"),
    ("color_primaries", "-color_primaries", "color_primaries"),
    ("color_transfer", "-color_trc", "color_trc"),
];

pub struct Encoder {
    process: Process,
    header: Vec<u8>,
}

impl Encoder {
    /// `options` come last, and so override ours.
    pub fn start(source: &Stream, shape: Shape, path: &Path, options: &str) -> anyhow::Result<Self> {
        let ending = |path: &Path| path.extension().unwrap_or_default().to_ascii_lowercase();
        let is_like_source = ending(path) == ending(&source.path);
        let mut command = Process::command();
        command.args(["-y", "-copyts", "-f", "matroska", "-i", "pipe:0"]).stdin(Stdio::piped());
        command.arg("-itsoffset").arg(format!("{:.6}", -source.start())).args(input(&source.path));
        command.args(["-map", "0:v", "-map_metadata", "1", "-fps_mode:v", "passthrough"]);
        if ending(path) != "gif" && ending(path) != "y4m" {
            command.args(["-map", "1:a?"]);
            // Another kind of file may not take the same codecs, and then gets its usual ones.
            command.args(if is_like_source { &["-map", "1:s?", "-c:s", "copy"][..] } else { &[] });
            command.args(if is_like_source || ending(path) == "mkv" { &["-c:a", "copy"][..] } else { &[] });
            command.args(source.field("time_base").into_iter().flat_map(|unit| ["-enc_time_base:v", unit]));
        }

        let mut filters = vec![format!("scale={}", source.conversion("out"))];
        filters.extend(
            source.field("pix_fmt").filter(|format| *format != "pal8").map(|format| format!("format={format}")),
        );
        filters.push(format!("setsar={}:10000", source.pixel_aspect()));
        for (field, option, filter) in TAGS {
            // An encoder that takes no RGB would store its own matrix under that tag.
            if let Some(value) = source.field(field).filter(|_| source.field("color_space") != Some("gbr")) {
                filters.push(format!("setparams={filter}={value}"));
                // The encoder has other names for these two curves.
                let own = match (filter, value) {
                    ("color_trc", "bt470m") => "gamma22",
                    ("color_trc", "bt470bg") => "gamma28",
                    _ => value,
                };
                command.args([option, own]);
            }
        }
        command.args(["-vf", &filters.join(",")]).args(options.split_whitespace()).arg(as_file(path));
        let header = matroska::header(shape, source.frames_per_second().unwrap_or(25.0));
        Ok(Self { process: Process::start(&mut command, |_| false)?, header })
    }

    /// The time is in microseconds.
    pub fn write(&mut self, time: u64, texels: &[u8]) -> io::Result<()> {
        let pipe = self.process.child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        let parts = [&std::mem::take(&mut self.header), &matroska::before_frame(time, texels.len()), texels];
        parts.into_iter().try_for_each(|part| pipe.write_all(part))
    }

    /// Returns what ffmpeg complained of.
    pub fn finish(mut self) -> anyhow::Result<String> {
        self.process.finish()
    }
}
