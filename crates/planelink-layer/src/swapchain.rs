//! Creates a program's swapchains with what it takes to read and write their images.

use std::{
    ptr,
    sync::{Arc, Mutex},
};

use ash::{
    prelude::VkResult,
    vk::{self, FormatFeatureFlags as Feature, SwapchainCreateFlagsKHR as Flags},
};
use planelink_guest::{Engine, guarded, lock};

use crate::{
    SETTINGS, chain,
    device::{self, Device},
    exit,
    formats::{self, for_shader},
    images::Objects,
    items, note_unchanged,
    stage::Stage,
    switch::Watcher,
    transfer::Means,
};

pub struct Swapchain {
    pub images: Images,
    pub stage: Option<Stage>,
    pub engine: Option<Engine>,
    /// It has a successor, or has failed, and so gets no more work.
    pub is_done: bool,
    /// The images that a scaled program draws into, and what stages no longer need but a present may still wait on.
    pub objects: Option<Objects>,
}

pub struct Images {
    /// Those that the program draws into, and those that are shown. They are the same unless it is scaled.
    pub drawn: Vec<vk::Image>,
    pub shown: Vec<vk::Image>,
    pub sizes: [vk::Extent2D; 2],
    pub format: vk::Format,
    pub colour_space: f32,
    pub is_shared_by_families: bool,
    pub means: Means,
}

impl Images {
    pub fn are_scaled(&self) -> bool {
        self.sizes[0] != self.sizes[1]
    }
}

impl Swapchain {
    /// Leaves its work for another swapchain, since programs replace theirs at each resize.
    fn retire(&mut self, device: &Device) {
        self.is_done = true;
        lock(&device.spare_engines).extend(self.engine.take());
    }

    /// Waits for our own commands, and destroys all that is ours.
    pub fn close(&mut self, device: &Device) {
        self.retire(device);
        lock(&device.own_usage).retain(|image, _| !self.images.drawn.contains(image));
        let ours = (self.stage.take(), self.objects.take());
        if ours.0.as_ref().is_some_and(|stage| !stage.wait(device)) {
            std::mem::forget(ours);
        }
    }
}

struct Request<'a> {
    device: &'a Device,
    info: vk::SwapchainCreateInfoKHR<'a>,
    allocator: *const vk::AllocationCallbacks<'a>,
}

impl Request<'_> {
    /// The real size, and the means to try. `None` leaves the swapchain as the program asks.
    unsafe fn plan(&self) -> Option<(vk::Extent2D, Vec<Means>)> {
        let Self { device, info, .. } = self;
        let (instance, mut surface) = (&device.instance, vk::SurfaceCapabilitiesKHR::default());
        // SAFETY: the handles are the program's own.
        let [for_blit, for_view] = unsafe {
            (instance.surface.get_physical_device_surface_capabilities_khr)(
                device.physical,
                info.surface,
                &mut surface,
            )
            .result()
            .ok()?;
            let features = |format| {
                instance.raw.get_physical_device_format_properties(device.physical, format).optimal_tiling_features
            };
            [info.image_format, for_shader(info.image_format).0].map(features)
        };
        let is_scaled = SETTINGS.as_ref()?.scale > 1.0;
        let size = if is_scaled {
            instance.real_size(info.surface, info.image_extent, surface.current_extent)?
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
        let can_shade = enabled.is_some_and(|own| own.writes_any_format && can_view(own.mutable_swapchains))
            && for_view.contains(Feature::STORAGE_IMAGE | Feature::SAMPLED_IMAGE_FILTER_LINEAR);
        let can_blit = (is_scaled || enabled.is_some()) && for_blit.contains(Feature::BLIT_SRC | Feature::BLIT_DST);
        let offered = |means: &Means| surface.supported_usage_flags.contains(self.added_usage(*means, size));
        let all = [can_shade.then_some(Means::Shader), can_blit.then_some(Means::Blit)];
        (is_scaled || enabled.is_some()).then(|| (size, all.into_iter().flatten().filter(offered).collect()))
    }

    fn added_usage(&self, means: Means, size: vk::Extent2D) -> vk::ImageUsageFlags {
        let [read, write] = means.usage();
        if size == self.info.image_extent { read | write } else { write }
    }

    unsafe fn attempt(&mut self, size: vk::Extent2D, means: Means) -> VkResult<(vk::SwapchainKHR, Swapchain)> {
        let (device, own, format) = (self.device, self.info, self.info.image_format);
        let mut info = own.image_extent(size).image_usage(own.image_usage | self.added_usage(means, size));
        // We make views of all its images at once.
        info.flags &= !Flags::DEFERRED_MEMORY_ALLOCATION_EXT;
        // SAFETY: the program's request is valid, and `plan` has checked what is added.
        unsafe {
            let listed = chain::find::<vk::ImageFormatListCreateInfo<'_>>(own.p_next);
            let mut views =
                listed.map_or(Vec::new(), |list| items(list.p_view_formats, list.view_format_count).to_vec());
            if means == Means::Shader && for_shader(format).0 != format {
                info.flags |= Flags::MUTABLE_FORMAT;
                views.extend([format, for_shader(format).0]);
                views.sort();
                views.dedup();
            }
            let rest = chain::Copy::without(own.p_next, Some(vk::StructureType::IMAGE_FORMAT_LIST_CREATE_INFO));
            let mut rest = rest.map_err(|_| vk::Result::ERROR_OUT_OF_HOST_MEMORY)?;
            let list =
                vk::ImageFormatListCreateInfo { p_next: rest.first(), ..Default::default() }.view_formats(&views);
            info.p_next = if views.is_empty() { rest.first() } else { ptr::from_ref(&list).cast() };

            // Even an attempt that fails retires the old one, which cannot be named again.
            self.info.old_swapchain = vk::SwapchainKHR::null();
            let mut made = vk::SwapchainKHR::null();
            (device.swapchain.create_swapchain_khr)(device.raw.handle(), &info, self.allocator, &mut made).result()?;
            let swapchain = self.adopt(made, &info, &views, means);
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
        means: Means,
    ) -> VkResult<Swapchain> {
        let (device, own, mut objects, mut count) = (self.device, &self.info, Objects::new(self.device), 0);
        let is_shared_by_families = own.image_sharing_mode == vk::SharingMode::CONCURRENT;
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
                vk::ImageCreateInfo::default().format(own.image_format).usage(own.image_usage | means.usage()[0]);
            if info.flags.contains(Flags::MUTABLE_FORMAT) {
                like = like
                    .flags(vk::ImageCreateFlags::MUTABLE_FORMAT | vk::ImageCreateFlags::EXTENDED_USAGE)
                    .push_next(&mut list);
            }
            if is_shared_by_families {
                let families = items(own.p_queue_family_indices, own.queue_family_index_count);
                like = like.sharing_mode(own.image_sharing_mode).queue_family_indices(families);
            }
            let mut drawn = shown.clone();
            for image in drawn.iter_mut().filter(|_| own.image_extent != info.image_extent) {
                *image = objects.image(device, like, own.image_extent)?;
            }
            (shown, drawn)
        };
        if device.enabled.is_ok() {
            lock(&device.own_usage).extend(drawn.iter().map(|image| (*image, own.image_usage)));
        }
        let (sizes, colour_space) =
            ([own.image_extent, info.image_extent], formats::colour_space(own.image_color_space));
        let images =
            Images { drawn, shown, sizes, format: own.image_format, colour_space, is_shared_by_families, means };
        Ok(Swapchain { images, stage: None, engine: None, is_done: false, objects: Some(objects) })
    }

    unsafe fn create(&mut self) -> Option<vk::SwapchainKHR> {
        let device = self.device;
        if let Some(old) = device.swapchain(self.info.old_swapchain) {
            lock(&old).retire(device);
        }
        // SAFETY: passed on to the caller.
        let (size, all_means) = unsafe { self.plan() }?;
        let mut last = Err(vk::Result::ERROR_FORMAT_NOT_SUPPORTED);
        for means in all_means {
            // SAFETY: as above.
            last = last.or_else(|_| unsafe { self.attempt(size, means) });
        }
        let refused = |code: &vk::Result| {
            note_unchanged(format_args!("the swapchain's images cannot be read and written: {code:?}"))
        };
        let (made, swapchain) = last.inspect_err(refused).ok()?;
        lock(&device.swapchains).insert(made, Arc::new(Mutex::new(swapchain)));
        *lock(&device.watcher) = SETTINGS.as_ref().and_then(|settings| Watcher::start(settings.toggle));
        exit::watch();
        Some(made)
    }
}

impl Device {
    pub(crate) fn swapchain(&self, handle: vk::SwapchainKHR) -> Option<Arc<Mutex<Swapchain>>> {
        lock(&self.swapchains).get(&handle).cloned()
    }
}

pub unsafe extern "system" fn create(
    handle: vk::Device,
    info: *const vk::SwapchainCreateInfoKHR<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    made: *mut vk::SwapchainKHR,
) -> vk::Result {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(device) = device::ALL.get(handle) else { return vk::Result::ERROR_UNKNOWN };
        let mut request = Request { device: &device, info: *info, allocator };
        if let Some(ours) = guarded(|| request.create()).flatten() {
            *made = ours;
            return vk::Result::SUCCESS;
        }
        // If its size is a fraction, the driver finds it out of date, and the program asks again.
        device.instance.tell_truth(request.info.surface);
        (device.swapchain.create_swapchain_khr)(handle, &request.info, allocator, made)
    }
}

pub unsafe extern "system" fn destroy(
    handle: vk::Device,
    swapchain: vk::SwapchainKHR,
    allocator: *const vk::AllocationCallbacks<'_>,
) {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(device) = device::ALL.get(handle) else { return };
        let ours = lock(&device.swapchains).remove(&swapchain);
        // A present can wait on a semaphore of ours until the swapchain is gone.
        guarded(|| ours.as_ref().map(|ours| lock(ours).stage.as_ref().map(|stage| stage.wait(&device))));
        (device.swapchain.destroy_swapchain_khr)(handle, swapchain, allocator);
        guarded(|| ours.map(|ours| lock(&ours).close(&device)));
    }
}

pub unsafe extern "system" fn get_images(
    handle: vk::Device,
    swapchain: vk::SwapchainKHR,
    count: *mut u32,
    images: *mut vk::Image,
) -> vk::Result {
    // SAFETY: Vulkan's contract, by which `images` has room for as many as the driver wrote.
    unsafe {
        let Some(device) = device::ALL.get(handle) else { return vk::Result::ERROR_UNKNOWN };
        let code = (device.swapchain.get_swapchain_images_khr)(handle, swapchain, count, images);
        if let Some(ours) = device.swapchain(swapchain).filter(|_| !images.is_null() && code.as_raw() >= 0) {
            let drawn = &lock(&ours).images.drawn;
            images.copy_from(drawn.as_ptr(), drawn.len().min(*count as usize));
        }
        code
    }
}

/// A view inherits its image's usage, and what we added may not suit its format.
pub unsafe extern "system" fn create_view(
    handle: vk::Device,
    info: *const vk::ImageViewCreateInfo<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    made: *mut vk::ImageView,
) -> vk::Result {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(device) = device::ALL.get(handle) else { return vk::Result::ERROR_UNKNOWN };
        let (mut info, mut limit) = (*info, vk::ImageViewUsageCreateInfo::default());
        let own = lock(&device.own_usage).get(&info.image).copied();
        if let Some(usage) = own.filter(|_| chain::find::<vk::ImageViewUsageCreateInfo<'_>>(info.p_next).is_none()) {
            (limit.usage, limit.p_next) = (usage, info.p_next);
            info.p_next = ptr::from_ref(&limit).cast();
        }
        (device.raw.fp_v1_0().create_image_view)(handle, &info, allocator, made)
    }
}
