//! The crate's error, and what each driver code means for the user.

use std::fmt;
use std::sync::Arc;

use crate::raw::{self, Status};

/// The result of a driver call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed or refused driver call. It prints as one line: the call, the driver's code and name, and what to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    call: &'static str,
    code: Option<Status>,
    detail: Option<Arc<str>>,
    log: Option<Arc<str>>,
}

impl Error {
    /// The error for `code`, returned by the driver function `call`. Allocates nothing.
    pub fn from_status(call: &'static str, code: Status) -> Self {
        Self { call, code: Some(code), detail: None, log: None }
    }

    /// An error found before `call` reached the driver.
    pub(crate) fn refused(call: &'static str, why: impl Into<Arc<str>>) -> Self {
        Self { call, code: None, detail: Some(why.into()), log: None }
    }

    /// Replaces the code's general advice.
    pub(crate) fn because(self, why: impl Into<Arc<str>>) -> Self {
        Self { detail: Some(why.into()), ..self }
    }

    /// Attaches a compiler's log. Its first few errors become the message.
    pub(crate) fn with_log(self, log: &str) -> Self {
        let lines = || log.lines().map(str::trim).filter(|line| !line.is_empty());
        let mut chosen: Vec<_> = lines().filter(|line| line.contains("error")).take(3).collect();
        if chosen.is_empty() {
            chosen.extend(lines().take(3));
        }
        if chosen.is_empty() {
            return self;
        }
        Self { log: Some(log.into()), ..self.because(chosen.join(" | ")) }
    }

    /// The driver function that failed, or the operation that was refused.
    pub fn call(&self) -> &'static str {
        self.call
    }

    /// The driver's code; `None` if the call never reached it.
    pub fn code(&self) -> Option<i32> {
        self.code
    }

    /// The whole log of the compiler, if compiling or loading code failed.
    pub fn log(&self) -> Option<&str> {
        self.log.as_deref()
    }

    /// Whether the context is lost, so that every later call on it fails too.
    pub fn is_fatal(&self) -> bool {
        match self.code {
            Some(4 | 214 | 220 | 226 | 700 | 702 | 709 | 710 | 714..=719 | 721 | 911) => true,
            // "Unknown" is also how CUDA refuses a handle that it cannot import, and that leaves the context whole.
            Some(999) => !self.call.contains("Import") && !self.call.contains("GetMapped"),
            _ => false,
        }
    }

    /// Whether the driver is installed but finds no GPU.
    pub fn is_no_device(&self) -> bool {
        self.code == Some(raw::ERROR_NO_DEVICE)
    }

    /// Whether the driver lacks the function or answers "not supported".
    pub fn is_unsupported(&self) -> bool {
        self.code == Some(raw::ERROR_NOT_SUPPORTED) || self.detail.as_deref() == Some(MISSING)
    }

    pub(crate) fn missing(call: &'static str) -> Self {
        Self::refused(call, MISSING)
    }
}

const MISSING: &str = "this driver does not have the function; a newer one may";
const KERNEL_FAULT: &str = "a kernel faulted and the context is lost; fix the kernel and restart the process";
const NO_DEVICE: &str = "no device was found; check that the GPU and its kernel driver are visible to this process";

/// Code, CUDA's name, HIP's name and advice. Kept here because ZLUDA has no `cuGetErrorName`.
#[rustfmt::skip]
const KNOWN: &[(Status, &str, &str, &str)] = &[
    (1, "INVALID_VALUE", "InvalidValue", "an argument is out of range; check sizes, formats and launch dimensions"),
    (2, "OUT_OF_MEMORY", "OutOfMemory", "out of memory; free GPU memory or use smaller sizes"),
    (3, "NOT_INITIALIZED", "NotInitialized", "the driver is not initialised; it cannot be used after a fork"),
    (4, "DEINITIALIZED", "Deinitialized", "the driver has shut down; finish GPU work before the process exits"),
    (9, "", "InvalidConfiguration", "the launch exceeds the device's limits; use a smaller grid or block"),
    (34, "STUB_LIBRARY", "", "this is the toolkit's link-time stub; load the display driver's library"),
    (35, "", "InsufficientDriver", "the kernel driver is older than the runtime; update it"),
    (46, "DEVICE_UNAVAILABLE", "", "the device is busy or in exclusive mode; check its compute mode"),
    (100, "NO_DEVICE", "NoDevice", NO_DEVICE),
    (101, "INVALID_DEVICE", "InvalidDevice", "there is no such device; list the devices again"),
    (200, "INVALID_IMAGE", "InvalidImage", "the module is damaged or for another GPU; rebuild it"),
    (201, "INVALID_CONTEXT", "InvalidContext", "the context is not valid; check that nothing else reset the device"),
    (205, "MAP_FAILED", "MapFailed", "the memory could not be mapped; check that it comes from the same GPU"),
    (209, "NO_BINARY_FOR_GPU", "NoBinaryForGpu", "the module has no code for this GPU; build it for this architecture"),
    (214, "ECC_UNCORRECTABLE", "ECCNotCorrectable", "GPU memory is faulty and the context is lost; check the card"),
    (218, "INVALID_PTX", "InvalidKernelFile", "the module does not compile; rebuild it"),
    (221, "JIT_COMPILER_NOT_FOUND", "", "the driver's PTX compiler is missing; install it or use a cubin"),
    (222, "UNSUPPORTED_PTX_VERSION", "", "the PTX is newer than the driver; update the driver or use a cubin"),
    (300, "INVALID_SOURCE", "InvalidSource", "the module is not valid; rebuild it"),
    (304, "OPERATING_SYSTEM", "OperatingSystem", "a system call failed; check the handle and the limit on open files"),
    (400, "INVALID_HANDLE", "InvalidHandle", "a handle is not valid for this call; check where it came from"),
    (401, "ILLEGAL_STATE", "IllegalState", "an object is in the wrong state; check the order of calls"),
    (500, "NOT_FOUND", "NotFound", "there is no such name; check it, and declare kernels extern \"C\""),
    (600, "NOT_READY", "NotReady", "the work has not finished; wait for it first"),
    (700, "ILLEGAL_ADDRESS", "IllegalAddress", KERNEL_FAULT),
    (701, "LAUNCH_OUT_OF_RESOURCES", "LaunchOutOfResources", "the block needs too many registers; use a smaller one"),
    (702, "LAUNCH_TIMEOUT", "LaunchTimeOut", "a kernel ran too long and the context is lost; shorten it and restart"),
    (709, "CONTEXT_IS_DESTROYED", "ContextIsDestroyed", "something reset the device; restart the process"),
    (710, "ASSERT", "Assert", KERNEL_FAULT),
    (712, "HOST_MEMORY_ALREADY_REGISTERED", "HostMemoryAlreadyRegistered", "register each range once"),
    (714, "HARDWARE_STACK_ERROR", "", KERNEL_FAULT),
    (715, "ILLEGAL_INSTRUCTION", "", KERNEL_FAULT),
    (716, "MISALIGNED_ADDRESS", "", KERNEL_FAULT),
    (717, "INVALID_ADDRESS_SPACE", "", KERNEL_FAULT),
    (718, "INVALID_PC", "", KERNEL_FAULT),
    (719, "LAUNCH_FAILED", "LaunchFailure", KERNEL_FAULT),
    (800, "NOT_PERMITTED", "", "the call is not permitted here; check the process's rights"),
    (801, "NOT_SUPPORTED", "NotSupported", "this driver or device cannot do it; take another route"),
    (803, "SYSTEM_DRIVER_MISMATCH", "", "the library and the kernel driver differ in version; reboot or reinstall"),
    (999, "UNKNOWN", "Unknown", "the driver gave no reason; see the system log"),
];

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(code) = self.code else {
            return write!(f, "{}: {}", self.call, self.detail.as_deref().unwrap_or("refused"));
        };
        write!(f, "{} failed with {code}", self.call)?;
        // The run-time compilers number their errors differently.
        let known = KNOWN.iter().find(|known| known.0 == code && !self.call.contains("rtc"));
        match (known, self.call.starts_with("hip")) {
            (Some((_, name, _, _)), false) if !name.is_empty() => write!(f, " (CUDA_ERROR_{name})")?,
            (Some((_, _, name, _)), true) if !name.is_empty() => write!(f, " (hipError{name})")?,
            _ => {}
        }
        let advice = self.detail.as_deref().or(known.map(|known| known.3));
        write!(f, ": {}", advice.unwrap_or("look the code up in the driver's header"))
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::Error;

    #[test]
    fn a_code_is_named_in_its_vendors_words() {
        let line = |call, code| Error::from_status(call, code).to_string();
        assert!(line("cuMemAlloc_v2", 2).starts_with("cuMemAlloc_v2 failed with 2 (CUDA_ERROR_OUT_OF_MEMORY): "));
        assert!(line("hipMalloc", 2).starts_with("hipMalloc failed with 2 (hipErrorOutOfMemory): "));
        assert!(line("hiprtcCreateProgram", 2).starts_with("hiprtcCreateProgram failed with 2: "));
        assert!(line("cuInit", -5).starts_with("cuInit failed with -5: "));
    }

    #[test]
    fn an_unexplained_import_failure_leaves_room_for_another_route() {
        assert!(!Error::from_status("cuImportExternalMemory", 999).is_fatal());
        assert!(Error::from_status("cuStreamSynchronize", 999).is_fatal());
    }
}
