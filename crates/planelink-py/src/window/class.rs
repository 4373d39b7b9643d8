//! `planelink.Window`.

use std::{
    sync::{
        Arc, PoisonError,
        mpsc::{RecvTimeoutError, channel},
    },
    time::{Duration, Instant},
};

use pyo3::prelude::*;
use winit::window::WindowId;

use super::{
    lost,
    mailbox::{Mailbox, Picture, State},
    thread::{self, Request},
};
use crate::{
    arrays::{InUse, Source, View},
    errors::{invalid, raised},
    lock,
};

/// X11's limit.
const LONGEST_SIDE: u32 = i16::MAX as u32;
/// A picture of more pixels is refused before any memory is taken for it.
const MOST_PIXELS: usize = 1 << 28;
/// How long a wait lasts before it looks for Ctrl-C.
const WAIT_SLICE: Duration = Duration::from_millis(50);
const CLOSING_PATIENCE: f64 = 5.0;

/// A window that shows arrays. A thread of its own keeps it alive, and draws the newest at the display's rate.
///
/// size: its width and height. With None it appears with its first picture, at that one's size.
#[pyclass(module = "planelink", frozen, weakref)]
pub struct Window {
    id: WindowId,
    mailbox: Arc<Mailbox>,
    /// The process that has its thread.
    process: u32,
    /// The GPU whose arrays reach it with no trip through the CPU, such as "cuda:0", or "cpu" if there is none.
    #[pyo3(get)]
    device: String,
    in_use: InUse,
}

impl Window {
    /// It releases the GIL, as a caller that holds the lock may be waiting for the GPU.
    fn with<T: Send>(&self, py: Python<'_>, visit: impl Send + FnOnce(&mut State) -> T) -> T {
        if self.is_inherited() {
            return visit(&mut State { is_closed: true, ..State::default() });
        }
        py.detach(|| visit(&mut lock(&self.mailbox.state)))
    }

    /// In a forked process it counts as closed. Its lock may have been held at the fork, and so is never taken.
    fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }
}

#[pymethods]
impl Window {
    #[new]
    #[pyo3(signature = (title = "planelink", size = None))]
    fn new(py: Python<'_>, title: &str, size: Option<[u32; 2]>) -> PyResult<Py<Self>> {
        if size.is_some_and(|size| size.iter().any(|side| !(1..=LONGEST_SIDE).contains(side))) {
            return Err(invalid(format!("a window's width and height are from 1 to {LONGEST_SIDE}")));
        }
        let (mailbox, (answer, answered)) = (Arc::<Mailbox>::default(), channel());
        let request = Request::Open { title: title.replace('\0', ""), size, mailbox: mailbox.clone(), answer };
        let watched = &mailbox;
        let open = move || {
            thread::send(request)?;
            loop {
                match answered.recv_timeout(WAIT_SLICE) {
                    Err(RecvTimeoutError::Timeout) => lost::check()?,
                    answer => {
                        lost::close_on_loss(watched);
                        return lost::check().and(answer.map_err(|_| thread::stopped())?);
                    }
                }
            }
        };
        let (id, device) = py.detach(open).map_err(raised)?;
        let process = std::process::id();
        let window = Py::new(py, Self { id, mailbox, process, device: device.name(), in_use: InUse::default() })?;
        py.import("planelink._show")?.getattr("OPEN")?.call_method1("add", (&window,))?;
        Ok(window)
    }

    /// Shows an array: HW, HWC or CHW, with a batch axis or without. It does not wait, and once the window is closed it
    /// does nothing. Floats go from 0 to 1.
    ///
    /// flip: the bottom row comes first, as in OpenGL.
    #[pyo3(signature = (array, *, flip = false))]
    fn show(&self, array: &Bound<'_, PyAny>, flip: bool) -> PyResult<()> {
        let source = Source::take(array, None)?;
        let (mut pictures, stream) = (source.pictures(None)?, source.borrow_stream());
        if pictures.len() * pictures[0].extents[0] * pictures[0].extents[1] > MOST_PIXELS {
            return Err(invalid(format!("an array of {:?} has more than {MOST_PIXELS} pixels", source.shape())));
        }
        if flip {
            pictures = pictures.iter().map(View::flipped).collect();
        }
        let posted = self.with(array.py(), |state| {
            if state.is_closed {
                return state.failure.take().map_or(Ok(()), Err);
            }
            let (is_awaited, old) = (state.posted.is_some(), state.posted.take().or_else(|| state.spare.pop()));
            // SAFETY: the source is ready on its stream, and is kept below.
            state.posted = Some(unsafe { Picture::of(&pictures, stream.as_ref(), old) }?);
            if is_awaited { Ok(()) } else { thread::send(Request::Look) }
        });
        self.in_use.keep(source).and(posted).map_err(raised)
    }

    /// The keys that were pressed since the last call: characters as typed, and names such as "escape", "space" and "left".
    fn keys(&self, py: Python<'_>) -> Vec<String> {
        self.with(py, |state| state.keys.drain(..).collect())
    }

    /// Changes the title.
    fn set_title(&self, py: Python<'_>, title: &str) -> PyResult<()> {
        self.with(py, |state| state.title = Some(title.replace('\0', "")));
        thread::send(Request::Look).map_err(raised)
    }

    /// Its width and height, in pixels.
    #[getter]
    fn size(&self, py: Python<'_>) -> (u32, u32) {
        self.with(py, |state| state.size.into())
    }

    /// Whether the user or the program has closed it.
    #[getter]
    fn closed(&self, py: Python<'_>) -> bool {
        self.with(py, |state| state.is_closed)
    }

    /// Waits until it is closed, or for `timeout` seconds. Returns whether it is closed.
    #[pyo3(signature = (timeout = None))]
    fn wait(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<bool> {
        if self.is_inherited() {
            return Ok(true);
        }
        let (started, limit) =
            (Instant::now(), timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds.max(0.0)).ok()));
        loop {
            let left = limit.map_or(WAIT_SLICE, |limit| limit.saturating_sub(started.elapsed()));
            let (is_closed, failure) = py.detach(|| {
                let Mailbox { state, closing } = &*self.mailbox;
                let waited = closing.wait_timeout_while(lock(state), left.min(WAIT_SLICE), |state| !state.is_closed);
                let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
                (state.is_closed, state.failure.take())
            });
            if is_closed || left.is_zero() {
                return failure.map_or(Ok(is_closed), |failure| Err(raised(failure)));
            }
            py.check_signals()?;
        }
    }

    /// Closes it. A second call does nothing.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        if thread::send(Request::Close(self.id)).is_ok() {
            self.wait(py, Some(CLOSING_PATIENCE))?;
            py.detach(|| self.in_use.drain());
        }
        Ok(())
    }

    fn __enter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    #[pyo3(signature = (_kind, error, _traceback, /), text_signature = "($self, kind, error, traceback, /)")]
    fn __exit__(
        &self,
        _kind: &Bound<'_, PyAny>,
        error: &Bound<'_, PyAny>,
        _traceback: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        self.close(error.py())
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        // The thread must not still be in a driver when the process exits.
        Python::try_attach(|py| self.close(py));
    }
}
