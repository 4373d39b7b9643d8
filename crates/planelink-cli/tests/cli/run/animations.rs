//! Files of several pictures.

use std::io::Cursor;

use image::codecs::{gif::GifDecoder, png::PngDecoder, webp::WebPDecoder};
use image::{AnimationDecoder, metadata::LoopCount};
use tiff::encoder::{TiffEncoder, colortype};

use super::Desk;
use crate::pictures::noise;
use crate::support::fails;

/// Three frames that are played three times. The later ones cover only a part of the picture.
fn gif() -> Vec<u8> {
    let mut encoder = gif::Encoder::new(Vec::new(), 12, 8, &noise(48, 1)).unwrap();
    encoder.set_repeat(gif::Repeat::Finite(2)).unwrap();
    for (left, delay) in [(0, 4), (3, 50), (8, 7)] {
        let places = Vec::from_iter(noise(8 * (12 - usize::from(left)), delay.into()).iter().map(|byte| byte % 16));
        let frame = gif::Frame::from_indexed_pixels(12 - left, 8, places, Some(0));
        encoder.write_frame(&gif::Frame { left, delay, dispose: gif::DisposalMethod::Keep, ..frame }).unwrap();
    }
    encoder.into_inner().unwrap()
}

/// A frame's milliseconds, and its visible texels.
type Shown = (u32, Vec<[u8; 4]>);

/// Its loop count, and its frames.
fn shown<'a>(decoder: impl AnimationDecoder<'a>) -> (u32, Vec<Shown>) {
    let LoopCount::Finite(count) = decoder.loop_count() else { panic!("it never ends") };
    let frames = decoder.into_frames().map(Result::unwrap).map(|frame| {
        let (above, below) = frame.delay().numer_denom_ms();
        (above / below, frame.buffer().pixels().map(|texel| if texel[3] == 0 { [0; 4] } else { texel.0 }).collect())
    });
    (count.get(), frames.collect())
}

#[test]
fn an_animation_keeps_its_frames_delays_and_loops_through_every_kind() {
    let desk = Desk::new();
    desk.write("in.gif", gif());
    for files in ["in.gif -o a.png", "a.png -o b.webp", "b.webp -o c.gif"] {
        assert_eq!(desk.notes(&format!("{files} --kernel copy")), "");
    }
    let file = |name| Cursor::new(desk.read(name));
    let (repeats, frames) = shown(GifDecoder::new(file("in.gif")).unwrap());
    assert_eq!(shown(PngDecoder::new(file("a.png")).unwrap().apng().unwrap()), (3, frames.clone()));
    assert_eq!(shown(WebPDecoder::new(file("b.webp")).unwrap()), (3, frames.clone()));
    assert_eq!(shown(GifDecoder::new(file("c.gif")).unwrap()), (repeats, frames));
    assert!(desk.notes("in.gif -o d.jpg").contains("all of its pictures but the first"));
}

#[test]
fn what_can_be_read_of_a_damaged_animation_is_saved() {
    let (desk, file) = (Desk::new(), gif());
    desk.write("in.gif", &file[..file.len() - 12]);
    assert!(fails(&mut desk.run("in.gif -o out.png")).contains("the 2 frames that could be read are saved"));
    assert_eq!(shown(PngDecoder::new(Cursor::new(desk.read("out.png"))).unwrap().apng().unwrap()).1.len(), 2);
}

#[test]
fn a_tiff_keeps_its_pages_whatever_their_sizes() {
    let (desk, mut file) = (Desk::new(), Cursor::new(Vec::new()));
    let (colour, grey) = (noise(60, 1), Vec::from_iter((0..21).map(|at| at * 3001)));
    let mut encoder = TiffEncoder::new(&mut file).unwrap();
    encoder.write_image::<colortype::RGB8>(5, 4, &colour).unwrap();
    encoder.write_image::<colortype::Gray16>(3, 7, &grey).unwrap();
    std::fs::create_dir(desk.path("in")).unwrap();
    desk.write("in/pages.tif", file.into_inner());
    assert_eq!(desk.notes("in -o out --kernel copy"), "");
    let mut decoder = tiff::decoder::Decoder::new(Cursor::new(desk.read("out/pages.tif"))).unwrap();
    assert_eq!(decoder.read_image().unwrap().as_buffer(0).as_bytes(), colour);
    decoder.next_image().unwrap();
    assert_eq!(decoder.read_image().unwrap().as_buffer(0).as_bytes(), bytemuck::cast_slice::<u16, u8>(&grey));
}
