//! What an image's usage allows, and our cached views of it.

use std::sync::{Arc, Mutex, OnceLock};

use ash::vk::{self, FormatFeatureFlags as Feature, ImageAspectFlags as Aspect, ImageLayout, ImageUsageFlags as Usage};

use super::{
    Descriptors, Revocable, TextureDesc,
    device::Gpu,
    error::Call,
    foreign::while_alive,
    formats::integer_format,
    memory::{Allocation, not_shared},
    owned::{Owned, Retiring},
};
use crate::{
    Error, Format, Rect, Result, ShaderFeatures,
    error::lock,
    plan::PlaneUse,
    resource::{ExportedMemory, Extent, Facts, Fidelity, Object, ViewKind, Views},
};

impl ViewKind {
    /// The layout in which to use the view, given the one that the image is in.
    pub(super) fn layout(self, current: ImageLayout) -> ImageLayout {
        match current {
            _ if self.storage => ImageLayout::GENERAL,
            ImageLayout::GENERAL | ImageLayout::DEPTH_STENCIL_READ_ONLY_OPTIMAL => current,
            _ => ImageLayout::SHADER_READ_ONLY_OPTIMAL,
        }
    }

    fn format(self, desc: &TextureDesc, format: Format) -> vk::Format {
        if self.integer { integer_format(format) } else { desc.view_format }
    }
}

pub(super) struct View {
    /// The copy shader's descriptor sets, by image layout.
    pub sets: Vec<(ImageLayout, Retiring<Descriptors>)>,
    /// An inline kernel's handles: a surface twice, or an unfiltered and a filtered texture.
    pub handles: Option<[u64; 2]>,
    pub raw: Owned<vk::ImageView>,
    /// A texture handle names its samplers, so they stay.
    pub samplers: Vec<Arc<Owned<vk::Sampler>>>,
    kind: ViewKind,
}

pub(super) struct Image {
    views: Mutex<Vec<View>>,
    owned: Option<(Owned<vk::Image>, Allocation)>,
    pub revocable: OnceLock<Arc<dyn Revocable>>,
    pub gpu: Arc<Gpu>,
    pub desc: TextureDesc,
    pub format: Format,
    pub size: [u32; 2],
    pub shader_read: Option<ViewKind>,
    pub shader_write: Option<ViewKind>,
    pub surface: Option<ViewKind>,
    pub sampled: Option<ViewKind>,
    for_shaders: Views,
}

pub(super) fn image_of(plane: &PlaneUse) -> Option<&Image> {
    plane.resource.object::<Arc<Image>>().map(|image| &**image)
}

impl Image {
    pub fn new(
        gpu: &Arc<Gpu>,
        desc: TextureDesc,
        format: Format,
        size: [u32; 2],
        owned: Option<(Owned<vk::Image>, Allocation)>,
    ) -> Self {
        let is_integer = format == Format::R32Uint;
        let view = |storage: bool, integer: bool| {
            let allowed = if integer { is_integer || desc.integer_views && !format.is_depth() } else { !is_integer };
            let (usage, feature) = match storage {
                true => (Usage::STORAGE, Feature::STORAGE_IMAGE),
                false => (Usage::SAMPLED, Feature::SAMPLED_IMAGE),
            };
            let kind = ViewKind { storage, integer };
            let supported = gpu.format_features(kind.format(&desc, format), desc.linear_tiling).contains(feature);
            (allowed && desc.usage.contains(usage) && supported).then_some(kind)
        };
        let storage = view(true, false).filter(|_| !format.is_depth());
        let has_image_format = format.storage_format(false).is_some();
        let writes_any_format = gpu.shaders.support.features.contains(ShaderFeatures::WRITE_WITHOUT_FORMAT);
        let (loaded, stored) =
            (storage.filter(|_| has_image_format), storage.filter(|_| has_image_format || writes_any_format));
        let [sampled, loaded_ones, stored_ones] = [(view(false, false), false), (loaded, true), (stored, true)]
            .map(|(values, storage)| [values.is_some(), view(storage, true).is_some()]);
        Self {
            views: Mutex::default(),
            owned,
            revocable: OnceLock::new(),
            gpu: gpu.clone(),
            desc,
            format,
            size,
            for_shaders: Views { sampled, loaded: loaded_ones, stored: stored_ones },
            shader_read: view(false, true).or(view(true, true)).or(view(false, false)).or(loaded),
            shader_write: view(true, true).or(stored),
            surface: storage.or(view(true, true)),
            sampled: view(false, is_integer),
        }
    }

    pub fn facts(&self) -> Facts {
        let fidelity = |view: Option<ViewKind>| match view {
            None => Fidelity::Nothing,
            Some(ViewKind { integer: false, .. }) => Fidelity::Values,
            Some(ViewKind { integer: true, .. }) => Fidelity::Bits,
        };
        let usage = self.desc.usage;
        let transfers = transfer_usage(usage, self.format, self.gpu.family.queue_flags);
        Facts {
            unit_range: matches!(self.format, Format::D32Float | Format::D32FloatS8),
            views: self.for_shaders,
            is_private: self.desc.is_private,
            surface: self.surface.is_some(),
            sampled: self.sampled.is_some(),
            // No compute driver imports depth.
            exportable: !self.format.is_depth()
                && self.owned.as_ref().is_some_and(|(_, allocation)| allocation.purpose.export.is_some()),
            colour_attachment: usage.contains(Usage::COLOR_ATTACHMENT),
            shader_read: fidelity(self.shader_read),
            shader_write: fidelity(self.shader_write),
            transfer_read: transfers.contains(Usage::TRANSFER_SRC),
            transfer_write: transfers.contains(Usage::TRANSFER_DST),
            ..Facts::new(Extent::Image { format: self.format, width: self.size[0], height: self.size[1] })
        }
    }

    /// Whether a sampler may blend the texels of this view.
    pub fn can_filter(&self, view: ViewKind) -> bool {
        let features = self.gpu.format_features(view.format(&self.desc, self.format), self.desc.linear_tiling);
        features.contains(Feature::SAMPLED_IMAGE_FILTER_LINEAR)
    }

    fn aspect(&self) -> Aspect {
        if self.format.is_depth() { Aspect::DEPTH } else { Aspect::COLOR }
    }

    fn range(&self, aspect_mask: Aspect) -> vk::ImageSubresourceRange {
        let (base_mip_level, base_array_layer) = (self.desc.mip_level, self.desc.layer);
        vk::ImageSubresourceRange { aspect_mask, base_mip_level, level_count: 1, base_array_layer, layer_count: 1 }
    }

    /// Depth and stencil change layout together.
    pub fn barrier_range(&self) -> vk::ImageSubresourceRange {
        let has_stencil = self.format.has_stencil() && self.desc.format != vk::Format::X8_D24_UNORM_PACK32;
        self.range(if has_stencil { Aspect::DEPTH | Aspect::STENCIL } else { self.aspect() })
    }

    /// A transfer between `rect` and the start of a buffer.
    pub fn region(&self, rect: Rect, pitch: u32) -> vk::BufferImageCopy {
        let (mip_level, base_array_layer) = (self.desc.mip_level, self.desc.layer);
        vk::BufferImageCopy {
            buffer_offset: 0,
            buffer_row_length: pitch / self.format.texel_bytes(),
            buffer_image_height: 0,
            image_subresource: vk::ImageSubresourceLayers {
                aspect_mask: self.aspect(),
                mip_level,
                base_array_layer,
                layer_count: 1,
            },
            image_offset: vk::Offset3D { x: rect.x as i32, y: rect.y as i32, z: 0 },
            image_extent: vk::Extent3D { width: rect.width, height: rect.height, depth: 1 },
        }
    }

    /// Lends one of the views that [`Self::new`] found possible, and creates it on first use.
    pub fn with_view<T>(&self, kind: ViewKind, visit: impl FnOnce(&mut View) -> Result<T>) -> Result<T> {
        let visited = while_alive(self.revocable.get(), || self.find_or_create(kind, visit));
        visited.unwrap_or_else(|| Err(Error::invalid("the texture has been destroyed")))
    }

    fn find_or_create<T>(&self, kind: ViewKind, visit: impl FnOnce(&mut View) -> Result<T>) -> Result<T> {
        let mut views = lock(&self.views);
        if let Some(view) = views.iter_mut().find(|view| view.kind == kind) {
            return visit(view);
        }
        let mut usage =
            vk::ImageViewUsageCreateInfo::default().usage(if kind.storage { Usage::STORAGE } else { Usage::SAMPLED });
        let info = vk::ImageViewCreateInfo::default()
            .image(self.desc.image)
            .view_type(vk::ImageViewType::TYPE_2D)
            .format(kind.format(&self.desc, self.format))
            .subresource_range(self.range(self.aspect()))
            .push_next(&mut usage);
        // SAFETY: the image's usage and the format's features allow this view.
        let raw = self.gpu.own(unsafe { self.gpu.raw.create_image_view(&info, None) }.of("vkCreateImageView")?);
        visit(views.push_mut(View { sets: Vec::new(), handles: None, raw, samplers: Vec::new(), kind }))
    }
}

/// Only a graphics queue may copy depth, in either direction.
fn transfer_usage(usage: Usage, format: Format, queue: vk::QueueFlags) -> Usage {
    if format.is_depth() && !queue.contains(vk::QueueFlags::GRAPHICS) { Usage::empty() } else { usage }
}

impl Object for Arc<Image> {
    fn export(&self) -> Result<ExportedMemory> {
        self.owned.as_ref().ok_or_else(not_shared)?.1.export()
    }
}

impl Gpu {
    pub fn format_features(&self, format: vk::Format, linear_tiling: bool) -> Feature {
        // SAFETY: a query of a live physical device, for a core format.
        let properties = unsafe { self.instance.get_physical_device_format_properties(self.physical, format) };
        if linear_tiling { properties.linear_tiling_features } else { properties.optimal_tiling_features }
    }
}

#[test]
fn a_compute_queue_transfers_no_depth() {
    let both = Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
    assert_eq!(transfer_usage(both, Format::D32Float, vk::QueueFlags::COMPUTE), Usage::empty());
    assert_eq!(transfer_usage(both, Format::R32Float, vk::QueueFlags::COMPUTE), both);
    assert_eq!(transfer_usage(both, Format::D32Float, vk::QueueFlags::GRAPHICS), both);
}
