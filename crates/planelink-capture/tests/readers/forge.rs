//! A second reader and writer of the file's framing, from `docs/capture-format.md` alone, to forge captures with.

use std::path::PathBuf;

use planelink_capture::{Capture, Output, Result};
use serde_json::Value;

pub struct Record {
    pub kind: [u8; 4],
    pub flags: u32,
    pub plain: Vec<u8>,
    /// Where it ended in the file that it came from.
    pub end: usize,
}

pub fn split(file: &[u8]) -> Vec<Record> {
    let (mut records, mut at) = (Vec::new(), 12);
    while at < file.len() {
        let word = |index: usize| *file[at + 4 * index..].first_chunk().unwrap();
        let [flags, stored, plain] = [1, 2, 3].map(|index| u32::from_le_bytes(word(index)));
        let payload = &file[at + 56..][..stored as usize];
        let plain =
            if flags & 1 == 1 { zstd::bulk::decompress(payload, plain as usize).unwrap() } else { payload.into() };
        records.push(Record { kind: word(0), flags: flags & !1, plain, end: at + 56 + payload.len() });
        at += 56 + payload.len();
    }
    records
}

/// Writes records, compressed only where their flags say so, and points launches at where their chunks now are.
pub fn join(records: &[Record]) -> Vec<u8> {
    fn repoint(value: &mut Value, moves: &[(usize, usize)]) {
        for chunk in value.get_mut("chunks").and_then(Value::as_array_mut).into_iter().flatten() {
            moves.iter().find(|moved| *chunk == moved.0).into_iter().for_each(|moved| *chunk = moved.1.into());
        }
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| repoint(item, moves)),
            Value::Object(fields) => fields.values_mut().for_each(|field| repoint(field, moves)),
            _ => {}
        }
    }
    let (mut file, mut moves, mut old_start) = (b"\x89PLCAP\r\n\x01\0\0\0".to_vec(), Vec::new(), 12);
    for record in records {
        moves.push((std::mem::replace(&mut old_start, record.end), file.len()));
        let mut plain = record.plain.clone();
        if let (b"LNCH", Ok(mut launch)) = (&record.kind, serde_json::from_slice(&plain)) {
            repoint(&mut launch, &moves);
            plain = launch.to_string().into();
        }
        let stored = if record.flags & 1 == 1 { zstd::bulk::compress(&plain, 3).unwrap() } else { plain.clone() };
        let numbers = [record.flags, stored.len() as u32, plain.len() as u32].map(u32::to_le_bytes);
        let header = [&record.kind, numbers.as_flattened(), blake3::hash(&plain).as_bytes()].concat();
        file.extend([&header, &blake3::hash(&header).as_bytes()[..8], &stored].concat());
    }
    file
}

/// The capture with one launch changed, and every checksum right.
pub fn edited(file: &[u8], launch: usize, edit: impl FnOnce(&mut Value)) -> Vec<u8> {
    let mut records = split(file);
    let record = records.iter_mut().filter(|record| &record.kind == b"LNCH").nth(launch).unwrap();
    let mut value = serde_json::from_slice(&record.plain).unwrap();
    edit(&mut value);
    record.plain = value.to_string().into();
    join(&records)
}

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> PathBuf {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    pub fn open(&self, name: &str, bytes: &[u8]) -> Result<Capture> {
        Capture::open(self.write(name, bytes))
    }

    pub fn output(&self, name: &str) -> Output {
        Output::new(self.path(name)).replace(true)
    }

    pub fn names(&self, folder: &str) -> Vec<String> {
        let entries = self.path(folder).read_dir().unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}
