//! The GPU time of each effect, as text for the screen.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use planelink::Status;
use planelink_effects::Frame;

use crate::work::ReadyWork;

/// The text shows the mean over this long, so that it can be read.
const PERIOD: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Times {
    pending: VecDeque<Frame>,
    /// For each frame of this period, the time of each work.
    measured: Vec<Vec<Option<Duration>>>,
    written: Option<(Arc<str>, Instant)>,
}

impl Times {
    pub fn add(&mut self, frame: Frame) {
        self.pending.push_back(frame);
    }

    /// The frames must be this work's.
    pub fn text(&mut self, ready: &mut ReadyWork) -> Option<Arc<str>> {
        while let Some(frame) = self.pending.front() {
            let statuses = Vec::from_iter(frame.ids().iter().filter_map(|id| ready.link.status(*id).ok()));
            if statuses.iter().any(|status| matches!(status, Status::Pending)) {
                break;
            }
            let time = |status: &Status| if let Status::Done(report) = status { report.gpu_time } else { None };
            self.measured.push(statuses.iter().map(time).collect());
            self.pending.pop_front();
        }
        if !self.measured.is_empty() && self.written.as_ref().is_none_or(|(_, time)| time.elapsed() >= PERIOD) {
            let line = |(work, label): (usize, &String)| {
                let times = Vec::from_iter(self.measured.iter().filter_map(|times| *times.get(work)?));
                let mean = times.iter().sum::<Duration>().checked_div(times.len() as u32);
                mean.map_or(format!("   no time  {label}"), |mean| {
                    format!("{:7.0} µs  {label}", mean.as_secs_f64() * 1e6)
                })
            };
            let lines = Vec::from_iter(ready.runner.labels().iter().enumerate().map(line));
            (self.written, self.measured) = (Some((lines.join("\n").into(), Instant::now())), Vec::new());
        }
        self.written.as_ref().map(|(text, _)| text.clone())
    }
}
