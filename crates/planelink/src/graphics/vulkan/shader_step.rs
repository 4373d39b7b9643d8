//! A program's dispatch on a Vulkan device.
//!
//! A descriptor set cannot be written while a command buffer that names it is pending, and the link cannot see the end
//! of the application's. So a step keeps one set for each choice of textures that it meets, and never writes it again.
//! What changes with every frame goes into a uniform buffer, which has a part for each frame in flight.

use std::{
    any::Any,
    sync::{Arc, Mutex, Weak},
};

use ash::vk::{self, ImageLayout};
use planelink_driver::Filter;

use super::{
    buffer::Range,
    copy::Copier,
    device::Gpu,
    foreign::{Revocable, while_all_alive},
    image::image_of,
    memory::{OwnedBuffer, Purpose, as_owned},
    owned::Retiring,
    pass::{BoundPass, Descriptor, Descriptors, Pass, PassDesc},
    scratch_image::{self, Samplers},
    stand_in::StandIn,
    texture::layouts_of,
};
use crate::{
    Border, Error, Plane, Result,
    error::lock,
    graphics::InlineKernel,
    plan::{Buffer, DispatchLayout, Given, PlaneUse, UNIFORM_ALIGNMENT},
    resource::ViewKind,
    route::Path,
    shader::{Header, PlaneForm, PlaneParameters, Reach},
};

/// More than a swapchain has images, times the buffers that a renderer rotates beside them.
const MOST_CHOICES: usize = 64;
/// Each of those holds images.
const MOST_CHOICES_WITH_STAND_INS: usize = 4;

pub(super) struct ShaderStep {
    gpu: Arc<Gpu>,
    layout: DispatchLayout,
    /// Its inputs, its outputs, and then the planes of its own images.
    planes: Vec<Plane>,
    uniforms: Option<Uniforms>,
    samplers: Arc<Samplers>,
    state: Mutex<State>,
}

/// A step's place in its program's buffer. The planes' parameters follow its own blocks.
struct Uniforms {
    buffer: Arc<OwnedBuffer>,
    start: usize,
    block_bytes: usize,
    /// From one slot's part to the next.
    stride: usize,
}

struct State {
    passes: Vec<(Header, Arc<Retiring<Pass>>)>,
    /// The oldest first.
    choices: Vec<Arc<Choice>>,
    /// What each slot's last frame was recorded with.
    in_slots: Vec<Option<Arc<Choice>>>,
}

/// The step with one choice of memory for its planes.
pub(super) struct Choice {
    /// The weak references keep no GPU memory, but stop a new object from taking the address of an old one.
    key: Vec<(Key, Weak<dyn Any + Send + Sync>)>,
    bound: BoundPass,
    _descriptors: Retiring<Descriptors>,
    pub stand_ins: Vec<StandIn>,
}

/// All that a plane's descriptors depend on.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Key {
    memory: usize,
    layout: ImageLayout,
    start: u64,
    /// Of its stand-in, if it has one.
    size: [u32; 2],
}

impl InlineKernel for ShaderStep {}

/// Builds each step's most likely pipeline, so that a first frame seldom waits for one.
pub(super) fn load(gpu: &Arc<Gpu>, layouts: &[DispatchLayout], slots: usize) -> Result<Vec<Box<dyn InlineKernel>>> {
    let block_bytes = |layout: &DispatchLayout| layout.push_constants.start.next_multiple_of(UNIFORM_ALIGNMENT);
    let bytes_of = |layout: &DispatchLayout| {
        let planes = layout.likely.inputs.len() + layout.likely.outputs.len();
        (block_bytes(layout) + planes * size_of::<PlaneParameters>()).next_multiple_of(UNIFORM_ALIGNMENT)
    };
    let stride: usize = layouts.iter().map(bytes_of).sum();
    if u32::try_from(stride * slots).is_err() {
        return Err(Error::invalid("the program's uniforms take over 4 GiB for all frames in flight"));
    }
    let create =
        |purpose| OwnedBuffer::new(gpu, (stride * slots) as u64, vk::BufferUsageFlags::UNIFORM_BUFFER, purpose);
    // The GPU memory that the host can write is small on many cards.
    let buffer =
        (stride > 0).then(|| create(Purpose::UPLOAD).or_else(|_| create(Purpose::HOST)).map(Arc::new)).transpose()?;
    let (mut start, samplers) = (0, Arc::new(Samplers::default()));
    let load = |layout: &DispatchLayout| {
        let uniforms =
            buffer.clone().map(|buffer| Uniforms { buffer, start, block_bytes: block_bytes(layout), stride });
        start += bytes_of(layout);
        let step = ShaderStep::new(gpu, layout.clone(), (uniforms, samplers.clone()), slots);
        Ok(Box::new(step.map_err(|error| layout.dispatch.shader.blame(&error))?) as Box<dyn InlineKernel>)
    };
    layouts.iter().map(load).collect()
}

impl ShaderStep {
    fn new(
        gpu: &Arc<Gpu>,
        layout: DispatchLayout,
        (uniforms, samplers): (Option<Uniforms>, Arc<Samplers>),
        slots: usize,
    ) -> Result<Self> {
        let mut planes = [&layout.dispatch.inputs[..], &layout.dispatch.outputs].concat();
        for (.., given) in &layout.descriptors {
            match given {
                Given::Image(image) => planes.push(image.plane),
                // That submits, which a frame that is only recorded may not.
                Given::ScratchImage(image, sampler) => {
                    _ = scratch_image::place(gpu, image, sampler.map(|(filter, _)| filter))?
                }
                _ => {}
            }
        }
        let state = Mutex::new(State { passes: Vec::new(), choices: Vec::new(), in_slots: vec![None; slots] });
        let step = Self { gpu: gpu.clone(), layout, planes, uniforms, samplers, state };
        step.pass_for(&mut lock(&step.state), &step.layout.likely)?;
        Ok(step)
    }

    fn pass_for(&self, state: &mut State, header: &Header) -> Result<Arc<Retiring<Pass>>> {
        if let Some((_, pass)) = state.passes.iter().find(|(known, _)| known == header) {
            return Ok(pass.clone());
        }
        let dispatch = &self.layout.dispatch;
        let code = dispatch.shader.compile(header)?;
        let desc = PassDesc::new(&code).constants(&dispatch.constants).subgroup_size(dispatch.subgroup_size);
        // SAFETY: whoever made the work vouched for its shaders.
        let pass = unsafe { self.gpu.pass(desc) }?;
        Ok(state.passes.push_mut((header.clone(), pass)).1.clone())
    }

    /// Does all that can fail of a frame in `slot`, whose last frame has ended. `arguments` are the step's packed ones.
    pub fn prepare(&self, slot: usize, planes: &[PlaneUse], arguments: &[u8], copier: &mut Copier) -> Result<()> {
        let mut state = lock(&self.state);
        let keys = || self.planes.iter().enumerate().map(|(index, plane)| Ok(self.key(index, used(planes, *plane)?)));
        let fits = |choice: &&Arc<Choice>| {
            keys().zip(&choice.key).all(|(key, (known, _)): (Result<Key>, _)| key.is_ok_and(|key| key == *known))
        };
        let choice = match state.choices.iter().rev().find(fits).cloned() {
            Some(choice) => Ok(choice),
            None => self.choose(&mut state, planes, copier),
        };
        let written = choice.and_then(|choice| {
            state.in_slots[slot] = Some(choice);
            self.write_uniforms(slot, planes, arguments)
        });
        written.map_err(|error| self.layout.dispatch.shader.blame(&error))
    }

    fn header_planes(&self) -> usize {
        self.layout.likely.inputs.len() + self.layout.likely.outputs.len()
    }

    fn key(&self, index: usize, plane: &PlaneUse) -> Key {
        let memory =
            plane.staging.as_ref().map_or(Arc::as_ptr(&plane.resource.shared).addr(), |copy| Arc::as_ptr(copy).addr());
        let has_stand_in = index >= self.header_planes() && plane.staging.is_some();
        Key {
            memory,
            layout: layout_in_place(plane),
            start: self.linear(plane).map_or(0, |linear| linear.offset),
            size: if has_stand_in { [plane.rect.width, plane.rect.height] } else { [0; 2] },
        }
    }

    fn choose(&self, state: &mut State, planes: &[PlaneUse], copier: &mut Copier) -> Result<Arc<Choice>> {
        let dispatch = &self.layout.dispatch;
        let forms = |list: &[Plane], writes| {
            list.iter().map(|plane| form_of(used(planes, *plane)?, writes)).collect::<Result<_>>()
        };
        let (inputs, outputs) = (forms(&dispatch.inputs, false)?, forms(&dispatch.outputs, true)?);
        let header = Header { inputs, outputs, ..self.layout.likely.clone() };
        let pass = self.pass_for(state, &header)?;
        // SAFETY: they are retired, and so outlive all that was submitted.
        let mut descriptors = unsafe { pass.descriptors() }?;
        // SAFETY: the sets are new, and each descriptor is of the kind that the layout or the header declared.
        let mut write = |set, binding, descriptor| unsafe { pass.write(&mut descriptors, set, binding, descriptor) };
        let uniforms = |start: usize, bytes: usize| {
            let uniforms = self.uniforms.as_ref().ok_or_else(|| Error::invalid("it has no room for uniforms"))?;
            Ok::<_, Error>(Descriptor::buffer(*uniforms.buffer.raw, (uniforms.start + start) as u64, bytes as u64))
        };

        if let Some(Uniforms { block_bytes, .. }) = self.uniforms.as_ref().filter(|_| self.header_planes() > 0) {
            write(Header::SET, 0, uniforms(*block_bytes, self.header_planes() * size_of::<PlaneParameters>())?);
        }
        for ((binding, form), plane) in (1..).zip(header.inputs.iter().chain(&header.outputs)).zip(&self.planes) {
            let plane = used(planes, *plane)?;
            match (form.reach, image_of(plane), self.linear(plane)) {
                (Reach::Image(kind), Some(image), _) => image.with_view(kind, |view| {
                    write(Header::SET, binding, Descriptor::image(*view.raw, layout_in_place(plane)));
                    Ok(())
                })?,
                (.., Some(Linear { buffer, offset, bytes, .. })) => {
                    write(Header::SET, binding, Descriptor::buffer(buffer, offset, bytes));
                }
                _ => return Err(out_of_reach(plane)),
            }
        }
        let mut stand_ins = Vec::new();
        for &(set, binding, ref given) in &self.layout.descriptors {
            match given {
                Given::Sampler => {
                    let sampler = self.samplers.get(&self.gpu, Filter::Linear, Border::Clamp)?;
                    write(set, binding, Descriptor::Image(vk::DescriptorImageInfo::default().sampler(sampler)));
                }
                Given::ScratchImage(image, sampler) => {
                    let image_view = *scratch_image::place(&self.gpu, image, sampler.map(|(filter, _)| filter))?.view;
                    let sampler = sampler.map(|(filter, border)| self.samplers.get(&self.gpu, filter, border));
                    let (sampler, image_layout) = (sampler.transpose()?.unwrap_or_default(), ImageLayout::GENERAL);
                    write(
                        set,
                        binding,
                        Descriptor::Image(vk::DescriptorImageInfo { sampler, image_view, image_layout }),
                    );
                }
                Given::Uniforms(range) => write(set, binding, uniforms(range.start, range.len())?),
                Given::Scratch(range) => {
                    let buffer =
                        range.buffer().ok_or_else(|| Error::invalid("its scratch is not in Vulkan's memory"))?;
                    write(set, binding, Descriptor::buffer(*as_owned(buffer)?.raw, range.start, range.bytes()?));
                }
                Given::Image(given) => {
                    let plane = used(planes, given.plane)?;
                    let (image, layout) = match image_of(plane).filter(|_| plane.staging.is_none()) {
                        Some(image) => (image, layout_in_place(plane)),
                        None => (
                            stand_ins.push_mut(StandIn::new(&self.gpu, copier, plane, given)?).image(),
                            ImageLayout::GENERAL,
                        ),
                    };
                    let filter =
                        given.filter.map(|filter| if image.can_filter(given.view) { filter } else { Filter::Nearest });
                    let sampler = filter.map(|filter| self.samplers.get(&self.gpu, filter, Border::Clamp));
                    let sampler = sampler.transpose()?.unwrap_or_default();
                    image.with_view(given.view, |view| {
                        let info = vk::DescriptorImageInfo { sampler, image_view: *view.raw, image_layout: layout };
                        write(set, binding, Descriptor::Image(info));
                        Ok(())
                    })?;
                }
            }
        }

        let key = self.planes.iter().enumerate().map(|(index, plane)| {
            let plane = used(planes, *plane)?;
            let copy = plane.staging.clone().map(|copy| copy as Arc<dyn Any + Send + Sync>);
            Ok((self.key(index, plane), Arc::downgrade(&copy.unwrap_or_else(|| plane.resource.shared.clone()))))
        });
        let (key, bound) = (key.collect::<Result<_>>()?, pass.with(&descriptors));
        let most = if stand_ins.is_empty() { MOST_CHOICES } else { MOST_CHOICES_WITH_STAND_INS };
        state.choices.retain(|choice| choice.key.iter().all(|(_, memory)| memory.strong_count() > 0));
        state.choices.drain(..(state.choices.len() + 1).saturating_sub(most));
        let choice = Choice { key, bound, _descriptors: self.gpu.retiring(descriptors), stand_ins };
        Ok(state.choices.push_mut(Arc::new(choice)).clone())
    }

    /// Where a plane that is not used as an image lies.
    fn linear(&self, plane: &PlaneUse) -> Option<Linear> {
        let support = &self.gpu.shaders.support;
        let (buffer, first, end) = match (&plane.staging, plane.resource.object::<Arc<Range>>()) {
            (Some(copy), _) => (*as_owned(&*copy.buffer).ok()?.raw, 0, copy.room),
            (_, Some(range)) => (range.raw, range.offset + plane.place_in_buffer()?.0, range.offset + range.bytes),
            _ => return None,
        };
        // The shader indexes whole texels from the start of its block.
        let offset = first - first % support.storage_alignment.max(16);
        Some(Linear { buffer, offset, bytes: (end - offset).min(support.storage_bytes), first: first - offset })
    }

    fn write_uniforms(&self, slot: usize, planes: &[PlaneUse], arguments: &[u8]) -> Result<()> {
        let Some(Uniforms { buffer, start, block_bytes, stride }) = &self.uniforms else { return Ok(()) };
        // SAFETY: the step has this much room in each slot's part, which the GPU is not reading.
        let write = |offset: usize, bytes: &[u8]| unsafe {
            buffer.mapped().add(slot * stride + start + offset).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        };
        write(0, &arguments[..self.layout.push_constants.start]);
        for (index, plane) in self.planes[..self.header_planes()].iter().enumerate() {
            let plane = used(planes, *plane)?;
            let (rect, view) = (plane.rect, &plane.view);
            let mut parameters =
                PlaneParameters { origin: [rect.x, rect.y], size: [rect.width, rect.height], linear: [0; 4] };
            if let Some(Linear { bytes, first, .. }) = self.linear(plane) {
                let pieces = if plane.shape.planar { plane.shape.shared.channels() } else { 1 };
                let row = u64::from(rect.width * plane.shape.shared.texel_bytes() / pieces);
                let end = first
                    + view.channel_stride * u64::from(pieces - 1)
                    + u64::from(rect.height - 1) * u64::from(view.pitch)
                    + row;
                self.gpu.shaders.support.at_most(
                    end,
                    bytes,
                    format_args!("bytes in the buffer of plane {:?}", plane.name),
                )?;
                parameters.linear = [first as u32, view.pitch, view.channel_stride as u32, 0];
            }
            write(block_bytes + index * size_of::<PlaneParameters>(), bytemuck::bytes_of(&parameters));
        }
        Ok(())
    }

    /// Records the frame that was prepared for `slot`. `barrier` records one between two groups of commands, and
    /// gives the images that it is shown their layout.
    ///
    /// # Safety
    /// `commands` is open and outside a render pass, and the images are in the layouts of [`layout_in_place`].
    pub unsafe fn record(
        &self,
        commands: vk::CommandBuffer,
        (slot, planes): (usize, &[PlaneUse]),
        (arguments, groups): (&[u8], [u32; 3]),
        mut barrier: impl FnMut(&[StandIn]),
    ) {
        let (state, device) = (lock(&self.state), &self.gpu.raw);
        let Some(choice) = &state.in_slots[slot] else { return };
        let offset = self.uniforms.as_ref().map_or(0, |uniforms| slot * uniforms.stride) as u32;
        // SAFETY: the caller's promise. Whoever made the work vouched for the shader, and the grid has been checked.
        unsafe {
            if !choice.stand_ins.is_empty() {
                barrier(&choice.stand_ins);
                choice.stand_ins.iter().for_each(|stand_in| stand_in.inward.record(device, commands));
            }
            barrier(&[]);
            while_all_alive(self.planes.iter().filter_map(|plane| revocable(used(planes, *plane).ok()?)), || {
                choice.bound.record(device, commands, offset, &arguments[self.layout.push_constants.clone()], groups);
            });
            for outward in choice.stand_ins.iter().filter_map(|stand_in| stand_in.outward) {
                barrier(&[]);
                outward.record(device, commands);
            }
        }
    }
}

/// A plane in a storage block.
struct Linear {
    buffer: vk::Buffer,
    offset: u64,
    bytes: u64,
    /// Where its first texel is in the block.
    first: u64,
}

fn used(planes: &[PlaneUse], plane: Plane) -> Result<&PlaneUse> {
    planes.iter().find(|used| used.plane == plane).ok_or_else(|| Error::invalid("the work did not declare this plane"))
}

/// The application's own object, if it is used in place and another thread can destroy it.
fn revocable(plane: &PlaneUse) -> Option<&Arc<dyn Revocable>> {
    let of_buffer = || plane.resource.object::<Arc<Range>>()?.revocable.get();
    image_of(plane).map_or_else(of_buffer, |image| image.revocable.get()).filter(|_| plane.staging.is_none())
}

fn out_of_reach(plane: &PlaneUse) -> Error {
    Error::unavailable(format!("a shader cannot reach plane {:?}", plane.name))
}

fn form_of(plane: &PlaneUse, writes: bool) -> Result<PlaneForm> {
    let (views, shape) = (plane.resource.facts().views, &plane.shape);
    let view = match plane.path {
        Path::Direct | Path::Copied { .. } => {
            return Ok(PlaneForm { format: shape.shared, reach: Reach::Linear { planar: shape.planar } });
        }
        _ if writes => views.for_writing(shape.needs_bits()),
        path => views.for_reading(shape.needs_bits(), path == Path::Surface),
    };
    Ok(PlaneForm { format: shape.shared, reach: Reach::Image(view.ok_or_else(|| out_of_reach(plane))?) })
}

/// The layout of a texture while inline work uses it in place.
pub(super) fn layout_in_place(plane: &PlaneUse) -> ImageLayout {
    match plane.path {
        Path::Texture => ViewKind { storage: false, integer: false }.layout(layouts_of(&plane.resource)[0]),
        _ => ImageLayout::GENERAL,
    }
}

impl Gpu {
    /// A pass that is retired when it is dropped. Steps with the same shader and constants share one.
    ///
    /// # Safety
    /// The code is valid SPIR-V.
    pub unsafe fn pass(self: &Arc<Self>, desc: PassDesc<'_>) -> Result<Arc<Retiring<Pass>>> {
        let key = crate::cache::digest(desc);
        if let Some(pass) = lock(&self.passes).get(&key).and_then(Weak::upgrade) {
            return Ok(pass);
        }
        // SAFETY: the caller vouches for the code, and what is retired outlives all that was submitted.
        let pass = Arc::new(self.retiring(unsafe { Pass::new(&self.shaders, desc) }?));
        let mut passes = lock(&self.passes);
        passes.retain(|_, pass| pass.strong_count() > 0);
        passes.insert(key, Arc::downgrade(&pass));
        Ok(pass)
    }
}
