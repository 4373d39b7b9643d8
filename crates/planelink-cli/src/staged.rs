//! Files that appear whole or not at all.

use std::fs;
use std::path::Path;

use anyhow::Context;

use crate::drafts;

/// Like `fs::write`, but a failure leaves what was there before.
pub fn write(destination: &Path, contents: &[u8]) -> anyhow::Result<()> {
    let named = || format!("cannot write {}", destination.display());
    make(destination, |path| Ok(fs::write(path, contents)?)).with_context(named)
}

/// Has `fill` write a file with the same ending, which then takes the destination's place.
pub fn make<T>(destination: &Path, fill: impl FnOnce(&Path) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let (existing, ending) = (
        fs::metadata(destination).ok(),
        Path::new("draft").with_extension(destination.extension().unwrap_or_default()),
    );
    // A device or a pipe cannot be replaced.
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return fill(destination);
    }
    // A symbolic link stays one, and its target is replaced.
    let destination = fs::canonicalize(destination).or_else(|_| std::path::absolute(destination))?;
    if existing.is_some() {
        // Renaming would get round the file's own protection.
        fs::File::options().write(true).open(&destination)?;
    }

    drafts::beside(&destination);
    let (folder, prefix) = (destination.parent().unwrap_or(&destination), drafts::prefix());
    let staged =
        tempfile::Builder::new().prefix(&prefix).suffix(&ending).make_in(folder, |path| fs::File::create_new(path));
    let (file, staged) = staged?.into_parts();
    if let Some(existing) = existing {
        // Some file systems have no permissions to set.
        let _ = file.set_permissions(existing.permissions());
    }
    let made = fill(&staged)?;
    // A full disk may show only now.
    file.sync_data()?;
    drop(file);
    staged.persist(&destination).map_err(|failed| failed.error)?;
    Ok(made)
}
