//! The device that a replay runs on.

use std::path::PathBuf;

use planelink_driver::{Api, Context, Driver, Stream};

use crate::Result;
use crate::error::refused;

/// Which driver and compute device to use.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Machine {
    /// A CUDA, HIP or ZLUDA library. By default, the system's driver for the kind of code. Only an `unsafe` function
    /// loads it.
    pub driver: Option<PathBuf>,
    /// The compute device, by its place among the driver's.
    pub compute_device: u32,
}

impl Machine {
    /// # Safety
    /// The library that `driver` names is a driver, and sound to load.
    pub(crate) unsafe fn open(&self, usual: Api) -> Result<Context> {
        // Given a bare name, the loader would pass over the current folder, and might find the system's driver.
        let here = |path: &PathBuf| std::path::absolute(path).ok().filter(|path| path.is_file());
        let driver = match &self.driver.as_ref().and_then(here).or(self.driver.clone()) {
            // SAFETY: by the caller.
            Some(path) => unsafe { Driver::open(None, path) }?,
            None if usual == Api::Cuda => {
                Driver::load(usual).or_else(|error| Driver::load(Api::Zluda).map_err(|_| error))?
            }
            None => Driver::load(usual)?,
        };
        let (wanted, count) = (self.compute_device, driver.devices()?.len());
        if wanted as usize >= count {
            return Err(refused!("there is no compute device {wanted}: {} has {count}, counted from 0", driver.api()));
        }
        Ok(Context::primary(&driver, self.compute_device)?)
    }
}

/// Its context must be current while it is used.
pub struct Gpu {
    pub context: Context,
    pub stream: Stream,
}

impl Gpu {
    pub fn new(context: &Context) -> Result<Self> {
        Ok(Self { context: context.clone(), stream: Stream::new(context)? })
    }

    pub fn functions(&self) -> &planelink_driver::raw::Functions {
        self.context.driver().functions()
    }

    pub fn api(&self) -> Api {
        self.context.driver().api()
    }
}

/// Driver objects that have no owning handle. They are released in reverse order.
#[derive(Default)]
pub struct Cleanup<'a>(Vec<Box<dyn FnOnce() -> planelink_driver::Result<()> + 'a>>);

impl<'a> Cleanup<'a> {
    pub fn later(&mut self, release: impl FnOnce() -> planelink_driver::Result<()> + 'a) {
        self.0.push(Box::new(release));
    }

    pub fn adopt(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
    }
}

impl Drop for Cleanup<'_> {
    fn drop(&mut self) {
        while let Some(release) = self.0.pop() {
            // After a kernel's fault every call fails, and the fault is what gets reported.
            let _ = release();
        }
    }
}
