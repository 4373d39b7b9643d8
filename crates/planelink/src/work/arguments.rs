//! Checks a launch against its kernel's parameters, and packs its arguments for a frame.

use planelink_driver::Parameter;

use super::{ArgumentKind, Launch, launch::Grid};
use crate::{Error, Plane, Result, error::lock, link::PlaneUse};

const MOST_THREADS: [u32; 3] = [1024, 1024, 64];
const MOST_BLOCKS: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
const MOST_ARGUMENT_BYTES: u32 = 4096;

/// The kernel header's `pl_plane`.
#[derive(Clone, Copy, Debug, Default, bytemuck::NoUninit)]
#[repr(C)]
pub(crate) struct KernelPlane {
    pub address: u64,
    pub surface: u64,
    pub texture: u64,
    pub channel_stride: u64,
    pub pitch: u32,
    pub x: u32,
    pub y: u32,
    pub width: u32,
    pub height: u32,
    pub format: u16,
    pub abi: u8,
    pub memory: u8,
}

impl KernelPlane {
    pub const ABI: u8 = 1;
    pub const LINEAR: u8 = 0;
    pub const SURFACE: u8 = 1;
    pub const TEXTURE: u8 = 2;
}

impl ArgumentKind {
    pub fn plane(&self) -> Option<Plane> {
        match *self {
            Self::Described(plane)
            | Self::Pointer(plane)
            | Self::Surface(plane)
            | Self::Texture(plane, _)
            | Self::Pitch(plane)
            | Self::Width(plane)
            | Self::Height(plane) => Some(plane),
            Self::Scratch(_) | Self::Value { .. } => None,
        }
    }

    fn size_and_alignment(&self) -> (u32, u32) {
        match self {
            Self::Described(_) => (size_of::<KernelPlane>() as u32, 8),
            Self::Pointer(_) | Self::Surface(_) | Self::Texture(..) | Self::Scratch(_) => (8, 8),
            Self::Pitch(_) | Self::Width(_) | Self::Height(_) => (4, 4),
            Self::Value { bytes, alignment } => (lock(bytes).len().min(1 << 20) as u32, *alignment),
        }
    }
}

/// Where a launch's arguments lie in its packed parameters.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Signature {
    pub arguments: Vec<u32>,
    pub parameters: Vec<u32>,
    pub bytes: u32,
}

impl Signature {
    /// Lays the arguments over the kernel's parameters, or one after another if those are not known.
    pub fn new(launch: &Launch, parameters: Option<&[Parameter]>) -> Result<Self> {
        let sizes: Vec<(u32, u32)> = launch.arguments.iter().map(ArgumentKind::size_and_alignment).collect();
        if sizes.iter().map(|(size, _)| u64::from(*size)).sum::<u64>() > MOST_ARGUMENT_BYTES.into() {
            return Err(Error::invalid(format!("its arguments take over {MOST_ARGUMENT_BYTES} bytes")));
        }
        let Some(parameters) = parameters else { return Ok(Self::in_a_row(&sizes)) };
        Self::over(&sizes, parameters).ok_or_else(|| {
            let wanted: Vec<u32> = parameters.iter().map(|parameter| parameter.size).collect();
            let given: Vec<u32> = sizes.iter().map(|(size, _)| *size).collect();
            Error::invalid(format!("it takes parameters of {wanted:?} bytes, but was given arguments of {given:?}"))
        })
    }

    fn in_a_row(sizes: &[(u32, u32)]) -> Self {
        let mut bytes = 0u32;
        let place = |&(size, alignment): &(u32, u32)| {
            let offset = bytes.next_multiple_of(alignment);
            bytes = offset + size;
            offset
        };
        let arguments: Vec<u32> = sizes.iter().map(place).collect();
        Self { parameters: arguments.clone(), arguments, bytes }
    }

    fn over(sizes: &[(u32, u32)], parameters: &[Parameter]) -> Option<Self> {
        let mut signature = Self { arguments: Vec::new(), parameters: Vec::new(), bytes: 0 };
        let mut sizes = sizes.iter().copied().peekable();
        for parameter in parameters {
            let end = parameter.offset.checked_add(parameter.size).filter(|end| *end <= MOST_ARGUMENT_BYTES)?;
            let (mut filled, mut widest) = (0u32, 1);
            // A struct parameter is full once only its tail padding is left.
            while filled.next_multiple_of(widest) < parameter.size {
                let (size, alignment) = sizes.next()?;
                signature.arguments.push(parameter.offset + filled.next_multiple_of(alignment));
                filled = Some(filled.next_multiple_of(alignment) + size).filter(|filled| *filled <= parameter.size)?;
                widest = widest.max(alignment);
            }
            // Its last members can also hide in what looks like padding.
            let is_last = Some(parameter) == parameters.last();
            while let Some((size, alignment)) = sizes.next_if(|&(size, alignment)| {
                filled.next_multiple_of(alignment) + size <= parameter.size && (is_last || widest > alignment)
            }) {
                signature.arguments.push(parameter.offset + filled.next_multiple_of(alignment));
                filled = filled.next_multiple_of(alignment) + size;
            }
            signature.parameters.push(parameter.offset);
            signature.bytes = signature.bytes.max(end);
        }
        sizes.next().is_none().then_some(signature)
    }

    /// Writes this frame's arguments into `packed`, which has [`Self::bytes`] bytes.
    pub fn pack(&self, launch: &Launch, planes: &[PlaneUse], packed: &mut [u8]) {
        for (argument, offset) in launch.arguments.iter().zip(&self.arguments) {
            let mut put = |bytes: &[u8]| packed[*offset as usize..][..bytes.len()].copy_from_slice(bytes);
            match (argument, argument.plane().and_then(|plane| PlaneUse::find(planes, plane))) {
                (ArgumentKind::Scratch(scratch), _) => put(&scratch.address().to_ne_bytes()),
                (ArgumentKind::Value { bytes, .. }, _) => put(&lock(bytes)),
                (ArgumentKind::Described(_), Some(plane)) => put(bytemuck::bytes_of(&plane.view)),
                (ArgumentKind::Pointer(_), Some(plane)) => put(&plane.view.address.to_ne_bytes()),
                (ArgumentKind::Surface(_), Some(plane)) => put(&plane.view.surface.to_ne_bytes()),
                (ArgumentKind::Texture(_, filter), Some(plane)) => put(&plane.texture(*filter).to_ne_bytes()),
                (ArgumentKind::Pitch(_), Some(plane)) => put(&plane.view.pitch.to_ne_bytes()),
                (ArgumentKind::Width(_), Some(plane)) => put(&plane.rect.width.to_ne_bytes()),
                (ArgumentKind::Height(_), Some(plane)) => put(&plane.rect.height.to_ne_bytes()),
                // A plan has every plane that its work names.
                (_, None) => {}
            }
        }
    }
}

impl Launch {
    /// An inline launch reports nothing, and a bad one loses the device, so its shape is checked here.
    pub(crate) fn check_block(&self) -> Result<()> {
        let fits = self.block.iter().zip(MOST_THREADS).all(|(threads, most)| (1..=most).contains(threads));
        if !fits || self.block.iter().product::<u32>() > MOST_THREADS[0] {
            return Err(Error::invalid(format!("a block of {:?} threads is not 1 to 1024 in all", self.block)));
        }
        Ok(())
    }

    pub(crate) fn grid_plane(&self) -> Option<Plane> {
        match self.grid {
            Grid::Over(plane) => Some(plane),
            Grid::Blocks(_) => None,
        }
    }

    pub(crate) fn grid_for(&self, planes: &[PlaneUse]) -> Result<[u32; 3]> {
        let grid = match self.grid {
            Grid::Blocks(blocks) => blocks,
            Grid::Over(plane) => PlaneUse::find(planes, plane).map_or([0; 3], |PlaneUse { rect, .. }| {
                [rect.width.div_ceil(self.block[0]), rect.height.div_ceil(self.block[1]), 1]
            }),
        };
        if !grid.iter().zip(MOST_BLOCKS).all(|(blocks, most)| (1..=most).contains(blocks)) {
            let entry = &self.entry;
            return Err(Error::invalid(format!(
                "kernel \"{entry}\": a grid of {grid:?} is not from 1 to {MOST_BLOCKS:?}"
            )));
        }
        Ok(grid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offsets(sizes: &[u32], parameters: &[(u32, u32)]) -> Option<Vec<u32>> {
        let sizes: Vec<_> = sizes.iter().map(|size| (*size, (*size).min(8))).collect();
        let parameters: Vec<_> = parameters.iter().map(|&(offset, size)| Parameter::new(offset, size)).collect();
        Signature::over(&sizes, &parameters).map(|signature| signature.arguments)
    }

    #[test]
    fn arguments_land_on_the_parameters() {
        assert_eq!(offsets(&[4, 56, 4], &[(0, 4), (8, 56), (64, 4)]), Some(vec![0, 8, 64]));
        assert_eq!(offsets(&[8, 4, 4], &[(0, 16)]), Some(vec![0, 8, 12]));
        assert_eq!(offsets(&[8, 4], &[(0, 16)]), Some(vec![0, 8]));
        assert_eq!(offsets(&[8, 4, 8], &[(0, 16), (16, 8)]), Some(vec![0, 8, 16]));
    }

    #[test]
    fn arguments_that_do_not_fit_are_refused() {
        assert_eq!(offsets(&[8], &[(0, 8), (8, 8)]), None);
        assert_eq!(offsets(&[8, 8], &[(0, 8)]), None);
        assert_eq!(offsets(&[56], &[(0, 8)]), None);
        assert_eq!(offsets(&[8, 8], &[(0, 56), (56, 56)]), None);
    }
}
