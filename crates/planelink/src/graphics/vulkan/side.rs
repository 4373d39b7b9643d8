//! One link's use of a Vulkan device.

use std::{any::Any, sync::Arc, time::Duration};

use ash::vk::{self, Handle, PipelineStageFlags as Stage};
use planelink_driver::{Code, SemaphoreKind};

use super::{
    HandleKind, SharedSemaphore,
    barriers::Barriers,
    buffer::Range,
    device::Gpu,
    error::Call,
    image::Image,
    inline::{self, Handles},
    memory::{OwnedBuffer, Purpose},
    owned::Owned,
    record::{Recorder, Way, image_of, own_buffer},
    reuse::Contents,
    semaphore::{Event, Progress},
    submission::{BatchArrays, Extras},
};
use crate::{
    Commands, Error, GraphicsInfo, Memory, Options, Resource, Result,
    graphics::{
        Abilities, Batch, Buffer, GraphicsSide, Half, InlineKernel, Marker, Placement, RawCommands, Recording,
        Semaphore, Steps,
    },
    link::PlaneUse,
    route::Path,
};

pub(crate) struct VulkanSide {
    gpu: Arc<Gpu>,
    progress: Progress,
    recorder: Recorder,
    handles: Handles,
    leading_barrier: bool,
    /// Two for each slot.
    commands: Vec<vk::CommandBuffer>,
    contents: Vec<Contents>,
    _pool: Owned<vk::CommandPool>,
    /// Two for each slot.
    timestamps: Option<Owned<vk::QueryPool>>,
    batches: [BatchArrays; 2],
    pub(super) extras: Extras,
    /// Last, so that it finds the other fields retired.
    sweeper: Sweeper,
}

struct Sweeper {
    gpu: Arc<Gpu>,
    patience: Duration,
}

impl Sweeper {
    fn sweep(&self, patience: Duration) {
        if let Err(error) = self.gpu.collect(patience) {
            log::debug!("dropped Vulkan objects stay for now: {error}");
        }
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        self.sweep(self.patience);
    }
}

fn foreign() -> Error {
    Error::invalid("the object belongs to another graphics API than the link")
}

impl VulkanSide {
    pub(super) fn new(gpu: &Arc<Gpu>, options: &Options) -> Result<Self> {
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
            progress: Progress(gpu.clone()),
            recorder: Recorder::default(),
            handles: Handles::default(),
            leading_barrier: options.leading_barrier,
            contents: commands.iter().map(|_| Contents::default()).collect(),
            commands,
            _pool: pool,
            timestamps,
            batches: Default::default(),
            extras: Extras::default(),
            sweeper: Sweeper { gpu: gpu.clone(), patience: options.timeout },
        })
    }

    /// # Safety
    /// `commands` is open and outside a render pass, and the recorder has planned these steps.
    unsafe fn write(&mut self, commands: vk::CommandBuffer, steps: Steps, frame: &Recording<'_>) {
        let (device, first) = (&self.gpu.raw, 2 * frame.slot as u32);
        // SAFETY: the caller vouches for the commands, and the slot has these two queries to itself.
        unsafe {
            if let Some(pool) = self.timestamps.as_ref().filter(|_| steps.copy_in) {
                device.cmd_reset_query_pool(commands, **pool, first, 2);
                device.cmd_write_timestamp(commands, Stage::BOTTOM_OF_PIPE, **pool, first);
            }
            self.recorder.record(&self.gpu, commands, steps, frame);
            if let Some(pool) = self.timestamps.as_ref().filter(|_| steps.copy_out) {
                device.cmd_write_timestamp(commands, Stage::BOTTOM_OF_PIPE, **pool, first + 1);
            }
        }
    }
}

/// For a side that lies over this one, and submits through a courier.
#[cfg(feature = "wgpu31")]
impl VulkanSide {
    pub(crate) fn of(device: &super::Device, options: &Options) -> Result<Self> {
        Self::new(&device.0, options)
    }

    /// # Safety
    /// `commands` is open and outside a render pass, and is submitted once, as the frame's own would be.
    pub(crate) unsafe fn encode_into(
        &mut self,
        commands: vk::CommandBuffer,
        steps: Steps,
        frame: &Recording<'_>,
    ) -> Result<()> {
        self.recorder.plan(&self.gpu, steps, frame)?;
        // SAFETY: the caller vouches for the commands.
        unsafe { self.write(commands, steps, frame) };
        Ok(())
    }

    pub(crate) fn promise_progress(&self, courier: &dyn super::Courier) -> u64 {
        self.gpu.promise_progress(courier)
    }
}

impl GraphicsSide for VulkanSide {
    fn info(&self) -> &GraphicsInfo {
        &self.gpu.info
    }

    fn abilities(&self) -> &Abilities {
        &self.gpu.abilities
    }

    fn owns(&self, resource: &Resource) -> bool {
        let image = resource.object::<Arc<Image>>().map(|image| &image.gpu);
        image
            .or_else(|| resource.object::<Arc<Range>>().map(|range| &range.gpu))
            .is_some_and(|gpu| Arc::ptr_eq(gpu, &self.gpu))
    }

    fn create_buffer(&self, bytes: u64, placement: Placement) -> Result<Box<dyn Buffer>> {
        Ok(Box::new(OwnedBuffer::new(&self.gpu, bytes, vk::BufferUsageFlags::empty(), Purpose::of(placement))?))
    }

    fn initialize(&self, buffer: &dyn Buffer, contents: Option<&[u8]>) -> Result<()> {
        let (gpu, target) = (&self.gpu, *own_buffer(buffer)?.raw);
        let source = contents.map(|contents| OwnedBuffer::holding(gpu, contents)).transpose()?;
        // SAFETY: the target is no shorter than the source, and both are retired only after the commands.
        let record = |commands| unsafe {
            match &source {
                Some(source) => gpu.raw.cmd_copy_buffer(
                    commands,
                    *source.raw,
                    target,
                    &[vk::BufferCopy::default().size(source.bytes)],
                ),
                None => gpu.raw.cmd_fill_buffer(commands, target, 0, vk::WHOLE_SIZE, 0),
            }
            Barriers::default().flush(gpu, commands);
        };
        gpu.run_once(record).map(drop)
    }

    fn create_semaphore(&self, kind: SemaphoreKind, exportable: bool) -> Result<Arc<dyn Semaphore>> {
        Ok(Arc::new(SharedSemaphore::new(&self.gpu, kind, 0, exportable.then_some(HandleKind::Native))?))
    }

    fn create_marker(&self) -> Result<Arc<dyn Marker>> {
        Ok(Arc::new(Event::new(&self.gpu)?))
    }

    fn load_inline(&self, code: &Code, entries: &[&str]) -> Result<Vec<Box<dyn InlineKernel>>> {
        inline::load(&self.gpu, code, entries)
    }

    fn prepare(&mut self, plane: &mut PlaneUse, inline: bool) -> Result<()> {
        // A split frame must not learn only at its outputs that it cannot copy them.
        self.recorder.plan_move(&self.gpu, 0, plane, Way::Out)?;
        let Some(image) = image_of(plane).filter(|_| inline && plane.path.memory() == Memory::Image) else {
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
        marker: &dyn Marker,
    ) -> Result<()> {
        let commands = match commands.0 {
            RawCommands::Vulkan(0) => return Err(Error::invalid("the command buffer is null")),
            RawCommands::Vulkan(raw) => vk::CommandBuffer::from_raw(raw),
            #[cfg(all(windows, feature = "d3d12"))]
            RawCommands::D3d12(_) => return Err(foreign()),
        };
        let Event(event) = (marker as &dyn Any).downcast_ref().ok_or_else(foreign)?;
        self.recorder.plan(&self.gpu, steps, frame)?;
        self.recorder.follows_barrier = steps.copy_in && !self.leading_barrier;
        // SAFETY: the caller vouches for the commands, and the slot keeps the event alive.
        unsafe {
            self.write(commands, steps, frame);
            self.gpu.raw.cmd_set_event(commands, **event, Stage::ALL_COMMANDS);
        }
        Ok(())
    }

    fn encode(&mut self, half: Half, steps: Steps, frame: &Recording<'_>) -> Result<()> {
        let index = 2 * frame.slot + half as usize;
        if self.contents[index].are(steps, frame.planes) {
            return Ok(());
        }
        self.contents[index].forget();
        let commands = self.commands[index];
        self.recorder.plan(&self.gpu, steps, frame)?;
        self.gpu.begin(commands)?;
        // SAFETY: the command buffer is ours, and was just begun.
        unsafe { self.write(commands, steps, frame) };
        self.gpu.end(commands)?;
        self.contents[index].remember(steps, frame.planes);
        Ok(())
    }

    fn submit(&mut self, slot: usize, batches: &[Batch<'_>]) -> Result<u64> {
        let raw = |(semaphore, value): (&dyn Semaphore, u64)| {
            let semaphore = (semaphore as &dyn Any).downcast_ref::<SharedSemaphore>();
            semaphore.map(|semaphore| (semaphore.raw(), value)).ok_or_else(foreign)
        };
        let (turn, extras) = (self.gpu.turn(), &mut self.extras);
        let mut fence = vk::Fence::null();
        for (batch, arrays) in batches.iter().zip(&mut self.batches) {
            arrays.clear();
            if batch.half == Half::Before {
                extras.slot = Some(slot);
                extras.waits.iter().for_each(|wait| arrays.wait(*wait));
                arrays.commands.extend(&extras.before);
            }
            batch.wait.map(raw).transpose()?.into_iter().for_each(|wait| arrays.wait(wait));
            arrays.commands.push(self.commands[2 * slot + batch.half as usize]);
            batch.signal.map(raw).transpose()?.into_iter().for_each(|signal| arrays.signal(signal));
            if batch.last {
                arrays.signal((self.gpu.queue.progress, turn.next_progress));
            }
            if batch.last && extras.slot == Some(slot) {
                arrays.commands.extend(&extras.after);
                extras.signals.iter().for_each(|signal| arrays.signal(*signal));
                fence = extras.fence;
            }
        }
        let [first, second] = &self.batches;
        let (mut first_values, mut second_values) = (first.values(), second.values());
        let infos = [first.info(&mut first_values), second.info(&mut second_values)];
        // SAFETY: our command buffers were encoded for this frame, and the application vouched for its extras.
        let submitted = unsafe { turn.submit(&infos[..batches.len()], fence, batches.iter().any(|batch| batch.last)) };
        submitted.inspect_err(|error| extras.failure = extras.slot.filter(|own| *own == slot).map(|_| error.clone()))
    }

    fn progress(&self) -> &dyn Semaphore {
        &self.progress
    }

    fn gpu_time(&self, slot: usize) -> Option<Duration> {
        let (pool, mut ticks) = (**self.timestamps.as_ref()?, [0u64; 2]);
        // SAFETY: the slot's frame has written both queries.
        unsafe {
            self.gpu.raw.get_query_pool_results(pool, 2 * slot as u32, &mut ticks, vk::QueryResultFlags::TYPE_64)
        }
        .ok()?;
        let elapsed = ticks[1].wrapping_sub(ticks[0]) & u64::MAX >> (64 - self.gpu.family.timestamp_valid_bits.min(64));
        Some(Duration::from_nanos((elapsed as f64 * f64::from(self.gpu.limits.timestamp_period)) as u64))
    }

    fn collect(&self) {
        self.sweeper.sweep(Duration::ZERO);
    }

    fn collect_all(&self) {
        self.sweeper.sweep(self.sweeper.patience);
    }
}
