//! A frame's values as Python's own numbers and tuples.

use planelink::{Scalar, Value, Values};
use pyo3::{
    IntoPyObjectExt,
    prelude::*,
    types::{PyDict, PyTuple},
};

use crate::errors::invalid;

pub fn to_dict<'py>(py: Python<'py>, values: &Values) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    values
        .iter()
        .try_for_each(|(name, value)| dict.set_item(name, nested(py, value, value.shape(), value.bytes())?))?;
    Ok(dict)
}

fn nested<'py>(py: Python<'py>, value: &Value, shape: &[usize], bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    if let Some((length, inner)) = shape.split_first() {
        let parts = bytes.chunks(bytes.len() / length).map(|part| nested(py, value, inner, part));
        return Ok(PyTuple::new(py, parts.collect::<PyResult<Vec<_>>>()?)?.into_any());
    }
    match value.scalar() {
        Scalar::F32 => f32::from_ne_bytes(bytes.try_into()?).into_bound_py_any(py),
        Scalar::F64 => f64::from_ne_bytes(bytes.try_into()?).into_bound_py_any(py),
        Scalar::I32 => i32::from_ne_bytes(bytes.try_into()?).into_bound_py_any(py),
        Scalar::U32 => u32::from_ne_bytes(bytes.try_into()?).into_bound_py_any(py),
        Scalar::I64 => i64::from_ne_bytes(bytes.try_into()?).into_bound_py_any(py),
        Scalar::U64 => u64::from_ne_bytes(bytes.try_into()?).into_bound_py_any(py),
        other => Err(invalid(format!("a value of {other:?} has no form in Python"))),
    }
}
