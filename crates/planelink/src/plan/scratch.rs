//! Memory that only a program's steps see.

use std::{
    fmt,
    ops::{Bound, RangeBounds},
    sync::{Arc, Mutex, OnceLock},
};

use super::Buffer;
use crate::{Error, Result, error::lock};

/// Memory that only kernels and shaders see, as a pointer or a storage block: weights, history, or results between launches.
///
/// It keeps its contents from frame to frame, and belongs to the first link whose work uses it.
#[derive(Clone)]
pub struct Scratch(pub(crate) Arc<ScratchState>);

pub(crate) struct ScratchState {
    /// Its memory has this many, rounded up to 16.
    pub bytes: u64,
    /// What it starts with, until it has been placed.
    pub contents: Mutex<Option<Vec<u8>>>,
    pub placed: OnceLock<Placed>,
}

/// The three ways to run a program. Each has its own memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Runner {
    Inline,
    Stream,
    Cpu,
}

pub(crate) struct Placed {
    pub link: u64,
    pub runner: Runner,
    pub address: u64,
    /// Its memory, for inline work and for any other.
    pub buffer: Option<Box<dyn Buffer>>,
    pub _memory: Option<Box<dyn Send + Sync>>,
}

/// Some of the bytes of a [`Scratch`]. As an argument it is a pointer to the first.
#[derive(Clone, Debug)]
pub struct ScratchRange {
    pub(crate) scratch: Scratch,
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// It may reach into the bytes by which the memory was rounded up.
    padded: bool,
}

impl Scratch {
    /// `bytes` of zeros.
    pub fn zeroed(bytes: u64) -> Self {
        Self(Arc::new(ScratchState { bytes, contents: Mutex::new(None), placed: OnceLock::new() }))
    }

    /// A copy of `contents`.
    pub fn with_contents(contents: &[u8]) -> Self {
        let scratch = Self::zeroed(contents.len() as u64);
        *lock(&scratch.0.contents) = Some(contents.to_vec());
        scratch
    }

    /// The part that `bytes` covers. Work refuses one that leaves the scratch.
    pub fn range(&self, bytes: impl RangeBounds<u64>) -> ScratchRange {
        let start = match bytes.start_bound() {
            Bound::Included(start) => *start,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match bytes.end_bound() {
            Bound::Included(last) => last.saturating_add(1),
            Bound::Excluded(end) => *end,
            Bound::Unbounded => self.0.bytes,
        };
        ScratchRange { scratch: self.clone(), start, end, padded: false }
    }
}

impl ScratchRange {
    /// Its length, if it lies within its scratch.
    pub(crate) fn bytes(&self) -> Result<u64> {
        let Self { start, end, .. } = *self;
        let whole = self.scratch.0.bytes;
        let whole = if self.padded { whole.checked_next_multiple_of(16).unwrap_or(whole) } else { whole };
        let bytes = end.checked_sub(start).filter(|_| end <= whole);
        bytes.ok_or_else(|| Error::invalid(format!("bytes {start}..{end} do not lie in a scratch of {whole}")))
    }

    /// Another range of the same scratch, which may end with the 16 bytes that hold its last.
    pub(crate) fn padded(&self, start: u64, end: u64) -> Self {
        Self { scratch: self.scratch.clone(), start, end, padded: true }
    }

    /// The buffer of scratch that has been placed for inline work.
    pub(crate) fn buffer(&self) -> Option<&dyn Buffer> {
        self.scratch.0.placed.get()?.buffer.as_deref()
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.scratch.0, &other.scratch.0) && self.start < other.end && other.start < self.end
    }

    /// 0 until the scratch has been placed.
    pub(crate) fn address(&self) -> u64 {
        self.scratch.0.placed.get().map_or(0, |placed| placed.address + self.start)
    }
}

impl fmt::Debug for Scratch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scratch").field("bytes", &self.0.bytes).finish_non_exhaustive()
    }
}
