//! What goes with a video's frames.

use super::{Desk, codecs, ffmpeg, frames, probe, streams};
use crate::pictures::Png;
use crate::support::succeeds;

fn film(desk: &Desk) {
    desk.write("words.srt", "1\n00:00:00,100 --> 00:00:00,300\nhello\n");
    desk.write("face.ttf", [0, 1, 0, 0, 9]);
    desk.write("marks.txt", ";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/1000\nSTART=0\nEND=400\ntitle=Opening\n");
    Png::small(1).write(desk.path("cover.png"));
    ffmpeg(
        desk,
        "-f lavfi -i testsrc2=64x48:d=0.4 -f lavfi -i sine=d=0.4:r=48000 -i words.srt -i marks.txt -map 0 -map 1 -map 2 \
         -map_chapters 3 -c:a flac -c:s srt -metadata title=Film -metadata:s language=jpn -metadata:s:v title=Main \
         -attach face.ttf -metadata:s:t:0 mimetype=font/ttf -attach cover.png -metadata:s:t:1 mimetype=image/png in.mkv",
    );
}

#[test]
fn matroska_keeps_it_all() {
    let desk = Desk::new();
    film(&desk);
    assert_eq!(desk.notes("in.mkv -o out.mkv"), "");
    let entries = "-show_chapters -show_entries \
                   stream=codec_name:stream_disposition=attached_pic:stream_tags=title,filename:format_tags=title";
    assert_eq!(probe(&desk, "out.mkv", entries), probe(&desk, "in.mkv", entries));
    assert!(streams(&desk, "out.mkv")[..3].iter().all(|stream| stream["tags"]["language"] == "jpn"));
}

#[test]
fn every_other_kind_of_file_keeps_what_it_can_and_names_the_rest() {
    let desk = Desk::new();
    film(&desk);
    for (ending, kept, named) in [
        ("mp4", "h264 alac mov_text bin_data png", "face.ttf"),
        ("m4v", "h264 alac mov_text bin_data png", "face.ttf"),
        ("mov", "h264 alac mov_text bin_data", "face.ttf cover.png"),
        ("webm", "vp9 opus webvtt", "face.ttf cover.png"),
        ("avi", "h264 pcm_s16le", "subrip chapters"),
        ("nut", "h264 flac", "subrip"),
        ("ts", "h264 aac", "subrip chapters title"),
        ("m2ts", "h264 ac3", "subrip chapters title"),
        ("mpg", "mpeg2video ac3", "subrip chapters title"),
        ("y4m", "rawvideo", "flac subrip"),
        ("gif", "gif", "flac subrip"),
    ] {
        let output = format!("out.{ending}");
        let notes = desk.notes(&format!("in.mkv -o {output}"));
        assert!(named.split(' ').all(|name| notes.contains(name)), "{ending}: {notes}");
        assert_eq!((&*codecs(&desk, &output), frames(&desk, &output)), (kept, 10), "{ending}");
    }
    assert!(String::from_utf8(ffmpeg(&desk, "-i out.mp4 -f srt -")).unwrap().contains("00:00:00,100 --> 00:00:00,300"));
}

#[test]
fn a_timecode_is_kept() {
    let desk = Desk::new();
    ffmpeg(&desk, "-f lavfi -i testsrc2=64x48:d=0.2 -timecode 01:02:03:04 in.mov");
    for output in ["out.mov", "out.mp4", "out.mkv"] {
        assert_eq!(desk.notes(&format!("in.mov -o {output}")), "");
        assert!(probe(&desk, output, "-show_streams -show_format").to_string().contains("01:02:03:04"), "{output}");
    }
}

#[test]
fn hdr_mastering_data_is_kept() {
    let desk = Desk::new();
    let data = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50):max-cll=987,321";
    let tags = "setparams=colorspace=bt2020nc:color_primaries=bt2020:color_trc=smpte2084 -color_trc smpte2084";
    ffmpeg(
        &desk,
        &format!(
            "-f lavfi -i testsrc2=64x64:d=0.2 -vf format=yuv420p10le,{tags} -c:v libx265 -x265-params {data} in.mp4"
        ),
    );
    for (output, encoder) in
        [("a.mp4", "libx265"), ("b.mkv", "libx264"), ("c.webm", "libvpx-vp9"), ("d.mp4", "libsvtav1")]
    {
        let said = desk.run(&format!("in.mp4 -o {output}")).arg(format!("--encode=-c:v {encoder}")).output().unwrap();
        assert!(said.status.success() && said.stderr.is_empty(), "{said:?}");
        let found = probe(&desk, output, "-show_streams -show_frames").to_string();
        assert!(
            ["smpte2084", "max_luminance", r#""max_content":987"#].iter().all(|text| found.contains(text)),
            "{output}"
        );
    }
}

#[test]
fn a_range_cuts_the_sound_and_the_subtitles_with_the_frames() {
    let desk = Desk::new();
    desk.write("words.srt", "1\n00:00:02,200 --> 00:00:02,400\nhello\n\n2\n00:00:03,500 --> 00:00:03,600\nlate\n");
    let counting = "color=s=16x16:r=10:d=4,format=yuv420p,geq=lum=20+5*N:cb=128:cr=128";
    ffmpeg(
        &desk,
        &format!("-f lavfi -i {counting} -f lavfi -i sine=d=4 -i words.srt -c:a pcm_s16le -c:s srt -qp 0 in.mkv"),
    );
    succeeds(&mut desk.run("in.mkv -o out.mkv --from 2 --to 0:03"));
    assert_eq!(frames(&desk, "out.mkv"), 10);
    assert!(super::raw(&desk, "out.mkv", "")[0].abs_diff(120) <= 1);
    assert!(ffmpeg(&desk, "-i out.mkv -f s8 -").len().abs_diff(44_100) < 2048);
    let words = String::from_utf8(ffmpeg(&desk, "-i out.mkv -f srt -")).unwrap();
    assert!(words.contains("00:00:00,200 --> 00:00:00,400") && !words.contains("late"), "{words}");
}
