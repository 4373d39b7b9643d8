//! A network that has been read, and its compiling.

use std::{
    collections::{HashMap, hash_map::Entry},
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock, PoisonError},
};

use anyhow::{Context as _, Result, anyhow, ensure};
use num_integer::Integer;

use crate::{
    Frame, Plan, PlanePort, Precision, Settings, Target, ValuePort,
    expr::Expr,
    glsl::Context,
    interface::Interface,
    interpret::Rounding,
    limits,
    onnx::File,
    operators,
    picture::{Fit, Program, Recipe},
    plan::{Builder, place_tensors},
    precision, reach,
    schedule::Schedule,
    sizing::Sizing,
    tiles::{self, Cut},
};

/// Expressions are walked by recursion, and a game's threads can have small stacks.
const STACK_BYTES: usize = 256 << 20;
/// The side of the picture on which a network is tried, and that for a network which would take too long on it.
const TRIAL_SIDES: [u32; 2] = [32, 16];
/// The steps of a trial that takes about a second, and those of one that is too long to make.
const TRIAL_STEPS: [f64; 2] = [2e9, 6e10];
/// The side of the frame on which a margin is worked out.
const REACH_SIDE: i64 = 3072;

/// An ONNX file that has been read and checked.
pub struct Network {
    file: File,
    interface: Interface,
    sizing: Sizing,
    /// The margin if it has one, and the multiple at which tiles start.
    reach: OnceLock<(Option<i64>, i64)>,
    /// What trials have found, for some settings and a way to round sums.
    trials: Mutex<Vec<Trial>>,
}

type Trial = ((Settings, Option<usize>), Precision);
type Scheduled = (Schedule, Program);

fn with_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .name("planelink-onnx".into())
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, work)?;
        thread.join().unwrap_or_else(|_| Err(anyhow!("the network compiler failed on it; please report this")))
    })
}

impl Network {
    /// Reads a file's bytes. Weights that lie in other files must lie within `folder`.
    pub fn read(bytes: Vec<u8>, folder: Option<&Path>) -> Result<Self> {
        with_stack(|| {
            let file = File::read(bytes, folder)?;
            operators::check(&file)?;
            let mut first_error = None;
            for mut interface in Interface::candidates(&file)? {
                match Sizing::of(&file, &interface) {
                    Ok(sizing) => {
                        interface
                            .outputs
                            .iter_mut()
                            .zip(&sizing.channels)
                            .for_each(|((_, port), channels)| port.channels = *channels);
                        return Ok(Self { file, interface, sizing, reach: OnceLock::new(), trials: Mutex::default() });
                    }
                    Err(error) => first_error = first_error.or(Some(error)),
                }
            }
            Err(first_error.context("it has no input")?)
        })
    }

    /// The program that wrote the file.
    pub fn made_with(&self) -> &str {
        &self.file.made_with
    }

    /// The other files that its weights were read from.
    pub fn weight_files(&self) -> &[PathBuf] {
        &self.file.weight_files
    }

    /// The planes that it reads.
    pub fn inputs(&self) -> &[PlanePort] {
        &self.interface.inputs
    }

    /// The planes that it writes.
    pub fn outputs(&self) -> impl Iterator<Item = &PlanePort> {
        self.interface.outputs.iter().map(|(_, port)| port)
    }

    /// The values that it takes with each frame.
    pub fn values(&self) -> &[ValuePort] {
        &self.interface.values
    }

    /// Whether it carries anything from frame to frame.
    pub fn has_state(&self) -> bool {
        !self.interface.states.is_empty()
    }

    /// How many times as wide its first output is as its first input. It is 0 for an output of one size.
    pub fn scale(&self) -> f64 {
        self.sizing.scales[0][0][0] as f64 / self.sizing.scales[0][0][1] as f64
    }

    /// The size that it was exported with, if that is known.
    pub fn example_size(&self) -> Option<[u32; 2]> {
        self.interface.inputs[0].example.map(|size| size.map(|side| side as u32))
    }

    /// The size to which a frame is resampled, if the graph takes no other.
    pub fn only_size(&self) -> Option<[u32; 2]> {
        if let Fit::Scaled(size) = self.sizing.fit { Some(size.map(|side| side as u32)) } else { None }
    }

    /// A frame is padded to a multiple of this.
    pub fn multiple(&self) -> u32 {
        if let Fit::Padded { multiple, .. } = self.sizing.fit { multiple as u32 } else { 1 }
    }

    /// How far it sees, in pixels of its first input. There is none if it sees the whole picture.
    pub fn margin(&self) -> Option<u32> {
        self.reach().0.map(|margin| margin as u32)
    }

    fn reach(&self) -> (Option<i64>, i64) {
        *self.reach.get_or_init(|| {
            let find = || {
                let side = (REACH_SIDE as u32).next_multiple_of(self.multiple());
                let frame = Frame { size: [side; 2], has_alpha: true, ..Frame::default() };
                let (program, size) = (self.program(&Settings::default(), &frame)?, [side.into(); 2]);
                let margin = reach::margin(&program, &self.interface, &self.sizing.scales, size);
                Ok((margin.filter(|_| self.only_size().is_none()), reach::alignment(&program, size)))
            };
            with_stack(find).unwrap_or((None, 64))
        })
    }

    /// The width and height of each input and then of each output, for a frame whose first input has this size.
    pub fn plane_sizes(&self, size: [u32; 2]) -> Result<Vec<[u32; 2]>> {
        with_stack(|| {
            let program = self.program(&Settings::default(), &Frame { size, ..Frame::default() })?;
            let inputs = self
                .inputs()
                .iter()
                .map(|port| self.interface.following(port.example, &size.map(|side| Expr::from(i64::from(side)))));
            let outputs = program.outputs.iter().map(|output| [output.shape[1].clone(), output.shape[0].clone()]);
            Ok(inputs.chain(outputs).map(|size| size.map(|side| side.now() as u32)).collect())
        })
    }

    /// A frame that is too small for the network's windows is padded until it will do.
    fn program(&self, settings: &Settings, frame: &Frame) -> Result<Program> {
        ensure!(
            frame.size.iter().all(|side| (1..=limits::SIDE).contains(&i64::from(*side))),
            "a frame has sides of 1 to {}",
            limits::SIDE
        );
        let recipe = Recipe {
            file: &self.file,
            interface: &self.interface,
            settings,
            frame,
            fit: self.sizing.fit,
            scales: &self.sizing.scales,
        };
        recipe.program().or_else(|error| {
            let Fit::Padded { multiple, .. } = self.sizing.fit else { return Err(error) };
            let shortest = i64::from(frame.size[0].min(frame.size[1]));
            let larger =
                [1, 2, 4, 8, 16, 32, 64, 128, 256].map(|side: i64| Integer::next_multiple_of(&side, &multiple));
            let padded = |least| Recipe { fit: Fit::Padded { multiple, least }, ..recipe }.program().ok();
            larger.into_iter().filter(|least| *least > shortest).find_map(padded).ok_or(error)
        })
    }

    /// Checks the result's range, and finds the first precision that is near enough to floats.
    ///
    /// `half_sums` has the terms after which a sum in halves is rounded, if halves can be used at all.
    fn try_out(&self, settings: &Settings, half_sums: Option<usize>) -> Result<Precision> {
        let key = (settings.clone(), half_sums);
        let mut trials = self.trials.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, found)) = trials.iter().find(|(known, _)| *known == key) {
            return Ok(*found);
        }
        let at = |side: u32| {
            self.program(settings, &Frame { size: self.only_size().unwrap_or([side; 2]), ..Frame::default() })
        };
        let mut program = at(TRIAL_SIDES[0])?;
        if precision::steps(&program) > TRIAL_STEPS[0] {
            program = at(TRIAL_SIDES[1])?;
        }
        if precision::steps(&program) > TRIAL_STEPS[1] || self.interface.is_raw && half_sums.is_none() {
            return Ok(Precision::Float);
        }
        let wanted = precision::run(&program, &self.interface, Rounding::default()).unwrap_or_default();
        let [black, white] = self.interface.range(settings, 1);
        if let Some(first) = wanted.first().filter(|_| !self.interface.is_raw) {
            precision::check_range(first, [black, white])?;
        }
        let will_do = |(_, sums_every): &(Precision, Option<usize>)| {
            let found = precision::run(&program, &self.interface, Rounding { factors: true, sums_every: *sums_every });
            let ranges = [white - black].into_iter().chain(std::iter::repeat(1.0));
            found.is_some_and(|found| {
                wanted
                    .iter()
                    .zip(found)
                    .zip(ranges)
                    .all(|((wanted, found), range)| precision::agree(wanted, &found, range))
            })
        };
        let ladder =
            [(Precision::Half, half_sums), (Precision::Mixed, None)].into_iter().filter(|_| half_sums.is_some());
        let found = ladder.into_iter().find(will_do).map_or(Precision::Float, |(precision, _)| precision);
        trials.push((key, found));
        Ok(found)
    }

    /// Compiles it. The plan's shaders depend on the frame's size only where the graph itself does.
    pub fn compile(&self, target: &Target, settings: &Settings, frame: &Frame) -> Result<Plan> {
        with_stack(|| {
            let wants_matrices = settings.matrices.unwrap_or(!target.is_cpu);
            let matrices = target.matrices.as_ref().filter(|_| wants_matrices && target.has_halves);
            let tries_halves =
                target.has_halves && settings.precision.is_none() && (!target.is_cpu || matrices.is_some());
            let found =
                self.try_out(settings, tries_halves.then(|| matrices.map_or(2, |matrices| matrices.inputs.width())))?;
            let precision = settings.precision.filter(|_| target.has_halves).unwrap_or(found);
            let matrices = matrices.filter(|matrices| {
                precision == Precision::Half || precision == Precision::Mixed && matrices.sums[1].is_some()
            });
            let scheduled = |size: [i64; 2]| {
                let program = self.program(settings, &Frame { size: size.map(|side| side as u32), ..frame.clone() })?;
                let mut schedule = Schedule::new(&program, precision != Precision::Float);
                if matrices.is_some_and(|matrices| matrices.inputs.share() == 4) {
                    schedule.bundle();
                }
                Ok((schedule, program))
            };
            let (size, mut builder) = (frame.size.map(i64::from), Builder::default());
            let write = |builder: &mut Builder, (schedule, program): &Scheduled| {
                let context = Context {
                    program,
                    interface: &self.interface,
                    layouts: &schedule.layouts,
                    precision,
                    matrices,
                    is_cpu: target.is_cpu,
                };
                builder.write(&context, schedule)
            };
            let ratio = |port: &PlanePort| {
                [0, 1].map(
                    |axis| if port.example == Some([1; 2]) { [0, 1] } else { self.interface.ratio(port.example, axis) },
                )
            };
            let ratios = [&Vec::from_iter(self.inputs().iter().map(ratio))[..], &self.sizing.scales];
            let (mut least_size, mut tiles) = (frame.size, 1);
            match self.cut(target, settings, frame, &scheduled)? {
                Ok(whole) => {
                    let kernels = write(&mut builder, &whole)?;
                    builder.add_tile(&kernels, None, ratios)?;
                    least_size = whole.1.graph.least_frame(size).map(|side| side as u32);
                }
                Err([across, down]) => {
                    let mut written = HashMap::new();
                    for tile in down.iter().flat_map(|down| across.iter().map(|across| [*across, *down])) {
                        let kernels = match written.entry(tile.map(|cut| cut.size)) {
                            Entry::Occupied(known) => known.into_mut(),
                            Entry::Vacant(new) => {
                                new.insert(write(&mut builder, &scheduled(tile.map(|cut| cut.size))?)?)
                            }
                        };
                        builder.add_tile(kernels, Some(tile), ratios)?;
                    }
                    tiles = across.len() * down.len();
                }
            }
            let plan = builder.finish(precision, matrices.is_some(), least_size, tiles);
            let largest = plan.buffers.iter().map(|buffer| buffer.bytes).max().unwrap_or(0);
            ensure!(
                largest <= target.storage_bytes,
                "it needs a buffer of {} MiB, and this device's have at most {}",
                largest >> 20,
                target.storage_bytes >> 20
            );
            Ok(plan)
        })
    }

    /// The whole frame if that fits the memory, and otherwise its tiles across and down.
    fn cut(
        &self,
        target: &Target,
        settings: &Settings,
        frame: &Frame,
        scheduled: &dyn Fn([i64; 2]) -> Result<Scheduled>,
    ) -> Result<Result<Scheduled, [Vec<Cut>; 2]>> {
        let fits = |(schedule, program): &Scheduled, most: u64| {
            let (sizes, _) = place_tensors(program, schedule);
            let can_index = program.graph.tensors().iter().all(|tensor| tensor.elements() <= limits::ELEMENTS);
            can_index
                && sizes.iter().sum::<u64>() <= most
                && sizes.iter().all(|bytes| *bytes <= target.storage_bytes.min(1 << 31))
        };
        // The game has first call on the memory.
        let (usual, size) =
            (settings.memory_bytes.unwrap_or((target.memory_bytes / 4).min(4 << 30)), frame.size.map(i64::from));
        let whole = scheduled(size);
        if whole.as_ref().is_ok_and(|whole| fits(whole, usual)) {
            return whole.map(Ok);
        }
        let (reach, alignment) = self.reach();
        let given = settings.margin.or(self.interface.exported.margin).map(i64::from);
        let can_cut = !self.has_state() && !frame.is_in_place && self.only_size().is_none();
        let Some(margin) = given.max(reach).filter(|_| can_cut) else {
            let why = if can_cut {
                "sees the whole picture; --set margin=N would run it in tiles that overlap by N pixels"
            } else {
                "cannot run in tiles"
            };
            let whole = whole?;
            ensure!(
                fits(&whole, settings.memory_bytes.unwrap_or(target.memory_bytes / 4 * 3)),
                "the frame needs too much memory, and the network {why}"
            );
            return Ok(Ok(whole));
        };
        let alignment = alignment.lcm(&self.multiple().into());
        let (margin, mut counts) = (Integer::next_multiple_of(&margin, &alignment), [1i64; 2]);
        loop {
            let steps = [0, 1]
                .map(|axis| Integer::next_multiple_of(&Integer::div_ceil(&size[axis], &counts[axis]), &alignment));
            let cuts = [0, 1].map(|axis| tiles::cuts(size[axis], steps[axis], margin));
            let largest = scheduled(cuts.each_ref().map(|cuts| cuts.iter().map(|cut| cut.size).max().unwrap_or(1)));
            if largest.as_ref().is_ok_and(|largest| fits(largest, usual)) {
                return Ok(Err(cuts));
            }
            let axis = usize::from(steps[1] >= steps[0]);
            if steps[axis] <= alignment.max(8) {
                return Err(largest.err().unwrap_or(anyhow!("even its smallest tile needs over {} MiB", usual >> 20)));
            }
            counts[axis] += 1 + counts[axis] / 4;
        }
    }
}

impl std::fmt::Debug for Network {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Network").field("nodes", &self.file.body.nodes.len()).finish_non_exhaustive()
    }
}
