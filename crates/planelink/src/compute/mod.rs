//! The compute side: which device does the work, how it reaches a plane, and how it runs a frame.

pub(crate) mod cpu;
mod execute;
mod host_frame;
mod memory;
mod pairing;
mod stream;
mod stream_frame;

pub(crate) use execute::{Job, Task};
pub use host_frame::{HostFrame, HostPlane, HostPlaneMut};
pub(crate) use memory::{attach, import_resource};
pub use pairing::pair;
use planelink_driver::{Api, Context, DeviceInfo, Driver};
pub(crate) use stream::{StreamProgram, initialize, stream_scratch};
pub use stream_frame::{DevicePlane, StreamFrame, View};

use crate::{
    Compute, Error, GraphicsInfo, Options, Result,
    system::{self, Deferred},
};

const NVIDIA: u32 = 0x10de;

pub(crate) struct ComputeSide {
    pub kind: Compute,
    paired_device: Deferred<(Driver, DeviceInfo)>,
    /// Made on first use: it takes time and memory that inline work never needs.
    context: Option<Context>,
}

impl ComputeSide {
    pub fn open(graphics: &GraphicsInfo, runs_inline: bool, options: &Options) -> Result<Self> {
        let unpaired = |kind, reason| Ok(Self { kind, paired_device: Err(reason).into(), context: None });
        // Proton and OptiScaler have other GPUs claim to be NVIDIA's, so the vendor only gives the order.
        let vendor_apis: &[Api] =
            if graphics.vendor == NVIDIA { &[Api::Cuda, Api::Hip] } else { &[Api::Hip, Api::Cuda] };
        let apis = match options.compute.map(Compute::api) {
            Some(None) => return unpaired(Compute::Cpu, "the CPU back end was chosen".to_owned()),
            Some(Some(api)) => &[api],
            None if options.driver.is_some() => &vendor_apis[..1],
            None => vendor_apis,
        };

        if system::under_wine() && runs_inline && apis.contains(&Api::Cuda) && options.driver.is_none() {
            let (graphics, options) = (graphics.clone(), options.clone());
            let find = move || find_device(Api::Cuda, &graphics, &options).map_err(|error| error.to_string());
            return Ok(Self { kind: Compute::Cuda, paired_device: Deferred::new(find), context: None });
        }

        let mut errors = Vec::new();
        for api in apis {
            match find_device(*api, graphics, options) {
                Ok(found) => {
                    return Ok(Self {
                        kind: Compute::of(found.0.api()),
                        paired_device: Ok(found).into(),
                        context: None,
                    });
                }
                Err(error) => errors.push(error),
            }
        }
        let reason = errors.iter().map(Error::to_string).collect::<Vec<_>>().join("; ");
        let insisted = options.driver.is_some();
        if !insisted && apis.contains(&Api::Cuda) && runs_inline {
            log::info!("only inline routes are open: {reason}");
            return unpaired(Compute::Cuda, reason);
        }
        match errors.pop() {
            Some(error) if insisted || options.compute.is_some() => Err(error),
            _ => {
                log::info!("taking the CPU back end: {reason}");
                unpaired(Compute::Cpu, reason)
            }
        }
    }

    /// The compute device that is the same GPU as the graphics device, or why there is none. Inline kernels do without,
    /// so under Wine it is looked for only now: that loads the bridge.
    pub fn paired_device(&self) -> Result<&(Driver, DeviceInfo), &str> {
        self.paired_device.get()
    }

    /// The same, if it has been found already.
    pub fn known_device(&self) -> Option<&DeviceInfo> {
        self.paired_device.known().map(|(_, device)| device)
    }

    pub fn context(&mut self) -> Result<&Context> {
        let (driver, device) = self.paired_device.get().map_err(Error::unavailable)?;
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

fn find_device(api: Api, graphics: &GraphicsInfo, options: &Options) -> Result<(Driver, DeviceInfo)> {
    let driver = match &options.driver {
        // SAFETY: whoever set the path vouched for the library.
        Some(path) => unsafe { Driver::open(options.compute.map(|_| api), path) }?,
        None => Driver::load(api)?,
    };
    let device = pair(graphics, &driver.devices()?).map_err(|error| error.during(driver.api()))?.clone();
    Ok((driver, device))
}
