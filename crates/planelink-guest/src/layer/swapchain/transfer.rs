//! Records command buffers that fill an image from another, or from a buffer, or a buffer from an image.

use std::{
    error::Error,
    sync::{Arc, Mutex},
};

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
    /// Fills the columns up to `width`. Here and below the images are in the general layout.
    Fill {
        from: Picture,
        to: Picture,
        width: u32,
    },
    /// The buffer's rows have no padding.
    Write(vk::Buffer, vk::Image, vk::Rect2D),
    Read(Picture, vk::Buffer),
}

pub struct Recorder {
    device: ash::Device,
    shader: Option<Shader>,
    _objects: Mutex<Objects>,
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
        width: u32,
    ) -> planelink::Result<()> {
        let source = vk::DescriptorImageInfo {
            sampler: self.sampler,
            image_view: from.view,
            image_layout: ImageLayout::GENERAL,
        };
        let options = [u32::from(from.is_swapped != to.is_swapped), width];
        let groups = [width.div_ceil(GROUP[0]), to.size.height.div_ceil(GROUP[1]), 1];
        // SAFETY: the caller vouches for the pictures and the open command buffer, which `objects` outlive.
        unsafe {
            let mut descriptors = self.pass.descriptors()?;
            self.pass.write(&mut descriptors, 0, 0, Descriptor::Image(source));
            self.pass.write(&mut descriptors, 0, 1, Descriptor::image(to.view, ImageLayout::GENERAL));
            self.pass.record(commands, &descriptors, bytemuck::cast_slice(&options), groups);
            objects.hold(descriptors);
        }
        Ok(())
    }
}

const LAYERS: vk::ImageSubresourceLayers =
    vk::ImageSubresourceLayers { aspect_mask: WHOLE.aspect_mask, mip_level: 0, base_array_layer: 0, layer_count: 1 };

fn region(vk::Rect2D { offset: vk::Offset2D { x, y }, extent }: vk::Rect2D) -> vk::BufferImageCopy {
    let region = vk::BufferImageCopy::default().image_subresource(LAYERS);
    region.image_offset(vk::Offset3D { x, y, z: 0 }).image_extent(extent.into())
}

fn change(image: vk::Image, old: ImageLayout, new: ImageLayout) -> vk::ImageMemoryBarrier<'static> {
    let barrier =
        vk::ImageMemoryBarrier::default().image(image).subresource_range(WHOLE).old_layout(old).new_layout(new);
    barrier.src_queue_family_index(vk::QUEUE_FAMILY_IGNORED).dst_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
}

impl Recorder {
    /// # Safety
    /// The device has what the method needs, and the result outlives the commands that it records.
    pub unsafe fn new(device: &Arc<Device>, method: CopyMethod) -> Result<Self, Box<dyn Error>> {
        let mut objects = Objects::new(device);
        // SAFETY: the caller's promise.
        let shader =
            (method == CopyMethod::Shader).then(|| unsafe { Shader::new(device, &mut objects) }).transpose()?;
        Ok(Self { device: device.raw.clone(), shader, _objects: objects.into() })
    }

    /// A command buffer that can be submitted any number of times, even while it is pending.
    ///
    /// # Safety
    /// The images and buffers have the usage that their commands need, and the pool's family can run those. `objects`
    /// outlives the commands.
    pub unsafe fn record(
        &self,
        objects: &mut Objects,
        pool: vk::CommandPool,
        list: &[Command],
    ) -> Result<vk::CommandBuffer, Box<dyn Error>> {
        let (device, one) =
            (&self.device, vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1));
        // SAFETY: the caller's promise.
        unsafe {
            let commands = device.allocate_command_buffers(&one)?[0];
            let info = vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE);
            device.begin_command_buffer(commands, &info)?;
            for command in list {
                match (command, &self.shader) {
                    (Command::Barrier(changes), _) => self.barrier(commands, changes),
                    (Command::Fill { from, to, width }, Some(shader)) => {
                        shader.fill(objects, commands, [*from, *to], *width)?
                    }
                    (Command::Fill { from, to, width }, None) => self.blit(commands, from, to, *width),
                    (Command::Write(buffer, image, rect), _) => {
                        device.cmd_copy_buffer_to_image(
                            commands,
                            *buffer,
                            *image,
                            ImageLayout::GENERAL,
                            &[region(*rect)],
                        );
                    }
                    (Command::Read(from, buffer), _) => {
                        let whole = [region(from.size.into())];
                        device.cmd_copy_image_to_buffer(commands, from.image, ImageLayout::GENERAL, *buffer, &whole);
                        self.show_to_host(commands);
                    }
                }
            }
            Ok(device.end_command_buffer(commands).map(|()| commands)?)
        }
    }

    unsafe fn barrier(&self, commands: vk::CommandBuffer, changes: &[(vk::Image, ImageLayout, ImageLayout)]) {
        let (any, all) = (Access::MEMORY_READ | Access::MEMORY_WRITE, PipelineStageFlags::ALL_COMMANDS);
        let memory = [vk::MemoryBarrier::default().src_access_mask(Access::MEMORY_WRITE).dst_access_mask(any)];
        let images = Vec::from_iter(changes.iter().filter(|(_, old, new)| old != new).map(|&(image, old, new)| {
            change(image, old, new).src_access_mask(Access::MEMORY_WRITE).dst_access_mask(any)
        }));
        // SAFETY: the caller vouches for the images and the open command buffer.
        unsafe { self.device.cmd_pipeline_barrier(commands, all, all, Default::default(), &memory, &[], &images) };
    }

    unsafe fn show_to_host(&self, commands: vk::CommandBuffer) {
        let memory =
            [vk::MemoryBarrier::default().src_access_mask(Access::TRANSFER_WRITE).dst_access_mask(Access::HOST_READ)];
        let (from, to) = (PipelineStageFlags::TRANSFER, PipelineStageFlags::HOST);
        // SAFETY: the caller vouches for the open command buffer.
        unsafe { self.device.cmd_pipeline_barrier(commands, from, to, Default::default(), &memory, &[], &[]) };
    }

    unsafe fn blit(&self, commands: vk::CommandBuffer, from: &Picture, to: &Picture, width: u32) {
        let corners = |picture: &Picture| {
            let x = (u64::from(picture.size.width) * u64::from(width)).div_ceil(to.size.width.into()) as i32;
            [Default::default(), vk::Offset3D { x, y: picture.size.height as i32, z: 1 }]
        };
        let region = vk::ImageBlit {
            src_subresource: LAYERS,
            src_offsets: corners(from),
            dst_subresource: LAYERS,
            dst_offsets: corners(to),
        };
        let filter = if from.size == to.size { vk::Filter::NEAREST } else { vk::Filter::LINEAR };
        let general = ImageLayout::GENERAL;
        // SAFETY: the caller vouches for the images and the open command buffer.
        unsafe { self.device.cmd_blit_image(commands, from.image, general, to.image, general, &[region], filter) };
    }
}
