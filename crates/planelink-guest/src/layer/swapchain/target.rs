//! A real swapchain, whose images are shown.

use std::{
    collections::VecDeque,
    ptr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use ash::{prelude::VkResult, vk};

use super::painter::Painter;
use crate::{
    desktop::Overlay,
    layer::{device::Device, objects::Objects, surface::Surface},
    sync::lock,
};

/// It destroys its swapchain on drop. Whoever submits commands that name its images keeps it until they have run.
pub struct Target {
    pub handle: vk::SwapchainKHR,
    pub size: vk::Extent2D,
    pub usage: vk::ImageUsageFlags,
    pub images: Vec<vk::Image>,
    /// For each image, what its present waits for. That is free again once the image has been acquired again.
    pub finished: Vec<vk::Semaphore>,
    /// Made at the first present, which names the queue.
    pub painter: Mutex<Option<Painter>>,
    /// The window and our surface on it, unless it is on the program's own.
    pub overlay: Option<(Arc<Overlay>, vk::SurfaceKHR)>,
    is_abandoned: AtomicBool,
    device: Arc<Device>,
    objects: Mutex<Objects>,
    retired: Arc<Retired>,
}

/// The semaphores of a device's last targets. Nothing tells when a present has finished with one, so they are kept
/// until many more targets have come and gone, or the device does.
#[derive(Default)]
pub struct Retired(Mutex<VecDeque<Objects>>);

impl Retired {
    const MOST: usize = 16;

    fn add(&self, objects: Objects) {
        let mut all = lock(&self.0);
        all.push_back(objects);
        if all.len() > Self::MOST {
            all.pop_front();
        }
    }

    pub fn take(&self) -> VecDeque<Objects> {
        std::mem::take(&mut *lock(&self.0))
    }
}

/// An image of a target that has been acquired.
#[derive(Clone)]
pub struct Place {
    pub target: Arc<Target>,
    pub index: u32,
}

/// What it takes to make another swapchain to which the program's presents can go.
pub struct Recipe {
    /// It points to nothing.
    info: vk::SwapchainCreateInfoKHR<'static>,
    families: Vec<u32>,
    views: Vec<vk::Format>,
    modes: Vec<vk::PresentModeKHR>,
}

// SAFETY: its pointers are null.
unsafe impl Send for Recipe {}
// SAFETY: as above.
unsafe impl Sync for Recipe {}

impl Recipe {
    /// # Safety
    /// The description is valid.
    pub unsafe fn of(info: &vk::SwapchainCreateInfoKHR<'_>, views: &[vk::Format]) -> Self {
        use crate::layer::{arrays::items, pnext};
        let is_shared = info.image_sharing_mode == vk::SharingMode::CONCURRENT;
        // SAFETY: the caller's promise.
        let (families, modes) = unsafe {
            let modes = pnext::find::<vk::SwapchainPresentModesCreateInfoEXT<'_>>(info.p_next);
            let modes = modes.map_or(&[][..], |list| items(list.p_present_modes, list.present_mode_count));
            (items(info.p_queue_family_indices, if is_shared { info.queue_family_index_count } else { 0 }), modes)
        };
        let info = vk::SwapchainCreateInfoKHR::default()
            .flags(info.flags)
            .min_image_count(info.min_image_count)
            .image_format(info.image_format)
            .image_color_space(info.image_color_space)
            .image_array_layers(1)
            .image_usage(info.image_usage)
            .image_sharing_mode(info.image_sharing_mode)
            .pre_transform(info.pre_transform)
            .present_mode(info.present_mode)
            .clipped(true);
        Self { info, families: families.into(), views: views.into(), modes: modes.into() }
    }

    /// Whether a present can wait for the last one to be shown.
    pub fn is_paced(&self) -> bool {
        let is_free = |mode: &_| [vk::PresentModeKHR::MAILBOX, vk::PresentModeKHR::IMMEDIATE].contains(mode);
        !is_free(&self.info.present_mode) || !self.modes.iter().all(is_free)
    }
}

impl Target {
    fn empty(device: &Arc<Device>, retired: &Arc<Retired>, overlay: Option<(Arc<Overlay>, vk::SurfaceKHR)>) -> Self {
        let (handle, size, usage, images, finished, painter, is_abandoned) = Default::default();
        let (device, objects) = (device.clone(), Objects::new(device).into());
        Self {
            handle,
            size,
            usage,
            images,
            finished,
            painter,
            overlay,
            is_abandoned,
            device,
            objects,
            retired: retired.clone(),
        }
    }

    /// # Safety
    /// The description is valid for the device.
    pub unsafe fn new(
        device: &Arc<Device>,
        retired: &Arc<Retired>,
        info: &vk::SwapchainCreateInfoKHR<'_>,
    ) -> VkResult<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::empty(device, retired, None).with_swapchain(info) }
    }

    /// # Safety
    /// The recipe is this target's, and it is on `beside`, which is alive and outlives the result.
    pub unsafe fn on_overlay(&self, recipe: &Recipe, beside: &Surface, overlay: Arc<Overlay>) -> VkResult<Self> {
        let device = &self.device;
        let (instance, physical, [width, height]) = (&device.instance, device.physical(), overlay.size);
        let mut offered = vk::SurfaceCapabilitiesKHR::default();
        // SAFETY: the caller's promise. Both windows are on one screen, and so allow the same swapchains.
        unsafe {
            let surface = beside.create_like(instance.raw.handle(), &instance.creators, overlay.picture)?;
            let target = Self::empty(device, &self.retired, Some((overlay, surface)));
            (instance.surface.get_physical_device_surface_capabilities_khr)(physical, surface, &mut offered)
                .result()?;
            let alphas = offered.supported_composite_alpha.as_raw();
            let info = recipe.info.surface(surface).image_extent(vk::Extent2D { width, height });
            // The lowest bit is for an opaque one.
            let info = info.composite_alpha(vk::CompositeAlphaFlagsKHR::from_raw(alphas & alphas.wrapping_neg()));
            let mut info = info.queue_family_indices(&recipe.families);
            let mut views = vk::ImageFormatListCreateInfo::default().view_formats(&recipe.views);
            let mut modes = vk::SwapchainPresentModesCreateInfoEXT::default().present_modes(&recipe.modes);
            if !recipe.views.is_empty() {
                info = info.push_next(&mut views);
            }
            if !recipe.modes.is_empty() {
                info = info.push_next(&mut modes);
            }
            target.with_swapchain(&info)
        }
    }

    unsafe fn with_swapchain(mut self, info: &vk::SwapchainCreateInfoKHR<'_>) -> VkResult<Self> {
        let (functions, device, mut made, mut count) =
            (&self.device.swapchain, self.device.raw.handle(), Default::default(), 0);
        // SAFETY: the caller vouches for the description, and the list has room for the count.
        unsafe {
            (functions.create_swapchain_khr)(device, info, ptr::null(), &mut made).result()?;
            (self.handle, self.size, self.usage) = (made, info.image_extent, info.image_usage);
            (functions.get_swapchain_images_khr)(device, made, &mut count, ptr::null_mut()).result()?;
            self.images.resize(count as usize, vk::Image::null());
            (functions.get_swapchain_images_khr)(device, made, &mut count, self.images.as_mut_ptr()).result()?;
        }
        let finished = (0..count).map(|_| lock(&self.objects).semaphore()).collect::<VkResult<_>>();
        self.finished = finished?;
        Ok(self)
    }

    /// Also gives the driver's code, which may say that the swapchain is suboptimal.
    ///
    /// # Safety
    /// As for `vkAcquireNextImageKHR`.
    pub unsafe fn acquire(
        self: &Arc<Self>,
        timeout: u64,
        (semaphore, fence): (vk::Semaphore, vk::Fence),
    ) -> VkResult<(Place, vk::Result)> {
        let (next, mut index) = (self.device.swapchain.acquire_next_image_khr, 0);
        // SAFETY: the caller's promise.
        match unsafe { next(self.device.raw.handle(), self.handle, timeout, semaphore, fence, &mut index) } {
            code @ (vk::Result::SUCCESS | vk::Result::SUBOPTIMAL_KHR) => {
                Ok((Place { target: self.clone(), index }, self.for_program(code)))
            }
            code => Err(code),
        }
    }

    /// What the program is told of a call on it. Trouble with an overlay is ours alone, and takes that down.
    pub fn for_program(&self, code: vk::Result) -> vk::Result {
        use vk::Result as Code;
        match (&self.overlay, code) {
            (None, _) | (_, Code::ERROR_DEVICE_LOST | Code::TIMEOUT | Code::NOT_READY) => code,
            (Some(_), Code::SUCCESS | Code::SUBOPTIMAL_KHR) => Code::SUCCESS,
            (Some((overlay, _)), _) => {
                crate::log::log_once(format_args!("the large window cannot be drawn: {code:?}"));
                overlay.set_broken();
                Code::SUCCESS
            }
        }
    }

    /// Has it leave its swapchain and its surface undestroyed, as the program's window system may be gone.
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        lock(&self.painter).take();
        let (device, instance) = (&self.device, &self.device.instance);
        self.retired.add(std::mem::replace(&mut *lock(&self.objects), Objects::new(device)));
        if !self.is_abandoned.load(Ordering::Relaxed) {
            // SAFETY: both are ours or null, and no commands are pending.
            unsafe {
                (device.swapchain.destroy_swapchain_khr)(device.raw.handle(), self.handle, ptr::null());
                if let Some((_, surface)) = self.overlay {
                    (instance.surface.destroy_surface_khr)(instance.raw.handle(), surface, ptr::null());
                }
            }
        }
    }
}
