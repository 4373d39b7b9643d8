//! How planelink's layer tells the code above it which features it has enabled.
//!
//! Under Wine the layer is on the Linux side, and vkd3d-proton knows only what it asked for itself. That leaves out
//! cooperative matrices on most cards, and `pipelineRobustness`. Wine passes the list of tools through, so it goes there.

use std::ffi::CString;

use ash::vk;

use crate::ShaderFeatures;

/// A game's folder can hold a library of another release than the layer, so this form and the bits must stay.
const DESCRIPTION: &str = "Enables planelink's shader features 0x";
const MOST_TOOLS: usize = 16;

impl ShaderFeatures {
    /// What a layer adds to `vkGetPhysicalDeviceToolProperties` if it has enabled these on each device of a physical one.
    pub fn as_tool(self) -> vk::PhysicalDeviceToolProperties<'static> {
        let tool = vk::PhysicalDeviceToolProperties::default().purposes(vk::ToolPurposeFlags::ADDITIONAL_FEATURES);
        let description = CString::new(format!("{DESCRIPTION}{:x}", self.bits())).unwrap_or_default();
        tool.name(c"planelink").and_then(|tool| tool.description(&description)).unwrap_or(tool)
    }

    /// Those that a layer reports by [`as_tool`](Self::as_tool).
    ///
    /// # Safety
    /// `physical` belongs to `instance`, and both have Vulkan 1.3.
    pub unsafe fn enabled_by_layer(instance: &ash::Instance, physical: vk::PhysicalDevice) -> Self {
        let mut tools = [vk::PhysicalDeviceToolProperties::default(); MOST_TOOLS];
        let (list, mut count) = (instance.fp_v1_3().get_physical_device_tool_properties, MOST_TOOLS as u32);
        // SAFETY: the caller's promise, and there is room for that many. Those that it leaves alone describe nothing.
        let _ = unsafe { list(physical, &mut count, tools.as_mut_ptr()) };
        tools.iter().filter_map(Self::of_tool).collect()
    }

    fn of_tool(tool: &vk::PhysicalDeviceToolProperties<'_>) -> Option<Self> {
        let bits = tool.description_as_c_str().ok()?.to_str().ok()?.strip_prefix(DESCRIPTION)?;
        u32::from_str_radix(bits, 16).ok().map(Self::from_bits_truncate)
    }
}

#[test]
fn the_description_keeps_its_form_and_other_tools_say_nothing() {
    let features = ShaderFeatures::MATRICES | ShaderFeatures::ROBUSTNESS;
    let described = |text| ShaderFeatures::of_tool(&features.as_tool().description(text).unwrap());
    assert_eq!(ShaderFeatures::of_tool(&features.as_tool()), Some(features));
    assert_eq!(described(c"Enables planelink's shader features 0x80060000"), Some(features));
    assert_eq!(described(c"Khronos Validation Layer"), None);
}
