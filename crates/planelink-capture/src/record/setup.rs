//! What a hooked program needs to find: the hook's library, our socket, and the shared file. All are private.

use std::ffi::{CString, OsString};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use planelink_hook_wire::{self as wire, Counter, WINDOW_BYTES, WINDOW_START};
use tempfile::{NamedTempFile, TempDir};

use crate::Result;
use crate::error::{OnPath, refused};

/// The shared library to preload. It is empty on every target but x86-64 Linux with glibc.
pub(super) static HOOK: &[u8] = cfg_select! {
    all(target_arch = "x86_64", target_env = "gnu") => planelink_embed::shared_library!(planelink_hook),
    _ => &[],
};

const PREFIX: &str = "planelink-capture-";

pub struct HookSetup {
    listener: UnixListener,
    shared: NamedTempFile,
    _folder: TempDir,
}

impl HookSetup {
    /// Sets everything up, and points `command` at it.
    pub fn new(command: &mut Command) -> Result<Self> {
        let runtime = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
        let places = [Some(std::env::temp_dir()), runtime, Some("/tmp".into()), Some("/var/tmp".into())];
        let found = places.into_iter().flatten().find_map(|place| furnish(&place).ok());
        let (folder, listener) =
            found.ok_or_else(|| refused!("no temporary folder can hold the hook's library; set TMPDIR to one"))?;
        let shared = shared_file(Path::new("/dev/shm")).or_else(|_| shared_file(folder.path()));
        let shared = shared.on("write in", folder.path())?;

        let given =
            command.get_envs().find(|(name, _)| *name == "LD_PRELOAD").map(|(_, value)| value.map(OsString::from));
        let mut preload = given.unwrap_or_else(|| std::env::var_os("LD_PRELOAD")).unwrap_or_default();
        // Ours goes last, because a sanitizer's runtime insists on being first.
        preload.push(if preload.is_empty() { "" } else { ":" });
        preload.push(folder.path().join("hook.so"));
        command.env("LD_PRELOAD", preload);
        // A launch within a graph is not seen, so a program that uses planelink is asked to make none.
        command.env("PLANELINK_GRAPHS", "0");
        command.env(wire::SOCKET_VARIABLE, folder.path().join("socket")).env(wire::SHARED_VARIABLE, shared.path());
        Ok(Self { listener, shared, _folder: folder })
    }

    pub fn accept(&self) -> io::Result<UnixStream> {
        Ok(self.listener.accept()?.0)
    }

    /// Refuses new connections, and wakes [`Self::accept`].
    pub fn stop_listening(&self) {
        // SAFETY: the descriptor is ours, and stays open.
        unsafe { libc::shutdown(self.listener.as_raw_fd(), libc::SHUT_RD) };
    }

    pub fn set(&self, counter: Counter, value: u64) -> Result<()> {
        self.shared.as_file().write_all_at(&value.to_le_bytes(), counter as u64 * 8).on("write", self.shared.path())
    }

    pub fn get(&self, counter: Counter) -> u64 {
        let mut value = [0; 8];
        self.shared.as_file().read_exact_at(&mut value, counter as u64 * 8).map_or(0, |()| u64::from_le_bytes(value))
    }

    pub fn read_window(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.shared.as_file().read_exact_at(bytes, (WINDOW_START + offset) as u64).on("read", self.shared.path())
    }
}

fn furnish(place: &Path) -> io::Result<(TempDir, UnixListener)> {
    let place = place.canonicalize()?;
    // The loader splits `LD_PRELOAD` at spaces and colons.
    if place.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)) || !allows_code(&place) {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let folder =
        tempfile::Builder::new().prefix(PREFIX).permissions(PermissionsExt::from_mode(0o700)).tempdir_in(place)?;
    std::fs::write(folder.path().join("hook.so"), HOOK)?;
    let listener = UnixListener::bind(folder.path().join("socket"))?;
    Ok((folder, listener))
}

fn allows_code(place: &Path) -> bool {
    let Ok(path) = CString::new(place.as_os_str().as_bytes()) else { return false };
    // SAFETY: all zeros is a valid `statvfs`, and the path is a string.
    unsafe {
        let mut facts: libc::statvfs = std::mem::zeroed();
        libc::statvfs(path.as_ptr(), &mut facts) == 0 && facts.f_flag & libc::ST_NOEXEC == 0
    }
}

/// Written out in full: touching a hole in a mapped file on a full disk would kill the program.
fn shared_file(place: &Path) -> io::Result<NamedTempFile> {
    let file = tempfile::Builder::new().prefix(PREFIX).tempfile_in(place)?;
    file.as_file().write_all_at(&vec![0; WINDOW_START + WINDOW_BYTES], 0)?;
    Ok(file)
}
