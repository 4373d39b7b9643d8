//! The layer's place in the loader's chain. It serves one instance.

use std::{
    collections::HashMap,
    ffi::{CStr, c_char, c_void},
    mem::transmute,
    sync::{Mutex, OnceLock, RwLock},
};

use ash::vk::{self, Handle};

use crate::{refuses, swapchain};

pub struct Device {
    pub raw: ash::Device,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    pub first_queue: vk::Queue,
    /// Held for any use of a queue, since acquiring an image submits to one.
    pub families: Mutex<HashMap<vk::Queue, u32>>,
    next: vk::PFN_vkGetDeviceProcAddr,
}

static INSTANCE: OnceLock<(vk::Instance, vk::PFN_vkGetInstanceProcAddr)> = OnceLock::new();
static DEVICES: RwLock<Vec<(usize, &Device)>> = RwLock::new(Vec::new());

pub unsafe fn key(handle: impl Handle) -> *mut usize {
    handle.as_raw() as *mut usize
}

pub unsafe fn device(handle: impl Handle) -> &'static Device {
    let key = unsafe { *key(handle) };
    DEVICES.read().unwrap().iter().rev().find(|entry| entry.0 == key).unwrap().1
}

/// Takes the next layer off the loader's list, and returns its two functions.
unsafe fn advance(first: *const c_void, kind: vk::StructureType) -> [*const c_void; 2] {
    #[repr(C)]
    struct Node(vk::StructureType, *mut Node, i32, *const Link);
    #[repr(C)]
    struct Link(*const Link, [*const c_void; 2]);
    unsafe {
        let mut node = first.cast::<Node>().cast_mut();
        while (*node).0 != kind || (*node).2 != 0 {
            node = (*node).1;
        }
        let link = &*(*node).3;
        (*node).3 = link.0;
        link.1
    }
}

unsafe extern "system" fn create_instance(
    info: &vk::InstanceCreateInfo<'_>,
    allocator: *const c_void,
    made: *mut vk::Instance,
) -> vk::Result {
    unsafe {
        let next = transmute::<*const c_void, vk::PFN_vkGetInstanceProcAddr>(
            advance(info.p_next, vk::StructureType::LOADER_INSTANCE_CREATE_INFO)[0],
        );
        let create = transmute::<vk::PFN_vkVoidFunction, vk::PFN_vkCreateInstance>(next(
            Default::default(),
            c"vkCreateInstance".as_ptr(),
        ));
        let code = create(info, allocator.cast(), made);
        INSTANCE.set((*made, next)).expect("there is one instance");
        code
    }
}

unsafe extern "system" fn create_device(
    physical: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo<'_>,
    allocator: *const c_void,
    made: *mut vk::Device,
) -> vk::Result {
    unsafe {
        let next = transmute::<*const c_void, vk::PFN_vkGetDeviceProcAddr>(
            advance(info.p_next, vk::StructureType::LOADER_DEVICE_CREATE_INFO)[1],
        );
        if refuses("features") && info.enabled_extension_count > 1 {
            return vk::Result::ERROR_FEATURE_NOT_PRESENT;
        }
        let (handle, get_instance_proc_addr) = *INSTANCE.get().unwrap();
        let instance = ash::Instance::load(&ash::StaticFn { get_instance_proc_addr }, handle);
        if let Err(code) = (instance.fp_v1_0().create_device)(physical, info, allocator.cast(), made).result() {
            return code;
        }
        let raw = ash::Device::load_with(
            |name| transmute::<vk::PFN_vkVoidFunction, *const c_void>(next(*made, name.as_ptr())),
            *made,
        );
        let mut families = HashMap::new();
        let all = std::slice::from_raw_parts(info.p_queue_create_infos, info.queue_create_info_count as usize);
        for (family, index) in
            all.iter().flat_map(|family| (0..family.queue_count).map(|index| (family.queue_family_index, index)))
        {
            let queue = raw.get_device_queue(family, index);
            *key(queue) = *key(*made);
            families.insert(queue, family);
        }
        let (first_queue, memory) = (
            raw.get_device_queue(all[0].queue_family_index, 0),
            instance.get_physical_device_memory_properties(physical),
        );
        let device = Device { raw, memory, first_queue, families: Mutex::new(families), next };
        DEVICES.write().unwrap().push((*key(*made), Box::leak(Box::new(device))));
        vk::Result::SUCCESS
    }
}

unsafe extern "system" fn submit(
    queue: vk::Queue,
    count: u32,
    batches: *const vk::SubmitInfo<'_>,
    fence: vk::Fence,
) -> vk::Result {
    unsafe {
        let device = device(queue);
        let _turn = device.families.lock();
        (device.raw.fp_v1_0().queue_submit)(queue, count, batches, fence)
    }
}

unsafe fn intercepted(name: *const c_char) -> vk::PFN_vkVoidFunction {
    let function = match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"vkGetInstanceProcAddr" => instance_function as *const (),
        b"vkGetDeviceProcAddr" => device_function as *const (),
        b"vkCreateInstance" => create_instance as *const (),
        b"vkCreateDevice" => create_device as *const (),
        b"vkQueueSubmit" => submit as *const (),
        other => swapchain::function(other)?,
    };
    unsafe { transmute::<*const (), vk::PFN_vkVoidFunction>(function) }
}

unsafe extern "system" fn instance_function(instance: vk::Instance, name: *const c_char) -> vk::PFN_vkVoidFunction {
    unsafe { intercepted(name).or_else(|| INSTANCE.get()?.1(instance, name)) }
}

unsafe extern "system" fn device_function(handle: vk::Device, name: *const c_char) -> vk::PFN_vkVoidFunction {
    unsafe { intercepted(name).or_else(|| (device(handle).next)(handle, name)) }
}

#[repr(C)]
struct Terms(i32, *const c_void, u32, [*const (); 3]);

/// The stand-in drivers, which tests link too, have the usual name.
#[unsafe(no_mangle)]
extern "system" fn negotiate_test_display(terms: &mut Terms) -> vk::Result {
    (terms.2, terms.3) = (2, [instance_function as *const (), device_function as *const (), std::ptr::null()]);
    vk::Result::SUCCESS
}
