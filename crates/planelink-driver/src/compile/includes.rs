//! Finds the user's files that a kernel's source includes, with no compiler.

use std::path::{Path, PathBuf};

use crate::decode_text;

const MOST_FILES: usize = 256;
const MOST_BYTES: u64 = 16 << 20;

/// The files that `source` includes, and those that they do, from its own folder and theirs. `path` is its file.
///
/// Conditions are not followed, so it may name more than a compiler reads.
pub fn included_files(path: &Path, source: &str) -> Vec<PathBuf> {
    let (mut found, mut next) = (Vec::new(), 0);
    add(&mut found, [path, path], source);
    while let Some(file) = found.get(next).cloned() {
        add(&mut found, [&file, path], &decode_text(&std::fs::read(&file).unwrap_or_default()));
        next += 1;
    }
    found
}

fn add(found: &mut Vec<PathBuf>, beside: [&Path; 2], source: &str) {
    let name_in = |line: &str| {
        let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
        Some(rest.trim_start().strip_prefix(['"', '<'])?.split(['"', '>']).next()?.to_owned())
    };
    let is_text = |file: &PathBuf| file.metadata().is_ok_and(|file| file.is_file() && file.len() <= MOST_BYTES);
    for name in source.lines().filter_map(name_in) {
        let file = beside.iter().filter_map(|other| other.with_file_name(&name).canonicalize().ok()).find(is_text);
        found.extend(file.filter(|file| found.len() < MOST_FILES && !found.contains(file)));
    }
}
