//! The compute passes around the work. shaders/passes.h has their code.
//!
//! Each function turns a request into a [`Dispatch`], which is plain data that either API can record.
//!
//! They give every kind of work one form of input, and leave only the output to wrap. A late frame's result is chosen
//! by a texel on the GPU, since its list is recorded before that is known.

use std::sync::Arc;

use planelink::Format;

use super::{
    Fault,
    dispatch::{Constants, Dispatch, Shader},
    gpu::{Image, Intermediate, Queue},
    request::{Creation, Part, Request},
};
use crate::work::{FrameDesc, INPUT_FORMATS};

/// The side of a group of threads, as in the shader.
const GROUP: u32 = 16;

/// The textures between the game and the work.
pub struct Textures {
    /// Colour, depth and motion, and then two texels: the exposure, and whether there is a result.
    pub inputs: [Intermediate; 4],
}

impl Textures {
    pub fn new(queue: &Queue, desc: &FrameDesc) -> Result<Arc<Self>, Fault> {
        let image = |index: usize, size| Intermediate::new(queue, INPUT_FORMATS[index], size, false);
        let room = desc.input;
        Ok(Arc::new(Self { inputs: [image(0, room)?, image(1, room)?, image(2, room)?, image(3, [2, 1])?] }))
    }
}

/// Where a late frame's output waits for the next frame.
pub fn result_image(queue: &Queue, format: Format, size: [u32; 2]) -> Result<Arc<Intermediate>, Fault> {
    Intermediate::new(queue, format, size, true).map(Arc::new)
}

/// What the frame before had, unless the history starts anew.
#[derive(Clone, Copy)]
pub struct Previous {
    pub jitter: [f32; 2],
    pub pre_exposure: f32,
}

pub fn prepare<'a>(
    creation: &Creation,
    request: &'a Request,
    previous: Option<Previous>,
    textures: &'a Textures,
    removes_jitter: bool,
) -> Dispatch<'a, Image> {
    let Request { colour, depth, motion, exposure, jitter, .. } = request;
    let mut constants = Constants { removes_jitter: removes_jitter.into(), ..constants_of(request) };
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
    Dispatch {
        shader: Shader::Prepare,
        constants,
        read: [&colour.image, depth.unwrap_or(&colour.image), &motion.image, exposure.unwrap_or(&colour.image)]
            .map(Some),
        written: textures.inputs.each_ref().map(|input| Some(&input.image)),
        groups: request.render().map(|side| side.div_ceil(GROUP)),
    }
}

pub fn plain<'a>(request: &'a Request) -> Dispatch<'a, Image> {
    let constants = constants_of(request);
    Dispatch {
        shader: Shader::Plain,
        constants,
        read: [Some(&request.colour.image), None, None, None],
        written: [Some(&request.output.image), None, None, None],
        groups: constants.output_size.map(|side| side.div_ceil(GROUP)),
    }
}

pub fn show<'a>(request: &'a Request, textures: &'a Textures, result: &'a Intermediate) -> Dispatch<'a, Image> {
    let mut pass = Dispatch { shader: Shader::Show, ..plain(request) };
    (pass.read[1], pass.written[3]) = (Some(&result.image), Some(&textures.inputs[3].image));
    pass
}

pub fn mark<'a>(textures: &'a Textures, has_result: bool) -> Dispatch<'a, Image> {
    Dispatch {
        shader: Shader::Mark,
        constants: Constants { has_result: u8::from(has_result).into(), ..Constants::default() },
        read: [None; 4],
        written: [None, None, None, Some(&textures.inputs[3].image)],
        groups: [1; 2],
    }
}

fn constants_of(request: &Request) -> Constants {
    let Request { colour, depth, motion, output, jitter, .. } = request;
    let size = |part: &Part| [part.rect.width, part.rect.height];
    Constants {
        bases: [colour, depth.as_ref().unwrap_or(colour), motion, output].map(|part| [part.rect.x, part.rect.y]),
        render_size: size(colour),
        motion_size: size(motion),
        output_size: size(output),
        jitter: *jitter,
        ..Constants::default()
    }
}
