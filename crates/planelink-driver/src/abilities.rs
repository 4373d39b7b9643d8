//! What each driver can share with a graphics API.
//!
//! No AMD card has confirmed these, which come from the sources of ROCm's runtime (`clr`) and of ZLUDA:
//!
//! - On Linux, importing a semaphore reaches an abort.
//! - On Windows, the import rejects the timeline types, and a wait that fails is only logged. The host can check a
//!   Direct3D 12 fence but not a binary pair, so a link takes that only where its route is forced.
//! - Released runtimes take an imported image for linear memory, even those that export the call.
//! - HIP 7.2 never frees an import that was mapped. So a link keeps a plane's copies, and uses them again after a
//!   resize, in sizes that double.
//! - Any failed import is reported as out of memory.
//! - ZLUDA refuses a launch with `extra`, and has no `cuFuncGetParamInfo`, so its parameters are laid out from the PTX.

use crate::{Api, Driver, Result, device, raw};

/// What a context can import. Each field is `Ok`, or the reason why not.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Abilities {
    /// Memory, mapped as a linear buffer.
    pub import_buffers: Result<(), String>,
    /// Memory, mapped as an array.
    pub import_images: Result<(), String>,
    /// Vulkan timeline semaphores.
    pub timeline_semaphores: Result<(), String>,
    /// Vulkan binary semaphores.
    pub binary_semaphores: Result<(), String>,
    /// Direct3D 12 fences.
    pub d3d12_fences: Result<(), String>,
    /// Gives a mapped import's memory back when it is dropped. Where it does not, keep imports and use them again.
    pub frees_imports: Result<(), String>,
}

impl Abilities {
    /// A missing symbol rules an ability out. Only what is known of the API rules one in.
    pub(crate) fn of(driver: &Driver, device: i32) -> Result<Self> {
        fn present<F: Copy>(entry: &raw::Entry<F>) -> Result<(), String> {
            entry.get().map(drop).map_err(|error| error.to_string())
        }
        let no = |why: &str| Err(why.to_owned());
        let (functions, windows) = (driver.functions(), driver.library().is_windows());
        let import_buffers = present(&driver.importer().import_memory);
        let import_images = match driver.api() {
            Api::Cuda => present(&functions.cuda_map_mipmap),
            Api::Hip if std::env::var_os("PLANELINK_HIP_IMAGES").is_none_or(|on| on != "1") => {
                no("many HIP runtimes take an imported image for linear memory; PLANELINK_HIP_IMAGES=1 trusts this one")
            }
            Api::Hip => present(&functions.hip_map_mipmap),
            Api::Zluda => no("ZLUDA cannot import images and has no surfaces"),
        };
        let binary_semaphores = match driver.api() {
            Api::Hip if !windows => no("HIP on Linux cannot import semaphores"),
            Api::Cuda | Api::Hip => present(&functions.import_semaphore),
            Api::Zluda => no("ZLUDA cannot import semaphores"),
        };
        let timeline_semaphores = match driver.api() {
            _ if binary_semaphores.is_err() => binary_semaphores.clone(),
            Api::Cuda if has_timelines(driver, device)? => Ok(()),
            Api::Cuda => no("this CUDA device cannot import timeline semaphores"),
            _ => no("HIP imports binary semaphores and D3D12 fences, but no timeline semaphores"),
        };
        let d3d12_fences = if windows { binary_semaphores.clone() } else { no("D3D12 fences need Windows") };
        // No release is known to have the fix yet.
        let leaks = driver.hip_version().is_some_and(|version| version >= (7, 2));
        let frees_imports = if leaks { no("HIP 7.2 never frees an import that was mapped") } else { Ok(()) };
        Ok(Self { import_buffers, import_images, timeline_semaphores, binary_semaphores, d3d12_fences, frees_imports })
    }
}

fn has_timelines(driver: &Driver, device: i32) -> Result<bool> {
    match device::attribute(driver.functions(), raw::CUDA_DEVICE_TIMELINE_SEMAPHORES, device) {
        // Drivers from before timelines do not know the attribute.
        Err(error) if error.code() == Some(raw::ERROR_INVALID_VALUE) => Ok(false),
        other => other.map(|value| value != 0),
    }
}
