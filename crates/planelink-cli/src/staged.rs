//! Files that appear whole or not at all.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// Contents that are safely on disk, beside their destination and under a hidden name. Dropping it removes them.
pub struct StagedFile {
    /// None where the destination is a device or a pipe, which was written directly as it cannot be replaced.
    staged: Option<TempPath>,
    destination: PathBuf,
}

impl StagedFile {
    pub fn new(destination: &Path, contents: &[u8]) -> io::Result<Self> {
        let existing = fs::metadata(destination).ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            fs::write(destination, contents)?;
            return Ok(Self { staged: None, destination: destination.to_owned() });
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
        Ok(Self { staged: Some(staged), destination })
    }

    /// Puts the file in its place.
    pub fn commit(self) -> io::Result<()> {
        self.staged.map_or(Ok(()), |staged| staged.persist(&self.destination).map_err(|failed| failed.error))
    }

    /// Like `fs::write`, but a failure leaves what was there before.
    pub fn write(destination: &Path, contents: &[u8]) -> io::Result<()> {
        Self::new(destination, contents)?.commit()
    }
}
