//! A program's device, with the next layer's functions and what was turned on.
//!
//! The layer first tries to create the device with all that the work can use. If the driver refuses, the device is
//! made as the program asked, and keeps the reason why it can have no link.

use std::{
    ffi::{CStr, c_void},
    ptr,
    sync::Arc,
};

use ash::{khr, vk};
use planelink::{
    ShaderFeatures,
    vulkan::{Requirements, ShaderDevice},
};

use super::{
    arrays::{has_name, items},
    instance::Instance,
    pnext::OwnedChain,
    timelines::Timelines,
};

/// `VkPresentWait2InfoKHR`, which is newer than ash.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct WaitInfo {
    base: vk::BaseInStructure<'static>,
    pub id: u64,
    pub timeout: u64,
}

pub type Wait2 = unsafe extern "system" fn(vk::Device, vk::SwapchainKHR, *const WaitInfo) -> vk::Result;

/// # Safety
/// `F` is the function's true type.
unsafe fn cast<F>(function: vk::PFN_vkVoidFunction) -> Option<F> {
    // SAFETY: the caller's promise.
    function.map(|function| unsafe { std::mem::transmute_copy(&function) })
}

/// It is only ever shared, so its handles stay the ones that it was made with.
pub struct Device {
    pub instance: Arc<Instance>,
    physical: vk::PhysicalDevice,
    pub raw: ash::Device,
    pub get_proc_addr: vk::PFN_vkGetDeviceProcAddr,
    pub swapchain: khr::swapchain::DeviceFn,
    pub submit2: Option<vk::PFN_vkQueueSubmit2>,
    pub bind_images: Option<vk::PFN_vkBindImageMemory2>,
    pub release_images: Option<vk::PFN_vkReleaseSwapchainImagesEXT>,
    pub wait_for_present: Option<vk::PFN_vkWaitForPresentKHR>,
    pub wait_for_present2: Option<Wait2>,
    /// The next layer's own, for the program's command buffers.
    pub allocate_commands: vk::PFN_vkAllocateCommandBuffers,
    /// What was turned on, or why it can have no link.
    pub enabled: Result<Enabled, String>,
    /// Followed only for NGX.
    pub(super) timelines: Timelines,
}

impl Enabled {
    pub fn writes_any_format(&self) -> bool {
        self.features.contains(ShaderFeatures::WRITE_WITHOUT_FORMAT)
    }
}

impl Device {
    /// Command buffers of ours are allocated by `allocate_ours`.
    ///
    /// # Safety
    /// The next layer has just made the device from `physical`, with what `enabled` says, and `get_proc_addr` is that
    /// layer's. Nothing uses the result once the device is destroyed.
    pub unsafe fn new(
        instance: Arc<Instance>,
        physical: vk::PhysicalDevice,
        handle: vk::Device,
        get_proc_addr: vk::PFN_vkGetDeviceProcAddr,
        allocate_ours: vk::PFN_vkAllocateCommandBuffers,
        enabled: Result<Enabled, String>,
    ) -> Arc<Self> {
        // SAFETY: the caller's promise, and each function has the type that goes with its name.
        unsafe {
            let load = |name: &CStr| {
                get_proc_addr(handle, name.as_ptr()).map_or(ptr::null(), |function| function as *const c_void)
            };
            let for_us = |name: &CStr| {
                if name == c"vkAllocateCommandBuffers" { allocate_ours as *const c_void } else { load(name) }
            };
            let first = |names: &[&CStr]| names.iter().find_map(|name| get_proc_addr(handle, name.as_ptr()));
            Arc::new(Self {
                raw: ash::Device::load_with(for_us, handle),
                swapchain: khr::swapchain::DeviceFn::load(load),
                submit2: cast(first(&[c"vkQueueSubmit2", c"vkQueueSubmit2KHR"])),
                bind_images: cast(first(&[c"vkBindImageMemory2", c"vkBindImageMemory2KHR"])),
                release_images: cast(first(&[c"vkReleaseSwapchainImagesKHR", c"vkReleaseSwapchainImagesEXT"])),
                wait_for_present: cast(first(&[c"vkWaitForPresentKHR"])),
                wait_for_present2: cast(first(&[c"vkWaitForPresent2KHR"])),
                allocate_commands: ash::DeviceFnV1_0::load(load).allocate_command_buffers,
                instance,
                physical,
                get_proc_addr,
                enabled,
                timelines: Timelines::default(),
            })
        }
    }

    /// What the layer's own passes are made on.
    pub fn shaders(&self) -> Result<ShaderDevice, Box<dyn std::error::Error>> {
        let features = self.enabled.as_ref().map_err(String::as_str)?.features;
        // SAFETY: the handles belong together, and only a device of Vulkan 1.2 has anything turned on.
        Ok(unsafe { ShaderDevice::new(&self.instance.raw, self.physical, &self.raw, features, None) }?)
    }

    /// Whether a queue waits for a signal that the program has yet to give.
    pub fn is_held(&self) -> bool {
        // SAFETY: only its own semaphores are added, and one with anything turned on has Vulkan 1.2.
        self.enabled.is_ok() && unsafe { self.timelines.is_held(&self.raw) }
    }

    pub fn physical(&self) -> vk::PhysicalDevice {
        self.physical
    }
}

/// What the layer has turned on, beyond the program's request.
pub struct Enabled {
    pub requirements: Requirements,
    pub features: ShaderFeatures,
    pub mutable_swapchains: bool,
}

/// Has `attempt` create the device with what opens the fast routes. After an error there is no device.
///
/// # Safety
/// The physical device is the instance's, and `info` is valid for it.
pub unsafe fn create_with_more(
    instance: &Instance,
    physical: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo<'_>,
    attempt: impl FnOnce(&vk::DeviceCreateInfo<'_>) -> vk::Result,
) -> Result<Enabled, String> {
    if !instance.has_vulkan12 {
        return Err("the driver does not have Vulkan 1.2".into());
    }
    // SAFETY: the caller vouches for the handles and `info`, and the copy of its chain can be written.
    unsafe {
        let mut requirements = Requirements::query(&instance.raw, physical).map_err(|error| error.to_string())?;
        let offered = instance.raw.enumerate_device_extension_properties(physical).unwrap_or_default();
        let mutable = khr::swapchain_mutable_format::NAME;
        let presents = has_name(info.pp_enabled_extension_names, info.enabled_extension_count, khr::swapchain::NAME);
        let mutable_swapchains =
            presents && offered.iter().any(|extension| extension.extension_name_as_c_str() == Ok(mutable));
        let mut names = items(info.pp_enabled_extension_names, info.enabled_extension_count).to_vec();
        if mutable_swapchains && !has_name(names.as_ptr(), names.len() as u32, mutable) {
            names.push(mutable.as_ptr());
        }
        let mut copy = OwnedChain::without(info.p_next, None).map_err(|error| error.to_string())?;
        let info = vk::DeviceCreateInfo { p_next: copy.first(), ..info.enabled_extension_names(&names) };
        let refused = |code| format!("the driver refused the features that planelink needs, with {code:?}");
        let (code, features) = requirements.merge(&info, |info| (attempt(info), ShaderFeatures::enabled_by(info)));
        code.result().map_err(refused)?;
        Ok(Enabled { requirements, features, mutable_swapchains })
    }
}
