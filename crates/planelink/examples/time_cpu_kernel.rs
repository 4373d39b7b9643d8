//! Times a 3×3 blur at 1080p on the CPU back end: as a kernel's source, and as the same loop in a host callback.
//!
//!     cargo run --release -p planelink --example time_cpu_kernel

use std::{error::Error, time::Instant};

use planelink::{Compute, Format, Launch, Options, PlaneDesc, vulkan::Headless};

const SIZE: [u32; 2] = [1920, 1080];
const FRAMES: usize = 15;

const BLUR: &str = r#"#include "planelink_kernel.h"
PL_KERNEL void blur(pl_plane in, pl_plane out) {
    int x = pl_thread_x(), y = pl_thread_y();
    pl_rgba sum = {0, 0, 0, 0};
    for (int j = -1; j <= 1; ++j)
        for (int i = -1; i <= 1; ++i) sum = sum + pl_load(in, x + i, y + j);
    pl_store(out, x, y, sum * (1.0f / 9));
}"#;

fn main() -> Result<(), Box<dyn Error>> {
    let (gpu, [width, height]) = (Headless::builder().open()?, SIZE);
    for format in [Format::Rgba8Unorm, Format::Bgra8Srgb, Format::Rgba16Float, Format::Rgba32Float] {
        let options = Options::new().compute(Compute::Cpu).timeout(std::time::Duration::from_secs(60));
        let mut link = gpu.device().link(options)?;
        let input = link.plane(PlaneDesc::input("in", format, width, height))?;
        let output = link.plane(PlaneDesc::output("out", format, width, height))?;
        let launch = Launch::new(&link.compile("blur.cu", BLUR)?, "blur").over(output).argument(input).argument(output);
        // SAFETY: the kernel header keeps every access within the planes.
        let kernel = unsafe { link.kernels([launch]) }?;
        let callback = link.host_callback(&[input, output], move |frame| {
            let from = frame.input(input)?;
            frame.output(output)?.fill(|x, y| {
                let mut sum = [0.0; 4];
                for j in -1..=1 {
                    for i in -1..=1 {
                        let texel = from.load(x as i32 + i, y as i32 + j);
                        sum = std::array::from_fn(|channel| sum[channel] + texel[channel]);
                    }
                }
                sum.map(|channel| channel * (1.0 / 9.0))
            });
            Ok(())
        })?;

        let (source, target) = (gpu.texture(format, width, height)?, gpu.texture(format, width, height)?);
        let mut picture = vec![0; (width * height * format.texel_bytes()) as usize];
        for (index, texel) in (0u32..).zip(picture.chunks_mut(format.texel_bytes() as usize)) {
            format.encode(index.wrapping_mul(2_654_435_761).to_le_bytes().map(|byte| f32::from(byte) / 255.0), texel);
        }
        gpu.write(&source, &picture)?;
        let mut milliseconds = [Vec::new(), Vec::new()];
        for _ in 0..FRAMES {
            for (work, samples) in [&kernel, &callback].into_iter().zip(&mut milliseconds) {
                let started = Instant::now();
                let frame = link.submit(work, &[input.bind(&source), output.bind(&target)])?;
                link.wait(frame)?;
                samples.push(started.elapsed().as_secs_f64() * 1e3);
            }
        }
        let [kernel, callback] =
            milliseconds.map(|mut samples| *samples.select_nth_unstable_by(FRAMES / 2, f64::total_cmp).1);
        println!("{format:?}: kernel {kernel:.1} ms, callback {callback:.1} ms, ratio {:.2}", kernel / callback);
    }
    Ok(())
}
