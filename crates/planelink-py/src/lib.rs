//! The Python package's native module: consumers of published links, models, OpenGL's images, and windows.
//!
//! The Python package is public. As a Rust crate this is internal, and makes no promise of stability.
#![cfg(target_os = "linux")]

mod arrays;
mod device;
mod errors;
mod frame;
mod held;
mod layout;
mod link;
mod model;
mod opengl;
mod plane;
mod values;
mod window;
mod write;

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[pymodule(name = "_native")]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(link::connect, module)?)?;
    module.add_class::<model::Model>()?;
    module.add_class::<model::Trial>()?;
    module.add_class::<arrays::Array>()?;
    module.add_class::<opengl::OpenGl>()?;
    module.add_class::<window::Window>()?;
    module.add_class::<link::Link>()?;
    module.add_class::<frame::Frame>()?;
    module.add_class::<plane::PlaneInfo>()?;
    module.add_class::<plane::Plane>()
}
