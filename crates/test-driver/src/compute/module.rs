//! Modules, libraries and their functions. A library's kernel and its function are one object here.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::sync::Mutex;

use super::call::{Call, In, Out, Outcome};
use super::context;
use super::errors::{FILE_NOT_FOUND, INVALID_IMAGE, INVALID_PTX, INVALID_VALUE, NO_BINARY, NOT_FOUND};
use super::stream::wait_for_every_stream;
use crate::kernels::code::{Code, Format, Function};
use crate::ledger::Object;
use crate::machine::lock;
use crate::settings::{Flavour, Settings};

struct Module {
    code: Code,
    owner: u64,
    /// The handle of each function asked for, and its name as C sees it.
    functions: Mutex<BTreeMap<String, (u64, CString)>>,
}

impl Object for Module {
    const KIND: &'static str = "module";
}

fn use_stack(kib: usize) {
    let frame = [0_u8; 1024];
    if kib > 0 {
        use_stack(kib - 1);
    }
    std::hint::black_box(&frame);
}

fn load(call: &Call, out: Out<u64>, code: Code, owner: u64) -> Outcome {
    out.check()?;
    let Settings { amd_target, compiler_stack_kib, .. } = lock(&call.machine.settings).clone();
    use_stack(compiler_stack_kib);
    match (code.format(), call.is_hip()) {
        (Format::Amd, true) if code.runs_on(&amd_target) => {}
        (Format::Amd, true) => return Err(if call.flavour == Flavour::Hip7 { INVALID_IMAGE } else { INVALID_VALUE }),
        (Format::Ptx | Format::Fatbin, false) => {}
        (Format::Cubin, false) if call.flavour == Flavour::Cuda => {}
        (Format::Cubin, false) => return Err(NO_BINARY),
        (Format::Unknown, false) if code.0.windows(8).any(|word| word == b".version") => return Err(INVALID_PTX),
        _ => return Err(INVALID_IMAGE),
    }
    let handle = call.machine.insert(Module { code, owner, functions: Mutex::default() }, owner, true);
    super::variables::declare(call, handle, &call.get::<Module>(handle)?.code)?;
    out.set(handle)
}

fn code(image: In<u8>) -> Outcome<Code> {
    // SAFETY: the API makes the caller give a whole module.
    image.pointer().map(|image| unsafe { Code::at(image) }).ok_or(INVALID_VALUE)
}

fn unload(call: &Call, module: u64) -> Outcome {
    wait_for_every_stream(call);
    super::variables::forget(call, module);
    let module = call.destroy::<Module>(module)?;
    lock(&module.functions).values().for_each(|function| call.machine.remove(function.0));
    Ok(())
}

entry_points!(
    #[export(Context: cuModuleLoadData, cuModuleLoadFatBinary, hipModuleLoadData)]
    fn load_data(call: &Call, out: Out<u64>, image: In<u8>) -> Outcome {
        load(call, out, code(image)?, context::owner(call))
    }

    #[export(Context: cuModuleLoadDataEx, hipModuleLoadDataEx)]
    fn load_with_options(
        call: &Call,
        out: Out<u64>,
        image: In<u8>,
        _count: u32,
        _keys: usize,
        _values: usize,
    ) -> Outcome {
        load_data(call, out, image)
    }

    #[export(Context: cuModuleLoad, hipModuleLoad)]
    fn load_file(call: &Call, out: Out<u64>, path: In<c_char>) -> Outcome {
        load(call, out, Code(std::fs::read(path.text()?).map_err(|_| FILE_NOT_FOUND)?), context::owner(call))
    }

    #[export(Release: cuModuleUnload, hipModuleUnload)]
    fn unload_module(call: &Call, module: u64) -> Outcome {
        unload(call, module)
    }

    #[export(Initialised: cuLibraryLoadData)]
    fn load_library(
        call: &Call,
        out: Out<u64>,
        image: In<u8>,
        _jit_keys: usize,
        _jit_values: usize,
        _jit_count: u32,
        _keys: usize,
        _values: usize,
        _count: u32,
    ) -> Outcome {
        load(call, out, code(image)?, 0)
    }

    #[export(Leave: cuLibraryUnload)]
    fn unload_library(call: &Call, library: u64) -> Outcome {
        unload(call, library)
    }

    #[export(Context: cuLibraryGetModule)]
    fn module_of_library(call: &Call, out: Out<u64>, library: u64) -> Outcome {
        call.get::<Module>(library).and_then(|_| out.set(library))
    }

    #[export(Initialised: cuModuleGetFunction, cuLibraryGetKernel, hipModuleGetFunction)]
    fn function(call: &Call, out: Out<u64>, handle: u64, name: In<c_char>) -> Outcome {
        let (module, name) = (call.get::<Module>(handle)?, name.text()?);
        let mut functions = lock(&module.functions);
        if !functions.contains_key(&name) {
            let function = module.code.function(call.machine, &name, handle).ok_or(NOT_FOUND)?;
            let for_c = CString::new(name.as_str()).map_err(|_| INVALID_VALUE)?;
            functions.insert(name.clone(), (call.machine.insert(function, module.owner, false), for_c));
        }
        out.set(functions[&name].0)
    }

    #[export(Context: cuKernelGetFunction)]
    fn function_of_kernel(call: &Call, out: Out<u64>, kernel: u64) -> Outcome {
        call.get::<Function>(kernel).and_then(|_| out.set(kernel))
    }

    #[export(Initialised: cuFuncGetModule, cuKernelGetLibrary)]
    fn module_of_function(call: &Call, out: Out<u64>, function: u64) -> Outcome {
        out.set(call.get::<Function>(function)?.module)
    }

    #[export(Initialised: cuFuncGetName, cuKernelGetName)]
    fn name_of_function(call: &Call, out: Out<*const c_char>, function: u64) -> Outcome {
        let function = call.get::<Function>(function)?;
        let module = call.get::<Module>(function.module)?;
        out.set(lock(&module.functions)[&function.name].1.as_ptr())
    }

    #[export(Initialised: cuFuncGetParamInfo, cuKernelGetParamInfo)]
    fn parameter(call: &Call, function: u64, index: usize, offset: Out<usize>, size: Out<usize>) -> Outcome {
        let range = call.get::<Function>(function)?.layout.get(index).cloned().ok_or(INVALID_VALUE)?;
        size.set_if_wanted(range.len());
        offset.set(range.start)
    }

    #[export(Context: cuFuncGetAttribute, hipFuncGetAttribute)]
    fn attribute(call: &Call, out: Out<i32>, attribute: i32, function: u64) -> Outcome {
        const MOST_THREADS: i32 = 0;
        const STATIC_SHARED: i32 = 1;
        let function = call.get::<Function>(function)?;
        out.set(match attribute {
            MOST_THREADS => 1024,
            STATIC_SHARED => function.needs.static_shared as i32,
            _ => 0,
        })
    }

    #[export(Context: cuFuncSetAttribute)]
    fn set_attribute(call: &Call, function: u64, attribute: i32, value: u32) -> Outcome {
        const MOST_DYNAMIC_SHARED: i32 = 8;
        let function = call.get::<Function>(function)?;
        if attribute == MOST_DYNAMIC_SHARED {
            if value.saturating_add(function.needs.static_shared) > crate::kernels::MOST_SHARED {
                return Err(INVALID_VALUE);
            }
            function.shared_limit.store(value, std::sync::atomic::Ordering::SeqCst);
        }
        Ok(())
    }
);
