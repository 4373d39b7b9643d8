//! What each side says of its device.

use std::{fmt, str::FromStr};

use planelink_driver::{Api, PciAddress};

use crate::{Error, Result};

/// A graphics device, and what tells it from other GPUs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct GraphicsInfo {
    /// The device's name.
    pub name: String,
    /// The driver's name and version.
    pub driver: String,
    /// The PCI vendor ID.
    pub vendor: u32,
    /// The device UUID.
    pub uuid: Option<[u8; 16]>,
    /// The adapter LUID, on Windows.
    pub luid: Option<[u8; 8]>,
    /// The PCI address.
    pub pci: Option<PciAddress>,
    /// The longest side of a texture.
    pub largest_side: u32,
}

/// A back end that runs work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compute {
    /// NVIDIA's CUDA driver, or its kernels inline.
    Cuda,
    /// AMD's HIP runtime.
    Hip,
    /// CUDA kernels on an AMD GPU.
    Zluda,
    /// Host callbacks, and kernels that are built for the CPU.
    Cpu,
}

impl Compute {
    /// Every back end.
    pub const ALL: &[Compute] = &[Self::Cuda, Self::Hip, Self::Zluda, Self::Cpu];

    /// The driver API behind it, unless it is the CPU.
    pub fn api(self) -> Option<Api> {
        match self {
            Self::Cuda => Some(Api::Cuda),
            Self::Hip => Some(Api::Hip),
            Self::Zluda => Some(Api::Zluda),
            Self::Cpu => None,
        }
    }

    pub(crate) fn of(api: Api) -> Self {
        Self::ALL.iter().copied().find(|compute| compute.api() == Some(api)).unwrap_or(Self::Cuda)
    }
}

impl fmt::Display for Compute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cuda => "cuda",
            Self::Hip => "hip",
            Self::Zluda => "zluda",
            Self::Cpu => "cpu",
        })
    }
}

impl FromStr for Compute {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known = Self::ALL.iter().copied().find(|compute| compute.to_string().eq_ignore_ascii_case(text.trim()));
        known.ok_or_else(|| Error::invalid(format!("\"{text}\" is not a back end; they are cuda, hip, zluda and cpu")))
    }
}
