//! The ways to export memory and fences from a device, some of which a game's device may refuse.

use std::{
    ffi::c_void,
    fmt,
    os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle},
    str::FromStr,
    sync::Mutex,
};

use planelink_driver::Handle;
use windows::{
    Win32::{
        Foundation::{GENERIC_ALL, HANDLE},
        Graphics::{Direct3D::D3D_FEATURE_LEVEL_11_0, Direct3D12::*},
    },
    core::{GUID, HRESULT},
};

use crate::{
    Error, ErrorKind, Result,
    error::lock,
    graphics::d3d12::{
        com::{self, Checked},
        fence::{Fence, duplicate},
    },
    resource::ExportedMemory,
};

/// A way to share a buffer with the compute side on Windows. They are tried in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Export {
    /// A shared committed resource. It is tried twice, since a driver may refuse one and take the next.
    Committed,
    /// A shared heap with a placed buffer.
    Heap,
    /// A shared resource of a private device on the same adapter, opened on the application's.
    PrivateDevice,
}

impl Export {
    const ATTEMPTS: [Self; 4] = [Self::Committed, Self::Committed, Self::Heap, Self::PrivateDevice];
}

impl fmt::Display for Export {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Committed => "committed",
            Self::Heap => "heap",
            Self::PrivateDevice => "private-device",
        })
    }
}

impl FromStr for Export {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::ATTEMPTS.into_iter().find(|way| way.to_string().eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
            Error::invalid(format!("\"{text}\" is not a way to export; they are committed, heap and private-device"))
        })
    }
}

/// The calls that only Windows implements, so that tests can stand in for them.
pub(in crate::graphics::d3d12) trait System: Send + Sync {
    fn share(&self, device: &ID3D12Device, object: &ID3D12DeviceChild) -> Result<OwnedHandle>;
    fn open(&self, device: &ID3D12Device, handle: &OwnedHandle) -> Result<ID3D12Resource>;
    /// A second device on the same adapter.
    fn private_device(&self, beside: &ID3D12Device) -> Result<ID3D12Device>;

    /// A heap that can be shared.
    fn heap(&self) -> (D3D12_HEAP_PROPERTIES, D3D12_HEAP_FLAGS) {
        (com::gpu_heap(), D3D12_HEAP_FLAG_SHARED)
    }
}

pub(in crate::graphics::d3d12) struct Windows;

impl System for Windows {
    fn share(&self, device: &ID3D12Device, object: &ID3D12DeviceChild) -> Result<OwnedHandle> {
        // SAFETY: the object is the device's, and the new handle is ours.
        unsafe {
            let handle =
                device.CreateSharedHandle(object, None, GENERIC_ALL.0, None).on(device, "CreateSharedHandle")?;
            Ok(OwnedHandle::from_raw_handle(handle.0))
        }
    }

    fn open(&self, device: &ID3D12Device, handle: &OwnedHandle) -> Result<ID3D12Resource> {
        // SAFETY: the handle is open.
        com::created(|out| unsafe { device.OpenSharedHandle(HANDLE(handle.as_raw_handle()), out) })
            .on(device, "OpenSharedHandle")
    }

    /// `D3D12CreateDevice` would only return the application's own, of which there is one for each adapter.
    fn private_device(&self, beside: &ID3D12Device) -> Result<ID3D12Device> {
        type GetInterface = unsafe extern "system" fn(&GUID, &GUID, *mut *mut c_void) -> HRESULT;
        // SAFETY: the signature is the header's, and the factory is ours alone.
        unsafe {
            let get = com::system_function::<GetInterface>("d3d12.dll", "D3D12GetInterface")?;
            let factory: ID3D12DeviceFactory =
                com::queried(|id, out| get(&CLSID_D3D12DeviceFactory, id, out)).named("D3D12GetInterface")?;
            factory.SetFlags(D3D12_DEVICE_FACTORY_FLAG_DISALLOW_STORING_NEW_DEVICE_AS_SINGLETON).named("SetFlags")?;
            let adapter = com::adapter_of(beside)?;
            com::created(|out| factory.CreateDevice(&adapter, D3D_FEATURE_LEVEL_11_0, out)).named("CreateDevice")
        }
    }
}

/// A resource on the application's device, and the handle to its memory.
pub(in crate::graphics::d3d12) struct Exported {
    pub resource: ID3D12Resource,
    pub way: Export,
    handle: OwnedHandle,
    bytes: u64,
    /// The heap, or the private device's resource.
    _owner: Option<ID3D12Pageable>,
}

impl Exported {
    pub fn memory(&self) -> Result<ExportedMemory> {
        let (handle, dedicated) = (duplicate(Some(&self.handle))?, self.way != Export::Heap);
        let handle = if dedicated { Handle::D3d12Resource(handle) } else { Handle::D3d12Heap(handle) };
        Ok(ExportedMemory { handle, bytes: self.bytes, dedicated })
    }
}

pub(in crate::graphics::d3d12) struct Sharing {
    /// `Err` where it is not safe even to try.
    system: Result<Box<dyn System>, String>,
    private_device: Mutex<Option<ID3D12Device>>,
}

impl Sharing {
    pub fn new(system: Result<Box<dyn System>, String>) -> Self {
        Self { system, private_device: Mutex::default() }
    }

    fn system(&self) -> Result<&dyn System> {
        self.system.as_deref().map_err(|reason| Error::unavailable(reason.clone()))
    }

    pub fn fence(&self, device: &ID3D12Device) -> Result<Fence> {
        let system = self.system()?;
        let mut fence = Fence::new(device, D3D12_FENCE_FLAG_SHARED)?;
        fence.handle = Some(system.share(device, &fence.raw).map_err(|error| error.during("sharing a fence"))?);
        Ok(fence)
    }

    /// Creates a resource by the first way that works, or by `forced` alone.
    pub fn resource(
        &self,
        device: &ID3D12Device,
        desc: &D3D12_RESOURCE_DESC,
        forced: Option<Export>,
    ) -> Result<Exported> {
        let system = self.system()?;
        let mut refusals = Vec::new();
        for way in Export::ATTEMPTS.into_iter().filter(|way| forced.is_none_or(|forced| forced == *way)) {
            match self.attempt(system, device, desc, way) {
                Ok(exported) => return Ok(exported),
                Err(error) if com::removal(device).is_some() => return Err(error),
                Err(error) => {
                    log::warn!("the {way} export was refused: {error}");
                    refusals.push(format!("{way}: {error}"));
                }
            }
        }
        refusals.dedup();
        Err(Error::new(ErrorKind::Unavailable, format!("the device shares no memory ({})", refusals.join("; "))))
    }

    fn attempt(
        &self,
        system: &dyn System,
        device: &ID3D12Device,
        desc: &D3D12_RESOURCE_DESC,
        way: Export,
    ) -> Result<Exported> {
        // SAFETY: the call only reads.
        let bytes = unsafe { device.GetResourceAllocationInfo(0, &[*desc]) }.SizeInBytes;
        let (properties, flags) = system.heap();
        let committed = |device| {
            let resource = com::commit(device, properties, flags, desc)?;
            system.share(device, &resource).map(|handle| (resource, handle))
        };
        let (resource, handle, _owner) = match way {
            Export::Committed => committed(device).map(|(resource, handle)| (resource, handle, None))?,
            Export::Heap if desc.Dimension != D3D12_RESOURCE_DIMENSION_BUFFER => {
                return Err(Error::unavailable("a texture is imported only from a resource of its own"));
            }
            Export::Heap => {
                let flags = flags | D3D12_HEAP_FLAG_ALLOW_ONLY_BUFFERS;
                let heap = D3D12_HEAP_DESC { SizeInBytes: bytes, Properties: properties, Alignment: 0, Flags: flags };
                // SAFETY: the runtime checks the description.
                let heap: ID3D12Heap =
                    com::created(|out| unsafe { device.CreateHeap(&heap, out) }).on(device, "CreateHeap")?;
                // SAFETY: the heap has the size that the device asked for, and holds nothing else.
                let place =
                    |out: &mut _| unsafe { device.CreatePlacedResource(&heap, 0, desc, Default::default(), None, out) };
                let resource = com::created(place).on(device, "CreatePlacedResource")?;
                (resource, system.share(device, &heap)?, Some(heap.into()))
            }
            Export::PrivateDevice => {
                let mut cached = lock(&self.private_device);
                let private = cached.take().filter(|private| com::removal(private).is_none());
                let private = cached.insert(private.map_or_else(|| system.private_device(device), Ok)?);
                let (original, handle) = committed(private)?;
                (system.open(device, &handle)?, handle, Some(original.into()))
            }
        };
        Ok(Exported { resource, way, handle, bytes, _owner })
    }
}
