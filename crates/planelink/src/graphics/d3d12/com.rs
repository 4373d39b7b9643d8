//! Small helpers over the Direct3D 12 and DXGI interfaces.

use std::{ffi::c_void, mem::ManuallyDrop, path::Path};

use planelink_driver::raw::Library;
use windows::{
    Win32::{
        Foundation::{E_POINTER, LUID},
        Graphics::{
            Direct3D12::*,
            Dxgi::{Common::DXGI_SAMPLE_DESC, *},
        },
    },
    core::{GUID, HRESULT, Interface},
};

use crate::{Error, ErrorKind, GraphicsInfo, Result};

/// Far above any GPU's memory, and low enough that no rounding overflows.
const LARGEST_BUFFER: u64 = 1 << 40;

pub(super) type ComResult<T> = windows::core::Result<T>;

fn name_of(code: HRESULT) -> &'static str {
    match code.0 as u32 {
        0x8000_4001 => "E_NOTIMPL",
        0x8000_4002 => "E_NOINTERFACE",
        0x8000_4005 => "E_FAIL",
        0x8007_000e => "E_OUTOFMEMORY",
        0x8007_0057 => "E_INVALIDARG",
        0x887a_0001 => "DXGI_ERROR_INVALID_CALL",
        0x887a_0002 => "DXGI_ERROR_NOT_FOUND",
        0x887a_0004 => "DXGI_ERROR_UNSUPPORTED",
        0x887a_0005 => "DXGI_ERROR_DEVICE_REMOVED",
        0x887a_0006 => "DXGI_ERROR_DEVICE_HUNG",
        0x887a_0007 => "DXGI_ERROR_DEVICE_RESET",
        0x887a_0020 => "DXGI_ERROR_DRIVER_INTERNAL_ERROR",
        _ => "HRESULT",
    }
}

/// The error for a failed call. `removal` is why the device was removed, if it was.
pub(super) fn failure(call: &str, code: HRESULT, removal: Option<HRESULT>) -> Error {
    let describe = |code: HRESULT| format!("{} {:#010x}", name_of(code), code.0);
    let (kind, code, message) = match removal {
        Some(reason) => {
            let message = format!("{call}: the device was removed ({}); make a new device and link", describe(reason));
            (ErrorKind::DeviceLost, reason, message)
        }
        None => (ErrorKind::Driver, code, format!("{call} failed with {}", describe(code))),
    };
    Error::from_call(kind, call, code.0.into(), message)
}

pub(super) fn removal(device: &ID3D12Device) -> Option<HRESULT> {
    // SAFETY: the call takes no arguments.
    unsafe { device.GetDeviceRemovedReason() }.err().map(|error| error.code())
}

pub(super) trait Checked<T> {
    /// Names the call in its error.
    fn named(self, call: &str) -> Result<T>;
    /// Also reports the removal of the device, which is often the true cause.
    fn on(self, device: &ID3D12Device, call: &str) -> Result<T>;
}

impl<T> Checked<T> for ComResult<T> {
    fn named(self, call: &str) -> Result<T> {
        self.map_err(|error| failure(call, error.code(), None))
    }

    fn on(self, device: &ID3D12Device, call: &str) -> Result<T> {
        self.map_err(|error| failure(call, error.code(), removal(device)))
    }
}

/// Runs a call that gives its object through a pointer.
pub(super) fn created<T>(call: impl FnOnce(&mut Option<T>) -> ComResult<()>) -> ComResult<T> {
    let mut object = None;
    call(&mut object)?;
    object.ok_or_else(|| E_POINTER.into())
}

/// The same for a C function, which is given the interface's ID.
///
/// # Safety
/// On success, `call` stores a new reference to that interface.
pub(super) unsafe fn queried<T: Interface>(call: impl FnOnce(&GUID, *mut *mut c_void) -> HRESULT) -> ComResult<T> {
    created(|object: &mut Option<T>| call(&T::IID, std::ptr::from_mut(object).cast()).ok())
}

/// A new reference to the application's object, which must be a `T`.
///
/// # Safety
/// `pointer` is null or a live COM object.
pub(super) unsafe fn adopt<T: Interface>(pointer: *mut c_void, kind: &str) -> Result<T> {
    // SAFETY: passed on to the caller.
    let object = unsafe { windows::core::IUnknown::from_raw_borrowed(&pointer) };
    object.and_then(|object| object.cast().ok()).ok_or_else(|| Error::invalid(format!("the pointer is not an {kind}")))
}

/// A resource as a field of a call's argument, which holds no reference.
pub(super) fn lend(resource: &ID3D12Resource) -> ManuallyDrop<Option<ID3D12Resource>> {
    // SAFETY: both types are one interface pointer, and the copy is never released.
    unsafe { std::mem::transmute_copy(resource) }
}

/// A function of a system DLL. Nothing is linked in, since a shim may itself bear the name of one of them.
///
/// # Safety
/// `F` is the function's type.
pub(super) unsafe fn system_function<F: Copy>(dll: &str, name: &str) -> Result<F> {
    // SAFETY: the DLL is the system's, or the one that the program put in its place.
    let function = unsafe { Library::open(Path::new(dll))?.symbol(name) };
    function.ok_or_else(|| Error::unavailable(format!("{dll} has no {name}")))
}

pub(super) fn dxgi_factory() -> Result<IDXGIFactory4> {
    type Create = unsafe extern "system" fn(&GUID, *mut *mut c_void) -> HRESULT;
    // SAFETY: the signature is the header's.
    unsafe {
        let create = system_function::<Create>("dxgi.dll", "CreateDXGIFactory1")?;
        queried(|id, factory| create(id, factory)).named("CreateDXGIFactory1")
    }
}

pub(super) fn adapter_of(device: &ID3D12Device) -> Result<IDXGIAdapter1> {
    // SAFETY: the calls only read.
    unsafe { dxgi_factory()?.EnumAdapterByLuid(device.GetAdapterLuid()) }.named("EnumAdapterByLuid")
}

fn luid_bytes(luid: LUID) -> [u8; 8] {
    (u64::from(luid.LowPart) | (luid.HighPart as u64) << 32).to_le_bytes()
}

pub(super) fn describe_adapter(adapter: &IDXGIAdapter1) -> Result<GraphicsInfo> {
    // SAFETY: the calls only read.
    let (desc, version) =
        unsafe { (adapter.GetDesc1().named("GetDesc1")?, adapter.CheckInterfaceSupport(&IDXGIDevice::IID)) };
    let name = desc.Description.split(|&unit| unit == 0).next().unwrap_or_default();
    let dotted = |version: i64| [48, 32, 16, 0].map(|shift| ((version >> shift) as u16).to_string()).join(".");
    Ok(GraphicsInfo {
        name: String::from_utf16_lossy(name),
        driver: version.map_or_else(|_| "Direct3D 12".to_owned(), |version| format!("Direct3D 12 {}", dotted(version))),
        vendor: desc.VendorId,
        luid: Some(luid_bytes(desc.AdapterLuid)),
        largest_side: D3D12_REQ_TEXTURE2D_U_OR_V_DIMENSION,
        ..Default::default()
    })
}

/// A device is still usable where DXGI will not name its adapter.
pub(super) fn describe(device: &ID3D12Device) -> GraphicsInfo {
    let mut info = adapter_of(device).and_then(|adapter| describe_adapter(&adapter)).unwrap_or_else(|_| GraphicsInfo {
        name: "a Direct3D 12 device".to_owned(),
        // SAFETY: the call only reads.
        luid: Some(luid_bytes(unsafe { device.GetAdapterLuid() })),
        largest_side: D3D12_REQ_TEXTURE2D_U_OR_V_DIMENSION,
        ..Default::default()
    });
    // The Linux drivers know no LUID, but Wine's Direct3D 12 stands on a Vulkan device that has what they do know.
    if planelink_driver::wine::is_present() {
        let all = crate::vulkan::Headless::builder().devices().unwrap_or_default();
        let named = Vec::from_iter(all.iter().filter(|adapter| adapter.name == info.name));
        if let Some(same) =
            all.iter().find(|adapter| adapter.luid == info.luid).or(named.first().copied().filter(|_| named.len() == 1))
        {
            (info.uuid, info.pci) = (same.uuid, same.pci);
        }
    }
    info
}

pub(super) fn gpu_heap() -> D3D12_HEAP_PROPERTIES {
    D3D12_HEAP_PROPERTIES { Type: D3D12_HEAP_TYPE_DEFAULT, ..Default::default() }
}

/// Cached system memory. Unlike an upload or readback heap, the GPU can both read and write it.
pub(super) fn host_heap() -> D3D12_HEAP_PROPERTIES {
    D3D12_HEAP_PROPERTIES {
        Type: D3D12_HEAP_TYPE_CUSTOM,
        CPUPageProperty: D3D12_CPU_PAGE_PROPERTY_WRITE_BACK,
        MemoryPoolPreference: D3D12_MEMORY_POOL_L0,
        ..Default::default()
    }
}

pub(super) fn heap_type(resource: &ID3D12Resource) -> D3D12_HEAP_TYPE {
    let mut heap = gpu_heap();
    // SAFETY: the call only reads. It fails for a reserved resource, which is in GPU memory.
    let _ = unsafe { resource.GetHeapProperties(Some(&mut heap), None) };
    heap.Type
}

pub(super) fn buffer_desc(bytes: u64) -> D3D12_RESOURCE_DESC {
    D3D12_RESOURCE_DESC {
        Dimension: D3D12_RESOURCE_DIMENSION_BUFFER,
        Width: bytes,
        Height: 1,
        DepthOrArraySize: 1,
        MipLevels: 1,
        SampleDesc: DXGI_SAMPLE_DESC { Count: 1, Quality: 0 },
        Layout: D3D12_TEXTURE_LAYOUT_ROW_MAJOR,
        Flags: D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS,
        ..Default::default()
    }
}

pub(super) fn checked_buffer_desc(bytes: u64) -> Result<D3D12_RESOURCE_DESC> {
    match bytes {
        1..=LARGEST_BUFFER => Ok(buffer_desc(bytes)),
        _ => Err(Error::invalid(format!("a buffer has 1 to {LARGEST_BUFFER} bytes, not {bytes}"))),
    }
}

/// A committed resource in the common state.
pub(super) fn commit(
    device: &ID3D12Device,
    heap: D3D12_HEAP_PROPERTIES,
    flags: D3D12_HEAP_FLAGS,
    desc: &D3D12_RESOURCE_DESC,
) -> Result<ID3D12Resource> {
    // SAFETY: the runtime checks the description.
    created(|out| unsafe { device.CreateCommittedResource(&heap, flags, desc, D3D12_RESOURCE_STATE_COMMON, None, out) })
        .on(device, "CreateCommittedResource")
}

/// A buffer in host memory, mapped for as long as it lives.
pub(super) struct HostBuffer {
    pub resource: ID3D12Resource,
    address: usize,
}

impl HostBuffer {
    pub fn new(device: &ID3D12Device, bytes: u64) -> Result<Self> {
        let resource = commit(device, host_heap(), D3D12_HEAP_FLAG_NONE, &checked_buffer_desc(bytes)?)?;
        let mut start = std::ptr::null_mut();
        // SAFETY: the buffer is in memory that the CPU can reach.
        unsafe { resource.Map(0, None, Some(&mut start)) }.on(device, "Map")?;
        // SAFETY: all of it is mapped. Windows has cleared it, but Wine's own Direct3D 12 has not.
        unsafe { start.cast::<u8>().write_bytes(0, bytes as usize) };
        Ok(Self { resource, address: start as usize })
    }

    pub fn start(&self) -> *mut u8 {
        self.address as *mut u8
    }
}

/// A command list with an allocator of its own.
pub(super) struct List {
    allocator: ID3D12CommandAllocator,
    pub list: ID3D12GraphicsCommandList,
}

impl List {
    /// A closed list for `queue`.
    pub fn new(device: &ID3D12Device, queue: &ID3D12CommandQueue) -> Result<Self> {
        // SAFETY: the objects are new, and of one type.
        unsafe {
            let kind = queue.GetDesc().Type;
            let allocator = device.CreateCommandAllocator(kind).on(device, "CreateCommandAllocator")?;
            let list: ID3D12GraphicsCommandList =
                device.CreateCommandList(0, kind, &allocator, None).on(device, "CreateCommandList")?;
            list.Close().on(device, "Close")?;
            Ok(Self { allocator, list })
        }
    }

    /// # Safety
    /// The list is closed, and the GPU has finished with it.
    pub unsafe fn open(&self, device: &ID3D12Device) -> Result<&ID3D12GraphicsCommandList> {
        // SAFETY: passed on to the caller.
        unsafe { self.allocator.Reset().and_then(|()| self.list.Reset(&self.allocator, None)) }.on(device, "Reset")?;
        Ok(&self.list)
    }

    pub fn close(&self, device: &ID3D12Device) -> Result<()> {
        // SAFETY: closing a list that is not open only fails.
        unsafe { self.list.Close() }.on(device, "Close")
    }

    /// # Safety
    /// The list is closed, and it and all that it uses live until the GPU has run it.
    pub unsafe fn execute(&self, queue: &ID3D12CommandQueue) {
        // SAFETY: passed on to the caller.
        unsafe { queue.ExecuteCommandLists(&[Some((*self.list).clone())]) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removed_device_is_reported_with_its_reason() {
        let error = failure("Signal", DXGI_ERROR_DEVICE_REMOVED, Some(DXGI_ERROR_DEVICE_HUNG));
        assert_eq!((error.kind(), error.code()), (ErrorKind::DeviceLost, Some(DXGI_ERROR_DEVICE_HUNG.0.into())));
        assert!(error.to_string().contains("removed (DXGI_ERROR_DEVICE_HUNG 0x887a0006)"), "{error}");
        assert_eq!(failure("Signal", DXGI_ERROR_INVALID_CALL, None).kind(), ErrorKind::Driver);
    }
}
