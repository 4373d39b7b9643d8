//! Adds a link's requirements to a request for a device that someone else wrote.

use std::ffi::CStr;

use ash::vk::{self, TaggedStructure};

use super::{
    Requirements,
    features::{self, Chain},
};
use crate::ShaderFeatures;

/// The features that were turned on in the caller's structures, which are turned off again on drop.
struct Changed(Vec<*mut vk::Bool32>);

impl Changed {
    /// # Safety
    /// The feature can be written until this is dropped.
    unsafe fn turn_on(&mut self, feature: *mut vk::Bool32) {
        // SAFETY: the caller's promise.
        unsafe {
            if *feature == vk::FALSE {
                *feature = vk::TRUE;
                self.0.push(feature);
            }
        }
    }
}

impl Drop for Changed {
    fn drop(&mut self) {
        // SAFETY: as promised to `turn_on`.
        self.0.iter().for_each(|feature| unsafe { **feature = vk::FALSE });
    }
}

/// # Safety
/// The chain is valid.
unsafe fn find<T: TaggedStructure>(info: &vk::DeviceCreateInfo<'_>) -> Option<*mut T> {
    let mut node = info.p_next.cast::<vk::BaseOutStructure<'_>>().cast_mut();
    // SAFETY: each structure of a chain starts with its type and the next.
    unsafe {
        while !node.is_null() && (*node).s_type != T::STRUCTURE_TYPE {
            node = (*node).p_next;
        }
    }
    (!node.is_null()).then_some(node.cast())
}

impl Requirements {
    /// Calls `create` with `info` and all that is required, wherever `info`'s chain keeps each feature.
    ///
    /// What cannot go with `info` is taken out of these requirements, so they then describe the device.
    ///
    /// # Safety
    /// `info` is valid, and the structures of its chain can be written. They are as they were once this returns.
    pub unsafe fn merge<T>(
        &mut self,
        info: &vk::DeviceCreateInfo<'_>,
        create: impl FnOnce(&vk::DeviceCreateInfo<'_>) -> T,
    ) -> T {
        let (mut merged, mut chain, mut changed) = (*info, Chain::before(info.p_next), Changed(Vec::new()));
        // SAFETY: the caller's promise. What `merged` points to outlives the call of `create`.
        unsafe {
            let mut names = Vec::from_iter(
                (0..info.enabled_extension_count as usize).map(|index| *info.pp_enabled_extension_names.add(index)),
            );
            let has = |names: &[_], wanted: &CStr| names.iter().any(|name| CStr::from_ptr(*name) == wanted);
            self.features = self.offered;
            if has(&names, ash::ext::buffer_device_address::NAME) {
                self.features -= ShaderFeatures::ADDRESSES;
            }
            let wanted = || features::ALL.iter().filter(|feature| self.features.contains(feature.flag));
            for extension in wanted().filter_map(|feature| feature.extension) {
                self.extensions.extend((!self.extensions.contains(&extension)).then_some(extension));
            }
            for wanted in &self.extensions {
                names.extend((!has(&names, wanted)).then_some(wanted.as_ptr()));
            }

            let features = info.p_enabled_features.as_ref().copied().unwrap_or_default();
            let mut beside_chain = vk::PhysicalDeviceFeatures2::default().features(features);
            let core = find::<vk::PhysicalDeviceFeatures2<'_>>(info).unwrap_or_else(|| {
                let core = &raw mut beside_chain;
                merged.p_enabled_features = &raw const (*core).features;
                core
            });
            for feature in wanted().chain([&features::TIMELINES]) {
                changed.turn_on(if feature.is_core() { feature.single.within(core) } else { chain.place_of(feature) });
            }
            merged.p_next = chain.0;
            let made = create(&merged.enabled_extension_names(&names));
            drop(changed);
            made
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all() -> Requirements {
        let extensions = vec![ash::nvx::binary_import::NAME, ash::khr::external_memory_fd::NAME];
        let offered = ShaderFeatures::ADDRESSES | ShaderFeatures::WRITE_WITHOUT_FORMAT;
        Requirements { extensions, features: offered, offered }
    }

    #[test]
    fn features_are_turned_on_where_the_chain_keeps_them_and_then_off_again() {
        let (mut core, mut vulkan12) =
            (vk::PhysicalDeviceFeatures2::default(), vk::PhysicalDeviceVulkan12Features::default());
        let names = [ash::khr::external_memory_fd::NAME.as_ptr()];
        let info = vk::DeviceCreateInfo::default()
            .enabled_extension_names(&names)
            .push_next(&mut core)
            .push_next(&mut vulkan12);
        // SAFETY: the chain is of this function's own variables.
        unsafe {
            all().merge(&info, |merged| {
                assert!(
                    merged.enabled_extension_count == 2
                        && merged.p_enabled_features.is_null()
                        && merged.p_next == info.p_next
                );
                let vulkan12 = *find::<vk::PhysicalDeviceVulkan12Features<'_>>(merged).unwrap();
                let core = (*find::<vk::PhysicalDeviceFeatures2<'_>>(merged).unwrap()).features;
                let on = [
                    vulkan12.timeline_semaphore,
                    vulkan12.buffer_device_address,
                    core.shader_storage_image_write_without_format,
                ];
                assert_eq!(on, [vk::TRUE; 3]);
            })
        };
        assert_eq!(
            [vulkan12.timeline_semaphore, core.features.shader_storage_image_write_without_format],
            [vk::FALSE; 2]
        );
    }

    #[test]
    fn what_the_chain_lacks_is_added_unless_an_extension_rules_it_out() {
        let features = vk::PhysicalDeviceFeatures::default().depth_clamp(true);
        for names in [&[][..], &[ash::ext::buffer_device_address::NAME.as_ptr()]] {
            let (info, mut needs) =
                (vk::DeviceCreateInfo::default().enabled_features(&features).enabled_extension_names(names), all());
            // SAFETY: there is no chain.
            unsafe {
                needs.merge(&info, |merged| {
                    let core = *merged.p_enabled_features;
                    assert_eq!([core.depth_clamp, core.shader_storage_image_write_without_format], [vk::TRUE; 2]);
                    assert!(find::<vk::PhysicalDeviceTimelineSemaphoreFeatures<'_>>(merged).is_some());
                    assert_eq!(
                        find::<vk::PhysicalDeviceBufferDeviceAddressFeatures<'_>>(merged).is_some(),
                        names.is_empty()
                    );
                })
            };
            assert_eq!(needs.features.contains(ShaderFeatures::ADDRESSES), names.is_empty());
        }
    }

    #[test]
    fn every_feature_is_reached_whatever_the_chain_has() {
        let (mut vulkan11, mut vulkan13) =
            (vk::PhysicalDeviceVulkan11Features::default(), vk::PhysicalDeviceVulkan13Features::default());
        let bare = vk::DeviceCreateInfo::default();
        for info in [bare, bare.push_next(&mut vulkan11).push_next(&mut vulkan13)] {
            let mut needs = Requirements { offered: ShaderFeatures::all(), ..all() };
            // SAFETY: the chain is of this function's own variables.
            unsafe {
                needs.merge(&info, |merged| {
                    assert_eq!(ShaderFeatures::enabled_by(merged), ShaderFeatures::all());
                    let single = find::<vk::PhysicalDevice16BitStorageFeatures<'_>>(merged);
                    assert_eq!(single.is_some(), info.p_next.is_null());
                });
                assert!(ShaderFeatures::enabled_by(&info).is_empty());
            }
            assert!(needs.extensions().contains(&ash::khr::cooperative_matrix::NAME));
        }
    }
}
