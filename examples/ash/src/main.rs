//! A Vulkan program that inverts its frames with a CUDA or HIP kernel. All that concerns planelink is in `main`.
//!
//! ```sh
//! cargo run -p planelink-ash-example
//! ```

mod renderer;

use ash::vk;
use planelink::{
    Compute, Format, Launch, Module, Options, PlaneDesc,
    vulkan::{Device, DeviceDesc, Requirements, TextureDesc},
};
use renderer::{EXTENT, FORMAT, Gpu, Renderer, USAGE};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let gpu = Gpu::find()?;

    // Create the device with what the link wants.
    // SAFETY: the physical device is the instance's.
    let needs = unsafe { Requirements::query(&gpu.instance, gpu.physical) }?;
    let renderer = Renderer::new(&gpu, needs.extensions(), |features, vulkan12| needs.enable(features, vulkan12))?;

    // Lend it the device and the texture.
    let desc = DeviceDesc::new(&gpu.instance, gpu.physical, &renderer.device, renderer.queue, gpu.family);
    // SAFETY: the renderer outlives `device`, and only this thread uses its queue.
    let device = unsafe { Device::new(desc.enabled(&needs)) }?;
    let desc = TextureDesc::new(renderer.image, FORMAT, EXTENT, USAGE, vk::ImageLayout::GENERAL);
    // SAFETY: that is how the renderer created the image, and how it leaves it.
    let texture = unsafe { device.wrap_texture(desc) }?;

    // Declare the plane and the work.
    let mut link = device.link(Options::new())?;
    let picture = link.plane(PlaneDesc::in_out("picture", Format::Rgba8Unorm, EXTENT.width, EXTENT.height))?;
    let work = match kernel_for(link.compute()) {
        Some(code) => {
            // SAFETY: the kernel header keeps the kernel within its plane.
            unsafe { link.kernels([Launch::new(&Module::new(code)?, "invert").over(picture).argument(picture)]) }?
        }
        None => link.host_callback(&[picture], move |frame| {
            frame.output(picture)?.for_each_row(|_, row| row.chunks_mut(4).for_each(invert));
            Ok(())
        })?,
    };
    println!("{}", link.explain(&work, &[picture.bind(&texture)])?);

    for shade in [0, 51, 102] {
        renderer.draw(shade)?;
        link.submit(&work, &[picture.bind(&texture)])?;
        println!("drew {shade}, and then saw {:?}", renderer.look()?);
    }
    Ok(())
}

fn kernel_for(compute: Compute) -> Option<&'static [u8]> {
    planelink::include_builds!("..", "invert").code(compute)
}

/// The same work, for a machine with no GPU.
fn invert(texel: &mut [u8]) {
    texel[..3].iter_mut().for_each(|channel| *channel = !*channel);
}
