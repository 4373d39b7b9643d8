//! `planelink bench copies`.

use std::process::Command;

use planelink_test_driver::{Flavour, StandIn};
use serde_json::Value;

use crate::support::{fails, json, planelink, succeeds, validated};

fn bench(arguments: &[&str]) -> Command {
    let mut command = planelink();
    command.args(["bench", "copies"]).args(arguments);
    command
}

fn names<'a>(report: &'a Value, status: &str) -> Vec<&'a str> {
    let cases = report["cases"].as_array().unwrap().iter();
    cases.filter(|case| case["status"] == status).map(|case| case["name"].as_str().unwrap()).collect()
}

#[test]
fn every_case_passes_on_every_driver() {
    for (flavour, compute, channels) in
        [(Flavour::Cuda, "cuda", 4), (Flavour::Hip7, "hip", 1), (Flavour::Zluda, "zluda", 2)]
    {
        let stand_in = StandIn::new(flavour);
        let mut command = bench(&["67", "9", &channels.to_string(), "--repeat", "1", "--json", "--compute", compute]);
        let report = json(validated(stand_in.attach(&mut command, "gpus=other,paired")));
        assert_eq!((names(&report, "pass").len(), report["compute"].as_str()), (18, Some(compute)), "{report:#}");
        let first = &report["cases"][0];
        assert_eq!(first["size"], 67 * 9 * 2 * channels);
        assert!(
            first["time_us"]["best"].as_f64().unwrap() > 0.0 && first["gb_per_s"]["median"].as_f64().unwrap() > 0.0
        );
        stand_in.child_report().assert_clean();
    }
}

#[test]
fn a_case_that_the_driver_lacks_is_marked_and_one_that_fails_is_an_error() {
    let stand_in = StandIn::new(Flavour::Cuda);
    let command = || bench(&["8", "8", "4", "--only", "upload", "--json", "--compute", "cuda"]);
    let report = json(stand_in.attach(&mut command(), "fail=cuArray3DCreate_v2:801"));
    assert_eq!(names(&report, "unavailable"), ["pageable to array", "pinned to array"]);
    let report = json(stand_in.attach(&mut command(), "gpus=other"));
    assert_eq!(names(&report, "unavailable"), ["pinned to imported"]);
    assert!(fails(stand_in.attach(&mut command(), "fail=cuArray3DCreate_v2")).contains("2 of 4 cases failed"));
    stand_in.child_report().assert_clean();
}

#[test]
fn without_a_compute_driver_the_graphics_cases_run_and_plot() {
    let folder = tempfile::tempdir().unwrap();
    let chart = folder.path().join("copies.svg");
    let mut command = bench(&["33", "7", "2", "--compute", "cpu", "--plot"]);
    let table = succeeds(command.arg(&chart));
    let row = |name| table.lines().find(|line| line.starts_with(name)).unwrap();
    assert!(
        row("pinned to array").contains("unavailable") && !row("texture to readback").contains("unavailable"),
        "{table}"
    );
    assert!(std::fs::read_to_string(chart).unwrap().contains("buffer to texture"));
}

#[test]
fn bad_requests_are_one_line() {
    for (arguments, expected) in [
        (&["8", "8", "3"][..], "1, 2 or 4 channels"),
        (&["0", "8", "4"], "out of range"),
        (&["32768", "32768", "4"], "2 GiB"),
        (&["4294967295", "4294967295", "4"], "out of range"),
        (&["--only", "sideways", "--compute", "cpu"], "sideways"),
        (&["--compute", "hip"], "/nowhere/hip.so"),
    ] {
        let line = fails(bench(arguments).env("PLANELINK_HIP_DRIVER", "/nowhere/hip.so"));
        assert!(line.contains(expected), "{line}");
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn every_case_passes_on_the_gpu() {
    let report = json(&mut bench(&["1283", "719", "4", "--repeat", "2", "--json", "--compute", "cuda"]));
    assert_eq!(names(&report, "pass").len(), 18, "{report:#}");
}
