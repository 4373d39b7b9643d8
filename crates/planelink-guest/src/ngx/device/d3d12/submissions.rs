//! The hooks on the game's queues.
//!
//! A submission that has evaluations is made piece by piece, with their work around and between. Signals and waits are
//! only noted.

use std::{
    ffi::c_void,
    sync::{Arc, Mutex},
};

use windows::{Win32::Graphics::Direct3D12::*, core::Interface};

use super::{
    Device,
    hooks::{self, Call, place, unhooked},
    lists::{self, Step},
};
use crate::{
    log::guarded,
    ngx::{
        Fault,
        evaluation::Evaluation,
        gpu::{Commands, adopt, fences},
        note_plain,
    },
    sync::lock,
};

const EXECUTE: usize = place!(ID3D12CommandQueue_Vtbl.ExecuteCommandLists);
const SIGNAL: usize = place!(ID3D12CommandQueue_Vtbl.Signal);
const WAIT: usize = place!(ID3D12CommandQueue_Vtbl.Wait);

pub(super) static DEVICES: Mutex<Vec<Arc<Device>>> = Mutex::new(Vec::new());

/// Runs between two pieces of a list.
type Between<'a> = &'a dyn Fn(&Step);

/// NGX names no queue, so the tables are found through queues of our own.
pub(super) fn hook(device: &ID3D12Device) -> Result<(), Fault> {
    for kind in [D3D12_COMMAND_LIST_TYPE_DIRECT, D3D12_COMMAND_LIST_TYPE_COMPUTE] {
        // SAFETY: every queue has these methods.
        unsafe {
            let queue: ID3D12CommandQueue =
                device.CreateCommandQueue(&D3D12_COMMAND_QUEUE_DESC { Type: kind, ..Default::default() })?;
            hooks::hook(queue.as_raw(), [EXECUTE, SIGNAL, WAIT], on_queue)?;
        }
    }
    Ok(())
}

unsafe fn on_queue(place: usize, call: *mut Call, original: usize) -> usize {
    if lock(&DEVICES).is_empty() {
        return original;
    }
    if place == EXECUTE {
        return execute as *const () as usize;
    }
    // SAFETY: the game is calling `Signal` or `Wait`, with a fence and a value.
    unsafe {
        let [fence, value, _] = (*call).words;
        match adopt(fence as *mut c_void) {
            Ok(fence) if place == SIGNAL => fences::note_signal(&fence, value),
            Ok(fence) => fences::note_wait(fence, value),
            Err(_) => {}
        }
    }
    original
}

unsafe extern "system" fn execute(raw: *mut c_void, count: u32, first: *const Commands) {
    // SAFETY: the game is submitting that many live lists to a live queue.
    unsafe {
        let original = hooks::original::<unsafe extern "system" fn(*mut c_void, u32, *const Commands)>();
        let lists = if count == 0 || first.is_null() { &[] } else { std::slice::from_raw_parts(first, count as usize) };
        let steps = Vec::from_iter(lists.iter().map(|list| lists::steps_of(*list)));
        let mut is_submitted = false;
        // Even if all else fails, every piece runs.
        let mut submit = |between: Between<'_>| {
            if std::mem::replace(&mut is_submitted, true) {
                return;
            }
            let mut batch = Vec::new();
            for (list, steps) in lists.iter().zip(&steps) {
                batch.push(*list);
                for (step, next) in steps.iter().filter_map(|step| Some((step, step.next.as_ref()?))) {
                    original(raw, batch.len() as u32, batch.as_ptr());
                    between(step);
                    batch = vec![next.list().as_raw()];
                }
            }
            original(raw, batch.len() as u32, batch.as_ptr());
        };
        unhooked(|| {
            guarded(|| with_work(&adopt(raw)?, steps.concat(), &mut submit)).map(|outcome| outcome.map_err(note_plain));
            submit(&|_| {});
        });
    }
}

/// # Safety
/// The steps are those of the lists that `submit` submits to this queue.
unsafe fn with_work(
    raw: &ID3D12CommandQueue,
    steps: Vec<Arc<Step>>,
    submit: &mut dyn FnMut(Between<'_>),
) -> Result<(), Fault> {
    let devices = lock(&DEVICES).clone();
    let Some(device) =
        devices.iter().find(|device| steps.first().is_some_and(|step| step.device == Arc::as_ptr(device).addr()))
    else {
        // The last evaluations of a game that has stopped asking are let go here.
        let queues = Vec::from_iter(devices.iter().flat_map(|device| lock(&device.queues).clone()));
        queues.iter().for_each(|queue| queue.collect());
        return Ok(());
    };
    // SAFETY: the game is submitting the device's lists to it.
    let queue = unsafe { device.queue(raw) }.inspect_err(|_| std::mem::forget(steps.clone()))?;
    let evaluations = Vec::from_iter(steps.iter().map(|step| step.evaluation.clone()));
    guarded(|| {
        Evaluation::around(&evaluations, &queue, || {
            // SAFETY: `submit` calls this just after the piece that ends with the step.
            submit(&|step| unsafe { step.evaluation.between(&queue) });
            true
        })
    });
    submit(&|_| {});
    // The game may reset its list at once.
    queue.keep(steps)
}
