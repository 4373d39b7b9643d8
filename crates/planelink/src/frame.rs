//! What a caller holds of a frame, and learns about it.

use std::time::Duration;

use crate::{Error, Route};

/// Names one frame of one link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FrameId {
    pub(crate) link: u64,
    pub(crate) number: u64,
}

impl FrameId {
    /// The frame's place in its link's order, from 0.
    pub fn number(self) -> u64 {
        self.number
    }

    /// Its link's number and its own, to cross a language boundary.
    pub fn to_raw(self) -> [u64; 2] {
        [self.link, self.number]
    }

    /// The reverse of [`to_raw`](Self::to_raw). A link refuses a frame that is not its own.
    pub fn from_raw([link, number]: [u64; 2]) -> Self {
        Self { link, number }
    }
}

/// A frame recorded into the application's command buffers, good for one submission.
///
/// Its slot is free again once the GPU has run those commands, or after [`Link::cancel`](crate::Link::cancel).
/// Dropping the ticket does neither.
#[derive(Debug)]
pub struct Ticket(pub(crate) FrameId);

impl Ticket {
    /// The frame that was recorded.
    pub fn frame(&self) -> FrameId {
        self.0
    }

    /// Makes a ticket again, after it has crossed a language boundary as its frame.
    ///
    /// # Safety
    /// The caller holds that frame's ticket, and keeps the promises that were made when it was recorded.
    pub unsafe fn from_frame(frame: FrameId) -> Self {
        Self(frame)
    }
}

/// When the outputs of a split frame are collected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delivery {
    /// The application leaves the frame's textures alone between its inputs and its outputs.
    SameFrame,
    /// The application goes on using the textures, so every plane is copied.
    Late,
}

/// How a frame stands.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Status {
    /// It has not finished.
    Pending,
    /// Its outputs are right.
    Done(Report),
    /// It failed or was cancelled, and its outputs must not be shown.
    Failed(Error),
}

/// What is known of a frame that finished well.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The route that it took.
    pub route: Route,
    /// The GPU time from its first command to its last, with [`Options::timing`](crate::Options::timing).
    pub gpu_time: Option<Duration>,
}
