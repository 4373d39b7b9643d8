//! A Vulkan device of our own, for tools and tests.

use std::{
    ffi::{CStr, CString, c_char, c_void},
    sync::{Arc, Mutex},
};

use ash::vk;

use super::{
    Device, DeviceDesc, QueueLock, Requirements, Texture, error::Call, requirements::identify, texture::Creation,
};
use crate::{Error, Format, GraphicsInfo, Result};

type Listener = Box<dyn Fn(&str, &str) + Send + Sync>;

/// Chooses and opens a [`Headless`] device.
#[derive(Default)]
pub struct HeadlessBuilder {
    device: Option<usize>,
    uuid: Option<[u8; 16]>,
    layers: Vec<CString>,
    instance_extensions: Vec<CString>,
    device_extensions: Vec<CString>,
    listener: Option<Listener>,
}

impl HeadlessBuilder {
    /// Takes the device at this place in [`devices`](Self::devices).
    ///
    /// The default is the first whose name contains the environment variable `PLANELINK_DEVICE`, or else the first.
    #[must_use]
    pub fn device(mut self, index: usize) -> Self {
        self.device = Some(index);
        self
    }

    /// Runs under the Khronos validation layer, with synchronization validation. `listener` gets the ID and the text
    /// of each warning and error, and must not panic.
    #[must_use]
    pub fn validation(mut self, listener: impl Fn(&str, &str) + Send + Sync + 'static) -> Self {
        self.listener = Some(Box::new(listener));
        self
    }

    /// Enables an installed layer, below validation.
    ///
    /// # Safety
    /// The layer keeps Vulkan's rules, and reports no feature that the device lacks.
    #[must_use]
    pub unsafe fn layer(mut self, name: &CStr) -> Self {
        self.layers.push(name.to_owned());
        self
    }

    /// Enables an instance extension.
    ///
    /// # Safety
    /// The extensions that it depends on are enabled too, and none that it excludes.
    #[must_use]
    pub unsafe fn instance_extension(mut self, name: &CStr) -> Self {
        self.instance_extensions.push(name.to_owned());
        self
    }

    /// Enables a device extension besides those that a link wants.
    ///
    /// # Safety
    /// The extensions that it depends on are enabled too, and none that it excludes.
    #[must_use]
    pub unsafe fn device_extension(mut self, name: &CStr) -> Self {
        self.device_extensions.push(name.to_owned());
        self
    }

    /// The devices that have Vulkan 1.2: discrete GPUs first, and software renderers last.
    pub fn devices(mut self) -> Result<Vec<GraphicsInfo>> {
        Ok(self.create_instance()?.usable_devices()?.into_iter().map(|(_, _, info)| info).collect())
    }

    /// Opens the device, with all that a link wants enabled.
    pub fn open(mut self) -> Result<Headless> {
        let instance = self.create_instance()?;
        let mut devices = instance.usable_devices()?;
        let named = std::env::var("PLANELINK_DEVICE").unwrap_or_default().to_lowercase();
        let preferred = devices.iter().position(|(.., info)| self.uuid.is_some() && info.uuid == self.uuid);
        let index = preferred
            .or(self.device)
            .or_else(|| devices.iter().position(|(.., info)| info.name.to_lowercase().contains(&named)));
        let Some((physical, mut requirements, _)) =
            index.filter(|index| *index < devices.len()).map(|index| devices.remove(index))
        else {
            let names: Vec<_> = devices.iter().map(|(.., info)| &info.name).collect();
            return Err(Error::unavailable(match names.is_empty() {
                true => "there is no Vulkan 1.2 device; install a Vulkan driver (with no GPU, mesa-vulkan-drivers)"
                    .to_owned(),
                false => format!("the Vulkan device that was asked for is not among {names:?}"),
            }));
        };

        // SAFETY: the physical device is the instance's.
        let families = unsafe { instance.raw.get_physical_device_queue_family_properties(physical) };
        let with = |flags| families.iter().position(|family| family.queue_flags.contains(flags));
        let family = with(vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE).or(with(vk::QueueFlags::COMPUTE));
        let family = family.ok_or_else(|| Error::unavailable("the Vulkan device has no compute queue"))? as u32;
        let queues = [vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&[1.0])];
        let extensions = pointers([], &self.device_extensions);
        let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&extensions);
        // SAFETY: the device offers these features and this queue.
        let (raw, queue) = unsafe {
            let raw = requirements.merge(&info, |info| instance.raw.create_device(physical, info, None));
            let raw = raw.of("vkCreateDevice")?;
            let queue = raw.get_device_queue(family, 0);
            (raw, queue)
        };
        let owner = Arc::new(OwnDevice { raw, queue: Arc::new(Mutex::new(queue)), instance });
        let mut desc = DeviceDesc::new(&owner.instance.raw, physical, &owner.raw, queue, family)
            .enabled(&requirements)
            .loader(owner.instance.entry.static_fn().get_instance_proc_addr)
            .queue_lock(owner.queue.clone() as Arc<dyn QueueLock>)
            .owner(owner.clone());
        desc.validated = owner.instance.listener.is_some().then(|| owner.queue.clone());
        // SAFETY: the description is of the device just made, which its owner keeps alive.
        Ok(Headless { device: unsafe { Device::new(desc) }?, owner })
    }

    /// Opens the device for an OpenGL context that has this UUID.
    ///
    /// Destroying an instance of NVIDIA's driver can terminate the process's EGL display, and with it that context. So
    /// such a device stays for good, and serves again.
    pub fn open_beside_opengl(self, uuid: Option<[u8; 16]>) -> Result<Headless> {
        static KEPT: Mutex<Vec<Headless>> = Mutex::new(Vec::new());
        let added = self.layers.len() + self.instance_extensions.len() + self.device_extensions.len();
        let (is_plain, mut kept) = (added == 0 && self.listener.is_none(), crate::error::lock(&KEPT));
        if let Some(found) = kept.iter().find(|kept| is_plain && kept.device.info().uuid == uuid) {
            return Ok(found.clone());
        }
        let opened = Self { uuid, ..self }.open()?;
        match opened.device.info().driver.starts_with("NVIDIA") {
            true if is_plain && opened.device.info().uuid == uuid => kept.push(opened.clone()),
            true => std::mem::forget(opened.owner.clone()),
            false => {}
        }
        Ok(opened)
    }

    fn create_instance(&mut self) -> Result<OwnInstance> {
        // SAFETY: loading the system's Vulkan loader runs only its own initialisers.
        let entry = unsafe { ash::Entry::load() }.map_err(|error| {
            Error::unavailable(format!(
                "the Vulkan loader could not be loaded ({error}); install it (libvulkan1) and a driver"
            ))
        })?;
        let listener = self.listener.take().map(Box::new);
        let validating = listener.is_some();
        let layers = pointers(validating.then_some(c"VK_LAYER_KHRONOS_validation"), &self.layers);
        let wanted = [ash::ext::debug_utils::NAME, ash::ext::validation_features::NAME];
        let extensions = pointers(wanted.into_iter().filter(|_| validating), &self.instance_extensions);
        let application =
            vk::ApplicationInfo::default().application_name(c"planelink").api_version(vk::API_VERSION_1_2);
        let mut info = vk::InstanceCreateInfo::default()
            .application_info(&application)
            .enabled_layer_names(&layers)
            .enabled_extension_names(&extensions);
        let checks = [vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION];
        let mut features = vk::ValidationFeaturesEXT::default().enabled_validation_features(&checks);
        if validating {
            info = info.push_next(&mut features);
        }
        // SAFETY: the names outlive the call.
        let raw = unsafe { entry.create_instance(&info, None) }.of("vkCreateInstance")?;
        let mut instance = OwnInstance { entry, raw, messenger: vk::DebugUtilsMessengerEXT::null(), listener };
        if let Some(listener) = &instance.listener {
            use vk::{DebugUtilsMessageSeverityFlagsEXT as Severity, DebugUtilsMessageTypeFlagsEXT as Type};
            let info = vk::DebugUtilsMessengerCreateInfoEXT::default()
                .message_severity(Severity::WARNING | Severity::ERROR)
                .message_type(Type::VALIDATION | Type::PERFORMANCE)
                .pfn_user_callback(Some(forward_message))
                .user_data((&raw const **listener).cast_mut().cast());
            // SAFETY: the extension is enabled, and the boxed listener outlives the messenger.
            let messenger = unsafe { instance.debug_utils().create_debug_utils_messenger(&info, None) };
            instance.messenger = messenger.of("vkCreateDebugUtilsMessengerEXT")?;
        }
        Ok(instance)
    }
}

fn pointers<'a>(ours: impl IntoIterator<Item = &'a CStr>, theirs: &'a [CString]) -> Vec<*const c_char> {
    ours.into_iter().chain(theirs.iter().map(CString::as_c_str)).map(CStr::as_ptr).collect()
}

unsafe extern "system" fn forward_message(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    listener: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: the layer passes valid data, and the user data is the listener.
    let (texts, listener) =
        unsafe { ([(*data).message_id_name_as_c_str(), (*data).message_as_c_str()], &*listener.cast::<Listener>()) };
    let [id, message] = texts.map(|text| text.unwrap_or_default().to_string_lossy());
    listener(&id, &message);
    vk::FALSE
}

struct OwnInstance {
    entry: ash::Entry,
    raw: ash::Instance,
    messenger: vk::DebugUtilsMessengerEXT,
    listener: Option<Box<Listener>>,
}

impl OwnInstance {
    fn debug_utils(&self) -> ash::ext::debug_utils::Instance {
        ash::ext::debug_utils::Instance::new(&self.entry, &self.raw)
    }

    fn usable_devices(&self) -> Result<Vec<(vk::PhysicalDevice, Requirements, GraphicsInfo)>> {
        use vk::PhysicalDeviceType as Type;
        let order = [Type::DISCRETE_GPU, Type::INTEGRATED_GPU, Type::VIRTUAL_GPU, Type::OTHER, Type::CPU];
        // SAFETY: every physical device is this instance's, and only those of Vulkan 1.2 are identified.
        unsafe {
            let mut devices = match self.raw.enumerate_physical_devices() {
                Err(vk::Result::ERROR_INITIALIZATION_FAILED) => Vec::new(),
                other => other.of("vkEnumeratePhysicalDevices")?,
            };
            let properties = |device: &vk::PhysicalDevice| self.raw.get_physical_device_properties(*device);
            devices.retain(|device| properties(device).api_version >= vk::API_VERSION_1_2);
            devices.sort_by_key(|device| order.iter().position(|kind| *kind == properties(device).device_type));
            let describe = |device| Ok((device, Requirements::query(&self.raw, device)?, identify(&self.raw, device)?));
            devices.into_iter().map(describe).collect()
        }
    }
}

impl Drop for OwnInstance {
    fn drop(&mut self) {
        // SAFETY: the device, if there was one, is gone.
        unsafe {
            if self.messenger != vk::DebugUtilsMessengerEXT::null() {
                self.debug_utils().destroy_debug_utils_messenger(self.messenger, None);
            }
            self.raw.destroy_instance(None);
        }
    }
}

struct OwnDevice {
    raw: ash::Device,
    queue: Arc<Mutex<vk::Queue>>,
    instance: OwnInstance,
}

impl Drop for OwnDevice {
    fn drop(&mut self) {
        // SAFETY: it is dropped after the last of our objects, once the queue has finished.
        unsafe { self.raw.destroy_device(None) };
    }
}

/// A Vulkan instance, device and queue with no window. They live as long as anything made from them.
#[derive(Clone)]
pub struct Headless {
    device: Device,
    owner: Arc<OwnDevice>,
}

impl Headless {
    /// Starts choosing a device.
    pub fn builder() -> HeadlessBuilder {
        HeadlessBuilder::default()
    }

    /// The device, from which to make links and shared resources.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The loader.
    pub fn entry(&self) -> &ash::Entry {
        &self.owner.instance.entry
    }

    /// The `VkInstance`.
    pub fn instance(&self) -> &ash::Instance {
        &self.owner.instance.raw
    }

    /// The `VkPhysicalDevice`.
    pub fn physical_device(&self) -> vk::PhysicalDevice {
        self.device.0.physical
    }

    /// The `VkDevice`.
    pub fn raw_device(&self) -> &ash::Device {
        &self.owner.raw
    }

    /// The queue's family.
    pub fn queue_family(&self) -> u32 {
        self.device.0.queue.family
    }

    /// Lends the `VkQueue`, under its lock. Nothing of ours may submit within `submit`.
    pub fn with_queue<T>(&self, submit: impl FnOnce(vk::Queue) -> T) -> T {
        submit(*crate::error::lock(&self.owner.queue))
    }

    /// An ordinary texture of zeros in the `GENERAL` layout, with transfer usage, and sampled and storage usage where the
    /// format has them.
    pub fn texture(&self, format: Format, width: u32, height: u32) -> Result<Texture> {
        Texture::create(&self.device.0, Creation::for_shaders(&self.device.0, format, [width, height]))
    }

    /// The same, with [integer views](super::TextureDesc::integer_views), so that shaders use an exact plane in place.
    pub fn exact_texture(&self, format: Format, width: u32, height: u32) -> Result<Texture> {
        let creation = Creation::for_shaders(&self.device.0, format, [width, height]);
        Texture::create(&self.device.0, Creation { integer_views: !format.is_depth(), ..creation })
    }

    /// An ordinary texture, but exportable, so that it can take the `image+semaphore` and `image+worker` routes too.
    pub fn shared_texture(&self, format: Format, width: u32, height: u32) -> Result<Texture> {
        let Creation { usage, layout, .. } = Creation::for_shaders(&self.device.0, format, [width, height]);
        // SAFETY: every usage allows this layout, and only unsafe code can change it.
        unsafe { self.device.shared_texture(format, width, height, usage, layout) }
    }
}

impl std::fmt::Debug for Headless {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Headless").field(&self.device.info().name).finish()
    }
}
