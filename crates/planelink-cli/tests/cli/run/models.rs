//! A model that is built by hand, through `run`, `inspect` and `bench model`.

use planelink_model::Model;
use planelink_test_driver::{Flavour, StandIn};
use planelink_test_kernels::models;
use png::{BitDepth, ColorType};

use super::Desk;
use crate::pictures::{Png, steps_apart};
use crate::support::{fails, json, planelink, succeeds};

fn desk_with(margin: Option<u32>) -> Desk {
    let (desk, description) = (Desk::new(), models::enlarger(&[[12, 10]], margin).to_string());
    desk.write("m.plmodel", Model::from_parts(description.as_bytes(), models::data()).unwrap().to_bytes().unwrap());
    for (name, size) in [("a.png", (9, 5)), ("b.png", (30, 11))] {
        Png::noise(size, ColorType::Rgb, BitDepth::Eight, 1).write(desk.path(name));
    }
    desk
}

#[test]
fn a_model_sets_the_size_of_each_result() {
    let (desk, driver) = (desk_with(Some(1)), StandIn::new(Flavour::Cuda));
    let summary = json(driver.attach(&mut desk.run("a.png b.png -o out --model m.plmodel --set gain=0.5 --json"), ""));
    assert_eq!(summary["route"], "image+inline");
    driver.child_report().assert_clean();
    for (name, size) in [("a.png", (18, 10)), ("b.png", (60, 22))] {
        let (input, output) = (Png::read(desk.path(name)), Png::read(desk.path("out").join(name)));
        assert_eq!(output.size, size);
        assert!((output.samples()[0] as f32 - input.samples()[0] as f32 * models::WEIGHTS[0] * 0.5).abs() <= 0.51);
    }
}

#[test]
fn a_models_result_is_resampled_to_the_size_asked_for() {
    let (desk, driver) = (desk_with(Some(1)), StandIn::new(Flavour::Cuda));
    json(driver.attach(&mut desk.run("a.png -o both.png --model m.plmodel --scale 3 --json"), ""));
    json(driver.attach(&mut desk.run("a.png -o own.png --model m.plmodel --json"), ""));
    json(&mut desk.run("own.png -o apart.png --size 27x15 --json"));
    let [both, apart] = ["both.png", "apart.png"].map(|name| Png::read(desk.path(name)));
    assert!(both.size == (27, 15) && steps_apart(&both.samples(), &apart.samples()) <= 1);
    driver.child_report().assert_clean();
}

#[test]
fn a_model_that_cannot_run_says_why() {
    let (desk, driver) = (desk_with(None), StandIn::new(Flavour::Cuda));
    for (args, expected) in [
        ("b.png --model m.plmodel", "margin=N"),
        ("a.png --model m.plmodel --compute cpu", "needs an NVIDIA GPU"),
        ("a.png --model b.png", "b.png: not a model"),
        ("a.png --model absent.plmodel", "absent.plmodel"),
    ] {
        let error = fails(driver.attach(&mut desk.run(&format!("{args} -o out.png")), ""));
        assert!(error.contains(expected), "{args}: {error}");
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn on_a_gpu_a_released_recording_upscales_the_sample_inline() {
    let desk = Desk::new();
    let run = |route: &str| {
        let mut command = planelink();
        command.args([
            "run",
            "sample/cat.jpg",
            "--model",
            "../planelink-model/tests/data/upscale2x.plmodel",
            "--json",
            "--route",
            route,
            "-o",
        ]);
        assert_eq!(json(command.arg(desk.path("out.png")))["route"], route);
        Png::read(desk.path("out.png"))
    };
    let (on_stream, inline) = (run("buffer+semaphore"), run("image+inline"));
    assert!(inline.size == (902, 600) && inline.samples() == on_stream.samples());
    succeeds(planelink().args(["run", "sample/cat.jpg", "-o"]).arg(desk.path("plain.png")));
    let (plain, sharp) = (Png::read(desk.path("plain.png")).samples(), inline.samples());
    let apart = plain.iter().zip(&sharp).map(|(one, other)| f64::from(one.abs_diff(*other))).sum::<f64>();
    assert!((0.3..5.0).contains(&(apart / plain.len() as f64)), "{apart}");
}

#[test]
fn a_model_is_described_and_timed() {
    let (desk, driver) = (desk_with(None), StandIn::new(Flavour::Cuda));
    let text = succeeds(planelink().arg("inspect").arg(desk.path("m.plmodel")));
    assert!(
        ["colour: 12x10", "output: 24x20", "1 × enlarge_twice", "sm_80 and later"]
            .iter()
            .all(|part| text.contains(part)),
        "{text}"
    );
    assert_eq!(json(planelink().args(["inspect", "--json"]).arg(desk.path("m.plmodel")))["programs"][0]["steps"], 3);

    let timed = json(
        driver.attach(planelink().args(["bench", "model", "--frames", "3", "--json"]).arg(desk.path("m.plmodel")), ""),
    );
    let rows = timed["routes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| format!("{} {} {}", row["route"], row["call"], row["wrong_frames"]));
    let wanted = [r#""buffer+semaphore" "submit" 0"#, r#""image+inline" "record" 0"#, r#""image+inline" "submit" 0"#];
    assert_eq!(Vec::from_iter(rows), wanted);
    driver.child_report().assert_clean();
}
