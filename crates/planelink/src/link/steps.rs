//! Turns a program's fills and copies into launches of the library's own kernels.

use super::Link;
use crate::{
    Argument, Builds, Compute, Error, Launch, Module, Plane, Result, ScratchRange, Step,
    compute::cpu,
    plan::{ArgumentKind, Check, PlaceKind, StepKind},
};

static BYTES: Builds = crate::include_builds!("../../kernels", "bytes");
static TEXELS: Builds = crate::include_builds!("../../kernels", "texels");

/// As in bytes.cu: what one thread moves, and the size of `Words`.
const CHUNK_BYTES: u64 = 16;
const VALUE_BYTES: usize = 128;
const BLOCK_THREADS: u32 = 256;
/// A thread's place in the grid is an `int`.
const MOST_BYTES: u64 = 16 << 30;

/// A program as launches alone.
#[derive(Default)]
pub(super) struct Lowered {
    pub launches: Vec<Launch>,
    pub checks: Vec<Check<Plane>>,
    pub why_stream: Option<String>,
    pub on_cpu: bool,
}

pub(super) fn lower(link: &Link, steps: impl IntoIterator<Item = Step>) -> Result<Lowered> {
    let steps = Vec::from_iter(steps);
    let is_for_cpu = |step: &Step| matches!(&step.0, StepKind::Launch(launch) if launch.module.is_for_cpu());
    let on_cpu = link.compute() == Compute::Cpu || steps.iter().any(is_for_cpu);
    let mut lowering = Lowering { link, modules: [None, None], lowered: Lowered { on_cpu, ..Lowered::default() } };
    for (index, Step(step)) in steps.into_iter().enumerate() {
        let launch = lowering.launch_for(step).map_err(|error| error.during(format_args!("step {index}")))?;
        lowering.lowered.launches.extend(launch);
    }
    Ok(lowering.lowered)
}

struct Lowering<'a> {
    link: &'a Link,
    /// For bytes and for texels, each read on first use.
    modules: [Option<Module>; 2],
    lowered: Lowered,
}

impl Lowering<'_> {
    /// `None` for a step that has nothing to run.
    fn launch_for(&mut self, step: StepKind) -> Result<Option<Launch>> {
        Ok(match step {
            StepKind::Launch(launch) => Some(launch),
            StepKind::Fill(to, pattern) => {
                let bytes = to.bytes()?;
                self.over_bytes("fill_bytes", bytes)?.map(|launch| launch.argument(to).value(bytes).value(pattern))
            }
            StepKind::Copy(PlaceKind::Scratch(from), PlaceKind::Scratch(to)) => {
                let (bytes, room) = (from.bytes()?, to.bytes()?);
                if bytes != room {
                    return Err(Error::invalid(format!("it copies {bytes} bytes to a range of {room}")));
                }
                if from.overlaps(&to) {
                    return Err(Error::invalid("it copies between ranges that overlap"));
                }
                self.over_bytes("copy_bytes", bytes)?.map(|launch| launch.argument(from).argument(to).value(bytes))
            }
            StepKind::Store(name, to) => Some(self.store(name, to)?),
            StepKind::AtMost(plane, size) => {
                self.lowered.checks.push(Check::AtMost(plane, size));
                None
            }
            StepKind::PreferStream(reason) => {
                self.lowered.why_stream = Some(reason);
                None
            }
            StepKind::Clear(plane, colour) => {
                let mut texel = [0; 16];
                self.link.plane_format(plane)?.encode(colour, &mut texel);
                let launch = self.launch(true, "fill_texels")?.over(plane).argument(self.written(plane)?);
                Some(launch.argument(Argument::bytes(&texel, 4)))
            }
            StepKind::Copy(PlaceKind::Plane(from), PlaceKind::Plane(to)) if from == to => {
                return Err(Error::invalid("it copies a plane to itself"));
            }
            StepKind::Copy(PlaceKind::Plane(from), PlaceKind::Plane(to)) => {
                self.lowered.checks.push(Check::SameSize(from, to));
                Some(self.launch(true, "copy_texels")?.over(to).argument(from).argument(self.written(to)?))
            }
            StepKind::Copy(PlaceKind::Plane(from), PlaceKind::Scratch(to)) => {
                Some(self.launch(true, "copy_texels")?.over(from).argument(from).argument(self.dense(to, from)?))
            }
            StepKind::Copy(PlaceKind::Scratch(from), PlaceKind::Plane(to)) => {
                let launch = self.launch(true, "copy_texels")?.over(to).argument(self.dense(from, to)?);
                Some(launch.argument(self.written(to)?))
            }
        })
    }

    fn launch(&mut self, on_texels: bool, entry: &str) -> Result<Launch> {
        let module = match (&mut self.modules[usize::from(on_texels)], self.lowered.on_cpu) {
            (Some(module), _) => module,
            (none, true) => none.insert(cpu::step_kernels()),
            (none, false) => none.insert(self.link.module(if on_texels { &TEXELS } else { &BYTES })?),
        };
        Ok(Launch::new(module, entry))
    }

    fn over_bytes(&mut self, entry: &str, bytes: u64) -> Result<Option<Launch>> {
        if bytes > MOST_BYTES {
            return Err(Error::invalid(format!("a fill or a copy has at most {MOST_BYTES} bytes, not {bytes}")));
        }
        // A range that is not aligned reaches into one more chunk.
        let blocks = (bytes.div_ceil(CHUNK_BYTES) + 1).div_ceil(BLOCK_THREADS.into()) as u32;
        let launch = self.launch(false, entry)?.grid([blocks, 1, 1]).block([BLOCK_THREADS, 1, 1]);
        Ok((bytes > 0).then_some(launch))
    }

    fn store(&mut self, name: String, to: ScratchRange) -> Result<Launch> {
        let bytes = self.link.values.value(&name)?.bytes().len();
        if to.bytes()? != bytes as u64 || !to.start.is_multiple_of(4) {
            return Err(Error::invalid(format!(
                "value \"{name}\" needs a range of {bytes} bytes, from a multiple of 4"
            )));
        }
        let mut launch =
            self.launch(false, "store_words")?.block([32, 1, 1]).argument(to).argument(Argument::frame_value(name));
        if bytes < VALUE_BYTES {
            launch = launch.argument(Argument::bytes(&[0; VALUE_BYTES][bytes..], 4));
        }
        Ok(launch.value(bytes as u32 / 4))
    }

    fn written(&self, plane: Plane) -> Result<Plane> {
        let state = self.link.planes.get(plane)?;
        let read_only = || Error::invalid(format!("it writes plane \"{}\", which is an input", state.name));
        state.shape.access.writes().then_some(plane).ok_or_else(read_only)
    }

    fn dense(&mut self, range: ScratchRange, plane: Plane) -> Result<Argument> {
        if !range.start.is_multiple_of(CHUNK_BYTES) {
            return Err(Error::invalid(format!("a plane lies in scratch from a multiple of 16, not {}", range.start)));
        }
        self.lowered.checks.push(Check::FitsIn(plane, range.bytes()?));
        Ok(Argument(ArgumentKind::Dense(range, plane)))
    }
}
