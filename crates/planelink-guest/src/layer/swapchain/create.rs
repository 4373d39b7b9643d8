//! Creates a program's swapchain with what it takes to write its images, and the images that it is to draw into.
//!
//! Each way of copying that the surface and the format allow is tried, the fastest first. If none works, the caller
//! creates the swapchain as the program asked, and it gets no work.
//!
//! The layer adds usage to the swapchain. If the driver refuses, it tries again with less, and at last with the
//! program's own request. Where a swapchain cannot have storage usage, its images are blitted.

use std::{ptr, sync::Arc};

use ash::{
    prelude::VkResult,
    vk::{self, FormatFeatureFlags as Feature, SwapchainCreateFlagsKHR as Flags},
};

use super::{
    drawn::Drawn,
    formats::{self, for_shader},
    shared::Swapchain,
    table::Swapchains,
    target::{Recipe, Target},
    transfer::CopyMethod,
};
use crate::{
    desktop::gamescope,
    layer::{
        arrays::items,
        note_unchanged,
        pnext::{self, OwnedChain},
        surface::Surface,
    },
    settings,
};

/// A call of `vkCreateSwapchainKHR`.
pub struct Request<'a> {
    pub swapchains: &'a Swapchains,
    /// It loses its old swapchain once an attempt has retired that.
    pub info: vk::SwapchainCreateInfoKHR<'a>,
}

impl Request<'_> {
    /// The methods to try, each with the usage that it adds. `None` leaves the swapchain as the program asks.
    unsafe fn methods(&self) -> Option<Vec<(CopyMethod, vk::ImageUsageFlags)>> {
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
        let shared = [vk::PresentModeKHR::SHARED_DEMAND_REFRESH, vk::PresentModeKHR::SHARED_CONTINUOUS_REFRESH];
        if info.image_array_layers != 1 || info.flags.contains(Flags::PROTECTED) || shared.contains(&info.present_mode)
        {
            note_unchanged("the swapchain is stereo, protected or shared");
            return None;
        }
        let enabled = device.enabled.as_ref().inspect_err(|why| note_unchanged(why)).ok()?;
        if formats::of_planes(info.image_format).is_none() {
            note_unchanged(format_args!("the swapchain's format is {:?}", info.image_format));
            return None;
        }
        let can_view = enabled.mutable_swapchains || for_shader(info.image_format).0 == info.image_format;
        let can_shade = enabled.writes_any_format()
            && can_view
            && for_view.contains(Feature::STORAGE_IMAGE | Feature::SAMPLED_IMAGE_FILTER_LINEAR);
        let can_blit = for_blit.contains(Feature::BLIT_SRC | Feature::BLIT_DST);
        let (offered, all) =
            (surface.supported_usage_flags, [(CopyMethod::Shader, can_shade), (CopyMethod::Blit, can_blit)]);
        let usable = all.into_iter().filter(|(method, can)| *can && offered.contains(method.usage()[1]));
        // Notices are copied in, and saved frames out.
        let transfers = offered & (vk::ImageUsageFlags::TRANSFER_SRC | vk::ImageUsageFlags::TRANSFER_DST);
        Some(usable.map(|(method, _)| (method, method.usage()[1] | transfers)).collect())
    }

    /// That of the swapchain on the program's own window.
    fn size(&self, surface: &Surface) -> vk::Extent2D {
        let vk::Extent2D { width, height } = self.info.image_extent;
        let scale = settings::current().and_then(|settings| settings.scale).filter(|_| gamescope::is_present());
        let Some(scale) = scale else { return self.info.image_extent };
        let (device, window) = (&self.swapchains.device, surface.window.as_ref().map(|window| window.id));
        // SAFETY: the physical device is the instance's.
        let limits = unsafe { device.instance.raw.get_physical_device_properties(device.physical()) }.limits;
        let size = gamescope::swapchain_size(window, [width, height], scale);
        if size.iter().any(|side| *side > limits.max_image_dimension2_d) {
            return self.info.image_extent;
        }
        vk::Extent2D { width: size[0], height: size[1] }
    }

    unsafe fn attempt(
        &mut self,
        surface: &Arc<Surface>,
        size: vk::Extent2D,
        (method, usage): (CopyMethod, vk::ImageUsageFlags),
    ) -> VkResult<Swapchain> {
        let (device, asked, format) = (&self.swapchains.device, self.info, self.info.image_format);
        let mut info = asked.image_extent(size).image_usage(asked.image_usage | usage);
        // We make views of all its images at once.
        info.flags &= !Flags::DEFERRED_MEMORY_ALLOCATION_EXT;
        // SAFETY: the program's request is valid, and `methods` has checked what is added.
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
            let target = Target::new(device, &self.swapchains.retired, &info)?;
            let drawn = Drawn::new(device, &asked, &views, method, target.images.len())?;
            Swapchain::new(device, surface.clone(), drawn, target, Recipe::of(&info, &views))
        }
    }

    /// `None` if the swapchain can have no work, and has not been created.
    ///
    /// # Safety
    /// The request is valid for the device.
    pub unsafe fn create(&mut self) -> Option<vk::SwapchainKHR> {
        if let Some(old) = self.swapchains.get(self.info.old_swapchain) {
            self.swapchains.retire(&old);
        }
        let surface = self.swapchains.device.instance.surfaces.get(self.info.surface);
        if surface.take_left_alone() {
            return None;
        }
        // SAFETY: passed on to the caller.
        let (methods, size) = (unsafe { self.methods() }?, self.size(&surface));
        let mut last = Err(vk::Result::ERROR_FORMAT_NOT_SUPPORTED);
        for method in methods {
            // SAFETY: as above.
            last = last.or_else(|_| unsafe { self.attempt(&surface, size, method) });
        }
        let refused = |code: &vk::Result| {
            note_unchanged(format_args!("the swapchain's images cannot be read and written: {code:?}"))
        };
        Some(self.swapchains.add(last.inspect_err(refused).ok()?))
    }
}
