//! Videos, through ffmpeg. `scripts/checks/ffmpeg` runs these with a current one too.

mod companions;
mod failures;
mod jobs;
mod picture;

use std::process::Command;

use planelink_model::Model;
use planelink_test_driver::{Flavour, StandIn};
use planelink_test_kernels::{ATTACH, models};
use serde_json::Value;

use super::Desk;
use crate::support::{json, succeeds};

fn ffmpeg(desk: &Desk, words: &str) -> Vec<u8> {
    let ran = Command::new("ffmpeg")
        .current_dir(desk.path(""))
        .args(["-nostdin", "-v", "error"])
        .args(words.split_whitespace())
        .output()
        .unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    ran.stdout
}

fn probe(desk: &Desk, name: &str, entries: &str) -> Value {
    json(Command::new("ffprobe").args(["-v", "error", "-of", "json"]).args(entries.split(' ')).arg(desk.path(name)))
}

fn streams(desk: &Desk, name: &str) -> Vec<Value> {
    probe(desk, name, "-show_streams -count_packets")["streams"].as_array().unwrap().clone()
}

fn codecs(desk: &Desk, name: &str) -> String {
    Vec::from_iter(streams(desk, name).iter().map(|stream| stream["codec_name"].as_str().unwrap_or("?"))).join(" ")
}

fn frames(desk: &Desk, name: &str) -> usize {
    streams(desk, name)[0]["nb_read_packets"].as_str().unwrap().parse().unwrap()
}

/// Its frames' bytes, after the options.
fn raw(desk: &Desk, name: &str, options: &str) -> Vec<u8> {
    ffmpeg(desk, &format!("-i {name} -map 0:V:0 {options} -fps_mode passthrough -f rawvideo -"))
}

/// Twelve frames with gaps between them, which start after the sound does.
fn uneven_clip(desk: &Desk, name: &str, tags: &str, options: &str) {
    let sources = "-f lavfi -i testsrc2=64x48:r=30:d=0.6 -f lavfi -i sine=d=0.7";
    let filters = format!("select=gt(mod(n\\,3)\\,0),setparams={tags}");
    ffmpeg(desk, &format!("{sources} -vf {filters} -fps_mode passthrough {options} file:{name}"));
}

#[test]
fn timing_tags_depth_and_audio_are_kept() {
    let desk = Desk::new();
    let tags = "-pix_fmt yuv420p10le -colorspace bt2020nc -color_primaries bt2020 -color_trc smpte2084 -color_range tv";
    for ending in ["mp4", "mkv"] {
        let (input, output) = (format!("-concat:a%d.{ending}"), format!("pipe:1.{ending}"));
        uneven_clip(&desk, &input, "color_primaries=bt2020:color_trc=smpte2084", &format!("{tags} -c:a alac"));
        let summary = json(&mut desk.run(&format!("-o {output} --json -- {input}")));
        assert!(summary["frames"] == 12 && summary["outputs"][0]["width"] == 128, "{summary}");
        for entries in [
            "-show_entries stream=codec_name,pix_fmt,color_space,color_primaries,color_transfer,color_range",
            "-select_streams v -show_entries frame=pts_time:frame_side_data=",
            "-select_streams a -show_entries packet=pts_time,size",
        ] {
            let plain = |name| probe(&desk, name, entries).to_string().replace(r#","side_data_list":[{}]"#, "");
            assert_eq!(plain(&output), plain(&input), "{ending}");
        }
    }
}

#[test]
fn a_kernel_gets_each_frame_in_order_and_in_its_true_colours() {
    let desk = Desk::new();
    desk.write("k.cu", ATTACH.source);
    let source = "-f lavfi -i color=s=16x16:r=10:d=1,format=gbrp,geq=r=20+20*N:g=200:b=60,scale=out_color_matrix=bt709";
    ffmpeg(&desk, &format!("{source} -pix_fmt yuv444p -colorspace bt709 -qp 0 in.mp4"));
    succeeds(desk.run("in.mp4 -o out.mp4 --kernel k.cu:invert_nearest --compute cpu").arg("--encode=-qp 0"));
    let [before, after] =
        ["in", "out"].map(|name| ffmpeg(&desk, &format!("-i {name}.mp4 -f rawvideo -pix_fmt rgb24 -")));
    assert_eq!(after.len(), 10 * 768);
    for (before, after) in before.chunks(3).zip(after.chunks(3)) {
        let wanted = [!before[0], !before[1], before[2]];
        assert!(after.iter().zip(wanted).all(|(ours, wanted)| ours.abs_diff(wanted) <= 2), "{after:?} for {before:?}");
    }
}

#[test]
fn a_model_enlarges_a_video_inline() {
    let (desk, driver) = (Desk::new(), StandIn::new(Flavour::Cuda));
    let model = Model::from_parts(models::enlarger(&[[64, 48]], None).to_string().as_bytes(), models::data());
    desk.write("m.plmodel", model.unwrap().to_bytes().unwrap());
    uneven_clip(&desk, "in.mp4", "range=tv", "-pix_fmt yuv420p");
    let summary = json(driver.attach(&mut desk.run("in.mp4 -o out.mp4 --model m.plmodel --json"), ""));
    assert!(summary["route"] == "image+inline" && summary["frames"] == 12, "{summary}");
    driver.child_report().assert_clean();
}
