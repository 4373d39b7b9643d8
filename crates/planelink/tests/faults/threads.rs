//! Links among other users of the device and the driver.

use planelink::Route;
use planelink::driver::raw::Object;
use planelink::driver::{Api, Context, function_table};
use planelink_test_driver::Flavour;

use crate::rig::{Left, Rig, any};
use crate::scene::Scene;

on_every_machine! {
    two_links_run_on_two_threads: any,
    the_host_programs_context_stays_current: any,
}

function_table! {
    struct Contexts {
        fn create(context: *mut Object, flags: u32, device: i32) = "cuCtxCreate_v2", "";
        fn destroy(context: Object) = "cuCtxDestroy_v2", "";
    }
}

fn two_links_run_on_two_threads(rig: &Rig) -> Left {
    std::thread::scope(|scope| {
        for size in [[50, 31], [31, 50]] {
            scope.spawn(move || {
                let mut scene = Scene::new(rig, rig.options()).unwrap();
                scene.resize(size).unwrap();
                let sent: Vec<_> = (0..20).map(|_| scene.send().unwrap()).collect();
                sent.into_iter().for_each(|sent| _ = scene.check(sent).unwrap());
            });
        }
    });
    Left::Nothing
}

/// Runs a link from start to end, and checks `unchanged` after each step.
fn run_link(rig: &Rig, unchanged: impl Fn()) {
    let mut scene = Scene::new(rig, rig.options()).unwrap();
    unchanged();
    scene.frame().unwrap();
    unchanged();
    scene.resize([9, 9]).unwrap();
    scene.frame().unwrap();
    unchanged();
    drop(scene);
    unchanged();
}

fn the_host_programs_context_stays_current(rig: &Rig) -> Left {
    let driver = rig.driver();
    if driver.api() == Api::Hip {
        run_link_with_another_hip_device(rig);
        return Left::Nothing;
    }
    let current = || {
        let mut context = Object::default();
        // SAFETY: the handle is writable.
        unsafe { driver.functions().context_current(&mut context) }.unwrap();
        context
    };
    let mut own = Object::default();
    // SAFETY: the table matches the header, and the context is destroyed once, at the end.
    unsafe {
        let contexts = Contexts::load(driver.library(), driver.vendor());
        contexts.create(&mut own, 0, 0).unwrap();
        run_link(rig, || assert_eq!(current(), own));
        contexts.destroy(own).unwrap();
    }
    run_link(rig, || assert_eq!(current(), Object::default()));
    Left::Nothing
}

/// HIP has a current device in place of a context.
fn run_link_with_another_hip_device(rig: &Rig) {
    rig.stand_in().configure("gpus=paired,other");
    let other = Context::primary(&rig.driver(), 1).unwrap();
    let _current = other.enter().unwrap();
    run_link(rig, || {
        let mut device = 0;
        // SAFETY: the ordinal is writable.
        unsafe { other.driver().functions().current_device(&mut device) }.unwrap();
        assert_eq!(device, 1);
    });
}

#[test]
fn a_link_moves_to_another_thread_with_frames_in_flight() {
    let rig = Rig::on(Flavour::Cuda, Route::BUFFER_SEMAPHORE);
    let mut scene = Scene::new(&rig, rig.options()).unwrap();
    let sent = scene.send().unwrap();
    std::thread::spawn(move || scene.check(sent).and_then(|_| scene.frame())).join().unwrap().unwrap();
    rig.finish();
}

#[test]
fn all_launches_of_a_frame_see_one_value_of_a_variable() {
    use std::sync::atomic::{AtomicBool, Ordering};
    const LAUNCHES: usize = 100;

    let rig = Rig::on(planelink_test_driver::Flavour::Cuda, planelink::Route::BUFFER_SEMAPHORE);
    let (seen, word) =
        (std::sync::Arc::new(std::sync::Mutex::new(Vec::new())), planelink_test_driver::Parameter::of::<u32>());
    let notes = seen.clone();
    rig.stand_in().add_kernel("note", &[word], move |launch| {
        launch.argument(0).map(|value: u32| notes.lock().unwrap().push(value))
    });
    let module = planelink::Module::new(rig.stand_in().module_with_entry("note", &[word])).unwrap();
    let mut link = rig.gpu.device().link(rig.options()).unwrap();
    let (variable, done) = (planelink::Variable::new(0u32), AtomicBool::new(false));
    // SAFETY: the kernel touches nothing.
    let work =
        unsafe { link.kernels(vec![planelink::Launch::new(&module, "note").argument(&variable); LAUNCHES]) }.unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..).take_while(|_| !done.load(Ordering::Relaxed)).for_each(|count: u64| variable.set(count as u32))
        });
        let frames = (0..50).try_for_each(|_| link.submit(&work, &[]).map(drop));
        done.store(true, Ordering::Relaxed);
        frames.and(link.drain()).unwrap();
    });
    let seen = seen.lock().unwrap();
    assert_eq!(seen.len(), 50 * LAUNCHES);
    assert!(seen.chunks(LAUNCHES).all(|frame| frame.iter().all(|value| *value == frame[0])));
}
