//! Effects for any [`Link`](planelink::Link), on every back end: the built-in ones, and a kernel named by its file.
//!
//! ```no_run
//! # fn example(link: &mut planelink::Link, colour: planelink::Plane, output: planelink::Plane) -> planelink::Result<()> {
//! let work = planelink_effects::upscale(link, colour, output)?;
//! # Ok(()) }
//! ```

mod built_in;
mod effect;
mod planes;
mod setting;
pub mod temporal;

pub use built_in::{copy, edge_upscale, sharpen, upscale};
pub use effect::{Effect, Loaded};
pub use planes::Planes;
pub use setting::Setting;
