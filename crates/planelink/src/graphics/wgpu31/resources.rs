//! wgpu's textures and buffers, ready to be bound to planes.

use std::{iter::once, ops::Range, sync::Arc};

use ash::vk;
use wgpu::{BufferUsages, TextureUsages as Usage, TextureUses as State};

use super::{
    Device, Vulkan,
    clearing::{self, Read},
    wgpu,
};
use crate::{
    Error, Format, Resource, Result,
    vulkan::{self, Revocable},
};

/// One mip level of one layer of a wgpu texture, which it keeps alive.
#[derive(Clone, Debug)]
pub struct Texture(vulkan::Texture);

/// A range of a wgpu buffer, which it keeps alive.
#[derive(Clone, Debug)]
pub struct Buffer(vulkan::Buffer);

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

fn destroyed() -> Error {
    Error::invalid("the wgpu texture or buffer is invalid, or has been destroyed")
}

impl Revocable for wgpu::Texture {
    fn while_alive(&self, visit: &mut dyn FnMut()) {
        // SAFETY: the guard is only held.
        if let Some(_guard) = unsafe { self.as_hal::<Vulkan>() } {
            visit();
        }
    }
}

impl Revocable for wgpu::Buffer {
    fn while_alive(&self, visit: &mut dyn FnMut()) {
        // SAFETY: the guard is only held.
        if let Some(_guard) = unsafe { self.as_hal::<Vulkan>() } {
            visit();
        }
    }
}

impl Tracked {
    pub fn of(resource: &Resource) -> Option<&Self> {
        resource.shared.owner.get()?.downcast_ref()
    }

    fn attach_to(self, resource: &Resource) {
        resource.shared.owner.get_or_init(|| Box::new(self));
    }

    pub fn check_alive(&self) -> Result<()> {
        let object: &dyn Revocable = match self {
            Self::Texture { texture, .. } => texture,
            Self::Buffer(buffer, _) => buffer,
        };
        let mut is_alive = false;
        object.while_alive(&mut || is_alive = true);
        if is_alive { Ok(()) } else { Err(destroyed()) }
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
        // The dispatch has left it in its state.
        Tracked::Texture { read_each_frame: Some(Read::Dispatch(..)), .. } | Tracked::Buffer(..) => None,
        Tracked::Texture { texture, part, state, .. } => {
            Some(wgpu::TextureTransition { texture, selector: Some(part.clone()), state: *state })
        }
    });
    encoder.transition_resources(buffers, textures);
}

/// The state, and its layout, that serves the fastest route for this usage. [`Read::Dispatch`] binds in the same order.
fn resting_state(texture: &wgpu::Texture) -> Result<(State, vk::ImageLayout)> {
    let states = [
        (Usage::STORAGE_BINDING, State::STORAGE_WRITE_ONLY),
        (Usage::TEXTURE_BINDING, State::RESOURCE),
        (Usage::COPY_SRC, State::COPY_SRC),
        (Usage::COPY_DST, State::COPY_DST),
    ];
    let (_, state) = states.into_iter().find(|(usage, _)| texture.usage().contains(*usage)).ok_or_else(|| {
        Error::invalid("a plane's texture needs TEXTURE_BINDING, STORAGE_BINDING, COPY_SRC or COPY_DST usage")
    })?;
    Ok((state, wgpu::hal::vulkan::conv::derive_image_layout(state, texture.format())))
}

fn image_usage(texture: &wgpu::Texture) -> vk::ImageUsageFlags {
    use vk::ImageUsageFlags as Vk;
    let usages = [
        (Usage::COPY_SRC, Vk::TRANSFER_SRC),
        (Usage::COPY_DST, Vk::TRANSFER_DST),
        (Usage::TEXTURE_BINDING, Vk::SAMPLED),
        (Usage::STORAGE_BINDING, Vk::STORAGE),
    ];
    usages
        .into_iter()
        .filter(|(usage, _)| texture.usage().contains(*usage))
        .fold(Vk::empty(), |all, (_, one)| all | one)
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
        let (state, layout) = resting_state(texture)?;
        // SAFETY: both are only asked about themselves.
        let (format, image) = unsafe {
            let adapter = self.adapter.as_hal::<Vulkan>().ok_or_else(destroyed)?;
            let raw = texture.as_hal::<Vulkan>().ok_or_else(destroyed)?;
            // wgpu returns a surface's texture to the presenting layout between its commands and ours.
            if matches!(raw.memory(), wgpu::hal::vulkan::TextureMemory::External) {
                return Err(Error::unavailable(
                    "a surface's or an imported texture cannot be a plane's; draw one into it",
                ));
            }
            (adapter.texture_format_as_raw(texture.format()), raw.raw_handle())
        };
        if vulkan::format_from_vk(format).is_none() || texture.format() == wgpu::TextureFormat::Stencil8 {
            return Err(Error::unavailable(format!("a plane cannot have the format {:?}", texture.format())));
        }

        // This is also where wgpu refuses a texture of another device.
        let (post, read) = (&self.post, self.readers.read_of(&self.post, texture, mip_level, layer)?);
        let part = wgpu::wgt::TextureSelector { mips: mip_level..mip_level + 1, layers: layer..layer + 1 };
        post.submit([post.encode(|encoder| {
            clearing::read_textures(&post.device, encoder, once((texture, &read)));
            let transition = wgpu::TextureTransition { texture, selector: Some(part.clone()), state };
            encoder.transition_resources(std::iter::empty(), once(transition));
        })?])?;

        let extent = vk::Extent2D { width: texture.width(), height: texture.height() };
        let desc = vulkan::TextureDesc::new(image, format, extent, image_usage(texture), layout);
        // SAFETY: the description is wgpu's own. The resource holds the texture, its handle is used only while it
        // cannot be destroyed, and every frame has wgpu put it in this layout.
        let wrapped = unsafe { self.vulkan.wrap_texture(desc.mip_level(mip_level).layer(layer)) }?;
        let read_each_frame = texture.usage().contains(Usage::RENDER_ATTACHMENT).then_some(read);
        Tracked::Texture { texture: texture.clone(), part, state, read_each_frame }.attach_to(wrapped.as_ref());
        wrapped.set_revocable(Arc::new(texture.clone()));
        Ok(Texture(wrapped))
    }

    /// Wraps a range of a buffer, with rows `pitch` bytes apart, or else as wide as the plane. Keep the result.
    ///
    /// The buffer needs `COPY_SRC` usage, and `COPY_DST` too if the work writes it. The range starts at a multiple of
    /// 16 bytes, and its size is a multiple of 4.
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
        // SAFETY: it is only asked for its handle.
        let raw = unsafe { buffer.as_hal::<Vulkan>().ok_or_else(destroyed)?.raw_handle() };
        // This is also where wgpu refuses a buffer that is mapped, or of another device.
        self.post.submit([self.post.encode(|encoder| clearing::read_buffer(&self.post.device, encoder, range))?])?;

        let mut usage = vk::BufferUsageFlags::TRANSFER_SRC;
        if buffer.usage().contains(BufferUsages::COPY_DST) {
            usage |= vk::BufferUsageFlags::TRANSFER_DST;
        }
        let desc = vulkan::BufferDesc::new(raw, start, bytes, usage);
        // SAFETY: as for a texture.
        let wrapped = unsafe { self.vulkan.wrap_buffer(pitch.into().map_or(desc, |pitch| desc.pitch(pitch))) }?;
        Tracked::Buffer(buffer.clone(), start..start + bytes).attach_to(wrapped.as_ref());
        wrapped.set_revocable(Arc::new(buffer.clone()));
        Ok(Buffer(wrapped))
    }
}

impl Texture {
    /// The format that its plane must have. For `Depth24Plus` and `Depth24PlusStencil8` it depends on the GPU.
    pub fn format(&self) -> Format {
        self.0.format()
    }

    /// The width of the mip level.
    pub fn width(&self) -> u32 {
        self.0.width()
    }

    /// The height of the mip level.
    pub fn height(&self) -> u32 {
        self.0.height()
    }
}

impl AsRef<Resource> for Texture {
    fn as_ref(&self) -> &Resource {
        self.0.as_ref()
    }
}

impl AsRef<Resource> for Buffer {
    fn as_ref(&self) -> &Resource {
        self.0.as_ref()
    }
}
