//! `planelink bench model`: times a network on the routes that suit it.

use std::{collections::VecDeque, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, bail};
use planelink::{ErrorKind, Options, Route, Synchronization, Value, vulkan::Headless};
use planelink_effects::{Chain, Effect, Setting};
use planelink_model::{Model, RESET};
use planelink_reference::{ModelFrames, Size};
use serde::Serialize;

use super::results::{self, Gap, WARM_UP_SHARE};
use crate::{
    choices::route_parser,
    graphics::{self, Graphics},
    output::{self, Status},
    report::{Report, Row, figure, median},
};

/// A stream goes first, where a kernel that faults does not take the device with it.
const ROUTES: [Route; 2] = [Route::BUFFER_SEMAPHORE, Route::IMAGE_INLINE];
const FRAMES_AHEAD: usize = 2;
/// Two programs of one model round differently. This is a share of the largest output.
const TOLERANCE: f32 = 0.02;

/// Time a model inline, and a recorded one on a stream too
///
/// The gap is the GPU time from a frame's first command to its last, from RGBA textures and back to them. The inputs are
/// noise, and each route's last frame is compared with the first route's. It runs a recording's code.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  planelink bench model sr.onnx --size 1280x720
  planelink bench model sr.onnx --profile --set matrices=off
  planelink bench model sr.plmodel --route image+inline --json

The JSON is that of `bench frame`, but a route has load_us in place of period_us, and its call can
be publish.")]
pub struct Args {
    /// The model
    file: PathBuf,
    /// The size of its first input [default: the one that it was exported with, or else 1280x720]
    #[arg(long, value_name = "WxH")]
    size: Option<Size>,
    #[command(flatten)]
    graphics: graphics::Choice,
    /// Time this route; may be repeated [default: image+inline, and for a recording buffer+semaphore too]
    #[arg(long, value_name = "MEMORY+SYNC", value_parser = route_parser())]
    route: Vec<Route>,
    /// Frames on each route, of which the first eighth warm up
    #[arg(long, default_value_t = 400, value_parser = clap::value_parser!(u32).range(2..=100_000))]
    frames: u32,
    /// Also time another process that does the same work, such as Python with planelink.connect(NAME)
    #[arg(long, value_name = "NAME")]
    publish: Option<String>,
    /// A value for the model
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<Setting>,
    /// Time each dispatch of an ONNX network, and give its share of what the device can do
    #[arg(long, conflicts_with_all = ["route", "publish", "plot"])]
    profile: bool,
    /// Print one JSON object instead of the table
    #[arg(long)]
    json: bool,
    /// Also draw a chart
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
}

type Results = results::Results<Timed, Absent>;

#[derive(Serialize)]
struct Timed {
    route: String,
    call: &'static str,
    gap_us: Gap,
    cpu_us: f64,
    load_us: f64,
    wrong_frames: u32,
}

#[derive(Serialize)]
struct Absent {
    route: String,
    status: Status,
    reason: String,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let chain = Chain::open(&[Effect::Model(args.file.clone())])?;
    let model = chain.effects()[0].model().context("it is no model")?;
    let settings = args.set.iter().map(|setting| chain.check(setting).map(|setting| (setting.name, setting.value)));
    let values = settings.collect::<Result<Vec<_>, _>>().context("--set")?;
    #[allow(irrefutable_let_patterns, reason = "only Windows has another")]
    let Graphics::Vulkan(gpu) = Graphics::open(&args.graphics)? else {
        bail!("a model is timed on Vulkan; pass --graphics vulkan");
    };
    let options = Options::new().timeout(Duration::from_secs(60));
    let mut link = gpu.device().link(options.clone().route(model.network().is_none().then_some(Route::HOST_WORKER)))?;
    model.runs_on(&link).with_context(|| args.file.display().to_string())?;
    // With no context open, NVIDIA's driver lowers the clock.
    let _context = link.context();
    let [width, height] = model.example_size().unwrap_or(crate::model::USUAL_SIZE);
    let size = args.size.unwrap_or(Size { width, height });
    if args.profile {
        // SAFETY: whoever names a model vouches for it, as for any program that they run.
        let mut frames = unsafe { ModelFrames::new(&gpu, options, model, [size.width, size.height], &values) }?;
        draw_noise(&gpu, &frames, model)?;
        return super::profile::run(&mut frames, model, args.frames.div_ceil(WARM_UP_SHARE as u32), args.json);
    }
    let mut results = Results::new("vulkan", &link, size, args.frames);
    let mut first_outputs = None;
    let usual = &ROUTES[usize::from(model.network().is_some())..];
    let routes = if args.route.is_empty() { usual } else { &args.route }.iter().map(|route| (*route, None));
    for (route, publish) in routes.chain(args.publish.as_deref().map(|name| (Route::BUFFER_SEMAPHORE, Some(name)))) {
        if let Err(error) =
            time(&gpu, options.clone(), (route, publish), (model, &values), &mut first_outputs, &mut results)
        {
            let status = if error.kind() == ErrorKind::Unavailable { Status::Unavailable } else { Status::Fail };
            results.unavailable.push(Absent {
                route: route.to_string(),
                status,
                reason: output::one_line(&error.into()),
            });
        }
    }

    let has_failed = results.routes.iter().any(|timed| timed.wrong_frames > 0)
        || results.unavailable.iter().any(|absent| absent.status == Status::Fail);
    results.finish(&results.report(), args.json, args.plot.as_deref(), has_failed)
}

fn time(
    gpu: &Headless,
    options: Options,
    (route, publish): (Route, Option<&str>),
    (model, values): (&Model, &[(String, Value)]),
    first_outputs: &mut Option<Vec<f32>>,
    results: &mut Results,
) -> planelink::Result<()> {
    let (started, inputs) = (std::time::Instant::now(), model.summary().inputs.len());
    // A network's own work is inline, so only a consumer's could take that route.
    let options = options.route(Some(route).filter(|_| publish.is_none() || model.network().is_none()));
    // SAFETY: whoever names a model vouches for it, as for any program that they run.
    let mut frames = unsafe { ModelFrames::new(gpu, options, model, [results.width, results.height], values) }?;
    let micros = |time: Duration| time.as_secs_f64() * 1e6;
    let load_us = micros(started.elapsed());
    draw_noise(gpu, &frames, model)?;
    if let Some(name) = publish {
        output::note(format_args!("note: waiting for planelink.connect({name:?})"));
        frames.publish(name)?;
    }
    let calls: &[_] = match (publish, route.sync()) {
        (Some(_), _) => &["publish"],
        (None, Synchronization::Inline) => &["record", "submit"],
        (None, _) => &["submit"],
    };
    for &call in calls {
        // As in a renderer, a frame is queued while the one before runs, so that the CPU's time is not in the gap.
        let (mut queued, mut timings) = (VecDeque::new(), Vec::new());
        for number in 0..results.frames {
            frames.link.set_value(RESET, u32::from(number == 0))?;
            queued.push_back(frames.start(call == "record")?);
            let ahead = if number + 1 < results.frames { FRAMES_AHEAD } else { 0 };
            for started in queued.drain(..queued.len().saturating_sub(ahead)) {
                timings.push(frames.finish(started)?);
            }
        }
        let timed = &timings[timings.len() / WARM_UP_SHARE..];
        let gap_us = Gap::of(timed.iter().map(|timing| micros(timing.gpu)));
        let cpu_us = median(&Vec::from_iter(timed.iter().map(|timing| micros(timing.cpu)))).unwrap_or_default();

        let mut outputs = Vec::new();
        for texture in &frames.textures[inputs..] {
            let (format, bytes) = (texture.format(), gpu.read(texture)?.wait()?);
            outputs.extend(bytes.chunks(format.texel_bytes() as usize).flat_map(|texel| format.decode(texel)));
        }
        let wrong_frames = u32::from(!agree(first_outputs.get_or_insert_with(|| outputs.clone()), &outputs));
        results.routes.push(Timed { route: route.to_string(), call, gap_us, cpu_us, load_us, wrong_frames });
    }
    Ok(())
}

fn draw_noise(gpu: &Headless, frames: &ModelFrames, model: &Model) -> planelink::Result<()> {
    for texture in &frames.textures[..model.summary().inputs.len()] {
        let texel_bytes = texture.format().texel_bytes() as usize;
        let mut noise = vec![0; texture.width() as usize * texture.height() as usize * texel_bytes];
        for (index, texel) in (0u32..).zip(noise.chunks_mut(texel_bytes)) {
            texture
                .format()
                .encode(index.wrapping_mul(2_654_435_761).to_le_bytes().map(|byte| f32::from(byte) / 255.0), texel);
        }
        gpu.write(texture, &noise)?;
    }
    Ok(())
}

fn agree(first: &[f32], other: &[f32]) -> bool {
    let largest = first.iter().filter(|value| value.is_finite()).fold(0.0, |most, value| value.abs().max(most));
    first
        .iter()
        .zip(other)
        .all(|(one, other)| one.to_bits() == other.to_bits() || (one - other).abs() <= TOLERANCE * largest)
}

impl Results {
    fn report(&self) -> Report {
        let headings = ["route", "gap µs", "p99 µs", "CPU µs", "load ms", "wrong"];
        let mut report = Report::new("GPU time of a model's frame, from textures to textures", "µs", &headings)
            .subtitle(self.subtitle());
        for Timed { route, call, gap_us, cpu_us, load_us, wrong_frames } in &self.routes {
            let figures = [gap_us.median, gap_us.p99, *cpu_us, load_us / 1e3].map(figure);
            report.push(Row::measured(
                format!("{route}, {call}"),
                gap_us.median,
                figures.into_iter().chain([wrong_frames.to_string()]),
            ));
        }
        self.unavailable.iter().for_each(|absent| report.push(Row::absent(&absent.route, &absent.reason)));
        report
    }
}
