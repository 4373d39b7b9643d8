//! The planar formats in which frames cross the pipes.

/// Luma, two planes of chroma and perhaps alpha, one after the other with no padding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Yuv {
    /// Whether the chroma has half as many samples, across and down.
    pub is_halved: [bool; 2],
    /// Whether such a sample lies on the first of its two pixels, and not between them.
    pub is_cosited: [bool; 2],
    /// 8, or up to 16 in the low bits of two bytes.
    pub bits: u8,
    pub has_alpha: bool,
    pub is_full: bool,
    /// The shares of red and of blue in the luma.
    pub luma: [f32; 2],
}

impl Yuv {
    /// Its place among 4:4:4, 4:2:2 and 4:2:0.
    fn sampling(&self) -> usize {
        self.is_halved.iter().filter(|is_halved| **is_halved).count()
    }

    /// ffmpeg's.
    pub(super) fn name(&self) -> String {
        let depth = if self.bits > 8 { format!("{}le", self.bits) } else { String::new() };
        format!("yuv{}{}p{depth}", if self.has_alpha { "a" } else { "" }, ["444", "422", "420"][self.sampling()])
    }

    /// The four bytes by which a file names it.
    pub(super) fn tag(&self) -> [u8; 4] {
        match (self.bits, self.has_alpha) {
            (8, false) => *[b"444P", b"Y42B", b"I420"][self.sampling()],
            (bits, has_alpha) => [b'Y', b'3' + u8::from(has_alpha), [0, 10, 11][self.sampling()], bits],
        }
    }

    pub fn bytes(&self, size: [u32; 2]) -> usize {
        let chroma = [0, 1].map(|axis| size[axis].div_ceil(1 + u32::from(self.is_halved[axis])) as usize);
        let samples =
            (1 + usize::from(self.has_alpha)) * size[0] as usize * size[1] as usize + 2 * chroma[0] * chroma[1];
        samples * usize::from(self.bits.div_ceil(8))
    }
}
