//! Records the steps of a frame into a command list.

use std::any::Any;

use windows::Win32::Graphics::Direct3D12::*;

use super::{
    PITCH_ALIGNMENT, Recorder,
    convert::{Converter, Texels},
    objects::{Allocation, Bound, Retiring},
};
use crate::{
    Error, Result,
    graphics::{
        Recording, Steps,
        d3d12::{
            resources::Subject,
            state::{Held, Purpose, State},
            transfer::{Direction, Rows, Subresource, copy_rows, copy_texture},
        },
    },
    plan::{Buffer, PlaneUse},
    route::{Mover, Path},
};

fn resource_of(buffer: &dyn Buffer) -> Option<&ID3D12Resource> {
    (buffer as &dyn Any).downcast_ref::<Retiring<Allocation>>().map(|buffer| buffer.resource())
}

fn needs_spill(plane: &PlaneUse) -> Option<&Subresource> {
    Subject::of(&plane.resource)?
        .subresource
        .as_ref()
        .filter(|subresource| subresource.whole_only && plane.rect != subresource.whole())
}

fn held(plane: &PlaneUse) -> Option<Held<'_>> {
    Some(Subject::of(&plane.resource)?.held(State::unpack(plane.resource.states)))
}

impl Recorder {
    /// Creates all that [`Self::record_steps`] needs for the plane, which then cannot fail.
    pub(super) fn prepare_plane(&mut self, plane: &PlaneUse) -> Result<()> {
        let queue = &self.native.queue;
        let bound = plane.resource.object::<Bound>().ok_or_else(|| Error::invalid("its resource is of another API"))?;
        if let (Some(subresource), Some(_), None) = (needs_spill(plane), &plane.staging, bound.spill.get()) {
            let spill = Retiring::new(queue, Allocation::private(&queue.device, subresource.bytes())?);
            bound.spill.get_or_init(|| spill);
        }
        for (mover, inward) in plane.path.movers().into_iter().zip([true, false]) {
            if mover != Some(Mover::TransferAndConvert) {
                continue;
            }
            let shape = &plane.shape;
            if shape.footprint(PITCH_ALIGNMENT).bytes.max(shape.stored_footprint(PITCH_ALIGNMENT).bytes) >> 32 != 0 {
                return Err(Error::unavailable("a converted plane must be smaller than 4 GiB"));
            }
            let converter = match &mut *self.converter {
                Some(converter) => converter,
                none => none.insert(Converter::new(&queue.device)?),
            };
            converter.prepare(&queue.device, Texels::pair(shape, inward))?;
        }
        Ok(())
    }

    /// # Safety
    /// `list` is open, and the frame's resources are in their states where these steps begin.
    pub(super) unsafe fn record_steps(&self, list: &ID3D12GraphicsCommandList, steps: Steps, frame: &Recording<'_>) {
        let planes = || frame.planes.iter();
        // A buffer decays to the common state between submissions, and a texture must be put there.
        let in_place = || planes().filter(|plane| plane.path == Path::Surface).filter_map(held);
        // SAFETY: passed on to the caller. The link checked each rectangle against its resource and its plane.
        unsafe {
            if steps.copy_in {
                self.timer.iter().for_each(|timer| timer.start(list, frame.slot));
                planes().for_each(|plane| _ = self.move_plane(list, Direction::In, plane));
            }
            if steps.release {
                in_place().for_each(|texture| texture.enter(list, Purpose::Share));
            }
            if steps.acquire {
                in_place().for_each(|texture| texture.leave(list, Purpose::Share));
            }
            if steps.copy_out {
                planes().for_each(|plane| _ = self.move_plane(list, Direction::Out, plane));
                self.timer.iter().for_each(|timer| timer.stop(list, frame.slot));
            }
        }
    }

    /// `None` if the plane has no copy in this direction.
    unsafe fn move_plane(
        &self,
        list: &ID3D12GraphicsCommandList,
        direction: Direction,
        plane: &PlaneUse,
    ) -> Option<()> {
        let inward = direction == Direction::In;
        let mover = plane.path.movers()[usize::from(!inward)]?;
        let staging = plane.staging.as_ref()?;
        let shared = (resource_of(&*staging.buffer)?, staging.footprint);
        // SAFETY: passed on to the caller. Each buffer was made for the footprint that goes with it.
        unsafe {
            if mover == Mover::Transfer {
                return transfer(list, direction, plane, Rows::of(shared.0, shared.1.pitch));
            }
            let stored = (resource_of(&**plane.unconverted.as_ref()?)?, plane.shape.stored_footprint(PITCH_ALIGNMENT));
            let (rows, texels) = (Rows::of(stored.0, stored.1.pitch), Texels::pair(&plane.shape, inward));
            let converter = self.converter.as_ref()?;
            if inward {
                transfer(list, direction, plane, rows)?;
                converter.record(list, texels, [stored, shared], plane.rect);
                Some(())
            } else {
                converter.record(list, texels, [shared, stored], plane.rect);
                transfer(list, direction, plane, rows)
            }
        }
    }
}

/// Copies the plane's own bytes to or from `ours`.
unsafe fn transfer(
    list: &ID3D12GraphicsCommandList,
    direction: Direction,
    plane: &PlaneUse,
    ours: Rows<'_>,
) -> Option<()> {
    let (theirs, rect, texel) = (held(plane)?, plane.rect, plane.shape.stored.texel_bytes());
    // SAFETY: passed on to the caller.
    unsafe {
        if let Some((start, pitch)) = plane.place_in_buffer() {
            copy_rows(list, direction, [Rows { buffer: theirs, start, pitch }, ours], rect.width * texel, rect.height);
        } else if let Some(subresource) = needs_spill(plane) {
            let all =
                Rows::of(plane.resource.object::<Bound>()?.spill.get()?.resource(), subresource.footprint.RowPitch);
            let part = Rows { start: u64::from(rect.y) * u64::from(all.pitch) + u64::from(rect.x * texel), ..all };
            copy_texture(list, Direction::In, (theirs, subresource), subresource.whole(), all);
            copy_rows(list, direction, [part, ours], rect.width * texel, rect.height);
            if direction == Direction::Out {
                copy_texture(list, direction, (theirs, subresource), subresource.whole(), all);
            }
        } else {
            copy_texture(list, direction, (theirs, Subject::of(&plane.resource)?.subresource.as_ref()?), rect, ours);
        }
    }
    Some(())
}
