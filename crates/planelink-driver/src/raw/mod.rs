//! The drivers' C interface: structs, constants and function tables.
//!
//! One definition serves CUDA and HIP wherever their layouts and values agree. A name that starts with `Hip` or
//! `HIP_` is for HIP alone, and one that starts with `Cuda` or `CUDA_` for CUDA alone. Build a table of further
//! functions with [`function_table!`](crate::function_table).

#[cfg(unix)]
mod container;
mod functions;
mod library;
mod table;
mod types;

pub use functions::{Compiler, Functions};
pub use library::Library;
pub(crate) use library::has_windows_drivers;
pub use table::{Entry, Signature, Vendor};
pub use types::*;
