//! The suite as a Vulkan application, with images, buffers and command buffers of its own.

use std::cell::RefCell;

pub use planelink::vulkan::{Headless, HeadlessBuilder, Texture};
use planelink::{
    Format,
    vulkan::{BufferDesc, SharedBufferDesc, TextureDesc, ash, ash::vk, format_to_vk},
};

use crate::machine::Machine;

pub type List = vk::CommandBuffer;

pub const TRANSFERS: vk::ImageUsageFlags = vk::ImageUsageFlags::from_raw(3);

type Cleanup = Box<dyn FnOnce(&ash::Device)>;

pub const HAS_INTEGER_VIEWS: bool = true;

pub fn exact_texture(gpu: &Headless, format: Format, width: u32, height: u32) -> planelink::Result<Texture> {
    gpu.exact_texture(format, width, height)
}

pub struct App<'a> {
    gpu: &'a Headless,
    pub device: &'a ash::Device,
    pool: vk::CommandPool,
    cleanups: RefCell<Vec<Cleanup>>,
}

/// An image with three mip levels and two layers.
#[derive(Clone, Copy)]
pub struct Image {
    pub raw: vk::Image,
    format: Format,
    extent: vk::Extent2D,
    layout: vk::ImageLayout,
}

impl Image {
    /// Describes it as having only `usage`.
    pub fn desc(&self, usage: vk::ImageUsageFlags) -> TextureDesc {
        TextureDesc::new(self.raw, format_to_vk(self.format), self.extent, usage, self.layout)
    }
}

impl<'a> App<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        let (gpu, device) = (&machine.gpu, machine.gpu.raw_device());
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(gpu.queue_family());
        // SAFETY: the family is the queue's own.
        let pool = unsafe { device.create_command_pool(&info, None) }.unwrap();
        Self { gpu, device, pool, cleanups: RefCell::default() }
    }

    pub fn defer(&self, cleanup: impl FnOnce(&ash::Device) + 'static) {
        self.cleanups.borrow_mut().push(Box::new(cleanup));
    }

    fn allocate(&self, needs: vk::MemoryRequirements, flags: vk::MemoryAllocateFlags) -> vk::DeviceMemory {
        // SAFETY: the type is one that the resource allows, and the memory is freed once the queue is idle.
        unsafe {
            let types =
                self.gpu.instance().get_physical_device_memory_properties(self.gpu.physical_device()).memory_types;
            let local =
                |index: &u32| types[*index as usize].property_flags.contains(vk::MemoryPropertyFlags::DEVICE_LOCAL);
            let kind = (0..32).filter(|index| needs.memory_type_bits >> index & 1 == 1).find(local).unwrap();
            let mut flags = vk::MemoryAllocateFlagsInfo::default().flags(flags);
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index(kind)
                .push_next(&mut flags);
            let memory = self.device.allocate_memory(&info, None).unwrap();
            self.defer(move |device| device.free_memory(memory, None));
            memory
        }
    }

    pub fn supports(&self, format: Format, feature: vk::FormatFeatureFlags) -> bool {
        // SAFETY: a query of a live device.
        let properties = unsafe {
            self.gpu.instance().get_physical_device_format_properties(self.gpu.physical_device(), format_to_vk(format))
        };
        properties.optimal_tiling_features.contains(feature)
    }

    /// Creates an image that also has transfer usage, and puts it in `layout`.
    pub fn image(
        &self,
        format: Format,
        [width, height]: [u32; 2],
        usage: vk::ImageUsageFlags,
        flags: vk::ImageCreateFlags,
        layout: vk::ImageLayout,
    ) -> Image {
        let extent = vk::Extent2D { width, height };
        let info = vk::ImageCreateInfo::default()
            .flags(flags)
            .image_type(vk::ImageType::TYPE_2D)
            .format(format_to_vk(format))
            .extent(extent.into())
            .mip_levels(3)
            .array_layers(2)
            .samples(vk::SampleCountFlags::TYPE_1)
            .usage(usage | TRANSFERS);
        let aspect = match format {
            Format::D24UnormS8 | Format::D32FloatS8 => vk::ImageAspectFlags::DEPTH | vk::ImageAspectFlags::STENCIL,
            _ if format.is_depth() => vk::ImageAspectFlags::DEPTH,
            _ => vk::ImageAspectFlags::COLOR,
        };
        // SAFETY: the cases ask only for what the format supports, and the image is destroyed once the queue is idle.
        unsafe {
            let raw = self.device.create_image(&info, None).unwrap();
            let memory =
                self.allocate(self.device.get_image_memory_requirements(raw), vk::MemoryAllocateFlags::empty());
            self.device.bind_image_memory(raw, memory, 0).unwrap();
            self.defer(move |device| device.destroy_image(raw, None));
            let range = vk::ImageSubresourceRange::default().aspect_mask(aspect).level_count(3).layer_count(2);
            let barrier = vk::ImageMemoryBarrier::default().image(raw).new_layout(layout).subresource_range(range);
            self.submit(self.record(|commands| self.barrier(commands, &[barrier])).0);
            Image { raw, format, extent, layout }
        }
    }

    pub fn wrap(&self, desc: TextureDesc) -> Texture {
        // SAFETY: the cases describe images of this application, which outlives their links.
        unsafe { self.gpu.device().wrap_texture(desc) }.unwrap()
    }

    /// Creates a buffer with transfer usage, and describes `bytes` of it that start a little way in.
    pub fn buffer(&self, bytes: u64, usage: vk::BufferUsageFlags) -> BufferDesc {
        let usage = usage | vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST;
        // SAFETY: the buffer is bound once, and destroyed once the queue is idle.
        unsafe {
            let raw = self
                .device
                .create_buffer(&vk::BufferCreateInfo::default().size(bytes + 48).usage(usage), None)
                .unwrap();
            let memory =
                self.allocate(self.device.get_buffer_memory_requirements(raw), vk::MemoryAllocateFlags::DEVICE_ADDRESS);
            self.device.bind_buffer_memory(raw, memory, 0).unwrap();
            self.defer(move |device| device.destroy_buffer(raw, None));
            BufferDesc::new(raw, 48, bytes, usage)
        }
    }

    pub fn wrap_buffer(&self, desc: BufferDesc) -> planelink::vulkan::Buffer {
        // SAFETY: as for images.
        unsafe { self.gpu.device().wrap_buffer(desc) }.unwrap()
    }

    pub fn shared_buffer(&self, bytes: u64) -> Option<planelink::vulkan::Buffer> {
        Some(self.gpu.device().shared_buffer(SharedBufferDesc::new(bytes)).unwrap())
    }

    pub fn semaphore(&self, kind: vk::SemaphoreType) -> vk::Semaphore {
        let mut kind = vk::SemaphoreTypeCreateInfo::default().semaphore_type(kind);
        // SAFETY: it is destroyed once the queue is idle.
        unsafe {
            let semaphore =
                self.device.create_semaphore(&vk::SemaphoreCreateInfo::default().push_next(&mut kind), None).unwrap();
            self.defer(move |device| device.destroy_semaphore(semaphore, None));
            semaphore
        }
    }

    /// Records a new command buffer, and ends it.
    pub fn record<T>(&self, record: impl FnOnce(vk::CommandBuffer) -> T) -> (vk::CommandBuffer, T) {
        let info = vk::CommandBufferAllocateInfo::default().command_pool(self.pool).command_buffer_count(1);
        // SAFETY: only this thread has the pool.
        unsafe {
            let commands = self.device.allocate_command_buffers(&info).unwrap()[0];
            self.device.begin_command_buffer(commands, &vk::CommandBufferBeginInfo::default()).unwrap();
            let result = record(commands);
            self.device.end_command_buffer(commands).unwrap();
            (commands, result)
        }
    }

    pub fn submit(&self, commands: vk::CommandBuffer) {
        let commands = [commands];
        let batch = [vk::SubmitInfo::default().command_buffers(&commands)];
        // SAFETY: the commands came from `record`.
        self.gpu.with_queue(|queue| unsafe { self.device.queue_submit(queue, &batch, vk::Fence::null()) }).unwrap();
    }

    pub fn barrier(&self, commands: vk::CommandBuffer, images: &[vk::ImageMemoryBarrier<'_>]) {
        let (stage, access) =
            (vk::PipelineStageFlags::ALL_COMMANDS, vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE);
        let all = [vk::MemoryBarrier::default().src_access_mask(access).dst_access_mask(access)];
        let images: Vec<_> = images.iter().map(|image| image.src_access_mask(access).dst_access_mask(access)).collect();
        // SAFETY: the commands are open.
        unsafe {
            self.device.cmd_pipeline_barrier(commands, stage, stage, vk::DependencyFlags::empty(), &all, &[], &images)
        };
    }

    /// Copies one texture in the `GENERAL` layout to another, as a renderer's pass would write or read it.
    ///
    /// It has no barriers: those between it and the link's commands are the link's duty.
    pub fn copy(&self, commands: vk::CommandBuffer, from: &Texture, to: &Texture) {
        let layers = vk::ImageSubresourceLayers::default().aspect_mask(vk::ImageAspectFlags::COLOR).layer_count(1);
        let extent = vk::Extent3D { width: from.width(), height: from.height(), depth: 1 };
        let region = [vk::ImageCopy::default().src_subresource(layers).dst_subresource(layers).extent(extent)];
        let general = vk::ImageLayout::GENERAL;
        // SAFETY: the commands are open, and the textures are alike.
        unsafe { self.device.cmd_copy_image(commands, from.raw(), general, to.raw(), general, &region) };
    }
}

impl Drop for App<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        // SAFETY: the queue is idle first.
        unsafe {
            self.gpu.with_queue(|queue| self.device.queue_wait_idle(queue)).unwrap();
            self.device.destroy_command_pool(self.pool, None);
        }
        self.cleanups.take().into_iter().rev().for_each(|cleanup| cleanup(self.device));
    }
}
