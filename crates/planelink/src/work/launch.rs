//! Kernel launches and their arguments, as the caller describes them.

use std::{
    fmt,
    marker::PhantomData,
    sync::{Arc, Mutex, OnceLock},
};

use bytemuck::NoUninit;
use planelink_driver::{Code, DeviceBuffer, Filter};

use crate::{Error, Plane, Result, error::lock, graphics::Buffer};

/// Compiled kernels: PTX, a cubin, a fatbin, or an AMD code object or bundle.
#[derive(Clone)]
pub struct Module(pub(crate) Arc<Code>);

impl Module {
    /// Recognises and copies a module. No driver sees it until it is part of some work.
    pub fn new(bytes: impl AsRef<[u8]>) -> Result<Self> {
        Code::new(bytes.as_ref()).map(|code| Self(Arc::new(code))).map_err(|error| Error::invalid(error.to_string()))
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Module").field(&self.0.kind()).finish()
    }
}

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
    pub(crate) arguments: Vec<ArgumentKind>,
}

impl Launch {
    /// A launch of `entry` in one block of 32 by 8 threads, with no arguments.
    pub fn new(module: &Module, entry: impl Into<String>) -> Self {
        let (module, entry) = (module.clone(), entry.into());
        Self { module, entry, grid: Grid::Blocks([1; 3]), block: [32, 8, 1], shared_bytes: 0, arguments: Vec::new() }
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

    /// Appends an argument. Several in a row can fill one struct parameter.
    #[must_use]
    pub fn argument(mut self, argument: impl Into<Argument>) -> Self {
        self.arguments.push(argument.into().0);
        self
    }

    /// Appends a plain value that is the same in every frame.
    #[must_use]
    pub fn value<T: NoUninit>(self, value: T) -> Self {
        self.argument(&Variable::new(value))
    }
}

/// An argument of a kernel. A [`Plane`] itself becomes the kernel header's `pl_plane`, which suits every route.
#[derive(Clone, Debug)]
pub struct Argument(ArgumentKind);

#[derive(Clone, Debug)]
pub(crate) enum ArgumentKind {
    Described(Plane),
    Pointer(Plane),
    Surface(Plane),
    Texture(Plane, Filter),
    Pitch(Plane),
    Width(Plane),
    Height(Plane),
    Scratch(Scratch),
    Value { bytes: Arc<Mutex<Vec<u8>>>, alignment: u32 },
}

impl Argument {
    /// Bytes that are the same in every frame, for a value whose type Rust does not know.
    pub fn bytes(bytes: &[u8], alignment: u32) -> Self {
        Self(ArgumentKind::Value { bytes: Arc::new(Mutex::new(bytes.to_vec())), alignment: alignment.clamp(1, 256) })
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
        let mut own = lock(&self.bytes);
        if own.len() != bytes.len() {
            return Err(Error::invalid(format!("the variable has {} bytes, not {}", own.len(), bytes.len())));
        }
        own.copy_from_slice(bytes);
        Ok(())
    }
}

impl<T: ?Sized> From<&Variable<T>> for Argument {
    fn from(variable: &Variable<T>) -> Self {
        Self(ArgumentKind::Value { bytes: variable.bytes.clone(), alignment: variable.alignment })
    }
}

/// GPU memory that only kernels see, passed to them as a pointer: weights, history, or results between launches.
///
/// It keeps its contents from frame to frame, and belongs to the first link whose work uses it.
#[derive(Clone)]
pub struct Scratch(pub(crate) Arc<ScratchState>);

pub(crate) struct ScratchState {
    pub bytes: u64,
    /// What it starts with, until it has been placed.
    pub contents: Mutex<Option<Vec<u8>>>,
    /// The link that placed it, and where.
    pub placed: OnceLock<(u64, ScratchMemory)>,
}

pub(crate) enum ScratchMemory {
    Inline(Box<dyn Buffer>),
    Stream(DeviceBuffer),
}

impl Scratch {
    /// `bytes` of zeros.
    pub fn zeroed(bytes: u64) -> Self {
        Self(Arc::new(ScratchState { bytes, contents: Mutex::new(None), placed: OnceLock::new() }))
    }

    /// A copy of `contents`.
    pub fn with_contents(contents: &[u8]) -> Self {
        let scratch = Self::zeroed(contents.len() as u64);
        *lock(&scratch.0.contents) = Some(contents.to_vec());
        scratch
    }

    pub(crate) fn address(&self) -> u64 {
        match self.0.placed.get() {
            Some((_, ScratchMemory::Inline(buffer))) => buffer.address(),
            Some((_, ScratchMemory::Stream(buffer))) => buffer.address(),
            None => 0,
        }
    }
}

impl fmt::Debug for Scratch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scratch").field("bytes", &self.0.bytes).finish_non_exhaustive()
    }
}

impl From<&Scratch> for Argument {
    fn from(scratch: &Scratch) -> Self {
        Self(ArgumentKind::Scratch(scratch.clone()))
    }
}
