//! The crate on the strict stand-ins, which report leaks and broken rules.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use planelink_driver::raw::Object;
use planelink_driver::{
    Api, ArrayShape, Code, Context, DeviceBuffer, Driver, Element, Event, ExternalMemory, ExternalSemaphore, Handle,
    Module, Result, SemaphoreKind, Stream, Surface,
};
use planelink_test_driver::{Flavour, KERNEL, Parameter, StandIn};

use crate::PTX;
use crate::work::{self, Waited};

const FLAVOURS: [Flavour; 4] = [Flavour::Cuda, Flavour::Hip6, Flavour::Hip7, Flavour::Zluda];

fn with_kernels(stand_in: StandIn) -> StandIn {
    let (wide, word) = (Parameter { size: 32, alignment: 16 }, Parameter::of::<u32>());
    let mixed = [Parameter::of::<u8>(), Parameter::POINTER, Parameter::of::<u16>(), wide, word];
    stand_in.add_kernel("mixed", &mixed, |launch| {
        let (byte, half, wide) =
            (launch.argument::<u8>(0)?, launch.argument::<u16>(2)?, launch.argument::<[u32; 8]>(3)?);
        launch.write(launch.argument(1)?, &[byte.into(), half.into(), wide[0], wide[7], launch.argument(4)?])
    });
    stand_in.add_kernel("reverse", &[Parameter::POINTER, word], |launch| {
        let mut words = launch.read::<u32>(launch.argument(0)?, launch.argument::<u32>(1)? as usize)?;
        words.reverse();
        launch.write(launch.argument(0)?, &words)
    });
    stand_in.add_kernel("nothing", &[], |_| Ok(()));
    stand_in
}

fn load(api: impl Into<Option<Api>>, path: &Path) -> Result<Driver> {
    // SAFETY: every path here is a stand-in's, a system library's, or nothing's.
    unsafe { Driver::open(api, path) }
}

fn open(stand_in: &StandIn, ordinal: u32) -> Result<Context> {
    Context::primary(&load(None, stand_in.path())?, ordinal)
}

/// Runs `check` on each flavour, on a device that is not the first, and then looks for leaks.
fn on_each(check: impl Fn(&Context, &StandIn)) {
    for flavour in FLAVOURS {
        println!("{flavour:?}");
        let stand_in = with_kernels(StandIn::new(flavour));
        check(&open(stand_in.configure("gpus=other,paired"), 1).unwrap(), &stand_in);
        stand_in.report().assert_clean();
    }
}

macro_rules! on_each_flavour {
    ($($check:ident),*) => {
        $(#[test] fn $check() { on_each(|context, _| work::$check(context).unwrap()) })*
    };
}

on_each_flavour!(copies, arrays, launches, large_shared_memory, mistakes_are_refused, a_frame_allocates_nothing);

#[test]
fn each_driver_is_recognised_and_described() {
    for (flavour, asked, found, architecture) in [
        (Flavour::Cuda, Api::Cuda, Api::Cuda, "sm_"),
        (Flavour::Zluda, Api::Cuda, Api::Zluda, "sm_"),
        (Flavour::Zluda, Api::Zluda, Api::Zluda, "sm_"),
        (Flavour::Hip6, Api::Hip, Api::Hip, "gfx1100"),
        (Flavour::Hip7, Api::Hip, Api::Hip, "gfx1100"),
    ] {
        let stand_in = StandIn::new(flavour);
        let driver = load(asked, stand_in.configure("gpus=other,paired").path()).unwrap();
        assert_eq!((driver.api(), load(None, stand_in.path()).unwrap().api()), (found, found));
        assert_eq!(driver.version().starts_with("7."), flavour == Flavour::Hip7, "{driver:?}");
        let [other, paired] = driver.devices().unwrap().try_into().unwrap();
        assert!(
            other.pci.is_some() && other.pci != paired.pci && paired.architecture.starts_with(architecture),
            "{paired:?}"
        );
        assert_eq!((paired.ordinal, paired.uuid.is_some()), (1, found == Api::Cuda));

        let abilities = Context::primary(&driver, 1).unwrap().abilities().clone();
        let semaphores = [abilities.binary_semaphores, abilities.timeline_semaphores].map(|ability| ability.is_ok());
        assert_eq!((abilities.import_buffers, semaphores), (Ok(()), [found == Api::Cuda; 2]));
        assert_eq!(abilities.import_images.is_ok(), found == Api::Cuda);
        assert!(Context::primary(&driver, 2).is_err() && Context::primary(&driver, u32::MAX).is_err());
    }
}

#[test]
fn the_wrong_library_is_refused_by_name() {
    let [cuda, hip5, hip6] = [Flavour::Cuda, Flavour::Hip5, Flavour::Hip6].map(StandIn::new);
    for (api, path, expected) in [
        (Api::Hip, hip5.path(), "is HIP 5, which is not supported; install HIP 6 or 7"),
        (Api::Hip, cuda.path(), "is not a HIP runtime"),
        (Api::Cuda, hip6.path(), "is not a CUDA driver"),
        (Api::Zluda, cuda.path(), "is CUDA and not ZLUDA"),
        (Api::Cuda, Path::new("/nowhere/libcuda.so"), "No such file"),
    ] {
        let error = load(api, path).unwrap_err().to_string();
        assert!(error.contains(expected) && error.contains(path.to_str().unwrap()), "{error}");
    }
    assert!(load(None, Path::new("libm.so.6")).unwrap_err().to_string().contains("not a CUDA or HIP driver"));
}

#[test]
fn a_missing_symbol_is_an_error_when_it_is_used() {
    let stand_in = StandIn::without_symbols(Flavour::Cuda, &["cuStreamCreate", "cuImportExternalSemaphore"]);
    let context = open(&stand_in, 0).unwrap();
    let error = Stream::new(&context).unwrap_err();
    assert_eq!((error.call(), error.code(), error.is_unsupported()), ("cuStreamCreate", None, true));
    assert!(context.abilities().timeline_semaphores.as_ref().unwrap_err().contains("cuImportExternalSemaphore"));
    DeviceBuffer::new(&context, 1).unwrap();
}

#[test]
fn code_with_unknown_parameters_launches_either_way() {
    let stand_in = with_kernels(StandIn::without_symbols(Flavour::Cuda, &["cuFuncGetParamInfo"]));
    let context = open(&stand_in, 0).unwrap();
    let mixed = Module::load(&context, &crate::unreadable_fatbin()).unwrap().function("mixed").unwrap();
    assert_eq!(mixed.parameters(), None);
    let stream = Stream::new(&context).unwrap();
    for offsets in [&[][..], &[0, 8, 16, 32, 64]] {
        let out = DeviceBuffer::new(&context, 20).unwrap();
        // SAFETY: the kernel writes five words, and is waited for.
        unsafe { stream.launch(&mixed, [1; 3], [1; 3], 0, &work::mixed_arguments(out.address()), offsets) }.unwrap();
        assert_eq!(work::read_words(&stream, out.address(), 5).unwrap(), [11, 22, 33, 44, 55]);
    }
}

/// A file, which the stand-ins import as they would exported memory.
fn exported() -> (File, Handle) {
    // The stand-ins know a file by its inode, which a disk would soon give to another test.
    let file = tempfile::tempfile_in("/dev/shm").unwrap();
    file.set_len(8192).unwrap();
    let handle = Handle::Fd(file.try_clone().unwrap().into());
    (file, handle)
}

fn imports(context: &Context) -> Result<()> {
    let (file, handle) = exported();
    // SAFETY: the file has this size.
    let memory = unsafe { ExternalMemory::import(context, handle, 8192, false) }?;
    if context.abilities().import_images.is_ok() {
        // SAFETY: the stand-ins take any shape that fits a plain file.
        Surface::new(&unsafe { memory.map_array(&ArrayShape::new(16, 4, Element::U8, 4).surface(true)) }?)?;
    }
    let (tail, whole) = (memory.map_buffer(4100, 4092)?, memory.map_buffer(0, 8192)?);
    assert!([(8192, 1), (0, 0), (u64::MAX, 2)].iter().all(|&(offset, size)| memory.map_buffer(offset, size).is_err()));
    drop((memory, whole));
    let Waited(stream) = &Waited(Stream::new(context)?);
    // SAFETY: the range is mapped, and outlives the stream's work.
    unsafe { stream.fill(tail.address(), 9, 2) }?;
    stream.synchronize()?;
    let mut seen = [1; 4];
    file.read_exact_at(&mut seen, 4099).unwrap();
    assert_eq!(seen, [0, 9, 9, 0]);
    Ok(())
}

#[test]
fn a_mapping_keeps_its_import_alive_and_the_fd_is_closed_once() {
    on_each(|context, _| imports(context).unwrap());
}

#[test]
fn a_semaphore_never_reaches_a_driver_that_would_abort() {
    on_each(|context, stand_in| {
        for kind in [SemaphoreKind::Binary, SemaphoreKind::Timeline] {
            let handle = if context.driver().api() == Api::Cuda { Handle::Kmt(4) } else { exported().1 };
            // SAFETY: it is refused before the handle is looked at.
            assert_eq!(unsafe { ExternalSemaphore::import(context, handle, kind) }.unwrap_err().code(), None);
        }
        assert!(!stand_in.report().calls.keys().any(|call| call.contains("Semaphore")));
    });
}

/// Only polling repeats a call more often.
const MOST_OCCURRENCES: u64 = 100;

#[test]
fn each_call_fails_in_turn_and_nothing_leaks() {
    for flavour in FLAVOURS {
        let stand_in = with_kernels(StandIn::new(flavour));
        let run = || {
            let context = open(&stand_in, 0)?;
            let _current = context.enter()?;
            [imports, work::copies, work::arrays, work::launches].iter().try_for_each(|check| check(&context))
        };
        run().unwrap();
        let mut reported = 0;
        // By name, since polling moves a call's place among all the calls from one run to the next.
        for call in stand_in.report().calls.keys() {
            for skipped in 0..MOST_OCCURRENCES {
                stand_in.fail_once(call, skipped);
                let outcome = run();
                let Some(failed) = stand_in.heal() else {
                    outcome.unwrap();
                    break;
                };
                println!("{flavour:?}: {failed} gave {outcome:?}");
                stand_in.report().assert_clean();
                if let Err(error) = outcome {
                    assert_eq!(error.call(), failed);
                    assert!(error.to_string().starts_with(&format!("{failed} failed with 2 (")), "{error}");
                    reported += 1;
                }
            }
        }
        assert!(reported > 40, "{reported}");
    }
}

/// The thread's current CUDA context and HIP device.
fn current(driver: &Driver) -> (Object, i32) {
    let (mut context, mut device) = (Object::default(), -1);
    // SAFETY: both are writable. Each driver has one of the two functions.
    let asked =
        unsafe { [driver.functions().context_current(&mut context), driver.functions().current_device(&mut device)] };
    assert!(asked.iter().any(Result::is_ok));
    (context, device)
}

#[test]
fn the_hosts_context_stays_current() {
    on_each(|context, _| {
        let (driver, hosts) = (context.driver(), Context::primary(context.driver(), 0).unwrap());
        let outside = current(driver);
        work::copies(context).unwrap();
        assert_eq!(current(driver), outside);

        let ours = context.enter().unwrap();
        let theirs = hosts.enter().unwrap();
        let inside = current(driver);
        work::launches(context).and_then(|()| imports(context)).unwrap();
        assert_eq!(current(driver), inside);
        drop(theirs);
        assert_ne!(current(driver), inside);
        drop(ours);
        assert_eq!(current(driver), outside);
    });
}

#[test]
fn objects_move_between_threads_but_not_between_devices() {
    on_each(|context, _| {
        let (stream, event) = (Stream::new(context).unwrap(), Event::new(context, false).unwrap());
        let elsewhere = Event::new(&Context::primary(context.driver(), 0).unwrap(), false).unwrap();
        assert!(stream.record(&elsewhere).unwrap_err().to_string().contains("different devices"));
        let same_device = Stream::new(&Context::primary(context.driver(), 1).unwrap()).unwrap();
        std::thread::spawn(move || stream.record(&event).and_then(|()| same_device.wait_event(&event)))
            .join()
            .unwrap()
            .unwrap();
    });
}

#[test]
fn a_stall_is_not_ready_and_a_fault_is_fatal() {
    on_each(|context, stand_in| {
        let nothing = work::module(context).unwrap().function("nothing").unwrap();
        let (stream, event) = (Stream::new(context).unwrap(), Event::new(context, false).unwrap());
        // SAFETY: the kernel does nothing, and is waited for.
        let launch = || unsafe { stream.launch(&nothing, [1; 3], [1; 3], 0, &[], &[]) }.unwrap();
        let stall = stand_in.stall(KERNEL);
        launch();
        stream.record(&event).unwrap();
        assert_eq!((stream.is_idle(), event.is_done()), (Ok(false), Ok(false)));
        drop(stall);
        stream.synchronize().unwrap();

        stand_in.fail(KERNEL);
        launch();
        let error = stream.synchronize().unwrap_err();
        assert!(error.is_fatal() && error.to_string().contains("restart the process"), "{error}");
        stand_in.heal();
    });
}

#[test]
fn zluda_is_given_ptx_alone() {
    let stand_in = StandIn::new(Flavour::Zluda);
    let (context, cubin) = (open(&stand_in, 0).unwrap(), Code::new(include_bytes!("../data/sm_90.cubin")).unwrap());
    assert!(Module::load(&context, &cubin).unwrap_err().to_string().contains("ZLUDA loads only PTX"));
    Module::load(&context, &Code::new(PTX).unwrap()).unwrap();
}

#[test]
fn each_release_of_zluda_works_or_is_refused_by_name() {
    for release in 5..=7 {
        let stand_in = with_kernels(StandIn::new(Flavour::Zluda));
        let context = open(stand_in.configure(&format!("zluda={release}")), 0).unwrap();
        [imports, work::copies, work::launches].iter().for_each(|check| check(&context).unwrap());
        assert_eq!(Stream::new(&context).unwrap().is_idle(), Ok(true));
    }
    let error = load(None, StandIn::new(Flavour::Zluda).configure("zluda=4").path()).unwrap_err();
    assert!(error.to_string().contains("is ZLUDA 4 or older"), "{error}");
}

#[test]
fn a_long_wait_on_hip_is_not_left_to_its_spinning() {
    let stand_in = with_kernels(StandIn::new(Flavour::Hip7));
    let context = open(&stand_in, 0).unwrap();
    let (nothing, stream) =
        (work::module(&context).unwrap().function("nothing").unwrap(), Stream::new(&context).unwrap());
    let (stall, calls) = (stand_in.stall(KERNEL), |name| stand_in.report().calls.get(name).copied().unwrap_or(0));
    // SAFETY: the kernel does nothing, and is waited for.
    unsafe { stream.launch(&nothing, [1; 3], [1; 3], 0, &[], &[]) }.unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| stream.synchronize().unwrap());
        while calls("hipStreamQuery") < 20 && calls("hipStreamSynchronize") == 0 {
            std::thread::yield_now();
        }
        let spun = calls("hipStreamSynchronize");
        drop(stall);
        assert_eq!(spun, 0);
    });
}

#[test]
fn hip_imports_images_only_on_request() {
    const REQUEST: &str = "PLANELINK_HIP_IMAGES";
    let imports = |flavour| open(&StandIn::new(flavour), 0).unwrap().abilities().import_images.clone();
    if std::env::var_os(REQUEST).is_some() {
        return assert!(imports(Flavour::Hip7).is_ok() && imports(Flavour::Hip6).is_err());
    }
    assert!(imports(Flavour::Hip7).unwrap_err().contains(REQUEST));
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    let output = again.arg("hip_imports_images_only_on_request").env(REQUEST, "1").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
}

#[test]
fn code_for_other_amd_gpus_is_refused_with_both_named() {
    for flavour in [Flavour::Hip6, Flavour::Hip7] {
        let stand_in = StandIn::new(flavour);
        let error = work::module(&open(stand_in.configure("target=gfx906"), 0).unwrap()).unwrap_err().to_string();
        assert!(
            error.contains("this GPU is gfx906, and the module has code for") && error.contains("gfx1100"),
            "{error}"
        );
    }
}
