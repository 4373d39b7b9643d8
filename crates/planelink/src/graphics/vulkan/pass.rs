//! One compute shader, ready to record: its pipeline, its layouts and its descriptor sets.
//!
//! The layouts come from the SPIR-V itself, which is first checked against the device. The link's copies and shaders
//! are passes, and so is what a layer records by itself.

use ash::vk::{self, DescriptorType};

use super::{ShaderDevice, error::Call};
use crate::{
    Result, cache,
    shader::{self, Number, SlotKind},
};

pub(super) const MOST_SETS: usize = 4;
pub(super) const MOST_UNIFORM_BLOCKS: usize = 8;
const STAGE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;

/// Describes a [`Pass`].
#[derive(Clone, Copy, Debug, Hash)]
pub struct PassDesc<'a> {
    code: &'a [u32],
    constants: &'a [(u32, u32)],
    subgroup_size: Option<u32>,
}

impl<'a> PassDesc<'a> {
    /// A compute shader in SPIR-V. [`ash::util::read_spv`] makes words of a file's bytes.
    pub fn new(code: &'a [u32]) -> Self {
        Self { code, constants: &[], subgroup_size: None }
    }

    /// The ID and the bits of each specialization constant to set.
    #[must_use]
    pub fn constants(mut self, constants: &'a [(u32, u32)]) -> Self {
        self.constants = constants;
        self
    }

    /// Asks for subgroups of this many threads.
    #[must_use]
    pub fn subgroup_size(mut self, threads: impl Into<Option<u32>>) -> Self {
        self.subgroup_size = threads.into();
        self
    }
}

/// A compute pipeline with its layouts. Dropping it destroys them at once.
pub struct Pass {
    device: ash::Device,
    pipeline: vk::Pipeline,
    layout: vk::PipelineLayout,
    set_layouts: Vec<vk::DescriptorSetLayout>,
    /// Each with its set and binding.
    slots: Vec<(u32, u32, DescriptorType)>,
    push_bytes: u32,
    workgroup: [u32; 3],
}

/// What a binding gets.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Descriptor {
    /// An image, a sampler, or both.
    Image(vk::DescriptorImageInfo),
    /// A storage block or a uniform block.
    Buffer(vk::DescriptorBufferInfo),
}

impl Descriptor {
    /// An image with no sampler.
    pub fn image(view: vk::ImageView, layout: vk::ImageLayout) -> Self {
        Self::Image(vk::DescriptorImageInfo::default().image_view(view).image_layout(layout))
    }

    /// A range of a buffer.
    pub fn buffer(buffer: vk::Buffer, offset: u64, range: u64) -> Self {
        Self::Buffer(vk::DescriptorBufferInfo { buffer, offset, range })
    }
}

/// The descriptor sets for one use of a [`Pass`]. Dropping them destroys them at once.
pub struct Descriptors {
    device: ash::Device,
    pool: vk::DescriptorPool,
    sets: Vec<vk::DescriptorSet>,
}

/// A pass with its descriptors. It is valid while both live.
#[derive(Clone, Copy)]
pub(super) struct BoundPass {
    pipeline: vk::Pipeline,
    layout: vk::PipelineLayout,
    sets: [vk::DescriptorSet; MOST_SETS],
    set_count: usize,
    uniform_blocks: usize,
    push_bytes: usize,
}

impl Pass {
    /// Checks a shader against the device's features and limits, and builds its pipeline.
    ///
    /// # Safety
    /// The code is valid SPIR-V. The pass is dropped only once no command that names it can still run.
    pub unsafe fn new(device: &ShaderDevice, desc: PassDesc<'_>) -> Result<Self> {
        let interface = shader::examine(desc.code, desc.constants, &device.support)?;
        device.support.check_subgroups(&interface, desc.subgroup_size)?;
        let raw = &device.raw;
        let mut pass = Self {
            device: raw.clone(),
            pipeline: vk::Pipeline::null(),
            layout: vk::PipelineLayout::null(),
            set_layouts: Vec::new(),
            slots: interface.slots.iter().map(|slot| (slot.set, slot.binding, descriptor_type(&slot.kind))).collect(),
            push_bytes: Number::extent(&interface.push_constants).next_multiple_of(4),
            workgroup: interface.workgroup,
        };
        for set in 0..pass.slots.last().map_or(0, |(set, ..)| set + 1) {
            let bindings = Vec::from_iter(pass.slots.iter().filter(|slot| slot.0 == set).map(|&(_, binding, kind)| {
                let binding = vk::DescriptorSetLayoutBinding::default().binding(binding);
                binding.descriptor_type(kind).descriptor_count(1).stage_flags(STAGE)
            }));
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            // SAFETY: the descriptors were counted against the device's limits.
            pass.set_layouts
                .push(unsafe { raw.create_descriptor_set_layout(&info, None) }.of("vkCreateDescriptorSetLayout")?);
        }
        let push =
            (pass.push_bytes > 0).then(|| vk::PushConstantRange::default().stage_flags(STAGE).size(pass.push_bytes));
        let info = vk::PipelineLayoutCreateInfo::default()
            .set_layouts(&pass.set_layouts)
            .push_constant_ranges(push.as_slice());
        // SAFETY: so were the sets and the push constants.
        pass.layout = unsafe { raw.create_pipeline_layout(&info, None) }.of("vkCreatePipelineLayout")?;

        let entries = Vec::from_iter((0..).zip(desc.constants).map(|(index, (id, _))| vk::SpecializationMapEntry {
            constant_id: *id,
            offset: 4 * index,
            size: 4,
        }));
        let bits = Vec::from_iter(desc.constants.iter().map(|(_, bits)| *bits));
        let specialization = vk::SpecializationInfo::default().map_entries(&entries).data(bytemuck::cast_slice(&bits));
        let mut stage = vk::PipelineShaderStageCreateInfo::default().stage(STAGE).name(&interface.entry);
        let mut subgroup = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
        if let Some(size) = desc.subgroup_size.filter(|_| device.support.subgroup_sizes.is_some()) {
            subgroup.required_subgroup_size = size;
            stage = stage.push_next(&mut subgroup);
        }
        if interface.has_matrices {
            stage.flags = vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS;
        }
        // SAFETY: the caller vouches for the code, the device has all that it needs, and the layout is its own.
        unsafe {
            let module = raw.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(desc.code), None);
            let module = module.of("vkCreateShaderModule")?;
            let stage = stage.module(module).specialization_info(&specialization);
            let mut info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(pass.layout);
            let unchecked = vk::PipelineRobustnessBufferBehaviorEXT::DISABLED;
            let mut robustness =
                vk::PipelineRobustnessCreateInfoEXT::default().storage_buffers(unchecked).uniform_buffers(unchecked);
            if device.support.features.contains(crate::ShaderFeatures::ROBUSTNESS) {
                info = info.push_next(&mut robustness);
            }
            let created = device.create_pipeline(&cache::digest(desc), info);
            raw.destroy_shader_module(module, None);
            pass.pipeline = created?;
        }
        Ok(pass)
    }

    /// The threads of a workgroup.
    pub fn workgroup(&self) -> [u32; 3] {
        self.workgroup
    }

    /// New descriptor sets, which [`write`](Self::write) fills.
    ///
    /// # Safety
    /// They are dropped only once no command that names them can still run.
    pub unsafe fn descriptors(&self) -> Result<Descriptors> {
        let mut descriptors = Descriptors { device: self.device.clone(), pool: Default::default(), sets: Vec::new() };
        if self.slots.is_empty() {
            return Ok(descriptors);
        }
        let sizes =
            Vec::from_iter(self.slots.iter().map(|&(.., ty)| vk::DescriptorPoolSize { ty, descriptor_count: 1 }));
        let info = vk::DescriptorPoolCreateInfo::default().max_sets(self.set_layouts.len() as u32).pool_sizes(&sizes);
        // SAFETY: the pool is new, and has room for just these sets.
        unsafe {
            descriptors.pool = self.device.create_descriptor_pool(&info, None).of("vkCreateDescriptorPool")?;
            let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(descriptors.pool);
            let sets = self.device.allocate_descriptor_sets(&info.set_layouts(&self.set_layouts));
            descriptors.sets = sets.of("vkAllocateDescriptorSets")?;
        }
        Ok(descriptors)
    }

    /// Fills one binding. One that the shader does not declare is passed over.
    ///
    /// # Safety
    /// The descriptors are this pass's, and no command buffer that names them is open or pending. What they are given
    /// suits the binding, and is valid for it.
    pub unsafe fn write(&self, descriptors: &mut Descriptors, set: u32, binding: u32, descriptor: Descriptor) {
        let Some((.., kind)) = self.slots.iter().find(|slot| (slot.0, slot.1) == (set, binding)) else { return };
        let write = vk::WriteDescriptorSet::default().dst_set(descriptors.sets[set as usize]).dst_binding(binding);
        let write = match &descriptor {
            Descriptor::Image(image) => write.image_info(std::slice::from_ref(image)),
            Descriptor::Buffer(buffer) => write.buffer_info(std::slice::from_ref(buffer)),
        };
        // SAFETY: the caller's promise.
        unsafe { self.device.update_descriptor_sets(&[write.descriptor_type(*kind)], &[]) };
    }

    /// Records one dispatch, with no barrier. It replaces the compute pipeline, descriptor sets and push constants.
    ///
    /// # Safety
    /// `commands` is open and outside a render pass. The descriptors are this pass's, each that the shader uses is
    /// filled, and the images are in their layouts. The device allows this many workgroups, and the shader is sound.
    pub unsafe fn record(&self, commands: vk::CommandBuffer, descriptors: &Descriptors, push: &[u8], groups: [u32; 3]) {
        // SAFETY: the caller's promise.
        unsafe { self.with(descriptors).record(&self.device, commands, 0, push, groups) };
    }

    /// The descriptors may also be those of another pass that has the same bindings.
    pub(super) fn with(&self, descriptors: &Descriptors) -> BoundPass {
        let mut sets = [vk::DescriptorSet::null(); MOST_SETS];
        sets[..descriptors.sets.len()].copy_from_slice(&descriptors.sets);
        BoundPass {
            pipeline: self.pipeline,
            layout: self.layout,
            sets,
            set_count: descriptors.sets.len(),
            uniform_blocks: self.slots.iter().filter(|slot| slot.2 == DescriptorType::UNIFORM_BUFFER_DYNAMIC).count(),
            push_bytes: self.push_bytes as usize,
        }
    }
}

impl BoundPass {
    /// `uniform_offset` is added to the offset of every uniform block.
    ///
    /// # Safety
    /// As for [`Pass::record`].
    pub unsafe fn record(
        &self,
        device: &ash::Device,
        commands: vk::CommandBuffer,
        uniform_offset: u32,
        push: &[u8],
        groups: [u32; 3],
    ) {
        let (point, offsets) = (vk::PipelineBindPoint::COMPUTE, [uniform_offset; MOST_UNIFORM_BLOCKS]);
        // SAFETY: the caller's promise.
        unsafe {
            device.cmd_bind_pipeline(commands, point, self.pipeline);
            if self.set_count > 0 {
                let (sets, offsets) = (&self.sets[..self.set_count], &offsets[..self.uniform_blocks]);
                device.cmd_bind_descriptor_sets(commands, point, self.layout, 0, sets, offsets);
            }
            if let push @ [_, ..] = &push[..push.len().min(self.push_bytes)] {
                device.cmd_push_constants(commands, self.layout, STAGE, 0, push);
            }
            device.cmd_dispatch(commands, groups[0], groups[1], groups[2]);
        }
    }
}

fn descriptor_type(kind: &SlotKind) -> DescriptorType {
    match kind {
        SlotKind::Sampler => DescriptorType::SAMPLER,
        SlotKind::SampledImage { has_sampler: true, .. } => DescriptorType::COMBINED_IMAGE_SAMPLER,
        SlotKind::SampledImage { .. } => DescriptorType::SAMPLED_IMAGE,
        SlotKind::StorageImage { .. } => DescriptorType::STORAGE_IMAGE,
        // So one set serves every frame in flight, though each has uniforms of its own.
        SlotKind::Uniforms(_) => DescriptorType::UNIFORM_BUFFER_DYNAMIC,
        SlotKind::Storage { .. } => DescriptorType::STORAGE_BUFFER,
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        // SAFETY: whoever made it vouched that it is no longer in use. Destroying a null handle does nothing.
        unsafe {
            self.device.destroy_pipeline(self.pipeline, None);
            self.device.destroy_pipeline_layout(self.layout, None);
            self.set_layouts.iter().for_each(|layout| self.device.destroy_descriptor_set_layout(*layout, None));
        }
    }
}

impl Drop for Descriptors {
    fn drop(&mut self) {
        // SAFETY: as for a pass.
        unsafe { self.device.destroy_descriptor_pool(self.pool, None) };
    }
}

impl std::fmt::Debug for Pass {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Pass").field(&self.pipeline).finish()
    }
}

impl std::fmt::Debug for Descriptors {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Descriptors").field(&self.sets).finish()
    }
}
