//! Holds a shader against a device's features and limits. What is not known to be allowed is refused.

use std::{collections::HashMap, fmt::Display};

use spirv::{Capability, Op, Scope, StorageClass};

use super::{
    interface::{Interface, Number, SlotKind},
    module::{Module, damaged},
    support::{MatrixNumber, MatrixShape, ShaderFeatures as Features, ShaderSupport},
};
use crate::{Error, Result};

/// That of Vulkan 1.2.
const LATEST_VERSION: (u32, u32) = (1, 5);
/// Those that Vulkan 1.2 takes with no extension of its own, and those of features that the link enables.
const EXTENSIONS: [&str; 15] = [
    "SPV_KHR_storage_buffer_storage_class",
    "SPV_KHR_variable_pointers",
    "SPV_KHR_8bit_storage",
    "SPV_KHR_16bit_storage",
    "SPV_KHR_float_controls",
    "SPV_KHR_no_integer_wrap_decoration",
    "SPV_KHR_physical_storage_buffer",
    "SPV_EXT_physical_storage_buffer",
    "SPV_KHR_vulkan_memory_model",
    "SPV_EXT_descriptor_indexing",
    "SPV_GOOGLE_decorate_string",
    "SPV_KHR_shader_draw_parameters",
    "SPV_KHR_device_group",
    "SPV_KHR_cooperative_matrix",
    "SPV_KHR_integer_dot_product",
];

pub(super) fn check(module: &Module<'_>, interface: &Interface, support: &ShaderSupport) -> Result<()> {
    if module.version > LATEST_VERSION {
        let (major, minor) = module.version;
        return Err(Error::unavailable(format!("it is SPIR-V {major}.{minor}; compile it for Vulkan 1.2")));
    }
    check_features(module, interface, support)?;
    check_limits(module, interface, support)?;
    check_matrices(module, support)
}

fn check_features(module: &Module<'_>, interface: &Interface, support: &ShaderSupport) -> Result<()> {
    let mut needed = Features::empty();
    let mut has_subgroups = false;
    for declared in module.all(Op::Capability) {
        let capability = Capability::from_u32(declared.operand(0)?).ok_or_else(damaged)?;
        let lacks = || Error::unavailable(format!("it needs the capability {capability:?}, which shaders lack here"));
        // The capabilities are in the order of Vulkan's bits for them.
        let subgroup_operations = Capability::GroupNonUniform as u32..=Capability::GroupNonUniformQuad as u32;
        if subgroup_operations.contains(&(capability as u32)) {
            let bit = capability as u32 - subgroup_operations.start();
            has_subgroups = true;
            (support.subgroup_operations >> bit & 1 == 1).then_some(()).ok_or_else(lacks)?;
        } else {
            needed |= features_for(capability).ok_or_else(lacks)?;
        }
    }
    // Only the code of the functions would tell whether these meet, so they are taken to.
    if has_subgroups && needed.intersects(Features::FLOAT16 | Features::INT8 | Features::INT16 | Features::INT64) {
        needed |= Features::SUBGROUP_TYPES;
    }
    if module.all(Op::SourceExtension).any(|named| named.text(0) == "GL_EXT_scalar_block_layout") {
        needed |= Features::SCALAR_LAYOUT;
    }
    for slot in &interface.slots {
        if let SlotKind::StorageImage { format: 0, is_read, is_written, .. } = slot.kind {
            needed |= if is_read { Features::READ_WITHOUT_FORMAT } else { Features::empty() };
            needed |= if is_written { Features::WRITE_WITHOUT_FORMAT } else { Features::empty() };
        }
    }
    if let Some(name) = module.all(Op::Extension).map(|named| named.text(0)).find(|name| !EXTENSIONS.contains(&&**name))
    {
        return Err(Error::unavailable(format!("it needs the extension {name:?}, which shaders lack here")));
    }
    support.require(needed)
}

/// `None` for one that the link never enables.
fn features_for(capability: Capability) -> Option<Features> {
    use Capability::*;
    Some(match capability {
        Matrix
        | Shader
        | Sampled1D
        | Image1D
        | ImageQuery
        | StorageImageExtendedFormats
        | DeviceGroup
        | ShaderNonUniform => Features::empty(),
        PhysicalStorageBufferAddresses => Features::ADDRESSES,
        StorageImageWriteWithoutFormat => Features::WRITE_WITHOUT_FORMAT,
        StorageImageReadWithoutFormat => Features::READ_WITHOUT_FORMAT,
        ImageGatherExtended => Features::GATHER_OFFSETS,
        Float16 => Features::FLOAT16,
        Float64 => Features::FLOAT64,
        Int8 => Features::INT8,
        Int16 => Features::INT16,
        Int64 => Features::INT64,
        StorageBuffer8BitAccess => Features::STORAGE8,
        StorageBuffer16BitAccess => Features::STORAGE16,
        VulkanMemoryModel => Features::MEMORY_MODEL,
        VulkanMemoryModelDeviceScope => Features::DEVICE_SCOPE,
        CooperativeMatrixKHR => Features::MATRICES | Features::FULL_SUBGROUPS,
        DotProduct | DotProductInputAll | DotProductInput4x8Bit | DotProductInput4x8BitPacked => Features::INTEGER_DOT,
        _ => return None,
    })
}

fn check_limits(module: &Module<'_>, interface: &Interface, support: &ShaderSupport) -> Result<()> {
    let at_most = |asked: u64, most: u32, what: &str| support.at_most(asked, most.into(), what);
    if interface.workgroup.contains(&0) {
        return Err(Error::invalid("its workgroup has no threads"));
    }
    for ((threads, most), axis) in interface.workgroup.into_iter().zip(support.workgroup_size).zip(['x', 'y', 'z']) {
        at_most(threads.into(), most, &format!("threads along a workgroup's {axis}"))?;
    }
    let threads = interface.workgroup.into_iter().fold(1, |all: u64, side| all.saturating_mul(side.into()));
    at_most(threads, support.workgroup_threads, "threads in a workgroup")?;
    at_most(shared_bytes(module)?, support.shared_bytes, "bytes of shared memory")?;
    at_most(Number::extent(&interface.push_constants).into(), support.push_bytes, "bytes of push constants")?;

    let (mut samplers, mut sampled, mut storage_images, mut uniforms, mut storage) = (0, 0, 0, 0, 0);
    let limits = &support.descriptors;
    for slot in &interface.slots {
        at_most(u64::from(slot.set) + 1, limits.sets, "descriptor sets")?;
        // Drivers keep a table as long as the highest binding.
        at_most(slot.binding.into(), u16::MAX.into(), "as the number of a binding")?;
        match &slot.kind {
            SlotKind::Sampler => samplers += 1,
            SlotKind::SampledImage { has_sampler, .. } => {
                (samplers, sampled) = (samplers + u64::from(*has_sampler), sampled + 1);
            }
            SlotKind::StorageImage { .. } => storage_images += 1,
            SlotKind::Uniforms(numbers) => {
                uniforms += 1;
                at_most(Number::extent(numbers).into(), support.uniform_bytes, "bytes in a uniform block")?;
            }
            SlotKind::Storage { .. } => storage += 1,
        }
    }
    at_most(samplers, limits.samplers, "samplers")?;
    at_most(sampled, limits.sampled_images, "sampled images")?;
    at_most(storage_images, limits.storage_images, "storage images")?;
    at_most(uniforms, limits.uniform_blocks, "uniform blocks")?;
    at_most(storage, limits.storage_blocks, "storage blocks")?;
    at_most(sampled + storage_images + uniforms + storage, limits.all, "descriptors")
}

/// By the layout of a storage block, which Vulkan gives as the most that a driver takes.
fn shared_bytes(module: &Module<'_>) -> Result<u64> {
    // Each type is declared after its parts.
    let mut layouts: HashMap<u32, (u64, u64)> = HashMap::new();
    let append = |(end, widest): (u64, u64), (bytes, alignment): (u64, u64)| {
        (end.checked_next_multiple_of(alignment).unwrap_or(u64::MAX).saturating_add(bytes), widest.max(alignment))
    };
    let repeated =
        |layout: (u64, u64), count: u32| (append(layout, (0, layout.1)).0.saturating_mul(count.into()), layout.1);
    let mut all = (0, 1);
    for declared in &module.declarations {
        let of = |id: u32| layouts.get(&id).copied();
        let part = || declared.operands.get(1).copied().and_then(of);
        let layout = match declared.op {
            Op::TypeBool => Some((4, 4)),
            Op::TypeInt | Op::TypeFloat => Some(u64::from(declared.operand(1)? / 8).max(1)).map(|bytes| (bytes, bytes)),
            Op::TypePointer => Some((8, 8)),
            Op::TypeVector => {
                let count = u64::from(declared.operand(2)?.clamp(1, 16));
                part().map(|(bytes, _)| (bytes.saturating_mul(count), bytes.clamp(1, 8) * count.next_power_of_two()))
            }
            Op::TypeMatrix => part().zip(declared.operand(2).ok()).map(|(column, count)| repeated(column, count)),
            Op::TypeArray => {
                part().zip(module.number(declared.operand(2)?).ok()).map(|(element, count)| repeated(element, count))
            }
            Op::TypeStruct => {
                let mut members = declared.operands.iter().skip(1);
                members.try_fold((0, 1), |whole, id| Some(append(whole, of(*id)?))).map(|whole| repeated(whole, 1))
            }
            Op::Variable if declared.operand(2)? == StorageClass::Workgroup as u32 => {
                let unknown = || Error::unavailable("the size of its shared memory cannot be worked out beforehand");
                all = append(all, of(module.definition(declared.operand(0)?)?.operand(2)?).ok_or_else(unknown)?);
                None
            }
            _ => None,
        };
        if let Some(layout) = layout {
            layouts.insert(declared.operand(0)?, layout);
        }
    }
    Ok(all.0)
}

fn check_matrices(module: &Module<'_>, support: &ShaderSupport) -> Result<()> {
    for matrix in module.all(Op::TypeCooperativeMatrixKHR) {
        let element = module.definition(matrix.operand(1)?)?;
        let bits = element.operand(1)?;
        let number = if element.op == Op::TypeFloat { MatrixNumber::Float(bits) } else { MatrixNumber::Integer(bits) };
        let [scope, rows, columns, role] = [2, 3, 4, 5].map(|index| module.number(matrix.operand(index)?));
        let (scope, rows, columns, role) = (scope?, rows?, columns?, role?);
        let fits = |&MatrixShape { m, n, k, factors, sums }: &MatrixShape| {
            [(m, k, factors), (k, n, factors), (m, n, sums)].get(role as usize) == Some(&(rows, columns, number))
        };
        if scope != Scope::Subgroup as u32 || !support.matrices.iter().any(fits) {
            let mut shapes = Vec::from_iter(support.matrices.iter().map(|s| format!("{}x{}x{}", s.m, s.n, s.k)));
            shapes.sort();
            shapes.dedup();
            return Err(Error::unavailable(format!(
                "it has a {rows}x{columns} matrix of {number:?}, which {} lacks; its products are {}",
                support.device,
                shapes.join(", ")
            )));
        }
    }
    Ok(())
}

impl ShaderSupport {
    pub(crate) fn require(&self, needed: Features) -> Result<()> {
        let missing = needed - self.features;
        let names = |features: Features| Vec::from_iter(features.names()).join(" and ");
        let (absent, device) = (missing - self.not_enabled, &self.device);
        match (missing.is_empty(), absent.is_empty()) {
            (true, _) => Ok(()),
            (_, true) => Err(Error::unavailable(format!(
                "it needs {}, which {device} has but was not created with; enable what `Requirements` asks for, \
                 and for matrices give `DeviceDesc::loader`",
                names(missing)
            ))),
            _ => Err(Error::unavailable(format!("it needs {}, which {device} lacks", names(absent)))),
        }
    }

    pub(crate) fn at_most(&self, asked: u64, most: u64, what: impl Display) -> Result<()> {
        if asked <= most {
            return Ok(());
        }
        Err(Error::unavailable(format!("it has {asked} {what}, and {} allows {most}", self.device)))
    }

    /// Checks the subgroups of a shader, which may ask for their size.
    pub(crate) fn check_subgroups(&self, interface: &Interface, asked: Option<u32>) -> Result<()> {
        let (size, [across, ..]) = (asked.unwrap_or(self.subgroup_size), interface.workgroup);
        if asked.is_some_and(|size| size != self.subgroup_size || self.subgroup_sizes.is_some()) {
            self.require(Features::SUBGROUP_SIZE)?;
            let [fewest, most] = self.subgroup_sizes.unwrap_or([self.subgroup_size; 2]);
            if !size.is_power_of_two() || !(fewest..=most).contains(&size) {
                let device = &self.device;
                return Err(Error::unavailable(format!("{device} has subgroups of {fewest} to {most}, not {size}")));
            }
            let subgroups = interface.workgroup.iter().product::<u32>().div_ceil(size);
            self.at_most(subgroups.into(), self.workgroup_subgroups.into(), "subgroups in a workgroup")?;
        }
        if interface.has_matrices && !across.is_multiple_of(size) {
            return Err(Error::invalid(format!("matrices need whole subgroups, so local_size_x a multiple of {size}")));
        }
        Ok(())
    }
}
