//! A plane as an array.

use planelink::{
    Format,
    publish::{FramePlane, PlaneInfo},
};

use crate::arrays::Type;

pub fn format_name(format: Format) -> String {
    format!("{format:?}").to_lowercase()
}

/// The element, and how many make a texel. Channels that share a word are that one word.
fn elements(format: Format) -> (Type, usize) {
    use Format::*;
    let channels = if matches!(format, Rgb10A2Unorm | Rg11B10Float) { 1 } else { format.channels() };
    let element = match format {
        R16Snorm | Rg16Snorm | Rgba16Snorm => Type::I16,
        R16Float | Rg16Float | Rgba16Float => Type::F16,
        R32Float | Rg32Float | Rgba32Float | D32Float | D32FloatS8 => Type::F32,
        _ => [Type::U8, Type::U16, Type::U32][(format.texel_bytes() / channels).ilog2() as usize],
    };
    (element, channels as usize)
}

pub fn element(info: &PlaneInfo) -> Type {
    elements(info.format).0
}

pub fn shape(info: &PlaneInfo) -> Vec<usize> {
    let (channels, height, width) = (elements(info.format).1, info.height as usize, info.width as usize);
    match (info.nchw, info.planar) {
        // Alpha is the renderer's.
        (true, _) => vec![1, channels.min(3), height, width],
        (false, true) => vec![channels, height, width],
        (false, false) => vec![height, width, channels],
    }
}

/// The plane's description, with the size that this frame uses.
pub fn as_used(plane: &FramePlane) -> PlaneInfo {
    let mut info = plane.info().clone();
    (info.width, info.height) = (plane.width(), plane.height());
    info
}

/// In bytes.
pub fn strides(plane: &FramePlane) -> Vec<usize> {
    let (element, channels) = elements(plane.info().format);
    let (channel, pitch) = (plane.channel_stride() as usize, plane.pitch() as usize);
    match (plane.info().nchw, plane.info().planar) {
        (true, _) => vec![channels.min(3) * channel, channel, pitch, element.bytes()],
        (false, true) => vec![channel, pitch, element.bytes()],
        (false, false) => vec![pitch, channels * element.bytes(), element.bytes()],
    }
}
