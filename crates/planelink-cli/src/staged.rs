//! Files that appear whole or not at all.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::Context;

/// Like `fs::write`, but a failure leaves what was there before.
pub fn write(destination: &Path, contents: &[u8]) -> anyhow::Result<()> {
    replace(destination, contents).with_context(|| format!("cannot write {}", destination.display()))
}

fn replace(destination: &Path, contents: &[u8]) -> io::Result<()> {
    let existing = fs::metadata(destination).ok();
    // A device or a pipe cannot be replaced.
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return fs::write(destination, contents);
    }
    // A symbolic link stays one, and its target is replaced.
    let destination = fs::canonicalize(destination).or_else(|_| std::path::absolute(destination))?;
    if existing.is_some() {
        // Renaming would get round the file's own protection.
        fs::File::options().write(true).open(&destination)?;
    }

    let folder = destination.parent().unwrap_or(&destination);
    let staged = tempfile::Builder::new().prefix(".planelink-").make_in(folder, |path| fs::File::create_new(path));
    let (mut file, staged) = staged?.into_parts();
    if let Some(existing) = existing {
        // Some file systems have no permissions to set.
        let _ = file.set_permissions(existing.permissions());
    }
    file.write_all(contents)?;
    // A full disk may show only now.
    file.sync_data()?;
    drop(file);
    staged.persist(&destination).map_err(|failed| failed.error)
}
