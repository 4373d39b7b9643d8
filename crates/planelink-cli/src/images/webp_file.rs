//! Writes WebP, still or animated. libwebp codes each frame, and the chunks around those are written here.

use anyhow::{Context, anyhow, ensure};

use super::metadata::exif_of;
use super::{Picture, Shape};

const LARGEST_SIDE: u32 = 16_383;

fn chunk(name: &[u8; 4], contents: &[u8]) -> Vec<u8> {
    [name, &(contents.len() as u32).to_le_bytes(), contents, &[0][..contents.len() % 2]].concat()
}

fn three_bytes(numbers: &[u32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes().into_iter().take(3)).collect()
}

/// The chunks of its pixels. With no quality they are exact.
fn coded(picture: &Picture, quality: Option<u8>) -> anyhow::Result<Vec<u8>> {
    let Shape { width, height, .. } = picture.shape;
    ensure!(width.max(height) <= LARGEST_SIDE, "a WebP has sides of at most {LARGEST_SIDE}");
    let mut config = webp::WebPConfig::new().map_err(|()| anyhow!("libwebp cannot start"))?;
    (config.lossless, config.exact, config.use_sharp_yuv) = (quality.is_none().into(), 1, 1);
    config.quality = quality.map_or(25.0, f32::from);
    let texels = Vec::from_iter(picture.samples::<u8>(&[0, 1, 2, 3]));
    let file = webp::Encoder::from_rgba(&texels, width, height).encode_advanced(&config);
    let file = file.map_err(|error| anyhow!("libwebp cannot write it: {error:?}"))?;
    // The file's header comes first, and then its features if it has any.
    Ok(file[if file[12..].starts_with(b"VP8X") { 30 } else { 12 }..].to_vec())
}

pub(super) fn encode(
    frames: impl Iterator<Item = Picture>,
    quality: Option<u8>,
    is_animated: bool,
) -> anyhow::Result<Vec<u8>> {
    let (mut first, mut pixels, mut has_alpha) = (None, Vec::new(), false);
    for picture in frames {
        let (coded, Shape { width, height, .. }) = (coded(&picture, quality)?, picture.shape);
        let milliseconds = picture.tags.timing.unwrap_or_default().microseconds.div_ceil(1000).min(0xff_ffff) as u32;
        // Each frame replaces the whole of the last.
        let place = [three_bytes(&[0, 0, width - 1, height - 1, milliseconds]), vec![2]].concat();
        pixels.extend(if is_animated { chunk(b"ANMF", &[place, coded].concat()) } else { coded });
        has_alpha |= !picture.is_opaque();
        first.get_or_insert((picture.shape, picture.tags));
    }
    let (shape, tags) = first.context("it has no frames")?;
    let (metadata, plays) = (&tags.metadata, tags.timing.unwrap_or_default().plays);
    let exif = metadata
        .exif_for(shape.width, shape.height)
        .or_else(|| exif_of(&metadata.resolution_fields(exif::In::PRIMARY)));
    let parts = [
        (32, metadata.profile_for(true).map(|profile| chunk(b"ICCP", profile))),
        (2, is_animated.then(|| chunk(b"ANIM", &[&[0; 4][..], &plays.to_le_bytes()].concat()))),
        (16 * u8::from(has_alpha), Some(pixels)),
        (8, exif.map(|exif| chunk(b"EXIF", &exif))),
        (4, metadata.xmp.as_ref().map(|xmp| chunk(b"XMP ", xmp))),
    ];
    let features = parts.iter().filter(|(_, part)| part.is_some()).map(|(bit, _)| u32::from(*bit)).sum::<u32>();
    let head =
        chunk(b"VP8X", &[&features.to_le_bytes()[..], &three_bytes(&[shape.width - 1, shape.height - 1])].concat());
    let body = Vec::from_iter(
        b"WEBP".iter().copied().chain(head).chain(parts.into_iter().filter_map(|(_, part)| part).flatten()),
    );
    ensure!(body.len() < u32::MAX as usize, "a WebP has at most 4 GiB");
    Ok(chunk(b"RIFF", &body))
}
