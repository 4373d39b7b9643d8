//! Kernel launches and their arguments, as the caller describes them.

use std::{
    marker::PhantomData,
    sync::{Arc, Mutex},
};

use bytemuck::NoUninit;
use planelink_driver::Filter;

use super::{Border, Module, Scratch, ScratchImage, ScratchRange, kernel_frame::FrameValues};
use crate::{Error, Plane, Result, Value, error::lock};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Grid {
    Blocks([u32; 3]),
    Over(Plane),
}

/// One kernel launch.
#[derive(Clone, Debug)]
pub struct Launch {
    pub(crate) module: Module,
    pub(crate) entry: String,
    pub(crate) grid: Grid,
    pub(crate) block: [u32; 3],
    pub(crate) shared_bytes: u32,
    pub(crate) cluster: Option<[u32; 3]>,
    pub(crate) cooperative: Option<bool>,
    pub(crate) arguments: Vec<ArgumentKind>,
}

impl Launch {
    /// A launch of `entry` in one block of 32 by 8 threads, with no arguments.
    ///
    /// A kernel that is not `extern "C"` is found by its name in the source, unless several have that name.
    pub fn new(module: &Module, entry: impl Into<String>) -> Self {
        Self {
            module: module.clone(),
            entry: entry.into(),
            grid: Grid::Blocks([1; 3]),
            block: [32, 8, 1],
            shared_bytes: 0,
            cluster: None,
            cooperative: None,
            arguments: Vec::new(),
        }
    }

    /// Launches enough blocks, frame by frame, for one thread to each texel of the plane's used rectangle.
    #[must_use]
    pub fn over(mut self, plane: Plane) -> Self {
        self.grid = Grid::Over(plane);
        self
    }

    /// Launches a fixed number of blocks.
    #[must_use]
    pub fn grid(mut self, blocks: [u32; 3]) -> Self {
        self.grid = Grid::Blocks(blocks);
        self
    }

    /// The threads of a block.
    #[must_use]
    pub fn block(mut self, threads: [u32; 3]) -> Self {
        self.block = threads;
        self
    }

    /// The dynamic shared memory of a block.
    #[must_use]
    pub fn shared_bytes(mut self, bytes: u32) -> Self {
        self.shared_bytes = bytes;
        self
    }

    /// The blocks of a cluster, for a kernel that does not have them compiled in. It needs CUDA, and a stream.
    ///
    /// A grid that is [over](Self::over) a plane is rounded up to whole clusters.
    #[must_use]
    pub fn cluster(mut self, blocks: [u32; 3]) -> Self {
        self.cluster = Some(blocks);
        self
    }

    /// Whether all blocks run at once, so that they can wait for each other. That needs a stream.
    ///
    /// By default they do if the module shows that the kernel has a barrier across its grid.
    #[must_use]
    pub fn cooperative(mut self, cooperative: bool) -> Self {
        self.cooperative = Some(cooperative);
        self
    }

    /// Appends an argument. Several in a row can fill one struct parameter.
    #[must_use]
    pub fn argument(mut self, argument: impl Into<Argument>) -> Self {
        self.arguments.push(argument.into().0);
        self
    }

    /// Appends a plain value that is the same in every frame.
    #[must_use]
    pub fn value<T: NoUninit>(self, value: T) -> Self {
        self.argument(Argument::bytes(bytemuck::bytes_of(&value), align_of::<T>() as u32))
    }
}

/// An argument of a kernel or a shader. For a kernel, a [`Plane`] itself becomes the kernel header's `pl_plane`, which suits every route.
#[derive(Clone, Debug)]
pub struct Argument(pub(crate) ArgumentKind);

#[derive(Clone, Debug)]
pub(crate) enum ArgumentKind {
    Described(Plane),
    Pointer(Plane),
    Surface(Plane),
    Texture(Plane, Filter),
    Pitch(Plane),
    Width(Plane),
    Height(Plane),
    Scratch(ScratchRange),
    /// A `pl_plane` of the plane's used size and format, whose rows lie in scratch with no padding.
    Dense(ScratchRange, Plane),
    Constant {
        bytes: Vec<u8>,
        alignment: u32,
    },
    Variable {
        bytes: Arc<Mutex<Vec<u8>>>,
        alignment: u32,
    },
    Value(String),
    /// The first of these values that a frame has, as the type of the default.
    ValueOr(Vec<String>, Value),
    Frame(FrameValues),
    FrameNumber,
    Image(ScratchImage, Filter, Border),
}

impl ArgumentKind {
    pub fn plane(&self) -> Option<Plane> {
        match *self {
            Self::Described(plane)
            | Self::Pointer(plane)
            | Self::Surface(plane)
            | Self::Texture(plane, _)
            | Self::Pitch(plane)
            | Self::Width(plane)
            | Self::Height(plane)
            | Self::Dense(_, plane) => Some(plane),
            Self::Scratch(_)
            | Self::Constant { .. }
            | Self::Variable { .. }
            | Self::Value(_)
            | Self::ValueOr(..)
            | Self::Frame(_)
            | Self::FrameNumber
            | Self::Image(..) => None,
        }
    }

    pub fn scratch(&self) -> Option<&ScratchRange> {
        if let Self::Scratch(range) | Self::Dense(range, _) = self { Some(range) } else { None }
    }
}

impl Argument {
    /// Bytes that are the same in every frame, for a value whose type Rust does not know.
    pub fn bytes(bytes: &[u8], alignment: u32) -> Self {
        Self(ArgumentKind::Constant { bytes: bytes.to_vec(), alignment: alignment.clamp(1, 256) })
    }

    /// The frame's value of this name, as its own numbers row by row. It must have been
    /// [set](crate::Link::set_value) before the work is made.
    pub fn frame_value(name: impl Into<String>) -> Self {
        Self(ArgumentKind::Value(name.into()))
    }

    /// The first of these values that the frame has, and otherwise `default`. It is converted to the type of `default`,
    /// and a frame is refused if it has another count of numbers.
    pub fn frame_value_or(names: impl IntoIterator<Item = impl Into<String>>, default: impl Into<Value>) -> Self {
        Self(ArgumentKind::ValueOr(names.into_iter().map(Into::into).collect(), default.into()))
    }

    /// The low 32 bits of the frame's number.
    pub fn frame_number() -> Self {
        Self(ArgumentKind::FrameNumber)
    }

    /// The kernel header's `pl_frame`: the frame's number, and all of its values by name.
    pub fn frame() -> Self {
        Self(ArgumentKind::Frame(FrameValues::default()))
    }

    /// The same, where a value named `SCOPE.NAME` is found as `NAME`, and an earlier scope's comes first. `defaults`
    /// stand in for the values that a frame lacks.
    pub fn frame_in(scopes: &[String], defaults: &[(String, Value)]) -> Self {
        let scopes = scopes.iter().map(|scope| format!("{scope}.")).collect();
        Self(ArgumentKind::Frame(FrameValues { scopes, defaults: defaults.to_vec() }))
    }
}

impl From<Plane> for Argument {
    fn from(plane: Plane) -> Self {
        Self(ArgumentKind::Described(plane))
    }
}

/// Raw arguments, for a kernel that does not use the kernel header.
impl Plane {
    /// The address of the used rectangle's first texel. It rules out `image` memory for this plane.
    pub fn pointer(self) -> Argument {
        Argument(ArgumentKind::Pointer(self))
    }

    /// A surface object over the whole mip level. It needs `image` memory.
    pub fn surface(self) -> Argument {
        Argument(ArgumentKind::Surface(self))
    }

    /// A texture object over the whole mip level, clamped, with coordinates in texels. It needs `image` memory.
    pub fn texture(self, filter: Filter) -> Argument {
        Argument(ArgumentKind::Texture(self, filter))
    }

    /// The bytes from one row to the next, as a `u32`. It goes with [`Plane::pointer`].
    pub fn pitch(self) -> Argument {
        Argument(ArgumentKind::Pitch(self))
    }

    /// The width of the used rectangle, as a `u32`.
    pub fn width(self) -> Argument {
        Argument(ArgumentKind::Width(self))
    }

    /// The height of the used rectangle, as a `u32`.
    pub fn height(self) -> Argument {
        Argument(ArgumentKind::Height(self))
    }
}

/// A plain argument that can change between frames. Each frame takes the value that it has when the frame begins.
///
/// It reaches kernels and shaders only. A [value](crate::Link::set_value) reaches every kind of work.
#[derive(Clone, Debug)]
pub struct Variable<T: ?Sized> {
    bytes: Arc<Mutex<Vec<u8>>>,
    alignment: u32,
    value: PhantomData<fn(&T)>,
}

impl<T: NoUninit> Variable<T> {
    /// A variable that starts as `value`.
    pub fn new(value: T) -> Self {
        let bytes = Arc::new(Mutex::new(bytemuck::bytes_of(&value).to_vec()));
        Self { bytes, alignment: align_of::<T>() as u32, value: PhantomData }
    }

    /// Sets the value for the frames to come.
    pub fn set(&self, value: T) {
        lock(&self.bytes).copy_from_slice(bytemuck::bytes_of(&value));
    }
}

impl Variable<[u8]> {
    /// A variable of a type that Rust does not know.
    pub fn from_bytes(bytes: &[u8], alignment: u32) -> Self {
        Self { bytes: Arc::new(Mutex::new(bytes.to_vec())), alignment: alignment.clamp(1, 256), value: PhantomData }
    }

    /// Sets the value for the frames to come. Its size cannot change.
    pub fn set_bytes(&self, bytes: &[u8]) -> Result<()> {
        let mut held = lock(&self.bytes);
        if held.len() != bytes.len() {
            return Err(Error::invalid(format!("the variable has {} bytes, not {}", held.len(), bytes.len())));
        }
        held.copy_from_slice(bytes);
        Ok(())
    }
}

impl<T: ?Sized> From<&Variable<T>> for Argument {
    fn from(variable: &Variable<T>) -> Self {
        Self(ArgumentKind::Variable { bytes: variable.bytes.clone(), alignment: variable.alignment })
    }
}

impl From<&Scratch> for Argument {
    fn from(scratch: &Scratch) -> Self {
        scratch.range(..).into()
    }
}

impl From<ScratchRange> for Argument {
    fn from(range: ScratchRange) -> Self {
        Self(ArgumentKind::Scratch(range))
    }
}
