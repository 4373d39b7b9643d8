//! Reads a video's frames, with their times.

use std::io::Read;
use std::process::Stdio;
use std::sync::mpsc::{Receiver, channel};

use super::Stream;
use super::process::{Process, input};
use crate::images::{Picture, Precision, Shape, Tags};

pub struct Decoder {
    process: Process,
    shape: Shape,
    times: Receiver<i64>,
    /// The earliest time that the next frame can have, in microseconds.
    earliest: u64,
    step: u64,
}

impl Decoder {
    pub fn start(stream: &Stream) -> anyhow::Result<Self> {
        super::tuning::keep_freed_memory();
        let shape @ Shape { width, height, precision } = stream.shape;
        let (format, conversion) =
            (if precision == Precision::U8 { "rgba" } else { "rgba64le" }, stream.conversion("in"));
        // Raw frames carry no time, so a filter prints each one's.
        let times = r"settb=AVTB,metadata=add:planelink:1,metadata=print:planelink:direct=1:file='pipe\:2'";
        let filters = format!("scale={width}:{height}:{conversion},format={format},{times}");
        let mut command = Process::command();
        command.args(input(&stream.path)).args(["-map", "0:V:0", "-vf", &filters, "-fps_mode", "passthrough"]);
        command.args(["-enc_time_base", "1:1000000", "-f", "rawvideo", "pipe:1"]).stdout(Stdio::piped());
        let (tell, times) = channel();
        let process = Process::start(&mut command, move |line| {
            let time =
                line.strip_prefix("frame:").and_then(|rest| rest.split_once("pts:")?.1.split_whitespace().next());
            time.map(|time| tell.send(time.parse().unwrap_or(-1))).is_some() || line == "planelink=1"
        })?;
        let step = (1e6 / stream.frames_per_second().unwrap_or(25.0)) as u64;
        Ok(Self { process, shape, times, earliest: 0, step })
    }

    /// The next frame, and its time in microseconds.
    pub fn next(&mut self) -> Option<(u64, Picture)> {
        let (mut texels, bytes) = (Vec::new(), usize::try_from(self.shape.bytes()).ok()?);
        texels.try_reserve_exact(bytes).ok()?;
        self.process
            .child
            .stdout
            .as_mut()?
            .take(bytes as u64)
            .read_to_end(&mut texels)
            .ok()
            .filter(|read| *read == bytes)?;
        // A frame with no time, or one that does not rise, follows the last.
        let own = u64::try_from(self.times.recv().ok()?).ok().filter(|time| *time >= self.earliest);
        let time = own.unwrap_or(self.earliest.checked_sub(1).map_or(0, |last| last + self.step.max(1)));
        self.earliest = time + 1;
        Some((time, Picture { shape: self.shape, texels, tags: Tags::of_video() }))
    }

    /// Returns what ffmpeg complained of.
    pub fn finish(mut self) -> anyhow::Result<String> {
        drop(self.process.child.stdout.take());
        self.process.finish()
    }
}
