//! These run under Wine: see `scripts/checks/windows`.

mod bridge;
mod driver;
mod frames;
mod layer;
mod proton;
mod sharing;
mod stalls;
mod states;

use std::time::Duration;

use windows::{Win32::Graphics::Direct3D12::*, core::Interface};

use super::{Device, DeviceDesc, Headless, State, Texture, TextureDesc, com, formats};
use crate::{Compute, Format, Link, Options, Plane, Work};

fn options() -> Options {
    Options::new().timeout(Duration::from_secs(60))
}

fn on_cpu(device: &Device) -> Link {
    device.link(options().compute(Compute::Cpu)).unwrap()
}

/// The device as a link finds it, and under vkd3d-proton also as plain Direct3D 12, which has more there than in Wine.
fn devices() -> Vec<Headless> {
    let gpu = Headless::builder().open().unwrap();
    let plain = DeviceDesc::new(gpu.raw_device(), gpu.raw_queue()).vulkan_interop(false);
    // SAFETY: the objects are the headless device's.
    let plain = gpu.device().is_proton().then(|| Headless { device: unsafe { Device::new(plain) }.unwrap() });
    [Some(gpu), plain].into_iter().flatten().collect()
}

/// The formats that the device must take. Wine's own Direct3D 12 knows no depth plane, and must be refused for those.
fn formats_of(gpu: &Headless) -> impl Iterator<Item = Format> {
    let is_wines_own =
        planelink_driver::wine::is_present() && !super::proton::is_vkd3d_proton(&gpu.device().queue.device);
    let refused = |format| gpu.texture(format, 1, 1).is_err_and(|error| error.to_string().contains("cannot copy"));
    let all = Format::ALL.iter().copied().filter(|format| formats::dxgi(*format).is_some());
    all.filter(move |format| !(is_wines_own && format.has_stencil() && refused(*format)))
}

/// Bytes that differ by place and by `seed`, and that are small positive numbers in every float format.
fn noise(format: Format, width: u32, height: u32, seed: u32) -> Vec<u8> {
    let byte = |index: u32| ((index ^ seed << 20).wrapping_mul(0x9e37_79b1) >> 24) as u8 % 0x30 + 8;
    let mut bytes: Vec<u8> = (0..width * height * format.texel_bytes()).map(byte).collect();
    clear_undefined(format, &mut bytes);
    bytes
}

fn clear_undefined(format: Format, bytes: &mut [u8]) {
    if format == Format::D24UnormS8 {
        bytes.iter_mut().skip(3).step_by(4).for_each(|byte| *byte = 0);
    }
}

fn contents(gpu: &Headless, texture: &Texture) -> Vec<u8> {
    let mut bytes = gpu.read(texture).unwrap().wait().unwrap();
    clear_undefined(texture.format(), &mut bytes);
    bytes
}

fn host_copy(link: &mut Link, [from, to]: [Plane; 2]) -> Work {
    link.host_callback(&[from, to], move |frame| {
        let input = frame.input(from)?;
        frame.output(to)?.for_each_row(|y, row| row.copy_from_slice(input.row(y)));
        Ok(())
    })
    .unwrap()
}

/// A resource as a game would make it, in the common state.
fn create(
    gpu: &Headless,
    format: Format,
    [width, height]: [u32; 2],
    change: impl FnOnce(&mut D3D12_RESOURCE_DESC),
) -> ID3D12Resource {
    let device = &gpu.device().queue.device;
    let mut desc = formats::texture_desc(device, format, width, height).unwrap();
    change(&mut desc);
    com::commit(device, com::gpu_heap(), D3D12_HEAP_FLAG_NONE, &desc).unwrap()
}

fn wrap(
    gpu: &Headless,
    resource: &ID3D12Resource,
    describe: impl FnOnce(TextureDesc) -> TextureDesc,
) -> crate::Result<Texture> {
    // SAFETY: the tests keep their resources in the common state.
    unsafe { gpu.device().wrap_texture(describe(TextureDesc::new(resource.as_raw(), State::COMMON))) }
}
