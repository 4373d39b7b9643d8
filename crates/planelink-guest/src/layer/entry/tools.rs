//! Lists the layer as a tool, which is how `nvngx.dll` learns of the features that the layer has enabled under Wine.

use std::sync::Arc;

use ash::vk;
use planelink::ShaderFeatures;

use crate::layer::{
    instance::{INSTANCES, Instance},
    state::DEVICES,
};

/// The caller does not say which device it means, so only what all have counts.
fn enabled_on_all(instance: &Arc<Instance>, physical: vk::PhysicalDevice) -> Option<ShaderFeatures> {
    let all = DEVICES.all();
    let devices = all.iter().map(|state| &state.device);
    devices
        .filter(|device| Arc::ptr_eq(&device.instance, instance) && device.physical() == physical)
        .map(|device| device.enabled.as_ref().map_or(ShaderFeatures::empty(), |enabled| enabled.features))
        .reduce(ShaderFeatures::intersection)
}

pub unsafe extern "system" fn properties(
    physical: vk::PhysicalDevice,
    count: *mut u32,
    found: *mut vk::PhysicalDeviceToolProperties<'_>,
) -> vk::Result {
    // SAFETY: Vulkan's contract. It is handed out only where the next layer has it too.
    unsafe {
        let Some(instance) = INSTANCES.get(physical) else { return vk::Result::ERROR_UNKNOWN };
        let next = instance.raw.fp_v1_3().get_physical_device_tool_properties;
        let Some(features) = enabled_on_all(&instance, physical) else { return next(physical, count, found) };
        let mut rest = found;
        if !found.is_null() {
            if *count == 0 {
                return vk::Result::INCOMPLETE;
            }
            *found = vk::PhysicalDeviceToolProperties { p_next: (*found).p_next, ..features.as_tool() };
            (rest, *count) = (found.add(1), *count - 1);
        }
        let code = next(physical, count, rest);
        *count += 1;
        code
    }
}
