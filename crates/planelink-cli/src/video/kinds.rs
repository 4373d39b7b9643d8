//! What each kind of video file holds in a form that players take. ffmpeg would put much more into most of them.

use std::path::Path;

/// Each list has ffmpeg's names of codecs with spaces between. A name that ends in `*` stands for all that start so.
pub struct Kind {
    endings: &'static str,
    pub format: &'static str,
    /// Those that a source may keep, and then those to take otherwise, best first.
    pub video: &'static str,
    pub usual_video: &'static str,
    pub audio: &'static str,
    /// The encoders for other sound: lossy, and lossless.
    pub usual_audio: Option<[&'static str; 2]>,
    pub subtitles: &'static str,
    /// The encoder for other subtitles of text.
    pub usual_subtitles: Option<&'static str>,
    pub has_one_rate: bool,
    pub has_chapters: bool,
}

const BARE: Kind = Kind {
    endings: "",
    format: "",
    video: "",
    usual_video: "h264 mpeg4",
    audio: "",
    usual_audio: None,
    subtitles: "",
    usual_subtitles: None,
    has_one_rate: false,
    has_chapters: false,
};
const TRANSPORT: Kind = Kind {
    endings: "ts",
    format: "mpegts",
    video: "h264 hevc mpeg2video",
    usual_video: "h264 hevc mpeg2video",
    audio: "aac aac_latm ac3 eac3 mp2 mp3 dts opus",
    usual_audio: Some(["aac"; 2]),
    subtitles: "dvb_subtitle dvb_teletext",
    ..BARE
};

#[rustfmt::skip]
const KINDS: [Kind; 11] = [
    Kind {
        endings: "mkv", format: "matroska",
        video: "h264 hevc av1 vp9 vp8 mpeg4 mpeg2video mjpeg prores dnxhd v210 ffv1 ffvhuff huffyuv magicyuv utvideo rawvideo",
        usual_video: "h264 hevc vp9 ffv1",
        audio: "aac ac3 eac3 mp2 mp3 dts truehd opus vorbis flac alac wavpack tta pcm_s16le pcm_s24le pcm_s32le pcm_f32le",
        usual_audio: Some(["flac"; 2]),
        subtitles: "subrip ass webvtt dvd_subtitle dvb_subtitle hdmv_pgs_subtitle", usual_subtitles: Some("ass"),
        has_chapters: true, ..BARE
    },
    Kind {
        endings: "webm", format: "webm", video: "vp9 vp8 av1", usual_video: "vp9 av1 vp8",
        audio: "opus vorbis", usual_audio: Some(["libopus"; 2]), subtitles: "webvtt", usual_subtitles: Some("webvtt"),
        has_chapters: true, ..BARE
    },
    Kind {
        endings: "mp4 m4v", format: "mp4", video: "h264 hevc av1 vp9 mpeg4", usual_video: "h264 hevc av1 mpeg4",
        audio: "aac ac3 eac3 mp3 opus alac", usual_audio: Some(["aac", "alac"]),
        subtitles: "mov_text dvd_subtitle", usual_subtitles: Some("mov_text"), has_chapters: true, ..BARE
    },
    Kind {
        endings: "mov", format: "mov", video: "h264 hevc prores dnxhd mpeg4 mjpeg qtrle png v210 rawvideo",
        usual_video: "h264 hevc prores",
        audio: "aac ac3 eac3 mp3 alac pcm_s16* pcm_s24* pcm_s32* pcm_f32*", usual_audio: Some(["aac", "alac"]),
        subtitles: "mov_text", usual_subtitles: Some("mov_text"), has_chapters: true, ..BARE
    },
    TRANSPORT,
    Kind {
        endings: "m2ts", audio: "ac3 eac3 dts truehd pcm_bluray", usual_audio: Some(["ac3"; 2]), subtitles: "hdmv_pgs_subtitle",
        ..TRANSPORT
    },
    Kind {
        endings: "mpg", format: "vob", video: "mpeg2video mpeg1video", usual_video: "mpeg2video",
        audio: "mp2 mp3 ac3 dts", usual_audio: Some(["ac3"; 2]), subtitles: "dvd_subtitle", has_one_rate: true, ..BARE
    },
    Kind {
        endings: "avi", format: "avi", video: "h264 mpeg4 mjpeg v210 ffv1 ffvhuff huffyuv magicyuv utvideo png rawvideo",
        usual_video: "h264 mpeg4 ffv1",
        audio: "mp2 mp3 ac3 pcm_s16le pcm_s24le pcm_u8", usual_audio: Some(["ac3", "pcm_s16le"]), has_one_rate: true, ..BARE
    },
    Kind {
        endings: "nut", format: "nut", video: "h264 hevc vp9 mpeg4 mjpeg ffv1 ffvhuff huffyuv magicyuv utvideo rawvideo",
        usual_video: "h264 hevc ffv1",
        audio: "aac ac3 mp2 mp3 opus vorbis flac pcm_s16* pcm_s24* pcm_f32*", usual_audio: Some(["flac"; 2]), has_chapters: true,
        ..BARE
    },
    Kind { endings: "y4m", format: "yuv4mpegpipe", usual_video: "wrapped_avframe", has_one_rate: true, ..BARE },
    Kind { endings: "gif", format: "gif", usual_video: "gif", ..BARE },
];

pub fn lists(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|known| known.strip_suffix('*').map_or(known == name, |start| name.starts_with(start)))
}

impl Kind {
    pub fn of(path: &Path) -> Option<&'static Self> {
        let ending = path.extension()?.to_str()?.to_ascii_lowercase();
        KINDS.iter().find(|kind| lists(kind.endings, &ending))
    }
}

/// Whether a name is that of a video that can be written.
pub fn is_named(path: &Path) -> bool {
    Kind::of(path).is_some()
}
