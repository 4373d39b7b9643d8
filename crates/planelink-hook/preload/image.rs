//! Finds where a module ends. Drivers take modules with no length.

use crate::system::{bytes, read, text};

const CUDA_WRAPPER: u32 = 0x4662_43b1;
const HIP_WRAPPER: u32 = 0x4849_5046;
const FATBIN: u32 = 0xba55_ed50;
const ELF: u32 = u32::from_le_bytes(*b"\x7fELF");
const BUNDLE: u32 = u32::from_le_bytes(*b"__CL");
const COMPRESSED_BUNDLE: u32 = u32::from_le_bytes(*b"CCOB");

/// The module itself, where `start` may be the wrapper that a compiler puts around one.
///
/// # Safety
/// A driver has accepted `start` as a module.
pub unsafe fn unwrapped(start: u64) -> u64 {
    // SAFETY: a wrapper is a magic number, a version and a pointer.
    unsafe { if matches!(read(start), CUDA_WRAPPER | HIP_WRAPPER) { read(start + 8) } else { start } }
}

/// The bytes of a module, or none if its length cannot be told.
///
/// # Safety
/// A driver has accepted `start` as a module, and it stays there while the slice is used.
pub unsafe fn whole<'a>(start: u64) -> Option<&'a [u8]> {
    // SAFETY: only fields that the format's own header promises are read.
    unsafe {
        let start = unwrapped(start);
        let size = match read::<u32>(start) {
            FATBIN => u64::from(read::<u16>(start + 6)) + read::<u64>(start + 8),
            ELF => elf_size(start),
            BUNDLE => bundle_size(start),
            COMPRESSED_BUNDLE => match read::<u16>(start + 4) {
                2 => read::<u32>(start + 8).into(),
                3 => read(start + 8),
                _ => return None,
            },
            _ => text(start).count_bytes() as u64,
        };
        Some(bytes(start, size as usize))
    }
}

unsafe fn elf_size(start: u64) -> u64 {
    const NO_BITS: u32 = 8;
    // SAFETY: these are the fields of a 64-bit ELF file's header and section table.
    unsafe {
        let short = |offset| u64::from(read::<u16>(start + offset));
        let (segments, sections) = (read::<u64>(start + 32), read::<u64>(start + 40));
        // A count too large for the header stands in the first section.
        let count = if short(60) == 0 && sections != 0 { read(start + sections + 32) } else { short(60) };
        let tables = (segments + short(54) * short(56)).max(sections + short(58) * count);
        let segment_ends = (0..short(56))
            .map(|index| start + segments + index * short(54))
            .map(|segment| read::<u64>(segment + 8) + read::<u64>(segment + 32));
        (0..count)
            .map(|index| start + sections + index * short(58))
            // NVIDIA's own section types give sizes for device memory that the file does not hold.
            .filter(|section| !matches!(read::<u32>(section + 4), NO_BITS | 0x7000_0000..))
            .map(|section| read::<u64>(section + 24) + read::<u64>(section + 32))
            .chain(segment_ends)
            .fold(tables, u64::max)
    }
}

unsafe fn bundle_size(start: u64) -> u64 {
    // SAFETY: after the magic comes a count, then for each entry an offset, a size and a name with its length.
    unsafe {
        let (mut entry, mut end) = (32, 0);
        for _ in 0..read::<u64>(start + 24) {
            let [offset, size, name] = read::<[u64; 3]>(start + entry);
            entry += 24 + name;
            end = end.max(offset + size);
        }
        end.max(entry)
    }
}
