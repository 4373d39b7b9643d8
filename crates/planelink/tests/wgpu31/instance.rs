//! A wgpu instance with layers of our choosing, which wgpu's own has no way to take.

use std::{
    ffi::{CStr, c_void},
    sync::{Arc, Mutex},
};

use planelink::{
    vulkan::ash::{self, vk},
    wgpu31::wgpu::{self, hal::vulkan::Instance},
};
use pollster::block_on;

pub type Messages = Mutex<Vec<String>>;

unsafe extern "system" fn hear(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    messages: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: the layer passes valid data, and the user data outlives the messenger.
    let (text, messages) = unsafe { ((*data).message_as_c_str(), &*messages.cast::<Messages>()) };
    messages.lock().unwrap().push(text.unwrap_or_default().to_string_lossy().into_owned());
    vk::FALSE
}

/// An instance under synchronization validation, with `below` beneath that. It holds `messages` until it is destroyed.
pub fn validated(below: Option<&CStr>, messages: Arc<Messages>) -> wgpu::Instance {
    use vk::{DebugUtilsMessageSeverityFlagsEXT as Severity, DebugUtilsMessageTypeFlagsEXT as Type};
    let (version, flags) = (vk::API_VERSION_1_3, wgpu::InstanceFlags::empty());
    // SAFETY: the instance is made as wgpu would make it, and is destroyed when wgpu has finished with it.
    unsafe {
        let entry = ash::Entry::load().unwrap();
        let extensions = Instance::desired_extensions(&entry, version, wgpu::InstanceFlags::DEBUG).unwrap();
        let names = extensions.iter().chain([&ash::ext::validation_features::NAME]);
        let names: Vec<_> = names.map(|name| name.as_ptr()).collect();
        let layers: Vec<_> = [c"VK_LAYER_KHRONOS_validation"].into_iter().chain(below).map(CStr::as_ptr).collect();
        let checks = [vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION];
        let mut features = vk::ValidationFeaturesEXT::default().enabled_validation_features(&checks);
        let application = vk::ApplicationInfo::default().api_version(version);
        let info = vk::InstanceCreateInfo::default().application_info(&application).push_next(&mut features);
        let raw =
            entry.create_instance(&info.enabled_layer_names(&layers).enabled_extension_names(&names), None).unwrap();

        let listener = vk::DebugUtilsMessengerCreateInfoEXT::default()
            .message_severity(Severity::WARNING | Severity::ERROR)
            .message_type(Type::VALIDATION)
            .pfn_user_callback(Some(hear))
            .user_data(Arc::as_ptr(&messages).cast_mut().cast());
        let (utils, kept) =
            (ash::ext::debug_utils::Instance::new(&entry, &raw), (entry.clone(), raw.clone(), messages));
        let messenger = utils.create_debug_utils_messenger(&listener, None).unwrap();
        let destroy = Box::new(move || {
            let (_entry, raw, _messages) = kept;
            utils.destroy_debug_utils_messenger(messenger, None);
            raw.destroy_instance(None);
        });
        let (budget, swapchain) = Default::default();
        let raw = Instance::from_raw(
            entry,
            raw,
            version,
            0,
            None,
            extensions,
            flags,
            budget,
            false,
            swapchain,
            None,
            Some(destroy),
        );
        wgpu::Instance::from_hal::<wgpu::hal::api::Vulkan>(raw.unwrap())
    }
}

pub fn on_vulkan(instance: &wgpu::Instance, driver: &str) -> wgpu::Adapter {
    let mut adapters = block_on(instance.enumerate_adapters(wgpu::Backends::VULKAN)).into_iter();
    adapters
        .find(|adapter| adapter.get_info().driver.contains(driver))
        .unwrap_or_else(|| panic!("there is no {driver} device"))
}

pub fn on_d3d12() -> wgpu::Adapter {
    let mut desc = wgpu::InstanceDescriptor::new_without_display_handle();
    (desc.backends, desc.flags) = (wgpu::Backends::DX12, wgpu::InstanceFlags::empty());
    block_on(wgpu::Instance::new(desc).request_adapter(&Default::default())).unwrap()
}
