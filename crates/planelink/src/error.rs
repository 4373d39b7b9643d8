//! The one error type.

use std::{fmt, sync::Arc};

/// The result of a planelink call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a callback returns to fail its frame.
pub type CallbackError = Box<dyn std::error::Error + Send + Sync>;

/// The class of an [`Error`], for programs to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument is wrong.
    Invalid,
    /// The machine, the textures or the work rule out what was asked.
    Unavailable,
    /// A driver call failed.
    Driver,
    /// The graphics device or the compute context is lost for good.
    DeviceLost,
    /// A wait ran out, or a frame's work did not finish in time.
    Timeout,
    /// No frame can start now: every slot is taken, or stalled work is still running. Try again on a later frame.
    Busy,
    /// The callback returned an error or panicked.
    Callback,
    /// The frame was cancelled, or its inputs were never submitted.
    Cancelled,
    /// The other process of a published link is absent, has gone, or broke the protocol.
    Disconnected,
}

/// A failure: its cause, the driver call and code if there was one, and what to do about it.
#[derive(Clone)]
pub struct Error(Arc<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    call: Option<(String, i64)>,
}

impl Error {
    /// An error of `kind`, for code that builds on the library and reports as it does.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details { kind, message: message.into(), call: None }))
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub(crate) fn from_call(kind: ErrorKind, call: &str, code: i64, message: String) -> Self {
        Self(Arc::new(Details { kind, message, call: Some((call.to_owned(), code)) }))
    }

    /// Puts what was being done in front of the message.
    pub(crate) fn during(&self, action: impl fmt::Display) -> Self {
        let message = format!("{action}: {}", self.0.message);
        Self(Arc::new(Details { kind: self.0.kind, message, call: self.0.call.clone() }))
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The driver call that failed.
    pub fn call(&self) -> Option<&str> {
        self.0.call.as_ref().map(|(call, _)| call.as_str())
    }

    /// The code that the driver returned.
    pub fn code(&self) -> Option<i64> {
        self.0.call.as_ref().map(|(_, code)| *code)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

impl std::error::Error for Error {}

impl From<planelink_driver::Error> for Error {
    fn from(error: planelink_driver::Error) -> Self {
        let kind = if error.is_fatal() { ErrorKind::DeviceLost } else { ErrorKind::Driver };
        match error.code() {
            Some(code) => Self::from_call(kind, error.call(), code.into(), error.to_string()),
            None => Self::unavailable(error.to_string()),
        }
    }
}

/// Locks a mutex whose data stays whole even if a holder panicked.
pub(crate) fn lock<T: ?Sized>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
