//! The numbers and names of back ends and routes.

use std::{
    ffi::{CStr, c_char},
    ptr,
};

use planelink::{Compute, Memory, Route};

use crate::{
    boundary::{give, text},
    error::{Failure, Outcome, planelink_result},
};

/// A `PLANELINK_COMPUTE_`: a back end that runs work.
pub type planelink_compute = u32;

/// The back end that drives the same GPU, and the CPU if none does.
pub const PLANELINK_COMPUTE_AUTO: planelink_compute = 0;
/// NVIDIA's CUDA driver, or its kernels inline.
pub const PLANELINK_COMPUTE_CUDA: planelink_compute = 1;
/// AMD's HIP runtime.
pub const PLANELINK_COMPUTE_HIP: planelink_compute = 2;
/// CUDA kernels on an AMD GPU.
pub const PLANELINK_COMPUTE_ZLUDA: planelink_compute = 3;
/// Host callbacks only.
pub const PLANELINK_COMPUTE_CPU: planelink_compute = 4;

/// A `PLANELINK_ROUTE_`: how a frame travels. The numbers say nothing about speed.
pub type planelink_route = u32;

/// The fastest route, unless the environment variable `PLANELINK_ROUTE` forces one.
pub const PLANELINK_ROUTE_AUTO: planelink_route = 0;
/// No copy, and the kernels among the graphics commands.
pub const PLANELINK_ROUTE_IMAGE_INLINE: planelink_route = 1;
/// A copy on the GPU, and the kernels among the graphics commands.
pub const PLANELINK_ROUTE_BUFFER_INLINE: planelink_route = 2;
/// No copy, and both sides wait on the GPU.
pub const PLANELINK_ROUTE_IMAGE_SEMAPHORE: planelink_route = 3;
/// A copy on the GPU, and both sides wait on the GPU.
pub const PLANELINK_ROUTE_BUFFER_SEMAPHORE: planelink_route = 4;
/// No copy, and a thread of the link waits and signals.
pub const PLANELINK_ROUTE_IMAGE_WORKER: planelink_route = 5;
/// A copy on the GPU, and a thread of the link waits and signals.
pub const PLANELINK_ROUTE_BUFFER_WORKER: planelink_route = 6;
/// A copy through host memory, and a thread of the link waits and signals.
pub const PLANELINK_ROUTE_HOST_WORKER: planelink_route = 7;

/// A `PLANELINK_MEMORY_`: where the work finds a plane.
pub type planelink_memory = u32;

/// In the texture itself, with no copy.
pub const PLANELINK_MEMORY_IMAGE: planelink_memory = 1;
/// In a linear buffer on the GPU.
pub const PLANELINK_MEMORY_BUFFER: planelink_memory = 2;
/// In mapped host memory.
pub const PLANELINK_MEMORY_HOST: planelink_memory = 3;

/// One of the library's enums, with its numbers and names in C.
pub(crate) struct Numbering<T: 'static>(&'static str, &'static [(u32, T, &'static CStr)]);

pub(crate) static COMPUTES: Numbering<Compute> = Numbering(
    "planelink_compute",
    &[
        (PLANELINK_COMPUTE_CUDA, Compute::Cuda, c"cuda"),
        (PLANELINK_COMPUTE_HIP, Compute::Hip, c"hip"),
        (PLANELINK_COMPUTE_ZLUDA, Compute::Zluda, c"zluda"),
        (PLANELINK_COMPUTE_CPU, Compute::Cpu, c"cpu"),
    ],
);

pub(crate) static ROUTES: Numbering<Route> = Numbering(
    "planelink_route",
    &[
        (PLANELINK_ROUTE_IMAGE_INLINE, Route::IMAGE_INLINE, c"image+inline"),
        (PLANELINK_ROUTE_BUFFER_INLINE, Route::BUFFER_INLINE, c"buffer+inline"),
        (PLANELINK_ROUTE_IMAGE_SEMAPHORE, Route::IMAGE_SEMAPHORE, c"image+semaphore"),
        (PLANELINK_ROUTE_BUFFER_SEMAPHORE, Route::BUFFER_SEMAPHORE, c"buffer+semaphore"),
        (PLANELINK_ROUTE_IMAGE_WORKER, Route::IMAGE_WORKER, c"image+worker"),
        (PLANELINK_ROUTE_BUFFER_WORKER, Route::BUFFER_WORKER, c"buffer+worker"),
        (PLANELINK_ROUTE_HOST_WORKER, Route::HOST_WORKER, c"host+worker"),
    ],
);

pub(crate) static MEMORIES: Numbering<Memory> = Numbering(
    "planelink_memory",
    &[
        (PLANELINK_MEMORY_IMAGE, Memory::Image, c"image"),
        (PLANELINK_MEMORY_BUFFER, Memory::Buffer, c"buffer"),
        (PLANELINK_MEMORY_HOST, Memory::Host, c"host"),
    ],
);

impl<T: Copy + PartialEq> Numbering<T> {
    /// `None` for 0, which leaves the choice to the link.
    pub fn value(&self, code: u32) -> Outcome<Option<T>> {
        match self.1.iter().find(|row| row.0 == code) {
            None if code != 0 => Err(Failure::invalid(format!("{code} is not a {}", self.0))),
            row => Ok(row.map(|row| row.1)),
        }
    }

    pub fn code(&self, value: T) -> u32 {
        self.1.iter().find(|row| row.1 == value).map_or(0, |row| row.0)
    }

    fn name(&self, code: u32) -> *const c_char {
        self.1.iter().find(|row| row.0 == code).map_or(ptr::null(), |row| row.2.as_ptr())
    }
}

/// A back end's name, such as "cuda", or null if there is no such back end.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_compute_name(compute: planelink_compute) -> *const c_char {
    COMPUTES.name(compute)
}

/// A route's name, such as "image+inline", or null if there is no such route.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_route_name(route: planelink_route) -> *const c_char {
    ROUTES.name(route)
}

/// A memory's name, such as "image", or null if there is no such memory.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_memory_name(memory: planelink_memory) -> *const c_char {
    MEMORIES.name(memory)
}

/// The back end with this name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_compute_parse(
    name: *const c_char,
    compute: *mut planelink_compute,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe { give(compute, "compute", || Ok(COMPUTES.code(text(name, "name")?.parse()?))) }
}

/// The route with this name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_route_parse(name: *const c_char, route: *mut planelink_route) -> planelink_result {
    // SAFETY: the contract.
    unsafe { give(route, "route", || Ok(ROUTES.code(text(name, "name")?.parse()?))) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_names<T: Copy + PartialEq + ToString>(numbering: &Numbering<T>, all: impl IntoIterator<Item = T>) {
        for value in all {
            let row = numbering.1.iter().find(|row| row.0 == numbering.code(value));
            assert_eq!(row.map(|row| row.2.to_string_lossy().into_owned()), Some(value.to_string()));
        }
    }

    #[test]
    fn everything_has_a_number_and_its_rust_name() {
        assert_names(&COMPUTES, Compute::ALL.iter().copied());
        assert_names(&ROUTES, Route::ALL.iter().copied());
        assert_names(&MEMORIES, Route::ALL.iter().map(|route| route.memory()));
    }
}
