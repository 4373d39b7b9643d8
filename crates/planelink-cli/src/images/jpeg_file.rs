//! JPEG.

use std::io::{BufRead, Cursor, Seek};

use anyhow::{Context, anyhow, ensure};
use jpeg_encoder::{ColorType, Encoder, PixelDensity, PixelDensityUnit, SamplingFactor};
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::picture::Channels;
use super::{Picture, Precision, Shape, Tags, inks};

const END: [u8; 2] = [0xff, 0xd9];
/// A block of this many pixels takes at least one bit.
const BLOCK_PIXELS: u64 = 64;
const USUAL_QUALITY: u8 = 95;
/// What a segment can hold after its longest mark.
pub(super) const SEGMENT_BYTES: usize = 65_500;

pub(super) fn read(
    mut file: impl BufRead + Seek,
    file_bytes: u64,
    admit: impl Fn(Shape) -> anyhow::Result<()>,
) -> anyhow::Result<Picture> {
    let admit = |shape: Shape| {
        admit(shape)?;
        let Shape { width, height, .. } = shape;
        let fits = u64::from(width) * u64::from(height) <= file_bytes.saturating_mul(8 * BLOCK_PIXELS);
        ensure!(fits, "damaged JPEG: it ends too soon for {width}x{height} pixels");
        Ok(())
    };
    decode(&mut file, admit).or_else(|error| {
        if !error.is::<EndsTooSoon>() {
            return Err(error);
        }
        // If it lacks only its end marker, then what is put in before one changes nothing.
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
        let whole = bytes.strip_suffix(&END[..1]).unwrap_or(&bytes);
        let [one, other] =
            [0x00, 0xaa].map(|filler| decode(Cursor::new([whole, &[filler; 8], &END].concat()), admit).ok());
        one.filter(|one| other.is_some_and(|other| other.texels == one.texels)).ok_or(error)
    })
}

#[derive(Debug)]
struct EndsTooSoon;

impl std::fmt::Display for EndsTooSoon {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("damaged JPEG: it ends too soon")
    }
}

fn decode(file: impl BufRead + Seek, admit: impl Fn(Shape) -> anyhow::Result<()>) -> anyhow::Result<Picture> {
    // Cameras leave harmless junk among the headers, so only the pixels are read strictly. `admit` limits the size.
    let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
    let mut decoder = JpegDecoder::new_with_options(file, options.set_strict_mode(false));
    decoder.decode_headers().map_err(damaged)?;
    let (width, height) = decoder.dimensions().context("damaged JPEG: it has no size")?;

    let shape = Shape { width: width.try_into()?, height: height.try_into()?, precision: Precision::U8 };
    admit(shape)?;

    let given = decoder.input_colorspace();
    let space = given
        .filter(|space| matches!(space, ColorSpace::Luma | ColorSpace::CMYK | ColorSpace::YCCK))
        .unwrap_or(ColorSpace::RGB);
    decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(space));
    let mut stored = shape.allocate()?;
    let count = space.num_components();
    decoder.decode_into(&mut stored[..width * height * count]).map_err(damaged)?;

    let (mut tags, info) =
        (Tags::new(Channels { colour: count > 1, alpha: false }), decoder.info().unwrap_or_default());
    let unit = [None, Some(1.0), Some(2.54)].get(usize::from(info.pixel_density)).copied().flatten();
    let (metadata, sides) = (&mut tags.metadata, [info.x_density, info.y_density]);
    metadata.resolution = unit.filter(|_| !sides.contains(&0)).map(|unit| sides.map(|side| f64::from(side) * unit));
    (metadata.profile, metadata.xmp, metadata.iptc) = (decoder.icc_profile(), info.xmp_data, info.iptc_data);
    metadata.set_exif(info.exif_data.as_deref());
    let others = [
        (info.multi_picture_information, "its further pictures, such as a gain map"),
        (info.extended_xmp, "its extended XMP"),
    ];
    tags.left_out.extend(others.into_iter().filter_map(|(part, name)| part.map(|_| name.to_owned())));
    if count == 4 {
        let inks = stored.as_chunks().0.iter().flat_map(|stored| inks_of(*stored, space == ColorSpace::YCCK));
        return inks::to_picture::<u8>(shape, tags, &Vec::from_iter(inks));
    }
    Picture::gather(shape, tags, |pixel, channel| stored[pixel * count + channel])
}

/// Adobe's programs store inks as their opposites, and all others follow them. YCCK turns the first three round again.
fn inks_of(stored: [u8; 4], is_ycck: bool) -> [f32; 4] {
    let [first, second, third, black] = stored.map(|number| f32::from(number) / 255.0);
    let [blue, red] = [second, third].map(|number| number - 128.0 / 255.0);
    let coded = [first + 1.402 * red, first - 0.344_136 * blue - 0.714_136 * red, first + 1.772 * blue];
    let [cyan, magenta, yellow] = if is_ycck { coded } else { [1.0 - first, 1.0 - second, 1.0 - third] };
    [cyan, magenta, yellow, 1.0 - black].map(|ink| ink.clamp(0.0, 1.0))
}

/// It has all its chroma. What is transparent lies on white.
pub(super) fn encode(picture: &Picture, quality: Option<u8>) -> anyhow::Result<Vec<u8>> {
    let (has_colour, metadata, mut file) = (picture.channels_to_write().colour, &picture.tags.metadata, Vec::new());
    let mut encoder = Encoder::new(&mut file, quality.unwrap_or(USUAL_QUALITY));
    encoder.set_sampling_factor(SamplingFactor::F_1_1);
    encoder.set_optimized_huffman_tables(true);
    if let Some([across, down]) = metadata.resolution {
        encoder.set_density(PixelDensity {
            density: (across.round() as u16, down.round() as u16),
            unit: PixelDensityUnit::Inches,
        });
    }
    for (number, mark, contents) in [
        (1, "Exif\0\0", &metadata.exif_for(picture.shape.width, picture.shape.height)),
        (1, "http://ns.adobe.com/xap/1.0/\0", &metadata.xmp),
        (13, "Photoshop 3.0\0", &metadata.iptc),
    ] {
        let contents = contents.as_deref().filter(|contents| contents.len() <= SEGMENT_BYTES);
        contents.map(|contents| encoder.add_app_segment(number, [mark.as_bytes(), contents].concat())).transpose()?;
    }
    metadata.profile_for(has_colour).map(|profile| encoder.add_icc_profile(profile)).transpose()?;
    let (texels, count) = (Vec::from_iter(picture.samples::<u8>(&[0, 1, 2, 3])), if has_colour { 3 } else { 1 });
    let on_white = |colour: u8, alpha: u8| 255 - ((u16::from(255 - colour) * u16::from(alpha) + 127) / 255) as u8;
    let stored = Vec::from_iter(
        texels.chunks(4).flat_map(|texel| texel[..count].iter().map(|colour| on_white(*colour, texel[3]))),
    );
    let side = |side: u32| u16::try_from(side).context("a JPEG has sides of at most 65535");
    let kind = if has_colour { ColorType::Rgb } else { ColorType::Luma };
    encoder.encode(&stored, side(picture.shape.width)?, side(picture.shape.height)?, kind)?;
    Ok(file)
}

fn damaged(error: DecodeErrors) -> anyhow::Error {
    match error {
        DecodeErrors::ExhaustedData | DecodeErrors::IoErrors(_) => anyhow!(EndsTooSoon),
        error => anyhow!("damaged or unsupported JPEG: {}", error.to_string().trim().trim_matches('"')),
    }
}
