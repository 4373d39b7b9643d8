//! Gathers layout changes and ownership transfers, so that a frame pays for as few barriers as it can.

use ash::vk::{self, AccessFlags as Access, ImageLayout, PipelineStageFlags as Stage};

use super::{device::Gpu, image::Image};

const READ_WRITE: Access = Access::from_raw(Access::MEMORY_READ.as_raw() | Access::MEMORY_WRITE.as_raw());

/// The queue families that an ownership transfer goes from and to.
pub(super) type Families = [u32; 2];

#[derive(Default)]
pub(super) struct Barriers {
    images: Vec<vk::ImageMemoryBarrier<'static>>,
    buffers: Vec<vk::BufferMemoryBarrier<'static>>,
    /// The host reads and writes some of the memory.
    pub host: bool,
}

impl Barriers {
    pub fn transition(&mut self, image: &Image, from: ImageLayout, to: ImageLayout) {
        if from != to {
            self.transfer_image(image, from, to, [vk::QUEUE_FAMILY_IGNORED; 2]);
        }
    }

    pub fn transfer_image(&mut self, image: &Image, from: ImageLayout, to: ImageLayout, families: Families) {
        self.images.push(vk::ImageMemoryBarrier {
            src_access_mask: Access::MEMORY_WRITE,
            dst_access_mask: READ_WRITE,
            old_layout: from,
            new_layout: to,
            src_queue_family_index: families[0],
            dst_queue_family_index: families[1],
            image: image.desc.image,
            subresource_range: image.barrier_range(),
            ..Default::default()
        });
    }

    pub fn transfer_buffer(&mut self, buffer: vk::Buffer, families: Families) {
        self.buffers.push(vk::BufferMemoryBarrier {
            src_access_mask: Access::MEMORY_WRITE,
            dst_access_mask: READ_WRITE,
            src_queue_family_index: families[0],
            dst_queue_family_index: families[1],
            buffer,
            size: vk::WHOLE_SIZE,
            ..Default::default()
        });
    }

    pub fn is_empty(&self) -> bool {
        self.images.is_empty() && self.buffers.is_empty()
    }

    /// Records all that was gathered, in one barrier between everything before and everything after. The
    /// specification names no stage for an inline kernel, and the application's own stages are unknown.
    ///
    /// # Safety
    /// `commands` is open and outside a render pass, and what was gathered is alive.
    pub unsafe fn flush(&mut self, gpu: &Gpu, commands: vk::CommandBuffer) {
        let mut stages = Stage::ALL_COMMANDS;
        let mut memory = vk::MemoryBarrier::default().src_access_mask(Access::MEMORY_WRITE).dst_access_mask(READ_WRITE);
        if self.host {
            stages |= Stage::HOST;
            memory.src_access_mask |= Access::HOST_WRITE;
            memory.dst_access_mask |= Access::HOST_READ | Access::HOST_WRITE;
        }
        if crate::knob("STAGES") == 1 && self.is_empty() && !self.host {
            stages = Stage::COMPUTE_SHADER;
            memory.src_access_mask = Access::SHADER_WRITE;
            memory.dst_access_mask = Access::SHADER_READ | Access::SHADER_WRITE;
        }
        let flags = vk::DependencyFlags::empty();
        // SAFETY: the caller vouches for the commands and the resources.
        unsafe {
            gpu.raw.cmd_pipeline_barrier(commands, stages, stages, flags, &[memory], &self.buffers, &self.images)
        };
        self.images.clear();
        self.buffers.clear();
    }
}
