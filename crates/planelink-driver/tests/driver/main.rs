//! The crate's tests: without a driver, on the stand-ins, on the vendors' libraries and on a GPU.

mod code;
mod installed;
mod parts;
#[cfg(target_os = "linux")]
mod stand_ins;
mod work;

use planelink_driver::Parameter;
use planelink_test_kernels::DRIVER;

const SOURCE: &str = DRIVER.source;
const PTX: &[u8] = DRIVER.ptx;
const AMD_BUNDLE: &[u8] = DRIVER.amd;
const COMPRESSED_FATBIN: &[u8] = include_bytes!("../data/compressed.fatbin");

fn parameters(layout: &[(u32, u32)]) -> Vec<Parameter> {
    layout.iter().map(|&(offset, size)| Parameter::new(offset, size)).collect()
}

/// The parameters of the kernel `mixed`, as a C struct lays them out.
fn mixed_parameters() -> Vec<Parameter> {
    parameters(&[(0, 1), (8, 8), (16, 2), (32, 32), (64, 4)])
}

/// As one that is compressed in a way that a later toolkit brings.
fn unreadable_fatbin() -> planelink_driver::Code {
    let mut bytes = COMPRESSED_FATBIN.to_vec();
    let number = |bytes: &[u8], at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap()) as usize;
    let mut member = 16;
    while member < bytes.len() {
        let payload = member + number(&bytes, member + 4);
        member = payload + number(&bytes, member + 8);
        bytes[payload..member].fill(0xff);
    }
    planelink_driver::Code::new(&bytes).unwrap()
}
