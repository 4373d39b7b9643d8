//! The functions that this crate calls.

use std::ffi::{c_char, c_void};

use super::types::*;

crate::function_table! {
    /// The driver's functions.
    #[non_exhaustive]
    pub struct Functions {
        fn init(flags: u32) = "cuInit", "hipInit";
        fn version(version: *mut i32) = "cuDriverGetVersion", "hipRuntimeGetVersion";

        fn device_count(count: *mut i32) = "cuDeviceGetCount", "hipGetDeviceCount";
        fn device(device: *mut i32, ordinal: i32) = "cuDeviceGet", "hipDeviceGet";
        fn device_name(name: *mut c_char, length: i32, device: i32) = "cuDeviceGetName", "hipDeviceGetName";
        fn device_pci(text: *mut c_char, length: i32, device: i32) = "cuDeviceGetPCIBusId", "hipDeviceGetPCIBusId";
        fn device_uuid(uuid: *mut [u8; 16], device: i32) = "cuDeviceGetUuid_v2", "";
        fn device_luid(luid: *mut c_char, node_mask: *mut u32, device: i32) = "cuDeviceGetLuid", "";
        fn device_attribute(value: *mut i32, attribute: u32, device: i32) = "cuDeviceGetAttribute", "";
        fn device_properties(properties: *mut HipDeviceProperties, device: i32) = "", "hipGetDevicePropertiesR0600";

        fn primary_retain(context: *mut Object, device: i32) = "cuDevicePrimaryCtxRetain", "";
        fn primary_release(device: i32) = "cuDevicePrimaryCtxRelease_v2", "";
        fn context_current(context: *mut Object) = "cuCtxGetCurrent", "";
        fn context_set(context: Object) = "cuCtxSetCurrent", "";
        fn context_push(context: Object) = "cuCtxPushCurrent_v2", "";
        fn context_pop(context: *mut Object) = "cuCtxPopCurrent_v2", "";
        fn current_device(device: *mut i32) = "", "hipGetDevice";
        fn set_device(device: i32) = "", "hipSetDevice";
        fn synchronize() = "cuCtxSynchronize", "hipDeviceSynchronize";

        fn memory_info(free: *mut usize, total: *mut usize) = "cuMemGetInfo_v2", "hipMemGetInfo";
        fn allocate(address: *mut Address, bytes: usize) = "cuMemAlloc_v2", "hipMalloc";
        fn free(address: Address) = "cuMemFree_v2", "hipFree";
        fn host_allocate(pointer: *mut *mut c_void, bytes: usize, flags: u32) = "cuMemHostAlloc", "hipHostMalloc";
        fn host_free(pointer: *mut c_void) = "cuMemFreeHost", "hipHostFree";
        fn host_register(pointer: *mut c_void, bytes: usize, flags: u32) = "cuMemHostRegister_v2", "hipHostRegister";
        fn host_unregister(pointer: *mut c_void) = "cuMemHostUnregister", "hipHostUnregister";

        fn upload(to: Address, from: *const c_void, bytes: usize, stream: Object)
            = "cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync";
        fn download(to: *mut c_void, from: Address, bytes: usize, stream: Object)
            = "cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync";
        fn copy(to: Address, from: Address, bytes: usize, stream: Object)
            = "cuMemcpyDtoDAsync_v2", "hipMemcpyDtoDAsync";
        fn fill(to: Address, byte: u8, bytes: usize, stream: Object) = "cuMemsetD8Async", "hipMemsetD8Async";
        fn copy_2d(copy: *const Copy2d) = "cuMemcpy2D_v2", "hipMemcpyParam2D";
        fn copy_2d_async(copy: *const Copy2d, stream: Object) = "cuMemcpy2DAsync_v2", "hipMemcpyParam2DAsync";
        fn cuda_copy_3d(copy: *const CudaCopy3d) = "cuMemcpy3D_v2", "";
        fn hip_copy_3d(copy: *const HipCopy3d) = "", "hipDrvMemcpy3D";

        fn array_create(array: *mut Object, shape: *const ArrayDesc) = "cuArray3DCreate_v2", "hipArray3DCreate";
        fn array_destroy(array: Object) = "cuArrayDestroy", "hipArrayDestroy";
        fn mipmap_create(mipmap: *mut Object, shape: *const ArrayDesc, levels: u32)
            = "cuMipmappedArrayCreate", "hipMipmappedArrayCreate";
        fn mipmap_level(array: *mut Object, mipmap: Object, level: u32)
            = "cuMipmappedArrayGetLevel", "hipMipmappedArrayGetLevel";
        fn mipmap_destroy(mipmap: Object) = "cuMipmappedArrayDestroy", "hipMipmappedArrayDestroy";
        fn cuda_surface_create(surface: *mut u64, resource: *const ResourceDesc) = "cuSurfObjectCreate", "";
        fn hip_surface_create(surface: *mut u64, resource: *const HipResourceDesc) = "", "hipCreateSurfaceObject";
        fn surface_destroy(surface: u64) = "cuSurfObjectDestroy", "hipDestroySurfaceObject";
        fn texture_create(
            texture: *mut u64, resource: *const ResourceDesc, sampling: *const TextureDesc, view: *const c_void,
        ) = "cuTexObjectCreate", "hipTexObjectCreate";
        fn texture_destroy(texture: u64) = "cuTexObjectDestroy", "hipTexObjectDestroy";

        fn import_memory(memory: *mut Object, handle: *const ExternalMemoryDesc)
            = "cuImportExternalMemory", "hipImportExternalMemory";
        fn map_buffer(address: *mut Address, memory: Object, range: *const ExternalBufferDesc)
            = "cuExternalMemoryGetMappedBuffer", "hipExternalMemoryGetMappedBuffer";
        fn cuda_map_mipmap(mipmap: *mut Object, memory: Object, shape: *const CudaExternalMipmapDesc)
            = "cuExternalMemoryGetMappedMipmappedArray", "";
        fn hip_map_mipmap(mipmap: *mut Object, memory: Object, shape: *const HipExternalMipmapDesc)
            = "", "hipExternalMemoryGetMappedMipmappedArray";
        fn destroy_memory(memory: Object) = "cuDestroyExternalMemory", "hipDestroyExternalMemory";
        fn import_semaphore(semaphore: *mut Object, handle: *const ExternalSemaphoreDesc)
            = "cuImportExternalSemaphore", "hipImportExternalSemaphore";
        fn wait_semaphores(semaphores: *const Object, values: *const SemaphoreParams, count: u32, stream: Object)
            = "cuWaitExternalSemaphoresAsync", "hipWaitExternalSemaphoresAsync";
        fn signal_semaphores(semaphores: *const Object, values: *const SemaphoreParams, count: u32, stream: Object)
            = "cuSignalExternalSemaphoresAsync", "hipSignalExternalSemaphoresAsync";
        fn destroy_semaphore(semaphore: Object) = "cuDestroyExternalSemaphore", "hipDestroyExternalSemaphore";

        fn register_gl_buffer(resource: *mut Object, buffer: u32, flags: u32) = "cuGraphicsGLRegisterBuffer", "";
        fn unregister_resource(resource: Object) = "cuGraphicsUnregisterResource", "";
        fn map_resources(count: u32, resources: *mut Object, stream: Object) = "cuGraphicsMapResources", "";
        fn unmap_resources(count: u32, resources: *mut Object, stream: Object) = "cuGraphicsUnmapResources", "";
        fn resource_address(address: *mut Address, bytes: *mut usize, resource: Object)
            = "cuGraphicsResourceGetMappedPointer_v2", "";

        fn stream_create(stream: *mut Object, flags: u32) = "cuStreamCreate", "hipStreamCreateWithFlags";
        fn stream_query(stream: Object) = "cuStreamQuery", "hipStreamQuery";
        fn stream_synchronize(stream: Object) = "cuStreamSynchronize", "hipStreamSynchronize";
        fn stream_wait_event(stream: Object, event: Object, flags: u32) = "cuStreamWaitEvent", "hipStreamWaitEvent";
        fn stream_destroy(stream: Object) = "cuStreamDestroy_v2", "hipStreamDestroy";

        fn event_create(event: *mut Object, flags: u32) = "cuEventCreate", "hipEventCreateWithFlags";
        fn event_record(event: Object, stream: Object) = "cuEventRecord", "hipEventRecord";
        fn event_query(event: Object) = "cuEventQuery", "hipEventQuery";
        fn event_synchronize(event: Object) = "cuEventSynchronize", "hipEventSynchronize";
        fn event_elapsed(milliseconds: *mut f32, start: Object, end: Object)
            = "cuEventElapsedTime", "hipEventElapsedTime";
        fn event_destroy(event: Object) = "cuEventDestroy_v2", "hipEventDestroy";

        fn module_load(module: *mut Object, image: *const c_void) = "cuModuleLoadData", "hipModuleLoadData";
        fn module_load_with(
            module: *mut Object, image: *const c_void, count: u32, options: *mut u32, values: *mut *mut c_void,
        ) = "cuModuleLoadDataEx", "";
        fn module_function(function: *mut Object, module: Object, name: *const c_char)
            = "cuModuleGetFunction", "hipModuleGetFunction";
        fn module_variable(address: *mut Address, bytes: *mut usize, module: Object, name: *const c_char)
            = "cuModuleGetGlobal_v2", "hipModuleGetGlobal";
        fn module_unload(module: Object) = "cuModuleUnload", "hipModuleUnload";
        fn function_attribute(value: *mut i32, attribute: u32, function: Object)
            = "cuFuncGetAttribute", "hipFuncGetAttribute";
        fn function_set_attribute(function: Object, attribute: u32, value: i32) = "cuFuncSetAttribute", "";
        fn function_parameter(function: Object, index: usize, offset: *mut usize, size: *mut usize)
            = "cuFuncGetParamInfo", "";
        fn launch(
            function: Object, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
            shared_bytes: u32, stream: Object, arguments: *mut *mut c_void, extra: *mut *mut c_void,
        ) = "cuLaunchKernel", "hipModuleLaunchKernel";
        fn launch_with(
            config: *const CudaLaunchConfig, function: Object, arguments: *mut *mut c_void, extra: *mut *mut c_void,
        ) = "cuLaunchKernelEx", "";
        fn launch_cooperative(
            function: Object, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
            shared_bytes: u32, stream: Object, arguments: *mut *mut c_void,
        ) = "cuLaunchCooperativeKernel", "hipModuleLaunchCooperativeKernel";
        fn host_function(stream: Object, function: HostFunction, data: *mut c_void) = "cuLaunchHostFunc", "";

        fn graph_create(graph: *mut Object, flags: u32) = "cuGraphCreate", "";
        fn graph_add_kernel(
            node: *mut Object, graph: Object, after: *const Object, count: usize, launch: *const CudaKernelNode,
        ) = "cuGraphAddKernelNode", "";
        fn graph_node_attribute(node: Object, attribute: u32, value: *const CudaAttributeValue)
            = "cuGraphKernelNodeSetAttribute", "";
        fn graph_instantiate(executable: *mut Object, graph: Object, flags: u64) = "cuGraphInstantiateWithFlags", "";
        fn graph_update_kernel(executable: Object, node: Object, launch: *const CudaKernelNode)
            = "cuGraphExecKernelNodeSetParams", "";
        fn graph_launch(executable: Object, stream: Object) = "cuGraphLaunch", "";
        fn graph_destroy_executable(executable: Object) = "cuGraphExecDestroy", "";
        fn graph_destroy(graph: Object) = "cuGraphDestroy", "";

        fn page_size(bytes: *mut usize, properties: *const AllocationProperties, option: u32)
            = "cuMemGetAllocationGranularity", "hipMemGetAllocationGranularity";
        fn reserve(address: *mut Address, bytes: usize, alignment: usize, hint: Address, flags: u64)
            = "cuMemAddressReserve", "hipMemAddressReserve";
        fn unreserve(address: Address, bytes: usize) = "cuMemAddressFree", "hipMemAddressFree";
        fn pages_create(pages: *mut u64, bytes: usize, properties: *const AllocationProperties, flags: u64)
            = "cuMemCreate", "hipMemCreate";
        fn pages_release(pages: u64) = "cuMemRelease", "hipMemRelease";
        fn map(address: Address, bytes: usize, offset: usize, pages: u64, flags: u64) = "cuMemMap", "hipMemMap";
        fn unmap(address: Address, bytes: usize) = "cuMemUnmap", "hipMemUnmap";
        fn set_access(address: Address, bytes: usize, access: *const AccessDesc, count: usize)
            = "cuMemSetAccess", "hipMemSetAccess";
    }
}

crate::function_table! {
    /// The functions of NVRTC and hipRTC.
    #[non_exhaustive]
    pub struct Compiler {
        fn create(
            program: *mut Object, source: *const c_char, name: *const c_char,
            header_count: i32, headers: *const *const c_char, header_names: *const *const c_char,
        ) = "nvrtcCreateProgram", "hiprtcCreateProgram";
        fn compile(program: Object, count: i32, options: *const *const c_char)
            = "nvrtcCompileProgram", "hiprtcCompileProgram";
        fn log_size(program: Object, size: *mut usize) = "nvrtcGetProgramLogSize", "hiprtcGetProgramLogSize";
        fn log(program: Object, log: *mut c_char) = "nvrtcGetProgramLog", "hiprtcGetProgramLog";
        fn binary_size(program: Object, size: *mut usize) = "nvrtcGetCUBINSize", "hiprtcGetCodeSize";
        fn binary(program: Object, binary: *mut c_char) = "nvrtcGetCUBIN", "hiprtcGetCode";
        fn ptx_size(program: Object, size: *mut usize) = "nvrtcGetPTXSize", "";
        fn ptx(program: Object, ptx: *mut c_char) = "nvrtcGetPTX", "";
        fn version(major: *mut i32, minor: *mut i32) = "nvrtcVersion", "";
        fn architecture_count(count: *mut i32) = "nvrtcGetNumSupportedArchs", "";
        fn architectures(architectures: *mut i32) = "nvrtcGetSupportedArchs", "";
        fn destroy(program: *mut Object) = "nvrtcDestroyProgram", "hiprtcDestroyProgram";
    }
}
