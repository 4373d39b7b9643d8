//! `planelink.PlaneInfo` and `planelink.Plane`.

use std::sync::Arc;

use planelink::{
    Access,
    publish::{self, FramePlane},
};
use pyo3::{
    exceptions::{PyAttributeError, PyTypeError},
    prelude::*,
    types::{PyDict, PyTuple},
};

use crate::{arrays::dlpack, held::Held, layout};

/// What a plane holds. Those of a link have the largest size that a frame could use when it connected.
#[pyclass(module = "planelink", frozen, subclass)]
pub struct PlaneInfo(pub publish::PlaneInfo);

#[pymethods]
impl PlaneInfo {
    /// The renderer's name for it.
    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    /// "read", "write" or "read-write".
    #[getter]
    fn access(&self) -> &str {
        match self.0.access {
            Access::Read => "read",
            Access::Write => "write",
            _ => "read-write",
        }
    }

    /// The format of its texels, such as "rgba16float".
    #[getter]
    fn format(&self) -> String {
        layout::format_name(self.0.format)
    }

    /// Whether the channels come first in its shape.
    #[getter]
    fn planar(&self) -> bool {
        self.0.planar
    }

    /// (height, width, channels); (channels, height, width) if it is planar; with `nchw`, (1, channels, height, width).
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, layout::shape(&self.0))
    }

    /// The name of its elements' type, such as "float16".
    #[getter]
    fn dtype(&self) -> String {
        layout::element(&self.0).element().name()
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        let (class, info) = (this.get_type().name()?, this.get());
        let shape = info.shape(this.py())?;
        Ok(format!("<planelink.{class} {:?}: {}, {shape} {}>", info.name(), info.access(), info.dtype()))
    }
}

/// One plane of a frame, for `from_dlpack` or `asarray` of any array library.
///
/// Such an array keeps the frame's contents for as long as it lives.
#[pyclass(module = "planelink", frozen, extends = PlaneInfo)]
pub struct Plane {
    plane: FramePlane,
    frame: Arc<Held>,
}

impl Plane {
    pub fn new(py: Python<'_>, plane: FramePlane, frame: Arc<Held>) -> PyResult<Bound<'_, Self>> {
        Bound::new(py, PyClassInitializer::from(PlaneInfo(layout::as_used(&plane))).add_subclass(Self { plane, frame }))
    }

    fn interface<'py>(&self, py: Python<'py>, on_gpu: bool) -> PyResult<Bound<'py, PyDict>> {
        let device = &self.frame.device;
        if device.context.is_some() != on_gpu {
            return Err(PyAttributeError::new_err(format!("the plane is on {}", device.name())));
        }
        self.frame.use_stream(py, device.usual_stream())?;
        let (interface, info) = (PyDict::new(py), layout::as_used(&self.plane));
        interface.set_item("version", 3)?;
        interface.set_item("shape", PyTuple::new(py, layout::shape(&info))?)?;
        interface.set_item("strides", self.strides(py)?)?;
        interface.set_item("typestr", layout::element(&info).element().type_string())?;
        interface.set_item("data", (self.plane.address(), false))?;
        Ok(interface)
    }
}

#[pymethods]
impl Plane {
    /// The bytes from one element to the next in each dimension. Without `nchw`, rows start at multiples of 16 bytes.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, layout::strides(&self.plane))
    }

    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.interface(py, false)
    }

    /// This protocol does not tell the taker's stream, so the plane is made ready on the link's.
    #[getter]
    fn __cuda_array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (interface, device) = (self.interface(py, true)?, &self.frame.device);
        // A taker may block on the stream that is named, which a user who has chosen one does not need. 0 is not allowed.
        interface.set_item("stream", device.chosen_stream.is_none().then(|| device.usual_stream().max(1)))?;
        Ok(interface)
    }

    /// Without it, NumPy would wrap a plane on the GPU in an array of one object.
    #[pyo3(signature = (dtype = None, copy = None))]
    fn __array__<'py>(
        this: &Bound<'py, Self>,
        dtype: Option<Py<PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if this.get().frame.device.context.is_some() {
            return Err(PyTypeError::new_err("the plane is on the GPU; for NumPy, connect with host=True"));
        }
        let maker = if copy == Some(true) { "array" } else { "asarray" };
        this.py().import("numpy")?.call_method1(maker, (this, dtype))
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        self.frame.device.dlpack()
    }

    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let device = &self.frame.device;
        device.check_taken_in_place("plane", dl_device, copy)?;
        self.frame.use_stream(py, device.stream_of_taker(stream)?)?;
        let (plane, info) = (&self.plane, layout::as_used(&self.plane));
        let (element, shape, strides) =
            (layout::element(&info).element(), layout::shape(&info), layout::strides(plane));
        let lent = dlpack::Lent { address: plane.address(), element, shape, strides, memory: Box::new(plane.clone()) };
        dlpack::capsule(py, lent, device.dlpack(), max_version)
    }
}
