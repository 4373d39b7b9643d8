//! What `ffprobe` says of a file's video.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use serde_json::Value;

use super::process::{input, not_started};
use crate::images::{Precision, Shape};

/// They take twice the time of the usual ones, with which going to RGB and back costs brightness a step or two.
const EXACT: &str = "flags=bicubic+accurate_rnd+full_chroma_int+full_chroma_inp";

/// The first video stream that is no cover picture.
pub struct Stream {
    pub(super) path: PathBuf,
    /// Upright.
    pub shape: Shape,
    is_turned: bool,
    fields: Value,
    file: Value,
}

fn ratio(text: &str) -> Option<f64> {
    let (above, below) = text.split_once(['/', ':'])?;
    Some(above.parse::<f64>().ok()? / below.parse::<f64>().ok()?).filter(|ratio| ratio.is_normal())
}

impl Stream {
    pub fn probe(path: &Path) -> anyhow::Result<Self> {
        let mut command = Command::new("ffprobe");
        command.args([
            "-v",
            "error",
            "-of",
            "json",
            "-select_streams",
            "V:0",
            "-show_streams",
            "-show_format",
            "-show_pixel_formats",
        ]);
        let probed =
            command.args(input(path)).stdin(Stdio::null()).output().map_err(|error| not_started("ffprobe", error))?;
        ensure!(probed.status.success(), "ffprobe cannot read it: {}", String::from_utf8_lossy(&probed.stderr));
        let mut found: Value =
            serde_json::from_str(&String::from_utf8_lossy(&probed.stdout)).context("ffprobe's answer is not JSON")?;
        let fields = found["streams"].get(0).context("it has no video")?.clone();

        let formats = found["pixel_formats"].as_array().into_iter().flatten();
        let is_deep = formats
            .filter(|own| own["name"] == fields["pix_fmt"])
            .any(|own| own["components"][0]["bit_depth"].as_u64() > Some(8));
        let rotation =
            fields["side_data_list"].as_array().into_iter().flatten().find_map(|own| own["rotation"].as_f64());
        let is_turned = rotation.is_some_and(|degrees| (degrees.rem_euclid(180.0) - 90.0).abs() < 1.0);
        let side = |name| fields[name].as_u64().and_then(|side| u32::try_from(side).ok()).filter(|side| *side > 0);
        let (width, height) = side("width").zip(side("height")).context("its video has no size")?;
        let (width, height) = if is_turned { (height, width) } else { (width, height) };
        let shape = Shape { width, height, precision: if is_deep { Precision::U16 } else { Precision::U8 } };
        Ok(Self { path: path.to_owned(), shape, is_turned, fields, file: found["format"].take() })
    }

    /// A field that is known, and is safe within a filter's options.
    pub(super) fn field(&self, name: &str) -> Option<&str> {
        let is_plain = |text: &&str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-/".contains(&byte));
        self.fields[name].as_str().filter(is_plain).filter(|text| !["unknown", "reserved"].contains(text))
    }

    /// Its primaries and its transfer function as ITU-T H.273 numbers them, as far as effects are told of those.
    pub fn code_points(&self) -> [u8; 2] {
        let number = |name, known: &[(&str, u8)]| {
            known.iter().find(|(word, _)| self.field(name) == Some(word)).map_or(1, |found| found.1)
        };
        let transfers = [("linear", 8), ("smpte2084", 16), ("arib-std-b67", 18)];
        [number("color_primaries", &[("bt2020", 9), ("smpte432", 12)]), number("color_transfer", &transfers)]
    }

    pub(super) fn frames_per_second(&self) -> Option<f64> {
        ["r_frame_rate", "avg_frame_rate"].into_iter().filter_map(|name| ratio(self.field(name)?)).reduce(f64::min)
    }

    /// About how many frames it has.
    pub fn frames(&self) -> Option<u64> {
        let by_time =
            || Some((self.file["duration"].as_str()?.parse::<f64>().ok()? * self.frames_per_second()?).round() as u64);
        self.field("nb_frames").and_then(|count| count.parse().ok()).or_else(by_time)
    }

    /// When the file starts, in seconds. The frames' times count from there.
    pub(super) fn start(&self) -> f64 {
        self.file["start_time"].as_str().and_then(|text| text.parse().ok()).unwrap_or(0.0)
    }

    /// A pixel's width, as a share of its height.
    pub(super) fn pixel_aspect(&self) -> f64 {
        let stored = self.fields["sample_aspect_ratio"].as_str().and_then(ratio).unwrap_or(1.0);
        if self.is_turned { 1.0 / stored } else { stored }
    }

    /// The options of the filter that converts to RGB or from it. `side` is "in" or "out".
    pub(super) fn conversion(&self, side: &str) -> String {
        let matrix = match self.field("color_space") {
            Some("bt2020nc" | "bt2020c") => "bt2020",
            Some(own @ ("bt709" | "fcc" | "smpte240m")) => own,
            _ => "bt601",
        };
        let range = self.field("color_range").map(|range| format!(":{side}_range={range}")).unwrap_or_default();
        format!("{EXACT}:{side}_color_matrix={matrix}{range}")
    }
}
