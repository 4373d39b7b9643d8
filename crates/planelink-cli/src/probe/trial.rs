//! Tries one route.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::ensure;
use planelink::{
    Compute, Dispatch, ErrorKind, Format, Launch, Link, Options, Plane, PlaneDesc, Route, Shader, Variable, Work,
};
use serde::{Deserialize, Serialize};

use super::Args;
use super::pattern::{self, Mismatches};
use crate::choices::{Size, WorkKind};
use crate::graphics::Graphics;
use crate::output::{self, Status};

/// Enough for every slot to be used again.
pub const FRAMES: u32 = 8;
const IN_FLIGHT: usize = 3;
const FORMAT: Format = Format::Rgba8Unorm;

#[derive(Serialize, Deserialize)]
pub struct Verdict {
    pub status: Status,
    /// None for a pass.
    pub reason: Option<String>,
    pub mismatches: u64,
    /// The back end, if a link was made.
    pub compute: Option<String>,
}

/// How far a trial came.
#[derive(Default)]
struct Progress {
    opened: bool,
    compute: Option<Compute>,
    started: bool,
    mismatches: Mismatches,
}

pub fn verdict(args: &Args, route: Route, kind: WorkKind) -> Verdict {
    let mut progress = Progress::default();
    let ended = exchange(args, route, kind, &mut progress);
    let Progress { opened, compute, started, mismatches } = progress;
    let (status, reason) = match (ended, mismatches.describe()) {
        (_, Some(description)) => (Status::Fail, Some(description)),
        (Ok(()), None) => (Status::Pass, None),
        (Err(error), None) => {
            let ruled_out = error.downcast_ref().map(planelink::Error::kind) == Some(ErrorKind::Unavailable);
            (
                if !opened || ruled_out && !started { Status::Unavailable } else { Status::Fail },
                Some(output::one_line(&error)),
            )
        }
    };
    let compute = compute.map(|compute| compute.to_string());
    Verdict { status, reason, mismatches: mismatches.to_compute + mismatches.to_graphics, compute }
}

fn exchange(args: &Args, route: Route, kind: WorkKind, progress: &mut Progress) -> anyhow::Result<()> {
    let size @ Size { width, height } = args.size;
    let graphics = Graphics::open(&args.graphics)?;
    progress.opened = true;
    // The link gives up before the parent does, since it can say what it was waiting for.
    // Shaders are tried even where the back end that was asked for is missing.
    let compute = if kind == WorkKind::Shader { Some(Compute::Cpu) } else { args.compute.forced() };
    let options = Options::new().compute(compute).route(route).timeout(Duration::from_secs(args.timeout) / 3);
    let mut link = graphics.link(options.frames_in_flight(IN_FLIGHT))?;
    progress.compute = Some(link.compute());
    if kind == WorkKind::Kernel {
        link.allows(route)?;
    }
    let input = link.plane(PlaneDesc::input("input", FORMAT, width, height).exact(true))?;
    let output = link.plane(PlaneDesc::output("output", FORMAT, width, height).exact(true))?;
    let number = Variable::new(0u32);
    let work = work(&mut link, kind, input, output, &number)?;

    let sent = graphics.texture(FORMAT, width, height, Some(route))?;
    let answered = graphics.texture(FORMAT, width, height, Some(route))?;
    // Made beforehand, so that the frames follow each other closely enough to show a race.
    let mut questions: VecDeque<_> = (0..IN_FLIGHT as u32).map(|frame| pattern::question(size, frame)).collect();
    let mut flying = VecDeque::new();
    for frame in 0..FRAMES {
        graphics.write(&sent, &questions.pop_front().unwrap_or_else(|| pattern::question(size, frame)))?;
        number.set(frame);
        let id = link.submit(&work, &[input.bind(&sent), output.bind(&answered)])?;
        progress.started = true;
        flying.push_back((frame, id, graphics.read(&answered)?));

        let keep = if frame + 1 < FRAMES { IN_FLIGHT - 1 } else { 0 };
        for (frame, id, readback) in flying.drain(..flying.len().saturating_sub(keep)) {
            let taken = link.wait(id)?.route;
            ensure!(taken == route, "the frame went by {taken} instead");
            progress.mismatches.check(&readback.wait()?, size, frame);
        }
    }
    Ok(())
}

fn work(
    link: &mut Link,
    kind: WorkKind,
    input: Plane,
    output: Plane,
    number: &Variable<u32>,
) -> planelink::Result<Work> {
    if kind == WorkKind::Shader {
        let shader = Shader::glsl("probe", include_str!("../../shaders/probe.glsl"))?;
        // SAFETY: the header keeps the shader within its planes.
        return unsafe {
            link.program([Dispatch::new(&shader).over(output).input(input).output(output).argument(number).into()])
        };
    }
    if link.compute() == Compute::Cpu {
        return link.host_callback(&[input, output], move |frame| {
            pattern::answer(frame.input(input)?, &mut frame.output(output)?, frame.id().number() as u32);
            Ok(())
        });
    }
    let module = link.module(&planelink::include_builds!("../../kernels", "probe"))?;
    let launch = Launch::new(&module, "probe").over(output).argument(input).argument(output).argument(number);
    // SAFETY: the kernel touches one texel of each plane, inside it, and both have the format that it expects.
    unsafe { link.kernels([launch]) }
}
