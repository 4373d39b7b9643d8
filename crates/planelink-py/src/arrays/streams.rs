//! What DLPack does not tell of the array libraries' streams.

use pyo3::{exceptions::PyException, intern, prelude::*};

/// A module, if the program has imported it.
fn imported<'py>(py: Python<'py>, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
    Ok(py
        .import(intern!(py, "sys"))?
        .getattr(intern!(py, "modules"))?
        .get_item(name)
        .ok()
        .filter(|module| !module.is_none()))
}

fn current_of_cupy<'py>(cupy: &Bound<'py, PyAny>) -> PyResult<(Bound<'py, PyAny>, isize)> {
    let stream = cupy.getattr("cuda")?.call_method0("get_current_stream")?;
    stream.getattr("ptr")?.extract().map(|handle| (stream, handle))
}

/// The stream on which the array's library would next change it. A copy on any other could see that change.
pub fn of_owner(array: &Bound<'_, PyAny>, device: i32) -> PyResult<Option<isize>> {
    let py = array.py();
    let owner = |name, class| match imported(py, name)? {
        Some(module) if array.is_instance(&module.getattr(class)?)? => Ok(Some(module)),
        _ => PyResult::Ok(None),
    };
    if let Some(torch) = owner("torch", "Tensor")? {
        let stream = torch.getattr(intern!(py, "cuda"))?.call_method1(intern!(py, "current_stream"), (device,))?;
        return stream.getattr(intern!(py, "cuda_stream"))?.extract();
    }
    owner("cupy", "ndarray")?.map(|cupy| Ok(current_of_cupy(&cupy)?.1)).transpose()
}

/// What keeps a stream alive. CuPy destroys one with its last reference, where PyTorch and JAX keep theirs.
pub fn keeper(py: Python<'_>, handle: usize) -> PyResult<Option<Py<PyAny>>> {
    let current = imported(py, "cupy")?.map(|cupy| current_of_cupy(&cupy)).transpose()?;
    Ok(current.filter(|current| current.1 == handle as isize).map(|current| current.0.unbind()))
}

/// JAX reads an array later, on threads and streams that it does not tell. So all of its results are waited for.
pub fn wait_for_jax(py: Python<'_>) -> PyResult<()> {
    let Some(jax) = imported(py, "jax")? else { return Ok(()) };
    // A result that has failed or has been given away reads nothing more, and its error is for whoever uses it.
    for array in jax.call_method0(intern!(py, "live_arrays"))?.try_iter()? {
        match array?.call_method0(intern!(py, "block_until_ready")) {
            Err(error) if !error.is_instance_of::<PyException>(py) => return Err(error),
            _ => {}
        }
    }
    jax.call_method0(intern!(py, "effects_barrier")).map(drop)
}
