//! `planelink bench frame`.

use std::process::Command;

use serde_json::Value;

use crate::support::{fails, json, planelink, succeeds, validated};

fn bench(arguments: &[&str]) -> Command {
    let mut command = planelink();
    command.args(["bench", "frame", "--size", "50x20", "--frames", "4"]).args(arguments);
    command
}

/// Checks every timed row, and returns their names.
fn rows(report: &Value) -> Vec<String> {
    let row = |row: &Value| {
        let figures = [&row["gap_us"]["median"], &row["gap_us"]["p99"], &row["period_us"], &row["cpu_us"]];
        assert!(figures.iter().all(|figure| figure.as_f64().unwrap() > 0.0) && row["wrong_frames"] == 0, "{row:#}");
        format!("{} {}", row["route"].as_str().unwrap(), row["call"].as_str().unwrap())
    };
    report["routes"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn the_cpu_back_end_is_timed_and_the_other_routes_say_why_not() {
    let report = json(validated(&mut bench(&["--compute", "cpu", "--json"])));
    assert_eq!(rows(&report), ["host+worker submit"]);
    assert_eq!(report["unavailable"].as_array().unwrap().len(), 8);
    assert_eq!(report["unavailable"][0]["status"], "unavailable");

    let folder = tempfile::tempdir().unwrap();
    let plot = folder.path().join("frame.svg");
    assert!(succeeds(bench(&["--compute", "cpu", "--plot"]).arg(&plot)).contains("the CPU back end was chosen"));
    assert!(std::fs::read_to_string(plot).unwrap().contains("host+worker"));
    assert!(fails(&mut bench(&["--compute", "cpu", "--route", "image+inline"])).contains("no route could be timed"));
}

#[test]
#[cfg(target_os = "linux")]
fn the_kernel_is_right_on_buffers_and_a_wrong_one_is_caught() {
    let stand_in = planelink_test_driver::StandIn::new(planelink_test_driver::Flavour::Cuda);
    let routes = ["buffer+inline", "buffer+semaphore", "buffer+worker", "host+worker"].map(|route| ["--route", route]);
    let mut command = bench(&["--json", "--compute", "cuda"]);
    let report = json(validated(
        stand_in.attach(command.args(routes.as_flattened()), "source=../planelink-reference/kernels/reference.cu"),
    ));
    assert_eq!(rows(&report).len(), 5, "{report:#}");
    stand_in.child_report().assert_clean();

    let folder = tempfile::tempdir().unwrap();
    let faulty = folder.path().join("faulty.cu");
    let source = std::fs::read_to_string("../planelink-reference/kernels/reference.cu").unwrap();
    std::fs::write(&faulty, source.replace("y >= height", "y >= height || x + y == 0")).unwrap();
    let mut command = bench(&["--compute", "cuda", "--route", "buffer+inline"]);
    assert!(fails(stand_in.attach(&mut command, &format!("source={}", faulty.display()))).contains("wrong frames"));
}

#[test]
#[cfg(target_os = "linux")]
fn inline_rows_are_timed_with_a_compute_context_open() {
    let stand_in = planelink_test_driver::StandIn::new(planelink_test_driver::Flavour::Cuda);
    let mut command = bench(&["--compute", "cuda", "--route", "buffer+inline"]);
    succeeds(stand_in.attach(&mut command, "source=../planelink-reference/kernels/reference.cu"));
    assert_eq!(stand_in.child_report().calls_to("cuDevicePrimaryCtxRetain"), 1);
    stand_in.child_report().assert_clean();
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn every_route_is_right_on_a_gpu() {
    assert_eq!(rows(&json(&mut bench(&["--json"]))).len(), 9);
}
