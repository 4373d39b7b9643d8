//! A logical device, and what every hook does with one.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use ash::vk::{self, Handle};

use super::{Hook, dispatch_key, inline, instance, list, memory, semaphore, take_link};
use crate::faults::Injected;
use crate::machine::{MACHINE, lock};

/// Counts a call, and returns from the hook if the call is to fail.
macro_rules! enter {
    ($name:expr) => {
        if let Some(error) = $crate::layer::device::injected($name) {
            return error;
        }
    };
}

pub(super) struct Device {
    pub next: ash::Device,
    next_address: vk::PFN_vkGetDeviceProcAddr,
    next_commands: Mutex<BTreeMap<CString, vk::PFN_vkVoidFunction>>,
    pub extensions: Vec<CString>,
    /// Set by an inline kernel's fault.
    pub lost: AtomicBool,
    /// The waits on fences, going on now, that are long enough to see a silent loss.
    pub long_fence_waits: AtomicUsize,
    /// A wait on any other fence sees no silent loss.
    pub submitted_fences: Mutex<BTreeSet<vk::Fence>>,
    pub resources: Mutex<memory::Resources>,
    pub semaphores: Mutex<semaphore::Semaphores>,
    pub inline: inline::State,
}

static DEVICES: Mutex<BTreeMap<usize, Arc<Device>>> = Mutex::new(BTreeMap::new());

/// # Safety
/// `handle` is a live device, queue or command buffer.
pub(super) unsafe fn of(handle: impl Handle) -> Arc<Device> {
    // SAFETY: the caller's duty.
    lock(&DEVICES)[&unsafe { dispatch_key(handle) }].clone()
}

impl Device {
    /// Asks only once, which is while the loader creates the device. At any other time, loader 1.3.239 searches every
    /// device of the process with no lock against another thread that destroys one.
    pub(super) fn next_command(&self, name: &CStr) -> vk::PFN_vkVoidFunction {
        // SAFETY: the device is live, and the name ends in NUL.
        let ask = || unsafe { (self.next_address)(self.next.handle(), name.as_ptr()) };
        *lock(&self.next_commands).entry(name.to_owned()).or_insert_with(ask)
    }

    /// The next layer's command, under its core name or its extension's.
    ///
    /// # Safety
    /// `F` is the command's type, and the next layer has it.
    pub(super) unsafe fn command<F: Copy>(&self, name: &str) -> F {
        let address = |suffix: &str| self.next_command(&CString::new([name, suffix].concat()).ok()?);
        let function = address("").or_else(|| address("KHR")).expect("only commands that exist are hooked");
        // SAFETY: the caller's duty.
        unsafe { std::mem::transmute_copy(&function) }
    }

    pub(super) fn unless_lost(&self, result: vk::Result) -> vk::Result {
        if self.lost.load(Ordering::SeqCst) { vk::Result::ERROR_DEVICE_LOST } else { result }
    }
}

pub(super) fn injected(name: &'static str) -> Option<vk::Result> {
    MACHINE.enter(name, true).map(|how| match how {
        Injected::Usual => vk::Result::ERROR_OUT_OF_HOST_MEMORY,
        Injected::Code(code) => vk::Result::from_raw(code),
    })
}

pub(super) fn created(kind: &'static str, handle: u64) {
    let mut ledger = lock(&MACHINE.ledger);
    ledger.created += 1;
    ledger.vulkan_objects.insert((kind, handle));
}

/// Says whether there is anything to pass on to the driver.
pub(super) fn destroyed(kind: &'static str, handle: u64) -> bool {
    let was_live = lock(&MACHINE.ledger).vulkan_objects.remove(&(kind, handle));
    if !was_live && handle != 0 {
        MACHINE.violation(format!("{kind} {handle:#x} is destroyed, but is not live"));
    }
    was_live
}

pub(super) fn hook(name: &str) -> Option<Hook> {
    (name == "vkDestroyDevice").then_some(destroy as Hook)
}

/// The loader keeps extensions that the driver lacks away from it, so ours need no stripping.
pub(super) unsafe extern "system" fn create(
    physical: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    out: *mut vk::Device,
) -> vk::Result {
    enter!("vkCreateDevice");
    // SAFETY: the loader gave this chain, and the call is passed on as it came.
    unsafe {
        let link = take_link(info.p_next, vk::StructureType::LOADER_DEVICE_CREATE_INFO);
        let Some(next_address) = link.and_then(|link| link.device_address) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let result = (instance::of(physical).next.fp_v1_0().create_device)(physical, info, allocator, out);
        if result == vk::Result::SUCCESS {
            let load = |name: &CStr| next_address(*out, name.as_ptr()).map_or(std::ptr::null(), |f| f as _);
            let names = list(info.pp_enabled_extension_names, info.enabled_extension_count);
            let device = Device {
                next: ash::Device::load_with(load, *out),
                next_address,
                next_commands: Mutex::default(),
                extensions: names.iter().map(|&name| CStr::from_ptr(name).to_owned()).collect(),
                lost: AtomicBool::new(false),
                long_fence_waits: AtomicUsize::new(0),
                submitted_fences: Mutex::default(),
                resources: Mutex::default(),
                semaphores: Mutex::default(),
                inline: inline::State::default(),
            };
            lock(&DEVICES).insert(dispatch_key(*out), Arc::new(device));
            created("VkDevice", dispatch_key(*out) as u64);
        }
        result
    }
}

unsafe extern "system" fn destroy(handle: vk::Device, allocator: *const vk::AllocationCallbacks) {
    // SAFETY: the device is live and idle.
    unsafe {
        let key = dispatch_key(handle);
        let Some(device) = lock(&DEVICES).remove(&key) else { return };
        destroyed("VkDevice", key as u64);
        inline::finish(&device);
        semaphore::finish(&device);
        (device.next.fp_v1_0().destroy_device)(handle, allocator);
    }
}
