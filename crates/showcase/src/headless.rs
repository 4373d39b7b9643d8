//! Runs with no window: to images, or to a comparison of the two upscalers.

use std::{
    collections::VecDeque,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use planelink::ErrorKind;

use crate::{
    Args,
    gpu::{self, Size},
    picture::{Picture, mix},
    renderer::{Method, Renderer},
    scene::Scene,
};

/// The reference has this many samples to each side of a pixel.
const SUPERSAMPLING: u32 = 4;
const GUTTER: i32 = 8;
const FRAMES_AHEAD: usize = 2;
const CONSUMER_PATIENCE: Duration = Duration::from_secs(120);

fn create(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))
}

pub fn run(renderer: &mut Renderer, args: &Args, frames: u32) -> Result<()> {
    ensure!(args.every <= frames, "--every {} would save none of {frames} frames", args.every);
    args.save.as_deref().map(create).transpose()?;
    if let Some(name) = &args.publish {
        println!("waiting up to {CONSUMER_PATIENCE:?} for a consumer, such as planelink.connect(\"{name}\") in Python");
    }
    let (mut started, mut in_flight, mut gaps) = (None, VecDeque::new(), Vec::new());
    for number in 0..frames {
        in_flight.push_back(match args.publish {
            Some(_) => renderer.serve(number, CONSUMER_PATIENCE)?,
            None => renderer.frame(number, args.upscaler, None)?,
        });
        started.get_or_insert_with(Instant::now);
        let folder = args.save.as_deref().filter(|_| (number + 1).is_multiple_of(args.every));
        let ahead = if folder.is_some() || number + 1 == frames { 0 } else { FRAMES_AHEAD };
        let mut is_good = true;
        for frame in in_flight.drain(..in_flight.len().saturating_sub(ahead)) {
            let ended = renderer.link.wait(frame);
            is_good = ended.is_ok();
            match ended {
                Ok(report) => gaps.extend(report.gpu_time),
                // The consumer has finished no frame yet.
                Err(error) if args.latest && error.kind() == ErrorKind::Busy => {}
                // It only reads.
                Err(error) if args.publish.is_some() && error.kind() == ErrorKind::Cancelled => {}
                Err(error) => return Err(error).with_context(|| format!("frame {} failed", frame.number())),
            }
        }
        if let Some(folder) = folder.filter(|_| is_good) {
            save(renderer, &folder.join(format!("{number:04}")), args.raw)?;
        }
    }
    println!("{frames} frames in {:.2?}", started.map(|started| started.elapsed()).unwrap_or_default());
    gaps.sort();
    if let Some(median) = gaps.get(gaps.len() / 2) {
        println!("median GPU time in the link: {:.1} µs", median.as_secs_f64() * 1e6);
    }
    Ok(())
}

fn save(renderer: &Renderer, stem: &Path, raw: bool) -> Result<()> {
    if !raw {
        return Picture::read(&renderer.gpu, &renderer.output)?.save(&stem.with_extension("png"));
    }
    let Scene { colour, depth, motion, .. } = &renderer.scene;
    for (extension, texture) in
        [("colour.f16", colour), ("depth.f32", depth), ("motion.f16", motion), ("output.f16", &renderer.output)]
    {
        let (path, bytes) = (stem.with_extension(extension), gpu::read(&renderer.gpu, texture)?);
        std::fs::write(&path, bytes).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// Prints how near each upscaler's last frame comes to a supersampled render.
pub fn compare(renderer: &mut Renderer, frames: u32, folder: Option<&Path>) -> Result<()> {
    folder.map(create).transpose()?;
    let last = frames - 1;
    let (first, other) = if renderer.has_history(Method::Spatial) { (0, "model") } else { (last, "spatial") };
    let mut picture_of = |method, numbers: std::ops::RangeInclusive<u32>| {
        for number in numbers {
            let frame = renderer.frame(number, method, None)?;
            renderer.link.wait(frame)?;
        }
        Picture::read(&renderer.gpu, &renderer.output)
    };
    let (spatial, temporal) = (picture_of(Method::Spatial, first..=last)?, picture_of(Method::Temporal, 0..=last)?);
    let reference = supersampled(renderer, last)?;
    println!("{other:8} {:.2} dB\ntemporal {:.2} dB", spatial.psnr(&reference), temporal.psnr(&reference));
    if let Some(folder) = folder {
        side_by_side([&spatial, &temporal, &reference]).save(&folder.join("side-by-side.png"))?;
        for (name, picture) in [(other, spatial), ("temporal", temporal), ("reference", reference)] {
            picture.save(&folder.join(name).with_extension("png"))?;
        }
    }
    Ok(())
}

fn supersampled(Renderer { gpu, size, scene, .. }: &Renderer, number: u32) -> Result<Picture> {
    let (scene, mut mean) = (Scene::new(gpu.device(), *size, *size, scene.script), Picture::black(*size));
    for sample in 0..SUPERSAMPLING * SUPERSAMPLING {
        let cell = [sample % SUPERSAMPLING, sample / SUPERSAMPLING];
        let jitter = cell.map(|place| (place as f32 + 0.5) / SUPERSAMPLING as f32 - 0.5);
        gpu.queue().submit([scene.draw(gpu.device(), gpu.queue(), number, jitter)]);
        let drawn = Picture::read(gpu, &scene.colour)?;
        mean = Picture::from_fn(*size, |x, y| mix(mean.at(x, y), drawn.at(x, y), 1.0 / (sample + 1) as f32));
    }
    Ok(mean)
}

/// The same detail of each picture, pixel for pixel.
fn side_by_side(pictures: [&Picture; 3]) -> Picture {
    let Size { width, height } = pictures[0].size;
    let (left, top) = (width as i32 * 27 / 100, height as i32 * 22 / 100);
    let (across, down) = (width as i32 / 6 + GUTTER, height * 53 / 180);
    Picture::from_fn(Size { width: (3 * across - GUTTER) as u32, height: down }, |x, y| match x % across {
        inside if inside < across - GUTTER => pictures[(x / across) as usize].at(left + inside, top + y),
        _ => [1.0; 4],
    })
}
