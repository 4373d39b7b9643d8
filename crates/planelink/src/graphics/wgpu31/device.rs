//! Opens or borrows a wgpu device.

use std::{fmt, sync::Arc};

#[cfg(all(windows, feature = "d3d12"))]
use super::on_d3d12;
use super::{
    clearing::Readers,
    on_vulkan,
    postbox::Postbox,
    side::{Carrier, WgpuSide},
    wgpu,
};
use crate::{Binding, Error, ErrorKind, FrameId, GraphicsInfo, Link, Options, Resource, Result, Work};

/// The graphics API beneath wgpu.
pub(super) trait Backend: Send + Sync {
    fn info(&self) -> &GraphicsInfo;
    /// Whether the link's commands go to the queue apart from wgpu's, and so may touch only twins.
    fn needs_twins(&self) -> bool;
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
    fn carrier(&self, options: &Options) -> Result<Carrier>;
}

/// A wgpu device and its queue, which other threads may go on using.
#[derive(Clone)]
pub struct Device {
    pub(super) backend: Arc<dyn Backend>,
    pub(super) readers: Arc<Readers>,
    pub(super) post: Arc<Postbox>,
}

pub(super) fn not_opened(kind: ErrorKind, cause: &dyn fmt::Display) -> Error {
    Error::new(kind, format!("wgpu cannot open the device: {cause}"))
}

impl Device {
    /// Does what `Adapter::request_device` does, and also enables all that gives a link its routes.
    pub fn open(adapter: &wgpu::Adapter, desc: &wgpu::DeviceDescriptor<'_>) -> Result<Self> {
        let (device, queue) = match adapter.get_info().backend {
            #[cfg(all(windows, feature = "d3d12"))]
            wgpu::Backend::Dx12 => on_d3d12::open(adapter, desc)?,
            _ => on_vulkan::open(adapter, desc)?,
        };
        Self::new(adapter, &device, &queue)
    }

    /// Borrows a device that an engine has opened already. On Vulkan, unless that enabled more than wgpu does by
    /// itself, the fastest routes are closed.
    pub fn new(adapter: &wgpu::Adapter, device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        let post = Arc::new(Postbox::new(device.clone(), queue.clone()));
        let backend: Arc<dyn Backend> = match adapter.get_info().backend {
            #[cfg(all(windows, feature = "d3d12"))]
            wgpu::Backend::Dx12 => Arc::new(on_d3d12::OnD3d12::new(&post)?),
            _ => Arc::new(on_vulkan::OnVulkan::new(adapter, &post)?),
        };
        Ok(Self { backend, readers: Arc::default(), post })
    }

    /// wgpu's device.
    pub fn device(&self) -> &wgpu::Device {
        &self.post.device
    }

    /// wgpu's queue.
    pub fn queue(&self) -> &wgpu::Queue {
        &self.post.queue
    }

    /// What the device is.
    pub fn info(&self) -> &GraphicsInfo {
        self.backend.info()
    }

    /// Pairs the device with its compute twin. Frames go through [`Link::submit`] or [`Self::submit_between`].
    pub fn link(&self, options: Options) -> Result<Link> {
        let options = options.resolve()?;
        Link::new(Box::new(WgpuSide::new(self, &options)?), options)
    }

    /// Submits `before`, a frame, and `after`. On Vulkan's `inline` routes that is one submission, where
    /// [`Link::submit`] between two of the application's makes three.
    ///
    /// After an error `after` has not been submitted. Nor has `before`, unless the error is about `after`.
    pub fn submit_between(
        &self,
        link: &mut Link,
        before: impl IntoIterator<Item = wgpu::CommandBuffer>,
        work: &Work,
        bindings: &[Binding<'_>],
        after: impl IntoIterator<Item = wgpu::CommandBuffer>,
    ) -> Result<FrameId> {
        let around = [Vec::from_iter(before), Vec::from_iter(after)];
        self.side_of(link)?.around = around;
        let frame = link.submit(work, bindings);
        let [_, after] = std::mem::take(&mut self.side_of(link)?.around);
        let frame = frame?;
        if !after.is_empty() {
            self.post.submit(after).map_err(|error| error.during("the commands after the frame"))?;
        }
        Ok(frame)
    }

    fn side_of<'a>(&self, link: &'a mut Link) -> Result<&'a mut WgpuSide> {
        let side = link.side::<WgpuSide>().filter(|side| Arc::ptr_eq(&side.post, &self.post));
        side.ok_or_else(|| Error::invalid("the link belongs to another device"))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.info().name).finish()
    }
}
