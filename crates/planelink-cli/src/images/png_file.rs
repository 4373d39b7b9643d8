//! PNG. Palettes and depths under eight bits are expanded; of an animation, the default image is read.

use std::io::{BufRead, Seek};

use anyhow::Context;
use png::{BitDepth, ColorType, PixelDimensions, Unit, text_metadata::ITXtChunk};

use super::picture::Channels;
use super::{Picture, Precision, Shape, Tags};

const DAMAGED: &str = "damaged PNG";
const XMP: &str = "XML:com.adobe.xmp";
const INCH: f64 = 0.0254;

pub(super) fn read(file: impl BufRead + Seek, admit: impl Fn(Shape) -> anyhow::Result<()>) -> anyhow::Result<Picture> {
    let mut decoder = png::Decoder::new(file);
    decoder.set_transformations(png::Transformations::EXPAND);
    let header = decoder.read_header_info().context(DAMAGED)?;
    let precision = if header.bit_depth == BitDepth::Sixteen { Precision::U16 } else { Precision::U8 };
    let shape = Shape { width: header.width, height: header.height, precision };
    admit(shape)?;

    let mut reader = decoder.read_info().context(DAMAGED)?;
    let mut stored = shape.allocate()?;
    let frame = reader.next_frame(&mut stored).context(DAMAGED)?;
    anyhow::ensure!((frame.width, frame.height) == (shape.width, shape.height), "{DAMAGED}: its sizes disagree");

    let count = frame.color_type.samples();
    let mut tags = Tags::new(Channels { colour: count >= 3, alpha: count % 2 == 0 });
    // Texts can follow the pixels. Damage there costs only them.
    let _ = reader.finish();
    let (from, to, metadata) = (reader.info(), &mut tags.png, &mut tags.metadata);
    to.srgb = from.srgb;
    to.source_gamma = from.gama_chunk;
    to.source_chromaticities = from.chrm_chunk;
    to.coding_independent_code_points = from.coding_independent_code_points;
    (to.uncompressed_latin1_text, to.compressed_latin1_text) =
        (from.uncompressed_latin1_text.clone(), from.compressed_latin1_text.clone());
    to.utf8_text = from.utf8_text.clone();
    for mut text in to.utf8_text.extract_if(.., |text| text.keyword == XMP) {
        metadata.xmp = text.decompress_text().and_then(|()| text.get_text()).ok().map(String::into_bytes);
    }
    metadata.profile = from.icc_profile.as_deref().map(<[u8]>::to_vec);
    let sides = from.pixel_dims.filter(|sides| sides.unit == Unit::Meter);
    metadata.resolution = sides.map(|sides| [sides.xppu, sides.yppu].map(|side| f64::from(side) * INCH));
    metadata.set_exif(from.exif_metadata.as_deref());

    if precision == Precision::U8 {
        return Picture::gather(shape, tags, |pixel, channel| stored[pixel * count + channel]);
    }
    let (stored, _) = stored.as_chunks();
    Picture::gather(shape, tags, |pixel, channel| u16::from_be_bytes(stored[pixel * count + channel]))
}

/// Floats are clamped to 0 to 1 and stored in 16 bits. With a count, the pictures are the frames of an animation.
pub(super) fn encode(pictures: impl Iterator<Item = Picture>, count: Option<u32>) -> anyhow::Result<Vec<u8>> {
    let mut pictures = pictures.peekable();
    let first = pictures.peek().context("it has no frames")?;
    let channels = if count.is_some() { Channels { colour: true, alpha: true } } else { first.channels_to_write() };
    let (places, metadata, is_deep) = (channels.places(), &first.tags.metadata, first.shape.precision != Precision::U8);
    let mut info = (*first.tags.png).clone();
    (info.width, info.height) = (first.shape.width, first.shape.height);
    info.color_type =
        [ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba][places.len() - 1];
    info.bit_depth = if is_deep { BitDepth::Sixteen } else { BitDepth::Eight };
    info.icc_profile = metadata.profile_for(channels.colour).map(|profile| profile.to_vec().into());
    info.exif_metadata = metadata.exif_for(first.shape.width, first.shape.height).map(Into::into);
    info.utf8_text.extend(metadata.xmp.iter().map(|xmp| ITXtChunk::new(XMP, String::from_utf8_lossy(xmp))));
    let sides = metadata.resolution.map(|sides| sides.map(|side| (side / INCH).round() as u32));
    info.pixel_dims = sides.map(|[xppu, yppu]| PixelDimensions { xppu, yppu, unit: Unit::Meter });

    let (code_points, mut file) = (info.coding_independent_code_points, Vec::new());
    let mut encoder = png::Encoder::with_info(&mut file, info)?;
    encoder.set_compression(png::Compression::Fast);
    count.map(|count| encoder.set_animated(count, first.tags.timing.unwrap_or_default().plays.into())).transpose()?;
    let mut writer = encoder.write_header()?;
    if let Some(points) = code_points {
        let full_range = u8::from(points.is_video_full_range_image);
        let chunk = [points.color_primaries, points.transfer_function, points.matrix_coefficients, full_range];
        writer.write_chunk(png::chunk::cICP, &chunk)?;
    }
    for picture in pictures {
        if let Some(timing) = picture.tags.timing.filter(|_| count.is_some()) {
            let unit = if timing.microseconds < 6_000_000 { 100 } else { 10_000 };
            writer.set_frame_delay(
                ((timing.microseconds + unit / 2) / unit).min(0xffff) as u16,
                (1_000_000 / unit) as u16,
            )?;
        }
        let stored: Vec<u8> = match is_deep {
            true => picture.samples(places).flat_map(u16::to_be_bytes).collect(),
            false => picture.samples::<u8>(places).collect(),
        };
        writer.write_image_data(&stored)?;
    }
    writer.finish()?;
    Ok(file)
}
