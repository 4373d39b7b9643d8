//! Direct3D 12 under vkd3d-proton: the Vulkan side, on that library's own device, queue and command buffers.

mod interop;
mod side;

use std::{ffi::c_void, sync::Arc};

use ash::vk::{self, Handle, ImageUsageFlags as Usage};
pub(super) use interop::is_vkd3d_proton;
use windows::Win32::Graphics::Direct3D12::*;

use self::interop::Interop;
use super::{State, com, fence::Queue};
use crate::{Error, Format, GraphicsInfo, Resource, Result, ShaderFeatures, vulkan};

#[derive(Clone)]
pub(super) struct Proton {
    pub vulkan: vulkan::Device,
    pub info: Arc<GraphicsInfo>,
    shared: Arc<Shared>,
}

struct Shared {
    interop: Interop,
    queue: Arc<Queue>,
}

impl vulkan::QueueLock for Shared {
    fn with_queue(&self, submit: &mut dyn FnMut()) {
        // SAFETY: whoever made the device vouched that the queue is vkd3d-proton's.
        unsafe { self.interop.with_queue(&self.queue.raw, submit) }
    }
}

impl Proton {
    /// # Safety
    /// Here and below, the objects are vkd3d-proton's own and of one device.
    pub unsafe fn new(queue: &Arc<Queue>, changes_heaps: bool) -> Result<Self> {
        let too_old = || Error::unavailable("this vkd3d-proton has no ID3D12DXVKInteropDevice1; use a newer Proton");
        let interop = Interop::of(&queue.device).ok_or_else(too_old)?;
        let ((instance, physical, device), extensions) = (interop.handles()?, interop.device_extensions()?);
        let shared = Arc::new(Shared { interop, queue: queue.clone() });
        let pointer = |handle: u64| handle as *mut c_void;
        // SAFETY: vkd3d-proton made the handles through this DLL, and `shared` keeps them alive. It needs Vulkan 1.3
        // with timelines and device addresses.
        let vulkan = unsafe {
            let (raw_queue, family) = shared.interop.queue(&queue.raw)?;
            let find = |dll| com::system_function::<vk::PFN_vkGetInstanceProcAddr>(dll, "vkGetInstanceProcAddr");
            let find = find("winevulkan.dll").or_else(|_| find("vulkan-1.dll"))? as *const c_void;
            let [instance, physical, device, raw_queue] =
                [instance.as_raw(), physical.as_raw(), device.as_raw(), raw_queue.as_raw()].map(pointer);
            let mut desc = vulkan::DeviceDesc::from_raw(find, instance, physical, device, raw_queue, family)?
                .extensions(extensions.iter().map(|name| name.as_c_str()))
                .features(shared.interop.features()?)
                .buffer_device_address(true);
            let of_layer = ShaderFeatures::enabled_by_layer(&desc.instance, desc.physical);
            desc = desc.features(of_layer);
            (desc.lock_drains_queue, desc.keeps_heaps_bound) = (true, !changes_heaps);
            // Reflex moves a queue that it is told is out of band to another `VkQueue`.
            let owner = shared.clone();
            desc.current_queue = Some(Box::new(move || Some(owner.interop.queue(&owner.queue.raw).ok()?.0)));
            vulkan::Device::new(desc.queue_lock(shared.clone()).owner(shared.clone()))?
        };
        let largest_side = vulkan.info().largest_side.min(D3D12_REQ_TEXTURE2D_U_OR_V_DIMENSION);
        Ok(Self { info: Arc::new(GraphicsInfo { largest_side, ..vulkan.info().clone() }), vulkan, shared })
    }

    pub unsafe fn layout(&self, texture: &ID3D12Resource, state: State) -> vk::ImageLayout {
        // SAFETY: passed on to the caller.
        unsafe { self.shared.interop.layout(texture, legacy_state(state)) }
    }

    pub unsafe fn wrap_texture(
        &self,
        texture: &ID3D12Resource,
        format: Format,
        [level, layer]: [u32; 2],
        state: State,
    ) -> Result<Resource> {
        // SAFETY: passed on to the caller.
        let (image, desc, layout) =
            unsafe { (self.shared.interop.resource(texture)?, texture.GetDesc(), self.layout(texture, state)) };
        // A typeless colour texture allows views in all of its family. Depth is what it is, and may be wider than asked.
        let format = if format.is_depth() { image.format } else { vulkan::format_to_vk(format) };
        let usage_if = |holds, usage| if holds { usage } else { Usage::empty() };
        let usage = Usage::TRANSFER_SRC
            | Usage::TRANSFER_DST
            | usage_if(!desc.Flags.contains(D3D12_RESOURCE_FLAG_DENY_SHADER_RESOURCE), Usage::SAMPLED)
            | usage_if(desc.Flags.contains(D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS), Usage::STORAGE);
        let extent = vk::Extent2D { width: desc.Width as u32, height: desc.Height };
        let desc = vulkan::TextureDesc::new(vk::Image::from_raw(image.handle), format, extent, usage, layout)
            .mip_level(level)
            .layer(layer)
            .linear_tiling(desc.Layout == D3D12_TEXTURE_LAYOUT_ROW_MAJOR);
        // SAFETY: vkd3d-proton creates images with at least that usage, and the result is given a reference to this one.
        Ok(unsafe { self.vulkan.wrap_texture(desc) }?.as_ref().clone())
    }

    pub unsafe fn wrap_buffer(&self, buffer: &ID3D12Resource, bytes: u64, pitch: Option<u32>) -> Result<Resource> {
        use vk::BufferUsageFlags as Usage;
        // SAFETY: passed on to the caller.
        let place = unsafe { self.shared.interop.resource(buffer) }?;
        let usage = Usage::TRANSFER_SRC | Usage::TRANSFER_DST | Usage::SHADER_DEVICE_ADDRESS | Usage::STORAGE_BUFFER;
        let desc = vulkan::BufferDesc::new(vk::Buffer::from_raw(place.handle), place.offset, bytes, usage);
        // SAFETY: as for a texture.
        Ok(unsafe { self.vulkan.wrap_buffer(pitch.map_or(desc, |pitch| desc.pitch(pitch))) }?.as_ref().clone())
    }
}

/// The legacy state that vkd3d-proton gives the same image layout. It has no query for an enhanced one.
fn legacy_state(state: State) -> D3D12_RESOURCE_STATES {
    let layout = match state {
        State::Legacy(state) => return D3D12_RESOURCE_STATES(state),
        State::Enhanced { layout, .. } => D3D12_BARRIER_LAYOUT(layout),
        State::InSplitBarrier => D3D12_BARRIER_LAYOUT_COMMON,
    };
    match layout {
        // The layouts of one kind of queue all get the resource's common layout, those for unordered access too.
        D3D12_BARRIER_LAYOUT_UNORDERED_ACCESS => D3D12_RESOURCE_STATE_UNORDERED_ACCESS,
        D3D12_BARRIER_LAYOUT_RENDER_TARGET => D3D12_RESOURCE_STATE_RENDER_TARGET,
        D3D12_BARRIER_LAYOUT_SHADING_RATE_SOURCE => D3D12_RESOURCE_STATE_SHADING_RATE_SOURCE,
        D3D12_BARRIER_LAYOUT_RESOLVE_SOURCE => D3D12_RESOURCE_STATE_RESOLVE_SOURCE,
        D3D12_BARRIER_LAYOUT_RESOLVE_DEST => D3D12_RESOURCE_STATE_RESOLVE_DEST,
        _ => D3D12_RESOURCE_STATE_COMMON,
    }
}

#[test]
fn a_queues_own_layouts_are_the_common_one() {
    let legacy = |layout: D3D12_BARRIER_LAYOUT| legacy_state(State::Enhanced { layout: layout.0, access: 0, sync: 1 });
    assert_eq!(legacy(D3D12_BARRIER_LAYOUT_UNORDERED_ACCESS), D3D12_RESOURCE_STATE_UNORDERED_ACCESS);
    assert_eq!(legacy(D3D12_BARRIER_LAYOUT_DIRECT_QUEUE_UNORDERED_ACCESS), D3D12_RESOURCE_STATE_COMMON);
    assert_eq!(legacy(D3D12_BARRIER_LAYOUT_COMPUTE_QUEUE_UNORDERED_ACCESS), D3D12_RESOURCE_STATE_COMMON);
}
