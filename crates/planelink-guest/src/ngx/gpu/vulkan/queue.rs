//! A queue that runs a game's evaluations, and our own submissions to it.
//!
//! Each of ours has a fence, and keeps what its commands name until a later one finds that fence signalled.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use ash::vk::{self, Handle};
use planelink::{Link, Options, vulkan};

use super::{Commands, Texture, image::Image, passes::Passes};
use crate::{
    layer::{self, Objects},
    ngx::Fault,
    sync::lock,
};

const PATIENCE_NS: u64 = 5_000_000_000;

pub struct Queue {
    outputs: Mutex<Vec<(vk::ImageView, vk::Image, Texture)>>,
    runs: Mutex<Runs>,
    pub passes: Arc<Passes>,
    pub(super) gpu: vulkan::Device,
    /// As the layer has it, with the lock that the game's uses take too.
    pub(super) shared: Arc<layer::Queue>,
}

struct Runs {
    /// The oldest comes first. Each has what its commands name.
    submitted: VecDeque<(Commands, vk::Fence, Box<dyn Send>)>,
    idle: Vec<(Commands, vk::Fence)>,
    pool: vk::CommandPool,
    objects: Objects,
}

impl Queue {
    /// # Safety
    /// The passes are of the queue's device.
    pub unsafe fn new(shared: &Arc<layer::Queue>, passes: &Arc<Passes>) -> Result<Self, Fault> {
        let (gpu, mut objects) = (shared.gpu()?.clone(), Objects::new(&shared.device));
        // SAFETY: the family is the queue's.
        let pool = unsafe { objects.command_pool(shared.family, vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER) }?;
        let runs = Mutex::new(Runs { submitted: VecDeque::new(), idle: Vec::new(), pool, objects });
        Ok(Self { outputs: Mutex::default(), runs, passes: passes.clone(), gpu, shared: shared.clone() })
    }

    pub fn number(&self) -> u64 {
        self.shared.raw.as_raw()
    }

    /// Whether commands that were recorded for one can run on the other.
    pub fn is_like(&self, other: &Self) -> bool {
        self.shared.family == other.shared.family
    }

    /// Whether waiting for it could block for good.
    pub fn is_held(&self) -> bool {
        self.shared.device.is_held()
    }

    pub fn opener(&self) -> impl Fn(Options) -> planelink::Result<Link> + Send + 'static {
        let gpu = self.gpu.clone();
        move |options| gpu.link(options)
    }

    /// # Safety
    /// The image is an evaluation's output, and is alive.
    pub unsafe fn wrap_output(&self, image: &Image) -> Result<Texture, Fault> {
        let mut outputs = lock(&self.outputs);
        if let Some((.., known)) = outputs.iter().find(|known| (known.0, known.1) == (image.view, image.raw)) {
            return Ok(known.clone());
        }
        // SAFETY: NGX's contract gives an output this usage and layout. It is forgotten with the game's view of it.
        let texture = unsafe { self.gpu.wrap_texture(image.describe(vk::ImageUsageFlags::STORAGE)) }?;
        Ok(outputs.push_mut((image.view, image.raw, texture)).2.clone())
    }

    pub fn forget_view(&self, view: vk::ImageView) {
        lock(&self.outputs).retain(|known| known.0 != view);
    }

    /// Submits what `record` records, and keeps its result until that has run.
    pub fn run<T: Send + 'static>(&self, record: impl FnOnce(Commands) -> Result<T, Fault>) -> Result<(), Fault> {
        let (raw, runs) = (&self.shared.device.raw, &mut *lock(&self.runs));
        // SAFETY: the pool is used under the lock, and a command buffer is begun again only after its fence.
        unsafe {
            while let Some((commands, fence, _)) =
                runs.submitted.pop_front_if(|run| raw.get_fence_status(run.1) == Ok(true))
            {
                runs.idle.push((commands, fence));
            }
            if runs.idle.is_empty() {
                let one = vk::CommandBufferAllocateInfo::default().command_pool(runs.pool).command_buffer_count(1);
                runs.idle.push((raw.allocate_command_buffers(&one)?[0], runs.objects.fence()?));
            }
            let (commands, fence) = runs.idle[0];
            raw.reset_fences(&[fence])?;
            raw.begin_command_buffer(commands, &vk::CommandBufferBeginInfo::default())?;
            let used = record(commands);
            raw.end_command_buffer(commands)?;
            let (used, _guard) = (Box::new(used?), self.shared.lock());
            raw.queue_submit(self.shared.raw, &[vk::SubmitInfo::default().command_buffers(&[commands])], fence)?;
            runs.idle.swap_remove(0);
            runs.submitted.push_back((commands, fence, used));
        }
        Ok(())
    }

    /// Returns whether all that has been submitted ends in time.
    pub fn wait(&self) -> bool {
        // If this fails the device is lost, and uses nothing.
        let _ = self.run(|_| Ok(()));
        let Some(last) = lock(&self.runs).submitted.back().map(|run| run.1) else { return true };
        // SAFETY: the fence has been submitted.
        unsafe { self.shared.device.raw.wait_for_fences(&[last], true, PATIENCE_NS) != Err(vk::Result::TIMEOUT) }
    }
}
