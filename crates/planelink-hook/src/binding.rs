//! A watched call, bound to the driver's own function.

use crate::calls::Call;
use crate::driver::{Driver, Words, invoke};

/// A real function, and what we know of it.
#[derive(Clone, Copy)]
pub struct Binding {
    pub call: &'static Call,
    pub driver: Driver,
    /// Whether the null stream means the thread's own.
    pub per_thread: bool,
    pub real: usize,
}

impl Binding {
    pub fn new(call: &'static Call, real: usize) -> Option<Self> {
        let name = call.name.to_bytes();
        let driver = Driver::holding(real, !name.starts_with(b"cu"))?;
        Some(Self { call, driver, per_thread: name.ends_with(b"_ptsz") || name.ends_with(b"_spt"), real })
    }

    /// Makes the program's call.
    ///
    /// # Safety
    /// `words` are the program's arguments.
    pub unsafe fn forward(&self, words: &Words) -> u64 {
        // SAFETY: it is the call that the program meant to make.
        unsafe { invoke(self.real, words) }
    }
}
