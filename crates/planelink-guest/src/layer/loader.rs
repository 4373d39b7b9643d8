//! What the Vulkan loader and a layer agree on.
//!
//! The loader puts a list of the layers below us into the chain of each instance's and device's description. It also
//! starts every dispatchable object with a pointer to its table, which an object shares with all that was made from
//! it, and which so serves as the key to our state.

use std::{
    ffi::c_void,
    sync::{Arc, PoisonError, RwLock},
};

use ash::vk::{self, Handle};

use super::pnext;

const LAYER_LINK: i32 = 0;
const DATA_CALLBACK: i32 = 1;

pub type SetLoaderData = unsafe extern "system" fn(vk::Device, *mut c_void) -> vk::Result;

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
        let all = pnext::nodes(first).filter(|node| node.s_type == kind);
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

    pub unsafe fn add(&self, handle: impl Handle, state: Arc<T>) {
        // SAFETY: passed on to the caller.
        let key = unsafe { Self::key(handle) }.unwrap_or_default();
        self.0.write().unwrap_or_else(PoisonError::into_inner).push((key, state));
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
