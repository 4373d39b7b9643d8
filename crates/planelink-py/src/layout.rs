//! A plane as an array.

use planelink::{
    Format,
    publish::{FramePlane, PlaneInfo},
};

/// The type of an array's elements, with DLPack's codes.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Element {
    code: u8,
    bits: u8,
    lanes: u16,
}

const SIGNED: u8 = 0;
const UNSIGNED: u8 = 1;
const FLOAT: u8 = 2;

impl Element {
    pub fn bytes(self) -> usize {
        usize::from(self.bits / 8)
    }

    /// As NumPy and PyTorch spell it.
    pub fn name(self) -> String {
        let kind = ["int", "uint", "float", "handle", "bfloat", "complex", "bool"].get(usize::from(self.code));
        format!("{}{}", kind.unwrap_or(&"unknown"), self.bits)
    }

    /// As the array interfaces spell it.
    pub fn type_string(self) -> String {
        format!("<{}{}", &self.name()[..1], self.bytes())
    }
}

pub fn format_name(format: Format) -> String {
    format!("{format:?}").to_lowercase()
}

/// The element, and how many make a texel. Channels that share a word are that one word.
fn elements(format: Format) -> (Element, usize) {
    use Format::*;
    let (code, channels) = match format {
        Rgb10A2Unorm | Rg11B10Float => (UNSIGNED, 1),
        R16Snorm | Rg16Snorm | Rgba16Snorm => (SIGNED, format.channels()),
        R16Float | Rg16Float | Rgba16Float | R32Float | Rg32Float | Rgba32Float | D32Float | D32FloatS8 => {
            (FLOAT, format.channels())
        }
        _ => (UNSIGNED, format.channels()),
    };
    (Element { code, bits: (format.texel_bytes() / channels * 8) as u8, lanes: 1 }, channels as usize)
}

pub fn element(info: &PlaneInfo) -> Element {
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
