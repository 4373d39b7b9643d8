//! The application's device and queue.

use std::{
    any::Any,
    collections::HashMap,
    ffi::{CStr, CString, c_void},
    fmt,
    sync::{Arc, Mutex, Weak},
};

use ash::vk::{self, Handle};
use planelink_driver::SemaphoreKind;

use super::{
    ForeignQueue, HandleKind, Pass, QueueLock, Requirements, ShaderDevice, export,
    owned::Retiring,
    queue::{CurrentQueue, Queue},
    requirements::{INLINE_EXTENSIONS, identify},
};
use crate::{Error, GraphicsInfo, Result, ShaderFeatures, graphics::Abilities};

/// Lets the copy shader move whole 16-byte texels, and keeps most widths free of padding.
const PITCH_ALIGNMENT: u32 = 16;

/// Describes a device that the application created, and one of its queues.
pub struct DeviceDesc {
    pub(crate) instance: ash::Instance,
    pub(crate) physical: vk::PhysicalDevice,
    device: ash::Device,
    queue: vk::Queue,
    family: u32,
    extensions: Vec<CString>,
    features: ShaderFeatures,
    loader: Option<vk::PFN_vkGetInstanceProcAddr>,
    lock: Option<Arc<dyn QueueLock>>,
    pub(super) validated: Option<Arc<Mutex<vk::Queue>>>,
    pub(crate) foreign: Option<Arc<dyn ForeignQueue>>,
    /// Taking the lock waits for earlier submissions, and so can last as long as the queue is held up.
    pub(crate) lock_drains_queue: bool,
    /// Gives the queue, where its owner can swap it for another of the same family.
    pub(crate) current_queue: Option<CurrentQueue>,
    /// The owner of the commands that we record into would not bind its descriptor heaps again after our shader.
    pub(crate) keeps_heaps_bound: bool,
    owner: Option<Arc<dyn Any + Send + Sync>>,
}

impl DeviceDesc {
    /// A device of Vulkan 1.2 or later with timeline semaphores enabled, and so far nothing else.
    pub fn new(
        instance: &ash::Instance,
        physical: vk::PhysicalDevice,
        device: &ash::Device,
        queue: vk::Queue,
        family: u32,
    ) -> Self {
        Self {
            instance: instance.clone(),
            physical,
            device: device.clone(),
            queue,
            family,
            extensions: Vec::new(),
            features: ShaderFeatures::empty(),
            loader: None,
            lock: None,
            validated: None,
            foreign: None,
            lock_drains_queue: false,
            current_queue: None,
            keeps_heaps_bound: false,
            owner: None,
        }
    }

    /// The same from raw handles, for a caller with other Vulkan bindings.
    ///
    /// # Safety
    /// `get_instance_proc_addr` is `vkGetInstanceProcAddr`, and the handles are alive and belong together.
    pub unsafe fn from_raw(
        get_instance_proc_addr: *const c_void,
        instance: *mut c_void,
        physical: *mut c_void,
        device: *mut c_void,
        queue: *mut c_void,
        family: u32,
    ) -> Result<Self> {
        if get_instance_proc_addr.is_null() || [instance, physical, device, queue].iter().any(|handle| handle.is_null())
        {
            return Err(Error::invalid("a Vulkan handle, or vkGetInstanceProcAddr, is null"));
        }
        // SAFETY: the caller vouches for the function and the handles.
        let (instance, device, loader) = unsafe {
            let get_instance_proc_addr =
                std::mem::transmute::<*const c_void, vk::PFN_vkGetInstanceProcAddr>(get_instance_proc_addr);
            let instance =
                ash::Instance::load(&ash::StaticFn { get_instance_proc_addr }, Handle::from_raw(instance as u64));
            let device = ash::Device::load(instance.fp_v1_0(), Handle::from_raw(device as u64));
            (instance, device, get_instance_proc_addr)
        };
        Ok(Self::new(&instance, Handle::from_raw(physical as u64), &device, Handle::from_raw(queue as u64), family)
            .loader(loader))
    }

    /// Says that the device was created with all that `requirements` asked for.
    #[must_use]
    pub fn enabled(self, requirements: &Requirements) -> Self {
        self.extensions(requirements.extensions.iter().copied()).features(requirements.features)
    }

    /// Names features that are enabled. A shader can use only those.
    #[must_use]
    pub fn features(mut self, enabled: ShaderFeatures) -> Self {
        self.features |= enabled;
        self
    }

    /// The instance's `vkGetInstanceProcAddr`. Without it, shaders cannot have cooperative matrices.
    #[must_use]
    pub fn loader(mut self, get_instance_proc_addr: vk::PFN_vkGetInstanceProcAddr) -> Self {
        self.loader = Some(get_instance_proc_addr);
        self
    }

    /// Names device extensions that are enabled.
    #[must_use]
    pub fn extensions<'a>(mut self, names: impl IntoIterator<Item = &'a CStr>) -> Self {
        self.extensions.extend(names.into_iter().map(CStr::to_owned));
        self
    }

    /// Whether `bufferDeviceAddress` is enabled. Inline kernels and shader copies need it.
    #[must_use]
    pub fn buffer_device_address(mut self, enabled: bool) -> Self {
        self.features.set(ShaderFeatures::ADDRESSES, enabled);
        self
    }

    /// Whether `shaderStorageImageWriteWithoutFormat` is enabled. It lets a shader copy write BGRA.
    #[must_use]
    pub fn storage_write_without_format(mut self, enabled: bool) -> Self {
        self.features.set(ShaderFeatures::WRITE_WITHOUT_FORMAT, enabled);
        self
    }

    /// The lock under which the application submits to the queue, for use from several threads.
    #[must_use]
    pub fn queue_lock(mut self, lock: Arc<dyn QueueLock>) -> Self {
        self.lock = Some(lock);
        self
    }

    /// Something that keeps the device alive, to be dropped after the last of our objects.
    #[must_use]
    pub fn owner(mut self, owner: Arc<dyn Any + Send + Sync>) -> Self {
        self.owner = Some(owner);
        self
    }
}

/// The application's Vulkan device and one of its queues, borrowed.
#[derive(Clone)]
pub struct Device(pub(super) Arc<Gpu>);

pub(super) struct Gpu {
    pub instance: ash::Instance,
    pub physical: vk::PhysicalDevice,
    pub raw: ash::Device,
    pub queue: Queue,
    pub info: GraphicsInfo,
    pub abilities: Abilities,
    pub family: vk::QueueFamilyProperties,
    pub limits: vk::PhysicalDeviceLimits,
    pub largest_allocation: u64,
    pub memory_types: Vec<vk::MemoryPropertyFlags>,
    pub buffer_device_address: bool,
    pub shaders: ShaderDevice,
    /// Whether the link can record shaders, or why not.
    pub runs_shaders: Result<(), &'static str>,
    /// By the digest of their description.
    pub passes: Mutex<HashMap<String, Weak<Retiring<Pass>>>>,
    pub exporter: export::Exporter,
    pub binary_import: ash::nvx::binary_import::Device,
    pub view_handles: ash::nvx::image_view_handle::Device,
    owner: Option<Arc<dyn Any + Send + Sync>>,
}

impl Device {
    /// Borrows the device.
    ///
    /// # Safety
    /// - The description is true.
    /// - The device outlives this and all that is made from it.
    /// - Without a [`queue_lock`](DeviceDesc::queue_lock), no other thread uses the queue while one of those objects is
    ///   being created, dropped or called in a way that may submit.
    pub unsafe fn new(desc: DeviceDesc) -> Result<Self> {
        let DeviceDesc { instance, physical, device: raw, .. } = desc;
        // Calling a function that the device lacks would end the process.
        // SAFETY: the caller vouches for the handles.
        let has = |name: &CStr| unsafe { instance.get_device_proc_addr(raw.handle(), name.as_ptr()) }.is_some();
        if !has(c"vkGetSemaphoreCounterValue") {
            return Err(Error::unavailable(
                "the device lacks the functions of Vulkan 1.2; create its instance with an apiVersion of 1.2 or later",
            ));
        }
        let mut vulkan11 = vk::PhysicalDeviceMaintenance3Properties::default();
        let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut vulkan11);
        // SAFETY: the caller vouches for the handles, and the first query checks the version.
        let (info, families, memory) = unsafe {
            Requirements::query(&instance, physical)?;
            instance.get_physical_device_properties2(physical, &mut properties);
            let families = instance.get_physical_device_queue_family_properties(physical);
            (identify(&instance, physical)?, families, instance.get_physical_device_memory_properties(physical))
        };
        let family = families.get(desc.family as usize).copied();
        let family =
            family.filter(|family| family.queue_flags.intersects(vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE));
        let family =
            family.ok_or_else(|| Error::invalid(format!("{} is no graphics or compute queue family", desc.family)))?;

        let enabled = |name: &CStr| match desc.extensions.iter().any(|enabled| **enabled == *name) {
            true => Ok(()),
            false => Err(format!("{} is not enabled on {}", name.to_string_lossy(), info.name)),
        };
        let buffer_device_address = desc.features.contains(ShaderFeatures::ADDRESSES);
        let shader_copies = match (family.queue_flags.contains(vk::QueueFlags::COMPUTE), buffer_device_address) {
            (false, _) => Err("the queue cannot run compute shaders".to_owned()),
            (_, false) => Err("the bufferDeviceAddress feature is not enabled".to_owned()),
            _ => Ok(()),
        };
        let exporter = export::Exporter::new(&instance, physical, &raw);
        let semaphores = |kind| {
            export::reaches_semaphores()
                .and(enabled(export::SEMAPHORE_EXTENSION))
                .and_then(|()| exporter.can_export_semaphore(kind, HandleKind::default()))
        };
        let has_heaps = enabled(c"VK_EXT_descriptor_heap").is_ok();
        let unless = |holds, reason: &str| if holds { Err(reason.to_owned()) } else { Ok(()) };
        let abilities = Abilities {
            inline: INLINE_EXTENSIONS.into_iter().try_for_each(enabled).and(shader_copies.clone()),
            inline_images: unless(has_heaps, "VK_EXT_descriptor_heap is enabled, and changes the handles of images"),
            shader_copies: shader_copies.and(unless(
                has_heaps && desc.keeps_heaps_bound,
                "VK_EXT_descriptor_heap is enabled, and a copy shader would unbind the application's heaps",
            )),
            export_memory: exporter.can_export_memory(enabled(export::MEMORY_EXTENSION)),
            export_timelines: semaphores(SemaphoreKind::Timeline),
            export_binary_semaphores: semaphores(SemaphoreKind::Binary),
            timelines_are_fences: false,
            pitch_alignment: PITCH_ALIGNMENT,
        };
        let runs_shaders =
            match (family.queue_flags.contains(vk::QueueFlags::COMPUTE), has_heaps && desc.keeps_heaps_bound) {
                (false, _) => Err("the queue cannot run compute shaders"),
                (_, true) => {
                    Err("VK_EXT_descriptor_heap is enabled, and a shader would unbind the application's heaps")
                }
                _ => Ok(()),
            };
        // SAFETY: the caller vouches for the description.
        let shaders = unsafe { ShaderDevice::new(&instance, physical, &raw, desc.features, desc.loader) }?;
        let mut queue = Queue::new(&raw, desc.queue, desc.family, desc.lock)?;
        (queue.validated, queue.foreign, queue.current) = (desc.validated, desc.foreign, desc.current_queue);
        // Only an inline kernel is known to lose a device silently. A foreign queue takes no fence, synchronization
        // validation cannot take a wait beside another thread's submission, and a probe must not block its caller.
        let probes = abilities.inline.is_ok() && queue.foreign.is_none() && queue.validated.is_none();
        queue.loss.enabled = probes && !desc.lock_drains_queue;
        Ok(Self(Arc::new(Gpu {
            queue,
            info,
            abilities,
            family,
            limits: properties.properties.limits,
            largest_allocation: vulkan11.max_memory_allocation_size,
            memory_types: memory.memory_types_as_slice().iter().map(|kind| kind.property_flags).collect(),
            buffer_device_address,
            shaders,
            runs_shaders,
            passes: Mutex::default(),
            exporter,
            binary_import: ash::nvx::binary_import::Device::new(&instance, &raw),
            view_handles: ash::nvx::image_view_handle::Device::new(&instance, &raw),
            owner: desc.owner,
            instance,
            physical,
            raw,
        })))
    }

    /// What the device is.
    pub fn info(&self) -> &GraphicsInfo {
        &self.0.info
    }

    /// What a [`Pass`] on this device is made from.
    pub fn shaders(&self) -> &ShaderDevice {
        &self.0.shaders
    }

    /// Returns a progress value that follows all that has been submitted.
    #[cfg(feature = "wgpu31")]
    pub(crate) fn mark_progress(&self) -> Result<u64> {
        self.0.mark_progress()
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.0.info.name).finish()
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        if !self.shut_down() {
            std::mem::forget(self.owner.take());
        }
    }
}
