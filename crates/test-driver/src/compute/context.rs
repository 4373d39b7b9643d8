//! CUDA's contexts and HIP's current device.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::call::{Call, Out, Outcome};
use super::device::gpu;
use super::errors::{INVALID_CONTEXT, NO_DEVICE};
use crate::ledger::Object;
use crate::machine::lock;
use crate::settings::Flavour;

pub(super) struct Context {
    device: i32,
}

impl Object for Context {
    const KIND: &'static str = "context";
}

static INITIALISED: AtomicBool = AtomicBool::new(false);
/// Each device's primary context, and how often it is retained.
static PRIMARIES: Mutex<BTreeMap<i32, (u64, u32)>> = Mutex::new(BTreeMap::new());

thread_local! {
    static STACK: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
    static HIP_DEVICE: Cell<i32> = const { Cell::new(0) };
}

pub(super) fn is_initialised() -> bool {
    INITIALISED.load(Ordering::SeqCst)
}

/// The calling thread's context, or 0.
pub(super) fn current() -> u64 {
    STACK.try_with(|stack| stack.borrow().last().copied()).ok().flatten().unwrap_or(0)
}

pub(super) fn current_device(call: &Call) -> i32 {
    let context = call.machine.find::<Context>(current()).filter(|_| call.flavour == Flavour::Cuda);
    context.map_or(HIP_DEVICE.get(), |context| context.0.device)
}

/// What a new object belongs to. ZLUDA's objects are HIP's, so they belong to a device.
pub(super) fn owner(call: &Call) -> u64 {
    if call.flavour == Flavour::Cuda { current() } else { 1 + HIP_DEVICE.get() as u64 }
}

fn change_stack(call: &Call, change: impl FnOnce(&mut Vec<u64>)) {
    let _ = STACK.try_with(|stack| change(&mut stack.borrow_mut()));
    if let Some((context, _)) = call.machine.find::<Context>(current()) {
        HIP_DEVICE.set(context.device);
    }
}

/// What is left in a context goes with it on a real driver. Here it stays, to be reported as a leak.
fn end(call: &Call, context: u64) {
    super::stream::end_legacy_stream(context);
    call.machine.remove(context);
}

entry_points!(
    #[export(Early: cuInit, hipInit)]
    fn initialise(call: &Call, flags: u32) -> Outcome {
        call.require(flags == 0, "the flags must be 0")?;
        gpu(call, 0).map_err(|_| NO_DEVICE)?;
        INITIALISED.store(true, Ordering::SeqCst);
        Ok(())
    }

    #[export(Initialised: cuDevicePrimaryCtxRetain, hipDevicePrimaryCtxRetain)]
    fn retain_primary(call: &Call, out: Out<u64>, device: i32) -> Outcome {
        gpu(call, device)?;
        out.check()?;
        let mut primaries = lock(&PRIMARIES);
        let primary = primaries.entry(device).or_insert_with(|| (call.machine.insert(Context { device }, 0, true), 0));
        primary.1 += 1;
        out.set(primary.0)
    }

    #[export(Leave: cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2, hipDevicePrimaryCtxRelease)]
    fn release_primary(call: &Call, device: i32) -> Outcome {
        let mut primaries = lock(&PRIMARIES);
        let primary = primaries.get_mut(&device).ok_or_else(|| call.misuse(INVALID_CONTEXT, "it is not retained"))?;
        primary.1 -= 1;
        if primary.1 == 0 {
            end(call, primary.0);
            primaries.remove(&device);
        }
        Ok(())
    }

    #[export(Initialised: cuCtxCreate_v2)]
    fn create(call: &Call, out: Out<u64>, _flags: u32, device: i32) -> Outcome {
        gpu(call, device)?;
        out.check()?;
        let context = call.machine.insert(Context { device }, 0, true);
        change_stack(call, |stack| stack.push(context));
        out.set(context)
    }

    #[export(Leave: cuCtxDestroy_v2)]
    fn destroy(call: &Call, context: u64) -> Outcome {
        call.get::<Context>(context)?;
        let is_primary = lock(&PRIMARIES).values().any(|primary| primary.0 == context);
        call.require(!is_primary, "a primary context is released, not destroyed")?;
        change_stack(call, |stack| _ = stack.pop_if(|top| *top == context));
        end(call, context);
        Ok(())
    }

    #[export(Initialised: cuCtxPushCurrent_v2, hipCtxPushCurrent)]
    fn push(call: &Call, context: u64) -> Outcome {
        call.get::<Context>(context).map(|_| change_stack(call, |stack| stack.push(context)))
    }

    #[export(Leave: cuCtxPopCurrent_v2, hipCtxPopCurrent)]
    fn pop(call: &Call, out: Out<u64>) -> Outcome {
        if current() == 0 {
            return Err(call.misuse(INVALID_CONTEXT, "no context is current"));
        }
        out.set_if_wanted(current());
        change_stack(call, |stack| _ = stack.pop());
        Ok(())
    }

    #[export(Initialised: cuCtxSetCurrent, hipCtxSetCurrent)]
    fn set_current(call: &Call, context: u64) -> Outcome {
        if context != 0 {
            call.get::<Context>(context)?;
        }
        change_stack(call, |stack| {
            stack.pop();
            stack.extend((context != 0).then_some(context));
        });
        Ok(())
    }

    #[export(Initialised: cuCtxGetCurrent, hipCtxGetCurrent)]
    fn get_current(_call: &Call, out: Out<u64>) -> Outcome {
        out.set(current())
    }

    #[export(Initialised: cuCtxGetDevice, hipGetDevice)]
    fn get_device(call: &Call, out: Out<i32>) -> Outcome {
        if !call.is_hip() && current() == 0 {
            return Err(INVALID_CONTEXT);
        }
        out.set(current_device(call))
    }

    #[export(Initialised: hipSetDevice)]
    fn set_device(call: &Call, device: i32) -> Outcome {
        gpu(call, device).map(|_| HIP_DEVICE.set(device))
    }
);
