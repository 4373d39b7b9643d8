//! The JSON that describes a model. docs/model-format.md says what each field means.

use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
pub struct Description {
    pub made_with: String,
    pub inputs: Vec<Plane>,
    pub outputs: Vec<Plane>,
    pub values: Vec<Value>,
    pub margin: Option<u32>,
    pub modules: Vec<Span>,
    pub programs: Vec<Program>,
}

#[derive(Deserialize, Serialize)]
pub struct Plane {
    pub name: String,
    pub channels: u32,
}

#[derive(Deserialize, Serialize)]
pub struct Value {
    pub name: String,
    pub shape: Vec<usize>,
    pub default: Vec<f32>,
}

/// An offset into the file's data, and a length.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Span(pub u64, pub u64);

impl Span {
    pub fn of(self, data: &[u8]) -> Option<&[u8]> {
        data.get(self.0.try_into().ok()?..)?.get(..self.1.try_into().ok()?)
    }
}

#[derive(Deserialize, Serialize)]
pub struct Program {
    pub architecture: u32,
    pub portable: bool,
    pub inline_us: Option<f64>,
    pub stream_us: Option<f64>,
    pub constant: Memory,
    pub state: Memory,
    pub work: Memory,
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
    pub values: Vec<Address>,
    pub steps: Vec<Step>,
}

impl Program {
    pub fn memory(&self, region: Region) -> &Memory {
        [&self.constant, &self.state, &self.work][region as usize]
    }
}

#[derive(Deserialize, Serialize)]
pub struct Memory {
    pub bytes: u64,
    /// Each offset, and what starts there. The rest starts as zeros.
    pub contents: Vec<(u64, Span)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Region {
    Constant,
    State,
    Work,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Address(pub Region, pub u64);

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Element {
    F16,
    F32,
}

impl Element {
    pub fn bytes(self) -> u64 {
        if self == Self::F16 { 2 } else { 4 }
    }
}

#[derive(Deserialize, Serialize)]
pub struct Tensor {
    pub at: Address,
    pub element: Element,
    /// Width and height.
    pub size: [u32; 2],
    /// From one channel, row and column to the next, in elements.
    pub strides: [u32; 3],
    /// Each stored texel holds a square of this many a side, as before a pixel shuffle. The strides are the stored ones.
    pub shuffle: u32,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Launch(Launch),
    Fill { to: Address, bytes: u64, pattern: u32 },
    Copy { from: Address, to: Address, bytes: u64 },
}

#[derive(Deserialize, Serialize)]
pub struct Launch {
    pub module: usize,
    pub entry: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub cluster: Option<[u32; 3]>,
    pub cooperative: bool,
    pub arguments: Vec<Argument>,
}

#[derive(Deserialize, Serialize)]
#[serde(untagged)]
pub enum Argument {
    Bytes(#[serde(with = "hex")] Vec<u8>),
    Pointer(Address),
}
