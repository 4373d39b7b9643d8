//! Finding the graphics device's paired device, and keeping shared memory on it.

use planelink::{Compute, ErrorKind, Memory, Route};
use planelink_test_driver::Flavour;

use crate::rig::{FLAVOURS, Left, Rig, on_stand_ins};
use crate::scene::Scene;

/// A stand-in refuses an import on the wrong device, and an object of one device on another.
#[test]
fn the_paired_device_is_found_in_either_order() {
    for flavour in FLAVOURS {
        for (gpus, ordinal) in [("gpus=paired,other", 0), ("gpus=other,paired", 1)] {
            let rig = Rig::on(flavour, Route::BUFFER_WORKER);
            rig.stand_in().configure(gpus);
            let mut scene = Scene::new(&rig, rig.options()).unwrap();
            assert_eq!(scene.link.compute_device().unwrap().ordinal, ordinal);
            scene.frame().unwrap();
            drop(scene);
            rig.finish();
        }
    }
}

#[test]
fn with_no_paired_device_the_error_names_both_devices() {
    for flavour in FLAVOURS {
        let rig = Rig::on(flavour, Route::BUFFER_WORKER);
        rig.stand_in().configure("gpus=other");
        let error = rig.gpu.device().link(rig.options()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        let names = [&rig.gpu.device().info().name, &rig.driver().devices().unwrap()[0].name];
        assert!(names.iter().all(|name| error.to_string().contains(*name)), "{error}");
        rig.finish();
    }
}

#[test]
fn hip_5_is_refused() {
    let rig = Rig::on(Flavour::Hip5, Route::BUFFER_WORKER);
    let error = rig.gpu.device().link(rig.options().compute(Compute::Hip)).unwrap_err().to_string();
    assert!(error.contains("HIP 5") && error.contains("HIP 6 or 7"), "{error}");
    rig.finish();
}

#[test]
fn a_driver_that_exports_only_binary_semaphores_takes_those() {
    let stand_in = crate::rig::stand_in(Flavour::Cuda);
    stand_in.configure("semaphores=binary");
    let rig = Rig::open(&stand_in, crate::rig::Setup::of(Route::BUFFER_SEMAPHORE), true).unwrap();
    let mut scene = Scene::new(&rig, rig.options()).unwrap();
    [(); 7].map(|()| scene.send().unwrap()).into_iter().for_each(|sent| _ = scene.check(sent).unwrap());
    drop(scene);
    rig.finish();
}

/// The layer's first memory type is system memory, as NVIDIA's is.
#[test]
fn shared_memory_is_device_local_and_never_copied_through_the_host() {
    let shares = |setup: crate::rig::Setup| !setup.is_inline() && setup.route.memory() != Memory::Host;
    on_stand_ins(shares, |rig| {
        Scene::new(rig, rig.options()).unwrap().frame().unwrap();
        let report = rig.stand_in().report();
        assert_eq!([report.calls_to("export:device-local"), report.calls_to("export:system")], [2, 0]);
        assert_eq!(report.calls.keys().find(|call| call.contains("Memcpy") || call.contains("memcpy")), None);
        Left::Nothing
    });
}

/// Only the driver's own accounts can show where the memory went.
#[test]
#[ignore = "needs an NVIDIA GPU"]
fn shared_memory_is_device_local_on_the_gpu() {
    crate::child::alone(test_name!(shared_memory_is_device_local_on_the_gpu), || {
        const SIDE: u32 = 4096;
        const PLANE: u64 = SIDE as u64 * SIDE as u64 * 4;
        let rig = Rig::real(crate::rig::Setup::of(Route::BUFFER_SEMAPHORE), false);
        let mut scene = Scene::new(&rig, rig.options()).unwrap();
        scene.frame().unwrap();
        scene.resize([SIDE; 2]).unwrap();
        scene.link.drain().unwrap();
        let before = crate::soak::heap_usage(&rig);
        let frame = scene.link.submit(&scene.work, &scene.textures.bind(scene.planes)).unwrap();
        scene.link.wait(frame).unwrap();
        let after = crate::soak::heap_usage(&rig);
        let [local, system] = [0, 1].map(|heap| after[heap].saturating_sub(before[heap]));
        assert!(local >= 2 * PLANE * 9 / 10 && system < PLANE / 2, "{local} bytes on the GPU, {system} off it");
    });
}
