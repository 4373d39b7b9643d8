//! Runs a video. While some frames are on the GPU, threads read the next ones and write the last ones.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use anyhow::{Context, anyhow};
use indicatif::{ProgressBar, ProgressStyle};

use super::batch::{Outcome, Saved};
use super::frames::{Frames, IN_FLIGHT};
use super::plan::Job;
use crate::images::Picture;
use crate::video::{Decoder, Encoder, Stream};
use crate::{output, staged};

/// Frames that wait for the GPU, and for the encoder.
const QUEUED: usize = 2;
const MOST_TIMED: usize = 4096;

/// With its time in microseconds.
type Frame = (u64, Picture);

pub fn run<'a>(job: &'a Job, options: &str, frames: &mut Frames) -> anyhow::Result<Outcome<'a>> {
    let stream = Stream::probe(&job.input)?;
    let shape = frames.result_shape()(stream.shape)?;
    let progress = stream.frames().map_or_else(ProgressBar::no_length, ProgressBar::new);
    progress.set_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} frames, {eta} left")?);
    let (mut only_read, code_points) = (0, stream.code_points());
    let outcome = staged::make(&job.output, |draft| {
        let (mut decoder, mut encoder) = (Decoder::start(&stream)?, Encoder::start(&stream, shape, draft, options)?);
        let ((to_link, decoded), (to_encoder, made)) = (sync_channel(QUEUED), sync_channel::<Frame>(QUEUED));
        thread::scope(|scope| {
            let reading = scope.spawn(move || {
                while let Some(mut frame) = decoder.next() {
                    frame.1.tags.code_points = Some(code_points);
                    if to_link.send(frame).is_err() {
                        return Ok(String::new());
                    }
                }
                decoder.finish()
            });
            let writing = scope.spawn(move || {
                let written = made.into_iter().try_for_each(|(time, picture)| encoder.write(time, &picture.texels));
                // Its own words say more than a broken pipe does.
                encoder.finish().and_then(|said| Ok(written.map(|()| said)?))
            });
            let passed = pass(job, frames, decoded, to_encoder, &progress);
            let [read, written] =
                [reading, writing].map(|thread| thread.join().unwrap_or_else(|_| Err(anyhow!("a thread failed"))));
            let (outcome, read) = (passed?, read?);
            only_read = if outcome.saved.is_empty() { outcome.only_read } else { 0 };
            let said = [read, written?];
            said.iter()
                .filter(|text| !text.is_empty())
                .for_each(|text| progress.suspend(|| output::note(format_args!("note: ffmpeg: {text}"))));
            Some(outcome).filter(|outcome| !outcome.saved.is_empty()).context("the video has no frames")
        })
    });
    progress.finish_and_clear();
    if only_read > 0 { Ok(Outcome { only_read, ..Outcome::default() }) } else { outcome }
}

/// It stops early, with no error, if the encoder does.
fn pass<'a>(
    job: &'a Job,
    frames: &mut Frames,
    decoded: Receiver<Frame>,
    made: SyncSender<Frame>,
    progress: &ProgressBar,
) -> anyhow::Result<Outcome<'a>> {
    let (mut outcome, mut flying, mut decoded) = (Outcome::default(), VecDeque::new(), decoded.into_iter());
    loop {
        for (time, picture) in decoded.by_ref().take(IN_FLIGHT - flying.len()) {
            let (flight, choice) = frames.start(&job.input, time as f64 / 1e6, picture)?;
            outcome.choice.get_or_insert(choice);
            flying.push_back((time, flight));
        }
        let Some((time, flight)) = flying.pop_front() else { return Ok(outcome) };
        let Some((picture, report)) = frames.finish(flight)? else {
            outcome.only_read += 1;
            progress.inc(1);
            continue;
        };
        let (count, times) = outcome.video.get_or_insert_default();
        times.extend(report.gpu_time.filter(|_| *count < MOST_TIMED));
        *count += 1;
        if outcome.saved.is_empty() {
            outcome.saved.push(Saved { job, shape: picture.shape, report });
        }
        if made.send((time, picture)).is_err() {
            return Ok(outcome);
        }
        progress.inc(1);
    }
}
