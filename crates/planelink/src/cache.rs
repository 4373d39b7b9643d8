//! The folders that keep what is slow to compile. Their files are run as code, so only this user may enter them.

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
const DIGEST_BYTES: usize = 32;

/// The files of one kind. Each ends with the digest of its contents, which tells a damaged one.
pub(crate) struct Cache {
    pub folder: PathBuf,
    /// Each edit of a source leaves a file behind.
    most_files: usize,
}

impl Cache {
    /// Opens the folder `kind`, and has `check` try it. Unless the user chose it, a temporary one can stand in.
    pub fn open<T>(kind: &str, most_files: usize, check: impl Fn(&Path) -> io::Result<T>) -> Result<(Self, T)> {
        let within = |parent: &Path| {
            let create = || -> io::Result<(Self, T)> {
                let folder = std::path::absolute(parent)?.join(kind);
                if parent == temporary() {
                    make_private(parent)?;
                }
                make_private(&folder)?;
                check(&folder).map(|checked| (Self { folder, most_files }, checked))
            };
            create().map_err(|error| {
                let folder = parent.join(kind);
                Error::unavailable(format!("{}: {error}; {VARIABLE} can name another folder", folder.display()))
            })
        };
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let usual = ["XDG_CACHE_HOME", "LOCALAPPDATA"].into_iter().find_map(variable);
        let usual = usual.or_else(|| Some(variable("HOME")?.join(".cache"))).map(|caches| caches.join("planelink"));
        match variable(VARIABLE) {
            Some(chosen) => within(&chosen),
            // A service or a container often has no home that it can write.
            None => usual.and_then(|folder| within(&folder).ok()).map_or_else(|| within(&temporary()), Ok),
        }
    }

    /// The cache of shaders and pipelines. Without one they only take longer.
    pub fn for_shaders() -> Option<Self> {
        let opened = Self::open("shaders", 4096, |_| Ok(()));
        opened.inspect_err(|error| log::info!("shaders are not cached: {error}")).ok().map(|(cache, ())| cache)
    }

    /// Where what was made from `key` belongs.
    pub fn place_of(&self, key: impl Hash, ending: &str) -> PathBuf {
        self.folder.join(digest(key)).with_extension(ending)
    }

    /// Writes a file whole or not at all. A library's loader ignores the digest after its bytes.
    pub fn write(&self, place: &Path, bytes: &[u8]) -> io::Result<()> {
        self.prune();
        let draft = self.folder.join(unique_name());
        let written = fs::write(&draft, [bytes, digest(bytes).as_bytes()].concat());
        written.and_then(|()| fs::rename(&draft, place)).or_else(|error| {
            let _ = fs::remove_file(&draft);
            // Windows refuses to replace the same library that another process has just made and loaded.
            read(place).map(drop).ok_or(error)
        })
    }

    /// Removes the oldest files, and what processes that were killed left behind.
    fn prune(&self) {
        let entries = Vec::from_iter(fs::read_dir(&self.folder).into_iter().flatten().flatten());
        if entries.len() <= self.most_files {
            return;
        }
        let mut dated: Vec<_> =
            entries.iter().filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()))).collect();
        dated.sort();
        for (_, path) in dated.iter().rev().skip(self.most_files) {
            // What cannot be removed only takes room.
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
        }
    }
}

/// The contents of a cached file, unless it is absent or damaged.
pub(crate) fn read(place: &Path) -> Option<Vec<u8>> {
    // Opening a pipe would wait for ever.
    let mut bytes = place.is_file().then(|| fs::read(place).ok())??;
    let stated = bytes.split_off(bytes.len().checked_sub(DIGEST_BYTES)?);
    (digest(&bytes[..]).as_bytes() == stated).then_some(bytes)
}

/// A name that no other thread or process takes.
pub(crate) fn unique_name() -> String {
    static TAKEN: AtomicU64 = AtomicU64::new(0);
    // Processes in two containers can have one number.
    format!("{}.build", digest((std::process::id(), TAKEN.fetch_add(1, Ordering::Relaxed), SystemTime::now())))
}

fn temporary() -> PathBuf {
    #[cfg(target_os = "linux")]
    let name = format!("planelink-{}", rustix::process::geteuid().as_raw());
    #[cfg(not(target_os = "linux"))]
    let name = "planelink";
    std::env::temp_dir().join(name)
}

/// 128 bits, as text.
pub(crate) fn digest(content: impl Hash) -> String {
    let half = |salt: u8| {
        let mut hasher = DefaultHasher::new();
        (salt, &content).hash(&mut hasher);
        hasher.finish()
    };
    format!("{:016x}{:016x}", half(0), half(1))
}
