//! Every kind of image comes through `copy` unchanged, and a bad one gives one line.

use png::{BitDepth, ColorType};

use super::Desk;
use crate::pictures::{Exr, Png};
use crate::support::{fails, succeeds};

/// 48×32, in four quarters: red and green above blue and white.
const QUARTERS: &[u8] = include_bytes!("../../data/quarters.jpg");
const PHOTOGRAPH: &[u8] = include_bytes!("../../../sample/cat.jpg");

fn copied(desk: &Desk, input: &str) -> Png {
    succeeds(&mut desk.run(&format!("{input} -o out.png --kernel copy")));
    Png::read(desk.path("out.png"))
}

/// The initials of the colours at the top left, top right, bottom left and bottom right.
fn corners(image: &Png) -> String {
    let (width, height) = (image.size.0 as usize, image.size.1 as usize);
    let initial = |pixel: usize| match [0, 1, 2].map(|channel| image.bytes[pixel * 3 + channel]) {
        [250..=255, ..6, ..6] => 'r',
        [..6, 250..=255, ..6] => 'g',
        [..6, ..6, 250..=255] => 'b',
        [250..=255, 250..=255, 250..=255] => 'w',
        other => panic!("{other:?}"),
    };
    [0, width - 1, width * (height - 1), width * height - 1].into_iter().map(initial).collect()
}

#[test]
fn png_keeps_its_channels_and_depth() {
    let desk = Desk::new();
    let mut images = Vec::new();
    for colour in [ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba] {
        for (depth, size) in [(BitDepth::Eight, (67, 3)), (BitDepth::Sixteen, (1, 1)), (BitDepth::Sixteen, (5, 41))] {
            images.push(Png::noise(size, colour, depth, images.len() as u64));
        }
    }
    images.iter().enumerate().for_each(|(index, image)| image.write(desk.path(format!("{index}.png"))));
    succeeds(&mut desk.run(". -o out --kernel copy"));
    for (index, image) in images.iter().enumerate() {
        assert_eq!(&Png::read(desk.path(format!("out/{index}.png"))), image);
    }
}

#[test]
fn palettes_and_small_depths_are_expanded() {
    let desk = Desk::new();
    let indexed = Png { size: (3, 1), colour: ColorType::Indexed, depth: BitDepth::Two, bytes: vec![0b10_00_01_00] };
    indexed.write_with(desk.path("in.png"), |info| {
        info.palette = Some(vec![1, 2, 3, 4, 5, 6, 7, 8, 9].into());
        info.trns = Some(vec![100].into());
    });
    assert_eq!(copied(&desk, "in.png").bytes, [7, 8, 9, 255, 1, 2, 3, 100, 4, 5, 6, 255]);

    Png { colour: ColorType::Grayscale, ..indexed }.write(desk.path("in.png"));
    assert_eq!(copied(&desk, "in.png").bytes, [170, 0, 85]);
}

#[test]
fn the_colour_profile_is_kept() {
    let desk = Desk::new();
    let profile = [&[0; 16][..], b"RGB ", &[7; 120]].concat();
    Png::small(1).write_with(desk.path("in.png"), |info| info.icc_profile = Some(profile.clone().into()));
    succeeds(&mut desk.run("in.png -o out.png"));
    let reader = png::Decoder::new(std::io::Cursor::new(desk.read("out.png"))).read_info().unwrap();
    assert_eq!(reader.info().icc_profile.as_deref(), Some(&profile[..]));
}

#[test]
fn jpeg_is_read_by_content_in_its_common_forms() {
    let desk = Desk::new();
    let junk_among_headers = [&QUARTERS[..20], &[0x20; 9], &QUARTERS[20..], b"a phone's trailer"].concat();
    let progressive = include_bytes!("../../data/quarters-progressive.jpg");
    for jpeg in [QUARTERS, progressive, include_bytes!("../../data/quarters-cmyk.jpg"), &junk_among_headers] {
        desk.write("misnamed.png", jpeg);
        assert_eq!(corners(&copied(&desk, "misnamed.png")), "rgbw");
    }
    desk.write("grey", include_bytes!("../../data/quarters-grey.jpg"));
    let grey = copied(&desk, "grey");
    assert_eq!((grey.colour, grey.bytes[0], grey.bytes[47]), (ColorType::Grayscale, 76, 150));
}

#[test]
fn jpeg_is_turned_upright() {
    let desk = Desk::new();
    let upright = ["rgbw", "rgbw", "grwb", "wbgr", "bwrg", "rbgw", "brwg", "wgbr", "gwrb"];
    for orientation in 0..upright.len() as u8 {
        let exif = b"\xff\xe1\0\x22Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0";
        desk.write(
            &format!("{orientation}.jpg"),
            [&QUARTERS[..2], exif, &[orientation], &[0; 6], &QUARTERS[2..]].concat(),
        );
    }
    succeeds(&mut desk.run(". -o out --kernel copy"));
    for (orientation, expected) in upright.into_iter().enumerate() {
        let image = Png::read(desk.path(format!("out/{orientation}.png")));
        assert_eq!(image.size, if orientation < 5 { (48, 32) } else { (32, 48) });
        assert_eq!(corners(&image), expected, "orientation {orientation}");
    }
}

#[test]
fn exr_keeps_every_bit_and_its_channels() {
    let desk = Desk::new();
    let layouts: [&[&str]; 4] = [&["A", "B", "G", "R"], &["B", "G", "R"], &["A", "Y"], &["Z"]];
    let images: Vec<_> =
        layouts.iter().flat_map(|names| [true, false].map(|half| Exr::noise((13, 7), half, names))).collect();
    images.iter().enumerate().for_each(|(index, image)| image.write(desk.path(format!("{index}.exr"))));
    succeeds(&mut desk.run(". -o out --kernel copy"));
    for (index, image) in images.iter().enumerate() {
        assert_eq!(&Exr::read(desk.path(format!("out/{index}.exr"))), image);
    }
}

#[test]
fn channels_that_are_left_out_are_named() {
    let desk = Desk::new();
    Exr::noise((2, 2), true, &["B", "G", "R", "depth.Z"]).write(desk.path("in.exr"));
    let output = desk.run("in.exr -o out.exr").output().unwrap();
    assert!(output.status.success() && String::from_utf8_lossy(&output.stderr).contains("depth.Z"), "{output:?}");
}

#[test]
fn sixteen_bits_survive_a_trip_through_exr() {
    let desk = Desk::new();
    let image = Png::noise((31, 9), ColorType::Rgba, BitDepth::Sixteen, 1);
    image.write(desk.path("in.png"));
    succeeds(&mut desk.run("in.png -o between.exr --kernel copy"));
    assert_eq!(copied(&desk, "between.exr"), image);
}

#[test]
fn a_damaged_image_is_named_and_the_old_output_stays() {
    let desk = Desk::new();
    Png::noise((40, 40), ColorType::Rgb, BitDepth::Eight, 1).write(desk.path("in"));
    let png = desk.read("in");
    Exr::noise((40, 40), true, &["B", "G", "R"]).write(desk.path("in"));
    let exr = desk.read("in");
    let mut flipped = png.clone();
    flipped[2000] ^= 1;

    let cut = [&png, &exr, PHOTOGRAPH].into_iter().flat_map(|file| [6, 60, file.len() / 2].map(|end| &file[..end]));
    desk.write("out.png", "old");
    for damaged in cut.chain([&flipped[..], b"", b"GIF89a"]) {
        desk.write("in", damaged);
        let error = fails(&mut desk.run("in -o out.png"));
        assert!(error.starts_with("error: in: "), "{error}");
        assert_eq!((desk.read("out.png"), desk.list(".").len()), (b"old".to_vec(), 2));
    }
}

#[test]
fn an_exr_too_short_for_its_size_is_refused_from_its_header() {
    let desk = Desk::new();
    Exr::noise((2000, 600), false, &["B", "G", "R"]).write(desk.path("exr"));
    desk.write("exr", &desk.read("exr")[..6000]);
    assert!(fails(&mut desk.run("exr -o out.png --kernel copy")).contains("it ends too soon for 2000x600 pixels"));
}

#[test]
fn an_oversized_image_is_refused_from_its_header() {
    let desk = Desk::new();
    // None of these has the pixels that it claims, so decoding would find it damaged.
    drop(png::Encoder::new(std::fs::File::create(desk.path("png")).unwrap(), 60000, 60000).write_header().unwrap());
    let mut jpeg = QUARTERS.to_vec();
    let frame = jpeg.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    jpeg[frame + 5..frame + 9].copy_from_slice(&[60000u16.to_be_bytes(); 2].concat());
    desk.write("jpeg", jpeg);
    Exr::noise((60000, 1), true, &["Y"]).write(desk.path("exr"));
    desk.write("exr", &desk.read("exr")[..1000]);

    for name in ["png", "jpeg", "exr"] {
        let error = fails(&mut desk.run(&format!("{name} -o out.png --kernel copy")));
        assert!(
            error.starts_with(&format!("error: {name}: ")) && error.contains("60000") && error.contains("too large"),
            "{error}"
        );
    }
    desk.write("small", QUARTERS);
    for scale in ["--scale 5000", "--scale 1e30", "--size 4000000000x1"] {
        assert!(fails(&mut desk.run(&format!("small -o out.png {scale}"))).contains("too large"));
    }
    assert!(!desk.path("out.png").exists());
}
