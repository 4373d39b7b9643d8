//! The images that a program draws into, in the place of its swapchain's.

use std::sync::{Arc, Mutex};

use ash::{prelude::VkResult, vk};

use super::{formats, transfer::CopyMethod};
use crate::layer::{arrays::items, device::Device, objects::Objects};

pub struct Drawn {
    pub images: Vec<vk::Image>,
    pub size: vk::Extent2D,
    pub format: vk::Format,
    pub colour_space: f32,
    /// The usage that the program asked for. They have more.
    pub requested_usage: vk::ImageUsageFlags,
    pub is_shared_by_families: bool,
    pub method: CopyMethod,
    _objects: Mutex<Objects>,
}

impl Drawn {
    /// `views` has the formats that they can be viewed in, if there are several.
    ///
    /// # Safety
    /// The request is valid for the device, whose format has what the method needs.
    pub unsafe fn new(
        device: &Arc<Device>,
        asked: &vk::SwapchainCreateInfoKHR<'_>,
        views: &[vk::Format],
        method: CopyMethod,
        count: usize,
    ) -> VkResult<Self> {
        let (mut objects, mut list) =
            (Objects::new(device), vk::ImageFormatListCreateInfo::default().view_formats(views));
        let usage = asked.image_usage | method.usage()[0] | vk::ImageUsageFlags::TRANSFER_SRC;
        let mut like = vk::ImageCreateInfo::default().format(asked.image_format).usage(usage);
        if views.iter().any(|view| *view != asked.image_format) {
            let flags = vk::ImageCreateFlags::MUTABLE_FORMAT | vk::ImageCreateFlags::EXTENDED_USAGE;
            like = like.flags(flags).push_next(&mut list);
        }
        let is_shared_by_families = asked.image_sharing_mode == vk::SharingMode::CONCURRENT;
        // SAFETY: the caller's promise. The images are as the swapchain's own would be.
        let images = unsafe {
            if is_shared_by_families {
                let families = items(asked.p_queue_family_indices, asked.queue_family_index_count);
                like = like.sharing_mode(asked.image_sharing_mode).queue_family_indices(families);
            }
            (0..count).map(|_| objects.image(like, asked.image_extent)).collect::<VkResult<_>>()?
        };
        Ok(Self {
            images,
            size: asked.image_extent,
            format: asked.image_format,
            colour_space: formats::colour_space(asked.image_color_space),
            requested_usage: asked.image_usage,
            is_shared_by_families,
            method,
            _objects: objects.into(),
        })
    }
}
