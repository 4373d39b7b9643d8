//! Runs captured launches again, and compares them with what was recorded.

mod gpu;
mod kernel;
mod place;
mod runs;
mod scene;
mod space;

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::PathBuf;

use planelink_driver::{Api, Code, Function, Module, Survey};
use serde::Serialize;

use crate::error::refused;
use crate::format::Writer;
use crate::model::{api_name, printable};
use crate::{Blob, Buffer, BufferDifference, Capture, Comparison, Error, Launch, Output, Result, Summary, module};
use gpu::Gpu;
pub use gpu::Machine;
use place::Place;
use runs::Runs;
use scene::Scene;
use space::{Space, Wanted};

const MOST_LOADED_MODULES: usize = 8;

/// What to replay, and how.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReplayOptions {
    /// The driver and compute device.
    pub machine: Machine,
    /// The index of one launch; all of them if none.
    pub launch: Option<u64>,
    /// A module whose kernels run in place of the captured ones with the same names. `.cu` or `.hip` source is compiled.
    pub module: Option<PathBuf>,
    /// The name and the text of each header that such source can include, besides those that lie beside it.
    pub headers: Vec<(String, String)>,
    /// The kernel of that module to run, whatever the captured one is called.
    pub entry: Option<String>,
    /// How many times to run each launch. Zero means once.
    pub repeat: u32,
    /// Puts memory at new addresses even where the old ones are free.
    pub relocate: bool,
    /// How to compare with the recording.
    pub comparison: Comparison,
    /// Where to write a capture with the outputs of each launch's first run.
    pub output: Option<Output>,
}

/// How a replayed launch turned out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// Every run agreed with the recording.
    Same,
    /// The runs agreed with each other and not with the recording.
    Different,
    /// Some run disagreed with the recording, and the runs disagreed with each other.
    NotDeterministic,
    /// It ran, but the capture has no outputs to compare with, or the module lacks a variable that is one of them.
    Unchecked,
    /// It could not be run.
    Failed,
}

/// The report on one launch.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Replayed {
    /// Its index in the capture.
    pub launch: u64,
    /// Its kernel's name.
    pub kernel: String,
    /// The back end that it ran on: `cuda`, `hip` or `zluda`.
    pub compute: String,
    /// The name of the compute device.
    pub compute_device: String,
    /// How it turned out.
    pub verdict: Verdict,
    /// Why it failed.
    pub error: Option<String>,
    /// Whether the replacement module's kernel ran.
    pub replaced: bool,
    /// How many allocations are not at their old addresses, so that pointers to them were rewritten.
    pub relocated: usize,
    /// The GPU time of each run, in microseconds.
    pub times_us: Vec<f64>,
    /// How many runs agreed with the recording.
    pub matching_runs: u32,
    /// How many different results the runs gave, bit for bit.
    pub distinct_results: u32,
    /// The buffers that differ, in the first run that disagreed.
    pub buffers: Vec<BufferDifference>,
    /// What is missing or was assumed.
    pub notes: Vec<String>,
}

/// Replays launches, each from its own recorded inputs, and hands over a report as each ends. A launch that fails is
/// reported, and the rest go on unless it has spoilt the context.
///
/// # Safety
/// This runs the capture's code on the GPU, within this process: the capture and any replacement module must be
/// trusted as a program is. So must the library that [`Machine::driver`] names, which is loaded.
pub unsafe fn replay(
    capture: &Capture,
    options: &ReplayOptions,
    mut report: impl FnMut(Replayed) -> ControlFlow<()>,
) -> Result<()> {
    let launches = || -> Box<dyn Iterator<Item = (u64, Result<Launch>)>> {
        match options.launch {
            Some(index) => Box::new([(index, capture.launch(index))].into_iter()),
            None => Box::new((0..).zip(capture.launches())),
        }
    };
    let source = options.module.as_deref().filter(|path| module::is_source(path));
    let replacement = options.module.as_deref().filter(|_| source.is_none()).map(module::read).transpose()?;
    let (mut wanted, mut usual, mut replaces, mut any) = (Wanted::default(), None, false, false);
    let entries = replacement.as_ref().and_then(Code::entries);
    for (_, launch) in launches() {
        // Damage further on is reported when it is reached.
        let launch = match launch {
            Err(_) if any => break,
            launch => launch?,
        };
        (any, usual) = (true, usual.or(launch.runnable().ok()));
        replaces |= entries.as_ref().is_none_or(|all| all.contains(options.entry.as_ref().unwrap_or(&launch.kernel)));
        if !options.relocate {
            wanted.add(&launch);
        }
    }
    if !any {
        return Err(refused!("{} holds no launches", capture.path().display()));
    }
    let usual = replacement.as_ref().map(module::api).or(usual).unwrap_or(Api::Cuda);
    let useless = || refused!("the replacement module has none of the kernels to be replayed");
    if !replaces {
        return Err(useless());
    }
    let writer = options.output.as_ref().map(Writer::create).transpose()?;

    // SAFETY: by the caller.
    let context = unsafe { options.machine.open(usual) }?;
    let _current = context.enter()?;
    let gpu = Gpu::new(&context)?;
    let space = Space::reserve(&gpu, wanted);
    let replacement = source.map(|path| module::compile(path, &options.headers, &context)).transpose()?.or(replacement);
    let replacement = replacement.map(|code| Ok::<_, Error>((Module::load(&context, &code)?, code))).transpose()?;
    let mut replayer = Replayer { gpu: &gpu, space: &space, capture, options, replacement, loaded: Vec::new(), writer };

    let (mut replaced, mut ending) = (false, Ok(()));
    for (index, launch) in launches() {
        let launch = match launch {
            Ok(launch) => launch,
            Err(error) => {
                ending = Err(error);
                break;
            }
        };
        // SAFETY: by the caller.
        let (replayed, spoilt) = unsafe { replayer.one(index, &launch) }?;
        replaced |= replayed.replaced;
        if report(replayed).is_break() {
            break;
        }
        if spoilt && options.launch.is_none() {
            ending = Err(refused!("launch {index} spoilt the context; any later ones can be replayed one at a time"));
            break;
        }
    }
    let stopped = ending.as_ref().err().map(|error| printable(error.to_string().as_bytes()));
    replayer.writer.map_or(Ok(()), |writer| writer.finish(&mut Summary { stopped, ..Summary::default() }))?;
    ending?;
    if options.module.is_some() && !replaced { Err(useless()) } else { Ok(()) }
}

struct Replayer<'a> {
    gpu: &'a Gpu,
    space: &'a Space<'a>,
    capture: &'a Capture,
    options: &'a ReplayOptions,
    replacement: Option<(Module, Code)>,
    loaded: Vec<(Blob, Module)>,
    writer: Option<Writer>,
}

impl Replayer<'_> {
    /// Gives the report, and whether the context is spoilt. Trouble with a file ends the whole replay.
    unsafe fn one(&mut self, index: u64, launch: &Launch) -> Result<(Replayed, bool)> {
        let mut replayed = Replayed {
            launch: index,
            kernel: launch.kernel.clone(),
            compute: self.gpu.api().to_string(),
            compute_device: printable(self.gpu.context.device().name.as_bytes()),
            verdict: Verdict::Failed,
            error: None,
            replaced: false,
            relocated: 0,
            times_us: Vec::new(),
            matching_runs: 0,
            distinct_results: 0,
            buffers: Vec::new(),
            notes: launch.notes.clone(),
        };
        replayed.notes.extend(launch.failure.iter().map(|failure| format!("when it was captured, {failure}")));
        let mut outputs = Vec::new();
        // SAFETY: by the caller.
        let spoilt = match unsafe { self.run(launch, &mut replayed, &mut outputs) } {
            Ok(()) => false,
            Err(error @ (Error::Driver(_) | Error::Refused(_))) => {
                replayed.error = Some(printable(error.to_string().as_bytes()));
                matches!(error, Error::Driver(error) if error.is_fatal())
            }
            Err(error) => return Err(error),
        };
        let is_unexplained = matches!(replayed.verdict, Verdict::Different | Verdict::Failed);
        if is_unexplained && self.capture.module(launch).is_ok_and(|image| Survey::uses_function_pointers(&image)) {
            let cause = "its module uses pointers to device functions, which point elsewhere each time it is loaded; \
                 a launch that reads or stores one cannot replay the same";
            replayed.notes.push(cause.into());
        }
        self.store(launch, &replayed, outputs)?;
        Ok((replayed, spoilt))
    }

    fn function(&mut self, launch: &Launch, replayed: &mut Replayed) -> Result<(Module, Function)> {
        if let Some((module, _)) = &self.replacement {
            match module.function(self.options.entry.as_ref().unwrap_or(&launch.kernel)) {
                Err(error) if error.code() == Some(planelink_driver::raw::ERROR_NOT_FOUND) => {}
                function => {
                    replayed.replaced = true;
                    return Ok((module.clone(), function?));
                }
            }
        }
        let module = match self.loaded.iter().position(|known| known.0 == launch.module) {
            Some(place) => self.loaded.remove(place).1,
            None => Module::load(&self.gpu.context, &Code::new(&self.capture.module(launch)?)?)?,
        };
        self.loaded.insert(0, (launch.module.clone(), module.clone()));
        self.loaded.truncate(MOST_LOADED_MODULES);
        Ok((module.clone(), module.function(&launch.kernel)?))
    }

    unsafe fn run(&mut self, launch: &Launch, replayed: &mut Replayed, outputs: &mut Vec<Option<Blob>>) -> Result<()> {
        launch.runnable()?;
        let (module, function) = self.function(launch, replayed)?;
        let Self { gpu, capture, options, .. } = *self;
        kernel::configure(gpu, &function, launch);
        let scene = Scene::build(gpu, self.space, launch, &module)?;
        replayed.relocated = scene.relocated;
        replayed.notes.extend(scene.notes.iter().cloned());

        let mut runs = Runs { gpu, capture, launch, scene: &scene, rules: &options.comparison, chunks: Vec::new() };
        let (mut results, repeat) = (HashSet::new(), options.repeat.max(1));
        for run in 0..repeat {
            // SAFETY: by the caller.
            let outcome = unsafe { runs.once(&function, self.writer.as_mut().filter(|_| run == 0)) }?;
            replayed.times_us.push(outcome.time.as_nanos() as f64 / 1e3);
            results.insert(outcome.fingerprint);
            replayed.matching_runs += u32::from(outcome.differences.is_empty());
            if replayed.buffers.is_empty() {
                replayed.buffers = outcome.differences;
            }
            if run == 0 {
                *outputs = outcome.stored;
            }
        }
        replayed.distinct_results = results.len() as u32;
        let recorded = launch.failure.is_none()
            && (launch.buffers.is_empty() || launch.buffers.iter().any(|buffer| buffer.after.is_some()));
        // An output that was left out might have differed.
        let left_out =
            |(buffer, place): (&Buffer, _)| matches!(place, &Place::Absent) && buffer.changed() == Some(true);
        let recorded =
            recorded && !(replayed.buffers.is_empty() && launch.buffers.iter().zip(&scene.places).any(left_out));
        if !recorded {
            replayed.matching_runs = 0;
        }
        replayed.verdict = match results.len() {
            _ if replayed.matching_runs == repeat => Verdict::Same,
            2.. => Verdict::NotDeterministic,
            _ if recorded => Verdict::Different,
            _ => Verdict::Unchecked,
        };
        Ok(())
    }

    /// Writes the launch as it ran here, at its old addresses.
    fn store(&mut self, launch: &Launch, replayed: &Replayed, mut outputs: Vec<Option<Blob>>) -> Result<()> {
        let Some(writer) = &mut self.writer else { return Ok(()) };
        let mut copy = launch.clone();
        copy.compute_device = Some(replayed.compute_device.clone());
        copy.failure = replayed.error.clone();
        copy.module = match self.replacement.as_ref().filter(|_| replayed.replaced && self.options.entry.is_none()) {
            Some((_, code)) => {
                copy.api = api_name(self.gpu.api());
                writer.blob([Ok(code.bytes())])?
            }
            None => writer.blob(self.capture.read(&launch.module))?,
        };
        // The old name stays, so that `diff` can pair the two.
        if let Some(entry) = self.options.entry.as_ref().filter(|_| replayed.replaced) {
            copy.notes.push(format!("its outputs came from {} of another module", printable(entry.as_bytes())));
        }
        outputs.resize(copy.buffers.len(), None);
        for (buffer, after) in copy.buffers.iter_mut().zip(outputs) {
            buffer.before = buffer.before.as_ref().map(|before| writer.blob(self.capture.read(before))).transpose()?;
            buffer.after = after;
        }
        writer.launch(&copy)
    }
}
