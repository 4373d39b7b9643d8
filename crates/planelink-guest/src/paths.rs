//! The user's paths, which under Wine are those of Linux.

use std::path::{Path, PathBuf};

/// Wine finds a path of Linux from any drive, but one that is joined to a folder takes that folder's drive.
fn whole(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.into())
}

/// Under Wine, that on Linux.
fn home() -> Option<PathBuf> {
    let of_wine = std::env::var("WINEHOMEDIR").ok().filter(|_| cfg!(windows));
    of_wine.map(|path| path.replacen(r"\??\", r"\\?\", 1).into()).or_else(|| etcetera::home_dir().ok())
}

/// Takes a path from `folder`, or after `~/` from the home.
pub fn within(path: &Path, folder: &Path) -> PathBuf {
    match path.strip_prefix("~").ok().zip(home()) {
        Some((rest, home)) => home.join(rest),
        None if path.has_root() => whole(path),
        None => folder.join(path),
    }
}

/// The path that a variable holds.
pub fn from_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|path| !path.is_empty()).map(|path| whole(path.as_ref()))
}
