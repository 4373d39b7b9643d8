//! The compute side's views of graphics memory.

use std::{
    ffi::c_void,
    sync::{Arc, OnceLock},
};

use planelink_driver::{
    Array, ArrayShape, Context, Element, ExternalMemory, Filter, HostRegistration, MappedBuffer, Surface, Texture,
};

use crate::{
    Format, Result,
    format::Encoding,
    plan::{Staging, StagingKind},
    resource::{Backing, Extent, Import, Object},
};

fn import(context: &Context, object: &dyn Object) -> Result<ExternalMemory> {
    let exported = object.export()?;
    // SAFETY: the handle, its size and its dedicated flag come from the allocation itself, on the same GPU.
    Ok(unsafe { ExternalMemory::import(context, exported.handle, exported.bytes, exported.dedicated) }?)
}

enum Imported {
    Image { textures: [OnceLock<Texture>; 2], surface: Surface, array: Array },
    Linear(MappedBuffer),
}

/// Imports a shared texture or buffer.
pub(crate) fn import_resource(context: &Context, Backing { object, facts, .. }: &Backing) -> Result<Arc<dyn Import>> {
    let memory = import(context, &**object)?;
    Ok(Arc::new(match facts.extent {
        Extent::Linear { bytes, .. } => Imported::Linear(memory.map_buffer(0, bytes)?),
        Extent::Image { format, width, height } => {
            let (element, channels) = array_format(format);
            let shape = ArrayShape::new(width, height, element, channels);
            // SAFETY: the memory is dedicated to an image of this size and texel size, with one level.
            let array = unsafe { memory.map_array(&shape.surface(true).colour_attachment(facts.colour_attachment)) }?;
            Imported::Image { textures: Default::default(), surface: Surface::new(&array)?, array }
        }
    }))
}

impl Import for Imported {
    fn address(&self) -> u64 {
        if let Self::Linear(buffer) = self { buffer.address() } else { 0 }
    }

    fn surface(&self) -> u64 {
        if let Self::Image { surface, .. } = self { surface.raw() } else { 0 }
    }

    fn array(&self) -> *mut c_void {
        if let Self::Image { array, .. } = self { array.raw() } else { std::ptr::null_mut() }
    }

    fn texture(&self, filter: Filter) -> Result<u64> {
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

/// Gives a stream its view of a plane's copy, if that is of a kind that a stream uses.
pub(crate) fn attach(staging: &mut Staging, context: &Context) -> Result<()> {
    let bytes = staging.footprint.bytes;
    match staging.kind {
        StagingKind::Shared => {
            let imported = import(context, &*staging.buffer)?.map_buffer(0, bytes)?;
            staging.attach(imported.address(), imported);
        }
        StagingKind::HostForStream => {
            let copy = super::stream::stream_scratch(context, bytes, None)?;
            // SAFETY: the range is the buffer's own mapping, which outlives what is attached to it.
            let pinned = unsafe { HostRegistration::new(context, staging.buffer.mapped(), bytes as usize) };
            let pinned = pinned.inspect_err(|error| log::info!("host copies will be slower: {error}")).ok();
            staging.attach(copy.address(), (copy, pinned));
        }
        StagingKind::Inline | StagingKind::Host => {}
    }
    Ok(())
}
