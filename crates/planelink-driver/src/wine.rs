//! The Linux drivers, for a Windows program under Wine or Proton.
//!
//! There, [`Driver::load`](crate::Driver::load) opens Linux libraries, whose names have `.so` in them, through the
//! bridge, `planelink_wine.dll`. The bridge is looked for at `PLANELINK_WINE_BRIDGE`, or
//! else beside the module that holds this code and then on the DLL search path.

use std::ffi::{CString, OsString, c_char, c_void};
use std::os::windows::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::OnceLock;

use crate::raw::Library;
use crate::{Error, Handle, Result, device, driver};

const NAME: &str = "planelink_wine.dll";
const VARIABLE: &str = "PLANELINK_WINE_BRIDGE";
const VERSION: u32 = 1;

type Reason = [u8; 512];

/// Whether the program runs under Wine or Proton.
pub fn is_present() -> bool {
    static PRESENT: OnceLock<bool> = OnceLock::new();
    *PRESENT.get_or_init(|| Library::loaded(Path::new("ntdll.dll")).is_some_and(|ntdll| ntdll.has("wine_get_version")))
}

/// The loaded bridge.
#[derive(Debug)]
pub struct Bridge {
    library: Library,
    open: unsafe extern "system" fn(*const c_char, bool, &mut Reason) -> Option<NonNull<c_void>>,
    function: unsafe extern "system" fn(usize, *const c_char) -> Option<NonNull<c_void>>,
    check: unsafe extern "system" fn(u64, &mut Reason) -> bool,
    export: unsafe extern "system" fn(u64, u64, &mut Reason) -> i32,
    close: unsafe extern "system" fn(i32),
}

impl Bridge {
    /// Finds and loads the bridge, once.
    pub fn get() -> Result<&'static Self> {
        static BRIDGE: OnceLock<Bridge> = OnceLock::new();
        match BRIDGE.get() {
            Some(bridge) => Ok(bridge),
            None => Self::load().map(|bridge| BRIDGE.get_or_init(|| bridge)),
        }
    }

    fn load() -> Result<Self> {
        let beside = || this_module().map(|module| module.with_file_name(NAME)).filter(|path| path.exists());
        let path = driver::path_from(VARIABLE).or_else(beside).unwrap_or_else(|| NAME.into());
        let refuse = |why: &str| Error::refused("load", format!("{} {why}", path.display()));
        // SAFETY: the file is the bridge, or the user named it as that. Its version fixes the signatures.
        unsafe {
            let library = Library::open_native(&path).map_err(|_| {
                refuse(&format!("did not load, and Wine needs it to reach the Linux drivers; put it beside the program or set {VARIABLE}"))
            })?;
            let version = library.symbol::<unsafe extern "system" fn() -> u32>("planelink_version");
            let functions = || {
                version.filter(|version| version() == VERSION)?;
                Some(Self {
                    open: library.symbol("planelink_open")?,
                    function: library.symbol("planelink_function")?,
                    check: library.symbol("planelink_check")?,
                    export: library.symbol("planelink_export")?,
                    close: library.symbol("planelink_close")?,
                    library,
                })
            };
            functions().ok_or_else(|| refuse("is not the bridge of this version of planelink; replace it"))
        }
    }

    /// Another of its exports.
    ///
    /// # Safety
    /// `F` is that function's type.
    pub unsafe fn symbol<F: Copy>(&self, name: &str) -> Option<F> {
        // SAFETY: passed on to the caller.
        unsafe { self.library.symbol(name) }
    }

    /// Takes over a descriptor that one of those exports gave.
    ///
    /// # Safety
    /// It is a descriptor of the Linux process, which the caller owns.
    pub unsafe fn adopt(&'static self, fd: i32) -> Handle {
        Handle::Wine(LinuxFd { fd, bridge: self })
    }

    /// Whether this Wine can export the memory of a `VkDevice`, or why not.
    ///
    /// # Safety
    /// The device is not destroyed meanwhile.
    pub unsafe fn check_device(&self, device: u64) -> Result<()> {
        let mut reason = [0; _];
        // SAFETY: the bridge makes sure that the handle is a device before it uses it.
        match unsafe { (self.check)(device, &mut reason) } {
            true => Ok(()),
            false => Err(Error::refused("export memory", device::text(&reason))),
        }
    }

    /// Exports Vulkan memory for the Linux drivers. On a Wine whose objects it does not know, it fails and says so.
    ///
    /// # Safety
    /// `memory` is a live `VkDeviceMemory` of the `VkDevice`, allocated for export as `OPAQUE_WIN32`.
    pub unsafe fn export_memory(&'static self, device: u64, memory: u64) -> Result<Handle> {
        let mut reason = [0; _];
        // SAFETY: passed on to the caller.
        match unsafe { (self.export)(device, memory, &mut reason) } {
            fd @ 0.. => Ok(Handle::Wine(LinuxFd { fd, bridge: self })),
            _ => Err(Error::refused("export memory", device::text(&reason))),
        }
    }

    /// # Safety
    /// With `load`, the library's initialisers run.
    pub(crate) unsafe fn open(&'static self, path: &Path, load: bool) -> Result<LinuxLibrary> {
        let name = path.to_str().and_then(|name| CString::new(name.replace('\\', "/")).ok());
        let name = name.ok_or_else(|| Error::refused("load", format!("{} is not a Linux path", path.display())))?;
        let mut reason = [0; _];
        // SAFETY: passed on to the caller.
        match unsafe { (self.open)(name.as_ptr(), load, &mut reason) } {
            Some(handle) => Ok(LinuxLibrary { handle: handle.as_ptr() as usize, bridge: self }),
            None => Err(Error::refused("load", device::text(&reason))),
        }
    }
}

/// Whether `path` names a library that only the bridge can open.
pub(crate) fn is_linux_library(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().split('.').skip(1).any(|part| part == "so"))
        && is_present()
}

#[derive(Debug)]
pub(crate) struct LinuxLibrary {
    handle: usize,
    bridge: &'static Bridge,
}

impl LinuxLibrary {
    /// The function, callable from Windows if it takes at most twelve integers or pointers.
    pub fn function(&self, name: &str) -> Option<NonNull<c_void>> {
        let name = CString::new(name).ok()?;
        // SAFETY: the library stays open for good.
        unsafe { (self.bridge.function)(self.handle, name.as_ptr()) }
    }
}

/// A file descriptor of the Linux process, closed on drop.
#[derive(Debug)]
pub struct LinuxFd {
    pub(crate) fd: i32,
    bridge: &'static Bridge,
}

impl LinuxFd {
    /// Its number.
    pub fn raw(&self) -> i32 {
        self.fd
    }
}

impl Drop for LinuxFd {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        unsafe { (self.bridge.close)(self.fd) }
    }
}

/// The program or DLL that this code is linked into.
fn this_module() -> Option<PathBuf> {
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GetModuleHandleExW(flags: u32, address: *const c_void, module: &mut *mut c_void) -> i32;
        fn GetModuleFileNameW(module: *mut c_void, name: *mut u16, capacity: u32) -> u32;
    }
    const FROM_ADDRESS_WITHOUT_REFERENCE: u32 = 4 | 2;

    let (mut module, mut name) = (std::ptr::null_mut(), vec![0; 32768]);
    // SAFETY: the address is in a loaded module, and the buffer has the given length.
    let length = unsafe {
        (GetModuleHandleExW(FROM_ADDRESS_WITHOUT_REFERENCE, this_module as *const c_void, &mut module) != 0)
            .then(|| GetModuleFileNameW(module, name.as_mut_ptr(), name.len() as u32))?
    };
    Some(OsString::from_wide(&name[..length as usize]).into())
}
