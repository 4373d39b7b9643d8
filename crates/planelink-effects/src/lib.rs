//! Effects for any [`Link`](planelink::Link), on every back end: the built-in ones, and a kernel or a model from a file.
//!
//! ```no_run
//! # fn example(link: &mut planelink::Link, colour: planelink::Plane, output: planelink::Plane) -> planelink::Result<()> {
//! let work = planelink_effects::upscale(link, colour, output)?;
//! # Ok(()) }
//! ```

mod built_in;
mod effect;
mod kernel;
mod loaded;
mod planes;
mod setting;
pub mod temporal;

pub use built_in::{copy, edge_upscale, sharpen, upscale};
pub use effect::Effect;
pub use loaded::Loaded;
pub use planes::Planes;
#[doc(hidden)]
pub use setting::Setting;

fn invalid(why: impl ToString) -> planelink::Error {
    planelink::Error::new(planelink::ErrorKind::Invalid, why.to_string())
}
