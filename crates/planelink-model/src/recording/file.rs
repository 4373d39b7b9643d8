//! The file around a model's description and data.

use std::io::Read;

use planelink::{Module, Result};

use super::{Recording, check, description::Description, invalid, unavailable};

pub const MAGIC: &[u8; 8] = b"\x89PLMDL\r\n";
const VERSION: u32 = 1;
/// The header's fields, which its checksum follows.
const FIELD_BYTES: usize = 32;
const HEADER_BYTES: usize = FIELD_BYTES + blake3::OUT_LEN;
const MOST_DESCRIPTION_BYTES: u64 = 64 << 20;
const MOST_DATA_BYTES: u64 = 4 << 30;
const COMPRESSION_LEVEL: i32 = 9;

impl Recording {
    /// Reads and checks a file's bytes.
    pub fn read(mut file: impl Read) -> Result<Self> {
        let header = take(&mut file, HEADER_BYTES as u64)?;
        if header.len() < HEADER_BYTES {
            return Err(invalid("the model is truncated"));
        }
        let word = |at: usize| bytemuck::pod_read_unaligned::<u32>(&header[at..at + 4]).to_le();
        let long = |at: usize| bytemuck::pod_read_unaligned::<u64>(&header[at..at + 8]).to_le();
        let (version, description_bytes, data_bytes, stored_bytes) = (word(8), word(12).into(), long(16), long(24));
        if version != VERSION {
            return Err(unavailable(format!(
                "the model has format {version}, and this planelink reads {VERSION}; update it"
            )));
        }
        check_sizes(description_bytes, data_bytes)?;
        let stored = take(&mut file, stored_bytes.min(2 * MOST_DATA_BYTES))?;
        if (stored.len() as u64) < stored_bytes {
            return Err(invalid("the model is truncated"));
        }
        if checksum(&header[..FIELD_BYTES], &stored) != header[FIELD_BYTES..] {
            return Err(invalid("the model is damaged: its checksum is wrong"));
        }
        let mut plain = zstd::Decoder::with_buffer(&stored[..]).map_err(invalid)?;
        let (description, data) = (take(&mut plain, description_bytes)?, take(&mut plain, data_bytes + 1)?);
        if [description.len() as u64, data.len() as u64] != [description_bytes, data_bytes] {
            return Err(invalid("the model is damaged: it does not unpack to the size that it states"));
        }
        Self::from_parts(&description, data)
    }

    /// Checks a description in JSON and the data that it refers to, as docs/model-format.md has them.
    pub fn from_parts(description: &[u8], data: Vec<u8>) -> Result<Self> {
        check_sizes(description.len() as u64, data.len() as u64)?;
        let unsound = |why: String| invalid(format!("the model is not sound: {why}"));
        let description: Description =
            serde_json::from_slice(description).map_err(|error| unsound(error.to_string()))?;
        check::description(&description, &data).map_err(unsound)?;
        let modules = description.modules.iter().map(|span| Module::new(span.of(&data).unwrap_or_default()));
        let modules = modules.collect::<Result<_>>().map_err(|error| unsound(error.to_string()))?;
        Ok(Self { description, data, modules })
    }

    /// The bytes of its file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (description, data) = (serde_json::to_vec(&self.description).map_err(invalid)?, &self.data[..]);
        check_sizes(description.len() as u64, data.len() as u64)?;
        let stored = zstd::encode_all(description.chain(data), COMPRESSION_LEVEL).map_err(invalid)?;
        let words = [VERSION, description.len() as u32].map(u32::to_le_bytes);
        let longs = [data.len(), stored.len()].map(|bytes| (bytes as u64).to_le_bytes());
        let fields = [MAGIC, words.as_flattened(), longs.as_flattened()].concat();
        Ok([&fields[..], &checksum(&fields, &stored), &stored].concat())
    }
}

fn check_sizes(description: u64, data: u64) -> Result<()> {
    if description > MOST_DESCRIPTION_BYTES || data > MOST_DATA_BYTES {
        return Err(invalid("a model has at most 64 MiB of description and 4 GiB of code and weights"));
    }
    Ok(())
}

/// Memory grows with what is really there, and not with what a header states.
fn take(from: &mut impl Read, most: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    from.take(most).read_to_end(&mut bytes).map_err(|error| invalid(format!("the model cannot be read: {error}")))?;
    Ok(bytes)
}

fn checksum(fields: &[u8], stored: &[u8]) -> [u8; blake3::OUT_LEN] {
    blake3::Hasher::new().update(fields).update(stored).finalize().into()
}
