//! Chooses a result's codec and pixel format.

use std::path::Path;

use anyhow::{Context, bail};

use super::codecs::{CODECS, Codec, pixel_formats};
use super::kinds::{Kind, lists};
use super::{Stream, Yuv, colour::Colour, hdr::Hdr};

const WITH_ALPHA: &str = "yuva420p yuva444p10le";
const RGB_WITH_ALPHA: &str = "rgba argb bgra gbrap";
/// The encoders whose RGB few players take.
const FOR_YUV: &str = "libx26* libvpx* libaom* libsvt* h264_* hevc_* av1_*";
/// The encoders that leave it to the file to name the colours.
const WITHOUT_TAGS: &str = "wrapped_avframe rawvideo v210 ffv1 ffvhuff huffyuv mpeg4 mpeg1video";

/// The frames that an encoder is given.
#[derive(Clone, Copy)]
pub struct Footage<'a> {
    /// The video that they come from, unless they are images.
    pub source: Option<&'a Stream>,
    /// With none they are RGBA.
    pub yuv: Option<Yuv>,
    pub is_deep: bool,
    pub has_alpha: bool,
    /// For images.
    pub frames_per_second: f64,
}

pub struct Encoding<'a> {
    pub(super) footage: Footage<'a>,
    pub(super) kind: &'static Kind,
    pub(super) encoder: String,
    pub(super) format: String,
    /// The user's options, without the filters and the pixel format among them.
    pub(super) options: Vec<&'a str>,
    pub(super) filters: Vec<&'a str>,
}

/// Takes each of these options out of the list, and gives their values.
fn take<'a>(options: &mut Vec<&'a str>, names: &str) -> Vec<&'a str> {
    let mut values = Vec::new();
    while let Some(at) = options.iter().position(|option| lists(names, option)).filter(|at| at + 1 < options.len()) {
        values.extend(options.drain(at..at + 2).skip(1).map(|value| value.trim_matches(['"', '\''])));
    }
    values
}

fn is_rgb(format: &str) -> bool {
    !lists("yu* yv* uy* nv* p0* p2* p4* gray* ya*", format)
}

impl Footage<'_> {
    pub(super) fn colour(&self) -> Colour {
        let colour = self.source.map_or_else(Colour::srgb, Stream::colour);
        if self.yuv.is_some() { colour } else { colour.as_rgb() }
    }

    pub(super) fn hdr(&self) -> Hdr {
        self.source.map(Stream::hdr).unwrap_or_default()
    }

    pub(super) fn rate(&self) -> f64 {
        self.source.map_or(self.frames_per_second, Stream::frames_per_second)
    }

    /// The first of an encoder's formats that suits. With `keeps` the source's own comes first.
    fn format_among(&self, encoder: &str, formats: &[String], keeps: bool) -> String {
        let yuv = self.source.and_then(Stream::yuv);
        let stored = self.source.and_then(Stream::format_to_keep).map(str::to_owned);
        // Y4M has no codec to keep, and holds any planar format without alpha.
        let keeps = keeps || encoder == "wrapped_avframe" && yuv.is_some_and(|yuv| !yuv.has_alpha);
        let mut wanted = Vec::from_iter([yuv.map(|yuv| yuv.name()), stored].into_iter().flatten().filter(|_| keeps));
        let stays_rgb = yuv.is_none() && !lists(FOR_YUV, encoder) && encoder != "wrapped_avframe";
        for (is_wanted, names) in [
            (self.has_alpha && stays_rgb && self.is_deep, "gbrap16le rgba64be"),
            (self.has_alpha && stays_rgb, RGB_WITH_ALPHA),
            (self.has_alpha && !formats.is_empty(), WITH_ALPHA),
            (self.has_alpha && !formats.is_empty(), RGB_WITH_ALPHA),
            (stays_rgb && self.is_deep, "gbrp16le rgb48be"),
            (stays_rgb, "gbrp bgr0 rgb24"),
            (self.is_deep, "yuv420p10le yuv422p10le p010le"),
            (true, "yuv420p yuvj420p yuv422p10le yuv422p"),
        ] {
            wanted.extend(names.split(' ').filter(|_| is_wanted).map(str::to_owned));
        }
        // Newer versions list formats with alpha for these, which players do not take.
        wanted.retain(|format| {
            !(lists("libx26*", encoder) && format.starts_with("yuva"))
                && (encoder != "mjpeg" || format.starts_with("yuvj"))
        });
        let found = wanted.into_iter().find(|format| formats.is_empty() && !is_rgb(format) || formats.contains(format));
        if encoder == "gif" { "rgba".to_owned() } else { found.or(formats.first().cloned()).unwrap_or_default() }
    }
}

impl<'a> Encoding<'a> {
    /// `options` are the user's, with spaces between.
    pub fn choose(footage: Footage<'a>, output: &Path, options: &'a str) -> anyhow::Result<Self> {
        let (kind, mut options) =
            (Kind::of(output).context("it is no video's name")?, Vec::from_iter(options.split_whitespace()));
        let (filters, format) = (take(&mut options, "-vf -filter:v*"), take(&mut options, "-pix_fmt*").pop());
        let named = take(&mut options, "-c:v* -codec:v* -vcodec").pop();
        // Each kind of file holds only some formats with no compression, and the source shows one.
        let raw_format = footage.source.filter(|source| source.is_in(kind.format)).and_then(Stream::format_to_keep);
        let source_codec = footage.source.and_then(|source| source.field("codec_name"));
        let source_codec =
            source_codec.filter(|name| lists(kind.video, name) && (*name != "rawvideo" || raw_format.is_some()));
        // Few players take H.264 of over 8 bits.
        let deeper = Some("hevc").filter(|name| footage.is_deep && lists(kind.usual_video, name));
        let names = source_codec.into_iter().chain(deeper).chain(kind.usual_video.split(' '));
        let ours = names
            .flat_map(|name| CODECS.iter().filter(move |codec| codec.name == name))
            .map(|codec| (codec.encoder, Some(codec.name) == source_codec));
        let mut chosen = None;
        for (encoder, keeps) in named.map_or_else(|| ours.collect(), |named| vec![(named, true)]) {
            let Some(formats) = pixel_formats(encoder)? else { continue };
            let format = format.or(raw_format.filter(|_| encoder == "rawvideo" && source_codec == Some(encoder)));
            let format = format.map_or_else(|| footage.format_among(encoder, &formats, keeps), str::to_owned);
            let found = Self {
                footage,
                kind,
                encoder: encoder.to_owned(),
                format,
                options: options.clone(),
                filters: filters.clone(),
            };
            if !found.loses_alpha() {
                return Ok(found);
            }
            chosen.get_or_insert(found);
        }
        match (chosen, named) {
            (Some(chosen), _) => Ok(chosen),
            (_, Some(named)) => bail!("this ffmpeg has no encoder {named}"),
            _ => bail!("this ffmpeg has no encoder for any of: {}", kind.usual_video),
        }
    }

    pub(super) fn codec(&self) -> Option<&'static Codec> {
        CODECS.iter().find(|codec| codec.encoder == self.encoder)
    }

    pub(super) fn has_option(&self, names: &str) -> bool {
        self.options.iter().any(|option| lists(names, option))
    }

    /// VP9 has alpha only in Matroska.
    pub(super) fn loses_alpha(&self) -> bool {
        let is_beside = self.encoder.starts_with("libvpx") && !lists("matroska webm", self.kind.format);
        self.footage.has_alpha
            && (is_beside || !lists("yuva* gbrap* rgba* bgra* argb abgr ya* pal8 rgb32", &self.format))
    }

    fn is_grey(&self) -> bool {
        lists("gray* ya*", &self.format)
    }

    /// The colours of a result of this size. Where it cannot name them, they are those that players guess.
    pub(super) fn colour(&self, size: [u32; 2]) -> Colour {
        let given = self.footage.source.map_or_else(Colour::srgb, Stream::colour);
        if is_rgb(&self.format) {
            return given.as_rgb();
        }
        let mut colour = given.as_yuv();
        let has_tags = lists("matroska webm mp4 mov", self.kind.format) || !lists(WITHOUT_TAGS, &self.encoder);
        // Nobody guesses BT.2020's primaries, so whoever takes such a file must be told its colours anyway.
        if !has_tags && colour.primaries != "bt2020" {
            colour.matrix = Colour::usual(size).matrix;
        }
        colour.is_full = match &*self.encoder {
            // ffmpeg reads all grey so.
            _ if self.is_grey() => true,
            "mpeg1video" | "mpeg2video" => false,
            encoder => colour.is_full && (has_tags || encoder == "wrapped_avframe"),
        };
        // A JPEG decoder knows no other.
        if self.encoder == "mjpeg" { Colour { matrix: "bt470bg".into(), is_full: true, ..colour } } else { colour }
    }

    /// What the result says of its colours. Grey keeps its numbers, so it also keeps a tag that some players heed.
    pub(super) fn tags(&self, size: [u32; 2]) -> Colour {
        let is_limited = |source: &Stream| source.is_grey() && source.field("color_range") == Some("tv");
        let colour = self.colour(size);
        Colour { is_full: colour.is_full && !(self.is_grey() && self.footage.source.is_some_and(is_limited)), ..colour }
    }

    /// Whether the chroma has half as many samples, across and down.
    pub(super) fn is_halved(&self) -> [bool; 2] {
        let has = |marks: &[&str]| marks.iter().any(|mark| self.format.contains(mark));
        [has(&["420", "422", "nv", "p0"]), has(&["420", "nv12", "p0"])]
    }

    /// The size at which frames of this size are coded. Most codecs need even sides where they halve the chroma.
    pub fn size_for(&self, size: [u32; 2]) -> [u32; 2] {
        let takes_any = lists("libvpx* libaom* ffv1 mjpeg wrapped_avframe", &self.encoder);
        let steps = self.is_halved().map(|is_halved| is_halved && !takes_any);
        [0, 1].map(|axis| size[axis].next_multiple_of(1 + u32::from(steps[axis])))
    }
}
