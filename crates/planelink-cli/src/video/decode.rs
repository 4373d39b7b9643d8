//! Reads a video's frames, each with its time in the same pipe.

use std::io::{BufReader, Read};
use std::process::{ChildStdout, Stdio};

use anyhow::{Context, ensure};

use super::process::Process;
use super::{Stream, Yuv, matroska::Reader};
use crate::images::Tags;

pub struct Decoder<'a> {
    stream: &'a Stream,
    process: Process,
    reader: Reader<BufReader<ChildStdout>>,
    frame_bytes: usize,
    count: u64,
    /// The times of the first frame and of the last, in microseconds.
    times: Option<[u64; 2]>,
}

impl<'a> Decoder<'a> {
    /// With no `yuv`, frames come as RGBA of 8 or 16 bits.
    pub fn start(stream: &'a Stream, yuv: Option<Yuv>) -> anyhow::Result<Self> {
        super::tuning::keep_freed_memory();
        let (colour, [width, height]) = (stream.colour(), stream.size);
        let (to, format, frame_bytes) = match (yuv, stream.is_deep()) {
            (Some(yuv), _) => (colour.clone(), yuv.name(), yuv.bytes(stream.size)),
            (_, true) => (colour.as_rgb(), "rgba64le".to_owned(), 8 * width as usize * height as usize),
            (_, false) => (colour.as_rgb(), "rgba".to_owned(), 4 * width as usize * height as usize),
        };
        let fields = if stream.is_interlaced() { "bwdif=mode=send_field:deint=interlaced," } else { "" };
        let conversion = colour.conversion([&width.to_string(), &height.to_string()], &to, &format);
        let mut command = Process::command();
        command.args(stream.decoder().into_iter().flat_map(|name| ["-c:v", name])).args(stream.input());
        // Matroska counts in milliseconds, so it is told of a film that is a thousand times as slow.
        command.args(["-map", "0:V:0", "-vf", &format!("{fields}{conversion},settb=AVTB,setpts=PTS*1000")]);
        command.args(
            "-fps_mode passthrough -enc_time_base 1:1000 -map_metadata -1 -map_chapters -1 -c:v rawvideo".split(' '),
        );
        command.args("-allow_raw_vfw 1 -write_crc32 0 -f matroska pipe:1".split(' ')).args(stream.clock(0));
        let mut process = Process::start(command.stdout(Stdio::piped()))?;
        let from = BufReader::new(process.child.stdout.take().context("ffmpeg has no pipe")?);
        Ok(Self { stream, process, reader: Reader { from, cluster_time: 0 }, frame_bytes, count: 0, times: None })
    }

    pub fn tags(&self) -> Tags {
        Tags::of_video(self.stream.colour().code_points())
    }

    fn step(&self) -> u64 {
        (1e6 / self.stream.frames_per_second()).max(1.0) as u64
    }

    /// The next frame's time in microseconds, and its bytes, which have `spare` room after them.
    pub fn next(&mut self, spare: usize) -> anyhow::Result<Option<(u64, Vec<u8>)>> {
        let Ok((stamp, bytes)) = self.reader.next_frame() else { return Ok(None) };
        ensure!(bytes == self.frame_bytes as u64, "ffmpeg gave a frame of {bytes} bytes, and not {}", self.frame_bytes);
        let mut frame = Vec::new();
        frame.try_reserve_exact(self.frame_bytes + spare)?;
        if (&mut self.reader.from).take(bytes).read_to_end(&mut frame)? < self.frame_bytes {
            return Ok(None);
        }
        // A frame whose time does not rise follows the last. Most files count in milliseconds at best.
        let stamp = stamp.max(0) as u64;
        let time = self.times.map_or(stamp, |[_, last]| {
            if stamp >= last + self.step().min(1000) { stamp } else { last + self.step().min(1000) }
        });
        (self.count, self.times) = (self.count + 1, Some([self.times.map_or(time, |[first, _]| first), time]));
        Ok(Some((time, frame)))
    }

    /// Gives what is wrong with the video, if it could not be read whole.
    pub fn finish(mut self) -> anyhow::Result<Option<String>> {
        let seconds = self.times.map_or(0, |[first, last]| last - first + self.step()) as f64 / 1e6;
        drop(self.reader);
        let ending = self.process.finish()?;
        ensure!(self.count > 0 || ending.said.is_empty(), "ffmpeg cannot decode it: {}", ending.said);
        // A decoder that starts in the middle of a stream complains until it meets a key frame.
        let is_damaged = ending.has_failed || !ending.said.is_empty() && self.stream.range.from.is_none();
        Ok(self.stream.shortfall(self.count, seconds).or(is_damaged.then_some(ending.said)))
    }
}
