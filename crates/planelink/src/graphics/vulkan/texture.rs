//! Textures that can be bound to planes: the application's own, and ones that we create.

use std::sync::Arc;

use ash::vk::{self, ImageLayout, ImageUsageFlags as Usage};

use super::{
    Device, HandleKind,
    barriers::Barriers,
    device::Gpu,
    error::Call,
    formats::{format_from_vk, format_to_vk},
    image::Image,
    memory::{Allocation, Purpose},
};
use crate::{Error, Format, Resource, Result};

/// Describes one mip level of one layer of the application's 2D image, with one sample to a texel.
#[derive(Clone, Copy, Debug)]
pub struct TextureDesc {
    pub(super) image: vk::Image,
    pub(super) format: vk::Format,
    pub(super) view_format: vk::Format,
    extent: vk::Extent2D,
    pub(super) usage: Usage,
    layouts: [ImageLayout; 2],
    pub(super) mip_level: u32,
    pub(super) layer: u32,
    pub(super) integer_views: bool,
    pub(super) linear_tiling: bool,
    pub(super) is_private: bool,
}

impl TextureDesc {
    /// An image with the format, extent and usage that it was created with, which is in `layout` around each frame.
    pub fn new(image: vk::Image, format: vk::Format, extent: vk::Extent2D, usage: Usage, layout: ImageLayout) -> Self {
        let layouts = [layout; 2];
        Self {
            image,
            format,
            view_format: format,
            extent,
            usage,
            layouts,
            mip_level: 0,
            layer: 0,
            integer_views: false,
            linear_tiling: false,
            is_private: false,
        }
    }

    /// The layout that a frame finds it in, which may be `UNDEFINED`, and the one that the frame leaves it in.
    #[must_use]
    pub fn layouts(mut self, before: ImageLayout, after: ImageLayout) -> Self {
        self.layouts = [before, after];
        self
    }

    /// The mip level to use. The extent stays that of level 0.
    #[must_use]
    pub fn mip_level(mut self, level: u32) -> Self {
        self.mip_level = level;
        self
    }

    /// The array layer to use.
    #[must_use]
    pub fn layer(mut self, layer: u32) -> Self {
        self.layer = layer;
        self
    }

    /// Says that the image may be viewed as unsigned integers of its texel size, as `MUTABLE_FORMAT` with no format
    /// list allows. Exact planes then get shader copies, which are faster than transfers.
    #[must_use]
    pub fn integer_views(mut self, allowed: bool) -> Self {
        self.integer_views = allowed;
        self
    }

    /// Says that the image is only sampled, through views of this format. Those put its channels in the order of the
    /// format that it is described with.
    #[must_use]
    pub fn sampled_as(self, view_format: vk::Format) -> Self {
        Self { view_format, usage: self.usage & Usage::SAMPLED, integer_views: false, ..self }
    }

    /// Says that the image has linear tiling.
    #[must_use]
    pub fn linear_tiling(mut self, linear: bool) -> Self {
        self.linear_tiling = linear;
        self
    }
}

/// A Vulkan image that can be bound to a plane.
#[derive(Clone)]
pub struct Texture {
    resource: Resource,
    pub(super) image: Arc<Image>,
}

fn states([before, after]: [ImageLayout; 2]) -> Result<[u64; 2]> {
    if matches!(after, ImageLayout::UNDEFINED | ImageLayout::PREINITIALIZED) {
        return Err(Error::invalid(format!("a frame cannot leave a texture in the layout {after:?}")));
    }
    Ok([before, after].map(|layout| layout.as_raw() as u64))
}

/// A resource's layouts before and after a frame.
pub(super) fn layouts_of(resource: &Resource) -> [ImageLayout; 2] {
    resource.states.map(|state| ImageLayout::from_raw(state as i32))
}

impl Device {
    /// Wraps one of the application's images.
    ///
    /// # Safety
    /// The description is true. The image belongs to this device's queue family, and outlives the result, its clones
    /// and the frames that use it.
    pub unsafe fn wrap_texture(&self, desc: TextureDesc) -> Result<Texture> {
        Texture::new(&self.0, desc, None)
    }

    /// Creates a texture that the work uses in place, with no copy, on every `image` route.
    ///
    /// It has transfer usage besides `usage`, and is in `layout` from the start and around each frame.
    ///
    /// # Safety
    /// `usage` allows `layout`, and the application leaves it in that layout for every frame.
    pub unsafe fn shared_texture(
        &self,
        format: Format,
        width: u32,
        height: u32,
        usage: Usage,
        layout: ImageLayout,
    ) -> Result<Texture> {
        if format.is_depth() {
            return Err(Error::unavailable(
                "a depth texture cannot be shared; wrap an ordinary one, which gets copied",
            ));
        }
        self.0.abilities.export_memory.get().map_err(Error::unavailable)?;
        let creation = Creation::new(format_to_vk(format), vk::Extent2D { width, height }, usage);
        Texture::create(&self.0, Creation { layout, export: Some(HandleKind::Native), ..creation })
    }
}

/// Describes a texture of ours.
#[derive(Clone, Copy)]
pub(super) struct Creation {
    pub format: vk::Format,
    pub extent: vk::Extent2D,
    /// Besides that for transfers.
    pub usage: Usage,
    pub layout: ImageLayout,
    pub export: Option<HandleKind>,
    pub integer_views: bool,
    pub is_private: bool,
}

impl Creation {
    pub fn new(format: vk::Format, extent: vk::Extent2D, usage: Usage) -> Self {
        let layout = ImageLayout::GENERAL;
        Self { format, extent, usage, layout, export: None, integer_views: false, is_private: false }
    }

    /// With sampled and storage usage, where the format has them.
    pub fn for_shaders(gpu: &Gpu, format: Format, [width, height]: [u32; 2]) -> Self {
        use vk::FormatFeatureFlags as Feature;
        let features = gpu.format_features(format_to_vk(format), false);
        let usage = |feature, usage| if features.contains(feature) { usage } else { Usage::empty() };
        let storage = if format.is_depth() { Usage::empty() } else { usage(Feature::STORAGE_IMAGE, Usage::STORAGE) };
        Self::new(
            format_to_vk(format),
            vk::Extent2D { width, height },
            usage(Feature::SAMPLED_IMAGE, Usage::SAMPLED) | storage,
        )
    }
}

impl Texture {
    fn new(
        gpu: &Arc<Gpu>,
        desc: TextureDesc,
        owned: Option<(super::owned::Owned<vk::Image>, Allocation)>,
    ) -> Result<Self> {
        let format = format_from_vk(desc.format);
        let format =
            format.ok_or_else(|| Error::unavailable(format!("a plane cannot have the format {:?}", desc.format)))?;
        let vk::Extent2D { width, height } = desc.extent;
        if desc.image == vk::Image::null() || width.min(height) == 0 || desc.mip_level > width.max(height).ilog2() {
            return Err(Error::invalid(format!(
                "the image is null, or {width}x{height} has no mip level {}",
                desc.mip_level
            )));
        }
        let size = [width, height].map(|side| (side >> desc.mip_level).max(1));
        let image = Arc::new(Image::new(gpu, desc, format, size, owned));
        Ok(Self { resource: Resource::new(image.clone(), image.facts(), states(desc.layouts)?), image })
    }

    /// A texture of zeros, in its layout.
    pub(super) fn create(gpu: &Arc<Gpu>, creation: Creation) -> Result<Self> {
        let (texture, mut barriers) = (Self::allocate(gpu, creation)?, Barriers::default());
        let (image, clearing) = (&*texture.image, ImageLayout::TRANSFER_DST_OPTIMAL);
        let (raw, range) = (image.desc.image, [image.barrier_range()]);
        // SAFETY: the commands are open, the image has transfer usage, and it is retired only after them.
        gpu.run_once(|commands| unsafe {
            barriers.transition(image, ImageLayout::UNDEFINED, clearing);
            barriers.flush(gpu, commands);
            if !image.format.is_depth() {
                gpu.raw.cmd_clear_color_image(commands, raw, clearing, &Default::default(), &range);
            } else if gpu.family.queue_flags.contains(vk::QueueFlags::GRAPHICS) {
                gpu.raw.cmd_clear_depth_stencil_image(commands, raw, clearing, &Default::default(), &range);
            }
            barriers.transition(image, clearing, creation.layout);
            barriers.flush(gpu, commands);
        })?;
        Ok(texture)
    }

    /// A texture that has no layout yet. It does not touch the queue.
    pub(super) fn allocate(gpu: &Arc<Gpu>, creation: Creation) -> Result<Self> {
        let Creation { format, extent, usage, layout, export, integer_views, is_private } = creation;
        let usage = usage | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        let mut external = vk::ExternalMemoryImageCreateInfo::default();
        let mut info = vk::ImageCreateInfo::default()
            .image_type(vk::ImageType::TYPE_2D)
            .format(format)
            .extent(extent.into())
            .mip_levels(1)
            .array_layers(1)
            .samples(vk::SampleCountFlags::TYPE_1)
            .usage(usage);
        if integer_views {
            info.flags = vk::ImageCreateFlags::MUTABLE_FORMAT;
        }
        check_support(gpu, &info, export)?;
        if let Some(handle) = export {
            external.handle_types = handle.of_memory();
            info = info.push_next(&mut external);
        }
        // SAFETY: the device supports such an image, which is bound once to memory that meets its needs.
        let owned = unsafe {
            let image = gpu.own(gpu.raw.create_image(&info, None).of("vkCreateImage")?);
            let (needs, owner) =
                (gpu.raw.get_image_memory_requirements(*image), vk::MemoryDedicatedAllocateInfo::default());
            let purpose = Purpose { export, ..Purpose::GPU };
            let allocation = Allocation::new(gpu, needs, owner.image(*image), purpose)?;
            gpu.raw.bind_image_memory(*image, *allocation.memory, 0).of("vkBindImageMemory")?;
            (image, allocation)
        };
        let desc =
            TextureDesc { integer_views, is_private, ..TextureDesc::new(*owned.0, info.format, extent, usage, layout) };
        Self::new(gpu, desc, Some(owned))
    }

    /// The same texture, and the same cached views, with other layouts before and after a frame.
    ///
    /// # Safety
    /// The layouts are true for every frame that the result is bound in.
    pub unsafe fn with_layouts(&self, before: ImageLayout, after: ImageLayout) -> Result<Self> {
        let resource = Resource { shared: self.resource.shared.clone(), states: states([before, after])? };
        Ok(Self { resource, image: self.image.clone() })
    }

    #[cfg(feature = "wgpu31")]
    pub(crate) fn set_revocable(&self, object: Arc<dyn super::Revocable>) {
        self.image.revocable.get_or_init(|| object);
    }

    /// The `VkImage`.
    pub fn raw(&self) -> vk::Image {
        self.image.desc.image
    }

    /// The format.
    pub fn format(&self) -> Format {
        self.image.format
    }

    /// The width of the mip level in use.
    pub fn width(&self) -> u32 {
        self.image.size[0]
    }

    /// The height of the mip level in use.
    pub fn height(&self) -> u32 {
        self.image.size[1]
    }
}

pub(super) fn check_support(gpu: &Gpu, image: &vk::ImageCreateInfo<'_>, export: Option<HandleKind>) -> Result<()> {
    let core_usage = Usage::from_raw(0xff) & !Usage::TRANSIENT_ATTACHMENT;
    let mut external = vk::PhysicalDeviceExternalImageFormatInfo::default();
    let mut external_properties = vk::ExternalImageFormatProperties::default();
    let mut info = vk::PhysicalDeviceImageFormatInfo2::default()
        .format(image.format)
        .ty(image.image_type)
        .usage(image.usage)
        .flags(image.flags);
    let mut properties = vk::ImageFormatProperties2::default();
    if let Some(handle) = export {
        external.handle_type = handle.of_memory();
        info = info.push_next(&mut external);
        properties = properties.push_next(&mut external_properties);
    }
    let supported = core_usage.contains(image.usage)
        // SAFETY: a query of a live physical device, with usage that needs no extension.
        && match unsafe { gpu.instance.get_physical_device_image_format_properties2(gpu.physical, &info, &mut properties) } {
            Err(vk::Result::ERROR_FORMAT_NOT_SUPPORTED) => false,
            other => other.map(|()| true).of("vkGetPhysicalDeviceImageFormatProperties2")?,
        };
    let largest = properties.image_format_properties.max_extent;
    let features = external_properties.external_memory_properties.external_memory_features;
    if !supported || export.is_some() && !features.contains(vk::ExternalMemoryFeatureFlags::EXPORTABLE) {
        let shared = if export.is_some() { "shared " } else { "" };
        let (name, format, usage) = (&gpu.info.name, image.format, image.usage);
        return Err(Error::unavailable(format!("{name} has no {shared}{format:?} textures with the usage {usage:?}")));
    }
    let vk::Extent3D { width, height, .. } = image.extent;
    if !(1..=largest.width).contains(&width) || !(1..=largest.height).contains(&height) {
        return Err(Error::invalid(format!(
            "a texture is 1x1 to {}x{}, not {width}x{height}",
            largest.width, largest.height
        )));
    }
    Ok(())
}

impl AsRef<Resource> for Texture {
    fn as_ref(&self) -> &Resource {
        &self.resource
    }
}

impl std::fmt::Debug for Texture {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Texture").field("format", &self.format()).field("size", &self.image.size).finish()
    }
}
