//! The temporal upscaler on the CPU back end, with the frames that games really have.

use planelink::{Compute, Format, Options, PlaneDesc, Rect, vulkan::Headless};
use planelink_effects::{
    Planes,
    temporal::{self, AGE, JITTER, jitter},
};

const ROOM: u32 = 16;
const SIDE: u32 = 32;
const FRAMES: u32 = 24;

/// A still picture with edges, from 0.1 to 0.9.
fn scene(u: f32, v: f32) -> f32 {
    if ((u * 3.1 + v * 1.3).fract() < 0.5) == (v < 0.6) { 0.9 } else { 0.1 }
}

/// The red of the last frame. `side_of` gives a frame's render size, and `spoil` can change a texel's red, depth and motion.
fn upscaled(side_of: fn(u32) -> u32, spoil: impl Fn(u32, u32, [f32; 3]) -> [f32; 3]) -> Vec<f32> {
    let gpu = Headless::builder().open().unwrap();
    let mut link = gpu.device().link(Options::new().compute(Compute::Cpu)).unwrap();
    let inputs = ["colour", "depth", "motion"].map(|name| {
        let plane = link.plane(PlaneDesc::input(name, Format::R32Float, ROOM, ROOM)).unwrap();
        (plane, gpu.texture(Format::R32Float, ROOM, ROOM).unwrap())
    });
    let output = link.plane(PlaneDesc::output("output", Format::R32Float, SIDE, SIDE)).unwrap();
    let result = gpu.texture(Format::R32Float, SIDE, SIDE).unwrap();
    let work =
        temporal::work(&mut link, Planes::new(inputs[0].0, output).depth_and_motion(inputs[1].0, inputs[2].0)).unwrap();
    for age in 0..FRAMES {
        let (side, [across, down]) = (side_of(age), jitter(age));
        let at = |place: u32, shift: f32| (place as f32 + 0.5 + shift) / side as f32;
        let texel = |index| spoil(age, index, [scene(at(index % ROOM, across), at(index / ROOM, down)), 0.5, 0.0]);
        let mut bindings = vec![output.bind(&result)];
        for (part, (plane, texture)) in inputs.iter().enumerate() {
            gpu.write(texture, &Vec::from_iter((0..ROOM * ROOM).flat_map(|index| texel(index)[part].to_ne_bytes())))
                .unwrap();
            bindings.push(plane.bind(texture).rect(Rect::new(0, 0, side, side)));
        }
        link.set_value(JITTER, [across, down]).and(link.set_value(AGE, age)).unwrap();
        let frame = link.submit(&work, &bindings).unwrap();
        link.wait(frame).unwrap();
    }
    gpu.read(&result).unwrap().wait().unwrap().as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect()
}

/// The mean distance from the scene with 16 samples to a pixel, after dividing by `gain`.
fn error(picture: &[f32], gain: f32) -> f32 {
    let at = |place: u32, sample: u32| (place as f32 + (sample as f32 + 0.5) / 4.0) / SIDE as f32;
    let truth = |index| {
        (0..16).map(|sample| scene(at(index % SIDE, sample % 4), at(index / SIDE, sample / 4))).sum::<f32>() / 16.0
    };
    (0..).zip(picture).map(|(index, red)| (red / gain - truth(index)).abs()).sum::<f32>() / picture.len() as f32
}

fn clean_error() -> f32 {
    error(&upscaled(|_| ROOM, |_, _, texel| texel), 1.0)
}

#[test]
fn nan_and_infinity_leave_no_trace() {
    let bad = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, -3.0];
    let spoil = |when: u32| {
        move |age, index: u32, mut texel: [f32; 3]| {
            if age == when && index.is_multiple_of(7) {
                texel[index as usize % 3] = bad[index as usize % 4];
            }
            texel
        }
    };
    assert!(upscaled(|_| ROOM, spoil(FRAMES - 1)).iter().all(|red| (0.0..=65504.0).contains(red)));
    let healed = error(&upscaled(|_| ROOM, spoil(0)), 1.0);
    assert!(healed < 1.3 * clean_error(), "{healed} against {}", clean_error());
}

#[test]
fn a_depth_of_zero_or_infinity_is_one_surface() {
    for depth in [0.0, f32::INFINITY] {
        assert_eq!(error(&upscaled(|_| ROOM, |_, _, [red, ..]| [red, depth, 0.0]), 1.0), clean_error());
    }
}

#[test]
fn a_bright_picture_is_gathered_as_well() {
    let bright = error(&upscaled(|_| ROOM, |_, _, [red, depth, motion]| [red * 5000.0, depth, motion]), 5000.0);
    assert!(bright < 1.15 * clean_error(), "{bright} against {}", clean_error());
}

#[test]
fn the_history_outlasts_a_render_size_that_changes() {
    let changing = error(&upscaled(|age| ROOM - age % 3, |_, _, texel| texel), 1.0);
    let without_history = error(&upscaled(|_| ROOM, |_, _, [red, depth, _]| [red, depth, f32::NAN]), 1.0);
    assert!(changing < 0.7 * without_history, "{changing} against {without_history}");
}
