//! Where Vulkan keeps each of the [`ShaderFeatures`], so that one table serves to ask for them, enable them and find them.

use std::{ffi::CStr, mem::offset_of};

use ash::vk::{self, StructureType, TaggedStructure};

use crate::ShaderFeatures as Features;

/// A `VkBool32` in a structure of a device's chain.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub structure: StructureType,
    offset: usize,
}

pub(super) struct Feature {
    pub flag: Features,
    /// In the structure that has it alone, or with its kin. That of core features is `VkPhysicalDeviceFeatures2`.
    pub single: Place,
    /// In the structure of a Vulkan version, which must not be in one chain with the other.
    pub versioned: Option<Place>,
    pub extension: Option<&'static CStr>,
}

macro_rules! place {
    ($structure:ident, $($field:ident).+) => {
        Place { structure: vk::$structure::STRUCTURE_TYPE, offset: offset_of!(vk::$structure<'_>, $($field).+) }
    };
}

macro_rules! feature {
    ($flag:expr, $field:ident) => {
        Feature {
            flag: $flag,
            single: place!(PhysicalDeviceFeatures2, features.$field),
            versioned: None,
            extension: None,
        }
    };
    ($flag:expr, $field:ident, $single:ident, $versioned:ident) => {
        Feature {
            flag: $flag,
            single: place!($single, $field),
            versioned: Some(place!($versioned, $field)),
            extension: None,
        }
    };
}

/// It is no feature of shaders, but a link needs it.
pub(super) const TIMELINES: Feature = feature!(
    Features::empty(),
    timeline_semaphore,
    PhysicalDeviceTimelineSemaphoreFeatures,
    PhysicalDeviceVulkan12Features
);

/// ash does not have `VkPhysicalDeviceVulkan14Features`, of which this is the nineteenth.
const ROBUSTNESS_IN_VULKAN14: Place = Place {
    structure: StructureType::from_raw(55),
    offset: size_of::<vk::BaseOutStructure<'_>>() + 18 * size_of::<vk::Bool32>(),
};

#[rustfmt::skip]
pub(super) const ALL: [Feature; 20] = [
    feature!(Features::WRITE_WITHOUT_FORMAT, shader_storage_image_write_without_format),
    feature!(Features::READ_WITHOUT_FORMAT, shader_storage_image_read_without_format),
    feature!(Features::GATHER_OFFSETS, shader_image_gather_extended),
    feature!(Features::FLOAT64, shader_float64),
    feature!(Features::INT16, shader_int16),
    feature!(Features::INT64, shader_int64),
    feature!(Features::STORAGE16, storage_buffer16_bit_access, PhysicalDevice16BitStorageFeatures, PhysicalDeviceVulkan11Features),
    feature!(Features::ADDRESSES, buffer_device_address, PhysicalDeviceBufferDeviceAddressFeatures, PhysicalDeviceVulkan12Features),
    feature!(Features::FLOAT16, shader_float16, PhysicalDeviceShaderFloat16Int8Features, PhysicalDeviceVulkan12Features),
    feature!(Features::INT8, shader_int8, PhysicalDeviceShaderFloat16Int8Features, PhysicalDeviceVulkan12Features),
    feature!(Features::STORAGE8, storage_buffer8_bit_access, PhysicalDevice8BitStorageFeatures, PhysicalDeviceVulkan12Features),
    feature!(Features::SCALAR_LAYOUT, scalar_block_layout, PhysicalDeviceScalarBlockLayoutFeatures, PhysicalDeviceVulkan12Features),
    feature!(Features::SUBGROUP_TYPES, shader_subgroup_extended_types, PhysicalDeviceShaderSubgroupExtendedTypesFeatures, PhysicalDeviceVulkan12Features),
    feature!(Features::MEMORY_MODEL, vulkan_memory_model, PhysicalDeviceVulkanMemoryModelFeatures, PhysicalDeviceVulkan12Features),
    feature!(Features::DEVICE_SCOPE, vulkan_memory_model_device_scope, PhysicalDeviceVulkanMemoryModelFeatures, PhysicalDeviceVulkan12Features),
    Feature {
        extension: Some(ash::ext::subgroup_size_control::NAME),
        ..feature!(Features::SUBGROUP_SIZE, subgroup_size_control, PhysicalDeviceSubgroupSizeControlFeatures, PhysicalDeviceVulkan13Features)
    },
    Feature {
        extension: Some(ash::ext::subgroup_size_control::NAME),
        ..feature!(Features::FULL_SUBGROUPS, compute_full_subgroups, PhysicalDeviceSubgroupSizeControlFeatures, PhysicalDeviceVulkan13Features)
    },
    Feature {
        extension: Some(ash::khr::shader_integer_dot_product::NAME),
        ..feature!(Features::INTEGER_DOT, shader_integer_dot_product, PhysicalDeviceShaderIntegerDotProductFeatures, PhysicalDeviceVulkan13Features)
    },
    Feature {
        flag: Features::MATRICES,
        single: place!(PhysicalDeviceCooperativeMatrixFeaturesKHR, cooperative_matrix),
        versioned: None,
        extension: Some(ash::khr::cooperative_matrix::NAME),
    },
    Feature {
        flag: Features::ROBUSTNESS,
        single: place!(PhysicalDevicePipelineRobustnessFeaturesEXT, pipeline_robustness),
        versioned: Some(ROBUSTNESS_IN_VULKAN14),
        extension: Some(ash::ext::pipeline_robustness::NAME),
    },
];

impl Place {
    /// # Safety
    /// `structure` is of this place's type.
    pub unsafe fn within<T>(self, structure: *mut T) -> *mut vk::Bool32 {
        // SAFETY: the offset is that of one of its fields.
        unsafe { structure.byte_add(self.offset) }.cast()
    }

    /// # Safety
    /// `chain` is null or valid.
    pub unsafe fn in_chain(self, chain: *const std::ffi::c_void) -> Option<*mut vk::Bool32> {
        let mut node = chain.cast::<vk::BaseOutStructure<'_>>().cast_mut();
        // SAFETY: each structure of a chain starts with its type and the next.
        unsafe {
            while !node.is_null() && (*node).s_type != self.structure {
                node = (*node).p_next;
            }
            (!node.is_null()).then(|| self.within(node))
        }
    }
}

impl Feature {
    /// # Safety
    /// `chain` is null or valid.
    pub unsafe fn in_chain(&self, chain: *const std::ffi::c_void) -> Option<*mut vk::Bool32> {
        // SAFETY: the caller's promise.
        self.versioned.into_iter().chain([self.single]).find_map(|place| unsafe { place.in_chain(chain) })
    }

    pub fn is_of_vulkan12(&self) -> bool {
        self.versioned.is_some_and(|place| place.structure == StructureType::PHYSICAL_DEVICE_VULKAN_1_2_FEATURES)
    }

    pub fn is_core(&self) -> bool {
        self.single.structure == StructureType::PHYSICAL_DEVICE_FEATURES_2
    }
}

/// Room for any structure of single features.
#[repr(C)]
pub(super) struct Node {
    head: vk::BaseOutStructure<'static>,
    features: [vk::Bool32; 8],
}

/// Structures of ours in front of a chain. Each is boxed, so that it stays where the chain points.
#[allow(clippy::vec_box)]
pub(super) struct Chain(pub *const std::ffi::c_void, Vec<Box<Node>>);

impl Chain {
    pub fn before(rest: *const std::ffi::c_void) -> Self {
        Self(rest, Vec::new())
    }

    /// Finds the place of a feature that is not core, and adds a structure for it if there is none.
    ///
    /// # Safety
    /// The rest of the chain is valid.
    pub unsafe fn place_of(&mut self, feature: &Feature) -> *mut vk::Bool32 {
        // SAFETY: the caller's promise, and a node has room for the structure that it is given the type of.
        unsafe {
            feature.in_chain(self.0).unwrap_or_else(|| {
                let (s_type, p_next) = (feature.single.structure, self.0.cast_mut().cast());
                let head = vk::BaseOutStructure { s_type, p_next, ..Default::default() };
                let node: *mut Node = &raw mut **self.1.push_mut(Box::new(Node { head, features: [vk::FALSE; 8] }));
                self.0 = node.cast_const().cast();
                feature.single.within(node)
            })
        }
    }
}

/// The features that are on in `core` and the chain behind it.
///
/// # Safety
/// The chain is valid.
pub(crate) unsafe fn turned_on(core: &vk::PhysicalDeviceFeatures2<'_>) -> Features {
    // SAFETY: the caller's promise, and nothing is written.
    let is_on = |feature: &&Feature| unsafe {
        feature.in_chain(std::ptr::from_ref(core).cast()).is_some_and(|place| *place != vk::FALSE)
    };
    ALL.iter().filter(is_on).map(|feature| feature.flag).collect()
}

/// The features that a physical device has.
///
/// # Safety
/// `physical` belongs to `instance`, and both have Vulkan 1.2. `has` tells the device's extensions.
pub(super) unsafe fn offered(
    instance: &ash::Instance,
    physical: vk::PhysicalDevice,
    has: impl Fn(&CStr) -> bool,
) -> Features {
    let mut chain = Chain::before(std::ptr::null());
    // SAFETY: the caller's promise, and the chain holds only what the device knows.
    let mut found = unsafe {
        for feature in ALL.iter().filter(|feature| !feature.is_core() && feature.extension.is_none_or(&has)) {
            chain.place_of(feature);
        }
        let mut all = vk::PhysicalDeviceFeatures2 { p_next: chain.0.cast_mut(), ..Default::default() };
        instance.get_physical_device_features2(physical, &mut all);
        turned_on(&all)
    };
    // With the memory model alone, the application's own shaders could no longer have the device's scope.
    if !found.contains(Features::DEVICE_SCOPE) {
        found -= Features::MEMORY_MODEL | Features::MATRICES;
    }
    found
}

impl Features {
    /// Those that a device is created with.
    ///
    /// # Safety
    /// `info` is valid.
    pub unsafe fn enabled_by(info: &vk::DeviceCreateInfo<'_>) -> Self {
        // SAFETY: the caller's promise. Core features are in the chain or beside it, and never in both.
        unsafe {
            let core = info.p_enabled_features.as_ref();
            let chained = ALL[0].in_chain(info.p_next).map(|place| place.byte_sub(ALL[0].single.offset));
            let chained = chained.map(|start| (*start.cast::<vk::PhysicalDeviceFeatures2<'_>>()).features);
            let features = core.copied().or(chained).unwrap_or_default();
            turned_on(&vk::PhysicalDeviceFeatures2 { features, p_next: info.p_next.cast_mut(), ..Default::default() })
        }
    }
}
