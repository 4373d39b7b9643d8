//! `TEXTURE` and `BUFFER` blocks.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use half::f16;

use crate::{
    blocks::{Block, identifier},
    limits,
};

/// How one channel of a texel is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// A byte, from 0 to 1.
    Unorm8,
    /// Two bytes, from 0 to 1.
    Unorm16,
    /// Two bytes, from -1 to 1.
    Snorm16,
    /// A half.
    Float16,
    /// A float.
    Float32,
    /// An unsigned integer, of which a texel has one.
    Uint32,
}

/// What lies beyond an image's edge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Border {
    /// The edge.
    #[default]
    Clamp,
    /// The image again.
    Repeat,
    /// The image, mirrored.
    Mirror,
}

/// How an image is sampled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sampling {
    /// Neighbouring texels are blended.
    pub is_linear: bool,
    /// What lies beyond its edge.
    pub border: Border,
}

/// An image that only the passes see.
#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    /// One to three sides.
    pub size: Vec<u32>,
    /// 1, 2 or 4.
    pub channels: u32,
    /// That of each channel.
    pub encoding: Encoding,
    /// What it starts with, unless that is zeros.
    pub contents: Option<Arc<[u8]>>,
}

#[derive(Debug)]
pub enum Resource {
    /// With no sampling it is a storage image, which lasts from frame to frame.
    Texture(Image, Option<Sampling>),
    Buffer {
        members: String,
        is_storage: bool,
        contents: Arc<[u8]>,
    },
}

impl Encoding {
    fn bytes(self) -> usize {
        [1, 2, 2, 2, 4, 4][self as usize]
    }

    fn one(self) -> Vec<u8> {
        let bits: u32 = [0xff, 0xffff, 0x7fff, 0x3c00, 1f32.to_bits(), 1][self as usize];
        bits.to_le_bytes()[..self.bytes()].to_vec()
    }
}

impl Image {
    /// The memory that it takes.
    pub fn bytes(&self) -> u64 {
        self.size.iter().map(|side| u64::from(*side)).product::<u64>()
            * u64::from(self.channels)
            * self.encoding.bytes() as u64
    }

    /// Its format, as a storage image declares it.
    pub(crate) fn qualifier(&self) -> String {
        let ending = ["8", "16", "16_snorm", "16f", "32f", "32ui"][self.encoding as usize];
        format!("{}{ending}", &"rgba"[..self.channels as usize])
    }
}

fn read_format(name: &str) -> Result<(u32, Encoding)> {
    let (channels, rest) = name.split_at(name.find(|letter: char| letter.is_ascii_digit()).unwrap_or(0));
    let encoding = match rest {
        _ if channels.is_empty() || !"rgba".starts_with(channels) => None,
        "8" => Some(Encoding::Unorm8),
        "16" => Some(Encoding::Unorm16),
        "16s" => Some(Encoding::Snorm16),
        "16f" | "16hf" => Some(Encoding::Float16),
        "32f" => Some(Encoding::Float32),
        "32u" | "32ui" if channels == "r" => Some(Encoding::Uint32),
        _ => None,
    };
    let encoding = encoding.context("expected r, rg, rgb or rgba, and then 8, 16, 16s, 16f, 16hf or 32f; or r32u")?;
    Ok((channels.len() as u32, encoding))
}

impl Resource {
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Texture(image, _) => image.bytes(),
            Self::Buffer { contents, .. } => contents.len() as u64,
        }
    }

    /// Passes can write it.
    pub fn is_storage(&self) -> bool {
        matches!(self, Self::Texture(_, None) | Self::Buffer { is_storage: true, .. })
    }

    pub fn texture(block: &Block<'_>) -> Result<(String, Self)> {
        let (mut name, mut size, mut format, mut is_storage) = (String::new(), vec![1, 1], None, false);
        let mut sampling = Sampling::default();
        block.read(|directive| {
            match (directive.word, directive.rest) {
                ("TEXTURE", _) => name = directive.name()?,
                ("SIZE", _) => {
                    size = directive.numbers(&[1, 2, 3])?;
                    ensure!(
                        size.iter().all(|side| (1..=limits::SIDE).contains(side)),
                        "a side is 1 to {}",
                        limits::SIDE
                    );
                }
                ("FORMAT", name) => format = Some(read_format(name)?),
                ("FILTER", "LINEAR" | "NEAREST") => sampling.is_linear = directive.rest == "LINEAR",
                ("FILTER", _) => bail!("expected LINEAR or NEAREST"),
                ("BORDER", "CLAMP") => sampling.border = Border::Clamp,
                ("BORDER", "REPEAT") => sampling.border = Border::Repeat,
                ("BORDER", "MIRROR") => sampling.border = Border::Mirror,
                ("BORDER", _) => bail!("expected CLAMP, REPEAT or MIRROR"),
                ("STORAGE", _) => is_storage = true,
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        let whole = || {
            let (channels, encoding) = format.context("it has no FORMAT")?;
            let (mut image, mut data) = (Image { size, channels, encoding, contents: None }, block.bytes()?);
            let (wanted, given) = (image.bytes(), data.len() as u64);
            // The data of mpv's 16f formats is in floats.
            if encoding == Encoding::Float16 && given == 2 * wanted {
                let halves = data.as_chunks().0.iter().map(|bytes| f16::from_f32(f32::from_le_bytes(*bytes)));
                data = halves.flat_map(f16::to_le_bytes).collect();
            }
            ensure!(
                data.len() as u64 == wanted || is_storage && given == 0,
                "it has {given} bytes, and needs {wanted}"
            );
            // Few GPUs have formats of three channels.
            if channels == 3 {
                data = data.chunks(3 * encoding.bytes()).flat_map(|texel| [texel, &encoding.one()].concat()).collect();
                image.channels = 4;
            }
            image.contents = (given > 0).then(|| data.into());
            Ok(Self::Texture(image, (!is_storage).then_some(sampling)))
        };
        whole().with_context(|| format!("line {}: texture {name}", block.line())).map(|texture| (name, texture))
    }

    pub fn buffer(block: &Block<'_>) -> Result<(String, Self)> {
        let is_storage = block.directives.iter().any(|directive| directive.word == "STORAGE");
        let (mut name, mut members, mut end) = (String::new(), String::new(), 0);
        block.read(|directive| {
            match directive.word {
                "BUFFER" => name = directive.name()?,
                "VAR" => members += &read_member(directive.rest, is_storage, &mut end)?,
                word => return Ok(word == "STORAGE"),
            }
            Ok(true)
        })?;
        let whole = || {
            ensure!((1..=limits::RESOURCE_BYTES).contains(&end), "it needs a VAR, and has at most 1 GiB");
            let (mut data, padded) = (block.bytes()?, end.next_multiple_of(16));
            let given = data.len() as u64;
            ensure!(
                (end..=padded).contains(&given) || is_storage && given == 0,
                "it has {given} bytes, and needs {end}"
            );
            data.resize(padded as usize, 0);
            Ok(Self::Buffer { members, is_storage, contents: data.into() })
        };
        whole().with_context(|| format!("line {}: buffer {name}", block.line())).map(|buffer| (name, buffer))
    }
}

/// Gives its declaration, and moves `end` past it: by the rules of std430 in storage, and otherwise of std140.
fn read_member(text: &str, is_storage: bool, end: &mut u64) -> Result<String> {
    let (kind, rest) =
        text.trim_end_matches(';').split_once(char::is_whitespace).context("expected a type and a name")?;
    let (name, count) =
        rest.split_once('[').map_or((rest, None), |(name, count)| (name, count.trim().strip_suffix(']')));
    let count =
        count.map(|count| count.trim().parse::<u32>().ok().filter(|count| *count > 0).context("expected a length"));
    let (name, count) = (identifier(name.trim())?, count.transpose()?);
    let side = |digit: u8| u64::from(digit - b'0');
    let (columns, rows) = match *kind.as_bytes() {
        _ if ["float", "int", "uint"].contains(&kind) => (1, 1),
        [b'v', b'e', b'c', rows @ b'2'..=b'4'] | [b'i' | b'u', b'v', b'e', b'c', rows @ b'2'..=b'4'] => (1, side(rows)),
        [b'm', b'a', b't', both @ b'2'..=b'4'] => (side(both), side(both)),
        [b'm', b'a', b't', columns @ b'2'..=b'4', b'x', rows @ b'2'..=b'4'] => (side(columns), side(rows)),
        _ => bail!("{kind:.80?} is no scalar, vector or matrix of 32 bits"),
    };
    let is_list = count.is_some() || columns > 1;
    let alignment = if is_list && !is_storage { 16 } else { 4 * rows.next_power_of_two() };
    *end = end.next_multiple_of(alignment)
        + if is_list { alignment * columns * u64::from(count.unwrap_or(1)) } else { 4 * rows };
    Ok(format!("{kind} {name}{}; ", count.map(|count| format!("[{count}]")).unwrap_or_default()))
}
