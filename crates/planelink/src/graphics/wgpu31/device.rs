//! Opens or borrows a wgpu device.

use std::{fmt, sync::Arc};

#[cfg(all(windows, feature = "d3d12"))]
use super::on_d3d12;
use super::{
    clearing::Readers,
    on_vulkan,
    queue::WgpuQueue,
    side::{self, Around, Carrier},
    wgpu,
};
use crate::{Error, ErrorKind, GraphicsInfo, Options, Resource, Result, ShaderFeatures, graphics::GraphicsSide};

/// The graphics API beneath wgpu.
pub(super) trait Backend: Send + Sync {
    fn info(&self) -> &GraphicsInfo;
    /// Whether the link's commands go to the queue apart from wgpu's, and so may touch only shadow copies.
    fn needs_shadow_copies(&self) -> bool;
    /// The state in which frames find a texture and leave it, or why it cannot be a plane's.
    fn resting_state(&self, texture: &wgpu::Texture) -> Result<wgpu::TextureUses>;
    /// # Safety
    /// The texture is this device's, outlives the result, and is in its resting `state` for every frame.
    unsafe fn wrap_texture(
        &self,
        texture: &wgpu::Texture,
        state: wgpu::TextureUses,
        mip_level: u32,
        layer: u32,
    ) -> Result<Resource>;
    /// # Safety
    /// The buffer is this device's, and outlives the result.
    unsafe fn wrap_buffer(&self, range: wgpu::BufferSlice<'_>, pitch: Option<u32>) -> Result<Resource>;
    fn side(&self, options: &Options) -> Result<(GraphicsSide, Carrier)>;
}

/// A wgpu device and its queue, which other threads may go on using.
#[derive(Clone)]
pub struct Device {
    pub(super) backend: Arc<dyn Backend>,
    pub(super) readers: Arc<Readers>,
    pub(super) queue: Arc<WgpuQueue>,
}

pub(super) fn not_opened(kind: ErrorKind, cause: &dyn fmt::Display) -> Error {
    Error::new(kind, format!("wgpu cannot open the device: {cause}"))
}

impl Device {
    /// Does what `Adapter::request_device` does, and also enables all that gives a link its routes.
    pub fn open(adapter: &wgpu::Adapter, desc: &wgpu::DeviceDescriptor<'_>) -> Result<Self> {
        let (device, queue, added) = match adapter.get_info().backend {
            #[cfg(all(windows, feature = "d3d12"))]
            wgpu::Backend::Dx12 => {
                on_d3d12::open(adapter, desc).map(|(device, queue)| (device, queue, ShaderFeatures::empty()))?
            }
            _ => on_vulkan::open(adapter, desc)?,
        };
        Self::with_features(adapter, &device, &queue, added)
    }

    /// Borrows a device that an engine has opened already. On Vulkan, unless that enabled more than wgpu does by
    /// itself, shaders run inline and kernels do not.
    pub fn new(adapter: &wgpu::Adapter, device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        Self::with_features(adapter, device, queue, ShaderFeatures::empty())
    }

    /// `added` are enabled besides the features that wgpu knows of.
    fn with_features(
        adapter: &wgpu::Adapter,
        device: &wgpu::Device,
        queue: &wgpu::Queue,
        added: ShaderFeatures,
    ) -> Result<Self> {
        let queue = Arc::new(WgpuQueue::new(device.clone(), queue.clone()));
        let backend: Arc<dyn Backend> = match adapter.get_info().backend {
            #[cfg(all(windows, feature = "d3d12"))]
            wgpu::Backend::Dx12 => Arc::new(on_d3d12::OnD3d12::new(&queue)?),
            _ => Arc::new(on_vulkan::OnVulkan::new(adapter, &queue, added)?),
        };
        Ok(Self { backend, readers: Arc::default(), queue })
    }

    /// wgpu's device.
    pub fn device(&self) -> &wgpu::Device {
        &self.queue.device
    }

    /// wgpu's queue.
    pub fn queue(&self) -> &wgpu::Queue {
        &self.queue.queue
    }

    /// What the device is.
    pub fn info(&self) -> &GraphicsInfo {
        self.backend.info()
    }

    /// `options` have been resolved.
    pub(crate) fn side(&self, options: &Options) -> Result<GraphicsSide> {
        let (beneath, carrier) = self.backend.side(options)?;
        Ok(side::over(beneath, carrier, &self.queue))
    }

    /// The application's commands for either side of a frame.
    pub(crate) fn around(&self, before: Vec<wgpu::CommandBuffer>, after: Vec<wgpu::CommandBuffer>) -> Around<'_> {
        Around { queue: &self.queue, before, after }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.info().name).finish()
    }
}
