//! Compares two files of raw values.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::Serialize;

use super::{Comparison, Difference, Tally};
use crate::Result;
use crate::error::{OnPath, refused};
use crate::format::CHUNK_BYTES;

/// The outcome of [`diff_files`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FileDiff {
    /// The size of the first file, in bytes.
    pub size_a: u64,
    /// That of the second.
    pub size_b: u64,
    /// How they differ, as far as the shorter goes.
    pub difference: Option<Difference>,
}

/// Compares two files of raw values. `a` is the reference.
pub fn diff_files(a: impl AsRef<Path>, b: impl AsRef<Path>, rules: &Comparison) -> Result<FileDiff> {
    let (a, b) = (a.as_ref(), b.as_ref());
    let size = |path| {
        let metadata = std::fs::metadata(path).on("read", path)?;
        if metadata.is_file() { Ok(metadata.len()) } else { Err(refused!("{} is not a file", path.display())) }
    };
    let (size_a, size_b) = (size(a)?, size(b)?);
    let common = size_a.min(size_b);
    let mut tally = Tally::new(rules, common, None);
    for ((expected, actual), offset) in pieces(a, common)?.zip(pieces(b, common)?).zip((0..).step_by(CHUNK_BYTES)) {
        tally.add(offset, &expected?, &actual?);
    }
    Ok(FileDiff { size_a, size_b, difference: tally.finish(pieces(a, common)?)? })
}

/// Compares two runs of values, as far as the shorter goes. `a` is the reference.
pub fn diff_bytes(a: &[u8], b: &[u8], rules: &Comparison) -> Result<Option<Difference>> {
    let common = a.len().min(b.len());
    let mut tally = Tally::new(rules, common as u64, None);
    tally.add(0, &a[..common], &b[..common]);
    tally.finish(a[..common].chunks(CHUNK_BYTES).map(|piece| Ok(piece.to_vec())))
}

fn pieces(path: &Path, size: u64) -> Result<impl Iterator<Item = Result<Vec<u8>>>> {
    let mut file = File::open(path).on("read", path)?;
    Ok((0..size).step_by(CHUNK_BYTES).map(move |offset| {
        let mut piece = vec![0; (size - offset).min(CHUNK_BYTES as u64) as usize];
        io::Result::map(file.read_exact(&mut piece), |()| piece).on("read", path)
    }))
}
