//! `sharpen` and `edge-upscale`.

use std::process::Command;

use png::{BitDepth, ColorType};

use super::Desk;
use crate::{pictures::Png, support::succeeds};

fn grey(side: u32, value: impl Fn(f32, f32) -> f32) -> Png {
    let bytes = (0..side * side).map(|at| value((at % side) as f32, (at / side) as f32).round() as u8).collect();
    Png { size: (side, side), colour: ColorType::Grayscale, depth: BitDepth::Eight, bytes }
}

fn through(input: &Png, options: &str, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Vec<u8> {
    let desk = Desk::new();
    input.write(desk.path("in.png"));
    succeeds(adjust(&mut desk.run(&format!("in.png -o out.png {options}"))));
    Png::read(desk.path("out.png")).bytes
}

fn on_cpu(input: &Png, options: &str) -> Vec<u8> {
    through(input, options, |command| command.args(["--compute", "cpu"]))
}

/// A disc, with each pixel's share of it.
fn disc(side: u32) -> Png {
    let is_inside = |x: f32, y: f32| (x / side as f32 - 0.5).hypot(y / side as f32 - 0.5) < 0.4;
    let covered = |x: f32, y: f32| {
        (0..256)
            .filter(|at| is_inside(x + ((at % 16) as f32 + 0.5) / 16.0, y + ((at / 16) as f32 + 0.5) / 16.0))
            .count()
    };
    grey(side, |x, y| 40.0 + 160.0 * covered(x, y) as f32 / 256.0)
}

#[test]
fn edges_come_out_truer_than_by_upscale_and_do_not_ring() {
    let [plain, steered] = ["upscale", "edge-upscale"].map(|name| on_cpu(&disc(48), &format!("--kernel {name}")));
    let truth = disc(96).bytes;
    let error = |ours: &[u8]| {
        ours.iter().zip(&truth).map(|(ours, true_one)| u32::from(ours.abs_diff(*true_one)).pow(2)).sum::<u32>()
    };
    assert!(error(&steered) < error(&plain), "{} against {}", error(&steered), error(&plain));
    let rings = |ours: &[u8]| ours.iter().any(|value| !(40..=200).contains(value));
    assert!(rings(&plain) && !rings(&steered));
}

#[test]
fn faint_detail_is_sharpened_more_than_a_strong_edge() {
    let step = |dark: f32, light: f32, options: &str| {
        let sharp =
            on_cpu(&grey(16, |x, _| if x < 8.0 { dark } else { light }), &format!("--kernel sharpen {options}"));
        assert_eq!([sharp[0], sharp[15]], [dark as u8, light as u8]);
        f32::from(sharp[8] - sharp[7]) / (light - dark)
    };
    assert!(step(120.0, 140.0, "") > 1.3 && step(10.0, 220.0, "") < 1.1);
    assert_eq!(step(120.0, 140.0, "--set strength=0"), 1.0);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn the_gpu_agrees_with_the_cpu() {
    let input = Png::noise((67, 33), ColorType::Rgb, BitDepth::Eight, 3);
    for options in ["--kernel sharpen", "--kernel edge-upscale --scale 1.5"] {
        let wanted = on_cpu(&input, options);
        for route in ["buffer+semaphore", "image+inline"] {
            let ours = through(&input, options, |command| command.args(["--route", route]));
            assert!(ours.iter().zip(&wanted).all(|(ours, wanted)| ours.abs_diff(*wanted) <= 1), "{options} {route}");
        }
    }
}
