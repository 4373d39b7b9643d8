//! Threads and private folders.

use std::{fs, io, path::Path, thread::JoinHandle};

use crate::{Error, Result};

pub(crate) fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let thread = std::thread::Builder::new().name(name.to_owned()).spawn(body);
    thread.map_err(|error| Error::unavailable(format!("a thread could not be started: {error}")))
}

/// Creates a folder that only this user can enter, or checks that it is one.
#[cfg(target_os = "linux")]
pub(crate) fn make_private(folder: &Path) -> io::Result<()> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let found = fs::symlink_metadata(folder)?;
    if found.is_dir() && found.uid() == rustix::process::geteuid().as_raw() && found.mode() & 0o077 == 0 {
        return Ok(());
    }
    Err(io::Error::other("it must be a folder of yours with mode 700"))
}

/// Creates a folder, which is private if it lies among the user's own.
#[cfg(not(target_os = "linux"))]
pub(crate) fn make_private(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)
}
