//! Opens or borrows a wgpu device.

use std::{fmt, sync::Arc};

use ash::vk;

use super::{Vulkan, clearing::Readers, postbox::Postbox, side::WgpuSide, wgpu};
use crate::{Binding, Error, ErrorKind, FrameId, GraphicsInfo, Link, Options, Result, Work, vulkan};

/// wgpu enables the feature only along with the extension that it came from.
const DEVICE_ADDRESS: &std::ffi::CStr = ash::khr::buffer_device_address::NAME;

/// A wgpu device and its queue, which other threads may go on using.
#[derive(Clone)]
pub struct Device {
    pub(super) vulkan: vulkan::Device,
    pub(super) readers: Arc<Readers>,
    pub(super) post: Arc<Postbox>,
    pub(super) adapter: wgpu::Adapter,
}

fn not_vulkan(adapter: &wgpu::Adapter) -> Error {
    let backend = adapter.get_info().backend;
    Error::unavailable(format!("planelink needs wgpu's Vulkan back end, not {backend:?}; ask for Backends::VULKAN"))
}

fn requirements(adapter: &wgpu::hal::vulkan::Adapter) -> Result<vulkan::Requirements> {
    let instance = adapter.shared_instance();
    if instance.instance_api_version() < vk::API_VERSION_1_2 {
        return Err(Error::unavailable("the Vulkan loader is older than 1.2; update it"));
    }
    // SAFETY: the adapter keeps its instance alive.
    unsafe { vulkan::Requirements::query(instance.raw_instance(), adapter.raw_physical_device()) }
}

impl Device {
    /// Does what `Adapter::request_device` does, and also enables all that gives a link its routes.
    pub fn open(adapter: &wgpu::Adapter, desc: &wgpu::DeviceDescriptor<'_>) -> Result<Self> {
        let refused =
            |kind, error: &dyn fmt::Display| Error::new(kind, format!("wgpu cannot open the device: {error}"));
        // SAFETY: it is used only to open a device.
        let raw = unsafe { adapter.as_hal::<Vulkan>() }.ok_or_else(|| not_vulkan(adapter))?;
        let core = adapter.as_core().ok_or_else(|| not_vulkan(adapter))?;
        let mut checked = desc.map_label(|label| label.map(Into::into));
        core.validate_device_descriptor(&mut checked).map_err(|error| refused(ErrorKind::Unavailable, &error))?;
        let desc = wgpu::DeviceDescriptor {
            required_features: checked.required_features,
            required_limits: checked.required_limits,
            ..desc.clone()
        };

        let wanted = requirements(&raw)?;
        let addresses =
            wanted.buffer_device_address && raw.physical_device_capabilities().supports_extension(DEVICE_ADDRESS);
        let add_ours = |args: wgpu::hal::vulkan::CreateDeviceCallbackArgs<'_, '_, '_>| {
            for name in wanted.extensions().iter().copied().chain(addresses.then_some(DEVICE_ADDRESS)) {
                if !args.extensions.contains(&name) {
                    args.extensions.push(name);
                }
            }
            *args.device_features = raw.physical_device_features(args.extensions, desc.required_features);
        };
        // SAFETY: wgpu has checked the descriptor, and the callback adds only what the device offers.
        let (device, queue) = unsafe {
            let (features, limits) = (desc.required_features, &desc.required_limits);
            let opened = raw.open_with_callback(features, limits, &desc.memory_hints, Some(Box::new(add_ours)));
            let opened = opened.map_err(|error| refused(ErrorKind::Driver, &error))?;
            adapter.create_device_from_hal(opened, &desc).map_err(|error| refused(ErrorKind::Driver, &error))?
        };
        Self::borrow(adapter, &device, &queue)
    }

    /// Uses a device that an engine has opened already. Unless that enabled more than wgpu does by itself, the `inline`
    /// and `semaphore` routes are closed.
    pub fn borrow(adapter: &wgpu::Adapter, device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        // SAFETY: they are only asked about themselves.
        let raw = unsafe { (adapter.as_hal::<Vulkan>(), device.as_hal::<Vulkan>(), queue.as_hal::<Vulkan>()) };
        let (Some(raw_adapter), Some(raw), Some(raw_queue)) = raw else { return Err(not_vulkan(adapter)) };
        if raw.raw_physical_device() != raw_adapter.raw_physical_device() || raw.raw_queue() != raw_queue.as_raw() {
            return Err(Error::invalid("the wgpu adapter, device and queue do not belong together"));
        }
        requirements(&raw_adapter)?;

        let post = Arc::new(Postbox::new(device.clone(), queue.clone()));
        let (instance, extensions) = (raw.shared_instance().raw_instance(), raw.enabled_device_extensions());
        let (physical, family) = (raw.raw_physical_device(), raw.queue_family_index());
        let mut desc = vulkan::DeviceDesc::new(instance, physical, raw.raw_device(), raw.raw_queue(), family)
            .extensions(extensions.iter().copied())
            .buffer_device_address(extensions.contains(&DEVICE_ADDRESS))
            .owner(post.clone());
        desc.courier = Some(post.clone());
        // SAFETY: the description is wgpu's own, which enables timelines on Vulkan 1.2. The owner keeps the device
        // alive, and with a courier nothing of ours uses the queue.
        let vulkan = unsafe { vulkan::Device::new(desc) }?;
        Ok(Self { vulkan, readers: Arc::default(), post, adapter: adapter.clone() })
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
        self.vulkan.info()
    }

    /// Pairs the device with its compute twin. Frames go through [`Link::submit`] or [`Self::submit_between`].
    pub fn link(&self, options: Options) -> Result<Link> {
        let options = options.resolve()?;
        Link::new(Box::new(WgpuSide::new(self, &options)?), options)
    }

    /// Submits `before`, a frame, and `after`. On the `inline` routes that is one submission, where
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
