//! What a capture says about a launch. These types are the JSON of `docs/capture-format.md`.

use std::fmt;

use planelink_driver::Api;
use serde::{Deserialize, Serialize};

use crate::error::refused;
use crate::{Result, Shape};

/// One kernel launch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Launch {
    /// The kernel's name in its module.
    pub kernel: String,
    /// The API that the program called: `cuda` or `hip`. A launch of any other can be read and compared, but not run.
    pub api: String,
    /// The name of the compute device, if known.
    pub compute_device: Option<String>,
    /// The ID of the process that made it.
    pub process: u32,
    /// The stream's handle in that process.
    pub stream: u64,
    /// How many launches the program made before it, captured or not.
    pub ordinal: u64,
    /// The module, as the program gave it to the driver.
    pub module: Blob,
    /// Blocks in each dimension.
    pub grid: [u32; 3],
    /// Threads of a block in each dimension.
    pub block: [u32; 3],
    /// Bytes of dynamic shared memory.
    pub shared_bytes: u32,
    /// By `CUlaunchAttributeID`.
    pub attributes: Vec<Attribute>,
    /// By `CUfunction_attribute`.
    pub function_attributes: Vec<Attribute>,
    /// The arguments, packed as the parameters lie.
    #[serde(with = "hex")]
    pub arguments: Vec<u8>,
    /// Where each argument lies, if known.
    pub parameters: Option<Vec<Parameter>>,
    /// The addresses and handles among the arguments.
    pub references: Vec<Reference>,
    /// The memory that it can reach.
    pub buffers: Vec<Buffer>,
    /// The textures and surfaces that it can reach.
    pub objects: Vec<Object>,
    /// Why it did not run to its end.
    pub failure: Option<String>,
    /// Why it cannot be replayed.
    pub obstacle: Option<String>,
    /// What else is missing or was assumed.
    pub notes: Vec<String>,
}

/// Bytes that a capture holds. See [`Capture::read`](crate::Capture::read).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub(crate) size: u64,
    /// Where each chunk's record is. A capture stores equal chunks once, so equal blobs have equal lists.
    pub(crate) chunks: Vec<u64>,
}

impl Blob {
    pub(crate) const EMPTY: Self = Self { size: 0, chunks: Vec::new() };

    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }
}

/// A setting of a launch or of its function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attribute {
    /// CUDA's number for it.
    pub id: u32,
    /// Its value, as 32-bit words.
    pub value: Vec<u32>,
}

impl Attribute {
    pub(crate) const COOPERATIVE: u32 = 2;
    pub(crate) const CLUSTER: u32 = 4;

    pub(crate) fn is_cooperative(&self) -> bool {
        self.id == Self::COOPERATIVE && self.value[0] != 0
    }

    pub(crate) fn is_clustered(&self) -> bool {
        self.id == Self::CLUSTER && self.value.iter().any(|&side| side > 1)
    }
}

/// Where an argument lies among the packed arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Parameter {
    /// Bytes from the start.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
}

/// Eight bytes of the arguments that name something captured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reference {
    /// Bytes from the start of the arguments.
    pub offset: u32,
    /// What they name.
    pub target: Target,
}

/// What a [`Reference`] names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Target {
    /// An address in, or just outside, one of [`Launch::buffers`].
    Buffer(usize),
    /// The handle of one of [`Launch::objects`].
    Object(usize),
}

/// A whole allocation, a module's variable, or one level of an array.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Buffer {
    /// How it was first reached.
    pub origin: Origin,
    /// What kind of memory it is.
    pub storage: Storage,
    /// Its size in bytes.
    pub size: u64,
    /// Whether it holds addresses or handles of what was captured, before or after.
    pub holds_addresses: bool,
    /// Its bytes before the launch.
    pub before: Option<Blob>,
    /// Its bytes after the launch.
    pub after: Option<Blob>,
}

impl Buffer {
    pub(crate) fn new(origin: Origin, storage: Storage, size: u64) -> Self {
        Self { origin, storage, size, holds_addresses: false, before: None, after: None }
    }

    /// Its device address, unless it is an array.
    pub fn address(&self) -> Option<u64> {
        match self.storage {
            Storage::Device { address } | Storage::Host { address } | Storage::Global { address, .. } => Some(address),
            Storage::Array { .. } => None,
        }
    }

    /// Its shape, if it is an array.
    pub fn shape(&self) -> Option<Shape> {
        if let Storage::Array { shape, .. } = self.storage { Some(shape) } else { None }
    }

    /// Whether the launch changed it, if both sides were captured.
    pub fn changed(&self) -> Option<bool> {
        Some(self.before.as_ref()? != self.after.as_ref()?)
    }
}

/// The way to a buffer, which stays the same from run to run while addresses do not.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Origin {
    /// From the arguments, at this offset.
    Argument(u32),
    /// As the module's variable of this name.
    Global(String),
    /// From an earlier buffer, at this offset.
    Buffer(usize, u64),
    /// From nothing: it is the program's live allocation of this rank, oldest first.
    Allocation(usize),
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Argument(offset) => write!(out, "argument at +{offset}"),
            Self::Global(name) => write!(out, "global {name}"),
            Self::Buffer(buffer, offset) => write!(out, "pointer at +{offset:#x} of buffer {buffer}"),
            Self::Allocation(rank) => write!(out, "allocation {rank}"),
        }
    }
}

/// A kind of memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Storage {
    /// Linear memory on the device, or managed memory.
    #[non_exhaustive]
    Device {
        /// Where it starts.
        address: u64,
    },
    /// Host memory that the device can address.
    #[non_exhaustive]
    Host {
        /// Where it starts.
        address: u64,
    },
    /// A module's variable.
    #[non_exhaustive]
    Global {
        /// Where it starts.
        address: u64,
        /// Its symbol.
        name: String,
    },
    /// One level of an array, as tightly packed rows. The levels of an array are consecutive buffers.
    #[non_exhaustive]
    Array {
        /// This level's shape.
        shape: Shape,
        /// Which level it is, if the array is mipmapped.
        level: Option<u32>,
    },
}

/// A texture or surface object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Object {
    /// The value by which the kernel knows it.
    pub handle: u64,
    /// The memory that it shows.
    pub resource: Resource,
    /// The words of `CUDA_TEXTURE_DESC` up to the border colour; none for a surface.
    pub(crate) sampler: Option<[u32; 14]>,
    /// The words of `CUDA_RESOURCE_VIEW_DESC` up to the last layer.
    pub(crate) view: Option<[u32; 12]>,
}

impl Object {
    /// Whether it is a surface, and not a texture.
    pub fn is_surface(&self) -> bool {
        self.sampler.is_none()
    }
}

/// The memory behind an [`Object`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Resource {
    /// The array whose first level is this one of [`Launch::buffers`].
    Array(usize),
    /// Linear memory in a buffer.
    #[non_exhaustive]
    Linear {
        /// Where it starts.
        address: u64,
        /// Its texels. The height is zero unless it is pitched.
        shape: Shape,
        /// Bytes from one row to the next.
        pitch: u64,
    },
}

/// What became of a program's launches.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// How many the capture holds.
    pub captured: u64,
    /// How many the program made, whether selected or not.
    pub seen: u64,
    /// How many times it launched a graph.
    pub graph_launches: u64,
    /// How many of those were entered, so that their kernels are among the launches seen.
    #[serde(default)]
    pub entered_graph_launches: u64,
    /// Those that were selected but could not be captured.
    pub skipped: Vec<Skipped>,
    /// Why capturing stopped early, such as a full disk.
    pub stopped: Option<String>,
}

/// Launches of one kernel that could not be captured, for one reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skipped {
    /// The kernel's name.
    pub kernel: String,
    /// Why not.
    pub reason: String,
    /// How many.
    pub count: u64,
}

/// What [`Launch::api`] says for a driver.
pub(crate) fn api_name(api: Api) -> String {
    if api == Api::Hip { "hip" } else { "cuda" }.into()
}

impl Launch {
    pub(crate) fn new(kernel: String, api: Api) -> Self {
        Self {
            kernel,
            api: api_name(api),
            compute_device: None,
            process: 0,
            stream: 0,
            ordinal: 0,
            module: Blob::EMPTY,
            grid: [0; 3],
            block: [0; 3],
            shared_bytes: 0,
            attributes: Vec::new(),
            function_attributes: Vec::new(),
            arguments: Vec::new(),
            parameters: None,
            references: Vec::new(),
            buffers: Vec::new(),
            objects: Vec::new(),
            failure: None,
            obstacle: None,
            notes: Vec::new(),
        }
    }

    /// The API whose driver runs it, or why it cannot be run.
    pub(crate) fn runnable(&self) -> Result<Api> {
        match (&*self.api, &self.obstacle) {
            (_, Some(obstacle)) => Err(refused!("this launch cannot be run: {obstacle}")),
            ("cuda", _) => Ok(Api::Cuda),
            ("hip", _) => Ok(Api::Hip),
            (other, _) => Err(refused!("running a launch of the API `{other}` needs a newer planelink")),
        }
    }

    /// The eight bytes at an offset of the arguments.
    pub fn word(&self, offset: u32) -> Option<u64> {
        Some(u64::from_le_bytes(*self.arguments.get(offset as usize..)?.first_chunk()?))
    }
}

/// Text from outside, made fit for a capture and a terminal.
pub(crate) fn printable(text: &[u8]) -> String {
    String::from_utf8_lossy(text).replace(char::is_control, " ")
}
