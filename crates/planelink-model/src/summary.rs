//! What a model is, for people and for programs that choose its planes.

use std::collections::BTreeMap;

use serde::Serialize;

/// A model, without its code and weights.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The software that exported it.
    pub made_with: String,
    /// The planes that it reads.
    pub inputs: Vec<PlaneSummary>,
    /// The planes that it writes.
    pub outputs: Vec<PlaneSummary>,
    /// The values that it takes with each frame.
    pub values: Vec<ValueSummary>,
    /// How far it sees, if that is known. It can then run in tiles.
    pub margin: Option<u32>,
    /// A recording has one for each size, and for each way to run that size. A network from ONNX has none.
    pub programs: Vec<ProgramSummary>,
}

/// An input or an output.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct PlaneSummary {
    pub name: String,
    pub channels: u32,
    /// The model has halves there.
    pub is_half: bool,
}

/// A value of 32-bit floats.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct ValueSummary {
    pub name: String,
    pub shape: Vec<usize>,
}

/// A program's tensor for one plane.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct TensorSummary {
    pub width: u32,
    pub height: u32,
    /// 16 or 32.
    pub bits: u32,
}

/// One recording of the network.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ProgramSummary {
    /// For each input.
    pub inputs: Vec<TensorSummary>,
    /// For each output.
    pub outputs: Vec<TensorSummary>,
    /// The GPUs that can run it, in words.
    pub runs_on: String,
    /// A frame's time inline on the GPU that exported it, if it can run there.
    pub inline_us: Option<f64>,
    /// The same on a stream, with the hand-over.
    pub stream_us: Option<f64>,
    /// Its launches, fills and copies.
    pub steps: usize,
    /// Each kernel's name, and how often it is launched.
    pub kernels: BTreeMap<String, usize>,
    /// The bytes of its weights and other constants.
    pub constant_size: u64,
    /// The bytes that last from frame to frame.
    pub state_size: u64,
    /// The bytes that a frame works in.
    pub work_size: u64,
}
