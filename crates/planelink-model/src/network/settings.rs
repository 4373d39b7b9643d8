//! The values that choose how a network is compiled.

use planelink::Values;
use planelink_network::{Precision, Settings};

/// A value that is read when a network's work is made. For each, 0 leaves the choice to the file and the device.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SettingInfo {
    /// Its name.
    pub name: &'static str,
    /// A few words on what it does.
    pub about: &'static str,
    /// The word for each of its numbers from 0 on, if it is a choice.
    pub words: &'static [&'static str],
    /// The least and the most that it can be, if it is a number.
    pub range: Option<[f64; 2]>,
}

const fn number(name: &'static str, range: [f64; 2], about: &'static str) -> SettingInfo {
    SettingInfo { name, about, words: &[], range: Some(range) }
}

const fn choice(name: &'static str, words: &'static [&'static str], about: &'static str) -> SettingInfo {
    SettingInfo { name, about, words, range: None }
}

/// All that a [`Network`](crate::Network) has.
pub const SETTINGS: [SettingInfo; 7] = [
    number("input_range", [-65_535.0, 65_535.0], "What it takes for white, such as 255; -1 means from -1 to 1"),
    number("output_range", [-65_535.0, 65_535.0], "What it gives for white"),
    choice("order", &["auto", "rgb", "bgr"], "The order of its colours"),
    number("margin", [0.0, 4096.0], "The pixels by which tiles overlap"),
    number("memory", [0.0, 1e6], "The most MiB to work in, beyond which it runs in tiles"),
    choice("precision", &["auto", "half", "mixed", "float"], "Its numbers; mixed has halves with sums in floats"),
    choice("matrices", &["auto", "on", "off"], "Whether to use cooperative matrices"),
];

/// The names under which a value may be set, the most particular first.
pub fn names_of(name: &str, scopes: &[String]) -> Vec<String> {
    scopes.iter().map(|scope| format!("{scope}.{name}")).chain([name.to_owned()]).collect()
}

pub fn read(values: &Values, scopes: &[String]) -> Settings {
    let [input_range, output_range, order, margin, memory, precision, matrices] = SETTINGS.map(|setting| {
        let value = names_of(setting.name, scopes).iter().find_map(|name| values.value(name).ok()?.numbers().next());
        value.filter(|number| *number != 0.0 && number.is_finite())
    });
    let precisions = [Precision::Half, Precision::Mixed, Precision::Float];
    Settings {
        luma: None,
        input_range,
        output_range,
        is_bgr: order.map(|order| order == 2.0),
        margin: margin.map(|margin| margin.min(4096.0) as u32),
        memory_bytes: memory.map(|memory| (memory * f64::from(1 << 20)) as u64),
        precision: precision.and_then(|choice| precisions.get((choice - 1.0) as usize).copied()),
        matrices: matrices.map(|choice| choice == 1.0),
    }
}
