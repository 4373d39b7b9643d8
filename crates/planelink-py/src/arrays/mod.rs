//! Arrays, ours and other libraries': taking them, giving them out, and converting between them.

pub mod dlpack;
mod element;
mod gpu;
mod host;
mod own;
mod source;
pub mod streams;
mod view;

pub use element::{Element, Type};
pub use own::{Array, Memory, Pool};
pub use source::{InUse, Source};
pub use view::View;
