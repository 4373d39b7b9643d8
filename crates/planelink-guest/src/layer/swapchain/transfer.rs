//! Records command buffers that fill one image from another.
//!
//! A swapchain's few images are known from the start, so each command buffer is recorded once and submitted at every
//! present of its image.

use std::error::Error;

use ash::vk::{self, AccessFlags as Access, ImageLayout, ImageUsageFlags as Usage, PipelineStageFlags};
use planelink::vulkan::{Descriptor, Pass, PassDesc};

use crate::layer::{
    device::Device,
    objects::{Objects, WHOLE},
};

/// The texels that a workgroup of the shader fills.
const GROUP: [u32; 2] = [32, 16];

/// How a swapchain's images are read and written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CopyMethod {
    /// Up to ten times as fast, but a surface may refuse its usage.
    Shader,
    Blit,
}

impl CopyMethod {
    /// For reading, and for writing.
    pub fn usage(self) -> [Usage; 2] {
        if self == Self::Shader { [Usage::SAMPLED, Usage::STORAGE] } else { [Usage::TRANSFER_SRC, Usage::TRANSFER_DST] }
    }

    pub fn queue(self) -> vk::QueueFlags {
        if self == Self::Shader { vk::QueueFlags::COMPUTE } else { vk::QueueFlags::GRAPHICS }
    }
}

/// An image, with a view if shaders use it.
#[derive(Clone, Copy)]
pub struct Picture {
    pub image: vk::Image,
    pub view: vk::ImageView,
    /// Its view has red and blue the other way round.
    pub is_swapped: bool,
    pub size: vk::Extent2D,
}

pub enum Command {
    /// Waits for all that came before, and takes each image from one layout to another.
    Barrier(Vec<(vk::Image, ImageLayout, ImageLayout)>),
    /// Takes images from the general layout to that for presenting. The semaphore that follows orders the rest.
    Leave(Vec<vk::Image>),
    /// Both are in the general layout.
    Fill { from: Picture, to: Picture },
}

pub struct Recorder {
    device: ash::Device,
    pool: vk::CommandPool,
    shader: Option<Shader>,
}

struct Shader {
    pass: Pass,
    sampler: vk::Sampler,
}

impl Shader {
    /// # Safety
    /// The result outlives the commands that it records.
    unsafe fn new(device: &Device, objects: &mut Objects) -> Result<Self, Box<dyn Error>> {
        let edge = vk::SamplerAddressMode::CLAMP_TO_EDGE;
        let info =
            vk::SamplerCreateInfo::default().mag_filter(vk::Filter::LINEAR).address_mode_u(edge).address_mode_v(edge);
        let code =
            ash::util::read_spv(&mut std::io::Cursor::new(include_bytes!("../../../shaders/generated/transfer.spv")))?;
        // SAFETY: the caller's promise, the code is our own, and the sampler has just been made.
        unsafe {
            let sampler = objects.keep(device.raw.create_sampler(&info, None), ash::Device::destroy_sampler)?;
            Ok(Self { pass: Pass::new(&device.shaders()?, PassDesc::new(&code))?, sampler })
        }
    }

    unsafe fn fill(
        &self,
        objects: &mut Objects,
        commands: vk::CommandBuffer,
        [from, to]: [Picture; 2],
    ) -> planelink::Result<()> {
        let source = vk::DescriptorImageInfo {
            sampler: self.sampler,
            image_view: from.view,
            image_layout: ImageLayout::GENERAL,
        };
        let swaps = u32::from(from.is_swapped != to.is_swapped);
        let groups = [to.size.width.div_ceil(GROUP[0]), to.size.height.div_ceil(GROUP[1]), 1];
        // SAFETY: the caller vouches for the pictures and the open command buffer, which `objects` outlive.
        unsafe {
            let mut descriptors = self.pass.descriptors()?;
            self.pass.write(&mut descriptors, 0, 0, Descriptor::Image(source));
            self.pass.write(&mut descriptors, 0, 1, Descriptor::image(to.view, ImageLayout::GENERAL));
            self.pass.record(commands, &descriptors, &swaps.to_ne_bytes(), groups);
            objects.hold(descriptors);
        }
        Ok(())
    }
}

fn change(image: vk::Image, old: ImageLayout, new: ImageLayout) -> vk::ImageMemoryBarrier<'static> {
    let barrier =
        vk::ImageMemoryBarrier::default().image(image).subresource_range(WHOLE).old_layout(old).new_layout(new);
    barrier.src_queue_family_index(vk::QUEUE_FAMILY_IGNORED).dst_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
}

impl Recorder {
    /// # Safety
    /// The device and the family have what the method needs. `objects` outlives the result, and that
    /// outlives the commands that it records.
    pub unsafe fn new(
        device: &Device,
        objects: &mut Objects,
        family: u32,
        method: CopyMethod,
    ) -> Result<Self, Box<dyn Error>> {
        // SAFETY: the caller's promise.
        unsafe {
            let pool = objects.command_pool(family, Default::default())?;
            let shader = (method == CopyMethod::Shader).then(|| Shader::new(device, objects)).transpose()?;
            Ok(Self { device: device.raw.clone(), pool, shader })
        }
    }

    /// A command buffer that can be submitted any number of times, even while it is pending.
    ///
    /// # Safety
    /// The pictures have the usage that the method needs.
    pub unsafe fn record<'a>(
        &self,
        objects: &mut Objects,
        list: impl IntoIterator<Item = &'a Command>,
    ) -> Result<vk::CommandBuffer, Box<dyn Error>> {
        let (device, one) =
            (&self.device, vk::CommandBufferAllocateInfo::default().command_pool(self.pool).command_buffer_count(1));
        // SAFETY: the caller's promise.
        unsafe {
            let commands = device.allocate_command_buffers(&one)?[0];
            let info = vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE);
            device.begin_command_buffer(commands, &info)?;
            for command in list {
                match (command, &self.shader) {
                    (Command::Barrier(changes), _) => self.barrier(commands, changes),
                    (Command::Leave(images), _) => self.leave(commands, images),
                    (Command::Fill { from, to }, Some(shader)) => shader.fill(objects, commands, [*from, *to])?,
                    (Command::Fill { from, to }, None) => self.blit(commands, from, to),
                }
            }
            Ok(device.end_command_buffer(commands).map(|()| commands)?)
        }
    }

    unsafe fn barrier(&self, commands: vk::CommandBuffer, changes: &[(vk::Image, ImageLayout, ImageLayout)]) {
        let (any, all) = (Access::MEMORY_READ | Access::MEMORY_WRITE, PipelineStageFlags::ALL_COMMANDS);
        let memory = [vk::MemoryBarrier::default().src_access_mask(Access::MEMORY_WRITE).dst_access_mask(any)];
        let images = Vec::from_iter(changes.iter().map(|&(image, old, new)| {
            change(image, old, new).src_access_mask(Access::MEMORY_WRITE).dst_access_mask(any)
        }));
        // SAFETY: the caller vouches for the images and the open command buffer.
        unsafe { self.device.cmd_pipeline_barrier(commands, all, all, Default::default(), &memory, &[], &images) };
    }

    unsafe fn leave(&self, commands: vk::CommandBuffer, images: &[vk::Image]) {
        let (stage, written) = match self.shader {
            Some(_) => (PipelineStageFlags::COMPUTE_SHADER, Access::SHADER_WRITE),
            None => (PipelineStageFlags::TRANSFER, Access::TRANSFER_WRITE),
        };
        let images =
            Vec::from_iter(images.iter().map(|image| {
                change(*image, ImageLayout::GENERAL, ImageLayout::PRESENT_SRC_KHR).src_access_mask(written)
            }));
        // SAFETY: as above.
        unsafe {
            self.device.cmd_pipeline_barrier(
                commands,
                stage,
                PipelineStageFlags::BOTTOM_OF_PIPE,
                Default::default(),
                &[],
                &[],
                &images,
            )
        };
    }

    unsafe fn blit(&self, commands: vk::CommandBuffer, from: &Picture, to: &Picture) {
        let layers = vk::ImageSubresourceLayers::default().aspect_mask(WHOLE.aspect_mask).layer_count(1);
        let corners = |picture: &Picture| {
            [Default::default(), vk::Offset3D { x: picture.size.width as i32, y: picture.size.height as i32, z: 1 }]
        };
        let region = vk::ImageBlit {
            src_subresource: layers,
            src_offsets: corners(from),
            dst_subresource: layers,
            dst_offsets: corners(to),
        };
        let filter = if from.size == to.size { vk::Filter::NEAREST } else { vk::Filter::LINEAR };
        let general = ImageLayout::GENERAL;
        // SAFETY: the caller vouches for the images and the open command buffer.
        unsafe { self.device.cmd_blit_image(commands, from.image, general, to.image, general, &[region], filter) };
    }
}
