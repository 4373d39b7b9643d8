//! The compute side: which device does the work, and how it reaches a plane.

mod execute;
mod memory;
mod pairing;

use std::{fmt, str::FromStr};

pub(crate) use execute::{enqueue, run_to_end};
pub(crate) use memory::{Import, Staging, StagingKind};
pub use pairing::pair;
use planelink_driver::{Api, Context, DeviceInfo, Driver};

use crate::{Error, Options, Result, graphics::GraphicsSide};

const NVIDIA: u32 = 0x10de;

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
    /// Host callbacks only.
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

    fn of(api: Api) -> Self {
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

pub(crate) struct ComputeSide {
    pub kind: Compute,
    /// The graphics device's twin, or why there is none. Inline kernels do without.
    pub twin: Result<(Driver, DeviceInfo), String>,
    /// Made on first use: it takes time and memory that inline work never needs.
    context: Option<Context>,
}

impl ComputeSide {
    pub fn open(graphics: &dyn GraphicsSide, options: &Options) -> Result<Self> {
        let without_twin = |kind, reason| Ok(Self { kind, twin: Err(reason), context: None });
        let vendor_apis: &[Api] = if graphics.info().vendor == NVIDIA { &[Api::Cuda] } else { &[Api::Hip, Api::Cuda] };
        let apis = match options.compute.map(Compute::api) {
            Some(None) => return without_twin(Compute::Cpu, "the CPU back end was chosen".to_owned()),
            Some(Some(api)) => &[api],
            None if options.driver.is_some() => &vendor_apis[..1],
            None => vendor_apis,
        };

        let mut errors = Vec::new();
        for api in apis {
            match find_twin(*api, graphics, options) {
                Ok(twin) => return Ok(Self { kind: Compute::of(twin.0.api()), twin: Ok(twin), context: None }),
                Err(error) => errors.push(error),
            }
        }
        let reason = errors.iter().map(Error::to_string).collect::<Vec<_>>().join("; ");
        let insisted = options.driver.is_some();
        if !insisted && apis.contains(&Api::Cuda) && graphics.abilities().inline.is_ok() {
            log::info!("only inline routes are open: {reason}");
            return without_twin(Compute::Cuda, reason);
        }
        match errors.pop() {
            Some(error) if insisted || options.compute.is_some() => Err(error),
            _ => {
                log::info!("taking the CPU back end: {reason}");
                without_twin(Compute::Cpu, reason)
            }
        }
    }

    pub fn context(&mut self) -> Result<&Context> {
        let (driver, device) = self.twin.as_ref().map_err(|reason| Error::unavailable(reason.clone()))?;
        let context = match self.context.take() {
            Some(context) => context,
            None => Context::primary(driver, device.ordinal)?,
        };
        Ok(self.context.insert(context))
    }

    pub fn opened_context(&self) -> Option<&Context> {
        self.context.as_ref()
    }
}

fn find_twin(api: Api, graphics: &dyn GraphicsSide, options: &Options) -> Result<(Driver, DeviceInfo)> {
    let driver = match &options.driver {
        // SAFETY: whoever set the path vouched for the library.
        Some(path) => unsafe { Driver::open(options.compute.map(|_| api), path) }?,
        None => Driver::load(api)?,
    };
    let device = pair(graphics.info(), &driver.devices()?).map_err(|error| error.during(driver.api()))?.clone();
    Ok((driver, device))
}
