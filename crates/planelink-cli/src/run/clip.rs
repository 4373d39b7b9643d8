//! Runs a job of many frames. While some are on the GPU, threads read the next ones and write the last ones.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use anyhow::{Context, anyhow, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use super::batch::{Outcome, Saved};
use super::frames::{Frames, IN_FLIGHT};
use super::numbered::Numbered;
use super::plan::{Job, Sink};
use super::source::{Clip, Frame, Way};
use super::{Args, note_left_out};
use crate::images::{self, Picture, Shape};
use crate::staged;
use crate::video::{Encoder, Encoding, Stream, Written};

/// Frames that wait for the GPU, and for the encoder.
const QUEUED: usize = 2;
const MOST_TIMED: usize = 4096;

/// If the input is damaged, what could be read of it is saved, and the result is an error all the same.
pub fn run<'a>(job: &'a Job, args: &Args, frames: &mut Frames, outcome: &mut Outcome<'a>) -> anyhow::Result<()> {
    let clip = Clip::open(job, args.range(), frames)?;
    let (shape, way, encoding) = clip.prepare(frames, &args.encode)?;
    let (result_shape, from) = (frames.result_shape(), args.range().from.unwrap_or(0.0));
    let made = if way.bare_bytes.is_some() { shape } else { result_shape(shape)? };
    let progress = clip.count.map_or_else(ProgressBar::no_length, ProgressBar::new);
    progress.set_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} frames, {eta} left")?);
    let mut only_read = 0;
    let mut fill = |path: &Path| {
        let ((to_link, decoded), (to_writer, results)) = (sync_channel(QUEUED), sync_channel::<Frame>(QUEUED));
        let (clip, encoding, admit) = (&clip, encoding.as_ref(), result_shape.clone());
        thread::scope(|scope| {
            let reading = scope.spawn(move || {
                clip.read((shape, way), |shape| admit(shape).map(drop), |frame| to_link.send(frame).is_ok())
            });
            let writing = scope.spawn(move || match encoding {
                Some(encoding) => write_video(encoding, (clip, way, made), results, path),
                None => write_images(job, (clip, args.quality), results, path),
            });
            let passed = pass(job, from, frames, (decoded, to_writer), &progress);
            let failed = |_| anyhow!("a thread failed");
            let (read, written) = (reading.join().map_err(failed), writing.join().map_err(failed));
            let (passed, damage) = (passed?, read??);
            only_read = if passed.saved.is_empty() { passed.only_read } else { 0 };
            ensure!(!passed.saved.is_empty(), "it has no frames{}", if from > 0.0 { " in that range" } else { "" });
            let written = written?.with_context(|| format!("cannot write {}", job.output.display()))?;
            Ok((passed, Written { damage: damage.or(written.damage), ..written }))
        })
    };
    job.make_folder()?;
    let ended = if let Sink::Numbered(_) = job.sink { fill(&job.output) } else { staged::make(&job.output, fill) };
    progress.finish_and_clear();
    if only_read > 0 {
        outcome.only_read += only_read;
        return Ok(());
    }
    let (mut passed, Written { left_out, damage }) = ended?;
    if let Some([width, height]) = encoding.map(|encoding| encoding.size_for([made.width, made.height])) {
        passed.saved[0].shape = Shape { width, height, ..made };
    }
    let count = passed.saved[0].frames;
    outcome.add(passed);
    note_left_out(job, &left_out);
    damage.map_or(Ok(()), |damage| {
        Err(anyhow!("it is damaged, and the {count} frames that could be read are saved: {damage}"))
    })
}

/// It stops early, with no error, if the writer does. `from` is the time of the range's start.
fn pass<'a>(
    job: &'a Job,
    from: f64,
    frames: &mut Frames,
    (decoded, made): (Receiver<Frame>, SyncSender<Frame>),
    progress: &ProgressBar,
) -> anyhow::Result<Outcome<'a>> {
    let (mut outcome, mut flying, mut decoded) = (Outcome::default(), VecDeque::new(), decoded.into_iter());
    loop {
        for (time, picture) in decoded.by_ref().take(IN_FLIGHT - flying.len()) {
            let (flight, choice) = frames.start(&job.input, from + time as f64 / 1e6, picture)?;
            outcome.choice.get_or_insert(choice);
            flying.push_back((time, flight));
        }
        let Some((time, flight)) = flying.pop_front() else { return Ok(outcome) };
        progress.inc(1);
        let Some((picture, report)) = frames.finish(flight)? else {
            outcome.only_read += 1;
            continue;
        };
        if outcome.saved.is_empty() {
            outcome.saved.push(Saved { job, shape: picture.shape, report, frames: 0 });
        }
        outcome.saved[0].frames += 1;
        outcome.times.extend(report.gpu_time.filter(|_| outcome.times.len() < MOST_TIMED));
        if made.send((time, picture)).is_err() {
            flying.into_iter().try_for_each(|(_, flight)| frames.finish(flight).map(drop))?;
            return Ok(outcome);
        }
    }
}

/// `made` is the shape of the results.
fn write_video(
    encoding: &Encoding<'_>,
    (clip, way, made): (&Clip<'_>, Way, Shape),
    results: Receiver<Frame>,
    path: &Path,
) -> anyhow::Result<Written> {
    let mut results = results.into_iter().peekable();
    let (start, first) = results.peek().context("it has no frames")?;
    let left_out = if clip.stream.is_some() { Vec::new() } else { images::left_out(first, None) };
    // The picture keeps its shape on the screen, whatever its size. Pixels that are square but for rounding are made so.
    let ratio = |shape: Shape| f64::from(shape.width) / f64::from(shape.height);
    let aspect = way.form.pixel_aspect.unwrap_or(1.0) * ratio(clip.shape) / ratio(made);
    let aspect = if (aspect - 1.0).abs() < 1.0 / f64::from(made.width.min(made.height)) { 1.0 } else { aspect };
    let mut encoder =
        Encoder::start(encoding, (way.form.coded.unwrap_or([made.width, made.height]), aspect), *start, path)?;
    let is_deep = clip.shape.precision != images::Precision::U8;
    // Its own words say more than a broken pipe does, and the user's options may end it early.
    let _ = results.try_for_each(|(time, picture)| {
        let bytes = if way.form.coded.is_some() { picture.texels } else { picture.into_integers(is_deep) };
        encoder.write(time, &bytes[..way.bare_bytes.unwrap_or(bytes.len())])
    });
    drop(results);
    let written = encoder.finish()?;
    Ok(Written { left_out: [left_out, written.left_out].concat(), ..written })
}

fn write_images(
    job: &Job,
    (clip, quality): (&Clip<'_>, Option<u8>),
    results: Receiver<Frame>,
    path: &Path,
) -> anyhow::Result<Written> {
    let (container, mut left_out) =
        (job.sink.container(), clip.stream.as_ref().map(Stream::besides_frames).unwrap_or_default());
    let mut look_at = |picture: &Picture| {
        let new = images::left_out(picture, container);
        left_out.extend(Vec::from_iter(new.into_iter().filter(|name| !left_out.contains(name))));
    };
    let (pictures, container) =
        (results.into_iter().map(|(_, picture)| picture).inspect(&mut look_at), container.context("it is a video")?);
    match Numbered::of(path).filter(|_| job.sink == Sink::Numbered(container)) {
        Some(names) => {
            (1..).zip(pictures).try_for_each(|(number, picture)| {
                staged::write(&names.name(number), &images::encode(picture, container, quality)?)
            })?;
        }
        None => std::fs::write(
            path,
            images::encode_all(pictures, clip.count.map(|count| count as u32), container, quality)?,
        )?,
    }
    Ok(Written { left_out, damage: None })
}
