//! What follows from a frame's failure.
//!
//! An effect that has failed may have left its link unusable, so both are made again. Another process comes and goes, so its failures cost
//! only the frame, and some are no news at all.

use planelink::{Error, ErrorKind, publish::Mode};

use crate::settings::Settings;

pub enum Failure {
    /// It comes in the usual course, and is not logged.
    Expected,
    /// Log this. The next frame tries again.
    Transient(String),
    /// Log this, and have the work made again.
    Broken(String),
}

impl Failure {
    /// `has_started` says whether the frame had been handed to the work.
    pub fn of(error: &Error, settings: &Settings, has_started: bool) -> Self {
        match error.kind() {
            _ if !settings.publishes() => Self::Broken(format!("{}: {error}", settings.work_name())),
            // There is no consumer yet or any more, or it only reads, or it has yet to finish a frame.
            ErrorKind::Disconnected if !has_started => Self::Expected,
            ErrorKind::Cancelled => Self::Expected,
            ErrorKind::Busy | ErrorKind::Callback if settings.mode == Mode::LatestFrame => Self::Expected,
            _ => Self::Transient(error.to_string()),
        }
    }
}
