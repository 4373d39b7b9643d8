//! The copy shader's pipelines and descriptor sets.

use std::sync::Arc;

use ash::vk::{self, ImageLayout};
use spirv::{Capability, ImageFormat, Op};

use super::{Descriptor, Pass, PassDesc, device::Gpu, image::Image, owned::Retiring, pass::BoundPass};
use crate::{Format, Rect, Result, plane::Footprint, resource::ViewKind};

/// The threads of a group, as in the shader. A warp of 16 by 2 suits both tiled images and rows: the reference frame
/// is 6 µs faster on an H200 than with 32 by 1.
const GROUP: [u32; 2] = [16, 16];
/// The rows of one thread, as in the shader.
const ROWS: u32 = 4;

/// One end of a copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct End {
    pub format: Format,
    pub planar: bool,
    /// What is written here is clamped to 0 to 1.
    pub clamped: bool,
    /// The values here have the sRGB curve that the image's view takes off.
    pub curved: bool,
    /// Rows may start in the middle of a word.
    pub unaligned: bool,
    /// Alpha is not read from here; see [`TexelCopy::take_alpha`].
    pub lacks_alpha: bool,
    /// `None` for a buffer.
    pub view: Option<ViewKind>,
}

impl End {
    pub fn new(format: Format) -> Self {
        Self { format, planar: false, clamped: false, curved: false, unaligned: false, lacks_alpha: false, view: None }
    }

    fn layout(self) -> u32 {
        let Self { format, planar, clamped, curved, unaligned, lacks_alpha, .. } = self;
        let flags = [planar, clamped, curved, unaligned, lacks_alpha];
        let flags = flags.into_iter().rev().fold(0, |all, flag| all << 1 | u32::from(flag));
        format.layout() | flags << 9
    }

    /// How many texels of a row make up a whole word at this end.
    fn texels_to_a_word(self) -> u32 {
        let piece = self.format.texel_bytes() / if self.planar { self.format.channels() } else { 1 };
        if self.view.is_some() || self.unaligned { 1 } else { (4 / piece).max(1) }
    }
}

/// The shader's push constants.
#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Job {
    linear: [[u64; 2]; 2],
    origin: [u32; 2],
    size: [u32; 2],
    pitches: [u32; 2],
    alpha: u64,
    alpha_size: [u32; 2],
}

/// A copy that is ready to record.
#[derive(Clone, Copy)]
pub(super) struct TexelCopy {
    pass: BoundPass,
    groups: [u32; 3],
    job: Job,
}

impl TexelCopy {
    /// Gives a source that lacks alpha the dense channel at `address`, of the source's own type, in place of 1.
    pub fn take_alpha(&mut self, address: u64, rect: Rect) {
        (self.job.alpha, self.job.alpha_size) = (address, [rect.width, rect.height]);
    }

    /// # Safety
    /// `commands` is open and outside a render pass, and the image is in the layout that was named.
    pub unsafe fn record(&self, device: &ash::Device, commands: vk::CommandBuffer) {
        // SAFETY: the caller vouches for the commands, and the shader stays within the rectangle.
        unsafe { self.pass.record(device, commands, 0, bytemuck::bytes_of(&self.job), self.groups) };
    }
}

/// Builds each pass on first use.
#[derive(Default)]
pub(super) struct Copier(Vec<([End; 2], Arc<Retiring<Pass>>)>);

impl Copier {
    /// A copy of `rect` from the first end to the second. `linear` has the address and footprint of those that are
    /// buffers, and `image` the other one with its layout.
    pub fn copy(
        &mut self,
        gpu: &Arc<Gpu>,
        ends: [End; 2],
        linear: [(u64, Footprint); 2],
        image: Option<(&Image, ImageLayout)>,
        rect: Rect,
    ) -> Result<TexelCopy> {
        let pass = match self.0.iter().position(|(known, _)| *known == ends) {
            Some(index) => &self.0[index].1,
            None => &self.0.push_mut((ends, create_pass(gpu, ends)?)).1,
        };
        let pass = match image.zip(ends[0].view.or(ends[1].view)) {
            Some(((image, layout), view)) => bind(pass, image, view, layout)?,
            // SAFETY: the shader has no descriptors, so nothing is made.
            None => pass.with(&unsafe { pass.descriptors() }?),
        };
        let job = Job {
            linear: linear.map(|(address, footprint)| [address, footprint.channel_stride]),
            origin: [rect.x, rect.y],
            size: [rect.width, rect.height],
            pitches: linear.map(|(_, footprint)| footprint.pitch),
            alpha: 0,
            alpha_size: [0; 2],
        };
        let across = rect.width.div_ceil(GROUP[0] * ends[1].texels_to_a_word());
        Ok(TexelCopy { pass, groups: [across, rect.height.div_ceil(GROUP[1] * ROWS), 1], job })
    }
}

/// The set lives with the view and is never written again, so frames in flight and other links can share it.
fn bind(pass: &Pass, image: &Image, kind: ViewKind, layout: ImageLayout) -> Result<BoundPass> {
    image.with_view(kind, |view| {
        if let Some((_, descriptors)) = view.sets.iter().find(|(known, _)| *known == layout) {
            return Ok(pass.with(descriptors));
        }
        // SAFETY: the set is new and will be retired, and the view is of the kind that the shader was chosen for.
        let descriptors = unsafe {
            let mut descriptors = pass.descriptors()?;
            pass.write(&mut descriptors, 0, 0, Descriptor::image(*view.raw, layout));
            descriptors
        };
        Ok(pass.with(&view.sets.push_mut((layout, image.gpu.retiring(descriptors))).1))
    })
}

fn create_pass(gpu: &Arc<Gpu>, ends: [End; 2]) -> Result<Arc<Retiring<Pass>>> {
    let constants = [(0, ends[0].layout()), (1, ends[1].layout()), (2, ends[1].texels_to_a_word())];
    // SAFETY: the code is our own shader.
    unsafe { gpu.pass(PassDesc::new(&shader_for(ends)).constants(&constants)) }
}

fn shader_for([from, to]: [End; 2]) -> Vec<u32> {
    macro_rules! variant {
        ($name:literal) => {
            include_bytes!(concat!("../../../shaders/generated/copy.", $name, ".spv")).as_slice()
        };
    }
    let bytes = match (from.view, to.view) {
        (Some(ViewKind { storage: false, integer: false }), _) => variant!("read_sampled"),
        (Some(ViewKind { storage: false, integer: true }), _) => variant!("read_sampled_bits"),
        (Some(ViewKind { storage: true, integer: false }), _) => variant!("read_storage"),
        (Some(ViewKind { storage: true, integer: true }), _) => variant!("read_storage_bits"),
        (None, Some(ViewKind { integer: false, .. })) => variant!("write_storage"),
        (None, Some(ViewKind { integer: true, .. })) => variant!("write_storage_bits"),
        (None, None) => variant!("buffers"),
    };
    let mut code: Vec<u32> = bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
    for end in [from, to] {
        if let Some(ViewKind { storage: true, integer }) = end.view {
            let format = end.format.storage_format(integer).map_or(ImageFormat::Unknown, |(_, format)| format);
            set_image_format(&mut code, format);
        }
    }
    code
}

/// Replaces the placeholder format of the shader's storage image. That spares the application two device features,
/// and us a shader for each format.
fn set_image_format(code: &mut Vec<u32>, format: ImageFormat) {
    const HEADER_WORDS: usize = 5;
    const FORMAT_OPERAND: usize = 8;

    let mut at = HEADER_WORDS;
    while let Some(&instruction) = code.get(at) {
        if instruction & 0xffff == Op::TypeImage as u32 {
            code[at + FORMAT_OPERAND] = format as u32;
        }
        at += (instruction >> 16) as usize;
    }
    if format == ImageFormat::Unknown {
        code.splice(
            HEADER_WORDS..HEADER_WORDS,
            [2 << 16 | Op::Capability as u32, Capability::StorageImageWriteWithoutFormat as u32],
        );
    }
}
