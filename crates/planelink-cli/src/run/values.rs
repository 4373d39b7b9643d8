//! The values that go with each picture: its time, and what `--set` gives.

use std::str::FromStr;

use anyhow::{Context, ensure};
use planelink::{Link, Scalar, Value};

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

#[derive(Clone, Debug, PartialEq)]
struct Setting {
    name: String,
    value: Value,
}

impl FromStr for Setting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, list) = text.split_once('=').ok_or("expected NAME=VALUE, such as gain=1.5 or tint=1,0.9,0.8")?;
        let list = list.trim().trim_start_matches(['[', '(']).trim_end_matches([']', ')']);
        let numbers = list.split(',').map(|number| {
            let number = number.trim();
            let parsed = number.parse().ok().filter(|number: &f32| number.is_finite());
            parsed.ok_or_else(|| format!("{number:?} is not a number that a 32-bit float holds"))
        });
        let numbers: Vec<f32> = numbers.collect::<Result<_, _>>()?;
        let shape = if numbers.len() == 1 { &[][..] } else { &[numbers.len()] };
        let value = Value::from_bytes(Scalar::F32, shape, bytemuck::cast_slice(&numbers));
        Ok(Self { name: name.trim().to_owned(), value: value.map_err(|error| error.to_string())? })
    }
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
        self.set_time(link, 0)?;
        for (index, Setting { name, value }) in self.settings.iter().enumerate() {
            if self.settings[index + 1..].iter().all(|later| later.name != *name) {
                link.set_value(name, *value).context("--set")?;
            }
        }
        Ok(())
    }

    /// Sets the time of the image at this place in the list, unless the user has fixed it.
    pub fn set_time(&self, link: &mut Link, index: usize) -> planelink::Result<()> {
        if self.settings.iter().any(|setting| setting.name == TIME) {
            return Ok(());
        }
        link.set_value(TIME, (index as f64 / self.fps) as f32)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_read_as_people_type_it() {
        let tint = Setting { name: "tint".into(), value: [1.0f32, -0.5, 0.02].into() };
        for text in ["tint=1,-.5,2e-2", " tint = 1.0, -0.5, 0.02 ", "tint=[1, -0.5, +0.02]", "tint=(1,-0.5,0.02)"] {
            assert_eq!(text.parse(), Ok(tint.clone()), "{text}");
        }
        assert_eq!("gain=2".parse::<Setting>().unwrap().value, 2f32.into());
        for text in
            ["gain", "gain=", "gain=high", "gain=nan", "gain=1e99", "gain=1,,2", &format!("a=1{}", ",1".repeat(16))]
        {
            assert!(text.parse::<Setting>().is_err(), "{text}");
        }
    }
}
