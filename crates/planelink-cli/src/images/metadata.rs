//! What a photograph says of itself, in a form that every kind of file can be given.

use std::io::Cursor;

use exif::{Field, In, Rational, Tag, Value};

use super::directory::{Directories, HEIGHT, ORIENTATION, WIDTH};

const EXIF_DIRECTORY: u16 = 0x8769;
/// Those of a TIFF's own directory that describe the photograph, and not how its pixels are stored.
const DESCRIPTIONS: [Tag; 7] =
    [Tag::ImageDescription, Tag::Make, Tag::Model, Tag::Software, Tag::DateTime, Tag::Artist, Tag::Copyright];

#[derive(Clone, Default)]
pub struct Metadata {
    pub profile: Option<Vec<u8>>,
    /// As a TIFF file of its own.
    pub exif: Option<Vec<u8>>,
    pub xmp: Option<Vec<u8>>,
    /// As a JPEG holds it.
    pub iptc: Option<Vec<u8>>,
    /// Pixels to an inch, across and down.
    pub resolution: Option<[f64; 2]>,
}

/// A broken maker's note says nothing against the rest.
fn parsed(exif: Vec<u8>) -> Option<exif::Exif> {
    exif::Reader::new().continue_on_error(true).read_raw(exif).or_else(|error| error.distill_partial_result(drop)).ok()
}

/// The fields of EXIF data or of a TIFF file that hold for any copy of the picture.
pub fn descriptions(tiff: Vec<u8>) -> Vec<Field> {
    let is_kept = |field: &&Field| {
        let describes = field.tag.context() != exif::Context::Tiff || DESCRIPTIONS.contains(&field.tag);
        describes && field.ifd_num == In::PRIMARY && !matches!(field.value, Value::Unknown(..))
    };
    parsed(tiff).iter().flat_map(exif::Exif::fields).filter(is_kept).cloned().collect()
}

pub fn exif_of(fields: &[Field]) -> Option<Vec<u8>> {
    let (mut writer, mut bytes) = (exif::experimental::Writer::new(), Cursor::new(Vec::new()));
    fields.iter().for_each(|field| writer.push_field(field));
    writer.write(&mut bytes, true).ok().map(|()| bytes.into_inner())
}

impl Metadata {
    /// Some files keep the mark that a JPEG has before it.
    pub fn set_exif(&mut self, exif: Option<&[u8]>) {
        self.exif = exif.map(|exif| exif.strip_prefix(b"Exif\0\0").unwrap_or(exif).to_vec());
        let Some(fields) = self.exif.clone().and_then(parsed) else { return };
        let value = |tag| fields.get_field(tag, In::PRIMARY).map(|field| &field.value);
        let unit = if value(Tag::ResolutionUnit).and_then(|unit| unit.get_uint(0)) == Some(3) { 2.54 } else { 1.0 };
        if let [Some(Value::Rational(across)), Some(Value::Rational(down))] =
            [Tag::XResolution, Tag::YResolution].map(value)
        {
            let given =
                across.first().zip(down.first()).map(|(across, down)| [across, down].map(|side| side.to_f64() * unit));
            self.resolution = self.resolution.or(given.filter(|sides| sides.iter().all(|side| side.is_normal())));
        }
    }

    /// EXIF's number for how the stored picture must be turned.
    pub fn orientation(&mut self) -> Option<usize> {
        let exif = Directories::new(self.exif.as_mut()?);
        exif.get(exif.first()?, ORIENTATION)
    }

    /// Says that the picture has been turned upright. Its thumbnail has not been, and so is dropped.
    pub fn mark_upright(&mut self) {
        if let Some(mut exif) = self.exif.as_deref_mut().map(Directories::new)
            && let Some(first) = exif.first()
        {
            exif.set(first, ORIENTATION, 1);
            exif.cut_after(first);
        }
        const NAME: &[u8] = b"tiff:Orientation";
        if let Some(xmp) = &mut self.xmp
            && let Some(at) = xmp.windows(NAME.len()).position(|name| name == NAME)
        {
            xmp[at + NAME.len()..]
                .iter_mut()
                .take(4)
                .filter(|byte| byte.is_ascii_digit())
                .for_each(|digit| *digit = b'1');
        }
    }

    /// For a picture that now has this size.
    pub fn exif_for(&self, width: u32, height: u32) -> Option<Vec<u8>> {
        let mut bytes = self.exif.clone()?;
        let mut exif = Directories::new(&mut bytes);
        let first = exif.first()?;
        let inner =
            exif.get(first, EXIF_DIRECTORY).map(|inner| (inner, [Tag::PixelXDimension.1, Tag::PixelYDimension.1]));
        for (directory, [across, down]) in inner.into_iter().chain([(first, [WIDTH, HEIGHT])]) {
            exif.set(directory, across, width as usize);
            exif.set(directory, down, height as usize);
        }
        Some(bytes)
    }

    /// A profile is for grey or for colour.
    pub fn profile_for(&self, has_colour: bool) -> Option<&[u8]> {
        self.profile
            .as_deref()
            .filter(|profile| profile.get(16..20) == Some(if has_colour { b"RGB " } else { b"GRAY" }))
    }

    pub fn resolution_fields(&self, ifd_num: In) -> Vec<Field> {
        let Some([across, down]) = self.resolution else { return Vec::new() };
        let fraction = |side: f64| Value::Rational(vec![Rational { num: (side * 1000.0).round() as u32, denom: 1000 }]);
        let values = [fraction(across), fraction(down), Value::Short(vec![2])];
        let tags = [Tag::XResolution, Tag::YResolution, Tag::ResolutionUnit];
        tags.into_iter().zip(values).map(|(tag, value)| Field { tag, ifd_num, value }).collect()
    }
}
