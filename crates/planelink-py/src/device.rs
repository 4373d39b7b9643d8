//! Where an array is, in the terms of Python's array libraries.

use std::sync::Mutex;

use planelink::driver::{Api, Context, Driver};
use pyo3::{PyResult, exceptions::PyBufferError};

use crate::{
    errors::{invalid, raised},
    lock,
};

// DLPack's kinds of device.
const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_HOST: i32 = 3;
const ROCM: i32 = 10;
const ROCM_HOST: i32 = 11;

/// DLPack's numbers for the default streams are the drivers' own handles for them.
const CUDA_DEFAULT_STREAM: usize = 1;
const HIP_DEFAULT_STREAM: usize = 0;
const PER_THREAD_STREAM: isize = 2;

#[derive(Clone)]
pub struct Device {
    /// `None` in host memory.
    pub context: Option<Context>,
    /// The stream on which the user has promised to work.
    pub chosen_stream: Option<usize>,
}

impl Device {
    pub fn of(context: &Context) -> Self {
        Self { context: Some(context.clone()), chosen_stream: None }
    }

    /// The one that DLPack's numbers name. A GPU's context is opened once, and stays.
    pub fn at(place: (i32, i32)) -> PyResult<Self> {
        static OPENED: Mutex<Vec<Device>> = Mutex::new(Vec::new());
        let api = match place.0 {
            CPU | CUDA_HOST | ROCM_HOST => {
                return Ok(Self { context: None, chosen_stream: None });
            }
            CUDA => Api::Cuda,
            ROCM => Api::Hip,
            other => {
                return Err(invalid(format!("the array is on a device of DLPack's kind {other}; move it to the CPU")));
            }
        };
        let mut opened = lock(&OPENED);
        if let Some(known) = opened.iter().find(|known| known.dlpack() == place) {
            return Ok(known.clone());
        }
        let context = Driver::load(api).and_then(|driver| Context::primary(&driver, place.1 as u32)).map_err(raised)?;
        Ok(opened.push_mut(Self::of(&context)).clone())
    }

    fn is_hip(&self) -> bool {
        self.context.as_ref().is_some_and(|context| context.driver().api() == Api::Hip)
    }

    pub fn dlpack(&self) -> (i32, i32) {
        let kind = if self.is_hip() { ROCM } else { CUDA };
        self.context.as_ref().map_or((CPU, 0), |context| (kind, context.device().ordinal as i32))
    }

    /// As PyTorch names it, on AMD too.
    pub fn name(&self) -> String {
        self.context.as_ref().map_or("cpu".to_owned(), |context| format!("cuda:{}", context.device().ordinal))
    }

    /// The driver's handle for a stream as Python gives it. Both `None` and 0 mean the default stream.
    ///
    /// That also stands in for the per-thread default stream, whose number names another stream on each thread.
    pub fn stream(&self, number: Option<isize>) -> PyResult<usize> {
        match number {
            None | Some(0 | PER_THREAD_STREAM) => Ok(self.default_stream()),
            Some(number @ ..0) => Err(invalid(format!("{number} is not a stream"))),
            Some(number) => Ok(number.unsigned_abs()),
        }
    }

    /// Refuses the arguments of `__dlpack__` that would take a copy of a plane or an array.
    pub fn check_taken_in_place(&self, what: &str, wanted: Option<(i32, i32)>, copy: Option<bool>) -> PyResult<()> {
        if copy == Some(true) || wanted.is_some_and(|wanted| wanted != self.dlpack()) {
            let why = format!("the {what} is on {} and is never copied; take it as it is, then copy that", self.name());
            return Err(PyBufferError::new_err(why));
        }
        Ok(())
    }

    /// The stream for the argument of `__dlpack__`. -1 asks for no ordering, but the array may not have been filled yet.
    pub fn stream_of_taker(&self, number: Option<isize>) -> PyResult<usize> {
        if number == Some(-1) { Ok(self.usual_stream()) } else { self.stream(number) }
    }

    /// The stream for an array whose taker names none.
    pub fn usual_stream(&self) -> usize {
        self.chosen_stream.unwrap_or(self.default_stream())
    }

    fn default_stream(&self) -> usize {
        if self.is_hip() { HIP_DEFAULT_STREAM } else { CUDA_DEFAULT_STREAM }
    }
}
