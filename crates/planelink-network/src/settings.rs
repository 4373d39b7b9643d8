//! What a network is compiled for: a device, a frame, and the user's choices.

use crate::Matrices;

/// A device.
#[derive(Clone, Debug)]
pub struct Target {
    /// It has `shaderFloat16`.
    pub has_halves: bool,
    /// Its cooperative matrices.
    pub matrices: Option<Matrices>,
    /// It is a driver that runs on the CPU, where halves and matrices only cost time.
    pub is_cpu: bool,
    /// The most bytes of one storage block.
    pub storage_bytes: u64,
    /// All of its memory.
    pub memory_bytes: u64,
}

impl Default for Target {
    /// A common GPU with no matrices.
    fn default() -> Self {
        Self { has_halves: true, matrices: None, is_cpu: false, storage_bytes: 1 << 31, memory_bytes: 8 << 30 }
    }
}

/// The planes that a plan is for.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    /// The first input's width and height.
    pub size: [u32; 2],
    /// The first input has alpha.
    pub has_alpha: bool,
    /// It has floats, which can be anything.
    pub has_floats: bool,
    /// An output is also an input.
    pub is_in_place: bool,
}

/// The numbers that a network is run in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precision {
    /// Tensors, weights and the sums of convolutions are halves.
    Half,
    /// The sums are floats.
    Mixed,
    /// All are floats.
    Float,
}

/// What a user can choose. By default all is found out from the file and the device.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    /// The number that the network takes for white. A negative one has black at itself, and white at its opposite.
    pub input_range: Option<f64>,
    /// The same for what it gives.
    pub output_range: Option<f64>,
    /// The shares of red and of blue in the luma, unless they are those of BT.709.
    pub luma: Option<[f32; 2]>,
    /// It takes and gives blue first.
    pub is_bgr: Option<bool>,
    /// The input pixels by which tiles overlap.
    pub margin: Option<u32>,
    /// The numbers to run in, whatever that does to the result.
    pub precision: Option<Precision>,
    /// Whether to use cooperative matrices, if the device has them.
    pub matrices: Option<bool>,
    /// The most memory to work in.
    pub memory_bytes: Option<u64>,
}
