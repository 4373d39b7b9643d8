//! The exports that a client of d4r's bridge uses: an import of Vulkan memory, and part of the CUDA driver API.
//!
//! Such a client never calls `cuInit`, so every call sees to it that the thread has a context. That is always a
//! device's primary context, even from `cuCtxCreate`, so that imported memory is valid in all of them.
//!
//! `d4rImportVulkanMemory(VkDevice, uint64_t memory, uint64_t bytes, CUdeviceptr *address, void **import)` takes a
//! dedicated allocation that was exported as `OPAQUE_WIN32`, with its whole size. It is imported on the compute device
//! that has the Vulkan device's PCI address, and `d4rReleaseVulkanMemory(void *import)` releases it.

use std::{
    collections::BTreeMap,
    ffi::c_void,
    io::Write,
    sync::{Mutex, MutexGuard, OnceLock, PoisonError},
};

use planelink_driver::{
    Api, Context, Driver, Error, ExternalMemory, Handle, MappedBuffer,
    raw::{Object, Status},
};

use crate::{memory, pci};

const INVALID_VALUE: Status = 1;
const NO_DEVICE: Status = 100;
const INVALID_DEVICE: Status = 101;
const INVALID_HANDLE: Status = 400;
const NOT_SUPPORTED: Status = 801;

struct State {
    /// The contexts made so far. The first serves threads that have none.
    contexts: Vec<Context>,
    imports: BTreeMap<usize, MappedBuffer>,
    last_import: usize,
}

fn state() -> MutexGuard<'static, State> {
    static STATE: Mutex<State> = Mutex::new(State { contexts: Vec::new(), imports: BTreeMap::new(), last_import: 0 });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A status carries no words, so the reason goes to the log that Proton keeps of standard error.
fn refuse(reason: impl std::fmt::Display, status: Status) -> Status {
    let _ = writeln!(std::io::stderr(), "planelink_wine: {reason}");
    status
}

fn failed(error: Error) -> Status {
    refuse(&error, error.code().unwrap_or(NOT_SUPPORTED))
}

fn status(call: impl FnOnce() -> Result<(), Status>) -> Status {
    call().err().unwrap_or(0)
}

fn driver() -> Result<&'static Driver, Status> {
    static DRIVER: OnceLock<Result<Driver, Status>> = OnceLock::new();
    let load = || {
        let driver = Driver::load(Api::Cuda).or_else(|error| Driver::load(Api::Zluda).map_err(|_| error));
        driver.map_err(|error| refuse(&error, error.code().unwrap_or(NO_DEVICE)))
    };
    DRIVER.get_or_init(load).as_ref().map_err(|status| *status)
}

impl State {
    fn context(&mut self, ordinal: u32) -> Result<Context, Status> {
        if let Some(context) = self.contexts.iter().find(|context| context.device().ordinal == ordinal) {
            return Ok(context.clone());
        }
        let context = Context::primary(driver()?, ordinal).map_err(failed)?;
        self.contexts.push(context.clone());
        Ok(context)
    }
}

fn make_current(context: &Context) -> Result<(), Status> {
    let driver = context.driver();
    // SAFETY: the declaration is the header's, and the context is kept for good.
    unsafe { driver.functions().context_set(Object(context.raw())) }.map_err(failed)
}

fn with_context() -> Result<&'static Driver, Status> {
    let (driver, mut current) = (driver()?, Object::default());
    // SAFETY: `current` is writable.
    unsafe { driver.functions().context_current(&mut current) }.map_err(failed)?;
    if current.0.is_null() {
        let mut state = state();
        let ordinal = state.contexts.first().map_or(0, |context| context.device().ordinal);
        make_current(&state.context(ordinal)?)?;
    }
    Ok(driver)
}

/// Imports a dedicated, exportable allocation on the device's own GPU.
#[unsafe(no_mangle)]
unsafe extern "win64" fn win_d4rImportVulkanMemory(
    device: u64,
    allocation: u64,
    bytes: u64,
    address: Option<&mut u64>,
    import: Option<&mut usize>,
) -> Status {
    status(|| {
        let (Some(address), Some(import), 1..) = (address, import, bytes) else { return Err(INVALID_VALUE) };
        let driver = driver()?;
        let mut outcome = Err(NO_DEVICE);
        // SAFETY: the caller keeps the device alive.
        let pci = unsafe { pci::address(device) }.map_err(|why| refuse(why, NOT_SUPPORTED))?;
        let gpus = pci::candidates(driver.api(), driver.devices().map_err(failed)?, pci);
        for gpu in gpus.map_err(|why| refuse(why, NO_DEVICE))? {
            // SAFETY: the caller passes a live, exportable allocation of the device.
            let fd = unsafe { memory::export(device, allocation) }.map_err(|why| refuse(why, NOT_SUPPORTED))?;
            let context = Context::primary(driver, gpu.ordinal).map_err(failed)?;
            // SAFETY: the caller gives the allocation's size. The GPU is its own, or one that refuses it.
            let imported = unsafe { ExternalMemory::import(&context, Handle::Fd(fd), bytes, true) };
            outcome = imported.and_then(|memory| memory.map_buffer(0, bytes)).map_err(failed).map(|ok| (ok, gpu));
            if outcome.is_ok() {
                break;
            }
        }
        let (buffer, gpu) = outcome?;
        let mut state = state();
        make_current(&state.context(gpu.ordinal)?)?;
        state.last_import += 1;
        (*address, *import) = (buffer.address(), state.last_import);
        state.imports.insert(*import, buffer);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "win64" fn win_d4rReleaseVulkanMemory(import: usize) -> Status {
    status(|| {
        let buffer = state().imports.remove(&import).ok_or(INVALID_HANDLE)?;
        // Work that the client queued may still use the memory. If that cannot be waited for, the memory stays.
        let contexts = state().contexts.clone();
        let drained = contexts.iter().try_for_each(Context::synchronize).map_err(failed);
        drained.inspect_err(|_| std::mem::forget(buffer))
    })
}

#[unsafe(no_mangle)]
extern "win64" fn win_cuInit(flags: u32) -> Status {
    status(|| if flags == 0 { driver().map(drop) } else { Err(INVALID_VALUE) })
}

#[unsafe(no_mangle)]
extern "win64" fn win_cuCtxCreate_v2(context: Option<&mut *mut c_void>, _flags: u32, device: i32) -> Status {
    status(|| {
        let context = context.ok_or(INVALID_VALUE)?;
        let primary = state().context(device.try_into().map_err(|_| INVALID_DEVICE)?)?;
        *context = primary.raw();
        make_current(&primary)
    })
}

#[unsafe(no_mangle)]
extern "win64" fn win_cuCtxCreate(context: Option<&mut *mut c_void>, flags: u32, device: i32) -> Status {
    win_cuCtxCreate_v2(context, flags, device)
}

/// Only waits for the context's work, since imports and other threads share it.
#[unsafe(no_mangle)]
extern "win64" fn win_cuCtxDestroy_v2(context: *mut c_void) -> Status {
    let known = state().contexts.iter().find(|known| known.raw() == context).cloned();
    status(|| known.ok_or(INVALID_VALUE)?.synchronize().map_err(failed))
}

#[unsafe(no_mangle)]
extern "win64" fn win_cuCtxDestroy(context: *mut c_void) -> Status {
    win_cuCtxDestroy_v2(context)
}

/// Exports driver functions unchanged, after `$prepare`. A second name gets the first one's 64-bit signature.
macro_rules! forward {
    ($prepare:ident: $($name:ident $arguments:tt $(also $alias:ident)?;)*) => {$(
        forward!(@export $prepare, $name, $name, $arguments);
        $(forward!(@export $prepare, $alias, $name, $arguments);)?
    )*};
    (@export $prepare:ident, $export:ident, $name:ident, ($($argument:ident: $type:ty),*)) => {
        const _: () = {
            #[unsafe(export_name = concat!("win_", stringify!($export)))]
            unsafe extern "win64" fn export($($argument: $type),*) -> Status {
                static FUNCTION: OnceLock<Option<unsafe extern "C" fn($($type),*) -> Status>> = OnceLock::new();
                // SAFETY: the signature is the header's, and the client keeps the function's rules.
                unsafe {
                    match $prepare().map(|driver| FUNCTION.get_or_init(|| driver.library().symbol(stringify!($name)))) {
                        Ok(Some(function)) => function($($argument),*),
                        Ok(None) => NOT_SUPPORTED,
                        Err(status) => status,
                    }
                }
            }
        };
    };
}

type Pointer = *mut c_void;

forward! { driver:
    cuDeviceGet(device: Pointer, ordinal: i32);
    cuDeviceGetCount(count: Pointer);
    cuDeviceGetName(name: Pointer, length: i32, device: i32);
    cuCtxSetCurrent(context: Pointer);
}

forward! { with_context:
    cuCtxGetCurrent(context: Pointer);
    cuCtxSynchronize();
    cuMemAlloc_v2(address: Pointer, bytes: usize) also cuMemAlloc;
    cuMemFree_v2(address: u64) also cuMemFree;
    cuMemHostAlloc(pointer: Pointer, bytes: usize, flags: u32);
    cuMemFreeHost(pointer: Pointer);
    cuMemsetD32_v2(address: u64, value: u32, count: usize) also cuMemsetD32;
    cuMemcpyHtoD_v2(to: u64, from: Pointer, bytes: usize) also cuMemcpyHtoD;
    cuMemcpyDtoH_v2(to: Pointer, from: u64, bytes: usize) also cuMemcpyDtoH;
    cuMemcpyDtoD_v2(to: u64, from: u64, bytes: usize) also cuMemcpyDtoD;
    cuMemcpyHtoDAsync_v2(to: u64, from: Pointer, bytes: usize, stream: Pointer) also cuMemcpyHtoDAsync;
    cuMemcpyDtoHAsync_v2(to: Pointer, from: u64, bytes: usize, stream: Pointer) also cuMemcpyDtoHAsync;
    cuMemcpy2D_v2(copy: Pointer) also cuMemcpy2D;
    cuArrayCreate_v2(array: Pointer, shape: Pointer) also cuArrayCreate;
    cuArrayDestroy(array: Pointer);
    cuStreamCreate(stream: Pointer, flags: u32);
    cuStreamSynchronize(stream: Pointer);
    cuStreamDestroy_v2(stream: Pointer) also cuStreamDestroy;
    cuModuleLoadData(module: Pointer, image: Pointer);
    cuModuleGetFunction(function: Pointer, module: Pointer, name: Pointer);
    cuModuleUnload(module: Pointer);
    cuLaunchKernel(
        function: Pointer, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        shared_bytes: u32, stream: Pointer, arguments: Pointer, extra: Pointer
    );
}
