//! Memory types like a discrete GPU's, and where lavapipe keeps each buffer and image.
//!
//! Lavapipe has one memory type, which is all host memory. A buffer's device address is its host address, and every
//! image is laid out in rows.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::{Arc, Mutex};

use ash::vk::{self, Handle, MemoryPropertyFlags as Flags};

use super::device::{self, Device};
use super::{Export, Hook, counted, find, list};
use crate::image::Image;
use crate::ledger::FileId;
use crate::machine::{MACHINE, lock};
use crate::memory::{Allocation, Origin, Span};

type Pointer = *const c_void;

const HOST: u32 = Flags::HOST_VISIBLE.as_raw() | Flags::HOST_COHERENT.as_raw();

/// As on NVIDIA's cards, the first type is system memory that the host cannot even map.
const TYPES: [u32; 4] = [0, Flags::DEVICE_LOCAL.as_raw(), HOST, HOST | Flags::HOST_CACHED.as_raw()];
const ALL_TYPES: u32 = 0b1111;
const HOST_TYPES: u32 = 0b1100;

pub(super) fn properties() -> vk::PhysicalDeviceMemoryProperties {
    let heaps = [vk::MemoryHeapFlags::DEVICE_LOCAL, vk::MemoryHeapFlags::empty()];
    let types = TYPES.map(Flags::from_raw).map(|property_flags| vk::MemoryType {
        property_flags,
        heap_index: u32::from(!property_flags.contains(Flags::DEVICE_LOCAL)),
    });
    let heaps = heaps.map(|flags| vk::MemoryHeap { size: 8 << 30, flags });
    vk::PhysicalDeviceMemoryProperties::default().memory_types(&types).memory_heaps(&heaps)
}

/// What an importer must agree with.
pub(crate) struct ExportedMemory {
    pub size: usize,
    pub dedicated: bool,
    /// The images bound to it, by offset.
    pub images: Mutex<BTreeMap<usize, ImageLayout>>,
}

#[derive(Clone)]
pub(crate) struct ImageLayout {
    pub width: u32,
    pub height: u32,
    pub texel_size: usize,
    pub levels: Vec<vk::SubresourceLayout>,
}

struct Memory {
    span: Span,
    type_index: u32,
    export: Option<Arc<ExportedMemory>>,
}

struct KnownImage {
    format: vk::Format,
    usage: vk::ImageUsageFlags,
    extent: vk::Extent3D,
    levels: u32,
    bound: Option<(Span, usize, ImageLayout)>,
}

#[derive(Default)]
pub(super) struct Resources {
    memories: BTreeMap<u64, Memory>,
    images: BTreeMap<u64, KnownImage>,
}

impl Resources {
    /// The texels that a view shows, and what its image may be used for.
    pub(super) fn view(&self, info: &vk::ImageViewCreateInfo) -> Option<(Image, vk::ImageUsageFlags)> {
        let known = self.images.get(&info.image.as_raw())?;
        let (span, offset, layout) = known.bound.as_ref()?;
        let (level, layer) = (info.subresource_range.base_mip_level, info.subresource_range.base_array_layer);
        let rows = layout.levels.get(level as usize)?;
        let (width, height) = ((layout.width >> level).max(1), (layout.height >> level).max(1));
        let start = offset + (rows.offset + u64::from(layer) * rows.array_pitch) as usize;
        let (pitch, texel_size) = (rows.row_pitch as usize, layout.texel_size);
        let span = span.part(start, pitch * (height as usize - 1) + width as usize * texel_size).ok()?;
        Some((Image { span, pitch, format: info.format, width, height, texel_size }, known.usage))
    }
}

/// As lavapipe stores a texel, for the formats that a plane can have.
fn texel_size(format: vk::Format) -> Option<usize> {
    Some(match format.as_raw() {
        9..=15 => 1,
        16..=22 | 70..=76 | 124 => 2,
        37..=69 | 77..=83 | 98..=100 | 122 | 125 | 126 | 129 => 4,
        91..=97 | 101..=103 | 130 => 8,
        107..=109 => 16,
        _ => return None,
    })
}

pub(super) fn hook(name: &str) -> Option<Hook> {
    Some(match name {
        "vkAllocateMemory" => allocate as Hook,
        "vkFreeMemory" => free as Hook,
        "vkGetMemoryFd" => export as Hook,
        "vkGetMemoryHostPointerPropertiesEXT" => host_pointer_types as Hook,
        "vkGetBufferMemoryRequirements" => requirements::<false> as Hook,
        "vkGetImageMemoryRequirements" => requirements::<true> as Hook,
        "vkGetBufferMemoryRequirements2" => requirements2::<0> as Hook,
        "vkGetImageMemoryRequirements2" => requirements2::<1> as Hook,
        "vkGetDeviceBufferMemoryRequirements" => requirements2::<2> as Hook,
        "vkGetDeviceImageMemoryRequirements" => requirements2::<3> as Hook,
        "vkCreateImage" => create_image as Hook,
        "vkDestroyImage" => destroy_image as Hook,
        "vkBindImageMemory" => bind_image as Hook,
        "vkBindImageMemory2" => bind_images as Hook,
        _ => return None,
    })
}

unsafe extern "system" fn allocate(
    handle: vk::Device,
    info: &vk::MemoryAllocateInfo,
    allocator: Pointer,
    out: *mut u64,
) -> vk::Result {
    let plain = vk::MemoryAllocateInfo { memory_type_index: 0, ..*info };
    let size = info.allocation_size as usize;
    // SAFETY: only the type has changed. Lavapipe's mapping of an allocation lasts until it is freed, as does the span.
    unsafe {
        let result =
            counted::create("vkAllocateMemory", "VkDeviceMemory", handle, (&raw const plain).cast(), allocator, out);
        if result != vk::Result::SUCCESS {
            return result;
        }
        let (device, memory) = (device::of(handle), vk::DeviceMemory::from_raw(*out));
        let Ok(start) = device.next.map_memory(memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty()) else {
            return result;
        };
        device.next.unmap_memory(memory);
        let span = Span::borrowed(start as usize, size);
        let flags = find::<vk::MemoryAllocateFlagsInfo>(info.p_next).map(|info| info.flags).unwrap_or_default();
        if flags.contains(vk::MemoryAllocateFlags::DEVICE_ADDRESS) {
            MACHINE.memory.insert(Allocation {
                address: start as u64,
                origin: Origin::Vulkan,
                span: span.clone(),
                handle: 0,
            });
        }
        let dedicated = find::<vk::MemoryDedicatedAllocateInfo>(info.p_next)
            .is_some_and(|to| !to.image.is_null() || !to.buffer.is_null());
        let export = find::<vk::ExportMemoryAllocateInfo>(info.p_next)
            .map(|_| Arc::new(ExportedMemory { size, dedicated, images: Mutex::default() }));
        lock(&device.resources).memories.insert(*out, Memory { span, type_index: info.memory_type_index, export });
        result
    }
}

unsafe extern "system" fn free(handle: vk::Device, memory: u64, allocator: Pointer) {
    // SAFETY: the device is live.
    let known = lock(&unsafe { device::of(handle) }.resources).memories.remove(&memory);
    if let Some(Memory { span, .. }) = known {
        span.block.free();
        while let Some(found) = MACHINE.memory.overlapping(span.host_address() as u64, span.size() as u64) {
            if found.origin == Origin::Pinned {
                break;
            } else if found.origin == Origin::Registered {
                MACHINE.violation("vkFreeMemory: the memory is still registered with the compute driver".into());
            }
            MACHINE.memory.remove(found.address);
        }
    }
    // SAFETY: the call is passed on as it came.
    unsafe { counted::destroy("vkFreeMemory", "VkDeviceMemory", handle, memory, allocator) };
}

unsafe extern "system" fn export(handle: vk::Device, info: &vk::MemoryGetFdInfoKHR, out: *mut i32) -> vk::Result {
    enter!("vkGetMemoryFdKHR");
    // SAFETY: the call is passed on as it came, and gives a descriptor when it succeeds.
    let (device, fd) = unsafe {
        let device = device::of(handle);
        match device.command::<vk::PFN_vkGetMemoryFdKHR>("vkGetMemoryFd")(handle, info, out) {
            vk::Result::SUCCESS => (device, *out),
            error => return error,
        }
    };
    lock(&MACHINE.ledger).watch_descriptor(fd);
    let resources = lock(&device.resources);
    if let Some(Memory { export: Some(export), type_index, .. }) = resources.memories.get(&info.memory.as_raw()) {
        lock(&MACHINE.exports).extend(FileId::of(fd).map(|file| (file, Export::Memory(export.clone()))));
        let is_local = Flags::from_raw(TYPES[*type_index as usize]).contains(Flags::DEVICE_LOCAL);
        MACHINE.enter(if is_local { "export:device-local" } else { "export:system" }, false);
    }
    vk::Result::SUCCESS
}

unsafe extern "system" fn host_pointer_types(
    _: vk::Device,
    _: vk::ExternalMemoryHandleTypeFlags,
    _: Pointer,
    out: *mut vk::MemoryHostPointerPropertiesEXT,
) -> vk::Result {
    enter!("vkGetMemoryHostPointerPropertiesEXT");
    // SAFETY: `out` is there to be written.
    unsafe { (*out).memory_type_bits = HOST_TYPES };
    vk::Result::SUCCESS
}

unsafe extern "system" fn requirements<const IMAGE: bool>(
    handle: vk::Device,
    object: u64,
    out: *mut vk::MemoryRequirements,
) {
    let command = if IMAGE { "vkGetImageMemoryRequirements" } else { "vkGetBufferMemoryRequirements" };
    // SAFETY: the call is passed on as it came, and fills the struct in.
    unsafe {
        let next: unsafe extern "system" fn(vk::Device, u64, *mut vk::MemoryRequirements) =
            device::of(handle).command(command);
        next(handle, object, out);
        (*out).memory_type_bits = ALL_TYPES;
    }
}

unsafe extern "system" fn requirements2<const WHICH: usize>(handle: vk::Device, info: Pointer, out: *mut c_void) {
    const COMMANDS: [&str; 4] = [
        "vkGetBufferMemoryRequirements2",
        "vkGetImageMemoryRequirements2",
        "vkGetDeviceBufferMemoryRequirements",
        "vkGetDeviceImageMemoryRequirements",
    ];
    // SAFETY: the call is passed on as it came, and fills the struct in.
    unsafe {
        let next: unsafe extern "system" fn(vk::Device, Pointer, *mut c_void) =
            device::of(handle).command(COMMANDS[WHICH]);
        next(handle, info, out);
        (*out.cast::<vk::MemoryRequirements2>()).memory_requirements.memory_type_bits = ALL_TYPES;
    }
}

unsafe extern "system" fn create_image(
    handle: vk::Device,
    info: &vk::ImageCreateInfo,
    allocator: Pointer,
    out: *mut u64,
) -> vk::Result {
    // SAFETY: the call is passed on as it came.
    unsafe {
        let result =
            counted::create("vkCreateImage", "VkImage", handle, std::ptr::from_ref(info).cast(), allocator, out);
        if result == vk::Result::SUCCESS {
            let vk::ImageCreateInfo { format, usage, extent, mip_levels: levels, .. } = *info;
            lock(&device::of(handle).resources)
                .images
                .insert(*out, KnownImage { format, usage, extent, levels, bound: None });
        }
        result
    }
}

unsafe extern "system" fn destroy_image(handle: vk::Device, image: u64, allocator: Pointer) {
    // SAFETY: the call is passed on as it came.
    unsafe {
        lock(&device::of(handle).resources).images.remove(&image);
        counted::destroy("vkDestroyImage", "VkImage", handle, image, allocator);
    }
}

fn note_binding(device: &Device, image: vk::Image, memory: vk::DeviceMemory, offset: u64) -> Option<()> {
    let Resources { memories, images } = &mut *lock(&device.resources);
    let (known, memory) = (images.get_mut(&image.as_raw())?, memories.get(&memory.as_raw())?);
    let is_depth = known.format.as_raw() >= vk::Format::D16_UNORM.as_raw();
    let aspect_mask = if is_depth { vk::ImageAspectFlags::DEPTH } else { vk::ImageAspectFlags::COLOR };
    // SAFETY: the image is live and has this level. Lavapipe answers for optimal tiling too.
    let level = |mip_level| unsafe {
        device.next.get_image_subresource_layout(image, vk::ImageSubresource { aspect_mask, mip_level, array_layer: 0 })
    };
    let vk::Extent3D { width, height, .. } = known.extent;
    let texel_size = texel_size(known.format)?;
    let layout = ImageLayout { width, height, texel_size, levels: (0..known.levels).map(level).collect() };
    if let Some(export) = &memory.export {
        lock(&export.images).insert(offset as usize, layout.clone());
    }
    known.bound = Some((memory.span.clone(), offset as usize, layout));
    Some(())
}

unsafe extern "system" fn bind_image(
    handle: vk::Device,
    image: vk::Image,
    memory: vk::DeviceMemory,
    offset: u64,
) -> vk::Result {
    enter!("vkBindImageMemory");
    // SAFETY: the call is passed on as it came.
    unsafe {
        let device = device::of(handle);
        note_binding(&device, image, memory, offset);
        (device.next.fp_v1_0().bind_image_memory)(handle, image, memory, offset)
    }
}

unsafe extern "system" fn bind_images(
    handle: vk::Device,
    count: u32,
    infos: *const vk::BindImageMemoryInfo,
) -> vk::Result {
    enter!("vkBindImageMemory2");
    // SAFETY: the call is passed on as it came.
    unsafe {
        let device = device::of(handle);
        for info in list(infos, count) {
            note_binding(&device, info.image, info.memory, info.memory_offset);
        }
        device.command::<vk::PFN_vkBindImageMemory2>("vkBindImageMemory2")(handle, count, infos)
    }
}
