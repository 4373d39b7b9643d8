//! The machine's graphics devices, compute drivers and compute devices, and which of them are one GPU.

use std::fmt;

use planelink::driver::Driver;
use planelink::{Compute, GraphicsInfo, Options};
use serde::{Deserialize, Serialize};

use super::Args;
use super::child::Children;
use crate::graphics::Graphics;

#[derive(Serialize)]
pub struct Inventory {
    #[serde(flatten)]
    pub graphics: GraphicsDevices,
    #[serde(rename = "compute_drivers")]
    pub drivers: Vec<ComputeDriver>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct GraphicsDevices {
    #[serde(rename = "graphics_devices")]
    pub devices: Vec<GraphicsDevice>,
    /// Why none could be opened.
    #[serde(rename = "graphics_error")]
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct GraphicsDevice {
    index: usize,
    pub name: String,
    driver: String,
    pub vendor: u32,
    pub largest_side: u32,
    /// Whether the routes are tried on this one.
    pub chosen: bool,
    #[serde(flatten)]
    identity: Identity,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ComputeDriver {
    pub compute: String,
    pub version: Option<String>,
    pub devices: Vec<ComputeDevice>,
    /// Why it is of no use.
    error: Option<String>,
    /// Whether a link on the chosen graphics device takes it.
    pub chosen: bool,
}

#[derive(Serialize, Deserialize)]
pub struct ComputeDevice {
    index: u32,
    name: String,
    architecture: String,
    /// The index of the graphics device that is the same GPU.
    pub pairs_with: Option<usize>,
    #[serde(flatten)]
    identity: Identity,
}

#[derive(Serialize, Deserialize)]
struct Identity {
    pci: Option<String>,
    uuid: Option<String>,
    luid: Option<String>,
}

macro_rules! identity {
    ($device:expr) => {
        Identity {
            pci: $device.pci.map(|pci| pci.to_string()),
            uuid: $device.uuid.map(|uuid| format!("{:032x}", u128::from_be_bytes(uuid))),
            luid: $device.luid.map(|luid| format!("{:016x}", u64::from_be_bytes(luid))),
        }
    };
}

impl Inventory {
    /// Each driver is asked in a process of its own.
    pub fn take(children: &mut Children) -> anyhow::Result<Self> {
        let graphics = children.ask("graphics")?;
        let graphics = graphics.unwrap_or_else(|fate| GraphicsDevices { error: Some(fate), ..Default::default() });
        let mut drivers = Vec::new();
        for compute in Compute::ALL.iter().filter(|compute| compute.api().is_some()).map(Compute::to_string) {
            let driver = children.ask(&compute)?;
            drivers.push(driver.unwrap_or_else(|fate| ComputeDriver {
                compute,
                error: Some(fate),
                ..Default::default()
            }));
        }
        Ok(Self { graphics, drivers })
    }

    pub fn chosen_graphics(&self) -> Option<&GraphicsDevice> {
        self.graphics.devices.iter().find(|device| device.chosen)
    }

    pub fn chosen_driver(&self) -> Option<&ComputeDriver> {
        self.drivers.iter().find(|driver| driver.chosen)
    }
}

impl GraphicsDevices {
    pub fn find(args: &Args) -> Self {
        let opened = Graphics::open(&args.graphics);
        let devices = Graphics::list(&args.graphics).unwrap_or_default();
        let key = |info: &GraphicsInfo| (info.name.clone(), info.driver.clone(), info.uuid, info.luid, info.pci);
        let chosen =
            opened.as_ref().ok().and_then(|open| devices.iter().position(|info| key(info) == key(open.info())));
        let devices = devices.into_iter().enumerate().map(|(index, device)| GraphicsDevice {
            index,
            identity: identity!(device),
            name: device.name,
            driver: device.driver,
            vendor: device.vendor,
            largest_side: device.largest_side,
            chosen: chosen == Some(index),
        });
        Self { devices: devices.collect(), error: opened.err().map(|error| error.to_string()) }
    }
}

impl ComputeDriver {
    pub fn find(args: &Args, compute: Compute) -> Self {
        let mut found = Self { compute: compute.to_string(), ..Default::default() };
        found.error = found.fill(args, compute).err().map(|error| error.to_string());
        found
    }

    fn fill(&mut self, args: &Args, compute: Compute) -> anyhow::Result<()> {
        let Some(api) = compute.api() else { return Ok(()) };
        let driver = Driver::load(api)?;
        anyhow::ensure!(driver.api() == api, "its library is {}", driver.api());
        self.version = Some(driver.version());

        let devices = driver.devices()?;
        let graphics = Graphics::list(&args.graphics).unwrap_or_default();
        let described = devices.iter().map(|device| ComputeDevice {
            index: device.ordinal,
            name: device.name.clone(),
            architecture: device.architecture.clone(),
            pairs_with: graphics
                .iter()
                .position(|graphics| planelink::pair(graphics, &devices).is_ok_and(|paired| paired == device)),
            identity: identity!(device),
        });
        self.devices = described.collect();

        let link = |graphics: Graphics| Ok(graphics.link(Options::new().compute(args.compute.forced()))?.compute());
        self.chosen = Graphics::open(&args.graphics).and_then(link).is_ok_and(|taken| taken == compute);
        Ok(())
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pci.iter().try_for_each(|pci| write!(out, ", at {pci}"))
    }
}

impl fmt::Display for Inventory {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "Graphics devices")?;
        for GraphicsDevice { index, name, driver, chosen, identity, .. } in &self.graphics.devices {
            writeln!(out, "{} {index}  {name}, {driver}{identity}", if *chosen { '*' } else { ' ' })?;
        }
        self.graphics.error.iter().try_for_each(|error| writeln!(out, "  {error}"))?;

        writeln!(out, "\nCompute drivers")?;
        for ComputeDriver { compute, version, devices, error, chosen } in &self.drivers {
            let version = version.as_ref().map(|version| format!("version {version}"));
            let state = version.into_iter().chain(error.clone()).collect::<Vec<_>>().join(": ");
            writeln!(out, "{} {compute:<5}  {state}", if *chosen { '*' } else { ' ' })?;
            for ComputeDevice { index, name, architecture, pairs_with, identity } in devices {
                let paired =
                    pairs_with.map_or("no graphics device".to_owned(), |index| format!("graphics device {index}"));
                writeln!(out, "         {index}  {name}, {architecture}{identity}: pairs with {paired}")?;
            }
        }
        Ok(())
    }
}
