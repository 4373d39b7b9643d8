//! Makes work for a link.

use std::sync::{Arc, Mutex};

use planelink_driver::Api;

use super::{
    Link, Work,
    work::{Body, Definition},
};
use crate::{
    Builds, CallbackError, Compute, Error, HostFrame, KERNEL_HEADER, Launch, Module, Plane, Result, Shader, Step,
    StreamFrame, View,
    compute::{Task, cpu},
    plan::{Build, ModuleCode},
    route::Needs,
};

/// The oldest architecture that both NVRTC 13 and every later GPU accept.
const PORTABLE_ARCHITECTURE: &str = "sm_75";

impl Link {
    /// Compiles CUDA or HIP source for the link's back end: with NVRTC, with hipRTC, or for the CPU with the system's
    /// C++ compiler. It can include `planelink_kernel.h` and, if `name` is its file's path, what lies beside that.
    ///
    /// Where that compiler is missing, it takes what an earlier call made of the same files, from the user's cache.
    pub fn compile(&self, name: &str, source: &str) -> Result<Module> {
        let source = &*planelink_driver::decode_text(source.as_bytes());
        let Some(api) = self.compute.kind.api() else {
            return Ok(Build::or_kept(name, source, cpu::cpu_options(), || cpu::compile(name, source))?.into());
        };
        let architecture = match self.compute.paired_device() {
            Ok((_, device)) if api != Api::Zluda => &device.architecture,
            _ => PORTABLE_ARCHITECTURE,
        };
        let headers = [("planelink_kernel.h", KERNEL_HEADER)];
        let compile = || Ok(Build::Gpu(planelink_driver::compile(api, source, name, &headers, architecture)?));
        Ok(Build::or_kept(name, source, (self.compute().to_string(), architecture), compile)?.into())
    }

    /// The build that suits the link. For an AMD GPU that has none it compiles the source with hipRTC, and failing that
    /// takes the CPU's build, whose work runs by `host+worker`.
    pub fn module(&self, builds: &Builds) -> Result<Module> {
        let module = builds.module(self.compute())?;
        let (ModuleCode::Gpu(code), Compute::Hip) = (&*module.0, self.compute()) else { return Ok(module) };
        let Err(mut why) = code.check_amd_target(&self.compute_device()?.architecture) else { return Ok(module) };
        match builds.source.map(|source| self.compile("built-in.hip", source)) {
            Some(Ok(module)) => return Ok(module),
            Some(Err(error)) => why = format!("{why}. {error}"),
            None => {}
        }
        let on_cpu = builds.module(Compute::Cpu).map_err(|_| Error::unavailable(why.clone()))?;
        log::warn!("the kernels run on the CPU: {why}");
        Ok(on_cpu)
    }

    /// A [`program`](Self::program) of launches alone.
    ///
    /// # Safety
    /// As for [`program`](Self::program).
    pub unsafe fn kernels(&mut self, launches: impl IntoIterator<Item = Launch>) -> Result<Work> {
        // SAFETY: the caller's duties are the same.
        unsafe { self.program(launches.into_iter().map(Step::from)) }
    }

    /// Work that runs `steps` one after another: dispatches, launches, fills and copies.
    ///
    /// With a shader among them it always runs inline, and so any kernels must be able to. Without one it can take every
    /// route. It then runs inline only if all that its kernels need is known to work there. Otherwise it takes a stream, and
    /// [`explain`](Self::explain) says why. Where a module tells its kernels' parameters, the arguments are checked
    /// against them.
    ///
    /// # Safety
    /// For every size and rectangle that is bound, each kernel and shader ends, touches only the memory that its arguments give
    /// it, and does not write a plane that is only read. A kernel's block fits the registers that it uses, and SPIR-V is
    /// valid.
    pub unsafe fn program(&mut self, steps: impl IntoIterator<Item = Step>) -> Result<Work> {
        // SAFETY: the caller's duties are the same.
        unsafe { self.program_with(steps, None) }
    }

    /// A [`program`](Self::program) of kernels that is faster on a stream, and takes one where it can unless an inline
    /// route is forced. [`explain`](Self::explain) gives `reason`.
    ///
    /// # Safety
    /// As for [`program`](Self::program).
    pub unsafe fn program_on_stream(&mut self, steps: impl IntoIterator<Item = Step>, reason: &str) -> Result<Work> {
        // SAFETY: the caller's duties are the same.
        unsafe { self.program_with(steps, Some(reason)) }
    }

    unsafe fn program_with(&mut self, steps: impl IntoIterator<Item = Step>, why_stream: Option<&str>) -> Result<Work> {
        let lowered = super::steps::lower(self, steps)?;
        for launch in &lowered.launches {
            // SAFETY: the caller vouches for the module's code.
            unsafe { launch.module.load() }?;
        }
        self.load_program(lowered, why_stream)
    }

    /// Runs one workgroup of a shader on `contents`, outside any frame, and waits for it and for all that the queue
    /// already has. It is for asking a device something while work is being made.
    ///
    /// # Safety
    /// The shader takes one storage block at binding 0 and nothing else. It ends, and keeps within `contents`.
    pub unsafe fn run_shader_now(
        &self,
        shader: &Shader,
        subgroup_size: Option<u32>,
        contents: &mut [u8],
    ) -> Result<()> {
        let support = self.shader_support()?;
        support.at_most(contents.len() as u64, support.storage_bytes, "bytes in its storage block")?;
        if contents.is_empty() {
            return Err(Error::invalid("a storage block cannot be empty"));
        }
        let run = |code: Arc<[u32]>| {
            // SAFETY: the caller's promise.
            unsafe { self.graphics.device.run_now(&code, subgroup_size, contents, self.options.timeout) }
        };
        shader.compile(&Default::default()).and_then(run).map_err(|error| shader.blame(&error))
    }

    /// Work that queues whatever it likes on a CUDA or HIP stream: a library, a network, a graph.
    ///
    /// On the `semaphore` routes the callback runs within the call that submits the frame, and otherwise on the
    /// link's worker thread. An error or a panic fails that frame alone.
    pub fn stream_callback(
        &mut self,
        planes: &[(Plane, View)],
        callback: impl FnMut(&StreamFrame<'_>) -> Result<(), CallbackError> + Send + 'static,
    ) -> Result<Work> {
        self.compute.context()?;
        let planes = self.planes.merge(planes.iter().map(|(plane, view)| (*plane, Needs::from(*view))))?;
        Ok(self.callback(planes, Task::StreamCallback(Mutex::new(Box::new(callback)))))
    }

    /// Work in Rust on the mapped planes, by `host+worker`. Every back end can run it.
    ///
    /// The callback runs on the link's worker thread. An error or a panic fails that frame alone, and so does
    /// returning without having taken a plane that is only written.
    pub fn host_callback(
        &mut self,
        planes: &[Plane],
        callback: impl FnMut(&HostFrame<'_>) -> Result<(), CallbackError> + Send + 'static,
    ) -> Result<Work> {
        let planes = self.planes.merge(planes.iter().map(|plane| (*plane, Needs::default())))?;
        Ok(self.callback(planes, Task::HostCallback(Mutex::new(Box::new(callback)))))
    }

    fn callback(&mut self, planes: Vec<(Plane, Needs)>, task: Task) -> Work {
        let task = Arc::new(task);
        self.frees.add_callback(&task, self.may_be_working());
        self.work(planes, Body::Task(task, "a callback cannot be inline".to_owned()))
    }

    pub(super) fn work(&self, planes: Vec<(Plane, Needs)>, body: Body) -> Work {
        Work(Arc::new(Definition { link: self.number, planes, body }))
    }
}
