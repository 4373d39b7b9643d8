//! Plain Vulkan, which knows nothing of planelink: it clears an image, and reads one texel of it back.

use std::{error::Error, ffi::CStr};

use ash::vk;

pub const FORMAT: vk::Format = vk::Format::R8G8B8A8_UNORM;
pub const EXTENT: vk::Extent2D = vk::Extent2D { width: 640, height: 360 };
pub const USAGE: vk::ImageUsageFlags = vk::ImageUsageFlags::from_raw(
    vk::ImageUsageFlags::STORAGE.as_raw()
        | vk::ImageUsageFlags::TRANSFER_SRC.as_raw()
        | vk::ImageUsageFlags::TRANSFER_DST.as_raw(),
);
const WHOLE: vk::ImageSubresourceRange = vk::ImageSubresourceRange {
    aspect_mask: vk::ImageAspectFlags::COLOR,
    base_mip_level: 0,
    level_count: 1,
    base_array_layer: 0,
    layer_count: 1,
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub struct Gpu {
    _entry: ash::Entry,
    pub instance: ash::Instance,
    pub physical: vk::PhysicalDevice,
    pub family: u32,
}

impl Gpu {
    /// A discrete GPU if there is one.
    pub fn find() -> Result<Self> {
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
        // SAFETY: each handle comes from the one before it.
        unsafe {
            let entry = ash::Entry::load()?;
            let instance =
                entry.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None)?;
            let is_discrete = |device: &_| {
                instance.get_physical_device_properties(*device).device_type == vk::PhysicalDeviceType::DISCRETE_GPU
            };
            let physical =
                instance.enumerate_physical_devices()?.into_iter().max_by_key(is_discrete).ok_or("no Vulkan device")?;
            let families = instance.get_physical_device_queue_family_properties(physical);
            let family = families.iter().position(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE));
            Ok(Self { _entry: entry, physical, family: family.ok_or("no compute queue")? as u32, instance })
        }
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // SAFETY: the renderer is dropped first.
        unsafe { self.instance.destroy_instance(None) };
    }
}

pub struct Renderer {
    pub device: ash::Device,
    pub queue: vk::Queue,
    pub image: vk::Image,
    readback: vk::Buffer,
    memory: [vk::DeviceMemory; 2],
    pool: vk::CommandPool,
}

impl Renderer {
    pub fn new(
        gpu: &Gpu,
        extensions: &[&CStr],
        enable: impl FnOnce(&mut vk::PhysicalDeviceFeatures, &mut vk::PhysicalDeviceVulkan12Features<'_>),
    ) -> Result<Self> {
        let (mut features, mut vulkan12) = Default::default();
        enable(&mut features, &mut vulkan12);
        let extensions: Vec<_> = extensions.iter().map(|name| name.as_ptr()).collect();
        let queues = [vk::DeviceQueueCreateInfo::default().queue_family_index(gpu.family).queue_priorities(&[1.0])];
        let device_info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions)
            .enabled_features(&features)
            .push_next(&mut vulkan12);
        let image_info = vk::ImageCreateInfo::default()
            .image_type(vk::ImageType::TYPE_2D)
            .format(FORMAT)
            .extent(EXTENT.into())
            .mip_levels(1)
            .array_layers(1)
            .samples(vk::SampleCountFlags::TYPE_1)
            .usage(USAGE);
        // SAFETY: each resource is bound once, to memory that meets its needs.
        unsafe {
            let device = gpu.instance.create_device(gpu.physical, &device_info, None)?;
            let types = gpu.instance.get_physical_device_memory_properties(gpu.physical).memory_types;
            let allocate = |needs: vk::MemoryRequirements, flags| -> Result<_> {
                let fits = |index: &u32| {
                    needs.memory_type_bits >> index & 1 == 1 && types[*index as usize].property_flags.contains(flags)
                };
                let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size);
                Ok(device
                    .allocate_memory(&info.memory_type_index((0..32).find(fits).ok_or("no memory type")?), None)?)
            };
            let image = device.create_image(&image_info, None)?;
            let readback = device.create_buffer(
                &vk::BufferCreateInfo::default().size(4).usage(vk::BufferUsageFlags::TRANSFER_DST),
                None,
            )?;
            let memory = [
                allocate(device.get_image_memory_requirements(image), vk::MemoryPropertyFlags::DEVICE_LOCAL)?,
                allocate(device.get_buffer_memory_requirements(readback), vk::MemoryPropertyFlags::HOST_COHERENT)?,
            ];
            device.bind_image_memory(image, memory[0], 0)?;
            device.bind_buffer_memory(readback, memory[1], 0)?;
            let pool = device
                .create_command_pool(&vk::CommandPoolCreateInfo::default().queue_family_index(gpu.family), None)?;
            Ok(Self { queue: device.get_device_queue(gpu.family, 0), device, image, readback, memory, pool })
        }
    }

    /// Submits a pass that fills the image with an opaque red of `shade`.
    pub fn draw(&self, shade: u8) -> Result<()> {
        let colour = vk::ClearColorValue { float32: [f32::from(shade) / 255.0, 0.0, 0.0, 1.0] };
        let (stage, layout) = (vk::PipelineStageFlags::TRANSFER, vk::ImageLayout::GENERAL);
        let fresh = vk::ImageMemoryBarrier::default().image(self.image).subresource_range(WHOLE).new_layout(layout);
        let fresh = [fresh.dst_access_mask(vk::AccessFlags::TRANSFER_WRITE)];
        // SAFETY: the commands are open.
        self.submit(|commands| unsafe {
            self.device.cmd_pipeline_barrier(commands, stage, stage, vk::DependencyFlags::empty(), &[], &[], &fresh);
            self.device.cmd_clear_color_image(commands, self.image, layout, &colour, &[WHOLE]);
        })
    }

    /// Submits a pass that reads the image's first texel, and waits for it.
    pub fn look(&self) -> Result<[u8; 4]> {
        let layers = vk::ImageSubresourceLayers::default().aspect_mask(WHOLE.aspect_mask).layer_count(1);
        let texel = [vk::BufferImageCopy::default().image_subresource(layers).image_extent(vk::Extent3D {
            width: 1,
            height: 1,
            depth: 1,
        })];
        let to_host = [vk::MemoryBarrier::default()
            .src_access_mask(vk::AccessFlags::TRANSFER_WRITE)
            .dst_access_mask(vk::AccessFlags::HOST_READ)];
        let (from, to) = (vk::PipelineStageFlags::TRANSFER, vk::PipelineStageFlags::HOST);
        // SAFETY: the commands are open, and the queue is idle before the four bytes are read.
        unsafe {
            self.submit(|commands| {
                self.device.cmd_copy_image_to_buffer(
                    commands,
                    self.image,
                    vk::ImageLayout::GENERAL,
                    self.readback,
                    &texel,
                );
                self.device.cmd_pipeline_barrier(commands, from, to, vk::DependencyFlags::empty(), &to_host, &[], &[]);
            })?;
            self.device.queue_wait_idle(self.queue)?;
            let texel = *self.device.map_memory(self.memory[1], 0, 4, vk::MemoryMapFlags::empty())?.cast();
            self.device.unmap_memory(self.memory[1]);
            Ok(texel)
        }
    }

    fn submit(&self, record: impl FnOnce(vk::CommandBuffer)) -> Result<()> {
        let info = vk::CommandBufferAllocateInfo::default().command_pool(self.pool).command_buffer_count(1);
        // SAFETY: a new command buffer is recorded and submitted once, by the only thread.
        unsafe {
            let commands = self.device.allocate_command_buffers(&info)?;
            self.device.begin_command_buffer(commands[0], &vk::CommandBufferBeginInfo::default())?;
            record(commands[0]);
            self.device.end_command_buffer(commands[0])?;
            Ok(self.device.queue_submit(
                self.queue,
                &[vk::SubmitInfo::default().command_buffers(&commands)],
                vk::Fence::null(),
            )?)
        }
    }
}

impl Drop for Renderer {
    fn drop(&mut self) {
        // SAFETY: the device is idle first, and whatever borrowed it has been dropped.
        unsafe {
            let _ = self.device.device_wait_idle();
            self.device.destroy_command_pool(self.pool, None);
            self.device.destroy_image(self.image, None);
            self.device.destroy_buffer(self.readback, None);
            self.memory.iter().for_each(|memory| self.device.free_memory(*memory, None));
            self.device.destroy_device(None);
        }
    }
}
