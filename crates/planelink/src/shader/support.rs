//! What a device lets shaders do.

use bitflags::bitflags;

bitflags! {
    /// Vulkan's optional features that shaders can use.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct ShaderFeatures: u32 {
        /// `bufferDeviceAddress`
        const ADDRESSES = 1;
        /// `shaderStorageImageWriteWithoutFormat`
        const WRITE_WITHOUT_FORMAT = 1 << 1;
        /// `shaderStorageImageReadWithoutFormat`
        const READ_WITHOUT_FORMAT = 1 << 2;
        /// `shaderImageGatherExtended`
        const GATHER_OFFSETS = 1 << 3;
        /// `shaderFloat16`
        const FLOAT16 = 1 << 4;
        /// `shaderFloat64`
        const FLOAT64 = 1 << 5;
        /// `shaderInt8`
        const INT8 = 1 << 6;
        /// `shaderInt16`
        const INT16 = 1 << 7;
        /// `shaderInt64`
        const INT64 = 1 << 8;
        /// `storageBuffer8BitAccess`
        const STORAGE8 = 1 << 9;
        /// `storageBuffer16BitAccess`
        const STORAGE16 = 1 << 10;
        /// `scalarBlockLayout`
        const SCALAR_LAYOUT = 1 << 11;
        /// `shaderSubgroupExtendedTypes`
        const SUBGROUP_TYPES = 1 << 12;
        /// `vulkanMemoryModel`
        const MEMORY_MODEL = 1 << 13;
        /// `vulkanMemoryModelDeviceScope`
        const DEVICE_SCOPE = 1 << 14;
        /// `subgroupSizeControl`
        const SUBGROUP_SIZE = 1 << 15;
        /// `computeFullSubgroups`
        const FULL_SUBGROUPS = 1 << 16;
        /// `cooperativeMatrix`
        const MATRICES = 1 << 17;
        /// `pipelineRobustness`, with which shaders do not pay for the bounds checks that an application has turned on
        const ROBUSTNESS = 1 << 18;
        /// `shaderIntegerDotProduct`
        const INTEGER_DOT = 1 << 19;
    }
}

impl ShaderFeatures {
    /// Vulkan's name for each of them.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        const NAMES: [&str; 20] = [
            "bufferDeviceAddress",
            "shaderStorageImageWriteWithoutFormat",
            "shaderStorageImageReadWithoutFormat",
            "shaderImageGatherExtended",
            "shaderFloat16",
            "shaderFloat64",
            "shaderInt8",
            "shaderInt16",
            "shaderInt64",
            "storageBuffer8BitAccess",
            "storageBuffer16BitAccess",
            "scalarBlockLayout",
            "shaderSubgroupExtendedTypes",
            "vulkanMemoryModel",
            "vulkanMemoryModelDeviceScope",
            "subgroupSizeControl",
            "computeFullSubgroups",
            "cooperativeMatrix",
            "pipelineRobustness",
            "shaderIntegerDotProduct",
        ];
        (0..).zip(NAMES).filter(move |(bit, _)| self.bits() >> bit & 1 == 1).map(|(_, name)| name)
    }
}

/// The type of the numbers in a cooperative matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MatrixNumber {
    /// A float of this many bits.
    Float(u32),
    /// An integer of this many bits, with a sign or without.
    Integer(u32),
}

/// A product of cooperative matrices that one subgroup can make: `m`×`k` times `k`×`n`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MatrixShape {
    /// The rows of the result.
    pub m: u32,
    /// The columns of the result.
    pub n: u32,
    /// The products in each sum.
    pub k: u32,
    /// The numbers of the two factors.
    pub factors: MatrixNumber,
    /// The numbers of the result.
    pub sums: MatrixNumber,
}

/// The features that are enabled on a device, and its limits for a compute shader.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ShaderSupport {
    /// The device's name.
    pub device: String,
    /// It is a driver that runs on the CPU.
    pub is_cpu: bool,
    /// The size of its largest heap of local memory.
    pub memory_bytes: u64,
    /// The features that are enabled.
    pub features: ShaderFeatures,
    /// The features that the device has, but that were not enabled.
    pub not_enabled: ShaderFeatures,
    /// The shapes of cooperative matrices, if those are enabled.
    pub matrices: Vec<MatrixShape>,
    /// The threads of a subgroup, unless a dispatch asks for another number.
    pub subgroup_size: u32,
    /// The fewest and the most threads of a subgroup that a dispatch can ask for.
    pub subgroup_sizes: Option<[u32; 2]>,
    /// The most threads of a workgroup along each axis.
    pub workgroup_size: [u32; 3],
    /// The most threads of a workgroup in all.
    pub workgroup_threads: u32,
    /// The most workgroups of a dispatch along each axis.
    pub workgroups: [u32; 3],
    /// The most shared memory of a workgroup.
    pub shared_bytes: u32,
    /// The most bytes of push constants.
    pub push_bytes: u32,
    /// The most bytes of one uniform block.
    pub uniform_bytes: u32,
    /// The most bytes of scratch, or of a plane's copy, in one storage block.
    pub storage_bytes: u64,
    /// Scratch in a storage block starts at a multiple of this, which is at most 256.
    pub storage_alignment: u64,
    pub(crate) workgroup_subgroups: u32,
    /// As `VkSubgroupFeatureFlags`.
    pub(crate) subgroup_operations: u32,
    pub(crate) descriptors: DescriptorLimits,
    /// `packHalf2x16` is known to round to nearest. Vulkan leaves that open, and RADV truncates.
    pub(crate) rounds_halves: bool,
}

/// The most of each that one shader can have.
#[derive(Clone, Debug, Default)]
pub(crate) struct DescriptorLimits {
    pub sets: u32,
    pub samplers: u32,
    pub sampled_images: u32,
    pub storage_images: u32,
    pub uniform_blocks: u32,
    pub storage_blocks: u32,
    pub all: u32,
}
