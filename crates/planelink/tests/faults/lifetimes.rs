//! Planes and links that are resized or dropped with work queued. A stand-in reports any use after free, and any
//! timeline value that fails to rise.

use planelink::{ErrorKind, Launch, Module, Route, Status};
use planelink_test_driver::Flavour;

use crate::rig::{Left, Rig, Setup, any};
use crate::scene::{Scene, code};
use crate::work::{SHORT_TIMEOUT, settle};

on_every_machine! {
    planes_are_resized_with_frames_in_flight: any,
    planes_and_textures_are_dropped_with_work_queued: any,
    a_link_is_dropped_with_work_queued: any,
    a_link_is_dropped_with_work_stalled: any,
    freeing_does_not_wait_for_stalled_work: Setup::can_release,
}

/// Makes a stand-in's work lag well behind the caller.
fn slow_scene(rig: &Rig) -> Scene {
    rig.stand_in.iter().for_each(|stand_in| _ = stand_in.configure("latency_us=5000"));
    Scene::new(rig, rig.options()).unwrap()
}

fn planes_are_resized_with_frames_in_flight(rig: &Rig) -> Left {
    let mut scene = slow_scene(rig);
    scene.frame().unwrap();
    let semaphores = || rig.stand_in.as_ref().map(|stand_in| stand_in.report().calls_to("vkCreateSemaphore"));
    let before = semaphores();
    let sent = [[130, 70], [1, 1], [33, 257], [130, 70], [64, 64]].map(|size| {
        scene.resize(size).unwrap();
        [scene.send().unwrap(), scene.send().unwrap()]
    });
    assert!(sent.as_flattened().is_sorted_by(|earlier, later| earlier.frame.number() < later.frame.number()));
    sent.into_iter().flatten().for_each(|sent| _ = scene.check(sent).unwrap());
    assert_eq!(semaphores(), before, "the same timelines must go on rising");
    Left::Nothing
}

fn planes_and_textures_are_dropped_with_work_queued(rig: &Rig) -> Left {
    let mut scene = slow_scene(rig);
    let sent = [(); 3].map(|()| scene.send().unwrap());
    let Scene { mut link, planes, textures, work, .. } = scene;
    planes.into_iter().for_each(|plane| link.remove(plane).unwrap());
    assert_eq!(link.submit(&work, &textures.bind(planes)).unwrap_err().kind(), ErrorKind::Invalid);
    drop((textures, work));
    for sent in sent {
        link.wait(sent.frame).unwrap();
        sent.check_output().unwrap();
    }
    Left::Nothing
}

fn a_link_is_dropped_with_work_queued(rig: &Rig) -> Left {
    let mut scene = slow_scene(rig);
    let sent = [(); 3].map(|()| scene.send().unwrap());
    drop(scene);
    sent.into_iter().for_each(|sent| sent.check_output().unwrap());
    Left::Nothing
}

/// Fills the pool of copies, so that some are idle while a later frame stalls: freeing those waits for every stream.
fn scene_with_idle_copies(rig: &Rig) -> Scene {
    rig.stand_in.iter().for_each(|stand_in| _ = stand_in.configure("latency_us=5000"));
    let mut scene = Scene::new(rig, rig.options().timeout(SHORT_TIMEOUT)).unwrap();
    scene.recover();
    drop([(); 3].map(|()| scene.send()));
    settle(&mut scene);
    scene.recover();
    scene
}

fn a_link_is_dropped_with_work_stalled(rig: &Rig) -> Left {
    let mut scene = scene_with_idle_copies(rig);
    let (sent, stall) = scene.send_stalled();
    drop(scene);
    assert!(stall.iter().all(|stall| stall.is_holding()), "dropping the link waited for its work");
    // The kernel now runs after all, in memory that must still be there.
    drop(stall);
    sent.output.wait().unwrap();
    rig.context().synchronize().unwrap();
    Scene::new(rig, rig.options()).unwrap().frame().unwrap();
    Left::Leaks
}

fn freeing_does_not_wait_for_stalled_work(rig: &Rig) -> Left {
    let mut scene = scene_with_idle_copies(rig);
    let launch =
        Launch::new(&Module::new(code(rig)).unwrap(), "advance").argument(scene.planes[0]).argument(scene.planes[1]);
    // SAFETY: it never runs.
    let spare_work = unsafe { scene.link.kernels([launch.value(0u32)]) }.unwrap();
    let (sent, stall) = scene.send_stalled();
    sent.output.wait().unwrap();
    scene.resize([40, 40]).unwrap();
    drop(spare_work);
    assert!(matches!(scene.link.status(sent.frame).unwrap(), Status::Failed(_)));
    assert!(stall.iter().all(|stall| stall.is_holding()), "freeing waited for the work");
    drop(stall);
    scene.recover();
    settle(&mut scene)
}

#[test]
fn old_copies_are_freed_though_the_caller_always_runs_ahead() {
    let rig = Rig::on(planelink_test_driver::Flavour::Hip6, Route::BUFFER_WORKER);
    let mut scene = slow_scene(&rig);
    (0..3).for_each(|_| drop(scene.send().unwrap()));
    scene.resize([40, 40]).unwrap();
    (0..20).for_each(|_| drop(scene.send().unwrap()));
    assert!(rig.stand_in().report().live_count("imported memory") <= 2 * 3, "more than a copy a plane and frame");
    drop(scene);
    rig.finish();
}

#[test]
fn what_a_dropped_stream_callback_owns_is_not_freed_behind_stalled_work() {
    let rig = Rig::on(planelink_test_driver::Flavour::Cuda, Route::BUFFER_WORKER);
    let mut scene = scene_with_idle_copies(&rig);
    let buffer = planelink::driver::DeviceBuffer::new(&scene.link.context().unwrap(), 64).unwrap();
    let views = scene.planes.map(|plane| (plane, planelink::View::Any));
    let spare_work = scene.link.stream_callback(&views, move |_| Ok(_ = buffer.address())).unwrap();
    // Its own frame is the last to hold it, and ends just before the one that stalls.
    let own_frame = scene.link.submit(&spare_work, &scene.textures.bind(scene.planes)).unwrap();
    rig.gpu.read(&scene.textures.output).unwrap().wait().unwrap();
    let (sent, stall) = scene.send_stalled();
    sent.output.wait().unwrap();
    drop(spare_work);
    scene.link.status(own_frame).unwrap();
    scene.link.tidy();
    assert!(stall.iter().all(|stall| stall.is_holding()), "freeing waited for the work");
    drop(stall);
    scene.recover();
    settle(&mut scene);
    drop(scene);
    rig.finish();
}

#[test]
fn a_hip_that_frees_no_import_gets_few() {
    let stand_in = crate::rig::stand_in(Flavour::Hip7);
    stand_in.configure("hip=7.2");
    let rig = Rig::open(&stand_in, crate::rig::Setup::of(Route::BUFFER_WORKER), true).unwrap();
    let mut scene = Scene::new(&rig, rig.options()).unwrap();
    for width in (0..40).map(|step| 70 + step % 13 * 9) {
        scene.resize([width, 19]).unwrap();
        scene.frame().unwrap();
    }
    // Two planes, each at two powers of two.
    assert_eq!(stand_in.report().calls["hipExternalMemoryGetMappedBuffer"], 4);
    assert_eq!(stand_in.report().violations, [""; 0]);
}

#[test]
fn every_release_of_zluda_drains_and_frees() {
    for release in 5..=7 {
        let rig = Rig::on(Flavour::Zluda, Route::BUFFER_WORKER);
        rig.stand_in().configure(&format!("zluda={release}"));
        let mut scene = Scene::new(&rig, rig.options()).unwrap();
        scene.frame().unwrap();
        scene.resize([31, 5]).unwrap();
        scene.frame().unwrap();
        scene.link.drain().unwrap();
        drop(scene);
        rig.finish();
    }
}
