//! One link's command buffers and timestamps, and recording its frames.

use std::{any::Any, sync::Arc, time::Duration};

use ash::vk::{self, Handle, PipelineStageFlags as Stage};

use super::{
    device::Gpu,
    error::{Call, foreign_object},
    image::image_of,
    inline::Handles,
    owned::Owned,
    record::{StepWriter, Way},
    reuse::Contents,
    semaphore::Event,
};
use crate::{
    Error, Memory, Options, Result,
    graphics::{Commands, Encoded, Half, RawCommands, Record, Recording, Steps},
    plan::PlaneUse,
    route::Path,
    timeline::Marker,
};

pub(super) struct Recorder {
    gpu: Arc<Gpu>,
    writer: StepWriter,
    handles: Handles,
    /// Two for each slot.
    commands: Vec<vk::CommandBuffer>,
    contents: Vec<Contents>,
    _pool: Owned<vk::CommandPool>,
    /// Two for each slot.
    timestamps: Option<Owned<vk::QueryPool>>,
}

pub(super) fn command_buffer(commands: Commands) -> Result<vk::CommandBuffer> {
    match commands.0 {
        RawCommands::Vulkan(0) => Err(Error::invalid("the command buffer is null")),
        RawCommands::Vulkan(raw) => Ok(vk::CommandBuffer::from_raw(raw)),
        #[cfg(all(windows, feature = "d3d12"))]
        RawCommands::D3d12(_) => Err(foreign_object()),
    }
}

impl Recorder {
    pub fn new(gpu: &Arc<Gpu>, options: &Options) -> Result<Self> {
        let pairs = 2 * options.frames_in_flight;
        let (pool, commands) = gpu.command_buffers(pairs)?;
        let mut timestamps = None;
        if options.timing && gpu.family.timestamp_valid_bits > 0 {
            let info =
                vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(pairs as u32);
            // SAFETY: a plain pool on a live device.
            timestamps = Some(gpu.own(unsafe { gpu.raw.create_query_pool(&info, None) }.of("vkCreateQueryPool")?));
        }
        Ok(Self {
            gpu: gpu.clone(),
            writer: StepWriter::default(),
            handles: Handles::default(),
            contents: commands.iter().map(|_| Contents::default()).collect(),
            commands,
            _pool: pool,
            timestamps,
        })
    }

    /// # Safety
    /// `commands` is open and outside a render pass, and the writer has planned these steps.
    unsafe fn write(&mut self, commands: vk::CommandBuffer, steps: Steps, frame: &Recording<'_>) {
        let (device, first) = (&self.gpu.raw, 2 * frame.slot as u32);
        // SAFETY: the caller vouches for the commands, and the slot has these two queries to itself.
        unsafe {
            if let Some(pool) = self.timestamps.as_ref().filter(|_| steps.copy_in) {
                device.cmd_reset_query_pool(commands, **pool, first, 2);
                device.cmd_write_timestamp(commands, Stage::BOTTOM_OF_PIPE, **pool, first);
            }
            self.writer.record(&self.gpu, commands, steps, frame);
            if let Some(pool) = self.timestamps.as_ref().filter(|_| steps.copy_out) {
                device.cmd_write_timestamp(commands, Stage::BOTTOM_OF_PIPE, **pool, first + 1);
            }
        }
    }
}

impl Record for Recorder {
    fn prepare(&mut self, plane: &mut PlaneUse, inline: bool) -> Result<()> {
        // A split frame must not learn only at its outputs that it cannot copy them.
        self.writer.plan_move(&self.gpu, 0, plane, Way::Out)?;
        let is_for_kernels = inline && !plane.needs.only_shaders && plane.path.memory() == Memory::Image;
        let Some(image) = image_of(plane).filter(|_| is_for_kernels) else {
            return Ok(());
        };
        let surface = image.surface.filter(|_| plane.path == Path::Surface);
        let sampled = image.sampled.filter(|_| plane.path == Path::Texture || plane.needs.texture);
        let [surface, textures] =
            [surface, sampled].map(|view| view.map_or(Ok([0; 2]), |view| self.handles.of(image, view)));
        plane.view.surface = surface?[0];
        [plane.view.texture, plane.filtered_texture] = textures?;
        Ok(())
    }

    unsafe fn record(
        &mut self,
        commands: Commands,
        steps: Steps,
        frame: &Recording<'_>,
        marker: Option<&dyn Marker>,
    ) -> Result<()> {
        let commands = command_buffer(commands)?;
        let event = marker.map(|marker| (marker as &dyn Any).downcast_ref().ok_or_else(foreign_object)).transpose()?;
        self.writer.plan(&self.gpu, steps, frame)?;
        // SAFETY: the caller vouches for the commands, and the slot keeps the event alive.
        unsafe {
            self.write(commands, steps, frame);
            if let Some(Event(event)) = event {
                self.gpu.raw.cmd_set_event(commands, **event, Stage::ALL_COMMANDS);
            }
        }
        Ok(())
    }

    fn encode(&mut self, half: Half, steps: Steps, frame: &Recording<'_>) -> Result<Encoded> {
        let index = 2 * frame.slot + half as usize;
        let commands = self.commands[index];
        if !self.contents[index].are(steps, frame.planes) {
            self.contents[index].forget();
            self.writer.plan(&self.gpu, steps, frame)?;
            self.gpu.begin(commands)?;
            // SAFETY: the command buffer is ours, and was just begun.
            unsafe { self.write(commands, steps, frame) };
            self.gpu.end(commands)?;
            self.contents[index].remember(steps, frame.planes);
        }
        Ok(Commands::from(commands).into())
    }

    fn finished(&self, slot: usize, _: &[PlaneUse]) -> Option<Duration> {
        let (pool, mut ticks) = (**self.timestamps.as_ref()?, [0u64; 2]);
        // SAFETY: the slot's frame has written both queries.
        unsafe {
            self.gpu.raw.get_query_pool_results(pool, 2 * slot as u32, &mut ticks, vk::QueryResultFlags::TYPE_64)
        }
        .ok()?;
        let elapsed = ticks[1].wrapping_sub(ticks[0]) & u64::MAX >> (64 - self.gpu.family.timestamp_valid_bits.min(64));
        Some(Duration::from_nanos((elapsed as f64 * f64::from(self.gpu.limits.timestamp_period)) as u64))
    }
}
