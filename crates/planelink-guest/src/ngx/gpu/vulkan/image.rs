//! An image that a pass reads or writes: a view, and the layout that it rests in.

use std::{ffi::c_void, ptr::NonNull};

use ash::vk::{self, Handle, ImageLayout as Layout, ImageUsageFlags as Usage};
use planelink::vulkan::TextureDesc;

use crate::ngx::code::Code;

/// `NVSDK_NGX_Resource_VK`, with the member of its union that is for images.
#[repr(C)]
struct Resource {
    view: vk::ImageView,
    image: vk::Image,
    range: vk::ImageSubresourceRange,
    format: vk::Format,
    size: [u32; 2],
    /// 0 for an image, and 1 for a buffer.
    kind: u32,
    is_writable: u8,
}

#[derive(Clone)]
pub struct Image {
    /// That of the level in use.
    size: [u32; 2],
    pub(super) view: vk::ImageView,
    pub(super) layout: Layout,
    pub(super) raw: vk::Image,
    format: vk::Format,
    level: u32,
    layer: u32,
}

impl Image {
    /// # Safety
    /// It points to an `NVSDK_NGX_Resource_VK`.
    pub unsafe fn new(pointer: NonNull<c_void>, is_output: bool) -> Result<Self, (Code, &'static str)> {
        // SAFETY: the caller's promise.
        let Resource { view, image, range, format, size, kind, is_writable } = unsafe { pointer.cast().read() };
        if kind != 0 || view.is_null() || image.is_null() {
            return Err((Code::INVALID_PARAMETER, "is not an image with a view"));
        }
        if is_output && is_writable == 0 {
            return Err((Code::RW_FLAG_MISSING, "is not marked as writable"));
        }
        if format == vk::Format::UNDEFINED {
            return Err((Code::UNSUPPORTED_INPUT_FORMAT, "has no format"));
        }
        let layout = if is_output { Layout::GENERAL } else { Layout::SHADER_READ_ONLY_OPTIMAL };
        Ok(Self { size, view, layout, raw: image, format, level: range.base_mip_level, layer: range.base_array_layer })
    }

    /// All of a plain image in the general layout.
    ///
    /// # Safety
    /// The image and its view are as they are described.
    pub(super) unsafe fn whole(raw: vk::Image, view: vk::ImageView, format: vk::Format, size: [u32; 2]) -> Self {
        Self { size, view, layout: Layout::GENERAL, raw, format, level: 0, layer: 0 }
    }

    pub fn size(&self) -> [u32; 2] {
        self.size
    }

    pub(super) fn describe(&self, usage: Usage) -> TextureDesc {
        // The library wants the size of level 0, of which it takes only this level's.
        let [width, height] = self.size.map(|side| side.checked_shl(self.level).unwrap_or(0));
        TextureDesc::new(self.raw, self.format, vk::Extent2D { width, height }, usage, self.layout)
            .mip_level(self.level)
            .layer(self.layer)
    }
}
