//! What to enable, and the application's device.

use std::{
    ffi::{c_char, c_void},
    sync::Arc,
};

use planelink::vulkan::{Device, DeviceDesc, QueueLock, Requirements, ash, ash::vk};

use super::{
    VkDevice_T, VkInstance_T, VkPhysicalDevice_T, VkPhysicalDeviceFeatures, VkPhysicalDeviceVulkan12Features,
    VkQueue_T, handle,
};
use crate::{
    boundary::{c_text, create, destroy, give, null, prefixed, read, required, slice},
    callbacks::UserData,
    device::{planelink_bool, planelink_device},
    error::{Failure, call, planelink_result},
};

/// `PFN_vkVoidFunction`.
pub type planelink_vulkan_function = Option<unsafe extern "C" fn()>;

/// `PFN_vkGetInstanceProcAddr`.
pub type planelink_vulkan_loader =
    Option<unsafe extern "C" fn(instance: *mut VkInstance_T, name: *const c_char) -> planelink_vulkan_function>;

/// The extensions and features that give a link every route that a physical device has.
pub struct planelink_vulkan_requirements {
    requirements: Requirements,
    extensions: Vec<*const c_char>,
}

/// Describes a device of Vulkan 1.2 or later with timeline semaphores enabled, and one of its queues.
#[repr(C)]
pub struct planelink_vulkan_device_desc {
    pub struct_size: usize,
    pub get_instance_proc_addr: planelink_vulkan_loader,
    pub instance: *mut VkInstance_T,
    pub physical_device: *mut VkPhysicalDevice_T,
    pub device: *mut VkDevice_T,
    pub queue: *mut VkQueue_T,
    pub queue_family: u32,
    /// Whether `bufferDeviceAddress` is enabled. Inline kernels and shader copies need it.
    pub buffer_device_address: planelink_bool,
    /// Whether `shaderStorageImageWriteWithoutFormat` is enabled. It lets a shader copy write BGRA.
    pub storage_write_without_format: planelink_bool,
    pub extension_count: u32,
    /// Device extensions that are enabled.
    pub extensions: *const *const c_char,
    /// In place of the four fields above: the device was created with all that these requirements asked for.
    pub enabled: *const planelink_vulkan_requirements,
    /// Both or neither: called around each of our submissions. Without them, no other thread may use the queue during
    /// a call on this device or on a handle made from it.
    pub lock_queue: Option<unsafe extern "C" fn(user_data: *mut c_void)>,
    pub unlock_queue: Option<unsafe extern "C" fn(user_data: *mut c_void)>,
    pub user_data: *mut c_void,
}
prefixed!(planelink_vulkan_device_desc);

struct CallersLock {
    lock: unsafe extern "C" fn(*mut c_void),
    unlock: unsafe extern "C" fn(*mut c_void),
    user_data: UserData,
}

impl QueueLock for CallersLock {
    fn with_queue(&self, submit: &mut dyn FnMut()) {
        // SAFETY: the caller gave this function for this data.
        unsafe { (self.lock)(self.user_data.get()) };
        let _locked = Locked(self);
        submit();
    }
}

/// A panic becomes an error code, and the application goes on, so its queue must not stay locked.
struct Locked<'a>(&'a CallersLock);

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        // SAFETY: the caller gave this function for this data.
        unsafe { (self.0.unlock)(self.0.user_data.get()) };
    }
}

/// Asks a physical device what to enable. The instance is of Vulkan 1.2 or later.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_vulkan_requirements_query(
    get_instance_proc_addr: planelink_vulkan_loader,
    instance: *mut VkInstance_T,
    physical_device: *mut VkPhysicalDevice_T,
    requirements: *mut *mut planelink_vulkan_requirements,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(requirements, "requirements", || {
            let loader = required(get_instance_proc_addr, "get_instance_proc_addr")?;
            if instance.is_null() || physical_device.is_null() {
                return Err(null(if instance.is_null() { "instance" } else { "physical_device" }));
            }
            let load = |name: &std::ffi::CStr| {
                loader(instance, name.as_ptr()).map_or(std::ptr::null(), |function| function as *const c_void)
            };
            let instance = ash::Instance::load_with(load, handle(instance));
            let requirements = Requirements::query(&instance, handle(physical_device))?;
            let extensions = requirements.extensions().iter().map(|name| name.as_ptr()).collect();
            Ok(planelink_vulkan_requirements { requirements, extensions })
        })
    }
}

/// The device extensions to enable. The array lives as long as the requirements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_vulkan_requirements_extensions(
    requirements: Option<&planelink_vulkan_requirements>,
    names: *mut *const *const c_char,
    count: *mut u32,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        give(count, "count", || {
            let extensions = &required(requirements, "requirements")?.extensions;
            required(std::ptr::NonNull::new(names), "names")?.write(extensions.as_ptr());
            Ok(extensions.len() as u32)
        })
    }
}

/// Turns on the features to enable, and leaves the others as they are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_vulkan_requirements_enable(
    requirements: Option<&planelink_vulkan_requirements>,
    features: *mut VkPhysicalDeviceFeatures,
    vulkan12: *mut VkPhysicalDeviceVulkan12Features,
) -> planelink_result {
    // SAFETY: the contract.
    call(|| unsafe {
        let features = required(features.cast::<vk::PhysicalDeviceFeatures>().as_mut(), "features")?;
        let vulkan12 = required(vulkan12.cast::<vk::PhysicalDeviceVulkan12Features<'_>>().as_mut(), "vulkan12")?;
        required(requirements, "requirements")?.requirements.enable(features, vulkan12);
        Ok(())
    })
}

/// Calls `vkCreateDevice` with `info` and all that is required, wherever its chain keeps each feature. Only this also
/// enables halves in buffers and cooperative matrices. The requirements then describe the device.
///
/// `create_device` is that function, `info` a `VkDeviceCreateInfo`, and `allocator` null or `VkAllocationCallbacks`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_vulkan_requirements_create_device(
    requirements: Option<&mut planelink_vulkan_requirements>,
    create_device: planelink_vulkan_function,
    physical_device: *mut VkPhysicalDevice_T,
    info: *const c_void,
    allocator: *const c_void,
    device: *mut *mut VkDevice_T,
) -> planelink_result {
    // SAFETY: the contract.
    call(|| unsafe {
        let create = std::mem::transmute::<unsafe extern "C" fn(), vk::PFN_vkCreateDevice>(required(
            create_device,
            "create_device",
        )?);
        let info = required(info.cast::<vk::DeviceCreateInfo<'_>>().as_ref(), "info")?;
        let physical = handle(required(std::ptr::NonNull::new(physical_device), "physical_device")?.as_ptr());
        let device = required(std::ptr::NonNull::new(device), "device")?.as_ptr().cast();
        let code = required(requirements, "requirements")?
            .requirements
            .merge(info, |info| create(physical, info, allocator.cast(), device));
        let failed = |code| planelink::Error::new(planelink::ErrorKind::Driver, format!("vkCreateDevice: {code:?}"));
        Ok(code.result().map_err(failed)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn planelink_vulkan_requirements_destroy(requirements: Option<Box<planelink_vulkan_requirements>>) {
    destroy(requirements);
}

/// Borrows the application's device, which must outlive the result and every handle made from it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_vulkan_device_create(
    desc: *const planelink_vulkan_device_desc,
    device: *mut *mut planelink_device,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(device, "device", || {
            let desc = read(desc)?;
            let names = slice(desc.extensions, desc.extension_count as usize, "extensions")?;
            let names = names.iter().map(|name| c_text(*name, "extensions[]")).collect::<Result<Vec<_>, _>>()?;
            let mut described = DeviceDesc::from_raw(
                required(desc.get_instance_proc_addr, "get_instance_proc_addr")? as *const c_void,
                desc.instance.cast(),
                desc.physical_device.cast(),
                desc.device.cast(),
                desc.queue.cast(),
                desc.queue_family,
            )?
            .extensions(names)
            .buffer_device_address(desc.buffer_device_address != 0)
            .storage_write_without_format(desc.storage_write_without_format != 0);
            if let Some(enabled) = desc.enabled.as_ref() {
                described = described.enabled(&enabled.requirements);
            }
            match (desc.lock_queue, desc.unlock_queue) {
                (Some(lock), Some(unlock)) => {
                    let user_data = UserData::new(desc.user_data);
                    described = described.queue_lock(Arc::new(CallersLock { lock, unlock, user_data }));
                }
                (None, None) => {}
                _ => return Err(Failure::invalid("give both `lock_queue` and `unlock_queue`, or neither")),
            }
            let commands_of = |commands| handle::<vk::CommandBuffer>(commands).into();
            Ok(planelink_device::new(Device::new(described)?, Device::info, Device::link, commands_of))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    unsafe extern "C" fn set<const LOCKED: bool>(flag: *mut c_void) {
        // SAFETY: the test's flag outlives its lock.
        unsafe { flag.cast::<bool>().write(LOCKED) };
    }

    #[test]
    fn a_panic_unlocks_the_queue() {
        let mut locked = true;
        let user_data = UserData::new((&raw mut locked).cast());
        let lock = CallersLock { lock: set::<true>, unlock: set::<false>, user_data };
        let result = call(|| {
            lock.with_queue(&mut || panic!("in a submission"));
            Ok(())
        });
        assert_eq!((result, locked), (crate::PLANELINK_ERROR_INTERNAL, false));
    }
}
