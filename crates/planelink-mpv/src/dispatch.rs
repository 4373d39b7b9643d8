//! The steps of a plan.

use crate::{Plane, Sampling};

/// What a dispatch is given, in order.
#[derive(Clone, Debug)]
pub enum Argument {
    /// One of the plan's images. A storage image has no sampling.
    Image(usize, Option<Sampling>),
    /// A plane, to be sampled.
    Plane(Plane),
    /// One of the plan's buffers.
    Buffer(usize),
    /// Numbers that never change.
    Floats(Vec<f32>),
    /// The frame's number.
    FrameNumber,
    /// The value `colour_space`.
    ColourSpace,
    /// The parameter at this place in the dispatch's file.
    Parameter(usize),
}

/// One pass.
#[derive(Debug)]
pub struct Dispatch {
    /// The place of its file, whose lines its errors have. Our own have none.
    pub file: Option<usize>,
    /// Its GLSL.
    pub source: String,
    /// Its workgroups.
    pub groups: [u32; 2],
    /// It has the colour as `pl_input(0)`.
    pub loads_colour: bool,
    /// It has the output as `pl_output(0)`.
    pub stores_output: bool,
    /// For all else that it declares.
    pub arguments: Vec<Argument>,
}
