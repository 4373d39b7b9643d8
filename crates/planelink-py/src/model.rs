//! What `planelink.export` needs to write a model, and to try it as a renderer would run it.

use std::{path::PathBuf, time::Duration};

use planelink::{Compute, Error, ErrorKind, Options, Route, Scalar, Synchronization, Value, vulkan::Headless};
use planelink_reference::ModelFrames;
use pyo3::{prelude::*, types::PyBytes};

use crate::errors::{invalid, raised};

/// A large network's first frame can be slow.
const TIMEOUT: Duration = Duration::from_secs(60);

#[pyclass(module = "planelink", name = "_Model", frozen)]
pub struct Model(planelink_model::Model);

#[pymethods]
impl Model {
    #[new]
    fn new(description: &str, data: &[u8]) -> PyResult<Self> {
        planelink_model::Model::from_parts(description.as_bytes(), data.to_vec()).map(Self).map_err(raised)
    }

    #[staticmethod]
    fn open(path: PathBuf) -> PyResult<Self> {
        planelink_model::Model::open(path).map(Self).map_err(raised)
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &py.detach(|| self.0.to_bytes()).map_err(raised)?))
    }
}

/// A model on a Vulkan device of its own: on a stream, or else by the route that a link would choose.
#[pyclass(module = "planelink", name = "_Trial", unsendable)]
pub struct Trial {
    frames: ModelFrames,
    gpu: Headless,
    /// Why it does not run inline, if it does not.
    #[pyo3(get)]
    obstacle: Option<String>,
}

fn open(uuid: &[u8]) -> planelink::Result<Headless> {
    let devices = Headless::builder().devices()?;
    let index = devices.iter().position(|device| device.uuid.is_some_and(|found| found == uuid));
    let absent = || Error::new(ErrorKind::Unavailable, "Vulkan does not list this GPU; `planelink probe` says why");
    Headless::builder().device(index.ok_or_else(absent)?).open()
}

#[pymethods]
impl Trial {
    #[new]
    fn new(model: &Model, gpu_uuid: &[u8], size: [u32; 2], on_stream: bool) -> PyResult<Self> {
        let gpu = open(gpu_uuid).map_err(raised)?;
        let options = Options::new().compute(Compute::Cuda).timeout(TIMEOUT);
        let options = options.route(on_stream.then_some(Route::BUFFER_SEMAPHORE));
        // SAFETY: the kernels are those that this process has been running.
        let mut frames = unsafe { ModelFrames::new(&gpu, options, &model.0, size, &[]) }.map_err(raised)?;
        let choice = frames.explain().map_err(raised)?;
        let why = || choice.passed_over.first().map_or_else(|| "a stream was asked for".into(), |(_, why)| why.clone());
        Ok(Self { obstacle: (choice.route.sync() != Synchronization::Inline).then(why), frames, gpu })
    }

    /// Planes count through the inputs and then the outputs. They are RGBA.
    fn write(&self, plane: usize, texels: &[u8]) -> PyResult<()> {
        self.gpu.write(self.frames.textures.get(plane).ok_or_else(|| invalid("no such plane"))?, texels).map_err(raised)
    }

    fn read<'py>(&self, py: Python<'py>, plane: usize) -> PyResult<Bound<'py, PyBytes>> {
        let texture = self.frames.textures.get(plane).ok_or_else(|| invalid("no such plane"))?;
        Ok(PyBytes::new(py, &self.gpu.read(texture).and_then(|texels| texels.wait()).map_err(raised)?))
    }

    fn set(&mut self, name: &str, shape: Vec<usize>, numbers: Vec<f32>) -> PyResult<()> {
        let bytes: Vec<u8> = numbers.into_iter().flat_map(f32::to_ne_bytes).collect();
        Value::from_bytes(Scalar::F32, &shape, &bytes)
            .and_then(|value| self.frames.link.set_value(name, value))
            .map_err(raised)
    }

    /// Runs one frame, and returns its microseconds on the GPU.
    fn run(&mut self, reset: bool) -> PyResult<f64> {
        self.frames.link.set_value(planelink_model::RESET, u32::from(reset)).map_err(raised)?;
        Ok(self.frames.run(self.obstacle.is_none()).map_err(raised)?.gpu.as_secs_f64() * 1e6)
    }
}
