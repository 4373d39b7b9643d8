//! The compute passes around the work, as plain data. shaders/passes.h has their code.

use std::sync::Arc;

use planelink::Format;
use planelink_guest::{INPUT_FORMATS, Shape};

use crate::{
    Fault,
    api::{Image, OwnImage, Queue},
    request::{Creation, Part, Request},
};

/// The side of a group of threads, as in the shader.
const GROUP: u32 = 16;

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
    bases: [[u32; 2]; 4],
    render_size: [u32; 2],
    motion_size: [u32; 2],
    output_size: [u32; 2],
    jitter: [f32; 2],
    motion_scale: [f32; 2],
    motion_offset: [f32; 2],
    depth_scale: f32,
    depth_offset: f32,
    /// 0 for none, 1 for the game's texture, and 2 for the picture.
    exposure_source: u32,
    /// What the texture, or else the last frame's exposure, is multiplied by.
    exposure_factor: f32,
    has_result: f32,
    padding: [f32; 3],
}

/// The textures between the game and the work.
pub struct Textures {
    /// Colour, depth and motion, and then two texels: the exposure, and whether there is a result.
    pub inputs: [OwnImage; 4],
}

impl Textures {
    pub fn new(queue: &Queue, shape: &Shape) -> Result<Arc<Self>, Fault> {
        let image = |index: usize, size| OwnImage::new(queue, INPUT_FORMATS[index], size, false);
        let room = shape.sizes[0];
        Ok(Arc::new(Self { inputs: [image(0, room)?, image(1, room)?, image(2, room)?, image(3, [2, 1])?] }))
    }
}

/// Where a late frame's output waits for the next frame.
pub fn result_image(queue: &Queue, format: Format, size: [u32; 2]) -> Result<Arc<OwnImage>, Fault> {
    OwnImage::new(queue, format, size, true).map(Arc::new)
}

/// One dispatch. Its images are in the order of the shader's bindings.
pub struct Pass<'a> {
    pub shader: Shader,
    pub constants: Constants,
    pub read: [Option<&'a Image>; 4],
    pub written: [Option<&'a Image>; 4],
    pub groups: [u32; 2],
}

/// What the frame before had, unless the history starts anew.
#[derive(Clone, Copy)]
pub struct Previous {
    pub jitter: [f32; 2],
    pub pre_exposure: f32,
}

impl<'a> Pass<'a> {
    pub fn prepare(creation: &Creation, request: &'a Request, previous: Option<Previous>, own: &'a Textures) -> Self {
        let Request { colour, depth, motion, exposure, jitter, .. } = request;
        let mut constants = Constants::of(request);
        // The game's vectors lead from one frame's shifted picture to the other's.
        let last_jitter = previous.filter(|_| creation.has_jittered_motion).map_or(*jitter, |last| last.jitter);
        for axis in 0..2 {
            constants.motion_scale[axis] = request.motion_scale[axis] / constants.motion_size[axis] as f32;
            constants.motion_offset[axis] = (last_jitter[axis] - jitter[axis]) / constants.render_size[axis] as f32;
        }
        (constants.depth_scale, constants.depth_offset) = match (depth, creation.has_inverted_depth) {
            (None, _) => (0.0, 0.0),
            (_, true) => (1.0, 0.0),
            (_, false) => (-1.0, 1.0),
        };
        (constants.exposure_source, constants.exposure_factor) = match exposure {
            _ if !creation.is_hdr => (0, 1.0),
            Some(_) if !creation.finds_exposure => (1, request.exposure_scale / request.pre_exposure),
            _ => (2, previous.map_or(0.0, |last| last.pre_exposure / request.pre_exposure)),
        };
        // A binding that the shader names must have an image, even if it is not read.
        let [depth, exposure] = [depth.as_ref().map(|depth| &depth.image), exposure.as_ref()];
        Self {
            shader: Shader::Prepare,
            constants,
            read: [&colour.image, depth.unwrap_or(&colour.image), &motion.image, exposure.unwrap_or(&colour.image)]
                .map(Some),
            written: own.inputs.each_ref().map(|input| Some(&input.image)),
            groups: request.render().map(|side| side.div_ceil(GROUP)),
        }
    }

    pub fn plain(request: &'a Request) -> Self {
        let constants = Constants::of(request);
        Self {
            shader: Shader::Plain,
            constants,
            read: [Some(&request.colour.image), None, None, None],
            written: [Some(&request.output.image), None, None, None],
            groups: constants.output_size.map(|side| side.div_ceil(GROUP)),
        }
    }

    pub fn show(request: &'a Request, own: &'a Textures, result: &'a OwnImage) -> Self {
        let mut pass = Self { shader: Shader::Show, ..Self::plain(request) };
        (pass.read[1], pass.written[3]) = (Some(&result.image), Some(&own.inputs[3].image));
        pass
    }

    pub fn mark(own: &'a Textures, has_result: bool) -> Self {
        Self {
            shader: Shader::Mark,
            constants: Constants { has_result: u8::from(has_result).into(), ..Constants::default() },
            read: [None; 4],
            written: [None, None, None, Some(&own.inputs[3].image)],
            groups: [1; 2],
        }
    }
}

impl Constants {
    fn of(request: &Request) -> Self {
        let Request { colour, depth, motion, output, jitter, .. } = request;
        let size = |part: &Part| [part.rect.width, part.rect.height];
        Self {
            bases: [colour, depth.as_ref().unwrap_or(colour), motion, output].map(|part| [part.rect.x, part.rect.y]),
            render_size: size(colour),
            motion_size: size(motion),
            output_size: size(output),
            jitter: *jitter,
            ..Self::default()
        }
    }
}
