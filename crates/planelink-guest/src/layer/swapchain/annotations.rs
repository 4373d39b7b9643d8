//! What follows the work in a frame, when the user asks: saving it, the split view, and text.
//!
//! They are rare, so their commands are recorded for the one frame.

use std::{error::Error, num::NonZero, sync::Arc};

use ash::vk::{self, ImageLayout as Layout};

use super::{
    formats,
    painter::Painter,
    screenshot::Screenshot,
    text::TextBox,
    transfer::{Command, Recorder},
};
use crate::layer::objects::Objects;

pub struct Wanted {
    /// The swapchain's format, if the frame is to be saved.
    pub saved_as: Option<vk::Format>,
    pub is_split: bool,
    pub text: Option<Arc<TextBox>>,
}

/// Where a picture will be on the host, and its bytes.
struct Readback(vk::Extent2D, *const u8, usize);

// SAFETY: the memory is a buffer's, which any thread can read.
unsafe impl Send for Readback {}

/// To be kept until its commands have run.
pub struct Annotations {
    pub commands: vk::CommandBuffer,
    readbacks: Vec<Readback>,
    wanted: Wanted,
    _objects: Objects,
    _recorder: Arc<Recorder>,
}

impl Annotations {
    /// The commands find both images ready to present, and leave them so.
    ///
    /// # Safety
    /// The shown images have the usage for the transfers that are wanted, and the text was laid out for them.
    pub unsafe fn record(painter: &Painter, slot: usize, index: usize, wanted: Wanted) -> Result<Self, Box<dyn Error>> {
        let (from, to, mut objects) = (painter.from[slot], painter.to[index], Objects::new(&painter.queue.device));
        let change = |old, new| Command::Barrier(vec![(from.image, old, new), (to.image, old, new)]);
        let (mut list, mut readbacks) = (vec![change(Layout::PRESENT_SRC_KHR, Layout::GENERAL)], Vec::new());
        if let Some(stored) = wanted.saved_as.and_then(formats::of_planes) {
            for picture in [from, to] {
                let bytes = picture.size.width as usize * picture.size.height as usize * stored.texel_bytes() as usize;
                let (buffer, address) = objects.host_buffer(NonZero::new(bytes).ok_or("the picture is empty")?)?;
                list.extend([Command::Read(picture, buffer), Command::Barrier(Vec::new())]);
                readbacks.push(Readback(picture.size, address, bytes));
            }
        }
        if wanted.is_split {
            list.extend([Command::Fill { from, to, width: to.size.width.div_ceil(2) }, Command::Barrier(Vec::new())]);
        }
        list.extend(wanted.text.as_ref().map(|text| Command::Write(text.buffer, to.image, text.rect)));
        list.push(change(Layout::GENERAL, Layout::PRESENT_SRC_KHR));
        // SAFETY: the caller's promise. The result keeps all that the commands name, but for the images.
        let commands = unsafe {
            let pool = objects.command_pool(painter.queue.family, vk::CommandPoolCreateFlags::TRANSIENT)?;
            painter.recorder.record(&mut objects, pool, &list)?
        };
        Ok(Self { commands, readbacks, wanted, _objects: objects, _recorder: painter.recorder.clone() })
    }

    /// # Safety
    /// The commands have run.
    pub unsafe fn into_screenshot(self) -> Option<Screenshot> {
        let read = |Readback(size, address, bytes): &Readback| {
            // SAFETY: the buffers are alive, and nothing writes them any more.
            (*size, unsafe { std::slice::from_raw_parts(*address, *bytes) }.to_vec())
        };
        Some(Screenshot {
            format: self.wanted.saved_as?,
            pictures: self.readbacks.first_chunk::<2>()?.each_ref().map(read),
        })
    }
}
