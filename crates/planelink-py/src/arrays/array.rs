//! `planelink.Array`, and the memory behind it.

use std::{
    ptr,
    sync::{Arc, Mutex},
};

use planelink::{
    Result,
    driver::{DeviceBuffer, Event, Stream},
};
use pyo3::{
    exceptions::{PyAttributeError, PyTypeError},
    prelude::*,
    types::{PyDict, PyTuple},
};

use super::{Type, dlpack, streams};
use crate::{device::Device, errors::raised, lock};

/// What a pool keeps of arrays that have gone. Freeing memory waits for the GPU.
const MOST_IDLE_BYTES: u64 = 512 << 20;
const MOST_IDLE_BUFFERS: usize = 1024;

/// A GPU's memory, to be filled on one stream.
pub struct Pool {
    pub stream: Stream,
    /// The oldest comes first. That stream is ordered after each one's last use.
    idle: Mutex<Vec<(DeviceBuffer, Event)>>,
}

pub enum Memory {
    /// Words, so that every element is aligned.
    Host(Vec<u32>),
    Gpu(Lease),
}

pub struct Lease {
    pool: Arc<Pool>,
    /// With the event that follows its filling.
    held: Option<(DeviceBuffer, Event)>,
    /// Each stream that has taken it, and what keeps that alive.
    users: Mutex<Vec<(usize, Option<Py<PyAny>>)>>,
}

impl Pool {
    pub fn new(stream: Stream) -> Arc<Self> {
        Arc::new(Self { stream, idle: Mutex::default() })
    }

    /// Memory that `fill` has queued the filling of, given its address.
    pub fn filled(self: &Arc<Self>, bytes: usize, fill: impl FnOnce(u64) -> Result<()>) -> Result<Memory> {
        let (context, mut idle) = (self.stream.context(), lock(&self.idle));
        let (buffer, event) = match idle.iter().position(|(buffer, _)| buffer.size() == bytes as u64) {
            Some(index) => idle.remove(index),
            None => {
                let mut kept = 0;
                let is_kept = |(buffer, _): &&(DeviceBuffer, Event)| {
                    kept += buffer.size();
                    kept <= MOST_IDLE_BYTES
                };
                let surplus = idle.len() - idle.iter().rev().take(MOST_IDLE_BUFFERS).take_while(is_kept).count();
                idle.drain(..surplus);
                (DeviceBuffer::new(context, bytes as u64)?, Event::new(context, false)?)
            }
        };
        drop(idle);
        let filled = fill(buffer.address()).and_then(|()| Ok(self.stream.record(&event)?));
        let lease = Lease { pool: self.clone(), held: Some((buffer, event)), users: Mutex::default() };
        filled.map(|()| Memory::Gpu(lease))
    }
}

impl Lease {
    fn borrow(&self, handle: usize) -> Stream {
        // SAFETY: as with every array library, a number that Python gives as a stream is taken on trust.
        unsafe { Stream::borrowed(self.pool.stream.context(), ptr::with_exposed_provenance_mut(handle)) }
    }

    fn use_on(&self, py: Python<'_>, handle: usize) -> PyResult<()> {
        if handle == self.pool.stream.raw().addr() {
            return Ok(());
        }
        let keeper = streams::keeper(py, handle)?;
        let mut users = lock(&self.users);
        if let Some((_, filled)) = self.held.as_ref().filter(|_| users.iter().all(|user| user.0 != handle)) {
            self.borrow(handle).wait_event(filled).map_err(raised)?;
            users.push((handle, keeper));
        }
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some((buffer, event)) = self.held.take() else { return };
        let follow =
            |(handle, _): &(usize, _)| self.borrow(*handle).record(&event).and(self.pool.stream.wait_event(&event));
        // Otherwise it is freed, which waits for every stream.
        if lock(&self.users).iter().try_for_each(follow).is_ok() {
            lock(&self.pool.idle).push((buffer, event));
        }
    }
}

impl Memory {
    pub fn address(&self) -> u64 {
        match self {
            Self::Host(words) => words.as_ptr().expose_provenance() as u64,
            Self::Gpu(lease) => lease.held.as_ref().map_or(0, |(buffer, _)| buffer.address()),
        }
    }
}

/// A dense array on a GPU, for `from_dlpack` of any array library. It is yours to keep, and to change.
#[pyclass(module = "planelink", frozen)]
pub struct Array {
    memory: Arc<Memory>,
    shape: Vec<usize>,
    element: Type,
    device: Device,
}

impl Array {
    /// One in host memory becomes NumPy's.
    pub fn give(py: Python<'_>, memory: Memory, shape: Vec<usize>, element: Type) -> PyResult<Bound<'_, PyAny>> {
        let context = if let Memory::Gpu(lease) = &memory { Some(lease.pool.stream.context().clone()) } else { None };
        let device = Device { context, chosen_stream: None };
        let array = Bound::new(py, Self { memory: Arc::new(memory), shape, element, device })?;
        if array.get().device.context.is_some() {
            Ok(array.into_any())
        } else {
            py.import("numpy")?.call_method1("asarray", (array,))
        }
    }

    fn use_on(&self, py: Python<'_>, stream: usize) -> PyResult<()> {
        if let Memory::Gpu(lease) = &*self.memory { lease.use_on(py, stream) } else { Ok(()) }
    }

    fn interface<'py>(&self, py: Python<'py>, on_gpu: bool) -> PyResult<Bound<'py, PyDict>> {
        if self.device.context.is_some() != on_gpu {
            return Err(PyAttributeError::new_err(format!("the array is on {}", self.device.name())));
        }
        let interface = PyDict::new(py);
        interface.set_item("version", 3)?;
        interface.set_item("shape", self.shape(py)?)?;
        interface.set_item("typestr", self.element.element().type_string())?;
        interface.set_item("data", (self.memory.address(), false))?;
        Ok(interface)
    }
}

#[pymethods]
impl Array {
    /// Its extents.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.shape)
    }

    /// The name of its elements' type, such as "float16".
    #[getter]
    fn dtype(&self) -> String {
        self.element.element().name()
    }

    /// Its GPU, such as "cuda:0".
    #[getter]
    fn device(&self) -> String {
        self.device.name()
    }

    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.interface(py, false)
    }

    /// This protocol does not tell the taker's stream, so the array is made ready on the default one.
    #[getter]
    fn __cuda_array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (interface, stream) = (self.interface(py, true)?, self.device.usual_stream());
        self.use_on(py, stream)?;
        interface.set_item("stream", stream.max(1)).map(|()| interface)
    }

    /// Without it, NumPy would wrap it in an array of one object.
    #[pyo3(signature = (dtype = None, copy = None))]
    fn __array__(&self, dtype: Option<Py<PyAny>>, copy: Option<bool>) -> PyResult<()> {
        let _ = (dtype, copy);
        Err(PyTypeError::new_err("the array is on the GPU; for NumPy, use OpenGL(route=\"host\")"))
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        self.device.dlpack()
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
        let device = &self.device;
        device.check_taken_in_place("array", dl_device, copy)?;
        self.use_on(py, device.stream_of_taker(stream)?)?;
        let mut strides = vec![self.element.bytes(); self.shape.len()];
        (1..self.shape.len()).rev().for_each(|axis| strides[axis - 1] = strides[axis] * self.shape[axis]);
        let (address, element, shape) = (self.memory.address(), self.element.element(), self.shape.clone());
        let lent = dlpack::Lent { address, element, shape, strides, memory: Box::new(self.memory.clone()) };
        dlpack::capsule(py, lent, device.dlpack(), max_version)
    }

    fn __repr__(&self) -> String {
        format!("<planelink.Array {:?} {} on {}>", self.shape, self.dtype(), self.device())
    }
}
