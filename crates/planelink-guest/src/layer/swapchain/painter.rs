//! What it takes, on one queue, to get from the drawn images to those of one target.
//!
//! Each command buffer and each image between the two is made when it is first needed, and then serves every frame.

use std::{collections::HashMap, error::Error, sync::Arc};

use ash::vk::{self, ImageLayout as Layout, ImageUsageFlags as Usage};
use planelink::{
    Format,
    vulkan::{Texture, TextureDesc, format_to_vk},
};

use super::{
    drawn::Drawn,
    formats::{for_shader, undecoded},
    transfer::{Command, CopyMethod, Picture, Recorder},
};
use crate::layer::{objects::Objects, queue::Queue};

type Outcome<T> = Result<T, Box<dyn Error>>;

const PRESENT: Layout = Layout::PRESENT_SRC_KHR;

/// What the work reads or writes, and the commands that must come before or after it.
pub type End = (Texture, Option<vk::CommandBuffer>);

/// Its parts are dropped in this order.
pub struct Painter {
    /// By the index of the image, the plane's format, and whether the work uses the image in place.
    sources: HashMap<(usize, Format, bool), End>,
    results: HashMap<(usize, Format, bool), End>,
    /// The images for work that cannot use those in place, by their format and whether they are its output.
    between: HashMap<(Format, bool), (Picture, Texture)>,
    plain: HashMap<[usize; 2], vk::CommandBuffer>,
    pub from: Vec<Picture>,
    pub to: Vec<Picture>,
    pub queue: Arc<Queue>,
    pool: vk::CommandPool,
    objects: Objects,
    pub recorder: Arc<Recorder>,
    drawn: Arc<Drawn>,
}

/// # Safety
/// For a shader, the image can have the view that goes with this format.
unsafe fn picture(
    objects: &mut Objects,
    method: CopyMethod,
    image: vk::Image,
    format: vk::Format,
    size: vk::Extent2D,
) -> Outcome<Picture> {
    let (format, is_swapped) = for_shader(format);
    // SAFETY: the caller's promise.
    let view = (method == CopyMethod::Shader).then(|| unsafe { objects.view(image, format) }).transpose()?;
    Ok(Picture { image, view: view.unwrap_or_default(), is_swapped, size })
}

fn describe(picture: Picture, format: Format, usage: Usage, [before, after]: [Layout; 2]) -> TextureDesc {
    TextureDesc::new(picture.image, format_to_vk(format), picture.size, usage, before).layouts(before, after)
}

impl Painter {
    /// # Safety
    /// The shown images have the drawn ones' format and what their method needs, and outlive the result. So has the queue.
    pub unsafe fn new(drawn: &Arc<Drawn>, shown: &[vk::Image], size: vk::Extent2D, queue: Arc<Queue>) -> Outcome<Self> {
        let mut objects = Objects::new(&queue.device);
        // SAFETY: the caller's promise.
        unsafe {
            let mut pictures = |images: &[vk::Image], size| {
                images
                    .iter()
                    .map(|image| picture(&mut objects, drawn.method, *image, drawn.format, size))
                    .collect::<Outcome<_>>()
            };
            let (from, to) = (pictures(&drawn.images, drawn.size)?, pictures(shown, size)?);
            let (pool, recorder) = (
                objects.command_pool(queue.family, Default::default())?,
                Recorder::new(&queue.device, drawn.method)?.into(),
            );
            let (sources, results, between, plain) = Default::default();
            Ok(Self {
                sources,
                results,
                between,
                plain,
                from,
                to,
                queue,
                pool,
                objects,
                recorder,
                drawn: drawn.clone(),
            })
        }
    }

    /// Fills one picture from another. Each has its layouts before and after.
    fn copy(
        &mut self,
        (from, read): (Picture, [Layout; 2]),
        (to, last): (Picture, Layout),
    ) -> Outcome<vk::CommandBuffer> {
        let enter = Command::Barrier(vec![
            (from.image, read[0], Layout::GENERAL),
            (to.image, Layout::UNDEFINED, Layout::GENERAL),
        ]);
        let leave = Command::Barrier(vec![(from.image, Layout::GENERAL, read[1]), (to.image, Layout::GENERAL, last)]);
        let fill = Command::Fill { from, to, width: to.size.width };
        // SAFETY: they are this painter's pictures, pool and objects.
        unsafe { self.recorder.record(&mut self.objects, self.pool, &[enter, fill, leave]) }
    }

    /// Shows a frame with no work.
    pub fn plain(&mut self, slot: usize, index: usize) -> Outcome<vk::CommandBuffer> {
        if let Some(commands) = self.plain.get(&[slot, index]) {
            return Ok(*commands);
        }
        let commands = self.copy((self.from[slot], [PRESENT; 2]), (self.to[index], PRESENT))?;
        Ok(*self.plain.entry([slot, index]).or_insert(commands))
    }

    fn between(&mut self, format: Format, is_output: bool) -> Outcome<(Picture, Texture)> {
        if let Some(known) = self.between.get(&(format, is_output)) {
            return Ok(known.clone());
        }
        let (device, method, raw) = (&self.queue.device, self.drawn.method, format_to_vk(format));
        let usage = Usage::SAMPLED | Usage::STORAGE | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        let mut info = vk::ImageCreateInfo::default().format(raw).usage(usage);
        if method == CopyMethod::Blit && undecoded(self.drawn.format) != self.drawn.format {
            // A blit keeps the stored values only between two sRGB images.
            info = info
                .format(vk::Format::R8G8B8A8_SRGB)
                .flags(vk::ImageCreateFlags::MUTABLE_FORMAT | vk::ImageCreateFlags::EXTENDED_USAGE);
        }
        let (size, first) =
            if is_output { (self.to[0].size, Layout::UNDEFINED) } else { (self.drawn.size, Layout::GENERAL) };
        // SAFETY: the format has the usage, and the image outlives its texture, which is dropped first.
        let made = unsafe {
            let features = device
                .instance
                .raw
                .get_physical_device_format_properties(device.physical(), raw)
                .optimal_tiling_features;
            if !features.contains(vk::FormatFeatureFlags::STORAGE_IMAGE) {
                return Err(format!("the GPU cannot write {raw:?} from a shader").into());
            }
            let image = self.objects.image(info, size)?;
            let picture = picture(&mut self.objects, method, image, raw, size)?;
            (picture, self.queue.gpu()?.wrap_texture(describe(picture, format, usage, [first, Layout::GENERAL]))?)
        };
        Ok(self.between.entry((format, is_output)).or_insert(made).clone())
    }

    /// Inline work samples the drawn image. Any other gets a copy, which has red first.
    pub fn source(&mut self, slot: usize, format: Format, is_inline: bool) -> Outcome<End> {
        let (from, in_place) = (self.from[slot], is_inline && self.drawn.method == CopyMethod::Shader);
        if let Some(known) = self.sources.get(&(slot, format, in_place)) {
            return Ok(known.clone());
        }
        let end = if in_place {
            let desc = describe(from, format, Usage::SAMPLED, [PRESENT; 2]).sampled_as(undecoded(self.drawn.format));
            // SAFETY: the image is as described, and outlives this painter.
            (unsafe { self.queue.gpu()?.wrap_texture(desc) }?, None)
        } else {
            let (to, texture) = self.between(format, false)?;
            (texture, Some(self.copy((from, [PRESENT; 2]), (to, Layout::GENERAL))?))
        };
        Ok(self.sources.entry((slot, format, in_place)).or_insert(end).clone())
    }

    /// Inline work writes the shown image, if that has its format.
    pub fn result(&mut self, index: usize, format: Format, is_inline: bool) -> Outcome<End> {
        let has_format = undecoded(self.drawn.format) == format_to_vk(format);
        let (to, in_place) = (self.to[index], is_inline && has_format && self.drawn.method == CopyMethod::Shader);
        if let Some(known) = self.results.get(&(index, format, in_place)) {
            return Ok(known.clone());
        }
        let end = if in_place {
            let desc = describe(to, format, Usage::STORAGE, [Layout::UNDEFINED, PRESENT]);
            // SAFETY: as for a source.
            (unsafe { self.queue.gpu()?.wrap_texture(desc) }?, None)
        } else {
            let (from, texture) = self.between(format, true)?;
            (texture, Some(self.copy((from, [Layout::GENERAL; 2]), (to, PRESENT))?))
        };
        Ok(self.results.entry((index, format, in_place)).or_insert(end).clone())
    }
}
