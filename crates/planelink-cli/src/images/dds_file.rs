//! DDS, compressed or not. Its largest level of detail is read.

use std::io::{Read, Seek};

use anyhow::Context;
use dds::{ColorFormat, Decoder, ImageViewMut};

use super::picture::Channels;
use super::{Picture, Precision, Shape, Tags};

const DAMAGED: &str = "damaged or unsupported DDS";

pub(super) fn read(file: impl Read + Seek, admit: impl Fn(Shape) -> anyhow::Result<()>) -> anyhow::Result<Picture> {
    let mut decoder = Decoder::new(file).context(DAMAGED)?;
    let (size, stored) = (decoder.main_size(), decoder.native_color());
    let (precision, format) = match stored.precision {
        dds::Precision::U8 => (Precision::U8, ColorFormat::RGBA_U8),
        dds::Precision::U16 => (Precision::U16, ColorFormat::RGBA_U16),
        dds::Precision::F32 => (Precision::F32, ColorFormat::RGBA_F32),
    };
    let shape = Shape { width: size.width, height: size.height, precision };
    admit(shape)?;
    let mut texels = shape.allocate()?;
    decoder.read_surface(ImageViewMut::new(&mut texels, size, format).context(DAMAGED)?).context(DAMAGED)?;
    let colour = matches!(stored.channels, dds::Channels::Rgb | dds::Channels::Rgba);
    let mut tags = Tags::new(Channels { colour, alpha: false });
    tags.left_out.extend((!decoder.is_done()).then(|| "its further levels and layers".to_owned()));
    Ok(Picture { shape, texels, tags })
}
