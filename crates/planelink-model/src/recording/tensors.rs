//! The launches of kernels/tensors.cu.
//!
//! A recording's planes are read and written by kernels of their own, so that one file serves every format and route.

use planelink::{Argument, Launch, Module, Plane, Result, Scratch, ScratchRange};

use super::{
    RESET,
    description::{Element, Tensor},
    tiles::Cut,
};

const BLOCK: [u32; 2] = [32, 4];
/// As in the kernels.
const ROWS: u32 = 4;
const RESET_BLOCKS: u32 = 256;
const RESET_THREADS: u32 = 256;

/// The kernels' `Tensor`.
#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Layout {
    size: [u32; 2],
    channels: u32,
    is_half: u32,
    is_rgba16f: u32,
    shuffle: u32,
    strides: [u32; 3],
}

/// A tensor in its memory.
pub struct Placed<'a> {
    pub tensor: &'a Tensor,
    pub channels: u32,
    pub first: ScratchRange,
}

impl Placed<'_> {
    fn layout(&self) -> Layout {
        let Tensor { at, element, size, strides, shuffle } = *self.tensor;
        let is_half = element == Element::F16;
        let is_aligned = at.1.is_multiple_of(8) && strides[1..].iter().all(|stride| stride.is_multiple_of(4));
        let is_rgba16f = is_half && self.channels == 4 && strides[0] == 1 && shuffle == 1 && is_aligned;
        Layout {
            size,
            channels: self.channels,
            is_half: is_half.into(),
            is_rgba16f: is_rgba16f.into(),
            shuffle,
            strides,
        }
    }
}

pub struct Kernels(Module);

impl Kernels {
    pub fn new() -> Result<Self> {
        Module::new(include_bytes!("../../kernels/generated/tensors.ptx")).map(Self)
    }

    fn over(&self, entry: &str, size: [u32; 2]) -> Launch {
        let [across, down] =
            [size[0].div_ceil(BLOCK[0]), size[1].div_ceil(BLOCK[1] * ROWS)].map(|blocks| blocks.max(1));
        Launch::new(&self.0, entry).grid([across, down, 1]).block([BLOCK[0], BLOCK[1], 1])
    }

    pub fn read(&self, from: Plane, to: &Placed<'_>, [across, down]: [Cut; 2]) -> Launch {
        let launch = self.over("read_plane", to.tensor.size).argument(from).argument(to.first.clone());
        launch.value(to.layout()).value(across.origin).value(down.origin)
    }

    pub fn write(&self, from: &Placed<'_>, [across, down]: [Cut; 2], to: Plane, alpha: Option<Plane>) -> Launch {
        let launch = self.over("write_plane", [across, down].map(|cut| cut.end - cut.first));
        let tile = [across.first, down.first, across.end, down.end, across.origin, down.origin];
        let launch = launch.argument(from.first.clone()).value(from.layout()).value(tile).argument(to);
        launch.argument(alpha.unwrap_or(to)).value(u32::from(alpha.is_some()))
    }

    /// Both have `bytes`, which is a multiple of 16.
    pub fn reset(&self, state: &Scratch, initial: &Scratch, bytes: u64) -> Launch {
        let blocks = bytes.div_ceil(16 * u64::from(RESET_THREADS)).min(RESET_BLOCKS.into()) as u32;
        let launch = Launch::new(&self.0, "reset_state").grid([blocks, 1, 1]).block([RESET_THREADS, 1, 1]);
        launch
            .argument(state)
            .argument(initial)
            .value(bytes)
            .value(blocks * RESET_THREADS)
            .argument(Argument::frame_value(RESET))
    }
}
