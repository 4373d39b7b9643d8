//! Decides whether a launch is captured, and gets the device ready for that.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use crate::calls::{Form, Role};
use crate::driver::{Discretion, Driver, NOT_READY, NOT_SUPPORTED, Words, out};
use crate::entry::Binding;
use crate::recorder::Recorder;
use crate::registry::{self, Kernel};
use crate::serve::Session;
use crate::system::{bytes, read};
use crate::wire::{ATTRIBUTE_BYTES, Counter, Kind};

const PER_THREAD_STREAM: u64 = 2;

/// Whether any stream has ever recorded a graph.
static HAS_RECORDED: AtomicBool = AtomicBool::new(false);

/// How many graphs are being recorded. Held through a capture, so that none can begin meanwhile.
static OPEN_GRAPHS: Mutex<usize> = Mutex::new(0);

fn open_graphs() -> MutexGuard<'static, usize> {
    OPEN_GRAPHS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A launch, whichever call made it.
#[derive(Default)]
pub struct Launch {
    pub function: u64,
    pub stream: u64,
    pub parameters: u64,
    pub extra: u64,
    pub attributes: Vec<u8>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared: u32,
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

fn function_of(form: Form, words: &Words) -> u64 {
    words[usize::from(matches!(form, Form::Config | Form::RuntimeConfig))]
}

impl Launch {
    unsafe fn decode(form: Form, words: &Words) -> Result<Self, String> {
        let triple = |at: usize| [words[at] as u32, words[at + 1] as u32, words[at + 2] as u32];
        let dim3 = |at: usize| [words[at] as u32, (words[at] >> 32) as u32, words[at + 1] as u32];
        let mut launch = Self { function: function_of(form, words), ..Self::default() };
        match form {
            Form::Plain | Form::Cooperative | Form::Threads => {
                (launch.grid, launch.block, launch.shared) = (triple(1), triple(4), words[7] as u32);
                (launch.stream, launch.parameters, launch.extra) = (words[8], words[9], words[10]);
            }
            Form::Runtime | Form::RuntimeCooperative => {
                (launch.grid, launch.block) = (dim3(1), dim3(3));
                (launch.parameters, launch.shared, launch.stream) = (words[5], words[6] as u32, words[7]);
            }
            Form::Config | Form::RuntimeConfig if words[0] == 0 => return Err("the launch has no shape".into()),
            // SAFETY: the two kinds of configuration differ only in the width of the shared size.
            Form::Config | Form::RuntimeConfig => unsafe {
                let config = words[0];
                (launch.grid, launch.block, launch.shared) = (read(config), read(config + 12), read(config + 24));
                (launch.stream, launch.parameters) = (read(config + 32), words[2]);
                launch.extra = if form == Form::Config { words[3] } else { 0 };
                if let list @ 1.. = read(config + 40) {
                    launch.attributes = bytes(list, read::<u32>(config + 48) as usize * ATTRIBUTE_BYTES).into();
                }
            },
        }
        if matches!(form, Form::Cooperative | Form::RuntimeCooperative) {
            launch.attributes = vec![0; ATTRIBUTE_BYTES];
            (launch.attributes[0], launch.attributes[8]) = (2, 1);
        }
        if form == Form::Threads {
            for (threads, block) in launch.grid.iter_mut().zip(launch.block) {
                if block == 0 || *threads % block != 0 {
                    return Err("its grid is not a whole number of blocks".into());
                }
                *threads /= block;
            }
        }
        Ok(launch)
    }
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

/// Waits for a stream, but not for ever: its work may be waiting for something that this thread has yet to do.
pub fn wait(recorder: &Recorder, driver: Driver, stream: u64) -> Result<(), String> {
    let timeout = Duration::from_millis(recorder.counter(Counter::Timeout).load(Relaxed));
    let (query, start) = (driver.lowest().function(c"cuStreamQuery", c"hipStreamQuery"), Instant::now());
    loop {
        // SAFETY: the stream is the program's.
        match unsafe { query.call([stream]) } {
            Ok(()) => return Ok(()),
            Err(failure) if failure.code != NOT_READY => return Err(format!("failed: {failure}")),
            Err(_) if start.elapsed() > timeout => return Err(format!("did not end within {timeout:?}")),
            Err(_) => std::thread::sleep((start.elapsed() / 8).min(Duration::from_millis(5))),
        }
    }
}

/// Lets other streams finish, so that they do not change memory while it is read. A thread does the waiting, because
/// one of them may run a kernel that never ends.
fn settle(driver: Driver) {
    static WAITING: AtomicBool = AtomicBool::new(false);
    if WAITING.swap(true, Relaxed) {
        return;
    }
    let context = driver.context();
    let enter = driver.function(c"cuCtxSetCurrent", c"hipSetDevice");
    let synchronize = driver.function(c"cuCtxSynchronize", c"hipDeviceSynchronize");
    let (done, finished) = mpsc::channel();
    let _ = std::thread::Builder::new().spawn(move || {
        // SAFETY: the context is the program's current one.
        let _ = unsafe { enter.call([context]).and_then(|()| synchronize.call([])) };
        WAITING.store(false, Relaxed);
        let _ = done.send(());
    });
    let _ = finished.recv_timeout(Duration::from_secs(2));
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
