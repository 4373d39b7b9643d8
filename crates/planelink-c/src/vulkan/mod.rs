//! The Vulkan side. Its handles are pointers to the same tags as in `vulkan.h`, so either header can come first.

mod device;
mod resources;
mod submission;

pub use self::{device::*, resources::*, submission::*};

pub struct VkInstance_T;
pub struct VkPhysicalDevice_T;
pub struct VkDevice_T;
pub struct VkQueue_T;
pub struct VkImage_T;
pub struct VkBuffer_T;
pub struct VkCommandBuffer_T;
pub struct VkSemaphore_T;
pub struct VkFence_T;
pub struct VkPhysicalDeviceFeatures;
pub struct VkPhysicalDeviceVulkan12Features;

fn handle<H: planelink::vulkan::ash::vk::Handle>(pointer: *mut impl Sized) -> H {
    H::from_raw(pointer as u64)
}
