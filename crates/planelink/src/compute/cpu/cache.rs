//! The folder that keeps built kernels. Its files are loaded as code, so only this user may enter it.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
    time::SystemTime,
};

use crate::{Error, Result, system::make_private};

const VARIABLE: &str = "PLANELINK_CACHE_DIR";
/// Each edit of a source leaves a build behind.
const MOST_BUILDS: usize = 256;

pub(super) struct Cache {
    folder: PathBuf,
    /// Where one build keeps its files meanwhile. It is removed on drop.
    pub workshop: PathBuf,
}

impl Cache {
    pub fn open() -> Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let usual = ["XDG_CACHE_HOME", "LOCALAPPDATA"].into_iter().find_map(variable);
        let usual = usual.or_else(|| Some(variable("HOME")?.join(".cache"))).map(|caches| caches.join("planelink"));
        match variable(VARIABLE) {
            Some(chosen) => Self::within(&chosen),
            // A service or a container often has no home that it can write.
            None => usual.and_then(|folder| Self::within(&folder).ok()).map_or_else(|| Self::within(&temporary()), Ok),
        }
    }

    fn within(parent: &Path) -> Result<Self> {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let create = || -> io::Result<Self> {
            let folder = std::path::absolute(parent)?.join("cpu-kernels");
            if parent == temporary() {
                make_private(parent)?;
            }
            make_private(&folder)?;
            // Processes in two containers can have one number.
            let unique = (std::process::id(), OPENED.fetch_add(1, Ordering::Relaxed), SystemTime::now());
            let workshop = folder.join(format!("{}.build", digest(unique)));
            fs::create_dir(&workshop).map(|()| Self { folder, workshop })
        };
        create().map_err(|error| {
            let folder = parent.join("cpu-kernels");
            Error::unavailable(format!("{}: {error}; {VARIABLE} can name another folder", folder.display()))
        })
    }

    /// Where the library that was built from `content` belongs.
    pub fn place_of(&self, content: impl Hash) -> PathBuf {
        self.folder.join(digest(content)).with_extension(std::env::consts::DLL_EXTENSION)
    }

    /// Moves a new library to its place, with the digest of its bytes after them. A loader ignores that.
    pub fn keep(&self, built: &Path, place: &Path) -> io::Result<()> {
        let bytes = fs::read(built)?;
        fs::write(built, [&bytes, digest(&bytes[..]).as_bytes()].concat())?;
        self.prune();
        // Windows refuses to replace the same build that another process has just made and loaded.
        fs::rename(built, place).or_else(|error| if is_whole(place) { Ok(()) } else { Err(error) })
    }

    /// Removes the oldest builds, and what builds that were killed left behind.
    fn prune(&self) {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut dated: Vec<_> =
            entries.filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()))).collect();
        dated.sort();
        for (_, path) in dated.iter().rev().skip(MOST_BUILDS) {
            // What cannot be removed only takes room.
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
        }
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.workshop);
    }
}

/// Loading a library that was cut short can end the process.
pub(super) fn is_whole(place: &Path) -> bool {
    let bytes = fs::read(place).unwrap_or_default();
    bytes.split_last_chunk::<32>().is_some_and(|(library, stated)| digest(library).as_bytes() == stated)
}

fn temporary() -> PathBuf {
    #[cfg(target_os = "linux")]
    let name = format!("planelink-{}", rustix::process::geteuid().as_raw());
    #[cfg(not(target_os = "linux"))]
    let name = "planelink";
    std::env::temp_dir().join(name)
}

/// 128 bits, as text.
fn digest(content: impl Hash) -> String {
    let half = |salt: u8| {
        let mut hasher = DefaultHasher::new();
        (salt, &content).hash(&mut hasher);
        hasher.finish()
    };
    format!("{:016x}{:016x}", half(0), half(1))
}
