//! Reads a capture, trusting nothing in it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::*;
use crate::error::{OnPath, refused};
use crate::{Blob, Error, Launch, ModuleInfo, Result, Summary, check};

/// How many chunks are remembered as sound.
const MOST_VERIFIED: usize = 1 << 19;

/// Real code is never compressed this well.
const MOST_MODULE_RATIO: u64 = 4096;

/// An open capture file.
#[derive(Debug)]
pub struct Capture {
    path: PathBuf,
    file: Mutex<File>,
    size: u64,
    verified: Mutex<HashMap<(u64, usize), Hash>>,
}

impl Capture {
    /// Opens a capture and checks its version. The rest is checked as it is read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        let metadata = std::fs::metadata(&path).on("open", &path)?;
        if !metadata.is_file() {
            return Err(Error::NotACapture { path });
        }
        let file = File::open(&path).on("open", &path)?;
        let mut start = Vec::new();
        (&file).take(FILE_HEADER_BYTES).read_to_end(&mut start).on("read", &path)?;
        match start.strip_prefix(MAGIC).map(|rest| rest.try_into().map(u32::from_le_bytes)) {
            None | Some(Ok(0)) => Err(Error::NotACapture { path }),
            Some(Err(_)) => Err(Error::Truncated { path, launches: 0 }),
            Some(Ok(VERSION)) => Ok(Self { path, file: file.into(), size: metadata.len(), verified: Mutex::default() }),
            Some(Ok(version)) => Err(Error::Newer { path, feature: format!("format version {version}") }),
        }
    }

    /// Its path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its launches, in order. In a truncated or damaged capture, the whole ones come first and then one error.
    pub fn launches(&self) -> Launches<'_> {
        Launches { capture: self, next: Some(FILE_HEADER_BYTES), count: 0, summary: None }
    }

    /// The launch with this index, counted from 0.
    pub fn launch(&self, index: u64) -> Result<Launch> {
        let mut launches = self.launches();
        while let Some(offset) = launches.next_offset()? {
            if launches.count > index {
                return self.launch_at(offset);
            }
        }
        Err(refused!(
            "there is no launch {index} in {}: it has {}, counted from 0",
            self.path.display(),
            launches.count
        ))
    }

    /// The bytes of one of this capture's blobs, a piece at a time.
    pub fn read<'a>(&'a self, blob: &'a Blob) -> impl Iterator<Item = Result<Vec<u8>>> + 'a {
        (0..blob.chunks.len()).map(|index| self.chunk(blob, index))
    }

    /// What kind of code a launch's module holds.
    pub fn module_info(&self, launch: &Launch) -> Result<ModuleInfo> {
        // A small file can repeat one chunk up to the limit on a module. Its start then tells all that is worth knowing.
        if launch.module.size > self.size.saturating_mul(MOST_MODULE_RATIO).max(CHUNK_BYTES as u64) {
            return Ok(ModuleInfo::of(&self.chunk(&launch.module, 0)?));
        }
        Ok(ModuleInfo::of(&self.module(launch)?))
    }

    /// Checks the checksums of all the data of one of its launches.
    pub fn verify(&self, launch: &Launch) -> Result<()> {
        let sides = launch.buffers.iter().flat_map(|buffer| [&buffer.before, &buffer.after]).flatten();
        sides.chain([&launch.module]).try_for_each(|blob| {
            (0..blob.chunks.len()).into_par_iter().try_for_each(|index| self.chunk_hash(blob, index).map(drop))
        })
    }

    pub(crate) fn module(&self, launch: &Launch) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for chunk in self.read(&launch.module) {
            bytes.extend(chunk?);
        }
        Ok(bytes)
    }

    pub(crate) fn chunk(&self, blob: &Blob, index: usize) -> Result<Vec<u8>> {
        self.payload(blob.chunks[index], self.chunk_header(blob, index)?)
    }

    /// A chunk's hash, having seen that its data agrees.
    pub(crate) fn chunk_hash(&self, blob: &Blob, index: usize) -> Result<Hash> {
        let key = (blob.chunks[index], chunk_length(blob, index));
        let verified = || self.verified.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(hash) = verified().get(&key) {
            return Ok(*hash);
        }
        let header = self.chunk_header(blob, index)?;
        self.payload(key.0, header)?;
        let mut verified = verified();
        if verified.len() >= MOST_VERIFIED {
            verified.clear();
        }
        verified.insert(key, header.hash);
        Ok(header.hash)
    }

    pub(crate) fn launch_at(&self, offset: u64) -> Result<Launch> {
        let launch = self.json(offset)?;
        check::launch(&launch).map_err(|why| self.damaged(offset, why))?;
        Ok(launch)
    }

    fn chunk_header(&self, blob: &Blob, index: usize) -> Result<Header> {
        let offset = blob.chunks[index];
        let fits = |header: &Header| header.kind == CHUNK && header.plain as usize == chunk_length(blob, index);
        self.header(offset)?.filter(fits).ok_or_else(|| self.damaged(offset, "a launch's data is not where it says"))
    }

    fn damaged(&self, offset: u64, why: impl ToString) -> Error {
        Error::Damaged { path: self.path.clone(), offset, why: crate::model::printable(why.to_string().as_bytes()) }
    }

    fn newer(&self, feature: String) -> Error {
        Error::Newer { path: self.path.clone(), feature }
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(bytes)).on("read", &self.path)
    }

    /// None if the file ends within the record.
    fn header(&self, offset: u64) -> Result<Option<Header>> {
        if offset.saturating_add(HEADER_BYTES as u64) > self.size {
            return Ok(None);
        }
        let mut bytes = [0; HEADER_BYTES];
        self.read_at(offset, &mut bytes)?;
        let header = Header::decode(&bytes).ok_or_else(|| self.damaged(offset, "a header's checksum is wrong"))?;
        Ok((offset + header.record_bytes() <= self.size).then_some(header))
    }

    fn payload(&self, offset: u64, header: Header) -> Result<Vec<u8>> {
        if header.flags & !(ZSTD | OPTIONAL) != 0 {
            return Err(self.newer(format!("record flags {:#x}", header.flags)));
        }
        if header.stored.max(header.plain) as usize > MOST_RECORD_BYTES {
            return Err(self.damaged(offset, "a record is larger than 32 MiB"));
        }
        let mut bytes = vec![0; header.stored as usize];
        self.read_at(offset + HEADER_BYTES as u64, &mut bytes)?;
        if header.flags & ZSTD != 0 {
            bytes = zstd::bulk::decompress(&bytes, header.plain as usize).map_err(|why| self.damaged(offset, why))?;
        }
        if bytes.len() != header.plain as usize || blake3::hash(&bytes) != header.hash {
            return Err(self.damaged(offset, "a checksum is wrong"));
        }
        Ok(bytes)
    }

    fn json<T: DeserializeOwned>(&self, offset: u64) -> Result<T> {
        #[derive(Deserialize)]
        struct Needs {
            requires: Option<serde_json::Value>,
        }
        let header = self.header(offset)?.ok_or_else(|| self.damaged(offset, "a record is cut short"))?;
        let text = self.payload(offset, header)?;
        // Asked first, because what a newer writer needs may be what makes the rest unreadable.
        if let Ok(Needs { requires: Some(features) }) = serde_json::from_slice(&text) {
            let features = features.as_str().map_or_else(|| features.to_string(), String::from);
            return Err(self.newer(format!("{features:.200}").escape_debug().to_string()));
        }
        serde_json::from_slice(&text).map_err(|why| self.damaged(offset, format!("{:.200}", why.to_string())))
    }
}

fn chunk_length(blob: &Blob, index: usize) -> usize {
    blob.size.saturating_sub(index as u64 * CHUNK_BYTES as u64).min(CHUNK_BYTES as u64) as usize
}

/// The launches of a [`Capture`].
#[derive(Debug)]
pub struct Launches<'a> {
    capture: &'a Capture,
    next: Option<u64>,
    count: u64,
    summary: Option<Summary>,
}

impl Launches<'_> {
    /// The capture's summary, once its end has been reached.
    pub fn summary(&self) -> Option<&Summary> {
        self.summary.as_ref()
    }

    /// Where the next launch is, without reading it.
    pub(crate) fn next_offset(&mut self) -> Result<Option<u64>> {
        let capture = self.capture;
        while let Some(offset) = self.next.take() {
            let truncated = || Error::Truncated { path: capture.path.clone(), launches: self.count };
            let header = capture.header(offset)?.ok_or_else(truncated)?;
            let end = offset + header.record_bytes();
            match header.kind {
                END => {
                    let summary: Summary = capture.json(offset)?;
                    check::summary(&summary).map_err(|why| capture.damaged(offset, why))?;
                    if summary.captured != self.count || end != capture.size {
                        return Err(capture.damaged(offset, "its end does not match the rest"));
                    }
                    self.summary = Some(summary);
                }
                LAUNCH => {
                    (self.next, self.count) = (Some(end), self.count + 1);
                    return Ok(Some(offset));
                }
                kind if kind == CHUNK || header.flags & OPTIONAL != 0 => self.next = Some(end),
                kind => return Err(capture.newer(format!("records of the kind {}", kind.escape_ascii()))),
            }
        }
        Ok(None)
    }
}

impl Iterator for Launches<'_> {
    type Item = Result<Launch>;

    fn next(&mut self) -> Option<Self::Item> {
        let launch = self.next_offset().transpose()?.and_then(|offset| self.capture.launch_at(offset));
        if launch.is_err() {
            self.next = None;
        }
        Some(launch)
    }
}
