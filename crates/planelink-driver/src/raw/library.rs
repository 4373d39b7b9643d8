//! Shared libraries that stay loaded.

use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

#[cfg(unix)]
use libloading::os::unix as os;
#[cfg(windows)]
use libloading::os::windows as os;

#[cfg(windows)]
use crate::wine;
use crate::{Error, Result};

/// A loaded library. It is never unloaded, since drivers leave threads and exit handlers behind.
#[derive(Debug)]
pub struct Library {
    opened: Opened,
    path: PathBuf,
}

#[derive(Debug)]
enum Opened {
    Native(ManuallyDrop<os::Library>),
    #[cfg(windows)]
    Bridged(wine::LinuxLibrary),
}

/// Whether the system's drivers are those of Windows, which under Wine they are not.
pub(crate) fn has_windows_drivers() -> bool {
    #[cfg(windows)]
    return !wine::is_present();
    #[cfg(not(windows))]
    false
}

impl Library {
    /// Loads a library by path, or by name from the system's search path.
    ///
    /// # Safety
    /// The library's initialisers run.
    pub unsafe fn open(path: &Path) -> Result<Self> {
        #[cfg(windows)]
        if wine::is_linux_library(path) {
            // SAFETY: passed on to the caller.
            let library = unsafe { wine::Bridge::get()?.open(path, true) }?;
            return Ok(Self { opened: Opened::Bridged(library), path: path.into() });
        }
        #[cfg(unix)]
        if Path::new(super::container::HOST).is_dir() {
            // SAFETY: passed on to the caller.
            return unsafe { super::container::open(Path::new(super::container::HOST), path) };
        }
        // SAFETY: passed on to the caller.
        unsafe { Self::open_native(path) }
    }

    /// # Safety
    /// As for [`Library::open`].
    pub(crate) unsafe fn open_native(path: &Path) -> Result<Self> {
        // SAFETY: passed on to the caller.
        match unsafe { open(path) } {
            Ok(library) => Ok(Self { opened: Opened::Native(ManuallyDrop::new(library)), path: path.into() }),
            Err(error) => {
                let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
                let prefix = format!("{}: ", path.display());
                Err(Error::refused("load", format!("{prefix}{}", cause.strip_prefix(&prefix).unwrap_or(&cause))))
            }
        }
    }

    /// The library of this name, if the process has loaded it already.
    pub fn loaded(name: &Path) -> Option<Self> {
        #[cfg(unix)]
        let library = {
            const RTLD_NOLOAD: i32 = if cfg!(target_vendor = "apple") { 0x10 } else { 4 };
            // SAFETY: with RTLD_NOLOAD nothing is loaded, so no initialiser runs.
            unsafe { os::Library::open(Some(name), os::RTLD_LAZY | RTLD_NOLOAD) }
        };
        #[cfg(windows)]
        if wine::is_linux_library(name) {
            // SAFETY: nothing is loaded, so no initialiser runs.
            let library = unsafe { wine::Bridge::get().ok()?.open(name, false) }.ok()?;
            return Some(Self { opened: Opened::Bridged(library), path: name.into() });
        }
        #[cfg(windows)]
        let library = os::Library::open_already_loaded(name);
        Some(Self { opened: Opened::Native(ManuallyDrop::new(library.ok()?)), path: name.into() })
    }

    /// The first of `names` that is loaded already, or else the first that loads, from the search path and then
    /// from `folders`. The error is that of the first library that exists and fails, or else of the first name.
    ///
    /// # Safety
    /// As for [`Library::open`].
    pub(crate) unsafe fn find(names: &[impl AsRef<Path>], folders: &[PathBuf]) -> Result<Self> {
        if let Some(library) = names.iter().find_map(|name| Self::loaded(name.as_ref())) {
            return Ok(library);
        }
        let (mut broken, mut absent) = (None, None);
        for name in names.iter().map(AsRef::as_ref) {
            for path in std::iter::once(name.to_owned()).chain(folders.iter().map(|folder| folder.join(name))) {
                // SAFETY: passed on to the caller.
                match unsafe { Self::open(&path) } {
                    Ok(library) => return Ok(library),
                    Err(error) if exists(&path, &error) => broken = broken.or(Some(error)),
                    Err(error) => absent = absent.or(Some(error)),
                }
            }
        }
        Err(broken.or(absent).unwrap_or_else(|| Error::refused("load", "the library has no default name")))
    }

    /// The path or name that it was opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file that holds the function `name`, if it has one and the system tells.
    pub(crate) fn file(&self, name: &str) -> Option<PathBuf> {
        // SAFETY: the function is never called.
        let function = unsafe { self.symbol::<unsafe extern "system" fn()>(name) }? as *const std::ffi::c_void;
        std::path::absolute(file_at(function).unwrap_or_else(|| self.path.clone())).ok().filter(|path| path.is_file())
    }

    /// Whether it is a Windows library, and not a Linux one that Wine's bridge reaches.
    pub(crate) fn is_windows(&self) -> bool {
        cfg!(windows) && matches!(self.opened, Opened::Native(_))
    }

    /// The symbol `name`. On Linux the library's dependencies are searched too.
    ///
    /// # Safety
    /// `F` is a pointer of the symbol's true type. Through Wine's bridge that must be a function of at most twelve
    /// integers or pointers, none of them a callback.
    pub unsafe fn symbol<F: Copy>(&self, name: &str) -> Option<F> {
        match &self.opened {
            Opened::Native(library) => {
                // SAFETY: the caller vouches for the type, and `Option` makes a null address `None`.
                unsafe { library.get::<Option<F>>(name.as_bytes()) }.ok().and_then(|symbol| *symbol)
            }
            #[cfg(windows)]
            // SAFETY: the caller vouches that `F` is a pointer of this type.
            Opened::Bridged(library) => library.function(name).map(|entry| unsafe { std::mem::transmute_copy(&entry) }),
        }
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        // SAFETY: the function is never called.
        unsafe { self.symbol::<unsafe extern "system" fn()>(name) }.is_some()
    }
}

/// Whether a library that failed to load was there. Of one on the search path, only glibc's message can tell.
fn exists(path: &Path, error: &Error) -> bool {
    path.is_file() || (cfg!(unix) && !error.to_string().contains(&format!("{}: cannot open", path.display())))
}

#[cfg(unix)]
unsafe fn open(path: &Path) -> Result<os::Library, libloading::Error> {
    // SAFETY: passed on to the caller.
    unsafe { os::Library::new(path) }
}

#[cfg(windows)]
unsafe fn open(path: &Path) -> Result<os::Library, libloading::Error> {
    // A library given by path finds its own dependencies beside it.
    let flags = if path.is_absolute() { os::LOAD_WITH_ALTERED_SEARCH_PATH } else { 0 };
    // SAFETY: passed on to the caller.
    unsafe { os::Library::load_with_flags(path, flags) }
}

#[cfg(unix)]
fn file_at(address: *const std::ffi::c_void) -> Option<PathBuf> {
    use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
    use std::os::unix::ffi::OsStrExt;
    unsafe extern "C" {
        fn dladdr(address: *const c_void, info: *mut [*const c_char; 4]) -> c_int;
    }
    let mut info = [std::ptr::null(); 4];
    // SAFETY: `Dl_info` is four pointers, of which the first is the file's name, and libraries are never unloaded.
    let name = unsafe { (dladdr(address, &mut info) != 0 && !info[0].is_null()).then(|| CStr::from_ptr(info[0])) }?;
    Some(OsStr::from_bytes(name.to_bytes()).into())
}

#[cfg(windows)]
fn file_at(_: *const std::ffi::c_void) -> Option<PathBuf> {
    None
}
