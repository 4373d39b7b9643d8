//! Captures a program's CUDA and HIP kernel launches, replays them anywhere, and finds the first one that differs.
//!
//! A [`Capture`] is one file of [`Launch`]es, each with its module, its arguments, and the memory that it can reach,
//! both before and after. Nothing in a capture is trusted: reading one never panics, and takes bounded memory.
//! Replaying one runs its code.
//!
//! This crate is public.
//!
//! ```no_run
//! use planelink_capture::{Capture, Comparison, diff};
//!
//! let (good, bad) = (Capture::open("nvidia.plcap")?, Capture::open("zluda.plcap")?);
//! if let Some(first) = diff(&good, &bad, &Comparison::default())?.first {
//!     println!("{} is the first kernel to differ", first.kernel);
//! }
//! # Ok::<(), planelink_capture::Error>(())
//! ```

mod check;
mod compare;
mod error;
mod export;
mod format;
mod import;
mod model;
mod module;
mod output;
mod picture;
#[cfg(target_os = "linux")]
mod record;
mod relocate;
mod replay;
mod shape;
mod values;
mod words;

pub use compare::{
    BufferDifference, Comparison, Diff, Difference, FileDiff, HeatMap, LaunchDifference, diff, diff_bytes, diff_files,
    diff_launch,
};
pub use error::{Error, Result};
pub use export::{BufferExport, LaunchExport, export_buffer, export_capture, export_launch};
pub use format::{Capture, Launches};
pub use import::import_d4r;
pub use model::{
    Attribute, Blob, Buffer, Launch, Object, Origin, Parameter, Reference, Resource, Skipped, Storage, Summary, Target,
};
pub use module::ModuleInfo;
pub use output::Output;
#[cfg(target_os = "linux")]
pub use record::{Recorded, Recording, Selection};
pub use replay::{Machine, ReplayOptions, Replayed, Verdict, replay};
pub use shape::Shape;
pub use values::ValueType;
pub use words::{WordLaunch, parse_word};
