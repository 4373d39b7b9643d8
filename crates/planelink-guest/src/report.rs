//! Tells `planelink attach` how far a program has come, so that it can say why nothing happened.
//!
//! The command names a file, and each process adds a line for each [`Event`].

use std::sync::atomic::{AtomicU8, Ordering};

use crate::log::append;

/// The variable that names the file.
pub const VARIABLE: &str = "PLANELINK_REPORT";

/// Something that has happened in the program.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// It has made a Vulkan instance with the layer in it.
    Instance,
    /// It has made a swapchain.
    Swapchain,
    /// It has initialised NGX.
    NgxStarted,
    /// It has had a frame upscaled.
    NgxEvaluated,
}

impl Event {
    /// Whether the file's text has it.
    pub fn is_in(self, report: &str) -> bool {
        report.lines().any(|line| line == format!("{self:?}"))
    }

    /// Returns whether the command is listening, the first time.
    pub(crate) fn tell(self) -> bool {
        static TOLD: AtomicU8 = AtomicU8::new(0);
        let bit = 1 << self as u8;
        let is_new = TOLD.load(Ordering::Relaxed) & bit == 0 && TOLD.fetch_or(bit, Ordering::Relaxed) & bit == 0;
        let Some(path) = is_new.then(|| std::env::var_os(VARIABLE)).flatten() else { return false };
        let path = std::path::Path::new(&path);
        // The command removes it once it has heard enough.
        let _ = path.exists().then(|| append(path, &format!("{self:?}\n")));
        true
    }
}
