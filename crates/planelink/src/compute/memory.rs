//! The compute side's views of graphics memory.

use std::{ffi::c_void, sync::OnceLock};

use planelink_driver::{
    Array, ArrayShape, Context, DeviceBuffer, Element, ExternalMemory, Filter, HostRegistration, MappedBuffer, Surface,
    Texture,
};

use crate::{
    Format, Result,
    format::Encoding,
    graphics::{Buffer, GraphicsSide, Object, Placement},
    plane::Footprint,
    resource::{Extent, Facts},
};

fn import(context: &Context, object: &dyn Object) -> Result<ExternalMemory> {
    let exported = object.export()?;
    // SAFETY: the handle, its size and its dedicated flag come from the allocation itself, on the same GPU.
    Ok(unsafe { ExternalMemory::import(context, exported.handle, exported.bytes, exported.dedicated) }?)
}

/// A shared texture or buffer, imported.
pub(crate) enum Import {
    Image { textures: [OnceLock<Texture>; 2], surface: Surface, array: Array },
    Linear(MappedBuffer),
}

impl Import {
    pub fn new(context: &Context, object: &dyn Object, facts: &Facts) -> Result<Self> {
        let memory = import(context, object)?;
        match facts.extent {
            Extent::Linear { bytes, .. } => Ok(Self::Linear(memory.map_buffer(0, bytes)?)),
            Extent::Image { format, width, height } => {
                let (element, channels) = array_format(format);
                let shape = ArrayShape::new(width, height, element, channels);
                // SAFETY: the memory is dedicated to an image of this size and texel size, with one level.
                let array =
                    unsafe { memory.map_array(&shape.surface(true).colour_attachment(facts.colour_attachment)) }?;
                Ok(Self::Image { textures: Default::default(), surface: Surface::new(&array)?, array })
            }
        }
    }

    pub fn address(&self) -> u64 {
        if let Self::Linear(buffer) = self { buffer.address() } else { 0 }
    }

    pub fn surface(&self) -> u64 {
        if let Self::Image { surface, .. } = self { surface.raw() } else { 0 }
    }

    pub fn array(&self) -> *mut c_void {
        if let Self::Image { array, .. } = self { array.raw() } else { std::ptr::null_mut() }
    }

    pub fn texture(&self, filter: Filter) -> Result<u64> {
        let Self::Image { textures, array, .. } = self else { return Ok(0) };
        let cached = &textures[usize::from(filter == Filter::Linear)];
        if let Some(texture) = cached.get() {
            return Ok(texture.raw());
        }
        let texture = Texture::new(array, filter)?;
        Ok(cached.get_or_init(|| texture).raw())
    }
}

fn array_format(format: Format) -> (Element, u32) {
    let element = match format.encoding() {
        Encoding::Unorm8 | Encoding::Srgb8 => Element::U8,
        Encoding::Unorm16 => Element::U16,
        Encoding::Snorm16 => Element::I16,
        Encoding::Float16 => Element::F16,
        Encoding::Float32 => Element::F32,
        Encoding::Uint32 | Encoding::Rgb10A2 | Encoding::Rg11B10 | Encoding::Unorm24 => return (Element::U32, 1),
    };
    (element, format.channels())
}

/// Who reads and writes a plane's copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StagingKind {
    Inline,
    /// A stream, which imports it.
    Shared,
    /// A host callback.
    Host,
    /// A stream, which copies it on to memory of its own.
    HostForStream,
}

/// One copy of a plane in linear memory. The compute side's views come first, so that they are dropped first.
pub(crate) struct Staging {
    imported: Option<MappedBuffer>,
    device_copy: Option<DeviceBuffer>,
    _pinned: Option<HostRegistration>,
    pub buffer: Box<dyn Buffer>,
    pub footprint: Footprint,
    pub kind: StagingKind,
}

impl Staging {
    pub fn new(
        kind: StagingKind,
        footprint: Footprint,
        graphics: &dyn GraphicsSide,
        context: Option<&Context>,
    ) -> Result<Self> {
        let placement = match kind {
            StagingKind::Inline => Placement::Private,
            StagingKind::Shared => Placement::Shared,
            StagingKind::Host | StagingKind::HostForStream => Placement::Host,
        };
        let buffer = graphics.create_buffer(footprint.bytes, placement)?;
        let mut staging = Self { imported: None, device_copy: None, _pinned: None, buffer, footprint, kind };
        match (kind, context) {
            (StagingKind::Shared, Some(context)) => {
                staging.imported = Some(import(context, &*staging.buffer)?.map_buffer(0, footprint.bytes)?);
            }
            (StagingKind::HostForStream, Some(context)) => {
                staging.device_copy = Some(DeviceBuffer::new(context, footprint.bytes)?);
                // SAFETY: the range is the buffer's own mapping, which outlives the registration.
                let pinned =
                    unsafe { HostRegistration::new(context, staging.buffer.mapped(), footprint.bytes as usize) };
                staging._pinned = pinned.inspect_err(|error| log::info!("host copies will be slower: {error}")).ok();
            }
            _ => {}
        }
        Ok(staging)
    }

    /// Where a kernel finds it.
    pub fn address(&self) -> u64 {
        match (&self.imported, &self.device_copy) {
            (Some(imported), _) => imported.address(),
            (_, Some(copy)) => copy.address(),
            _ => self.buffer.address(),
        }
    }
}
