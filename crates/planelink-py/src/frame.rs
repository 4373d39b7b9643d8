//! `planelink.Frame`.

use std::sync::Arc;

use planelink::publish;
use pyo3::{
    exceptions::PyKeyError,
    prelude::*,
    types::{PyDict, PyIterator, PyList},
};

use crate::{
    arrays::{InUse, Source},
    errors::{invalid, raised},
    held::Held,
    plane::Plane,
    write,
};

/// One frame: its planes by name. Taking the link's next frame releases it.
#[pyclass(module = "planelink", frozen, mapping)]
pub struct Frame {
    pub held: Arc<Held>,
    pub planes: Arc<[publish::PlaneInfo]>,
    pub in_use: Arc<InUse>,
}

impl Frame {
    fn check_name(&self, name: &str) -> PyResult<&publish::PlaneInfo> {
        self.planes.iter().find(|plane| plane.name == name).ok_or_else(|| {
            let names: Vec<_> = self.planes.iter().map(|plane| &*plane.name).collect();
            PyKeyError::new_err(format!("the link has no plane {name}; it has: {}", names.join(", ")))
        })
    }

    fn take(&self, py: Python<'_>, name: &str) -> PyResult<publish::FramePlane> {
        self.held.with(py, |state| state.frame.plane(name).map_err(raised))
    }
}

#[pymethods]
impl Frame {
    /// The renderer's number for it. Numbers rise, and skip the frames that a slow consumer missed.
    #[getter]
    fn number(&self) -> u64 {
        self.held.number
    }

    /// The renderer's name for it, or "". Under `planelink run --publish` it is the name of the frame's file.
    #[getter]
    fn name(&self) -> &str {
        &self.held.name
    }

    /// The values that the renderer made it with, by name: numbers, tuples of them, or tuples of rows.
    #[getter]
    fn values<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        crate::values::to_dict(py, &self.held.values)
    }

    fn __getitem__<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, Plane>> {
        self.check_name(name)?;
        Plane::new(py, self.take(py, name)?, self.held.clone())
    }

    fn __contains__(&self, name: &str) -> bool {
        self.check_name(name).is_ok()
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        self.keys(py)?.try_iter()
    }

    fn __len__(&self) -> usize {
        self.planes.len()
    }

    /// The names of its planes, so that `dict(frame)` and `model(**frame)` work.
    fn keys<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        PyList::new(py, self.planes.iter().map(|plane| &*plane.name))
    }

    /// Copies an array of the plane's shape into it, after the work that makes the array. It converts the type.
    ///
    /// It serves libraries whose arrays are immutable, such as JAX.
    fn write(&self, py: Python<'_>, name: &str, array: &Bound<'_, PyAny>) -> PyResult<()> {
        if self.check_name(name)?.access == planelink::Access::Read {
            return Err(invalid(format!("plane \"{name}\" is an input, which the renderer never reads back")));
        }
        let stream = self.held.with(py, |state| Ok(state.last_stream))?;
        let source = Source::take(array, Some((&self.held.device, stream)))?;
        if source.device.context.is_none() || source.device.dlpack() == self.held.device.dlpack() {
            self.held.use_stream(py, source.stream)?;
        }
        self.held.with(py, |state| {
            write::copy(py, &source, state.frame.peek(name).map_err(raised)?, &self.held.device)?;
            state.frame.plane(name).map(drop).map_err(raised)
        })?;
        self.in_use.keep(source).map_err(raised)?;
        Ok(())
    }

    /// Makes the planes ready on a further stream, and makes the release wait for it. `from_dlpack` does this itself.
    ///
    /// `stream` is a handle such as `torch.cuda.Stream().cuda_stream`, and must live until the frame is released.
    fn use_stream(&self, py: Python<'_>, stream: isize) -> PyResult<()> {
        self.held.use_stream(py, self.held.device.stream(Some(stream))?)
    }

    /// Gives the frame back to the renderer, after the work that is queued on its streams. A second call does nothing.
    fn release(&self, py: Python<'_>) -> PyResult<()> {
        self.held.finish(py, None)
    }

    /// Gives the frame back with its outputs cleared, and has the renderer report it as failed.
    fn fail(&self, py: Python<'_>, why: &str) -> PyResult<()> {
        self.held.finish(py, Some(why))
    }

    fn __repr__(&self) -> String {
        format!("<planelink.Frame {}>", self.held.number)
    }
}
