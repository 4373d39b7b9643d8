//! What can go wrong.

use std::io;
use std::path::{Path, PathBuf};

/// This crate's result.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    /// The system refused something.
    #[error("cannot {action} {}: {source}", path.display())]
    #[non_exhaustive]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    /// The file is something else.
    #[error("{} is not a planelink capture", path.display())]
    #[non_exhaustive]
    NotACapture { path: PathBuf },
    /// The capture uses something that this version does not know.
    #[error("{} needs a newer planelink: it uses {feature}", path.display())]
    #[non_exhaustive]
    Newer { path: PathBuf, feature: String },
    /// A checksum is wrong, or the capture contradicts itself.
    #[error("{} is damaged at byte {offset}: {why}", path.display())]
    #[non_exhaustive]
    Damaged { path: PathBuf, offset: u64, why: String },
    /// The capture has no end. The launches before the cut can still be used.
    #[error("{} is truncated after {launches} whole launches, which can still be used", path.display())]
    #[non_exhaustive]
    Truncated { path: PathBuf, launches: u64 },
    /// The output is there already, and replacing it was not asked for.
    #[error("{} already exists", path.display())]
    #[non_exhaustive]
    Exists { path: PathBuf },
    /// The request makes no sense, or cannot be met.
    #[error("{0}")]
    Refused(String),
    /// The driver failed.
    #[error(transparent)]
    Driver(#[from] planelink_driver::Error),
}

macro_rules! refused {
    ($($text:tt)*) => { $crate::Error::Refused(format!($($text)*)) };
}
pub(crate) use refused;

pub(crate) trait OnPath<T> {
    /// Says what was being done, and to which file.
    fn on(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> OnPath<T> for io::Result<T> {
    fn on(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { action, path: path.into(), source })
    }
}
