//! What the link says of a failed frame, and when.

use std::{fmt, sync::mpsc};

use planelink::{ErrorKind, Route, Synchronization, View};
use planelink_test_driver::Flavour;

use crate::rig::{Left, PATIENCE, Rig};
use crate::scene::Scene;
use crate::work::{SHORT_TIMEOUT, settle};

on_every_machine! {
    a_callback_that_failed_is_known_before_the_present: |setup| setup.route.sync() == Synchronization::Semaphore,
}

fn a_callback_that_failed_is_known_before_the_present(rig: &Rig) -> Left {
    let mut scene = Scene::new(rig, rig.options()).unwrap();
    let failing = scene.link.stream_callback(&scene.planes.map(|plane| (plane, View::Any)), |_| Err("no".into()));
    // The stream cannot get to the failed frame while the one before holds it up.
    let (earlier, stall) = scene.send_stalled();
    scene.work = failing.unwrap();
    let failed = scene.send().unwrap();
    assert_eq!(scene.link.wait_ready_to_present(failed.frame).unwrap_err().kind(), ErrorKind::Callback);
    drop(stall);
    scene.check(earlier).unwrap();
    settle(&mut scene);
    assert_eq!(scene.link.failed_frames(), 1);
    Left::Nothing
}

#[test]
fn a_link_is_not_drained_while_a_timed_out_callback_has_its_memory() {
    let rig = Rig::on(Flavour::Cuda, Route::HOST_WORKER);
    let mut scene = Scene::new(&rig, rig.options().timeout(SHORT_TIMEOUT)).unwrap();
    let ((entered, is_inside), (leave, may_leave)) = (mpsc::channel(), mpsc::channel());
    let held = scene.link.host_callback(&scene.planes, move |_| {
        entered.send(())?;
        Ok(may_leave.recv_timeout(PATIENCE)?)
    });
    scene.work = held.unwrap();
    // On a loaded machine a frame can time out before its callback starts.
    while is_inside.try_recv().is_err() {
        scene.send().into_iter().for_each(|sent| drop(sent.output.wait().unwrap()));
    }
    assert_eq!(scene.link.drain().unwrap_err().kind(), ErrorKind::Timeout);
    leave.send(()).unwrap();
    settle(&mut scene);
    drop(scene);
    rig.finish();
}

#[test]
fn an_error_that_panics_when_printed_fails_only_its_frame() {
    #[derive(Debug)]
    struct Unprintable;
    impl fmt::Display for Unprintable {
        fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
            std::panic::resume_unwind(Box::new("in fmt"))
        }
    }
    impl std::error::Error for Unprintable {}

    let rig = Rig::on(Flavour::Cuda, Route::HOST_WORKER);
    let mut scene = Scene::new(&rig, rig.options()).unwrap();
    let failing = scene.link.host_callback(&scene.planes, |_| Err(Unprintable.into())).unwrap();
    let sound = std::mem::replace(&mut scene.work, failing);
    assert_eq!(scene.frame().unwrap_err().kind(), ErrorKind::Callback);
    scene.work = sound;
    scene.frame().unwrap();
}

#[test]
fn a_callback_that_leaves_an_output_unwritten_fails_its_frame() {
    let rig = Rig::on(Flavour::Cuda, Route::HOST_WORKER);
    let mut scene = Scene::new(&rig, rig.options()).unwrap();
    scene.work = scene.link.host_callback(&scene.planes, |_| Ok(())).unwrap();
    let error = scene.frame().unwrap_err();
    assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::Callback, "the callback did not write \"out\""));
}
