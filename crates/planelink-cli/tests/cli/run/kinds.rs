//! The less usual kinds of image, arrays, and `diff` across them.

use std::process::Output;

use exr::prelude::{
    AnyChannel, AnyChannels, Encoding, FlatSamples, Image, ImageAttributes, Layer, LayerAttributes, WritableImage,
};

use super::Desk;
use crate::pictures::{Exr, Png};
use crate::support::{fails, json, planelink, succeeds};

fn npy(kind: &str, is_fortran: bool, shape: &str, bytes: &[u8]) -> Vec<u8> {
    let order = if is_fortran { "True" } else { "False" };
    let header = format!("{:117}\n", format!("{{'descr': '{kind}', 'fortran_order': {order}, 'shape': {shape}, }}"));
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), bytes].concat()
}

fn diff(desk: &Desk, words: &str) -> (i32, String) {
    let Output { status, stdout, stderr } =
        planelink().current_dir(desk.path("")).arg("diff").args(words.split(' ')).output().unwrap();
    (status.code().unwrap(), String::from_utf8([stdout, stderr].concat()).unwrap())
}

#[test]
fn a_folder_of_every_kind_goes_in_the_order_of_its_numbers() {
    let (desk, picture) = (Desk::new(), Png::small(1));
    std::fs::create_dir(desk.path("in")).unwrap();
    let names = ["f1.bmp", "f2.TGA", "f3.tiff", "f9.webp", "f10.ppm", "f11.qoi", "f12.gif"];
    for name in names {
        image::save_buffer(desk.path("in").join(name), &picture.bytes, 9, 5, image::ColorType::Rgb8).unwrap();
    }
    desk.write("in/layers.psd", b"8BPS......");
    let Output { stdout, stderr, .. } = desk.run("in -o out --kernel Copy --compute CPU --json").output().unwrap();
    assert!(String::from_utf8(stderr).unwrap().contains("layers.psd is left out, as it is of the kind PSD"));
    let summary: serde_json::Value = serde_json::from_slice(&stdout).unwrap();
    for (name, output) in names.into_iter().zip(summary["outputs"].as_array().unwrap()) {
        assert!(output["input"].as_str().unwrap().ends_with(name));
        let result = image::open(desk.path(output["output"].as_str().unwrap())).unwrap();
        assert_eq!(
            (result.color().has_alpha(), result.into_rgb8().into_raw()),
            (name == "f12.gif", picture.bytes.clone())
        );
    }
    assert_eq!(summary["frames"], 7);
    assert!(fails(&mut desk.run("in/layers.psd -o out.png")).contains("PSD"));
}

#[test]
fn an_array_is_one_picture_in_any_order() {
    let (desk, picture) = (Desk::new(), Png::small(2));
    picture.write(desk.path("a.png"));
    let at = |y: usize, x: usize, channel: usize| picture.bytes[(y * 9 + x) * 3 + channel];
    let planar = Vec::from_iter((0..135).map(|index| at(index / 9 % 5, index % 9, index / 45)));
    let by_columns =
        (0..135).flat_map(|index| (f64::from(at(index % 5, index / 5 % 9, index / 45)) / 255.0).to_be_bytes());
    desk.write("plain.npy", npy("|u1", false, "(5, 9, 3)", &picture.bytes));
    desk.write("planar.npy", npy("|u1", false, "(1, 3, 5, 9)", &planar));
    desk.write("columns.npy", npy(">f8", true, "(5, 9, 3)", &Vec::from_iter(by_columns)));
    for name in ["plain", "planar", "columns"] {
        succeeds(&mut desk.run(&format!("{name}.npy -o out.npy --kernel copy")));
        assert_eq!(diff(&desk, "a.png out.npy").0, 0, "{name}");
    }
    desk.write("short.npy", npy("<f4", false, "(9000, 9000)", &[0; 8]));
    assert!(fails(&mut desk.run("short.npy -o out.npy --kernel copy")).contains("ends too soon"));
}

#[test]
fn diff_compares_values_by_their_own_type_and_shape() {
    let (desk, bytes) = (Desk::new(), |values: [f32; 4]| values.map(f32::to_le_bytes).concat());
    desk.write("a.npy", npy("<f4", false, "(2, 2)", &bytes([1.0, 2.0, 3.0, 4.0])));
    desk.write("b.npy", npy("<f4", false, "(2,2,1)", &bytes([1.0, 2.0, 3.5, 4.0])));
    desk.write("c.npy", npy("<f4", false, "(4,)", &bytes([1.0, 2.0, 3.0, 4.0])));
    desk.write("a.bin", bytes([1.0, 2.0, 3.0, 4.0]));
    let (status, said) = diff(&desk, "a.npy b.npy");
    assert!(
        status == 1 && said.contains("1 of 4 f32 values differ") && said.contains("expected 3.0, got 3.5"),
        "{said}"
    );
    assert_eq!([diff(&desk, "a.npy b.npy --atol 0.5").0, diff(&desk, "a.bin a.npy").0], [0, 0]);
    assert_eq!(diff(&desk, "a.npy c.npy"), (1, "the shapes differ: [2, 2] and [4]\n".into()));
    succeeds(&mut desk.run("a.npy -o a.exr --kernel copy"));
    assert_eq!(diff(&desk, "a.exr a.npy").0, 0);
}

#[test]
fn an_exr_gives_its_motion_or_the_part_that_has_colour() {
    let (desk, motion) = (Desk::new(), Exr::bright((4, 3), false, &["X", "Y"]));
    motion.write(desk.path("motion.exr"));
    succeeds(&mut desk.run("motion.exr -o out.exr --kernel copy"));
    assert_eq!(Exr::read(desk.path("out.exr")), motion);

    let part = |name: &str, channels: &[&str], value: f32| {
        let channels = channels.iter().map(|name| AnyChannel::new(*name, FlatSamples::F32(vec![value; 4])));
        Layer::new((2, 2), LayerAttributes::named(name), Encoding::default(), AnyChannels::sort(channels.collect()))
    };
    let parts = vec![part("depth", &["Z"], 9.0), part("colour", &["R", "G", "B"], 0.25)];
    Image::from_layers(ImageAttributes::with_size((2, 2)), parts).write().to_file(desk.path("parts.exr")).unwrap();
    succeeds(&mut desk.run("parts.exr -o out.exr --kernel copy"));
    assert_eq!(Exr::read(desk.path("out.exr")).samples(), [0.25f32.to_bits(); 12]);
}

#[test]
fn a_jpeg_may_lack_its_end_marker_but_nothing_more() {
    let (desk, whole) = (Desk::new(), std::fs::read("sample/cat.jpg").unwrap());
    for (name, lost) in [("whole", 0), ("unmarked", 2), ("cut", 40)] {
        desk.write(&format!("{name}.jpg"), &whole[..whole.len() - lost]);
    }
    assert_eq!(diff(&desk, "whole.jpg unmarked.jpg").0, 0);
    assert!(fails(&mut desk.run("cut.jpg -o out.png")).contains("damaged"));
}

#[test]
fn a_name_cannot_move_the_cursor_and_sizes_have_their_usual_spellings() {
    let desk = Desk::new();
    assert!(fails(desk.run("-o out.png").arg("a\x1b[2J.png")).contains("a\\u001b[2J.png"));
    Png::small(1).write(desk.path("a.png"));
    for (option, width) in
        [("--size 720P", 1280), ("--scale 3x", 27), ("--size 20X10 --route HOST+WORKER --graphics Vulkan", 20)]
    {
        assert_eq!(json(&mut desk.run(&format!("a.png -o out.png --json {option}")))["outputs"][0]["width"], width);
    }
}
