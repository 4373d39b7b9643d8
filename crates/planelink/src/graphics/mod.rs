//! What a link asks of a graphics API: to create, to record and to submit. Each API is one folder that does those.

#[cfg(all(windows, feature = "d3d12"))]
pub mod d3d12;
#[cfg(target_os = "linux")]
pub mod opengl;
pub mod vulkan;
#[cfg(feature = "wgpu31")]
pub mod wgpu31;

use std::{any::Any, sync::Arc, time::Duration};

use planelink_driver::{Code, SemaphoreKind};

use crate::{
    Error, Format, GraphicsInfo, Resource, Result, ShaderSupport,
    plan::{Buffer, Call, DispatchLayout, FramePlan, LoadedProgram, Placement, PlaneUse, Staging, StagingKind},
    plane::Footprint,
    system::Deferred,
    timeline::{Marker, Semaphore},
};

/// An open command buffer or command list of the application's.
#[derive(Clone, Copy, Debug)]
pub struct Commands(pub(crate) RawCommands);

#[derive(Clone, Copy, Debug)]
pub(crate) enum RawCommands {
    Vulkan(u64),
    #[cfg(all(windows, feature = "d3d12"))]
    D3d12(usize),
}

/// What a graphics side can do, each with the reason if it cannot.
#[derive(Clone)]
pub(crate) struct Abilities {
    pub inline: Result<(), String>,
    /// Inline kernels can reach images, and not only buffers.
    pub inline_images: Result<(), String>,
    pub shader_copies: Result<(), String>,
    pub export_memory: Deferred<()>,
    pub export_timelines: Result<(), String>,
    pub export_binary_semaphores: Result<(), String>,
    /// Its timelines are Direct3D 12 fences, which a compute driver imports as a kind of their own.
    pub timelines_are_fences: bool,
    /// Rows of our buffers start at a multiple of this, which is at least 16.
    pub pitch_alignment: u32,
}

/// A kernel or a shader that can be recorded among graphics commands.
pub(crate) trait InlineKernel: Any + Send + Sync {}

pub(crate) type InlineProgram = LoadedProgram<Box<dyn InlineKernel>>;

/// The parts of a frame to record, which always run in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Steps {
    /// Starts the frame, and copies the inputs into our buffers.
    pub copy_in: bool,
    /// Hands what the work touches over to the compute side.
    pub release: bool,
    /// Runs the kernels inline.
    pub launch: bool,
    /// Takes back what `release` handed over.
    pub acquire: bool,
    /// Copies the outputs out of our buffers, and ends the frame.
    pub copy_out: bool,
}

impl Steps {
    pub const NONE: Self = Self { copy_in: false, release: false, launch: false, acquire: false, copy_out: false };
}

/// One of the two command buffers that a slot owns: before the work, or after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Half {
    Before,
    After,
}

/// A frame, as the graphics side records it.
pub(crate) struct Recording<'a> {
    pub slot: usize,
    pub plan: &'a FramePlan,
    /// The plan's own, unless outputs were bound anew.
    pub planes: &'a [PlaneUse],
    /// The work, if it runs inline.
    pub program: Option<&'a InlineProgram>,
    /// The application has just recorded a barrier that leads to compute shaders.
    pub follows_barrier: bool,
}

impl Recording<'_> {
    /// The launches and dispatches of work that runs inline.
    pub fn calls(&self) -> impl Iterator<Item = Call<'_, Box<dyn InlineKernel>>> {
        self.program.into_iter().flat_map(|loaded| loaded.calls(&self.plan.planes, &self.plan.arguments))
    }
}

/// One half of a frame, ready to be submitted.
pub(crate) struct Encoded {
    /// The slot's own command buffer, unless a face has recorded into one of its API's.
    pub commands: Option<Commands>,
    /// What a face submits with it.
    #[cfg_attr(not(any(feature = "wgpu31", target_os = "linux")), allow(dead_code))]
    pub of_face: Option<Box<dyn Any + Send>>,
}

/// One half of a frame, with what it waits for and signals.
pub(crate) struct Batch<'a> {
    pub half: Half,
    pub encoded: &'a mut Encoded,
    pub wait: Option<(&'a dyn Semaphore, u64)>,
    pub signal: Option<(&'a dyn Semaphore, u64)>,
    /// Nothing of ours follows it in this frame, so the progress timeline rises after it.
    pub last: bool,
}

/// What the application adds before a frame's first half, and after its last.
pub(crate) enum Extras<'a> {
    None,
    Vulkan(vulkan::Submission<'a>),
    #[cfg(feature = "wgpu31")]
    Wgpu(wgpu31::Around<'a>),
}

/// One graphics device and queue, as one link uses it. A face takes the side beneath it and wraps only the parts
/// that it changes.
pub(crate) struct GraphicsSide {
    pub info: GraphicsInfo,
    pub device: Box<dyn Create>,
    pub recorder: Box<dyn Record>,
    /// Last, so that dropping it frees what the others have dropped.
    pub queue: Box<dyn Submit>,
}

/// Creates a link's objects.
pub(crate) trait Create: Send {
    fn abilities(&self) -> &Abilities;
    /// Whether the resource belongs to this device.
    fn owns(&self, resource: &Resource) -> bool;
    fn create_buffer(&self, bytes: u64, placement: Placement) -> Result<Box<dyn Buffer>>;
    /// Queues a fill of a private buffer with `contents`, or with zeros.
    fn initialize(&self, buffer: &dyn Buffer, contents: Option<&[u8]>) -> Result<()>;
    /// A texture, or failing that a buffer, for results between effects. It holds zeros. It may submit to the queue.
    fn create_texture(&self, format: Format, size: [u32; 2], exportable: bool) -> Result<Resource>;
    fn create_semaphore(&self, kind: SemaphoreKind, exportable: bool) -> Result<Arc<dyn Semaphore>>;
    fn create_marker(&self) -> Result<Arc<dyn Marker>>;
    fn load_inline(&self, code: &Code, entries: &[&str]) -> Result<Vec<Box<dyn InlineKernel>>>;
    /// The error says why it runs no shaders.
    fn shader_support(&self) -> Result<&ShaderSupport, &str>;
    /// Loads a program's dispatches, whose scratch has been placed, for this many frames in flight.
    fn load_shaders(&self, layouts: &[DispatchLayout], slots: usize) -> Result<Vec<Box<dyn InlineKernel>>>;
    /// As [`Link::run_shader_now`](crate::Link::run_shader_now), on a device that runs shaders.
    unsafe fn run_now(
        &self,
        _code: &[u32],
        _subgroup_size: Option<u32>,
        _contents: &mut [u8],
        _: Duration,
    ) -> Result<()> {
        Err(crate::Error::unavailable("it runs no shaders"))
    }

    fn create_staging(&self, kind: StagingKind, footprint: Footprint) -> Result<Staging> {
        Ok(Staging::new(kind, footprint, self.create_buffer(footprint.bytes, kind.placement())?))
    }
}

/// Turns frames into commands.
pub(crate) trait Record: Send {
    /// Creates all that recording this plane will need, and for an inline frame fills in its image handles.
    fn prepare(&mut self, plane: &mut PlaneUse, inline: bool) -> Result<()>;
    /// Records into commands that are not ours, and then raises `marker`. It records nothing if it fails.
    ///
    /// # Safety
    /// `commands` is open, outside a render pass, and bound for this side's queue.
    unsafe fn record(
        &mut self,
        commands: Commands,
        steps: Steps,
        frame: &Recording<'_>,
        marker: Option<&dyn Marker>,
    ) -> Result<()>;
    /// Records into one of the slot's own command buffers, which is not in use.
    fn encode(&mut self, half: Half, steps: Steps, frame: &Recording<'_>) -> Result<Encoded>;
    /// Says that all commands of the slot's frame have run. Returns their time on the GPU, if that was measured.
    fn finished(&self, slot: usize, planes: &[PlaneUse]) -> Option<Duration>;
}

/// Hands commands to the queue, and follows its progress.
pub(crate) trait Submit: Send {
    /// Submits all of the batches or none. Returns the progress value that the one marked last will signal.
    ///
    /// # Safety
    /// The batches are one frame's, from this side's recorder. The queue [takes](Self::takes) the extras, which are
    /// valid for it.
    unsafe fn submit(&mut self, batches: &mut [Batch<'_>], extras: &mut Extras<'_>) -> Result<u64>;
    fn takes(&self, extras: &Extras<'_>) -> bool {
        matches!(extras, Extras::None)
    }
    /// What went wrong with the last frame after the queue had taken it.
    fn take_failure(&mut self) -> Option<Error> {
        None
    }
    /// What slows a frame with these planes, apart from its route.
    fn notes(&self, _planes: &[PlaneUse]) -> Vec<String> {
        Vec::new()
    }
    /// Whether a batch may wait for a signal that the host, or another process, has yet to give.
    fn can_wait_before_signal(&self) -> bool {
        true
    }
    /// The timeline that rises as our submissions finish.
    fn progress(&self) -> &dyn Semaphore;
    /// Frees dropped objects that the GPU has finished with. It may submit to the queue. With `all`, it waits up to
    /// the timeout until it can free every one.
    fn collect(&self, all: bool);
}

impl From<Commands> for Encoded {
    fn from(commands: Commands) -> Self {
        Self { commands: Some(commands), of_face: None }
    }
}
