//! wgpu's textures and buffers, ready to be bound to planes.

use std::{
    iter::{empty, once},
    ops::Range,
};

use wgpu::{BufferUsages, TextureUsages as Usage, TextureUses as State};

use super::{
    Device, Vulkan,
    clearing::{self, Read},
    shadow_copies, wgpu,
};
use crate::{Error, Format, Resource, Result, resource::Extent};

/// One mip level of one layer of a wgpu texture, which it keeps alive.
#[derive(Clone, Debug)]
pub struct Texture {
    resource: Resource,
    format: Format,
    size: [u32; 2],
}

/// A range of a wgpu buffer, which it keeps alive.
#[derive(Clone, Debug)]
pub struct Buffer {
    resource: Resource,
    bytes: u64,
}

/// One mip level of one layer.
#[derive(PartialEq)]
pub(super) struct Part {
    pub texture: wgpu::Texture,
    pub mip_level: u32,
    pub layer: u32,
}

impl Part {
    pub fn as_image_copy(&self) -> wgpu::TexelCopyTextureInfo<'_> {
        let origin = wgpu::Origin3d { x: 0, y: 0, z: self.layer };
        wgpu::TexelCopyTextureInfo { mip_level: self.mip_level, origin, ..self.texture.as_image_copy() }
    }

    fn transition(&self, state: State) -> wgpu::TextureTransition<&wgpu::Texture> {
        let Self { texture, mip_level, layer } = self;
        let selector = wgpu::wgt::TextureSelector { mips: *mip_level..mip_level + 1, layers: *layer..layer + 1 };
        wgpu::TextureTransition { texture, selector: Some(selector), state }
    }
}

/// What wgpu knows a [`Resource`] as. With a shadow copy, that is what the resource's raw handle names.
pub(super) enum Tracked {
    Texture {
        part: Part,
        /// The state that every frame finds it in, and leaves it in.
        state: State,
        /// Only an attachment can be discarded, and need clearing again.
        read_each_frame: Option<Read>,
        shadow_copy: Option<wgpu::Texture>,
    },
    Buffer {
        buffer: wgpu::Buffer,
        range: Range<u64>,
        shadow_copy: Option<wgpu::Buffer>,
    },
}

pub(super) fn destroyed() -> Error {
    Error::invalid("the wgpu texture or buffer is invalid, or has been destroyed")
}

/// wgpu returns a surface's texture to the presenting state between its commands and ours.
pub(super) fn foreign_texture() -> Error {
    Error::unavailable("a surface's or an imported texture cannot be a plane's; draw one into it")
}

pub(super) fn no_such_format(texture: &wgpu::Texture) -> Error {
    Error::unavailable(format!("a plane cannot have the format {:?}", texture.format()))
}

impl Tracked {
    pub fn of(resource: &Resource) -> Option<&Self> {
        resource.shared.tracked.get()?.downcast_ref()
    }

    fn attach_to(self, resource: &Resource) {
        resource.shared.tracked.get_or_init(|| Box::new(self));
    }

    fn is_alive_on<Api: wgpu::hal::Api>(&self) -> bool {
        // SAFETY: the guards are dropped at once.
        unsafe {
            match self {
                Self::Texture { part, .. } => part.texture.as_hal::<Api>().is_some(),
                Self::Buffer { buffer, .. } => buffer.as_hal::<Api>().is_some(),
            }
        }
    }

    pub fn check_alive(&self) -> Result<()> {
        #[cfg(all(windows, feature = "d3d12"))]
        if self.is_alive_on::<wgpu::hal::api::Dx12>() {
            return Ok(());
        }
        if self.is_alive_on::<Vulkan>() { Ok(()) } else { Err(destroyed()) }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Texture { part, .. }, Self::Texture { part: other, .. }) => part == other,
            (Self::Buffer { buffer, range, .. }, Self::Buffer { buffer: other, range: other_range, .. }) => {
                buffer == other && range.start < other_range.end && other_range.start < range.end
            }
            _ => false,
        }
    }
}

/// Has wgpu put the resources into the states that our raw commands expect. That also tells wgpu to keep them alive.
pub(super) fn make_ready<'a>(
    device: &wgpu::Device,
    encoder: &mut wgpu::CommandEncoder,
    resources: impl Iterator<Item = &'a Tracked> + Clone,
) {
    let reads = resources.clone().filter_map(|resource| match resource {
        Tracked::Texture { part, read_each_frame: Some(read), .. } => Some((&part.texture, read)),
        _ => None,
    });
    clearing::read_textures(device, encoder, reads);
    // Our own barriers cover every access, and a buffer has no layout, so any state will do for it.
    let buffers = resources.clone().filter_map(|resource| match resource {
        Tracked::Buffer { buffer, .. } => Some(wgpu::BufferTransition { buffer, state: wgpu::BufferUses::COPY_DST }),
        Tracked::Texture { .. } => None,
    });
    let textures = resources.filter_map(|resource| match resource {
        Tracked::Buffer { .. } => None,
        // A texture that rests as a binding is left so by the dispatch.
        Tracked::Texture { read_each_frame: Some(Read::Dispatch(..)), .. } => None,
        Tracked::Texture { part, state, .. } => Some(part.transition(*state)),
    });
    encoder.transition_resources(buffers, textures);
}

impl Device {
    /// Wraps the first mip level and layer of a texture. Keep the result: it caches views, and making it submits.
    ///
    /// On Vulkan, `TEXTURE_BINDING` usage lets a kernel read it in place, and `STORAGE_BINDING` write it too, while
    /// `COPY_SRC` and `COPY_DST` allow copies. On Direct3D 12 it needs `COPY_SRC`, and `COPY_DST` to be written.
    pub fn wrap_texture(&self, texture: &wgpu::Texture) -> Result<Texture> {
        self.wrap_texture_part(texture, 0, 0)
    }

    /// Wraps one mip level of one layer of a 2D texture.
    pub fn wrap_texture_part(&self, texture: &wgpu::Texture, mip_level: u32, layer: u32) -> Result<Texture> {
        if texture.dimension() != wgpu::TextureDimension::D2 || texture.sample_count() != 1 {
            return Err(Error::invalid("a plane's texture is 2D, with one sample to a texel"));
        }
        let (levels, layers) = (texture.mip_level_count(), texture.depth_or_array_layers());
        if mip_level >= levels || layer >= layers {
            return Err(Error::invalid(format!(
                "a texture of {levels} mip levels and {layers} layers has no level {mip_level} of layer {layer}"
            )));
        }
        let (queue, state) = (&self.queue, self.backend.resting_state(texture)?);
        let part = Part { texture: texture.clone(), mip_level, layer };

        // Either way, this is also where wgpu refuses a texture of another device.
        let (shadow_copy, read) = match self.backend.needs_shadow_copies() {
            true => (Some(shadow_copies::of_texture(queue, part.as_image_copy())?), None),
            false => (None, Some(self.settle(&part, state)?)),
        };
        let (used, mip_level, layer) =
            shadow_copy.as_ref().map_or((texture, mip_level, layer), |shadow_copy| (shadow_copy, 0, 0));
        // SAFETY: wgpu has taken it as this device's. The resource holds it, and every frame sees to its state.
        let resource = unsafe { self.backend.wrap_texture(used, state, mip_level, layer) }?;
        let Extent::Image { format, width, height } = resource.facts().extent else { return Err(destroyed()) };
        let read_each_frame = read.filter(|_| texture.usage().contains(Usage::RENDER_ATTACHMENT));
        Tracked::Texture { part, state, read_each_frame, shadow_copy }.attach_to(&resource);
        Ok(Texture { resource, format, size: [width, height] })
    }

    /// Has wgpu clear the part, if that is still to do, and put it into `state`. Returns the read that made it clear.
    fn settle(&self, part: &Part, state: State) -> Result<Read> {
        let (queue, texture) = (&self.queue, &part.texture);
        let read = self.readers.read_of(queue, texture, part.mip_level, part.layer)?;
        queue.submit([queue.encode(|encoder| {
            clearing::read_textures(&queue.device, encoder, once((texture, &read)));
            encoder.transition_resources(empty(), once(part.transition(state)));
        })?])?;
        Ok(read)
    }

    /// Wraps a range of a buffer, with rows `pitch` bytes apart, or else as wide as the plane. Keep the result.
    ///
    /// The buffer needs `COPY_SRC` usage, and `COPY_DST` too if the work writes it. The range starts at a multiple of
    /// 16 bytes, and its size is a multiple of 4. On Direct3D 12 the buffer cannot be mappable.
    pub fn wrap_buffer(&self, range: wgpu::BufferSlice<'_>, pitch: impl Into<Option<u32>>) -> Result<Buffer> {
        let (queue, buffer, start, bytes) = (&self.queue, range.buffer(), range.offset(), range.size());
        if !buffer.usage().contains(BufferUsages::COPY_SRC) {
            return Err(Error::invalid("a plane's buffer needs COPY_SRC usage"));
        }
        if bytes == 0 || !start.is_multiple_of(16) || !bytes.is_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT) {
            return Err(Error::invalid(format!(
                "a plane's range starts at a multiple of 16 and has 4, 8, 12... bytes, not {bytes} from {start}"
            )));
        }
        // This is also where wgpu refuses a buffer that is mapped, destroyed, or of another device.
        queue.submit([queue.encode(|encoder| clearing::read_buffer(&queue.device, encoder, range))?])?;
        let shadow_copy =
            self.backend.needs_shadow_copies().then(|| shadow_copies::of_buffer(queue, range)).transpose()?;
        let used = shadow_copy.as_ref().map_or(range, |shadow_copy| shadow_copy.slice(..));
        // SAFETY: as for a texture.
        let resource = unsafe { self.backend.wrap_buffer(used, pitch.into()) }?;
        Tracked::Buffer { buffer: buffer.clone(), range: start..start + bytes, shadow_copy }.attach_to(&resource);
        Ok(Buffer { resource, bytes })
    }
}

impl Buffer {
    /// The size of the range.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

impl Texture {
    /// The format that its plane must have. For `Depth24Plus` and `Depth24PlusStencil8` it depends on the GPU.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The width of the mip level.
    pub fn width(&self) -> u32 {
        self.size[0]
    }

    /// The height of the mip level.
    pub fn height(&self) -> u32 {
        self.size[1]
    }
}

impl AsRef<Resource> for Texture {
    fn as_ref(&self) -> &Resource {
        &self.resource
    }
}

impl AsRef<Resource> for Buffer {
    fn as_ref(&self) -> &Resource {
        &self.resource
    }
}
