//! A failure is never a success.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use super::{Desk, ffmpeg, frames, raw, uneven_clip};
use crate::support::{fails, planelink, succeeds};

#[test]
fn a_failure_names_its_cause_and_leaves_no_file() {
    let desk = Desk::new();
    uneven_clip(&desk, "in.mp4", "range=tv", "-pix_fmt yuv420p");
    desk.write("text.mp4", "no video");
    assert!(fails(&mut desk.run("text.mp4 -o out.mp4")).contains("ffprobe cannot read it"));
    assert!(fails(&mut desk.run("in.mp4 -o out.png")).contains("frames/%05d.png"));
    assert!(fails(desk.run("in.mp4 -o out.mp4").arg("--encode=-c:v nothing")).contains("no encoder nothing"));
    assert!(fails(&mut desk.run("in.mp4 -o out.mp4 --from 1:00")).contains("no frames in that range"));
    assert!(fails(desk.run("in.mp4 -o out.mp4").env("PATH", "")).contains("install ffmpeg"));
    assert_eq!(desk.list(""), ["in.mp4", "text.mp4"]);
}

#[test]
fn an_interrupted_run_leaves_no_draft() {
    let desk = Desk::new();
    uneven_clip(&desk, "in.mp4", "range=tv", "-pix_fmt yuv420p");
    // With no consumer it waits for good.
    let mut run = desk.run(&format!("in.mp4 -o out.mp4 --publish draft-{}", std::process::id())).spawn().unwrap();
    while desk.list("").len() == 1 && run.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    succeeds(Command::new("sh").args(["-c", "kill -TERM $0", &run.id().to_string()]));
    assert_eq!(run.wait().unwrap().signal(), Some(15));
    assert_eq!(desk.list(""), ["in.mp4"]);
}

#[test]
fn a_result_that_finds_no_room_leaves_the_older_one() {
    let desk = Desk::new();
    ffmpeg(&desk, "-f lavfi -i testsrc2=64x48:r=30:d=5 -pix_fmt yuv420p in.mp4");
    for output in ["out.mp4", "out.mkv", "out.ts"] {
        succeeds(&mut desk.run(&format!("in.mp4 -o {output} --kernel copy")));
        let good = desk.read(output);
        let mut limited = Command::new("bash");
        limited.args(["-c", &format!("trap '' XFSZ; ulimit -f {}; exec \"$@\"", good.len() / 1024 - 1), "-"]);
        limited.arg(planelink().get_program()).args(["run", "in.mp4", "-o", output, "--kernel", "copy"]);
        assert!(fails(limited.current_dir(desk.path(""))).contains("cannot write"));
        assert_eq!(desk.read(output), good);
    }
}

#[test]
fn half_of_a_video_is_saved_and_is_an_error() {
    let desk = Desk::new();
    for (input, options) in [("in.mp4", "-movflags +faststart"), ("in.mkv", ""), ("in.avi", "")] {
        ffmpeg(&desk, &format!("-f lavfi -i testsrc2=160x120:r=30:d=5 -pix_fmt yuv420p {options} {input}"));
        let whole = desk.read(input);
        desk.write(input, &whole[..whole.len() / 2]);
        assert!(fails(&mut desk.run(&format!("{input} -o out.mkv --kernel copy"))).contains("it is damaged"));
        assert!((30..100).contains(&frames(&desk, "out.mkv")), "{input}");
    }
}

#[test]
fn a_video_with_bit_errors_loses_no_frame_that_can_be_decoded() {
    let desk = Desk::new();
    ffmpeg(
        &desk,
        "-f lavfi -i testsrc2=160x120:r=30:d=10 -c:v libx264 -preset ultrafast -bsf:v noise=amount=300 in.ts",
    );
    assert!(fails(&mut desk.run("in.ts -o out.mkv --kernel copy")).contains("it is damaged"));
    assert_eq!(frames(&desk, "out.mkv"), raw(&desk, "in.ts", "-max_error_rate 1 -s 2x2 -pix_fmt gray").len() / 4);
}
