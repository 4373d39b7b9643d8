//! What a kernel asks of whoever launches it.

use std::fmt;

/// What a kernel of NVIDIA code asks for besides its arguments. [`Code::demands`](super::Code::demands) reads it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Demands {
    /// The static shared memory of a block, without what the driver reserves.
    pub shared_bytes: u32,
    /// The local memory of a thread. PTX does not show the registers that will be spilled.
    pub local_bytes: u32,
    /// The most threads that a block can have, where the module says.
    pub most_threads: Option<u32>,
    /// The block that it must be launched with.
    pub block: Option<[u32; 3]>,
    /// The size of its clusters, in blocks, if that is compiled in.
    pub cluster: Option<[u32; 3]>,
    /// All else that a plain launch may not give it.
    pub features: Vec<Feature>,
}

/// Something that a kernel uses and a plain launch may not give it. It prints as what the kernel does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Feature {
    /// Thread block clusters.
    Clusters,
    /// Tensor maps, or bulk copies by the same unit.
    TensorMaps,
    /// A barrier across the whole grid.
    CooperativeLaunch,
    /// A function of the driver's, such as `printf`, `assert` or `malloc`.
    DriverCalls,
    /// A stack whose size is known only at run time.
    UnboundedStack,
    /// The address of a `__grid_constant__` parameter.
    ParameterAddress,
    /// Parameters whose offsets the module does not settle.
    UnsureLayout,
    /// Machine code that this version cannot read.
    UnknownMachineCode,
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Clusters => "uses thread block clusters",
            Self::TensorMaps => "uses tensor maps or bulk copies",
            Self::CooperativeLaunch => "needs a cooperative launch",
            Self::DriverCalls => "calls into the driver, as printf, assert and malloc do",
            Self::UnboundedStack => "has a stack of unknown size, through recursion, alloca or a function pointer",
            Self::ParameterAddress => "takes the address of a __grid_constant__ parameter",
            Self::UnsureLayout => "has parameters whose offsets its module does not settle",
            Self::UnknownMachineCode => "is machine code that this version of planelink cannot read, and not PTX",
        })
    }
}

impl Demands {
    pub(super) fn note(&mut self, feature: Feature) {
        if !self.features.contains(&feature) {
            self.features.push(feature);
        }
    }

    pub(super) fn limit_threads(&mut self, threads: u32) {
        self.most_threads = Some(self.most_threads.map_or(threads, |most| most.min(threads)));
    }

    /// What covers both, for a container of which the driver could load either member.
    pub(super) fn or(mut self, other: Self) -> Self {
        self.shared_bytes = self.shared_bytes.max(other.shared_bytes);
        self.local_bytes = self.local_bytes.max(other.local_bytes);
        other.most_threads.into_iter().for_each(|threads| self.limit_threads(threads));
        other.features.into_iter().for_each(|feature| self.note(feature));
        Self { block: self.block.or(other.block), cluster: self.cluster.or(other.cluster), ..self }
    }
}

pub(super) fn product(sides: [u32; 3]) -> u32 {
    sides.into_iter().fold(1, u32::saturating_mul)
}
