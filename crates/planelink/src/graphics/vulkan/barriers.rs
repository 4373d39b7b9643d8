//! Gathers layout changes and ownership transfers, so that a frame pays for as few barriers as it can.
//!
//! A barrier before a kernel leads to the compute stage alone, and the last one leads to everything. The specification
//! names no stage for inline kernels, so the conformance suite races them against their neighbours.
//!
//! By its source, RADV in Mesa 25.0 needs nothing more. It changes an image's state on the release to an external queue
//! and not on the acquire, and gives shareable images no compression. Each submission starts by invalidating the L2
//! cache, and a barrier after a write flushes that before an event is set.

use std::sync::Arc;

use ash::vk::{self, AccessFlags as Access, ImageLayout, PipelineStageFlags as Stage};

use super::{Revocable, device::Gpu, foreign::while_alive, image::Image};

/// What runs on one side of a barrier.
///
/// On an H200 a kernel starts about 3 µs sooner after a barrier that leads to compute shaders alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    /// The application's commands, a transfer, or the compute side.
    Anything,
    /// Our copy shader, or inline kernels. The specification names no stage for those, but they run on the compute
    /// engine, and the conformance suite races them against their neighbours.
    Compute,
}

impl Scope {
    /// The stages, the writes and the reads.
    fn masks(self, host: bool) -> (Stage, Access, Access) {
        match self {
            Self::Compute => (Stage::COMPUTE_SHADER, Access::SHADER_WRITE, Access::SHADER_READ),
            Self::Anything if host => (
                Stage::ALL_COMMANDS | Stage::HOST,
                Access::MEMORY_WRITE | Access::HOST_WRITE,
                Access::MEMORY_READ | Access::HOST_READ,
            ),
            Self::Anything => (Stage::ALL_COMMANDS, Access::MEMORY_WRITE, Access::MEMORY_READ),
        }
    }
}

/// The queue families that an ownership transfer goes from and to.
pub(super) type Families = [u32; 2];

#[derive(Default)]
pub(super) struct Barriers {
    images: Vec<vk::ImageMemoryBarrier<'static>>,
    buffers: Vec<vk::BufferMemoryBarrier<'static>>,
    /// Only one of these can be held at a time, so each takes a barrier of its own.
    revocable: Vec<(Arc<dyn Revocable>, vk::ImageMemoryBarrier<'static>)>,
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
        let barrier = vk::ImageMemoryBarrier {
            old_layout: from,
            new_layout: to,
            src_queue_family_index: families[0],
            dst_queue_family_index: families[1],
            image: image.desc.image,
            subresource_range: image.barrier_range(),
            ..Default::default()
        };
        match image.revocable.get() {
            Some(object) => self.revocable.push((object.clone(), barrier)),
            None => self.images.push(barrier),
        }
    }

    pub fn transfer_buffer(&mut self, buffer: vk::Buffer, families: Families) {
        self.buffers.push(vk::BufferMemoryBarrier {
            src_queue_family_index: families[0],
            dst_queue_family_index: families[1],
            buffer,
            size: vk::WHOLE_SIZE,
            ..Default::default()
        });
    }

    pub fn is_empty(&self) -> bool {
        self.images.is_empty() && self.buffers.is_empty() && self.revocable.is_empty()
    }

    /// Records all that was gathered, in one barrier between everything before and everything after.
    ///
    /// # Safety
    /// `commands` is open and outside a render pass, and what was gathered is alive.
    pub unsafe fn flush(&mut self, gpu: &Gpu, commands: vk::CommandBuffer) {
        // SAFETY: the caller's duties are the same.
        unsafe { self.flush_between(gpu, commands, Scope::Anything, Scope::Anything) };
    }

    /// # Safety
    /// As for [`Self::flush`].
    pub unsafe fn flush_between(&mut self, gpu: &Gpu, commands: vk::CommandBuffer, before: Scope, after: Scope) {
        let ((from, written, _), (to, writes, reads)) = (before.masks(self.host), after.masks(self.host));
        let access = (written, reads | writes);
        self.images.iter_mut().for_each(|image| (image.src_access_mask, image.dst_access_mask) = access);
        self.buffers.iter_mut().for_each(|buffer| (buffer.src_access_mask, buffer.dst_access_mask) = access);
        let memory = [vk::MemoryBarrier::default().src_access_mask(access.0).dst_access_mask(access.1)];
        let flags = vk::DependencyFlags::empty();
        // SAFETY: the caller vouches for the commands and the resources.
        unsafe { gpu.raw.cmd_pipeline_barrier(commands, from, to, flags, &memory, &self.buffers, &self.images) };
        for (object, barrier) in self.revocable.drain(..) {
            let image = [barrier.src_access_mask(access.0).dst_access_mask(access.1)];
            // SAFETY: as above, and the image is alive meanwhile.
            while_alive(Some(&object), || unsafe {
                gpu.raw.cmd_pipeline_barrier(commands, from, to, flags, &[], &[], &image)
            });
        }
        self.images.clear();
        self.buffers.clear();
    }
}
