//! Structs and constants. Each names its C counterparts.
#![allow(missing_docs, reason = "the vendors' headers document the fields")]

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

/// `CUDA_SUCCESS`, `hipSuccess`.
pub const SUCCESS: Status = 0;
/// `CUDA_ERROR_INVALID_VALUE`, `hipErrorInvalidValue`.
pub const ERROR_INVALID_VALUE: Status = 1;
/// `CUDA_ERROR_OUT_OF_MEMORY`, `hipErrorOutOfMemory`.
pub const ERROR_OUT_OF_MEMORY: Status = 2;
/// `CUDA_ERROR_NO_DEVICE`, `hipErrorNoDevice`.
pub const ERROR_NO_DEVICE: Status = 100;
/// `CUDA_ERROR_INVALID_DEVICE`, `hipErrorInvalidDevice`.
pub const ERROR_INVALID_DEVICE: Status = 101;
/// `CUDA_ERROR_NOT_FOUND`, `hipErrorNotFound`.
pub const ERROR_NOT_FOUND: Status = 500;
/// `CUDA_ERROR_NOT_READY`, `hipErrorNotReady`.
pub const ERROR_NOT_READY: Status = 600;
/// `CUDA_ERROR_NOT_SUPPORTED`, `hipErrorNotSupported`.
pub const ERROR_NOT_SUPPORTED: Status = 801;

/// `CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR`.
pub const CUDA_DEVICE_CAPABILITY_MAJOR: u32 = 75;
/// `CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR`.
pub const CUDA_DEVICE_CAPABILITY_MINOR: u32 = 76;
/// `CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN`.
pub const CUDA_DEVICE_MAX_SHARED_OPT_IN: u32 = 97;
/// `CU_DEVICE_ATTRIBUTE_TIMELINE_SEMAPHORE_INTEROP_SUPPORTED`.
pub const CUDA_DEVICE_TIMELINE_SEMAPHORES: u32 = 114;

/// `CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK`, `HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK`.
pub const FUNCTION_MAX_THREADS: u32 = 0;
/// `CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES`, `HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES`.
pub const FUNCTION_STATIC_SHARED: u32 = 1;
/// `CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES`.
pub const CUDA_FUNCTION_MAX_DYNAMIC_SHARED: u32 = 8;
/// `CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED`.
pub const CUDA_FUNCTION_LARGE_CLUSTERS: u32 = 14;

/// `CU_LAUNCH_ATTRIBUTE_COOPERATIVE`.
pub const CUDA_ATTRIBUTE_COOPERATIVE: u32 = 2;
/// `CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION`.
pub const CUDA_ATTRIBUTE_CLUSTER: u32 = 4;
/// `CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE`.
pub const CUDA_ATTRIBUTE_CLUSTER_POLICY: u32 = 5;
/// `CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION`.
pub const CUDA_ATTRIBUTE_PREFERRED_CLUSTER: u32 = 11;
/// `CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT`.
pub const CUDA_ATTRIBUTE_SHARED_CARVEOUT: u32 = 14;

/// `CU_MEM_ALLOCATION_TYPE_PINNED`, `hipMemAllocationTypePinned`.
pub const ALLOCATION_PINNED: u32 = 1;
/// `CU_MEM_LOCATION_TYPE_DEVICE`, `hipMemLocationTypeDevice`.
pub const LOCATION_DEVICE: u32 = 1;
/// `CU_MEM_ACCESS_FLAGS_PROT_READWRITE`, `hipMemAccessFlagsProtReadWrite`.
pub const ACCESS_READ_WRITE: u32 = 3;

/// `CU_JIT_ERROR_LOG_BUFFER`.
pub const CUDA_JIT_ERROR_LOG: u32 = 5;
/// `CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES`.
pub const CUDA_JIT_ERROR_LOG_SIZE: u32 = 6;

/// `CU_LAUNCH_PARAM_BUFFER_POINTER`, `HIP_LAUNCH_PARAM_BUFFER_POINTER`.
pub const LAUNCH_BUFFER_POINTER: usize = 1;
/// `CU_LAUNCH_PARAM_BUFFER_SIZE`, `HIP_LAUNCH_PARAM_BUFFER_SIZE`.
pub const LAUNCH_BUFFER_SIZE: usize = 2;
/// `CU_LAUNCH_PARAM_END`.
pub const CUDA_LAUNCH_END: usize = 0;
/// `HIP_LAUNCH_PARAM_END`.
pub const HIP_LAUNCH_END: usize = 3;

/// `CU_STREAM_NON_BLOCKING`, `hipStreamNonBlocking`.
pub const STREAM_NON_BLOCKING: u32 = 1;
/// `CU_EVENT_BLOCKING_SYNC`, `hipEventBlockingSync`.
pub const EVENT_BLOCKING_SYNC: u32 = 1;
/// `CU_EVENT_DISABLE_TIMING`, `hipEventDisableTiming`.
pub const EVENT_DISABLE_TIMING: u32 = 2;

/// `CU_MEMORYTYPE_HOST`, `hipMemoryTypeHost`.
pub const MEMORY_HOST: u32 = 1;
/// `CU_MEMORYTYPE_DEVICE`, `hipMemoryTypeDevice`.
pub const MEMORY_DEVICE: u32 = 2;
/// `CU_MEMORYTYPE_ARRAY`.
pub const CUDA_MEMORY_ARRAY: u32 = 3;
/// `hipMemoryTypeArray`.
pub const HIP_MEMORY_ARRAY: u32 = 10;

/// `CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD`, `hipExternalMemoryHandleTypeOpaqueFd`.
pub const MEMORY_HANDLE_FD: u32 = 1;
/// `CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_WIN32`, `hipExternalMemoryHandleTypeOpaqueWin32`.
pub const MEMORY_HANDLE_WIN32: u32 = 2;
/// `CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_WIN32_KMT`, `hipExternalMemoryHandleTypeOpaqueWin32Kmt`.
pub const MEMORY_HANDLE_KMT: u32 = 3;
/// `CU_EXTERNAL_MEMORY_HANDLE_TYPE_D3D12_HEAP`, `hipExternalMemoryHandleTypeD3D12Heap`.
pub const MEMORY_HANDLE_D3D12_HEAP: u32 = 4;
/// `CU_EXTERNAL_MEMORY_HANDLE_TYPE_D3D12_RESOURCE`, `hipExternalMemoryHandleTypeD3D12Resource`.
pub const MEMORY_HANDLE_D3D12_RESOURCE: u32 = 5;
/// `CUDA_EXTERNAL_MEMORY_DEDICATED`, `hipExternalMemoryDedicated`.
pub const MEMORY_DEDICATED: u32 = 1;

/// `CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD`, `hipExternalSemaphoreHandleTypeOpaqueFd`.
pub const SEMAPHORE_HANDLE_FD: u32 = 1;
/// `CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_WIN32`, `hipExternalSemaphoreHandleTypeOpaqueWin32`.
pub const SEMAPHORE_HANDLE_WIN32: u32 = 2;
/// `CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_WIN32_KMT`, `hipExternalSemaphoreHandleTypeOpaqueWin32Kmt`.
pub const SEMAPHORE_HANDLE_KMT: u32 = 3;
/// `CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_D3D12_FENCE`, `hipExternalSemaphoreHandleTypeD3D12Fence`.
pub const SEMAPHORE_HANDLE_D3D12_FENCE: u32 = 4;
/// `CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_FD`, `hipExternalSemaphoreHandleTypeTimelineSemaphoreFd`.
pub const SEMAPHORE_HANDLE_TIMELINE_FD: u32 = 9;
/// `CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_WIN32`,
/// `hipExternalSemaphoreHandleTypeTimelineSemaphoreWin32`.
pub const SEMAPHORE_HANDLE_TIMELINE_WIN32: u32 = 10;

/// `CU_AD_FORMAT_UNSIGNED_INT8`, `HIP_AD_FORMAT_UNSIGNED_INT8`.
pub const FORMAT_U8: u32 = 0x01;
/// `CU_AD_FORMAT_UNSIGNED_INT16`, `HIP_AD_FORMAT_UNSIGNED_INT16`.
pub const FORMAT_U16: u32 = 0x02;
/// `CU_AD_FORMAT_UNSIGNED_INT32`, `HIP_AD_FORMAT_UNSIGNED_INT32`.
pub const FORMAT_U32: u32 = 0x03;
/// `CU_AD_FORMAT_SIGNED_INT8`, `HIP_AD_FORMAT_SIGNED_INT8`.
pub const FORMAT_I8: u32 = 0x08;
/// `CU_AD_FORMAT_SIGNED_INT16`, `HIP_AD_FORMAT_SIGNED_INT16`.
pub const FORMAT_I16: u32 = 0x09;
/// `CU_AD_FORMAT_SIGNED_INT32`, `HIP_AD_FORMAT_SIGNED_INT32`.
pub const FORMAT_I32: u32 = 0x0a;
/// `CU_AD_FORMAT_HALF`, `HIP_AD_FORMAT_HALF`.
pub const FORMAT_F16: u32 = 0x10;
/// `CU_AD_FORMAT_FLOAT`, `HIP_AD_FORMAT_FLOAT`.
pub const FORMAT_F32: u32 = 0x20;
/// `hipChannelFormatKindSigned`.
pub const HIP_CHANNEL_SIGNED: u32 = 0;
/// `hipChannelFormatKindUnsigned`.
pub const HIP_CHANNEL_UNSIGNED: u32 = 1;
/// `hipChannelFormatKindFloat`.
pub const HIP_CHANNEL_FLOAT: u32 = 2;

/// `CUDA_ARRAY3D_SURFACE_LDST`, `hipArraySurfaceLoadStore`.
pub const ARRAY_SURFACE: u32 = 0x02;
/// `CUDA_ARRAY3D_COLOR_ATTACHMENT`.
pub const CUDA_ARRAY_COLOUR_ATTACHMENT: u32 = 0x20;

/// `CU_RESOURCE_TYPE_ARRAY`, `HIP_RESOURCE_TYPE_ARRAY`.
pub const RESOURCE_ARRAY: u32 = 0;
/// `CU_TR_ADDRESS_MODE_CLAMP`, `HIP_TR_ADDRESS_MODE_CLAMP`.
pub const ADDRESS_CLAMP: u32 = 1;
/// `CU_TR_FILTER_MODE_POINT`, `HIP_TR_FILTER_MODE_POINT`.
pub const FILTER_NEAREST: u32 = 0;
/// `CU_TR_FILTER_MODE_LINEAR`, `HIP_TR_FILTER_MODE_LINEAR`.
pub const FILTER_LINEAR: u32 = 1;
/// `CU_TRSF_READ_AS_INTEGER`, `HIP_TRSF_READ_AS_INTEGER`.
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
