//! A queue that runs a game's evaluations, and our own submissions to it.
//!
//! A game may reset a list as soon as it has submitted it. So what a submission names is kept here, until a fence of
//! ours that follows it has been reached.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use planelink::{Format, Link, Options, d3d12};
use windows::{Win32::Graphics::Direct3D12::*, core::Interface};

use super::{
    Commands, Texture, fences,
    image::Image,
    passes::Passes,
    pooled_list::{PooledList, Spares},
};
use crate::{ngx::Fault, sync::lock};

const PATIENCE: Duration = Duration::from_secs(5);
/// A wrapped texture cannot be freed, so one is let go once it has been unused for this long.
const OUTPUT_LIFE: Duration = Duration::from_secs(1);

pub struct Queue {
    pub passes: Arc<Passes>,
    raw: ID3D12CommandQueue,
    pub(super) device: ID3D12Device,
    pub(super) gpu: d3d12::Device,
    fence: ID3D12Fence,
    spares: Arc<Spares>,
    uses: Mutex<Uses>,
}

#[derive(Default)]
struct Uses {
    signalled: u64,
    /// Each with the value of the fence that frees it.
    kept: VecDeque<(u64, Box<dyn Send>)>,
    /// Each with when it was last used.
    outputs: Vec<(Texture, Instant)>,
}

impl Queue {
    /// # Safety
    /// The queue runs the device's lists, and the passes and the spare lists are the device's.
    pub unsafe fn new(
        device: &ID3D12Device,
        raw: &ID3D12CommandQueue,
        passes: &Arc<Passes>,
        spares: &Arc<Spares>,
    ) -> Result<Self, Fault> {
        // SAFETY: the caller's promise.
        let (gpu, fence) = unsafe {
            (
                d3d12::Device::new(d3d12::DeviceDesc::new(device.as_raw(), raw.as_raw()).changes_heaps(true))?,
                device.CreateFence(0, D3D12_FENCE_FLAG_NONE)?,
            )
        };
        let (passes, spares) = (passes.clone(), spares.clone());
        Ok(Self { passes, raw: raw.clone(), device: device.clone(), gpu, fence, spares, uses: Mutex::default() })
    }

    pub fn number(&self) -> u64 {
        self.raw.as_raw() as u64
    }

    fn kind(&self) -> D3D12_COMMAND_LIST_TYPE {
        // SAFETY: the call only reads.
        unsafe { self.raw.GetDesc() }.Type
    }

    /// Whether commands that were recorded for one can run on the other.
    pub fn is_like(&self, other: &Self) -> bool {
        self.kind() == other.kind()
    }

    /// Whether a link's use of it could block for good.
    pub fn is_held(&self) -> bool {
        fences::is_held()
    }

    pub fn opener(&self) -> impl Fn(Options) -> planelink::Result<Link> + Send + 'static {
        let gpu = self.gpu.clone();
        move |options| gpu.link(options)
    }

    /// # Safety
    /// The image is an evaluation's output.
    pub unsafe fn wrap_output(&self, image: &Image) -> Result<Texture, Fault> {
        let outputs = &mut lock(&self.uses).outputs;
        if let Some((known, used)) = outputs.iter_mut().find(|known| known.0.raw() == image.resource.as_raw()) {
            *used = Instant::now();
            return Ok(known.clone());
        }
        let format = Format::ALL.iter().copied().find(|known| d3d12::format_to_dxgi(*known) == Some(image.format.0));
        let desc = d3d12::TextureDesc::new(image.resource.as_raw(), d3d12::State::UNORDERED_ACCESS).format(format);
        // SAFETY: NGX's contract gives an output this state.
        let texture = unsafe { self.gpu.wrap_texture(desc) }?;
        Ok(outputs.push_mut((texture, Instant::now())).0.clone())
    }

    /// Submits what `record` records, and keeps its result until that has run.
    pub fn run<T: Send + 'static>(&self, record: impl FnOnce(Commands) -> Result<T, Fault>) -> Result<(), Fault> {
        let pooled = PooledList::open(&self.device, self.kind(), &self.spares)?;
        let used = record(pooled.list().as_raw())?;
        // SAFETY: the list is open, and is kept below.
        unsafe {
            pooled.close().ok()?;
            self.raw.ExecuteCommandLists(&[Some(pooled.list().clone().into())]);
        }
        self.keep((pooled, used))
    }

    /// Keeps something until all that has been submitted has run.
    pub fn keep(&self, used: impl Send + 'static) -> Result<(), Fault> {
        self.collect();
        let Uses { signalled, kept, .. } = &mut *lock(&self.uses);
        *signalled += 1;
        kept.push_back((*signalled, Box::new(used)));
        // SAFETY: the fence is the device's.
        Ok(unsafe { self.raw.Signal(&self.fence, *signalled) }?)
    }

    /// Follows each submission.
    pub fn collect(&self) {
        let mut uses = lock(&self.uses);
        uses.outputs.retain(|output| output.1.elapsed() < OUTPUT_LIFE);
        // SAFETY: the call only reads.
        let reached = if uses.kept.is_empty() { 0 } else { unsafe { self.fence.GetCompletedValue() } };
        let done = Vec::from_iter(std::iter::from_fn(|| uses.kept.pop_front_if(|(value, _)| *value <= reached)));
        // Dropping an evaluation takes locks that others hold while they wait for this one.
        drop(uses);
        drop(done);
    }

    /// Returns whether all that has been submitted ends in time.
    pub fn wait(&self) -> bool {
        let started = Instant::now();
        loop {
            self.collect();
            let is_idle = lock(&self.uses).kept.is_empty();
            if is_idle || started.elapsed() > PATIENCE {
                return is_idle;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
