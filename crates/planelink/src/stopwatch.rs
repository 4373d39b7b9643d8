//! Measures a wait against its timeout, without the time for which the whole process was stopped.
//!
//! After `SIGSTOP`, a debugger's break or a frozen container, the work has had no more time than its watcher.

use std::time::{Duration, Instant};

/// Its user looks at it far more often than this, so a longer gap is a pause.
const LONGEST_GAP: Duration = Duration::from_millis(500);

pub(crate) struct Stopwatch {
    counted: Duration,
    last: Instant,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { counted: Duration::ZERO, last: Instant::now() }
    }

    pub fn elapsed(&mut self) -> Duration {
        let now = Instant::now();
        self.counted += (now - std::mem::replace(&mut self.last, now)).min(LONGEST_GAP);
        self.counted
    }
}

#[test]
fn a_pause_counts_for_little() {
    let mut watch = Stopwatch { counted: LONGEST_GAP, last: Instant::now() - 4 * LONGEST_GAP };
    assert_eq!(watch.elapsed(), 2 * LONGEST_GAP);
}
