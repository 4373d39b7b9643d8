use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd};

use planelink_driver::raw::{self, Object};
use planelink_driver::{Api, Code, Context, DeviceBuffer, Driver, ExternalMemory, Handle, Module, Stream};
use planelink_test_driver::{Fault, Flavour, KERNEL, Parameter, StandIn, ptx_with_entry};

const WORKING: [Flavour; 4] = [Flavour::Cuda, Flavour::Hip6, Flavour::Hip7, Flavour::Zluda];

fn open(flavour: Flavour) -> (StandIn, Context) {
    let stand_in = StandIn::new(flavour);
    let context = Context::primary(&crate::driver_of(&stand_in), 0).unwrap();
    (stand_in, context)
}

#[track_caller]
pub fn assert_violation(stand_in: &StandIn, text: &str) {
    let violations = stand_in.report().violations;
    assert!(violations.iter().any(|violation| violation.contains(text)), "{violations:?}");
}

fn shared_file(bytes: u64) -> OwnedFd {
    // SAFETY: the name ends in NUL, and the new descriptor is ours.
    let file = unsafe { std::fs::File::from_raw_fd(libc::memfd_create(c"test".as_ptr(), libc::MFD_CLOEXEC)) };
    file.set_len(bytes).unwrap();
    file.into()
}

pub fn download(stream: &Stream, address: u64, bytes: usize) -> Vec<u8> {
    let mut host = vec![0; bytes];
    // SAFETY: the stand-in checks the device range, and `host` outlives the copy.
    unsafe { stream.download(host.as_mut_ptr(), address, bytes) }.and_then(|()| stream.synchronize()).unwrap();
    host
}

fn launch(stream: &Stream, module: &Module, entry: &str, threads: [u32; 3], arguments: &[u8]) {
    // SAFETY: the kernel is host code whose accesses are checked.
    unsafe { stream.launch(&module.function(entry).unwrap(), [1; 3], threads, 0, arguments, &[]) }.unwrap();
}

/// A kernel that writes its thread count at its one argument.
fn counting_kernel(stand_in: &StandIn, context: &Context) -> Module {
    stand_in
        .add_kernel("count", &[Parameter::POINTER], |launch| launch.write(launch.argument(0)?, &[launch.threads()[0]]));
    Module::load(context, &Code::new(&stand_in.module_with_entry("count", &[Parameter::POINTER])).unwrap()).unwrap()
}

#[test]
fn each_flavour_is_recognised_and_exports_only_its_own_names() {
    for (flavour, api) in WORKING.into_iter().zip([Api::Cuda, Api::Hip, Api::Hip, Api::Zluda]) {
        let (_stand_in, context) = open(flavour);
        assert_eq!(context.driver().api(), api);
        assert_eq!((has(&context, "cuInit"), has(&context, "hipInit")), (api != Api::Hip, api != Api::Cuda));
        assert_eq!(has(&context, "hipExternalMemoryGetMappedMipmappedArray"), flavour == Flavour::Hip7);
    }
    let old = StandIn::without_symbols(Flavour::Cuda, &["cuMemAlloc_v2"]);
    let context = Context::primary(&crate::driver_of(&old), 0).unwrap();
    assert!(!has(&context, "cuMemAlloc_v2"));
}

#[test]
fn a_kernel_runs_after_its_launch_returns() {
    for flavour in WORKING {
        let (stand_in, context) = open(flavour);
        let module = counting_kernel(&stand_in, &context);
        let (buffer, stream) = (DeviceBuffer::new(&context, 4).unwrap(), Stream::new(&context).unwrap());
        let stall = stand_in.stall(KERNEL);
        launch(&stream, &module, "count", [37, 1, 1], &buffer.address().to_ne_bytes());
        stall.wait_until_reached();
        assert!(!stream.is_idle().unwrap());
        drop(stall);
        assert_eq!(download(&stream, buffer.address(), 4), 37u32.to_ne_bytes());
        assert_eq!(stand_in.report().live_count("device memory"), 1);
        drop((buffer, stream, module, context));
        stand_in.report().assert_clean();
    }
}

#[test]
fn use_after_free_is_reported_and_spoils_the_context() {
    let (stand_in, context) = open(Flavour::Cuda);
    let (module, stream) = (counting_kernel(&stand_in, &context), Stream::new(&context).unwrap());
    let freed = DeviceBuffer::new(&context, 4).unwrap().address();
    launch(&stream, &module, "count", [1; 3], &freed.to_ne_bytes());
    assert_eq!(stream.synchronize().unwrap_err().code(), Some(700));
    assert_eq!(DeviceBuffer::new(&context, 4).unwrap_err().code(), Some(700));
    assert_violation(&stand_in, "no live allocation");
}

#[test]
fn a_trap_is_an_error_but_no_violation() {
    let (stand_in, context) = open(Flavour::Hip7);
    let (module, stream) = (counting_kernel(&stand_in, &context), Stream::new(&context).unwrap());
    stand_in.add_kernel("count", &[Parameter::POINTER], |_| Err(Fault::trap()));
    launch(&stream, &module, "count", [1; 3], &[0; 8]);
    assert_eq!(stream.synchronize().unwrap_err().code(), Some(719));
    drop((module, stream, context));
    stand_in.report().assert_clean();
}

#[test]
fn a_kernel_is_built_from_its_source() {
    let (stand_in, context) = open(Flavour::Cuda);
    stand_in.add_source("PL_KERNEL void ramp(pl_u8 step, pl_u8* out) { out[pl_thread_x()] = pl_thread_x() * step; }");
    let ptx = ptx_with_entry("ramp", &[Parameter::of::<u8>(), Parameter::POINTER]);
    let module = Module::load(&context, &Code::new(ptx.as_bytes()).unwrap()).unwrap();
    let (buffer, stream) = (DeviceBuffer::new(&context, 4).unwrap(), Stream::new(&context).unwrap());
    launch(&stream, &module, "ramp", [4, 1, 1], bytemuck::bytes_of(&[7, buffer.address()]));
    assert_eq!(download(&stream, buffer.address(), 4), [0, 7, 14, 21]);
}

#[test]
fn the_nth_call_fails_once() {
    let (stand_in, context) = open(Flavour::Hip6);
    stand_in.fail_once("hipMalloc", 1);
    let failed = [(); 3].map(|()| DeviceBuffer::new(&context, 4).err().map(|error| error.call()));
    assert_eq!(failed, [None, Some("hipMalloc"), None]);
    assert_eq!(stand_in.heal().as_deref(), Some("hipMalloc"));
}

#[test]
fn an_import_maps_the_file_itself() {
    for flavour in WORKING {
        let (stand_in, context) = open(flavour);
        let file = std::fs::File::from(shared_file(4096));
        std::os::unix::fs::FileExt::write_all_at(&file, b"shared", 100).unwrap();
        // SAFETY: the file has this size.
        let memory = unsafe { ExternalMemory::import(&context, Handle::Fd(file.into()), 4096, false) }.unwrap();
        let range = memory.map_buffer(100, 6).unwrap();
        assert_eq!(download(&Stream::new(&context).unwrap(), range.address(), 6), b"shared");
        drop((range, memory, context));
        stand_in.report().assert_clean();
    }
}

/// Imports `fd` and destroys the import, with `between` in between, as a careless caller might.
fn import_raw(context: &Context, fd: i32, between: impl FnOnce()) -> planelink_driver::Result<()> {
    let _current = context.enter()?;
    let (functions, mut memory) = (context.driver().functions(), Object::default());
    let handle = raw::OsHandle { fd };
    let description = raw::ExternalMemoryDesc { kind: raw::MEMORY_HANDLE_FD, handle, size: 4096, ..Default::default() };
    // SAFETY: the stand-in checks its arguments.
    unsafe {
        functions.import_memory(&mut memory, &description)?;
        between();
        functions.destroy_memory(memory)
    }
}

#[test]
fn cuda_owns_an_imported_fd_and_hip_does_not() {
    let (cuda, context) = open(Flavour::Cuda);
    import_raw(&context, shared_file(4096).into_raw_fd(), || ()).unwrap();
    assert_eq!((cuda.report().live_count("fd"), cuda.report().violations.len()), (0, 0));
    let file = shared_file(4096);
    import_raw(&context, file.as_raw_fd(), move || drop(file)).unwrap();
    assert_violation(&cuda, "closed by the caller");

    let (hip, context) = open(Flavour::Hip6);
    let file = shared_file(4096);
    import_raw(&context, file.as_raw_fd(), || ()).unwrap();
    assert_eq!(hip.report().live_count("fd"), 1);
    drop(file);
    assert_eq!(hip.report().live_count("fd"), 0);
}

#[test]
fn zluda_only_pretends_to_import() {
    let (_zluda, context) = open(Flavour::Zluda);
    let file = shared_file(4096);
    assert_eq!(import_raw(&context, file.as_raw_fd(), || ()).unwrap_err().code(), Some(raw::ERROR_NOT_SUPPORTED));
}

#[test]
fn cuda_needs_a_current_context() {
    let (cuda, context) = open(Flavour::Cuda);
    // SAFETY: the address is writable.
    assert!(unsafe { context.driver().functions().allocate(&mut 0, 4) }.is_err());
    assert_violation(&cuda, "no live context");
}

#[test]
fn hip_wants_its_own_end_to_the_extra_list() {
    let (hip, context) = open(Flavour::Hip7);
    let function = counting_kernel(&hip, &context).function("count").unwrap();
    let mut extra = [raw::CUDA_LAUNCH_END as *mut std::ffi::c_void];
    let (functions, function, null) = (context.driver().functions(), Object(function.raw()), std::ptr::null_mut());
    // SAFETY: the stand-in checks its arguments.
    let launched =
        unsafe { functions.launch(function, 1, 1, 1, 1, 1, 1, 0, Object(null), null.cast(), extra.as_mut_ptr()) };
    assert!(launched.is_err());
    assert_violation(&hip, "must end with 3");
}

/// It runs itself as the child, which finds the stand-in and its settings in the environment.
#[test]
fn a_child_has_its_own_settings_and_report_and_hip_aborts_on_a_semaphore() {
    const NAME: &str = "compute::a_child_has_its_own_settings_and_report_and_hip_aborts_on_a_semaphore";
    const ROLE: &str = "PLANELINK_TEST_ROLE";
    if let Ok(role) = std::env::var(ROLE) {
        let context = Context::primary(&Driver::load(Api::Hip).unwrap(), 1).unwrap();
        assert_eq!(DeviceBuffer::new(&context, 4).unwrap_err().code(), Some(999));
        std::mem::forget(Stream::new(&context).unwrap());
        if role == "import" {
            // SAFETY: the stand-in checks its arguments.
            let _ =
                unsafe { context.driver().functions().import_semaphore(&mut Object::default(), &Default::default()) };
        }
        return;
    }
    let hip = StandIn::new(Flavour::Hip6);
    let run = |role| {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        hip.attach(command.args(["--exact", NAME]).env(ROLE, role), "gpus=other,paired;fail=hipMalloc:999");
        command.output().unwrap().status
    };
    assert!(run("leak").success());
    assert_eq!((hip.child_report().live_count("stream"), hip.report().live_count("stream")), (1, 0));
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&run("import")), Some(libc::SIGABRT));
}

fn has(context: &Context, symbol: &str) -> bool {
    // SAFETY: the function is never called.
    unsafe { context.driver().library().symbol::<extern "C" fn()>(symbol) }.is_some()
}
