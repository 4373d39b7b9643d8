//! What one swapchain's frames need on one queue: the work's two images, command buffers, semaphores and fences.
//!
//! All is made once for each image, so a present only submits. Every submission has a fence, which is never waited for
//! but to learn when all this can be destroyed.

use std::{collections::VecDeque, error::Error, sync::Arc};

use ash::{
    prelude::VkResult,
    vk::{self, ImageLayout as Layout, ImageUsageFlags as Usage},
};
use planelink::{
    Format,
    vulkan::{Texture, TextureDesc, format_to_vk},
};

use super::{
    formats::{for_shader, undecoded},
    images::Images,
    transfer::{Command, CopyMethod, Picture, Recorder},
};
use crate::layer::{objects::Objects, queue::Queue};

const PATIENCE_NS: u64 = 5_000_000_000;

pub struct FrameResources {
    pub planes: Option<Planes>,
    queue: Arc<Queue>,
    images: Images,
    /// By the index of an image.
    pub frames: Vec<Frame>,
    /// Those of our submissions, the oldest first.
    fences: VecDeque<vk::Fence>,
    spare_fence: Option<vk::Fence>,
    recorder: Recorder,
    objects: Objects,
}

/// A semaphore of an image is free again once that image has been acquired again.
#[derive(Clone, Copy)]
pub struct Frame {
    drawn: Picture,
    shown: Picture,
    /// Carries the order of the presenting queue over to ours.
    pub handed: vk::Semaphore,
    pub finished: vk::Semaphore,
    /// Shows the frame with no work, which only a scaled one needs.
    pub plain: vk::CommandBuffer,
}

pub struct Planes {
    pub colour: Texture,
    pub output: Texture,
    pub frames: Vec<AroundWork>,
    /// Whether the present work is inline, once that is known.
    pub is_inline: Option<bool>,
}

pub struct AroundWork {
    pub before: vk::CommandBuffer,
    pub after: vk::CommandBuffer,
    pub after_failure: vk::CommandBuffer,
    pub direct: Option<Direct>,
}

/// For inline work, which cannot fail unseen: it samples the drawn image, and so spares a copy.
#[derive(Clone)]
pub struct Direct {
    pub colour: Texture,
    /// The shown image, if that is not the drawn one and the work can write it. Then nothing follows.
    pub output: Texture,
    pub after: Option<vk::CommandBuffer>,
}

impl Frame {
    fn is_scaled(&self) -> bool {
        self.drawn.image != self.shown.image
    }

    fn enter(&self, colour: Option<vk::Image>) -> Command {
        let blank = colour.into_iter().chain(self.is_scaled().then_some(self.shown.image));
        let blank = blank.map(|image| (image, Layout::UNDEFINED, Layout::GENERAL));
        Command::Barrier(blank.chain([(self.drawn.image, Layout::PRESENT_SRC_KHR, Layout::GENERAL)]).collect())
    }

    fn unchanged(&self) -> Option<Command> {
        self.is_scaled().then_some(Command::Fill { from: self.drawn, to: self.shown })
    }

    fn leave(&self) -> Command {
        Command::Leave(self.is_scaled().then_some(self.drawn.image).into_iter().chain([self.shown.image]).collect())
    }
}

/// # Safety
/// For a shader, the image can have the view that goes with this format.
unsafe fn picture(
    objects: &mut Objects,
    method: CopyMethod,
    image: vk::Image,
    format: vk::Format,
    size: vk::Extent2D,
) -> VkResult<Picture> {
    let (format, is_swapped) = for_shader(format);
    // SAFETY: the caller's promise.
    let view = (method == CopyMethod::Shader).then(|| unsafe { objects.view(image, format) }).transpose()?;
    Ok(Picture { image, view: view.unwrap_or_default(), is_swapped, size })
}

impl FrameResources {
    /// The semaphores go to `lasting`.
    ///
    /// # Safety
    /// The images are as they say, on the queue's device, and outlive the result's use. The queue has what their method
    /// needs, and `lasting` outlives the result's use too.
    pub unsafe fn new(images: &Images, queue: Arc<Queue>, lasting: &mut Objects) -> Result<Self, Box<dyn Error>> {
        let device = &queue.device;
        let (mut objects, mut frames, format) = (Objects::new(device), Vec::new(), images.format);
        // SAFETY: the caller's promise.
        unsafe {
            let recorder = Recorder::new(device, &mut objects, queue.family, images.method)?;
            for (drawn, shown) in images.drawn.iter().zip(&images.shown) {
                let mut frame = Frame {
                    drawn: picture(&mut objects, images.method, *drawn, format, images.drawn_size)?,
                    shown: picture(&mut objects, images.method, *shown, format, images.shown_size)?,
                    handed: lasting.semaphore()?,
                    finished: lasting.semaphore()?,
                    plain: vk::CommandBuffer::null(),
                };
                if let Some(fill) = frame.unchanged() {
                    frame.plain = recorder.record(&mut objects, [&frame.enter(None), &fill, &frame.leave()])?;
                }
                frames.push(frame);
            }
            Ok(Self {
                planes: None,
                queue,
                images: images.clone(),
                frames,
                fences: VecDeque::new(),
                spare_fence: None,
                recorder,
                objects,
            })
        }
    }

    pub fn queue(&self) -> &Arc<Queue> {
        &self.queue
    }

    pub fn make_planes(&mut self, format: Format) -> Result<(), Box<dyn Error>> {
        let (device, gpu, images) = (&self.queue.device, self.queue.gpu()?, &self.images);
        let (objects, plane_format, method) = (&mut self.objects, format_to_vk(format), images.method);
        let usage = Usage::SAMPLED | Usage::STORAGE | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        let mut info = vk::ImageCreateInfo::default().format(plane_format).usage(usage);
        if method == CopyMethod::Blit && undecoded(images.format) != images.format {
            // A blit keeps the stored values only between two sRGB images.
            info = info
                .format(vk::Format::R8G8B8A8_SRGB)
                .flags(vk::ImageCreateFlags::MUTABLE_FORMAT | vk::ImageCreateFlags::EXTENDED_USAGE);
        }
        // SAFETY: each description is of an image that outlives its texture, as `planes` is dropped first.
        unsafe {
            let features = device
                .instance
                .raw
                .get_physical_device_format_properties(device.physical(), plane_format)
                .optimal_tiling_features;
            if !features.contains(vk::FormatFeatureFlags::STORAGE_IMAGE) {
                return Err(format!("the GPU cannot write {plane_format:?} from a shader").into());
            }
            let [colour, output] = [images.drawn_size, images.shown_size].map(|size| {
                let image = objects.image(info, size)?;
                picture(objects, method, image, plane_format, size)
            });
            let (colour, output) = (colour?, output?);
            let desc = |picture: Picture, usage| {
                TextureDesc::new(picture.image, plane_format, picture.size, usage, Layout::GENERAL)
            };
            let output_texture = gpu.wrap_texture(desc(output, usage).layouts(Layout::UNDEFINED, Layout::GENERAL))?;
            let mut frames = Vec::new();
            for frame in &self.frames {
                let (leave, wait) = (frame.leave(), Command::Barrier(Vec::new()));
                let fill = Command::Fill { from: output, to: frame.shown };
                let mut record = |list: &[&Command]| self.recorder.record(objects, list.iter().copied());
                let (view, present) = (undecoded(images.format), Layout::PRESENT_SRC_KHR);
                let drawn = |after| gpu.wrap_texture(desc(frame.drawn, usage).sampled_as(view).layouts(present, after));
                let direct = match method {
                    CopyMethod::Blit => None,
                    CopyMethod::Shader if frame.is_scaled() && view == plane_format => {
                        let shown = desc(frame.shown, Usage::STORAGE).layouts(Layout::UNDEFINED, present);
                        Some(Direct { colour: drawn(present)?, output: gpu.wrap_texture(shown)?, after: None })
                    }
                    CopyMethod::Shader => {
                        let blank = Command::Barrier(vec![(frame.shown.image, Layout::UNDEFINED, Layout::GENERAL)]);
                        let after = record(&[&blank, &fill, &leave][usize::from(!frame.is_scaled())..])?;
                        Some(Direct {
                            colour: drawn(Layout::GENERAL)?,
                            output: output_texture.clone(),
                            after: Some(after),
                        })
                    }
                };
                frames.push(AroundWork {
                    before: record(&[
                        &frame.enter(Some(colour.image)),
                        &Command::Fill { from: frame.drawn, to: colour },
                    ])?,
                    // The link ends a frame with a barrier.
                    after: record(&[&fill, &leave])?,
                    after_failure: record(&Vec::from_iter(
                        [Some(&wait), frame.unchanged().as_ref(), Some(&leave)].into_iter().flatten(),
                    ))?,
                    direct,
                });
            }
            let colour = gpu.wrap_texture(desc(colour, usage))?;
            self.planes = Some(Planes { colour, output: output_texture, frames, is_inline: None });
        }
        Ok(())
    }

    /// Calls `submit` with a fence that it must submit if it succeeds. It never waits for an earlier one.
    pub fn fenced<T, E>(&mut self, submit: impl FnOnce(vk::Fence) -> Result<T, E>) -> VkResult<Result<T, E>> {
        let device = &self.queue.device;
        // SAFETY: the fences are ours, and one that is signalled is not in use.
        let fence = match self.fences.pop_front_if(|fence| unsafe { device.raw.get_fence_status(*fence) } == Ok(true)) {
            // SAFETY: as above.
            Some(fence) => unsafe { device.raw.reset_fences(&[fence]) }.map(|()| fence)?,
            None => self.spare_fence.take().map_or_else(|| self.objects.fence(), Ok)?,
        };
        let submitted = submit(fence);
        match submitted {
            Ok(_) => self.fences.push_back(fence),
            Err(_) => self.spare_fence = Some(fence),
        }
        Ok(submitted)
    }

    /// Returns whether the GPU has finished with all of it.
    pub fn wait(&self) -> bool {
        let fences = Vec::from_iter(self.fences.iter().copied());
        // SAFETY: they have been submitted.
        fences.is_empty()
            || unsafe { self.queue.device.raw.wait_for_fences(&fences, true, PATIENCE_NS) } != Err(vk::Result::TIMEOUT)
    }
}
