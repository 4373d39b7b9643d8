//! The values that go with each picture: its time, and what `--set` gives.

use anyhow::{Context, ensure};
use planelink::Link;
use planelink_effects::Setting;

use crate::output;

const TIME: &str = "time";

#[derive(Clone, clap::Args)]
#[group(id = "values")]
pub struct Choice {
    /// A value for the kernel or the other process: a number, or up to 16 with commas between. May be repeated
    #[arg(long = "set", value_name = "NAME=VALUE")]
    settings: Vec<Setting>,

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

impl Choice {
    /// Gives the link every value. Of two settings with one name, the later counts.
    pub fn set_all(&self, link: &mut Link) -> anyhow::Result<()> {
        self.set_time(link, 0.0)?;
        for (index, Setting { name, value, .. }) in self.settings.iter().enumerate() {
            if self.settings[index + 1..].iter().all(|later| later.name != *name) {
                link.set_value(name, *value).context("--set")?;
            }
        }
        Ok(())
    }

    /// The time of the image at this place in the list.
    pub fn seconds_of(&self, index: usize) -> f64 {
        index as f64 / self.fps
    }

    /// Sets a frame's time, unless the user has fixed it.
    pub fn set_time(&self, link: &mut Link, seconds: f64) -> planelink::Result<()> {
        if self.settings.iter().any(|setting| setting.name == TIME) {
            return Ok(());
        }
        link.set_value(TIME, seconds as f32)
    }

    /// A name that is mistyped would silently give the kernel its fallback.
    pub fn note_unread(&self, is_read: impl Fn(&str) -> bool) {
        for Setting { name, .. } in &self.settings {
            if name != TIME && !is_read(name) {
                output::note(format_args!("note: --set gives {name:?}, which the work does not name"));
            }
        }
    }
}
