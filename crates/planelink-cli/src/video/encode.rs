//! Writes frames as a video, with all that goes with the one that they came from, and checks the result.

use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use tempfile::TempDir;

use super::companions::Companions;
use super::kinds::lists;
use super::process::{Process, as_file};
use super::stream::{list, probe, ratio};
use super::{Encoding, Range, Stream, hdr::Hdr, matroska};

/// A palette for each frame, since one for all would keep them all in memory.
const PALETTES: &str =
    "split[frames][copies];[copies]palettegen=stats_mode=single[palettes];[frames][palettes]paletteuse=new=1";

pub struct Encoder<'a> {
    process: Process,
    header: Vec<u8>,
    path: &'a Path,
    /// How many frames it has been given, and whether the result must have just as many.
    count: u64,
    keeps_count: bool,
    /// What the encoder could not be told.
    hdr: Hdr,
    left_out: Vec<String>,
    _covers: TempDir,
}

/// What became of a clip's results.
#[derive(Default)]
pub struct Written {
    /// What the result cannot hold.
    pub left_out: Vec<String>,
    /// What was wrong with the source.
    pub damage: Option<String>,
}

impl Encoding<'_> {
    fn has_one_rate(&self) -> bool {
        self.kind.has_one_rate || lists("mpeg1video mpeg2video", &self.encoder)
    }

    fn add_timing(&self, command: &mut Command) {
        let source = self.footage.source.filter(|source| !source.is_interlaced() && self.encoder != "mpeg4");
        let unit = source
            .and_then(|source| source.field("time_base"))
            .filter(|unit| ratio(unit).is_some())
            .unwrap_or("1/60000");
        if self.has_option("-r -r:v* -fps_mode* -vsync") {
            return;
        }
        if self.has_one_rate() {
            command.args(["-fps_mode:v:0", "cfr", "-r:v:0", &self.footage.rate().to_string()]);
        } else {
            command.args(["-fps_mode:v:0", "passthrough", "-enc_time_base:v:0", unit]);
        }
    }

    /// `size` is that of the frames, and `aspect` that of their pixels.
    fn add_video(&self, command: &mut Command, size: [u32; 2], aspect: f64) {
        let (given, source) = (self.footage.colour(), self.footage.source);
        let [width, height] = self.size_for(size);
        let (colour, tags) = (self.colour([width, height]), self.tags([width, height]));
        let mut filters = vec![given.tagging()];
        if [width, height] != size {
            let (right, bottom) = (width - size[0], height - size[1]);
            filters.push(format!("pad={width}:{height},fillborders=right={right}:bottom={bottom}:mode=smear"));
        }
        // The filter `scale` makes grey of more than 8 bits 0.4% too bright.
        if self.footage.is_deep && self.footage.yuv.is_none() && self.format.starts_with("gray") {
            let [red, blue] = colour.luma().1;
            filters.push(format!("colorchannelmixer={red}:{}:{blue},extractplanes=r", 1.0 - red - blue));
        }
        filters.extend([
            given.conversion(["iw", "ih"], &colour, &self.format),
            tags.tagging(),
            format!("setsar={aspect}:10000"),
            // A frame that no filter has touched lies unaligned in its packet, and ffmpeg 9's DNxHR encoder crashes on it.
            "copy".to_owned(),
        ]);
        filters.extend(self.filters.iter().map(|filter| (*filter).to_owned()));
        filters.push(if self.encoder == "gif" { PALETTES.to_owned() } else { format!("format={}", self.format) });
        command.args(["-map", "0:v", "-filter:v:0", &filters.join(","), "-c:v:0", &self.encoder]).args(tags.options());
        if let Some(source) = source.filter(|_| self.footage.yuv.is_some() && colour.matrix != "gbr") {
            command.args(["-chroma_sample_location", source.chroma_location()]);
        }
        if let Some(codec) = self.codec() {
            let has_quality = self.has_option("-crf* -qp* -b -b:v* -q -q:v* -qscale* -lossless");
            command
                .args(codec.options.split_whitespace())
                .args(codec.quality.split_whitespace().filter(|_| !has_quality));
        }
        command.args(self.footage.hdr().options_of(&self.encoder).into_iter().flatten());
        match &*self.encoder {
            // Apple's players take no other.
            "libx265" if lists("mp4 mov", self.kind.format) => command.args(["-tag:v:0", "hvc1"]),
            "prores_ks" if !self.has_option("-profile*") => {
                let kept =
                    source.and_then(|source| source.field("profile")).filter(|name| *name == "XQ").map(|_| "4444xq");
                command.args(["-profile:v:0", if self.format.contains("444") { kept.unwrap_or("4444") } else { "hq" }])
            }
            // The older profiles take only a few sizes.
            "dnxhd" if !self.has_option("-profile*") => {
                let profile = match &*self.format {
                    "yuv422p" => "dnxhr_hq",
                    "yuv422p10le" => "dnxhr_hqx",
                    _ => "dnxhr_444",
                };
                command.args(["-profile:v:0", profile])
            }
            _ => command,
        };
    }

    fn losses(&self) -> impl Iterator<Item = String> {
        let is_deep = ["9", "10", "12", "14", "16", "48", "64"]
            .iter()
            .any(|bits| self.format.trim_end_matches(['l', 'b', 'e']).ends_with(bits));
        let was_full = self.footage.source.map(Stream::has_full_chroma).unwrap_or_default();
        let loses_chroma =
            was_full.into_iter().zip(self.is_halved()).any(|(was_full, is_halved)| was_full && is_halved);
        let all = [
            (self.loses_alpha(), "its alpha"),
            (self.footage.is_deep && !is_deep, "all but 8 bits"),
            (loses_chroma, "some of its chroma resolution"),
        ];
        all.into_iter().filter(|(is_lost, _)| *is_lost).map(|(_, name)| name.to_owned())
    }
}

impl<'a> Encoder<'a> {
    /// `size` is that of the frames, `aspect` that of their pixels, and `start` the first one's time in microseconds.
    pub fn start(
        encoding: &Encoding<'_>,
        (size, aspect): ([u32; 2], f64),
        start: u64,
        path: &'a Path,
    ) -> anyhow::Result<Self> {
        let (Encoding { footage, kind, .. }, covers) = (encoding, tempfile::tempdir()?);
        let changes_sound = encoding.has_option("-af -filter:a* -b:a* -ar* -ac -ac:*");
        let companions = footage.source.map(|source| Companions::of(source, kind, changes_sound, covers.path()));
        let Companions { options, last_options, mut left_out } = companions.transpose()?.unwrap_or_default();
        left_out.extend(encoding.losses());

        let mut command = Process::command();
        // ffmpeg counts each input's time from that input's start.
        command
            .args(["-y", "-itsoffset", &format!("{start}us"), "-f", "matroska", "-i", "pipe:0"])
            .stdin(Stdio::piped());
        command.args(footage.source.into_iter().flat_map(Stream::input));
        encoding.add_video(&mut command, size, aspect);
        encoding.add_timing(&mut command);
        // Copied sound would start at the key frame before the range.
        command.args(["-ss", "0"].iter().filter(|_| footage.source.is_some_and(|source| source.range.from.is_some())));
        if lists("mp4 mov", kind.format) {
            // A phone's place and model need another kind of tag, beside which there can be no cover.
            let tags = footage.source.and_then(|source| source.file["format"]["tags"].as_object());
            let has_keys = last_options.is_empty() && tags.is_some_and(|tags| tags.keys().any(|key| key.contains('.')));
            command.args(["-movflags", if has_keys { "+write_colr+use_metadata_tags" } else { "+write_colr" }]);
        }
        command.args(options).args(["-f", kind.format]).args(&encoding.options).args(last_options).arg(as_file(path));
        command.args(footage.source.into_iter().flat_map(|source| source.clock(1)));

        let tag = footage.yuv.map_or(if footage.is_deep { *b"RBA@" } else { *b"RGBA" }, |yuv| yuv.tag());
        let header = matroska::header(size, tag, footage.rate(), footage.hdr());
        let keeps_count = encoding.options.is_empty() && encoding.filters.is_empty() && !encoding.has_one_rate();
        Ok(Self {
            process: Process::start(&mut command)?,
            header,
            path,
            count: 0,
            keeps_count,
            hdr: if footage.hdr().options_of(&encoding.encoder).is_some() { Hdr::default() } else { footage.hdr() },
            left_out,
            _covers: covers,
        })
    }

    /// The time is in microseconds. After an error, [`finish`](Self::finish) tells the cause.
    pub fn write(&mut self, time: u64, bytes: &[u8]) -> io::Result<()> {
        let pipe = self.process.child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        let parts = [&std::mem::take(&mut self.header), &matroska::before_frame(time, bytes.len()), bytes];
        self.count += 1;
        parts.into_iter().try_for_each(|part| pipe.write_all(part))
    }

    /// It succeeds only if the result can be read back.
    pub fn finish(mut self) -> anyhow::Result<Written> {
        let ending = self.process.finish()?;
        ensure!(!ending.has_failed, "ffmpeg failed: {}", ending.said);
        if self.path.is_file() {
            let found = probe(self.path, "-select_streams v:0 -count_packets -show_entries stream=nb_read_packets");
            let found = found.with_context(|| format!("the result is damaged; ffmpeg said: {}", ending.said))?.0;
            let count = list(&found["streams"])
                .find_map(|stream| stream["nb_read_packets"].as_str()?.parse().ok())
                .unwrap_or(0);
            let is_whole = if self.keeps_count { count == self.count } else { count > 0 };
            ensure!(is_whole, "the result has {count} frames of {}; ffmpeg said: {}", self.count, ending.said);
            // Which files and codecs take it depends on the version of ffmpeg.
            if self.hdr.count() > 0 && Stream::probe(self.path, Range::default())?.hdr().count() < self.hdr.count() {
                self.left_out.push("its HDR mastering data".to_owned());
            }
        }
        Ok(Written { left_out: self.left_out, damage: Some(ending.said).filter(|said| !said.is_empty()) })
    }
}
