//! Moves a tool's data between the host and its textures and buffers.

use std::{sync::Arc, time::Duration};

use ash::vk::{self, ImageLayout};

use super::{
    Headless, barriers::Barriers, buffer::Range, image::Image, memory::OwnedBuffer, record::Way, texture::layouts_of,
};
use crate::{Error, Rect, Resource, Result, plan::Buffer, resource::Extent};

const READBACK_PATIENCE: Duration = Duration::from_secs(600);

/// Contents on their way to the host.
pub struct Readback {
    buffer: OwnedBuffer,
    progress: u64,
}

impl Readback {
    /// Waits for the queue to get there, and returns the rows with no padding.
    pub fn wait(self) -> Result<Vec<u8>> {
        self.buffer.raw.gpu.wait_progress(self.progress, READBACK_PATIENCE)?;
        // SAFETY: the mapping is this long, and the GPU has finished with it.
        Ok(unsafe { std::slice::from_raw_parts(self.buffer.mapped(), self.buffer.bytes as usize) }.to_vec())
    }
}

fn size_of_contents(resource: &Resource) -> u64 {
    match resource.facts().extent {
        Extent::Image { format, width, height } => {
            u64::from(width) * u64::from(height) * u64::from(format.texel_bytes())
        }
        Extent::Linear { bytes, .. } => bytes,
    }
}

impl Headless {
    /// Queues an upload of a whole texture, as rows with no padding, or of a whole buffer. It does not wait.
    ///
    /// A texture must be in its layout for before a frame, and stays so. Depth must be from 0 to 1.
    pub fn write(&self, resource: &impl AsRef<Resource>, contents: &[u8]) -> Result<()> {
        let (resource, wanted) = (resource.as_ref(), size_of_contents(resource.as_ref()));
        if contents.len() as u64 != wanted {
            return Err(Error::invalid(format!("the resource holds {wanted} bytes, not {}", contents.len())));
        }
        let in_range = |texel: &[u8; 4]| (0.0..=1.0).contains(&f32::from_le_bytes(*texel));
        if resource.facts().unit_range && !contents.as_chunks().0.iter().all(in_range) {
            return Err(Error::invalid("depth must be from 0 to 1"));
        }
        self.transfer(resource, &OwnedBuffer::holding(&self.device().0, contents)?, Way::Out).map(drop)
    }

    /// Queues a download of a whole texture or buffer.
    ///
    /// A texture must be in its layout for after a frame, and stays so.
    pub fn read(&self, resource: &impl AsRef<Resource>) -> Result<Readback> {
        let buffer = OwnedBuffer::on_host(&self.device().0, size_of_contents(resource.as_ref()))?;
        Ok(Readback { progress: self.transfer(resource.as_ref(), &buffer, Way::In)?, buffer })
    }

    fn transfer(&self, resource: &Resource, host: &OwnedBuffer, way: Way) -> Result<u64> {
        let (gpu, facts) = (&self.device().0, resource.facts());
        let (image, range) = (resource.object::<Arc<Image>>(), resource.object::<Arc<Range>>());
        let ours = image
            .map(|image| &image.gpu)
            .or(range.map(|range| &range.gpu))
            .is_some_and(|owner| Arc::ptr_eq(owner, gpu));
        let [before, after] = layouts_of(resource);
        let (allowed, resting, copying) = match way {
            Way::In => (facts.transfer_read, after, ImageLayout::TRANSFER_SRC_OPTIMAL),
            Way::Out => (
                facts.transfer_write && (image.is_none() || before != ImageLayout::UNDEFINED),
                before,
                ImageLayout::TRANSFER_DST_OPTIMAL,
            ),
        };
        if !ours || !allowed {
            return Err(Error::invalid(
                "the resource is another device's, lacks transfer usage, or has no defined layout",
            ));
        }
        gpu.collect(Duration::ZERO)?;
        let mut barriers = Barriers::default();
        barriers.host = true;
        // SAFETY: the host buffer is as large as the contents, and everything is retired only after the commands.
        gpu.run_once(|commands| unsafe {
            image.iter().for_each(|image| barriers.transition(image, resting, copying));
            barriers.flush(gpu, commands);
            if let Some(image) = image {
                let region = [image.region(Rect::new(0, 0, image.size[0], image.size[1]), 0)];
                match way {
                    Way::In => {
                        gpu.raw.cmd_copy_image_to_buffer(commands, image.desc.image, copying, *host.raw, &region)
                    }
                    Way::Out => {
                        gpu.raw.cmd_copy_buffer_to_image(commands, *host.raw, image.desc.image, copying, &region)
                    }
                }
                barriers.transition(image, copying, resting);
            } else if let Some(range) = range {
                let whole = vk::BufferCopy::default().size(range.bytes);
                match way {
                    Way::In => {
                        gpu.raw.cmd_copy_buffer(commands, range.raw, *host.raw, &[whole.src_offset(range.offset)])
                    }
                    Way::Out => {
                        gpu.raw.cmd_copy_buffer(commands, *host.raw, range.raw, &[whole.dst_offset(range.offset)])
                    }
                }
            }
            barriers.flush(gpu, commands);
        })
    }
}
