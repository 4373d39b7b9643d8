//! The planes that a program offers to an effect.

use planelink::Plane;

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

    /// The inputs besides the colour, with their names, in the order in which a kernel takes them.
    pub(crate) fn further_inputs(&self) -> [(&'static str, Option<Plane>); 3] {
        let (depth, motion) = self.depth_and_motion.unzip();
        [("depth", depth), ("motion", motion), ("exposure", self.exposure)]
    }
}
