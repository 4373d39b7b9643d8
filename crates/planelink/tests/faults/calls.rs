//! Every driver call fails in turn.

use std::collections::BTreeMap;

use planelink::{Error, ErrorKind, Options, Result, Route};
use planelink_test_driver::{Flavour, StandIn};

use crate::rig::{Rig, Setup, stand_in};
use crate::scene::Scene;

/// Polling and asking for the current context repeat far more often than they differ.
const MOST_OCCURRENCES: u64 = 10;

/// Sets up a link and runs two frames. Then, with the driver healed, the same link must run a third.
fn attempt(rig: &Rig, options: Options) -> (Result<()>, Option<String>) {
    let mut scene = match Scene::new(rig, options.frames_in_flight(2)) {
        Ok(scene) => scene,
        Err(error) => return (Err(error), rig.stand_in().heal()),
    };
    let sent = [scene.send(), scene.send()];
    let outcomes = sent.map(|sent| scene.check(sent?));
    let failed = rig.stand_in().heal();
    // ZLUDA's HIP runtime is started with the link, which then goes without it for good.
    if failed.as_deref().is_none_or(|call| !["hipInit", "hipRuntimeGetVersion"].contains(&call)) {
        scene.recover();
    }
    (outcomes.into_iter().try_for_each(|outcome| outcome.map(drop)), failed)
}

/// Runs `run` once to learn its calls, and then again for each of them, with that one failing.
/// Returns how many runs ended in an error.
fn sweep(stand_in: &StandIn, mut run: impl FnMut() -> (Result<()>, Option<String>)) -> usize {
    let before = stand_in.report();
    run().0.unwrap();
    let after = stand_in.report();
    let counts = after.calls.iter().map(|(call, count)| (call, count - before.calls_to(call)));
    let mut errors = 0;
    for (call, count) in counts.collect::<BTreeMap<_, _>>() {
        for skipped in 0..count.min(MOST_OCCURRENCES) {
            println!("{call} fails after {skipped} successes");
            stand_in.fail_once(call, skipped);
            let (outcome, failed) = run();
            let report = stand_in.report();
            assert_eq!(report.violations, [""; 0]);
            assert_eq!(report.live.len(), after.live.len(), "leaked: {:?}", report.live);
            if let Err(error) = outcome {
                assert_names(&error, call);
                errors += 1;
            } else if failed.is_none() {
                break;
            }
        }
    }
    errors
}

#[track_caller]
fn assert_names(error: &Error, call: &str) {
    assert!(error.to_string().contains(call.trim_end_matches("_v2")), "the error does not name {call}: {error}");
}

fn sweep_link(flavour: Flavour, setup: Setup, forced: bool) {
    let rig = Rig::open(&stand_in(flavour), setup, false).unwrap();
    let run = || {
        let outcome = attempt(&rig, rig.options().route(forced.then_some(setup.route)));
        rig.tidy();
        outcome
    };
    assert!(sweep(rig.stand_in(), run) > 10);
    rig.finish();
}

macro_rules! sweeps {
    ($($name:ident: $flavour:ident, $route:ident, $binary:literal, $forced:literal;)*) => {$(
        #[test]
        fn $name() {
            sweep_link(Flavour::$flavour, Setup { route: Route::$route, binary: $binary }, $forced);
        }
    )*};
}

sweeps! {
    each_fails_on_image_inline: Cuda, IMAGE_INLINE, false, true;
    each_fails_on_buffer_inline: Cuda, BUFFER_INLINE, false, true;
    each_fails_on_image_semaphore: Cuda, IMAGE_SEMAPHORE, false, true;
    each_fails_on_buffer_semaphore: Cuda, BUFFER_SEMAPHORE, false, true;
    each_fails_with_binary_semaphores: Cuda, BUFFER_SEMAPHORE, true, true;
    each_fails_on_image_worker: Cuda, IMAGE_WORKER, false, true;
    each_fails_on_buffer_worker: Cuda, BUFFER_WORKER, false, true;
    each_fails_on_host_worker: Cuda, HOST_WORKER, false, true;
    each_fails_on_hip_with_a_free_route: Hip6, BUFFER_WORKER, false, false;
    each_fails_on_zluda: Zluda, BUFFER_WORKER, false, true;
}

/// The other sweeps share a device, so they miss what it creates only once.
#[test]
fn each_fails_on_a_new_device() {
    let stand_in = stand_in(Flavour::Hip7);
    let run = || match Rig::open(&stand_in, Setup::of(Route::BUFFER_WORKER), false) {
        Ok(rig) => (Scene::new(&rig, rig.options()).and_then(|mut scene| scene.frame()).map(drop), stand_in.heal()),
        Err(error) => (Err(error), stand_in.heal()),
    };
    assert!(sweep(&stand_in, run) > 10);
    stand_in.report().assert_clean();
}

#[test]
fn a_link_falls_back_past_each_route_that_cannot_be_set_up() {
    let cases: [(&[&str], Route); 6] = [
        (&[], Route::IMAGE_INLINE),
        (&["vkCreateCuModuleNVX"], Route::IMAGE_SEMAPHORE),
        (&["vkCreateCuFunctionNVX", "cuExternalMemoryGetMappedMipmappedArray"], Route::BUFFER_SEMAPHORE),
        (&["vkCreateCuModuleNVX", "cuImportExternalSemaphore"], Route::IMAGE_WORKER),
        (&["vkCreateCuModuleNVX", "vkGetSemaphoreFdKHR", "cuSurfObjectCreate"], Route::BUFFER_WORKER),
        (&["vkCreateCuModuleNVX", "cuImportExternalMemory"], Route::HOST_WORKER),
    ];
    for (failing, route) in cases {
        let rig = Rig::on(Flavour::Cuda, Route::IMAGE_SEMAPHORE);
        failing.iter().for_each(|call| rig.stand_in().fail(call));
        let mut scene = Scene::new(&rig, rig.options().route(None)).unwrap();
        assert_eq!([scene.frame().unwrap().route, scene.frame().unwrap().route], [route; 2]);
        let choice = scene.link.explain(&scene.work, &scene.textures.bind(scene.planes)).unwrap().to_string();
        assert!(failing.iter().all(|call| choice.contains(call)), "{choice}");
        drop(scene);
        rig.finish();
    }
}

#[test]
fn a_link_does_not_fall_back_where_the_caller_forbids_it() {
    for flavour in [Flavour::Hip6, Flavour::Zluda] {
        let rig = Rig::on(flavour, Route::BUFFER_WORKER);
        rig.stand_in().fail("hipImportExternalMemory");
        for options in [rig.options(), rig.options().route(None).allow_host(false)] {
            assert_names(&Scene::new(&rig, options).unwrap().frame().unwrap_err(), "hipImportExternalMemory");
        }
        assert_eq!(Scene::new(&rig, rig.options().route(None)).unwrap().frame().unwrap().route, Route::HOST_WORKER);
        rig.finish();
    }
}

#[test]
fn a_missing_symbol_costs_only_the_routes_that_need_it() {
    let old = StandIn::without_symbols(Flavour::Cuda, &["cuImportExternalSemaphore", "cuFuncGetParamInfo"]);
    old.configure("hide=VK_NVX_binary_import").add_source(planelink_test_kernels::FAULTS.source);
    let rig = Rig::open(&old.into(), Setup::of(Route::IMAGE_SEMAPHORE), true).unwrap();
    let forced = Scene::new(&rig, rig.options()).and_then(|mut scene| scene.frame()).unwrap_err();
    assert_eq!(forced.kind(), ErrorKind::Unavailable);
    assert_eq!(Scene::new(&rig, rig.options().route(None)).unwrap().frame().unwrap().route, Route::IMAGE_WORKER);
    rig.finish();
}
