//! The driver calls that are watched.

use std::ffi::CStr;

/// What a call means to us. CUDA and HIP mostly agree on the order of arguments.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    GetProcAddress,
    Launch(Form),
    /// A way to launch that is counted but not captured.
    OtherLaunch,
    GraphLaunch,
    BeginGraph,
    EndGraph,
    Instantiate,
    UpdateGraph,
    /// Gives a node of an executable graph new parameters, which start this many bytes into its third argument.
    UpdateNode(u64),
    DestroyExecutable,
    DestroyGraph,
    DestroyNode,
    LoadImage,
    LoadFile,
    LoadLibrary,
    LoadLibraryFile,
    Unload,
    LibraryModule,
    GetFunction,
    GetKernel,
    ListFunctions,
    ListKernels,
    KernelFunction,
    RegisterImage,
    RegisterFunction,
    RegisterVariable,
    UnregisterImage,
    FunctionOfSymbol,
    /// Gives an address through its first argument.
    Allocate,
    /// Takes an address as its first argument.
    Map,
    Unmap,
    CreateTexture,
    CreateRuntimeTexture,
    CreateSurface,
    DestroyTexture,
    DestroySurface,
    GetLevel,
    DestroyArray,
}

/// How a launch call lays out its arguments.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Plain,
    Cooperative,
    Config,
    /// HIP's, with the grid counted in threads.
    Threads,
    /// HIP's runtime, with `dim3` by value.
    Runtime,
    RuntimeCooperative,
    RuntimeConfig,
}

pub struct Call {
    pub name: &'static CStr,
    /// How many registers and stack slots its arguments fill.
    pub words: usize,
    pub role: Role,
}

macro_rules! calls {
    ($($role:expr => $words:literal: $($name:ident)+;)*) => {
        #[allow(non_camel_case_types)]
        pub enum Index { $($($name,)+)* }

        pub const CALLS: &[Call] = {
            use {Form::*, Role::*};
            &[$($(Call { name: c_name(concat!(stringify!($name), "\0")), words: $words, role: $role },)+)*]
        };
    };
}

const fn c_name(name: &'static str) -> &'static CStr {
    match CStr::from_bytes_with_nul(name.as_bytes()) {
        Ok(name) => name,
        Err(_) => unreachable!(),
    }
}

/// Gives the table to another macro.
macro_rules! watched_calls {
    ($taker:ident) => {
        $taker! {
            GetProcAddress => 5: cuGetProcAddress cuGetProcAddress_v2 hipGetProcAddress;
            Launch(Plain) => 11: cuLaunchKernel cuLaunchKernel_ptsz hipModuleLaunchKernel;
            Launch(Cooperative) => 10:
                cuLaunchCooperativeKernel cuLaunchCooperativeKernel_ptsz hipModuleLaunchCooperativeKernel;
            Launch(Config) => 4: cuLaunchKernelEx cuLaunchKernelEx_ptsz hipDrvLaunchKernelEx;
            Launch(Threads) => 14:
                hipExtModuleLaunchKernel _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j;
            Launch(Threads) => 13: hipHccModuleLaunchKernel;
            Launch(Runtime) => 8: hipLaunchKernel hipLaunchKernel_spt;
            Launch(Runtime) => 11: hipExtLaunchKernel;
            Launch(RuntimeCooperative) => 8: hipLaunchCooperativeKernel hipLaunchCooperativeKernel_spt;
            Launch(RuntimeConfig) => 3: hipLaunchKernelExC;
            OtherLaunch => 4:
                cuLaunch cuLaunchGrid cuLaunchGridAsync cuLaunchCooperativeKernelMultiDevice hipLaunchByPtr
                hipLaunchCooperativeKernelMultiDevice hipModuleLaunchCooperativeKernelMultiDevice
                hipExtLaunchMultiKernelMultiDevice;
            GraphLaunch => 2: cuGraphLaunch cuGraphLaunch_ptsz hipGraphLaunch hipGraphLaunch_spt;
            BeginGraph => 6:
                cuStreamBeginCapture cuStreamBeginCapture_ptsz cuStreamBeginCapture_v2 cuStreamBeginCapture_v2_ptsz
                cuStreamBeginCaptureToGraph cuStreamBeginCaptureToGraph_ptsz
                hipStreamBeginCapture hipStreamBeginCapture_spt hipStreamBeginCaptureToGraph;
            EndGraph => 2: cuStreamEndCapture cuStreamEndCapture_ptsz hipStreamEndCapture hipStreamEndCapture_spt;
            Instantiate => 5:
                cuGraphInstantiate cuGraphInstantiate_v2 cuGraphInstantiateWithFlags cuGraphInstantiateWithParams
                cuGraphInstantiateWithParams_ptsz;
            UpdateGraph => 4: cuGraphExecUpdate cuGraphExecUpdate_v2;
            UpdateNode(0) => 3: cuGraphExecKernelNodeSetParams cuGraphExecKernelNodeSetParams_v2;
            UpdateNode(16) => 3: cuGraphExecNodeSetParams;
            DestroyExecutable => 1: cuGraphExecDestroy;
            DestroyGraph => 1: cuGraphDestroy;
            DestroyNode => 1: cuGraphDestroyNode;
            LoadImage => 5:
                cuModuleLoadData cuModuleLoadDataEx cuModuleLoadFatBinary
                hipModuleLoadData hipModuleLoadDataEx hipModuleLoadFatBinary;
            LoadFile => 2: cuModuleLoad hipModuleLoad;
            LoadLibrary => 8: cuLibraryLoadData hipLibraryLoadData;
            LoadLibraryFile => 8: cuLibraryLoadFromFile hipLibraryLoadFromFile;
            Unload => 1: cuModuleUnload cuLibraryUnload hipModuleUnload hipLibraryUnload;
            LibraryModule => 2: cuLibraryGetModule;
            GetFunction => 3: cuModuleGetFunction hipModuleGetFunction;
            GetKernel => 3: cuLibraryGetKernel hipLibraryGetKernel;
            ListFunctions => 3: cuModuleEnumerateFunctions;
            ListKernels => 3: cuLibraryEnumerateKernels;
            KernelFunction => 2: cuKernelGetFunction;
            RegisterImage => 1: __hipRegisterFatBinary;
            RegisterFunction => 10: __hipRegisterFunction;
            RegisterVariable => 8: __hipRegisterVar;
            UnregisterImage => 1: __hipUnregisterFatBinary;
            FunctionOfSymbol => 2: hipGetFuncBySymbol;
            Allocate => 5:
                cuMemAlloc_v2 cuMemAllocPitch_v2 cuMemAllocManaged cuMemAllocAsync cuMemAllocAsync_ptsz
                cuMemAllocFromPoolAsync cuMemAllocFromPoolAsync_ptsz cuExternalMemoryGetMappedBuffer
                hipMalloc hipMallocPitch hipMemAllocPitch hipMallocManaged hipMallocAsync hipMallocFromPoolAsync
                hipExtMallocWithFlags hipExternalMemoryGetMappedBuffer;
            Map => 5: cuMemMap hipMemMap;
            Unmap => 2: cuMemUnmap hipMemUnmap;
            CreateTexture => 4: cuTexObjectCreate hipTexObjectCreate;
            CreateRuntimeTexture => 4: hipCreateTextureObject;
            CreateSurface => 2: cuSurfObjectCreate hipCreateSurfaceObject;
            DestroyTexture => 1: cuTexObjectDestroy hipTexObjectDestroy hipDestroyTextureObject;
            DestroySurface => 1: cuSurfObjectDestroy hipDestroySurfaceObject;
            GetLevel => 3: cuMipmappedArrayGetLevel hipMipmappedArrayGetLevel hipGetMipmappedArrayLevel;
            DestroyArray => 1:
                cuArrayDestroy cuMipmappedArrayDestroy hipArrayDestroy hipFreeArray hipMipmappedArrayDestroy
                hipFreeMipmappedArray;
        }
    };
}
pub(crate) use watched_calls;

watched_calls!(calls);

/// The watched call with this exported name.
pub fn named(name: &[u8]) -> Option<&'static Call> {
    // Programs look up thousands of other names.
    let likely = matches!(name, [b'c', b'u', ..] | [b'h', b'i', b'p', ..] | [b'_', ..]);
    likely.then(|| CALLS.iter().find(|call| call.name.to_bytes() == name))?
}

/// The watched call that `cuGetProcAddress` means by a name without a suffix.
pub fn requested(name: &[u8], version: u32) -> Option<&'static Call> {
    // Before CUDA 3.2 the same names took 32-bit addresses.
    named(name).or_else(|| named(&[name, b"_v2"].concat()).filter(|_| version >= 3020))
}
