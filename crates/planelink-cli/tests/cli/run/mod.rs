//! `planelink run`.

mod animations;
#[cfg(target_os = "linux")]
mod chains;
mod files;
mod filters;
mod formats;
mod kernels;
mod kinds;
#[cfg(target_os = "linux")]
mod models;
mod photographs;
mod resizing;
#[cfg(target_os = "linux")]
mod routes;
#[cfg(target_os = "linux")]
mod shaders;
#[cfg(target_os = "linux")]
mod sources;
#[cfg(target_os = "linux")]
mod video;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::planelink;

/// An empty folder to work in, with an awkward name.
struct Desk(tempfile::TempDir);

impl Desk {
    fn new() -> Self {
        Self(tempfile::Builder::new().prefix("planelink été à ").tempdir().unwrap())
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// `planelink run`, in the folder, with arguments that hold no spaces.
    fn run(&self, args: &str) -> Command {
        let mut command = planelink();
        command.current_dir(&self.0).arg("run").args(args.split_whitespace());
        command
    }

    /// Runs it, and gives its notes.
    #[track_caller]
    fn notes(&self, args: &str) -> String {
        let ran = self.run(args).output().unwrap();
        let said = String::from_utf8(ran.stderr).unwrap();
        assert!(ran.status.success(), "{args}: {said}");
        said
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// Everything in a folder, hidden files too.
    fn list(&self, folder: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned()).collect();
        names.sort();
        names
    }
}
