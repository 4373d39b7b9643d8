//! What a file may ask for. docs/models.md states the same numbers.

/// Of the file, and of its weights' files together.
pub const FILE_BYTES: u64 = 1 << 30;
/// In all of a file's constants.
pub const NUMBERS: usize = 1 << 28;
/// With those of its branches.
pub const NODES: usize = 20_000;
/// The tensors that its operators become.
pub const TENSORS: usize = 200_000;
/// The axes of a tensor.
pub const RANK: usize = 12;
/// In one tensor, so that an index fits a shader's integers.
pub const ELEMENTS: i64 = i32::MAX as i64;
/// Of a frame.
pub const SIDE: i64 = 1 << 16;
/// Of inputs and of outputs.
pub const PORTS: usize = 64;
/// For one frame, with all of its tiles.
pub const DISPATCHES: usize = 60_000;
/// The numbers in a value.
pub const VALUE_NUMBERS: usize = 16;
