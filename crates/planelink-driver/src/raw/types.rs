//! Structs and constants. Each struct names its C counterparts, which document the fields.
#![allow(missing_docs)]

use std::ffi::c_void;

/// `CUresult`, `hipError_t`.
pub type Status = i32;
/// `CUdeviceptr`, `hipDeviceptr_t`.
pub type Address = u64;
/// `CUhostFn`.
pub type HostFunction = extern "system" fn(*mut c_void);

/// An opaque handle: a context, stream, event, module, function, array or import.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Object(pub *mut c_void);

// SAFETY: it is only a name for an object of a thread-safe driver, and is never dereferenced here.
unsafe impl Send for Object {}
// SAFETY: as above.
unsafe impl Sync for Object {}

pub const SUCCESS: Status = 0;
pub const ERROR_INVALID_VALUE: Status = 1;
pub const ERROR_OUT_OF_MEMORY: Status = 2;
pub const ERROR_NO_DEVICE: Status = 100;
pub const ERROR_INVALID_DEVICE: Status = 101;
pub const ERROR_NOT_FOUND: Status = 500;
pub const ERROR_NOT_READY: Status = 600;
pub const ERROR_NOT_SUPPORTED: Status = 801;

pub const CUDA_DEVICE_CAPABILITY_MAJOR: u32 = 75;
pub const CUDA_DEVICE_CAPABILITY_MINOR: u32 = 76;
pub const CUDA_DEVICE_MAX_SHARED_OPT_IN: u32 = 97;
pub const CUDA_DEVICE_TIMELINE_SEMAPHORES: u32 = 114;

pub const FUNCTION_MAX_THREADS: u32 = 0;
pub const FUNCTION_STATIC_SHARED: u32 = 1;
pub const CUDA_FUNCTION_MAX_DYNAMIC_SHARED: u32 = 8;
pub const CUDA_FUNCTION_LARGE_CLUSTERS: u32 = 14;

pub const CUDA_ATTRIBUTE_COOPERATIVE: u32 = 2;
pub const CUDA_ATTRIBUTE_CLUSTER: u32 = 4;
pub const CUDA_ATTRIBUTE_CLUSTER_POLICY: u32 = 5;
pub const CUDA_ATTRIBUTE_PREFERRED_CLUSTER: u32 = 11;
pub const CUDA_ATTRIBUTE_SHARED_CARVEOUT: u32 = 14;

pub const ALLOCATION_PINNED: u32 = 1;
pub const LOCATION_DEVICE: u32 = 1;
pub const ACCESS_READ_WRITE: u32 = 3;

pub const CUDA_JIT_ERROR_LOG: u32 = 5;
pub const CUDA_JIT_ERROR_LOG_SIZE: u32 = 6;

pub const LAUNCH_BUFFER_POINTER: usize = 1;
pub const LAUNCH_BUFFER_SIZE: usize = 2;
pub const CUDA_LAUNCH_END: usize = 0;
pub const HIP_LAUNCH_END: usize = 3;

pub const STREAM_NON_BLOCKING: u32 = 1;
pub const EVENT_BLOCKING_SYNC: u32 = 1;
pub const EVENT_DISABLE_TIMING: u32 = 2;

pub const MEMORY_HOST: u32 = 1;
pub const MEMORY_DEVICE: u32 = 2;
pub const CUDA_MEMORY_ARRAY: u32 = 3;
pub const HIP_MEMORY_ARRAY: u32 = 10;

pub const MEMORY_HANDLE_FD: u32 = 1;
pub const MEMORY_HANDLE_WIN32: u32 = 2;
pub const MEMORY_HANDLE_KMT: u32 = 3;
pub const MEMORY_HANDLE_D3D12_HEAP: u32 = 4;
pub const MEMORY_HANDLE_D3D12_RESOURCE: u32 = 5;
pub const MEMORY_DEDICATED: u32 = 1;

pub const SEMAPHORE_HANDLE_FD: u32 = 1;
pub const SEMAPHORE_HANDLE_WIN32: u32 = 2;
pub const SEMAPHORE_HANDLE_KMT: u32 = 3;
pub const SEMAPHORE_HANDLE_D3D12_FENCE: u32 = 4;
pub const SEMAPHORE_HANDLE_TIMELINE_FD: u32 = 9;
pub const SEMAPHORE_HANDLE_TIMELINE_WIN32: u32 = 10;

pub const FORMAT_U8: u32 = 0x01;
pub const FORMAT_U16: u32 = 0x02;
pub const FORMAT_U32: u32 = 0x03;
pub const FORMAT_I8: u32 = 0x08;
pub const FORMAT_I16: u32 = 0x09;
pub const FORMAT_I32: u32 = 0x0a;
pub const FORMAT_F16: u32 = 0x10;
pub const FORMAT_F32: u32 = 0x20;
pub const HIP_CHANNEL_SIGNED: u32 = 0;
pub const HIP_CHANNEL_UNSIGNED: u32 = 1;
pub const HIP_CHANNEL_FLOAT: u32 = 2;

pub const ARRAY_SURFACE: u32 = 0x02;
pub const CUDA_ARRAY_COLOUR_ATTACHMENT: u32 = 0x20;

pub const RESOURCE_ARRAY: u32 = 0;
pub const ADDRESS_CLAMP: u32 = 1;
pub const FILTER_NEAREST: u32 = 0;
pub const FILTER_LINEAR: u32 = 1;
pub const TEXTURE_READ_AS_INTEGER: u32 = 1;

/// The `handle` union of the two import descriptors.
#[repr(C)]
#[derive(Clone, Copy)]
pub union OsHandle {
    pub fd: i32,
    /// The handle, then its name.
    pub win32: [*const c_void; 2],
}

impl Default for OsHandle {
    fn default() -> Self {
        Self { win32: [std::ptr::null(); 2] }
    }
}

/// `CUDA_EXTERNAL_MEMORY_HANDLE_DESC`, `hipExternalMemoryHandleDesc`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ExternalMemoryDesc {
    pub kind: u32,
    pub handle: OsHandle,
    pub size: u64,
    pub flags: u32,
    pub reserved: [u32; 16],
}

/// `CUDA_EXTERNAL_MEMORY_BUFFER_DESC`, `hipExternalMemoryBufferDesc`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct ExternalBufferDesc {
    pub offset: u64,
    pub size: u64,
    pub flags: u32,
    pub reserved: [u32; 16],
}

/// `CUDA_EXTERNAL_MEMORY_MIPMAPPED_ARRAY_DESC`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct CudaExternalMipmapDesc {
    pub offset: u64,
    pub array: ArrayDesc,
    pub levels: u32,
    pub reserved: [u32; 16],
}

/// `hipExternalMemoryMipmappedArrayDesc`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct HipExternalMipmapDesc {
    pub offset: u64,
    pub channel_bits: [i32; 4],
    pub channel_kind: u32,
    pub extent: [usize; 3],
    pub flags: u32,
    pub levels: u32,
}

/// `CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC`, `hipExternalSemaphoreHandleDesc`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ExternalSemaphoreDesc {
    pub kind: u32,
    pub handle: OsHandle,
    pub flags: u32,
    pub reserved: [u32; 16],
}

/// `CUDA_EXTERNAL_SEMAPHORE_{WAIT,SIGNAL}_PARAMS`, `hipExternalSemaphore{Wait,Signal}Params`. The four differ only
/// in fields that stay zero here.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct SemaphoreParams {
    pub value: u64,
    pub unused: [u64; 8],
    pub flags: u32,
    pub reserved: [u32; 16],
}

/// `CUDA_ARRAY3D_DESCRIPTOR`, `HIP_ARRAY3D_DESCRIPTOR`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct ArrayDesc {
    pub width: usize,
    pub height: usize,
    pub depth: usize,
    pub format: u32,
    pub channels: u32,
    pub flags: u32,
}

/// `CUDA_RESOURCE_DESC`, `HIP_RESOURCE_DESC`, for an array.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct ResourceDesc {
    pub kind: u32,
    pub array: Object,
    pub unused: [u64; 15],
    pub flags: u32,
}

/// `hipResourceDesc`, for an array.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct HipResourceDesc {
    pub kind: u32,
    pub array: Object,
    pub unused: [u64; 6],
}

/// `CUDA_TEXTURE_DESC`, `HIP_TEXTURE_DESC`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct TextureDesc {
    pub address_mode: [u32; 3],
    pub filter: u32,
    pub flags: u32,
    pub max_anisotropy: u32,
    pub mipmap_filter: u32,
    pub mipmap_bias: f32,
    pub min_level: f32,
    pub max_level: f32,
    pub border: [f32; 4],
    pub reserved: [i32; 12],
}

/// The `src` or `dst` half of a [`Copy2d`].
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct CopySide {
    pub x_bytes: usize,
    pub y: usize,
    pub memory: u32,
    pub host: *mut c_void,
    pub device: Address,
    pub array: Object,
    pub pitch: usize,
}

/// `CUDA_MEMCPY2D`, `hip_Memcpy2D`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Copy2d {
    pub from: CopySide,
    pub to: CopySide,
    pub row_bytes: usize,
    pub rows: usize,
}

/// The `src` or `dst` half of a 3D copy, up to where the vendors differ.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Copy3dSide {
    pub x_bytes: usize,
    pub y: usize,
    pub z: usize,
    pub level: usize,
    pub memory: u32,
    pub host: *mut c_void,
    pub device: Address,
    pub array: Object,
}

/// `CUDA_MEMCPY3D`. Each side's strides are its pitch and its rows to a slice.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct CudaCopy3d {
    pub from: Copy3dSide,
    pub from_reserved: usize,
    pub from_strides: [usize; 2],
    pub to: Copy3dSide,
    pub to_reserved: usize,
    pub to_strides: [usize; 2],
    pub extent: [usize; 3],
}

/// `HIP_MEMCPY3D`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct HipCopy3d {
    pub from: Copy3dSide,
    pub from_strides: [usize; 2],
    pub to: Copy3dSide,
    pub to_strides: [usize; 2],
    pub extent: [usize; 3],
}

/// `CUmemAllocationProp`, `hipMemAllocationProp`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct AllocationProperties {
    pub kind: u32,
    pub handle_types: u32,
    pub location_kind: u32,
    pub location: i32,
    pub unused: [u64; 2],
}

/// `CUmemAccessDesc`, `hipMemAccessDesc`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct AccessDesc {
    pub location_kind: u32,
    pub location: i32,
    pub flags: u32,
}

/// `CUlaunchAttributeValue`, for the attributes that are numbers.
#[repr(C, align(8))]
#[derive(Clone, Copy, Debug, Default)]
pub struct CudaAttributeValue {
    pub words: [u32; 16],
}

/// `CUlaunchAttribute`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct CudaLaunchAttribute {
    pub id: u32,
    pub value: CudaAttributeValue,
}

impl CudaLaunchAttribute {
    pub fn new(id: u32, words: &[u32]) -> Self {
        Self { id, value: CudaAttributeValue { words: std::array::from_fn(|at| words.get(at).copied().unwrap_or(0)) } }
    }
}

/// `CUlaunchConfig`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CudaLaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: Object,
    pub attributes: *const CudaLaunchAttribute,
    pub attribute_count: u32,
}

/// `CUDA_KERNEL_NODE_PARAMS_v1`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CudaKernelNode {
    pub function: Object,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub arguments: *mut *mut c_void,
    pub extra: *mut *mut c_void,
}

/// `hipDeviceProp_tR0600`, with the fields that are not read left as bytes.
#[repr(C, align(8))]
#[derive(Clone, Copy, Debug)]
pub struct HipDeviceProperties {
    pub name: [u8; 256],
    pub uuid: [u8; 16],
    pub luid: [u8; 8],
    pub before_architecture: [u8; 880],
    pub architecture: [u8; 256],
    pub after_architecture: [u8; 56],
}

impl Default for HipDeviceProperties {
    fn default() -> Self {
        // SAFETY: every field is an array of bytes.
        unsafe { std::mem::zeroed() }
    }
}
