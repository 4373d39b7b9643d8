//! `planelink run`: puts images in textures, passes them through a link, and saves the results.

mod batch;
mod clip;
mod frames;
mod plan;
mod sizing;
mod summary;
mod values;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, ensure};
use planelink::Route;
use planelink_effects::{Chain, Effect};

use self::frames::Frames;
use self::plan::Plan;
use self::sizing::Sizing;
use self::summary::Summary;
use crate::choices::{ComputeChoice, Size, route_parser};
use crate::{chain, graphics, output};

const EXAMPLES: &str = "\
Examples:
  planelink run photo.jpg -o large.png
  planelink run photo.png -o large.png --kernel upscale --kernel sharpen --set strength=0.8
  planelink run photo.png -o large.png --model downloaded.onnx
  planelink run clip.mp4 -o large.mp4 --size 1440p
  planelink run clip.mkv -o graded.mkv --shader film.cube
  planelink run frames/ -o results/ --size 2560x1440
  planelink run in.exr -o out.exr --kernel copy --route buffer+semaphore
  planelink run in.png -o out.png --kernel invert.cu:invert
  planelink run in.png -o out.png --kernel tint.cu:tint --set gain=1.5 --set tint=1,0.9,0.8
  planelink run frames/ -o results/ --publish demo

With no effect named, it is upscale.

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
    /// Images or .npy arrays, folders of them, or one video
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    /// A .png, .exr or .npy file, or a video such as .mp4; with several inputs or a folder, a folder
    #[arg(short, long)]
    output: PathBuf,

    #[command(flatten)]
    chain: chain::Choice,

    #[command(flatten)]
    timing: values::Timing,

    /// The output's size, as a multiple of the input's [default: 2 for an upscaler, and a model's own]
    #[arg(long, value_name = "N", value_parser = sizing::parse_scale, allow_negative_numbers = true)]
    scale: Option<f64>,

    /// The output's size in pixels
    #[arg(long, value_name = "WxH", conflicts_with = "scale")]
    size: Option<Size>,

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
    fn sizing(&self, chain: &Chain) -> anyhow::Result<Sizing> {
        let resizes = self.size.is_some() || self.scale.is_some_and(|scale| scale != 1.0);
        ensure!(!(resizes && chain.keeps_size()), "{chain} keeps the size, so it takes no --scale or --size");
        Ok(self
            .size
            .map(Sizing::Fixed)
            .or(self.scale.map(Sizing::Scale))
            .unwrap_or_else(|| Sizing::Usual(chain.clone())))
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let chain = Chain::open(if args.chain.effects.is_empty() { &[Effect::Upscale] } else { &args.chain.effects })?;
    let sizing = args.sizing(&chain)?;
    let plan = Plan::new(&args.inputs, &args.output)?;
    let mut frames = Frames::open(&args, chain, sizing)?;

    let start = Instant::now();
    let outcome = match &plan.jobs[..] {
        [job] if job.container.is_none() => {
            clip::run(job, &args.encode, &mut frames).with_context(|| job.input.display().to_string())?
        }
        _ => batch::run(&plan, &mut frames)?,
    };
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
