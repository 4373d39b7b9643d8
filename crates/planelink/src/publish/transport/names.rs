//! Names: sockets in a folder that only this user can enter.

use std::{
    fs::{self, File, TryLockError},
    io,
    os::{
        fd::OwnedFd,
        unix::fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::{
    event::{EventfdFlags, PollFd, PollFlags, eventfd, poll},
    io::Errno,
    net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType},
};

use super::Channel;
use crate::{Error, Result, system::make_private};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
const BACKLOG: i32 = 16;
/// Keeps a lasting failure, such as a lack of descriptors, from becoming a busy loop.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

fn failure(path: &Path, error: impl Into<io::Error>) -> Error {
    let (path, error) = (path.display(), error.into());
    Error::unavailable(format!("{path}: {error}; PLANELINK_SOCKET_DIR can name another folder for both processes"))
}

/// Steam's container has a runtime folder of its own, but shares /tmp.
fn is_in_steams_container() -> bool {
    Path::new("/run/pressure-vessel").exists()
        || std::env::var_os("container").is_some_and(|name| name == "pressure-vessel")
}

/// A renderer publishes in the first. A consumer looks in each.
fn folders() -> Vec<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(folder) = variable("PLANELINK_SOCKET_DIR") {
        return vec![folder];
    }
    let user = rustix::process::geteuid().as_raw();
    // After `su`, the variable still names the first user's folder.
    let is_ours = |runtime: &PathBuf| fs::metadata(runtime).is_ok_and(|found| found.uid() == user);
    let runtime = variable("XDG_RUNTIME_DIR").filter(|runtime| is_ours(runtime) && !is_in_steams_container());
    runtime
        .map(|runtime| runtime.join("planelink"))
        .into_iter()
        .chain([format!("/tmp/planelink-{user}").into()])
        .collect()
}

fn socket_in(folder: &Path, name: &str) -> Result<PathBuf> {
    make_private(folder).map_err(|error| failure(folder, error))?;
    Ok(folder.join(format!("{name}.sock")))
}

fn open_socket(path: &Path) -> io::Result<(OwnedFd, SocketAddrUnix)> {
    let address = SocketAddrUnix::new(path).map_err(|_| io::Error::other("a socket's path has at most 108 bytes"))?;
    Ok((net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?, address))
}

/// The inner error says where nothing listens yet.
pub(crate) fn connect(name: &str) -> Result<Result<Channel, String>> {
    let folders = folders();
    let first = connect_to(&socket_in(&folders[0], name)?)?;
    // Another user may have taken the folder in /tmp, which must not keep a consumer from waiting at the first.
    let second = || connect_to(&socket_in(folders.get(1).filter(|folder| folder.exists())?, name).ok()?).ok()?.ok();
    Ok(first.or_else(|place| second().ok_or(place)))
}

fn connect_to(path: &Path) -> Result<Result<Channel, String>> {
    let (socket, address) = open_socket(path).map_err(|error| failure(path, error))?;
    match net::connect(&socket, &address) {
        Ok(()) => Channel::new(socket).map(Ok).map_err(|error| failure(path, error)),
        Err(Errno::NOENT | Errno::CONNREFUSED | Errno::AGAIN) => Ok(Err(path.display().to_string())),
        Err(error) => Err(failure(path, error)),
    }
}

/// Holds a name until it is dropped.
pub struct Listener {
    socket: OwnedFd,
    stop: OwnedFd,
    claim: Claim,
}

/// The lock ends with its process, so a socket without it is a dead renderer's.
struct Claim {
    socket_path: PathBuf,
    lock: File,
}

impl Claim {
    fn take(socket_path: &Path) -> io::Result<Option<Self>> {
        let path = socket_path.with_extension("lock");
        loop {
            let lock = File::create(&path)?;
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                other => other?,
            }
            // The last holder may have removed the file between our opening and locking it.
            if lock.metadata()?.nlink() > 0 {
                return Ok(Some(Self { socket_path: socket_path.to_owned(), lock }));
            }
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.socket_path);
        let _ = fs::remove_file(self.socket_path.with_extension("lock"));
        let _ = self.lock.unlock();
    }
}

impl Listener {
    /// Takes a link's name, unless a living process has it.
    pub fn bind(name: &str) -> Result<Self> {
        crate::publish::check_name(name)?;
        let path = socket_in(&folders()[0], name)?;
        let claim = Claim::take(&path).map_err(|error| failure(&path, error))?;
        let claim = claim.ok_or_else(|| Error::unavailable(format!("a link is published as \"{name}\" already")))?;
        let listen = || -> io::Result<Self> {
            let _ = fs::remove_file(&path);
            let (socket, address) = open_socket(&path)?;
            net::bind(&socket, &address)?;
            fs::set_permissions(&path, fs::Permissions::from_mode(0o600))?;
            net::listen(&socket, BACKLOG)?;
            Ok(Self { socket, stop: eventfd(0, EventfdFlags::CLOEXEC)?, claim })
        };
        listen().map_err(|error| failure(&path, error))
    }

    /// Sleeps until a process of this user connects, or until [`Self::stop`].
    pub fn accept(&self) -> Option<Channel> {
        loop {
            let mut watched = [&self.stop, &self.socket].map(|fd| PollFd::new(fd, PollFlags::IN));
            let woken = poll(&mut watched, None);
            if !watched[0].revents().is_empty() {
                return None;
            }
            let accepted = woken.and_then(|_| net::accept_with(&self.socket, FLAGS));
            match accepted.map_err(io::Error::from).and_then(Channel::new) {
                Ok(channel) => return Some(channel),
                Err(error) => log::debug!("a connection was not accepted: {error}"),
            }
            std::thread::sleep(PAUSE_AFTER_FAILURE);
        }
    }

    /// Takes no more connections, and wakes [`Self::accept`].
    pub fn stop(&self) {
        let _ = fs::remove_file(&self.claim.socket_path);
        let _ = rustix::io::write(&self.stop, &1u64.to_ne_bytes());
    }
}
