//! Cuts a frame that is larger than a program's tensors into tiles that overlap.

use super::description::{Program, Tensor};

/// A tile starts at a multiple of up to this, so that a network which halves its input sees the same grid in each.
const MOST_ALIGNMENT: u32 = 64;

/// One tile along one axis, in texels of the first input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cut {
    pub origin: u32,
    /// The part of it that is kept.
    pub first: u32,
    pub end: u32,
}

fn greatest_common_divisor(one: u32, other: u32) -> u32 {
    if other == 0 { one } else { greatest_common_divisor(other, one % other) }
}

/// The distance between tiles along each axis, at which every tensor's tile starts at a whole texel.
pub fn steps(program: &Program, margin: u32) -> Option<[u32; 2]> {
    // A network whose grid has cells of n texels sees at least n - 1 far.
    let alignment = 1 << margin.saturating_add(1).min(MOST_ALIGNMENT).ilog2();
    let step = |axis: usize| {
        let side = program.inputs[0].size[axis];
        let sides = program.inputs.iter().chain(&program.outputs).map(|tensor| tensor.size[axis]);
        // The units that every tensor divides into, and then no more of them than keeps the grid.
        let units = sides.fold(side, greatest_common_divisor);
        let grid = side / (1 << side.trailing_zeros()).min(alignment);
        let unit = side / greatest_common_divisor(units, grid);
        Some(side.checked_sub(margin.checked_mul(2)?)? / unit * unit).filter(|step| *step > 0)
    };
    Some([step(0)?, step(1)?])
}

/// The tiles that cover `frame` texels with tensors of `side`.
pub fn cuts(frame: u32, side: u32, step: u32) -> Vec<Cut> {
    let (last, skipped) = (frame.saturating_sub(side).div_ceil(step), (side - step) / 2);
    let cut = |index| Cut {
        origin: index * step,
        first: if index == 0 { 0 } else { skipped },
        end: if index == last { side } else { skipped + step },
    };
    (0..=last).map(cut).collect()
}

impl Cut {
    /// The same in the texels of another of the program's tensors.
    pub fn of(self, tensor: &Tensor, program: &Program, axis: usize) -> Self {
        let scaled = |at: u32| u64::from(at) * u64::from(tensor.size[axis]) / u64::from(program.inputs[0].size[axis]);
        let [origin, first, end] =
            [self.origin, self.first, self.end].map(|at| scaled(at).min(i32::MAX as u64 / 2) as u32);
        Self { origin, first, end }
    }
}

#[cfg(test)]
mod tests {
    use super::cuts;

    #[test]
    fn the_kept_parts_cover_a_frame_once() {
        for (frame, side, step) in [(1, 16, 8), (16, 16, 8), (17, 16, 8), (100, 33, 10), (64, 16, 16)] {
            let all = cuts(frame, side, step);
            let end = all.iter().fold(0, |end, cut| {
                assert_eq!(cut.origin + cut.first, end);
                cut.origin + cut.end
            });
            assert!(end >= frame && (all.len() == 1 || end - step < frame), "{all:?}");
        }
    }
}
