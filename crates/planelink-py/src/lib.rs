//! The Python package's native module: a thin edge over [`planelink::publish::Consumer`], and over models.
#![cfg(target_os = "linux")]

mod device;
mod dlpack;
mod errors;
mod frame;
mod layout;
mod link;
mod model;
mod plane;
mod values;
mod write;

use pyo3::prelude::*;

#[pymodule(name = "_native")]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(link::connect, module)?)?;
    module.add_class::<model::Model>()?;
    module.add_class::<model::Trial>()?;
    module.add_class::<link::Link>()?;
    module.add_class::<frame::Frame>()?;
    module.add_class::<plane::PlaneInfo>()?;
    module.add_class::<plane::Plane>()
}
