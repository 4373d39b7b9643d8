//! Vulkan textures and buffers.

use std::ffi::c_void;

use planelink::vulkan::{
    Buffer, BufferDesc, Device, SharedBufferDesc, Texture, TextureDesc,
    ash::vk::{self, Handle},
    format_from_vk, format_to_vk,
};

use super::{VkBuffer_T, VkImage_T, handle};
use crate::{
    boundary::{create, give, prefixed, read},
    device::{planelink_bool, planelink_device, planelink_resource},
    error::planelink_result,
    format::{format_of, planelink_format},
};

/// Describes one mip level of one layer of the application's 2D image, with one sample to a texel.
#[repr(C)]
pub struct planelink_vulkan_texture_desc {
    pub struct_size: usize,
    pub image: *mut VkImage_T,
    /// The `VkFormat` that it was created with.
    pub format: u32,
    /// The width of level 0.
    pub width: u32,
    /// The height of level 0.
    pub height: u32,
    /// The `VkImageUsageFlags` that it was created with.
    pub usage: u32,
    /// The `VkImageLayout` that a frame finds it in, which may be `UNDEFINED`.
    pub layout_before: u32,
    /// The `VkImageLayout` that a frame leaves it in. By default it is `layout_before`.
    pub layout_after: u32,
    pub mip_level: u32,
    pub layer: u32,
    /// It may be viewed as unsigned integers of its texel size, as `MUTABLE_FORMAT` with no format list allows.
    pub integer_views: planelink_bool,
    pub linear_tiling: planelink_bool,
}
prefixed!(planelink_vulkan_texture_desc);

/// Describes a texture to create for both sides.
#[repr(C)]
pub struct planelink_vulkan_shared_texture_desc {
    pub struct_size: usize,
    /// `VkImageUsageFlags`, besides transfer usage.
    pub usage: u64,
    pub format: planelink_format,
    pub width: u32,
    pub height: u32,
    /// The `VkImageLayout` that it is in from the start, and around each frame.
    pub layout: u32,
}
prefixed!(planelink_vulkan_shared_texture_desc);

/// Describes a range of one of the application's buffers.
#[repr(C)]
pub struct planelink_vulkan_buffer_desc {
    pub struct_size: usize,
    pub buffer: *mut VkBuffer_T,
    /// A multiple of 16.
    pub offset: u64,
    pub bytes: u64,
    /// The `VkBufferUsageFlags` that it was created with.
    pub usage: u32,
    /// The bytes from one row to the next. By default rows are as wide as the plane.
    pub pitch: u32,
}
prefixed!(planelink_vulkan_buffer_desc);

/// Describes a buffer to create for both sides.
#[repr(C)]
pub struct planelink_vulkan_shared_buffer_desc {
    pub struct_size: usize,
    pub bytes: u64,
    /// `VkBufferUsageFlags`, besides transfer and storage usage.
    pub usage: u64,
    /// The bytes from one row to the next. By default rows are as wide as the plane.
    pub pitch: u32,
    /// Puts it in mapped, coherent host memory instead of the GPU's own.
    pub host_visible: planelink_bool,
}
prefixed!(planelink_vulkan_shared_buffer_desc);

fn layout(raw: u32) -> vk::ImageLayout {
    vk::ImageLayout::from_raw(raw as i32)
}

/// Bits past the first 32 become ones that the library refuses.
fn narrow(usage: u64) -> u32 {
    usage.try_into().unwrap_or(u32::MAX)
}

/// The format for a `VkFormat`, or 0 if a plane cannot have it.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_vulkan_format_from_vk(format: u32) -> planelink_format {
    format_from_vk(vk::Format::from_raw(format as i32)).map_or(0, |format| format as u32)
}

/// The `VkFormat` for a format, or 0 if there is no such format.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_vulkan_format_to_vk(format: planelink_format) -> u32 {
    format_of(format).map_or(0, |format| format_to_vk(format).as_raw() as u32)
}

/// Wraps an image of the device's queue family, which must outlive the result and the frames that use it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_vulkan_wrap_texture(
    device: Option<&planelink_device>,
    desc: *const planelink_vulkan_texture_desc,
    texture: *mut *mut planelink_resource,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(texture, "texture", || {
            let (device, desc) = (planelink_device::of_api::<Device>(device)?, read(desc)?);
            let (format, usage) = (vk::Format::from_raw(desc.format as i32), vk::ImageUsageFlags::from_raw(desc.usage));
            let (extent, before) =
                (vk::Extent2D { width: desc.width, height: desc.height }, layout(desc.layout_before));
            let described = TextureDesc::new(handle(desc.image), format, extent, usage, before)
                .layouts(before, if desc.layout_after == 0 { before } else { layout(desc.layout_after) })
                .mip_level(desc.mip_level)
                .layer(desc.layer)
                .integer_views(desc.integer_views != 0)
                .linear_tiling(desc.linear_tiling != 0);
            Ok(planelink_resource::new(device.wrap_texture(described)?))
        })
    }
}

/// Creates a texture that the work uses in place, with no copy, on every `image` route.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_vulkan_shared_texture(
    device: Option<&planelink_device>,
    desc: *const planelink_vulkan_shared_texture_desc,
    texture: *mut *mut planelink_resource,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(texture, "texture", || {
            let (device, desc) = (planelink_device::of_api::<Device>(device)?, read(desc)?);
            let (format, usage) = (format_of(desc.format)?, vk::ImageUsageFlags::from_raw(narrow(desc.usage)));
            let shared = device.shared_texture(format, desc.width, desc.height, usage, layout(desc.layout))?;
            Ok(planelink_resource::new(shared))
        })
    }
}

/// Another handle to the same texture and cached views, with other `VkImageLayout`s before and after a frame.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_vulkan_texture_with_layouts(
    texture: Option<&planelink_resource>,
    before: u32,
    after: u32,
    other: *mut *mut planelink_resource,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(other, "other", || {
            let texture = planelink_resource::of_kind::<Texture>(texture, "texture")?;
            Ok(planelink_resource::new(texture.with_layouts(layout(before), layout(after))?))
        })
    }
}

/// A texture's `VkImage`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_vulkan_texture_raw(
    texture: Option<&planelink_resource>,
    image: *mut *mut VkImage_T,
) -> planelink_result {
    let raw = || Ok(planelink_resource::of_kind::<Texture>(texture, "texture")?.raw().as_raw() as *mut _);
    // SAFETY: the contract.
    unsafe { give(image, "image", raw) }
}

/// Wraps a buffer of the device's queue family, which must outlive the result and the frames that use it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_vulkan_wrap_buffer(
    device: Option<&planelink_device>,
    desc: *const planelink_vulkan_buffer_desc,
    buffer: *mut *mut planelink_resource,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(buffer, "buffer", || {
            let (device, desc) = (planelink_device::of_api::<Device>(device)?, read(desc)?);
            let usage = vk::BufferUsageFlags::from_raw(desc.usage);
            let described = BufferDesc::new(handle(desc.buffer), desc.offset, desc.bytes, usage);
            let described = if desc.pitch == 0 { described } else { described.pitch(desc.pitch) };
            Ok(planelink_resource::new(device.wrap_buffer(described)?))
        })
    }
}

/// Creates a buffer that the work uses in place, with no copy, on the `buffer` routes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_vulkan_shared_buffer(
    device: Option<&planelink_device>,
    desc: *const planelink_vulkan_shared_buffer_desc,
    buffer: *mut *mut planelink_resource,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(buffer, "buffer", || {
            let (device, desc) = (planelink_device::of_api::<Device>(device)?, read(desc)?);
            let usage = vk::BufferUsageFlags::from_raw(narrow(desc.usage));
            let described = SharedBufferDesc::new(desc.bytes).usage(usage).host_visible(desc.host_visible != 0);
            let described = if desc.pitch == 0 { described } else { described.pitch(desc.pitch) };
            Ok(planelink_resource::new(device.shared_buffer(described)?))
        })
    }
}

/// A buffer's `VkBuffer`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_vulkan_buffer_raw(
    buffer: Option<&planelink_resource>,
    raw: *mut *mut VkBuffer_T,
) -> planelink_result {
    let of_buffer = || Ok(planelink_resource::of_kind::<Buffer>(buffer, "buffer")?.raw().as_raw() as *mut _);
    // SAFETY: the contract.
    unsafe { give(raw, "raw", of_buffer) }
}

/// The mapping of a host-visible shared buffer, and otherwise null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_vulkan_buffer_mapped(
    buffer: Option<&planelink_resource>,
    mapped: *mut *mut c_void,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe { give(mapped, "mapped", || Ok(planelink_resource::of_kind::<Buffer>(buffer, "buffer")?.mapped().cast())) }
}
