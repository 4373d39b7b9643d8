//! The least of Matroska that carries raw frames and their times, to ffmpeg and from it.

use std::io::{self, Read};

use super::hdr::Hdr;

const SEGMENT: u32 = 0x1853_8067;
const CLUSTER: u32 = 0x1F43_B675;
const TIME: u32 = 0xE7;
const GROUP: u32 = 0xA0;
const BLOCKS: [u32; 2] = [0xA3, 0xA1];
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

fn colour(Hdr { display, light }: Hdr) -> Vec<u8> {
    let floats = |numbers: [f64; 10]| {
        Vec::from_iter((0x55D1..).zip(numbers).flat_map(|(id, number)| element(id, &number.to_be_bytes())))
    };
    let display = display.map(|numbers| element(0x55D0, &floats(numbers)));
    let light = light.map(|[pixel, mean]| [number(0x55BC, pixel), number(0x55BD, mean)].concat());
    let all = [display, light].map(Option::unwrap_or_default).concat();
    if all.is_empty() { all } else { element(0x55B0, &all) }
}

/// `tag` names the pixel format. Times are in microseconds.
pub fn header([width, height]: [u32; 2], tag: [u8; 4], frames_per_second: f64, hdr: Hdr) -> Vec<u8> {
    let video = [number(0xB0, width.into()), number(0xBA, height.into()), element(0x2E_B524, &tag), colour(hdr)];
    let video = element(0xE0, &video.concat());
    let (track_number, is_video, codec) = (number(0xD7, 1), number(0x83, 1), element(0x86, b"V_UNCOMPRESSED"));
    let default_duration = number(0x23_E383, (1e9 / frames_per_second).round() as u64);
    let track = element(0xAE, &[track_number, is_video, codec, default_duration, video].concat());
    let (ebml, segment) = (element(0x1A45_DFA3, &element(0x4282, b"matroska")), start(SEGMENT, UNKNOWN_SIZE));
    [ebml, segment, element(0x1549_A966, &number(0x2A_D7B1, 1000)), element(0x1654_AE6B, &track)].concat()
}

/// What goes before a frame's texels: a cluster with the time, and in it a key frame of track 1.
pub fn before_frame(time: u64, bytes: usize) -> Vec<u8> {
    let block = [0x81, 0, 0, 0x80];
    let inner = [number(TIME, time), start(BLOCKS[0], (block.len() + bytes) as u64), block.into()].concat();
    [start(CLUSTER, (inner.len() + bytes) as u64), inner].concat()
}

fn read_number(from: &mut impl Read, bytes: u64) -> io::Result<u64> {
    let mut number = [0; 8];
    from.read_exact(&mut number[8 - bytes.min(8) as usize..]).map(|()| u64::from_be_bytes(number))
}

/// A number whose first bits tell its length. It comes with those bits, and without.
fn read_marked(from: &mut impl Read) -> io::Result<[u64; 2]> {
    let first = read_number(from, 1)?;
    let more = u64::from((first as u8).leading_zeros().min(7));
    let all = first << (8 * more) | read_number(from, more)?;
    Ok([all, all & ((1 << (7 * more + 7)) - 1)])
}

/// Reads a file of one track.
pub struct Reader<From> {
    pub from: From,
    pub cluster_time: i64,
}

impl<From: Read> Reader<From> {
    /// Goes on to the next frame's bytes, and gives its time and how many those are.
    pub fn next_frame(&mut self) -> io::Result<(i64, u64)> {
        let from = &mut self.from;
        loop {
            let (id, size) = (read_marked(from)?[0] as u32, read_marked(from)?[1]);
            match id {
                SEGMENT | CLUSTER | GROUP => {}
                TIME => self.cluster_time = read_number(from, size)? as i64,
                // The track, the time within the cluster, and flags.
                _ if BLOCKS.contains(&id) => {
                    return Ok((
                        self.cluster_time + i64::from((read_number(from, 4)? >> 8) as i16),
                        size.saturating_sub(4),
                    ));
                }
                _ => _ = io::copy(&mut from.take(size), &mut io::sink())?,
            }
        }
    }
}
