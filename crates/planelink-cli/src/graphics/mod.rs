//! The headless graphics device. Subcommands open a graphics API only through this module.

#[cfg(windows)]
pub mod direct3d;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use planelink::ExportedMemory;
#[cfg(windows)]
use planelink::d3d12;
use planelink::{Format, GraphicsInfo, Link, Memory, Options, Resource, Result, Route, Synchronization, vulkan};

/// The options that choose the device.
#[derive(clap::Args)]
#[group(skip)]
pub struct Choice {
    /// The graphics API; d3d12 is in planelink.exe only
    #[arg(long, value_name = "API", value_parser = api_parser(), default_value = if cfg!(windows) { "d3d12" } else { "vulkan" })]
    graphics: Api,
    /// The graphics device, by its number in `planelink probe` [default: the first]
    #[arg(long, value_name = "N")]
    pub device: Option<usize>,
}

impl Choice {
    /// The name that `--graphics` was given.
    pub fn api(&self) -> &'static str {
        self.graphics.name()
    }
}

#[derive(Clone, Copy)]
enum Api {
    Vulkan,
    #[cfg(windows)]
    D3d12,
}

impl Api {
    fn name(self) -> &'static str {
        match self {
            Self::Vulkan => "vulkan",
            #[cfg(windows)]
            Self::D3d12 => "d3d12",
        }
    }
}

fn api_parser() -> impl TypedValueParser<Value = Api> {
    PossibleValuesParser::new(["vulkan", "d3d12"]).try_map(|name| match &*name.to_ascii_lowercase() {
        "vulkan" => Ok(Api::Vulkan),
        #[cfg(windows)]
        "d3d12" => Ok(Api::D3d12),
        _ => Err("Direct3D 12 needs planelink.exe, on Windows or under Proton"),
    })
}

pub enum Graphics {
    Vulkan(vulkan::Headless),
    #[cfg(windows)]
    D3d12(d3d12::Headless),
}

pub struct Texture(Resource);

/// A download that has been queued.
pub struct Readback(Box<dyn FnOnce() -> Result<Vec<u8>> + Send>);

/// Both APIs' headless devices have the same methods.
macro_rules! on_either {
    ($graphics:expr, $gpu:ident => $body:expr) => {
        match $graphics {
            Graphics::Vulkan($gpu) => $body,
            #[cfg(windows)]
            Graphics::D3d12($gpu) => $body,
        }
    };
}

impl Graphics {
    /// The devices that `--device` counts.
    pub fn list(choice: &Choice) -> Result<Vec<GraphicsInfo>> {
        match choice.graphics {
            Api::Vulkan => vulkan::Headless::builder().devices(),
            #[cfg(windows)]
            Api::D3d12 => d3d12::Headless::builder().devices(),
        }
    }

    pub fn open(choice: &Choice) -> Result<Self> {
        let device = choice.device.into_iter();
        match choice.graphics {
            Api::Vulkan => {
                device.fold(vulkan::Headless::builder(), vulkan::HeadlessBuilder::device).open().map(Self::Vulkan)
            }
            #[cfg(windows)]
            Api::D3d12 => {
                device.fold(d3d12::Headless::builder(), d3d12::HeadlessBuilder::device).open().map(Self::D3d12)
            }
        }
    }

    /// The name that `--graphics` takes.
    pub fn api(&self) -> &'static str {
        match self {
            Self::Vulkan(_) => Api::Vulkan.name(),
            #[cfg(windows)]
            Self::D3d12(_) => Api::D3d12.name(),
        }
    }

    pub fn info(&self) -> &GraphicsInfo {
        on_either!(self, gpu => gpu.device().info())
    }

    pub fn link(&self, options: Options) -> Result<Link> {
        on_either!(self, gpu => gpu.device().link(options))
    }

    /// An ordinary texture, as a renderer has; but an exportable one if the forced route can take no other.
    pub fn texture(&self, format: Format, width: u32, height: u32, forced: Option<Route>) -> Result<Texture> {
        let shared =
            forced.is_some_and(|route| route.memory() == Memory::Image && route.sync() != Synchronization::Inline);
        on_either!(self, gpu => {
            let texture = if shared { gpu.shared_texture(format, width, height) } else { gpu.texture(format, width, height) };
            Ok(Texture(texture?.as_ref().clone()))
        })
    }

    /// The same, for a plane that keeps every bit.
    pub fn exact_texture(&self, format: Format, width: u32, height: u32, forced: Option<Route>) -> Result<Texture> {
        match self {
            Self::Vulkan(gpu) if forced.is_none_or(|route| route.sync() == Synchronization::Inline) => {
                Ok(Texture(gpu.exact_texture(format, width, height)?.as_ref().clone()))
            }
            _ => self.texture(format, width, height, forced),
        }
    }

    /// A new shared buffer, and what importing it takes.
    pub fn shared_buffer(&self, bytes: u64) -> Result<(Resource, ExportedMemory)> {
        match self {
            Self::Vulkan(gpu) => {
                let buffer = gpu.device().shared_buffer(vulkan::SharedBufferDesc::new(bytes))?;
                Ok((buffer.as_ref().clone(), buffer.export()?))
            }
            #[cfg(windows)]
            Self::D3d12(gpu) => {
                let buffer = gpu.device().shared_buffer(planelink::d3d12::SharedBufferDesc::new(bytes))?;
                Ok((buffer.as_ref().clone(), buffer.export()?))
            }
        }
    }

    /// Queues an upload of rows with no padding.
    pub fn write(&self, texture: &Texture, texels: &[u8]) -> Result<()> {
        on_either!(self, gpu => gpu.write(texture, texels))
    }

    pub fn read(&self, texture: &Texture) -> Result<Readback> {
        on_either!(self, gpu => gpu.read(texture).map(|readback| Readback(Box::new(|| readback.wait()))))
    }
}

impl AsRef<Resource> for Texture {
    fn as_ref(&self) -> &Resource {
        &self.0
    }
}

impl Readback {
    pub fn wait(self) -> Result<Vec<u8>> {
        self.0()
    }
}
