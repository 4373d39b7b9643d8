//! What a kind of file cannot hold of a picture.

use std::collections::HashSet;

use image::ImageFormat::{Gif, Tiff, WebP};

use super::jpeg_file::SEGMENT_BYTES;
use super::{Container, Container::*, Picture, Precision};

/// With no container, it is for a video.
pub fn left_out(picture: &Picture, container: Option<Container>) -> Vec<String> {
    let (tags, metadata, precision) = (&picture.tags, &picture.tags.metadata, picture.shape.precision);
    let is_photograph = matches!(container, Some(Png | Jpeg | Other(WebP | Tiff)));
    let fits = |part: &Option<Vec<u8>>| {
        part.as_ref().is_none_or(|part| is_photograph && (container != Some(Jpeg) || part.len() <= SEGMENT_BYTES))
    };
    let has_colour = || container == Some(Other(WebP)) || picture.channels_to_write().colour;
    let has_texts =
        tags.png.uncompressed_latin1_text.len() + tags.png.compressed_latin1_text.len() + tags.png.utf8_text.len() > 0;
    let has_many_colours = || {
        let mut colours = HashSet::new();
        picture.pixels().any(|texel| colours.insert(texel) && colours.len() > 256)
    };
    let is_outside = |sample: f32| !(-1e-3..=1.001).contains(&sample);
    let has_floats = matches!(precision, Precision::F16 | Precision::F32);
    let losses = [
        ("its alpha", container == Some(Jpeg) && !picture.is_opaque()),
        ("all but 256 colours", container == Some(Other(Gif)) && has_many_colours()),
        ("all but 8 bits", matches!(container, Some(Jpeg | Other(WebP | Gif))) && precision != Precision::U8),
        (
            "values outside 0 to 1",
            has_floats
                && !matches!(container, Some(Exr | Npy | Other(Tiff)))
                && picture.samples(&[0, 1, 2]).any(is_outside),
        ),
        (
            "its colour profile",
            metadata.profile.is_some() && (!is_photograph || metadata.profile_for(has_colour()).is_none()),
        ),
        ("its colour tags", tags.png.coding_independent_code_points.is_some() && container != Some(Png)),
        ("its EXIF", !fits(&metadata.exif)),
        ("its XMP", !fits(&metadata.xmp)),
        ("its IPTC data", metadata.iptc.is_some() && container != Some(Jpeg) || !fits(&metadata.iptc)),
        ("its texts", has_texts && container != Some(Png)),
    ];
    let names = losses.into_iter().filter(|(_, is_lost)| *is_lost).map(|(name, _)| name.to_owned());
    tags.left_out.iter().cloned().chain(names).collect()
}
