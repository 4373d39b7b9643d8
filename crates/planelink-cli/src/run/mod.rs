//! `planelink run`: puts images in textures, passes them through a link, and saves the results.

mod batch;
mod clip;
mod conversion;
mod frames;
mod numbered;
mod plan;
mod sizing;
mod source;
mod summary;
mod values;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, ensure};
use planelink::Route;
use planelink_effects::{Chain, Effect};

use self::frames::Frames;
use self::plan::{Job, Plan, Sink, Source};
use self::sizing::Sizing;
use self::summary::Summary;
use crate::choices::{ComputeChoice, route_parser};
use crate::video::Range;
use crate::{chain, graphics, output};

const EXAMPLES: &str = "\
Examples:
  planelink run photo.jpg -o large.png
  planelink run photo.png -o large.png --kernel upscale --kernel sharpen --set strength=0.8
  planelink run photo.png -o large.png --model downloaded.onnx
  planelink run clip.mp4 -o large.mp4 --size 1440p
  planelink run clip.mkv -o graded.mkv --shader film.cube
  planelink run clip.mp4 -o trial.mp4 --model downloaded.onnx --from 1:30 --to 1:35
  planelink run photos/ -o results/ --recursive --format jpg
  planelink run frames/ -o clip.mp4 --fps 24 --size 2560x1440
  planelink run in.exr -o out.exr --kernel copy --route buffer+semaphore
  planelink run in.png -o out.png --kernel invert.cu:invert
  planelink run in.png -o out.png --kernel tint.cu:tint --set gain=1.5 --set tint=1,0.9,0.8
  planelink run frames/ -o results/ --publish demo

With no effect named, it is upscale.

The JSON names the devices, and has: kernel, which is what ran; route, the first frame's;
passed_over, with a route and a reason for each faster one; frames; frame_us, or null if the queue
has no timestamps; total_us, with reading and saving; outputs, with input, output, width, height and
route for each image; and errors, with a line for each that failed.

A kernel of your own gets one thread for each output pixel, and needs no GPU. It may take a third
parameter, pl_frame frame, for frame.number, frame.time, and what --set gives:
  pl_value(frame, \"gain\", 1.0f), pl_value_at(frame, \"tint\", 2)

As invert.cu:
  #include \"planelink_kernel.h\"
  PL_KERNEL void invert(pl_plane in, pl_plane out) {
      int x = pl_thread_x(), y = pl_thread_y();
      if (!pl_contains(out, x, y)) return;
      pl_rgba c = pl_load(in, x, y);
      pl_store(out, x, y, {1 - c.r, 1 - c.g, 1 - c.b, c.a});
  }";

/// Pass images or a video through effects, as a renderer's frames would go
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Images, .npy arrays, folders, or videos. A name such as frames/%05d.png stands for all that have a number there
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    /// A .png, .jpg, .webp, .tif, .gif, .exr or .npy file, a video such as .mp4, numbered frames, or a folder
    #[arg(short, long)]
    output: PathBuf,

    #[command(flatten)]
    chain: chain::Choice,

    #[command(flatten)]
    timing: values::Timing,

    /// The output's size, as a multiple of the input's [default: 2 for an upscaler, and a model's own]
    #[arg(long, value_name = "N", value_parser = sizing::parse_scale, allow_negative_numbers = true)]
    scale: Option<f64>,

    /// The output's size in pixels, or one such as 720p or 4K within which the picture keeps its shape
    #[arg(long, value_name = "WxH", conflicts_with = "scale", value_parser = sizing::parse_size)]
    size: Option<Sizing>,

    #[command(flatten)]
    folders: plan::Folders,

    /// The quality of a JPEG or a WebP, from 1 to 100 [default: 95 for JPEG, and no loss for WebP]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=100))]
    quality: Option<u8>,

    /// Where in a video to start, in seconds or as 1:30
    #[arg(long, value_name = "TIME", value_parser = values::parse_time)]
    from: Option<f64>,

    /// Where in a video to stop
    #[arg(long, value_name = "TIME", value_parser = values::parse_time)]
    to: Option<f64>,

    /// Options for the ffmpeg that writes a video, such as "-c:v libx265 -crf 18"
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true, default_value = "", hide_default_value = true)]
    encode: String,

    /// How long the work may take over one frame
    #[arg(long, value_name = "SECONDS", default_value_t = 120, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,

    /// The back end that runs kernels. With one named, the built-in effects are kernels too
    #[arg(long, default_value = "auto")]
    compute: ComputeChoice,

    /// Take this route or fail, instead of taking the fastest
    #[arg(long, value_name = "MEMORY+SYNC", value_parser = route_parser())]
    route: Option<Route>,

    #[command(flatten)]
    graphics: graphics::Choice,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Args {
    fn range(&self) -> Range {
        Range { from: self.from.filter(|from| *from > 0.0), to: self.to }
    }

    fn sizing(&self, chain: &Chain) -> anyhow::Result<Sizing> {
        let resizes = self.size.is_some() || self.scale.is_some_and(|scale| scale != 1.0);
        ensure!(!(resizes && chain.keeps_size()), "{chain} keeps the size, so it takes no --scale or --size");
        Ok(self.size.clone().or(self.scale.map(Sizing::Scale)).unwrap_or_else(|| Sizing::Usual(chain.clone())))
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let chain = Chain::open(if args.chain.effects.is_empty() { &[Effect::Upscale] } else { &args.chain.effects })?;
    let sizing = args.sizing(&chain)?;
    let plan = Plan::new(&args.inputs, &args.output, &args.folders)?;
    let has_video = plan.jobs.iter().any(|job| matches!(job.source, Source::Video));
    ensure!(has_video || args.from.or(args.to).is_none(), "--from and --to are for a video, and no input is one");
    ensure!(args.to.is_none_or(|to| to > args.from.unwrap_or(0.0)), "--to must be later than --from");
    let mut frames = Frames::open(&args, chain, sizing)?;

    let start = Instant::now();
    let (stills, clips): (Vec<_>, Vec<_>) = plan.jobs.iter().partition(|job| matches!(job.sink, Sink::Image(_)));
    let mut outcome = batch::run(stills, args.quality, &mut frames)?;
    for job in clips {
        let ran = clip::run(job, &args, &mut frames, &mut outcome).with_context(|| job.input.display().to_string());
        ran.or_else(|error| outcome.report(error))?;
    }
    if outcome.only_read > 0 {
        output::note(format_args!("note: the consumer only read {} frames, so those are not saved", outcome.only_read));
    }
    let summary = Summary::new(&args, &frames, &plan, &outcome, start.elapsed());
    if args.json {
        output::json(&summary)?;
    } else if !outcome.saved.is_empty() {
        output::line(&summary)?;
    }
    Ok(if outcome.errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn note_left_out(job: &Job, names: &[String]) {
    if !names.is_empty() {
        output::note(format_args!("note: {}: the result leaves out {}", job.input.display(), names.join(", ")));
    }
}
