//! The game's images, and ours.

use std::{ffi::c_void, ptr::NonNull, sync::Arc};

use ash::vk::{self, Handle, ImageLayout as Layout, ImageUsageFlags as Usage};
use planelink::{
    Format,
    vulkan::{Texture, TextureDesc, format_to_vk},
};
use planelink_layer::Objects;

use super::{Queue, passes::barrier};
use crate::{Fault, code::Code};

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
    pub size: [u32; 2],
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

    pub(super) fn describe(&self, usage: Usage) -> TextureDesc {
        // The library wants the size of level 0, of which it takes only this level's.
        let [width, height] = self.size.map(|side| side.checked_shl(self.level).unwrap_or(0));
        TextureDesc::new(self.raw, self.format, vk::Extent2D { width, height }, usage, self.layout)
            .mip_level(self.level)
            .layer(self.layer)
    }
}

pub struct OwnImage {
    pub texture: Texture,
    pub image: Image,
    _objects: Arc<std::sync::Mutex<Objects>>,
}

impl OwnImage {
    /// The work writes a result, and a pass reads it. With the others it is the reverse.
    pub fn new(queue: &Queue, format: Format, size: [u32; 2], is_result: bool) -> Result<Self, Fault> {
        let (device, format, layout) = (&queue.device, format_to_vk(format), Layout::GENERAL);
        let (mut objects, transfers) = (Objects::new(device), Usage::TRANSFER_SRC | Usage::TRANSFER_DST);
        let info = vk::ImageCreateInfo::default().format(format).usage(Usage::SAMPLED | Usage::STORAGE | transfers);
        // SAFETY: every GPU has this usage for the inputs' formats, and a result has that of the game's own output.
        // The objects outlive the texture, and the commands that give the image its layout.
        unsafe {
            let raw = objects.image(device, info, vk::Extent2D { width: size[0], height: size[1] })?;
            let image = Image { size, view: objects.view(raw, format)?, layout, raw, format, level: 0, layer: 0 };
            let objects = Arc::new(std::sync::Mutex::new(objects));
            queue.run(|commands| {
                barrier(&device.raw, commands, Some(raw));
                Ok(objects.clone())
            })?;
            let usage = if is_result { Usage::STORAGE } else { Usage::SAMPLED };
            Ok(Self { texture: queue.gpu.wrap_texture(image.describe(usage | transfers))?, image, _objects: objects })
        }
    }
}
