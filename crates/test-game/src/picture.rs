//! Pictures on the CPU, and how textures store them.

use std::path::Path;

use half::f16;

pub type Size = [u32; 2];

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Rgba16,
    Rgba32,
    Rg16,
    Rg32,
    R32,
    Depth,
}

impl Format {
    /// The channels, and the bytes of each.
    fn layout(self) -> (usize, usize) {
        match self {
            Self::Rgba16 => (4, 2),
            Self::Rgba32 => (4, 4),
            Self::Rg16 => (2, 2),
            Self::Rg32 => (2, 4),
            Self::R32 | Self::Depth => (1, 4),
        }
    }

    pub fn bytes(self) -> usize {
        self.layout().0 * self.layout().1
    }
}

#[derive(Clone)]
pub struct Picture {
    pub size: Size,
    pub texels: Vec<[f32; 4]>,
}

impl Picture {
    pub fn new(size: Size, texel: impl Fn(u32, u32) -> [f32; 4]) -> Self {
        Self { size, texels: (0..size[0] * size[1]).map(|index| texel(index % size[0], index / size[0])).collect() }
    }

    pub fn at(&self, x: u32, y: u32) -> [f32; 4] {
        self.texels[(y * self.size[0] + x) as usize]
    }

    pub fn map(mut self, change: impl Fn([f32; 4]) -> [f32; 4]) -> Self {
        self.texels.iter_mut().for_each(|texel| *texel = change(*texel));
        self
    }

    pub fn decode(bytes: &[u8], pitch: usize, size: Size, format: Format) -> Self {
        let (channels, each) = format.layout();
        Self::new(size, |x, y| {
            let numbers = bytes[y as usize * pitch + x as usize * format.bytes()..][..format.bytes()].chunks(each);
            let mut texel = [0.0; 4];
            for (number, bytes) in texel[..channels].iter_mut().zip(numbers) {
                *number = bytes
                    .try_into()
                    .map_or_else(|_| f16::from_le_bytes([bytes[0], bytes[1]]).into(), f32::from_le_bytes);
            }
            texel
        })
    }

    pub fn open(path: &Path, size: Size, format: Format) -> Self {
        Self::decode(&std::fs::read(path).unwrap(), size[0] as usize * format.bytes(), size, format)
    }

    pub fn encode(&self, bytes: &mut [u8], pitch: usize, format: Format) {
        let (channels, each) = format.layout();
        for (row, texels) in bytes.chunks_mut(pitch).zip(self.texels.chunks(self.size[0] as usize)) {
            for (place, number) in row.chunks_mut(each).zip(texels.iter().flat_map(|texel| &texel[..channels])) {
                match each {
                    2 => place.copy_from_slice(&f16::from_f32(*number).to_le_bytes()),
                    _ => place.copy_from_slice(&number.to_le_bytes()),
                }
            }
        }
    }
}

/// Rows of a texture's texels in mapped memory.
#[derive(Clone, Copy)]
pub struct Mapped {
    pub start: usize,
    pub pitch: usize,
    pub size: Size,
    pub format: Format,
}

impl Mapped {
    fn length(&self) -> usize {
        self.pitch * (self.size[1] as usize - 1) + self.size[0] as usize * self.format.bytes()
    }

    pub fn write(&self, picture: &Picture) {
        picture.encode(
            unsafe { std::slice::from_raw_parts_mut(self.start as *mut u8, self.length()) },
            self.pitch,
            self.format,
        );
    }

    pub fn read(&self) -> Picture {
        Picture::decode(
            unsafe { std::slice::from_raw_parts(self.start as *const u8, self.length()) },
            self.pitch,
            self.size,
            self.format,
        )
    }
}
