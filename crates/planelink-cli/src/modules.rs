//! The compiled kernels that the command carries.

/// The module that `scripts/generate` made of kernels/NAME.cu for a back end.
macro_rules! built_in {
    ($name:literal, $compute:expr) => {
        planelink::Module::new(match $compute {
            planelink::Compute::Hip => {
                &include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/", $name, ".hsaco"))[..]
            }
            planelink::Compute::Zluda => {
                &include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/", $name, ".linear.ptx"))[..]
            }
            _ => &include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/", $name, ".ptx"))[..],
        })
    };
}

pub(crate) use built_in;
