//! A model's frames, between RGBA textures of its own precision.

use std::time::{Duration, Instant};

use planelink::{
    Access, Binding, Error, ErrorKind, Format, FrameId, Link, Options, Plane, PlaneDesc, Result, Route, Step, Value,
    Work,
    vulkan::{Headless, Texture, ash::vk},
};
use planelink_model::{Compiled, Model};

/// A model on a link of its own.
pub struct ModelFrames {
    /// For setting values.
    pub link: Link,
    work: Work,
    planes: Vec<Plane>,
    /// The inputs, and then the outputs.
    pub textures: Vec<Texture>,
    gpu: Headless,
    pool: vk::CommandPool,
    commands: vk::CommandBuffer,
}

/// What one frame took.
#[allow(missing_docs)]
pub struct Timing {
    pub route: Route,
    /// From its first command to its last.
    pub gpu: Duration,
    /// In the call that recorded or submitted it.
    pub cpu: Duration,
}

fn failed(code: vk::Result) -> Error {
    let kind = if code == vk::Result::ERROR_DEVICE_LOST { ErrorKind::DeviceLost } else { ErrorKind::Driver };
    Error::new(kind, format!("the frame's command buffer: {code}"))
}

impl ModelFrames {
    /// `size` is that of the first input. The link gets `values` before the work is made.
    ///
    /// # Safety
    /// As for [`Model::work`].
    pub unsafe fn new(
        gpu: &Headless,
        options: Options,
        model: &Model,
        size: [u32; 2],
        values: &[(String, Value)],
    ) -> Result<Self> {
        let (summary, mut link) = (model.summary(), gpu.device().link(options.timing(true))?);
        let (mut named, mut textures) = (Vec::new(), Vec::new());
        values.iter().try_for_each(|(name, value)| link.set_value(name, *value))?;
        let inputs = summary.inputs.iter().map(|plane| (plane, Access::Read));
        for (plane, access) in inputs.chain(summary.outputs.iter().map(|plane| (plane, Access::Write))) {
            let format =
                if plane.is_half || model.network().is_some() { Format::Rgba16Float } else { Format::Rgba32Float };
            let [width, height] = model.plane_size(&plane.name, size)?;
            named.push((&*plane.name, link.plane(PlaneDesc::new(&plane.name, access, format, width, height))?));
            textures.push(gpu.texture(format, width, height)?);
        }
        // SAFETY: passed on to the caller.
        let work = unsafe { model.work(&mut link, &named) }?;
        let (device, planes) = (gpu.raw_device(), named.into_iter().map(|(_, plane)| plane).collect());
        let pool = vk::CommandPoolCreateInfo::default().queue_family_index(gpu.queue_family());
        // SAFETY: the family is the queue's own, and the pool is destroyed on drop.
        unsafe {
            let pool = device.create_command_pool(&pool, None).map_err(failed)?;
            let mut frames =
                Self { link, work, planes, textures, gpu: gpu.clone(), pool, commands: Default::default() };
            let one = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
            frames.commands = device.allocate_command_buffers(&one).map_err(failed)?[0];
            Ok(frames)
        }
    }

    /// A network, compiled again for these planes.
    pub fn compile(&self, model: &Model) -> Option<Result<Compiled>> {
        let summary = model.summary();
        let names = summary.inputs.iter().chain(&summary.outputs).map(|plane| &*plane.name);
        Some(model.network()?.compile(&self.link, &Vec::from_iter(names.zip(self.planes.iter().copied())), &[]))
    }

    /// The median time of these steps by `record`, in place of the model's work from now on.
    ///
    /// # Safety
    /// As for [`Link::program`].
    pub unsafe fn time(&mut self, steps: &[Step], frames: u32) -> Result<Duration> {
        // SAFETY: the caller's promise.
        self.work = unsafe { self.link.program(steps.iter().cloned()) }?;
        let mut times = (0..frames.max(1)).map(|_| Ok(self.run(true)?.gpu)).collect::<Result<Vec<_>>>()?;
        times.sort();
        Ok(times[times.len() / 2])
    }

    /// Leaves the work to a consumer of that name, and waits for one.
    pub fn publish(&mut self, name: &str) -> Result<()> {
        self.work = self.link.publish(name, &self.planes, planelink::publish::Mode::EveryFrame)?;
        self.link.wait_for_consumer(&self.work, Duration::MAX)
    }

    fn bind<'a>(planes: &[Plane], textures: &'a [Texture]) -> Vec<Binding<'a>> {
        planes.iter().zip(textures).map(|(plane, texture)| plane.bind(texture)).collect()
    }

    /// The route that frames take, and why.
    pub fn explain(&mut self) -> Result<planelink::Choice> {
        self.link.explain(&self.work, &Self::bind(&self.planes, &self.textures))
    }

    /// Runs one frame to its end, by `record` or else by `submit`.
    pub fn run(&mut self, record: bool) -> Result<Timing> {
        let started = self.start(record)?;
        self.finish(started)
    }

    /// Starts a frame, and says how long the call took. One by `submit` can overlap the next.
    pub fn start(&mut self, record: bool) -> Result<(FrameId, Duration)> {
        let (device, bindings) = (self.gpu.raw_device(), Self::bind(&self.planes, &self.textures));
        Ok(if record {
            // SAFETY: the command buffer is submitted once, and has ended before it is reset.
            unsafe {
                device.reset_command_pool(self.pool, Default::default()).map_err(failed)?;
                device.begin_command_buffer(self.commands, &Default::default()).map_err(failed)?;
                let started = Instant::now();
                let (ticket, cpu) = (self.link.record(self.commands, &self.work, &bindings)?, started.elapsed());
                device.end_command_buffer(self.commands).map_err(failed)?;
                let batch = [vk::SubmitInfo::default().command_buffers(std::slice::from_ref(&self.commands))];
                let submit =
                    |queue| device.queue_submit(queue, &batch, vk::Fence::null()).and(device.queue_wait_idle(queue));
                self.gpu.with_queue(submit).map_err(failed)?;
                (ticket.frame(), cpu)
            }
        } else {
            let started = Instant::now();
            (self.link.submit(&self.work, &bindings)?, started.elapsed())
        })
    }

    /// Waits for a frame that was started.
    pub fn finish(&mut self, (frame, cpu): (FrameId, Duration)) -> Result<Timing> {
        let report = self.link.wait(frame)?;
        Ok(Timing { route: report.route, gpu: report.gpu_time.unwrap_or_default(), cpu })
    }
}

impl Drop for ModelFrames {
    fn drop(&mut self) {
        // SAFETY: `start` has waited for the command buffer.
        unsafe { self.gpu.raw_device().destroy_command_pool(self.pool, None) };
    }
}
