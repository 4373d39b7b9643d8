//! TIFF, with all of its pages.

use std::collections::HashSet;
use std::io::{Cursor, Write};

use anyhow::{Context, bail};
use exif::{Field, In, Value};
use image::ImageFormat;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::Tag;

use super::directory::{Directories, ORIENTATION};
use super::metadata::{descriptions, exif_of};
use super::picture::{Channels, Sample};
use super::{Picture, Precision, Shape, Tags, inks, other_file};

const DAMAGED: &str = "damaged or unsupported TIFF";
const KIND: u16 = 254;
const PHOTOMETRIC: u16 = 262;
const XMP: u16 = 700;
const PROFILE: u16 = 34_675;
const MOST_PAGES: usize = 0xffff;

/// Where the directory of each page is. Smaller copies of a page are none.
pub(super) fn pages(file: &mut [u8]) -> Vec<usize> {
    let (file, mut seen) = (Directories::new(file), HashSet::new());
    let all = std::iter::successors(file.first(), |page| file.next(*page)).take_while(|page| seen.insert(*page));
    let all = Vec::from_iter(all.take(MOST_PAGES));
    let pages = Vec::from_iter(all.iter().copied().filter(|page| file.get(*page, KIND).unwrap_or(0) & 1 == 0));
    if pages.is_empty() { all } else { pages }
}

/// The libraries read a file's first page, so `file` is changed to start with this one.
pub(super) fn read(
    file: &mut [u8],
    page: usize,
    admit: impl Fn(Shape) -> anyhow::Result<()>,
) -> anyhow::Result<Picture> {
    let mut directories = Directories::new(file);
    let (is_first, photometric) = (directories.first() == Some(page), directories.get(page, PHOTOMETRIC));
    let orientation = directories.get(page, ORIENTATION);
    directories.set_first(page);
    directories.cut_after(page);
    if photometric == Some(3) {
        // They take no palette, but give its numbers as grey.
        directories.set(page, PHOTOMETRIC, 1);
    }
    let mut decoder = Decoder::new(Cursor::new(&*file)).context(DAMAGED)?.with_limits(Limits::unlimited());
    let mut picture = match photometric {
        Some(3 | 5) => read_numbers(&mut decoder, photometric == Some(3), admit)?,
        _ => other_file::read(Cursor::new(&*file), ImageFormat::Tiff, admit)?,
    };
    let mut side = |tag| match decoder.get_tag(tag).ok()? {
        tiff::decoder::ifd::Value::Rational(above, below) => {
            Some(f64::from(above) / f64::from(below)).filter(|side| side.is_normal())
        }
        _ => None,
    };
    let (sides, metadata) = (side(Tag::XResolution).zip(side(Tag::YResolution)), &mut picture.tags.metadata);
    let unit = [None, None, Some(1.0), Some(2.54)]
        .get(decoder.get_tag_unsigned(Tag::ResolutionUnit).unwrap_or(2usize))
        .copied();
    metadata.resolution = sides.zip(unit.flatten()).map(|((across, down), unit)| [across * unit, down * unit]);
    metadata.xmp = decoder.get_tag_u8_vec(Tag::Unknown(XMP)).ok();
    metadata.exif = is_first.then(|| exif_of(&descriptions(file.to_vec()))).flatten();
    picture.upright(orientation)
}

/// A page of places in a palette, or of inks.
fn read_numbers(
    decoder: &mut Decoder<Cursor<&[u8]>>,
    has_palette: bool,
    admit: impl Fn(Shape) -> anyhow::Result<()>,
) -> anyhow::Result<Picture> {
    let ((width, height), kind) = (decoder.dimensions().context(DAMAGED)?, decoder.colortype().context(DAMAGED)?);
    let is_deep = kind.bit_depth() > 8;
    let shape = Shape { width, height, precision: if is_deep { Precision::U16 } else { Precision::U8 } };
    admit(shape)?;
    let (pixels, mut tags) = (width as usize * height as usize, Tags::new(Channels { colour: true, alpha: false }));
    tags.metadata.profile = decoder.get_tag_u8_vec(Tag::IccProfile).ok();
    match (kind, decoder.read_image().context(DAMAGED)?) {
        (tiff::ColorType::Gray(bits @ (1 | 2 | 4 | 8)), DecodingResult::U8(places)) if has_palette => {
            let palette = decoder
                .get_tag_u16_vec(Tag::ColorMap)
                .ok()
                .filter(|palette| palette.len() == 3 << bits)
                .context(DAMAGED)?;
            let (bits, width) = (usize::from(bits), width as usize);
            Picture::gather(shape, tags, |pixel, channel| {
                let bit = pixel / width * (width * bits).next_multiple_of(8) + pixel % width * bits;
                let place = usize::from(places.get(bit / 8).unwrap_or(&0) << (bit % 8) >> (8 - bits));
                (palette[(channel << bits) + place] >> 8) as u8
            })
        }
        (tiff::ColorType::CMYK(8), DecodingResult::U8(all)) if all.len() == 4 * pixels => {
            inks::to_picture::<u8>(shape, tags, &Vec::from_iter(all.into_iter().map(Sample::value)))
        }
        (tiff::ColorType::CMYK(16), DecodingResult::U16(all)) if all.len() == 4 * pixels => {
            inks::to_picture::<u16>(shape, tags, &Vec::from_iter(all.into_iter().map(Sample::value)))
        }
        _ => bail!("{DAMAGED}: its pixels are {kind:?}"),
    }
}

/// Each page is one strip, by Deflate. Halves become floats.
pub(super) fn encode(pages: impl Iterator<Item = Picture>) -> anyhow::Result<Vec<u8>> {
    let (mut fields, mut strips) = (Vec::new(), Vec::new());
    for (ifd_num, picture) in (0..u16::MAX).map(In).zip(pages) {
        let (channels, metadata) = (picture.channels_to_write(), &picture.tags.metadata);
        let (places, Shape { width, height, precision }) = (channels.places(), picture.shape);
        let (bits, format, stored): (u16, u16, Vec<u8>) = match precision {
            Precision::U8 => (8, 1, picture.samples::<u8>(places).collect()),
            Precision::U16 => (16, 1, picture.samples(places).flat_map(u16::to_le_bytes).collect()),
            _ => (32, 3, picture.samples(places).flat_map(f32::to_le_bytes).collect()),
        };
        let mut strip = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        strip.write_all(&stored)?;
        strips.push(strip.finish()?);
        let short = |number: u16| Some(Value::Short(vec![number]));
        let values = [
            (256, Some(Value::Long(vec![width]))),
            (257, Some(Value::Long(vec![height]))),
            (258, Some(Value::Short(vec![bits; places.len()]))),
            (259, short(8)),
            (PHOTOMETRIC, short(1 + u16::from(channels.colour))),
            (277, short(places.len() as u16)),
            (278, Some(Value::Long(vec![height]))),
            // Alpha that the colour is not multiplied by.
            (338, short(2).filter(|_| channels.alpha)),
            (339, Some(Value::Short(vec![format; places.len()]))),
            (XMP, metadata.xmp.clone().map(Value::Byte)),
            (PROFILE, metadata.profile_for(channels.colour).map(|profile| Value::Undefined(profile.to_vec(), 0))),
        ];
        let field = |(tag, value): (u16, Option<Value>)| {
            Some(Field { tag: exif::Tag(exif::Context::Tiff, tag), ifd_num, value: value? })
        };
        fields.extend(values.into_iter().filter_map(field).chain(metadata.resolution_fields(ifd_num)));
        fields.extend(
            metadata
                .exif_for(picture.shape.width, picture.shape.height)
                .into_iter()
                .flat_map(descriptions)
                .map(|field| Field { ifd_num, ..field }),
        );
    }
    let (mut writer, mut file) = (exif::experimental::Writer::new(), Cursor::new(Vec::new()));
    let strips = Vec::from_iter(strips.iter().map(|strip| [&strip[..]]));
    fields.iter().for_each(|field| writer.push_field(field));
    (0..).zip(&strips).for_each(|(page, strip)| writer.set_strips(strip, In(page)));
    writer.write(&mut file, true)?;
    Ok(file.into_inner())
}
