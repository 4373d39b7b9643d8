//! The kinds that the `image` crate reads for us. Of several pages or frames, the first is read.

use std::io::{BufRead, Seek};

use anyhow::Context;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};

use super::picture::Channels;
use super::{Picture, Precision, Shape, Tags};

pub(super) fn read(
    file: impl BufRead + Seek,
    format: ImageFormat,
    admit: impl Fn(Shape) -> anyhow::Result<()>,
) -> anyhow::Result<Picture> {
    let damaged = || format!("damaged or unsupported {}", format!("{format:?}").to_uppercase());
    let mut reader = ImageReader::with_format(file, format);
    // `admit` limits the size.
    reader.no_limits();
    let mut decoder = reader.into_decoder().with_context(damaged)?;
    let (kind, (width, height)) = (decoder.color_type(), decoder.dimensions());
    let precision = match kind.bytes_per_pixel() / kind.channel_count() {
        1 => Precision::U8,
        2 => Precision::U16,
        _ => Precision::F32,
    };
    admit(Shape { width, height, precision })?;

    let mut tags = Tags::new(Channels { colour: kind.has_color(), alpha: kind.has_alpha() });
    tags.metadata.profile = decoder.icc_profile().ok().flatten();
    tags.metadata.xmp = decoder.xmp_metadata().ok().flatten();
    tags.metadata.set_exif(decoder.exif_metadata().ok().flatten().as_deref());
    let image = DynamicImage::from_decoder(decoder).with_context(damaged)?;
    let (shape, count) =
        (Shape { width: image.width(), height: image.height(), precision }, usize::from(kind.channel_count()));
    Picture::gather_bytes(shape, tags, image.as_bytes(), |pixel, channel| Some(pixel * count + channel))
}
