//! Memory and semaphores imported from a graphics API.

use std::ffi::c_void;
#[cfg(unix)]
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};
#[cfg(windows)]
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::sync::{Arc, Mutex, PoisonError};

use crate::raw::{self, Object, OsHandle};
use crate::{Api, Array, ArrayShape, Context, Error, Result};

/// An exported memory object or semaphore. An import consumes it, and it is closed exactly once whether the import
/// succeeds or fails.
#[derive(Debug)]
#[non_exhaustive]
pub enum Handle {
    /// Vulkan's `OPAQUE_FD`.
    #[cfg(unix)]
    Fd(OwnedFd),
    /// Vulkan's `OPAQUE_WIN32`.
    #[cfg(windows)]
    Win32(OwnedHandle),
    /// Vulkan's `OPAQUE_WIN32_KMT`. It owns nothing, so the exported object must outlive the import.
    Kmt(usize),
    /// A shared, committed `ID3D12Resource`. It is always imported as dedicated.
    #[cfg(windows)]
    D3d12Resource(OwnedHandle),
    /// A shared `ID3D12Heap`.
    #[cfg(windows)]
    D3d12Heap(OwnedHandle),
    /// A shared `ID3D12Fence`. It carries values, whichever [`SemaphoreKind`] is given.
    #[cfg(windows)]
    D3d12Fence(OwnedHandle),
    /// Vulkan memory under Wine, for the Linux drivers. [`Bridge::export_memory`](crate::wine::Bridge::export_memory)
    /// makes it.
    #[cfg(windows)]
    Wine(crate::wine::LinuxFd),
}

impl Handle {
    fn raw(&self) -> OsHandle {
        let mut raw = OsHandle::default();
        match self {
            #[cfg(unix)]
            Self::Fd(fd) => raw.fd = fd.as_raw_fd(),
            #[cfg(windows)]
            Self::Wine(linux) => raw.fd = linux.fd,
            Self::Kmt(handle) => raw.win32 = [*handle as *const c_void, std::ptr::null()],
            #[cfg(windows)]
            Self::Win32(handle) | Self::D3d12Resource(handle) | Self::D3d12Heap(handle) | Self::D3d12Fence(handle) => {
                raw.win32 = [handle.as_raw_handle().cast_const(), std::ptr::null()];
            }
        }
        raw
    }

    fn memory_kind(&self) -> Result<u32, &'static str> {
        match self {
            #[cfg(unix)]
            Self::Fd(_) => Ok(raw::MEMORY_HANDLE_FD),
            #[cfg(windows)]
            Self::Wine(_) => Ok(raw::MEMORY_HANDLE_FD),
            Self::Kmt(_) if cfg!(windows) => Ok(raw::MEMORY_HANDLE_KMT),
            Self::Kmt(_) => Err(KMT_NEEDS_WINDOWS),
            #[cfg(windows)]
            Self::Win32(_) => Ok(raw::MEMORY_HANDLE_WIN32),
            #[cfg(windows)]
            Self::D3d12Resource(_) => Ok(raw::MEMORY_HANDLE_D3D12_RESOURCE),
            #[cfg(windows)]
            Self::D3d12Heap(_) => Ok(raw::MEMORY_HANDLE_D3D12_HEAP),
            #[cfg(windows)]
            Self::D3d12Fence(_) => Err("a fence is not memory; import it as a semaphore"),
        }
    }

    fn semaphore_kind(&self, kind: SemaphoreKind) -> Result<u32, &'static str> {
        match (self, kind) {
            #[cfg(unix)]
            (Self::Fd(_), SemaphoreKind::Binary) => Ok(raw::SEMAPHORE_HANDLE_FD),
            #[cfg(unix)]
            (Self::Fd(_), SemaphoreKind::Timeline) => Ok(raw::SEMAPHORE_HANDLE_TIMELINE_FD),
            (Self::Kmt(_), _) if !cfg!(windows) => Err(KMT_NEEDS_WINDOWS),
            (Self::Kmt(_), SemaphoreKind::Binary) => Ok(raw::SEMAPHORE_HANDLE_KMT),
            // There is no type for this; the driver tells the two kinds of handle apart, or refuses.
            (Self::Kmt(_), SemaphoreKind::Timeline) => Ok(raw::SEMAPHORE_HANDLE_TIMELINE_WIN32),
            #[cfg(windows)]
            (Self::Win32(_), SemaphoreKind::Binary) => Ok(raw::SEMAPHORE_HANDLE_WIN32),
            #[cfg(windows)]
            (Self::Win32(_), SemaphoreKind::Timeline) => Ok(raw::SEMAPHORE_HANDLE_TIMELINE_WIN32),
            #[cfg(windows)]
            (Self::D3d12Fence(_), _) => Ok(raw::SEMAPHORE_HANDLE_D3D12_FENCE),
            #[cfg(windows)]
            (Self::D3d12Resource(_) | Self::D3d12Heap(_) | Self::Wine(_), _) => {
                Err("this handle is memory, not a semaphore")
            }
        }
    }

    /// What is still ours after a successful import. CUDA takes an fd over; HIP never does, and neither takes a
    /// Win32 handle. What is left stays open until the import is destroyed, in case the driver reads it late.
    fn after_import(self, api: Api) -> Option<Self> {
        match (self, api) {
            #[cfg(unix)]
            (Self::Fd(fd), Api::Cuda) => {
                let _ = fd.into_raw_fd();
                None
            }
            #[cfg(windows)]
            (Self::Wine(linux), Api::Cuda) => {
                std::mem::forget(linux);
                None
            }
            (handle, _) => Some(handle),
        }
    }
}

const KMT_NEEDS_WINDOWS: &str = "KMT handles exist only on Windows; export an fd";

fn require(ability: &Result<(), String>, call: &'static str) -> Result<()> {
    ability.clone().map_err(|why| Error::refused(call, why))
}

/// A graphics API's memory object. Clones and mappings share it.
#[derive(Clone, Debug)]
pub struct ExternalMemory(Arc<Imported>);

#[derive(Debug)]
struct Imported {
    context: Context,
    raw: Object,
    size: u64,
    /// The whole import is mapped once and ranges are cut from that: HIP files each mapping under its address as if
    /// it were the whole object, so two of them would confuse its look-ups and its frees.
    base: Mutex<Option<u64>>,
    _handle: Option<Handle>,
}

impl ExternalMemory {
    /// Imports a memory object of `size` bytes.
    ///
    /// # Safety
    /// The handle names memory of this GPU, `size` is that of the whole allocation, and `dedicated` says how it was
    /// allocated.
    pub unsafe fn import(context: &Context, handle: Handle, size: u64, dedicated: bool) -> Result<Self> {
        let importer = context.driver().importer();
        let kind = handle.memory_kind().map_err(|why| Error::refused(importer.import_memory.name(), why))?;
        if (kind == raw::MEMORY_HANDLE_FD) == context.driver().library().is_windows() {
            let why = "the handle and the driver belong to different systems; under Wine, use the Linux driver";
            return Err(Error::refused(importer.import_memory.name(), why));
        }
        let dedicated = dedicated || kind == raw::MEMORY_HANDLE_D3D12_RESOURCE;
        let flags = if dedicated { raw::MEMORY_DEDICATED } else { 0 };
        let desc = raw::ExternalMemoryDesc { kind, handle: handle.raw(), size, flags, ..Default::default() };
        // SAFETY: the handle is open, and the caller vouches for what it names.
        let raw = context.create(|_, raw| unsafe { importer.import_memory(raw, &desc) }).map_err(|error| {
            if context.api() != Api::Cuda && error.code() == Some(raw::ERROR_OUT_OF_MEMORY) {
                return error.because("HIP says this of any failed import; check that the memory is of the same GPU");
            }
            error
        })?;
        let _handle = handle.after_import(context.api());
        Ok(Self(Arc::new(Imported { context: context.clone(), raw, size, base: Mutex::new(None), _handle })))
    }

    /// Its context.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.0.size
    }

    /// Maps `size` bytes at `offset` as linear memory. Ranges may overlap and need no alignment.
    pub fn map_buffer(&self, offset: u64, size: u64) -> Result<MappedBuffer> {
        let importer = self.context().driver().importer();
        if size == 0 || offset.checked_add(size).is_none_or(|end| end > self.size()) {
            let why = format!("{size} bytes at offset {offset} are not a range of an import of {}", self.size());
            return Err(Error::refused(importer.map_buffer.name(), why));
        }
        let mut mapped = self.0.base.lock().unwrap_or_else(PoisonError::into_inner);
        let base = match *mapped {
            Some(base) => base,
            None => {
                let all = raw::ExternalBufferDesc { size: self.size(), ..Default::default() };
                // SAFETY: the import is alive and has this size.
                *mapped.insert(self.context().create(|_, base| unsafe { importer.map_buffer(base, self.0.raw, &all) })?)
            }
        };
        Ok(MappedBuffer { _memory: self.clone(), address: base + offset, size })
    }

    /// Maps the image at the start of the memory as an array.
    ///
    /// # Safety
    /// The memory holds an optimally tiled 2D image of one level and one layer with exactly this shape and use.
    pub unsafe fn map_array(&self, shape: &ArrayShape) -> Result<Array> {
        require(&self.context().abilities().import_images, "map an image")?;
        // SAFETY: passed on to the caller.
        unsafe { Array::map(self, self.0.raw, shape) }
    }
}

impl Drop for Imported {
    fn drop(&mut self) {
        let base = *self.base.get_mut().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the mapping and the import are ours, and nothing refers to them any more.
        self.context.release(|_| unsafe {
            let importer = self.context.driver().importer();
            let freed = base.map_or(Ok(()), |base| importer.free(base));
            importer.destroy_memory(self.raw).and(freed)
        });
    }
}

/// A range of an [`ExternalMemory`] as linear device memory. It keeps the import alive.
#[derive(Clone, Debug)]
pub struct MappedBuffer {
    _memory: ExternalMemory,
    address: u64,
    size: u64,
}

impl MappedBuffer {
    /// The device address of the range's first byte.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The range's size in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }
}

/// How a semaphore counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SemaphoreKind {
    /// Each signal releases one wait, and must be queued before it. Values are ignored.
    Binary,
    /// A value that only rises.
    Timeline,
}

/// A graphics API's semaphore or fence, which a [`Stream`](crate::Stream) can wait on and signal.
#[derive(Debug)]
pub struct ExternalSemaphore {
    pub(crate) context: Context,
    pub(crate) raw: Object,
    pub(crate) has_values: bool,
    _handle: Option<Handle>,
}

impl ExternalSemaphore {
    /// Imports a semaphore. A kind that [`Context::abilities`] rules out never reaches the driver, since HIP on Linux
    /// aborts the process when it is tried.
    ///
    /// # Safety
    /// - The handle names a semaphore of this GPU and of this kind.
    /// - Waits and signals keep the exporting API's rules, and finish before the import is dropped.
    pub unsafe fn import(context: &Context, handle: Handle, kind: SemaphoreKind) -> Result<Self> {
        let call = context.functions().import_semaphore.name();
        let kind = handle.semaphore_kind(kind).map_err(|why| Error::refused(call, why))?;
        let abilities = context.abilities();
        let (ability, has_values) = match kind {
            raw::SEMAPHORE_HANDLE_D3D12_FENCE => (&abilities.d3d12_fences, true),
            raw::SEMAPHORE_HANDLE_TIMELINE_FD | raw::SEMAPHORE_HANDLE_TIMELINE_WIN32 => {
                (&abilities.timeline_semaphores, true)
            }
            _ => (&abilities.binary_semaphores, false),
        };
        require(ability, call)?;
        let desc = raw::ExternalSemaphoreDesc { kind, handle: handle.raw(), ..Default::default() };
        // SAFETY: the handle is open, and the caller vouches for what it names.
        let raw = context.create(|functions, raw| unsafe { functions.import_semaphore(raw, &desc) })?;
        Ok(Self { context: context.clone(), raw, has_values, _handle: handle.after_import(context.api()) })
    }

    /// The `CUexternalSemaphore` or `hipExternalSemaphore_t`.
    pub fn raw(&self) -> *mut c_void {
        self.raw.0
    }
}

impl Drop for ExternalSemaphore {
    fn drop(&mut self) {
        // SAFETY: the importer promised that its waits and signals have finished.
        self.context.release(|functions| unsafe { functions.destroy_semaphore(self.raw) });
    }
}
