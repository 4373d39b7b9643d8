//! wgpu's textures and buffers, ready to be bound to planes.

use std::{iter::once, ops::Range};

use wgpu::{BufferUsages, TextureUsages as Usage, TextureUses as State};

use super::{
    Device, Vulkan,
    clearing::{self, Read},
    wgpu,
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
pub struct Buffer(Resource);

/// What wgpu knows a [`Resource`] as.
pub(super) enum Tracked {
    Texture {
        texture: wgpu::Texture,
        part: wgpu::wgt::TextureSelector,
        /// The state that every frame finds it in, and leaves it in.
        state: State,
        /// Only an attachment can be discarded, and need clearing again.
        read_each_frame: Option<Read>,
    },
    Buffer(wgpu::Buffer, Range<u64>),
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
                Self::Texture { texture, .. } => texture.as_hal::<Api>().is_some(),
                Self::Buffer(buffer, _) => buffer.as_hal::<Api>().is_some(),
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
            (Self::Texture { texture, part, .. }, Self::Texture { texture: other, part: other_part, .. }) => {
                texture == other && part == other_part
            }
            (Self::Buffer(buffer, range), Self::Buffer(other, other_range)) => {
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
        Tracked::Texture { texture, read_each_frame: Some(read), .. } => Some((texture, read)),
        _ => None,
    });
    clearing::read_textures(device, encoder, reads);
    // Our own barriers cover every access, and a buffer has no layout, so any state will do for it.
    let buffers = resources.clone().filter_map(|resource| match resource {
        Tracked::Buffer(buffer, _) => Some(wgpu::BufferTransition { buffer, state: wgpu::BufferUses::COPY_DST }),
        Tracked::Texture { .. } => None,
    });
    let textures = resources.filter_map(|resource| match resource {
        Tracked::Buffer(..) => None,
        // A texture that rests as a binding is left so by the dispatch.
        Tracked::Texture { read_each_frame: Some(Read::Dispatch(..)), state, .. } if *state != State::COPY_SRC => None,
        Tracked::Texture { texture, part, state, .. } => {
            Some(wgpu::TextureTransition { texture, selector: Some(part.clone()), state: *state })
        }
    });
    encoder.transition_resources(buffers, textures);
}

impl Device {
    /// Wraps the first mip level and layer of a texture. Keep the result: it caches views, and making it submits.
    ///
    /// `TEXTURE_BINDING` usage lets a kernel read it in place, and `STORAGE_BINDING` write it too. `COPY_SRC` and
    /// `COPY_DST` allow copies.
    pub fn texture(&self, texture: &wgpu::Texture) -> Result<Texture> {
        self.texture_part(texture, 0, 0)
    }

    /// Wraps one mip level of one layer of a 2D texture.
    pub fn texture_part(&self, texture: &wgpu::Texture, mip_level: u32, layer: u32) -> Result<Texture> {
        if texture.dimension() != wgpu::TextureDimension::D2 || texture.sample_count() != 1 {
            return Err(Error::invalid("a plane's texture is 2D, with one sample to a texel"));
        }
        let (levels, layers) = (texture.mip_level_count(), texture.depth_or_array_layers());
        if mip_level >= levels || layer >= layers {
            return Err(Error::invalid(format!(
                "a texture of {levels} mip levels and {layers} layers has no level {mip_level} of layer {layer}"
            )));
        }
        let state = self.backend.resting_state(texture)?;

        // This is also where wgpu refuses a texture of another device.
        let (post, read) = (&self.post, self.readers.read_of(&self.post, texture, mip_level, layer)?);
        let part = wgpu::wgt::TextureSelector { mips: mip_level..mip_level + 1, layers: layer..layer + 1 };
        post.submit([post.encode(|encoder| {
            clearing::read_textures(&post.device, encoder, once((texture, &read)));
            let transition = wgpu::TextureTransition { texture, selector: Some(part.clone()), state };
            encoder.transition_resources(std::iter::empty(), once(transition));
        })?])?;

        // SAFETY: wgpu has taken it as this device's. The resource holds it, and every frame sees to its state.
        let resource = unsafe { self.backend.wrap_texture(texture, state, mip_level, layer) }?;
        let Extent::Image { format, width, height } = resource.facts().extent else { return Err(destroyed()) };
        let read_each_frame = texture.usage().contains(Usage::RENDER_ATTACHMENT).then_some(read);
        Tracked::Texture { texture: texture.clone(), part, state, read_each_frame }.attach_to(&resource);
        Ok(Texture { resource, format, size: [width, height] })
    }

    /// Wraps a range of a buffer, with rows `pitch` bytes apart, or else as wide as the plane. Keep the result.
    ///
    /// The buffer needs `COPY_SRC` usage, and `COPY_DST` too if the work writes it. The range starts at a multiple of
    /// 16 bytes, and its size is a multiple of 4. On Direct3D 12 it is the whole buffer.
    pub fn buffer(&self, range: wgpu::BufferSlice<'_>, pitch: impl Into<Option<u32>>) -> Result<Buffer> {
        let (buffer, start, bytes) = (range.buffer(), range.offset(), range.size());
        if !buffer.usage().contains(BufferUsages::COPY_SRC) {
            return Err(Error::invalid("a plane's buffer needs COPY_SRC usage"));
        }
        if bytes == 0 || !start.is_multiple_of(16) || !bytes.is_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT) {
            return Err(Error::invalid(format!(
                "a plane's range starts at a multiple of 16 and has 4, 8, 12... bytes, not {bytes} from {start}"
            )));
        }
        // This is also where wgpu refuses a buffer that is mapped, destroyed, or of another device.
        self.post.submit([self.post.encode(|encoder| clearing::read_buffer(&self.post.device, encoder, range))?])?;
        // SAFETY: as for a texture.
        let resource = unsafe { self.backend.wrap_buffer(range, pitch.into()) }?;
        Tracked::Buffer(buffer.clone(), start..start + bytes).attach_to(&resource);
        Ok(Buffer(resource))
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
        &self.0
    }
}
