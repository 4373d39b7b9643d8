//! PNG. Palettes and depths under eight bits are expanded; of an animation, the default image is read.

use std::io::{BufRead, Seek};

use anyhow::Context;
use png::{BitDepth, ColorType};

use super::picture::Channels;
use super::{Picture, Precision, Shape, Tags};

const DAMAGED: &str = "damaged PNG";

pub(super) fn read(file: impl BufRead + Seek, admit: impl Fn(Shape) -> anyhow::Result<()>) -> anyhow::Result<Picture> {
    let mut decoder = png::Decoder::new(file);
    decoder.set_transformations(png::Transformations::EXPAND);
    decoder.set_ignore_text_chunk(true);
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
    let (from, to) = (reader.info(), &mut tags.png);
    to.srgb = from.srgb;
    to.source_gamma = from.gama_chunk;
    to.source_chromaticities = from.chrm_chunk;
    to.icc_profile = from.icc_profile.clone();
    to.coding_independent_code_points = from.coding_independent_code_points;
    to.exif_metadata = from.exif_metadata.clone();

    if precision == Precision::U8 {
        return Picture::gather(shape, tags, |pixel, channel| stored[pixel * count + channel]);
    }
    let (stored, _) = stored.as_chunks();
    Picture::gather(shape, tags, |pixel, channel| u16::from_be_bytes(stored[pixel * count + channel]))
}

/// Floats are clamped to 0 to 1 and stored in 16 bits.
pub(super) fn encode(picture: &Picture) -> anyhow::Result<Vec<u8>> {
    let channels = picture.channels_to_write();
    let places = channels.places();
    let mut info = (*picture.tags.png).clone();
    (info.width, info.height) = (picture.shape.width, picture.shape.height);
    info.color_type =
        [ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba][places.len() - 1];
    // A profile is for grey or for colour, and a CMYK JPEG's is for neither.
    let space: &[u8] = if channels.colour { b"RGB " } else { b"GRAY" };
    info.icc_profile.take_if(|profile| profile.get(16..20) != Some(space));

    let stored: Vec<u8>;
    (info.bit_depth, stored) = match picture.shape.precision {
        Precision::U8 => (BitDepth::Eight, picture.samples::<u8>(places).collect()),
        _ => (BitDepth::Sixteen, picture.samples(places).flat_map(u16::to_be_bytes).collect()),
    };

    let code_points = info.coding_independent_code_points;
    let mut file = Vec::new();
    let mut encoder = png::Encoder::with_info(&mut file, info)?;
    encoder.set_compression(png::Compression::Fast);
    let mut writer = encoder.write_header()?;
    if let Some(points) = code_points {
        let full_range = u8::from(points.is_video_full_range_image);
        let chunk = [points.color_primaries, points.transfer_function, points.matrix_coefficients, full_range];
        writer.write_chunk(png::chunk::cICP, &chunk)?;
    }
    writer.write_image_data(&stored)?;
    writer.finish()?;
    Ok(file)
}
