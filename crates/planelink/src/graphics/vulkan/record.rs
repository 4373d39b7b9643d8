//! Turns a frame's steps into commands. All that can fail is done first, so a failure records nothing.

use std::{any::Any, sync::Arc};

use ash::vk::{self, ImageLayout};

use super::{
    barriers::{Barriers, Families, Scope},
    buffer::Range,
    copy::{Copier, End, TexelCopy},
    device::Gpu,
    foreign::while_alive,
    image::image_of,
    inline::Function,
    memory::as_owned,
    shader_step::{ShaderStep, layout_in_place},
    texture::layouts_of,
};
use crate::{
    Access, Memory, Rect, Result,
    graphics::{Recording, Steps},
    plan::{PlaneUse, StagingKind},
    plane::Footprint,
    route::Mover,
};

/// Which way a copy goes. It indexes [`Path::movers`](crate::route::Path::movers).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    In,
    Out,
}

/// One plane's copy in one direction.
#[derive(Clone, Copy)]
pub(super) struct Move {
    plane: usize,
    way: Way,
    /// The image's layout before and during the copy.
    layouts: [ImageLayout; 2],
    /// The buffer of ours that a transfer reads or writes, and its pitch.
    transfer: Option<(vk::Buffer, u32)>,
    dispatch: Option<TexelCopy>,
}

/// The alpha of the first input that has one, among planes that are tensors.
fn first_alpha(planes: &[PlaneUse]) -> Option<(u64, Rect)> {
    let has_alpha = |plane: &&PlaneUse| plane.shape.stored.channels() == 4 && plane.shape.shared.channels() == 4;
    let plane = planes.iter().filter(has_alpha).find(|plane| plane.path.movers()[Way::In as usize].is_some())?;
    let staging = plane.staging.as_ref()?;
    Some((staging.buffer.address() + 3 * staging.footprint.channel_stride, plane.rect))
}

/// Keeps its allocations from frame to frame.
#[derive(Default)]
pub(super) struct StepWriter {
    copier: Copier,
    moves: Vec<Move>,
    barriers: Barriers,
    rows: Vec<vk::BufferCopy>,
}

impl StepWriter {
    /// Works out a plane's copy, if it has one that way, and creates what it needs.
    pub fn plan_move(&mut self, gpu: &Arc<Gpu>, index: usize, plane: &PlaneUse, way: Way) -> Result<Option<Move>> {
        let (Some(mover), Some(staging)) = (plane.path.movers()[way as usize], &plane.staging) else { return Ok(None) };
        let [before, after] = layouts_of(&plane.resource);
        let current = if way == Way::Out && plane.shape.access.reads() { after } else { before };
        let transfer_layout = match way {
            _ if current == ImageLayout::GENERAL => current,
            Way::In => ImageLayout::TRANSFER_SRC_OPTIMAL,
            Way::Out => ImageLayout::TRANSFER_DST_OPTIMAL,
        };
        let mut planned =
            Move { plane: index, way, layouts: [current, transfer_layout], transfer: None, dispatch: None };

        let shared_buffer = as_owned(&*staging.buffer)?;
        let clamped = way == Way::Out && plane.resource.facts().unit_range;
        let mut stored = End { clamped, ..End::new(plane.shape.stored) };
        let (mut stored_linear, mut image) = ((0, Footprint::default()), None);
        match (mover, &plane.unconverted, image_of(plane)) {
            (Mover::TransferAndConvert, Some(unconverted), _) => {
                let (buffer, footprint) =
                    (as_owned(&**unconverted)?, plane.shape.stored_footprint(gpu.abilities.pitch_alignment));
                planned.transfer = Some((*buffer.raw, footprint.pitch));
                stored_linear = (buffer.address, footprint);
            }
            (Mover::Shader, _, Some(texture)) => {
                stored.view = if way == Way::In { texture.shader_read } else { texture.shader_write };
                planned.layouts[1] = stored.view.map_or(ImageLayout::GENERAL, |view| view.layout(current));
                image = Some((texture, planned.layouts[1]));
            }
            _ => return Ok(Some(Move { transfer: Some((*shared_buffer.raw, staging.footprint.pitch)), ..planned })),
        }
        let mut shared = End { planar: plane.shape.planar, ..End::new(plane.shape.shared) };
        if plane.shape.nchw {
            shared.unaligned = !staging.footprint.pitch.is_multiple_of(4);
            shared.lacks_alpha = plane.shape.access == Access::Write && shared.format.channels() == 4;
            match stored.view {
                Some(view) if !view.integer => shared.curved = stored.format != stored.format.without_srgb(),
                _ => stored.format = stored.format.without_srgb(),
            }
        }
        let mut ends = [stored, shared];
        let mut linear = [stored_linear, (shared_buffer.address, staging.footprint)];
        if way == Way::Out {
            ends.reverse();
            linear.reverse();
        }
        planned.dispatch = Some(self.copier.copy(gpu, ends, linear, image, plane.rect)?);
        Ok(Some(planned))
    }

    /// The part that can fail. [`Self::record`] must follow with the same arguments.
    pub fn plan(&mut self, gpu: &Arc<Gpu>, steps: Steps, frame: &Recording<'_>) -> Result<()> {
        self.moves.clear();
        for (wanted, way) in [(steps.copy_in, Way::In), (steps.copy_out, Way::Out)] {
            for (index, plane) in frame.planes.iter().enumerate().filter(|_| wanted) {
                let mut planned = self.plan_move(gpu, index, plane, way)?;
                if let Some(Move { dispatch: Some(dispatch), .. }) = planned.as_mut().filter(|_| plane.shape.nchw)
                    && let Some((address, rect)) = first_alpha(frame.planes)
                {
                    dispatch.take_alpha(address, rect);
                }
                self.moves.extend(planned);
            }
        }
        for call in frame.calls().filter(|_| steps.launch) {
            if let Some(step) = (&**call.kernel as &dyn Any).downcast_ref::<ShaderStep>() {
                step.prepare(frame.slot, &frame.plan.planes, call.arguments, &mut self.copier)?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// `commands` is open and outside a render pass, and the frame's resources outlive its execution.
    pub unsafe fn record(&mut self, gpu: &Gpu, commands: vk::CommandBuffer, steps: Steps, frame: &Recording<'_>) {
        let follows_barrier = frame.follows_barrier;
        let Self { moves, barriers, rows, .. } = self;
        let is_mapped = |plane: &PlaneUse| plane.resource.object::<Arc<Range>>().is_some_and(|range| range.is_mapped());
        barriers.host = frame.plan.route.memory() == Memory::Host || frame.planes.iter().any(is_mapped);
        let mut writing = Writing { gpu, commands, planes: frame.planes, barriers, rows, last: None, follows_barrier };
        let family = gpu.queue.family;
        if steps.copy_in {
            writing.clear_copies();
        }
        writing.copy(moves, Way::In);
        if steps.release {
            writing.transfer_ownership([family, vk::QUEUE_FAMILY_EXTERNAL]);
        }
        if steps.launch {
            writing.launch(frame);
        }
        if steps.acquire {
            writing.transfer_ownership([vk::QUEUE_FAMILY_EXTERNAL, family]);
        }
        writing.copy(moves, Way::Out);
        if writing.last.is_some() || !writing.barriers.is_empty() {
            writing.barrier(Scope::Anything);
        }
    }
}

/// Commands being recorded. It exists only within [`StepWriter::record`], whose caller vouches for them.
struct Writing<'a> {
    gpu: &'a Gpu,
    commands: vk::CommandBuffer,
    planes: &'a [PlaneUse],
    barriers: &'a mut Barriers,
    rows: &'a mut Vec<vk::BufferCopy>,
    /// What came after our last barrier.
    last: Option<Scope>,
    follows_barrier: bool,
}

impl Writing<'_> {
    /// Comes before each group of commands, and after the last. The barriers chain, so each names only its neighbours.
    /// One that leads to anything waits for anything, which costs no more and leans on no guess about inline kernels.
    fn barrier(&mut self, next: Scope) {
        let before = self.last.replace(next).filter(|_| next == Scope::Compute).unwrap_or(Scope::Anything);
        if std::mem::take(&mut self.follows_barrier) && next == Scope::Compute && self.barriers.is_empty() {
            return;
        }
        // SAFETY: see the type.
        unsafe { self.barriers.flush_between(self.gpu, self.commands, before, next) };
    }

    fn clear_copies(&mut self) {
        let planes = self.planes;
        let buffers = planes.iter().filter_map(|plane| as_owned(&*plane.to_clear.as_ref()?.buffer).ok());
        for (index, buffer) in buffers.enumerate() {
            if index == 0 {
                self.barrier(Scope::Anything);
            }
            // SAFETY: see the type. The frame holds the buffer.
            unsafe { self.gpu.raw.cmd_fill_buffer(self.commands, *buffer.raw, 0, vk::WHOLE_SIZE, 0) };
        }
    }

    fn copy(&mut self, moves: &[Move], way: Way) {
        let planes = self.planes;
        let moves = || moves.iter().filter(|planned| planned.way == way);
        let images = || moves().filter_map(|planned| Some((planned, image_of(&planes[planned.plane])?)));
        for (planned, image) in images() {
            self.barriers.transition(image, planned.layouts[0], planned.layouts[1]);
        }
        let scope = if moves().any(|planned| planned.transfer.is_some()) { Scope::Anything } else { Scope::Compute };
        // Where a plane takes a transfer and a conversion, the second of them waits for a round of its own.
        for second in [false, true] {
            let mut begun = false;
            for planned in moves() {
                let both = planned.transfer.is_some() && planned.dispatch.is_some();
                if second && !both {
                    continue;
                }
                if !std::mem::replace(&mut begun, true) {
                    self.barrier(scope);
                }
                match (planned.transfer, &planned.dispatch) {
                    (Some(buffer), _) if !both || second == (way == Way::Out) => self.transfer(planned, buffer),
                    (_, Some(dispatch)) => {
                        let image = image_of(&planes[planned.plane]).and_then(|image| image.revocable.get());
                        // SAFETY: see the type. The barrier has put the image in its layout.
                        while_alive(image, || unsafe { dispatch.record(&self.gpu.raw, self.commands) });
                    }
                    _ => {}
                }
            }
        }
        for (planned, image) in images() {
            self.barriers.transition(image, planned.layouts[1], layouts_of(&planes[planned.plane].resource)[1]);
        }
    }

    fn transfer(&mut self, planned: &Move, (ours, pitch): (vk::Buffer, u32)) {
        let (device, commands, plane) = (&self.gpu.raw, self.commands, &self.planes[planned.plane]);
        if let Some(image) = image_of(plane) {
            let (raw, layout, region) = (image.desc.image, planned.layouts[1], [image.region(plane.rect, pitch)]);
            // SAFETY: see the type. The rectangle was checked against the image and the plane.
            while_alive(image.revocable.get(), || unsafe {
                match planned.way {
                    Way::In => device.cmd_copy_image_to_buffer(commands, raw, layout, ours, &region),
                    Way::Out => device.cmd_copy_buffer_to_image(commands, ours, raw, layout, &region),
                }
            });
        } else if let Some((range, (start, their_pitch))) =
            plane.resource.object::<Arc<Range>>().zip(plane.place_in_buffer())
        {
            let row = plane.rect.width * plane.shape.stored.texel_bytes();
            let height = u64::from(plane.rect.height);
            let (count, size) =
                if [pitch, their_pitch] == [row; 2] { (1, u64::from(row) * height) } else { (height, row.into()) };
            let (from, to) = if planned.way == Way::In { (0, 1) } else { (1, 0) };
            self.rows.clear();
            self.rows.extend((0..count).map(|y| {
                let offsets = [range.offset + start + y * u64::from(their_pitch), y * u64::from(pitch)];
                vk::BufferCopy { src_offset: offsets[from], dst_offset: offsets[to], size }
            }));
            let buffers = [range.raw, ours];
            // SAFETY: see the type. The rows were checked against the range and the plane.
            while_alive(range.revocable.get(), || unsafe {
                device.cmd_copy_buffer(commands, buffers[from], buffers[to], self.rows)
            });
        }
    }

    fn transfer_ownership(&mut self, families: Families) {
        for plane in self.planes {
            let [before, after] = layouts_of(&plane.resource);
            match (&plane.staging, image_of(plane), plane.resource.object::<Arc<Range>>()) {
                (Some(staging), ..) if staging.kind != StagingKind::Shared => {}
                (Some(staging), ..) => as_owned(&*staging.buffer)
                    .iter()
                    .for_each(|buffer| self.barriers.transfer_buffer(*buffer.raw, families)),
                (_, Some(image), _) if families[1] == vk::QUEUE_FAMILY_EXTERNAL => {
                    self.barriers.transfer_image(image, before, ImageLayout::GENERAL, families);
                }
                (_, Some(image), _) => self.barriers.transfer_image(image, ImageLayout::GENERAL, after, families),
                (.., Some(range)) => self.barriers.transfer_buffer(range.raw, families),
                _ => {}
            }
        }
    }

    fn launch(&mut self, frame: &Recording<'_>) {
        let planes = self.planes;
        let in_place = || {
            planes.iter().filter(|plane| plane.path.memory() == Memory::Image).filter_map(|plane| {
                let (image, [before, after]) = (image_of(plane)?, layouts_of(&plane.resource));
                Some((image, before, layout_in_place(plane), after))
            })
        };
        for (image, before, during, _) in in_place() {
            self.barriers.transition(image, before, during);
        }
        if frame.program.is_none_or(|loaded| loaded.program.launch_count() == 0) {
            self.barrier(Scope::Compute);
        }
        for call in frame.calls() {
            let code = &**call.kernel as &dyn Any;
            if let Some(step) = code.downcast_ref::<ShaderStep>() {
                // SAFETY: see the type. The step has been prepared, and the images are in their layouts after a barrier.
                unsafe {
                    step.record(
                        self.commands,
                        (frame.slot, &frame.plan.planes),
                        (call.arguments, call.grid),
                        |undefined| {
                            undefined.iter().for_each(|stand_in| stand_in.discard(self.barriers));
                            self.barrier(Scope::Compute);
                        },
                    );
                }
            } else if let Some(function) = code.downcast_ref::<Function>() {
                self.barrier(Scope::Compute);
                // SAFETY: see the type. Whoever made the work vouched for its kernels.
                unsafe { function.launch(self.commands, &call) };
            }
        }
        for (image, _, during, after) in in_place() {
            self.barriers.transition(image, during, after);
        }
    }
}
