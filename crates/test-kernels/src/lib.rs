//! The kernels that only tests use, and the text of the others, so that no test reaches into another crate's folder.
//!
//! This crate is internal: only tests use it.

pub mod models;
pub mod networks;

/// One source, and what `scripts/generate` makes of it.
#[allow(missing_docs)]
pub struct Kernels {
    pub source: &'static str,
    pub ptx: &'static [u8],
    pub linear_ptx: &'static [u8],
    pub amd: &'static [u8],
}

macro_rules! kernels {
    ($name:literal) => {
        kernels!(concat!("../sources/", $name), concat!(env!("OUT_DIR"), "/", $name))
    };
    ($source:expr, $built:expr) => {
        Kernels {
            source: include_str!(concat!($source, ".cu")),
            ptx: include_bytes!(concat!($built, ".ptx")),
            linear_ptx: include_bytes!(concat!($built, ".linear.ptx")),
            amd: include_bytes!(concat!($built, ".hsaco")),
        }
    };
}

/// The source of a built-in effect, with the header that it includes.
macro_rules! effect {
    ($name:literal) => {
        concat!(
            include_str!("../../planelink-effects/kernels/portable.h"),
            include_str!(concat!("../../planelink-effects/kernels/", $name, ".cu"))
        )
    };
}

/// For the tests of `planelink attach`.
pub const ATTACH: Kernels = kernels!("attach");
/// For the tests of `planelink-driver`.
pub const DRIVER: Kernels = kernels!("driver");
/// For the fault and soak tests.
pub const FAULTS: Kernels = kernels!("faults");
/// For the tests of the kernel header.
pub const HEADER: Kernels = kernels!("header");
/// For the models of [`models`].
pub const NETWORK: Kernels = kernels!("network");
/// For the conformance suite.
pub const SUITE: Kernels = kernels!("suite");
/// The same as shaders. A macro with an entry's name chooses it.
pub const SUITE_SHADERS: &str = include_str!("../sources/suite.glsl");
/// `copy` and `upscale` of `planelink-effects`.
pub const BUILT_IN: Kernels = Kernels {
    source: effect!("builtin"),
    ..kernels!("../../planelink-effects/kernels/builtin", "../../planelink-effects/kernels/generated/builtin")
};

/// The text of `planelink_kernel.h`.
pub const KERNEL_HEADER: &str = include_str!("../../planelink/kernels/planelink_kernel.h");

/// The sources of the kernels that the libraries launch by themselves, and that the [`models`] and an attached program do.
pub const LIBRARY_SOURCES: [&str; 9] = [
    ATTACH.source,
    effect!("filters"),
    NETWORK.source,
    include_str!("../../planelink-model/kernels/tensors.cu"),
    BUILT_IN.source,
    effect!("temporal"),
    include_str!("../../planelink-py/kernels/convert.cu"),
    include_str!("../../planelink/kernels/bytes.cu"),
    include_str!("../../planelink/kernels/texels.cu"),
];
