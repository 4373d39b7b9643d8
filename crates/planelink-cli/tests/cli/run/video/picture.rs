//! A video's colours, shape and quality.

use super::{Desk, codecs, ffmpeg, probe, raw, streams};
use crate::pictures::noise;
use crate::support::{json, succeeds, validated};

#[test]
fn every_sample_comes_back_from_rgb_as_it_went() {
    let desk = Desk::new();
    for (format, location) in [
        ("yuv420p", "left"),
        ("yuv420p", "center"),
        ("yuv420p10le", "topleft"),
        ("yuv422p12le", "left"),
        ("yuv444p", "left"),
        ("yuva420p", "left"),
    ] {
        // Most of these colours lie outside RGB, and some outside the legal range.
        let bits = if format.contains("10") {
            0x03
        } else if format.contains("12") {
            0x0f
        } else {
            0xff
        };
        let samples =
            noise(20_000, 1).into_iter().zip([0xff, bits].into_iter().cycle()).map(|(byte, mask)| byte & mask);
        desk.write("in.yuv", Vec::from_iter(samples));
        let source = format!("-f rawvideo -pix_fmt {format} -s 37x21 -i in.yuv -frames:v 3");
        ffmpeg(&desk, &format!("-y {source} -chroma_sample_location {location} -c:v ffv1 in.mkv"));
        // `copy` alone is given the bytes as they are.
        for chain in ["--kernel copy", "--kernel copy --kernel copy"] {
            json(validated(&mut desk.run(&format!("in.mkv -o out.mkv --json {chain}"))));
            assert!(raw(&desk, "out.mkv", "") == raw(&desk, "in.mkv", ""), "{format}, {location}, {chain}");
        }
    }
}

#[test]
fn a_luma_shader_gets_the_videos_own_luma() {
    let desk = Desk::new();
    desk.write("s.glsl", "//!HOOK LUMA\n//!BIND HOOKED\nvec4 hook() { return 1.0 - HOOKED_texOff(0); }\n");
    for matrix in ["bt470bg", "bt709", "bt2020nc"] {
        let source = "-f lavfi -i color=s=16x16:d=0.04,format=yuv444p,geq=lum=90+X:cb=100+2*Y:cr=150";
        ffmpeg(&desk, &format!("-y {source},setparams=colorspace={matrix} -colorspace {matrix} -c:v ffv1 in.mkv"));
        succeeds(&mut desk.run("in.mkv -o out.mkv --shader s.glsl"));
        let mut wanted = raw(&desk, "in.mkv", "");
        wanted[..256].iter_mut().for_each(|luma| *luma = 16 + 235 - *luma);
        assert_eq!(raw(&desk, "out.mkv", ""), wanted, "{matrix}");
    }
}

#[test]
fn untagged_video_is_read_by_its_size_and_the_result_is_tagged() {
    let desk = Desk::new();
    for (size, matrix, tag) in [("64x48", "bt601", "smpte170m"), ("1280x16", "bt709", "bt709")] {
        let source =
            format!("color=0xc81e28:s={size}:d=0.04,format=rgb24,scale=out_color_matrix={matrix},format=yuv420p");
        ffmpeg(&desk, &format!("-y -f lavfi -i {source},setparams=colorspace=unknown -qp 0 in.mp4"));
        succeeds(&mut desk.run("in.mp4 -o out.mp4"));
        assert_eq!(streams(&desk, "out.mp4")[0]["color_space"], tag);
        succeeds(&mut desk.run("out.mp4 -o %d.png --kernel copy"));
        let found = image::open(desk.path("1.png")).unwrap().into_rgb8()[(5, 5)].0;
        assert!(found.iter().zip([200, 30, 40]).all(|(found, wanted)| found.abs_diff(wanted) <= 2), "{found:?}");
    }
}

#[test]
fn a_size_keeps_the_shape_and_is_rounded_for_the_codec() {
    let desk = Desk::new();
    for (source, options, wanted, shape) in [
        ("64x48", "--size 720p", [960, 720], 4.0 / 3.0),
        ("36x64", "--size 720p", [720, 1280], 9.0 / 16.0),
        ("48x48,setsar=4/3", "--size 720p", [960, 720], 4.0 / 3.0),
        ("48x48,setsar=4/3", "", [96, 96], 4.0 / 3.0),
        ("50x34", "--scale 1.5", [76, 52], 76.0 / 52.0),
    ] {
        ffmpeg(&desk, &format!("-y -f lavfi -i testsrc2=d=0.04:s={source} in.mp4"));
        succeeds(&mut desk.run(&format!("in.mp4 -o out.mp4 {options}")));
        let stream = &streams(&desk, "out.mp4")[0];
        assert_eq!([&stream["width"], &stream["height"]], wanted, "{source} {options}");
        let (across, down) = stream["display_aspect_ratio"].as_str().unwrap().split_once(':').unwrap();
        let found = across.parse::<f64>().unwrap() / down.parse::<f64>().unwrap();
        assert!((found - shape).abs() < 1e-3, "{source} {options}: {found}");
    }
}

#[test]
fn each_field_of_an_interlaced_video_becomes_a_frame() {
    let desk = Desk::new();
    let bar = "color=s=64x48:r=50:d=0.24,format=yuv420p,geq=lum=16+219*between(X-8*N\\,0\\,15):cb=128:cr=128";
    ffmpeg(
        &desk,
        &format!("-f lavfi -i {bar} -vf interlace=lowpass=off -c:v mpeg2video -q:v 1 -flags +ilme+ildct in.mkv"),
    );
    succeeds(&mut desk.run("in.mkv -o out.mkv --kernel copy"));
    let frames = raw(&desk, "out.mkv", "-pix_fmt gray");
    assert_eq!(frames.len(), 12 * 64 * 48);
    for (number, frame) in frames.chunks(64 * 48).enumerate().take(5).skip(1) {
        for row in frame.chunks(64).skip(4).take(40) {
            assert_eq!(row.iter().position(|luma| *luma > 128), Some(8 * number));
        }
    }
}

#[test]
fn alpha_survives_in_each_file_that_holds_it() {
    let desk = Desk::new();
    ffmpeg(
        &desk,
        "-f lavfi -i color=red:s=32x16:d=0.08,format=rgba,geq=r=200:g=0:b=0:a=255*gt(X\\,15) -c:v qtrle in.mov",
    );
    for (input, output, decoder) in [
        ("in.mov", "a.webm", "-c:v libvpx-vp9"),
        ("a.webm", "b.mov", ""),
        ("b.mov", "c.mkv", ""),
        ("c.mkv", "d.webm", "-c:v libvpx-vp9"),
    ] {
        assert!(!desk.notes(&format!("{input} -o {output} --kernel sharpen")).contains("alpha"));
        let texels = ffmpeg(&desk, &format!("{decoder} -i {output} -pix_fmt rgba -f rawvideo -"));
        assert!(texels[4 * 4 + 3] < 4 && texels[4 * 28 + 3] > 251 && texels[4 * 28].abs_diff(200) < 5, "{output}");
    }
    assert!(desk.notes("in.mov -o e.mp4").contains("leaves out its alpha"));
}

#[test]
fn the_codec_is_kept_and_loses_no_more_than_x264_at_crf_18() {
    let desk = Desk::new();
    let error = |one: &str, other: &str| {
        let [one, other] = [one, other].map(|name| raw(&desk, name, "-pix_fmt yuv420p"));
        assert_eq!(one.len(), other.len());
        one.iter().zip(other).map(|(one, other)| u64::from(one.abs_diff(other)).pow(2)).sum::<u64>() as f64
    };
    for encoder in ["libx264", "libx265", "libvpx-vp9", "libvpx", "libsvtav1", "mpeg4", "mpeg2video"] {
        let source = "-f lavfi -i testsrc2=128x96:d=0.4,noise=alls=6:allf=t";
        ffmpeg(&desk, &format!("-y {source} -c:v {encoder} -b:v 2M in.mkv"));
        ffmpeg(&desk, "-y -i in.mkv -crf 18 good.mkv");
        succeeds(&mut desk.run("in.mkv -o out.mkv --kernel copy"));
        assert_eq!(codecs(&desk, "out.mkv"), codecs(&desk, "in.mkv"));
        assert!(error("out.mkv", "in.mkv") < 1.26 * error("good.mkv", "in.mkv"), "{encoder}");
    }
}

#[test]
fn lossless_and_editing_codecs_are_kept() {
    let desk = Desk::new();
    for (ending, encoder, format) in [
        ("avi", "rawvideo", "bgr24"),
        ("avi", "rawvideo", "yuyv422"),
        ("mov", "rawvideo", "rgb24"),
        ("mkv", "rawvideo", "yuv420p"),
        ("nut", "rawvideo", "rgb48le"),
        ("y4m", "wrapped_avframe", "yuv444p"),
        ("y4m", "wrapped_avframe -strict -1", "yuv422p12le"),
        ("mov", "v210", "yuv422p10le"),
        ("avi", "magicyuv", "gbrp"),
        ("mkv", "ffvhuff", "yuv444p"),
        ("mov", "dnxhd -profile:v dnxhr_sq", "yuv422p"),
        ("mov", "dnxhd -profile:v dnxhr_hqx", "yuv422p10le"),
        ("mkv", "dnxhd -profile:v dnxhr_444", "yuv444p10le"),
    ] {
        let [input, output] = ["in", "out"].map(|name| format!("{name}.{ending}"));
        ffmpeg(&desk, &format!("-y -f lavfi -i testsrc=256x120:d=0.08 -c:v {encoder} -pix_fmt {format} {input}"));
        succeeds(&mut desk.run(&format!("{input} -o {output} --kernel copy")));
        let kind = |name| probe(&desk, name, "-show_entries stream=codec_name,pix_fmt");
        assert_eq!(kind(&output), kind(&input));
        assert!(
            encoder.starts_with("dnxhd") || raw(&desk, &output, "") == raw(&desk, &input, ""),
            "{encoder} {format}"
        );
    }
}

#[test]
fn a_palette_is_not_kept_at_the_cost_of_its_colours() {
    let desk = Desk::new();
    ffmpeg(&desk, "-f lavfi -i testsrc2=64x48:d=0.08,split[a][b];[b]palettegen[b];[a][b]paletteuse -c:v png in.mov");
    succeeds(&mut desk.run("in.mov -o out.mov --kernel copy"));
    assert!(raw(&desk, "out.mov", "-pix_fmt rgb24") == raw(&desk, "in.mov", "-pix_fmt rgb24"));
}

#[test]
fn grey_keeps_its_range() {
    let desk = Desk::new();
    for (ending, options, range) in [
        ("avi", "-c:v rawvideo", "pc"),
        ("mov", "-c:v png -pix_fmt ya8", "pc"),
        ("mkv", "-c:v ffv1", "pc"),
        ("mkv", "-c:v ffv1 -pix_fmt gray16le", "pc"),
        ("mkv", "-c:v ffv1", "tv"),
    ] {
        let [input, output] = ["in", "out"].map(|name| format!("{name}.{ending}"));
        let ramp = "color=s=64x16:d=0.08,format=gray,geq=lum=X*255/63";
        ffmpeg(&desk, &format!("-y -f lavfi -i {ramp},setparams=range={range} -color_range {range} {options} {input}"));
        succeeds(&mut desk.run(&format!("{input} -o {output} --kernel copy")));
        let kind = |name| probe(&desk, name, "-show_entries stream=pix_fmt,color_range");
        assert_eq!(kind(&output), kind(&input));
        let [ours, wanted] = [&output, &input].map(|name| raw(&desk, name, ""));
        if options.contains("16le") {
            let sample = |bytes: &[u8]| u16::from_le_bytes([bytes[0], bytes[1]]);
            let errors =
                ours.chunks(2).zip(wanted.chunks(2)).map(|(ours, wanted)| sample(ours).abs_diff(sample(wanted)));
            assert!(ours.len() == wanted.len() && errors.max() <= Some(1));
        } else {
            assert_eq!(ours, wanted, "{options} {range}");
        }

        succeeds(&mut desk.run(&format!("{input} -o out.y4m --kernel copy")));
        let luma = raw(&desk, "out.y4m", "-pix_fmt yuv420p");
        assert!(luma[0].abs_diff(16) <= 1 && luma[63].abs_diff(235) <= 1, "{options} {range}: {:?}", &luma[..64]);
    }
}

#[test]
fn a_result_that_cannot_name_its_colours_has_those_that_players_guess() {
    let desk = Desk::new();
    let source = "-f lavfi -i color=0x28b43c:s=64x48:d=0.08,format=rgb24";
    ffmpeg(&desk, &format!("{source} -c:v png rgb.mov"));
    ffmpeg(&desk, &format!("{source} -pix_fmt yuvj420p -qp 0 full.mp4"));
    ffmpeg(&desk, &format!("{source} -pix_fmt yuv420p -c:v ffv1 small.avi"));
    for (run, matrix) in [
        ("rgb.mov -o out.y4m", "bt601"),
        ("full.mp4 -o out.mpg", "bt601"),
        ("small.avi -o out.avi --scale 2", "bt601"),
        ("small.avi -o out.avi --size 1280x64", "bt709"),
    ] {
        succeeds(&mut desk.run(run));
        let shown = format!("-vf scale=in_color_matrix={matrix}:in_range=tv:flags=accurate_rnd -pix_fmt rgb24");
        let pixel = &raw(&desk, run.split(' ').nth(2).unwrap(), &shown)[..3];
        assert!(pixel.iter().zip([40, 180, 60]).all(|(ours, wanted)| ours.abs_diff(wanted) <= 4), "{run}: {pixel:?}");
    }
}

#[test]
fn lost_chroma_is_named() {
    let desk = Desk::new();
    for (format, is_lost) in [("bgr0", true), ("yuv422p", true), ("yuv420p", false), ("gray", false)] {
        ffmpeg(&desk, &format!("-y -f lavfi -i testsrc=64x48:d=0.08 -c:v ffv1 -pix_fmt {format} in.mkv"));
        let ran = desk.run("in.mkv -o out.mp4 --kernel copy").output().unwrap();
        let said = String::from_utf8_lossy(&ran.stderr);
        assert!(ran.status.success() && said.contains("chroma resolution") == is_lost, "{format}: {said}");
    }
}

#[test]
fn the_users_filters_come_after_ours() {
    let desk = Desk::new();
    ffmpeg(&desk, "-f lavfi -i testsrc2=64x48:d=0.08,setsar=2 in.mp4");
    succeeds(desk.run("in.mp4 -o out.mp4").arg("--encode=-vf crop=100:50 -c:v mpeg4"));
    let stream = &streams(&desk, "out.mp4")[0];
    assert!(stream["width"] == 100 && stream["sample_aspect_ratio"] == "2:1" && stream["codec_name"] == "mpeg4");
}
