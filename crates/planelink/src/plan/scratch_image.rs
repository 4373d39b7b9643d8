//! An image that only a program's shaders see.

use std::{
    any::Any,
    fmt,
    sync::{Arc, Mutex},
};

use planelink_driver::Filter;

use super::{Argument, ArgumentKind};
use crate::{Error, Format, Result};

/// An image of one to three dimensions that only shaders see, sampled or as a storage image: a table, a history, or a
/// result between dispatches.
///
/// It keeps its contents from frame to frame, and belongs to the first device whose work uses it.
#[derive(Clone)]
pub struct ScratchImage(pub(crate) Arc<ImageState>);

pub(crate) struct ImageState {
    pub format: Format,
    pub size: Vec<u32>,
    pub memory: Mutex<ImageMemory>,
}

pub(crate) enum ImageMemory {
    /// With what it starts with, unless that is zeros.
    Wanted(Option<Vec<u8>>),
    Placed(Arc<dyn Any + Send + Sync>),
}

/// What a sampler finds beyond an image's edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Border {
    /// The edge.
    Clamp,
    /// The image again.
    Repeat,
    /// The image, mirrored.
    Mirror,
}

impl ScratchImage {
    /// One with these sides. It starts with `texels`, row by row and with no padding, or else with zeros.
    pub fn new(format: Format, size: &[u32], texels: Option<&[u8]>) -> Result<Self> {
        if !(1..=3).contains(&size.len()) || size.contains(&0) || format.is_depth() {
            return Err(Error::invalid(format!("a scratch image cannot be {size:?} of {format:?}")));
        }
        let bytes = size.iter().map(|side| u128::from(*side)).product::<u128>() * u128::from(format.texel_bytes());
        if let Some(given) = texels.map(<[u8]>::len).filter(|given| *given as u128 != bytes) {
            return Err(Error::invalid(format!("{size:?} of {format:?} is {bytes} bytes, not {given}")));
        }
        let memory = Mutex::new(ImageMemory::Wanted(texels.map(<[u8]>::to_vec)));
        Ok(Self(Arc::new(ImageState { format, size: size.to_vec(), memory })))
    }

    /// As an argument with this sampler. The image by itself has one that is linear, and clamps.
    pub fn sampled(&self, filter: Filter, border: Border) -> Argument {
        Argument(ArgumentKind::Image(self.clone(), filter, border))
    }
}

impl From<&ScratchImage> for Argument {
    fn from(image: &ScratchImage) -> Self {
        image.sampled(Filter::Linear, Border::Clamp)
    }
}

impl fmt::Debug for ScratchImage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ScratchImage").field(&self.0.format).field(&self.0.size).finish()
    }
}
