//! Effects for any [`Link`](planelink::Link): the built-in ones, a shader, a kernel or a model from a file, and another process.
//!
//! An [`Effect`] is a name. Opening it gives a [`Loaded`] effect, whose [`Description`] says what it takes. Several make
//! a [`Chain`], and a [`Runner`] turns that into work on a program's planes.
//!
//! This crate is public.
//!
//! ```no_run
//! use planelink_effects::{Chain, Planes, Runner};
//!
//! # fn example(link: &mut planelink::Link, colour: planelink::Plane, output: planelink::Plane, bindings: &[planelink::Binding<'_>]) -> planelink::Result<()> {
//! let chain: Chain = "upscale; sharpen".parse()?;
//! link.set_value("sharpen.strength", 0.8f32)?;
//! // SAFETY: the built-in effects are sound.
//! let mut runner = unsafe { Runner::new(link, &chain, Planes::new(colour, output)) }?;
//! let frame = runner.submit(link, bindings)?;
//! # Ok(()) }
//! ```

mod between;
mod built_in;
mod chain;
mod declarations;
mod description;
mod effect;
mod kernel;
mod loaded;
mod model;
mod planes;
mod portable;
mod runner;
mod scope;
mod setting;
mod shader;
mod table;
pub mod temporal;
mod url;

pub use built_in::{copy, edge_upscale, sharpen, upscale};
pub use chain::Chain;
pub use description::{Description, Input, Parameter, Sizing};
pub use effect::Effect;
pub use loaded::Loaded;
pub use planes::Planes;
pub use runner::{Frame, Runner};
pub use setting::Setting;
pub use url::{path_as_text, path_from_text};

/// The value, an `f32`, that every source of frames gives: the frame's time in seconds.
pub const TIME: &str = "time";
/// The value, an `f32`, that every source of frames gives: 0 for sRGB, 1 for linear light, 2 for PQ and so on.
pub const COLOUR_SPACE: &str = "colour_space";
pub use planelink_model::LUMA;

fn invalid(why: impl ToString) -> planelink::Error {
    planelink::Error::new(planelink::ErrorKind::Invalid, why.to_string())
}

/// Reads a regular file of at most this many bytes.
fn read_text(path: &std::path::Path, most_bytes: u64) -> planelink::Result<String> {
    let facts = path.metadata().map_err(invalid)?;
    if !facts.is_file() || facts.len() > most_bytes {
        return Err(invalid(format!("it must be a file of at most {} MiB", most_bytes >> 20)));
    }
    Ok(planelink::driver::decode_text(&std::fs::read(path).map_err(invalid)?).into_owned())
}
