//! Loaded code and its kernels.

use std::ffi::{CString, c_void};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::raw::{self, Functions, Object};
use crate::stack::with_large_stack;
use crate::{Api, Code, CodeKind, Context, Error, Parameter, Result, device};

/// [`Code`] loaded on a device. Clones share it.
#[derive(Clone, Debug)]
pub struct Module(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    context: Context,
    raw: Object,
    /// Drivers that load kernels lazily go back to the image.
    code: Code,
}

impl Module {
    /// Loads code, compiling it if it is PTX. The compiler's complaints are in the error.
    pub fn load(context: &Context, code: &Code) -> Result<Self> {
        // HIP reads compressed bundles only from 6.2 on.
        with_large_stack(|| Self::load_here(context, &code.uncompressed()))
    }

    fn load_here(context: &Context, code: &Code) -> Result<Self> {
        let mismatch = match (context.api(), code.kind()) {
            (Api::Hip, CodeKind::AmdCodeObject) => None,
            (Api::Hip, _) => Some("HIP cannot load NVIDIA code; build an AMD code object"),
            (Api::Zluda, CodeKind::Cubin | CodeKind::AmdCodeObject) => Some("ZLUDA loads only PTX; build that"),
            (_, CodeKind::AmdCodeObject) => Some("CUDA cannot load an AMD code object; build PTX or a cubin"),
            _ => None,
        };
        if let Some(why) = mismatch {
            return Err(Error::refused(context.functions().module_load.name(), why));
        }
        let image = code.bytes().as_ptr().cast();
        let raw = context.create(|functions, raw| {
            if context.api() != Api::Cuda {
                // SAFETY: `Code` has checked that the image is whole.
                return unsafe { functions.module_load(raw, image) }.map_err(|error| {
                    // HIP has three codes for this, and two of them mean much else.
                    match code.check_amd_target(&context.device().architecture) {
                        Err(why) if error.code() != Some(raw::ERROR_OUT_OF_MEMORY) => error.because(why),
                        _ => error,
                    }
                });
            }
            let mut log = vec![0u8; 16 << 10];
            let mut options = [raw::CUDA_JIT_ERROR_LOG, raw::CUDA_JIT_ERROR_LOG_SIZE];
            let mut values = [log.as_mut_ptr().cast(), std::ptr::without_provenance_mut(log.len())];
            // SAFETY: `Code` has checked that the image is whole, and the log has the given size.
            unsafe { functions.module_load_with(raw, image, 2, options.as_mut_ptr(), values.as_mut_ptr()) }
                .map_err(|error| error.with_log(&device::text(&log)))
        })?;
        Ok(Self(Arc::new(Inner { context: context.clone(), raw, code: code.clone() })))
    }

    /// The kernel `name`, as [`Code::entry`] finds it. If there is none, the error lists those that there are.
    pub fn function(&self, name: &str) -> Result<Function> {
        // A driver that loads lazily compiles here.
        with_large_stack(|| self.function_here(name))
    }

    fn function_here(&self, name: &str) -> Result<Function> {
        let Inner { context, raw: module, code } = &*self.0;
        let name = code.entry(name).unwrap_or(name);
        let call = context.functions().module_function.name();
        let c_name = CString::new(name).map_err(|_| Error::refused(call, "a kernel's name cannot hold a NUL"))?;
        let _current = context.enter()?;
        // SAFETY: the module is alive and the name is terminated.
        let raw = context
            .create(|functions, raw| unsafe { functions.module_function(raw, *module, c_name.as_ptr()) })
            .map_err(|error| match error.code() {
                Some(raw::ERROR_NOT_FOUND) => error.because(no_such_kernel(name, code)),
                _ => error,
            })?;
        let attribute = |attribute| {
            // SAFETY: the function is alive and the destination is writable.
            let value: i32 =
                context.create(|functions, out| unsafe { functions.function_attribute(out, attribute, raw) })?;
            Ok::<_, Error>(value.max(0) as u32)
        };
        let parameters = match code.parameters(name) {
            None if context.api() == Api::Cuda => ask_for_parameters(context.functions(), raw),
            known => known,
        };
        Ok(Function(Arc::new(Kernel {
            module: self.clone(),
            raw,
            name: name.to_owned(),
            parameters,
            max_threads: attribute(raw::FUNCTION_MAX_THREADS)?,
            static_shared: attribute(raw::FUNCTION_STATIC_SHARED)?,
            opted_in: AtomicBool::new(false),
        })))
    }

    /// Its context.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// The `CUmodule` or `hipModule_t`.
    pub fn raw(&self) -> *mut c_void {
        self.0.raw.0
    }
}

fn no_such_kernel(name: &str, code: &Code) -> String {
    let advice = match code.entries() {
        // ZLUDA drops a kernel that it cannot parse, and loads the rest.
        Some(entries) if entries.iter().any(|entry| entry == name) => {
            return format!("kernel `{name}` is not built for this driver; for ZLUDA define PL_LINEAR_ONLY");
        }
        Some(entries) if entries.is_empty() => "it has none at all".to_owned(),
        Some(entries) if entries.len() <= 12 => format!("it has {}", entries.join(", ")),
        _ => "check the name".to_owned(),
    };
    format!("the module has no kernel `{name}`; {advice}")
}

/// For a container that could not be read. Drivers before 12.4 cannot say.
fn ask_for_parameters(functions: &Functions, function: Object) -> Option<Vec<Parameter>> {
    let mut parameters = Vec::new();
    loop {
        let (mut offset, mut size) = (0, 0);
        // SAFETY: the function is alive and both destinations are writable.
        match unsafe { functions.function_parameter(function, parameters.len(), &mut offset, &mut size) } {
            Ok(()) => parameters.push(Parameter { offset: offset.try_into().ok()?, size: size.try_into().ok()? }),
            Err(error) => return (error.code() == Some(raw::ERROR_INVALID_VALUE)).then_some(parameters),
        }
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        // SAFETY: the module is ours, and whoever launched from it promised that it outlives the launch.
        self.context.release(|functions| unsafe { functions.module_unload(self.raw) });
    }
}

/// A kernel. Clones share it, and it keeps its module alive.
#[derive(Clone, Debug)]
pub struct Function(pub(crate) Arc<Kernel>);

#[derive(Debug)]
pub(crate) struct Kernel {
    pub module: Module,
    pub raw: Object,
    pub name: String,
    pub parameters: Option<Vec<Parameter>>,
    pub max_threads: u32,
    pub static_shared: u32,
    /// Whether its limit on dynamic shared memory has been raised.
    pub opted_in: AtomicBool,
}

impl Function {
    /// Its name in the module.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Where each argument lies in the packed arguments, if the code or the driver says.
    pub fn parameters(&self) -> Option<&[Parameter]> {
        self.0.parameters.as_deref()
    }

    /// The most threads that one block can have.
    pub fn max_threads(&self) -> u32 {
        self.0.max_threads
    }

    /// The `CUfunction` or `hipFunction_t`.
    pub fn raw(&self) -> *mut c_void {
        self.0.raw.0
    }
}
