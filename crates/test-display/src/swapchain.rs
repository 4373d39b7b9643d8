//! Surfaces and swapchains. A handle is the address of its state.

use std::{
    ffi::c_void,
    fs::File,
    io::Write,
    mem::ManuallyDrop,
    os::fd::FromRawFd,
    sync::{
        Mutex,
        atomic::{AtomicU32, Ordering},
    },
};

use ash::vk::{self, ColorSpaceKHR as Space, Format, ImageLayout as Layout, ImageUsageFlags as Usage};

use crate::{
    allocate, change_layout, host_buffer,
    layer::{Device, device, key},
    refuses, region, setting, stored,
};

const FORMATS: [Format; 7] = [
    Format::B8G8R8A8_UNORM,
    Format::B8G8R8A8_SRGB,
    Format::R8G8B8A8_UNORM,
    Format::R8G8B8A8_SRGB,
    Format::A2B10G10R10_UNORM_PACK32,
    Format::A2R10G10B10_UNORM_PACK32,
    Format::R16G16B16A16_SFLOAT,
];
const OK: vk::Result = vk::Result::SUCCESS;

struct Surface {
    number: u32,
    shown: AtomicU32,
}

struct Swapchain {
    surface: &'static Surface,
    size: vk::Extent2D,
    format: Format,
    /// Each with the fence of its last present.
    images: Vec<(vk::Image, vk::DeviceMemory, vk::Fence)>,
    acquired: usize,
    readback: Option<(vk::Buffer, vk::DeviceMemory, *mut u8)>,
}

pub fn function(name: &[u8]) -> Option<*const ()> {
    Some(match name {
        b"vkCreateHeadlessSurfaceEXT" => create_surface as _,
        b"vkDestroySurfaceKHR" => destroy_surface as _,
        b"vkGetPhysicalDeviceSurfaceSupportKHR" => support as _,
        b"vkGetPhysicalDeviceSurfaceCapabilitiesKHR" => capabilities as _,
        b"vkGetPhysicalDeviceSurfaceFormatsKHR" => formats as _,
        b"vkGetPhysicalDeviceSurfacePresentModesKHR" => modes as _,
        b"vkCreateSwapchainKHR" => create as _,
        b"vkDestroySwapchainKHR" => destroy as _,
        b"vkGetSwapchainImagesKHR" => images as _,
        b"vkAcquireNextImageKHR" => acquire as _,
        b"vkQueuePresentKHR" => present as _,
        _ => return None,
    })
}

fn size() -> vk::Extent2D {
    let sides = Vec::from_iter(setting("size").unwrap().split_whitespace().map(|side| side.parse().unwrap()));
    vk::Extent2D { width: sides[0], height: sides[1] }
}

unsafe fn list<T: Copy>(all: &[T], count: &mut u32, to: *mut T) -> vk::Result {
    *count = all.len() as u32;
    if !to.is_null() {
        unsafe { to.copy_from(all.as_ptr(), all.len()) };
    }
    OK
}

extern "system" fn create_surface(
    _: vk::Instance,
    _: *const c_void,
    _: *const c_void,
    made: &mut &'static Surface,
) -> vk::Result {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    *made = Box::leak(Box::new(Surface { number: COUNT.fetch_add(1, Ordering::SeqCst), shown: AtomicU32::new(0) }));
    OK
}

extern "system" fn destroy_surface(_: vk::Instance, _: u64, _: *const c_void) {}

extern "system" fn support(_: vk::PhysicalDevice, _: u32, _: u64, answer: &mut vk::Bool32) -> vk::Result {
    *answer = vk::TRUE;
    OK
}

extern "system" fn capabilities(_: vk::PhysicalDevice, _: u64, answer: &mut vk::SurfaceCapabilitiesKHR) -> vk::Result {
    let (size, identity) = (size(), vk::SurfaceTransformFlagsKHR::IDENTITY);
    *answer = vk::SurfaceCapabilitiesKHR {
        min_image_count: 2,
        max_image_count: 8,
        current_extent: size,
        // A size can change between the question and the swapchain.
        min_image_extent: vk::Extent2D { width: 1, height: 1 },
        max_image_extent: vk::Extent2D { width: 4096, height: 4096 },
        max_image_array_layers: 1,
        supported_transforms: identity,
        current_transform: identity,
        supported_composite_alpha: vk::CompositeAlphaFlagsKHR::OPAQUE,
        supported_usage_flags: Usage::COLOR_ATTACHMENT
            | Usage::TRANSFER_SRC
            | Usage::TRANSFER_DST
            | Usage::SAMPLED
            | Usage::STORAGE,
    };
    OK
}

unsafe extern "system" fn formats(
    _: vk::PhysicalDevice,
    _: u64,
    count: &mut u32,
    to: *mut vk::SurfaceFormatKHR,
) -> vk::Result {
    let all = [Space::SRGB_NONLINEAR, Space::HDR10_ST2084_EXT]
        .map(|color_space| FORMATS.map(|format| vk::SurfaceFormatKHR { format, color_space }));
    unsafe { list(all.as_flattened(), count, to) }
}

unsafe extern "system" fn modes(
    _: vk::PhysicalDevice,
    _: u64,
    count: &mut u32,
    to: *mut vk::PresentModeKHR,
) -> vk::Result {
    unsafe { list(&[vk::PresentModeKHR::FIFO], count, to) }
}

unsafe extern "system" fn create(
    handle: vk::Device,
    info: &vk::SwapchainCreateInfoKHR<'_>,
    _: *const c_void,
    made: *mut Box<Swapchain>,
) -> vk::Result {
    if refuses("storage") && info.image_usage.contains(Usage::STORAGE) {
        return vk::Result::ERROR_INITIALIZATION_FAILED;
    }
    let (size, format) = (info.image_extent, info.image_format);
    let like = vk::ImageCreateInfo::default().image_type(vk::ImageType::TYPE_2D).format(format).extent(size.into());
    let mut like = like
        .mip_levels(1)
        .array_layers(1)
        .samples(vk::SampleCountFlags::TYPE_1)
        .usage(info.image_usage | Usage::TRANSFER_SRC);
    (like.sharing_mode, like.queue_family_index_count) = (info.image_sharing_mode, info.queue_family_index_count);
    like.p_queue_family_indices = info.p_queue_family_indices;
    if info.flags.contains(vk::SwapchainCreateFlagsKHR::MUTABLE_FORMAT) {
        like.flags = vk::ImageCreateFlags::MUTABLE_FORMAT | vk::ImageCreateFlags::EXTENDED_USAGE;
    }
    unsafe {
        let Device { raw, memory: types, .. } = device(handle);
        let images = Vec::from_iter((0..info.min_image_count).map(|_| {
            let image = raw.create_image(&like, None).unwrap();
            let memory =
                allocate(raw, types, raw.get_image_memory_requirements(image), vk::MemoryPropertyFlags::DEVICE_LOCAL);
            raw.bind_image_memory(image, memory, 0).unwrap();
            (
                image,
                memory,
                raw.create_fence(&vk::FenceCreateInfo::default().flags(vk::FenceCreateFlags::SIGNALED), None).unwrap(),
            )
        }));
        let bytes = size.width * size.height * stored(format).0.texel_bytes();
        let readback = setting("blind").is_none().then(|| host_buffer(raw, types, bytes.into()));
        let surface = &*key(info.surface).cast();
        made.write(Box::new(Swapchain { surface, size, format, images, acquired: 0, readback }));
    }
    OK
}

unsafe extern "system" fn destroy(handle: vk::Device, swapchain: Option<Box<Swapchain>>, _: *const c_void) {
    let Some(swapchain) = swapchain else { return };
    unsafe {
        let raw = &device(handle).raw;
        for (image, memory, fence) in swapchain.images {
            raw.wait_for_fences(&[fence], true, u64::MAX).unwrap();
            raw.destroy_fence(fence, None);
            raw.destroy_image(image, None);
            raw.free_memory(memory, None);
        }
        if let Some((buffer, memory, _)) = swapchain.readback {
            raw.destroy_buffer(buffer, None);
            raw.free_memory(memory, None);
        }
    }
}

unsafe extern "system" fn images(
    _: vk::Device,
    swapchain: &Swapchain,
    count: &mut u32,
    to: *mut vk::Image,
) -> vk::Result {
    unsafe { list(&Vec::from_iter(swapchain.images.iter().map(|image| image.0)), count, to) }
}

unsafe extern "system" fn acquire(
    handle: vk::Device,
    swapchain: &mut Swapchain,
    _: u64,
    semaphore: vk::Semaphore,
    fence: vk::Fence,
    index: &mut u32,
) -> vk::Result {
    // As under gamescope, it can be larger than its surface.
    let now = size();
    let fits = |times: u32| {
        [now.width, now.height].map(|side| side.saturating_mul(times)) == [swapchain.size.width, swapchain.size.height]
    };
    if swapchain.readback.is_some() && now.width != u32::MAX && !(1..=3).any(fits) {
        return vk::Result::ERROR_OUT_OF_DATE_KHR;
    }
    *index = (swapchain.acquired % swapchain.images.len()) as u32;
    swapchain.acquired += 1;
    unsafe {
        let device = device(handle);
        device.raw.wait_for_fences(&[swapchain.images[*index as usize].2], true, u64::MAX).unwrap();
        let _turn = device.families.lock();
        device
            .raw
            .queue_submit(device.first_queue, &[vk::SubmitInfo::default().signal_semaphores(&[semaphore])], fence)
            .unwrap();
    }
    OK
}

unsafe extern "system" fn present(queue: vk::Queue, info: &vk::PresentInfoKHR<'_>) -> vk::Result {
    unsafe {
        let (device, stages) = (device(queue), [vk::PipelineStageFlags::ALL_COMMANDS; 8]);
        let mut batch = vk::SubmitInfo::default().wait_dst_stage_mask(&stages);
        (batch.wait_semaphore_count, batch.p_wait_semaphores) = (info.wait_semaphore_count, info.p_wait_semaphores);
        for place in 0..info.swapchain_count as usize {
            let swapchain: &Swapchain = &*key(*info.p_swapchains.add(place)).cast();
            let (image, _, fence) = swapchain.images[*info.p_image_indices.add(place) as usize];
            let submit = |commands: &[vk::CommandBuffer]| {
                device.raw.reset_fences(&[fence]).unwrap();
                let _turn = device.families.lock();
                device.raw.queue_submit(queue, &[batch.command_buffers(commands)], fence).unwrap();
            };
            match swapchain.readback {
                None => submit(&[]),
                Some(_) => show(device, queue, swapchain, image, |commands| {
                    submit(&[commands]);
                    device.raw.wait_for_fences(&[fence], true, u64::MAX).unwrap();
                }),
            }
            batch.wait_semaphore_count = 0;
        }
    }
    OK
}

unsafe fn show(
    device: &Device,
    queue: vk::Queue,
    swapchain: &Swapchain,
    image: vk::Image,
    run: impl FnOnce(vk::CommandBuffer),
) {
    static TURN: Mutex<()> = Mutex::new(());
    let (Swapchain { surface, size, format, .. }, (buffer, _, texels)) = (swapchain, swapchain.readback.unwrap());
    let (raw, family) = (&device.raw, device.families.lock().unwrap()[&queue]);
    unsafe {
        let pool =
            raw.create_command_pool(&vk::CommandPoolCreateInfo::default().queue_family_index(family), None).unwrap();
        let commands = raw
            .allocate_command_buffers(
                &vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1),
            )
            .unwrap()[0];
        *key(commands) = *key(queue);
        raw.begin_command_buffer(commands, &Default::default()).unwrap();
        change_layout(raw, commands, image, [Layout::PRESENT_SRC_KHR, Layout::GENERAL]);
        raw.cmd_copy_image_to_buffer(commands, image, Layout::GENERAL, buffer, &[region(*size)]);
        change_layout(raw, commands, image, [Layout::GENERAL, Layout::PRESENT_SRC_KHR]);
        raw.end_command_buffer(commands).unwrap();
        run(commands);
        raw.destroy_command_pool(pool, None);

        let thread = std::fs::read_to_string("/proc/thread-self/comm").unwrap();
        let is_again = u32::from(thread.starts_with("planelink"));
        let header = [
            surface.number,
            surface.shown.fetch_add(1 - is_again, Ordering::SeqCst) - is_again,
            size.width,
            size.height,
            format.as_raw() as u32,
        ];
        let texels =
            std::slice::from_raw_parts(texels, (size.width * size.height * stored(*format).0.texel_bytes()) as usize);
        let (_turn, mut test) = (TURN.lock(), ManuallyDrop::new(File::from_raw_fd(0)));
        test.write_all(&[header.map(u32::to_ne_bytes).as_flattened(), texels].concat()).unwrap();
    }
}
