"""What CUDA and HIP call each constant and struct of crates/planelink-driver/src/raw/types.rs."""

HIP = """
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
static_assert(HIP_VERSION_MAJOR == %d);
"""

PREAMBLES = {
    # This declares every version of a function under its own symbol, with no macros to rename them.
    "cuda": "#define __CUDA_API_VERSION_INTERNAL\n#include <cudaGL.h>\n#include <nvrtc.h>",
    "hip6": HIP % 6,
    "hip7": HIP % 7,
}


def handle_type(owner: str, kind: str) -> tuple[str, str]:
    hip = f"External_{owner}_Handle_Type_{kind}".title().replace("_", "")
    return f"CU_EXTERNAL_{owner}_HANDLE_TYPE_{kind}", f"hip{hip}"


# CUDA's name, then HIP's. An empty one means that the constant is not used with that vendor.
CONSTANTS = {
    "SUCCESS": ("CUDA_SUCCESS", "hipSuccess"),
    "ERROR_INVALID_VALUE": ("CUDA_ERROR_INVALID_VALUE", "hipErrorInvalidValue"),
    "ERROR_OUT_OF_MEMORY": ("CUDA_ERROR_OUT_OF_MEMORY", "hipErrorOutOfMemory"),
    "ERROR_NO_DEVICE": ("CUDA_ERROR_NO_DEVICE", "hipErrorNoDevice"),
    "ERROR_INVALID_DEVICE": ("CUDA_ERROR_INVALID_DEVICE", "hipErrorInvalidDevice"),
    "ERROR_NOT_FOUND": ("CUDA_ERROR_NOT_FOUND", "hipErrorNotFound"),
    "ERROR_NOT_READY": ("CUDA_ERROR_NOT_READY", "hipErrorNotReady"),
    "ERROR_NOT_SUPPORTED": ("CUDA_ERROR_NOT_SUPPORTED", "hipErrorNotSupported"),
    "CUDA_DEVICE_CAPABILITY_MAJOR": ("CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR", ""),
    "CUDA_DEVICE_CAPABILITY_MINOR": ("CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR", ""),
    "CUDA_DEVICE_MAX_SHARED_OPT_IN": ("CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN", ""),
    "CUDA_DEVICE_TIMELINE_SEMAPHORES": ("CU_DEVICE_ATTRIBUTE_TIMELINE_SEMAPHORE_INTEROP_SUPPORTED", ""),
    "FUNCTION_MAX_THREADS": ("CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK", "HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK"),
    "FUNCTION_STATIC_SHARED": ("CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES", "HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES"),
    "CUDA_FUNCTION_MAX_DYNAMIC_SHARED": ("CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES", ""),
    "CUDA_FUNCTION_LARGE_CLUSTERS": ("CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED", ""),
    "CUDA_ATTRIBUTE_COOPERATIVE": ("CU_LAUNCH_ATTRIBUTE_COOPERATIVE", ""),
    "CUDA_ATTRIBUTE_CLUSTER": ("CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION", ""),
    "CUDA_ATTRIBUTE_CLUSTER_POLICY": ("CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE", ""),
    "CUDA_ATTRIBUTE_PREFERRED_CLUSTER": ("CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION", ""),
    "CUDA_ATTRIBUTE_SHARED_CARVEOUT": ("CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT", ""),
    "ALLOCATION_PINNED": ("CU_MEM_ALLOCATION_TYPE_PINNED", "hipMemAllocationTypePinned"),
    "LOCATION_DEVICE": ("CU_MEM_LOCATION_TYPE_DEVICE", "hipMemLocationTypeDevice"),
    "ACCESS_READ_WRITE": ("CU_MEM_ACCESS_FLAGS_PROT_READWRITE", "hipMemAccessFlagsProtReadWrite"),
    "CUDA_JIT_ERROR_LOG": ("CU_JIT_ERROR_LOG_BUFFER", ""),
    "CUDA_JIT_ERROR_LOG_SIZE": ("CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES", ""),
    "LAUNCH_BUFFER_POINTER": ("CU_LAUNCH_PARAM_BUFFER_POINTER", "HIP_LAUNCH_PARAM_BUFFER_POINTER"),
    "LAUNCH_BUFFER_SIZE": ("CU_LAUNCH_PARAM_BUFFER_SIZE", "HIP_LAUNCH_PARAM_BUFFER_SIZE"),
    "CUDA_LAUNCH_END": ("CU_LAUNCH_PARAM_END", ""),
    "HIP_LAUNCH_END": ("", "HIP_LAUNCH_PARAM_END"),
    "STREAM_NON_BLOCKING": ("CU_STREAM_NON_BLOCKING", "hipStreamNonBlocking"),
    "EVENT_BLOCKING_SYNC": ("CU_EVENT_BLOCKING_SYNC", "hipEventBlockingSync"),
    "EVENT_DISABLE_TIMING": ("CU_EVENT_DISABLE_TIMING", "hipEventDisableTiming"),
    "MEMORY_HOST": ("CU_MEMORYTYPE_HOST", "hipMemoryTypeHost"),
    "MEMORY_DEVICE": ("CU_MEMORYTYPE_DEVICE", "hipMemoryTypeDevice"),
    "CUDA_MEMORY_ARRAY": ("CU_MEMORYTYPE_ARRAY", ""),
    "HIP_MEMORY_ARRAY": ("", "hipMemoryTypeArray"),
    "MEMORY_DEDICATED": ("CUDA_EXTERNAL_MEMORY_DEDICATED", "hipExternalMemoryDedicated"),
    "FORMAT_U8": ("CU_AD_FORMAT_UNSIGNED_INT8", "HIP_AD_FORMAT_UNSIGNED_INT8"),
    "FORMAT_U16": ("CU_AD_FORMAT_UNSIGNED_INT16", "HIP_AD_FORMAT_UNSIGNED_INT16"),
    "FORMAT_U32": ("CU_AD_FORMAT_UNSIGNED_INT32", "HIP_AD_FORMAT_UNSIGNED_INT32"),
    "FORMAT_I8": ("CU_AD_FORMAT_SIGNED_INT8", "HIP_AD_FORMAT_SIGNED_INT8"),
    "FORMAT_I16": ("CU_AD_FORMAT_SIGNED_INT16", "HIP_AD_FORMAT_SIGNED_INT16"),
    "FORMAT_I32": ("CU_AD_FORMAT_SIGNED_INT32", "HIP_AD_FORMAT_SIGNED_INT32"),
    "FORMAT_F16": ("CU_AD_FORMAT_HALF", "HIP_AD_FORMAT_HALF"),
    "FORMAT_F32": ("CU_AD_FORMAT_FLOAT", "HIP_AD_FORMAT_FLOAT"),
    "HIP_CHANNEL_SIGNED": ("", "hipChannelFormatKindSigned"),
    "HIP_CHANNEL_UNSIGNED": ("", "hipChannelFormatKindUnsigned"),
    "HIP_CHANNEL_FLOAT": ("", "hipChannelFormatKindFloat"),
    "ARRAY_SURFACE": ("CUDA_ARRAY3D_SURFACE_LDST", "hipArraySurfaceLoadStore"),
    "CUDA_ARRAY_COLOUR_ATTACHMENT": ("CUDA_ARRAY3D_COLOR_ATTACHMENT", ""),
    "RESOURCE_ARRAY": ("CU_RESOURCE_TYPE_ARRAY", "HIP_RESOURCE_TYPE_ARRAY"),
    "ADDRESS_CLAMP": ("CU_TR_ADDRESS_MODE_CLAMP", "HIP_TR_ADDRESS_MODE_CLAMP"),
    "FILTER_NEAREST": ("CU_TR_FILTER_MODE_POINT", "HIP_TR_FILTER_MODE_POINT"),
    "FILTER_LINEAR": ("CU_TR_FILTER_MODE_LINEAR", "HIP_TR_FILTER_MODE_LINEAR"),
    "TEXTURE_READ_AS_INTEGER": ("CU_TRSF_READ_AS_INTEGER", "HIP_TRSF_READ_AS_INTEGER"),
    "MEMORY_HANDLE_FD": handle_type("MEMORY", "OPAQUE_FD"),
    "MEMORY_HANDLE_WIN32": handle_type("MEMORY", "OPAQUE_WIN32"),
    "MEMORY_HANDLE_KMT": handle_type("MEMORY", "OPAQUE_WIN32_KMT"),
    "MEMORY_HANDLE_D3D12_HEAP": handle_type("MEMORY", "D3D12_HEAP"),
    "MEMORY_HANDLE_D3D12_RESOURCE": handle_type("MEMORY", "D3D12_RESOURCE"),
    "SEMAPHORE_HANDLE_FD": handle_type("SEMAPHORE", "OPAQUE_FD"),
    "SEMAPHORE_HANDLE_WIN32": handle_type("SEMAPHORE", "OPAQUE_WIN32"),
    "SEMAPHORE_HANDLE_KMT": handle_type("SEMAPHORE", "OPAQUE_WIN32_KMT"),
    "SEMAPHORE_HANDLE_D3D12_FENCE": handle_type("SEMAPHORE", "D3D12_FENCE"),
    "SEMAPHORE_HANDLE_TIMELINE_FD": handle_type("SEMAPHORE", "TIMELINE_SEMAPHORE_FD"),
    "SEMAPHORE_HANDLE_TIMELINE_WIN32": handle_type("SEMAPHORE", "TIMELINE_SEMAPHORE_WIN32"),
}

# Stands for a field that is never read and always zero. The offsets of its neighbours pin it down.
PADDING = "-"

COPY_SIDE = "{0}XInBytes {0}Y {0}MemoryType {0}Host {0}Device {0}Array {0}Pitch"
COPY_3D_SIDE = "{0}XInBytes {0}Y {0}Z {0}LOD {0}MemoryType {0}Host {0}Device {0}Array {1} {0}Pitch,{0}Height"
LAUNCH_SHAPE = "gridDimX,gridDimY,gridDimZ blockDimX,blockDimY,blockDimZ sharedMemBytes"
ARRAY = "{0}Width {0}Height {0}Depth {0}Format {0}NumChannels {0}Flags"

# CUDA's types, HIP's types, and the C member for each Rust field in order, with nested structs flattened.
# Commas join members for which Rust has one array.
STRUCTS = {
    "ExternalMemoryDesc": (
        "CUDA_EXTERNAL_MEMORY_HANDLE_DESC",
        "hipExternalMemoryHandleDesc",
        "type handle.fd handle.win32 size flags reserved",
    ),
    "ExternalBufferDesc": (
        "CUDA_EXTERNAL_MEMORY_BUFFER_DESC",
        "hipExternalMemoryBufferDesc",
        "offset size flags reserved",
    ),
    "CudaExternalMipmapDesc": (
        "CUDA_EXTERNAL_MEMORY_MIPMAPPED_ARRAY_DESC",
        "",
        f"offset {ARRAY.format('arrayDesc.')} numLevels reserved",
    ),
    "HipExternalMipmapDesc": (
        "",
        "hipExternalMemoryMipmappedArrayDesc",
        "offset formatDesc.x,formatDesc.y,formatDesc.z,formatDesc.w formatDesc.f extent flags numLevels",
    ),
    "ExternalSemaphoreDesc": (
        "CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC",
        "hipExternalSemaphoreHandleDesc",
        "type handle.fd handle.win32 flags reserved",
    ),
    "SemaphoreParams": (
        "CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS",
        "hipExternalSemaphoreWaitParams hipExternalSemaphoreSignalParams",
        "params.fence.value - flags reserved",
    ),
    "ArrayDesc": ("CUDA_ARRAY3D_DESCRIPTOR", "HIP_ARRAY3D_DESCRIPTOR", ARRAY.format("")),
    "ResourceDesc": ("CUDA_RESOURCE_DESC", "HIP_RESOURCE_DESC", "resType res.array.hArray - flags"),
    "HipResourceDesc": ("", "hipResourceDesc", "resType res.array.array -"),
    "TextureDesc": (
        "CUDA_TEXTURE_DESC",
        "HIP_TEXTURE_DESC",
        (
            "addressMode filterMode flags maxAnisotropy mipmapFilterMode mipmapLevelBias minMipmapLevelClamp "
            "maxMipmapLevelClamp borderColor reserved"
        ),
    ),
    "Copy2d": (
        "CUDA_MEMCPY2D",
        "hip_Memcpy2D",
        f"{COPY_SIDE.format('src')} {COPY_SIDE.format('dst')} WidthInBytes Height",
    ),
    "CudaCopy3d": (
        "CUDA_MEMCPY3D",
        "",
        f"{COPY_3D_SIDE.format('src', PADDING)} {COPY_3D_SIDE.format('dst', PADDING)} WidthInBytes,Height,Depth",
    ),
    "HipCopy3d": (
        "",
        "HIP_MEMCPY3D",
        f"{COPY_3D_SIDE.format('src', '')} {COPY_3D_SIDE.format('dst', '')} WidthInBytes,Height,Depth",
    ),
    "AllocationProperties": ("CUmemAllocationProp", "hipMemAllocationProp", "type - location.type location.id -"),
    "AccessDesc": ("CUmemAccessDesc", "hipMemAccessDesc", "location.type location.id flags"),
    "CudaAttributeValue": ("CUlaunchAttributeValue", "", "pad"),
    "CudaLaunchAttribute": ("CUlaunchAttribute", "", "id value"),
    "CudaLaunchConfig": ("CUlaunchConfig", "", f"{LAUNCH_SHAPE} hStream attrs numAttrs"),
    "CudaKernelNode": ("CUDA_KERNEL_NODE_PARAMS_v1", "", f"func {LAUNCH_SHAPE} kernelParams extra"),
    "HipDeviceProperties": ("", "hipDeviceProp_tR0600", "name uuid luid - gcnArchName -"),
}
