//! The driver functions that only a replay needs.

use std::ffi::{c_char, c_void};

use planelink_driver::raw::{Address, ArrayDesc, Object};

/// `CUmemAllocationProp` and `hipMemAllocationProp`, for pinned memory on one device.
#[repr(C)]
pub struct AllocationProperties {
    kind: u32,
    handle_types: u32,
    location: [u32; 2],
    unused: [u64; 2],
}

const ON_DEVICE: u32 = 1;

impl AllocationProperties {
    pub fn on(device: u32) -> Self {
        Self { kind: 1, handle_types: 0, location: [ON_DEVICE, device], unused: [0; 2] }
    }
}

/// `CUmemAccessDesc` and `hipMemAccessDesc`, for reading and writing.
pub fn full_access(device: u32) -> [u32; 3] {
    [ON_DEVICE, device, 3]
}

/// `CUlaunchAttribute`.
#[repr(C, align(8))]
pub struct LaunchAttribute {
    pub id: u32,
    pub padding: u32,
    pub value: [u32; 16],
}

/// `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: Object,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: u32,
}

/// A descriptor, as the table takes it.
pub fn descriptor<T>(value: &T) -> *const c_void {
    std::ptr::from_ref(value).cast()
}

planelink_driver::function_table! {
    pub struct Functions {
        fn global(address: *mut Address, bytes: *mut usize, module: Object, name: *const c_char)
            = "cuModuleGetGlobal_v2", "hipModuleGetGlobal";
        fn granularity(bytes: *mut usize, properties: *const c_void, option: u32)
            = "cuMemGetAllocationGranularity", "hipMemGetAllocationGranularity";
        fn reserve(address: *mut Address, bytes: usize, alignment: usize, hint: Address, flags: u64)
            = "cuMemAddressReserve", "hipMemAddressReserve";
        fn unreserve(address: Address, bytes: usize) = "cuMemAddressFree", "hipMemAddressFree";
        fn create(memory: *mut u64, bytes: usize, properties: *const c_void, flags: u64)
            = "cuMemCreate", "hipMemCreate";
        fn release(memory: u64) = "cuMemRelease", "hipMemRelease";
        fn map(address: Address, bytes: usize, offset: usize, memory: u64, flags: u64) = "cuMemMap", "hipMemMap";
        fn unmap(address: Address, bytes: usize) = "cuMemUnmap", "hipMemUnmap";
        fn set_access(address: Address, bytes: usize, access: *const c_void, count: usize)
            = "cuMemSetAccess", "hipMemSetAccess";
        fn mipmap_create(mipmap: *mut Object, shape: *const ArrayDesc, levels: u32)
            = "cuMipmappedArrayCreate", "hipMipmappedArrayCreate";
        fn copy_3d(copy: *const c_void) = "cuMemcpy3D_v2", "hipDrvMemcpy3D";
        fn host_function(stream: Object, function: extern "system" fn(*mut c_void), data: *mut c_void)
            = "cuLaunchHostFunc", "";
        fn launch_with(config: *const c_void, function: Object, arguments: *mut *mut c_void, extra: *mut *mut c_void)
            = "cuLaunchKernelEx", "";
        fn launch_cooperative(
            function: Object, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
            shared_bytes: u32, stream: Object, arguments: *mut *mut c_void,
        ) = "cuLaunchCooperativeKernel", "hipModuleLaunchCooperativeKernel";
    }
}
