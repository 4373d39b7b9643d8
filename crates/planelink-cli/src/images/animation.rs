//! The frames of a GIF, an animated PNG or an animated WebP, each as the whole picture. It also writes GIF.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use image::codecs::{gif::GifDecoder, png::PngDecoder, webp::WebPDecoder};
use image::metadata::LoopCount;
use image::{AnimationDecoder, Frames, ImageFormat};

use super::{Container, Picture, Precision, Shape, Tags, Timing};

const DAMAGED: &str = "damaged or unsupported animation";

fn open(path: &Path, container: Container) -> anyhow::Result<Option<(Frames<'static>, u16)>> {
    fn of(decoder: impl AnimationDecoder<'static>) -> (Frames<'static>, u16) {
        let plays =
            if let LoopCount::Finite(plays) = decoder.loop_count() { plays.get().min(0xffff) as u16 } else { 0 };
        (decoder.into_frames(), plays)
    }
    let file = || File::open(path).map(BufReader::new);
    Ok(match container {
        Container::Png => Some(PngDecoder::new(file()?)?)
            .filter(|png| png.is_apng().unwrap_or(false))
            .map(PngDecoder::apng)
            .transpose()?
            .map(of),
        Container::Other(ImageFormat::WebP) => {
            Some(WebPDecoder::new(file()?)?).filter(WebPDecoder::has_animation).map(of)
        }
        // A GIF counts the times that it is repeated.
        Container::Other(ImageFormat::Gif) => Some((
            GifDecoder::new(file()?)?.into_frames(),
            match gif::Decoder::new(file()?)?.repeat() {
                gif::Repeat::Finite(repeats) => repeats.saturating_add(1),
                gif::Repeat::Infinite => 0,
            },
        )),
        _ => None,
    })
}

/// Whether it has a second frame, which is found with no frame decoded.
pub(super) fn has_several(path: &Path, container: Container) -> bool {
    let gif = || {
        let mut options = gif::DecodeOptions::new();
        options.skip_frame_decoding(true);
        Some(options.read_info(BufReader::new(File::open(path).ok()?)).ok()?.into_iter().take(2).count() == 2)
    };
    if container == Container::Other(ImageFormat::Gif) {
        gif() == Some(true)
    } else {
        matches!(open(path, container), Ok(Some(_)))
    }
}

/// `tags` are those of the file as a still.
pub(super) fn frames(
    path: &Path,
    container: Container,
    tags: Tags,
) -> anyhow::Result<impl Iterator<Item = anyhow::Result<Picture>> + use<>> {
    let (frames, plays) = open(path, container).context(DAMAGED)?.context(DAMAGED)?;
    Ok(frames.map(move |frame| {
        let frame = frame.context(DAMAGED)?;
        let timing = Some(Timing { microseconds: Duration::from(frame.delay()).as_micros() as u64, plays });
        let (width, height) = frame.buffer().dimensions();
        let shape = Shape { width, height, precision: Precision::U8 };
        Ok(Picture { shape, texels: frame.into_buffer().into_raw(), tags: Tags { timing, ..tags.clone() } })
    }))
}

pub(super) fn encode_gif(frames: impl Iterator<Item = Picture>) -> anyhow::Result<Vec<u8>> {
    let (mut encoder, mut time) = (None, 0);
    for picture in frames {
        let side = |side: u32| u16::try_from(side).context("a GIF has sides of at most 65535");
        let (width, height, timing) =
            (side(picture.shape.width)?, side(picture.shape.height)?, picture.tags.timing.unwrap_or_default());
        let encoder = match &mut encoder {
            Some(encoder) => encoder,
            None => {
                let new = encoder.insert(gif::Encoder::new(Vec::new(), width, height, &[])?);
                if timing.plays != 1 {
                    new.set_repeat(timing.plays.checked_sub(1).map_or(gif::Repeat::Infinite, gif::Repeat::Finite))?;
                }
                new
            }
        };
        let mut texels = Vec::from_iter(picture.samples::<u8>(&[0, 1, 2, 3]));
        texels.chunks_mut(4).filter(|texel| texel[3] < 128).for_each(|texel| texel.fill(0));
        // Delays are in hundredths of a second, and their rounding must not add up.
        let [start, end] = [time, time + timing.microseconds].map(|time| (time + 5000) / 10_000);
        time += timing.microseconds;
        let (delay, dispose) = ((end - start).min(0xffff) as u16, gif::DisposalMethod::Background);
        encoder.write_frame(&gif::Frame {
            delay,
            dispose,
            ..gif::Frame::from_rgba_speed(width, height, &mut texels, 5)
        })?;
    }
    Ok(encoder.context("it has no frames")?.into_inner()?)
}
