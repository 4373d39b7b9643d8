//! The vocabulary in which a link speaks to a graphics API. A new API is one folder that implements it.

#[cfg(all(windows, feature = "d3d12"))]
pub mod d3d12;
pub mod vulkan;
#[cfg(feature = "wgpu31")]
pub mod wgpu31;

use std::{any::Any, sync::Arc, time::Duration};

use planelink_driver::{Code, Handle, PciAddress, SemaphoreKind};

use crate::{
    Resource, Result,
    link::{FramePlan, PlaneUse},
};

/// A graphics device, and what tells it from other GPUs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct GraphicsInfo {
    /// The device's name.
    pub name: String,
    /// The driver's name and version.
    pub driver: String,
    /// The PCI vendor ID.
    pub vendor: u32,
    /// The device UUID.
    pub uuid: Option<[u8; 16]>,
    /// The adapter LUID, on Windows.
    pub luid: Option<[u8; 8]>,
    /// The PCI address.
    pub pci: Option<PciAddress>,
    /// The longest side of a texture.
    pub largest_side: u32,
}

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
#[derive(Clone, Debug)]
pub(crate) struct Abilities {
    pub inline: Result<(), String>,
    pub shader_copies: Result<(), String>,
    pub export_memory: Result<(), String>,
    pub export_timelines: Result<(), String>,
    pub export_binary_semaphores: Result<(), String>,
    /// Its timelines are Direct3D 12 fences, which a compute driver imports as a kind of their own.
    pub timelines_are_fences: bool,
    /// Rows of our buffers start at a multiple of this, which is at least 16.
    pub pitch_alignment: u32,
}

/// Memory on its way to the compute side: the arguments of [`import`](planelink_driver::ExternalMemory::import).
#[derive(Debug)]
#[non_exhaustive]
pub struct ExportedMemory {
    /// A new handle to it.
    pub handle: Handle,
    /// The size of the whole allocation.
    pub bytes: u64,
    /// Whether the allocation is a dedicated one.
    pub dedicated: bool,
}

/// The graphics side's half of a [`Resource`].
pub(crate) trait Object: Any + Send + Sync {
    fn export(&self) -> Result<ExportedMemory>;
}

/// Where a buffer of ours lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    /// In GPU memory, for inline kernels and copies.
    Private,
    /// In GPU memory, exportable.
    Shared,
    /// In mapped, coherent host memory.
    Host,
}

/// A buffer of ours. Dropping it is safe while our own submissions still use it.
pub(crate) trait Buffer: Object {
    /// Where an inline kernel finds it.
    fn address(&self) -> u64;
    /// Null unless it is in host memory.
    fn mapped(&self) -> *mut u8;
}

/// A semaphore or a fence. The host's calls apply to timelines only.
pub(crate) trait Semaphore: Any + Send + Sync {
    fn value(&self) -> Result<u64>;
    /// Returns whether the value was reached in time.
    fn wait(&self, value: u64, timeout: Duration) -> Result<bool>;
    fn signal(&self, value: u64) -> Result<()>;
    fn export(&self) -> Result<Handle>;
    /// Says that it should have risen by now. If the device is lost, later calls fail. It may submit to the queue.
    fn look_for_loss(&self) {}
    /// Waits for the end of that look.
    fn finish_looking(&self) {}
}

/// A flag that the GPU raises from within one of the application's command buffers.
pub(crate) trait Marker: Any + Send + Sync {
    fn is_raised(&self) -> Result<bool>;
    fn lower(&self) -> Result<()>;
}

/// A kernel that can be recorded among graphics commands.
pub(crate) trait InlineKernel: Any + Send + Sync {}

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

/// One of the two command buffers that a slot owns: before the work, or after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Half {
    Before,
    After,
}

/// One of our command buffers, with what it waits for and signals.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    pub half: Half,
    pub wait: Option<(&'a dyn Semaphore, u64)>,
    pub signal: Option<(&'a dyn Semaphore, u64)>,
    /// Nothing of ours follows it in this frame, so the progress timeline rises after it.
    pub last: bool,
}

/// One graphics device and queue, as one link uses it.
pub(crate) trait GraphicsSide: Any + Send {
    fn info(&self) -> &GraphicsInfo;
    fn abilities(&self) -> &Abilities;
    /// Whether the resource belongs to this device.
    fn owns(&self, resource: &Resource) -> bool;

    fn create_buffer(&self, bytes: u64, placement: Placement) -> Result<Box<dyn Buffer>>;
    /// Queues a fill of a private buffer with `contents`, or with zeros.
    fn initialize(&self, buffer: &dyn Buffer, contents: Option<&[u8]>) -> Result<()>;
    fn create_semaphore(&self, kind: SemaphoreKind, exportable: bool) -> Result<Arc<dyn Semaphore>>;
    fn create_marker(&self) -> Result<Arc<dyn Marker>>;
    fn load_inline(&self, code: &Code, entries: &[&str]) -> Result<Vec<Box<dyn InlineKernel>>>;

    /// Creates all that recording this plane will need, and for an inline frame fills in its image handles.
    fn prepare(&mut self, plane: &mut PlaneUse, inline: bool) -> Result<()>;
    /// Records into the application's commands, and then raises `marker`. It records nothing if it fails.
    ///
    /// # Safety
    /// `commands` is open, outside a render pass, and bound for this side's queue.
    unsafe fn record(
        &mut self,
        commands: Commands,
        steps: Steps,
        frame: &Recording<'_>,
        marker: &dyn Marker,
    ) -> Result<()>;
    /// Records into one of the slot's own command buffers, which is not in use.
    fn encode(&mut self, half: Half, steps: Steps, frame: &Recording<'_>) -> Result<()>;
    /// Submits all of the batches or none. Returns the progress value that the one marked last will signal.
    fn submit(&mut self, slot: usize, batches: &[Batch<'_>]) -> Result<u64>;
    /// Whether a batch may wait for a signal that the host, or another process, has yet to give.
    fn can_wait_before_signal(&self) -> bool {
        true
    }
    /// The timeline that rises as our submissions finish.
    fn progress(&self) -> &dyn Semaphore;
    fn gpu_time(&self, slot: usize) -> Option<Duration>;
    /// Says that all commands of a frame with these planes have run.
    fn finished(&self, _planes: &[PlaneUse]) {}
    /// Frees dropped objects that the GPU has finished with. It may submit to the queue.
    fn collect(&self);
    /// The same, but waits up to the timeout until all of them can be freed.
    fn collect_all(&self) {
        self.collect();
    }
}

/// A frame, as the graphics side records it.
pub(crate) struct Recording<'a> {
    pub slot: usize,
    pub plan: &'a FramePlan,
    /// The plan's own, unless outputs were bound anew.
    pub planes: &'a [PlaneUse],
}
