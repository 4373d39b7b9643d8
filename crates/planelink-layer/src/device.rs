//! A program's devices.

use std::{
    collections::HashMap,
    ffi::{CStr, c_char, c_void},
    ptr,
    sync::{Arc, Mutex, atomic::Ordering},
};

use ash::{khr, vk};
use planelink::vulkan::Requirements;
use planelink_guest::{Engine, guarded, lock};

use crate::{
    SETTINGS, chain,
    instance::{self, Instance, has_name},
    items,
    lists::Lists,
    loader::{self, Layers, Registry, SetLoaderData},
    queue::Queue,
    swapchain::Swapchain,
    switch::Watcher,
};

pub static ALL: Registry<Device> = Registry::new();

/// A program's device. The functions are those of the next layer.
#[allow(missing_docs)]
pub struct Device {
    pub(crate) instance: Arc<Instance>,
    pub physical: vk::PhysicalDevice,
    pub raw: ash::Device,
    pub(crate) get_proc_addr: vk::PFN_vkGetDeviceProcAddr,
    pub(crate) swapchain: khr::swapchain::DeviceFn,
    pub(crate) submit2: Option<vk::PFN_vkQueueSubmit2>,
    pub(crate) allocate_commands: vk::PFN_vkAllocateCommandBuffers,
    set_loader_data: Option<SetLoaderData>,
    /// Whether it can have swapchains, and there is work for them.
    pub(crate) presents: bool,
    /// Whether the work answers NGX, and so its command buffers are followed.
    pub(crate) has_ngx: bool,
    pub lists: Lists,
    /// What was turned on, or why it can have no link.
    pub(crate) enabled: Result<Enabled, String>,
    pub(crate) queues: Mutex<Vec<Arc<Queue>>>,
    pub(crate) swapchains: Mutex<HashMap<vk::SwapchainKHR, Arc<Mutex<Swapchain>>>>,
    /// The usage that the program asked for, of each image that has more.
    pub(crate) own_usage: Mutex<HashMap<vk::Image, vk::ImageUsageFlags>>,
    /// Those of swapchains that are gone, for their successors.
    pub(crate) spare_engines: Mutex<Vec<Engine>>,
    pub(crate) watcher: Mutex<Option<Arc<Watcher>>>,
}

impl Device {
    /// The one that a device, a queue or a command buffer belongs to, if the layer is in it.
    ///
    /// # Safety
    /// The handle is null or alive.
    pub unsafe fn of(handle: impl vk::Handle) -> Option<Arc<Self>> {
        // SAFETY: the caller's promise.
        unsafe { ALL.get(handle) }
    }

    /// Starts watching for the user's toggle. The error says why the device cannot serve NGX.
    pub fn open_for_ngx(&self) -> Result<(), &str> {
        let settings = SETTINGS.as_ref().filter(|_| self.has_ngx).ok_or("the layer was not asked for NGX")?;
        if !self.enabled.as_ref().map_err(String::as_str)?.writes_any_format {
            return Err("the GPU lacks shaderStorageImageWriteWithoutFormat");
        }
        *lock(&self.watcher) = Watcher::start(settings.toggle);
        Ok(())
    }
}

pub struct Enabled {
    pub requirements: Requirements,
    pub writes_any_format: bool,
    pub mutable_swapchains: bool,
}

/// Has `attempt` create the device with what opens the fast routes. After an error there is no device.
unsafe fn create_with_more(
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
        let mutable_swapchains = presents && offered.iter().any(|own| own.extension_name_as_c_str() == Ok(mutable));
        let mut names = items(info.pp_enabled_extension_names, info.enabled_extension_count).to_vec();
        if mutable_swapchains && !has_name(names.as_ptr(), names.len() as u32, mutable) {
            names.push(mutable.as_ptr());
        }
        let mut copy = chain::Copy::without(info.p_next, None).map_err(|error| error.to_string())?;
        let info = vk::DeviceCreateInfo { p_next: copy.first(), ..info.enabled_extension_names(&names) };
        let refused = |code| format!("the driver refused the features that planelink needs, with {code:?}");
        requirements.merge(&info, attempt).result().map_err(refused)?;
        let features = instance.raw.get_physical_device_features(physical);
        let writes_any_format = features.shader_storage_image_write_without_format == vk::TRUE;
        Ok(Enabled { requirements, writes_any_format, mutable_swapchains })
    }
}

pub unsafe extern "system" fn create(
    physical: vk::PhysicalDevice,
    info: *const vk::DeviceCreateInfo<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    made: *mut vk::Device,
) -> vk::Result {
    // SAFETY: Vulkan's contract, and the loader's.
    let create = || unsafe {
        let (info, instance) = (&*info, instance::ALL.get(physical)?);
        let layers = Layers::of(info.p_next, vk::StructureType::LOADER_DEVICE_CREATE_INFO)?;
        let get_proc_addr = layers.next.get_device_proc_addr?;
        let next = (layers.next.get_instance_proc_addr)(instance.raw.handle(), c"vkCreateDevice".as_ptr())?;
        let next = std::mem::transmute::<unsafe extern "system" fn(), vk::PFN_vkCreateDevice>(next);
        let attempt = |info: &vk::DeviceCreateInfo<'_>| next(physical, info, allocator, made);

        let names = (info.pp_enabled_extension_names, info.enabled_extension_count);
        let has_ngx = SETTINGS.as_ref().is_some_and(|settings| settings.ngx);
        let presents = SETTINGS.is_some() && !has_ngx && has_name(names.0, names.1, khr::swapchain::NAME);
        // The first attempt has a copy of the list of layers, so the second finds it as it is now.
        layers.advance();
        let enabled =
            (presents || has_ngx).then(|| guarded(|| create_with_more(&instance, physical, info, attempt))).flatten();
        let enabled = enabled.unwrap_or_else(|| Err("the device is as the program made it".into()));
        if enabled.is_err()
            && let Err(code) = attempt(info).result()
        {
            return Some(code);
        }

        let load =
            |name: &CStr| get_proc_addr(*made, name.as_ptr()).map_or(ptr::null(), |function| function as *const c_void);
        let own = |name: &CStr| {
            if name == c"vkAllocateCommandBuffers" { allocate_commands as *const c_void } else { load(name) }
        };
        let submit2 = [c"vkQueueSubmit2", c"vkQueueSubmit2KHR"].map(load).into_iter().find(|found| !found.is_null());
        let device = Device {
            raw: ash::Device::load_with(own, *made),
            swapchain: khr::swapchain::DeviceFn::load(load),
            submit2: submit2.map(|found| std::mem::transmute::<*const c_void, vk::PFN_vkQueueSubmit2>(found)),
            allocate_commands: ash::DeviceFnV1_0::load(load).allocate_command_buffers,
            set_loader_data: loader::data_callback(info.p_next),
            instance,
            physical,
            get_proc_addr,
            presents,
            has_ngx,
            lists: Lists::default(),
            enabled,
            queues: Mutex::default(),
            swapchains: Mutex::default(),
            own_usage: Mutex::default(),
            spare_engines: Mutex::default(),
            watcher: Mutex::default(),
        };
        ALL.add(*made, device);
        Some(vk::Result::SUCCESS)
    };
    create().unwrap_or(vk::Result::ERROR_INITIALIZATION_FAILED)
}

/// The library's `vkGetDeviceProcAddr`.
pub unsafe extern "system" fn next_proc_addr(handle: vk::Device, name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: Vulkan's contract.
    unsafe { (ALL.get(handle)?.get_proc_addr)(handle, name) }
}

/// The loader never sees command buffers of ours, so it must be told of them, or the layers below cannot place them.
unsafe extern "system" fn allocate_commands(
    handle: vk::Device,
    info: *const vk::CommandBufferAllocateInfo<'_>,
    made: *mut vk::CommandBuffer,
) -> vk::Result {
    // SAFETY: Vulkan's contract, and the loader's.
    unsafe {
        let Some(device) = ALL.get(handle) else { return vk::Result::ERROR_UNKNOWN };
        let code = (device.allocate_commands)(handle, info, made);
        if let (vk::Result::SUCCESS, Some(set_loader_data)) = (code, device.set_loader_data) {
            for commands in items(made, (*info).command_buffer_count) {
                let _ = set_loader_data(handle, vk::Handle::as_raw(*commands) as *mut c_void);
            }
        }
        code
    }
}

/// Ends all that we have on a device. Returns whether it can be destroyed.
pub fn close(device: &Arc<Device>) -> bool {
    let is_unused = guarded(|| {
        let client = lock(&device.lists.client).take();
        let has_ended = client.is_none_or(|client| client.end());
        let swapchains = std::mem::take(&mut *lock(&device.swapchains));
        swapchains.values().for_each(|swapchain| lock(swapchain).close(device));
        let engines = std::mem::take(&mut *lock(&device.spare_engines));
        let in_use = engines.into_iter().map(Engine::stop).filter(|has_stopped| !has_stopped).count();
        drop((lock(&device.watcher).take(), std::mem::take(&mut *lock(&device.queues))));
        has_ended && in_use == 0
    });
    let is_unused = is_unused == Some(true);
    if is_unused {
        ALL.remove(device);
    }
    device.instance.has_leaked.fetch_or(!is_unused, Ordering::SeqCst);
    is_unused
}

pub unsafe extern "system" fn destroy(handle: vk::Device, allocator: *const vk::AllocationCallbacks<'_>) {
    // SAFETY: Vulkan's contract.
    unsafe {
        if let Some(device) = ALL.get(handle).filter(close) {
            (device.raw.fp_v1_0().destroy_device)(handle, allocator);
        }
    }
}
