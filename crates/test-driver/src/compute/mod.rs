//! The functions of the CUDA driver and the HIP runtime. One body serves both where they differ only in name.
//!
//! To add some: write them in an `entry_points!` block of a new file, and list the file's `find` below.

#[macro_use]
mod call;

mod array;
mod context;
mod copy;
mod device;
mod errors;
mod external;
mod graph;
mod launch;
mod memory;
mod module;
mod opengl;
mod pointer;
mod stream;
mod variables;
mod virtual_memory;
mod zluda;

use std::ffi::{c_char, c_void};

use call::{Call, In, Out, Outcome};
use errors::{NOT_FOUND, SUCCESS};

pub(crate) use launch::packed_arguments;
pub(crate) use variables::variable;

fn find_anywhere(name: &str) -> Option<*const c_void> {
    let files = [
        find,
        array::find,
        context::find,
        copy::find,
        device::find,
        errors::find,
        external::find,
        graph::find,
        launch::find,
        memory::find,
        module::find,
        opengl::find,
        pointer::find,
        stream::find,
        variables::find,
        virtual_memory::find,
    ];
    files.iter().find_map(|find| find(name))
}

/// The CUDA version from which a name means its `_v2`, where that is later than any version that we serve.
const LATE_SECOND_VERSIONS: [(&str, i32); 3] =
    [("cuGetProcAddress", 12000), ("cuDeviceGetUuid", 11040), ("cuEventElapsedTime", 12080)];

/// A function for the per-thread default stream is the plain one here: that stream is the legacy one.
fn resolve(name: &str, version: i32) -> Option<*const c_void> {
    let too_early = LATE_SECOND_VERSIONS.iter().any(|&(late, since)| late == name && version < since);
    let second = if too_early { None } else { find_anywhere(&format!("{name}_v2")) };
    second.or_else(|| find_anywhere(name)).filter(|_| name.starts_with("cu"))
}

entry_points!(
    #[export(Infallible: cuGetProcAddress)]
    fn address(_call: &Call, name: In<c_char>, out: Out<*const c_void>, version: i32, _flags: u64) -> Outcome {
        out.set(resolve(&name.text()?, version).ok_or(NOT_FOUND)?)
    }

    #[export(Infallible: cuGetProcAddress_v2)]
    fn address_and_status(
        _call: &Call,
        name: In<c_char>,
        out: Out<*const c_void>,
        version: i32,
        _flags: u64,
        status: Out<i32>,
    ) -> Outcome {
        let found = resolve(&name.text()?, version);
        status.set_if_wanted(if found.is_some() { SUCCESS } else { 1 });
        out.set(found.unwrap_or(std::ptr::null()))
    }
);
