//! What the link is told of the renderer's textures.

use anyhow::Result;
use planelink::{Format, Link, Plane, PlaneDesc};

use crate::gpu::Size;

#[derive(Clone, Copy)]
pub struct Planes {
    pub colour: Plane,
    pub depth: Plane,
    pub motion: Plane,
    pub output: Plane,
}

impl Planes {
    pub fn new(link: &mut Link, Size { width, height }: Size, shown: Size) -> Result<Self> {
        Ok(Self {
            colour: link.plane(PlaneDesc::input("colour", Format::Rgba16Float, width, height))?,
            depth: link.plane(PlaneDesc::input("depth", Format::D32Float, width, height))?,
            motion: link.plane(PlaneDesc::input("motion", Format::Rg16Float, width, height))?,
            output: link.plane(PlaneDesc::output("output", Format::Rgba16Float, shown.width, shown.height))?,
        })
    }
}
