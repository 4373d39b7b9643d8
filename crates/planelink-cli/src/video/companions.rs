//! What goes with a video's frames: sound, subtitles, fonts, covers, chapters and tags. The source is ffmpeg's input 1.

use std::ffi::OsString;
use std::path::Path;

use anyhow::ensure;
use serde_json::Value;

use super::kinds::{Kind, lists};
use super::process::{as_file, ask, input};
use super::stream::{Stream, list};

const TEXTS: &str = "subrip ass ssa mov_text webvtt text eia_608";
const LOSSLESS: &str = "flac alac truehd mlp wavpack tta ape pcm_*";
/// They are about how the old frames were coded.
const STALE_TAGS: &str = "rotate encoder alpha_mode duration* bps* number_of_* _statistics_* vendor_id";

#[derive(Default)]
pub struct Companions {
    /// Those that the user's options may override, and those that they may not.
    pub options: Vec<OsString>,
    pub last_options: Vec<OsString>,
    pub left_out: Vec<String>,
}

fn text<'a>(stream: &'a Value, name: &str) -> &'a str {
    stream[name].as_str().unwrap_or_default()
}

impl Companions {
    fn add(&mut self, options: &str) {
        self.options.extend(options.split(' ').map(OsString::from));
    }

    /// `changes_sound` keeps sound from being copied. Covers pass through `folder`.
    pub fn of(source: &Stream, kind: &Kind, changes_sound: bool, folder: &Path) -> anyhow::Result<Self> {
        let (mut all, mut covers) = (Self::default(), Vec::new());
        all.add("-map_metadata 1");
        for (name, value) in source.fields["tags"].as_object().into_iter().flatten() {
            if let Some(value) = value.as_str().filter(|_| !lists(STALE_TAGS, &name.to_lowercase())) {
                all.options.extend(["-metadata:s:v:0".into(), format!("{name}={value}").into()]);
            }
        }
        let (is_matroska, [mut videos, mut sounds, mut subtitles, mut files]) =
            (kind.format == "matroska", [1, 0, 0, 0]);
        let next = |count: &mut u32| std::mem::replace(count, *count + 1);
        for stream in list(&source.file["streams"]).filter(|stream| stream["index"] != source.fields["index"]) {
            let (index, codec, is_cover) =
                (&stream["index"], text(stream, "codec_name"), stream["disposition"]["attached_pic"] == 1);
            match text(stream, "codec_type") {
                "audio" if codec.is_empty() => all.left_out.push(name_of(stream)),
                "audio" if stream["channels"] == 0 => {}
                "audio" if lists(kind.audio, codec) && !changes_sound => {
                    all.add(&format!("-map 1:{index} -c:a:{} copy", next(&mut sounds)))
                }
                "audio" if let Some(encoders) = kind.usual_audio => {
                    let (number, encoder) = (next(&mut sounds), encoders[usize::from(lists(LOSSLESS, codec))]);
                    all.add(&format!("-map 1:{index} -c:a:{number} {encoder}"));
                    // Opus takes at most 256 kbit/s for a channel, and AC-3 640 in all.
                    let rate = (stream["channels"].as_u64().unwrap_or(2) * 128).min(640);
                    lists("aac ac3 libopus", encoder).then(|| all.add(&format!("-b:a:{number} {rate}k")));
                    let layouts = "aformat=channel_layouts=7.1|6.1|5.1|5.0|quad|3.0|stereo|mono";
                    (encoder == "libopus").then(|| all.add(&format!("-filter:a:{number} {layouts}")));
                }
                "subtitle" if lists(kind.subtitles, codec) => {
                    all.add(&format!("-map 1:{index} -c:s:{} copy", next(&mut subtitles)))
                }
                "subtitle" if let Some(encoder) = kind.usual_subtitles.filter(|_| lists(TEXTS, codec)) => {
                    all.add(&format!("-map 1:{index} -c:s:{} {encoder}", next(&mut subtitles)));
                    all.left_out.extend((codec == "ass").then(|| format!("the styles of its subtitles {index}")));
                }
                "attachment" if is_matroska => all.add(&format!("-map 1:{index} -c:t:{} copy", next(&mut files))),
                "video" if is_cover && is_matroska => covers.push(stream),
                "video"
                    if if is_cover {
                        kind.format == "mp4" && lists("mjpeg png", codec)
                    } else {
                        lists(kind.video, codec)
                    } =>
                {
                    all.add(&format!("-map 1:{index}"));
                    all.last_options.extend([format!("-c:v:{}", next(&mut videos)).into(), "copy".into()]);
                }
                // These are a timecode, the chapters and a disc's index, which are written anew.
                "data" if lists("tmcd text", text(stream, "codec_tag_string")) || codec == "dvd_nav_packet" => {}
                _ => all.left_out.push(name_of(stream)),
            }
        }
        // ffmpeg reads an attached picture as a video, and would write it as one.
        for cover in covers {
            let (ending, media) =
                if cover["codec_name"] == "png" { ("png", "image/png") } else { ("jpg", "image/jpeg") };
            let (number, index) = (next(&mut files), &cover["index"]);
            let (path, options) =
                (folder.join(number.to_string()), format!("-map 0:{index} -c copy -frames:v 1 -f image2pipe"));
            let said = ask(
                "ffmpeg",
                input(&source.path).chain(options.split(' ').map(OsString::from)).chain([as_file(&path)]),
            )?
            .1;
            ensure!(path.is_file(), "ffmpeg cannot read its cover: {said}");
            all.options.extend(["-attach".into(), as_file(&path)]);
            for (name, usual) in [("filename", &*format!("cover.{ending}")), ("mimetype", media)] {
                let value = cover["tags"][name].as_str().unwrap_or(usual);
                all.options.extend([format!("-metadata:s:t:{number}").into(), format!("{name}={value}").into()]);
            }
        }
        all.left_out.extend((!kind.has_chapters && source.has_chapters()).then(|| "its chapters".to_owned()));
        let has_tag = |name| {
            [&source.fields, &source.file["format"]].iter().any(|part| {
                part["tags"].as_object().is_some_and(|tags| tags.keys().any(|key| key.eq_ignore_ascii_case(name)))
            })
        };
        all.left_out.extend(
            ["timecode", "title"]
                .into_iter()
                .filter(|name| !kind.has_chapters && has_tag(*name))
                .map(|name| format!("its {name}")),
        );
        all.left_out.extend(source.changing_data());
        Ok(all)
    }
}

fn name_of(stream: &Value) -> String {
    let role = if stream["disposition"]["attached_pic"] == 1 { "cover" } else { text(stream, "codec_type") };
    let detail = stream["tags"]["filename"]
        .as_str()
        .or(stream["codec_name"].as_str())
        .unwrap_or(text(stream, "codec_tag_string"));
    format!("its {role} stream {} ({detail})", stream["index"])
}

impl Stream {
    fn has_chapters(&self) -> bool {
        list(&self.file["chapters"]).next().is_some()
    }

    /// What lies within the coded frames, and does not cross the pipes.
    fn changing_data(&self) -> impl Iterator<Item = String> {
        let has = |words: &[&str]| {
            self.side_data().any(|data| words.iter().any(|word| text(data, "side_data_type").contains(word)))
        };
        let all = [
            (has(&["DOVI", "Dolby Vision"]), "its Dolby Vision data"),
            (has(&["Dynamic"]), "its HDR10+ data"),
            (has(&["Closed Captions"]), "its closed captions"),
        ];
        all.into_iter().filter(|(is_there, _)| *is_there).map(|(_, name)| name.to_owned())
    }

    /// All that its frames lose when they are saved as pictures.
    pub fn besides_frames(&self) -> Vec<String> {
        let others = list(&self.file["streams"]).filter(|stream| stream["index"] != self.fields["index"]);
        others.map(name_of).chain(self.has_chapters().then(|| "its chapters".to_owned())).collect()
    }
}
