//! An image of ours between a pass and the work, which the one knows by a view and the other as a texture.

use std::sync::Arc;

use ash::vk::{self, ImageUsageFlags as Usage};
use planelink::{
    Format,
    vulkan::{Texture, format_to_vk},
};

use super::{image::Image, passes::barrier, queue::Queue};
use crate::{layer::Objects, ngx::Fault};

pub struct Intermediate {
    pub texture: Texture,
    pub image: Image,
    _objects: Arc<std::sync::Mutex<Objects>>,
}

impl Intermediate {
    /// The work writes a result, and a pass reads it. With the others it is the reverse.
    pub fn new(queue: &Queue, format: Format, size: [u32; 2], is_result: bool) -> Result<Self, Fault> {
        let (device, format) = (&queue.shared.device, format_to_vk(format));
        let (mut objects, transfers) = (Objects::new(device), Usage::TRANSFER_SRC | Usage::TRANSFER_DST);
        let info = vk::ImageCreateInfo::default().format(format).usage(Usage::SAMPLED | Usage::STORAGE | transfers);
        // SAFETY: every GPU has this usage for the inputs' formats, and a result has that of the game's own output.
        // The objects outlive the texture, and the commands that give the image its layout.
        unsafe {
            let raw = objects.image(info, vk::Extent2D { width: size[0], height: size[1] })?;
            let image = Image::whole(raw, objects.view(raw, format)?, format, size);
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
