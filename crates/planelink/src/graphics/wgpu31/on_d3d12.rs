//! wgpu's Direct3D 12 back end. wgpu lends no command list there, so the Direct3D 12 side submits its own.

use wgpu::{TextureFormat, TextureUsages as Usage, TextureUses as State, hal::api::Dx12};
use windows::{Win32::Graphics::Direct3D12::*, core::Interface};

use super::{
    device::{Backend, not_opened},
    queue::{WgpuQueue, ready},
    resources::{destroyed, foreign_texture, no_such_format},
    side::Carrier,
    wgpu,
};
use crate::{Error, ErrorKind, Format, GraphicsInfo, Options, Resource, Result, d3d12, graphics::GraphicsSide};

pub(super) struct OnD3d12(d3d12::Device);

/// Direct3D 12 has nothing to enable.
pub(super) fn open(adapter: &wgpu::Adapter, desc: &wgpu::DeviceDescriptor<'_>) -> Result<(wgpu::Device, wgpu::Queue)> {
    let opened =
        ready(adapter.request_device(desc)).ok_or_else(|| not_opened(ErrorKind::Driver, &"it did not answer"))?;
    opened.map_err(|error| not_opened(ErrorKind::Unavailable, &error))
}

impl OnD3d12 {
    pub fn new(owner: &WgpuQueue) -> Result<Self> {
        // SAFETY: they are only asked for their objects.
        let raw = unsafe { owner.device.as_hal::<Dx12>().zip(owner.queue.as_hal::<Dx12>()) };
        let (device, queue) = raw
            .filter(|(device, queue)| device.raw_queue() == queue.as_raw())
            .ok_or_else(|| Error::invalid("the wgpu adapter, device and queue do not belong together"))?;
        // SAFETY: both are alive, and wgpu wraps neither.
        unsafe { d3d12::Device::new(d3d12::DeviceDesc::new(device.raw_device().as_raw(), queue.as_raw().as_raw())) }
            .map(Self)
    }
}

fn resource_of(texture: &wgpu::Texture) -> Result<ID3D12Resource> {
    // SAFETY: it only gains a reference.
    unsafe { texture.as_hal::<Dx12>().map(|raw| raw.raw_resource().clone()) }.ok_or_else(destroyed)
}

impl Backend for OnD3d12 {
    fn info(&self) -> &GraphicsInfo {
        self.0.info()
    }

    fn needs_shadow_copies(&self) -> bool {
        true
    }

    fn resting_state(&self, texture: &wgpu::Texture) -> Result<State> {
        let mut heap = D3D12_HEAP_FLAG_NONE;
        // SAFETY: the call only reads.
        let asked = unsafe { resource_of(texture)?.GetHeapProperties(None, Some(&raw mut heap)) };
        if asked.is_ok() && heap.contains(D3D12_HEAP_FLAG_ALLOW_DISPLAY) {
            return Err(foreign_texture());
        }
        format_of(texture)?;
        if !texture.usage().contains(Usage::COPY_SRC) {
            return Err(Error::invalid("on Direct3D 12 a plane's texture needs COPY_SRC usage"));
        }
        Ok(State::COPY_SRC)
    }

    unsafe fn wrap_texture(&self, texture: &wgpu::Texture, _: State, mip_level: u32, layer: u32) -> Result<Resource> {
        let raw = resource_of(texture)?;
        let desc = d3d12::TextureDesc::new(raw.as_raw(), d3d12::State::Legacy(D3D12_RESOURCE_STATE_COPY_SOURCE.0));
        // SAFETY: the resource is alive, and the caller vouches for its device and its state.
        let wrapped =
            unsafe { self.0.wrap_texture(desc.format(format_of(texture)?).mip_level(mip_level).layer(layer)) }?;
        Ok(wrapped.as_ref().clone())
    }

    unsafe fn wrap_buffer(&self, range: wgpu::BufferSlice<'_>, pitch: Option<u32>) -> Result<Resource> {
        // SAFETY: as for a texture. A shadow copy is used whole, and decays to the common state after every submission.
        let wrapped = unsafe {
            let raw = range.buffer().as_hal::<Dx12>().ok_or_else(destroyed)?.raw_resource().clone();
            self.0.wrap_buffer(d3d12::BufferDesc::new(raw.as_raw(), d3d12::State::COMMON).pitch(pitch))
        }?;
        Ok(wrapped.as_ref().clone())
    }

    fn side(&self, options: &Options) -> Result<(GraphicsSide, Carrier)> {
        Ok((self.0.side(options)?, Carrier::Direct { over_vulkan: self.0.is_proton() }))
    }
}

/// The resource itself may be typeless.
fn format_of(texture: &wgpu::Texture) -> Result<Format> {
    Ok(match texture.format() {
        TextureFormat::R8Unorm => Format::R8Unorm,
        TextureFormat::Rg8Unorm => Format::Rg8Unorm,
        TextureFormat::Rgba8Unorm => Format::Rgba8Unorm,
        TextureFormat::Bgra8Unorm => Format::Bgra8Unorm,
        TextureFormat::R16Unorm => Format::R16Unorm,
        TextureFormat::Rg16Unorm => Format::Rg16Unorm,
        TextureFormat::Rgba16Unorm => Format::Rgba16Unorm,
        TextureFormat::R16Snorm => Format::R16Snorm,
        TextureFormat::Rg16Snorm => Format::Rg16Snorm,
        TextureFormat::Rgba16Snorm => Format::Rgba16Snorm,
        TextureFormat::R16Float => Format::R16Float,
        TextureFormat::Rg16Float => Format::Rg16Float,
        TextureFormat::Rgba16Float => Format::Rgba16Float,
        TextureFormat::R32Float => Format::R32Float,
        TextureFormat::Rg32Float => Format::Rg32Float,
        TextureFormat::Rgba32Float => Format::Rgba32Float,
        TextureFormat::R32Uint => Format::R32Uint,
        TextureFormat::Rgba8UnormSrgb => Format::Rgba8Srgb,
        TextureFormat::Bgra8UnormSrgb => Format::Bgra8Srgb,
        TextureFormat::Rgb10a2Unorm => Format::Rgb10A2Unorm,
        TextureFormat::Rg11b10Ufloat => Format::Rg11B10Float,
        TextureFormat::Depth16Unorm => Format::D16Unorm,
        TextureFormat::Depth24Plus | TextureFormat::Depth24PlusStencil8 => Format::D24UnormS8,
        TextureFormat::Depth32Float => Format::D32Float,
        TextureFormat::Depth32FloatStencil8 => Format::D32FloatS8,
        _ => return Err(no_such_format(texture)),
    })
}
