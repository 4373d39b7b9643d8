//! What a host callback is given: the mapped planes.

use std::cell::Cell;

use rayon::prelude::*;

use crate::{
    Access, Error, ErrorKind, Format, FrameId, Plane, Result, Values,
    plan::{FramePlan, PlaneUse},
};

/// One frame, as a host callback sees it.
pub struct HostFrame<'a> {
    plan: &'a FramePlan,
    /// A bit for each plane that has been lent for writing.
    lent: Cell<u64>,
}

impl<'a> HostFrame<'a> {
    /// # Safety
    /// The plan's inputs have arrived in host memory, and nothing else writes its buffers while this lives.
    pub(crate) unsafe fn new(plan: &'a FramePlan) -> Self {
        Self { plan, lent: Cell::new(0) }
    }

    /// An output that the callback never took would show an older frame.
    pub(crate) fn check_outputs_taken(&self) -> Result<()> {
        let mut planes = self.plan.planes.iter().enumerate();
        match planes.find(|(index, used)| used.shape.access == Access::Write && self.lent.get() >> index & 1 == 0) {
            Some((_, used)) => {
                Err(Error::new(ErrorKind::Callback, format!("the callback did not write \"{}\"", used.name)))
            }
            None => Ok(()),
        }
    }

    /// The frame.
    pub fn id(&self) -> FrameId {
        self.plan.id
    }

    /// The values that the frame was made with.
    pub fn values(&self) -> &'a Values {
        &self.plan.values
    }

    /// A plane with [`Access::Read`].
    pub fn input(&self, plane: Plane) -> Result<HostPlane<'_>> {
        let used = &self.plan.planes[self.plan.position(plane)?];
        if used.shape.access != Access::Read {
            return Err(Error::invalid(format!("plane \"{}\" is written, so take it as an output", used.name)));
        }
        let (start, length) = used.mapped()?;
        // SAFETY: the memory is mapped while the plan lives, and is never lent for writing.
        let bytes = unsafe { std::slice::from_raw_parts(start, length) };
        Ok(HostPlane { layout: Layout::of(used), bytes })
    }

    /// A plane with [`Access::Write`] or [`Access::ReadWrite`]. Each can be taken once.
    pub fn output(&self, plane: Plane) -> Result<HostPlaneMut<'_>> {
        let index = self.plan.position(plane)?;
        let used = &self.plan.planes[index];
        if used.shape.access == Access::Read || self.lent.replace(self.lent.get() | 1 << index) >> index & 1 == 1 {
            return Err(Error::invalid(format!("plane \"{}\" is an input, or was taken before", used.name)));
        }
        let (start, length) = used.mapped()?;
        // SAFETY: the memory is mapped while the plan lives, belongs to this plane alone, and is lent only this once.
        let bytes = unsafe { std::slice::from_raw_parts_mut(start, length) };
        Ok(HostPlaneMut { layout: Layout::of(used), bytes })
    }
}

#[derive(Clone, Copy, Debug)]
struct Layout {
    format: Format,
    width: u32,
    height: u32,
    pitch: usize,
    channel_stride: usize,
}

impl Layout {
    fn of(plane: &PlaneUse) -> Self {
        Self {
            format: plane.shape.shared,
            width: plane.rect.width,
            height: plane.rect.height,
            pitch: plane.view.pitch as usize,
            channel_stride: plane.view.channel_stride as usize,
        }
    }

    /// The number of pieces that a texel is split into, and the size of each.
    fn pieces(&self) -> (usize, usize) {
        let count = if self.channel_stride == 0 { 1 } else { self.format.channels() as usize };
        (count, self.format.texel_bytes() as usize / count)
    }

    fn row_bytes(&self) -> usize {
        self.width as usize * self.pieces().1
    }

    fn offset(&self, x: usize, y: usize, piece: usize) -> usize {
        piece * self.channel_stride + y * self.pitch + x * self.pieces().1
    }
}

/// The used rectangle of a plane in host memory, for reading.
#[derive(Clone, Copy)]
pub struct HostPlane<'a> {
    layout: Layout,
    bytes: &'a [u8],
}

impl<'a> HostPlane<'a> {
    /// The format of the texels.
    pub fn format(&self) -> Format {
        self.layout.format
    }

    /// The width.
    pub fn width(&self) -> u32 {
        self.layout.width
    }

    /// The height.
    pub fn height(&self) -> u32 {
        self.layout.height
    }

    /// The bytes from one row to the next.
    pub fn pitch(&self) -> usize {
        self.layout.pitch
    }

    /// The bytes from one channel to the next if the plane is planar, and otherwise 0.
    pub fn channel_stride(&self) -> usize {
        self.layout.channel_stride
    }

    /// All the rows, with their padding.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The nearest row to `y`, without its padding. Of a planar plane it is the first channel's.
    pub fn row(&self, y: u32) -> &'a [u8] {
        &self.bytes[y.min(self.layout.height - 1) as usize * self.layout.pitch..][..self.layout.row_bytes()]
    }

    /// The nearest texel to `x`, `y`, as [`Format::decode`] gives it.
    pub fn load(&self, x: i32, y: i32) -> [f32; 4] {
        let layout = &self.layout;
        let x = x.clamp(0, layout.width as i32 - 1) as usize;
        let y = y.clamp(0, layout.height as i32 - 1) as usize;
        let (count, size) = layout.pieces();
        let mut texel = [0; 16];
        for (piece, part) in texel.chunks_mut(size).take(count).enumerate() {
            part.copy_from_slice(&self.bytes[layout.offset(x, y, piece)..][..size]);
        }
        layout.format.decode(&texel)
    }

    /// The bilinear value at `u`, `v`, which run from 0 to 1 across the plane.
    pub fn sample(&self, u: f32, v: f32) -> [f32; 4] {
        let (x, y) = (u * self.layout.width as f32 - 0.5, v * self.layout.height as f32 - 0.5);
        let (left, top) = (x.floor() as i32, y.floor() as i32);
        let mix = |a: [f32; 4], b: [f32; 4], t: f32| std::array::from_fn(|i| a[i] + (b[i] - a[i]) * t);
        let row = |row| mix(self.load(left, row), self.load(left.saturating_add(1), row), x - x.floor());
        mix(row(top), row(top.saturating_add(1)), y - y.floor())
    }
}

/// The used rectangle of a plane in host memory, for writing.
pub struct HostPlaneMut<'a> {
    layout: Layout,
    bytes: &'a mut [u8],
}

impl HostPlaneMut<'_> {
    /// The plane's shape, and its texels so far.
    pub fn as_plane(&self) -> HostPlane<'_> {
        HostPlane { layout: self.layout, bytes: self.bytes }
    }

    /// All the rows, with their padding.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.bytes
    }

    /// Calls `visit` on all cores with each row's number and bytes. A planar plane's channels count as further rows.
    pub fn for_each_row(&mut self, visit: impl Fn(u32, &mut [u8]) + Sync) {
        let layout = self.layout;
        let layer = if layout.channel_stride == 0 { self.bytes.len() } else { layout.channel_stride };
        for (first, rows) in (0..).step_by(layout.height as usize).zip(self.bytes.chunks_mut(layer)) {
            let rows = rows.par_chunks_mut(layout.pitch).take(layout.height as usize).enumerate();
            rows.for_each(|(y, row)| visit(first + y as u32, &mut row[..layout.row_bytes()]));
        }
    }

    /// Sets every texel to `value(x, y)`, on all cores, as [`Format::encode`] stores it.
    pub fn fill(&mut self, value: impl Fn(u32, u32) -> [f32; 4] + Sync) {
        let Layout { format, height, .. } = self.layout;
        let size = self.layout.pieces().1;
        self.for_each_row(|row, bytes| {
            let mut texel = [0; 16];
            for (x, part) in (0..).zip(bytes.chunks_exact_mut(size)) {
                format.encode(value(x, row % height), &mut texel);
                part.copy_from_slice(&texel[(row / height) as usize * size..][..size]);
            }
        });
    }
}
