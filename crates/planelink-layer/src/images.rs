//! Vulkan objects of ours, and the images among them.

use std::any::Any;

use ash::{prelude::VkResult, vk};

use crate::device::Device;

type Destroy = Box<dyn FnOnce(&ash::Device) + Send>;

/// Destroys its objects on drop, the newest first. Its owner sees to it that the GPU has finished with them.
pub struct Objects {
    device: ash::Device,
    all: Vec<Destroy>,
}

/// An image, with a view if shaders use it.
#[derive(Clone, Copy)]
pub struct Picture {
    pub image: vk::Image,
    pub view: vk::ImageView,
    /// Its view has red and blue the other way round.
    pub is_swapped: bool,
    pub size: vk::Extent2D,
}

impl Objects {
    /// An empty list.
    pub fn new(device: &Device) -> Self {
        Self { device: device.raw.clone(), all: Vec::new() }
    }

    /// Takes an object that has just been created.
    pub fn keep<T: Any + Copy + Send>(
        &mut self,
        made: VkResult<T>,
        destroy: unsafe fn(&ash::Device, T, Option<&vk::AllocationCallbacks<'_>>),
    ) -> VkResult<T> {
        let made = made?;
        // SAFETY: it is this device's, and is destroyed once.
        self.all.push(Box::new(move |device| unsafe { destroy(device, made, None) }));
        Ok(made)
    }

    pub(crate) fn semaphore(&mut self) -> VkResult<vk::Semaphore> {
        // SAFETY: the default is valid.
        self.keep(unsafe { self.device.create_semaphore(&Default::default(), None) }, ash::Device::destroy_semaphore)
    }

    /// One that is not signalled.
    pub fn fence(&mut self) -> VkResult<vk::Fence> {
        // SAFETY: the default is valid.
        self.keep(unsafe { self.device.create_fence(&Default::default(), None) }, ash::Device::destroy_fence)
    }

    /// A compute pipeline.
    ///
    /// # Safety
    /// The device can run the SPIR-V, whose bindings are the layout's.
    pub unsafe fn pipeline(&mut self, layout: vk::PipelineLayout, code: &[u8]) -> VkResult<vk::Pipeline> {
        let code = ash::util::read_spv(&mut std::io::Cursor::new(code)).map_err(|_| vk::Result::ERROR_UNKNOWN)?;
        // SAFETY: the caller's promise.
        unsafe {
            let made = self.device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&code), None);
            let module = self.keep(made, ash::Device::destroy_shader_module)?;
            let stage = vk::PipelineShaderStageCreateInfo::default().stage(vk::ShaderStageFlags::COMPUTE);
            let info =
                [vk::ComputePipelineCreateInfo::default().stage(stage.module(module).name(c"main")).layout(layout)];
            let made = self.device.create_compute_pipelines(vk::PipelineCache::null(), &info, None);
            self.keep(made.map(|all| all[0]).map_err(|(_, code)| code), ash::Device::destroy_pipeline)
        }
    }

    /// A descriptor set, in a pool of its own.
    ///
    /// # Safety
    /// The sizes are those of the layout.
    pub unsafe fn descriptor_set(
        &mut self,
        layout: vk::DescriptorSetLayout,
        sizes: &[vk::DescriptorPoolSize],
    ) -> VkResult<vk::DescriptorSet> {
        let (info, layouts) = (vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(sizes), [layout]);
        // SAFETY: the caller's promise.
        unsafe {
            let pool =
                self.keep(self.device.create_descriptor_pool(&info, None), ash::Device::destroy_descriptor_pool)?;
            let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&layouts);
            Ok(self.device.allocate_descriptor_sets(&info)?[0])
        }
    }

    /// An image with its memory.
    ///
    /// # Safety
    /// With these added, `info` is valid for a plain 2D image.
    pub unsafe fn image(
        &mut self,
        device: &Device,
        info: vk::ImageCreateInfo<'_>,
        size: vk::Extent2D,
    ) -> VkResult<vk::Image> {
        let info = info.image_type(vk::ImageType::TYPE_2D).extent(size.into()).mip_levels(1).array_layers(1);
        // SAFETY: the caller's promise. The memory is of the size and a type that the image asks for.
        unsafe {
            let made = device.raw.create_image(&info.samples(vk::SampleCountFlags::TYPE_1), None);
            let image = self.keep(made, ash::Device::destroy_image)?;
            let needs = device.raw.get_image_memory_requirements(image);
            let memory = device.instance.raw.get_physical_device_memory_properties(device.physical);
            let allowed = (0..memory.memory_type_count).filter(|index| needs.memory_type_bits >> index & 1 == 1);
            let flags = |index: &u32| memory.memory_types[*index as usize].property_flags;
            let best = allowed.min_by_key(|index| !flags(index).contains(vk::MemoryPropertyFlags::DEVICE_LOCAL));
            let info =
                vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(best.unwrap_or(0));
            let memory = self.keep(device.raw.allocate_memory(&info, None), ash::Device::free_memory)?;
            device.raw.bind_image_memory(image, memory, 0)?;
            Ok(image)
        }
    }

    /// A view of all of a colour image.
    ///
    /// # Safety
    /// The image can have a view of this format.
    pub unsafe fn view(&mut self, image: vk::Image, format: vk::Format) -> VkResult<vk::ImageView> {
        let info = vk::ImageViewCreateInfo::default().image(image).view_type(vk::ImageViewType::TYPE_2D).format(format);
        // SAFETY: the caller's promise.
        self.keep(
            unsafe { self.device.create_image_view(&info.subresource_range(WHOLE), None) },
            ash::Device::destroy_image_view,
        )
    }
}

/// All of a plain colour image.
pub const WHOLE: vk::ImageSubresourceRange = vk::ImageSubresourceRange {
    aspect_mask: vk::ImageAspectFlags::COLOR,
    base_mip_level: 0,
    level_count: 1,
    base_array_layer: 0,
    layer_count: 1,
};

impl Drop for Objects {
    fn drop(&mut self) {
        self.all.drain(..).rev().for_each(|destroy| destroy(&self.device));
    }
}
