//! A device as far as compute passes go: its features, its limits, and the pipelines that it has built before.

use std::ffi::CStr;

use ash::vk;

use super::{error::Call, features, requirements::offered_extensions};
use crate::{
    Error, MatrixNumber, MatrixShape, Result, ShaderFeatures as Features, ShaderSupport,
    cache::{self, Cache},
    shader::DescriptorLimits,
};

/// What a [`Pass`](super::Pass) is made on. It needs no queue. A [`Device`](super::Device) has one.
#[derive(Clone)]
pub struct ShaderDevice {
    pub(super) raw: ash::Device,
    pub(super) support: ShaderSupport,
    /// What tells one driver's pipelines from another's.
    identity: ([u8; vk::UUID_SIZE], [u32; 3]),
}

impl ShaderDevice {
    /// Describes a device that was created with the `enabled` features. Without `loader`, which is
    /// `vkGetInstanceProcAddr`, the shapes of its matrices are unknown, and so shaders cannot have any.
    ///
    /// # Safety
    /// The handles belong together, and have Vulkan 1.2. The device outlives all that is made from the result.
    pub unsafe fn new(
        instance: &ash::Instance,
        physical: vk::PhysicalDevice,
        device: &ash::Device,
        enabled: Features,
        loader: Option<vk::PFN_vkGetInstanceProcAddr>,
    ) -> Result<Self> {
        let mut subgroups = vk::PhysicalDeviceSubgroupProperties::default();
        let mut sizes = vk::PhysicalDeviceSubgroupSizeControlProperties::default();
        let mut driver = vk::PhysicalDeviceDriverProperties::default();
        let mut all = vk::PhysicalDeviceProperties2::default().push_next(&mut subgroups).push_next(&mut driver);
        if enabled.contains(Features::SUBGROUP_SIZE) {
            all = all.push_next(&mut sizes);
        }
        // SAFETY: the caller vouches for the handles, and each query is of what the device has.
        let (offered, matrices) = unsafe {
            instance.get_physical_device_properties2(physical, &mut all);
            let extensions = offered_extensions(instance, physical)?;
            let has = |name: &CStr| extensions.iter().any(|known| known.extension_name_as_c_str() == Ok(name));
            let loader = loader.filter(|_| enabled.contains(Features::MATRICES));
            let matrices = loader.map(|loader| matrix_shapes(instance, physical, loader)).transpose()?;
            (features::offered(instance, physical, has), matrices.unwrap_or_default())
        };
        let (properties, compute) = (all.properties, vk::ShaderStageFlags::COMPUTE);
        let features = if matrices.is_empty() { enabled - Features::MATRICES } else { enabled };
        let limits = &properties.limits;
        // SAFETY: the caller vouches for the handles.
        let memory = unsafe { instance.get_physical_device_memory_properties(physical) };
        let local =
            memory.memory_heaps_as_slice().iter().filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
        let support = ShaderSupport {
            device: properties.device_name_as_c_str().unwrap_or_default().to_string_lossy().into_owned(),
            is_cpu: properties.device_type == vk::PhysicalDeviceType::CPU,
            memory_bytes: local.map(|heap| heap.size).max().unwrap_or(0),
            features,
            not_enabled: offered - features,
            matrices,
            subgroup_size: subgroups.subgroup_size,
            subgroup_sizes: (sizes.required_subgroup_size_stages.contains(compute))
                .then_some([sizes.min_subgroup_size, sizes.max_subgroup_size]),
            workgroup_size: limits.max_compute_work_group_size,
            workgroup_threads: limits.max_compute_work_group_invocations,
            workgroups: limits.max_compute_work_group_count,
            shared_bytes: limits.max_compute_shared_memory_size,
            push_bytes: limits.max_push_constants_size,
            uniform_bytes: limits.max_uniform_buffer_range,
            storage_bytes: limits.max_storage_buffer_range.into(),
            storage_alignment: limits.min_storage_buffer_offset_alignment.max(1),
            workgroup_subgroups: sizes.max_compute_workgroup_subgroups,
            subgroup_operations: subgroups.supported_operations.as_raw(),
            descriptors: DescriptorLimits {
                sets: limits.max_bound_descriptor_sets.min(super::pass::MOST_SETS as u32),
                samplers: limits.max_per_stage_descriptor_samplers,
                sampled_images: limits.max_per_stage_descriptor_sampled_images,
                storage_images: limits.max_per_stage_descriptor_storage_images,
                uniform_blocks: (limits.max_per_stage_descriptor_uniform_buffers)
                    .min(limits.max_descriptor_set_uniform_buffers_dynamic)
                    .min(super::pass::MOST_UNIFORM_BLOCKS as u32),
                storage_blocks: limits.max_per_stage_descriptor_storage_buffers,
                all: limits.max_per_stage_resources,
            },
            rounds_halves: driver.driver_id == vk::DriverId::NVIDIA_PROPRIETARY,
        };
        let numbers = [properties.vendor_id, properties.device_id, properties.driver_version];
        Ok(Self { raw: device.clone(), support, identity: (properties.pipeline_cache_uuid, numbers) })
    }

    /// What its shaders can do.
    pub fn support(&self) -> &ShaderSupport {
        &self.support
    }

    /// Builds a pipeline with the help of what the driver gave the last time for the same `key`.
    ///
    /// # Safety
    /// `info` is valid, and `key` has all that it depends on.
    pub(super) unsafe fn create_pipeline(
        &self,
        key: &str,
        info: vk::ComputePipelineCreateInfo<'_>,
    ) -> Result<vk::Pipeline> {
        let folder = Cache::for_shaders();
        let place = folder.as_ref().map(|folder| folder.place_of((self.identity, key), "pipeline"));
        let kept = place.as_deref().and_then(cache::read);
        let contents = vk::PipelineCacheCreateInfo::default().initial_data(kept.as_deref().unwrap_or_default());
        // SAFETY: the caller's promise, and the digest shows that the data is what this driver gave.
        unsafe {
            let cache = self.raw.create_pipeline_cache(&contents, None).unwrap_or_default();
            let created = self.raw.create_compute_pipelines(cache, &[info], None);
            if cache != vk::PipelineCache::null() {
                if let Some((folder, place)) = folder.zip(place).filter(|_| kept.is_none() && created.is_ok())
                    && let Ok(data) = self.raw.get_pipeline_cache_data(cache)
                    && let Err(error) = folder.write(&place, &data)
                {
                    log::info!("a pipeline is not cached: {error}");
                }
                self.raw.destroy_pipeline_cache(cache, None);
            }
            Ok(created.map_err(|(_, code)| code).of("vkCreateComputePipelines")?[0])
        }
    }
}

impl std::fmt::Debug for ShaderDevice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("ShaderDevice").field(&self.support.device).finish()
    }
}

/// # Safety
/// The physical device has `VK_KHR_cooperative_matrix`.
unsafe fn matrix_shapes(
    instance: &ash::Instance,
    physical: vk::PhysicalDevice,
    loader: vk::PFN_vkGetInstanceProcAddr,
) -> Result<Vec<MatrixShape>> {
    const NAME: &CStr = c"vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR";
    let mut count = 0;
    // SAFETY: the function has this type, and is given room for as many as it is told.
    let all = unsafe {
        let Some(function) = loader(instance.handle(), NAME.as_ptr()) else { return Ok(Vec::new()) };
        let list = std::mem::transmute::<
            unsafe extern "system" fn(),
            vk::PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR,
        >(function);
        let named = |result: vk::Result| -> Result<(), Error> { result.result().of(&NAME.to_string_lossy()) };
        named(list(physical, &mut count, std::ptr::null_mut()))?;
        let mut all = vec![vk::CooperativeMatrixPropertiesKHR::default(); count as usize];
        named(list(physical, &mut count, all.as_mut_ptr())).map(|()| all)?
    };
    let number = |kind: vk::ComponentTypeKHR| {
        use vk::ComponentTypeKHR as Kind;
        match kind {
            Kind::FLOAT16 => Some(MatrixNumber::Float(16)),
            Kind::FLOAT32 => Some(MatrixNumber::Float(32)),
            Kind::SINT8 | Kind::UINT8 => Some(MatrixNumber::Integer(8)),
            Kind::SINT32 | Kind::UINT32 => Some(MatrixNumber::Integer(32)),
            _ => None,
        }
    };
    let is_plain = |shape: &&vk::CooperativeMatrixPropertiesKHR<'_>| {
        shape.scope == vk::ScopeKHR::SUBGROUP && shape.a_type == shape.b_type && shape.c_type == shape.result_type
    };
    let mut shapes = Vec::new();
    for shape in all.iter().filter(is_plain) {
        let Some((factors, sums)) = number(shape.a_type).zip(number(shape.c_type)) else { continue };
        let shape = MatrixShape { m: shape.m_size, n: shape.n_size, k: shape.k_size, factors, sums };
        shapes.extend((!shapes.contains(&shape)).then_some(shape));
    }
    Ok(shapes)
}
