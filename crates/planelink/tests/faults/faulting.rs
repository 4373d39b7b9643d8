//! Kernels that fault.
//!
//! On hardware that can hang every process's render passes long afterwards. So those tests have no `gpu` in their
//! path, and run only on request: see docs/testing.md.

use std::time::{Duration, Instant};

use planelink::{ErrorKind, Route, Status};
use planelink_test_driver::{Flavour, KERNEL};

use crate::rig::{Left, PATIENCE, Recorder, Rig, Setup, any};
use crate::scene::Scene;

fn a_kernel_fault_fails_its_frame(rig: &Rig) -> Left {
    let mut scene = Scene::new(rig, rig.options().timeout(Duration::from_secs(5))).unwrap();
    scene.recover();
    scene.trap.set(1);
    rig.stand_in.iter().for_each(|stand_in| stand_in.fail(KERNEL));
    match scene.send() {
        Ok(sent) => {
            assert_eq!(scene.link.wait(sent.frame).unwrap_err().kind(), ErrorKind::DeviceLost);
            if rig.setup.can_release() {
                sent.output.wait().unwrap();
            }
        }
        // An inline fault loses the Vulkan device, which the readback may be the first to see.
        Err(error) => assert!(rig.setup.is_inline() && error.kind() == ErrorKind::DeviceLost, "{error}"),
    }
    assert_eq!(scene.frame().unwrap_err().kind(), ErrorKind::DeviceLost);
    if rig.setup.binary {
        // Nothing can release the queue, so letting go of the device would wait in vain.
        std::mem::forget(scene);
    }
    Left::Leaks
}

#[test]
fn a_kernel_fault_fails_its_frame_on_the_stand_ins() {
    crate::rig::on_stand_ins(any, a_kernel_fault_fails_its_frame);
}

/// The caller never waits for the frame, as a game would not.
fn a_recorded_fault_shows_in_the_status(rig: &Rig) -> Left {
    let (recorder, mut scene) =
        (Recorder::new(&rig.gpu), Scene::new(rig, rig.options().timeout(Duration::from_secs(2))).unwrap());
    scene.recover();
    scene.trap.set(1);
    rig.stand_in.iter().for_each(|stand_in| stand_in.fail(KERNEL));
    let commands = recorder.begin();
    // SAFETY: the commands are open, and are submitted once.
    let ticket = unsafe { scene.link.record(commands, &scene.work, &scene.textures.bind(scene.planes)) }.unwrap();
    recorder.submit(commands);
    let started = Instant::now();
    let error = loop {
        scene.link.tidy();
        match scene.link.status(ticket.frame()).unwrap() {
            Status::Pending if started.elapsed() < PATIENCE => std::thread::sleep(Duration::from_millis(10)),
            Status::Failed(error) => break error,
            other => panic!("the frame is {other:?}"),
        }
    };
    assert_eq!(error.kind(), ErrorKind::DeviceLost);
    assert_eq!(scene.link.drain().unwrap_err().kind(), ErrorKind::DeviceLost);
    // It would wait for the lost queue.
    std::mem::forget(recorder);
    Left::Leaks
}

#[test]
fn an_inline_fault_that_the_driver_keeps_silent_about_is_found() {
    for test in [a_kernel_fault_fails_its_frame, a_recorded_fault_shows_in_the_status] {
        let rig = Rig::open(&crate::rig::stand_in(Flavour::Cuda), Setup::of(Route::IMAGE_INLINE), false).unwrap();
        rig.stand_in().configure("loss=silent");
        test(&rig);
        rig.assert_no_violation();
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU that nobody else is using"]
fn a_recorded_fault_shows_in_the_status_on_hardware() {
    crate::child::alone(test_name!(a_recorded_fault_shows_in_the_status_on_hardware), || {
        a_recorded_fault_shows_in_the_status(&Rig::real(Setup::of(Route::IMAGE_INLINE), false));
    });
}

/// A fault spoils the process, so each kind of sync gets its own. Binary semaphores would leave a queue stuck.
#[test]
#[ignore = "needs an NVIDIA GPU that nobody else is using"]
fn a_kernel_fault_fails_its_frame_on_hardware() {
    let setups = [Route::IMAGE_INLINE, Route::BUFFER_SEMAPHORE, Route::IMAGE_WORKER].map(Setup::of);
    crate::child::each(test_name!(a_kernel_fault_fails_its_frame_on_hardware), &setups, |setup| {
        a_kernel_fault_fails_its_frame(&Rig::real(*setup, false));
    });
}
