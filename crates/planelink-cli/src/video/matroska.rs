//! The least of Matroska that takes raw frames and their times to ffmpeg.

use crate::images::{Precision, Shape};

const UNKNOWN_SIZE: u64 = (1 << 56) - 1;

/// An element's ID, and the size of its contents in eight bytes.
fn start(id: u32, size: u64) -> Vec<u8> {
    [&id.to_be_bytes()[id.leading_zeros() as usize / 8..], &(1 << 56 | size).to_be_bytes()].concat()
}

fn element(id: u32, contents: &[u8]) -> Vec<u8> {
    [&start(id, contents.len() as u64), contents].concat()
}

fn number(id: u32, value: u64) -> Vec<u8> {
    element(id, &value.to_be_bytes())
}

/// Times are in microseconds.
pub fn header(shape: Shape, frames_per_second: f64) -> Vec<u8> {
    let colour_space = element(0x2E_B524, if shape.precision == Precision::U8 { b"RGBA" } else { b"RBA@" });
    let video =
        element(0xE0, &[number(0xB0, shape.width.into()), number(0xBA, shape.height.into()), colour_space].concat());
    let (track_number, is_video, codec) = (number(0xD7, 1), number(0x83, 1), element(0x86, b"V_UNCOMPRESSED"));
    let default_duration = number(0x23_E383, (1e9 / frames_per_second).round() as u64);
    let track = element(0xAE, &[track_number, is_video, codec, default_duration, video].concat());
    let (ebml, segment) = (element(0x1A45_DFA3, &element(0x4282, b"matroska")), start(0x1853_8067, UNKNOWN_SIZE));
    [ebml, segment, element(0x1549_A966, &number(0x2A_D7B1, 1000)), element(0x1654_AE6B, &track)].concat()
}

/// What goes before a frame's texels: a cluster with the time, and in it a key frame of track 1.
pub fn before_frame(time: u64, bytes: usize) -> Vec<u8> {
    let block = [0x81, 0, 0, 0x80];
    let inner = [number(0xE7, time), start(0xA3, (block.len() + bytes) as u64), block.into()].concat();
    [start(0x1F43_B675, (inner.len() + bytes) as u64), inner].concat()
}
