//! Several effects in a row, and what each says of itself.

use std::os::unix::fs::PermissionsExt;

use planelink::publish::{Consumer, ConsumerOptions};
use png::{BitDepth, ColorType};

use super::Desk;
use crate::pictures::{Png, steps_apart};
use crate::support::{fails, json, planelink, succeeds, validated};

const SCALE: &str = r#"// planelink: about Darkens.
// planelink: value gain = 1 from 0 to 1: What the colour is multiplied by
// planelink: size same
#include "planelink_kernel.h"
PL_KERNEL void scale(pl_plane in, pl_plane out, pl_frame frame) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (!pl_contains(out, x, y)) return;
    float gain = pl_value(frame, "gain", -1.0f);
    pl_rgba c = pl_load(in, x, y);
    pl_store(out, x, y, {c.r * gain, c.g * gain, c.b * gain, c.a});
}
PL_KERNEL void first_only(pl_plane in, pl_plane out, pl_frame frame) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (pl_contains(out, x, y) && frame.number == 0) pl_store(out, x, y, pl_load(in, x, y));
}
PL_KERNEL void space(pl_plane in, pl_plane out, pl_frame frame) {
    float space = pl_value(frame, "colour_space", -1.0f);
    if (pl_contains(out, pl_thread_x(), pl_thread_y())) pl_store(out, pl_thread_x(), pl_thread_y(), {space, space, space, 1});
}"#;

fn desk() -> (Desk, Png) {
    let (desk, input) = (Desk::new(), Png::noise((37, 21), ColorType::Rgb, BitDepth::Sixteen, 1));
    input.write(desk.path("in.png"));
    desk.write("scale.cu", SCALE);
    (desk, input)
}

fn result(desk: &Desk, args: &str) -> Png {
    json(validated(&mut desk.run(&format!("{args} -o out.png --json"))));
    Png::read(desk.path("out.png"))
}

#[test]
fn a_chain_of_shaders_is_inline_and_gives_what_its_effects_give_one_by_one() {
    let (desk, _) = desk();
    for (first, second) in [("upscale", "sharpen"), ("sharpen", "edge-upscale")] {
        let summary =
            json(validated(&mut desk.run(&format!("in.png -o c.png --kernel {first} --kernel {second} --json"))));
        assert_eq!((&summary["compute"], &summary["route"]), (&"shaders".into(), &"image+inline".into()));
        succeeds(&mut desk.run(&format!("in.png -o half.png --kernel {first}")));
        let (apart, together) = (result(&desk, &format!("half.png --kernel {second}")), Png::read(desk.path("c.png")));
        assert_eq!((together.size, together.samples()), ((74, 42), apart.samples()));
    }
}

#[test]
fn a_value_reaches_every_effect_or_the_one_that_it_names() {
    let (desk, input) = desk();
    for (set, gain) in
        [("", 1.0), ("--set gain=.5", 0.25), ("--set 3.gain=.5", 0.5), ("--set scale.gain=.5 --set 1.gain=1", 0.5)]
    {
        let output = result(&desk, &format!("in.png --kernel scale.cu --kernel copy --kernel scale.cu {set}"));
        let wanted = Vec::from_iter(input.samples().iter().map(|code| (f64::from(*code) * gain).round() as u32));
        assert!(steps_apart(&output.samples(), &wanted) <= 1, "{set}");
    }
    for (set, words) in [("gian=1", "scale takes gain; sharpen takes strength"), ("gain=2", "goes from 0 to 1")] {
        let error = fails(&mut desk.run(&format!("in.png -o bad.png --kernel scale.cu --kernel sharpen --set {set}")));
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn eight_bits_lose_nothing_between_effects() {
    let (desk, _) = desk();
    Png::small(1).write(desk.path("in.png"));
    desk.write("any.cu", SCALE.replace(" from 0 to 1", ""));
    let chain = "--kernel any.cu:scale --kernel any.cu:scale --set 1.gain=0.0625 --set 2.gain=16";
    assert_eq!(result(&desk, &format!("in.png {chain}")), Png::small(1));
}

#[test]
fn shaders_a_kernel_and_another_process_mix() {
    let ((desk, _), name) = (desk(), format!("chain-{}", std::process::id()));
    let alone = result(&desk, "in.png --kernel scale.cu --set gain=0.5 --kernel upscale --kernel sharpen");
    let mixed = std::thread::scope(|scope| {
        scope.spawn(|| {
            let options = ConsumerOptions::new().timeout(std::time::Duration::from_secs(90));
            let mut consumer = Consumer::connect(&name, options).unwrap();
            let mut frame = consumer.next_frame().unwrap().unwrap();
            let [from, to] = ["colour", "output"].map(|name| frame.plane(name).unwrap());
            assert_eq!((from.width(), to.width(), from.pitch()), (74, 74, to.pitch()));
            let bytes = (from.pitch() * (from.height() - 1) + 74 * 8) as usize;
            // SAFETY: on the CPU back end the planes are host memory, which is ours until the frame is released.
            unsafe { (to.address() as *mut u8).copy_from_nonoverlapping(from.address() as _, bytes) };
            frame.release().unwrap();
        });
        result(
            &desk,
            &format!("in.png --kernel scale.cu --set gain=0.5 --kernel upscale --publish {name} --kernel sharpen"),
        )
    });
    assert_eq!(mixed, alone);
}

#[test]
fn what_a_kernel_leaves_unwritten_does_not_show_the_image_before() {
    let (desk, input) = desk();
    input.write(desk.path("next.png"));
    succeeds(&mut desk.run("in.png next.png -o out --kernel scale.cu:first_only"));
    assert_eq!(Png::read(desk.path("out/in.png")), input);
    assert!(Png::read(desk.path("out/next.png")).bytes.iter().all(|byte| *byte == 0));
}

#[test]
fn the_colour_space_is_the_pictures() {
    let (desk, _) = desk();
    crate::pictures::Exr::bright((4, 4), true, &["B", "G", "R"]).write(desk.path("in.exr"));
    for (input, space) in [("in.png", 0f32), ("in.exr", 1.0)] {
        succeeds(&mut desk.run(&format!("{input} -o out.exr --kernel scale.cu:space")));
        let output = crate::pictures::Exr::read(desk.path("out.exr"));
        let bits = if output.half { 0x3c00 * space as u32 } else { space.to_bits() };
        assert!(output.samples().iter().all(|sample| *sample == bits), "{input}");
    }
}

#[test]
fn a_damaged_or_unwritable_cache_changes_nothing() {
    let (desk, _) = desk();
    let run = |cache: &str| {
        succeeds(desk.run("in.png -o out.png").env("PLANELINK_CACHE_DIR", desk.path(cache)));
        desk.read("out.png")
    };
    let (first, files) = (run("cache"), desk.list("cache/shaders"));
    assert!([".spv", ".pipeline"].iter().all(|ending| files.iter().any(|file| file.ends_with(ending))), "{files:?}");
    for damage in [|bytes: &mut Vec<u8>| bytes[20] ^= 1, |bytes: &mut Vec<u8>| bytes.truncate(7)] {
        for file in files.iter().map(|file| format!("cache/shaders/{file}")) {
            let mut bytes = desk.read(&file);
            damage(&mut bytes);
            desk.write(&file, bytes);
        }
        assert_eq!(run("cache"), first);
    }
    std::fs::create_dir(desk.path("closed")).unwrap();
    std::fs::set_permissions(desk.path("closed"), PermissionsExt::from_mode(0o500)).unwrap();
    assert!(run("closed") == first && run("in.png") == first);
}

#[test]
fn every_effect_describes_itself() {
    let (desk, _) = desk();
    let listed = json(planelink().args(["inspect", "--json"]));
    let names = listed["effects"].as_array().unwrap().iter().map(|effect| effect["name"].as_str().unwrap());
    assert_eq!(Vec::from_iter(names), ["copy", "upscale", "edge-upscale", "sharpen", "temporal"]);
    assert!(succeeds(planelink().args(["inspect", "temporal"])).contains("colour, depth, motion"));
    let text = succeeds(planelink().arg("inspect").arg(desk.path("scale.cu")));
    assert!(["Darkens.", "gain = 1 from 0 to 1", "the input's"].iter().all(|part| text.contains(part)), "{text}");
}
