//! Folders of videos, and videos to and from pictures.

use super::{Desk, codecs, ffmpeg, frames, raw, streams};
use crate::pictures::Png;
use crate::support::{fails, succeeds};

#[test]
fn a_folder_has_videos_and_on_request_subfolders() {
    let desk = Desk::new();
    std::fs::create_dir_all(desk.path("in/more")).unwrap();
    for name in ["in/a.mp4", "in/b.ts", "in/more/c.flv"] {
        ffmpeg(&desk, &format!("-f lavfi -i testsrc2=64x48:d=0.12 {name}"));
    }
    Png::small(1).write(desk.path("in/more/d.png"));
    succeeds(&mut desk.run("in -o flat"));
    assert_eq!(desk.list("flat"), ["a.mp4", "b.ts"]);

    desk.write("in/0.mkv", "no video");
    assert!(fails(&mut desk.run("in -o deep --recursive --format jpg")).contains("0.mkv"));
    assert_eq!([desk.list("deep"), desk.list("deep/more")].concat(), ["a.mp4", "b.ts", "more", "c.mkv", "d.jpg"]);
    assert_eq!(frames(&desk, "deep/more/c.mkv"), 3);
}

#[test]
fn a_video_goes_to_numbered_frames_and_back() {
    let desk = Desk::new();
    ffmpeg(&desk, "-f lavfi -i testsrc2=32x24:d=0.48 -f lavfi -i sine=d=0.4 -c:v ffv1 -pix_fmt bgr0 in.mkv");
    assert!(desk.notes("in.mkv -o frames/%d.png --kernel copy").contains("leaves out its audio"));
    assert_eq!(desk.list("frames").len(), 12);
    for input in ["frames", "frames/%d.png"] {
        succeeds(desk.run(&format!("{input} -o out.mkv --kernel copy --fps 25")).arg("--encode=-c:v ffv1"));
        assert!(raw(&desk, "out.mkv", "-pix_fmt rgb24") == raw(&desk, "in.mkv", "-pix_fmt rgb24"));
    }
    succeeds(&mut desk.run("frames -o out.mp4 --fps 24"));
    let stream = &streams(&desk, "out.mp4")[0];
    assert!(stream["pix_fmt"] == "yuv420p" && stream["color_space"] == "bt709" && stream["r_frame_rate"] == "24/1");
    assert!(fails(&mut desk.run("frames/%d.png -o frames/%d.png")).contains("would replace the input"));
}

#[test]
fn an_animation_becomes_a_video() {
    let desk = Desk::new();
    ffmpeg(&desk, "-f lavfi -i testsrc2=32x24:r=10:d=0.5 in.gif");
    succeeds(&mut desk.run("in.gif -o out.mp4"));
    assert_eq!((&*codecs(&desk, "out.mp4"), frames(&desk, "out.mp4")), ("h264", 5));
    assert_eq!(streams(&desk, "out.mp4")[0]["duration"], "0.500000");
}
