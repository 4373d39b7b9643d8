//! Opens the device, and makes and reads textures.

use std::{fmt, str::FromStr};

use anyhow::{Context, Result, ensure};
use planelink::wgpu31::Device;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    pub width: u32,
    pub height: u32,
}

impl Size {
    pub fn texels(self) -> usize {
        self.width as usize * self.height as usize
    }

    /// About that many times smaller, as a whole number of 8-texel tiles across: 856x480 for a third of 2560x1440.
    pub fn drawn(self, scale: f64) -> Self {
        let [width, height] = [self.width, self.height].map(|side| (f64::from(side) / scale).ceil() as u32);
        Self { width: width.next_multiple_of(8), height }
    }
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let size =
            planelink_reference::parse_size(text).filter(|sides| sides.iter().all(|side| (32..=8192).contains(side)));
        let size = size.map(|[width, height]| Self { width, height });
        size.ok_or("expected WIDTHxHEIGHT, each from 32 to 8192, such as 1920x1080")
    }
}

impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}x{}", self.width, self.height)
    }
}

pub fn instance() -> wgpu::Instance {
    let mut desc = wgpu::InstanceDescriptor::new_without_display_handle();
    // The validation layer is slow, so even a debug build leaves it to WGPU_VALIDATION=1.
    desc.flags = wgpu::InstanceFlags::empty();
    wgpu::Instance::new(desc.with_env())
}

pub fn adapter(instance: &wgpu::Instance, surface: Option<&wgpu::Surface<'_>>) -> Result<wgpu::Adapter> {
    let power_preference = wgpu::PowerPreference::HighPerformance;
    let options = wgpu::RequestAdapterOptions { power_preference, compatible_surface: surface, ..Default::default() };
    pollster::block_on(instance.request_adapter(&options))
        .context("there is no Vulkan device; install a Vulkan driver (with no GPU, mesa-vulkan-drivers)")
}

pub fn open(adapter: &wgpu::Adapter, required_features: wgpu::Features) -> Result<Device> {
    let desc = wgpu::DeviceDescriptor { required_features, required_limits: adapter.limits(), ..Default::default() };
    Ok(Device::open(adapter, &desc)?)
}

pub fn texture(
    device: &wgpu::Device,
    format: wgpu::TextureFormat,
    size: Size,
    usage: wgpu::TextureUsages,
) -> wgpu::Texture {
    device.create_texture(&wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width: size.width, height: size.height, depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format,
        usage,
        view_formats: &[],
        texture_binding_view_dimension: None,
    })
}

/// Waits for the bytes that `copy` puts into a buffer.
pub fn download(
    gpu: &Device,
    size: u64,
    copy: impl FnOnce(&mut wgpu::CommandEncoder, &wgpu::Buffer),
) -> Result<Vec<u8>> {
    let usage = wgpu::BufferUsages::COPY_DST | wgpu::BufferUsages::MAP_READ;
    ensure!(size <= gpu.device().limits().max_buffer_size, "the device cannot read back {size} bytes at once");
    let buffer =
        gpu.device().create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false });
    let mut encoder = gpu.device().create_command_encoder(&Default::default());
    copy(&mut encoder, &buffer);
    gpu.queue().submit([encoder.finish()]);
    buffer.map_async(wgpu::MapMode::Read, .., |_| {});
    gpu.device().poll(wgpu::PollType::wait_indefinitely())?;
    Ok(buffer.get_mapped_range(..)?.to_vec())
}

/// Waits for the texels of an `Rgba16Float` texture, with no padding between rows.
pub fn read(gpu: &Device, texture: &wgpu::Texture) -> Result<Vec<u8>> {
    let row = texture.format().block_copy_size(None).unwrap_or(0) * texture.width();
    let pitch = row.next_multiple_of(wgpu::COPY_BYTES_PER_ROW_ALIGNMENT);
    let padded = download(gpu, u64::from(pitch) * u64::from(texture.height()), |encoder, buffer| {
        let layout = wgpu::TexelCopyBufferLayout { bytes_per_row: Some(pitch), ..Default::default() };
        encoder.copy_texture_to_buffer(
            texture.as_image_copy(),
            wgpu::TexelCopyBufferInfo { buffer, layout },
            texture.size(),
        );
    })?;
    Ok(padded.chunks(pitch as usize).map(|padded| &padded[..row as usize]).collect::<Vec<_>>().concat())
}
