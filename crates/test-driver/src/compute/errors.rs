//! Error codes, whose numbers CUDA and HIP share, and their names.

use std::ffi::{CStr, c_char};

use super::call::{Call, Out, Outcome};

macro_rules! codes {
    ($($constant:ident = $code:literal, $cuda:literal, $hip:literal, $text:literal;)*) => {
        $(#[allow(dead_code)] pub(super) const $constant: i32 = $code;)*
        const TEXTS: &[(i32, [&CStr; 3])] = &[$(($code, [$cuda, $hip, $text])),*];
    };
}

codes! {
    SUCCESS = 0, c"CUDA_SUCCESS", c"hipSuccess", c"no error";
    INVALID_VALUE = 1, c"CUDA_ERROR_INVALID_VALUE", c"hipErrorInvalidValue", c"invalid argument";
    OUT_OF_MEMORY = 2, c"CUDA_ERROR_OUT_OF_MEMORY", c"hipErrorOutOfMemory", c"out of memory";
    NOT_INITIALISED = 3, c"CUDA_ERROR_NOT_INITIALIZED", c"hipErrorNotInitialized", c"initialization error";
    NO_DEVICE = 100, c"CUDA_ERROR_NO_DEVICE", c"hipErrorNoDevice", c"no device is detected";
    INVALID_DEVICE = 101, c"CUDA_ERROR_INVALID_DEVICE", c"hipErrorInvalidDevice", c"invalid device ordinal";
    INVALID_IMAGE = 200, c"CUDA_ERROR_INVALID_IMAGE", c"hipErrorInvalidImage", c"device kernel image is invalid";
    INVALID_CONTEXT = 201, c"CUDA_ERROR_INVALID_CONTEXT", c"hipErrorInvalidContext", c"invalid device context";
    NO_BINARY = 209, c"CUDA_ERROR_NO_BINARY_FOR_GPU", c"hipErrorNoBinaryForGpu", c"no kernel image for the device";
    INVALID_PTX = 218, c"CUDA_ERROR_INVALID_PTX", c"hipErrorInvalidKernelFile", c"the code does not compile";
    FILE_NOT_FOUND = 301, c"CUDA_ERROR_FILE_NOT_FOUND", c"hipErrorFileNotFound", c"file not found";
    INVALID_HANDLE = 400, c"CUDA_ERROR_INVALID_HANDLE", c"hipErrorInvalidHandle", c"invalid resource handle";
    NOT_FOUND = 500, c"CUDA_ERROR_NOT_FOUND", c"hipErrorNotFound", c"named symbol not found";
    NOT_READY = 600, c"CUDA_ERROR_NOT_READY", c"hipErrorNotReady", c"device not ready";
    ILLEGAL_ADDRESS = 700, c"CUDA_ERROR_ILLEGAL_ADDRESS", c"hipErrorIllegalAddress", c"an illegal memory access";
    ALREADY_REGISTERED = 712, c"CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED", c"hipErrorHostMemoryAlreadyRegistered",
        c"the range is already mapped";
    LAUNCH_FAILED = 719, c"CUDA_ERROR_LAUNCH_FAILED", c"hipErrorLaunchFailure", c"unspecified launch failure";
    NOT_SUPPORTED = 801, c"CUDA_ERROR_NOT_SUPPORTED", c"hipErrorNotSupported", c"operation not supported";
    UNKNOWN = 999, c"CUDA_ERROR_UNKNOWN", c"hipErrorUnknown", c"unknown error";
}

fn text(code: i32, column: usize) -> Outcome<*const c_char> {
    TEXTS.iter().find(|row| row.0 == code).map(|row| row.1[column].as_ptr()).ok_or(INVALID_VALUE)
}

entry_points!(
    #[export(Infallible: cuGetErrorName, hipDrvGetErrorName)]
    fn name(call: &Call, code: i32, out: Out<*const c_char>) -> Outcome {
        out.set(std::ptr::null())?;
        out.set(text(code, usize::from(call.is_hip()))?)
    }

    #[export(Infallible: cuGetErrorString, hipDrvGetErrorString)]
    fn description(_call: &Call, code: i32, out: Out<*const c_char>) -> Outcome {
        out.set(std::ptr::null())?;
        out.set(text(code, 2)?)
    }

    #[export(Infallible: hipGetLastError)]
    fn last_error(call: &Call) -> Outcome {
        call.sticky_error()
    }
);

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorName(code: i32) -> *const c_char {
    text(code, 1).unwrap_or(c"hipErrorUnknown".as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorString(code: i32) -> *const c_char {
    text(code, 2).unwrap_or(c"unknown error".as_ptr())
}
