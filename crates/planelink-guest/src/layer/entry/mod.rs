//! The functions that the loader and the program call, and the tables that say which we stand in for.
//!
//! Every `unsafe extern` function here has the contract of the Vulkan function that it stands in for. Each finds its
//! state by its first handle, and leaves the work to that state. A function that a device's role does not need is not
//! handed out, so the program calls the next layer directly.

mod device;
mod extensions;
mod instance;
mod lists;
mod queue;
mod semaphore;
mod surface;
mod swapchain;
mod tools;

use std::ffi::{CStr, c_char, c_void};

use ash::vk::{self, *};

use super::{
    device::Wait2,
    instance::INSTANCES,
    state::{DEVICES, Role},
};

const INTERFACE_VERSION: u32 = 2;

#[repr(C)]
struct Negotiation {
    kind: i32,
    next: *mut c_void,
    version: u32,
    get_instance_proc_addr: Option<vk::PFN_vkGetInstanceProcAddr>,
    get_device_proc_addr: Option<vk::PFN_vkGetDeviceProcAddr>,
    get_physical_device_proc_addr: *const c_void,
}

/// Each name with its function, checked against that name's type.
macro_rules! by_name {
    ($name:expr; $($text:literal $(| $alias:literal)? => $function:path as $kind:ident,)*) => {
        match $name.to_bytes() {
            // SAFETY: the caller casts it back to the type that goes with the name.
            $($text $(| $alias)? => Some(unsafe { std::mem::transmute::<$kind, unsafe extern "system" fn()>($function) }),)*
            _ => None,
        }
    };
}

fn is_under_wine() -> bool {
    // SAFETY: nothing is loaded, and a handle is closed once.
    unsafe {
        let found = libc::dlopen(c"ntdll.so".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        !found.is_null() && libc::dlclose(found) == 0
    }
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

fn for_offering(name: &CStr) -> vk::PFN_vkVoidFunction {
    by_name! { name;
        b"vkEnumerateDeviceExtensionProperties" => extensions::enumerate as PFN_vkEnumerateDeviceExtensionProperties,
    }
}

fn for_wine(name: &CStr) -> vk::PFN_vkVoidFunction {
    by_name! { name;
        b"vkGetPhysicalDeviceToolProperties" => tools::properties as PFN_vkGetPhysicalDeviceToolProperties,
    }
}

/// Only where the next layer has none.
fn for_offered(name: &CStr) -> vk::PFN_vkVoidFunction {
    by_name! { name;
        b"vkCreateCuModuleNVX" => extensions::create_module as PFN_vkCreateCuModuleNVX,
        b"vkGetImageViewHandleNVX" => extensions::view_handle as PFN_vkGetImageViewHandleNVX,
        b"vkGetImageViewAddressNVX" => extensions::view_address as PFN_vkGetImageViewAddressNVX,
    }
}

fn for_surfaces(name: &CStr) -> vk::PFN_vkVoidFunction {
    by_name! { name;
        b"vkCreateXcbSurfaceKHR" => surface::create_xcb as PFN_vkCreateXcbSurfaceKHR,
        b"vkCreateXlibSurfaceKHR" => surface::create_xlib as PFN_vkCreateXlibSurfaceKHR,
        b"vkCreateWaylandSurfaceKHR" => surface::create_wayland as PFN_vkCreateWaylandSurfaceKHR,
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
        b"vkCreateSemaphore" => semaphore::create as PFN_vkCreateSemaphore,
        b"vkDestroySemaphore" => semaphore::destroy as PFN_vkDestroySemaphore,
        b"vkDestroyImageView" => lists::destroy_image_view as PFN_vkDestroyImageView,
        b"vkQueuePresentKHR" => queue::present as PFN_vkQueuePresentKHR,
        b"vkCreateSwapchainKHR" => swapchain::create_unchanged as PFN_vkCreateSwapchainKHR,
    }
}

fn for_idling(name: &CStr) -> vk::PFN_vkVoidFunction {
    by_name! { name;
        b"vkCreateSwapchainKHR" => swapchain::create_unchanged as PFN_vkCreateSwapchainKHR,
    }
}

fn for_presenting(name: &CStr) -> vk::PFN_vkVoidFunction {
    by_name! { name;
        b"vkCreateSwapchainKHR" => swapchain::create as PFN_vkCreateSwapchainKHR,
        b"vkDestroySwapchainKHR" => swapchain::destroy as PFN_vkDestroySwapchainKHR,
        b"vkGetSwapchainImagesKHR" => swapchain::get_images as PFN_vkGetSwapchainImagesKHR,
        b"vkBindImageMemory2" | b"vkBindImageMemory2KHR" => swapchain::bind_images as PFN_vkBindImageMemory2,
        b"vkCreateImageView" => swapchain::create_view as PFN_vkCreateImageView,
        b"vkAcquireNextImageKHR" => swapchain::acquire as PFN_vkAcquireNextImageKHR,
        b"vkAcquireNextImage2KHR" => swapchain::acquire2 as PFN_vkAcquireNextImage2KHR,
        b"vkReleaseSwapchainImagesEXT" | b"vkReleaseSwapchainImagesKHR" => swapchain::release as PFN_vkReleaseSwapchainImagesEXT,
        b"vkQueuePresentKHR" => swapchain::present as PFN_vkQueuePresentKHR,
        b"vkWaitForPresentKHR" => swapchain::wait as PFN_vkWaitForPresentKHR,
        b"vkWaitForPresent2KHR" => swapchain::wait2 as Wait2,
    }
}

unsafe extern "system" fn get_instance_proc_addr(handle: vk::Instance, name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: Vulkan's contract.
    unsafe {
        always(CStr::from_ptr(name)).or_else(|| {
            let next = (INSTANCES.get(handle)?.get_proc_addr)(handle, name)?;
            let offering = for_offering(CStr::from_ptr(name)).filter(|_| extensions::are_wanted());
            let telling = for_wine(CStr::from_ptr(name)).filter(|_| is_under_wine());
            offering.or(telling).or(for_surfaces(CStr::from_ptr(name))).or(Some(next))
        })
    }
}

unsafe extern "system" fn get_device_proc_addr(handle: vk::Device, name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: Vulkan's contract.
    unsafe {
        let (state, wanted) = (DEVICES.get(handle)?, CStr::from_ptr(name));
        if wanted == c"vkGetDeviceProcAddr" || wanted == c"vkDestroyDevice" {
            return always(wanted);
        }
        let Some(next) = (state.device.get_proc_addr)(handle, name) else {
            return for_offered(wanted).filter(|_| extensions::are_wanted());
        };
        match state.role {
            Role::Presenting => for_queues(wanted).or_else(|| for_presenting(wanted)),
            Role::Ngx => for_queues(wanted).or_else(|| for_lists(wanted)),
            Role::Idle => for_idling(wanted),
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
