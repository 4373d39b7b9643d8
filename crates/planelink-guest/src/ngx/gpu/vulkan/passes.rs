//! Records the passes into a command buffer.
//!
//! A game's images can differ with each evaluation, so each recorded pass has a descriptor set to itself.

use std::sync::{Arc, Mutex};

use ash::{
    prelude::VkResult,
    vk::{self, AccessFlags as Access, DescriptorType, PipelineStageFlags},
};

use super::{Commands, image::Image};
use crate::{
    layer::{self, Objects},
    ngx::{
        Fault,
        dispatch::{Constants, Dispatch, Shader},
    },
    sync::lock,
};

/// Four bindings of each.
const KINDS: [DescriptorType; 2] = [DescriptorType::SAMPLED_IMAGE, DescriptorType::STORAGE_IMAGE];
const COMPUTE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;

/// In the order of [`Shader`].
const CODE: [&[u8]; 4] = [
    include_bytes!("../../../../shaders/generated/passes.prepare.spv"),
    include_bytes!("../../../../shaders/generated/passes.plain.spv"),
    include_bytes!("../../../../shaders/generated/passes.show.spv"),
    include_bytes!("../../../../shaders/generated/passes.mark.spv"),
];

pub struct Passes {
    device: ash::Device,
    set_layout: vk::DescriptorSetLayout,
    layout: vk::PipelineLayout,
    pipelines: Vec<vk::Pipeline>,
    /// With the sets that no command names.
    objects: Mutex<(Objects, Vec<vk::DescriptorSet>)>,
}

/// Those of a recorded pass, which must stay until it has run.
pub struct Descriptors(vk::DescriptorSet, Arc<Passes>);

impl Drop for Descriptors {
    fn drop(&mut self) {
        lock(&self.1.objects).1.push(self.0);
    }
}

impl Passes {
    /// # Safety
    /// The device has Vulkan 1.2, and writes images with no format.
    pub unsafe fn new(layer: &Arc<layer::Device>) -> Result<Arc<Self>, Fault> {
        let (device, mut objects) = (layer.raw.clone(), Objects::new(layer));
        let bindings = Vec::from_iter((0..8).map(|index| {
            let binding = vk::DescriptorSetLayoutBinding::default().binding(index).descriptor_count(1);
            binding.descriptor_type(KINDS[index as usize / 4]).stage_flags(COMPUTE)
        }));
        let constants = [vk::PushConstantRange::default().stage_flags(COMPUTE).size(size_of::<Constants>() as u32)];
        // SAFETY: the layouts are the shaders', and the caller vouches for the features that those need.
        unsafe {
            let made = device
                .create_descriptor_set_layout(&vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings), None);
            let sets = [objects.keep(made, ash::Device::destroy_descriptor_set_layout)?];
            let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&sets).push_constant_ranges(&constants);
            let layout =
                objects.keep(device.create_pipeline_layout(&info, None), ash::Device::destroy_pipeline_layout)?;
            let pipelines = CODE.into_iter().map(|code| objects.pipeline(layout, code)).collect::<VkResult<_>>()?;
            Ok(Arc::new(Self {
                device,
                set_layout: sets[0],
                layout,
                pipelines,
                objects: Mutex::new((objects, Vec::new())),
            }))
        }
    }

    fn descriptors(self: &Arc<Self>) -> VkResult<Descriptors> {
        let (objects, idle) = &mut *lock(&self.objects);
        let sizes = KINDS.map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: 4 });
        // SAFETY: the sizes are the layout's.
        let set = idle.pop().map_or_else(|| unsafe { objects.descriptor_set(self.set_layout, &sizes) }, Ok)?;
        Ok(Descriptors(set, self.clone()))
    }

    /// It replaces the compute pipeline, descriptor sets and push constants.
    ///
    /// # Safety
    /// The commands are open and outside a render pass, and the images are in their layouts. The result is kept until
    /// the commands have run.
    pub unsafe fn record(
        self: &Arc<Self>,
        commands: Commands,
        pass: &Dispatch<'_, Image>,
    ) -> Result<Descriptors, Fault> {
        let (device, descriptors, point) = (&self.device, self.descriptors()?, vk::PipelineBindPoint::COMPUTE);
        let images = (0..).zip(pass.read.iter().chain(&pass.written)).filter_map(|(binding, image)| {
            image.map(|image| {
                (binding, [vk::DescriptorImageInfo::default().image_view(image.view).image_layout(image.layout)])
            })
        });
        let images = Vec::from_iter(images);
        let writes = Vec::from_iter(images.iter().map(|(binding, image)| {
            let write = vk::WriteDescriptorSet::default().dst_set(descriptors.0).dst_binding(*binding);
            write.descriptor_type(KINDS[*binding as usize / 4]).image_info(image)
        }));
        // SAFETY: the caller's promise, and no other command names the set.
        unsafe {
            device.update_descriptor_sets(&writes, &[]);
            let (before, written, any) =
                (PipelineStageFlags::ALL_COMMANDS, Access::MEMORY_WRITE, Access::SHADER_READ | Access::SHADER_WRITE);
            let memory = [vk::MemoryBarrier::default().src_access_mask(written).dst_access_mask(any)];
            device.cmd_pipeline_barrier(
                commands,
                before,
                PipelineStageFlags::COMPUTE_SHADER,
                Default::default(),
                &memory,
                &[],
                &[],
            );
            device.cmd_bind_pipeline(commands, point, self.pipelines[pass.shader as usize]);
            device.cmd_bind_descriptor_sets(commands, point, self.layout, 0, &[descriptors.0], &[]);
            device.cmd_push_constants(commands, self.layout, COMPUTE, 0, bytemuck::bytes_of(&pass.constants));
            device.cmd_dispatch(commands, pass.groups[0], pass.groups[1], 1);
            if matches!(pass.shader, Shader::Plain | Shader::Show) {
                barrier(device, commands, None);
            }
        }
        Ok(descriptors)
    }
}

/// Makes all that follows wait for all that came before, and gives a new image the general layout.
///
/// # Safety
/// The commands are open.
pub(super) unsafe fn barrier(device: &ash::Device, commands: Commands, new_image: Option<vk::Image>) {
    let (all, any) = (PipelineStageFlags::ALL_COMMANDS, Access::MEMORY_READ | Access::MEMORY_WRITE);
    let memory = [vk::MemoryBarrier::default().src_access_mask(Access::MEMORY_WRITE).dst_access_mask(any)];
    let change = new_image.map(|image| {
        let change = vk::ImageMemoryBarrier::default().image(image).subresource_range(layer::WHOLE);
        change.new_layout(vk::ImageLayout::GENERAL).dst_access_mask(any)
    });
    // SAFETY: the caller's promise.
    unsafe { device.cmd_pipeline_barrier(commands, all, all, Default::default(), &memory, &[], change.as_slice()) };
}
