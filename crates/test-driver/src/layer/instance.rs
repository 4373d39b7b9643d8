//! What the physical device says of itself.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::{Arc, Mutex};

use ash::vk;

use super::{Hook, chained, device, dispatch_key, find, memory, take_link};
use crate::machine::{MACHINE, lock};
use crate::settings::{Flavour, Gpu, Semaphores};

pub(super) struct Instance {
    pub next: ash::Instance,
    pub next_address: vk::PFN_vkGetInstanceProcAddr,
}

static INSTANCES: Mutex<BTreeMap<usize, Arc<Instance>>> = Mutex::new(BTreeMap::new());

/// # Safety
/// `handle` is a live instance or physical device.
pub(super) unsafe fn of(handle: impl vk::Handle) -> Arc<Instance> {
    // SAFETY: the caller's duty.
    lock(&INSTANCES)[&unsafe { dispatch_key(handle) }].clone()
}

pub(super) fn hook(name: &str) -> Option<Hook> {
    Some(match name {
        "vkCreateInstance" => create as Hook,
        "vkDestroyInstance" => destroy as Hook,
        "vkEnumeratePhysicalDevices" => physical_devices as Hook,
        "vkCreateDevice" => device::create as Hook,
        "vkEnumerateDeviceExtensionProperties" => extensions as Hook,
        "vkGetPhysicalDeviceProperties" => properties as Hook,
        "vkGetPhysicalDeviceProperties2" => properties2 as Hook,
        "vkGetPhysicalDeviceMemoryProperties" => memory_properties as Hook,
        "vkGetPhysicalDeviceMemoryProperties2" => memory_properties2 as Hook,
        "vkGetPhysicalDeviceExternalSemaphoreProperties" => semaphore_properties as Hook,
        _ => return None,
    })
}

unsafe extern "system" fn create(
    info: &vk::InstanceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    out: *mut vk::Instance,
) -> vk::Result {
    // SAFETY: the loader gave this chain, and the next layer's functions have the types of their names.
    unsafe {
        let Some(link) = take_link(info.p_next, vk::StructureType::LOADER_INSTANCE_CREATE_INFO) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let next_address = link.instance_address;
        let load = |instance, name: &CStr| next_address(instance, name.as_ptr()).map_or(std::ptr::null(), |f| f as _);
        let entry = ash::EntryFnV1_0::load(|name| load(vk::Instance::null(), name));
        let result = (entry.create_instance)(info, allocator, out);
        if result == vk::Result::SUCCESS {
            let next = ash::Instance::load_with(|name| load(*out, name), *out);
            lock(&INSTANCES).insert(dispatch_key(*out), Arc::new(Instance { next, next_address }));
        }
        result
    }
}

unsafe extern "system" fn destroy(handle: vk::Instance, allocator: *const vk::AllocationCallbacks) {
    // SAFETY: the call is passed on as it came.
    unsafe {
        let instance = lock(&INSTANCES).remove(&dispatch_key(handle));
        instance.into_iter().for_each(|instance| (instance.next.fp_v1_0().destroy_instance)(handle, allocator));
    }
}

fn added_extensions() -> Vec<(&'static CStr, u32)> {
    let settings = lock(&MACHINE.settings);
    let mut added = vec![(ash::ext::pci_bus_info::NAME, 2)];
    if settings.semaphores != Semaphores::None {
        added.push((ash::khr::external_semaphore_fd::NAME, 1));
    }
    if settings.flavour == Flavour::Cuda {
        added.extend([(ash::nvx::binary_import::NAME, 1), (ash::nvx::image_view_handle::NAME, 2)]);
    }
    added
}

unsafe extern "system" fn extensions(
    physical: vk::PhysicalDevice,
    layer: *const c_char,
    count: &mut u32,
    out: *mut vk::ExtensionProperties,
) -> vk::Result {
    // SAFETY: the device is live, and `out` is null or has room for `count`.
    unsafe {
        let instance = of(physical);
        if !layer.is_null() && *layer != 0 {
            return (instance.next.fp_v1_0().enumerate_device_extension_properties)(physical, layer, count, out);
        }
        let mut all = instance.next.enumerate_device_extension_properties(physical).unwrap_or_default();
        for (name, version) in added_extensions() {
            all.retain(|known| known.extension_name_as_c_str() != Ok(name));
            all.extend(vk::ExtensionProperties::default().spec_version(version).extension_name(name));
        }
        for hidden in &lock(&MACHINE.settings).hidden_extensions {
            all.retain(|known| known.extension_name_as_c_str().is_ok_and(|name| name.to_bytes() != hidden.as_bytes()));
        }
        enumerate(&all, count, out)
    }
}

/// Only lavapipe is listed: what the layer does would not work on any other driver.
unsafe extern "system" fn physical_devices(
    handle: vk::Instance,
    count: &mut u32,
    out: *mut vk::PhysicalDevice,
) -> vk::Result {
    // SAFETY: the instance is live, and `out` is null or has room for `count`.
    unsafe {
        let instance = of(handle);
        let mut all = instance.next.enumerate_physical_devices().unwrap_or_default();
        all.retain(|&physical| {
            let properties = instance.next.get_physical_device_properties(physical);
            properties.device_name_as_c_str().is_ok_and(|name| name.to_bytes().starts_with(b"llvmpipe"))
        });
        enumerate(&all, count, out)
    }
}

/// # Safety
/// `out` is null or has room for `count`.
unsafe fn enumerate<T: Copy>(all: &[T], count: &mut u32, out: *mut T) -> vk::Result {
    let given = if out.is_null() { all.len() } else { all.len().min(*count as usize) };
    if !out.is_null() {
        // SAFETY: the caller's duty.
        unsafe { out.copy_from(all.as_ptr(), given) };
    }
    *count = given as u32;
    if given < all.len() { vk::Result::INCOMPLETE } else { vk::Result::SUCCESS }
}

fn disguise(properties: &mut vk::PhysicalDeviceProperties) {
    let claims_nvidia = lock(&MACHINE.settings).claims_nvidia;
    let vendor_id = if claims_nvidia || MACHINE.flavour() == Flavour::Cuda { 0x10de } else { 0x1002 };
    let named = properties.device_name(c"Stand-in Vulkan device").unwrap_or(*properties);
    *properties =
        vk::PhysicalDeviceProperties { vendor_id, device_type: vk::PhysicalDeviceType::DISCRETE_GPU, ..named };
}

unsafe extern "system" fn properties(physical: vk::PhysicalDevice, out: *mut vk::PhysicalDeviceProperties) {
    // SAFETY: the next layer fills the struct in.
    unsafe {
        (of(physical).next.fp_v1_0().get_physical_device_properties)(physical, out);
        disguise(&mut *out);
    }
}

unsafe extern "system" fn properties2(physical: vk::PhysicalDevice, out: *mut vk::PhysicalDeviceProperties2) {
    use vk::StructureType as Type;
    let uuid = lock(&MACHINE.settings).paired_uuid;
    // SAFETY: the next layer fills the struct in, and its chain is there to be written.
    unsafe {
        (of(physical).next.fp_v1_1().get_physical_device_properties2)(physical, out);
        disguise(&mut (*out).properties);
        let chain = (*out).p_next;
        chained::<vk::PhysicalDeviceIDProperties>(chain, Type::PHYSICAL_DEVICE_ID_PROPERTIES)
            .for_each(|id| (*id).device_uuid = uuid);
        chained::<vk::PhysicalDeviceVulkan11Properties>(chain, Type::PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES)
            .for_each(|id| (*id).device_uuid = uuid);
        for pci in chained::<vk::PhysicalDevicePCIBusInfoPropertiesEXT>(
            chain,
            Type::PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT,
        ) {
            [(*pci).pci_domain, (*pci).pci_bus, (*pci).pci_device] = Gpu::Paired.pci_address();
            (*pci).pci_function = 0;
        }
    }
}

unsafe extern "system" fn memory_properties(_: vk::PhysicalDevice, out: *mut vk::PhysicalDeviceMemoryProperties) {
    // SAFETY: `out` is there to be written.
    unsafe { out.write(memory::properties()) };
}

unsafe extern "system" fn memory_properties2(_: vk::PhysicalDevice, out: *mut vk::PhysicalDeviceMemoryProperties2) {
    // SAFETY: `out` is there to be written.
    unsafe { (*out).memory_properties = memory::properties() };
}

unsafe extern "system" fn semaphore_properties(
    _: vk::PhysicalDevice,
    info: &vk::PhysicalDeviceExternalSemaphoreInfo,
    out: *mut vk::ExternalSemaphoreProperties,
) {
    use vk::{ExternalSemaphoreFeatureFlags as Features, ExternalSemaphoreHandleTypeFlags as Types};
    // SAFETY: the chain is valid, and `out` is there to be written.
    unsafe {
        let kind = find::<vk::SemaphoreTypeCreateInfo>(info.p_next).map(|info| info.semaphore_type);
        let exported = info.handle_type == Types::OPAQUE_FD && can_export(kind == Some(vk::SemaphoreType::TIMELINE));
        let (types, features) = if exported { (Types::OPAQUE_FD, Features::EXPORTABLE) } else { Default::default() };
        (*out).export_from_imported_handle_types = types;
        (*out).compatible_handle_types = types;
        (*out).external_semaphore_features = features;
    }
}

pub(super) fn can_export(timeline: bool) -> bool {
    match lock(&MACHINE.settings).semaphores {
        Semaphores::All => true,
        Semaphores::Binary => !timeline,
        Semaphores::None => false,
    }
}
