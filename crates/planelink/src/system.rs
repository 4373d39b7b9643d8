//! Threads, private folders, and Wine.

use std::{
    fs, io,
    path::Path,
    sync::{Arc, LazyLock},
    thread::JoinHandle,
};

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

/// Whether the compute drivers are Linux's while our handles are Windows's.
pub(crate) fn under_wine() -> bool {
    #[cfg(windows)]
    return planelink_driver::wine::is_present();
    #[cfg(not(windows))]
    false
}

type Find<T> = Box<dyn FnOnce() -> Result<T, String> + Send>;

/// Something that is looked for when it is first needed, or the reason why it is not there.
///
/// From Wine 11.5 on, loading the bridge turns off the emulation of system calls, which some games need.
pub(crate) struct Deferred<T>(Arc<LazyLock<Result<T, String>, Find<T>>>);

impl<T> Deferred<T> {
    pub fn new(find: impl FnOnce() -> Result<T, String> + Send + 'static) -> Self {
        Self(Arc::new(LazyLock::new(Box::new(find))))
    }

    pub fn get(&self) -> Result<&T, &str> {
        self.0.as_ref().as_ref().map_err(String::as_str)
    }

    pub fn known(&self) -> Option<&T> {
        LazyLock::get(&self.0)?.as_ref().ok()
    }
}

impl<T: Send + 'static> From<Result<T, String>> for Deferred<T> {
    fn from(found: Result<T, String>) -> Self {
        let known = Self::new(|| found);
        LazyLock::force(&known.0);
        known
    }
}

impl<T> Clone for Deferred<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
