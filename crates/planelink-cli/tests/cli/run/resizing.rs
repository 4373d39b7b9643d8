//! What `upscale` does to alpha, to floats, and when it shrinks.

use png::{BitDepth, ColorType};

use super::Desk;
use crate::pictures::{Exr, Png};
use crate::support::succeeds;

fn resized(input: Png, options: &str) -> Vec<u8> {
    let desk = Desk::new();
    input.write(desk.path("in.png"));
    succeeds(&mut desk.run(&format!("in.png -o out.png --compute cpu {options}")));
    Png::read(desk.path("out.png")).bytes
}

#[test]
fn a_hidden_colour_never_shows() {
    let texel = |at: u32| {
        if (4..12).contains(&(at % 16)) && (4..12).contains(&(at / 16)) { [250, 250, 20, 255] } else { [0, 9, 255, 0] }
    };
    let square = Png {
        size: (16, 16),
        colour: ColorType::Rgba,
        depth: BitDepth::Eight,
        bytes: (0..256).flat_map(texel).collect(),
    };
    for options in ["--scale 4", "--size 7x5"] {
        let out = resized(square.clone(), options);
        assert!(out.chunks(4).any(|texel| (1..255).contains(&texel[3])));
        assert!(out.chunks(4).all(|texel| texel[3] == 0 || texel[..3] == [250, 250, 20]), "{options}");
    }
}

#[test]
fn fine_stripes_shrink_to_grey() {
    let bytes = (0..90 * 4).map(|at| [0, 200][at % 2]).collect();
    let out =
        resized(Png { size: (90, 4), colour: ColorType::Grayscale, depth: BitDepth::Eight, bytes }, "--size 30x4");
    assert!(out[2..28].iter().all(|value| value.abs_diff(100) <= 5), "{out:?}");
}

#[test]
fn a_slight_change_of_width_mixes_no_rows() {
    let bytes = Vec::from_iter((0..66 * 3).map(|at| (at % 66 * 2 + at / 66 % 2 * 100) as u8));
    let desk = Desk::new();
    Png { size: (66, 3), colour: ColorType::Grayscale, depth: BitDepth::Eight, bytes }.write(desk.path("in.png"));
    for compute in ["auto", "cpu"] {
        succeeds(&mut desk.run(&format!("in.png -o out.png --size 64x3 --compute {compute}")));
        let out = Png::read(desk.path("out.png")).bytes;
        let wanted = |at: usize| ((at % 64) as f32 + 0.5) * 66.0 / 32.0 - 1.0 + (at / 64 % 2 * 100) as f32;
        assert!(out.iter().enumerate().all(|(at, value)| (f32::from(*value) - wanted(at)).abs() < 0.75), "{out:?}");
    }
}

#[test]
fn a_float_stays_within_its_nearest_inputs() {
    let desk = Desk::new();
    for (bright, size) in [(1000.0, "48x16"), (65504.0, "48x16"), (f32::INFINITY, "48x16"), (f32::INFINITY, "8x2")] {
        let value = |at: usize| u32::from(half::f16::from_f32(if at % 16 < 8 { 0.5 } else { bright }).to_bits());
        Exr { size: (16, 4), half: true, channels: vec![("Z".into(), (0..64).map(value).collect())] }
            .write(desk.path("in.exr"));
        succeeds(&mut desk.run(&format!("in.exr -o out.exr --compute cpu --size {size}")));
        let out = Exr::read(desk.path("out.exr"));
        let row =
            Vec::from_iter(out.samples()[..out.size.0].iter().map(|bits| half::f16::from_bits(*bits as u16).to_f32()));
        assert!(row.is_sorted() && row[0] == 0.5 && row[row.len() - 1] == bright, "{row:?}");
    }
}
