//! Creates a program's swapchain with what it takes to read and write its images.
//!
//! Each way of copying that the surface and the format allow is tried, the fastest first. If none works, the caller
//! creates the swapchain as the program asked, and it gets no work.

use std::ptr;

use ash::{
    prelude::VkResult,
    vk::{self, FormatFeatureFlags as Feature, SwapchainCreateFlagsKHR as Flags},
};

use super::{
    formats::{self, for_shader},
    images::Images,
    table::{Swapchain, Swapchains},
    transfer::CopyMethod,
};
use crate::{
    layer::{
        arrays::items,
        note_unchanged,
        objects::Objects,
        pnext::{self, OwnedChain},
    },
    settings,
    sync::lock,
};

/// A call of `vkCreateSwapchainKHR`.
pub struct Request<'a> {
    pub swapchains: &'a Swapchains,
    /// It loses its old swapchain once an attempt has retired that.
    pub info: vk::SwapchainCreateInfoKHR<'a>,
    pub allocator: *const vk::AllocationCallbacks<'a>,
}

impl Request<'_> {
    /// The real size, and the methods to try. `None` leaves the swapchain as the program asks.
    unsafe fn plan(&self) -> Option<(vk::Extent2D, Vec<CopyMethod>)> {
        let (device, info) = (&self.swapchains.device, &self.info);
        let (instance, mut surface) = (&device.instance, vk::SurfaceCapabilitiesKHR::default());
        // SAFETY: the handles are the program's own.
        let [for_blit, for_view] = unsafe {
            (instance.surface.get_physical_device_surface_capabilities_khr)(
                device.physical(),
                info.surface,
                &mut surface,
            )
            .result()
            .ok()?;
            let features = |format| {
                instance.raw.get_physical_device_format_properties(device.physical(), format).optimal_tiling_features
            };
            [info.image_format, for_shader(info.image_format).0].map(features)
        };
        let is_scaled = settings::current()?.scale > 1.0;
        let size = if is_scaled {
            instance.surfaces.real_size(info.surface, info.image_extent, surface.current_extent)?
        } else {
            info.image_extent
        };
        let shared = [vk::PresentModeKHR::SHARED_DEMAND_REFRESH, vk::PresentModeKHR::SHARED_CONTINUOUS_REFRESH];
        if info.image_array_layers != 1 || info.flags.contains(Flags::PROTECTED) || shared.contains(&info.present_mode)
        {
            note_unchanged("the swapchain is stereo, protected or shared");
            return None;
        }
        let has_format = formats::of_planes(info.image_format).is_some();
        match &device.enabled {
            Err(why) => note_unchanged(why),
            Ok(_) if !has_format => note_unchanged(format_args!("the swapchain's format is {:?}", info.image_format)),
            Ok(_) => {}
        }
        let enabled = device.enabled.as_ref().ok().filter(|_| has_format);
        let can_view = |mutable| mutable || for_shader(info.image_format).0 == info.image_format;
        let can_shade = enabled
            .is_some_and(|enabled| enabled.writes_any_format() && can_view(enabled.mutable_swapchains))
            && for_view.contains(Feature::STORAGE_IMAGE | Feature::SAMPLED_IMAGE_FILTER_LINEAR);
        let can_blit = (is_scaled || enabled.is_some()) && for_blit.contains(Feature::BLIT_SRC | Feature::BLIT_DST);
        let offered = |method: &CopyMethod| surface.supported_usage_flags.contains(self.added_usage(*method, size));
        let all = [can_shade.then_some(CopyMethod::Shader), can_blit.then_some(CopyMethod::Blit)];
        (is_scaled || enabled.is_some()).then(|| (size, all.into_iter().flatten().filter(offered).collect()))
    }

    fn added_usage(&self, method: CopyMethod, size: vk::Extent2D) -> vk::ImageUsageFlags {
        let [read, write] = method.usage();
        if size == self.info.image_extent { read | write } else { write }
    }

    unsafe fn attempt(&mut self, size: vk::Extent2D, method: CopyMethod) -> VkResult<(vk::SwapchainKHR, Swapchain)> {
        let (device, asked, format) = (&self.swapchains.device, self.info, self.info.image_format);
        let mut info = asked.image_extent(size).image_usage(asked.image_usage | self.added_usage(method, size));
        // We make views of all its images at once.
        info.flags &= !Flags::DEFERRED_MEMORY_ALLOCATION_EXT;
        // SAFETY: the program's request is valid, and `plan` has checked what is added.
        unsafe {
            let listed = pnext::find::<vk::ImageFormatListCreateInfo<'_>>(asked.p_next);
            let mut views =
                listed.map_or(Vec::new(), |list| items(list.p_view_formats, list.view_format_count).to_vec());
            if method == CopyMethod::Shader && for_shader(format).0 != format {
                info.flags |= Flags::MUTABLE_FORMAT;
                views.extend([format, for_shader(format).0]);
                views.sort();
                views.dedup();
            }
            let rest = OwnedChain::without(asked.p_next, Some(vk::StructureType::IMAGE_FORMAT_LIST_CREATE_INFO));
            let mut rest = rest.map_err(|_| vk::Result::ERROR_OUT_OF_HOST_MEMORY)?;
            let list =
                vk::ImageFormatListCreateInfo { p_next: rest.first(), ..Default::default() }.view_formats(&views);
            info.p_next = if views.is_empty() { rest.first() } else { ptr::from_ref(&list).cast() };

            // Even an attempt that fails retires the old one, which cannot be named again.
            self.info.old_swapchain = vk::SwapchainKHR::null();
            let mut made = vk::SwapchainKHR::null();
            (device.swapchain.create_swapchain_khr)(device.raw.handle(), &info, self.allocator, &mut made).result()?;
            let swapchain = self.adopt(made, &info, &views, method);
            if swapchain.is_err() {
                (device.swapchain.destroy_swapchain_khr)(device.raw.handle(), made, self.allocator);
            }
            Ok((made, swapchain?))
        }
    }

    unsafe fn adopt(
        &self,
        made: vk::SwapchainKHR,
        info: &vk::SwapchainCreateInfoKHR<'_>,
        views: &[vk::Format],
        method: CopyMethod,
    ) -> VkResult<Swapchain> {
        let (device, asked, mut objects, mut count) =
            (&self.swapchains.device, &self.info, Objects::new(&self.swapchains.device), 0);
        let is_shared_by_families = asked.image_sharing_mode == vk::SharingMode::CONCURRENT;
        // SAFETY: the swapchain is new, and the images are as its own would be.
        let (shown, drawn) = unsafe {
            let get = |count: &mut u32, to| {
                (device.swapchain.get_swapchain_images_khr)(device.raw.handle(), made, count, to).result()
            };
            get(&mut count, ptr::null_mut())?;
            let mut shown = vec![vk::Image::null(); count as usize];
            get(&mut count, shown.as_mut_ptr())?;

            let mut list = vk::ImageFormatListCreateInfo::default().view_formats(views);
            let mut like =
                vk::ImageCreateInfo::default().format(asked.image_format).usage(asked.image_usage | method.usage()[0]);
            if info.flags.contains(Flags::MUTABLE_FORMAT) {
                like = like
                    .flags(vk::ImageCreateFlags::MUTABLE_FORMAT | vk::ImageCreateFlags::EXTENDED_USAGE)
                    .push_next(&mut list);
            }
            if is_shared_by_families {
                let families = items(asked.p_queue_family_indices, asked.queue_family_index_count);
                like = like.sharing_mode(asked.image_sharing_mode).queue_family_indices(families);
            }
            let mut drawn = shown.clone();
            for image in drawn.iter_mut().filter(|_| asked.image_extent != info.image_extent) {
                *image = objects.image(like, asked.image_extent)?;
            }
            (shown, drawn)
        };
        let images = Images {
            drawn,
            shown,
            drawn_size: asked.image_extent,
            shown_size: info.image_extent,
            format: asked.image_format,
            colour_space: formats::colour_space(asked.image_color_space),
            is_shared_by_families,
            method,
        };
        Ok(Swapchain { images, resources: None, engine: None, is_done: false, objects: Some(objects) })
    }

    /// `None` if the swapchain can have no work, and has not been created.
    ///
    /// # Safety
    /// The request is valid for the device.
    pub unsafe fn create(&mut self) -> Option<vk::SwapchainKHR> {
        if let Some(old) = self.swapchains.get(self.info.old_swapchain) {
            self.swapchains.retire(&mut lock(&old));
        }
        // SAFETY: passed on to the caller.
        let (size, methods) = unsafe { self.plan() }?;
        let mut last = Err(vk::Result::ERROR_FORMAT_NOT_SUPPORTED);
        for method in methods {
            // SAFETY: as above.
            last = last.or_else(|_| unsafe { self.attempt(size, method) });
        }
        let refused = |code: &vk::Result| {
            note_unchanged(format_args!("the swapchain's images cannot be read and written: {code:?}"))
        };
        let (made, swapchain) = last.inspect_err(refused).ok()?;
        // SAFETY: it has just been made so.
        unsafe { self.swapchains.add(made, swapchain, self.info.image_usage) };
        Some(made)
    }
}
