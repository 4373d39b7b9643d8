//! Times a 3×3 blur at 1080p on the CPU back end: as a kernel's source, and as the same loop in a host callback.
//! For RGBA8 it also times a callback that is written for that format alone.
//!
//!     cargo bench -p planelink --bench cpu_kernel

use std::{error::Error, time::Instant};

use planelink::{Compute, Format, Launch, Link, Options, Plane, PlaneDesc, Work, vulkan::Headless};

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

fn blur_rgba8(link: &mut Link, input: Plane, output: Plane) -> planelink::Result<Work> {
    link.host_callback(&[input, output], move |frame| {
        let from = frame.input(input)?;
        frame.output(output)?.for_each_row(|y, row| {
            let rows = [y.saturating_sub(1), y, y + 1].map(|y| from.row(y).as_chunks::<4>().0);
            for (x, texel) in row.as_chunks_mut::<4>().0.iter_mut().enumerate() {
                let mut sum = [0.0; 4];
                for row in rows {
                    for at in [x.saturating_sub(1), x, (x + 1).min(row.len() - 1)] {
                        sum = std::array::from_fn(|channel| sum[channel] + f32::from(row[at][channel]) / 255.0);
                    }
                }
                *texel = sum.map(|channel| (channel * (1.0 / 9.0) * 255.0 + 0.5) as u8);
            }
        });
        Ok(())
    })
}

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

        let mut works = vec![("kernel", kernel), ("callback", callback)];
        if format == Format::Rgba8Unorm {
            works.push(("callback for RGBA8", blur_rgba8(&mut link, input, output)?));
        }

        let (source, target) = (gpu.texture(format, width, height)?, gpu.texture(format, width, height)?);
        let mut picture = vec![0; (width * height * format.texel_bytes()) as usize];
        for (index, texel) in (0u32..).zip(picture.chunks_mut(format.texel_bytes() as usize)) {
            format.encode(index.wrapping_mul(2_654_435_761).to_le_bytes().map(|byte| f32::from(byte) / 255.0), texel);
        }
        gpu.write(&source, &picture)?;
        let mut milliseconds = vec![Vec::new(); works.len()];
        for _ in 0..FRAMES {
            for ((_, work), samples) in works.iter().zip(&mut milliseconds) {
                let started = Instant::now();
                let frame = link.submit(work, &[input.bind(&source), output.bind(&target)])?;
                link.wait(frame)?;
                samples.push(started.elapsed().as_secs_f64() * 1e3);
            }
        }
        for ((name, _), mut samples) in works.iter().zip(milliseconds) {
            println!("{format:?}, {name}: {:.1} ms", samples.select_nth_unstable_by(FRAMES / 2, f64::total_cmp).1);
        }
    }
    Ok(())
}
