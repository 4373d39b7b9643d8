//! Whether any of the game's queues waits for a signal that the game has yet to give.
//!
//! The game may mean to give that signal from the very thread that we are on, so nothing of ours may wait for a queue
//! meanwhile. The hooks report each wait and each signal that a queue is given.

use std::{collections::VecDeque, sync::Mutex};

use windows::{Win32::Graphics::Direct3D12::ID3D12Fence, core::Interface};

use crate::sync::lock;

/// An older signal has most likely been reached.
const REMEMBERED_SIGNALS: usize = 256;

struct Fences {
    /// Those that a queue waits for, and that no queue has been told to signal.
    awaited: Vec<(ID3D12Fence, u64)>,
    /// Each fence by its address, the newest first.
    signalled: VecDeque<(usize, u64)>,
}

static FENCES: Mutex<Fences> = Mutex::new(Fences { awaited: Vec::new(), signalled: VecDeque::new() });

impl Fences {
    fn forget_reached(&mut self) {
        // SAFETY: the call only reads.
        self.awaited.retain(|(fence, value)| unsafe { fence.GetCompletedValue() } < *value);
    }
}

pub fn is_held() -> bool {
    let mut fences = lock(&FENCES);
    fences.forget_reached();
    !fences.awaited.is_empty()
}

pub fn note_signal(fence: &ID3D12Fence, value: u64) {
    let mut fences = lock(&FENCES);
    fences.forget_reached();
    fences.awaited.retain(|(awaited, wanted)| awaited.as_raw() != fence.as_raw() || *wanted > value);
    fences.signalled.truncate(REMEMBERED_SIGNALS - 1);
    fences.signalled.push_front((fence.as_raw().addr(), value));
}

pub fn note_wait(fence: ID3D12Fence, value: u64) {
    let mut fences = lock(&FENCES);
    fences.forget_reached();
    if !fences.signalled.iter().any(|(address, given)| *address == fence.as_raw().addr() && *given >= value) {
        fences.awaited.push((fence, value));
    }
}

pub fn forget_waits() {
    lock(&FENCES).awaited.clear();
}
