//! Option values that several subcommands take.

use std::fmt;
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use planelink::{Compute, Route};

/// The value of `--compute`.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum ComputeChoice {
    Auto,
    Cuda,
    Hip,
    Zluda,
    Cpu,
}

impl ComputeChoice {
    /// `None` leaves it to the link.
    pub fn forced(self) -> Option<Compute> {
        match self {
            Self::Auto => None,
            Self::Cuda => Some(Compute::Cuda),
            Self::Hip => Some(Compute::Hip),
            Self::Zluda => Some(Compute::Zluda),
            Self::Cpu => Some(Compute::Cpu),
        }
    }
}

impl fmt::Display for ComputeChoice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.forced() {
            Some(compute) => compute.fmt(out),
            None => out.pad("auto"),
        }
    }
}

/// What a route is tried with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum WorkKind {
    Shader,
    Kernel,
}

impl WorkKind {
    /// Each kind with each route that it can have, shaders first. To name a back end is to ask for kernels alone.
    pub fn with_routes(compute: ComputeChoice) -> impl Iterator<Item = (Self, Route)> {
        let shaders = [Route::IMAGE_INLINE, Route::BUFFER_INLINE].map(|route| (Self::Shader, route));
        let shaders = shaders.into_iter().filter(move |_| compute.forced().is_none());
        shaders.chain(Route::ALL.iter().map(|route| (Self::Kernel, *route)))
    }
}

/// Parses `--route`, and lists the routes in help and in completions.
pub fn route_parser() -> impl TypedValueParser<Value = Route> {
    PossibleValuesParser::new(Route::ALL.iter().map(|route| &*route.to_string().leak())).try_map(|name| name.parse())
}

/// The value of `--size`, written `WIDTHxHEIGHT`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    pub width: u32,
    pub height: u32,
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let size = planelink_reference::parse_size(text).filter(|sides| !sides.contains(&0));
        let size = size.map(|[width, height]| Self { width, height });
        size.ok_or("expected WIDTHxHEIGHT, each at least 1, such as 1920x1080; or 720p, 1080p, 1440p, 4K or 8K")
    }
}

impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}x{}", self.width, self.height)
    }
}

/// Reads dimensions, as `4,4,4`, `4x4x4` or `(4, 4, 4)`.
pub fn parse_sides(text: &str) -> Result<Vec<u64>, &'static str> {
    let sides = text.trim().trim_matches(['(', ')', '[', ']', ',']).split([',', 'x', 'X', '×', '*']);
    sides.map(|side| side.trim().parse().map_err(|_| "expected whole numbers, such as 480,856,4")).collect()
}
