//! Tiled 2D images, and the surface and texture objects through which kernels reach them.

use std::ffi::c_void;
use std::sync::Arc;

use crate::raw::{self, Object};
use crate::{Api, Context, Error, ExternalMemory, Result};

/// The type of one channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Element {
    U8,
    U16,
    U32,
    I8,
    I16,
    I32,
    F16,
    F32,
}

impl Element {
    /// Its size in bytes.
    pub fn bytes(self) -> u32 {
        self.facts().0
    }

    /// Bytes, the array format, and HIP's channel kind.
    fn facts(self) -> (u32, u32, u32) {
        match self {
            Self::U8 => (1, raw::FORMAT_U8, raw::HIP_CHANNEL_UNSIGNED),
            Self::U16 => (2, raw::FORMAT_U16, raw::HIP_CHANNEL_UNSIGNED),
            Self::U32 => (4, raw::FORMAT_U32, raw::HIP_CHANNEL_UNSIGNED),
            Self::I8 => (1, raw::FORMAT_I8, raw::HIP_CHANNEL_SIGNED),
            Self::I16 => (2, raw::FORMAT_I16, raw::HIP_CHANNEL_SIGNED),
            Self::I32 => (4, raw::FORMAT_I32, raw::HIP_CHANNEL_SIGNED),
            Self::F16 => (2, raw::FORMAT_F16, raw::HIP_CHANNEL_FLOAT),
            Self::F32 => (4, raw::FORMAT_F32, raw::HIP_CHANNEL_FLOAT),
        }
    }
}

/// The size, format and uses of an [`Array`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArrayShape {
    width: u32,
    height: u32,
    element: Element,
    channels: u32,
    surface: bool,
    colour_attachment: bool,
}

impl ArrayShape {
    /// An image with 1, 2 or 4 channels.
    pub fn new(width: u32, height: u32, element: Element, channels: u32) -> Self {
        Self { width, height, element, channels, surface: false, colour_attachment: false }
    }

    /// Whether a [`Surface`] will be made of it.
    #[must_use]
    pub fn surface(self, surface: bool) -> Self {
        Self { surface, ..self }
    }

    /// Whether the graphics API created the imported image as a colour attachment.
    #[must_use]
    pub fn colour_attachment(self, colour_attachment: bool) -> Self {
        Self { colour_attachment, ..self }
    }

    fn desc(&self, call: &'static str) -> Result<raw::ArrayDesc> {
        let Self { width, height, channels, .. } = *self;
        if width == 0 || height == 0 || ![1, 2, 4].contains(&channels) {
            let why = format!("an array cannot be {width}x{height} with {channels} channels; it takes 1, 2 or 4");
            return Err(Error::refused(call, why));
        }
        let (format, flags) = (self.element.facts().1, if self.surface { raw::ARRAY_SURFACE } else { 0 });
        Ok(raw::ArrayDesc { width: width as usize, height: height as usize, depth: 0, format, channels, flags })
    }
}

/// A tiled 2D image, allocated here or mapped from an import. Clones share it.
#[derive(Clone, Debug)]
pub struct Array(Arc<Storage>);

#[derive(Debug)]
struct Storage {
    context: Context,
    raw: Object,
    shape: ArrayShape,
    mipmap: Option<Mipmap>,
}

/// Imports are mapped as mipmapped arrays, of which ours is the only level.
#[derive(Debug)]
struct Mipmap {
    memory: ExternalMemory,
    raw: Object,
}

impl Array {
    /// Allocates an array with undefined contents.
    pub fn new(context: &Context, shape: &ArrayShape) -> Result<Self> {
        let desc = shape.desc(context.functions().array_create.name())?;
        // SAFETY: both pointers are valid for the call.
        let raw = context.create(|functions, raw| unsafe { functions.array_create(raw, &desc) })?;
        Ok(Self(Arc::new(Storage { context: context.clone(), raw, shape: *shape, mipmap: None })))
    }

    /// # Safety
    /// `import` is the handle of `memory`, which holds an image of this shape.
    pub(crate) unsafe fn map(memory: &ExternalMemory, import: Object, shape: &ArrayShape) -> Result<Self> {
        let context = memory.context();
        let mut array = shape.desc("map an image")?;
        let raw = if context.api() == Api::Hip {
            let (bytes, _, channel_kind) = shape.element.facts();
            let desc = raw::HipExternalMipmapDesc {
                offset: 0,
                channel_bits: [0, 1, 2, 3].map(|channel| if channel < shape.channels { bytes as i32 * 8 } else { 0 }),
                channel_kind,
                extent: [array.width, array.height, 0],
                flags: array.flags,
                levels: 1,
            };
            // SAFETY: the caller vouches for the import and the shape.
            context.create(|functions, raw| unsafe { functions.hip_map_mipmap(raw, import, &desc) })?
        } else {
            array.flags |= if shape.colour_attachment { raw::CUDA_ARRAY_COLOUR_ATTACHMENT } else { 0 };
            let desc = raw::CudaExternalMipmapDesc { array, levels: 1, ..Default::default() };
            // SAFETY: the caller vouches for the import and the shape.
            context.create(|functions, raw| unsafe { functions.cuda_map_mipmap(raw, import, &desc) })?
        };
        let mipmap = Mipmap { memory: memory.clone(), raw };
        // SAFETY: the mipmapped array is alive and has one level.
        let raw = context.create(|functions, level| unsafe { functions.mipmap_level(level, mipmap.raw, 0) })?;
        Ok(Self(Arc::new(Storage { context: context.clone(), raw, shape: *shape, mipmap: Some(mipmap) })))
    }

    /// The `CUarray` or `hipArray_t`.
    pub fn raw(&self) -> *mut c_void {
        self.0.raw.0
    }

    pub(crate) fn context(&self) -> &Context {
        &self.0.context
    }

    fn resource(&self) -> raw::ResourceDesc {
        raw::ResourceDesc { kind: raw::RESOURCE_ARRAY, array: self.0.raw, ..Default::default() }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        // CUDA's level belongs to its mipmapped array. HIP's is a view of its own, which would keep the import alive.
        if self.mipmap.is_none() || self.context.api() == Api::Hip {
            // SAFETY: the array is ours, and its surfaces and textures have gone.
            self.context.release(|functions| unsafe { functions.array_destroy(self.raw) });
        }
    }
}

impl Drop for Mipmap {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing refers to its level any more.
        self.memory.context().release(|functions| unsafe { functions.mipmap_destroy(self.raw) });
    }
}

/// A kernel's handle for reading and writing an array's raw texels. It keeps the array alive.
#[derive(Debug)]
pub struct Surface {
    array: Array,
    raw: u64,
}

impl Surface {
    /// The array must have been shaped with [`ArrayShape::surface`].
    pub fn new(array: &Array) -> Result<Self> {
        let context = array.context();
        if !array.0.shape.surface {
            return Err(Error::refused("create a surface", "the array was not made for it; shape it with `surface`"));
        }
        let hip = raw::HipResourceDesc { kind: raw::RESOURCE_ARRAY, array: array.0.raw, ..Default::default() };
        // SAFETY: the array is alive, and each function gets its own descriptor.
        let raw = context.create(|functions, raw| unsafe {
            match context.api() {
                Api::Hip => functions.hip_surface_create(raw, &hip),
                _ => functions.cuda_surface_create(raw, &array.resource()),
            }
        })?;
        Ok(Self { array: array.clone(), raw })
    }

    /// The surface object, to pass to a kernel.
    pub fn raw(&self) -> u64 {
        self.raw
    }
}

impl Drop for Surface {
    fn drop(&mut self) {
        // SAFETY: the object is ours.
        self.array.context().release(|functions| unsafe { functions.surface_destroy(self.raw) });
    }
}

/// How a [`Texture`] reads between texels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Filter {
    /// The nearest texel.
    Nearest,
    /// Bilinear. Not for 32-bit integers.
    Linear,
}

/// A kernel's handle for sampling an array. It keeps the array alive.
///
/// Coordinates are in texels and clamped. Integers of 8 and 16 bits read as normalised floats, and those of 32 bits
/// as integers.
#[derive(Debug)]
pub struct Texture {
    array: Array,
    raw: u64,
}

impl Texture {
    /// Makes a texture object.
    pub fn new(array: &Array, filter: Filter) -> Result<Self> {
        let integer = matches!(array.0.shape.element, Element::U32 | Element::I32);
        if integer && filter == Filter::Linear {
            return Err(Error::refused("create a texture", "32-bit integers cannot be filtered; use `Nearest`"));
        }
        let sampling = raw::TextureDesc {
            address_mode: [raw::ADDRESS_CLAMP; 3],
            filter: if filter == Filter::Linear { raw::FILTER_LINEAR } else { raw::FILTER_NEAREST },
            flags: if integer { raw::TEXTURE_READ_AS_INTEGER } else { 0 },
            ..Default::default()
        };
        // SAFETY: the array is alive, and the view is optional.
        let raw = array.context().create(|functions, raw| unsafe {
            functions.texture_create(raw, &array.resource(), &sampling, std::ptr::null())
        })?;
        Ok(Self { array: array.clone(), raw })
    }

    /// The texture object, to pass to a kernel.
    pub fn raw(&self) -> u64 {
        self.raw
    }
}

impl Drop for Texture {
    fn drop(&mut self) {
        // SAFETY: the object is ours.
        self.array.context().release(|functions| unsafe { functions.texture_destroy(self.raw) });
    }
}
