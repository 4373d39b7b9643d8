//! Kernels as host code.

pub(crate) mod code;
pub(crate) mod needs;
mod plane;
mod reaching;
pub(crate) mod source;

use std::sync::Arc;

use bytemuck::AnyBitPattern;

use crate::faults::KERNEL;
use crate::image::{Image, Surface, Texture};
use crate::machine::{Machine, lock};
use crate::memory::Span;
use crate::settings::Settings;

/// The shared memory that a block can be given on a stream.
pub(crate) const MOST_SHARED: u32 = 227 << 10;

/// Why a kernel stopped. As on a GPU, it spoils the context, or loses the Vulkan device for an inline launch.
#[derive(Clone, Debug)]
pub struct Fault {
    /// What rule was broken, unless the fault was meant.
    pub(crate) violation: Option<String>,
}

impl Fault {
    /// A fault that the test means to happen, like a `trap` instruction. The report does not count it as a violation.
    pub fn trap() -> Self {
        Self { violation: None }
    }

    pub(crate) fn illegal(violation: String) -> Self {
        Self { violation: Some(violation) }
    }
}

/// The size and alignment of one of a kernel's parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// In bytes.
    pub size: usize,
    /// In bytes.
    pub alignment: usize,
}

impl Parameter {
    /// A device pointer, surface or texture.
    pub const POINTER: Self = Self::of::<u64>();

    /// A `pl_plane`.
    pub const PLANE: Self = Self::of::<plane::Plane>();

    /// A parameter that is laid out like `T`.
    pub const fn of<T>() -> Self {
        Self { size: size_of::<T>(), alignment: align_of::<T>() }
    }
}

/// Where each parameter lies among the packed arguments.
pub(crate) fn pack(parameters: &[Parameter]) -> Vec<std::ops::Range<usize>> {
    let mut end = 0usize;
    let place = |parameter: &Parameter| {
        let start = end.next_multiple_of(parameter.alignment);
        end = start + parameter.size;
        start..end
    };
    parameters.iter().map(place).collect()
}

pub(crate) type Body = dyn Fn(&Launch) -> Result<(), Fault> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Kernel {
    pub parameters: Vec<Parameter>,
    pub body: Arc<Body>,
}

/// The host version of an entry: one that a test gave, or else one from the latest source that has it.
pub(crate) fn host_version(machine: &Machine, name: &str) -> Option<Kernel> {
    if let Some(kernel) = lock(&machine.kernels).get(name) {
        return Some(kernel.clone());
    }
    if let Some(kernel) = reaching::kernel(name) {
        return Some(kernel);
    }
    let Settings { sources, cache, .. } = lock(&machine.settings).clone();
    let built = sources.iter().rev().find_map(|text| source::kernel(text, name, &cache))?;
    let kernel =
        built.inspect_err(|error| machine.violation(format!("{name} does not build for the host: {error}"))).ok()?;
    Some(lock(&machine.kernels).entry(name.to_owned()).or_insert(kernel).clone())
}

/// One launch, as its host version sees it. The host version does the work of the whole grid.
#[derive(Clone)]
pub struct Launch {
    pub(crate) machine: &'static Machine,
    pub(crate) function: Arc<code::Function>,
    /// Blocks in each dimension.
    pub grid: [u32; 3],
    /// Threads of a block in each dimension.
    pub block: [u32; 3],
    /// Bytes of dynamic shared memory.
    pub shared_bytes: u32,
    /// The blocks of a cluster, where the launch gave them.
    pub cluster: Option<[u32; 3]>,
    /// Whether all blocks run at once.
    pub cooperative: bool,
    /// The arguments, packed as the kernel's parameters lie.
    pub arguments: Vec<u8>,
}

impl Launch {
    /// Threads in each dimension.
    pub fn threads(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.grid[axis].saturating_mul(self.block[axis]))
    }

    /// The argument at `index`, counted from 0.
    pub fn argument<T: AnyBitPattern>(&self, index: usize) -> Result<T, Fault> {
        let bytes = self.function.layout.get(index).and_then(|range| self.arguments.get(range.clone()));
        let value = bytes.and_then(|bytes| bytemuck::try_pod_read_unaligned(bytes).ok());
        value.ok_or_else(|| Fault::illegal(format!("it has no argument {index} of {} bytes", size_of::<T>())))
    }

    /// The `size` bytes at a device address.
    pub fn memory(&self, address: u64, size: usize) -> Result<Span, Fault> {
        self.machine.memory.span(address, size)
    }

    /// Reads `count` values at a device address.
    pub fn read<T: bytemuck::Pod>(&self, address: u64, count: usize) -> Result<Vec<T>, Fault> {
        let span = self.memory(address, count * size_of::<T>())?;
        let mut values = vec![T::zeroed(); count];
        span.read(0, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }

    /// Writes values at a device address.
    pub fn write<T: bytemuck::Pod>(&self, address: u64, values: &[T]) -> Result<(), Fault> {
        self.memory(address, size_of_val(values))?.write(0, bytemuck::cast_slice(values))
    }

    /// The image behind a surface handle.
    pub fn surface(&self, handle: u64) -> Result<Image, Fault> {
        let surface = self.machine.find::<Surface>(handle).map(|found| found.0.0.clone());
        surface.ok_or_else(|| Fault::illegal(format!("{handle:#x} is no live surface")))
    }

    /// The image behind a texture handle.
    pub fn texture(&self, handle: u64) -> Result<Image, Fault> {
        let texture = self.machine.find::<Texture>(handle).map(|found| found.0.0.clone());
        texture.ok_or_else(|| Fault::illegal(format!("{handle:#x} is no live texture")))
    }

    /// Checks the shape against the limits that every supported GPU has.
    pub(crate) fn is_within_limits(&self) -> bool {
        let threads: u64 = self.block.iter().map(|&count| u64::from(count.min(2048))).product();
        let grid_fits = self.grid.iter().zip([i32::MAX as u32, 65535, 65535]).all(|(&n, most)| (1..=most).contains(&n));
        grid_fits && (1..=1024).contains(&threads) && self.block[2] <= 64 && self.shared_bytes <= MOST_SHARED
    }

    pub(crate) fn run(&self) -> Result<(), Fault> {
        if self.machine.enter(KERNEL, false).is_some() {
            return Err(Fault::trap());
        }
        let name = &self.function.name;
        let outcome = match host_version(self.machine, name) {
            _ if self.function.needs.grid_barrier && !self.cooperative => {
                Err(Fault::illegal("it has a barrier across its grid, but its launch is not cooperative".into()))
            }
            Some(kernel) => (kernel.body)(self),
            None => Err(Fault::illegal("it has no host version: see `StandIn::add_kernel`".into())),
        };
        outcome.map_err(|fault| Fault { violation: fault.violation.map(|text| format!("kernel {name}: {text}")) })
    }
}
