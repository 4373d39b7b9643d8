//! wgpu's Vulkan back end.

use std::sync::Arc;

use ash::vk;
use wgpu::{BufferUsages, TextureUsages as Usage, TextureUses as State};

use super::{
    Vulkan,
    device::{Backend, not_opened},
    queue::WgpuQueue,
    resources::{destroyed, foreign_texture, no_such_format},
    side::Carrier,
    wgpu,
};
use crate::{
    Error, ErrorKind, GraphicsInfo, Options, Resource, Result, ShaderFeatures,
    graphics::GraphicsSide,
    vulkan::{self, Revocable},
};

/// wgpu enables the feature only along with the extension that it came from.
const DEVICE_ADDRESS: &std::ffi::CStr = ash::khr::buffer_device_address::NAME;

pub(super) struct OnVulkan {
    device: vulkan::Device,
    adapter: wgpu::Adapter,
}

fn not_vulkan(adapter: &wgpu::Adapter) -> Error {
    Error::unavailable(format!(
        "planelink cannot use wgpu's {:?} back end; it needs Vulkan, or Dx12 and its own feature d3d12",
        adapter.get_info().backend
    ))
}

fn requirements(adapter: &wgpu::hal::vulkan::Adapter) -> Result<vulkan::Requirements> {
    let instance = adapter.shared_instance();
    if instance.instance_api_version() < vk::API_VERSION_1_2 {
        return Err(Error::unavailable("the Vulkan loader is older than 1.2; update it"));
    }
    // SAFETY: the adapter keeps its instance alive.
    unsafe { vulkan::Requirements::query(instance.raw_instance(), adapter.raw_physical_device()) }
}

/// Also returns the features that it has enabled, of which wgpu knows only its own.
pub(super) fn open(
    adapter: &wgpu::Adapter,
    desc: &wgpu::DeviceDescriptor<'_>,
) -> Result<(wgpu::Device, wgpu::Queue, ShaderFeatures)> {
    // SAFETY: it is used only to open a device.
    let raw = unsafe { adapter.as_hal::<Vulkan>() }.ok_or_else(|| not_vulkan(adapter))?;
    let core = adapter.as_core().ok_or_else(|| not_vulkan(adapter))?;
    let mut checked = desc.map_label(|label| label.map(Into::into));
    core.validate_device_descriptor(&mut checked).map_err(|error| not_opened(ErrorKind::Unavailable, &error))?;
    let desc = wgpu::DeviceDescriptor {
        required_features: checked.required_features,
        required_limits: checked.required_limits,
        ..desc.clone()
    };

    let (mut wanted, features) = (requirements(&raw)?, desc.required_features);
    let mut extensions = raw.required_device_extensions(features);
    let has_addresses = wanted.shader_features().contains(ShaderFeatures::ADDRESSES)
        && raw.physical_device_capabilities().supports_extension(DEVICE_ADDRESS);
    extensions.extend((has_addresses && !extensions.contains(&DEVICE_ADDRESS)).then_some(DEVICE_ADDRESS));
    let mut wgpu_features = raw.physical_device_features(&extensions, features);
    let names = Vec::from_iter(extensions.iter().map(|name| name.as_ptr()));
    let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
    let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&names);
    // SAFETY: wgpu has checked the descriptor, this is the device that it would ask for, and what is added is offered.
    unsafe {
        let instance = raw.shared_instance().raw_instance();
        let (created, enabled) = wanted.merge(&wgpu_features.add_to_device_create(info), |info| {
            (instance.create_device(raw.raw_physical_device(), info, None), ShaderFeatures::enabled_by(info))
        });
        let created = created.map_err(|error| not_opened(ErrorKind::Driver, &error))?;
        for name in wanted.extensions() {
            extensions.extend((!extensions.contains(name)).then_some(name));
        }
        let (limits, hints) = (&desc.required_limits, &desc.memory_hints);
        let opened = raw.device_from_raw(created, None, &extensions, features, limits, hints, 0, 0);
        let opened = opened.map_err(|error| not_opened(ErrorKind::Driver, &error))?;
        let opened = adapter.create_device_from_hal(opened, &desc);
        let (device, queue) = opened.map_err(|error| not_opened(ErrorKind::Driver, &error))?;
        Ok((device, queue, enabled))
    }
}

impl OnVulkan {
    pub fn new(adapter: &wgpu::Adapter, owner: &Arc<WgpuQueue>, added: ShaderFeatures) -> Result<Self> {
        let WgpuQueue { device, queue, .. } = &**owner;
        // SAFETY: they are only asked about themselves.
        let raw = unsafe { (adapter.as_hal::<Vulkan>(), device.as_hal::<Vulkan>(), queue.as_hal::<Vulkan>()) };
        let (Some(raw_adapter), Some(raw), Some(raw_queue)) = raw else { return Err(not_vulkan(adapter)) };
        if raw.raw_physical_device() != raw_adapter.raw_physical_device() || raw.raw_queue() != raw_queue.as_raw() {
            return Err(Error::invalid("the wgpu adapter, device and queue do not belong together"));
        }
        requirements(&raw_adapter)?;

        let (instance, extensions) = (raw.shared_instance().raw_instance(), raw.enabled_device_extensions());
        let (physical, family) = (raw.raw_physical_device(), raw.queue_family_index());
        let mut wgpu_features = raw_adapter.physical_device_features(extensions, device.features());
        // SAFETY: the chain is the one that wgpu makes for such a device.
        let enabled = unsafe { ShaderFeatures::enabled_by(&wgpu_features.add_to_device_create(Default::default())) };
        let mut desc = vulkan::DeviceDesc::new(instance, physical, raw.raw_device(), raw.raw_queue(), family)
            .extensions(extensions.iter().copied())
            .features(enabled | added)
            .loader(raw.shared_instance().entry().static_fn().get_instance_proc_addr)
            .owner(owner.clone());
        desc.foreign = Some(owner.clone());
        // SAFETY: the description is wgpu's own, which enables timelines on Vulkan 1.2. The owner keeps the device
        // alive, and with a foreign queue nothing of ours uses the queue.
        Ok(Self { device: unsafe { vulkan::Device::new(desc) }?, adapter: adapter.clone() })
    }
}

impl Backend for OnVulkan {
    fn info(&self) -> &GraphicsInfo {
        self.device.info()
    }

    fn needs_shadow_copies(&self) -> bool {
        false
    }

    /// The one that serves the fastest route for the texture's usage.
    fn resting_state(&self, texture: &wgpu::Texture) -> Result<State> {
        use wgpu::hal::vulkan::TextureMemory::External;
        // SAFETY: it is only asked about itself.
        if unsafe { matches!(texture.as_hal::<Vulkan>().ok_or_else(destroyed)?.memory(), External) } {
            return Err(foreign_texture());
        }
        vulkan::format_from_vk(self.format_of(texture)).ok_or_else(|| no_such_format(texture))?;
        let states = [
            (Usage::STORAGE_BINDING, State::STORAGE_WRITE_ONLY),
            (Usage::TEXTURE_BINDING, State::RESOURCE),
            (Usage::COPY_SRC, State::COPY_SRC),
            (Usage::COPY_DST, State::COPY_DST),
        ];
        let state = states.into_iter().find_map(|(usage, state)| texture.usage().contains(usage).then_some(state));
        state.ok_or_else(|| {
            Error::invalid("a plane's texture needs TEXTURE_BINDING, STORAGE_BINDING, COPY_SRC or COPY_DST usage")
        })
    }

    unsafe fn wrap_texture(
        &self,
        texture: &wgpu::Texture,
        state: State,
        mip_level: u32,
        layer: u32,
    ) -> Result<Resource> {
        let extent = vk::Extent2D { width: texture.width(), height: texture.height() };
        let layout = wgpu::hal::vulkan::conv::derive_image_layout(state, texture.format());
        // SAFETY: the description is wgpu's own, and the handle is used only while it cannot be destroyed.
        let wrapped = unsafe {
            let image = texture.as_hal::<Vulkan>().ok_or_else(destroyed)?.raw_handle();
            let desc = vulkan::TextureDesc::new(image, self.format_of(texture), extent, image_usage(texture), layout);
            self.device.wrap_texture(desc.mip_level(mip_level).layer(layer))
        }?;
        wrapped.set_revocable(Arc::new(texture.clone()));
        Ok(wrapped.as_ref().clone())
    }

    unsafe fn wrap_buffer(&self, range: wgpu::BufferSlice<'_>, pitch: Option<u32>) -> Result<Resource> {
        let buffer = range.buffer();
        let mut usage = vk::BufferUsageFlags::TRANSFER_SRC;
        if buffer.usage().contains(BufferUsages::COPY_DST) {
            usage |= vk::BufferUsageFlags::TRANSFER_DST;
        }
        if buffer.usage().contains(BufferUsages::STORAGE | BufferUsages::COPY_DST) {
            usage |= vk::BufferUsageFlags::STORAGE_BUFFER;
        }
        // SAFETY: as for a texture. With no address to ask for, wrapping does not use the handle.
        let wrapped = unsafe {
            let raw = buffer.as_hal::<Vulkan>().ok_or_else(destroyed)?.raw_handle();
            let desc = vulkan::BufferDesc::new(raw, range.offset(), range.size(), usage);
            self.device.wrap_buffer(pitch.map_or(desc, |pitch| desc.pitch(pitch)))
        }?;
        wrapped.set_revocable(Arc::new(buffer.clone()));
        Ok(wrapped.as_ref().clone())
    }

    fn side(&self, options: &Options) -> Result<(GraphicsSide, Carrier)> {
        Ok((self.device.side(options)?, Carrier::Wgpu(self.device.clone())))
    }
}

impl OnVulkan {
    fn format_of(&self, texture: &wgpu::Texture) -> vk::Format {
        // SAFETY: it is only asked about itself.
        let adapter = unsafe { self.adapter.as_hal::<Vulkan>() };
        // Some GPUs keep stencil alone in a format that has depth too.
        let adapter = adapter.filter(|_| texture.format() != wgpu::TextureFormat::Stencil8);
        adapter.map_or(vk::Format::UNDEFINED, |adapter| adapter.texture_format_as_raw(texture.format()))
    }
}

fn image_usage(texture: &wgpu::Texture) -> vk::ImageUsageFlags {
    use vk::ImageUsageFlags as Vk;
    let usages = [
        (Usage::COPY_SRC, Vk::TRANSFER_SRC),
        (Usage::COPY_DST, Vk::TRANSFER_DST),
        (Usage::TEXTURE_BINDING, Vk::SAMPLED),
        (Usage::STORAGE_BINDING, Vk::STORAGE),
    ];
    usages
        .into_iter()
        .filter(|(usage, _)| texture.usage().contains(*usage))
        .fold(Vk::empty(), |all, (_, one)| all | one)
}

impl Revocable for wgpu::Texture {
    fn while_alive(&self, visit: &mut dyn FnMut()) {
        // SAFETY: the guard is only held.
        if let Some(_guard) = unsafe { self.as_hal::<Vulkan>() } {
            visit();
        }
    }
}

impl Revocable for wgpu::Buffer {
    fn while_alive(&self, visit: &mut dyn FnMut()) {
        // SAFETY: the guard is only held.
        if let Some(_guard) = unsafe { self.as_hal::<Vulkan>() } {
            visit();
        }
    }
}
