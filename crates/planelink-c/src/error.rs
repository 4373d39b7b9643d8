//! Result codes and the thread's last error. No panic gets past [`call`].

use std::{
    cell::RefCell,
    ffi::{CString, c_char},
    panic::{AssertUnwindSafe, catch_unwind},
    ptr,
};

use planelink::{CallbackError, ErrorKind};

/// `PLANELINK_OK`, or the kind of an error. Later releases may add kinds, which are all negative.
pub type planelink_result = i32;

/// The call succeeded.
pub const PLANELINK_OK: planelink_result = 0;
/// An argument is wrong.
pub const PLANELINK_ERROR_INVALID: planelink_result = -1;
/// The machine, the textures or the work rule out what was asked.
pub const PLANELINK_ERROR_UNAVAILABLE: planelink_result = -2;
/// A driver call failed.
pub const PLANELINK_ERROR_DRIVER: planelink_result = -3;
/// The graphics device or the compute context is lost for good.
pub const PLANELINK_ERROR_DEVICE_LOST: planelink_result = -4;
/// A wait ran out, or a frame's work did not finish in time.
pub const PLANELINK_ERROR_TIMEOUT: planelink_result = -5;
/// No frame can start now. Try again on a later frame.
pub const PLANELINK_ERROR_BUSY: planelink_result = -6;
/// The callback failed its frame.
pub const PLANELINK_ERROR_CALLBACK: planelink_result = -7;
/// The frame was cancelled, or its inputs were never submitted.
pub const PLANELINK_ERROR_CANCELLED: planelink_result = -8;
/// A fault in planelink itself. A link that it happened in can only be destroyed.
pub const PLANELINK_ERROR_INTERNAL: planelink_result = -9;
/// The other process of a published link is absent, has gone, or broke the protocol.
pub const PLANELINK_ERROR_DISCONNECTED: planelink_result = -10;

pub(crate) fn to_c(text: impl ToString) -> CString {
    CString::new(text.to_string().replace('\0', " ")).unwrap_or_default()
}

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub(crate) struct Failure {
    kind: planelink_result,
    message: CString,
    call: Option<(CString, i64)>,
}

impl Failure {
    pub fn new(kind: planelink_result, message: impl ToString) -> Self {
        Self { kind, message: to_c(message), call: None }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(PLANELINK_ERROR_INVALID, message)
    }

    /// Makes it the thread's last error.
    pub fn keep(self) -> planelink_result {
        let kind = self.kind;
        replace_last(Some(self));
        kind
    }
}

impl From<planelink::Error> for Failure {
    fn from(error: planelink::Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Invalid => PLANELINK_ERROR_INVALID,
            ErrorKind::Unavailable => PLANELINK_ERROR_UNAVAILABLE,
            ErrorKind::Driver => PLANELINK_ERROR_DRIVER,
            ErrorKind::DeviceLost => PLANELINK_ERROR_DEVICE_LOST,
            ErrorKind::Timeout => PLANELINK_ERROR_TIMEOUT,
            ErrorKind::Busy => PLANELINK_ERROR_BUSY,
            ErrorKind::Callback => PLANELINK_ERROR_CALLBACK,
            ErrorKind::Cancelled => PLANELINK_ERROR_CANCELLED,
            ErrorKind::Disconnected => PLANELINK_ERROR_DISCONNECTED,
            _ => PLANELINK_ERROR_INTERNAL,
        };
        Self { call: error.call().map(to_c).zip(error.code()), ..Self::new(kind, &error) }
    }
}

thread_local! {
    static LAST: RefCell<Option<Failure>> = const { RefCell::new(None) };
}

// Both use `try_with`, since a program can call in from an exit handler, after the thread's variables are gone.
fn replace_last(failure: Option<Failure>) -> Option<Failure> {
    LAST.try_with(|last| last.replace(failure)).ok().flatten()
}

fn of_last<T>(part: impl FnOnce(&Failure) -> Option<T>) -> Option<T> {
    LAST.try_with(|last| last.borrow().as_ref().and_then(part)).ok().flatten()
}

/// Runs the body of an exported function.
pub(crate) fn call(body: impl FnOnce() -> Outcome) -> planelink_result {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => PLANELINK_OK,
        Ok(Err(failure)) => failure.keep(),
        Err(panic) => {
            let text = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
            Failure::new(PLANELINK_ERROR_INTERNAL, format!("planelink panicked: {}", text.unwrap_or("no message")))
                .keep()
        }
    }
}

/// Runs a user's callback, whose own last error explains its failure, and leaves the thread's as it was.
pub(crate) fn call_back(callback: impl FnOnce() -> planelink_result) -> Result<(), CallbackError> {
    let before = replace_last(None);
    let result = callback();
    match replace_last(before) {
        _ if result == PLANELINK_OK => Ok(()),
        Some(failure) => Err(failure.message.to_string_lossy().into()),
        None => Err(format!("it returned {result}").into()),
    }
}

/// The library's version, such as "0.1.1".
#[unsafe(no_mangle)]
pub extern "C" fn planelink_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The cause of this thread's last error, and what to do about it. Never null; valid until the thread's next error.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_last_error() -> *const c_char {
    of_last(|last| Some(last.message.as_ptr())).unwrap_or(c"".as_ptr())
}

/// The kind of this thread's last error, or `PLANELINK_OK` if there has been none.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_last_error_kind() -> planelink_result {
    of_last(|last| Some(last.kind)).unwrap_or(PLANELINK_OK)
}

/// The driver call behind this thread's last error, or null.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_last_error_call() -> *const c_char {
    of_last(|last| Some(last.call.as_ref()?.0.as_ptr())).unwrap_or(ptr::null())
}

/// The code that that driver call returned, or 0.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_last_error_code() -> i64 {
    of_last(|last| Some(last.call.as_ref()?.1)).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message() -> String {
        of_last(|last| last.message.clone().into_string().ok()).unwrap_or_default()
    }

    #[test]
    fn a_panic_becomes_an_error() {
        assert_eq!(call(|| panic!("slot {}", 7)), PLANELINK_ERROR_INTERNAL);
        assert_eq!(message(), "planelink panicked: slot 7");
    }

    #[test]
    fn a_panic_in_a_destructor_stays_inside() {
        struct Faulty;
        impl Drop for Faulty {
            fn drop(&mut self) {
                panic!("in drop");
            }
        }
        crate::boundary::destroy(Some(Box::new(Faulty)));
        assert_eq!(message(), "planelink panicked: in drop");
    }

    #[test]
    fn a_callback_neither_inherits_nor_replaces_the_threads_error() {
        Failure::invalid("earlier").keep();
        assert_eq!(call_back(|| 5).unwrap_err().to_string(), "it returned 5");
        assert_eq!(call_back(|| Failure::invalid("own").keep()).unwrap_err().to_string(), "own");
        assert_eq!(message(), "earlier");
    }
}
