//! The memory of a [`ScratchImage`], which stays in the general layout, and the samplers that a program's steps share.

use std::sync::{Arc, Mutex};

use ash::vk::{self, FormatFeatureFlags as Feature, ImageLayout, ImageUsageFlags as Usage};
use planelink_driver::Filter;

use super::{
    barriers::Barriers,
    device::Gpu,
    error::Call,
    format_to_vk,
    memory::{Allocation, OwnedBuffer, Purpose},
    owned::Owned,
    texture::check_support,
};
use crate::{Border, Error, Result, ScratchImage, error::lock, plan::ImageMemory};

pub(super) struct PlacedImage {
    pub view: Owned<vk::ImageView>,
    _image: Owned<vk::Image>,
    _memory: Allocation,
    features: Feature,
    gpu: Arc<Gpu>,
}

/// Gives it memory, unless it has some. With no filter it is wanted as a storage image.
pub(super) fn place(gpu: &Arc<Gpu>, image: &ScratchImage, filter: Option<Filter>) -> Result<Arc<PlacedImage>> {
    let mut memory = lock(&image.0.memory);
    let placed = match &*memory {
        ImageMemory::Wanted(contents) => Some(Arc::new(create(gpu, image, contents.as_deref())?)),
        ImageMemory::Placed(placed) => placed.clone().downcast::<PlacedImage>().ok(),
    };
    let placed = placed.filter(|placed| Arc::ptr_eq(&placed.gpu, gpu));
    let placed = placed.ok_or_else(|| Error::invalid("a scratch image belongs to another device"))?;
    *memory = ImageMemory::Placed(placed.clone());
    let (needed, verb) = match filter {
        None => (Feature::STORAGE_IMAGE, "store"),
        Some(Filter::Linear) => (Feature::SAMPLED_IMAGE_FILTER_LINEAR, "filter"),
        Some(_) => (Feature::SAMPLED_IMAGE, "sample"),
    };
    let lacks = || Error::unavailable(format!("this device cannot {verb} an image of {:?}", image.0.format));
    placed.features.contains(needed).then_some(placed).ok_or_else(lacks)
}

fn create(gpu: &Arc<Gpu>, wanted: &ScratchImage, contents: Option<&[u8]>) -> Result<PlacedImage> {
    let (format, size) = (format_to_vk(wanted.0.format), &wanted.0.size);
    let (features, [width, height, depth]) =
        (gpu.format_features(format, false), [0, 1, 2].map(|axis| size.get(axis).copied().unwrap_or(1)));
    let storage = if features.contains(Feature::STORAGE_IMAGE) { Usage::STORAGE } else { Usage::empty() };
    // Vulkan numbers the types of images and of views by their dimensions.
    let (kind, extent) = (size.len() as i32 - 1, vk::Extent3D { width, height, depth });
    let info = vk::ImageCreateInfo::default().image_type(vk::ImageType::from_raw(kind)).format(format).extent(extent);
    let info = info.mip_levels(1).array_layers(1).samples(vk::SampleCountFlags::TYPE_1);
    let info = info.usage(Usage::SAMPLED | Usage::TRANSFER_DST | storage);
    check_support(gpu, &info, None)?;
    let aspect = vk::ImageAspectFlags::COLOR;
    let range = vk::ImageSubresourceRange::default().aspect_mask(aspect).level_count(1).layer_count(1);
    let source = contents.map(|contents| OwnedBuffer::holding(gpu, contents)).transpose()?;
    // SAFETY: the device supports such an image, which is bound once to memory that meets its needs. The source has all
    // of its texels, and both are retired only after the commands.
    unsafe {
        let image = gpu.own(gpu.raw.create_image(&info, None).of("vkCreateImage")?);
        let (needs, owner) =
            (gpu.raw.get_image_memory_requirements(*image), vk::MemoryDedicatedAllocateInfo::default());
        let memory = Allocation::new(gpu, needs, owner.image(*image), Purpose::GPU)?;
        gpu.raw.bind_image_memory(*image, *memory.memory, 0).of("vkBindImageMemory")?;
        let view = vk::ImageViewCreateInfo::default().image(*image).view_type(vk::ImageViewType::from_raw(kind));
        let view = gpu.raw.create_image_view(&view.format(format).subresource_range(range), None);
        let view = gpu.own(view.of("vkCreateImageView")?);
        gpu.run_once(|commands| {
            let barrier = vk::ImageMemoryBarrier::default().image(*image).subresource_range(range);
            let barrier = barrier.new_layout(ImageLayout::GENERAL).dst_access_mask(vk::AccessFlags::TRANSFER_WRITE);
            let [from, to] = [vk::PipelineStageFlags::TOP_OF_PIPE, vk::PipelineStageFlags::TRANSFER];
            gpu.raw.cmd_pipeline_barrier(commands, from, to, vk::DependencyFlags::empty(), &[], &[], &[barrier]);
            if let Some(source) = &source {
                let layers = vk::ImageSubresourceLayers::default().aspect_mask(aspect).layer_count(1);
                let region = vk::BufferImageCopy::default().image_subresource(layers).image_extent(extent);
                gpu.raw.cmd_copy_buffer_to_image(commands, *source.raw, *image, ImageLayout::GENERAL, &[region]);
            } else {
                gpu.raw.cmd_clear_color_image(commands, *image, ImageLayout::GENERAL, &Default::default(), &[range]);
            }
            Barriers::default().flush(gpu, commands);
        })?;
        Ok(PlacedImage { view, _image: image, _memory: memory, features, gpu: gpu.clone() })
    }
}

/// A device may have as few as 4,000, and a program has more steps than that allows for.
#[derive(Default)]
pub(super) struct Samplers(Mutex<Vec<(Filter, Border, Owned<vk::Sampler>)>>);

impl Samplers {
    pub fn get(&self, gpu: &Arc<Gpu>, filter: Filter, border: Border) -> Result<vk::Sampler> {
        let mut known = lock(&self.0);
        if let Some((.., sampler)) = known.iter().find(|entry| (entry.0, entry.1) == (filter, border)) {
            return Ok(**sampler);
        }
        let raw_filter = if filter == Filter::Linear { vk::Filter::LINEAR } else { vk::Filter::NEAREST };
        Ok(*known.push_mut((filter, border, gpu.sampler(raw_filter, border, false)?)).2)
    }
}

impl Gpu {
    /// A CUDA texture object clamps and has its coordinates in texels, and a shader's go from 0 to 1.
    pub fn sampler(
        self: &Arc<Self>,
        filter: vk::Filter,
        border: Border,
        in_texels: bool,
    ) -> Result<Owned<vk::Sampler>> {
        let mode = match border {
            Border::Repeat if !in_texels => vk::SamplerAddressMode::REPEAT,
            Border::Mirror if !in_texels => vk::SamplerAddressMode::MIRRORED_REPEAT,
            _ => vk::SamplerAddressMode::CLAMP_TO_EDGE,
        };
        let info = vk::SamplerCreateInfo::default().mag_filter(filter).min_filter(filter);
        let info = info.address_mode_u(mode).address_mode_v(mode).address_mode_w(mode);
        // SAFETY: this meets every rule for unnormalised coordinates.
        let sampler = unsafe { self.raw.create_sampler(&info.unnormalized_coordinates(in_texels), None) };
        Ok(self.own(sampler.of("vkCreateSampler")?))
    }
}
