//! What a plan is for.

/// The planes and the device that a plan is for.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    /// The colour's width and height.
    pub input: [u32; 2],
    /// The output's.
    pub output: [u32; 2],
    /// The depth's, if there is one.
    pub depth: Option<[u32; 2]>,
    /// The motion's.
    pub motion: Option<[u32; 2]>,
    /// A sampler gives the colour as passes want it: as it is stored, from 0 to 1, and not in the output.
    pub can_sample_colour: bool,
    /// The colour can be linear light, which passes get by a curve that keeps it within 0 to 1.
    pub has_floats: bool,
    /// The shares of red and of blue in the luma.
    pub luma: [f32; 2],
    /// The device has `shaderFloat16`.
    pub has_halves: bool,
    /// The driver runs on the CPU.
    pub is_cpu: bool,
}
