//! A network that `planelink.export` recorded from PyTorch, as work for a [`Link`](planelink::Link).
//!
//! This crate is public.
//!
//! ```no_run
//! # fn example(link: &mut planelink::Link, colour: planelink::Plane, output: planelink::Plane) -> planelink::Result<()> {
//! let model = planelink_model::Model::open("sr.plmodel")?;
//! // SAFETY: we made the file, and so trust its code.
//! let work = unsafe { model.work(link, &[("colour", colour), ("output", output)]) }?;
//! # Ok(()) }
//! ```

mod check;
mod choice;
mod description;
mod file;
mod summary;
mod tensors;
mod tiles;
mod work;

use std::{fmt, sync::Arc};

use description::Description;
use planelink::{Error, ErrorKind, Module};
pub use summary::{PlaneSummary, ProgramSummary, Summary, TensorSummary, ValueSummary};

/// The `u32` value that, while it is not 0, puts a model's state back to its start before each frame.
pub const RESET: &str = "reset";

/// A model file that has been read and checked. None of its code has run.
#[derive(Clone)]
pub struct Model(Arc<Parts>);

struct Parts {
    description: Description,
    data: Vec<u8>,
    modules: Vec<Module>,
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("programs", &self.0.description.programs.len()).finish_non_exhaustive()
    }
}

fn invalid(why: impl ToString) -> Error {
    Error::new(ErrorKind::Invalid, why.to_string())
}

fn unavailable(why: impl ToString) -> Error {
    Error::new(ErrorKind::Unavailable, why.to_string())
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/models.md")]
struct Manual;
