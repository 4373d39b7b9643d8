//! Arrays, ours and other libraries': taking them, giving them out, and converting between them.

mod array;
pub mod dlpack;
mod element;
mod gpu;
mod host;
mod source;
pub mod streams;
mod view;

pub use array::{Array, Memory, Pool};
pub use element::{Element, Type};
pub use source::{InUse, Source};
pub use view::View;
