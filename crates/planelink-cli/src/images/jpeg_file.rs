//! JPEG, turned upright as its EXIF orientation says.

use std::io::{BufRead, Cursor, Seek};

use anyhow::{Context, anyhow, ensure};
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::picture::Channels;
use super::{Picture, Precision, Shape, Tags};

const END: [u8; 2] = [0xff, 0xd9];
/// A block of this many pixels takes at least one bit.
const BLOCK_PIXELS: u64 = 64;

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

    let orientation = decoder.exif().and_then(|exif| orientation(exif)).unwrap_or(1);
    let transposed = (5..=8).contains(&orientation);
    let (across, down) = if transposed { (height, width) } else { (width, height) };
    let shape = Shape { width: across.try_into()?, height: down.try_into()?, precision: Precision::U8 };
    admit(shape)?;

    let colour = decoder.input_colorspace() != Some(ColorSpace::Luma);
    let space = if colour { ColorSpace::RGB } else { ColorSpace::Luma };
    decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(space));
    let mut stored = shape.allocate()?;
    let count = space.num_components();
    decoder.decode_into(&mut stored[..width * height * count]).map_err(damaged)?;

    let mut tags = Tags::new(Channels { colour, alpha: false });
    tags.png.icc_profile = decoder.icc_profile().map(Into::into);
    Picture::gather(shape, tags, |pixel, channel| {
        let (x, y) = (pixel % across, pixel / across);
        let (x, y) = if transposed { (y, x) } else { (x, y) };
        let x = if matches!(orientation, 2 | 3 | 7 | 8) { width - 1 - x } else { x };
        let y = if matches!(orientation, 3 | 4 | 6 | 7) { height - 1 - y } else { y };
        stored[(y * width + x) * count + channel]
    })
}

fn orientation(exif: &[u8]) -> Option<u32> {
    // A broken maker's note says nothing against the orientation.
    let fields = exif::Reader::new().continue_on_error(true).read_raw(exif.to_vec());
    let fields = fields.or_else(|error| error.distill_partial_result(drop)).ok()?;
    fields.get_field(exif::Tag::Orientation, exif::In::PRIMARY)?.value.get_uint(0)
}

fn damaged(error: DecodeErrors) -> anyhow::Error {
    match error {
        DecodeErrors::ExhaustedData | DecodeErrors::IoErrors(_) => anyhow!(EndsTooSoon),
        error => anyhow!("damaged or unsupported JPEG: {}", error.to_string().trim().trim_matches('"')),
    }
}
