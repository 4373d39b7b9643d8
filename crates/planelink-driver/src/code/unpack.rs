//! The compression of containers.

use std::io::Read;

/// A member that claims more than this is left unread.
const MOST_UNPACKED_BYTES: u64 = 512 << 20;

pub fn zstd(packed: &[u8], size: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let decoder = ruzstd::decoding::StreamingDecoder::new(packed).ok().filter(|_| size <= MOST_UNPACKED_BYTES)?;
    decoder.take(size).read_to_end(&mut bytes).ok().map(|_| bytes)
}

pub fn lz4(packed: &[u8], size: u64) -> Option<Vec<u8>> {
    // The format cannot expand by more than this, so a small file cannot ask for much memory.
    let most = MOST_UNPACKED_BYTES.min(packed.len() as u64 * 255);
    lz4_flex::decompress(packed, (size <= most).then_some(size as usize)?).ok()
}
