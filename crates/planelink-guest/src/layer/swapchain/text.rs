//! A notice as texels: white on black, in a swapchain's format.

use std::{
    num::NonZero,
    sync::{Arc, Mutex},
};

use ash::{prelude::VkResult, vk};
use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster, get_raster_width};

use super::{drawn::Drawn, formats};
use crate::layer::{device::Device, objects::Objects};

const FONT: (FontWeight, RasterHeight) = (FontWeight::Regular, RasterHeight::Size20);
const LETTER: [usize; 2] = [get_raster_width(FONT.0, FONT.1), FONT.1.val()];
/// Around the box, and within it.
const MARGIN: usize = 16;
const PADDING: usize = 6;
const MOST_LINES: usize = 12;
/// The letters are twice as large on a picture that is twice as high as this.
const USUAL_HEIGHT: usize = 900;

pub struct TextBox {
    pub text: Arc<str>,
    /// The size of the picture that it was laid out for.
    pub within: vk::Extent2D,
    pub rect: vk::Rect2D,
    pub buffer: vk::Buffer,
    _objects: Mutex<Objects>,
}

/// Breaks lines between words where it can.
fn wrap(text: &str, columns: usize) -> Vec<Vec<char>> {
    let mut lines = Vec::new();
    for line in text.lines() {
        let mut rest = Vec::from_iter(line.chars());
        while rest.len() > columns {
            let end = rest[..=columns].iter().rposition(|letter| *letter == ' ').filter(|end| *end > 0);
            lines.push(rest.drain(..end.unwrap_or(columns)).collect());
            rest.drain(..usize::from(end.is_some()));
        }
        lines.push(rest);
    }
    lines
}

/// How much of each pixel the letters cover, with the width. `None` if not one letter fits.
fn draw(text: &str, room: [usize; 2]) -> Option<(Vec<u8>, usize)> {
    let [columns, rows] = [0, 1].map(|axis| room[axis].saturating_sub(2 * (MARGIN + PADDING)) / LETTER[axis]);
    let mut lines = wrap(text, NonZero::new(columns)?.get());
    lines.truncate(rows.min(MOST_LINES));
    let width = lines.iter().map(Vec::len).max()? * LETTER[0] + 2 * PADDING;
    let mut cover = vec![0; width * (lines.len() * LETTER[1] + 2 * PADDING)];
    for (row, line) in lines.iter().enumerate() {
        for (column, letter) in line.iter().enumerate() {
            let glyph = get_raster(*letter, FONT.0, FONT.1).or(get_raster('?', FONT.0, FONT.1))?;
            for (y, pixels) in glyph.rows().enumerate() {
                let start = (PADDING + row * LETTER[1] + y) * width + PADDING + column * LETTER[0];
                cover[start..][..pixels.len()].copy_from_slice(pixels);
            }
        }
    }
    Some((cover, width))
}

impl TextBox {
    /// `None` if the picture is too small for it.
    pub fn new(device: &Arc<Device>, drawn: &Drawn, text: Arc<str>, within: vk::Extent2D) -> VkResult<Option<Self>> {
        let zoom = (within.height as usize / USUAL_HEIGHT).max(1);
        let room = [within.width, within.height].map(|side| side as usize / zoom);
        let Some(((cover, width), format)) = draw(&text, room).zip(formats::of_planes(drawn.format)) else {
            return Ok(None);
        };
        // Grey is the same in either order of channels.
        let greys = Vec::from_iter((0..=u8::MAX).map(|share| {
            let (grey, mut texel) =
                (f32::from(share) / 255.0 * formats::white(drawn.colour_space), vec![0; format.texel_bytes() as usize]);
            format.encode([grey, grey, grey, 1.0], &mut texel);
            texel.repeat(zoom)
        }));
        let row =
            |row: &[u8]| Vec::from_iter(row.iter().flat_map(|share| &greys[usize::from(*share)]).copied()).repeat(zoom);
        let texels = Vec::from_iter(cover.chunks(width).flat_map(row));
        let (mut objects, Some(bytes)) = (Objects::new(device), NonZero::new(texels.len())) else { return Ok(None) };
        let (buffer, address) = objects.host_buffer(bytes)?;
        // SAFETY: the buffer is new, and has that many bytes.
        unsafe { address.copy_from(texels.as_ptr(), texels.len()) };
        let (start, [width, height]) =
            ((MARGIN * zoom) as i32, [width, cover.len() / width].map(|side| (side * zoom) as u32));
        let rect = vk::Rect2D { offset: vk::Offset2D { x: start, y: start }, extent: vk::Extent2D { width, height } };
        Ok(Some(Self { text, within, rect, buffer, _objects: objects.into() }))
    }
}

#[test]
fn any_text_keeps_within_any_picture() {
    assert_eq!(
        wrap("one two three\nlongest", 5),
        ["one", "two", "three", "longe", "st"].map(|line| Vec::from_iter(line.chars()))
    );
    for room in [[0, 0], [50, 500], [60, 70], [300, 64], [1920, 1080]] {
        if let Some((cover, width)) = draw(&"игра\t\u{1b}[0m ".repeat(500), room) {
            assert!(
                width + MARGIN <= room[0]
                    && cover.len() / width + MARGIN <= room[1]
                    && cover.iter().any(|share| *share > 0)
            );
        }
    }
}
