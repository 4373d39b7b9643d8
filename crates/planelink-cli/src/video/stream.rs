//! What `ffprobe` says of a file's video.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::Value;

use super::process::{ask, input};
use super::{Yuv, colour::Colour, hdr::Hdr, kinds::lists};

/// The part of a video to take, in seconds.
#[derive(Clone, Copy, Default)]
pub struct Range {
    pub from: Option<f64>,
    pub to: Option<f64>,
}

/// The first video stream that is no cover picture.
pub struct Stream {
    pub(super) path: PathBuf,
    pub range: Range,
    /// Upright.
    pub size: [u32; 2],
    is_turned: bool,
    /// Of the stream, of its first frame, and of its pixel format.
    pub(super) fields: Value,
    frame: Value,
    format: Value,
    /// Its `format`, all of its `streams`, and its `chapters`.
    pub(super) file: Value,
}

pub(super) fn ratio(text: &str) -> Option<f64> {
    let (above, below) = text.split_once(['/', ':'])?;
    Some(above.parse::<f64>().ok()? / below.parse::<f64>().ok()?).filter(|ratio| ratio.is_normal())
}

pub(super) fn list(value: &Value) -> impl Iterator<Item = &Value> + Clone {
    value.as_array().into_iter().flatten()
}

/// Also gives what it complained of.
pub(super) fn probe(path: &Path, options: &str) -> anyhow::Result<(Value, String)> {
    let (answer, said) =
        ask("ffprobe", format!("-of json {options}").split(' ').map(OsString::from).chain(input(path)))?;
    let found: Value = serde_json::from_str(&answer).unwrap_or_default();
    ensure!(
        found.as_object().is_some_and(|found| found.keys().any(|key| key != "pixel_formats")),
        "ffprobe cannot read it: {said}"
    );
    Ok((found, said))
}

impl Stream {
    pub fn probe(path: &Path, range: Range) -> anyhow::Result<Self> {
        let (file, frames) = std::thread::scope(|scope| {
            let frames = scope.spawn(|| probe(path, "-select_streams V:0 -show_frames -read_intervals %+#3"));
            (probe(path, "-show_streams -show_format -show_chapters -show_pixel_formats"), frames.join())
        });
        let (mut file, frames) = (file?.0, frames.ok().and_then(Result::ok).unwrap_or_default().0);
        let is_video = |stream: &&Value| stream["codec_type"] == "video" && stream["disposition"]["attached_pic"] != 1;
        let fields = list(&file["streams"]).find(is_video).context("it has no video")?.clone();
        // Its pixels are not YUV, and only Dolby's data for each frame says what they are.
        let needs_dolby = list(&fields["side_data_list"]).any(|data| data["dv_bl_signal_compatibility_id"] == 0);
        ensure!(
            !needs_dolby,
            "it is Dolby Vision with no HDR10, HLG or SDR picture in it, so its colours cannot be kept"
        );
        let format = list(&file["pixel_formats"].take()).find(|format| format["name"] == fields["pix_fmt"]).cloned();
        let rotation = list(&fields["side_data_list"]).find_map(|data| data["rotation"].as_f64());
        let is_turned = rotation.is_some_and(|degrees| (degrees.rem_euclid(180.0) - 90.0).abs() < 1.0);
        let side = |name| fields[name].as_u64().and_then(|side| u32::try_from(side).ok()).filter(|side| *side > 0);
        let (width, height) = side("width").zip(side("height")).context("its video has no size")?;
        let (size, frame) = (if is_turned { [height, width] } else { [width, height] }, frames["frames"][0].clone());
        Ok(Self {
            path: path.to_owned(),
            range,
            size,
            is_turned,
            fields,
            frame,
            format: format.unwrap_or_default(),
            file,
        })
    }

    /// A field that is known, and is safe within a filter's options.
    pub(super) fn field(&self, name: &str) -> Option<&str> {
        let is_plain = |text: &&str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-/".contains(&byte));
        self.fields[name].as_str().filter(is_plain).filter(|text| !lists("unknown unspecified reserved 0/0", text))
    }

    fn number(&self, name: &str) -> Option<f64> {
        self.fields[name].as_str()?.parse().ok()
    }

    /// The options that read its range.
    pub(super) fn input(&self) -> Vec<OsString> {
        let ends = [("-ss", self.range.from), ("-to", self.range.to)].into_iter();
        let ends = ends.filter_map(|(option, time)| Some([option.into(), format!("{:.6}", time?).into()]));
        ends.flatten().chain(input(&self.path)).collect()
    }

    /// In such a file ffmpeg counts time from the first packet of the streams that are used. So whoever reads some of
    /// them gets these options for a further output, which uses all.
    pub(super) fn clock(&self, input: usize) -> Vec<String> {
        let jumps = ["mpegts", "mpeg", "ogg", "flv"].iter().any(|format| self.is_in(format));
        let options = format!("-map {input}:V:0 -map {input}:a? -c copy -f null -");
        options.split(' ').filter(|_| jumps).map(str::to_owned).collect()
    }

    /// Whether its file is of this one of ffmpeg's formats.
    pub(super) fn is_in(&self, format: &str) -> bool {
        self.file["format"]["format_name"].as_str().is_some_and(|names| names.split(',').any(|name| name == format))
    }

    /// Its pixel format, unless that has too few colours for a result, or is a sensor's.
    pub(super) fn format_to_keep(&self) -> Option<&str> {
        self.field("pix_fmt").filter(|format| !lists("pal8 mono* bayer*", format))
    }

    /// Whether it has colour for each pixel, across and down.
    pub(super) fn has_full_chroma(&self) -> [bool; 2] {
        ["log2_chroma_w", "log2_chroma_h"].map(|name| !self.is_grey() && self.format[name].as_u64().unwrap_or(0) == 0)
    }

    pub fn is_deep(&self) -> bool {
        self.format["components"][0]["bit_depth"].as_u64() > Some(8)
    }

    /// VP8 and VP9 keep alpha beside the picture, where only libvpx looks for it.
    pub(super) fn decoder(&self) -> Option<&'static str> {
        let mut tags = self.fields["tags"].as_object().into_iter().flatten();
        let has_alpha = tags.any(|(name, value)| name.eq_ignore_ascii_case("alpha_mode") && value == "1");
        [("vp8", "libvpx"), ("vp9", "libvpx-vp9")]
            .into_iter()
            .find(|(name, _)| has_alpha && self.fields["codec_name"] == *name)
            .map(|found| found.1)
    }

    pub fn has_alpha(&self) -> bool {
        self.format["flags"]["alpha"] == 1 || self.decoder().is_some()
    }

    fn is_rgb(&self) -> bool {
        self.format["flags"]["rgb"] == 1 || self.format["flags"]["palette"] == 1 || self.is_grey()
    }

    pub(super) fn is_grey(&self) -> bool {
        self.format["nb_components"].as_u64() < Some(3) && self.format["flags"]["palette"] != 1
    }

    pub(super) fn colour(&self) -> Colour {
        let stored = if self.is_turned { [self.size[1], self.size[0]] } else { self.size };
        let is_jpeg = self.field("pix_fmt").is_some_and(|format| format.starts_with("yuvj"));
        let usual = if self.is_rgb() { Colour::srgb() } else { Colour::usual(if is_jpeg { [0; 2] } else { stored }) };
        let [matrix, primaries, transfer] =
            ["color_space", "color_primaries", "color_transfer"].map(|name| self.field(name).map(str::to_owned));
        let is_wide = matrix.as_deref().is_some_and(|matrix| matrix.starts_with("bt2020"));
        Colour {
            matrix: matrix.filter(|matrix| !self.is_rgb() && matrix != "gbr").unwrap_or(usual.matrix),
            primaries: primaries.unwrap_or(if is_wide { "bt2020".to_owned() } else { usual.primaries }),
            transfer: transfer.unwrap_or(usual.transfer),
            is_full: usual.is_full || is_jpeg || self.field("color_range") == Some("pc"),
        }
    }

    pub(super) fn chroma_location(&self) -> &str {
        self.field("chroma_location").unwrap_or(if self.colour().is_full { "center" } else { "left" })
    }

    /// The planar format that holds all of its samples, unless it is RGB or grey.
    pub fn yuv(&self) -> Option<Yuv> {
        let (colour, location) = (self.colour(), self.chroma_location());
        let [across, down] = ["log2_chroma_w", "log2_chroma_h"].map(|name| self.format[name].as_u64() > Some(0));
        let is_halved = if self.is_turned { [across && down; 2] } else { [across, across && down] };
        let (given, has_alpha) = (self.format["components"][0]["bit_depth"].as_u64().unwrap_or(8), self.has_alpha());
        let bits = [8, 10, 12, 16]
            .into_iter()
            .find(|bits| u64::from(*bits) >= given && (*bits != 12 || !has_alpha || is_halved != [true; 2]))?;
        let is_cosited = [location.ends_with("left"), location.starts_with("top")];
        (!self.is_rgb()).then(|| Yuv {
            is_halved,
            is_cosited,
            bits,
            has_alpha,
            is_full: colour.is_full,
            luma: colour.luma().1,
        })
    }

    pub(super) fn is_interlaced(&self) -> bool {
        self.frame["interlaced_frame"] == 1 || self.field("field_order").is_some_and(|order| order != "progressive")
    }

    pub(super) fn side_data(&self) -> impl Iterator<Item = &Value> + Clone {
        list(&self.frame["side_data_list"]).chain(list(&self.fields["side_data_list"]))
    }

    pub(super) fn hdr(&self) -> Hdr {
        Hdr::of(self.side_data())
    }

    /// As it is stored, with no regard to fields.
    fn stored_rate(&self) -> f64 {
        let rates = ["r_frame_rate", "avg_frame_rate"].map(|name| self.field(name).and_then(ratio));
        match rates {
            // The first is the least that every frame's time fits, which can be that of the fields or of the clock.
            [Some(least), Some(mean)] if least <= 120.0 && !(self.is_interlaced() && least > 1.5 * mean) => least,
            [least, mean] => mean.or(least).unwrap_or(25.0),
        }
    }

    /// Each field of an interlaced video becomes a frame.
    pub(super) fn frames_per_second(&self) -> f64 {
        self.stored_rate() * if self.is_interlaced() { 2.0 } else { 1.0 }
    }

    /// About how many frames its range has.
    pub fn frames(&self) -> Option<u64> {
        let end = self.range.to.or_else(|| self.file["format"]["duration"].as_str()?.parse().ok())?;
        Some(((end - self.range.from.unwrap_or(0.0)) * self.frames_per_second()).round() as u64)
    }

    /// Why it is cut short, if it states more frames than the `count` that ended after so many seconds.
    pub(super) fn shortfall(&self, count: u64, seconds: f64) -> Option<String> {
        let stated = self.number("nb_frames").filter(|_| self.range.from.or(self.range.to).is_none())?;
        // An AVI's duration is worked out from what is left of the file.
        let length = if self.file["format"]["format_name"] == "avi" {
            stated * self.field("time_base").and_then(ratio)?
        } else {
            self.number("duration")?
        };
        ((count as f64) < stated && seconds < length - 0.5)
            .then(|| format!("it ends after {seconds:.1} s of {length:.1}"))
    }

    /// A pixel's width, as a share of its height.
    pub fn pixel_aspect(&self) -> f64 {
        let stored = self.fields["sample_aspect_ratio"].as_str().and_then(ratio).unwrap_or(1.0);
        if self.is_turned { 1.0 / stored } else { stored }
    }
}
