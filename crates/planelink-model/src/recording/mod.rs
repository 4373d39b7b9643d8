//! A CUDA graph that `planelink.export` recorded from PyTorch. docs/model-format.md has its file.

mod check;
mod choice;
mod description;
mod file;
mod summary;
mod tensors;
mod tiles;
mod work;

use description::Description;
pub use file::MAGIC;
use planelink::Module;

use crate::{RESET, invalid, unavailable};

pub struct Recording {
    description: Description,
    data: Vec<u8>,
    modules: Vec<Module>,
}
