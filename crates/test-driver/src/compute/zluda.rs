//! The calls that each release of ZLUDA implements, among the stand-in's. All others answer "not supported".

const SINCE_5: &str = "\
    cuCtxCreate_v2 cuCtxDestroy_v2 cuCtxGetCurrent cuCtxGetDevice cuCtxGetStreamPriorityRange cuCtxPopCurrent_v2 \
    cuCtxPushCurrent_v2 cuCtxSetCurrent cuCtxSynchronize cuDeviceGet cuDeviceGetAttribute cuDeviceGetCount \
    cuDeviceGetLuid cuDeviceGetName cuDeviceGetUuid cuDeviceGetUuid_v2 cuDevicePrimaryCtxRelease \
    cuDevicePrimaryCtxRelease_v2 cuDevicePrimaryCtxRetain cuDeviceTotalMem_v2 cuDriverGetVersion cuEventCreate \
    cuEventDestroy_v2 cuEventQuery cuEventRecord cuEventSynchronize cuFuncGetAttribute cuFuncSetAttribute \
    cuGetErrorString cuGetProcAddress cuGetProcAddress_v2 cuGraphDestroy cuGraphExecDestroy cuGraphExecUpdate_v2 \
    cuGraphGetNodes cuGraphInstantiateWithFlags cuGraphLaunch cuInit cuKernelGetFunction cuLaunchKernel \
    cuLaunchKernelEx cuLibraryGetGlobal cuLibraryGetKernel cuLibraryGetModule cuLibraryLoadData cuLibraryUnload \
    cuMemAlloc_v2 cuMemFreeHost cuMemFree_v2 cuMemGetAddressRange_v2 cuMemGetAllocationGranularity cuMemGetInfo_v2 \
    cuMemHostAlloc cuMemcpyAsync cuMemcpyDtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuMemcpyDtoH_v2 cuMemcpyHtoDAsync_v2 \
    cuMemcpyHtoD_v2 cuMemsetD32_v2 cuMemsetD8Async cuMemsetD8_v2 cuModuleGetFunction cuModuleGetGlobal_v2 \
    cuModuleLoadData cuModuleUnload cuPointerGetAttribute cuPointerGetAttributes cuStreamBeginCapture_v2 \
    cuStreamCreate cuStreamCreateWithPriority cuStreamDestroy_v2 cuStreamEndCapture cuStreamIsCapturing \
    cuStreamSynchronize cuStreamWaitEvent";
const SINCE_6: &str = "\
    cuArray3DCreate_v2 cuArrayCreate_v2 cuArrayDestroy cuDeviceGetPCIBusId cuEventElapsedTime \
    cuEventElapsedTime_v2 cuMemAllocPitch_v2 cuMemHostGetDevicePointer_v2 cuMemcpy2DUnaligned_v2 cuMemcpy2D_v2 \
    cuMemcpyDtoD_v2 cuMemsetD32Async cuModuleLoad cuModuleLoadDataEx cuModuleLoadFatBinary cuTexObjectCreate \
    cuTexObjectDestroy";
/// As in its previews of August 2026.
const SINCE_7: &str = "\
    cuStreamQuery";

pub(super) fn implements(release: u32, call: &str) -> bool {
    let lists = [(0, SINCE_5), (6, SINCE_6), (7, SINCE_7)];
    lists.iter().any(|(since, calls)| release >= *since && calls.split(' ').any(|name| name == call))
}

/// The version of CUDA that a release reports.
pub(super) fn cuda_version(release: u32) -> i32 {
    match release {
        ..=4 => 12040,
        5 => 12080,
        _ => 13000,
    }
}
