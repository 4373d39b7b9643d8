//! A neural network as work for a [`Link`](planelink::Link): an ONNX file, which runs as shaders on any GPU, or a CUDA
//! graph that `planelink.export` recorded.
//!
//! This crate is public.
//!
//! ```no_run
//! # fn example(link: &mut planelink::Link, colour: planelink::Plane, output: planelink::Plane) -> planelink::Result<()> {
//! let network = planelink_model::Network::open("sr.onnx")?;
//! let work = network.work(link, &[("colour", colour), ("output", output)])?;
//! # Ok(()) }
//! ```

mod model;
mod network;
mod recording;
mod summary;

pub use model::Model;
pub use network::{Compiled, CompiledStep, Network, SETTINGS, SettingInfo};
use planelink::{Error, ErrorKind, Plane, Result};
pub use summary::{PlaneSummary, ProgramSummary, Summary, TensorSummary, ValueSummary};

/// The `u32` value that, while it is not 0, puts a model's state back to its start before each frame.
pub const RESET: &str = "reset";
/// The value, two `f32`, that has the shares of red and of blue in the luma of a video's frames. It is read when work is
/// made. Without it, or with zeros, they are those of BT.709.
pub const LUMA: &str = "luma_shares";

/// The shares that the link's value [`LUMA`] gives.
pub fn luma_shares(link: &planelink::Link) -> [f32; 2] {
    let given = link.values().get::<[f32; 2]>(LUMA).ok();
    given.filter(|shares| shares.iter().all(|share| (0.01..0.49).contains(share))).unwrap_or([0.2126, 0.0722])
}

fn invalid(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Invalid, format!("{why:#}"))
}

fn unavailable(why: impl ToString) -> Error {
    Error::new(ErrorKind::Unavailable, why.to_string())
}

/// The planes with these names, in their order.
fn planes_named(names: &[&str], planes: &[(&str, Plane)]) -> Result<Vec<Plane>> {
    let named = |name: &&str| {
        let found = planes.iter().find(|(given, _)| given == name).map(|(_, plane)| *plane);
        found.ok_or_else(|| {
            invalid(format!("the model needs a plane {name:?}, which was not given; it takes {names:?}"))
        })
    };
    names.iter().map(named).collect()
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/models.md")]
#[doc = include_str!("../../../README.md")]
struct Manual;
