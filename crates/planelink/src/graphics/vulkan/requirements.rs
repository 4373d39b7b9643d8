//! What to enable when creating a device, and what a physical device is.

use std::ffi::CStr;

use ash::vk;
use planelink_driver::PciAddress;

use super::{error::Call, export, features};
use crate::{Error, GraphicsInfo, Result, ShaderFeatures};

pub(super) const INLINE_EXTENSIONS: [&CStr; 2] = [ash::nvx::binary_import::NAME, ash::nvx::image_view_handle::NAME];

/// The extensions and features that give a link every route that a physical device has, and its shaders all
/// that they can use.
///
/// The instance must be of Vulkan 1.2 or later. Only timeline semaphores are a must; without the rest, routes close
/// and networks are slower.
#[derive(Clone, Debug)]
pub struct Requirements {
    pub(super) extensions: Vec<&'static CStr>,
    /// Those that `enable` reaches, and after `merge` all that it has enabled.
    pub(super) features: ShaderFeatures,
    pub(super) offered: ShaderFeatures,
}

impl Requirements {
    /// Asks a physical device.
    ///
    /// # Safety
    /// `physical` belongs to `instance`, which is alive and of Vulkan 1.2 or later.
    pub unsafe fn query(instance: &ash::Instance, physical: vk::PhysicalDevice) -> Result<Self> {
        // SAFETY: the caller vouches for the handles, and the version is checked before features of 1.2 are asked for.
        let (extensions, offered) = unsafe {
            let properties = instance.get_physical_device_properties(physical);
            if properties.api_version < vk::API_VERSION_1_2 {
                let name = text(properties.device_name_as_c_str());
                return Err(Error::unavailable(format!("{name} does not have Vulkan 1.2; update its driver")));
            }
            let extensions = offered_extensions(instance, physical)?;
            let offered = features::offered(instance, physical, |name| has_extension(&extensions, name));
            (extensions, offered)
        };
        let wanted = [export::MEMORY_EXTENSION, export::SEMAPHORE_EXTENSION].into_iter().chain(INLINE_EXTENSIONS);
        let reached = features::ALL.iter().filter(|feature| feature.is_core() || feature.is_of_vulkan12());
        Ok(Self {
            extensions: wanted.filter(|name| has_extension(&extensions, name)).collect(),
            features: reached.map(|feature| feature.flag & offered).collect(),
            offered,
        })
    }

    /// Every feature of the device's that shaders can use. [`merge`](Self::merge) enables them all.
    pub fn shader_features(&self) -> ShaderFeatures {
        self.offered
    }

    /// The device extensions to enable.
    pub fn extensions(&self) -> &[&'static CStr] {
        &self.extensions
    }

    /// Turns on the features to enable that these two structures have, and leaves the others as they are.
    ///
    /// [`merge`](Self::merge) also reaches the rest, such as cooperative matrices.
    pub fn enable(
        &self,
        features: &mut vk::PhysicalDeviceFeatures,
        vulkan12: &mut vk::PhysicalDeviceVulkan12Features<'_>,
    ) {
        vulkan12.timeline_semaphore = vk::TRUE;
        let mut core = vk::PhysicalDeviceFeatures2::default().features(*features);
        for feature in features::ALL.iter().filter(|feature| self.features.contains(feature.flag)) {
            // SAFETY: each place is taken within a structure of its own type.
            unsafe {
                match feature.versioned {
                    Some(place) if feature.is_of_vulkan12() => *place.within(&raw mut *vulkan12) = vk::TRUE,
                    _ if feature.is_core() => *feature.single.within(&raw mut core) = vk::TRUE,
                    _ => {}
                }
            }
        }
        *features = core.features;
    }
}

pub(super) unsafe fn offered_extensions(
    instance: &ash::Instance,
    physical: vk::PhysicalDevice,
) -> Result<Vec<vk::ExtensionProperties>> {
    // SAFETY: the caller vouches for the handles.
    unsafe { instance.enumerate_device_extension_properties(physical) }.of("vkEnumerateDeviceExtensionProperties")
}

fn has_extension(offered: &[vk::ExtensionProperties], name: &CStr) -> bool {
    offered.iter().any(|extension| extension.extension_name_as_c_str() == Ok(name))
}

fn text<E>(name: Result<&CStr, E>) -> String {
    name.map(|name| name.to_string_lossy().into_owned()).unwrap_or_default()
}

/// # Safety
/// `physical` belongs to `instance`, and both have Vulkan 1.2.
pub(super) unsafe fn identify(instance: &ash::Instance, physical: vk::PhysicalDevice) -> Result<GraphicsInfo> {
    let mut ids = vk::PhysicalDeviceIDProperties::default();
    let mut driver = vk::PhysicalDeviceDriverProperties::default();
    let mut bus = vk::PhysicalDevicePCIBusInfoPropertiesEXT::default();
    // SAFETY: the caller vouches for the handles.
    let on_bus = has_extension(&unsafe { offered_extensions(instance, physical) }?, ash::ext::pci_bus_info::NAME);
    let mut chain = vk::PhysicalDeviceProperties2::default().push_next(&mut ids).push_next(&mut driver);
    if on_bus {
        chain = chain.push_next(&mut bus);
    }
    // SAFETY: as above, and the chain holds only what the device knows.
    unsafe { instance.get_physical_device_properties2(physical, &mut chain) };
    let properties = chain.properties;
    let (domain, device, function) = (bus.pci_domain, bus.pci_device, bus.pci_function);
    Ok(GraphicsInfo {
        name: text(properties.device_name_as_c_str()),
        driver: format!("{} {}", text(driver.driver_name_as_c_str()), text(driver.driver_info_as_c_str())),
        vendor: properties.vendor_id,
        uuid: Some(ids.device_uuid),
        luid: (ids.device_luid_valid == vk::TRUE).then_some(ids.device_luid),
        pci: on_bus.then_some(PciAddress { domain, bus: bus.pci_bus, device, function }),
        largest_side: properties.limits.max_image_dimension2_d,
    })
}
