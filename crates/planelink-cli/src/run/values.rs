//! The values that go with each picture: its time, its colour space, and what `--set` gives.

use anyhow::{Context, ensure};
use planelink::Link;
use planelink_effects::{COLOUR_SPACE, Chain, LUMA, Setting, TIME};

use crate::output;

#[derive(Clone, clap::Args)]
pub struct Timing {
    /// Images per second, from which each one's time is counted
    #[arg(long, value_name = "N", default_value = "60", value_parser = parse_rate, allow_negative_numbers = true)]
    fps: f64,
}

fn parse_rate(text: &str) -> anyhow::Result<f64> {
    let (frames, seconds) = text.split_once('/').unwrap_or((text, "1"));
    let number = |text: &str| text.trim().parse::<f64>().unwrap_or(f64::NAN);
    let rate = number(frames) / number(seconds);
    ensure!((0.001..=1e6).contains(&rate), "expected a rate from 0.001 to 1000000, such as 24, 29.97 or 30000/1001");
    Ok(rate)
}

/// Seconds, perhaps after minutes and hours.
pub fn parse_time(text: &str) -> anyhow::Result<f64> {
    let parts = text
        .trim()
        .trim_end_matches('s')
        .split(':')
        .map(|part| part.replace(',', ".").parse::<f64>().ok().filter(|part| *part >= 0.0));
    let seconds = parts
        .collect::<Option<Vec<_>>>()
        .filter(|parts| parts.len() <= 3)
        .map(|parts| parts.iter().fold(0.0, |all, part| 60.0 * all + part));
    seconds.filter(|seconds| *seconds < 1e9).context("expected a time such as 90, 1:30 or 0:01:30.5")
}

pub struct Values {
    fps: f64,
    settings: Vec<Setting>,
}

impl Values {
    /// Gives the link every value.
    pub fn new(link: &mut Link, chain: &Chain, settings: &[Setting], timing: &Timing) -> anyhow::Result<Self> {
        let values = Self { fps: timing.fps, settings: settings.to_vec() };
        values.set_for_picture(link, 0.0, 0.0)?;
        link.set_value(LUMA, [0f32; 2])?;
        chain.set_values(link, settings).context("--set")?;
        // A name that is mistyped would silently give a kernel that takes any value its fallback.
        for Setting { name, .. } in settings.iter().filter(|setting| !chain.may_read(&setting.name)) {
            output::note(format_args!("note: --set gives {name:?}, which the work does not name"));
        }
        Ok(values)
    }

    /// The time of the image at this place in the list.
    pub fn seconds_of(&self, index: usize) -> f64 {
        index as f64 / self.fps
    }

    /// Sets those of a picture's values that the user has not fixed.
    pub fn set_for_picture(&self, link: &mut Link, seconds: f64, colour_space: f32) -> planelink::Result<()> {
        let is_free = |(name, _): &(&str, f32)| self.settings.iter().all(|setting| setting.name != *name);
        [(TIME, seconds as f32), (COLOUR_SPACE, colour_space)]
            .into_iter()
            .filter(is_free)
            .try_for_each(|(name, value)| link.set_value(name, value))
    }
}
