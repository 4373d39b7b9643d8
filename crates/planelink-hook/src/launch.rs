//! Decides whether a launch is captured, and gets the device ready for that.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use planelink_hook_wire::{Counter, Kind};

use crate::binding::Binding;
use crate::calls::{Form, Role};
use crate::decode::{Launch, function_of};
use crate::driver::{Discretion, Driver, NOT_SUPPORTED, Words, out};
use crate::recorder::Recorder;
use crate::registry::{self, Kernel};
use crate::serve::Session;
use crate::waiting::{settle, wait};

const PER_THREAD_STREAM: u64 = 2;

/// Whether any stream has ever recorded a graph.
static HAS_RECORDED: AtomicBool = AtomicBool::new(false);

/// How many graphs are being recorded. Held through a capture, so that none can begin meanwhile.
static OPEN_GRAPHS: Mutex<usize> = Mutex::new(0);

fn open_graphs() -> MutexGuard<'static, usize> {
    OPEN_GRAPHS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The stream that a call means by this handle.
pub fn stream_of(binding: &Binding, handle: u64) -> u64 {
    if handle == 0 && binding.per_thread { PER_THREAD_STREAM } else { handle }
}

/// Whether what the stream is given goes into a graph, and does not run.
///
/// # Safety
/// The stream is one that the program has just passed.
pub unsafe fn is_recording(driver: Driver, stream: u64) -> bool {
    if !HAS_RECORDED.load(Relaxed) {
        return false;
    }
    let (_discretion, mut status) = (Discretion::new(driver), 0_u32);
    // SAFETY: by the caller, and one status is written.
    let asked =
        unsafe { driver.function(c"cuStreamIsCapturing", c"hipStreamIsCapturing").call([stream, out(&mut status)]) };
    status != 0 || asked.is_err_and(|failure| failure.code != NOT_SUPPORTED)
}

/// Counts a launch of `function`. Gives its kernel and its number if it is to be captured.
pub fn select(recorder: &Recorder, driver: Driver, function: u64) -> Option<(Arc<Kernel>, u64)> {
    let ordinal = recorder.counter(Counter::Seen).fetch_add(1, Relaxed);
    let kernel = recorder.is_open().then(|| registry::kernel(driver, function))?;
    let is_selected = *kernel.wanted.get_or_init(|| recorder.wants(&kernel.name))
        && recorder.counter(Counter::Matched).fetch_add(1, Relaxed) >= recorder.counter(Counter::Skip).load(Relaxed);
    is_selected.then_some((kernel, ordinal))
}

/// # Safety
/// `words` are the program's arguments to the bound call. So too for the functions below.
pub unsafe fn launch(binding: &Binding, form: Form, words: &Words) -> u64 {
    // SAFETY: by the caller.
    let (run, decode) = (|| unsafe { binding.forward(words) }, || unsafe { Launch::decode(form, words) });
    let Some(recorder) = Recorder::get() else { return run() };
    let decode = || decode().map(|launch| Launch { stream: stream_of(binding, launch.stream), ..launch });
    // It is counted, and captured, each time that its graph is launched.
    // SAFETY: the stream is the launch's.
    if HAS_RECORDED.load(Relaxed) && decode().is_ok_and(|launch| unsafe { is_recording(binding.driver, launch.stream) })
    {
        return run();
    }
    if let Some((kernel, ordinal)) = select(recorder, binding.driver, function_of(form, words)) {
        // SAFETY: the launch is decoded from a call that has not yet returned.
        match decode().and_then(|launch| unsafe { capture(recorder, binding.driver, &launch, &kernel, ordinal, run) }) {
            Ok(Some(result)) => return result,
            Ok(None) => {}
            Err(reason) => recorder.skipped(&kernel.name, &reason),
        }
    }
    run()
}

/// Gives the launch's result if it was made, which `run` does.
///
/// # Safety
/// The handles and pointers in `launch` are valid.
#[cold]
pub unsafe fn capture(
    recorder: &Recorder,
    driver: Driver,
    launch: &Launch,
    kernel: &Kernel,
    ordinal: u64,
    run: impl Fn() -> u64,
) -> Result<Option<u64>, String> {
    let module = kernel.module.as_deref().ok_or("its module was loaded in a way that is not watched")?;
    let discretion = Discretion::new(driver);
    wait(recorder, driver, launch.stream).map_err(|why| format!("earlier work on its stream {why}"))?;
    let graphs = open_graphs();
    if *graphs == 0 {
        settle(driver);
    }

    let mut facts = vec![driver.hip.into(), std::process::id().into(), ordinal, launch.stream, module.id];
    facts.extend(launch.grid.into_iter().chain(launch.block).chain([launch.shared]).map(u64::from));
    let Some(connection) = recorder.begin(Kind::Launch, &facts, kernel.name.to_bytes()) else { return Ok(None) };
    // SAFETY: by the caller.
    let session = unsafe { Session::new(recorder, driver, launch, kernel, module) };
    let result = session.serve(&connection, run);
    drop(discretion);
    // A launch that the driver refused did nothing. Making it again leaves the error where the program looks for it.
    Ok(result.filter(|&result| !driver.hip || result as u32 == 0))
}

/// Counts a launch that cannot be captured.
pub unsafe fn count(binding: &Binding, words: &Words) -> u64 {
    if let Some(recorder) = Recorder::get() {
        recorder.counter(Counter::Seen).fetch_add(1, Relaxed);
        if recorder.is_open() {
            recorder.skipped(c"(unknown)", &format!("{} is not supported", binding.call.name.to_string_lossy()));
        }
    }
    // SAFETY: by the caller.
    unsafe { binding.forward(words) }
}

pub unsafe fn track_graph(binding: &Binding, words: &Words) -> u64 {
    const INVALIDATED: u32 = 901;
    let mut graphs = open_graphs();
    HAS_RECORDED.store(true, Relaxed);
    // SAFETY: by the caller.
    let result = unsafe { binding.forward(words) };
    match (binding.call.role, result as u32) {
        (Role::BeginGraph, 0) => *graphs += 1,
        (Role::EndGraph, 0 | INVALIDATED) => *graphs = graphs.saturating_sub(1),
        _ => {}
    }
    result
}
