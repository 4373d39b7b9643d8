//! A frame that has been taken and not yet given back.

use std::sync::{Mutex, MutexGuard, PoisonError};

use planelink::publish;
use pyo3::{prelude::*, sync::MutexExt};

use crate::{
    arrays::streams,
    device::Device,
    errors::{invalid, raised},
};

/// What a frame shares with its planes and its link, any of which can outlive the others.
pub struct Held {
    pub device: Device,
    pub number: u64,
    pub name: String,
    pub values: planelink::Values,
    state: Mutex<Option<State>>,
}

pub struct State {
    pub frame: publish::Frame,
    pub last_stream: usize,
}

impl Held {
    pub fn new(frame: publish::Frame, device: Device) -> Self {
        let (number, last_stream) = (frame.number(), device.usual_stream());
        let (name, values) = (frame.name().to_owned(), frame.values().clone());
        Self { device, number, name, values, state: Mutex::new(Some(State { frame, last_stream })) }
    }

    fn lock(&self, py: Python<'_>) -> MutexGuard<'_, Option<State>> {
        self.state.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
    }

    pub fn with<T>(&self, py: Python<'_>, action: impl FnOnce(&mut State) -> PyResult<T>) -> PyResult<T> {
        let released = || invalid(format!("frame {} has been released; take its arrays before that", self.number));
        action(self.lock(py).as_mut().ok_or_else(released)?)
    }

    pub fn use_stream(&self, py: Python<'_>, stream: usize) -> PyResult<()> {
        self.with(py, |state| {
            state.last_stream = stream;
            // SAFETY: as with every array library, a number that Python gives as a stream is taken on trust.
            unsafe { state.frame.use_stream(std::ptr::with_exposed_provenance_mut(stream)) }.map_err(raised)
        })
    }

    /// Releases the frame or fails it, unless it is over already.
    pub fn finish(&self, py: Python<'_>, failure: Option<&str>) -> PyResult<()> {
        let Some(State { mut frame, .. }) = self.lock(py).take() else { return Ok(()) };
        let waited = streams::wait_for_jax(py);
        let failure = failure.or(waited.is_err().then_some("its work was interrupted"));
        let finish = || {
            if let Some(stream) = self.device.chosen_stream {
                // SAFETY: as above.
                unsafe { frame.use_stream(std::ptr::with_exposed_provenance_mut(stream)) }?;
            }
            match failure {
                Some(why) => frame.fail(why),
                None => frame.release(),
            }
        };
        waited.and(py.detach(finish).map_err(raised))
    }
}
