//! A texture that another graphics API owns between frames.

use std::{sync::Arc, time::Duration};

use ash::vk::{self, FormatFeatureFlags as Feature, ImageLayout, ImageUsageFlags as Usage};

use super::{
    Device, HandleKind, Texture, barriers::Barriers, error::Call, image::Image, owned::Owned, texture::Creation,
};
use crate::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(60);

/// The commands that go around each frame. They can be pending several times at once.
pub(crate) struct ExternalUse {
    pub take: vk::CommandBuffer,
    pub give_back: vk::CommandBuffer,
    _pool: Owned<vk::CommandPool>,
    image: Arc<Image>,
}

impl Device {
    /// A texture in the `GENERAL` layout with all the usage that its format has, as OpenGL's import takes for granted.
    pub(crate) fn texture_for_any_use(
        &self,
        format: vk::Format,
        [width, height]: [u32; 2],
        shared: bool,
    ) -> Result<Texture> {
        if shared {
            self.0.abilities.export_memory.get().map_err(Error::unavailable)?;
        }
        let features = self.0.format_features(format, false);
        let mut usage = Usage::empty();
        for (feature, allowed) in [
            (Feature::SAMPLED_IMAGE, Usage::SAMPLED),
            (Feature::STORAGE_IMAGE, Usage::STORAGE),
            (Feature::COLOR_ATTACHMENT, Usage::COLOR_ATTACHMENT),
            (Feature::DEPTH_STENCIL_ATTACHMENT, Usage::DEPTH_STENCIL_ATTACHMENT),
        ] {
            usage |= if features.contains(feature) { allowed } else { Usage::empty() };
        }
        let (extent, export) = (vk::Extent2D { width, height }, shared.then_some(HandleKind::Native));
        let mut creation = Creation::new(format, extent, usage);
        creation.export = export;
        Texture::create(&self.0, creation)
    }
}

fn transfer(image: &Image, inward: bool) -> Barriers {
    let (mut barriers, mut families) = (Barriers::default(), [image.gpu.queue.family, vk::QUEUE_FAMILY_EXTERNAL]);
    families.rotate_left(inward.into());
    barriers.transfer_image(image, ImageLayout::GENERAL, ImageLayout::GENERAL, families);
    barriers
}

impl ExternalUse {
    /// Gives a new texture away, and waits until that is done.
    pub fn begin(texture: &Texture) -> Result<Self> {
        let (image, gpu) = (texture.image.clone(), &texture.image.gpu);
        let (_pool, commands) = gpu.command_buffers(2)?;
        let info = vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE);
        // SAFETY: each command buffer is open while it is recorded, and the result keeps the image alive.
        unsafe {
            for (commands, inward) in commands.iter().zip([true, false]) {
                gpu.raw.begin_command_buffer(*commands, &info).of("vkBeginCommandBuffer")?;
                transfer(&image, inward).flush(gpu, *commands);
                gpu.end(*commands)?;
            }
            gpu.wait_progress(gpu.run_once(|commands| transfer(&image, false).flush(gpu, commands))?, PATIENCE)?;
        }
        Ok(Self { take: commands[0], give_back: commands[1], _pool, image })
    }

    /// Takes the texture back for good. The other API has finished with it.
    pub fn end(self) -> Result<()> {
        let gpu = &self.image.gpu;
        // SAFETY: the commands are open, and the image is retired only after them.
        gpu.run_once(|commands| unsafe { transfer(&self.image, true).flush(gpu, commands) }).map(drop)
    }
}
