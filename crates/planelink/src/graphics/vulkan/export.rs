//! Operating-system handles for memory and semaphores. All that differs between Linux and Windows is here.

use std::ffi::CStr;

#[cfg(unix)]
use ash::khr::{external_memory_fd as memory, external_semaphore_fd as semaphore};
#[cfg(windows)]
use ash::khr::{external_memory_win32 as memory, external_semaphore_win32 as semaphore};
use ash::vk;
#[cfg(windows)]
use planelink_driver::wine::Bridge;
use planelink_driver::{Handle, SemaphoreKind};

use super::error::Call;
use crate::{
    Result,
    system::{Deferred, under_wine},
};

pub(super) const MEMORY_EXTENSION: &CStr = memory::NAME;
pub(super) const SEMAPHORE_EXTENSION: &CStr = semaphore::NAME;

/// The kind of handle that shared memory or a shared semaphore is exported as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum HandleKind {
    /// A file descriptor on Linux, and an NT handle on Windows.
    #[default]
    Native,
    /// A global share handle, which nobody closes.
    #[cfg(windows)]
    Kmt,
}

impl HandleKind {
    /// Memory and semaphores number their opaque handle types alike.
    const fn bit(self) -> u32 {
        match self {
            Self::Native if cfg!(windows) => vk::ExternalMemoryHandleTypeFlags::OPAQUE_WIN32.as_raw(),
            Self::Native => vk::ExternalMemoryHandleTypeFlags::OPAQUE_FD.as_raw(),
            #[cfg(windows)]
            Self::Kmt => vk::ExternalMemoryHandleTypeFlags::OPAQUE_WIN32_KMT.as_raw(),
        }
    }

    pub(super) const fn of_memory(self) -> vk::ExternalMemoryHandleTypeFlags {
        vk::ExternalMemoryHandleTypeFlags::from_raw(self.bit())
    }

    pub(super) const fn of_semaphore(self) -> vk::ExternalSemaphoreHandleTypeFlags {
        vk::ExternalSemaphoreHandleTypeFlags::from_raw(self.bit())
    }
}

pub(super) struct Exporter {
    instance: ash::Instance,
    physical: vk::PhysicalDevice,
    memory: memory::Device,
    semaphore: semaphore::Device,
}

pub(super) fn semaphore_type(kind: SemaphoreKind) -> vk::SemaphoreTypeCreateInfo<'static> {
    let timeline = kind == SemaphoreKind::Timeline;
    let kind = if timeline { vk::SemaphoreType::TIMELINE } else { vk::SemaphoreType::BINARY };
    vk::SemaphoreTypeCreateInfo::default().semaphore_type(kind)
}

pub(super) fn reaches_semaphores() -> Result<(), String> {
    if under_wine() { Err("under Wine the bridge shares memory, but no semaphores".to_owned()) } else { Ok(()) }
}

impl Exporter {
    pub fn new(instance: &ash::Instance, physical: vk::PhysicalDevice, device: &ash::Device) -> Self {
        let (memory, semaphore) = (memory::Device::new(instance, device), semaphore::Device::new(instance, device));
        Self { instance: instance.clone(), physical, memory, semaphore }
    }

    pub fn can_export_semaphore(&self, kind: SemaphoreKind, handle: HandleKind) -> Result<(), String> {
        let mut kind_info = semaphore_type(kind);
        let info = vk::PhysicalDeviceExternalSemaphoreInfo::default()
            .handle_type(handle.of_semaphore())
            .push_next(&mut kind_info);
        let mut properties = vk::ExternalSemaphoreProperties::default();
        // SAFETY: a query of a live physical device.
        unsafe {
            self.instance.get_physical_device_external_semaphore_properties(self.physical, &info, &mut properties)
        };
        match properties.external_semaphore_features.contains(vk::ExternalSemaphoreFeatureFlags::EXPORTABLE) {
            true => Ok(()),
            false => Err(format!("the Vulkan driver exports no {kind:?} semaphores")),
        }
    }

    pub fn buffer_features(&self, usage: vk::BufferUsageFlags, handle: HandleKind) -> vk::ExternalMemoryFeatureFlags {
        // Wine answers for its Windows handles, which the bridge does not use.
        if under_wine() {
            return vk::ExternalMemoryFeatureFlags::EXPORTABLE;
        }
        let info = vk::PhysicalDeviceExternalBufferInfo::default().usage(usage).handle_type(handle.of_memory());
        let mut properties = vk::ExternalBufferProperties::default();
        // SAFETY: a query of a live physical device.
        unsafe { self.instance.get_physical_device_external_buffer_properties(self.physical, &info, &mut properties) };
        properties.external_memory_properties.external_memory_features
    }
}

#[cfg(unix)]
impl Exporter {
    pub fn can_export_memory(&self, extension: Result<(), String>) -> Deferred<()> {
        extension.into()
    }

    /// # Safety
    /// `memory` was allocated exportable as `kind`.
    pub unsafe fn memory(&self, memory: vk::DeviceMemory, kind: HandleKind) -> Result<Handle> {
        let info = vk::MemoryGetFdInfoKHR::default().memory(memory).handle_type(kind.of_memory());
        // SAFETY: the caller vouches for the memory, and each call gives a new descriptor.
        unsafe { self.memory.get_memory_fd(&info).of("vkGetMemoryFdKHR").map(|fd| adopt(fd)) }
    }

    /// # Safety
    /// `semaphore` was created exportable as `kind`.
    pub unsafe fn semaphore(&self, semaphore: vk::Semaphore, kind: HandleKind) -> Result<Handle> {
        let info = vk::SemaphoreGetFdInfoKHR::default().semaphore(semaphore).handle_type(kind.of_semaphore());
        // SAFETY: the caller vouches for the semaphore, and each call gives a new descriptor.
        unsafe { self.semaphore.get_semaphore_fd(&info).of("vkGetSemaphoreFdKHR").map(|fd| adopt(fd)) }
    }
}

#[cfg(unix)]
unsafe fn adopt(fd: i32) -> Handle {
    // SAFETY: the caller owns the descriptor.
    Handle::Fd(unsafe { std::os::fd::FromRawFd::from_raw_fd(fd) })
}

#[cfg(windows)]
impl Exporter {
    /// Under Wine, what counts is what the Linux device beneath this one can do.
    pub fn can_export_memory(&self, extension: Result<(), String>) -> Deferred<()> {
        if !under_wine() {
            return extension.into();
        }
        // SAFETY: a query of a live physical device.
        let all = unsafe { self.instance.enumerate_device_extension_properties(self.physical) }.unwrap_or_default();
        let is_offered = all.iter().any(|one| one.extension_name_as_c_str() == Ok(MEMORY_EXTENSION));
        let device = vk::Handle::as_raw(self.memory.device());
        Deferred::new(move || {
            let bridge = Bridge::get().map_err(|error| error.to_string())?;
            // SAFETY: whoever can ask holds the device.
            unsafe { bridge.check_device(device) }.map_err(|error| with_remedy(&error, extension.err(), is_offered))
        })
    }

    /// # Safety
    /// `memory` was allocated exportable as `kind`.
    pub unsafe fn memory(&self, memory: vk::DeviceMemory, kind: HandleKind) -> Result<Handle> {
        if under_wine() {
            let (device, memory) = (vk::Handle::as_raw(self.memory.device()), vk::Handle::as_raw(memory));
            // SAFETY: the caller vouches for the memory.
            return Ok(unsafe { Bridge::get()?.export_memory(device, memory) }?);
        }
        let info = vk::MemoryGetWin32HandleInfoKHR::default().memory(memory).handle_type(kind.of_memory());
        // SAFETY: the caller vouches for the memory, and the call gives us the handle.
        unsafe {
            self.memory.get_memory_win32_handle(&info).of("vkGetMemoryWin32HandleKHR").map(|raw| adopt(raw, kind))
        }
    }

    /// # Safety
    /// `semaphore` was created exportable as `kind`.
    pub unsafe fn semaphore(&self, semaphore: vk::Semaphore, kind: HandleKind) -> Result<Handle> {
        let info = vk::SemaphoreGetWin32HandleInfoKHR::default().semaphore(semaphore).handle_type(kind.of_semaphore());
        // SAFETY: the caller vouches for the semaphore, and the call gives us the handle.
        unsafe {
            self.semaphore
                .get_semaphore_win32_handle(&info)
                .of("vkGetSemaphoreWin32HandleKHR")
                .map(|raw| adopt(raw, kind))
        }
    }
}

/// Proton 11 turns on the host's export only for a device that has the Windows extension enabled.
#[cfg(any(windows, test))]
fn with_remedy(error: &dyn std::fmt::Display, not_enabled: Option<String>, is_offered: bool) -> String {
    match not_enabled {
        Some(cause) if is_offered => format!("{error}, since {cause}"),
        _ => format!("{error}; use Proton 10 or later"),
    }
}

#[test]
fn an_extension_that_is_off_is_named_and_not_the_version_of_proton() {
    let off = || Some("the extension is not enabled".to_owned());
    assert_eq!(with_remedy(&"no export", off(), true), "no export, since the extension is not enabled");
    assert_eq!(with_remedy(&"no export", off(), false), "no export; use Proton 10 or later");
}

#[cfg(windows)]
unsafe fn adopt(raw: vk::HANDLE, kind: HandleKind) -> Handle {
    match kind {
        HandleKind::Kmt => Handle::Kmt(raw as usize),
        // SAFETY: the caller owns the handle.
        HandleKind::Native => Handle::Win32(unsafe { std::os::windows::io::FromRawHandle::from_raw_handle(raw as _) }),
    }
}

/// Exports an object as often as asked. Vulkan gives an NT handle only once, so on Windows it is kept and duplicated.
#[derive(Default)]
pub(super) struct Exports {
    #[cfg(windows)]
    first: std::sync::Mutex<Option<std::os::windows::io::OwnedHandle>>,
}

impl Exports {
    #[cfg(unix)]
    pub fn next(&self, export: impl FnOnce() -> Result<Handle>) -> Result<Handle> {
        export()
    }

    #[cfg(windows)]
    pub fn next(&self, export: impl FnOnce() -> Result<Handle>) -> Result<Handle> {
        let mut first = crate::error::lock(&self.first);
        let kept = match first.take().map_or_else(export, |kept| Ok(Handle::Win32(kept)))? {
            Handle::Win32(handle) => first.insert(handle),
            other => return Ok(other),
        };
        let copy =
            kept.try_clone().map_err(|error| crate::Error::unavailable(format!("DuplicateHandle failed: {error}")))?;
        Ok(Handle::Win32(copy))
    }
}
