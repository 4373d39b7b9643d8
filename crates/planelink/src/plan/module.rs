//! Compiled kernels, and the choice among the builds of one source.

use std::{fmt, sync::Arc};

use planelink_driver::{Code, Parameter};

use super::CpuCode;
use crate::{Compute, Error, Result};

/// The text of `planelink_kernel.h`, with which one kernel source reads and writes planes on every route.
pub const KERNEL_HEADER: &str = include_str!("../../kernels/planelink_kernel.h");

/// Compiled kernels: PTX, a cubin, a fatbin, an AMD code object or bundle, or code for the CPU back end.
#[derive(Clone)]
pub struct Module(pub(crate) Arc<ModuleCode>);

pub(crate) enum ModuleCode {
    Gpu(Code),
    Cpu(CpuCode),
}

impl Module {
    pub(crate) fn is_for_cpu(&self) -> bool {
        matches!(*self.0, ModuleCode::Cpu(_))
    }

    /// Recognises and copies a module. No driver sees it until it is part of some work.
    pub fn new(bytes: impl AsRef<[u8]>) -> Result<Self> {
        let code = Code::new(bytes.as_ref()).map_err(|error| Error::invalid(error.to_string()))?;
        Ok(Self(Arc::new(ModuleCode::Gpu(code))))
    }

    /// The parameters of a kernel, if the module tells them.
    pub(crate) fn parameters(&self, entry: &str) -> Result<Option<Vec<Parameter>>> {
        Ok(match &*self.0 {
            ModuleCode::Gpu(code) => code.parameters(self.entry(entry)?),
            ModuleCode::Cpu(code) => Some(code.kernel(entry)?.parameters.clone()),
        })
    }

    /// Loads a module that was compiled for the CPU back end, whose kernels are unknown until then.
    ///
    /// # Safety
    /// The code that it runs as it loads is sound.
    pub(crate) unsafe fn load(&self) -> Result<()> {
        // SAFETY: passed on to the caller.
        if let ModuleCode::Cpu(code) = &*self.0 { unsafe { code.load() } } else { Ok(()) }
    }

    /// The bytes of each of a kernel's parameters, if the module tells them.
    ///
    /// # Safety
    /// A module that was compiled for the CPU back end is loaded, and the initialisers that then run are sound.
    pub unsafe fn parameter_bytes(&self, entry: &str) -> Result<Option<Vec<u32>>> {
        // SAFETY: passed on to the caller.
        unsafe { self.load() }?;
        Ok(self.parameters(entry)?.map(|parameters| parameters.iter().map(|parameter| parameter.size).collect()))
    }

    /// The names of its kernels, if the module tells them.
    ///
    /// # Safety
    /// As for [`parameter_bytes`](Self::parameter_bytes).
    pub unsafe fn entries(&self) -> Result<Option<Vec<String>>> {
        // SAFETY: passed on to the caller.
        unsafe { self.load() }?;
        Ok(match &*self.0 {
            ModuleCode::Gpu(code) => code.entries(),
            ModuleCode::Cpu(code) => Some(code.names()),
        })
    }

    /// The module's own name for a kernel.
    pub(crate) fn entry<'a>(&'a self, name: &'a str) -> Result<&'a str> {
        match &*self.0 {
            ModuleCode::Gpu(code) => code.entry(name).map_err(|error| {
                let text = error.to_string();
                Error::invalid(text.split_once(": ").map_or(&*text, |(_, why)| why))
            }),
            ModuleCode::Cpu(code) => code.kernel(name).map(|_| name),
        }
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            ModuleCode::Gpu(code) => f.debug_tuple("Module").field(&code.kind()).finish(),
            ModuleCode::Cpu(_) => f.write_str("Module(Cpu)"),
        }
    }
}

/// The table that `PL_CPU_MODULE` of `planelink_cpu.h` defines. Declare it as an `extern "C"` static.
#[repr(C)]
pub struct CpuKernels {
    pub(super) version: u32,
    pub(super) count: u32,
    pub(super) kernels: *const super::cpu_code::RawKernel,
}

// SAFETY: the table and all that it points to are constant.
unsafe impl Sync for CpuKernels {}

/// One source, built ahead of time for each back end. [`include_builds!`](crate::include_builds) makes it.
#[derive(Clone, Copy)]
pub struct Builds {
    ptx: &'static [u8],
    linear_ptx: &'static [u8],
    amd: &'static [u8],
    cpu: Option<&'static CpuKernels>,
    pub(crate) source: Option<&'static str>,
}

impl Builds {
    /// NVIDIA code for CUDA, PTX with `PL_LINEAR_ONLY` for ZLUDA, and AMD code for HIP.
    pub const fn new(ptx: &'static [u8], linear_ptx: &'static [u8], amd: &'static [u8]) -> Self {
        Self { ptx, linear_ptx, amd, cpu: None, source: None }
    }

    /// Adds the build for the CPU back end.
    #[must_use]
    pub const fn cpu(mut self, kernels: &'static CpuKernels) -> Self {
        self.cpu = Some(kernels);
        self
    }

    /// Adds the source, from which [`Link::module`](crate::Link::module) builds for an AMD GPU that has no build.
    #[must_use]
    pub const fn source(mut self, source: &'static str) -> Self {
        self.source = Some(source);
        self
    }

    /// The code that a GPU back end loads.
    pub fn code(&self, compute: Compute) -> Option<&'static [u8]> {
        match compute {
            Compute::Cuda => Some(self.ptx),
            Compute::Zluda => Some(self.linear_ptx),
            Compute::Hip => Some(self.amd),
            Compute::Cpu => None,
        }
    }

    /// The module for a back end.
    pub fn module(&self, compute: Compute) -> Result<Module> {
        match (self.code(compute), self.cpu) {
            (Some(code), _) => Module::new(code),
            (None, Some(kernels)) => Ok(CpuCode::of_table(kernels)?.into()),
            (None, None) => Err(Error::unavailable("these kernels were not built for the CPU back end")),
        }
    }
}

impl fmt::Debug for Builds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builds").finish_non_exhaustive()
    }
}

/// The [`Builds`] of one source. All four files are found as by `include_bytes!`.
///
/// - `include_builds!(STEM)` takes `STEM.cu`, `STEM.ptx`, `STEM.linear.ptx` and `STEM.hsaco`.
/// - `include_builds!(FOLDER, NAME)` takes `FOLDER/NAME.cu`, and its three builds from `FOLDER/generated`.
#[macro_export]
macro_rules! include_builds {
    (@stems $source:expr, $built:expr) => {
        $crate::Builds::new(
            include_bytes!(concat!($built, ".ptx")),
            include_bytes!(concat!($built, ".linear.ptx")),
            include_bytes!(concat!($built, ".hsaco")),
        )
        .source(include_str!(concat!($source, ".cu")))
    };
    ($stem:expr) => {
        $crate::include_builds!(@stems $stem, $stem)
    };
    ($folder:expr, $name:expr) => {
        $crate::include_builds!(@stems concat!($folder, "/", $name), concat!($folder, "/generated/", $name))
    };
}
