//! A long run of an ONNX network as shaders. `PLANELINK_SOAK_FRAMES` says how long.

use std::time::Instant;

use planelink::vulkan::Texture;
use planelink::{Dispatch, Format, Link, PlaneDesc, Route, Shader};
use planelink_model::Network;
use planelink_test_driver::Flavour;

use crate::rig::{Recorder, Rig, Setup, stand_in};
use crate::soak::{Usage, count};

const SMALL: [u32; 2] = [32, 16];
const LARGE: [u32; 2] = [64, 32];
/// The pictures that take turns, and so the frames of one command buffer.
const PICTURES: usize = 16;

/// Counts each texel that is as wanted, and then spoils it, so that the next frame must write it again.
const CHECK: &str = r#"#version 460
#include "planelink.glsl"
layout(local_size_x = 16, local_size_y = 8) in;
void main() {
    int x = pl_thread_x(), y = pl_thread_y();
    bool is_right = pl_load(pl_input(0), x, y) == pl_load(pl_input(1), x, y);
    pl_store(pl_output(0), x, y, vec4(0.5));
    pl_store(pl_output(1), x, y, pl_load(pl_input(2), x, y) + float(is_right));
}"#;

/// What the network makes of each picture, one frame at a time.
fn results(rig: &Rig, link: &mut Link, network: &Network, pictures: &[Texture]) -> Vec<Texture> {
    let colour = link.plane(PlaneDesc::input("colour", Format::Rgba8Unorm, SMALL[0], SMALL[1])).unwrap();
    let output = link.plane(PlaneDesc::output("output", Format::Rgba8Unorm, LARGE[0], LARGE[1])).unwrap();
    let work = network.work(link, &[("colour", colour), ("output", output)]).unwrap();
    let result = |picture| {
        let result = rig.gpu.texture(Format::Rgba8Unorm, LARGE[0], LARGE[1]).unwrap();
        let frame = link.submit(&work, &[colour.bind(picture), output.bind(&result)]).unwrap();
        link.wait(frame).unwrap();
        result
    };
    pictures.iter().map(result).collect()
}

fn frames(rig: &Rig, frames: u32) {
    let network = Network::open("../../sample/upscale2x.onnx").unwrap();
    let open = || rig.gpu.device().link(rig.options().frames_in_flight(2 * PICTURES)).unwrap();
    let texture = |format, [width, height]: [u32; 2], bytes: &dyn Fn(u32) -> u8| {
        let texture = rig.gpu.texture(format, width, height).unwrap();
        rig.gpu.write(&texture, &Vec::from_iter((0..4 * width * height).map(bytes))).unwrap();
        texture
    };
    let read = |texture: &Texture| rig.gpu.read(texture).unwrap().wait().unwrap();
    let picture = |number| texture(Format::Rgba8Unorm, SMALL, &|at| (at * (7 + 2 * number) + at / 131) as u8);
    let pictures = Vec::from_iter((0..PICTURES as u32).map(picture));

    // The wanted results are the device's own. Those in floats, which take other shaders, vouch for them.
    let (wanted, mut in_floats) = (results(rig, &mut open(), &network, &pictures), open());
    in_floats.set_value("precision", 3f32).unwrap();
    for (fast, exact) in wanted.iter().zip(results(rig, &mut in_floats, &network, &pictures)) {
        assert!(read(fast).iter().zip(read(&exact)).all(|(fast, exact)| fast.abs_diff(exact) <= 4));
    }
    assert_ne!(read(&wanted[0]), read(&wanted[1]));

    let mut link = open();
    let [colour, output, result, right, tally] = [
        PlaneDesc::input("colour", Format::Rgba8Unorm, SMALL[0], SMALL[1]),
        PlaneDesc::output("output", Format::Rgba8Unorm, LARGE[0], LARGE[1]),
        PlaneDesc::in_out("result", Format::Rgba8Unorm, LARGE[0], LARGE[1]),
        PlaneDesc::input("right", Format::Rgba8Unorm, LARGE[0], LARGE[1]),
        PlaneDesc::in_out("tally", Format::R32Float, LARGE[0], LARGE[1]),
    ]
    .map(|desc| link.plane(desc).unwrap());
    let work = network.work(&mut link, &[("colour", colour), ("output", output)]).unwrap();
    let check = Dispatch::new(&Shader::glsl("check", CHECK).unwrap()).over(tally);
    let check = check.input(result).input(right).input(tally).output(result).output(tally);
    // SAFETY: the shader reaches its planes only through the header.
    let check = unsafe { link.program([check.into()]) }.unwrap();
    let [shown, counts] = [Format::Rgba8Unorm, Format::R32Float].map(|format| texture(format, LARGE, &|_| 0));

    let recorder = Recorder::new(&rig.gpu);
    let commands = recorder.begin();
    recorder.submit(commands);
    let (rounds, start, mut early) = (frames.div_ceil(PICTURES as u32).max(4), Instant::now(), None);
    for round in 0..rounds {
        recorder.wait_idle();
        if round == (rounds / 10).max(2) {
            early = Some(Usage::now(rig));
        }
        recorder.restart(commands);
        for (picture, wanted) in pictures.iter().zip(&wanted) {
            // SAFETY: the commands are open, and are submitted once.
            unsafe {
                link.record(commands, &work, &[colour.bind(picture), output.bind(&shown)]).unwrap();
                link.record(commands, &check, &[result.bind(&shown), right.bind(wanted), tally.bind(&counts)]).unwrap();
            }
        }
        recorder.submit(commands);
    }
    link.drain().unwrap();
    let (frames, time) = (rounds * PICTURES as u32, start.elapsed());
    assert_eq!(link.failed_frames(), 0);
    assert!(read(&counts).as_chunks().0.iter().all(|count| f32::from_ne_bytes(*count) == frames as f32));
    early.unwrap().assert_flat(rig, format_args!("{frames} right frames of a network in {time:.1?}"));
}

#[test]
fn frames_on_the_stand_in() {
    crate::child::alone(test_name!(frames_on_the_stand_in), || {
        frames(&Rig::open(&stand_in(Flavour::Cuda), Setup::of(Route::IMAGE_INLINE), true).unwrap(), 64);
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn frames_on_the_gpu() {
    crate::child::alone(test_name!(frames_on_the_gpu), || {
        let rig = Rig::real(Setup::of(Route::IMAGE_INLINE), false);
        // Without one the driver lowers the clock, as these frames leave the GPU mostly idle.
        let _context = rig.context();
        frames(&rig, count("PLANELINK_SOAK_FRAMES").unwrap_or(1000));
    });
}
