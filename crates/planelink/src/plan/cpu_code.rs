//! Kernels for the CPU back end, as `planelink_cpu.h` describes them.

use std::{
    ffi::{CStr, c_char},
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use planelink_driver::Parameter;

use super::{CpuKernels, Module, ModuleCode};
use crate::{Error, Result};

const TABLE_VERSION: u32 = 1;

/// `pl_cpu::part`: the threads that one call runs.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Threads {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub first: [u32; 2],
    pub end: [u32; 2],
    pub z: u32,
}

type Run = unsafe extern "C" fn(arguments: *const u8, threads: &Threads);

/// `pl_cpu::kernel`.
#[repr(C)]
pub(super) struct RawKernel {
    name: *const c_char,
    parameters: *const [u32; 2],
    parameter_count: u32,
    run: Run,
}

#[derive(Clone)]
pub(crate) struct CpuKernel {
    pub parameters: Vec<Parameter>,
    pub run: Run,
}

/// Each kernel's name with its namespaces, and the kernel or why the CPU cannot run it.
type Named = Vec<(String, Result<CpuKernel>)>;

pub(crate) struct CpuCode {
    known: Named,
    /// A library with more kernels. Loading it runs its code, so that waits until they are made into work.
    file: Option<PathBuf>,
    loaded: OnceLock<Result<(Named, libloading::Library)>>,
}

/// The result must not outlive the table's code.
fn read(table: &CpuKernels) -> Result<Named> {
    if table.version != TABLE_VERSION {
        return Err(Error::invalid("the kernels were built with a newer planelink_cpu.h than this library knows"));
    }
    // SAFETY: only `PL_CPU_MODULE` makes a table, and in this version its lists have these lengths.
    unsafe {
        let kernels = std::slice::from_raw_parts(table.kernels, table.count as usize).iter().map(|raw| {
            let parameters = std::slice::from_raw_parts(raw.parameters, raw.parameter_count as usize);
            let parameters = parameters.iter().map(|&[offset, size]| Parameter::new(offset, size)).collect();
            (CStr::from_ptr(raw.name).to_string_lossy().into_owned(), Ok(CpuKernel { parameters, run: raw.run }))
        });
        Ok(kernels.collect())
    }
}

impl CpuCode {
    /// The symbol of the table in a library.
    pub const TABLE: &str = "pl_cpu_module";

    pub fn new(known: Named, file: Option<PathBuf>) -> Self {
        Self { known, file, loaded: OnceLock::new() }
    }

    pub fn of_table(table: &'static CpuKernels) -> Result<Self> {
        read(table).map(|known| Self::new(known, None))
    }

    /// # Safety
    /// The code that the file runs as it loads is sound.
    pub unsafe fn load(&self) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let failed = |error: libloading::Error| Error::unavailable(format!("the built kernels do not load: {error}"));
        // SAFETY: the file was built with such a table, and stays loaded for as long as the kernels that point into it.
        let load = || unsafe {
            let library = libloading::Library::new(file).map_err(failed)?;
            let table = *library.get::<*const CpuKernels>(Self::TABLE.as_bytes()).map_err(failed)?;
            Ok((read(&*table)?, library))
        };
        self.loaded.get_or_init(load).as_ref().map(drop).map_err(Error::clone)
    }

    fn all(&self) -> impl Iterator<Item = &(String, Result<CpuKernel>)> {
        self.loaded.get().into_iter().flatten().flat_map(|(kernels, _)| kernels).chain(&self.known)
    }

    /// The names of the loaded kernels.
    pub fn names(&self) -> Vec<String> {
        self.all().map(|(name, _)| name.clone()).collect()
    }

    /// The one loaded kernel of this name, with or without its namespaces.
    pub fn kernel(&self, name: &str) -> Result<&CpuKernel> {
        let within = format!("::{name}");
        let mut found: Vec<_> = self.all().filter(|(full_name, _)| full_name == name).collect();
        if found.is_empty() {
            found.extend(self.all().filter(|(full_name, _)| full_name.ends_with(&within)));
        }
        match found[..] {
            [(_, kernel)] => kernel.as_ref().map_err(Error::clone),
            [] => Err(Error::invalid(format!("the module has no such entry; it has {:?}", self.names()))),
            _ => {
                let names: Vec<_> = found.iter().map(|(name, _)| name).collect();
                Err(Error::invalid(format!("several kernels have that name: {names:?}")))
            }
        }
    }
}

impl From<CpuCode> for Module {
    fn from(code: CpuCode) -> Self {
        Self(Arc::new(ModuleCode::Cpu(code)))
    }
}
