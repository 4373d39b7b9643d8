//! Buffers of ours, and the copies of planes that they hold.

use std::sync::atomic::AtomicBool;

use crate::{plane::Footprint, resource::Object};

/// Where a buffer of ours lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    /// In GPU memory, for inline kernels and copies.
    Private,
    /// In GPU memory, exportable.
    Shared,
    /// In mapped, coherent host memory.
    Host,
}

/// A buffer of ours. Dropping it is safe while our own submissions still use it.
pub(crate) trait Buffer: Object {
    /// Where an inline kernel finds it.
    fn address(&self) -> u64;
    /// Null unless it is in host memory.
    fn mapped(&self) -> *mut u8;
}

/// Who reads and writes a plane's copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StagingKind {
    Inline,
    /// A stream, which imports it.
    Shared,
    /// The CPU.
    Host,
    /// A stream, which copies it on to memory of its own.
    HostForStream,
}

impl StagingKind {
    pub fn placement(self) -> Placement {
        match self {
            Self::Inline => Placement::Private,
            Self::Shared => Placement::Shared,
            Self::Host | Self::HostForStream => Placement::Host,
        }
    }
}

/// One copy of a plane in linear memory.
pub(crate) struct Staging {
    /// The compute side's view. It comes first, so that it is dropped first.
    _view: Option<Box<dyn Send + Sync>>,
    /// Where a kernel finds it.
    pub address: u64,
    pub buffer: Box<dyn Buffer>,
    pub footprint: Footprint,
    /// The size of the buffer, which may be more than the footprint.
    pub room: u64,
    pub kind: StagingKind,
    /// It may still hold what its memory held before. Frames clear it until one of them has ended well.
    pub is_fresh: AtomicBool,
}

impl Staging {
    pub fn new(kind: StagingKind, footprint: Footprint, buffer: Box<dyn Buffer>) -> Self {
        let address =
            if kind == StagingKind::Host { buffer.mapped().expose_provenance() as u64 } else { buffer.address() };
        // Host memory is cleared as it is mapped.
        let is_fresh = AtomicBool::new(kind.placement() != Placement::Host);
        Self { _view: None, address, buffer, footprint, room: footprint.bytes, kind, is_fresh }
    }

    /// Has kernels find it at `address`, for as long as `view` lives.
    pub fn attach(&mut self, address: u64, view: impl Send + Sync + 'static) {
        self.address = address;
        self._view = Some(Box::new(view));
    }
}
