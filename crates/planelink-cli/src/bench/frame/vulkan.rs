//! Runs the reference frame on Vulkan.

use std::time::Instant;

use planelink::{
    Link, Memory, Synchronization,
    vulkan::{Headless, Submission},
};
use planelink_reference::Reference;

use super::{Call, Case, FRAMES_AHEAD, Samples, renderer::Renderer};

pub fn measure(gpu: &Headless, link: &mut Link, reference: &Reference, case: &Case) -> anyhow::Result<Samples> {
    let inline = case.route.sync() == Synchronization::Inline;
    let renderer = Renderer::new(gpu, case.size, case.frames, case.route.memory() == Memory::Image && !inline)?;
    let (work, bindings) = (&reference.work, reference.bind(&renderer.textures));
    let mut cpu_us = Vec::with_capacity(case.frames as usize);
    for frame in 0..case.frames {
        frame.checked_sub(FRAMES_AHEAD).map(|earlier| renderer.wait(earlier)).transpose()?;
        let started = Instant::now();
        let before = renderer.begin(frame, false)?;
        renderer.draw(before, frame);
        let after = if case.call == Call::Record {
            // SAFETY: the commands are open, and are submitted once, below.
            unsafe { link.record(before, work, &bindings) }?;
            before
        } else {
            renderer.end(before)?;
            renderer.begin(frame, true)?
        };
        renderer.consume(after, frame);
        renderer.end(after)?;

        if case.call == Call::Record {
            renderer.submit(after, Some(frame))?;
        } else if inline || case.separate {
            renderer.submit(before, None)?;
            link.submit(work, &bindings)?;
            renderer.submit(after, Some(frame))?;
        } else {
            let (before, after, signal) = ([before], [after], [(renderer.timeline, u64::from(frame) + 1)]);
            // SAFETY: both command buffers have ended, and the timeline's values rise.
            unsafe {
                link.submit_with(Submission::new().before(&before).after(&after).signal(&signal), work, &bindings)
            }?;
        }
        cpu_us.push(started.elapsed().as_secs_f64() * 1e6);
    }
    renderer.wait(case.frames - 1)?;
    link.drain()?;
    let (stamps_us, wrong_frames) = renderer.results()?;
    Ok(Samples { stamps_us, cpu_us, wrong_frames })
}
