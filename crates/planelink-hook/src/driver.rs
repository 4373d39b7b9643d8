//! Our own calls into the driver that the program uses.

use std::ffi::CStr;
use std::fmt;

use crate::calls::CALLS;
use crate::system;

/// The arguments of a call. A callee ignores those that it does not take.
pub type Words = [u64; 14];

pub const INVALID_VALUE: u32 = 1;
pub const NOT_READY: u32 = 600;
pub const NOT_SUPPORTED: u32 = 801;

/// # Safety
/// `function` takes only integers and pointers, and `words` suit it.
pub unsafe fn invoke(function: usize, words: &Words) -> u64 {
    type Any = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u64;
    let [a, b, c, d, e, f, g, h, i, j, k, l, m, n] = *words;
    // SAFETY: by the caller. In the System V ABI the caller removes surplus arguments.
    unsafe { std::mem::transmute::<usize, Any>(function)(a, b, c, d, e, f, g, h, i, j, k, l, m, n) }
}

/// An argument through which the driver writes.
pub fn out<T: ?Sized>(place: &mut T) -> u64 {
    std::ptr::from_mut(place).cast::<u8>() as u64
}

/// A failed call.
pub struct Failure {
    name: &'static CStr,
    pub code: u32,
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} returned {}", self.name.to_string_lossy(), self.code)
    }
}

impl From<Failure> for String {
    fn from(failure: Failure) -> Self {
        failure.to_string()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Driver {
    library: usize,
    pub hip: bool,
}

impl Driver {
    pub fn holding(function: usize, hip: bool) -> Option<Self> {
        Some(Self { library: system::library_of(function)?, hip })
    }

    fn find(self, name: &CStr) -> Option<usize> {
        // SAFETY: the handle is never closed.
        let address = unsafe { system::symbol(self.library, name) };
        system::dlerror();
        (address != 0).then_some(address)
    }

    /// The HIP runtime under ZLUDA, or else itself. ZLUDA has stubs for much, but its streams, arrays and addresses
    /// are HIP's own, and HIP's functions are found through it.
    pub fn lowest(self) -> Self {
        Self { hip: self.hip || self.find(c"hipInit").is_some(), ..self }
    }

    /// This driver's function with the same name as one of our exports.
    pub fn behind(self, export: usize) -> Option<usize> {
        // SAFETY: `RTLD_DEFAULT` is a valid handle.
        let call = CALLS.iter().find(|call| unsafe { system::symbol(system::RTLD_DEFAULT, call.name) } == export)?;
        self.find(call.name)
    }

    /// The CUDA or the HIP function, whichever this driver is. An empty name means that there is none.
    pub fn function(self, cuda: &'static CStr, hip: &'static CStr) -> Function {
        let name = if self.hip { hip } else { cuda };
        Function { name, address: if name.is_empty() { None } else { self.find(name) } }
    }

    /// Calls a function that takes no arguments.
    pub fn ask(self, cuda: &'static CStr, hip: &'static CStr) -> Result<(), Failure> {
        // SAFETY: there are no arguments to get wrong.
        unsafe { self.function(cuda, hip).call([]) }
    }

    /// The current context, or on HIP the current device.
    pub fn context(self) -> u64 {
        let mut context = 0;
        // SAFETY: both write at most eight bytes.
        let _ = unsafe { self.function(c"cuCtxGetCurrent", c"hipGetDevice").call([out(&mut context)]) };
        context
    }
}

#[derive(Clone, Copy)]
pub struct Function {
    name: &'static CStr,
    address: Option<usize>,
}

impl Function {
    /// # Safety
    /// The arguments suit the function.
    pub unsafe fn call<const N: usize>(self, arguments: [u64; N]) -> Result<(), Failure> {
        let mut words = Words::default();
        words[..N].copy_from_slice(&arguments);
        // SAFETY: by the caller.
        match self.address.map_or(NOT_SUPPORTED, |address| unsafe { invoke(address, &words) } as u32) {
            0 => Ok(()),
            code => Err(Failure { name: self.name, code }),
        }
    }
}

/// While this lives, our calls on this thread cannot spoil a graph that is being recorded, and leave no error for
/// `hipGetLastError` to find.
pub struct Discretion {
    driver: Driver,
    mode: u32,
    had_error: bool,
}

impl Discretion {
    pub fn new(driver: Driver) -> Self {
        const RELAXED: u32 = 2;
        let had_error = driver.ask(c"", c"hipPeekAtLastError").is_err();
        let mut this = Self { driver, mode: RELAXED, had_error };
        this.exchange_mode();
        this
    }

    fn exchange_mode(&mut self) {
        let exchange =
            self.driver.function(c"cuThreadExchangeStreamCaptureMode", c"hipThreadExchangeStreamCaptureMode");
        // SAFETY: it reads and writes one mode.
        let _ = unsafe { exchange.call([out(&mut self.mode)]) };
    }
}

impl Drop for Discretion {
    fn drop(&mut self) {
        self.exchange_mode();
        if !self.had_error {
            let _ = self.driver.ask(c"", c"hipGetLastError");
        }
    }
}
