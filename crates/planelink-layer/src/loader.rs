//! What the Vulkan loader and a layer agree on, and which functions we stand in for.

use std::{
    ffi::{CStr, c_char, c_void},
    sync::{Arc, PoisonError, RwLock},
};

use ash::vk::{self, Handle};

use crate::{SETTINGS, chain, device, instance, lists, present, queue, surface, swapchain};

const INTERFACE_VERSION: u32 = 2;
const LAYER_LINK: i32 = 0;
const DATA_CALLBACK: i32 = 1;

pub type SetLoaderData = unsafe extern "system" fn(vk::Device, *mut c_void) -> vk::Result;

#[repr(C)]
struct Negotiation {
    kind: i32,
    next: *mut c_void,
    version: u32,
    get_instance_proc_addr: Option<vk::PFN_vkGetInstanceProcAddr>,
    get_device_proc_addr: Option<vk::PFN_vkGetDeviceProcAddr>,
    get_physical_device_proc_addr: *const c_void,
}

/// `VkLayerInstanceCreateInfo` or `VkLayerDeviceCreateInfo`.
#[repr(C)]
struct LoaderInfo {
    base: vk::BaseInStructure<'static>,
    function: i32,
    content: *mut c_void,
}

/// The start of `VkLayerInstanceLink` or `VkLayerDeviceLink`. Only the second has a function for devices.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct NextLayer {
    next: *mut NextLayer,
    pub get_instance_proc_addr: vk::PFN_vkGetInstanceProcAddr,
    pub get_device_proc_addr: Option<vk::PFN_vkGetDeviceProcAddr>,
}

/// Where the loader keeps the layers that have yet to be called.
pub struct Layers {
    info: *mut LoaderInfo,
    pub next: NextLayer,
}

unsafe fn loader_info(first: *const c_void, kind: vk::StructureType, function: i32) -> Option<*mut LoaderInfo> {
    // SAFETY: the caller vouches for the chain, in which the loader's structures have this layout.
    unsafe {
        let all = chain::nodes(first).filter(|node| node.s_type == kind);
        all.map(|node| std::ptr::from_ref(node).cast::<LoaderInfo>().cast_mut())
            .find(|info| (**info).function == function)
    }
}

impl Layers {
    /// # Safety
    /// The chain is the one that the loader passed, and outlives the result.
    pub unsafe fn of(first: *const c_void, kind: vk::StructureType) -> Option<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            let info = loader_info(first, kind, LAYER_LINK)?;
            Some(Self { info, next: *(*info).content.cast::<NextLayer>().as_ref()? })
        }
    }

    /// Must precede each call of the next layer, as every layer moves the list on.
    pub fn advance(&self) {
        // SAFETY: as promised to `of`. The loader means the field to be written.
        unsafe { (*self.info).content = self.next.next.cast() };
    }
}

/// # Safety
/// The chain is the one that the loader passed for a device.
pub unsafe fn data_callback(first: *const c_void) -> Option<SetLoaderData> {
    // SAFETY: the caller's promise.
    unsafe {
        let info = loader_info(first, vk::StructureType::LOADER_DEVICE_CREATE_INFO, DATA_CALLBACK)?;
        std::mem::transmute::<*mut c_void, Option<SetLoaderData>>((*info).content)
    }
}

/// Our state for each instance or device. What was made from one shares its key, which is the loader's table.
pub struct Registry<T>(RwLock<Vec<(usize, Arc<T>)>>);

impl<T> Registry<T> {
    pub const fn new() -> Self {
        Self(RwLock::new(Vec::new()))
    }

    unsafe fn key(handle: impl Handle) -> Option<usize> {
        // SAFETY: the caller passes a dispatchable handle, or null.
        unsafe { (handle.as_raw() as *const usize).as_ref().copied() }
    }

    pub unsafe fn add(&self, handle: impl Handle, state: T) {
        // SAFETY: passed on to the caller.
        let key = unsafe { Self::key(handle) }.unwrap_or_default();
        self.0.write().unwrap_or_else(PoisonError::into_inner).push((key, Arc::new(state)));
    }

    pub unsafe fn get(&self, handle: impl Handle) -> Option<Arc<T>> {
        // SAFETY: passed on to the caller.
        let (key, all) = (unsafe { Self::key(handle) }?, self.0.read().unwrap_or_else(PoisonError::into_inner));
        all.iter().rev().find(|entry| entry.0 == key).map(|entry| entry.1.clone())
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).iter().map(|entry| entry.1.clone()).collect()
    }

    pub fn remove(&self, state: &Arc<T>) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).retain(|entry| !Arc::ptr_eq(&entry.1, state));
    }
}

/// Each name with its function, checked against that name's type.
macro_rules! by_name {
    ($name:expr; $($text:literal $(| $alias:literal)? => $function:path as $kind:ident,)*) => {
        match $name.to_bytes() {
            // SAFETY: the caller casts it back to the type that goes with the name.
            $($text $(| $alias)? => Some(unsafe { std::mem::transmute::<vk::$kind, unsafe extern "system" fn()>($function) }),)*
            _ => None,
        }
    };
}

fn always(name: &CStr) -> vk::PFN_vkVoidFunction {
    by_name! { name;
        b"vkGetInstanceProcAddr" => get_instance_proc_addr as PFN_vkGetInstanceProcAddr,
        b"vkCreateInstance" => instance::create as PFN_vkCreateInstance,
        b"vkDestroyInstance" => instance::destroy as PFN_vkDestroyInstance,
        b"vkCreateDevice" => device::create as PFN_vkCreateDevice,
        b"vkGetDeviceProcAddr" => get_device_proc_addr as PFN_vkGetDeviceProcAddr,
        b"vkDestroyDevice" => device::destroy as PFN_vkDestroyDevice,
    }
}

fn for_scaling(name: &CStr) -> vk::PFN_vkVoidFunction {
    by_name! { name;
        b"vkGetPhysicalDeviceSurfaceCapabilitiesKHR" => surface::capabilities as PFN_vkGetPhysicalDeviceSurfaceCapabilitiesKHR,
        b"vkGetPhysicalDeviceSurfaceCapabilities2KHR" => surface::capabilities2 as PFN_vkGetPhysicalDeviceSurfaceCapabilities2KHR,
        b"vkDestroySurfaceKHR" => surface::destroy as PFN_vkDestroySurfaceKHR,
    }
}

fn for_queues(name: &CStr) -> vk::PFN_vkVoidFunction {
    by_name! { name;
        b"vkGetDeviceQueue" => queue::get as PFN_vkGetDeviceQueue,
        b"vkGetDeviceQueue2" => queue::get2 as PFN_vkGetDeviceQueue2,
        b"vkQueueSubmit" => queue::submit as PFN_vkQueueSubmit,
        b"vkQueueSubmit2" | b"vkQueueSubmit2KHR" => queue::submit2 as PFN_vkQueueSubmit2,
        b"vkQueueBindSparse" => queue::bind_sparse as PFN_vkQueueBindSparse,
        b"vkQueueWaitIdle" => queue::wait_idle as PFN_vkQueueWaitIdle,
        b"vkDeviceWaitIdle" => queue::wait_all_idle as PFN_vkDeviceWaitIdle,
    }
}

fn for_lists(name: &CStr) -> vk::PFN_vkVoidFunction {
    by_name! { name;
        b"vkAllocateCommandBuffers" => lists::allocate as PFN_vkAllocateCommandBuffers,
        b"vkBeginCommandBuffer" => lists::begin_command_buffer as PFN_vkBeginCommandBuffer,
        b"vkResetCommandBuffer" => lists::reset_command_buffer as PFN_vkResetCommandBuffer,
        b"vkFreeCommandBuffers" => lists::free_command_buffers as PFN_vkFreeCommandBuffers,
        b"vkResetCommandPool" => lists::reset_command_pool as PFN_vkResetCommandPool,
        b"vkDestroyCommandPool" => lists::destroy_command_pool as PFN_vkDestroyCommandPool,
        b"vkCmdExecuteCommands" => lists::cmd_execute_commands as PFN_vkCmdExecuteCommands,
        b"vkDestroyImageView" => lists::destroy_image_view as PFN_vkDestroyImageView,
        b"vkQueuePresentKHR" => queue::present as PFN_vkQueuePresentKHR,
    }
}

fn for_presenting(name: &CStr) -> vk::PFN_vkVoidFunction {
    by_name! { name;
        b"vkCreateSwapchainKHR" => swapchain::create as PFN_vkCreateSwapchainKHR,
        b"vkDestroySwapchainKHR" => swapchain::destroy as PFN_vkDestroySwapchainKHR,
        b"vkGetSwapchainImagesKHR" => swapchain::get_images as PFN_vkGetSwapchainImagesKHR,
        b"vkCreateImageView" => swapchain::create_view as PFN_vkCreateImageView,
        b"vkQueuePresentKHR" => present::present as PFN_vkQueuePresentKHR,
    }
}

unsafe extern "system" fn get_instance_proc_addr(handle: vk::Instance, name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: Vulkan's contract.
    unsafe {
        always(CStr::from_ptr(name)).or_else(|| {
            let next = (instance::ALL.get(handle)?.get_proc_addr)(handle, name)?;
            let is_scaled = SETTINGS.as_ref().is_some_and(|settings| settings.scale > 1.0);
            for_scaling(CStr::from_ptr(name)).filter(|_| is_scaled).or(Some(next))
        })
    }
}

unsafe extern "system" fn get_device_proc_addr(handle: vk::Device, name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: Vulkan's contract.
    unsafe {
        let (device, own) = (device::ALL.get(handle)?, CStr::from_ptr(name));
        if own == c"vkGetDeviceProcAddr" || own == c"vkDestroyDevice" {
            return always(own);
        }
        let next = (device.get_proc_addr)(handle, name)?;
        match (device.presents, device.has_ngx) {
            (true, _) => for_queues(own).or_else(|| for_presenting(own)),
            (_, true) => for_queues(own).or_else(|| for_lists(own)),
            _ => None,
        }
        .or(Some(next))
    }
}

#[unsafe(export_name = "vkNegotiateLoaderLayerInterfaceVersion")]
unsafe extern "system" fn negotiate(terms: Option<&mut Negotiation>) -> vk::Result {
    let Some(terms) = terms.filter(|terms| terms.version >= INTERFACE_VERSION) else {
        return vk::Result::ERROR_INITIALIZATION_FAILED;
    };
    terms.version = INTERFACE_VERSION;
    terms.get_instance_proc_addr = Some(get_instance_proc_addr);
    terms.get_device_proc_addr = Some(get_device_proc_addr);
    terms.get_physical_device_proc_addr = std::ptr::null();
    vk::Result::SUCCESS
}
