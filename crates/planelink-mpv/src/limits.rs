//! What a file may ask for. docs/shader-files.md states the same numbers.

/// Of a file.
pub const FILE_BYTES: u64 = 64 << 20;
/// The passes, textures, buffers and parameters of a file.
pub const BLOCKS: usize = 1024;
/// Of one block.
pub const DIRECTIVES: usize = 128;
/// Of one pass.
pub const BINDS: usize = 32;
/// Of a file.
pub const PARAMETERS: usize = 128;
/// Of an expression.
pub const WORDS: usize = 64;
/// The passes that run for one frame.
pub const PASSES: usize = 4096;
/// Of a texture, whether a file declares it or a pass makes it.
pub const SIDE: u32 = 32_768;
/// Of a file's textures and buffers together.
pub const RESOURCE_BYTES: u64 = 1 << 30;
