//! The steps of a program, as the caller describes them.

use super::{Dispatch, Launch, Scratch, ScratchRange};
use crate::Plane;

/// One step of a [program](crate::Link::program): a [`Dispatch`], a [`Launch`], a fill or a copy.
#[derive(Clone, Debug)]
pub struct Step(pub(crate) StepKind);

#[derive(Clone, Debug)]
pub(crate) enum StepKind {
    Launch(Launch),
    Dispatch(Dispatch),
    Fill(ScratchRange, u32),
    Clear(Plane, [f32; 4]),
    Copy(PlaceKind, PlaceKind),
    Store(String, ScratchRange),
    Between(Plane, [[u32; 2]; 2]),
}

/// One end of a copy: a plane's used rectangle, or a range of scratch.
#[derive(Clone, Debug)]
pub struct Place(PlaceKind);

#[derive(Clone, Debug)]
pub(crate) enum PlaceKind {
    Plane(Plane),
    Scratch(ScratchRange),
}

impl Step {
    /// Repeats the four bytes of `pattern`, the lowest first, over a range of any length.
    pub fn fill(range: ScratchRange, pattern: u32) -> Self {
        Self(StepKind::Fill(range, pattern))
    }

    /// Sets every texel of the plane's used rectangle, as [`Format::encode`](crate::Format::encode) stores `colour`.
    pub fn clear(plane: Plane, colour: [f32; 4]) -> Self {
        Self(StepKind::Clear(plane, colour))
    }

    /// Copies between two places that do not overlap.
    ///
    /// Two ranges have one length. Two planes have one used size, and may differ in format. In a range a plane lies
    /// as height × width × channels with no padding, from a multiple of 16 bytes.
    pub fn copy(from: impl Into<Place>, to: impl Into<Place>) -> Self {
        Self(StepKind::Copy(from.into().0, to.into().0))
    }

    /// Writes the frame's value of this name to a range of its size, which starts at a multiple of 4 bytes.
    pub fn store(value: impl Into<String>, range: ScratchRange) -> Self {
        Self(StepKind::Store(value.into(), range))
    }

    /// Does nothing, but has a frame refused if it uses more of the plane than this width and height. It is for a
    /// program whose scratch suits one size. Another step must use the plane.
    pub fn at_most(plane: Plane, size: [u32; 2]) -> Self {
        Self::between(plane, [0; 2], size)
    }

    /// The same as [`at_most`](Self::at_most), with a least width and height too.
    pub fn between(plane: Plane, least: [u32; 2], most: [u32; 2]) -> Self {
        Self(StepKind::Between(plane, [least, most]))
    }
}

impl From<Launch> for Step {
    fn from(launch: Launch) -> Self {
        Self(StepKind::Launch(launch))
    }
}

impl From<Dispatch> for Step {
    fn from(dispatch: Dispatch) -> Self {
        Self(StepKind::Dispatch(dispatch))
    }
}

impl From<Plane> for Place {
    fn from(plane: Plane) -> Self {
        Self(PlaceKind::Plane(plane))
    }
}

impl From<ScratchRange> for Place {
    fn from(range: ScratchRange) -> Self {
        Self(PlaceKind::Scratch(range))
    }
}

impl From<&Scratch> for Place {
    fn from(scratch: &Scratch) -> Self {
        scratch.range(..).into()
    }
}
