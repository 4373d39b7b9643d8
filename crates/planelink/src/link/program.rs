//! Decides where a program runs, and loads its kernels, its shaders and its scratch there.
//!
//! Work is inline or not from the start, since its modules and its scratch live either in Vulkan or in CUDA. The CUDA
//! context is made only for work that needs a stream. It is the primary context, as PyTorch's is.

use std::{collections::HashMap, sync::Arc};

use planelink_driver::{Code, Demands, Feature, Function, Parameter};

use super::{Link, Work, steps::Lowered, work::Body};
use crate::{
    Compute, Error, ErrorKind, Launch, Module, Plane, Result, Route, Scratch, Synchronization,
    compute::{
        StreamProgram, Task,
        cpu::{CpuProgram, CpuScratch, Pool},
        stream_scratch,
    },
    error::lock,
    graphics::InlineKernel,
    plan::{
        ArgumentKind, DispatchLayout, Grid, LoadedProgram, ModuleCode, Placed, Placement, Program, Runner, allow_inline,
    },
    route::Needs,
};

/// A program that has been checked, with each of its kernels listed once.
struct Draft {
    lowered: Lowered,
    planes: Vec<(Plane, Needs)>,
    kernels: Vec<Kernel>,
    /// For each launch, its kernel.
    kernel_of: Vec<usize>,
    /// For each dispatch.
    layouts: Vec<DispatchLayout>,
}

struct Kernel {
    module: Module,
    /// The module's own name for it.
    entry: String,
    parameters: Option<Vec<Parameter>>,
    demands: Option<Demands>,
}

impl Link {
    /// Whether a program with this launch could run inline, as far as its module tells. The error says why not.
    ///
    /// The launch needs no arguments for this.
    pub fn allows_inline(&self, launch: &Launch) -> Result<()> {
        let on_cpu = launch.module.is_for_cpu();
        let lowered = Lowered { launches: vec![launch.clone()], on_cpu, ..Lowered::default() };
        self.check_inline_routes(on_cpu)?;
        self.check_inline(&self.draft(lowered)?)
    }

    pub(super) fn load_program(&mut self, lowered: Lowered, why_stream: Option<&str>) -> Result<Work> {
        if !lowered.dispatches.is_empty() {
            return self.load_with_shaders(lowered);
        }
        let draft = self.draft(lowered)?;
        if draft.lowered.on_cpu {
            let program = self.load_on_cpu(&draft)?;
            return Ok(
                self.work(draft.planes, Body::Task(Arc::new(Task::CpuProgram(program)), "it runs on the CPU".into()))
            );
        }
        let forced_inline = self.options.route.filter(|route| route.sync() == Synchronization::Inline);
        let why_not_inline = match self.load_inline(&draft, why_stream) {
            Ok(kernels) => {
                let program = self.pack_program(&draft, Runner::Inline, |_| None)?;
                return Ok(self.work(draft.planes, Body::Inline(LoadedProgram { program, kernels })));
            }
            Err(error) if error.kind() == ErrorKind::DeviceLost => return Err(error),
            Err(error) if let Some(route) = forced_inline => {
                return Err(error.during(format_args!("{route} cannot work")));
            }
            Err(error) => match self.compute.paired_device() {
                Ok(_) => error.to_string(),
                Err(reason) => return Err(error.during(format_args!("no stream can run it ({reason}), and inline"))),
            },
        };
        let kernels = self.load_on_stream(&draft)?;
        let program = self.pack_program(&draft, Runner::Stream, |kernel| kernels[kernel].parameters())?;
        let task = Arc::new(Task::StreamProgram(StreamProgram::new(
            self.compute.context()?,
            LoadedProgram { program, kernels },
        )?));
        self.frees.keep(&task);
        Ok(self.work(draft.planes, Body::Task(task, why_not_inline)))
    }

    fn load_with_shaders(&mut self, lowered: Lowered) -> Result<Work> {
        let beside_shaders = |error: Error| error.during("a program with shaders runs inline, and its kernels cannot");
        let has_kernels = !lowered.launches.is_empty();
        if has_kernels {
            self.shader_support()?;
            self.check_inline_routes(lowered.on_cpu).map_err(beside_shaders)?;
        }
        let draft = self.draft(lowered)?;
        let mut kernels =
            if has_kernels { self.load_inline(&draft, None).map_err(beside_shaders)? } else { Vec::new() };
        let program = self.pack_program(&draft, Runner::Inline, |_| None)?;
        kernels.extend(self.graphics.device.load_shaders(&draft.layouts, self.options.frames_in_flight)?);
        Ok(self.work(draft.planes, Body::Inline(LoadedProgram { program, kernels })))
    }

    fn draft(&self, mut lowered: Lowered) -> Result<Draft> {
        let (mut kernels, mut kernel_of, mut known) = (Vec::new(), Vec::new(), HashMap::new());
        let compute = if lowered.on_cpu { Compute::Cpu } else { self.compute() };
        for launch in &mut lowered.launches {
            let key = (Arc::as_ptr(&launch.module.0), launch.entry.clone());
            let index = *known.entry(key).or_insert(kernels.len());
            if index == kernels.len() {
                kernels.push(self.kernel(launch, compute).map_err(|error| in_kernel(launch, &error))?);
            }
            complete(launch, &kernels[index], compute).map_err(|error| in_kernel(launch, &error))?;
            kernel_of.push(index);
        }
        let uses = lowered.launches.iter().flat_map(|launch| {
            let grid = if let Grid::Over(plane) = launch.grid { Some((plane, Needs::default())) } else { None };
            let needs = |argument: &ArgumentKind| Some((argument.plane()?, needs_of(argument, compute)));
            grid.into_iter().chain(launch.arguments.iter().filter_map(needs))
        });
        let shape_of = |plane| self.planes.get(plane).map(|state| state.shape);
        let layouts = lowered.dispatches.iter().map(|(_, dispatch)| {
            let layout = self
                .shader_support()
                .and_then(|support| DispatchLayout::new(dispatch, &shape_of, &self.values, support));
            layout.map_err(|error| dispatch.shader.blame(&error))
        });
        let layouts: Vec<_> = layouts.collect::<Result<_>>()?;
        let planes = self.planes.merge(uses.chain(layouts.iter().flat_map(|layout| layout.needs.iter().copied())))?;
        Ok(Draft { planes, lowered, kernels, kernel_of, layouts })
    }

    fn kernel(&self, Launch { module, entry, .. }: &Launch, compute: Compute) -> Result<Kernel> {
        if compute == Compute::Cpu && !module.is_for_cpu() {
            return Err(match self.compute_device() {
                Ok(_) => Error::invalid("it was built for the GPU, and other kernels of its program for the CPU"),
                Err(reason) => Error::unavailable(format!(
                    "compiled kernels need a GPU, but the link has the CPU back end, which builds them from source: {reason}"
                )),
            });
        }
        let entry = module.entry(entry)?;
        let architecture = self.compute.known_device().map(|device| &*device.architecture);
        let demands = code_of(module).ok().and_then(|code| code.demands(entry, architecture));
        Ok(Kernel { module: module.clone(), entry: entry.to_owned(), parameters: module.parameters(entry)?, demands })
    }

    fn check_inline_routes(&self, on_cpu: bool) -> Result<()> {
        if let Some(route) = self.options.route.filter(|route| route.sync() != Synchronization::Inline) {
            return Err(Error::unavailable(format!("{route} was forced")));
        }
        if on_cpu {
            return Err(Error::unavailable("the kernels run on the CPU"));
        }
        self.link_allows(Route::IMAGE_INLINE).map_err(Error::unavailable)
    }

    fn load_inline(&self, draft: &Draft, why_stream: Option<&str>) -> Result<Vec<Box<dyn InlineKernel>>> {
        self.check_inline_routes(false)?;
        if let (Some(reason), None, false) = (why_stream, self.options.route, self.options.prefer_inline)
            && self.compute_device().is_ok()
        {
            return Err(Error::unavailable(format!("{reason}; force an inline route to have it inline")));
        }
        self.check_inline(draft)?;
        load_by_module(&draft.kernels, |code, entries| self.graphics.device.load_inline(code, entries))
    }

    fn check_inline(&self, draft: &Draft) -> Result<()> {
        for (launch, kernel) in draft.lowered.launches.iter().zip(&draft.kernel_of) {
            allow_inline(launch, draft.kernels[*kernel].demands.as_ref())
                .map_err(|why| Error::unavailable(format!("kernel \"{}\" needs a stream: it {why}", launch.entry)))?;
        }
        let on_stream =
            |scratch: &Scratch| scratch.0.placed.get().is_some_and(|placed| placed.runner == Runner::Stream);
        if draft.lowered.launches.iter().flat_map(scratch_of).any(on_stream) {
            return Err(Error::unavailable("it shares scratch memory with work that runs on a stream"));
        }
        Ok(())
    }

    fn load_on_stream(&mut self, draft: &Draft) -> Result<Vec<Function>> {
        let context = self.compute.context()?;
        let functions = load_by_module(&draft.kernels, |code, entries| {
            let loaded = planelink_driver::Module::load(context, code)?;
            Ok(entries.iter().map(|entry| loaded.function(entry)).collect::<Result<_, _>>()?)
        })?;
        for (launch, kernel) in draft.lowered.launches.iter().zip(&draft.kernel_of) {
            let most = functions[*kernel].max_threads();
            if launch.block.iter().product::<u32>() > most {
                let fault = format!("it takes at most {most} threads a block, not {:?}", launch.block);
                return Err(in_kernel(launch, &Error::invalid(fault)));
            }
        }
        Ok(functions)
    }

    fn load_on_cpu(&mut self, draft: &Draft) -> Result<CpuProgram> {
        let kernels = draft.kernels.iter().filter_map(|Kernel { module, entry, .. }| match &*module.0 {
            ModuleCode::Cpu(code) => Some(code.kernel(entry).cloned()),
            ModuleCode::Gpu(_) => None,
        });
        let (kernels, program) = (kernels.collect::<Result<_>>()?, self.pack_program(draft, Runner::Cpu, |_| None)?);
        let _modules = draft.kernels.iter().map(|kernel| kernel.module.clone()).collect();
        Ok(CpuProgram { loaded: LoadedProgram { program, kernels }, _modules, pool: Pool::shared()? })
    }

    /// Places the scratch and packs the arguments. `from_driver` gives a kernel's parameters if a driver has told them.
    fn pack_program<'a>(
        &mut self,
        draft: &'a Draft,
        runner: Runner,
        from_driver: impl Fn(usize) -> Option<&'a [Parameter]>,
    ) -> Result<Program> {
        let planes: Vec<Plane> = draft.planes.iter().map(|(plane, _)| *plane).collect();
        let most_groups = self.shader_support().map_or([0; 3], |support| support.workgroups);
        let pack = |values| {
            let (mut program, launches) = (Program::default(), &draft.lowered.launches);
            // A shader's place among the loaded code follows those of the kernels.
            let mut dispatches =
                draft.lowered.dispatches.iter().zip(&draft.layouts).zip(draft.kernels.len()..).peekable();
            for index in 0..=launches.len() {
                while let Some(((_, layout), place)) = dispatches.next_if(|(((before, _), _), _)| *before == index) {
                    program.push_dispatch(layout, (place, most_groups), &planes, values)?;
                }
                let Some((launch, &kernel)) = launches.get(index).zip(draft.kernel_of.get(index)) else { break };
                let parameters = from_driver(kernel).or(draft.kernels[kernel].parameters.as_deref());
                program.push(launch, kernel, parameters, &planes, values).map_err(|error| in_kernel(launch, &error))?;
            }
            draft.lowered.checks.iter().try_for_each(|check| program.require(*check, &planes)).map(|()| program)
        };
        // A first pass finds what is wrong before any scratch has been tied to this link.
        let values = self.values.clone();
        pack(&values)?;
        let of_shaders =
            draft.layouts.iter().flat_map(|layout| layout.dispatch.arguments.iter().filter_map(ArgumentKind::scratch));
        let mut scratch =
            draft.lowered.launches.iter().flat_map(scratch_of).chain(of_shaders.map(|range| &range.scratch));
        scratch.try_for_each(|scratch| self.place(scratch, runner))?;
        pack(&values)
    }

    /// Gives scratch its memory, on the side that runs its kernels.
    fn place(&mut self, scratch: &Scratch, runner: Runner) -> Result<()> {
        let mut contents = lock(&scratch.0.contents);
        match scratch.0.placed.get() {
            Some(placed) if placed.link != self.number => {
                return Err(Error::invalid("scratch belongs to another link"));
            }
            Some(placed) if placed.runner == runner => return Ok(()),
            Some(_) => return Err(Error::unavailable("inline work and work on a stream cannot share scratch memory")),
            None => {}
        }
        let bytes = scratch.0.bytes.checked_next_multiple_of(16).filter(|bytes| (1..1 << 48).contains(bytes));
        let bytes = bytes.ok_or_else(|| Error::invalid(format!("scratch cannot have {} bytes", scratch.0.bytes)))?;
        let (address, buffer, _memory): (u64, _, Option<Box<dyn Send + Sync>>) = match runner {
            Runner::Inline => {
                let buffer = self.graphics.device.create_buffer(bytes, Placement::Private)?;
                self.graphics.device.initialize(&*buffer, contents.as_deref())?;
                (buffer.address(), Some(buffer), None)
            }
            Runner::Stream => {
                let buffer = stream_scratch(self.compute.context()?, bytes, contents.as_deref())?;
                self.frees.keep(&scratch.0);
                (buffer.address(), None, Some(Box::new(buffer)))
            }
            Runner::Cpu => {
                let memory = CpuScratch::new(bytes, contents.as_deref().unwrap_or_default())?;
                (memory.address(), None, Some(Box::new(memory)))
            }
        };
        scratch.0.placed.get_or_init(|| Placed { link: self.number, runner, address, buffer, _memory });
        *contents = None;
        Ok(())
    }
}

/// Adds what the module says of how its kernel must be launched, and checks the launch.
fn complete(launch: &mut Launch, kernel: &Kernel, compute: Compute) -> Result<()> {
    if let Some(demands) = &kernel.demands {
        if let Some(compiled) = demands.cluster
            && launch.cluster.replace(compiled).is_some_and(|asked| asked != compiled)
        {
            return Err(Error::invalid(format!("it was compiled for clusters of {compiled:?} blocks")));
        }
        launch.cooperative.get_or_insert(demands.features.contains(&Feature::CooperativeLaunch));
    }
    if launch.cluster.is_some() && compute != Compute::Cuda {
        return Err(Error::unavailable(format!("it uses thread block clusters, which the {compute} back end lacks")));
    }
    launch.arguments.iter().filter_map(ArgumentKind::scratch).try_for_each(|range| range.bytes().map(drop))?;
    launch.check_shape()
}

fn code_of(module: &Module) -> Result<&Code> {
    if let ModuleCode::Gpu(code) = &*module.0 { Ok(code) } else { Err(Error::invalid("it was built for the CPU")) }
}

/// Loads each distinct module once, and returns its kernels in their order.
fn load_by_module<T>(kernels: &[Kernel], load: impl Fn(&Code, &[&str]) -> Result<Vec<T>>) -> Result<Vec<T>> {
    let mut loaded: Vec<(usize, T)> = Vec::new();
    for (first, kernel) in kernels.iter().enumerate() {
        if loaded.iter().all(|(index, _)| *index != first) {
            let same = kernels.iter().enumerate().filter(|(_, other)| Arc::ptr_eq(&other.module.0, &kernel.module.0));
            let (indices, names): (Vec<usize>, Vec<&str>) = same.map(|(index, other)| (index, &*other.entry)).unzip();
            let functions = load(code_of(&kernel.module)?, &names)
                .map_err(|error| error.during(format_args!("loading {names:?}")))?;
            loaded.extend(indices.into_iter().zip(functions));
        }
    }
    loaded.sort_by_key(|(index, _)| *index);
    Ok(loaded.into_iter().map(|(_, kernel)| kernel).collect())
}

fn in_kernel(launch: &Launch, error: &Error) -> Error {
    error.during(format_args!("kernel \"{}\"", launch.entry))
}

fn needs_of(argument: &ArgumentKind, compute: Compute) -> Needs {
    // The kernel header reaches surfaces only on NVIDIA, even where HIP can import an image.
    let linear_header = matches!(argument, ArgumentKind::Described(_)) && compute != Compute::Cuda;
    Needs {
        pointer: linear_header || matches!(argument, ArgumentKind::Pointer(_)),
        surface: matches!(argument, ArgumentKind::Surface(_)),
        texture: matches!(argument, ArgumentKind::Texture(..)),
        ..Needs::default()
    }
}

fn scratch_of(launch: &Launch) -> impl Iterator<Item = &Scratch> {
    launch.arguments.iter().filter_map(|argument| Some(&argument.scratch()?.scratch))
}
