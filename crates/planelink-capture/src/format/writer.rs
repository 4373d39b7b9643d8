//! Appends to a capture. A launch's record follows its data, so the file can be cut anywhere.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use rayon::prelude::*;
use tempfile::TempPath;

use super::*;
use crate::error::{OnPath, refused};
use crate::{Blob, Launch, Output, Result, Summary, check};

/// How much is gathered before it is hashed and compressed on all cores.
const BATCH_BYTES: usize = 16 * CHUNK_BYTES;

pub(crate) struct Writer {
    output: Output,
    file: File,
    draft: Option<TempPath>,
    chunks: HashMap<Hash, u64>,
    end: u64,
    /// The end of the last launch.
    settled: u64,
    launches: u64,
}

struct Record<'a> {
    header: Header,
    stored: Cow<'a, [u8]>,
}

impl<'a> Record<'a> {
    fn new(kind: [u8; 4], plain: &'a [u8], hash: Hash) -> Self {
        let (flags, stored) = match zstd::bulk::compress(plain, 1) {
            Ok(packed) if packed.len() < plain.len() => (ZSTD, Cow::Owned(packed)),
            _ => (0, Cow::Borrowed(plain)),
        };
        Self { header: Header { kind, flags, stored: stored.len() as u32, plain: plain.len() as u32, hash }, stored }
    }
}

impl Writer {
    /// Nothing is at the output's path, or replaced, until [`Self::publish`] or [`Self::finish`].
    pub fn create(output: &Output) -> Result<Self> {
        let (mut file, draft) = output.draft()?;
        file.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat()).on("write", &output.path)?;
        let (output, end) = (output.clone(), FILE_HEADER_BYTES);
        Ok(Self { output, file, draft: Some(draft), chunks: HashMap::new(), end, settled: end, launches: 0 })
    }

    pub fn publish(&mut self) -> Result<()> {
        self.draft.take().map_or(Ok(()), |draft| self.output.publish(draft))
    }

    fn append(&mut self, record: &Record<'_>) -> Result<u64> {
        let written = self.file.write_all(&record.header.encode()).and_then(|()| self.file.write_all(&record.stored));
        written.on("write", &self.output.path)?;
        self.end += record.header.record_bytes();
        Ok(self.end - record.header.record_bytes())
    }

    /// Adds to a blob. Only its last bytes may end within a chunk.
    pub fn extend(&mut self, blob: &mut Blob, bytes: &[u8]) -> Result<()> {
        let prepare = |chunk| {
            let hash: Hash = blake3::hash(chunk).into();
            (hash, (!self.chunks.contains_key(&hash)).then(|| Record::new(CHUNK, chunk, hash)))
        };
        for (hash, record) in bytes.par_chunks(CHUNK_BYTES).map(prepare).collect::<Vec<_>>() {
            if let Some(record) = record.filter(|_| !self.chunks.contains_key(&hash)) {
                let offset = self.append(&record)?;
                self.chunks.insert(hash, offset);
            }
            blob.chunks.push(self.chunks[&hash]);
        }
        blob.size += bytes.len() as u64;
        Ok(())
    }

    pub fn blob(&mut self, pieces: impl IntoIterator<Item = Result<impl AsRef<[u8]>>>) -> Result<Blob> {
        let mut blob = BlobWriter::default();
        for piece in pieces {
            blob.push(self, piece?.as_ref())?;
        }
        blob.finish(self)
    }

    pub fn file(&mut self, path: &Path) -> Result<Blob> {
        let file = File::open(path).on("read", path)?;
        self.blob(std::iter::from_fn(|| {
            let mut piece = Vec::new();
            let count = (&file).take(BATCH_BYTES as u64).read_to_end(&mut piece).on("read", path);
            count.map(|count| (count > 0).then_some(piece)).transpose()
        }))
    }

    fn json(&mut self, kind: [u8; 4], value: &impl serde::Serialize) -> Result<()> {
        let text = serde_json::to_vec(value).map_err(|why| refused!("{why}"))?;
        if text.len() > MOST_RECORD_BYTES {
            return Err(refused!("it reaches too many buffers for one record"));
        }
        self.append(&Record::new(kind, &text, blake3::hash(&text).into())).map(drop)
    }

    pub fn launch(&mut self, launch: &Launch) -> Result<()> {
        check::launch(launch).map_err(|why| refused!("{why}"))?;
        self.json(LAUNCH, launch)?;
        (self.settled, self.launches) = (self.end, self.launches + 1);
        Ok(())
    }

    /// Ends the file. What follows the last launch goes first, which makes room on a full disk.
    pub fn finish(mut self, summary: &mut Summary) -> Result<()> {
        let cut = self.file.set_len(self.settled).and_then(|()| self.file.seek(SeekFrom::Start(self.settled)));
        cut.on("write", &self.output.path)?;
        summary.captured = self.launches;
        self.json(END, summary)?;
        self.publish()
    }
}

/// Makes a blob from pieces of any size.
pub(crate) struct BlobWriter {
    blob: Blob,
    waiting: Vec<u8>,
}

impl Default for BlobWriter {
    fn default() -> Self {
        Self { blob: Blob::EMPTY, waiting: Vec::new() }
    }
}

impl BlobWriter {
    pub fn push(&mut self, writer: &mut Writer, piece: &[u8]) -> Result<()> {
        for part in piece.chunks(BATCH_BYTES) {
            self.waiting.extend_from_slice(part);
            if self.waiting.len() >= BATCH_BYTES {
                writer.extend(&mut self.blob, &self.waiting[..BATCH_BYTES])?;
                self.waiting.drain(..BATCH_BYTES);
            }
        }
        Ok(())
    }

    pub fn finish(mut self, writer: &mut Writer) -> Result<Blob> {
        writer.extend(&mut self.blob, &self.waiting)?;
        Ok(self.blob)
    }
}
