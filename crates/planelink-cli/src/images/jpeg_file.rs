//! JPEG, turned upright as its EXIF orientation says.

use std::io::{BufRead, Seek};

use anyhow::{Context, anyhow};
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::picture::Channels;
use super::{Picture, Precision, Shape, Tags};

pub(super) fn read(file: impl BufRead + Seek, admit: impl Fn(Shape) -> anyhow::Result<()>) -> anyhow::Result<Picture> {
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
        DecodeErrors::ExhaustedData => anyhow!("damaged JPEG: it ends too soon"),
        error => anyhow!("damaged or unsupported JPEG: {}", error.to_string().trim().trim_matches('"')),
    }
}
