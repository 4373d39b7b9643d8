//! Copies a module. Drivers take modules with no length, and accept some whose headers overstate it, so every read
//! here is one that cannot fault.

use crate::system::peek;

const CUDA_WRAPPER: u32 = 0x4662_43b1;
const HIP_WRAPPER: u32 = 0x4849_5046;
const FATBIN: u32 = 0xba55_ed50;
const ELF: u32 = u32::from_le_bytes(*b"\x7fELF");
const BUNDLE: u32 = u32::from_le_bytes(*b"__CL");
const COMPRESSED_BUNDLE: u32 = u32::from_le_bytes(*b"CCOB");
const MOST_BYTES: u64 = 1 << 30;

/// The little-endian number of `width` bytes at an address.
pub fn number(address: u64, width: u64) -> Option<u64> {
    let bytes = peek(address, width);
    (bytes.len() as u64 == width).then(|| field(&bytes, 0, width as usize))
}

fn field(bytes: &[u8], offset: usize, width: usize) -> u64 {
    bytes.iter().skip(offset).take(width).rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// The module itself, where `start` may be the wrapper that a compiler puts around one.
pub fn unwrapped(start: u64) -> Option<u64> {
    if matches!(number(start, 4)? as u32, CUDA_WRAPPER | HIP_WRAPPER) { number(start + 8, 8) } else { Some(start) }
}

/// The bytes of a module, or none if its length cannot be told.
pub fn copy(start: u64) -> Option<Vec<u8>> {
    let start = unwrapped(start)?;
    let size = match number(start, 4)? as u32 {
        FATBIN => number(start + 6, 2)?.checked_add(number(start + 8, 8)?)?,
        ELF => elf_size(start)?,
        BUNDLE => bundle_size(start)?,
        COMPRESSED_BUNDLE => match number(start + 4, 2)? {
            2 => number(start + 8, 4)?,
            3 => number(start + 8, 8)?,
            _ => return None,
        },
        _ => return text(start),
    };
    let mut bytes = peek(start, Some(size).filter(|&size| size <= MOST_BYTES)?);
    // What we cannot read, the driver did not read either.
    bytes.resize(size as usize, 0);
    Some(bytes)
}

fn text(start: u64) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    loop {
        let more = peek(start + text.len() as u64, 1 << 16);
        let length = more.iter().position(|&byte| byte == 0).unwrap_or(more.len());
        text.extend(&more[..length]);
        if length < 1 << 16 {
            return text.windows(8).any(|word| word == b".version").then_some(text);
        }
    }
}

fn elf_size(start: u64) -> Option<u64> {
    const NO_BITS: u64 = 8;
    let header = peek(start, 64);
    let short = |offset| field(&header, offset, 2);
    let (segments, sections) = (field(&header, 32, 8), field(&header, 40, 8));
    // A count too large for the header stands in the first section.
    let count = if short(60) == 0 && sections != 0 { number(start.checked_add(sections)? + 32, 4)? } else { short(60) };
    let table =
        |offset: u64, size| (offset.max(size) <= MOST_BYTES).then(|| (peek(start + offset, size), offset + size));
    let ((segments, segments_end), (sections, sections_end)) =
        (table(segments, 56 * short(56))?, table(sections, 64 * count)?);
    let end = |entry: &[u8], offset, size| field(entry, offset, 8).saturating_add(field(entry, size, 8));
    // NVIDIA's own section types give sizes for device memory that the file does not hold.
    let stored = sections.chunks(64).filter(|section| !matches!(field(section, 4, 4), 0 | NO_BITS | 0x7000_0000..));
    let ends = stored.map(|section| end(section, 24, 32)).chain(segments.chunks(56).map(|segment| end(segment, 8, 32)));
    Some(ends.fold(segments_end.max(sections_end), u64::max))
}

/// After the magic comes a count, then for each entry an offset, a size and a name with its length.
fn bundle_size(start: u64) -> Option<u64> {
    let (mut entry, mut end) = (32, 0);
    for _ in 0..number(start + 24, 8)? {
        let [offset, size, name] =
            [0, 8, 16].map(|at| number(start + entry + at, 8).filter(|&value| value <= MOST_BYTES));
        entry += 24 + name?;
        end = end.max(offset? + size?);
    }
    Some(end.max(entry))
}
