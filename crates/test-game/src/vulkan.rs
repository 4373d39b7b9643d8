//! The game on Vulkan 1.1, with no extension and no feature but those that a convention needs.

use std::{ffi::c_void, sync::Mutex};

use ash::{
    khr::timeline_semaphore,
    nvx,
    vk::{self, Handle, ImageLayout as Layout, ImageUsageFlags as Usage, PipelineStageFlags as Stage},
};

use crate::{
    Convention,
    ngx::VERSION,
    picture::{Format, Mapped, Picture, Size},
};

const STAMPS: u32 = 16;

pub struct Gpu {
    _entry: ash::Entry,
    instance: ash::Instance,
    physical: vk::PhysicalDevice,
    device: ash::Device,
    queue: vk::Queue,
    /// For a late signal.
    timeline: Option<(timeline_semaphore::Device, vk::Semaphore)>,
    images: Mutex<Vec<(vk::ImageView, vk::Image, vk::DeviceMemory)>>,
}

/// `NVSDK_NGX_Resource_VK`.
#[repr(C)]
struct Resource {
    view: vk::ImageView,
    image: vk::Image,
    range: vk::ImageSubresourceRange,
    format: vk::Format,
    size: Size,
    kind: u32,
    is_writable: bool,
}

pub struct Texture {
    pub size: Size,
    format: Format,
    resource: Box<Resource>,
    /// One with no transfer usage is linear, and the CPU reaches it directly.
    mapped: Option<Mapped>,
}

impl Texture {
    pub fn parameter(&self) -> *mut c_void {
        (&raw const *self.resource).cast_mut().cast()
    }

    fn layout(&self) -> Layout {
        if self.resource.is_writable { Layout::GENERAL } else { Layout::SHADER_READ_ONLY_OPTIMAL }
    }
}

impl Gpu {
    pub fn new(conventions: &[Convention]) -> Self {
        unsafe {
            let (entry, application) =
                (ash::Entry::load().unwrap(), vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_1));
            let instance =
                entry.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None).unwrap();
            let is_cpu = |physical: &_| {
                instance.get_physical_device_properties(*physical).device_type == vk::PhysicalDeviceType::CPU
            };
            let physical = instance.enumerate_physical_devices().unwrap().into_iter().min_by_key(is_cpu).unwrap();
            let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
            let (mut info, mut names) = (vk::DeviceCreateInfo::default().queue_create_infos(&queues), Vec::new());
            if conventions.contains(&Convention::Nvx) {
                let offered = instance.enumerate_device_extension_properties(physical).unwrap();
                for name in [nvx::binary_import::NAME, nvx::image_view_handle::NAME] {
                    assert_eq!(offered.iter().filter(|offer| offer.extension_name_as_c_str() == Ok(name)).count(), 1);
                    names.push(name.as_ptr());
                }
            }
            let mut timelines = vk::PhysicalDeviceTimelineSemaphoreFeatures::default().timeline_semaphore(true);
            let signals_late = conventions.contains(&Convention::LateSignal);
            if signals_late {
                info = info.push_next(&mut timelines);
                names.push(timeline_semaphore::NAME.as_ptr());
            }
            let device = instance.create_device(physical, &info.enabled_extension_names(&names), None).unwrap();
            let timeline = signals_late.then(|| {
                let mut kind = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
                let made = device.create_semaphore(&vk::SemaphoreCreateInfo::default().push_next(&mut kind), None);
                (timeline_semaphore::Device::new(&instance, &device), made.unwrap())
            });
            Self {
                queue: device.get_device_queue(0, 0),
                timeline,
                _entry: entry,
                instance,
                physical,
                device,
                images: Mutex::default(),
            }
        }
    }

    pub fn raw(&self) -> usize {
        self.device.handle().as_raw() as usize
    }

    /// Each entry point that initialises NGX, with its arguments.
    pub fn initialisers(&self) -> Vec<(&'static str, Vec<usize>)> {
        static PATH: [u32; 2] = ['.' as u32, 0];
        let handles = [
            PATH.as_ptr() as usize,
            self.instance.handle().as_raw() as usize,
            self.physical.as_raw() as usize,
            self.raw(),
        ];
        let project = [c"a0f57b54-1daf-4934-90ae-c4035c19df04".as_ptr() as usize, 0, c"1".as_ptr() as usize];
        vec![
            ("Init_Ext2", [&[1][..], &handles, &[0, 0, VERSION]].concat()),
            ("Init_Ext", [&[1][..], &handles, &[VERSION]].concat()),
            ("Init", [&[1][..], &handles, &[VERSION]].concat()),
            ("Init_ProjectID", [&project[..], &handles, &[VERSION]].concat()),
            ("Init_ProjectID_Ext", [&project[..], &handles, &[0, 0, VERSION]].concat()),
        ]
    }

    /// With its address, if it is for the host.
    fn memory(&self, needs: vk::MemoryRequirements, for_host: bool) -> (vk::DeviceMemory, usize) {
        use vk::MemoryPropertyFlags as Flags;
        let wanted = if for_host {
            Flags::HOST_VISIBLE | Flags::HOST_COHERENT | Flags::HOST_CACHED
        } else {
            Flags::DEVICE_LOCAL
        };
        unsafe {
            let kinds = self.instance.get_physical_device_memory_properties(self.physical).memory_types;
            let suits = |index: &u32| {
                needs.memory_type_bits >> index & 1 == 1 && kinds[*index as usize].property_flags.contains(wanted)
            };
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index((0..32).find(suits).unwrap());
            let memory = self.device.allocate_memory(&info, None).unwrap();
            (
                memory,
                if for_host {
                    self.device.map_memory(memory, 0, vk::WHOLE_SIZE, Default::default()).unwrap() as usize
                } else {
                    0
                },
            )
        }
    }

    pub fn texture(&self, format: Format, size: Size, is_output: bool, is_bare: bool) -> Texture {
        let vk_format = match format {
            Format::Rgba16 => vk::Format::R16G16B16A16_SFLOAT,
            Format::Rgba32 => vk::Format::R32G32B32A32_SFLOAT,
            Format::Rg16 => vk::Format::R16G16_SFLOAT,
            Format::Rg32 => vk::Format::R32G32_SFLOAT,
            Format::R32 => vk::Format::R32_SFLOAT,
            Format::Depth => vk::Format::D32_SFLOAT,
        };
        let aspect_mask =
            if format == Format::Depth { vk::ImageAspectFlags::DEPTH } else { vk::ImageAspectFlags::COLOR };
        let range = vk::ImageSubresourceRange::default().aspect_mask(aspect_mask).level_count(1).layer_count(1);
        let usage = if is_output { Usage::STORAGE } else { Usage::SAMPLED };
        let info = vk::ImageCreateInfo::default()
            .image_type(vk::ImageType::TYPE_2D)
            .format(vk_format)
            .mip_levels(1)
            .array_layers(1);
        let info = info
            .extent(vk::Extent3D { width: size[0], height: size[1], depth: 1 })
            .samples(vk::SampleCountFlags::TYPE_1);
        let info = if is_bare {
            info.usage(usage).tiling(vk::ImageTiling::LINEAR)
        } else {
            info.usage(usage | Usage::TRANSFER_SRC | Usage::TRANSFER_DST)
        };
        unsafe {
            let image = self.device.create_image(&info, None).unwrap();
            let (memory, start) = self.memory(self.device.get_image_memory_requirements(image), is_bare);
            self.device.bind_image_memory(image, memory, 0).unwrap();
            let info =
                vk::ImageViewCreateInfo::default().image(image).view_type(vk::ImageViewType::TYPE_2D).format(vk_format);
            let view = self.device.create_image_view(&info.subresource_range(range), None).unwrap();
            self.images.lock().unwrap().push((view, image, memory));
            let mapped = is_bare.then(|| {
                let rows = self
                    .device
                    .get_image_subresource_layout(image, vk::ImageSubresource { aspect_mask, ..Default::default() });
                Mapped { start: start + rows.offset as usize, pitch: rows.row_pitch as usize, size, format }
            });
            let resource =
                Box::new(Resource { view, image, range, format: vk_format, size, kind: 0, is_writable: is_output });
            let (texture, list) = (Texture { size, format, resource, mapped }, List::new(self));
            list.change(&texture, Layout::UNDEFINED, texture.layout());
            list.close();
            self.submit(&list, false);
            self.wait();
            texture
        }
    }

    pub fn submit(&self, list: &List, signals_late: bool) {
        let submit = |batch| unsafe { self.device.queue_submit(self.queue, &[batch], vk::Fence::null()) }.unwrap();
        let batch = vk::SubmitInfo::default().command_buffers(std::slice::from_ref(&list.commands));
        let Some((timelines, semaphore)) = self.timeline.as_ref().filter(|_| signals_late) else {
            return submit(batch);
        };
        let (semaphores, values) =
            ([*semaphore], [unsafe { timelines.get_semaphore_counter_value(*semaphore) }.unwrap() + 1]);
        let mut chained = vk::TimelineSemaphoreSubmitInfo::default().wait_semaphore_values(&values);
        let wait = vk::SubmitInfo::default().wait_semaphores(&semaphores).wait_dst_stage_mask(&[Stage::ALL_COMMANDS]);
        unsafe { self.device.queue_submit(self.queue, &[wait.push_next(&mut chained)], vk::Fence::null()) }.unwrap();
        submit(batch);
        let signal = vk::SemaphoreSignalInfo::default().semaphore(*semaphore).value(values[0]);
        unsafe { timelines.signal_semaphore(&signal) }.unwrap();
    }

    pub fn wait(&self) {
        unsafe { self.device.queue_wait_idle(self.queue) }.unwrap();
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        unsafe {
            for (view, image, memory) in self.images.get_mut().unwrap().drain(..) {
                self.device.destroy_image_view(view, None);
                self.device.destroy_image(image, None);
                self.device.free_memory(memory, None);
            }
            self.timeline.iter().for_each(|(_, semaphore)| self.device.destroy_semaphore(*semaphore, None));
            self.device.destroy_device(None);
            self.instance.destroy_instance(None);
        }
    }
}

pub struct List<'a> {
    gpu: &'a Gpu,
    pool: vk::CommandPool,
    commands: vk::CommandBuffer,
    stamps: vk::QueryPool,
    buffers: Vec<(vk::Buffer, vk::DeviceMemory)>,
}

impl<'a> List<'a> {
    pub fn new(gpu: &'a Gpu) -> Self {
        let stamps = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(STAMPS);
        let (pool, stamps) = unsafe {
            (gpu.device.create_command_pool(&Default::default(), None), gpu.device.create_query_pool(&stamps, None))
        };
        let mut list = Self {
            gpu,
            pool: pool.unwrap(),
            commands: vk::CommandBuffer::null(),
            stamps: stamps.unwrap(),
            buffers: Vec::new(),
        };
        list.commands = list.allocate(vk::CommandBufferLevel::PRIMARY);
        list.reset()
    }

    fn allocate(&self, level: vk::CommandBufferLevel) -> vk::CommandBuffer {
        let info =
            vk::CommandBufferAllocateInfo::default().command_pool(self.pool).level(level).command_buffer_count(1);
        unsafe { self.gpu.device.allocate_command_buffers(&info) }.unwrap()[0]
    }

    pub fn reset(mut self) -> Self {
        unsafe {
            self.gpu.device.reset_command_pool(self.pool, Default::default()).unwrap();
            self.free_buffers();
            self.gpu.device.begin_command_buffer(self.commands, &Default::default()).unwrap();
            self.gpu.device.cmd_reset_query_pool(self.commands, self.stamps, 0, STAMPS);
        }
        self
    }

    fn free_buffers(&mut self) {
        for (buffer, memory) in self.buffers.drain(..) {
            unsafe {
                self.gpu.device.destroy_buffer(buffer, None);
                self.gpu.device.free_memory(memory, None);
            }
        }
    }

    pub fn raw(&self) -> usize {
        self.commands.as_raw() as usize
    }

    pub fn close(&self) {
        unsafe { self.gpu.device.end_command_buffer(self.commands) }.unwrap();
    }

    fn change(&self, texture: &Texture, old: Layout, new: Layout) {
        let change =
            vk::ImageMemoryBarrier::default().image(texture.resource.image).subresource_range(texture.resource.range);
        let (any, all) = (vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE, Stage::ALL_COMMANDS);
        let change = [change.old_layout(old).new_layout(new).src_access_mask(any).dst_access_mask(any)];
        unsafe { self.gpu.device.cmd_pipeline_barrier(self.commands, all, all, Default::default(), &[], &[], &change) };
    }

    fn copy(&mut self, texture: &Texture, layout: Layout) -> Mapped {
        let (Texture { size, format, resource, .. }, device) = (texture, &self.gpu.device);
        let pitch = size[0] as usize * format.bytes();
        let info = vk::BufferCreateInfo::default().size(pitch as u64 * u64::from(size[1]));
        let layers = vk::ImageSubresourceLayers::default().aspect_mask(resource.range.aspect_mask).layer_count(1);
        let extent = vk::Extent3D { width: size[0], height: size[1], depth: 1 };
        let region = [vk::BufferImageCopy::default().image_subresource(layers).image_extent(extent)];
        unsafe {
            let buffer = device
                .create_buffer(
                    &info.usage(vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST),
                    None,
                )
                .unwrap();
            let (memory, start) = self.gpu.memory(device.get_buffer_memory_requirements(buffer), true);
            device.bind_buffer_memory(buffer, memory, 0).unwrap();
            self.buffers.push((buffer, memory));
            self.change(texture, texture.layout(), layout);
            match layout {
                Layout::TRANSFER_DST_OPTIMAL => {
                    device.cmd_copy_buffer_to_image(self.commands, buffer, resource.image, layout, &region)
                }
                _ => device.cmd_copy_image_to_buffer(self.commands, resource.image, layout, buffer, &region),
            }
            self.change(texture, layout, texture.layout());
            Mapped { start, pitch, size: *size, format: *format }
        }
    }

    pub fn upload(&mut self, texture: &Texture, picture: &Picture) {
        texture.mapped.unwrap_or_else(|| self.copy(texture, Layout::TRANSFER_DST_OPTIMAL)).write(picture);
    }

    pub fn download(&mut self, texture: &Texture) -> Mapped {
        texture.mapped.unwrap_or_else(|| self.copy(texture, Layout::TRANSFER_SRC_OPTIMAL))
    }

    pub fn around(&mut self, conventions: &[Convention], evaluate: impl FnOnce(&Self)) {
        if !conventions.contains(&Convention::Secondary) {
            return evaluate(self);
        }
        let (secondary, nothing) = (self.allocate(vk::CommandBufferLevel::SECONDARY), Default::default());
        let primary = std::mem::replace(&mut self.commands, secondary);
        unsafe {
            self.gpu
                .device
                .begin_command_buffer(secondary, &vk::CommandBufferBeginInfo::default().inheritance_info(&nothing))
        }
        .unwrap();
        evaluate(self);
        self.close();
        self.commands = primary;
        unsafe { self.gpu.device.cmd_execute_commands(primary, &[secondary]) };
    }

    /// Nothing but the output shows how the list ran.
    pub fn check(&self) {}

    pub fn stamp(&self, index: u32) {
        unsafe { self.gpu.device.cmd_write_timestamp(self.commands, Stage::BOTTOM_OF_PIPE, self.stamps, index) };
    }

    pub fn stamps_us(&self, count: usize) -> Vec<f64> {
        let mut ticks = vec![0u64; count];
        unsafe {
            self.gpu.device.get_query_pool_results(self.stamps, 0, &mut ticks, vk::QueryResultFlags::TYPE_64).unwrap();
            let period = self.gpu.instance.get_physical_device_properties(self.gpu.physical).limits.timestamp_period;
            ticks.iter().map(|tick| (tick - ticks[0]) as f64 * f64::from(period) / 1e3).collect()
        }
    }
}

impl Drop for List<'_> {
    fn drop(&mut self) {
        unsafe {
            self.gpu.device.destroy_command_pool(self.pool, None);
            self.gpu.device.destroy_query_pool(self.stamps, None);
        }
        self.free_buffers();
    }
}

pub fn thread_names() -> Vec<String> {
    let tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    tasks.flat_map(|task| std::fs::read_to_string(task.path().join("comm"))).collect()
}
