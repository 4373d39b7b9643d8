//! `frame.write`: copies another library's array into a plane.

use std::{
    ops::Range,
    ptr,
    sync::{Mutex, PoisonError},
};

use planelink::{
    driver::{Event, Place, Stream},
    publish::FramePlane,
};
use pyo3::{exceptions::PyTypeError, prelude::*, types::PyDict};

use crate::{
    device::Device,
    dlpack::{self, Foreign},
    errors::{invalid, raised},
    layout,
};

pub struct Writer {
    device: Device,
    /// Arrays that a queued copy has yet to read. Their library would reuse the memory as soon as it got it back.
    in_use: Mutex<Vec<(Foreign, Event)>>,
}

pub struct Source {
    array: Foreign,
    on_host: bool,
}

/// One dimension of a copy: its extent, and the source's and the plane's strides.
#[derive(Clone, Copy)]
struct Axis {
    extent: usize,
    from: isize,
    to: isize,
}

impl Writer {
    pub fn new(device: Device) -> Self {
        Self { device, in_use: Mutex::default() }
    }

    /// Takes the array, ready on `stream`.
    pub fn source(&self, array: &Bound<'_, PyAny>, stream: usize) -> PyResult<Source> {
        let py = array.py();
        if !array.hasattr("__dlpack__")? {
            return Err(PyTypeError::new_err(format!("{} is not an array with DLPack", array.get_type().name()?)));
        }
        let device: (i32, i32) = array.call_method0("__dlpack_device__")?.extract()?;
        let on_host = [dlpack::CPU, dlpack::CUDA_HOST, dlpack::ROCM_HOST].contains(&device.0);
        if !on_host && device != self.device.dlpack() {
            return Err(invalid(format!(
                "the array is on another device than the plane; move it to {}",
                self.device.name()
            )));
        }
        let arguments = PyDict::new(py);
        arguments.set_item("stream", (!on_host).then_some(stream))?;
        arguments.set_item("max_version", dlpack::VERSION)?;
        let capsule = match array.call_method("__dlpack__", (), Some(&arguments)) {
            Err(error) if error.is_instance_of::<PyTypeError>(py) => {
                arguments.del_item("max_version")?;
                array.call_method("__dlpack__", (), Some(&arguments))
            }
            other => other,
        };
        Ok(Source { array: Foreign::take(&capsule?)?, on_host })
    }

    /// Does the copy, or queues it and returns an event that follows it. The plane's frame is held meanwhile.
    pub fn copy(&self, py: Python<'_>, source: &Source, plane: &FramePlane, stream: usize) -> PyResult<Option<Event>> {
        let (from, to, on_host) = (source.array.address, plane.address(), source.on_host);
        let (axes, run) = plan(&source.array, plane)?;
        if on_host == self.device.context.is_none() {
            if from == to && axes.iter().all(|axis| axis.from == axis.to) {
                return Ok(None);
            }
            let (read, written) = (reach(from, &axes, run, |axis| axis.from), reach(to, &axes, run, |axis| axis.to));
            if read.start < written.end && written.start < read.end {
                return Err(invalid("the array is a view of the plane that it is written to; copy it first"));
            }
        }
        let Some(context) = &self.device.context else {
            // SAFETY: the axes lie within both arrays, which are alive and apart.
            py.detach(|| unsafe { copy_on_host(from, to, &axes, run) });
            return Ok(None);
        };

        let single = Axis { extent: 1, from: run as isize, to: run as isize };
        let (layers, rows) = match axes[..] {
            [] => (single, single),
            [rows] => (single, rows),
            [layers, rows] if plane.info().planar => (layers, rows),
            _ => (single, Axis { from: 0, ..single }),
        };
        if rows.from < run as isize {
            return Err(invalid("the array's rows must each be contiguous, and in order; make it contiguous first"));
        }
        // SAFETY: the frame is using this stream. The ranges lie within both arrays, and `keep` holds the source.
        let queue = || unsafe {
            let (stream, event) =
                (Stream::borrowed(context, ptr::with_exposed_provenance_mut(stream)), Event::new(context, false)?);
            for layer in 0..layers.extent as isize {
                let (from, to) = (step(from, layer * layers.from), step(to, layer * layers.to));
                let (pointer, pitch) = (ptr::with_exposed_provenance_mut(from as usize), rows.from as usize);
                let start =
                    if on_host { Place::Host { pointer, pitch } } else { Place::Device { address: from, pitch } };
                match (rows.extent, on_host) {
                    (1, true) => stream.upload(to, pointer, run),
                    (1, false) => stream.copy(to, from, run),
                    _ => {
                        stream.copy_2d(Place::Device { address: to, pitch: rows.to as usize }, start, run, rows.extent)
                    }
                }?;
            }
            stream.record(&event).map(|()| Some(event))
        };
        py.detach(queue).map_err(raised)
    }

    pub fn keep(&self, source: Source, copy: Option<Event>) {
        if let Some(event) = copy {
            self.in_use.lock().unwrap_or_else(PoisonError::into_inner).push((source.array, event));
        }
    }

    /// Gives back the arrays that have been read.
    pub fn sweep(&self) {
        let mut in_use = self.in_use.lock().unwrap_or_else(PoisonError::into_inner);
        let read: Vec<_> = in_use.extract_if(.., |(_, event)| !matches!(event.is_done(), Ok(false))).collect();
        // A deleter can run any Python code.
        drop(in_use);
        drop(read);
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.sweep();
        std::mem::forget(std::mem::take(self.in_use.get_mut().unwrap_or_else(PoisonError::into_inner)));
    }
}

/// Checks the array against the plane. Returns the copy's outer axes, and the bytes that are contiguous in both.
fn plan(array: &Foreign, plane: &FramePlane) -> PyResult<(Vec<Axis>, usize)> {
    let info = layout::as_used(plane);
    let (shape, element) = (layout::shape(&info), layout::element(&info));
    // A batch of one, or a lone channel, may be there or not.
    let theirs: Vec<_> = array.dimensions.iter().copied().filter(|(extent, _)| *extent != 1).collect();
    let ours: Vec<_> = shape.iter().copied().zip(layout::strides(plane)).filter(|(extent, _)| *extent != 1).collect();
    if array.element != element || !theirs.iter().map(|axis| axis.0).eq(ours.iter().map(|axis| axis.0)) {
        let given: Vec<_> = array.dimensions.iter().map(|(extent, _)| extent).collect();
        let (wanted, given) = (format!("{shape:?} {}", element.name()), format!("{given:?} {}", array.element.name()));
        return Err(invalid(format!("plane \"{}\" is {wanted}, but the array is {given}", info.name)));
    }
    let axes = theirs.into_iter().zip(ours).map(|((extent, from), (_, to))| Axis { extent, from, to: to as isize });
    let (mut axes, mut run): (Vec<_>, _) = (axes.collect(), element.bytes());
    while let Some(axis) = axes.pop_if(|axis| [axis.from, axis.to] == [run as isize; 2]) {
        run *= axis.extent;
    }
    Ok((axes, run))
}

fn step(address: u64, bytes: isize) -> u64 {
    address.wrapping_add_signed(bytes as i64)
}

/// The addresses that one side of a copy spans.
fn reach(start: u64, axes: &[Axis], run: usize, stride: impl Fn(&Axis) -> isize) -> Range<u64> {
    let spans = || axes.iter().map(|axis| stride(axis) * (axis.extent as isize - 1));
    step(start, spans().filter(|span| *span < 0).sum())
        ..step(start, spans().filter(|span| *span > 0).sum()) + run as u64
}

unsafe fn copy_on_host(from: u64, to: u64, axes: &[Axis], run: usize) {
    // SAFETY: the caller vouches for every run that the axes reach.
    unsafe {
        let Some((axis, inner)) = axes.split_first() else {
            let (from, to) =
                (ptr::with_exposed_provenance::<u8>(from as usize), ptr::with_exposed_provenance_mut(to as usize));
            return ptr::copy_nonoverlapping(from, to, run);
        };
        for index in 0..axis.extent as isize {
            copy_on_host(step(from, index * axis.from), step(to, index * axis.to), inner, run);
        }
    }
}
