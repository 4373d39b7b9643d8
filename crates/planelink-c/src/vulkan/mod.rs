//! The Vulkan side. Its handles are pointers to the same tags as in `vulkan.h`, so either header can come first.

mod device;
mod resources;
mod submission;

pub use self::{device::*, resources::*, submission::*};

/// cbindgen:ignore
pub struct VkInstance_T;
/// cbindgen:ignore
pub struct VkPhysicalDevice_T;
/// cbindgen:ignore
pub struct VkDevice_T;
/// cbindgen:ignore
pub struct VkQueue_T;
/// cbindgen:ignore
pub struct VkImage_T;
/// cbindgen:ignore
pub struct VkBuffer_T;
/// cbindgen:ignore
pub struct VkCommandBuffer_T;
/// cbindgen:ignore
pub struct VkSemaphore_T;
/// cbindgen:ignore
pub struct VkFence_T;
/// cbindgen:ignore
pub struct VkPhysicalDeviceFeatures;
/// cbindgen:ignore
pub struct VkPhysicalDeviceVulkan12Features;

fn handle<H: planelink::vulkan::ash::vk::Handle>(pointer: *mut impl Sized) -> H {
    H::from_raw(pointer as u64)
}
