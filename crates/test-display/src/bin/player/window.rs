//! One surface, its swapchain, and the drawing.

use ash::{
    khr,
    vk::{self, ImageLayout as Layout, PipelineStageFlags as Stage},
};
use planelink_test_display::{WHOLE, change_layout, host_buffer, pattern, region, stored};

use crate::Args;

const IMAGES: usize = 3;
/// The size that it takes where the surface has none.
const OWN_SIZE: vk::Extent2D = vk::Extent2D { width: 40, height: 30 };
/// Enough that the GPU, and not the CPU, sets the pace of timed frames.
const CLEARS: usize = 24;

pub struct Gpu {
    pub surfaces: khr::surface::Instance,
    pub swapchains: khr::swapchain::Device,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    pub tick_ns: f64,
    pub physical: vk::PhysicalDevice,
    pub device: ash::Device,
    /// For drawing, and for presenting.
    pub queues: [vk::Queue; 2],
    pub families: Vec<u32>,
}

pub struct Window {
    surface: vk::SurfaceKHR,
    pool: vk::CommandPool,
    swapchain: vk::SwapchainKHR,
    size: vk::Extent2D,
    slots: Vec<Slot>,
    frames: u32,
    /// The frames of this swapchain. The display hands out its images in turn.
    acquired: usize,
}

struct Slot {
    image: vk::Image,
    view: vk::ImageView,
    commands: vk::CommandBuffer,
    acquired: vk::Semaphore,
    drawn: vk::Semaphore,
    fence: vk::Fence,
    upload: (vk::Buffer, vk::DeviceMemory, *mut u8),
}

impl Window {
    pub unsafe fn new(gpu: &Gpu, surface: vk::SurfaceKHR) -> Self {
        let info = vk::CommandPoolCreateInfo::default().flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER);
        let pool = unsafe { gpu.device.create_command_pool(&info, None) }.unwrap();
        Self { surface, pool, swapchain: Default::default(), size: OWN_SIZE, slots: Vec::new(), frames: 0, acquired: 0 }
    }

    unsafe fn clear(&mut self, device: &ash::Device) {
        unsafe {
            device.device_wait_idle().unwrap();
            for slot in self.slots.drain(..) {
                device.destroy_image_view(slot.view, None);
                [slot.acquired, slot.drawn].into_iter().for_each(|semaphore| device.destroy_semaphore(semaphore, None));
                device.destroy_fence(slot.fence, None);
                device.destroy_buffer(slot.upload.0, None);
                device.free_memory(slot.upload.1, None);
            }
        }
    }

    unsafe fn remake(&mut self, args: &Args, gpu: &Gpu) {
        let (device, format) = (&gpu.device, vk::Format::from_raw(args.format));
        unsafe {
            self.clear(device);
            let size = gpu
                .surfaces
                .get_physical_device_surface_capabilities(gpu.physical, self.surface)
                .unwrap()
                .current_extent;
            if size.width == 0 {
                return;
            }
            if args.no_old {
                gpu.swapchains.destroy_swapchain(std::mem::take(&mut self.swapchain), None);
            }
            (self.size, self.acquired) = (if size.width == u32::MAX { OWN_SIZE } else { size }, 0);
            let views = [format];
            let mut list = vk::ImageFormatListCreateInfo::default().view_formats(&views);
            let mut info = vk::SwapchainCreateInfoKHR::default()
                .surface(self.surface)
                .min_image_count(IMAGES as u32)
                .image_format(format)
                .image_color_space(if args.hdr10 { vk::ColorSpaceKHR::HDR10_ST2084_EXT } else { Default::default() })
                .image_extent(self.size)
                .image_array_layers(1)
                .image_usage(vk::ImageUsageFlags::COLOR_ATTACHMENT | vk::ImageUsageFlags::TRANSFER_DST)
                .pre_transform(vk::SurfaceTransformFlagsKHR::IDENTITY)
                .composite_alpha(vk::CompositeAlphaFlagsKHR::OPAQUE)
                .present_mode(vk::PresentModeKHR::FIFO)
                .old_swapchain(self.swapchain);
            if args.chain {
                info = info.flags(vk::SwapchainCreateFlagsKHR::MUTABLE_FORMAT).push_next(&mut list);
            }
            if gpu.families.len() > 1 {
                info = info.image_sharing_mode(vk::SharingMode::CONCURRENT).queue_family_indices(&gpu.families);
            }
            let new = gpu.swapchains.create_swapchain(&info, None).unwrap();
            // vkBasalt crashes on a null handle, which is valid here.
            if let Some(old) =
                Some(std::mem::replace(&mut self.swapchain, new)).filter(|old| *old != vk::SwapchainKHR::null())
            {
                gpu.swapchains.destroy_swapchain(old, None);
            }
            for image in gpu.swapchains.get_swapchain_images(new).unwrap() {
                let view = vk::ImageViewCreateInfo::default()
                    .image(image)
                    .view_type(vk::ImageViewType::TYPE_2D)
                    .format(format);
                let one = vk::CommandBufferAllocateInfo::default().command_pool(self.pool).command_buffer_count(1);
                self.slots.push(Slot {
                    image,
                    view: device.create_image_view(&view.subresource_range(WHOLE), None).unwrap(),
                    commands: device.allocate_command_buffers(&one).unwrap()[0],
                    acquired: device.create_semaphore(&Default::default(), None).unwrap(),
                    drawn: device.create_semaphore(&Default::default(), None).unwrap(),
                    fence: device
                        .create_fence(&vk::FenceCreateInfo::default().flags(vk::FenceCreateFlags::SIGNALED), None)
                        .unwrap(),
                    upload: host_buffer(device, &gpu.memory, u64::from(8 * self.size.width * self.size.height)),
                });
            }
        }
    }

    /// Returns what a present needs, unless the window is minimised or out of date.
    pub unsafe fn draw(
        &mut self,
        args: &Args,
        gpu: &Gpu,
        queue: vk::Queue,
        stamp: Option<(vk::QueryPool, u32)>,
    ) -> Option<(vk::SwapchainKHR, u32, vk::Semaphore)> {
        let device = &gpu.device;
        unsafe {
            if self.slots.is_empty() {
                self.remake(args, gpu);
            }
            let slot = self.slots.get(self.acquired % IMAGES)?;
            while args.spin && !device.get_fence_status(slot.fence).unwrap() {}
            device.wait_for_fences(&[slot.fence], true, u64::MAX).unwrap();
            let Ok((index, _)) =
                gpu.swapchains.acquire_next_image(self.swapchain, u64::MAX, slot.acquired, Default::default())
            else {
                self.clear(device);
                return None;
            };
            let (commands, image) = (slot.commands, slot.image);
            device.begin_command_buffer(commands, &Default::default()).unwrap();
            if let Some((pool, first)) = stamp {
                device.cmd_reset_query_pool(commands, pool, first, 2);
                device.cmd_write_timestamp(commands, Stage::BOTTOM_OF_PIPE, pool, first);
            }
            change_layout(device, commands, image, [Layout::UNDEFINED, Layout::GENERAL]);
            if args.time.is_some() {
                for _ in 0..CLEARS {
                    let colour = vk::ClearColorValue { float32: [0.2, 0.4, 0.6, 1.0] };
                    device.cmd_clear_color_image(commands, image, Layout::GENERAL, &colour, &[WHOLE]);
                    change_layout(device, commands, image, [Layout::GENERAL; 2]);
                }
            } else {
                self.paint(vk::Format::from_raw(args.format), slot.upload.2);
                device.cmd_copy_buffer_to_image(commands, slot.upload.0, image, Layout::GENERAL, &[region(self.size)]);
            }
            change_layout(device, commands, image, [Layout::GENERAL, Layout::PRESENT_SRC_KHR]);
            if let Some((pool, first)) = stamp {
                device.cmd_write_timestamp(commands, Stage::BOTTOM_OF_PIPE, pool, first + 1);
            }
            device.end_command_buffer(commands).unwrap();
            let (waits, commands, signals) = ([slot.acquired], [commands], [slot.drawn]);
            let batch = vk::SubmitInfo::default()
                .wait_semaphores(&waits)
                .wait_dst_stage_mask(&[Stage::ALL_COMMANDS])
                .command_buffers(&commands);
            device.reset_fences(&[slot.fence]).unwrap();
            device
                .queue_submit(queue, &[batch.signal_semaphores(&signals[..(!args.no_semaphore).into()])], slot.fence)
                .unwrap();
            (self.frames, self.acquired) = (self.frames + 1, self.acquired + 1);
            Some((self.swapchain, index, signals[0]))
        }
    }

    unsafe fn paint(&self, format: vk::Format, to: *mut u8) {
        let ((format, is_swapped), vk::Extent2D { width, height }) = (stored(format), self.size);
        let bytes = unsafe { std::slice::from_raw_parts_mut(to, (width * height * format.texel_bytes()) as usize) };
        for (at, texel) in (0..).zip(bytes.chunks_mut(format.texel_bytes() as usize)) {
            let [red, green, blue] = pattern(self.frames, at % width, at / width);
            format.encode(if is_swapped { [blue, green, red, 1.0] } else { [red, green, blue, 1.0] }, texel);
        }
    }

    pub unsafe fn destroy(mut self, args: &Args, gpu: &Gpu) {
        unsafe {
            gpu.swapchains.destroy_swapchain(self.swapchain, None);
            if args.late_present {
                let info = vk::PresentInfoKHR::default().swapchains(std::slice::from_ref(&self.swapchain));
                let presented = gpu.swapchains.queue_present(gpu.queues[0], &info.image_indices(&[0]));
                assert_eq!(presented, Err(vk::Result::ERROR_OUT_OF_DATE_KHR));
            }
            self.clear(&gpu.device);
            gpu.device.destroy_command_pool(self.pool, None);
        }
    }
}
