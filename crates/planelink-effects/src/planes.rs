//! The planes that a program offers to an effect.

use planelink::{Plane, Result};

use crate::{Input, invalid};

/// The planes that a program offers to an effect.
#[derive(Clone, Copy, Debug)]
pub struct Planes {
    pub(crate) colour: Plane,
    pub(crate) output: Plane,
    pub(crate) depth_and_motion: Option<(Plane, Plane)>,
    pub(crate) exposure: Option<Plane>,
}

impl Planes {
    /// What every effect needs.
    pub fn new(colour: Plane, output: Plane) -> Self {
        Self { colour, output, depth_and_motion: None, exposure: None }
    }

    /// What the temporal upscaler needs too.
    #[must_use]
    pub fn depth_and_motion(mut self, depth: Plane, motion: Plane) -> Self {
        self.depth_and_motion = Some((depth, motion));
        self
    }

    /// One texel, by which the colour is multiplied on its way to the display.
    #[must_use]
    pub fn exposure(mut self, exposure: Plane) -> Self {
        self.exposure = Some(exposure);
        self
    }

    pub(crate) fn get(&self, input: Input) -> Option<Plane> {
        let (depth, motion) = self.depth_and_motion.unzip();
        match input {
            Input::Depth => depth,
            Input::Motion => motion,
            Input::Exposure => self.exposure,
        }
    }

    pub(crate) fn require(&self, input: Input) -> Result<Plane> {
        let name = input.name();
        self.get(input).ok_or_else(|| {
            invalid(format!("it takes a renderer's {name} after the colour, and these frames have none"))
        })
    }
}
