//! The graphics side's own transfer copies.

use anyhow::Context;
use planelink::vulkan::ash::vk::{self, MemoryPropertyFlags as Property};
use planelink::vulkan::{Buffer, BufferDesc, Headless, Texture};

use super::measure::{Bench, Shape, Stopwatch, Unavailable, needs, verify};
use crate::graphics::Graphics;

/// In nanoseconds.
const PATIENCE: u64 = 120_000_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    IntoBuffer,
    FromBuffer,
    Readback,
}

pub fn cases(bench: &mut Bench<'_>, gpu: &Result<Graphics, String>, shape: Shape) {
    for (name, way) in [
        ("texture to buffer", Way::IntoBuffer),
        ("buffer to texture", Way::FromBuffer),
        ("texture to readback", Way::Readback),
    ] {
        bench.case("graphics", name.to_owned(), shape.bytes(), |stopwatch| match needs(gpu)? {
            Graphics::Vulkan(gpu) => time(gpu, shape, way, stopwatch),
            #[cfg(windows)]
            Graphics::D3d12(gpu) => super::d3d12::time(gpu, shape, way, stopwatch),
        });
    }
}

fn time(gpu: &Headless, shape: Shape, way: Way, stopwatch: &mut Stopwatch) -> anyhow::Result<()> {
    let readback = [Property::HOST_VISIBLE | Property::HOST_CACHED, Property::HOST_VISIBLE];
    let memory = if way == Way::Readback { &readback[..] } else { &[Property::DEVICE_LOCAL] };
    let to_texture = way == Way::FromBuffer;
    let texture =
        gpu.texture(shape.format(), shape.width, shape.height).map_err(|error| Unavailable(error.to_string()))?;
    let mut transfer = Transfer::new(gpu);
    let buffer = transfer.buffer(shape.bytes() as u64, memory).context("cannot create the buffer")?;
    let [from, to] = if to_texture { [buffer.as_ref(), texture.as_ref()] } else { [texture.as_ref(), buffer.as_ref()] };
    gpu.write(from, &shape.noise(1))?;
    gpu.write(to, &shape.noise(2))?;
    let commands = transfer.record(&texture, &buffer, to_texture).context("cannot record the copy")?;
    stopwatch.time(|| transfer.run(commands)).context("the copy failed")?;
    verify(&gpu.read(to)?.wait()?, &shape.noise(1))
}

/// The Vulkan objects of one case. Each is null until it is made.
struct Transfer<'a> {
    gpu: &'a Headless,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    pool: vk::CommandPool,
    fence: vk::Fence,
}

impl<'a> Transfer<'a> {
    fn new(gpu: &'a Headless) -> Self {
        let (buffer, memory, pool, fence) = Default::default();
        Self { gpu, buffer, memory, pool, fence }
    }

    /// Makes the buffer, in the first of `choices` that the device has. The result must be dropped before `self`.
    fn buffer(&mut self, bytes: u64, choices: &[Property]) -> anyhow::Result<Buffer> {
        let (device, usage) =
            (self.gpu.raw_device(), vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST);
        // SAFETY: the memory suits the buffer, and both stay until the queue is idle.
        unsafe {
            self.buffer = device.create_buffer(&vk::BufferCreateInfo::default().size(bytes).usage(usage), None)?;
            let needs = device.get_buffer_memory_requirements(self.buffer);
            let types =
                self.gpu.instance().get_physical_device_memory_properties(self.gpu.physical_device()).memory_types;
            let suits = |index: u32, wanted| {
                needs.memory_type_bits >> index & 1 == 1 && types[index as usize].property_flags.contains(wanted)
            };
            let index = choices.iter().find_map(|&wanted| (0..32).find(|&index| suits(index, wanted)));
            let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size);
            self.memory =
                device.allocate_memory(&info.memory_type_index(index.context("no memory type suits it")?), None)?;
            device.bind_buffer_memory(self.buffer, self.memory, 0)?;
            Ok(self.gpu.device().wrap_buffer(BufferDesc::new(self.buffer, 0, bytes, usage))?)
        }
    }

    fn record(
        &mut self,
        texture: &Texture,
        buffer: &Buffer,
        to_texture: bool,
    ) -> Result<vk::CommandBuffer, vk::Result> {
        let (device, layout) = (self.gpu.raw_device(), vk::ImageLayout::GENERAL);
        let layers = vk::ImageSubresourceLayers::default().aspect_mask(vk::ImageAspectFlags::COLOR).layer_count(1);
        let extent = vk::Extent3D { width: texture.width(), height: texture.height(), depth: 1 };
        let region = [vk::BufferImageCopy::default().image_subresource(layers).image_extent(extent)];
        let access = vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE;
        let barrier = [vk::MemoryBarrier::default().src_access_mask(access).dst_access_mask(access)];
        let all = vk::PipelineStageFlags::ALL_COMMANDS;
        // SAFETY: the buffer holds the whole texture, which rests in this layout, and both have transfer usage.
        unsafe {
            self.fence = device.create_fence(&vk::FenceCreateInfo::default(), None)?;
            let info = vk::CommandPoolCreateInfo::default().queue_family_index(self.gpu.queue_family());
            self.pool = device.create_command_pool(&info, None)?;
            let info = vk::CommandBufferAllocateInfo::default().command_pool(self.pool).command_buffer_count(1);
            let commands = device.allocate_command_buffers(&info)?[0];
            device.begin_command_buffer(commands, &vk::CommandBufferBeginInfo::default())?;
            device.cmd_pipeline_barrier(commands, all, all, vk::DependencyFlags::empty(), &barrier, &[], &[]);
            match to_texture {
                true => device.cmd_copy_buffer_to_image(commands, buffer.raw(), texture.raw(), layout, &region),
                false => device.cmd_copy_image_to_buffer(commands, texture.raw(), layout, buffer.raw(), &region),
            }
            device.end_command_buffer(commands).map(|()| commands)
        }
    }

    fn run(&self, commands: vk::CommandBuffer) -> Result<(), vk::Result> {
        let (device, commands) = (self.gpu.raw_device(), [commands]);
        let batch = [vk::SubmitInfo::default().command_buffers(&commands)];
        // SAFETY: the previous run was waited for, so the commands and the fence are free.
        unsafe {
            self.gpu.with_queue(|queue| device.queue_submit(queue, &batch, self.fence))?;
            device.wait_for_fences(&[self.fence], true, PATIENCE)?;
            device.reset_fences(&[self.fence])
        }
    }
}

impl Drop for Transfer<'_> {
    fn drop(&mut self) {
        let device = self.gpu.raw_device();
        // SAFETY: the queue is idle or the device lost, and destroying a null handle does nothing.
        unsafe {
            let _ = self.gpu.with_queue(|queue| device.queue_wait_idle(queue));
            device.destroy_command_pool(self.pool, None);
            device.destroy_fence(self.fence, None);
            device.destroy_buffer(self.buffer, None);
            device.free_memory(self.memory, None);
        }
    }
}
