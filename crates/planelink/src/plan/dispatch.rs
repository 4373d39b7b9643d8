//! A shader's dispatch and its arguments, as the caller describes them.

use bytemuck::NoUninit;

use super::{Argument, ArgumentKind, Grid};
use crate::{Plane, Shader};

/// One dispatch of a [`Shader`], as a step of a [program](crate::Link::program). It always runs inline.
#[derive(Clone, Debug)]
pub struct Dispatch {
    pub(crate) shader: Shader,
    pub(crate) grid: Grid,
    pub(crate) tile: Option<[u32; 2]>,
    pub(crate) inputs: Vec<Plane>,
    pub(crate) outputs: Vec<Plane>,
    pub(crate) arguments: Vec<ArgumentKind>,
    pub(crate) constants: Vec<(u32, u32)>,
    pub(crate) subgroup_size: Option<u32>,
    /// A value is passed as its bytes, whatever the shader's types.
    pub(crate) ignores_types: bool,
}

impl Dispatch {
    /// A dispatch of one workgroup, with no planes and no arguments.
    pub fn new(shader: &Shader) -> Self {
        Self {
            shader: shader.clone(),
            grid: Grid::Blocks([1; 3]),
            tile: None,
            inputs: Vec::new(),
            outputs: Vec::new(),
            arguments: Vec::new(),
            constants: Vec::new(),
            subgroup_size: None,
            ignores_types: false,
        }
    }

    /// Dispatches enough workgroups, frame by frame, to cover the plane's used rectangle.
    #[must_use]
    pub fn over(mut self, plane: Plane) -> Self {
        self.grid = Grid::Over(plane);
        self
    }

    /// The texels that one workgroup covers of the plane that it is [over](Self::over). By default each thread has one.
    #[must_use]
    pub fn tile(mut self, texels: [u32; 2]) -> Self {
        self.tile = Some(texels);
        self
    }

    /// Dispatches a fixed number of workgroups.
    #[must_use]
    pub fn groups(mut self, groups: [u32; 3]) -> Self {
        self.grid = Grid::Blocks(groups);
        self
    }

    /// Appends a plane that the shader reads through `planelink.glsl`, where the first is `pl_input(0)`.
    #[must_use]
    pub fn input(mut self, plane: Plane) -> Self {
        self.inputs.push(plane);
        self
    }

    /// Appends a plane that the shader writes through `planelink.glsl`, where the first is `pl_output(0)`.
    ///
    /// It can be an input too, if each thread reads only the texels that it goes on to write.
    #[must_use]
    pub fn output(mut self, plane: Plane) -> Self {
        self.outputs.push(plane);
        self
    }

    /// Appends an argument for what the shader itself declares. Arguments fill its bindings in the order of their
    /// numbers, and then its push constants.
    ///
    /// | The shader declares | It takes |
    /// |---|---|
    /// | An image, sampled or storage | A plane, [`Plane::texture`] to choose the filter, or a [`ScratchImage`](crate::ScratchImage) |
    /// | A sampler alone | Nothing: it is linear, and clamps |
    /// | A storage block | Scratch |
    /// | A member of a uniform block, or a push constant | A value, a variable, or a plane's width or height |
    /// | A buffer reference among those | Scratch, or [`Plane::pointer`] |
    #[must_use]
    pub fn argument(mut self, argument: impl Into<Argument>) -> Self {
        self.arguments.push(argument.into().0);
        self
    }

    /// Appends a plain value that is the same in every frame. Its bytes are copied as they are, from the next member on.
    #[must_use]
    pub fn value<T: NoUninit>(self, value: T) -> Self {
        self.argument(Argument::bytes(bytemuck::bytes_of(&value), 1))
    }

    /// Sets the specialization constant with this ID to these bits.
    #[must_use]
    pub fn constant(mut self, id: u32, bits: u32) -> Self {
        self.constants.retain(|(known, _)| *known != id);
        self.constants.push((id, bits));
        self
    }

    /// Asks for subgroups of this many threads.
    #[must_use]
    pub fn subgroup_size(mut self, threads: u32) -> Self {
        self.subgroup_size = Some(threads);
        self
    }
}
