//! Turns the library's errors into the package's exceptions.

use planelink::ErrorKind;
use pyo3::{PyErr, import_exception};

import_exception!(planelink._errors, Error);
import_exception!(planelink._errors, InvalidError);
import_exception!(planelink._errors, UnavailableError);
import_exception!(planelink._errors, BusyError);
import_exception!(planelink._errors, TimeoutError);
import_exception!(planelink._errors, DisconnectedError);

pub fn raised(error: impl Into<planelink::Error>) -> PyErr {
    let error = error.into();
    let text = error.to_string();
    match error.kind() {
        ErrorKind::Invalid => InvalidError::new_err(text),
        ErrorKind::Unavailable => UnavailableError::new_err(text),
        ErrorKind::Busy => BusyError::new_err(text),
        ErrorKind::Timeout => TimeoutError::new_err(text),
        ErrorKind::Disconnected => DisconnectedError::new_err(text),
        _ => Error::new_err(text),
    }
}

pub fn invalid(text: impl Into<String>) -> PyErr {
    InvalidError::new_err(text.into())
}
