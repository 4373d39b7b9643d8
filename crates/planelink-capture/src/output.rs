//! Files that only their owner can read, and that appear whole or not at all.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::error::{OnPath, refused};
use crate::{Error, Result};

/// Where to write a file that only its owner can read.
#[derive(Clone, Debug)]
pub struct Output {
    pub(crate) path: PathBuf,
    replace: bool,
}

impl Output {
    /// A new file. It is an error if one is there.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), replace: false }
    }

    /// Whether an existing file may be replaced.
    #[must_use]
    pub fn replace(self, replace: bool) -> Self {
        Self { replace, ..self }
    }

    pub(crate) fn child(&self, name: &str) -> Self {
        Self { path: self.path.join(name), ..*self }
    }

    /// Makes it a folder, and its parents too.
    pub(crate) fn create_folder(&self) -> Result<()> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.path).on("create", &self.path)
    }

    /// Starts the file under another name.
    pub(crate) fn draft(&self) -> Result<(File, TempPath)> {
        match self.path.symlink_metadata() {
            Ok(_) if !self.replace => return Err(Error::Exists { path: self.path.clone() }),
            Ok(found) if !found.is_file() => return Err(refused!("{} is not a plain file", self.path.display())),
            _ => {}
        }
        let folder = self.path.parent().unwrap_or(Path::new(""));
        // The command knows its own drafts by this, when it is interrupted.
        let prefix = format!(".planelink-{}-", std::process::id());
        let draft = tempfile::Builder::new().prefix(&prefix).tempfile_in(folder).map_err(|error| error.kind());
        Ok(draft.map_err(io::Error::from).on("create", &self.path)?.into_parts())
    }

    /// Gives a draft its name.
    pub(crate) fn publish(&self, draft: TempPath) -> Result<()> {
        let renamed = if self.replace { draft.persist(&self.path) } else { draft.persist_noclobber(&self.path) };
        renamed.map_err(|failure| failure.error).on("create", &self.path)
    }

    /// Writes the whole file, or leaves nothing.
    pub(crate) fn write(&self, pieces: impl IntoIterator<Item = Result<Vec<u8>>>) -> Result<()> {
        let (mut file, draft) = self.draft()?;
        for piece in pieces {
            file.write_all(&piece?).on("write", &self.path)?;
        }
        self.publish(draft)
    }
}
