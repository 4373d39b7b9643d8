//! Where a link's planes are, in the terms of Python's array libraries.

use planelink::driver::{Api, Context};
use pyo3::PyResult;

use crate::{dlpack, errors::invalid};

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
    fn is_hip(&self) -> bool {
        self.context.as_ref().is_some_and(|context| context.driver().api() == Api::Hip)
    }

    pub fn dlpack(&self) -> (i32, i32) {
        let kind = if self.is_hip() { dlpack::ROCM } else { dlpack::CUDA };
        self.context.as_ref().map_or((dlpack::CPU, 0), |context| (kind, context.device().ordinal as i32))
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

    /// The stream for an array whose taker names none.
    pub fn usual_stream(&self) -> usize {
        self.chosen_stream.unwrap_or(self.default_stream())
    }

    fn default_stream(&self) -> usize {
        if self.is_hip() { HIP_DEFAULT_STREAM } else { CUDA_DEFAULT_STREAM }
    }
}
