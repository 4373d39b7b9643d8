//! Work that is a network: an ONNX file, or a recording.

use std::ffi::{c_char, c_void};

use ::planelink_model::Model;

use crate::{
    boundary::{create, destroy, give, required, slice, text},
    error::{Outcome, planelink_result},
    kernels::planelink_work,
    link::{enter, planelink_link},
    plane::{planelink_plane, planes_of},
};

/// A model file that has been read and checked. None of its code has run.
pub struct planelink_model(Model);

/// Reads and checks a model file. `path` is UTF-8.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_model_open(
    path: *const c_char,
    model: *mut *mut planelink_model,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe { create(model, "model", || Ok(planelink_model(Model::open(text(path, "path")?)?))) }
}

/// The same from a file's bytes. An ONNX file must then hold its weights itself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_model_create(
    file: *const c_void,
    bytes: usize,
    model: *mut *mut planelink_model,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe { create(model, "model", || Ok(planelink_model(Model::read(slice(file.cast::<u8>(), bytes, "file")?)?))) }
}

/// Writes the width and the height of the plane `name` to `size`, for a frame whose first input has this size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_model_plane_size(
    model: Option<&planelink_model>,
    name: *const c_char,
    width: u32,
    height: u32,
    size: *mut u32,
) -> planelink_result {
    // SAFETY: the contract, by which `size` has room for two.
    unsafe {
        give(size.cast::<[u32; 2]>(), "size", || {
            Ok(required(model, "model")?.0.plane_size(text(name, "name")?, [width, height])?)
        })
    }
}

/// Loads a model as work. `names` has the model's name for each of `planes`.
///
/// The work serves frames up to the planes' sizes now. An ONNX file is data, but a recording must be from someone
/// whom you would let run a program.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_model(
    link: Option<&planelink_link>,
    model: Option<&planelink_model>,
    names: *const *const c_char,
    planes: *const planelink_plane,
    plane_count: usize,
    work: *mut *mut planelink_work,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(work, "work", || {
            let pairs = slice(names, plane_count, "names")?.iter().zip(planes_of(planes, plane_count)?);
            let named: Outcome<Vec<_>> = pairs.map(|(name, plane)| Ok((text(*name, "name")?, plane))).collect();
            Ok(planelink_work(required(model, "model")?.0.work(&mut *enter(link)?, &named?)?))
        })
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn planelink_model_destroy(model: Option<Box<planelink_model>>) {
    destroy(model);
}
