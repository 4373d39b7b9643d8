//! What a shader takes: its descriptors, the numbers in its blocks, and the shape of its workgroups.

use std::{ffi::CString, sync::Arc};

use spirv::{BuiltIn, Decoration, Dim, ExecutionMode, ExecutionModel, Op, StorageClass};

use super::module::{Module, damaged};
use crate::{Error, Result};

/// Types are walked by recursion.
pub(super) const DEEPEST_TYPE: u32 = 32;
/// Of one block. That fills the 64 KiB which most devices allow.
const MOST_NUMBERS: usize = 16384;

#[derive(Debug)]
pub(crate) struct Interface {
    pub entry: CString,
    pub workgroup: [u32; 3],
    /// In the order of their sets and bindings.
    pub slots: Vec<Slot>,
    pub push_constants: Vec<Number>,
    pub has_matrices: bool,
}

/// One descriptor.
#[derive(Debug)]
pub(crate) struct Slot {
    pub set: u32,
    pub binding: u32,
    pub name: String,
    pub kind: SlotKind,
    /// The dimensions of an image.
    pub axes: usize,
}

#[derive(Debug, PartialEq)]
pub(crate) enum SlotKind {
    Sampler,
    SampledImage {
        has_sampler: bool,
        is_integer: bool,
    },
    /// Its format is SPIR-V's number for one, or 0.
    StorageImage {
        format: u32,
        is_integer: bool,
        is_read: bool,
        is_written: bool,
    },
    Uniforms(Vec<Number>),
    /// With the bytes that come before any array of no fixed length.
    Storage {
        least_bytes: u64,
    },
}

/// One number in a block. Those of a matrix are listed row by row.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Number {
    /// The member that it is part of.
    pub member: Arc<str>,
    pub offset: u32,
    pub bytes: u32,
    pub kind: NumberKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NumberKind {
    Float,
    Integer,
    Pointer,
}

impl Number {
    /// The size of a block of these.
    pub fn extent(numbers: &[Self]) -> u32 {
        numbers.iter().map(|number| number.offset + number.bytes).max().unwrap_or(0)
    }
}

impl Interface {
    pub(super) fn of(module: &Module<'_>) -> Result<Self> {
        let is_compute = |operands: &[u32]| operands.first() == Some(&(ExecutionModel::GLCompute as u32));
        let entries = Vec::from_iter(module.all(Op::EntryPoint).filter(|entry| is_compute(entry.operands)));
        let entry = entries.iter().find(|entry| entries.len() == 1 || entry.text(2) == "main");
        let entry = entry.ok_or_else(|| Error::invalid("it needs one compute entry point, or one named main"))?;
        let mut interface = Self {
            entry: CString::new(entry.text(2)).map_err(|_| damaged())?,
            workgroup: workgroup(module, entry.operand(1)?)?,
            slots: Vec::new(),
            push_constants: Vec::new(),
            has_matrices: module.all(Op::TypeCooperativeMatrixKHR).next().is_some(),
        };
        for variable in module.all(Op::Variable) {
            let (id, class) = (variable.operand(1)?, StorageClass::from_u32(variable.operand(2)?));
            let pointee = module.definition(variable.operand(0)?)?.operand(2)?;
            match class.ok_or_else(damaged)? {
                StorageClass::PushConstant => interface.push_constants = numbers_of(module, pointee)?,
                class @ (StorageClass::UniformConstant | StorageClass::Uniform | StorageClass::StorageBuffer) => {
                    interface.add(slot(module, id, pointee, class)?)?;
                }
                _ => {}
            }
        }
        interface.slots.sort_by_key(|slot| (slot.set, slot.binding));
        Ok(interface)
    }

    /// One storage block can be declared with several types.
    fn add(&mut self, slot: Slot) -> Result<()> {
        let Some(other) = self.slots.iter_mut().find(|other| (other.set, other.binding) == (slot.set, slot.binding))
        else {
            self.slots.push(slot);
            return Ok(());
        };
        match (&mut other.kind, slot.kind) {
            (SlotKind::Storage { least_bytes }, SlotKind::Storage { least_bytes: more }) => {
                *least_bytes = more.max(*least_bytes);
                Ok(())
            }
            _ => Err(Error::invalid(format!("{} and {} have the same binding", other.name, slot.name))),
        }
    }
}

fn workgroup(module: &Module<'_>, entry: u32) -> Result<[u32; 3]> {
    if module.all(Op::ExecutionModeId).next().is_some() {
        return Err(Error::unavailable("its workgroup's size needs Vulkan 1.3; compile it for Vulkan 1.2"));
    }
    // The built-in constant takes the place of the mode, and can be specialized.
    let constant = module.decorated(Decoration::BuiltIn).find(|(_, kind)| *kind == BuiltIn::WorkgroupSize as u32);
    let mode = module
        .all(Op::ExecutionMode)
        .find_map(|mode| mode.operands.strip_prefix(&[entry, ExecutionMode::LocalSize as u32]));
    let size = constant.map(|(id, _)| module.numbers(id)).transpose()?.or(mode);
    size.and_then(|size| size.try_into().ok()).ok_or_else(damaged)
}

fn slot(module: &Module<'_>, id: u32, pointee: u32, class: StorageClass) -> Result<Slot> {
    let [set, binding] = [Decoration::DescriptorSet, Decoration::Binding].map(|kind| module.decoration(id, kind));
    let (set, binding) = set.zip(binding).ok_or_else(damaged)?;
    let name = module.name(id, None).or(module.name(pointee, None));
    let name = name.map_or_else(|| format!("binding {binding}"), |name| format!("{name:?}"));
    let refused = |what: &str| Err(Error::unavailable(format!("{name} is {what}, which a shader cannot take here")));
    let declared = module.definition(pointee)?;
    let mut axes = 0;
    let kind = match declared.op {
        Op::TypeSampler => SlotKind::Sampler,
        Op::TypeImage | Op::TypeSampledImage => {
            let has_sampler = declared.op == Op::TypeSampledImage;
            let image = if has_sampler { module.definition(declared.operand(1)?)? } else { declared };
            let (Op::TypeImage, &[_, texel, dimensions, depth, layered, multisampled, access, format, ..]) =
                (image.op, image.operands)
            else {
                return Err(damaged());
            };
            let texel = module.definition(texel)?;
            let is_integer = texel.op == Op::TypeInt;
            if dimensions > Dim::Dim3D as u32 || depth == 1 || layered != 0 || multisampled != 0 {
                return refused("an image that is not a plain one of one to three dimensions");
            }
            axes = dimensions as usize + 1;
            if is_integer && texel.operand(2)? != 0 {
                return refused("an image of signed integers");
            }
            let lacks = |decoration| module.decoration(id, decoration).is_none();
            let (is_read, is_written) = (lacks(Decoration::NonReadable), lacks(Decoration::NonWritable));
            match access {
                2 => SlotKind::StorageImage { format, is_integer, is_read, is_written },
                _ => SlotKind::SampledImage { has_sampler, is_integer },
            }
        }
        Op::TypeStruct
            if class == StorageClass::StorageBuffer
                || module.decoration(pointee, Decoration::BufferBlock).is_some() =>
        {
            SlotKind::Storage { least_bytes: fixed_bytes(module, pointee, 0)? }
        }
        Op::TypeStruct => SlotKind::Uniforms(numbers_of(module, pointee)?),
        Op::TypeArray | Op::TypeRuntimeArray => return refused("an array of descriptors"),
        _ => return refused("a kind of descriptor"),
    };
    Ok(Slot { set, binding, name, kind, axes })
}

/// At least how large a buffer of this type is.
fn fixed_bytes(module: &Module<'_>, id: u32, depth: u32) -> Result<u64> {
    let declared = module.definition(id).ok().filter(|_| depth < DEEPEST_TYPE).ok_or_else(damaged)?;
    let inner = |id| fixed_bytes(module, id, depth + 1);
    Ok(match declared.op {
        Op::TypeInt | Op::TypeFloat => u64::from(declared.operand(1)? / 8),
        Op::TypePointer => 8,
        Op::TypeVector | Op::TypeMatrix => inner(declared.operand(1)?)?.saturating_mul(declared.operand(2)?.into()),
        Op::TypeArray => {
            let stride = u64::from(module.decoration(id, Decoration::ArrayStride).unwrap_or(0));
            let before_last = u64::from(module.number(declared.operand(2)?)?.saturating_sub(1));
            (stride * before_last).saturating_add(inner(declared.operand(1)?)?)
        }
        Op::TypeStruct => {
            let offset = |member| module.member_decoration(id, member, Decoration::Offset).unwrap_or(0);
            match (0..).zip(&declared.operands[1..]).max_by_key(|(member, _)| offset(*member)) {
                Some((member, last)) => inner(*last)?.saturating_add(offset(member).into()),
                None => 0,
            }
        }
        _ => 0,
    })
}

fn numbers_of(module: &Module<'_>, block: u32) -> Result<Vec<Number>> {
    let mut walk = Walk { module, numbers: Vec::new(), steps: 0 };
    walk.visit(block, &Place { member: "".into(), offset: 0, depth: 0, matrix: (0, false) })?;
    Ok(walk.numbers)
}

struct Walk<'a> {
    module: &'a Module<'a>,
    numbers: Vec<Number>,
    /// Empty structs add no numbers, so those alone would not end a walk.
    steps: usize,
}

#[derive(Clone)]
struct Place {
    member: Arc<str>,
    offset: u64,
    depth: u32,
    /// The stride of any matrix here, and whether it is stored row by row.
    matrix: (u32, bool),
}

impl Place {
    fn inner(&self, offset: u64) -> Self {
        Self { offset: self.offset.saturating_add(offset), depth: self.depth + 1, ..self.clone() }
    }
}

impl Walk<'_> {
    fn visit(&mut self, id: u32, place: &Place) -> Result<()> {
        self.steps += 1;
        if self.numbers.len() >= MOST_NUMBERS || self.steps > 8 * MOST_NUMBERS || place.offset > 1 << 30 {
            return Err(Error::unavailable(format!("a block of uniforms has at most {MOST_NUMBERS} numbers")));
        }
        let module = self.module;
        let declared = module.definition(id).ok().filter(|_| place.depth < DEEPEST_TYPE).ok_or_else(damaged)?;
        let bytes_of = |number: u32| Ok::<_, Error>(u64::from(module.definition(number)?.operand(1)? / 8));
        let (kind, bytes) = match declared.op {
            Op::TypeFloat => (NumberKind::Float, bytes_of(id)?),
            Op::TypeInt => (NumberKind::Integer, bytes_of(id)?),
            Op::TypePointer => (NumberKind::Pointer, 8),
            Op::TypeVector | Op::TypeArray => {
                let (element, count) = (declared.operand(1)?, declared.operand(2)?);
                let (stride, count) = match declared.op {
                    Op::TypeVector => (bytes_of(element)?, count),
                    _ => (module.decoration(id, Decoration::ArrayStride).unwrap_or(0).into(), module.number(count)?),
                };
                return (0..count.into()).try_for_each(|index: u64| self.visit(element, &place.inner(index * stride)));
            }
            Op::TypeMatrix => {
                let (column, columns) = (module.definition(declared.operand(1)?)?, u64::from(declared.operand(2)?));
                let (element, rows) = (column.operand(1)?, u64::from(column.operand(2)?));
                let (near, far) = (bytes_of(element)?, u64::from(place.matrix.0));
                let (down, across) = if place.matrix.1 { (far, near) } else { (near, far) };
                let offset = |at: u64| (at / columns * down).saturating_add(at % columns * across);
                return (0..rows * columns).try_for_each(|at| self.visit(element, &place.inner(offset(at))));
            }
            Op::TypeStruct => {
                return (0..).zip(&declared.operands[1..]).try_for_each(|(index, member)| {
                    let decoration = |kind| module.member_decoration(id, index, kind);
                    let mut inner = place.inner(decoration(Decoration::Offset).ok_or_else(damaged)?.into());
                    let name = module.name(id, Some(index));
                    inner.member = name.map_or_else(|| format!("member {index}"), |name| format!("{name:?}")).into();
                    inner.matrix =
                        (decoration(Decoration::MatrixStride).unwrap_or(0), decoration(Decoration::RowMajor).is_some());
                    self.visit(*member, &inner)
                });
            }
            _ => return Err(damaged()),
        };
        if !(1..=8).contains(&bytes) {
            return Err(damaged());
        }
        self.numbers.push(Number {
            member: place.member.clone(),
            offset: place.offset as u32,
            bytes: bytes as u32,
            kind,
        });
        Ok(())
    }
}
