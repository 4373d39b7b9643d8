//! The application in the benchmark: it draws the inputs, stamps the time on both sides of the link, and reads the
//! output. It records the same commands as the yardstick.

use anyhow::{Context, ensure};
use planelink::vulkan::{Headless, Texture, ash::vk};
use planelink_reference::{FORMATS, OUTPUT_TEXEL_BYTES, Size};

const PATIENCE_NS: u64 = 120_000_000_000;

pub struct Renderer {
    gpu: Headless,
    size: Size,
    frames: u32,
    pub textures: [Texture; 4],
    /// Reaches `frame + 1` when that frame has ended.
    pub timeline: vk::Semaphore,
    /// For each frame, one before the link and one after.
    commands: Vec<vk::CommandBuffer>,
    pool: vk::CommandPool,
    stamps: vk::QueryPool,
    views: [vk::ImageView; 3],
    set_layout: vk::DescriptorSetLayout,
    set_pool: vk::DescriptorPool,
    set: vk::DescriptorSet,
    layout: vk::PipelineLayout,
    shader: vk::ShaderModule,
    pipeline: vk::Pipeline,
    spots: vk::Buffer,
    spots_memory: vk::DeviceMemory,
}

impl Renderer {
    pub fn new(gpu: &Headless, size: Size, frames: u32, shared: bool) -> anyhow::Result<Self> {
        let create = if shared { Headless::shared_texture } else { Headless::texture };
        let texture = |index: usize| create(gpu, FORMATS[index], size.planes()[index][0], size.planes()[index][1]);
        let mut renderer = Self {
            gpu: gpu.clone(),
            size,
            frames,
            textures: [texture(0)?, texture(1)?, texture(2)?, texture(3)?],
            timeline: Default::default(),
            commands: Vec::new(),
            pool: Default::default(),
            stamps: Default::default(),
            views: Default::default(),
            set_layout: Default::default(),
            set_pool: Default::default(),
            set: Default::default(),
            layout: Default::default(),
            shader: Default::default(),
            pipeline: Default::default(),
            spots: Default::default(),
            spots_memory: Default::default(),
        };
        renderer.create_pipeline().and_then(|()| renderer.create_instruments()).context("setting up the renderer")?;
        Ok(renderer)
    }

    fn create_pipeline(&mut self) -> anyhow::Result<()> {
        let device = self.gpu.raw_device();
        let (ty, stage) = (vk::DescriptorType::STORAGE_IMAGE, vk::ShaderStageFlags::COMPUTE);
        let code = planelink::vulkan::ash::util::read_spv(&mut std::io::Cursor::new(include_bytes!(
            "../../../shaders/generated/noise.spv"
        )))?;
        // SAFETY: the objects are created in the order that they need each other, and match the shader.
        unsafe {
            let binding =
                vk::DescriptorSetLayoutBinding::default().descriptor_type(ty).descriptor_count(1).stage_flags(stage);
            let bindings = [0, 1, 2].map(|index| binding.binding(index));
            self.set_layout = device.create_descriptor_set_layout(
                &vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings),
                None,
            )?;
            let (layouts, sizes) = ([self.set_layout], [vk::DescriptorPoolSize { ty, descriptor_count: 3 }]);
            self.set_pool = device.create_descriptor_pool(
                &vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes),
                None,
            )?;
            let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(self.set_pool).set_layouts(&layouts);
            self.set = device.allocate_descriptor_sets(&info)?[0];
            for (index, (view, texture)) in (0..).zip(self.views.iter_mut().zip(&self.textures)) {
                let range = vk::ImageSubresourceRange::default()
                    .aspect_mask(vk::ImageAspectFlags::COLOR)
                    .level_count(1)
                    .layer_count(1);
                let info = vk::ImageViewCreateInfo::default()
                    .image(texture.raw())
                    .view_type(vk::ImageViewType::TYPE_2D)
                    .format(planelink::vulkan::format_to_vk(texture.format()))
                    .subresource_range(range);
                *view = device.create_image_view(&info, None)?;
                let image =
                    [vk::DescriptorImageInfo::default().image_view(*view).image_layout(vk::ImageLayout::GENERAL)];
                let write = vk::WriteDescriptorSet::default().dst_set(self.set).dst_binding(index).descriptor_type(ty);
                device.update_descriptor_sets(&[write.image_info(&image)], &[]);
            }
            let constants = [vk::PushConstantRange::default().stage_flags(stage).size(20)];
            let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&layouts).push_constant_ranges(&constants);
            self.layout = device.create_pipeline_layout(&info, None)?;
            self.shader = device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&code), None)?;
            let stage = vk::PipelineShaderStageCreateInfo::default().stage(stage).module(self.shader).name(c"main");
            let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(self.layout);
            self.pipeline =
                device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None).map_err(|(_, code)| code)?[0];
        }
        Ok(())
    }

    fn create_instruments(&mut self) -> anyhow::Result<()> {
        let device = self.gpu.raw_device();
        // SAFETY: plain objects on a live device. The buffer is bound once, to memory that meets its needs.
        unsafe {
            let mut kind = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
            self.timeline = device.create_semaphore(&vk::SemaphoreCreateInfo::default().push_next(&mut kind), None)?;
            self.pool = device.create_command_pool(
                &vk::CommandPoolCreateInfo::default().queue_family_index(self.gpu.queue_family()),
                None,
            )?;
            let info =
                vk::CommandBufferAllocateInfo::default().command_pool(self.pool).command_buffer_count(2 * self.frames);
            self.commands = device.allocate_command_buffers(&info)?;
            let info =
                vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(2 * self.frames);
            self.stamps = device.create_query_pool(&info, None)?;

            let bytes = u64::from(self.frames) * OUTPUT_TEXEL_BYTES as u64;
            self.spots = device.create_buffer(
                &vk::BufferCreateInfo::default().size(bytes).usage(vk::BufferUsageFlags::TRANSFER_DST),
                None,
            )?;
            let needs = device.get_buffer_memory_requirements(self.spots);
            let memory = self.gpu.instance().get_physical_device_memory_properties(self.gpu.physical_device());
            let coherent = |(index, kind): &(u32, &vk::MemoryType)| {
                needs.memory_type_bits >> index & 1 == 1
                    && kind.property_flags.contains(vk::MemoryPropertyFlags::HOST_COHERENT)
            };
            // Cached, like the yardstick's: a write to uncached memory makes every frame 1 µs longer.
            let uncached = |(_, kind): &(u32, &vk::MemoryType)| {
                !kind.property_flags.contains(vk::MemoryPropertyFlags::HOST_CACHED)
            };
            let kinds = (0..).zip(memory.memory_types_as_slice()).filter(coherent);
            let (kind, _) = kinds.min_by_key(uncached).context("no coherent host memory")?;
            let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(kind);
            self.spots_memory = device.allocate_memory(&info, None)?;
            device.bind_buffer_memory(self.spots, self.spots_memory, 0)?;
        }
        Ok(())
    }

    /// Begins the frame's first or second command buffer, each once.
    pub fn begin(&self, frame: u32, second: bool) -> anyhow::Result<vk::CommandBuffer> {
        let commands = self.commands[2 * frame as usize + usize::from(second)];
        // SAFETY: it has not been used before.
        unsafe { self.gpu.raw_device().begin_command_buffer(commands, &vk::CommandBufferBeginInfo::default()) }?;
        Ok(commands)
    }

    pub fn end(&self, commands: vk::CommandBuffer) -> anyhow::Result<()> {
        // SAFETY: it came from `begin`.
        Ok(unsafe { self.gpu.raw_device().end_command_buffer(commands) }?)
    }

    /// Draws the inputs, and stamps the end of that pass.
    pub fn draw(&self, commands: vk::CommandBuffer, frame: u32) {
        let (device, point) = (self.gpu.raw_device(), vk::PipelineBindPoint::COMPUTE);
        let [small, _, large, _] = self.size.planes();
        let constants = [small[0], small[1], large[0], large[1], frame].map(u32::to_ne_bytes);
        // SAFETY: the commands came from `begin`, and the frame has these two queries to itself.
        unsafe {
            device.cmd_reset_query_pool(commands, self.stamps, 2 * frame, 2);
            self.barrier(commands, vk::PipelineStageFlags::ALL_COMMANDS);
            device.cmd_bind_pipeline(commands, point, self.pipeline);
            device.cmd_bind_descriptor_sets(commands, point, self.layout, 0, &[self.set], &[]);
            device.cmd_push_constants(
                commands,
                self.layout,
                vk::ShaderStageFlags::COMPUTE,
                0,
                constants.as_flattened(),
            );
            device.cmd_dispatch(commands, large[0].div_ceil(32), large[1].div_ceil(8), 1);
            self.barrier(commands, vk::PipelineStageFlags::ALL_COMMANDS);
            device.cmd_write_timestamp(commands, vk::PipelineStageFlags::BOTTOM_OF_PIPE, self.stamps, 2 * frame);
        }
    }

    /// Stamps the start of the pass that reads the output, and reads the frame's spot.
    pub fn consume(&self, commands: vk::CommandBuffer, frame: u32) {
        let (device, [x, y]) = (self.gpu.raw_device(), self.size.spot(frame));
        let region = vk::BufferImageCopy::default()
            .buffer_offset(u64::from(frame) * OUTPUT_TEXEL_BYTES as u64)
            .image_subresource(
                vk::ImageSubresourceLayers::default().aspect_mask(vk::ImageAspectFlags::COLOR).layer_count(1),
            )
            .image_offset(vk::Offset3D { x: x as i32, y: y as i32, z: 0 })
            .image_extent(vk::Extent3D { width: 1, height: 1, depth: 1 });
        // SAFETY: the commands came from `begin`, and the spot lies within the output.
        unsafe {
            device.cmd_write_timestamp(commands, vk::PipelineStageFlags::BOTTOM_OF_PIPE, self.stamps, 2 * frame + 1);
            device.cmd_copy_image_to_buffer(
                commands,
                self.textures[3].raw(),
                vk::ImageLayout::GENERAL,
                self.spots,
                &[region],
            );
            if frame + 1 == self.frames {
                self.barrier(commands, vk::PipelineStageFlags::HOST);
            }
        }
    }

    unsafe fn barrier(&self, commands: vk::CommandBuffer, to: vk::PipelineStageFlags) {
        let access = vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE;
        let all = [vk::MemoryBarrier::default().src_access_mask(vk::AccessFlags::MEMORY_WRITE).dst_access_mask(access)];
        let (from, flags) = (vk::PipelineStageFlags::ALL_COMMANDS, vk::DependencyFlags::empty());
        // SAFETY: the caller has begun the commands.
        unsafe { self.gpu.raw_device().cmd_pipeline_barrier(commands, from, to, flags, &all, &[], &[]) };
    }

    /// Submits ended commands. If they end a frame, they raise the timeline.
    pub fn submit(&self, commands: vk::CommandBuffer, ends_frame: Option<u32>) -> anyhow::Result<()> {
        let (commands, timeline, value) = ([commands], [self.timeline], [u64::from(ends_frame.unwrap_or(0)) + 1]);
        let mut values = vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&value);
        let mut batch = vk::SubmitInfo::default().command_buffers(&commands);
        if ends_frame.is_some() {
            batch = batch.signal_semaphores(&timeline).push_next(&mut values);
        }
        // SAFETY: frames end in order, and the queue is ours meanwhile.
        Ok(self
            .gpu
            .with_queue(|queue| unsafe { self.gpu.raw_device().queue_submit(queue, &[batch], vk::Fence::null()) })?)
    }

    pub fn wait(&self, frame: u32) -> anyhow::Result<()> {
        let (timeline, value) = ([self.timeline], [u64::from(frame) + 1]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&timeline).values(&value);
        // SAFETY: the timeline is alive.
        unsafe { self.gpu.raw_device().wait_semaphores(&info, PATIENCE_NS) }
            .with_context(|| format!("waiting for frame {frame}"))
    }

    /// Once every frame has ended: each one's two stamps in microseconds, and the number of wrong frames.
    pub fn results(&self) -> anyhow::Result<(Vec<[f64; 2]>, u32)> {
        let (device, instance, physical) = (self.gpu.raw_device(), self.gpu.instance(), self.gpu.physical_device());
        let mut ticks = vec![0u64; 2 * self.frames as usize];
        // SAFETY: the GPU has written every query and every spot, and the mapping is this long.
        let (limits, spots) = unsafe {
            device.get_query_pool_results(self.stamps, 0, &mut ticks, vk::QueryResultFlags::TYPE_64)?;
            let mapped = device.map_memory(self.spots_memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty())?;
            let spots =
                std::slice::from_raw_parts(mapped.cast::<u8>(), self.frames as usize * OUTPUT_TEXEL_BYTES).to_vec();
            device.unmap_memory(self.spots_memory);
            (instance.get_physical_device_properties(physical).limits, spots)
        };
        ensure!(limits.timestamp_compute_and_graphics == vk::TRUE, "the device has no timestamps");
        let microseconds = |tick: u64| tick.wrapping_sub(ticks[0]) as f64 * f64::from(limits.timestamp_period) / 1e3;
        let stamps = ticks.as_chunks::<2>().0.iter().map(|pair| pair.map(microseconds)).collect();
        Ok((stamps, self.size.wrong_frames(&spots, &self.gpu.read(&self.textures[3])?.wait()?)))
    }
}

impl Drop for Renderer {
    fn drop(&mut self) {
        let device = self.gpu.raw_device();
        // SAFETY: the queue is idle first, and destroying a null handle does nothing.
        unsafe {
            let _ = self.gpu.with_queue(|queue| device.queue_wait_idle(queue));
            device.destroy_command_pool(self.pool, None);
            device.destroy_buffer(self.spots, None);
            device.free_memory(self.spots_memory, None);
            device.destroy_pipeline(self.pipeline, None);
            device.destroy_shader_module(self.shader, None);
            device.destroy_pipeline_layout(self.layout, None);
            device.destroy_descriptor_pool(self.set_pool, None);
            device.destroy_descriptor_set_layout(self.set_layout, None);
            self.views.iter().for_each(|view| device.destroy_image_view(*view, None));
            device.destroy_query_pool(self.stamps, None);
            device.destroy_semaphore(self.timeline, None);
        }
    }
}
