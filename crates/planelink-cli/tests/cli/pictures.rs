//! Makes and reads image files, without the command's own code.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use exr::prelude::{AnyChannel, AnyChannels, FlatSamples, Image, ReadChannels, ReadLayers, WritableImage};
use png::{BitDepth, ColorType};

/// Bytes that differ from place to place, and from seed to seed.
pub fn noise(length: usize, seed: u64) -> Vec<u8> {
    let step =
        |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407));
    std::iter::successors(Some(seed), step).skip(2).take(length).map(|state| (state >> 56) as u8).collect()
}

#[derive(Clone, Debug, PartialEq)]
pub struct Png {
    pub size: (u32, u32),
    pub colour: ColorType,
    pub depth: BitDepth,
    pub bytes: Vec<u8>,
}

impl Png {
    pub fn noise(size: (u32, u32), colour: ColorType, depth: BitDepth, seed: u64) -> Self {
        let row = (size.0 as usize * colour.samples() * depth as usize).div_ceil(8);
        Self { size, colour, depth, bytes: noise(row * size.1 as usize, seed) }
    }

    pub fn small(seed: u64) -> Self {
        Self::noise((9, 5), ColorType::Rgb, BitDepth::Eight, seed)
    }

    pub fn write(&self, path: impl AsRef<Path>) {
        self.write_with(path, |_| {});
    }

    pub fn write_with(&self, path: impl AsRef<Path>, adjust: impl FnOnce(&mut png::Info)) {
        let mut info = png::Info::with_size(self.size.0, self.size.1);
        (info.color_type, info.bit_depth) = (self.colour, self.depth);
        adjust(&mut info);
        let mut writer = png::Encoder::with_info(File::create(path).unwrap(), info).unwrap().write_header().unwrap();
        writer.write_image_data(&self.bytes).unwrap();
    }

    #[track_caller]
    pub fn read(path: impl AsRef<Path>) -> Self {
        let mut reader = png::Decoder::new(BufReader::new(File::open(path).unwrap())).read_info().unwrap();
        let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
        let frame = reader.next_frame(&mut bytes).unwrap();
        Self { size: (frame.width, frame.height), colour: frame.color_type, depth: frame.bit_depth, bytes }
    }

    pub fn samples(&self) -> Vec<u32> {
        let size = if self.depth == BitDepth::Sixteen { 2 } else { 1 };
        self.bytes.chunks(size).map(|bytes| bytes.iter().fold(0, |sum, &byte| sum << 8 | u32::from(byte))).collect()
    }
}

/// Channels in the order of their names, each with the bits of its samples.
#[derive(Debug, PartialEq)]
pub struct Exr {
    pub size: (usize, usize),
    pub half: bool,
    pub channels: Vec<(String, Vec<u32>)>,
}

impl Exr {
    /// Any bits at all: NaNs, infinities and denormals too.
    pub fn noise(size: (usize, usize), half: bool, names: &[&str]) -> Self {
        let channels = names.iter().zip(1..).map(|(&name, seed)| {
            let bytes = noise(size.0 * size.1 * 4, seed);
            let awkward = [0x7fa1_2345, 0xffc5_4321, 0x0001_0001, 0x8000_0000, 0x7f80_0000, 0x7c01_0000, 0x0000_0001];
            let words = awkward.into_iter().chain(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes));
            (name.to_owned(), words.take(size.0 * size.1).map(|word| if half { word >> 16 } else { word }).collect())
        });
        Self { size, half, channels: channels.collect() }
    }

    /// Ordinary high-dynamic-range values, from 4 to 8.
    pub fn bright(size: (usize, usize), half: bool, names: &[&str]) -> Self {
        let mut image = Self::noise(size, half, names);
        let (keep, four) = if half { (0x3ff, 0x4400) } else { (0x7f_ffff, 0x4080_0000) };
        image.channels.iter_mut().flat_map(|(_, bits)| bits).for_each(|bits| *bits = *bits & keep | four);
        image
    }

    pub fn write(&self, path: impl AsRef<Path>) {
        let channels = self.channels.iter().map(|(name, bits)| {
            let samples = match self.half {
                true => FlatSamples::F16(bits.iter().map(|&bits| half::f16::from_bits(bits as u16)).collect()),
                false => FlatSamples::F32(bits.iter().copied().map(f32::from_bits).collect()),
            };
            AnyChannel::new(name.as_str(), samples)
        });
        Image::from_channels(self.size, AnyChannels::sort(channels.collect())).write().to_file(path).unwrap();
    }

    #[track_caller]
    pub fn read(path: impl AsRef<Path>) -> Self {
        let reader = exr::prelude::read().no_deep_data().largest_resolution_level().all_channels();
        let layer = reader.first_valid_layer().all_attributes().pedantic().from_file(path).unwrap().layer_data;
        let list = &layer.channel_data.list;
        let channels = list.iter().map(|channel| {
            let bits = match &channel.sample_data {
                FlatSamples::F16(samples) => samples.iter().map(|sample| sample.to_bits().into()).collect(),
                FlatSamples::F32(samples) => samples.iter().map(|sample| sample.to_bits()).collect(),
                FlatSamples::U32(_) => panic!("integer samples"),
            };
            (channel.name.to_string(), bits)
        });
        Self {
            size: layer.size.into(),
            half: matches!(list[0].sample_data, FlatSamples::F16(_)),
            channels: channels.collect(),
        }
    }

    pub fn samples(&self) -> Vec<u32> {
        self.channels.iter().flat_map(|(_, bits)| bits).copied().collect()
    }
}

/// The largest difference between two lists of samples, in steps of their format.
#[track_caller]
pub fn steps_apart(first: &[u32], second: &[u32]) -> u32 {
    assert_eq!(first.len(), second.len());
    first.iter().zip(second).map(|(&first, &second)| first.abs_diff(second)).max().unwrap()
}
