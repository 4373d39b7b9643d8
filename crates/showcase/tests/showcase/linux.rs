//! What needs the stand-in drivers, or a Unix socket.

use std::time::Duration;

use planelink::publish::{Consumer, ConsumerOptions};
use planelink_model::Model;
use planelink_test_driver::{Flavour, StandIn};
use planelink_test_kernels::models;

use crate::{printed, scores, showcase};

const COMPARISON: &str = "--compare --size 192x108 --frames 12";

/// The stand-ins run the kernels' own source.
#[test]
fn the_shaders_and_the_kernels_do_what_the_cpu_back_end_does() {
    let on_cpu = scores(&printed(showcase(COMPARISON).arg("--cpu")));
    for (flavour, args, way) in [
        (Flavour::Hip7, "", "shaders by image+inline"),
        (Flavour::Cuda, "--route image+inline", "cuda by image+inline"),
        (Flavour::Hip7, "--route buffer+worker", "hip by buffer+worker"),
    ] {
        let stand_in = StandIn::new(flavour);
        let report = printed(stand_in.attach(&mut showcase(format!("{COMPARISON} {args}").trim()), ""));
        assert!(report.contains(way), "{report}");
        assert!(
            scores(&report).iter().zip(on_cpu).all(|(ours, theirs)| (ours - theirs).abs() < 0.05),
            "{report}{on_cpu:?}"
        );
        stand_in.child_report().assert_clean();
    }
}

#[test]
fn a_consumer_makes_the_published_frames() {
    let (folder, name) = (tempfile::tempdir().unwrap(), format!("showcase-{}", std::process::id()));
    let mut command = showcase("--headless --cpu --size 96x54 --frames 4 --raw --every 4 --publish");
    std::thread::scope(|scope| {
        scope.spawn(|| printed(command.arg(&name).arg("--save").arg(folder.path()).env("WGPU_VALIDATION", "1")));
        let mut consumer = Consumer::connect(&name, ConsumerOptions::new().timeout(Duration::from_secs(120))).unwrap();
        for number in 1..=4 {
            let mut frame = consumer.next_frame().unwrap().unwrap();
            let output = frame.plane("output").unwrap();
            // SAFETY: on the CPU back end the plane is host memory, which is ours until the frame is released.
            unsafe { (output.address() as *mut u8).write_bytes(number, (output.pitch() * output.height()) as usize) };
            frame.release().unwrap();
        }
        assert!(consumer.next_frame().unwrap().is_none());
    });
    assert_eq!(std::fs::read(folder.path().join("0003.output.f16")).unwrap(), [4; 96 * 54 * 8]);
}

#[test]
fn a_model_enlarges_the_frames_inline() {
    let (folder, stand_in) = (tempfile::tempdir().unwrap(), StandIn::new(Flavour::Cuda));
    let model = Model::from_parts(models::enlarger(&[[48, 27]], None).to_string().as_bytes(), models::data()).unwrap();
    let path = folder.path().join("m.plmodel");
    std::fs::write(&path, model.to_bytes().unwrap()).unwrap();
    let mut command = showcase("--headless --size 96x54 --frames 2 --every 2 --raw --save");
    let report = printed(stand_in.attach(command.arg(folder.path()).arg("--model").arg(path), ""));
    assert!(report.contains("48x27 to 96x54") && report.contains("image+inline"), "{report}");
    stand_in.child_report().assert_clean();

    let [small, large] = ["colour", "output"].map(|plane| {
        let bytes = std::fs::read(folder.path().join(format!("0001.{plane}.f16"))).unwrap();
        Vec::from_iter(bytes.chunks(8).map(|texel| half::f16::from_le_bytes([texel[0], texel[1]]).to_f32()))
    });
    for (x, y) in [(1, 1), (20, 13), (47, 26)] {
        let wanted = models::WEIGHTS[0] * small[y * 48 + x] + models::WEIGHTS[1] * small[(y - 1) * 48 + x - 1];
        assert!(wanted > 0.0 && (large[2 * y * 96 + 2 * x] / wanted - 1.0).abs() < 2e-3);
    }
}
