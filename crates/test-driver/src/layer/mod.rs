//! A Vulkan layer that gives lavapipe what a discrete GPU has: a PCI address, separate memory types, semaphores that
//! can be exported, and NVIDIA's inline kernels. It also counts objects and fails calls.
//!
//! Every `unsafe extern` function here is a Vulkan command, and relies on its caller as the specification says.

#[macro_use]
mod device;

mod counted;
mod inline;
mod instance;
mod memory;
mod semaphore;

use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;

use ash::vk;

pub(crate) use memory::ExportedMemory;
pub(crate) use semaphore::SharedSemaphore;

/// What an exported file stands for.
#[derive(Clone)]
pub(crate) enum Export {
    Memory(Arc<ExportedMemory>),
    Semaphore(Arc<SharedSemaphore>),
}

/// `VkNegotiateLayerInterface`.
#[repr(C)]
struct Negotiation {
    kind: u32,
    next: *mut c_void,
    version: u32,
    instance_address: vk::PFN_vkGetInstanceProcAddr,
    device_address: vk::PFN_vkGetDeviceProcAddr,
    physical_device_address: *const c_void,
}

#[unsafe(no_mangle)]
unsafe extern "system" fn vkNegotiateLoaderLayerInterfaceVersion(negotiation: *mut Negotiation) -> vk::Result {
    // SAFETY: the loader passes this struct, to be filled in.
    unsafe {
        (*negotiation).version = 2;
        (*negotiation).instance_address = instance_address;
        (*negotiation).device_address = device_address;
        (*negotiation).physical_device_address = std::ptr::null();
    }
    vk::Result::SUCCESS
}

type Hook = *const ();

fn as_function(hook: Hook) -> vk::PFN_vkVoidFunction {
    // SAFETY: every hook is a function's address.
    unsafe { std::mem::transmute::<Hook, vk::PFN_vkVoidFunction>(hook) }
}

/// A command of an extension is hooked under its core name.
fn core_name(name: &CStr) -> &str {
    let name = name.to_str().unwrap_or_default();
    name.strip_suffix("KHR").unwrap_or(name)
}

unsafe extern "system" fn instance_address(instance: vk::Instance, name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: the name ends in NUL, and the instance is null only for a command that we hook.
    unsafe {
        match core_name(CStr::from_ptr(name)) {
            "vkGetInstanceProcAddr" => as_function(instance_address as Hook),
            "vkGetDeviceProcAddr" => as_function(device_address as Hook),
            core => match instance::hook(core) {
                Some(hook) => as_function(hook),
                None if instance == vk::Instance::null() => None,
                None => (instance::of(instance).next_address)(instance, name),
            },
        }
    }
}

unsafe extern "system" fn device_address(handle: vk::Device, name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: the device is live and the name ends in NUL.
    let (device, name) = unsafe { (device::of(handle), CStr::from_ptr(name)) };
    let core = core_name(name);
    if core == "vkGetDeviceProcAddr" {
        return as_function(device_address as Hook);
    }
    if let Some((extension, hook)) = semaphore::added(core).or_else(|| inline::added(core)) {
        return as_function(hook).filter(|_| device.extensions.iter().any(|enabled| enabled.as_c_str() == extension));
    }
    let next = device.next_command(name)?;
    let hook =
        [device::hook, memory::hook, semaphore::hook, inline::hook, counted::hook].iter().find_map(|find| find(core));
    hook.map_or(Some(next), as_function)
}

/// The structs of type `kind` in a `pNext` chain.
///
/// # Safety
/// `start` is null or leads a valid chain that outlives the iterator.
unsafe fn chained<T>(start: *const c_void, kind: vk::StructureType) -> impl Iterator<Item = *mut T> {
    let present = |link: *mut vk::BaseOutStructure<'static>| (!link.is_null()).then_some(link);
    // SAFETY: every struct of a chain starts with this header.
    let links =
        std::iter::successors(present(start.cast_mut().cast()), move |&link| present(unsafe { (*link).p_next }));
    // SAFETY: as above.
    links.filter(move |&link| unsafe { (*link).s_type } == kind).map(|link| link.cast())
}

/// # Safety
/// As for [`chained`].
unsafe fn find<'a, T: vk::TaggedStructure>(start: *const c_void) -> Option<&'a T> {
    // SAFETY: the caller's duty.
    unsafe { chained::<T>(start, T::STRUCTURE_TYPE).next().map(|found| &*found) }
}

/// # Safety
/// `start` points at `count` values, unless that is 0.
unsafe fn list<'a, T>(start: *const T, count: u32) -> &'a [T] {
    // SAFETY: the caller's duty.
    if count == 0 || start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, count as usize) } }
}

/// The loader's table, which a dispatchable handle shares with its parent.
///
/// # Safety
/// `handle` is a live dispatchable handle.
unsafe fn dispatch_key(handle: impl vk::Handle) -> usize {
    // SAFETY: such a handle points at the address of its table.
    unsafe { *(handle.as_raw() as *const usize) }
}

/// `VkLayerInstanceCreateInfo` and `VkLayerDeviceCreateInfo`.
#[repr(C)]
struct LoaderInfo {
    kind: vk::StructureType,
    next: *const c_void,
    function: u32,
    link: *const LayerLink,
}

/// In an instance's chain the second function is another, which we do not use.
#[repr(C)]
#[derive(Clone, Copy)]
struct LayerLink {
    next: *const LayerLink,
    instance_address: vk::PFN_vkGetInstanceProcAddr,
    device_address: Option<vk::PFN_vkGetDeviceProcAddr>,
}

/// Takes this layer's link from the loader's chain, leaving the next layer's in its place.
///
/// # Safety
/// `start` is the chain that the loader gave to a create call.
unsafe fn take_link(start: *const c_void, kind: vk::StructureType) -> Option<LayerLink> {
    // SAFETY: the loader's structs are writable, and function 0 holds a link.
    unsafe {
        let info = chained::<LoaderInfo>(start, kind).find(|&info| (*info).function == 0)?;
        let link = *(*info).link;
        (*info).link = link.next;
        Some(link)
    }
}
