//! A Vulkan layer that supplies headless surfaces and their swapchains, on any driver, and reports what they show.
//!
//! `PLANELINK_TEST_DISPLAY` names a folder. Its file `size` has every surface's size, as `64 48`. If its file `refuse`
//! has the word `storage`, a swapchain with that usage fails; if `features`, so does a device with more than one
//! extension. Unless it has a file `blind`, each frame that is presented goes to descriptor 0, as a [`Shown`].
//!
//! This crate is internal: only tests use it.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each block rests on the contract of its Vulkan function")]

#[cfg(unix)]
mod layer;
#[cfg(unix)]
mod swapchain;

use std::io::{self, Read};

use ash::vk;
use planelink::{Format, vulkan::format_from_vk};

/// The variable that names the folder.
pub const FOLDER: &str = "PLANELINK_TEST_DISPLAY";
/// The layer's name.
pub const LAYER: &str = "VK_LAYER_PLANELINK_test_display";

/// The layer's manifest, for a folder that has the library beside it as `display.so`.
pub fn manifest() -> String {
    let listed = |names: &[&str]| {
        Vec::from_iter(names.iter().map(|name| format!(r#"{{"name": "{name}", "spec_version": "1"}}"#))).join(",")
    };
    format!(
        r#"{{"file_format_version": "1.1.2", "layer": {{"name": "{LAYER}", "type": "GLOBAL", "library_path": "./display.so",
        "api_version": "1.4.0", "implementation_version": "1", "description": "",
        "functions": {{"vkNegotiateLoaderLayerInterfaceVersion": "negotiate_test_display"}},
        "instance_extensions": [{}], "device_extensions": [{}]}}}}"#,
        listed(&["VK_KHR_surface", "VK_EXT_headless_surface", "VK_EXT_swapchain_colorspace"]),
        listed(&["VK_KHR_swapchain"]),
    )
}

/// The colour that the player draws. Each channel is a whole number of 255ths.
pub fn pattern(frame: u32, x: u32, y: u32) -> [f32; 3] {
    [x * 7 + frame * 13, y * 5 + frame * 3, frame + frame / 256 * 37].map(|code| (code % 256) as f32 / 255.0)
}

/// The format that has a swapchain's stored values, and whether red and blue are the other way round in it.
pub fn stored(format: vk::Format) -> (Format, bool) {
    match format {
        vk::Format::R8G8B8A8_SRGB => (Format::Rgba8Unorm, false),
        vk::Format::B8G8R8A8_SRGB => (Format::Bgra8Unorm, false),
        vk::Format::A2R10G10B10_UNORM_PACK32 => (Format::Rgb10A2Unorm, true),
        other => (format_from_vk(other).expect("a known format"), false),
    }
}

/// A frame that was presented.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Shown {
    /// Surfaces count from 0, and so do each one's frames. One that the layer shows again keeps its number.
    pub surface: u32,
    pub number: u32,
    pub size: [u32; 2],
    format: vk::Format,
    bytes: Vec<u8>,
}

impl Shown {
    /// Reads the next.
    pub fn read(from: &mut impl Read) -> io::Result<Self> {
        let mut header = [[0; 4]; 5];
        from.read_exact(header.as_flattened_mut())?;
        let [surface, number, width, height, format] = header.map(u32::from_ne_bytes);
        let format = vk::Format::from_raw(format as i32);
        let mut bytes = vec![0; (width * height * stored(format).0.texel_bytes()) as usize];
        from.read_exact(&mut bytes)?;
        Ok(Self { surface, number, size: [width, height], format, bytes })
    }

    /// Red, green and blue, as they are stored.
    pub fn at(&self, x: u32, y: u32) -> [f32; 3] {
        let (format, is_swapped) = stored(self.format);
        let bytes = format.texel_bytes() as usize;
        let [red, green, blue, _] = format.decode(&self.bytes[(y * self.size[0] + x) as usize * bytes..][..bytes]);
        if is_swapped { [blue, green, red] } else { [red, green, blue] }
    }
}

/// A buffer that the host can read and write, with its memory and its mapping.
///
/// # Safety
/// The memory types are the device's.
pub unsafe fn host_buffer(
    device: &ash::Device,
    types: &vk::PhysicalDeviceMemoryProperties,
    bytes: u64,
) -> (vk::Buffer, vk::DeviceMemory, *mut u8) {
    let usage = vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST;
    let wanted = vk::MemoryPropertyFlags::HOST_COHERENT | vk::MemoryPropertyFlags::HOST_CACHED;
    unsafe {
        let buffer = device.create_buffer(&vk::BufferCreateInfo::default().size(bytes).usage(usage), None).unwrap();
        let memory = allocate(device, types, device.get_buffer_memory_requirements(buffer), wanted);
        device.bind_buffer_memory(buffer, memory, 0).unwrap();
        (buffer, memory, device.map_memory(memory, 0, bytes, Default::default()).unwrap().cast())
    }
}

unsafe fn allocate(
    device: &ash::Device,
    types: &vk::PhysicalDeviceMemoryProperties,
    needs: vk::MemoryRequirements,
    wanted: vk::MemoryPropertyFlags,
) -> vk::DeviceMemory {
    let allowed = (0..types.memory_type_count).filter(|index| needs.memory_type_bits >> index & 1 == 1);
    let best =
        allowed.max_by_key(|index| ((types.memory_types[*index as usize].property_flags & wanted).as_raw(), !index));
    let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(best.unwrap());
    unsafe { device.allocate_memory(&info, None) }.unwrap()
}

/// Takes an image from one layout to another, after all that came before.
///
/// # Safety
/// The command buffer is open, and the layouts are true.
pub unsafe fn change_layout(
    device: &ash::Device,
    commands: vk::CommandBuffer,
    image: vk::Image,
    [old, new]: [vk::ImageLayout; 2],
) {
    let (all, write) = (vk::PipelineStageFlags::ALL_COMMANDS, vk::AccessFlags::MEMORY_WRITE);
    let barrier =
        vk::ImageMemoryBarrier::default().image(image).subresource_range(WHOLE).old_layout(old).new_layout(new);
    let barrier = barrier.src_access_mask(write).dst_access_mask(write | vk::AccessFlags::MEMORY_READ);
    let barrier =
        barrier.src_queue_family_index(vk::QUEUE_FAMILY_IGNORED).dst_queue_family_index(vk::QUEUE_FAMILY_IGNORED);
    unsafe { device.cmd_pipeline_barrier(commands, all, all, Default::default(), &[], &[], &[barrier]) };
}

/// All of an image.
pub const WHOLE: vk::ImageSubresourceRange = vk::ImageSubresourceRange {
    aspect_mask: vk::ImageAspectFlags::COLOR,
    base_mip_level: 0,
    level_count: 1,
    base_array_layer: 0,
    layer_count: 1,
};

/// All of an image of this size, with no padding in the buffer.
pub fn region(size: vk::Extent2D) -> vk::BufferImageCopy {
    let layers = vk::ImageSubresourceLayers::default().aspect_mask(WHOLE.aspect_mask).layer_count(1);
    vk::BufferImageCopy::default().image_subresource(layers).image_extent(size.into())
}

fn setting(name: &str) -> Option<String> {
    std::fs::read_to_string(std::path::Path::new(&std::env::var_os(FOLDER)?).join(name)).ok()
}

fn refuses(word: &str) -> bool {
    setting("refuse").is_some_and(|words| words.contains(word))
}
