//! The words that travel each way, which depend on position and frame. kernels/probe.cu has the same for the GPU.

use planelink::{HostPlane, HostPlaneMut};

use crate::choices::Size;

fn pattern(x: u32, y: u32, seed: u32) -> u32 {
    let word = x.wrapping_mul(0x9e37_79b1).wrapping_add(y.wrapping_mul(0x85eb_ca77));
    let word = word.wrapping_add(seed.wrapping_mul(0xc2b2_ae3d));
    let word = (word ^ word >> 15).wrapping_mul(0x2c1b_3c6d);
    word ^ word >> 13
}

fn positions(size: Size) -> impl Iterator<Item = (u32, u32)> {
    (0..size.height).flat_map(move |y| (0..size.width).map(move |x| (x, y)))
}

/// The texels that graphics sends.
pub fn question(size: Size, frame: u32) -> Vec<u8> {
    positions(size).flat_map(|(x, y)| pattern(x, y, 2 * frame).to_le_bytes()).collect()
}

fn answer_texel(received: [u8; 4], x: u32, y: u32, frame: u32) -> [u8; 4] {
    let answer = pattern(x, y, 2 * frame + 1);
    if u32::from_le_bytes(received) == pattern(x, y, 2 * frame) { answer } else { !answer }.to_le_bytes()
}

/// The kernel, for the CPU back end.
pub fn answer(input: HostPlane, output: &mut HostPlaneMut, frame: u32) {
    output.for_each_row(|y, row| {
        for (x, (texel, &received)) in (0..).zip(row.as_chunks_mut().0.iter_mut().zip(input.row(y).as_chunks().0)) {
            *texel = answer_texel(received, x, y, frame);
        }
    });
}

/// The wrong texels seen so far.
#[derive(Debug, Default, PartialEq)]
pub struct Mismatches {
    pub to_compute: u64,
    pub to_graphics: u64,
    /// Its x, y and frame.
    first: Option<(u32, u32, u32)>,
}

impl Mismatches {
    pub fn check(&mut self, texels: &[u8], size: Size, frame: u32) {
        let mut words = texels.as_chunks().0.iter().copied().map(u32::from_le_bytes);
        for (x, y) in positions(size) {
            let expected = pattern(x, y, 2 * frame + 1);
            match words.next() {
                Some(word) if word == expected => continue,
                Some(word) if word == !expected => self.to_compute += 1,
                _ => self.to_graphics += 1,
            }
            self.first.get_or_insert((x, y, frame));
        }
    }

    /// What went wrong, if anything did.
    pub fn describe(&self) -> Option<String> {
        let ((x, y, frame), Self { to_compute, to_graphics, .. }) = (self.first?, self);
        Some(format!(
            "{to_compute} texels reached the kernel wrong and {to_graphics} came back wrong, \
             the first at {x},{y} in frame {frame}"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: Size = Size { width: 7, height: 3 };

    /// Runs frame 1 on what `inward` makes of the question, and checks what `outward` makes of the answer.
    fn travel(inward: impl Fn(&mut Vec<u8>), outward: impl Fn(&mut Vec<u8>)) -> (u64, u64) {
        let mut texels = question(SIZE, 1);
        inward(&mut texels);
        let received = positions(SIZE).zip(texels.as_chunks().0);
        let mut texels = received.flat_map(|((x, y), &texel)| answer_texel(texel, x, y, 1)).collect();
        outward(&mut texels);
        let mut mismatches = Mismatches::default();
        mismatches.check(&texels, SIZE, 1);
        (mismatches.to_compute, mismatches.to_graphics)
    }

    #[test]
    fn faults_are_counted_by_direction() {
        assert_eq!(travel(|_| {}, |_| {}), (0, 0));
        assert_eq!(travel(|texels| texels[9] ^= 4, |_| {}), (1, 0));
        assert_eq!(travel(|texels| *texels = question(SIZE, 0), |_| {}), (21, 0));
        assert_eq!(travel(|_| {}, |texels| texels[83] ^= 1), (0, 1));
        assert_eq!(travel(|_| {}, Vec::clear), (0, 21));
    }

    #[test]
    fn a_scramble_that_undoes_itself_is_seen() {
        let swap_two_texels = |texels: &mut Vec<u8>| texels[..8].rotate_left(4);
        assert_eq!(travel(swap_two_texels, swap_two_texels), (0, 2));
    }
}
