//! What no Wine has: a system that shares objects, and Windows drivers for CUDA and HIP that import them.
//!
//! Shared memory is host memory, and a stream does each thing at once unless it is stalled. The test program itself is
//! the driver library.

use std::{
    cell::RefCell,
    ffi::c_void,
    os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle},
    sync::{Arc, Mutex},
    time::Duration,
};

use planelink_driver::raw::{self, *};
use windows::{
    Win32::{
        Foundation::{CompareObjectHandles, E_INVALIDARG, HANDLE},
        Graphics::Direct3D12::*,
        System::Threading::CreateEventW,
    },
    core::Interface,
};

use crate::{
    Result,
    d3d12::{com, native::sharing::System},
    error::lock,
};

static SHARED: Mutex<Vec<(OwnedHandle, ID3D12DeviceChild)>> = Mutex::new(Vec::new());

thread_local! {
    /// With `Some`, the streams that this thread feeds get nowhere, and these are the signals that they owe.
    pub(super) static STALLED: RefCell<Option<Vec<(ID3D12Fence, u64)>>> = const { RefCell::new(None) };
}

fn is_stalled() -> bool {
    STALLED.with_borrow(Option::is_some)
}

fn shared_as<T: Interface>(handle: *const c_void) -> Option<T> {
    // SAFETY: both handles are open.
    let same =
        |known: &OwnedHandle| unsafe { CompareObjectHandles(HANDLE(known.as_raw_handle()), HANDLE(handle.cast_mut())) };
    lock(&SHARED).iter().find(|(known, _)| same(known).as_bool())?.1.cast().ok()
}

type Choice = dyn Fn(&[&'static str]) -> bool + Send + Sync;

/// Notes each call, and refuses those that `refuse` picks from the calls so far.
pub(super) struct Picky {
    pub calls: Arc<Mutex<Vec<&'static str>>>,
    pub refuse: Box<Choice>,
}

impl Picky {
    fn enter(&self, call: &'static str) -> Result<()> {
        let mut calls = lock(&self.calls);
        calls.push(call);
        if (self.refuse)(&calls) { Err(com::failure(call, E_INVALIDARG, None)) } else { Ok(()) }
    }
}

impl System for Picky {
    fn share(&self, _: &ID3D12Device, object: &ID3D12DeviceChild) -> Result<OwnedHandle> {
        let is_private = lock(&self.calls).last() == Some(&"private device");
        self.enter(match object {
            _ if object.cast::<ID3D12Fence>().is_ok() => "fence",
            _ if object.cast::<ID3D12Heap>().is_ok() => "heap",
            _ if is_private => "private resource",
            _ => "resource",
        })?;
        // SAFETY: the new handle is ours.
        let handle = unsafe { OwnedHandle::from_raw_handle(CreateEventW(None, false, false, None).unwrap().0) };
        lock(&SHARED).push((handle.try_clone().unwrap(), object.clone()));
        Ok(handle)
    }

    fn open(&self, _: &ID3D12Device, handle: &OwnedHandle) -> Result<ID3D12Resource> {
        self.enter("open").map(|()| shared_as(handle.as_raw_handle()).unwrap())
    }

    fn private_device(&self, beside: &ID3D12Device) -> Result<ID3D12Device> {
        self.enter("private device").map(|()| beside.clone())
    }

    fn heap(&self) -> (D3D12_HEAP_PROPERTIES, D3D12_HEAP_FLAGS) {
        (com::host_heap(), D3D12_HEAP_FLAG_NONE)
    }
}

fn owner(object: &ID3D12DeviceChild) -> ID3D12Device {
    // SAFETY: the call only reads.
    com::created(|out| unsafe { object.GetDevice(out) }).unwrap()
}

fn luid() -> [u8; 8] {
    crate::d3d12::Headless::builder().devices().unwrap()[0].luid.unwrap()
}

/// As the drivers do, it insists on the right kind, flag and size for the object.
unsafe fn import_memory(desc: &ExternalMemoryDesc) -> Option<ID3D12Resource> {
    // SAFETY: the handle is a Windows one, and a heap of that size holds a buffer of that size.
    unsafe {
        match (desc.kind, desc.flags) {
            (MEMORY_HANDLE_D3D12_RESOURCE, MEMORY_DEDICATED) => {
                shared_as(desc.handle.win32[0]).filter(|resource: &ID3D12Resource| {
                    owner(resource).GetResourceAllocationInfo(0, &[resource.GetDesc()]).SizeInBytes == desc.size
                })
            }
            (MEMORY_HANDLE_D3D12_HEAP, 0) => {
                let heap = shared_as(desc.handle.win32[0])
                    .filter(|heap: &ID3D12Heap| heap.GetDesc().SizeInBytes == desc.size)?;
                let buffer = com::buffer_desc(desc.size);
                com::created(|out| owner(&heap).CreatePlacedResource(&heap, 0, &buffer, Default::default(), None, out))
                    .ok()
            }
            _ => None,
        }
    }
}

macro_rules! driver {
    ($([$($name:ident),+] $arguments:tt $body:block)*) => { $($(driver!(@one $name $arguments $body);)+)* };
    (@one $name:ident ($($arguments:tt)*) $body:block) => {
        std::arch::global_asm!(".section .drectve", concat!(".ascii \" -export:", stringify!($name), "\""), ".text");
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, clippy::unused_unit)]
        unsafe extern "system" fn $name($($arguments)*) -> Status {
            let call = || {
                // SAFETY: the caller keeps the function's rules, and device addresses are host addresses.
                let () = unsafe { $body };
                Some(())
            };
            match call() {
                Some(()) => raw::SUCCESS,
                None if is_stalled() => raw::ERROR_NOT_READY,
                None => raw::ERROR_INVALID_VALUE,
            }
        }
    };
}

driver! {
    [cuInit, hipInit, cuDevicePrimaryCtxRelease_v2, cuCtxPushCurrent_v2, cuCtxPopCurrent_v2, hipSetDevice] () {}
    [cuStreamSynchronize, hipStreamSynchronize, cuStreamDestroy_v2, hipStreamDestroy] () {}
    [cuEventRecord, hipEventRecord, cuEventDestroy_v2, hipEventDestroy] () {}
    [cuEventQuery, hipEventQuery, cuStreamQuery, hipStreamQuery] () { (!is_stalled()).then_some(())? }
    [cuMemFree_v2, hipFree, cuMemHostRegister_v2, hipHostRegister, cuMemHostUnregister, hipHostUnregister] () {}
    [cuDevicePrimaryCtxRetain, cuCtxGetCurrent, cuStreamCreate, hipStreamCreateWithFlags, cuEventCreate,
        hipEventCreateWithFlags] (object: *mut usize) { *object = 1 }
    [cuDeviceGet, hipDeviceGet, hipGetDevice] (device: *mut i32) { *device = 0 }
    [cuDeviceGetCount, hipGetDeviceCount, cuDeviceGetAttribute] (number: *mut i32) { *number = 1 }
    [cuDriverGetVersion] (version: *mut i32) { *version = 13_000 }
    [hipRuntimeGetVersion] (version: *mut i32) { *version = 70_100_000 }
    [cuDeviceGetName, hipDeviceGetName] (name: *mut [u8; 5]) { *name = *b"fake\0" }
    [cuDeviceGetLuid] (out: *mut [u8; 8]) { *out = luid() }
    [hipGetDevicePropertiesR0600] (out: *mut HipDeviceProperties) { (*out).luid = luid() }

    [cuMemAlloc_v2, hipMalloc] (address: *mut *mut u8, bytes: usize) { *address = vec![0; bytes].leak().as_mut_ptr() }
    [cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync, cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync, cuMemcpyDtoDAsync_v2,
        hipMemcpyDtoDAsync] (to: *mut u8, from: *const u8, bytes: usize) { to.copy_from(from, bytes) }
    [cuMemsetD8Async, hipMemsetD8Async] (to: *mut u8, byte: u8, bytes: usize) { to.write_bytes(byte, bytes) }

    [cuImportExternalMemory, hipImportExternalMemory] (out: *mut *mut c_void, desc: &ExternalMemoryDesc) {
        *out = import_memory(desc)?.into_raw();
    }
    [cuExternalMemoryGetMappedBuffer, hipExternalMemoryGetMappedBuffer] (out: *mut *mut c_void, memory: *mut c_void) {
        ID3D12Resource::from_raw_borrowed(&memory)?.Map(0, None, Some(out)).ok()?;
    }
    [cuImportExternalSemaphore, hipImportExternalSemaphore] (out: *mut *mut c_void, desc: &ExternalSemaphoreDesc) {
        *out = shared_as::<ID3D12Fence>(desc.handle.win32[0]).filter(|_| desc.kind == SEMAPHORE_HANDLE_D3D12_FENCE)?.into_raw();
    }
    [cuDestroyExternalMemory, hipDestroyExternalMemory, cuDestroyExternalSemaphore,
        hipDestroyExternalSemaphore] (object: *mut c_void) { drop(windows::core::IUnknown::from_raw(object)) }
    [cuWaitExternalSemaphoresAsync] (fence: &ID3D12Fence, wait: &SemaphoreParams) {
        while !is_stalled() && fence.GetCompletedValue() < wait.value {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    // HIP's wait can fail and still report success.
    [hipWaitExternalSemaphoresAsync] () {}
    [cuSignalExternalSemaphoresAsync, hipSignalExternalSemaphoresAsync] (fence: &ID3D12Fence, signal: &SemaphoreParams) {
        STALLED.with_borrow_mut(|owed| match owed {
            Some(owed) => {
                owed.push((fence.clone(), signal.value));
                Ok(())
            }
            None => fence.Signal(signal.value),
        }).ok()?;
    }
}
