//! An image in memory, laid out as its texture is: always four channels.

use anyhow::Context;
use half::f16;

use super::metadata::Metadata;

/// Of a frame of an animation.
#[derive(Clone, Copy, Default)]
pub struct Timing {
    /// How long the frame is shown.
    pub microseconds: u64,
    /// How often all are shown, or 0 for no end.
    pub plays: u16,
}

/// The type of one channel of one pixel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precision {
    U8,
    U16,
    F16,
    F32,
}

impl Precision {
    pub fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::U16 | Self::F16 => 2,
            Self::F32 => 4,
        }
    }

    /// The value of the sample that `bytes` starts with.
    fn value(self, bytes: &[u8]) -> f32 {
        match self {
            Self::U8 => u8::read(bytes).value(),
            Self::U16 => u16::read(bytes).value(),
            Self::F16 => f16::read(bytes).value(),
            Self::F32 => f32::read(bytes),
        }
    }
}

/// The Rust type of a [`Precision`]. Integers stand for 0 to 1.
pub trait Sample: bytemuck::Pod + Send + Sync {
    const PRECISION: Precision;

    fn value(self) -> f32;

    fn nearest(value: f32) -> Self;

    /// The sample that `bytes` starts with, wherever that is aligned.
    fn read(bytes: &[u8]) -> Self {
        bytemuck::pod_read_unaligned(&bytes[..size_of::<Self>()])
    }
}

macro_rules! sample {
    ($type:ty, $precision:ident, $value:expr, $nearest:expr) => {
        impl Sample for $type {
            const PRECISION: Precision = Precision::$precision;

            fn value(self) -> f32 {
                $value(self)
            }

            fn nearest(value: f32) -> Self {
                $nearest(value)
            }
        }
    };
}

// A cast to an integer saturates, and takes NaN to zero.
sample!(u8, U8, |sample| f32::from(sample) / 255.0, |value| (value * 255.0 + 0.5) as u8);
sample!(u16, U16, |sample| f32::from(sample) / 65535.0, |value| (value * 65535.0 + 0.5) as u16);
sample!(f16, F16, f16::to_f32, f16::from_f32);
sample!(f32, F32, std::convert::identity, std::convert::identity);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub width: u32,
    pub height: u32,
    pub precision: Precision,
}

impl Shape {
    pub fn texel_bytes(self) -> usize {
        4 * self.precision.bytes()
    }

    pub fn bytes(self) -> u64 {
        (u64::from(self.width) * u64::from(self.height)).saturating_mul(self.texel_bytes() as u64)
    }

    /// Zeroed texels, or an error where an ordinary allocation would abort.
    pub fn allocate(self) -> anyhow::Result<Vec<u8>> {
        let texels = usize::try_from(self.bytes()).ok().and_then(|bytes| bytemuck::try_zeroed_vec(bytes).ok());
        texels.with_context(|| format!("not enough memory for {}×{} pixels", self.width, self.height))
    }
}

/// The channels that a file stores.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Channels {
    /// Red, green and blue, and not grey.
    pub colour: bool,
    pub alpha: bool,
}

impl Channels {
    /// Where each stored channel is in a texel.
    pub(super) fn places(self) -> &'static [usize] {
        match (self.colour, self.alpha) {
            (false, false) => &[0],
            (false, true) => &[0, 3],
            (true, false) => &[0, 1, 2],
            (true, true) => &[0, 1, 2, 3],
        }
    }
}

/// What a file says of its pixels, carried over so that the result looks as the input does.
#[derive(Clone)]
pub struct Tags {
    pub(super) channels: Channels,
    pub(super) metadata: Metadata,
    /// Of a frame of an animation.
    pub timing: Option<Timing>,
    /// What only a PNG says: its curves and its texts.
    pub(super) png: Box<png::Info<'static>>,
    pub(super) exr: Option<Box<super::exr_file::Attributes>>,
    /// It has two channels that are no grey and alpha, as motion vectors do. They are red and green, and blue is 0.
    pub(super) is_pair: bool,
    /// Of a video: its primaries and its transfer function, as ITU-T H.273 numbers them.
    pub code_points: Option<[u8; 2]>,
    /// Channels and parts of the file that are not in the picture.
    pub left_out: Vec<String>,
}

impl Tags {
    pub(super) fn new(channels: Channels) -> Self {
        let (metadata, png, left_out) = Default::default();
        Self { channels, metadata, timing: None, png, exr: None, is_pair: false, code_points: None, left_out }
    }

    /// The value `colour_space`, as docs/attach.md lists it.
    pub fn colour_space(&self) -> f32 {
        let of_png =
            self.png.coding_independent_code_points.map(|points| [points.color_primaries, points.transfer_function]);
        match self.code_points.or(of_png) {
            Some([_, 16]) => 2.0,
            Some([_, 18]) => 3.0,
            Some([9, 8]) => 5.0,
            Some([_, 8]) => 1.0,
            Some([12, _]) => 4.0,
            _ if self.exr.is_some() => 1.0,
            _ => 0.0,
        }
    }

    /// A PNG of the frame says which colours it has, unless those are the usual ones.
    pub fn of_video(code_points @ [color_primaries, transfer_function]: [u8; 2]) -> Self {
        let mut tags = Self { code_points: Some(code_points), ..Self::new(Channels { colour: true, alpha: false }) };
        let points = png::CodingIndependentCodePoints {
            color_primaries,
            transfer_function,
            matrix_coefficients: 0,
            is_video_full_range_image: true,
        };
        tags.png.coding_independent_code_points = Some(points).filter(|_| code_points != [1, 1]);
        tags
    }
}

pub struct Picture {
    pub shape: Shape,
    /// RGBA in this machine's byte order, with no padding. Grey is in all three colours, and absent alpha is one.
    pub texels: Vec<u8>,
    pub tags: Tags,
}

impl Picture {
    /// Builds a picture from a file's channels. `sample` takes the index of a pixel and that of a stored channel.
    pub(super) fn gather<S: Sample>(
        shape: Shape,
        tags: Tags,
        sample: impl Fn(usize, usize) -> S,
    ) -> anyhow::Result<Self> {
        debug_assert_eq!(shape.precision, S::PRECISION);
        let Channels { colour, alpha } = tags.channels;
        let (last, one) = (tags.channels.places().len() - 1, S::nearest(1.0));
        let mut texels = shape.allocate()?;
        for (pixel, texel) in texels.chunks_exact_mut(size_of::<[S; 4]>()).enumerate() {
            let [r, g, b] = [0, 1, 2].map(|channel| sample(pixel, if colour { channel } else { 0 }));
            let a = if alpha { sample(pixel, last) } else { one };
            texel.copy_from_slice(bytemuck::cast_slice(&[r, g, b, a]));
        }
        Ok(Self { shape, texels, tags })
    }

    /// The same from samples of the shape's precision. `place` counts in those, and a channel that has none is 0.
    pub(super) fn gather_bytes(
        shape: Shape,
        tags: Tags,
        bytes: &[u8],
        place: impl Fn(usize, usize) -> Option<usize>,
    ) -> anyhow::Result<Self> {
        fn sample<S: Sample>(bytes: &[u8], place: Option<usize>) -> S {
            place.map_or(S::zeroed(), |place| S::read(&bytes[place * size_of::<S>()..]))
        }
        match shape.precision {
            Precision::U8 => Self::gather(shape, tags, |pixel, channel| sample::<u8>(bytes, place(pixel, channel))),
            Precision::U16 => Self::gather(shape, tags, |pixel, channel| sample::<u16>(bytes, place(pixel, channel))),
            Precision::F16 => Self::gather(shape, tags, |pixel, channel| sample::<f16>(bytes, place(pixel, channel))),
            Precision::F32 => Self::gather(shape, tags, |pixel, channel| sample::<f32>(bytes, place(pixel, channel))),
        }
    }

    /// For a file that can have any channels. A pair stays one unless a kernel has made more.
    pub(super) fn places_to_write(&self) -> &'static [usize] {
        let (places, precision) = (self.channels_to_write().places(), self.shape.precision);
        let has_no_blue = || self.pixels().all(|texel| precision.value(&texel[2 * precision.bytes()..]) == 0.0);
        if self.tags.is_pair && places.len() == 3 && has_no_blue() { &[0, 1] } else { places }
    }

    pub(super) fn pixels(&self) -> impl Iterator<Item = &[u8]> {
        self.texels.chunks_exact(self.shape.texel_bytes())
    }

    /// The samples at `places` in every texel: bit for bit at the picture's own precision, and else the nearest.
    pub(super) fn samples<S: Sample>(&self, places: &[usize]) -> impl Iterator<Item = S> {
        let precision = self.shape.precision;
        let stored = self.pixels().flat_map(move |texel| places.iter().map(move |at| &texel[at * precision.bytes()..]));
        stored.map(move |bytes| match precision == S::PRECISION {
            true => S::read(bytes),
            false => S::nearest(precision.value(bytes)),
        })
    }

    /// Turns it as EXIF's number for an orientation says.
    pub(super) fn upright(mut self, orientation: Option<usize>) -> anyhow::Result<Self> {
        let Some(orientation @ 2..=8) = orientation else { return Ok(self) };
        let (width, height, bytes) = (self.shape.width as usize, self.shape.height as usize, self.shape.texel_bytes());
        if orientation >= 5 {
            (self.shape.width, self.shape.height) = (self.shape.height, self.shape.width);
            self.tags.metadata.resolution.iter_mut().for_each(|sides| sides.reverse());
        }
        let (mut texels, across) = (self.shape.allocate()?, self.shape.width as usize);
        for (pixel, texel) in texels.chunks_exact_mut(bytes).enumerate() {
            let (x, y) =
                if orientation >= 5 { (pixel / across, pixel % across) } else { (pixel % across, pixel / across) };
            let x = if matches!(orientation, 2 | 3 | 7 | 8) { width - 1 - x } else { x };
            let y = if matches!(orientation, 3 | 4 | 6 | 7) { height - 1 - y } else { y };
            texel.copy_from_slice(&self.texels[(y * width + x) * bytes..][..bytes]);
        }
        self.tags.metadata.mark_upright();
        Ok(Self { texels, ..self })
    }

    /// Its texels in 8 or 16 bits, little-endian, as a video takes them.
    pub fn into_integers(self, is_deep: bool) -> Vec<u8> {
        match (self.shape.precision, is_deep) {
            (Precision::U8, false) | (Precision::U16, true) => self.texels,
            (_, false) => self.samples::<u8>(&[0, 1, 2, 3]).collect(),
            (_, true) => self.samples(&[0, 1, 2, 3]).flat_map(u16::to_le_bytes).collect(),
        }
    }

    pub fn is_opaque(&self) -> bool {
        let precision = self.shape.precision;
        // A filter's weights sum to one only within rounding.
        let tolerance = if precision == Precision::F16 { 1e-3 } else { 1e-5 };
        self.pixels().all(|texel| (precision.value(&texel[3 * precision.bytes()..]) - 1.0).abs() < tolerance)
    }

    /// The input's channels, and colour or alpha besides where a kernel has made some.
    pub(super) fn channels_to_write(&self) -> Channels {
        let size = self.shape.precision.bytes();
        let is_grey = |texel: &[u8]| texel[..2 * size] == texel[size..3 * size];
        Channels {
            colour: self.tags.channels.colour || !self.pixels().all(is_grey),
            alpha: self.tags.channels.alpha || !self.is_opaque(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn channels_widen_only_to_keep_what_a_kernel_made() {
        let shape = Shape { width: 2, height: 1, precision: Precision::U16 };
        let grey = Channels { colour: false, alpha: false };
        let mut picture = Picture::gather(shape, Tags::new(grey), |pixel, _| 1000 + pixel as u16).unwrap();
        assert_eq!(picture.channels_to_write(), grey);
        picture.texels[14] ^= 1;
        assert_eq!(picture.channels_to_write(), Channels { colour: false, alpha: true });
        picture.texels[12] ^= 1;
        assert_eq!(picture.channels_to_write(), Channels { colour: true, alpha: true });
    }

    #[test]
    fn every_integer_sample_survives_a_trip_through_its_value() {
        assert!((0..=u8::MAX).all(|sample| u8::nearest(sample.value()) == sample));
        assert!((0..=u16::MAX).all(|sample| u16::nearest(sample.value()) == sample));
        assert_eq!([f32::NAN, -1.0, 2.0].map(u8::nearest), [0, 0, 255]);
    }
}
