//! The crate's tests: without a driver, on the stand-ins, on the vendors' libraries and on a GPU.

mod code;
mod installed;
mod parts;
#[cfg(target_os = "linux")]
mod stand_ins;
mod work;

use planelink_driver::Parameter;

const SOURCE: &str = include_str!("../../kernels/tests.cu");
const PTX: &[u8] = include_bytes!("../../kernels/tests.ptx");
const AMD_BUNDLE: &[u8] = include_bytes!("../../kernels/tests.hsaco");
const COMPRESSED_FATBIN: &[u8] = include_bytes!("../data/compressed.fatbin");

fn parameters(layout: &[(u32, u32)]) -> Vec<Parameter> {
    layout.iter().map(|&(offset, size)| Parameter::new(offset, size)).collect()
}

/// The parameters of the kernel `mixed`, as a C struct lays them out.
fn mixed_parameters() -> Vec<Parameter> {
    parameters(&[(0, 1), (8, 8), (16, 2), (32, 32), (64, 4)])
}
