//! Vulkan objects of ours on a program's device, which are destroyed together.
//!
//! No safe function here takes a handle, so safe code cannot have one destroyed that is not ours. Whoever submits
//! commands that name an object keeps its [`Objects`] until they have run.

use std::sync::Arc;

use ash::{
    prelude::VkResult,
    vk::{self, MemoryPropertyFlags as Property},
};

use super::device::Device;

type Destroy = Box<dyn FnOnce(&ash::Device) + Send>;

/// Destroys its objects on drop, the newest first. Its owner sees to it that the GPU has finished with them.
pub struct Objects {
    device: Arc<Device>,
    all: Vec<Destroy>,
}

impl Objects {
    /// An empty list.
    pub fn new(device: &Arc<Device>) -> Self {
        Self { device: device.clone(), all: Vec::new() }
    }

    /// Takes an object that has just been created.
    ///
    /// # Safety
    /// It is this device's, `destroy` is the function for its type, and nothing else destroys it.
    pub unsafe fn keep<T: Copy + Send + 'static>(
        &mut self,
        made: VkResult<T>,
        destroy: unsafe fn(&ash::Device, T, Option<&vk::AllocationCallbacks<'_>>),
    ) -> VkResult<T> {
        let made = made?;
        // SAFETY: the caller's promise.
        self.all.push(Box::new(move |device| unsafe { destroy(device, made, None) }));
        Ok(made)
    }

    pub fn semaphore(&mut self) -> VkResult<vk::Semaphore> {
        // SAFETY: the default is valid.
        unsafe {
            self.keep(self.device.raw.create_semaphore(&Default::default(), None), ash::Device::destroy_semaphore)
        }
    }

    /// One that is not signalled.
    pub fn fence(&mut self) -> VkResult<vk::Fence> {
        // SAFETY: the default is valid.
        unsafe { self.keep(self.device.raw.create_fence(&Default::default(), None), ash::Device::destroy_fence) }
    }

    /// # Safety
    /// The family is one that the device has a queue of, and the flags are valid for that.
    pub unsafe fn command_pool(&mut self, family: u32, flags: vk::CommandPoolCreateFlags) -> VkResult<vk::CommandPool> {
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(family).flags(flags);
        // SAFETY: the caller's promise.
        unsafe { self.keep(self.device.raw.create_command_pool(&info, None), ash::Device::destroy_command_pool) }
    }

    /// Takes something that destroys its own objects when it is dropped.
    pub fn hold(&mut self, object: impl Send + 'static) {
        self.all.push(Box::new(|_| drop(object)));
    }

    /// An image with its memory.
    ///
    /// # Safety
    /// With these added, `info` is valid for a plain 2D image.
    pub unsafe fn image(&mut self, info: vk::ImageCreateInfo<'_>, size: vk::Extent2D) -> VkResult<vk::Image> {
        let device = self.device.clone();
        let info = info.image_type(vk::ImageType::TYPE_2D).extent(size.into()).mip_levels(1).array_layers(1);
        // SAFETY: the caller's promise. The memory is of the size and a type that the image asks for.
        unsafe {
            let made = device.raw.create_image(&info.samples(vk::SampleCountFlags::TYPE_1), None);
            let image = self.keep(made, ash::Device::destroy_image)?;
            let memory = self
                .memory(device.raw.get_image_memory_requirements(image), [Property::empty(), Property::DEVICE_LOCAL])?;
            device.raw.bind_image_memory(image, memory, 0)?;
            Ok(image)
        }
    }

    /// Memory that has the first properties, and if it can the second.
    fn memory(&mut self, needs: vk::MemoryRequirements, [needed, wanted]: [Property; 2]) -> VkResult<vk::DeviceMemory> {
        let device = self.device.clone();
        // SAFETY: the physical device is the instance's, and the type is one of its own.
        unsafe {
            let memory = device.instance.raw.get_physical_device_memory_properties(device.physical());
            let flags = |index: &u32| memory.memory_types[*index as usize].property_flags;
            let allowed = (0..memory.memory_type_count).filter(|index| needs.memory_type_bits >> index & 1 == 1);
            let best = allowed
                .filter(|index| flags(index).contains(needed))
                .min_by_key(|index| !flags(index).contains(wanted));
            let best = best.ok_or(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)?;
            let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(best);
            self.keep(device.raw.allocate_memory(&info, None), ash::Device::free_memory)
        }
    }

    /// A buffer for transfers, and the address of its bytes on the host, which lasts as long as these objects.
    pub fn host_buffer(&mut self, bytes: std::num::NonZero<usize>) -> VkResult<(vk::Buffer, *mut u8)> {
        let (device, usage) =
            (self.device.clone(), vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST);
        let info = vk::BufferCreateInfo::default().size(bytes.get() as u64).usage(usage);
        // SAFETY: the memory is of the size and a type that the buffer asks for, and the host can map it.
        unsafe {
            let buffer = self.keep(device.raw.create_buffer(&info, None), ash::Device::destroy_buffer)?;
            let properties = [Property::HOST_VISIBLE | Property::HOST_COHERENT, Property::HOST_CACHED];
            let memory = self.memory(device.raw.get_buffer_memory_requirements(buffer), properties)?;
            device.raw.bind_buffer_memory(buffer, memory, 0)?;
            Ok((buffer, device.raw.map_memory(memory, 0, vk::WHOLE_SIZE, Default::default())?.cast()))
        }
    }

    /// A view of all of a colour image.
    ///
    /// # Safety
    /// The image can have a view of this format.
    pub unsafe fn view(&mut self, image: vk::Image, format: vk::Format) -> VkResult<vk::ImageView> {
        let info = vk::ImageViewCreateInfo::default().image(image).view_type(vk::ImageViewType::TYPE_2D).format(format);
        // SAFETY: the caller's promise.
        unsafe {
            self.keep(
                self.device.raw.create_image_view(&info.subresource_range(WHOLE), None),
                ash::Device::destroy_image_view,
            )
        }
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
        self.all.drain(..).rev().for_each(|destroy| destroy(&self.device.raw));
    }
}
