//! One pass around the work, as plain data that names no graphics API.
//!
//! All the passes share one layout: four images that are read, four that are written, and one block of constants.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shader {
    /// Brings the game's inputs into the one form that effects get.
    Prepare,
    /// Scales the game's colour into its output.
    Plain,
    /// Copies the last frame's result into the game's output, or does as `Plain` if there is none.
    Show,
    /// Tells `Show` whether there is a result.
    Mark,
}

/// As in the shader.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Constants {
    /// Of the colour, the depth, the motion and the output.
    pub bases: [[u32; 2]; 4],
    pub render_size: [u32; 2],
    pub motion_size: [u32; 2],
    pub output_size: [u32; 2],
    pub jitter: [f32; 2],
    pub motion_scale: [f32; 2],
    pub motion_offset: [f32; 2],
    pub depth_scale: f32,
    pub depth_offset: f32,
    /// 0 for none, 1 for the game's texture, and 2 for the picture.
    pub exposure_source: u32,
    /// What the texture, or else the last frame's exposure, is multiplied by.
    pub exposure_factor: f32,
    pub has_result: f32,
    pub removes_jitter: u32,
    pub padding: [f32; 2],
}

/// One dispatch. Its images are in the order of the shader's bindings.
pub struct Dispatch<'a, Image> {
    pub shader: Shader,
    pub constants: Constants,
    pub read: [Option<&'a Image>; 4],
    pub written: [Option<&'a Image>; 4],
    pub groups: [u32; 2],
}
