//! The copy shader's pipelines and descriptor sets.

use std::sync::Arc;

use ash::vk::{self, ImageLayout};

use super::{
    device::Gpu,
    error::Call,
    formats::{NO_IMAGE_FORMAT, view_format},
    image::{Image, ViewKind},
    owned::Owned,
};
use crate::{Format, Rect, Result, plane::Footprint};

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
    /// Alpha is not read from here; see [`Dispatch::take_alpha`].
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
        let flags = [format.is_blue_first(), planar, clamped, curved, unaligned, lacks_alpha];
        let flags = flags.into_iter().rev().fold(0, |all, flag| all << 1 | u32::from(flag));
        format.encoding() as u32 | format.channels() << 4 | flags << 8 | format.texel_bytes() << 16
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
pub(super) struct Dispatch {
    pipeline: vk::Pipeline,
    layout: vk::PipelineLayout,
    set: vk::DescriptorSet,
    groups: [u32; 2],
    job: Job,
}

impl Dispatch {
    /// Gives a source that lacks alpha the dense channel at `address`, of the source's own type, in place of 1.
    pub fn take_alpha(&mut self, address: u64, rect: Rect) {
        (self.job.alpha, self.job.alpha_size) = (address, [rect.width, rect.height]);
    }

    /// # Safety
    /// `commands` is open and outside a render pass, and the image is in the layout that was named.
    pub unsafe fn record(&self, device: &ash::Device, commands: vk::CommandBuffer) {
        let point = vk::PipelineBindPoint::COMPUTE;
        // SAFETY: the caller vouches for the commands, and the shader stays within the rectangle.
        unsafe {
            device.cmd_bind_pipeline(commands, point, self.pipeline);
            if self.set != vk::DescriptorSet::null() {
                device.cmd_bind_descriptor_sets(commands, point, self.layout, 0, &[self.set], &[]);
            }
            device.cmd_push_constants(
                commands,
                self.layout,
                vk::ShaderStageFlags::COMPUTE,
                0,
                bytemuck::bytes_of(&self.job),
            );
            device.cmd_dispatch(commands, self.groups[0], self.groups[1], 1);
        }
    }
}

struct Layout {
    pipeline: Owned<vk::PipelineLayout>,
    set: Owned<vk::DescriptorSetLayout>,
}

/// Builds each pipeline on first use.
#[derive(Default)]
pub(super) struct Copier {
    pipelines: Vec<([End; 2], Owned<vk::Pipeline>)>,
    /// For a sampled image, and for a storage image or none.
    layouts: [Option<Layout>; 2],
}

impl Copier {
    /// A copy of `rect` from the first end to the second. `linear` has the address and footprint of those that are
    /// buffers, and `image` the other one with its layout.
    pub fn dispatch(
        &mut self,
        gpu: &Arc<Gpu>,
        ends: [End; 2],
        linear: [(u64, Footprint); 2],
        image: Option<(&Image, ImageLayout)>,
        rect: Rect,
    ) -> Result<Dispatch> {
        let view = ends[0].view.or(ends[1].view);
        let descriptor = match view {
            Some(ViewKind { storage: false, .. }) => vk::DescriptorType::SAMPLED_IMAGE,
            _ => vk::DescriptorType::STORAGE_IMAGE,
        };
        let layout = match &mut self.layouts[usize::from(descriptor == vk::DescriptorType::STORAGE_IMAGE)] {
            Some(layout) => layout,
            vacant => vacant.insert(Layout::new(gpu, descriptor)?),
        };
        let pipeline = match self.pipelines.iter().find(|(known, _)| *known == ends) {
            Some((_, pipeline)) => **pipeline,
            None => *self.pipelines.push_mut((ends, create_pipeline(gpu, *layout.pipeline, ends)?)).1,
        };
        let set = match image.zip(view) {
            Some(((image, image_layout), view)) => layout.set_for(image, view, image_layout, descriptor)?,
            None => vk::DescriptorSet::null(),
        };
        let job = Job {
            linear: linear.map(|(address, footprint)| [address, footprint.channel_stride]),
            origin: [rect.x, rect.y],
            size: [rect.width, rect.height],
            pitches: linear.map(|(_, footprint)| footprint.pitch),
            alpha: 0,
            alpha_size: [0; 2],
        };
        let groups =
            [rect.width.div_ceil(GROUP[0] * ends[1].texels_to_a_word()), rect.height.div_ceil(GROUP[1] * ROWS)];
        Ok(Dispatch { pipeline, layout: *layout.pipeline, set, groups, job })
    }
}

impl Layout {
    fn new(gpu: &Arc<Gpu>, descriptor: vk::DescriptorType) -> Result<Self> {
        let stage = vk::ShaderStageFlags::COMPUTE;
        let bindings = [vk::DescriptorSetLayoutBinding::default()
            .descriptor_type(descriptor)
            .descriptor_count(1)
            .stage_flags(stage)];
        let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        // SAFETY: one image descriptor is within every device's limits.
        let set =
            gpu.own(unsafe { gpu.raw.create_descriptor_set_layout(&info, None) }.of("vkCreateDescriptorSetLayout")?);
        let (sets, constants) =
            ([*set], [vk::PushConstantRange::default().stage_flags(stage).size(size_of::<Job>() as u32)]);
        let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&sets).push_constant_ranges(&constants);
        // SAFETY: so are these push constants.
        let pipeline = gpu.own(unsafe { gpu.raw.create_pipeline_layout(&info, None) }.of("vkCreatePipelineLayout")?);
        Ok(Self { pipeline, set })
    }

    /// The set lives with the view and is never written again, so frames in flight and other links can share it.
    fn set_for(
        &self,
        image: &Image,
        kind: ViewKind,
        layout: ImageLayout,
        ty: vk::DescriptorType,
    ) -> Result<vk::DescriptorSet> {
        let gpu = &image.gpu;
        image.with_view(kind, |view| {
            if let Some((_, set, _)) = view.sets.iter().find(|(known, ..)| *known == layout) {
                return Ok(*set);
            }
            let (sizes, layouts) = ([vk::DescriptorPoolSize { ty, descriptor_count: 1 }], [*self.set]);
            let images = [vk::DescriptorImageInfo::default().image_view(*view.raw).image_layout(layout)];
            // SAFETY: the pool is new and holds just this set, and the view has the usage of its descriptor type.
            let (set, pool) = unsafe {
                let info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
                let pool = gpu.own(gpu.raw.create_descriptor_pool(&info, None).of("vkCreateDescriptorPool")?);
                let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(*pool).set_layouts(&layouts);
                let set = gpu.raw.allocate_descriptor_sets(&info).of("vkAllocateDescriptorSets")?[0];
                let write = vk::WriteDescriptorSet::default().dst_set(set).descriptor_type(ty).image_info(&images);
                gpu.raw.update_descriptor_sets(&[write], &[]);
                (set, pool)
            };
            view.sets.push((layout, set, pool));
            Ok(set)
        })
    }
}

fn create_pipeline(gpu: &Arc<Gpu>, layout: vk::PipelineLayout, ends: [End; 2]) -> Result<Owned<vk::Pipeline>> {
    let code = shader_for(ends);
    let constants = [ends[0].layout(), ends[1].layout(), ends[1].texels_to_a_word()];
    let entries = [0, 1, 2].map(|id| vk::SpecializationMapEntry { constant_id: id, offset: 4 * id, size: 4 });
    let specialization = vk::SpecializationInfo::default().map_entries(&entries).data(bytemuck::cast_slice(&constants));
    // SAFETY: the code is our own shader, which needs only features that the route was chosen with.
    unsafe {
        let module = gpu
            .raw
            .create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&code), None)
            .of("vkCreateShaderModule")?;
        let stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::COMPUTE)
            .module(module)
            .name(c"main");
        let info =
            vk::ComputePipelineCreateInfo::default().stage(stage.specialization_info(&specialization)).layout(layout);
        let created = gpu.raw.create_compute_pipelines(vk::PipelineCache::null(), &[info], None);
        gpu.raw.destroy_shader_module(module, None);
        Ok(gpu.own(created.map_err(|(_, code)| code).of("vkCreateComputePipelines")?[0]))
    }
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
            set_image_format(&mut code, view_format(end.format, integer).1);
        }
    }
    code
}

/// Replaces the placeholder format of the shader's storage image. That spares the application two device features,
/// and us a shader for each format.
fn set_image_format(code: &mut Vec<u32>, format: u32) {
    const HEADER_WORDS: usize = 5;
    const OP_CAPABILITY: u32 = 17;
    const OP_TYPE_IMAGE: u32 = 25;
    const FORMAT_OPERAND: usize = 8;
    const STORAGE_IMAGE_WRITE_WITHOUT_FORMAT: u32 = 56;

    let mut at = HEADER_WORDS;
    while let Some(&instruction) = code.get(at) {
        if instruction & 0xffff == OP_TYPE_IMAGE {
            code[at + FORMAT_OPERAND] = format;
        }
        at += (instruction >> 16) as usize;
    }
    if format == NO_IMAGE_FORMAT {
        code.splice(HEADER_WORDS..HEADER_WORDS, [2 << 16 | OP_CAPABILITY, STORAGE_IMAGE_WRITE_WITHOUT_FORMAT]);
    }
}
