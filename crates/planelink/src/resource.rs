//! What can be bound to a plane.

use std::{
    any::Any,
    ffi::c_void,
    fmt,
    sync::{Arc, Mutex, OnceLock},
};

use planelink_driver::{Filter, Handle};

use crate::{Format, Result, error::lock};

/// Memory on its way to the compute side: the arguments of [`import`](planelink_driver::ExternalMemory::import).
#[derive(Debug)]
#[non_exhaustive]
pub struct ExportedMemory {
    /// A new handle to it.
    pub handle: Handle,
    /// The size of the whole allocation.
    pub bytes: u64,
    /// Whether the allocation is a dedicated one.
    pub dedicated: bool,
}

/// The graphics side's half of a [`Resource`].
pub(crate) trait Object: Any + Send + Sync {
    fn export(&self) -> Result<ExportedMemory>;
}

/// The compute side's view of a shared [`Resource`]. What it lacks is 0 or null.
pub(crate) trait Import: Send + Sync {
    fn address(&self) -> u64;
    fn surface(&self) -> u64;
    fn array(&self) -> *mut c_void;
    fn texture(&self, filter: Filter) -> Result<u64>;
}

/// A texture or a buffer of any graphics API, ready to be bound to planes.
///
/// Clones share one set of cached views. Drop them all before destroying the texture, since drivers reuse handle
/// values; frames in flight keep what they need.
#[derive(Clone)]
pub struct Resource {
    pub(crate) shared: Arc<Backing>,
    /// The state before and after a frame, in the graphics side's own terms.
    pub(crate) states: [u64; 2],
}

/// The compute side's view, or why it could not be made.
type Imported = Result<Arc<dyn Import>, Arc<str>>;

pub(crate) struct Backing {
    /// It is dropped before the memory that it shows.
    pub import: Mutex<Option<Imported>>,
    pub facts: Facts,
    pub object: Box<dyn Object>,
    /// The application's own object, where one graphics API lies over another. It outlives our views of it.
    #[cfg_attr(not(all(windows, feature = "d3d12")), allow(dead_code))]
    pub owner: OnceLock<Box<dyn Any + Send + Sync>>,
    /// What wgpu or OpenGL knows it as, which can lie over `owner` in turn.
    #[cfg_attr(not(any(feature = "wgpu31", target_os = "linux")), allow(dead_code))]
    pub tracked: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Resource {
    pub(crate) fn new(object: impl Object, facts: Facts, states: [u64; 2]) -> Self {
        Self {
            shared: Arc::new(Backing {
                import: Mutex::new(None),
                facts,
                object: Box::new(object),
                owner: OnceLock::new(),
                tracked: OnceLock::new(),
            }),
            states,
        }
    }

    pub(crate) fn facts(&self) -> &Facts {
        &self.shared.facts
    }

    /// Whether a stream can reach its memory.
    pub(crate) fn is_imported(&self) -> bool {
        matches!(*lock(&self.shared.import), Some(Ok(_)))
    }

    /// The graphics side's own object, if it is a `T`.
    pub(crate) fn object<T: Object>(&self) -> Option<&T> {
        (&*self.shared.object as &dyn Any).downcast_ref()
    }
}

impl AsRef<Resource> for Resource {
    fn as_ref(&self) -> &Resource {
        self
    }
}

impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Resource").field(&self.facts().extent).finish()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    Image {
        format: Format,
        width: u32,
        height: u32,
    },
    /// With no pitch, rows are as wide as the plane.
    Linear {
        bytes: u64,
        pitch: Option<u32>,
    },
}

/// What survives a shader's access to a texture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fidelity {
    Nothing,
    Values,
    Bits,
}

/// How a shader or an inline kernel looks at an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ViewKind {
    /// As a storage image, and otherwise as a sampled one.
    pub storage: bool,
    /// As raw bits, and otherwise as values.
    pub integer: bool,
}

/// The views that a shader can have of an image. Each pair is for values, and then for bits.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Views {
    pub sampled: [bool; 2],
    pub loaded: [bool; 2],
    pub stored: [bool; 2],
}

impl Views {
    /// The fastest that keeps values, or also bits. A storage view needs the image in the general layout.
    pub fn for_reading(self, needs_bits: bool, may_be_storage: bool) -> Option<ViewKind> {
        let storage = || Self::first(self.loaded, true, needs_bits).filter(|_| may_be_storage);
        Self::first(self.sampled, false, needs_bits).or_else(storage)
    }

    pub fn for_writing(self, needs_bits: bool) -> Option<ViewKind> {
        Self::first(self.stored, true, needs_bits)
    }

    fn first([values, bits]: [bool; 2], storage: bool, needs_bits: bool) -> Option<ViewKind> {
        let integer = needs_bits || !values;
        (bits || !integer).then_some(ViewKind { storage, integer })
    }
}

/// What a resource's usage allows, in terms that no graphics API owns.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts {
    pub extent: Extent,
    /// An inline kernel can have it as a surface.
    pub surface: bool,
    /// An inline kernel can have it as a texture.
    pub sampled: bool,
    /// Where an inline kernel finds a buffer, or 0.
    pub address: u64,
    /// A shader can have the buffer as a storage block.
    pub storage_block: bool,
    pub views: Views,
    /// A link made it, so no graphics API that lies over the link's own knows of it.
    #[cfg_attr(all(windows, not(feature = "wgpu31")), allow(dead_code, reason = "only OpenGL and wgpu ask"))]
    pub is_private: bool,
    pub exportable: bool,
    pub colour_attachment: bool,
    pub shader_read: Fidelity,
    pub shader_write: Fidelity,
    pub transfer_read: bool,
    pub transfer_write: bool,
    /// Its texels are floats, but only those from 0 to 1 may be written.
    pub unit_range: bool,
}

impl Facts {
    /// A resource that allows nothing.
    pub fn new(extent: Extent) -> Self {
        Self {
            extent,
            surface: false,
            sampled: false,
            address: 0,
            storage_block: false,
            views: Views::default(),
            is_private: false,
            exportable: false,
            colour_attachment: false,
            shader_read: Fidelity::Nothing,
            shader_write: Fidelity::Nothing,
            transfer_read: false,
            transfer_write: false,
            unit_range: false,
        }
    }
}
