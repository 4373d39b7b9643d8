//! Runs a program on all of the CPU's cores.

mod compile;
mod pool;
mod source;
mod steps;

use std::{alloc::Layout, ptr::NonNull, sync::Arc};

pub(crate) use compile::{compile, cpu_options};
pub(crate) use pool::Pool;
use rayon::prelude::*;
pub(crate) use steps::step_kernels;

use crate::{
    Error, Module, Result,
    plan::{Call, CpuKernel, FramePlan, LoadedProgram, Threads},
};

/// The most threads in one piece of a launch, and the pieces that each core should have at least.
const PIECE_THREADS: u64 = 1 << 14;
const PIECES_TO_A_CORE: u64 = 8;
/// As on a GPU.
const SCRATCH_ALIGNMENT: usize = 256;

pub(crate) struct CpuProgram {
    pub loaded: LoadedProgram<CpuKernel>,
    /// They keep the kernels' code loaded.
    pub _modules: Vec<Module>,
    pub pool: Arc<Pool>,
}

impl CpuProgram {
    /// # Safety
    /// The plan's inputs have arrived in host memory, and nothing else touches its buffers meanwhile.
    pub(super) unsafe fn run(&self, plan: &FramePlan) -> Result<()> {
        // SAFETY: passed on to the caller.
        let run = |call| unsafe { launch(&call) };
        self.pool.rayon.install(|| self.loaded.calls(&plan.planes, &plan.arguments).try_for_each(run))
    }
}

/// # Safety
/// The memory that the arguments name is this launch's alone.
unsafe fn launch(call: &Call<'_, CpuKernel>) -> Result<()> {
    let (grid, block) = (call.grid, call.launch.block);
    let [width, height, depth] = [0, 1, 2].map(|axis| u64::from(grid[axis]) * u64::from(block[axis]));
    let total = width.checked_mul(height * depth).filter(|_| width <= i32::MAX as u64).ok_or_else(|| {
        let entry = &call.launch.entry;
        Error::invalid(format!("kernel \"{entry}\": the CPU cannot run {width} by {height} by {depth} threads"))
    })?;
    let size = (total / (PIECES_TO_A_CORE * rayon::current_num_threads() as u64)).clamp(1, PIECE_THREADS);
    let (columns, rows) = (width.min(size), (size / width).max(1));
    let (across, down) = (width.div_ceil(columns), height.div_ceil(rows));
    (0..across * down * depth).into_par_iter().for_each(|piece| {
        let (x, y, z) = (piece % across * columns, piece / across % down * rows, piece / across / down);
        let end = [width.min(x + columns) as u32, height.min(y + rows) as u32];
        let threads = Threads { grid, block, first: [x as u32, y as u32], end, z: z as u32 };
        // SAFETY: the arguments were laid over the kernel's parameters, and whoever made the work vouched for it.
        unsafe { (call.kernel.run)(call.arguments.as_ptr(), &threads) };
    });
    Ok(())
}

/// Scratch memory on the host.
pub(crate) struct CpuScratch(NonNull<u8>, Layout);

// SAFETY: it only owns the allocation, which kernels alone read and write.
unsafe impl Send for CpuScratch {}
// SAFETY: as above.
unsafe impl Sync for CpuScratch {}

impl CpuScratch {
    /// `bytes`, which is not 0, that start with `contents` and are otherwise zeros.
    pub fn new(bytes: u64, contents: &[u8]) -> Result<Self> {
        let layout = bytes.try_into().ok().and_then(|size| Layout::from_size_align(size, SCRATCH_ALIGNMENT).ok());
        let layout = layout.filter(|layout| layout.size() >= contents.len().max(1));
        // SAFETY: the size is not 0.
        let memory =
            layout.and_then(|layout| Some(Self(NonNull::new(unsafe { std::alloc::alloc_zeroed(layout) })?, layout)));
        let memory =
            memory.ok_or_else(|| Error::unavailable(format!("there is no room for {bytes} bytes of scratch")))?;
        // SAFETY: the new allocation is at least this long.
        unsafe { memory.0.as_ptr().copy_from_nonoverlapping(contents.as_ptr(), contents.len()) };
        Ok(memory)
    }

    pub fn address(&self) -> u64 {
        self.0.as_ptr().expose_provenance() as u64
    }
}

impl Drop for CpuScratch {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { std::alloc::dealloc(self.0.as_ptr(), self.1) };
    }
}
