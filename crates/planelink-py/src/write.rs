//! `frame.write`: copies another library's array into a plane.

use std::ptr;

use planelink::{Format, driver::Stream, publish::FramePlane};
use pyo3::prelude::*;

use crate::{
    arrays::{Source, Type, View},
    device::Device,
    errors::{invalid, raised},
    layout,
};

/// Checks the array against the plane. Returns both as pictures.
fn views(source: &Source, plane: &FramePlane) -> PyResult<[View; 2]> {
    let info = layout::as_used(plane);
    let (shape, strides) = (layout::shape(&info), layout::strides(plane));
    let order = if info.planar || info.nchw { [2, 0, 1] } else { [0, 1, 2] };
    let mut to = View::dense(plane.address(), layout::element(&info), [1; 3], false);
    for (place, axis) in (shape.len() - 3..).zip(order) {
        (to.extents[axis], to.strides[axis]) = (shape[place], strides[place] as isize);
    }
    let (name, element) = (&info.name, to.element.element().name());
    let from = source.shaped(to.extents, order);
    let from = from.ok_or_else(|| {
        invalid(format!("plane \"{name}\" is {shape:?} {element}, but the array is {:?}", source.shape()))
    })?;
    if to.element == Type::U32 && info.format != Format::R32Uint && !matches!(from.element, Type::U32 | Type::I64) {
        let given = from.element.element().name();
        return Err(invalid(format!("plane \"{name}\" packs a texel into a uint32, but the array is {given}")));
    }
    Ok([from, View { counts: to.element == Type::U32, ..to }])
}

/// Does the copy, or queues it on the source's stream. The plane's frame is held meanwhile, and uses that stream.
pub fn copy(py: Python<'_>, source: &Source, plane: &FramePlane, device: &Device) -> PyResult<()> {
    let [from, to] = views(source, plane)?;
    if source.device.dlpack() == device.dlpack() {
        if from.address == to.address && from.lies_as(&to) {
            return Ok(());
        }
        if from.reach().start < to.reach().end && to.reach().start < from.reach().end {
            return Err(invalid("the array is a view of the plane that it is written to; copy it first"));
        }
    } else if source.device.context.is_some() {
        return Err(invalid(format!("the array is on another device than the plane; move it to {}", device.name())));
    }
    let (handle, on_host) = (source.stream, source.device.context.is_none());
    // SAFETY: the pictures are alive and apart, and the caller keeps a source on the GPU until the copy has run.
    let queue = || unsafe {
        let Some(context) = &device.context else {
            from.convert_on_host(&to);
            return Ok(());
        };
        let stream = Stream::borrowed(context, ptr::with_exposed_provenance_mut(handle));
        if !on_host {
            return from.convert_on(&stream, &to);
        }
        // The drivers have read memory that is not pinned by the time that they return.
        let bytes = from.to_bytes(&to);
        Ok(stream.upload(to.address, bytes.as_ptr(), bytes.len())?)
    };
    py.detach(queue).map_err(raised)
}
