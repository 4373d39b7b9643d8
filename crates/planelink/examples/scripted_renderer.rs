//! The renderer of the Python package's tests. It publishes a link, and draws a frame for each line that it reads.
//!
//! `scripted_renderer NAME every|latest cpu|stand-in|cuda PLANE:ACCESS:FORMAT:WIDTH:HEIGHT...`
//!
//! Each line is a folder. A frame's inputs are `PLANE.in` there and its outputs go to `PLANE.out`. It answers "ok" or
//! the frame's error. If the folder has a file `hang`, the frame's inputs never come. Its values are made of its
//! number.

#[cfg(target_os = "linux")]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use std::{fs, path::PathBuf, time::Duration};

    use ash::vk;
    use planelink::{
        Access, Compute, Format, Options, PlaneDesc,
        publish::Mode,
        vulkan::{Headless, Submission},
    };
    use planelink_test_driver::{Flavour, StandIn};

    let arguments: Vec<String> = std::env::args().collect();
    let [_, name, mode, back_end, planes @ ..] = &arguments[..] else { return Err("too few arguments".into()) };
    let timeout = Duration::from_secs(std::env::var("TIMEOUT").map_or(Ok(120), |seconds| seconds.parse())?);
    let (mut builder, mut options) = (Headless::builder(), Options::new().timeout(timeout));
    let stand_in = (back_end == "stand-in").then(|| StandIn::new(Flavour::Cuda));
    if let Some(stand_in) = &stand_in {
        // Its memory can cross to another process, but its semaphores cannot.
        stand_in.configure("semaphores=none");
        // SAFETY: the stand-in is ours.
        (builder, options) = unsafe { (builder.layer(stand_in.layer()), options.driver(stand_in.path())) };
    }
    let gpu = builder.open()?;
    let mut link = gpu.device().link(options.compute(if back_end == "cpu" { Compute::Cpu } else { Compute::Cuda }))?;

    let mut declared = Vec::new();
    for plane in planes {
        let [name, access, format, width, height] = plane.split(':').collect::<Vec<_>>()[..] else {
            return Err(format!("{plane} is not a plane").into());
        };
        let accesses = [("read", Access::Read), ("write", Access::Write), ("read-write", Access::ReadWrite)];
        let access = accesses.iter().find(|known| known.0 == access).ok_or("no such access")?.1;
        let format = Format::ALL.iter().find(|known| format!("{known:?}").eq_ignore_ascii_case(format));
        let (format, width, height) = (*format.ok_or("no such format")?, width.parse()?, height.parse()?);
        let plane = link.plane(PlaneDesc::new(name, access, format, width, height))?;
        // A format that the device lacks can still be offered, so long as no frame is drawn.
        declared.push((name, access, plane, gpu.texture(format, width, height)));
    }
    let planes: Vec<_> = declared.iter().map(|(_, _, plane, _)| *plane).collect();
    let work = link.publish(name, &planes, if mode == "latest" { Mode::LatestFrame } else { Mode::EveryFrame })?;
    println!("{}", stand_in.as_ref().map_or(String::new(), |stand_in| stand_in.path().display().to_string()));

    for (number, folder) in (0u16..).zip(std::io::stdin().lines()) {
        link.set_value("count", u64::MAX - u64::from(number))?;
        link.set_value("jitter", [f32::from(number), -0.5])?;
        link.set_value("camera", [[1, 2, 3], [4, 5, -i32::from(number)]])?;
        let folder = PathBuf::from(folder?);
        let bound = declared.iter().map(|(name, access, plane, texture)| Ok((name, *access, *plane, texture.clone()?)));
        let bound = bound.collect::<planelink::Result<Vec<_>>>()?;
        link.wait_for_consumer(&work, Duration::from_secs(120))?;
        for (name, _, _, texture) in bound.iter().filter(|(_, access, ..)| *access != Access::Write) {
            gpu.write(texture, &fs::read(folder.join(format!("{name}.in")))?)?;
        }
        let bindings: Vec<_> = bound.iter().map(|(_, _, plane, texture)| plane.bind(texture)).collect();
        let mut waits = Vec::new();
        if folder.join("hang").exists() {
            let mut timeline = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
            let info = vk::SemaphoreCreateInfo::default().push_next(&mut timeline);
            // SAFETY: the device has timelines.
            waits.push((unsafe { gpu.raw_device().create_semaphore(&info, None) }?, 1));
        }
        // SAFETY: the semaphore is never destroyed.
        let frame = unsafe { link.submit_with(Submission::new().wait(&waits), &work, &bindings) };
        let outcome = frame.and_then(|frame| link.wait(frame));
        for (name, _, _, texture) in bound.iter().filter(|(_, access, ..)| *access != Access::Read) {
            fs::write(folder.join(format!("{name}.out")), gpu.read(texture)?.wait()?)?;
        }
        println!("{}", outcome.map_or_else(|error| format!("{error:?}"), |_| "ok".to_owned()));
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("a link can be published only on Linux");
}
