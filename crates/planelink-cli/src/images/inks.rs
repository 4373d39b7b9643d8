//! Turns CMYK into sRGB.

use anyhow::Context;
use moxcms::{CmsError, ColorProfile, Layout, TransferCharacteristics::Srgb, TransformOptions};

use super::picture::{Channels, Sample};
use super::{Picture, Shape, Tags};

/// As viewers do, it shows the darkest that the press can print as black.
fn through(profile: &[u8], inks: &[f32], colours: &mut [f32]) -> Result<(), CmsError> {
    let (from, to) = (ColorProfile::new_from_slice(profile)?, ColorProfile::new_srgb());
    let transform = from.create_transform_f32(Layout::Rgba, &to, Layout::Rgb, TransformOptions::default())?;
    let mut darkest = [0.0; 3];
    transform.transform(&[1.0; 4], &mut darkest)?;
    transform.transform(inks, colours)?;
    let black = Srgb.linearize(darkest[1].clamp(0.0, 0.5).into());
    for colour in colours {
        *colour = Srgb.gamma(((Srgb.linearize((*colour).into()) - black) / (1.0 - black)).max(0.0)) as f32;
    }
    Ok(())
}

/// `inks` has four numbers for each pixel, where 0 is no ink. The profile in `tags` is used up.
pub(super) fn to_picture<S: Sample>(shape: Shape, mut tags: Tags, inks: &[f32]) -> anyhow::Result<Picture> {
    let mut colours = vec![0.0; inks.len() / 4 * 3];
    match tags.metadata.profile.take().filter(|profile| profile.get(16..20) == Some(b"CMYK")) {
        Some(profile) => through(&profile, inks, &mut colours).context("its CMYK profile cannot be used")?,
        None => {
            let plain = inks.chunks(4).flat_map(|inks| inks[..3].iter().map(|ink| (1.0 - ink) * (1.0 - inks[3])));
            colours.iter_mut().zip(plain).for_each(|(colour, plain)| *colour = plain);
        }
    }
    tags.channels = Channels { colour: true, alpha: false };
    Picture::gather(shape, tags, |pixel, channel| S::nearest(colours[3 * pixel + channel]))
}
