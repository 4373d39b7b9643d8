//! Finding, recognising and initialising a driver.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::raw::{self, Functions, Library, Vendor};
use crate::stack::with_large_stack;
use crate::{DeviceInfo, Error, Result, device};

/// A compute API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Api {
    /// NVIDIA's driver API.
    Cuda,
    /// AMD's HIP runtime, version 6 or 7.
    Hip,
    /// CUDA's API on top of HIP.
    Zluda,
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cuda => "cuda",
            Self::Hip => "hip",
            Self::Zluda => "zluda",
        })
    }
}

impl Api {
    pub(crate) fn vendor(self) -> Vendor {
        if self == Self::Hip { Vendor::Hip } else { Vendor::Cuda }
    }

    fn variable(self) -> &'static str {
        match self {
            Self::Cuda => "PLANELINK_CUDA_DRIVER",
            Self::Hip => "PLANELINK_HIP_DRIVER",
            Self::Zluda => "PLANELINK_ZLUDA_DRIVER",
        }
    }

    /// HIP 5's names come last, so that it is refused for what it is and not reported as missing.
    fn names(self) -> &'static [&'static str] {
        match (self.vendor(), raw::has_windows_drivers()) {
            (Vendor::Cuda, false) => &["libcuda.so.1", "libcuda.so"],
            (Vendor::Cuda, true) => &["nvcuda.dll"],
            (Vendor::Hip, false) => &["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so", "libamdhip64.so.5"],
            (Vendor::Hip, true) => &["amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll"],
        }
    }

    fn package(self) -> &'static str {
        match self {
            Self::Cuda => "NVIDIA's driver",
            Self::Hip => "HIP 6 or 7",
            Self::Zluda => "ZLUDA",
        }
    }
}

/// The path in an environment variable, unless it is unset or empty.
pub(crate) fn path_from(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Where the vendor's SDK may be installed.
pub(crate) fn sdk_roots(vendor: Vendor) -> Vec<PathBuf> {
    let (variables, usual) = match vendor {
        Vendor::Cuda => (["CUDA_PATH", "CUDA_HOME"], "/usr/local/cuda"),
        Vendor::Hip => (["ROCM_PATH", "HIP_PATH"], "/opt/rocm"),
    };
    variables.into_iter().filter_map(path_from).chain((!raw::has_windows_drivers()).then(|| usual.into())).collect()
}

/// Where the vendor's SDK may keep its libraries.
pub(crate) fn sdk_libraries(vendor: Vendor) -> Vec<PathBuf> {
    let folders = if raw::has_windows_drivers() { ["bin", "bin\\x64"] } else { ["lib64", "lib"] };
    sdk_roots(vendor).iter().flat_map(|root| folders.map(|folder| root.join(folder))).collect()
}

/// A loaded and initialised driver. Clones share it, and one process can hold several.
#[derive(Clone)]
pub struct Driver(Arc<Inner>);

struct Inner {
    api: Api,
    version: i32,
    library: Library,
    functions: Functions,
    /// For ZLUDA: the HIP runtime under it, and its version.
    underlying: Option<(Functions, i32)>,
}

impl Driver {
    /// Loads the driver for `api`: the library in the variable `PLANELINK_CUDA_DRIVER`, `PLANELINK_HIP_DRIVER` or
    /// `PLANELINK_ZLUDA_DRIVER`, else a copy that the process has loaded, else the one with the usual name.
    ///
    /// If CUDA is asked for and the library is ZLUDA, [`Driver::api`] says so. A driver that finds no GPU is an
    /// error for which [`Error::is_no_device`] holds.
    pub fn load(api: Api) -> Result<Self> {
        if let Some(path) = path_from(api.variable()) {
            // SAFETY: whoever sets the environment chooses the process's libraries, as with `LD_LIBRARY_PATH`.
            return unsafe { Self::open(api, &path) };
        }
        let folders = if api == Api::Hip { sdk_libraries(Vendor::Hip) } else { Vec::new() };
        // SAFETY: these are the names of the system's driver.
        let library = unsafe { Library::find(api.names(), &folders) }.map_err(|error| {
            let cause = error.to_string();
            let cause = cause.trim_start_matches("load: ");
            error.because(format!("{cause}; install {} or set {}", api.package(), api.variable()))
        })?;
        Self::start_as(library, api)
    }

    /// Loads the driver at `path`. With `None` it takes whichever API the library has.
    ///
    /// # Safety
    /// Loading the library is sound, and any functions that it has under CUDA's or HIP's names are what they say.
    pub unsafe fn open(api: impl Into<Option<Api>>, path: &Path) -> Result<Self> {
        // SAFETY: the caller vouches for the library.
        let library = unsafe { Library::open(path) }?;
        // CUDA comes first, since HIP's symbols are also found through ZLUDA.
        let api = match api.into() {
            Some(api) => api,
            None if library.has("cuInit") => Api::Cuda,
            None if library.has("hipInit") => Api::Hip,
            None => return Err(Error::refused("load", format!("{} is not a CUDA or HIP driver", path.display()))),
        };
        Self::start_as(library, api)
    }

    fn start_as(library: Library, api: Api) -> Result<Self> {
        let driver = with_large_stack(|| Self::start(library, api.vendor()))?;
        if api == Api::Zluda && driver.api() != api {
            let why = format!("{} is CUDA and not ZLUDA; set {}", driver.library().path().display(), api.variable());
            return Err(Error::refused("load", why));
        }
        Ok(driver)
    }

    fn start(library: Library, vendor: Vendor) -> Result<Self> {
        let (mut functions, version) = initialise(&library, vendor)?;
        let api = match vendor {
            Vendor::Hip => Api::Hip,
            Vendor::Cuda if device::is_zluda(&functions)? => Api::Zluda,
            Vendor::Cuda => Api::Cuda,
        };
        let underlying = (api == Api::Zluda).then(|| hip_under(&library, version)).transpose()?;
        if let Some((hip, _)) = &underlying {
            // Some release has each of these as a stub. ZLUDA's streams, events and arrays are HIP's own.
            functions = Functions {
                stream_query: hip.stream_query,
                event_elapsed: hip.event_elapsed,
                copy_2d: hip.copy_2d,
                copy_2d_async: hip.copy_2d_async,
                ..functions
            };
        }
        Ok(Self(Arc::new(Inner { api, version, library, functions, underlying })))
    }

    /// What the library turned out to be.
    pub fn api(&self) -> Api {
        self.0.api
    }

    /// The version of the API that it implements, such as `13.0` or `6.3.42134`.
    pub fn version(&self) -> String {
        let version = self.0.version;
        match self.vendor() {
            Vendor::Cuda => format!("{}.{}", version / 1000, version % 1000 / 10),
            Vendor::Hip => format!("{}.{}.{}", version / HIP_MAJOR, version / 100_000 % 100, version % 100_000),
        }
    }

    /// Every device, in the driver's order.
    pub fn devices(&self) -> Result<Vec<DeviceInfo>> {
        (0..device::count(self.functions())?).map(|ordinal| Ok(device::describe(self, ordinal)?.0)).collect()
    }

    /// The library, for loading further tables.
    pub fn library(&self) -> &Library {
        &self.0.library
    }

    /// Which names the library's functions have.
    pub fn vendor(&self) -> Vendor {
        self.0.api.vendor()
    }

    /// The raw functions.
    pub fn functions(&self) -> &Functions {
        &self.0.functions
    }

    /// The functions that import and register memory. ZLUDA's are stubs, but its pointers are HIP's own.
    pub(crate) fn importer(&self) -> &Functions {
        self.0.underlying.as_ref().map_or(&self.0.functions, |(hip, _)| hip)
    }

    /// HIP's functions, if HIP is this driver or lies under it.
    pub(crate) fn hip(&self) -> Option<&Functions> {
        (self.api() != Api::Cuda).then(|| self.importer())
    }

    /// The major and minor version of that HIP.
    pub(crate) fn hip_version(&self) -> Option<(i32, i32)> {
        let version = self.0.underlying.as_ref().map_or(self.0.version, |(_, version)| *version);
        self.hip().map(|_| (version / HIP_MAJOR, version / 100_000 % 100))
    }

    /// Whether both are one library, however each was loaded.
    pub(crate) fn is(&self, other: &Self) -> bool {
        let identity = |driver: &Self| driver.functions().init.get().map(|init| init as usize).ok();
        self.api() == other.api() && identity(self) == identity(other)
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Driver({} {} from {})", self.api(), self.version(), self.library().path().display())
    }
}

const HIP_MAJOR: i32 = 10_000_000;

fn initialise(library: &Library, vendor: Vendor) -> Result<(Functions, i32)> {
    // SAFETY: the table is checked against the headers. HIP 5, whose structs differ, is refused below.
    let functions = unsafe { Functions::load(library, vendor) };
    let refuse = |why: &str| Error::refused("load", format!("{} {why}", library.path().display()));
    if functions.init.get().is_err() {
        return Err(refuse(if vendor == Vendor::Cuda { "is not a CUDA driver" } else { "is not a HIP runtime" }));
    }
    let mut version = 0;
    // SAFETY: `version` is writable, and the call needs no initialisation.
    let asked = unsafe { functions.version(&mut version) };
    if vendor == Vendor::Hip {
        // HIP 5 gives no version without a device, but it lacks the function that came with HIP 6's structs.
        let old = asked.is_err() && functions.device_properties.get().is_err();
        let major = if old { 5 } else { version / HIP_MAJOR };
        if (old || asked.is_ok()) && !(6..=7).contains(&major) {
            return Err(refuse(&format!("is HIP {major}, which is not supported; install HIP 6 or 7")));
        }
    }
    // SAFETY: the flags must be zero.
    unsafe { functions.init(0) }.map_err(|error| match (vendor, error.code()) {
        // HIP's first call says "invalid device" when the kernel driver is absent, and later ones "no device".
        (Vendor::Hip, Some(raw::ERROR_INVALID_DEVICE)) => Error::from_status(error.call(), raw::ERROR_NO_DEVICE),
        _ => error,
    })?;
    asked?;
    Ok((functions, version))
}

/// Finds the HIP runtime that ZLUDA uses. A second copy would not know its pointers, so none is loaded.
fn hip_under(zluda: &Library, cuda_version: i32) -> Result<(Functions, i32)> {
    // ZLUDA tells no version of its own, only that of the CUDA that it imitates.
    const CUDA_OF_ZLUDA_5: i32 = 12080;
    let refuse = |why: String| Error::refused("load", format!("{} {why}", zluda.path().display()));
    if cuda_version < CUDA_OF_ZLUDA_5 {
        return Err(refuse("is ZLUDA 4 or older, which lacks streams and events; install ZLUDA 5 or later".into()));
    }
    if zluda.has("hipInit") {
        return initialise(zluda, Vendor::Hip);
    }
    let mut names = path_from(Api::Hip.variable()).into_iter().chain(Api::Hip.names().iter().map(PathBuf::from));
    let library = names.find_map(|name| Library::loaded(&name)).ok_or_else(|| {
        refuse(format!(
            "is ZLUDA, but its HIP runtime was not found in the process; name it in {}",
            Api::Hip.variable()
        ))
    })?;
    initialise(&library, Vendor::Hip)
}
