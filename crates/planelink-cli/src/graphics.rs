//! The headless graphics device. Subcommands reach a graphics API only through this module.

use planelink::vulkan::{self, Headless};
use planelink::{Format, GraphicsInfo, Link, Memory, Options, Resource, Result, Route, Synchronization};

/// The options that choose the device.
#[derive(clap::Args)]
#[group(skip)]
pub struct Choice {
    /// The graphics device, by its number in `planelink probe` [default: the first]
    #[arg(long, value_name = "N")]
    device: Option<usize>,
}

pub struct Graphics(Headless);

pub struct Texture(vulkan::Texture);

/// A download that has been queued.
pub struct Readback(vulkan::Readback);

impl Graphics {
    /// The devices that `--device` counts.
    pub fn list(_: &Choice) -> Result<Vec<GraphicsInfo>> {
        Headless::builder().devices()
    }

    pub fn open(choice: &Choice) -> Result<Self> {
        let builder = Headless::builder();
        let builder = match choice.device {
            Some(index) => builder.device(index),
            None => builder,
        };
        builder.open().map(Self)
    }

    pub fn info(&self) -> &GraphicsInfo {
        self.0.device().info()
    }

    pub fn link(&self, options: Options) -> Result<Link> {
        self.0.device().link(options)
    }

    /// An ordinary texture, as a renderer has; but an exportable one if the forced route can take no other.
    pub fn texture(&self, format: Format, width: u32, height: u32, forced: Option<Route>) -> Result<Texture> {
        match forced.is_some_and(|route| route.memory() == Memory::Image && route.sync() != Synchronization::Inline) {
            true => self.0.shared_texture(format, width, height).map(Texture),
            false => self.0.texture(format, width, height).map(Texture),
        }
    }

    /// Queues an upload of rows with no padding.
    pub fn write(&self, texture: &Texture, texels: &[u8]) -> Result<()> {
        self.0.write(texture, texels)
    }

    pub fn read(&self, texture: &Texture) -> Result<Readback> {
        self.0.read(texture).map(Readback)
    }
}

impl AsRef<Resource> for Texture {
    fn as_ref(&self) -> &Resource {
        self.0.as_ref()
    }
}

impl Readback {
    pub fn wait(self) -> Result<Vec<u8>> {
        self.0.wait()
    }
}
