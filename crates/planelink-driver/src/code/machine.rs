//! Finds features in NVIDIA's machine code, where a cubin's tables do not record them.
//!
//! The encoding is not documented. These numbers come from compiling a kernel with each feature for each architecture,
//! as the tests do again. A false match only sends a kernel to a stream.

use super::{Demands, Feature};

/// Loads, stores, reductions and prefetches through a tensor map, the map's own prefetch, and plain bulk copies.
const TENSOR_OPCODES: [u64; 6] = [0x5b4, 0x3b5, 0x3b6, 0x5b8, 0x9b9, 0x3ba];
/// Arriving at a cluster's barrier, and waiting there.
const CLUSTER_OPCODES: [u64; 2] = [0x9c7, 0xdc7];
const LOAD_CONSTANT: u64 = 0xb82;
const LOAD_UNIFORM_CONSTANT: u64 = 0x7ac;

/// Notes what the instructions of one kernel use.
pub fn scan(text: &[u8], architecture: u32, demands: &mut Demands) {
    // Where the driver puts, in constant bank 0, the two halves of the grid barrier's address, and the parameters'.
    let (grid_barrier, parameters) = match architecture {
        70..=89 => ([0x8c, 0x90], 0x40),
        90 => ([0x44, 0x48], 0x198),
        100..=121 => ([0x254, 0x258], 0x348),
        _ => return demands.note(Feature::UnknownMachineCode),
    };
    let instructions = || text.as_chunks::<8>().0.iter().step_by(2).map(|low| u64::from_le_bytes(*low));
    let has = |opcodes: &[u64]| architecture >= 90 && instructions().any(|word| opcodes.contains(&(word & 0xfff)));
    let reads = |offset| instructions().any(|word| constant_read(word, architecture) == Some(offset));
    let found = [
        (has(&TENSOR_OPCODES), Feature::TensorMaps),
        (has(&CLUSTER_OPCODES), Feature::Clusters),
        (grid_barrier.into_iter().all(reads), Feature::CooperativeLaunch),
        (reads(parameters), Feature::ParameterAddress),
    ];
    found.into_iter().filter(|(used, _)| *used).for_each(|(_, feature)| demands.note(feature));
}

/// The offset in constant bank 0 that an instruction reads, given its low word.
fn constant_read(word: u64, architecture: u32) -> Option<u64> {
    let shift = match word & 0xfff {
        LOAD_CONSTANT => 38,
        LOAD_UNIFORM_CONSTANT if architecture >= 100 => 37,
        opcode if architecture < 100 && matches!(opcode >> 9, 3 | 5) => 38,
        _ => return None,
    };
    (word >> 54 & 0x1f == 0).then_some((word & ((1 << 54) - 1)) >> shift)
}
