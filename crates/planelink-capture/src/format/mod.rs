//! The capture file: a header, then records that are only ever appended. See `docs/capture-format.md`.

mod reader;
mod writer;

pub use reader::{Capture, Launches};
pub(crate) use writer::{BlobWriter, Writer};

pub(crate) const CHUNK_BYTES: usize = 1 << 20;

const MAGIC: &[u8; 8] = b"\x89PLCAP\r\n";
const VERSION: u32 = 1;
const FILE_HEADER_BYTES: u64 = 12;
const HEADER_BYTES: usize = 56;
const MOST_RECORD_BYTES: usize = 32 << 20;

const CHUNK: [u8; 4] = *b"CHNK";
const LAUNCH: [u8; 4] = *b"LNCH";
const END: [u8; 4] = *b"DONE";

const ZSTD: u32 = 1;
/// A reader that does not know the record's kind may pass over it.
const OPTIONAL: u32 = 2;

/// The BLAKE3 hash of a record's plain payload.
pub(crate) type Hash = [u8; 32];

#[derive(Clone, Copy)]
struct Header {
    kind: [u8; 4],
    flags: u32,
    stored: u32,
    plain: u32,
    hash: Hash,
}

impl Header {
    fn encode(&self) -> Vec<u8> {
        let numbers = [self.flags, self.stored, self.plain].map(u32::to_le_bytes);
        let fields = [&self.kind[..], numbers.as_flattened(), &self.hash].concat();
        [&fields[..], &blake3::hash(&fields).as_bytes()[..8]].concat()
    }

    /// None if its own checksum is wrong.
    fn decode(bytes: &[u8; HEADER_BYTES]) -> Option<Self> {
        let words = bytes.as_chunks::<4>().0;
        let [flags, stored, plain] = [1, 2, 3].map(|index| u32::from_le_bytes(words[index]));
        let header = Self { kind: words[0], flags, stored, plain, hash: *bytes[16..].first_chunk()? };
        (header.encode() == bytes).then_some(header)
    }

    fn record_bytes(&self) -> u64 {
        HEADER_BYTES as u64 + u64::from(self.stored)
    }
}
