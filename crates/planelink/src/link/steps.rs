//! Checks a program's fills and copies, and turns them into the library's own kernels or shaders.
//!
//! They are not transfer commands, because a barrier that names the transfer stage doubles the cost of a launch.

use super::{Link, shader_steps};
use crate::{
    Argument, Builds, Compute, Dispatch, Error, Launch, Module, Plane, Result, ScratchRange, Step,
    compute::cpu,
    plan::{ArgumentKind, Check, MOST_VALUE_BYTES, PlaceKind, StepKind},
};

static BYTES: Builds = crate::include_builds!("../../kernels", "bytes");
static TEXELS: Builds = crate::include_builds!("../../kernels", "texels");

/// As in bytes.cu: what one thread moves.
const CHUNK_BYTES: u64 = 16;
const BLOCK_THREADS: u32 = 256;
/// A thread's place in the grid is an `int`.
const MOST_BYTES: u64 = 16 << 30;

/// A program as launches and dispatches alone.
#[derive(Default)]
pub(super) struct Lowered {
    pub launches: Vec<Launch>,
    /// Each with the number of launches that come before it.
    pub dispatches: Vec<(usize, Dispatch)>,
    pub checks: Vec<Check<Plane>>,
    /// Its launches run on the CPU.
    pub on_cpu: bool,
}

pub(super) fn lower(link: &Link, steps: impl IntoIterator<Item = Step>) -> Result<Lowered> {
    let steps = Vec::from_iter(steps);
    let is_for_cpu = |step: &Step| matches!(&step.0, StepKind::Launch(launch) if launch.module.is_for_cpu());
    let has = |kind: fn(&StepKind) -> bool| steps.iter().any(|step| kind(&step.0));
    // Only shaders can keep to an inline route that is forced where kernels cannot take it.
    let is_beyond_kernels = link.forced_route().is_some_and(|route| link.allows(route).is_err());
    let has_shaders = has(|step| matches!(step, StepKind::Dispatch(_)))
        || is_beyond_kernels && !has(|step| matches!(step, StepKind::Launch(_)));
    let on_cpu = link.compute() == Compute::Cpu || steps.iter().any(is_for_cpu);
    let lowered = Lowered { on_cpu, ..Lowered::default() };
    let mut lowering = Lowering { link, has_shaders, modules: [None, None], lowered };
    for (index, Step(step)) in steps.into_iter().enumerate() {
        lowering.add(step).map_err(|error| error.during(format_args!("step {index}")))?;
    }
    Ok(lowering.lowered)
}

struct Lowering<'a> {
    link: &'a Link,
    /// Then the fills and copies are shaders too, so that the program needs no compute driver.
    has_shaders: bool,
    /// For bytes and for texels, each read on first use.
    modules: [Option<Module>; 2],
    lowered: Lowered,
}

impl Lowering<'_> {
    fn add(&mut self, step: StepKind) -> Result<()> {
        match step {
            StepKind::Launch(launch) => self.launched([launch]),
            StepKind::Dispatch(dispatch) => self.dispatched([dispatch]),
            StepKind::Fill(to, pattern) => self.fill(to, pattern)?,
            StepKind::Copy(PlaceKind::Scratch(from), PlaceKind::Scratch(to)) => self.copy_bytes(from, to)?,
            StepKind::Store(name, to) => self.store(name, to)?,
            StepKind::Between(plane, sizes) => self.lowered.checks.push(Check::Between(plane, sizes)),
            StepKind::Clear(plane, colour) => self.clear(self.written(plane)?, colour)?,
            StepKind::Copy(PlaceKind::Plane(from), PlaceKind::Plane(to)) => {
                self.copy_texels(from, self.written(to)?)?
            }
            StepKind::Copy(PlaceKind::Plane(from), PlaceKind::Scratch(to)) => self.copy_dense(from, to, true)?,
            StepKind::Copy(PlaceKind::Scratch(from), PlaceKind::Plane(to)) => {
                self.copy_dense(self.written(to)?, from, false)?
            }
        }
        Ok(())
    }

    fn launched(&mut self, launches: impl IntoIterator<Item = Launch>) {
        self.lowered.launches.extend(launches);
    }

    fn dispatched(&mut self, dispatches: impl IntoIterator<Item = Dispatch>) {
        let before = self.lowered.launches.len();
        self.lowered.dispatches.extend(dispatches.into_iter().map(|dispatch| (before, dispatch)));
    }

    fn fill(&mut self, to: ScratchRange, pattern: u32) -> Result<()> {
        let bytes = movable(&to)?;
        if self.has_shaders {
            self.dispatched(shader_steps::fill(&to, pattern)?);
        } else {
            let launch = self.over_bytes("fill_bytes", bytes)?;
            self.launched(launch.map(|launch| launch.argument(to).value(bytes).value(pattern)));
        }
        Ok(())
    }

    fn copy_bytes(&mut self, from: ScratchRange, to: ScratchRange) -> Result<()> {
        let (bytes, room) = (movable(&from)?, to.bytes()?);
        if bytes != room {
            return Err(Error::invalid(format!("it copies {bytes} bytes to a range of {room}")));
        }
        if from.overlaps(&to) {
            return Err(Error::invalid("it copies between ranges that overlap"));
        }
        if self.has_shaders {
            self.dispatched(shader_steps::copy_bytes(&from, &to)?);
        } else {
            let launch = self.over_bytes("copy_bytes", bytes)?;
            self.launched(launch.map(|launch| launch.argument(from).argument(to).value(bytes)));
        }
        Ok(())
    }

    fn store(&mut self, name: String, to: ScratchRange) -> Result<()> {
        let bytes = self.link.values.value(&name)?.bytes().len();
        if to.bytes()? != bytes as u64 || !to.start.is_multiple_of(4) {
            return Err(Error::invalid(format!(
                "value \"{name}\" needs a range of {bytes} bytes, from a multiple of 4"
            )));
        }
        if self.has_shaders {
            self.dispatched([shader_steps::store(name, &to)?]);
            return Ok(());
        }
        let mut launch =
            self.launch(false, "store_words")?.block([32, 1, 1]).argument(to).argument(Argument::frame_value(name));
        if bytes < MOST_VALUE_BYTES {
            launch = launch.argument(Argument::bytes(&[0; MOST_VALUE_BYTES][bytes..], 4));
        }
        self.launched([launch.value(bytes as u32 / 4)]);
        Ok(())
    }

    fn clear(&mut self, plane: Plane, colour: [f32; 4]) -> Result<()> {
        let mut texel = [0; 16];
        self.link.plane_format(plane)?.encode(colour, &mut texel);
        if self.has_shaders {
            self.dispatched([shader_steps::clear(plane, texel)?]);
        } else {
            let launch = self.launch(true, "fill_texels")?.over(plane).argument(plane);
            self.launched([launch.argument(Argument::bytes(&texel, 4))]);
        }
        Ok(())
    }

    fn copy_texels(&mut self, from: Plane, to: Plane) -> Result<()> {
        if from == to {
            return Err(Error::invalid("it copies a plane to itself"));
        }
        self.lowered.checks.push(Check::SameSize(from, to));
        if self.has_shaders {
            self.dispatched([shader_steps::copy_texels(from, to)?]);
        } else {
            let launch = self.launch(true, "copy_texels")?;
            self.launched([launch.over(to).argument(from).argument(to)]);
        }
        Ok(())
    }

    fn copy_dense(&mut self, plane: Plane, range: ScratchRange, to_scratch: bool) -> Result<()> {
        if !range.start.is_multiple_of(CHUNK_BYTES) {
            return Err(Error::invalid(format!("a plane lies in scratch from a multiple of 16, not {}", range.start)));
        }
        let mut room = range.bytes()?;
        if self.has_shaders {
            let (texel_bytes, most) =
                (self.link.plane_format(plane)?.texel_bytes(), self.link.shader_support()?.storage_bytes);
            let (dispatch, reached) = shader_steps::copy_dense(plane, &range, texel_bytes, (to_scratch, most))?;
            self.dispatched([dispatch]);
            room = reached;
        } else {
            let mut ends = [plane.into(), Argument(ArgumentKind::Dense(range, plane))];
            ends.rotate_left(usize::from(!to_scratch));
            let launch = self.launch(true, "copy_texels")?.over(plane);
            self.launched([ends.into_iter().fold(launch, Launch::argument)]);
        }
        self.lowered.checks.push(Check::FitsIn(plane, room));
        Ok(())
    }

    fn launch(&mut self, on_texels: bool, entry: &str) -> Result<Launch> {
        let module = match (&mut self.modules[usize::from(on_texels)], self.lowered.on_cpu) {
            (Some(module), _) => module,
            (none, true) => none.insert(cpu::step_kernels()),
            (none, false) => none.insert(self.link.module(if on_texels { &TEXELS } else { &BYTES })?),
        };
        Ok(Launch::new(module, entry))
    }

    /// `None` if there is nothing to do.
    fn over_bytes(&mut self, entry: &str, bytes: u64) -> Result<Option<Launch>> {
        // A range that is not aligned reaches into one more chunk.
        let blocks = (bytes.div_ceil(CHUNK_BYTES) + 1).div_ceil(BLOCK_THREADS.into()) as u32;
        let launch = self.launch(false, entry)?.grid([blocks, 1, 1]).block([BLOCK_THREADS, 1, 1]);
        Ok((bytes > 0).then_some(launch))
    }

    fn written(&self, plane: Plane) -> Result<Plane> {
        let state = self.link.planes.get(plane)?;
        let read_only = || Error::invalid(format!("it writes plane \"{}\", which is an input", state.name));
        state.shape.access.writes().then_some(plane).ok_or_else(read_only)
    }
}

fn movable(range: &ScratchRange) -> Result<u64> {
    match range.bytes()? {
        bytes @ ..=MOST_BYTES => Ok(bytes),
        bytes => Err(Error::invalid(format!("a fill or a copy has at most {MOST_BYTES} bytes, not {bytes}"))),
    }
}
