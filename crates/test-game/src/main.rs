//! A game that knows only NGX: on Vulkan under Linux, and on Direct3D 12 under Windows.
//!
//! It plays frames that the showcase saved, and saves what NGX makes of them as rows of RGBA floats.
//!
//! This crate is internal: only tests use it.

#![allow(clippy::undocumented_unsafe_blocks, reason = "it is a plain program of a graphics API, for tests")]

#[cfg_attr(windows, path = "d3d12.rs")]
#[cfg_attr(not(windows), path = "vulkan.rs")]
mod api;
mod misuse;
mod ngx;
mod picture;
mod view;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use clap::{Parser, ValueEnum};

use crate::{
    api::{Gpu, List},
    ngx::{Ngx, SUCCESS},
    picture::{Format, Mapped, Size},
    view::View,
};

const PATIENCE: Duration = Duration::from_secs(100);
/// More than the library has room for.
const MANY: u32 = 40;
const TIMED_FRAMES: u32 = 2000;

#[derive(Parser)]
struct Args {
    #[arg(long, default_value = if cfg!(windows) { "nvngx.dll" } else { "libnvidia-ngx.so.1" })]
    library: PathBuf,
    /// It has a folder for each render size
    #[arg(long)]
    footage: PathBuf,
    #[arg(long)]
    save: Option<PathBuf>,
    #[arg(long)]
    frames: u32,
    /// The frames take these in turn. The feature is created for the first
    #[arg(long, value_parser = size, required = true)]
    render: Vec<Size>,
    #[arg(long, value_parser = size)]
    output: Size,
    /// Plays other frames first, until the log has this
    #[arg(long)]
    until: Option<String>,
    /// And then this many more. A list is cut only if it began after the work was ready
    #[arg(long, default_value_t = 4)]
    further: u32,
    /// By how many frames the output is expected to be late
    #[arg(long, default_value_t = 0)]
    lag: u32,
    #[arg(long)]
    sharpness: Option<f32>,
    /// Checks that this quality mode gives the render size
    #[arg(long)]
    mode: Option<i32>,
    /// Prints what an evaluation costs
    #[arg(long)]
    time: bool,
    #[arg(long = "with")]
    conventions: Vec<Convention>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Convention {
    ForwardDepth,
    MotionScale,
    LargeMotion,
    JitteredMotion,
    /// HDR, with an exposure texture and a pre-exposure that changes
    Exposure,
    AutoExposure,
    Alpha,
    Subrects,
    /// Textures of 32-bit floats
    Wide,
    /// Typeless textures on Direct3D 12, and no transfer usage on Vulkan
    Bare,
    BadNumbers,
    /// Several frames are recorded, each on a thread of its own, before any is submitted
    Ahead,
    /// Each two frames are recorded in the wrong order
    Swapped,
    /// Lists are reset or destroyed without being submitted
    Discards,
    /// Lists are recorded, and then kept without being submitted until the end
    Hoards,
    /// Two features in each list, of which the second is saved
    TwoViews,
    /// The feature is created anew in every frame, before the list with the old one is submitted
    Recreated,
    /// On Vulkan, the evaluation is in a secondary command buffer
    Secondary,
    /// On Direct3D 12, a query is open
    Query,
    /// On Direct3D 12, predication is on
    Predication,
    /// The queue waits for a signal that comes after the submission
    LateSignal,
    /// On Direct3D 12, a draw after the evaluation uses what was bound before it
    KeptBindings,
    /// On Vulkan, it needs the extensions that NGX's loader names
    Nvx,
    /// On Windows, it runs from another drive
    OtherDrive,
    Misuse,
    /// It releases nothing, and does not shut NGX down
    Untidy,
}

impl Args {
    fn has(&self, convention: Convention) -> bool {
        self.conventions.contains(&convention)
    }
}

fn size(text: &str) -> Result<Size, &'static str> {
    text.split_once('x')
        .and_then(|(width, height)| Some([width.parse().ok()?, height.parse().ok()?]))
        .ok_or("expected WxH")
}

struct Game<'a> {
    args: &'a Args,
    gpu: &'a Gpu,
    views: Vec<View<'a>>,
    idle: Vec<List<'a>>,
}

impl<'a> Game<'a> {
    fn list(&mut self) -> List<'a> {
        self.idle.pop().map_or_else(|| List::new(self.gpu), List::reset)
    }

    fn record(&mut self, number: u32, render: Size, reset: bool) -> (List<'a>, Mapped) {
        let (mut list, mut output) = (self.list(), None);
        for view in &mut self.views {
            view.draw(&mut list, number, render, reset);
            list.around(&self.args.conventions, |list| assert_eq!(view.evaluate(list), SUCCESS));
            output = Some(list.download(&view.textures[3]));
            if self.args.has(Convention::Recreated) {
                view.create(&list);
            }
        }
        list.close();
        (list, output.unwrap())
    }

    fn submit(&self, list: &List) {
        self.gpu.submit(list, self.args.has(Convention::LateSignal));
    }

    fn warm_up(&mut self, words: &str) {
        let (started, log) = (Instant::now(), std::env::var_os("PLANELINK_LOG").unwrap());
        let mut further = self.args.further;
        while further > 0 {
            let said = std::fs::read_to_string(&log).unwrap_or_default();
            assert!(started.elapsed() < PATIENCE, "the log has no {words:?}: {said}");
            let (list, _) = self.record(self.args.frames / 2, *self.args.render.iter().max().unwrap(), false);
            self.submit(&list);
            self.gpu.wait();
            self.idle.push(list);
            further -= u32::from(said.contains(words));
        }
    }

    fn play(&mut self) {
        let (args, mut kept) = (self.args, Vec::new());
        let render = |number: u32| args.render[number as usize % args.render.len()];
        let together = if args.has(Convention::Ahead) { 4 } else { 1 + usize::from(args.has(Convention::Swapped)) };
        for numbers in Vec::from_iter(0..args.frames).chunks(together) {
            let first = numbers[0];
            for index in 0..if first == 4 { MANY } else { 1 } {
                if args.has(Convention::Discards) {
                    let (list, _) = self.record(args.frames - 1 - first, render(first), index == 1);
                    self.idle.extend((index % 2 == 0).then_some(list));
                    let list = self.list();
                    list.close();
                    self.idle.push(list);
                } else if args.has(Convention::Hoards) && first == 4 {
                    kept.push(self.record(first, render(first), false));
                }
            }
            let mut order = numbers.to_vec();
            if args.has(Convention::Swapped) && first > 0 {
                order.reverse();
            }
            let on_a_thread = |number| {
                std::thread::scope(|scope| {
                    scope.spawn(|| (number, self.record(number, render(number), number == 0))).join().unwrap()
                })
            };
            let mut recorded = Vec::from_iter(order.into_iter().map(on_a_thread));
            recorded.sort_by_key(|list| list.0);
            recorded.iter().for_each(|(_, (list, _))| self.submit(list));
            self.gpu.wait();
            for (number, (list, output)) in recorded {
                list.check();
                let shown = self.views.last().unwrap().shown(&output, number.saturating_sub(args.lag));
                let mut bytes = vec![0; shown.texels.len() * Format::Rgba32.bytes()];
                shown.encode(&mut bytes, shown.size[0] as usize * Format::Rgba32.bytes(), Format::Rgba32);
                args.save.iter().for_each(|folder| std::fs::write(folder.join(number.to_string()), &bytes).unwrap());
                self.idle.push(list);
            }
        }
    }

    /// The inputs stay as the warm-up left them, so that the evaluations follow closely.
    fn time(&mut self) {
        let (mut gpu_us, mut cpu_us) = (Vec::new(), Vec::new());
        for _ in 0..TIMED_FRAMES / 8 {
            let list = self.list();
            for stamp in 0..8 {
                list.stamp(2 * stamp);
                let started = Instant::now();
                assert_eq!(self.views[0].evaluate(&list), SUCCESS);
                cpu_us.push(started.elapsed().as_secs_f64() * 1e6);
                list.stamp(2 * stamp + 1);
            }
            list.close();
            self.submit(&list);
            self.gpu.wait();
            gpu_us.extend(list.stamps_us(16).chunks(2).map(|pair| pair[1] - pair[0]));
            self.idle.push(list);
        }
        let [gpu, cpu] =
            [gpu_us, cpu_us].map(|mut all| *all.select_nth_unstable_by(TIMED_FRAMES as usize / 2, f64::total_cmp).1);
        println!("an evaluation takes {gpu:.1} µs of GPU time and {cpu:.1} µs of CPU time");
    }
}

fn main() {
    let mut args = Args::parse();
    if args.has(Convention::OtherDrive) && cfg!(windows) {
        args.save = args.save.map(|folder| std::path::absolute(folder).unwrap());
        std::env::set_current_dir(r"C:\windows").unwrap();
    }
    let args = &args;
    let (ngx, gpu) = (Ngx::load(&args.library), Gpu::new(&args.conventions));
    if args.has(Convention::Misuse) {
        misuse::before_initialising(&ngx, &gpu);
    }
    let (name, arguments) = &gpu.initialisers()[0];
    ngx.must(name, arguments);
    if let Some(mode) = args.mode {
        assert_eq!(ngx.parameters("GetCapabilityParameters").optimal_size(args.output, mode), Some(args.render[0]));
    }
    let views = (0..=u32::from(args.has(Convention::TwoViews))).map(|_| View::new(args, &ngx, &gpu)).collect();
    let (mut game, mut list) = (Game { args, gpu: &gpu, views, idle: Vec::new() }, List::new(&gpu));
    game.views.iter_mut().for_each(|view| view.create(&list));
    if args.has(Convention::Misuse) {
        misuse::check(&ngx, &mut game.views[0], &mut list, args.render[0]);
    }
    list.close();
    gpu.submit(&list, false);
    gpu.wait();
    drop(list);

    args.until.iter().for_each(|words| game.warm_up(words));
    #[cfg(windows)]
    gpu.is_warm.store(true, std::sync::atomic::Ordering::Relaxed);
    if args.time {
        game.time()
    } else {
        game.play()
    }

    if !args.has(Convention::Untidy) {
        game.views.iter().for_each(|view| ngx.must("ReleaseFeature", &[view.handle]));
        ngx.must("Shutdown1", &[gpu.raw()]);
    }
    drop(game);
    drop((gpu, ngx));
    if !args.has(Convention::Untidy) || cfg!(not(windows)) {
        assert_eq!(
            Vec::from_iter(api::thread_names().into_iter().filter(|name| name.starts_with("planelink"))),
            [""; 0]
        );
    }
}
