//! Runs the jobs of one picture each. While some images are on the GPU, threads decode the next ones and save the last ones.

use std::collections::VecDeque;
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::Duration;

use anyhow::{Context, anyhow};
use indicatif::{ProgressBar, ProgressStyle};
use planelink::{Choice, ErrorKind, Report};

use super::frames::{Flight, Frames, IN_FLIGHT, Unpublished};
use super::note_left_out;
use super::plan::{Job, Source};
use crate::images::{self, Picture, Shape};
use crate::{output, staged};

const MOST_THREADS_EACH_WAY: usize = 8;
/// A stage takes no further picture while it holds this much, so huge images go one at a time.
const STAGE_BYTES: u64 = 512 << 20;

/// What became of a plan's jobs.
#[derive(Default)]
pub struct Outcome<'a> {
    pub saved: Vec<Saved<'a>>,
    /// One line for each job that failed. They have been printed.
    pub errors: Vec<String>,
    /// How many frames went to a consumer that only reads.
    pub only_read: usize,
    /// That of the first frame.
    pub choice: Option<Choice>,
    /// Those of the images, and of each clip's first frames.
    pub times: Vec<Duration>,
}

impl Outcome<'_> {
    pub fn add(&mut self, more: Self) {
        self.saved.extend(more.saved);
        self.times.extend(more.times);
        self.only_read += more.only_read;
        self.choice = self.choice.take().or(more.choice);
    }

    /// Reports a failure that concerns one job alone, and returns one that every later job would meet too.
    pub fn report(&mut self, error: anyhow::Error) -> anyhow::Result<()> {
        let kind = error.downcast_ref().map(planelink::Error::kind);
        if matches!(kind, Some(ErrorKind::DeviceLost | ErrorKind::Timeout | ErrorKind::Busy))
            || error.is::<Unpublished>()
        {
            return Err(error);
        }
        output::error(&error);
        self.errors.push(output::one_line(&error));
        Ok(())
    }
}

pub struct Saved<'a> {
    pub job: &'a Job,
    pub shape: Shape,
    pub report: Report,
    pub frames: usize,
}

struct Batch<'scope, 'a> {
    scope: &'scope Scope<'scope, 'a>,
    jobs: Vec<&'a Job>,
    quality: Option<u8>,
    threads: usize,
    flying: VecDeque<(&'a Job, Flight)>,
    saving: VecDeque<(Saved<'a>, Task<'scope, Vec<String>>)>,
    progress: ProgressBar,
    outcome: Outcome<'a>,
}

type Task<'scope, T> = ScopedJoinHandle<'scope, anyhow::Result<T>>;

/// A bad image costs only itself. The result is an error when the device can do no more.
pub fn run<'a>(jobs: Vec<&'a Job>, quality: Option<u8>, frames: &mut Frames) -> anyhow::Result<Outcome<'a>> {
    let threads = thread::available_parallelism().map_or(2, usize::from).min(MOST_THREADS_EACH_WAY);
    let progress = if jobs.len() > 1 { ProgressBar::new(jobs.len() as u64) } else { ProgressBar::hidden() };
    progress.set_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} images, {eta} left")?);
    progress.tick();

    thread::scope(|scope| {
        let (flying, saving, outcome) = Default::default();
        let mut batch = Batch { scope, jobs, quality, threads, flying, saving, progress, outcome };
        let ended = batch.run_all(frames);
        while !batch.saving.is_empty() {
            batch.finish_saving();
        }
        batch.progress.finish_and_clear();
        ended.map(|()| batch.outcome)
    })
}

impl<'a> Batch<'_, 'a> {
    fn run_all(&mut self, frames: &mut Frames) -> anyhow::Result<()> {
        let result_shape = frames.result_shape();
        let mut waiting = self.jobs.clone().into_iter().enumerate();
        let mut reading = VecDeque::new();
        // Until one has been seen, the pictures may be huge.
        let mut ahead = 1;
        loop {
            for (index, job) in waiting.by_ref().take(usize::saturating_sub(ahead, reading.len())) {
                let result_shape = result_shape.clone();
                let read = move || images::read(&job.input, |shape| result_shape(shape).map(drop));
                reading.push_back((index, job, self.scope.spawn(read)));
            }
            let Some((index, job, task)) = reading.pop_front() else { break };
            let started = joined(task).and_then(|picture| {
                ahead = room_for(picture.shape, self.threads);
                frames.start(&job.input, frames.seconds_of(index), picture)
            });
            let Some((flight, choice)) = self.passed(job, started)? else { continue };
            self.outcome.choice.get_or_insert(choice);
            let room = room_for(flight.shape, IN_FLIGHT);
            self.flying.push_back((job, flight));
            self.land(frames, room - 1)?;
        }
        self.land(frames, 0)
    }

    /// Starts saving the oldest frames, until only `keep` are in flight.
    fn land(&mut self, frames: &mut Frames, keep: usize) -> anyhow::Result<()> {
        while self.flying.len() > keep
            && let Some((job, flight)) = self.flying.pop_front()
        {
            let Some(result) = self.passed(job, frames.finish(flight))? else { continue };
            let Some((picture, report)) = result else {
                self.outcome.only_read += 1;
                self.progress.inc(1);
                continue;
            };
            while self.saving.len() >= room_for(picture.shape, self.threads) {
                self.finish_saving();
            }
            let (saved, quality) = (Saved { job, shape: picture.shape, report, frames: 1 }, self.quality);
            self.saving.push_back((saved, self.scope.spawn(move || save(job, picture, quality))));
        }
        Ok(())
    }

    fn finish_saving(&mut self) {
        let Some((saved, task)) = self.saving.pop_front() else { return };
        match joined(task).with_context(|| format!("cannot write {}", saved.job.output.display())) {
            Ok(left_out) => {
                self.progress.suspend(|| note_left_out(saved.job, &left_out));
                self.outcome.times.extend(saved.report.gpu_time);
                self.outcome.saved.push(saved);
            }
            // No such error is the device's.
            Err(error) => _ = self.progress.suspend(|| self.outcome.report(error)),
        }
        self.progress.inc(1);
    }

    fn passed<T>(&mut self, job: &Job, result: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
        result.with_context(|| job.input.display().to_string()).map(Some).or_else(|error| {
            self.progress.inc(1);
            self.progress.suspend(|| self.outcome.report(error)).map(|()| None)
        })
    }
}

/// How many pictures of this shape a stage holds.
fn room_for(shape: Shape, most: usize) -> usize {
    ((STAGE_BYTES / shape.bytes()) as usize).clamp(1, most)
}

fn joined<T>(task: Task<T>) -> anyhow::Result<T> {
    task.join().unwrap_or_else(|_| Err(anyhow!("the image library failed on it")))
}

/// Gives what the file cannot hold.
fn save(job: &Job, picture: Picture, quality: Option<u8>) -> anyhow::Result<Vec<String>> {
    let mut left_out = images::left_out(&picture, job.sink.container());
    left_out.extend(matches!(job.source, Source::Series(_)).then(|| "all of its pictures but the first".to_owned()));
    let file = images::encode(picture, job.sink.container().context("it is a video")?, quality)?;
    job.make_folder()?;
    staged::write(&job.output, &file).map(|()| left_out)
}
