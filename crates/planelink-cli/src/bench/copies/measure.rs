//! What all cases share: the data, the timing and the verdict.

use std::time::Instant;

use anyhow::ensure;
use planelink::Format;
use planelink::driver::{self, Element};
use serde::Serialize;

use crate::output;
use crate::report::median;

const WARM_UP_RUNS: u32 = 3;

#[derive(Clone, Copy)]
pub struct Shape {
    pub width: u32,
    pub height: u32,
    pub element: Element,
    pub channels: u32,
}

impl Shape {
    pub fn row_bytes(self) -> usize {
        self.width as usize * (self.element.bytes() * self.channels) as usize
    }

    pub fn format(self) -> Format {
        [Format::R16Float, Format::Rg16Float, Format::Rgba16Float][self.channels as usize / 2]
    }

    pub fn bytes(self) -> usize {
        self.row_bytes() * self.height as usize
    }

    /// Bytes that differ from place to place and from seed to seed.
    pub fn noise(self, seed: u64) -> Vec<u8> {
        // A prime length, so that it repeats at no multiple of a row, a tile or a page.
        const PERIOD: u64 = 65_521;
        let byte = |index: u64| {
            let mixed = (index + seed * PERIOD + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 56) as u8
        };
        let mut bytes = (0..PERIOD).map(byte).collect::<Vec<_>>().repeat(self.bytes().div_ceil(PERIOD as usize));
        bytes.truncate(self.bytes());
        bytes
    }
}

/// Fails unless the copy arrived whole.
pub fn verify(arrived: &[u8], sent: &[u8]) -> anyhow::Result<()> {
    let wrong = || arrived.iter().zip(sent).filter(|(arrived, sent)| arrived != sent).count();
    ensure!(arrived == sent, "{} of {} bytes arrived wrong", wrong(), sent.len());
    Ok(())
}

#[derive(Serialize)]
pub struct Case {
    pub name: String,
    pub group: &'static str,
    pub size: usize,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum Outcome {
    Pass(Timing),
    Fail { reason: String },
    Unavailable { reason: String },
}

#[derive(Serialize)]
pub struct Timing {
    pub time_us: Spread,
    pub gb_per_s: Spread,
}

#[derive(Serialize)]
pub struct Spread {
    pub best: f64,
    pub median: f64,
}

/// Why a case cannot run here, as opposed to why it went wrong.
#[derive(Debug)]
pub struct Unavailable(pub String);

impl std::fmt::Display for Unavailable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unavailable {}

/// The device, or the case's reason for not running.
pub fn needs<T>(device: &Result<T, String>) -> Result<&T, Unavailable> {
    device.as_ref().map_err(|reason| Unavailable(reason.clone()))
}

pub struct Bench<'a> {
    pub runs: u32,
    pub only: &'a str,
    pub cases: Vec<Case>,
}

/// Times a case's runs.
pub struct Stopwatch {
    runs: u32,
    times_us: Vec<f64>,
}

impl Stopwatch {
    /// `run` does the copy once and waits for it.
    pub fn time<E>(&mut self, mut run: impl FnMut() -> Result<(), E>) -> Result<(), E> {
        (0..WARM_UP_RUNS.min(self.runs)).try_for_each(|_| run())?;
        for _ in 0..self.runs {
            let start = Instant::now();
            run()?;
            self.times_us.push(start.elapsed().as_nanos() as f64 / 1e3);
        }
        Ok(())
    }

    fn timing(self, bytes: usize) -> Timing {
        let best = self.times_us.iter().copied().fold(f64::INFINITY, f64::min);
        let time_us = Spread { best, median: median(&self.times_us).unwrap_or(best) };
        let rate = |us: f64| bytes as f64 / us / 1e3;
        Timing { gb_per_s: Spread { best: rate(time_us.best), median: rate(time_us.median) }, time_us }
    }
}

impl Bench<'_> {
    /// Runs a case that moves `bytes`. It sets up, calls [`Stopwatch::time`], and verifies.
    pub fn case(
        &mut self,
        group: &'static str,
        name: String,
        bytes: usize,
        case: impl FnOnce(&mut Stopwatch) -> anyhow::Result<()>,
    ) {
        if !name.contains(self.only) && !group.contains(self.only) {
            return;
        }
        let mut stopwatch = Stopwatch { runs: self.runs, times_us: Vec::with_capacity(self.runs as usize) };
        let outcome = match case(&mut stopwatch) {
            Ok(()) => Outcome::Pass(stopwatch.timing(bytes)),
            Err(error)
                if error.is::<Unavailable>() || error.downcast_ref().is_some_and(driver::Error::is_unsupported) =>
            {
                Outcome::Unavailable { reason: output::one_line(&error) }
            }
            Err(error) => Outcome::Fail { reason: output::one_line(&error) },
        };
        self.cases.push(Case { name, group, size: bytes, outcome });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_and_the_median_become_rates() {
        let timing = Stopwatch { runs: 4, times_us: vec![9.0, 1.0, 5.0, 3.0] }.timing(8_000);
        assert_eq!(
            [timing.time_us.best, timing.time_us.median, timing.gb_per_s.best, timing.gb_per_s.median],
            [1.0, 4.0, 8.0, 2.0]
        );
    }

    #[test]
    fn a_copy_that_is_missing_or_shifted_by_a_row_does_not_verify() {
        let shape = Shape { width: 256, height: 200, element: Element::F16, channels: 4 };
        let (sent, mut shifted) = (shape.noise(1), shape.noise(1));
        assert!(verify(&shifted, &sent).is_ok());
        shifted.rotate_left(shape.row_bytes());
        assert!(verify(&shifted, &sent).is_err() && verify(&shape.noise(2), &sent).is_err());
    }
}
