//! NumPy's `.npy`, and any image as such an array.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriterBuilder};
use planelink_capture::ValueType;

use super::picture::{Channels, Sample};
use super::{Container, Picture, Precision, Shape, Tags};

const DAMAGED: &str = "damaged or unsupported .npy";
const MOST_BYTES: u64 = 4 << 30;

/// Values in row-major order, little-endian.
#[derive(Clone)]
pub struct Array {
    pub kind: ValueType,
    pub shape: Vec<u64>,
    pub bytes: Vec<u8>,
    /// Its integers stand for 0 to 1.
    is_image: bool,
}

impl Array {
    /// `None` for a file that is neither an array nor an image.
    pub fn of_file(path: &Path) -> anyhow::Result<Option<Self>> {
        let admit = |shape: Shape| {
            ensure!(shape.bytes() <= MOST_BYTES, "the image takes more than {} GiB", MOST_BYTES >> 30);
            Ok(())
        };
        Ok(match Container::of_content(path).ok().flatten() {
            None => None,
            Some(Container::Npy) => Some(Self::read(BufReader::new(File::open(path)?), |_| Ok(()))?),
            Some(_) => Some(Self::of_picture(&super::read(path, admit)?)),
        })
    }

    /// `admit` sees it with no bytes yet.
    fn read(mut file: impl Read, admit: impl FnOnce(&Self) -> anyhow::Result<()>) -> anyhow::Result<Self> {
        let header = NpyHeader::from_reader(&mut file).context(DAMAGED)?;
        let DType::Plain(stored_type) = header.dtype() else { bail!("the .npy holds records, and not numbers") };
        let letter = match stored_type.type_char() {
            TypeChar::Bool | TypeChar::Uint => 'u',
            TypeChar::Int => 'i',
            TypeChar::Float => 'f',
            _ => '?',
        };
        let kind = format!("{letter}{}", stored_type.size_field().saturating_mul(8)).parse();
        let kind: ValueType =
            kind.ok().with_context(|| format!("the .npy holds {stored_type}, and not integers or floats"))?;
        let mut array = Self { kind, shape: header.shape().to_vec(), bytes: Vec::new(), is_image: false };
        let size = array.shape.iter().try_fold(kind.size() as u64, |size, side| size.checked_mul(*side));
        let size = size
            .filter(|size| *size <= MOST_BYTES)
            .with_context(|| format!("the .npy takes more than {} GiB", MOST_BYTES >> 30))?;
        admit(&array)?;
        file.take(size).read_to_end(&mut array.bytes)?;
        ensure!(array.bytes.len() as u64 == size, "{DAMAGED}: it ends too soon");
        if stored_type.endianness() == Endianness::Big {
            array.bytes.chunks_exact_mut(kind.size()).for_each(<[u8]>::reverse);
        }
        if header.order() == Order::Fortran {
            let stored = |mut index: u64| {
                let coordinates = array.shape.iter().rev().map(|side| {
                    let at = index % side;
                    index /= side;
                    (at, side)
                });
                coordinates.fold(0, |place, (at, side)| place * side + at) as usize
            };
            let values =
                (0..size / kind.size() as u64).map(|index| &array.bytes[stored(index) * kind.size()..][..kind.size()]);
            array.bytes = values.flatten().copied().collect();
        }
        Ok(array)
    }

    fn of_picture(picture: &Picture) -> Self {
        let (places, Shape { width, height, precision }) = (picture.places_to_write(), picture.shape);
        let values = picture.texels.chunks_exact(4 * precision.bytes()).flat_map(|texel| {
            places.iter().flat_map(move |place| &texel[place * precision.bytes()..][..precision.bytes()])
        });
        let kind = match precision {
            Precision::U8 => ValueType::U8,
            Precision::U16 => ValueType::U16,
            Precision::F16 => ValueType::F16,
            Precision::F32 => ValueType::F32,
        };
        Self {
            kind,
            shape: vec![height.into(), width.into(), places.len() as u64],
            bytes: values.copied().collect(),
            is_image: true,
        }
    }

    /// A raw file, as values of this array's type and, if there are as many, its shape.
    pub fn like(&self, path: &Path) -> anyhow::Result<Self> {
        let file = path.metadata().with_context(|| path.display().to_string())?;
        let is_whole = file.is_file() && file.len() <= MOST_BYTES && file.len().is_multiple_of(self.kind.size() as u64);
        ensure!(is_whole, "{}: it is not an image, an array, or a file of {} values", path.display(), self.kind);
        let bytes = std::fs::read(path).with_context(|| path.display().to_string())?;
        let shape = if bytes.len() == self.bytes.len() {
            self.shape.clone()
        } else {
            vec![(bytes.len() / self.kind.size()) as u64]
        };
        Ok(Self { shape, bytes, ..*self })
    }

    /// Its shape without the sides of 1, which change nothing.
    pub fn sides(&self) -> Vec<u64> {
        self.shape.iter().copied().filter(|side| *side != 1).collect()
    }

    /// Where the types differ, both become floats. Beside an image, 8- and 16-bit integers stand for 0 to 1.
    pub fn in_one_type(both: [Self; 2]) -> [Self; 2] {
        if both[0].kind == both[1].kind {
            return both;
        }
        let has_image = both.iter().any(|array| array.is_image);
        let is_narrow = both.iter().all(|array| array.kind.size() < 4 || array.kind == ValueType::F32);
        both.map(|array| {
            let one = match array.kind {
                ValueType::U8 if has_image => 255.0,
                ValueType::U16 if has_image => 65535.0,
                _ => 1.0,
            };
            let values = array.bytes.chunks_exact(array.kind.size()).map(|bytes| array.kind.value(bytes) / one);
            let (kind, bytes) = match is_narrow {
                true => (ValueType::F32, values.flat_map(|value| (value as f32).to_le_bytes()).collect()),
                false => (ValueType::F64, values.flat_map(f64::to_le_bytes).collect()),
            };
            Self { kind, bytes, ..array }
        })
    }

    fn is_planar(&self) -> bool {
        matches!(self.shape[..], [1..=4, _, (5..)] | [1, 1..=4, _, (5..)])
    }

    /// Its height, width and channels.
    pub fn as_image(&self) -> anyhow::Result<[u64; 3]> {
        match self.shape[..] {
            [channels, height, width] | [1, channels, height, width] if self.is_planar() => {
                Ok([height, width, channels])
            }
            [height, width, channels @ 1..=4] | [1, height, width, channels @ 1..=4] => Ok([height, width, channels]),
            [height, width] => Ok([height, width, 1]),
            _ => bail!("the .npy has the shape {:?}, and not H×W, H×W×C or C×H×W with 1 to 4 channels", self.shape),
        }
    }

    fn picture_shape(&self) -> anyhow::Result<Shape> {
        let precision = match self.kind {
            ValueType::U8 => Precision::U8,
            ValueType::U16 => Precision::U16,
            ValueType::F16 => Precision::F16,
            ValueType::F32 | ValueType::F64 => Precision::F32,
            other => bail!("the .npy holds {other}, and not u8, u16 or floats"),
        };
        let [height, width, _] = self.as_image()?.map(|side| side.try_into().unwrap_or(u32::MAX));
        Ok(Shape { width, height, precision })
    }
}

pub(super) fn read_picture(file: impl Read, admit: impl Fn(Shape) -> anyhow::Result<()>) -> anyhow::Result<Picture> {
    let mut array = Array::read(file, |array| admit(array.picture_shape()?))?;
    let (shape, [height, width, count]) = (array.picture_shape()?, array.as_image()?.map(|side| side as usize));
    if array.kind == ValueType::F64 {
        array.bytes =
            array.bytes.chunks_exact(8).flat_map(|bytes| (array.kind.value(bytes) as f32).to_le_bytes()).collect();
    }
    let mut tags = Tags::new(Channels { colour: count > 1, alpha: count == 4 });
    tags.is_pair = count == 2;
    let [step, channel_step] = if array.is_planar() { [1, width * height] } else { [count, 1] };
    Picture::gather_bytes(shape, tags, &array.bytes, |pixel, channel| {
        (channel < count).then(|| pixel * step + channel * channel_step)
    })
}

/// As height × width × channels.
pub(super) fn encode(picture: &Picture) -> anyhow::Result<Vec<u8>> {
    fn of<S: Sample + npyz::AutoSerialize>(picture: &Picture) -> anyhow::Result<Vec<u8>> {
        let (places, mut file) = (picture.places_to_write(), Vec::new());
        let shape = [picture.shape.height.into(), picture.shape.width.into(), places.len() as u64];
        let mut writer = npyz::WriteOptions::<S>::new().default_dtype().shape(&shape).writer(&mut file).begin_nd()?;
        writer.extend(picture.samples::<S>(places))?;
        writer.finish()?;
        Ok(file)
    }
    match picture.shape.precision {
        Precision::U8 => of::<u8>(picture),
        Precision::U16 => of::<u16>(picture),
        Precision::F16 => of::<half::f16>(picture),
        Precision::F32 => of::<f32>(picture),
    }
}
